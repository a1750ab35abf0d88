/* Each CPU's activity and interrupts, from /proc. */
#include "base/clock.h"
#include "record/sources/counters/readers.h"
#include "record/sources/counters/scan.h"

enum {
    USER,
    NICE,
    SYSTEM,
    IDLE,
    IOWAIT,
    IRQ,
    SOFTIRQ,
    STEAL,
    TIME_COLUMNS
};

struct activity_reader {
    struct text_reader text;
    struct counter *user, *system, *steal, *online, *switches;
    struct cpu_set known;
    double tick;
};

static void read_activity(struct counter_reader *reader, struct reading_sink *sink)
{
    struct activity_reader *self = (struct activity_reader *)reader;
    struct cpu_set online = {0};
    for (const char *line = text_reader_read(&self->text, sink); *line; line = next_line(line)) {
        uint64_t number;
        uint64_t times[TIME_COLUMNS];
        if (scan_prefix(&line, "ctxt ") && scan_number(&line, &number))
            sink_add(sink, self->switches, (double)number);
        if (!scan_prefix(&line, "cpu") || *line == ' ' || !scan_number(&line, &number) ||
            !scan_numbers(&line, times, TIME_COLUMNS))
            continue;
        int32_t cpu = (int32_t)number;
        cpu_set_add(&online, number);
        cpu_set_add(&self->known, number);
        sink_add_cpu(sink, self->user, cpu, (double)(times[USER] + times[NICE]) * self->tick);
        sink_add_cpu(sink, self->system, cpu,
                     (double)(times[SYSTEM] + times[IRQ] + times[SOFTIRQ]) * self->tick);
        sink_add_cpu(sink, self->steal, cpu, (double)times[STEAL] * self->tick);
    }
    /* The file has a line for exactly the CPUs that are online. */
    for (int32_t cpu = 0; online.end && cpu < self->known.end; cpu++)
        if (cpu_set_has(&self->known, cpu))
            sink_add_cpu(sink, self->online, cpu, cpu_set_has(&online, cpu));
}

static void find_activity(struct counter_catalog *catalog)
{
    static const struct reader_class class = {.read = read_activity, .deinit = text_reader_deinit};
    struct activity_reader *self = catalog_add_reader(catalog, &class, sizeof *self, "/proc/stat");
    if (!self)
        return;
    struct counter_reader *reader = &self->text.reader;
    self->tick = (double)SECOND / (double)sysconf(_SC_CLK_TCK);
    read_cpu_set(CPU_FOLDER, "present", &self->known);

    const struct {
        struct counter **place;
        struct counter model;
    } table[] = {
        {&self->switches,
         {"system.context_switches", "context switches on all CPUs", "count", COUNTER_DELTA}},
        {&self->user, {"cpu.user", "time in programs", "nanoseconds", COUNTER_DELTA, SCOPE_CPU}},
        {&self->system,
         {"cpu.system", "time in the kernel, with interrupts", "nanoseconds", COUNTER_DELTA,
          SCOPE_CPU}},
        {&self->steal,
         {"cpu.steal", "time taken by the hypervisor", "nanoseconds", COUNTER_DELTA, SCOPE_CPU}},
        {&self->online,
         {"cpu.online", "1 while online, 0 while offline", "count", COUNTER_ABSOLUTE, SCOPE_CPU}},
    };
    const char *missing = catalog_check_file(catalog, reader->subject);
    for (size_t i = 0; i < COUNT_OF(table); i++) {
        struct counter *counter = catalog_add_counter(catalog, reader, table[i].model);
        counter->is_default = true;
        counter->missing = missing;
        if (strcmp(counter->unit, "nanoseconds") == 0)
            counter->step = (uint64_t)self->tick;
        *table[i].place = counter;
    }
    /* Otherwise each CPU has a count of its own. */
    self->switches->is_default = !catalog->circumstances.has_kernel;
}

struct interrupt_column {
    int32_t cpu;
    uint64_t total;
};

/* For a table with a column for each CPU and a row for each kind of interrupt. */
struct interrupt_reader {
    struct text_reader text;
    struct counter *counter;
    ARRAY(struct interrupt_column) columns;
};

static void add_row(struct interrupt_reader *self, const char *line)
{
    const char *label = scan_word(&line, ":\n");
    /* These rows hold one number for the whole machine; MCP counts polls and not interrupts. */
    if (!scan_prefix(&line, ":") || scan_prefix(&label, "ERR:") || scan_prefix(&label, "Err:") ||
        scan_prefix(&label, "MIS:") || scan_prefix(&label, "MCP:"))
        return;
    uint64_t count;
    for (size_t i = 0; i < self->columns.count && scan_number(&line, &count); i++)
        self->columns.items[i].total += count;
}

static void read_interrupts(struct counter_reader *reader, struct reading_sink *sink)
{
    struct interrupt_reader *self = (struct interrupt_reader *)reader;
    const char *line = text_reader_read(&self->text, sink);
    self->columns.count = 0;
    for (uint64_t cpu;;) {
        line += strspn(line, " ");
        if (!scan_prefix(&line, "CPU") || !scan_number(&line, &cpu))
            break;
        if (!ARRAY_PUSH(&self->columns, (struct interrupt_column){(int32_t)cpu, 0}))
            return;
    }
    while (*(line = next_line(line)))
        add_row(self, line);
    for (size_t i = 0; i < self->columns.count; i++) {
        const struct interrupt_column *column = &self->columns.items[i];
        sink_add_cpu(sink, self->counter, column->cpu, (double)column->total);
    }
}

static void deinit_interrupts(struct counter_reader *reader)
{
    free(((struct interrupt_reader *)reader)->columns.items);
    text_reader_deinit(reader);
}

static void find_interrupts(struct counter_catalog *catalog, const char *path, const char *name,
                            const char *description)
{
    static const struct reader_class class = {
        .is_dear = true, .read = read_interrupts, .deinit = deinit_interrupts};
    struct interrupt_reader *self = catalog_add_reader(catalog, &class, sizeof *self, path);
    if (!self)
        return;
    struct counter model = {name, description, "count", COUNTER_DELTA, SCOPE_CPU};
    model.is_default = true;
    model.missing = catalog_check_file(catalog, path);
    self->counter = catalog_add_counter(catalog, &self->text.reader, model);
}

void find_cpu_counters(struct counter_catalog *catalog)
{
    find_activity(catalog);
    find_interrupts(catalog, "/proc/interrupts", "cpu.irqs", "hard interrupts");
    find_interrupts(catalog, "/proc/softirqs", "cpu.softirqs", "soft interrupts");
}
