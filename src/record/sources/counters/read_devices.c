/* Disks and network interfaces: each has a line of totals in a file of /proc. */
#include <errno.h>
#include <limits.h>

#include "base/clock.h"
#include "base/io.h"
#include "record/sources/counters/readers.h"
#include "record/sources/counters/scan.h"

enum {
    QUANTITIES = 6,
    COLUMNS = 12,
    SECTOR_SIZE = 512, /* in this file, whatever the disk's own */
};

struct device_quantity {
    const char *name;
    const char *description;
    const char *unit;
    int column; /* from the first number after the device's name */
    double scale;
};

struct device_family {
    const char *name;
    const char *path;
    int numbers_before_name;
    const char *default_folder; /* if set, only the devices in it are read by default */
    struct device_quantity quantities[QUANTITIES];
};

static const struct device_family families[] = {
    {"disk",
     "/proc/diskstats",
     2,
     "/sys/block", /* which has no partitions */
     {
         {"read_bytes", "data read", "bytes", 2, SECTOR_SIZE},
         {"written_bytes", "data written", "bytes", 6, SECTOR_SIZE},
         {"reads", "reads completed", "count", 0, 1},
         {"writes", "writes completed", "count", 4, 1},
         {"busy", "time with a request in progress", "nanoseconds", 9, MILLISECOND},
     }},
    {"net",
     "/proc/net/dev",
     0,
     NULL,
     {
         {"received_bytes", "data received", "bytes", 0, 1},
         {"sent_bytes", "data sent", "bytes", 8, 1},
         {"received_packets", "packets received", "count", 1, 1},
         {"sent_packets", "packets sent", "count", 9, 1},
         {"received_drops", "packets dropped on the way in", "count", 3, 1},
         {"sent_drops", "packets dropped on the way out", "count", 11, 1},
     }},
};

struct counted_device {
    const char *name;
    struct counter *counters[QUANTITIES];
};

struct device_reader {
    struct text_reader text;
    const struct device_family *family;
    ARRAY(struct counted_device) devices;
};

struct device_line {
    const char *name;
    int name_length;
    uint64_t columns[COLUMNS];
};

/* False for a heading. */
static bool parse_line(const struct device_family *family, const char *text,
                       struct device_line *line)
{
    if (!scan_numbers(&text, line->columns, (size_t)family->numbers_before_name))
        return false;
    line->name = scan_word(&text, ": \n");
    line->name_length = (int)(text - line->name);
    scan_prefix(&text, ":");
    return scan_numbers(&text, line->columns, COLUMNS);
}

/* The order seldom changes, so the search starts at `*next`, after the last that was found. */
static const struct counted_device *find_device(const struct device_reader *self,
                                                const struct device_line *line, size_t *next)
{
    size_t length = (size_t)line->name_length;
    for (size_t tried = 0; tried < self->devices.count; tried++) {
        const struct counted_device *device = &self->devices.items[(*next)++ % self->devices.count];
        if (strncmp(device->name, line->name, length) == 0 && !device->name[length])
            return device;
    }
    return NULL;
}

static void read_devices(struct counter_reader *reader, struct reading_sink *sink)
{
    struct device_reader *self = (struct device_reader *)reader;
    size_t next = 0;
    for (const char *text = text_reader_read(&self->text, sink); *text; text = next_line(text)) {
        struct device_line line;
        const struct counted_device *device =
            parse_line(self->family, text, &line) ? find_device(self, &line, &next) : NULL;
        for (size_t i = 0; device && i < QUANTITIES && device->counters[i]; i++) {
            const struct device_quantity *quantity = &self->family->quantities[i];
            sink_add(sink, device->counters[i],
                     (double)line.columns[quantity->column] * quantity->scale);
        }
    }
}

static void deinit_devices(struct counter_reader *reader)
{
    free(((struct device_reader *)reader)->devices.items);
    text_reader_deinit(reader);
}

static bool is_in_folder(const char *folder, const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    for (char *slash = path + strlen(folder) + 1; (slash = strchr(slash, '/'));)
        *slash = '!'; /* as sysfs spells it */
    return access(path, F_OK) == 0;
}

static void add_device(struct counter_catalog *catalog, struct device_reader *self,
                       const struct device_line *line)
{
    const struct device_family *family = self->family;
    struct counted_device device = {catalog_text(catalog, "%.*s", line->name_length, line->name)};
    bool is_default = !family->default_folder || is_in_folder(family->default_folder, device.name);
    for (size_t i = 0; i < QUANTITIES && family->quantities[i].name; i++) {
        const struct device_quantity *quantity = &family->quantities[i];
        struct counter model = {
            .name = catalog_text(catalog, "%s.%s.%s", family->name, device.name, quantity->name),
            .description = quantity->description,
            .unit = quantity->unit,
            .kind = COUNTER_DELTA,
            .is_default = is_default,
        };
        /* The kernel times disks by its timer's ticks, as it does this clock. */
        struct timespec tick;
        if (!strcmp(model.unit, "nanoseconds") && !clock_getres(CLOCK_MONOTONIC_COARSE, &tick))
            model.step = (uint64_t)tick.tv_nsec;
        device.counters[i] = catalog_add_counter(catalog, &self->text.reader, model);
    }
    catalog->failed |= !ARRAY_PUSH(&self->devices, device);
}

static void find_family(struct counter_catalog *catalog, const struct device_family *family)
{
    static const struct reader_class class = {
        .is_dear = true, .read = read_devices, .deinit = deinit_devices};
    struct device_reader *self = catalog_add_reader(catalog, &class, sizeof *self, family->path);
    if (!self)
        return;
    self->family = family;
    AUTO_BUFFER struct buffer contents = {0};
    int code = read_file(&contents, "%s", family->path);
    for (const char *text = buffer_text(&contents); *text; text = next_line(text)) {
        struct device_line line;
        if (parse_line(family, text, &line))
            add_device(catalog, self, &line);
    }
    if (self->devices.count)
        return;
    struct counter absent = {family->name, .is_default = true};
    absent.missing =
        catalog_text(catalog, "%s: %s", family->path, code ? strerror(code) : "no devices");
    catalog_add_counter(catalog, &self->text.reader, absent);
}

void find_device_counters(struct counter_catalog *catalog)
{
    for (size_t i = 0; i < COUNT_OF(families); i++)
        find_family(catalog, &families[i]);
}
