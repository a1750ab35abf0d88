/* The machine's memory, from /proc/meminfo. */
#include "record/sources/counters/readers.h"
#include "record/sources/counters/scan.h"

enum {
    TOTAL,
    AVAILABLE,
    FREE,
    BUFFERS,
    CACHED,
    SWAP_TOTAL,
    SWAP_FREE,
    DIRTY,
    SLAB,
    ROWS,
    NO_ROW
};

static const char *const labels[ROWS] = {
    [TOTAL] = "MemTotal:",     [AVAILABLE] = "MemAvailable:",
    [FREE] = "MemFree:",       [BUFFERS] = "Buffers:",
    [CACHED] = "Cached:",      [SWAP_TOTAL] = "SwapTotal:",
    [SWAP_FREE] = "SwapFree:", [DIRTY] = "Dirty:",
    [SLAB] = "Slab:",
};

/* Each is one row, less another. */
static const struct {
    const char *name;
    const char *description;
    int row;
    int less;
} amounts[] = {
    {"memory.total", "usable RAM", TOTAL, NO_ROW},
    {"memory.used", "total less available", TOTAL, AVAILABLE},
    {"memory.available", "what programs could get without swapping", AVAILABLE, NO_ROW},
    {"memory.free", "not in use at all", FREE, NO_ROW},
    {"memory.cached", "the page cache", CACHED, NO_ROW},
    {"memory.buffers", "the cache of block devices", BUFFERS, NO_ROW},
    {"memory.dirty", "waiting to be written to disk", DIRTY, NO_ROW},
    {"memory.slab", "the kernel's own structures", SLAB, NO_ROW},
    {"memory.swap_used", "swap space in use", SWAP_TOTAL, SWAP_FREE},
};

struct memory_reader {
    struct text_reader text;
    struct counter *counters[COUNT_OF(amounts)];
};

static void read_memory(struct counter_reader *reader, struct reading_sink *sink)
{
    struct memory_reader *self = (struct memory_reader *)reader;
    uint64_t kibibytes[NO_ROW + 1] = {0};
    bool found[NO_ROW + 1] = {[NO_ROW] = true};
    for (const char *line = text_reader_read(&self->text, sink); *line; line = next_line(line))
        for (size_t row = 0; row < ROWS; row++)
            if (*line == *labels[row] && scan_prefix(&line, labels[row]))
                found[row] = scan_number(&line, &kibibytes[row]);
    for (size_t i = 0; i < COUNT_OF(amounts); i++) {
        int row = amounts[i].row;
        int less = amounts[i].less;
        if (found[row] && found[less] && kibibytes[row] >= kibibytes[less])
            sink_add(sink, self->counters[i], (double)(kibibytes[row] - kibibytes[less]) * 1024);
    }
}

void find_memory_counters(struct counter_catalog *catalog)
{
    static const struct reader_class class = {
        .is_dear = true, .read = read_memory, .deinit = text_reader_deinit};
    struct memory_reader *self = catalog_add_reader(catalog, &class, sizeof *self, "/proc/meminfo");
    if (!self)
        return;
    struct counter model = {.unit = "bytes", .is_default = true};
    model.missing = catalog_check_file(catalog, self->text.reader.subject);
    for (size_t i = 0; i < COUNT_OF(amounts); i++) {
        model.name = amounts[i].name;
        model.description = amounts[i].description;
        self->counters[i] = catalog_add_counter(catalog, &self->text.reader, model);
    }
}
