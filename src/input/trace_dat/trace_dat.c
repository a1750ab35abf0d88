#include "input/trace_dat/trace_dat.h"

#include <inttypes.h>
#include <stdarg.h>

#include "input/import.h"
#include "input/trace_dat/followed.h"
#include "input/trace_dat/silent_cpus.h"

#define ATTRIBUTES_MAX 12
#define PROGRESS_INTERVAL 4096

struct trace_dat_reader {
    const struct input_file *file;
    struct damage damage;
    struct trace_dat_layout layout;
    struct event_maker maker;
    struct followed_threads followed;
    ARRAY(const struct event_type *) types;
    struct attribute attributes[ATTRIBUTES_MAX];
    size_t attribute_count;
    uint64_t start;
    uint64_t latest;
    uint64_t formless;    /* records that have no format */
    uint64_t formless_id; /* of the first */
    uint64_t misordered;
};

static bool claims(const struct input_file *file)
{
    return memcmp(file->head, FTRACE_MAGIC, strlen(FTRACE_MAGIC)) == 0;
}

static void close_reader(void *state)
{
    struct trace_dat_reader *reader = state;
    free(reader->types.items);
    free(reader->followed.tids.items);
    event_maker_deinit(&reader->maker);
    layout_deinit(&reader->layout);
    damage_deinit(&reader->damage);
    free(reader);
}
DEFINE_CLEANUP(struct trace_dat_reader, close_reader)

PRINTF_LIKE(3)
static void add_attribute(struct trace_dat_reader *reader, const char *key, const char *format, ...)
{
    char text[STREAM_NAME_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    const char *value = arena_copy_text(&reader->layout.arena, text);
    if (value && reader->attribute_count < ATTRIBUTES_MAX)
        reader->attributes[reader->attribute_count++] = (struct attribute){key, value};
}

static void describe(struct trace_dat_reader *reader)
{
    const struct trace_dat_layout *layout = &reader->layout;
    add_attribute(reader, "format", "trace.dat");
    if (!layout->catalog)
        return;
    add_attribute(reader, "format_version", "%s", layout->preamble.version);
    char host[65], kernel[65], machine[65];
    if (layout->uname && sscanf(layout->uname, "%*s %64s %64s %64s", host, kernel, machine) == 3) {
        add_attribute(reader, "host", "%s", host);
        add_attribute(reader, "kernel", "%s", kernel);
        add_attribute(reader, "architecture", "%s", machine);
    }
    add_attribute(reader, "long_size", "%u", layout->machine.long_size);
    if (layout->cpu_count)
        add_attribute(reader, "cpus", "%u", layout->cpu_count);
    if (layout->clock)
        add_attribute(reader, "clock", "%s", layout->clock);
    if (layout->has_date)
        add_attribute(reader, "realtime_offset", "0");
    if (reader->followed.is_filtered)
        add_attribute(reader, "scope", SCOPE_FILTERED);
    if (layout->recorder)
        add_attribute(reader, "recorder", "trace-cmd %s", layout->recorder);
}

/* Opening and listing look at the records too, but only the run reports their damage. */
struct records_preview {
    struct damage damage;
    struct track_records records;
};

static void preview_deinit(struct records_preview *preview)
{
    records_deinit(&preview->records);
    damage_deinit(&preview->damage);
}

static struct error *open_reader(struct input_file *file, void **state)
{
    CLEANUP(close_reader_scoped) struct trace_dat_reader *reader = calloc(1, sizeof *reader);
    if (!reader)
        return error_no_memory();
    reader->file = file;
    reader->maker.layout = &reader->layout;
    TRY(layout_read(&reader->layout, file, &reader->damage));
    {
        CLEANUP(preview_deinit) struct records_preview preview = {0};
        TRY(records_init(&preview.records, &reader->layout, &preview.damage));
        const struct track_cursor *first = records_current(&preview.records);
        reader->start = reader->latest = first ? first->ts : 0;
        TRY(followed_find(&reader->followed, &reader->maker, &preview.records));
    }
    describe(reader);
    bool lacks_cpus = false;
    if (!reader->followed.is_filtered) {
        CLEANUP(preview_deinit) struct records_preview preview = {0};
        TRY(records_init(&preview.records, &reader->layout, &preview.damage));
        TRY(silent_cpus_may_have_run(&reader->maker, &preview.records, &lacks_cpus));
    }
    if (lacks_cpus)
        add_attribute(reader, ATTRIBUTE_MISSING_CPUS, "those without events");
    *state = TAKE(reader);
    return NULL;
}

static void summarise(const void *state, struct input_summary *summary)
{
    const struct trace_dat_reader *reader = state;
    *summary = (struct input_summary){
        .start = reader->start,
        .attributes = reader->attributes,
        .attribute_count = reader->attribute_count,
        .end = reader->latest,
        .bytes = reader->file->size,
        .complete = !reader->damage.count,
    };
}

/* A file has the formats of thousands of events that it does not hold, so this reads them all. */
static struct error *list_types(void *state, const struct event_type *const **types, size_t *count)
{
    struct trace_dat_reader *reader = state;
    CLEANUP(preview_deinit) struct records_preview preview = {0};
    TRY(records_init(&preview.records, &reader->layout, &preview.damage));
    for (const struct track_cursor *record; (record = records_current(&preview.records));
         records_advance(&preview.records)) {
        struct event_kind *kind = event_maker_kind(&reader->maker, record);
        if (!kind || kind->is_listed)
            continue;
        kind->is_listed = true;
        if (!ARRAY_PUSH(&reader->types, &kind->type))
            return error_no_memory();
    }
    *types = reader->types.items;
    *count = reader->types.count;
    return NULL;
}

static struct error *deliver(struct trace_dat_reader *reader, const struct consumer *consumer,
                             const struct track_cursor *record)
{
    struct event_kind *kind = event_maker_kind(&reader->maker, record);
    if (UNLIKELY(!kind)) {
        if (!reader->formless++)
            reader->formless_id = ftrace_read(reader->layout.machine, record->data, 2);
        return NULL;
    }
    reader->misordered += record->ts < reader->latest;
    reader->latest = MAX(reader->latest, record->ts);
    if (kind->names_tasks)
        event_maker_learn_names(&reader->maker, kind, record);
    if (reader->latest < consumer->from)
        return NULL;
    if (UNLIKELY(!kind->has_receiver))
        TRY(consumer->choose(consumer->context, &kind->type, &kind->receiver));
    kind->has_receiver = true;
    if (!kind->receiver.event)
        return NULL;
    struct event event = event_maker_make(&reader->maker, kind, record);
    event.ts = reader->latest;
    return kind->receiver.event(kind->receiver.context, &event);
}

static bool counts_nanoseconds(const struct trace_dat_layout *layout)
{
    static const char *const others[] = {"counter", "uptime", "x86-tsc", "ppc-tb"};
    for (size_t i = 0; layout->clock && i < COUNT_OF(others); i++)
        if (strcmp(layout->clock, others[i]) == 0)
            return layout->timescale.multiplier;
    return true;
}

static void tell_of_oddities(struct trace_dat_reader *reader, bool is_empty)
{
    const struct trace_dat_layout *layout = &reader->layout;
    const struct input_file *file = reader->file;
    if (reader->formless)
        damage_note(&reader->damage,
                    "%" PRIu64
                    " records have no format that can be read; the first has the id %" PRIu64,
                    reader->formless, reader->formless_id);
    if (reader->misordered)
        input_file_warn(
            file, "in %s time goes back: %" PRIu64 " events were given the time of the one before",
            file->name, reader->misordered);
    if (layout->dropped)
        input_file_warn(file,
                        "the kernel dropped %" PRIu64
                        " events while %s was recorded, and does not say when",
                        layout->dropped, file->name);
    if (!counts_nanoseconds(layout))
        input_file_warn(file, "the times in %s are ticks of the clock '%s', and not nanoseconds",
                        file->name, layout->clock);
    if (layout->has_latency_text)
        input_file_warn(file, "%s also holds a latency tracer's text, which trace-cmd report shows",
                        file->name);
    if (is_empty && !reader->damage.count)
        input_file_warn(file, "%s holds no events", file->name);
}

static struct error *tell_of_followed(const struct trace_dat_reader *reader,
                                      const struct consumer *consumer)
{
    static const struct field fields[] = {{"tid", KIND_SIGNED}};
    static const struct attribute lasting = {ATTRIBUTE_SIDE_BAND, SIDE_BAND_LASTING};
    static const struct event_type type = {EVENT_FOLLOWED, FIELDS(fields), 1, &lasting};
    struct receiver receiver = {0};
    if (consumer->wants_side_band && reader->followed.is_filtered)
        TRY(consumer->choose(consumer->context, &type, &receiver));
    for (size_t i = 0; receiver.event && i < reader->followed.tids.count; i++) {
        struct value tid = value_signed(reader->followed.tids.items[i]);
        TRY(receiver.event(receiver.context,
                           &(struct event){reader->start, &type, &tid, .cpu = CPU_UNKNOWN}));
    }
    return NULL;
}

static struct error *run(void *state, const struct consumer *consumer)
{
    struct trace_dat_reader *reader = state;
    /* The types that were listed stay, for those who hold them, but lack the extra field. */
    if (consumer->wants_side_band)
        map_clear(&reader->maker.kinds);
    reader->maker.with_flags = consumer->wants_side_band;
    TRY(tell_of_followed(reader, consumer));
    CLEANUP(records_deinit) struct track_records records;
    TRY(records_init(&records, &reader->layout, &reader->damage));
    uint64_t faults = reader->damage.count, count = 0;
    for (const struct track_cursor *record;
         (record = records_current(&records)) && record->ts <= consumer->to;
         records_advance(&records)) {
        if (UNLIKELY(faults != reader->damage.count))
            TRY(consumer->gap(consumer->context));
        faults = reader->damage.count;
        if (count++ % PROGRESS_INTERVAL == 0)
            input_file_progress(reader->file, records.bytes_read, reader->file->size);
        TRY(deliver(reader, consumer, record));
    }
    tell_of_oddities(reader, !count && !records_current(&records));
    return NULL;
}

static struct error *report_damage(void *state)
{
    struct trace_dat_reader *reader = state;
    return damage_report(&reader->damage, reader->file->name, true, reader->file->size);
}

const struct input_format trace_dat_format = {
    .claims = claims,
    .needs_seeking = true,
    .open = open_reader,
    .close = close_reader,
    .summarise = summarise,
    .list_types = list_types,
    .run = run,
    .damage = report_damage,
};
