/* Sensors. A chip may sit on a slow bus or wake a disk, so none is read by default. */
#include <ctype.h>
#include <errno.h>

#include "record/sources/counters/readers.h"
#include "record/sources/counters/scan.h"

#define HWMON_FOLDER "/sys/class/hwmon"

/* As in the kernel's Documentation/hwmon/sysfs-interface.rst. */
static const struct sensor_type {
    const char *prefix;
    const char *description;
    const char *unit;
    double divisor;
    enum counter_kind kind;
} sensor_types[] = {
    {"temp", "temperature", "celsius", 1e3},
    {"in", "voltage", "volts", 1e3},
    {"curr", "current", "amperes", 1e3},
    {"power", "power", "watts", 1e6},
    {"energy", "energy", "joules", 1e6, COUNTER_DELTA},
    {"fan", "fan speed", "rpm", 1},
    {"freq", "frequency", "hertz", 1},
    {"humidity", "humidity", "percent", 1e3},
};

struct sensor {
    const char *path;
    struct kept_file file;
    struct counter *counter;
    double divisor;
};

struct chip_reader {
    struct counter_reader reader;
    ARRAY(struct sensor) sensors;
    struct buffer text;
};

static void read_chip(struct counter_reader *reader, struct reading_sink *sink)
{
    struct chip_reader *self = (struct chip_reader *)reader;
    for (size_t i = 0; i < self->sensors.count; i++) {
        struct sensor *sensor = &self->sensors.items[i];
        if (!counter_is_wanted(sensor->counter))
            continue;
        int code = kept_file_read(&sensor->file, sensor->path, &self->text);
        const char *text = code ? "" : (const char *)self->text.data;
        double sign = scan_prefix(&text, "-") ? -1 : 1;
        uint64_t number;
        if (scan_number(&text, &number))
            sink_add(sink, sensor->counter, sign * (double)number / sensor->divisor);
        else
            sink_warn(sink, "cannot read %s from %s: %s", sensor->counter->name, sensor->path,
                      strerror(code ? code : ENODATA));
        sink_flush(sink);
    }
}

static void deinit_chip(struct counter_reader *reader)
{
    struct chip_reader *self = (struct chip_reader *)reader;
    for (size_t i = 0; i < self->sensors.count; i++)
        kept_file_close(&self->sensors.items[i].file);
    free(self->sensors.items);
    buffer_deinit(&self->text);
}

static const struct reader_class chip_class = {
    .may_block = true, .read = read_chip, .deinit = deinit_chip};

/* `stem` is such as "temp1". */
static void add_sensor(struct counter_catalog *catalog, struct chip_reader *self, const char *chip,
                       const char *path, const char *stem)
{
    for (size_t i = 0; i < COUNT_OF(sensor_types); i++) {
        const struct sensor_type *type = &sensor_types[i];
        const char *rest = stem;
        if (!scan_prefix(&rest, type->prefix) || !isdigit((unsigned char)*rest))
            continue;
        struct counter model = {catalog_text(catalog, "hwmon.%s.%s", chip, stem), type->description,
                                type->unit, type->kind, .never_rests = type->kind == COUNTER_DELTA};
        if (catalog_find(catalog, model.name))
            return;
        const char *label =
            read_line(&self->text, self->reader.subject, catalog_text(catalog, "%s_label", stem));
        if (label)
            model.description = catalog_text(catalog, "%s: %s", type->description, label);
        if (access(path, R_OK) != 0)
            model.missing = catalog_text(catalog, "cannot read %s: %s", path, strerror(errno));
        struct sensor sensor = {catalog_text(catalog, "%s", path), .divisor = type->divisor};
        sensor.counter = catalog_add_counter(catalog, &self->reader, model);
        catalog->failed |= !ARRAY_PUSH(&self->sensors, sensor);
    }
}

static void add_sensors(struct counter_catalog *catalog, struct chip_reader *self, const char *chip,
                        const char *pattern)
{
    CLEANUP(globfree) glob_t files;
    find_paths(&files, "%s/%s", self->reader.subject, pattern);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        const char *name = strrchr(files.gl_pathv[i], '/') + 1;
        add_sensor(catalog, self, chip, files.gl_pathv[i],
                   catalog_text(catalog, "%.*s", (int)strcspn(name, "_"), name));
    }
}

/* The second chip called "nvme" is "nvme-2": the kernel allows no dash in a name. */
static const char *name_chip(struct counter_catalog *catalog, char *const *folders, size_t index)
{
    AUTO_BUFFER struct buffer own = {0};
    AUTO_BUFFER struct buffer other = {0};
    const char *name = read_line(&own, folders[index], "name");
    if (!name)
        return catalog_text(catalog, "%s", strrchr(folders[index], '/') + 1);
    unsigned ordinal = 1;
    for (size_t i = 0; i < index; i++) {
        const char *earlier = read_line(&other, folders[i], "name");
        ordinal += earlier && strcmp(earlier, name) == 0;
    }
    return ordinal > 1 ? catalog_text(catalog, "%s-%u", name, ordinal)
                       : catalog_text(catalog, "%s", name);
}

void find_hwmon_counters(struct counter_catalog *catalog)
{
    size_t count_before = catalog->counters.count;
    CLEANUP(globfree) glob_t folders;
    find_paths(&folders, HWMON_FOLDER "/hwmon*");
    for (size_t i = 0; i < folders.gl_pathc; i++) {
        struct chip_reader *self = catalog_add_reader(
            catalog, &chip_class, sizeof *self, catalog_text(catalog, "%s", folders.gl_pathv[i]));
        if (!self)
            return;
        const char *chip = name_chip(catalog, folders.gl_pathv, i);
        add_sensors(catalog, self, chip, "*_input");
        add_sensors(catalog, self, chip, "power*_average"); /* all that some meters have */
    }
    if (catalog->counters.count == count_before)
        catalog_add_counter(
            catalog, catalog_add_reader(catalog, &chip_class, sizeof(struct chip_reader), ""),
            (struct counter){"hwmon", .missing = "this machine has no sensors in " HWMON_FOLDER});
}
