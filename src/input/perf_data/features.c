/* What describes a recording: its counters and their names, the machine, and build IDs. */
#include <inttypes.h>
#include <linux/perf_event.h>

#include "input/perf_data/reader.h"
#include "model/secrets.h"

enum {
    FEATURE_TRACING_DATA = 1,
    FEATURE_BUILD_ID = 2,
    FEATURE_HOSTNAME = 3,
    FEATURE_RELEASE = 4,
    FEATURE_VERSION = 5,
    FEATURE_ARCHITECTURE = 6,
    FEATURE_CPUS = 7,
    FEATURE_COMMAND = 11,
    FEATURE_EVENT_NAMES = 12,
    FEATURE_COMPRESSION = 27,
    FEATURE_CLOCK = 29,

    COMPRESSION_ZSTD = 1,
    UPDATE_NAME = 2,
    MISC_ID_HAS_SIZE = 1 << 15,
    TEXT_LENGTH_MAX = 1024,
};

struct error *perf_set_fact(struct perf_reader *reader, const char *key, const char *value)
{
    if (!*value || reader->fact_count == FACTS_MAX ||
        attribute_find(reader->facts, reader->fact_count, key))
        return NULL;
    const char *copy = arena_copy_text(&reader->counters.arena, value);
    if (!copy)
        return error_no_memory();
    reader->facts[reader->fact_count++] = (struct attribute){key, copy};
    return NULL;
}

static struct perf_words take_sized_text(struct perf_words *data)
{
    uint32_t size = words_u32(data);
    return words_take(data, size, 1);
}

static void put_text_of(struct buffer *out, struct perf_words text)
{
    buffer_append(out, text.in.next, MIN(words_text_length(&text), (size_t)TEXT_LENGTH_MAX));
}

static struct error *name_counter(struct perf_reader *reader, struct perf_counter *counter,
                                  struct perf_words name)
{
    size_t length = MIN(words_text_length(&name), (size_t)TEXT_LENGTH_MAX);
    if (!counter || counter->name || !length)
        return NULL;
    counter->name = arena_copy(&reader->counters.arena, name.in.next, length);
    return counter->name ? NULL : error_no_memory();
}

static struct error *take_event_names(struct perf_reader *reader, struct perf_words *data)
{
    const struct perf_counters *counters = &reader->counters;
    uint32_t count = words_u32(data);
    uint32_t attr_size = words_u32(data);
    for (uint32_t i = 0; i < count && i < counters->all.count && !data->in.failed; i++) {
        words_skip(data, attr_size);
        uint32_t id_count = words_u32(data);
        struct perf_words name = take_sized_text(data);
        struct perf_words ids = words_take(data, id_count, sizeof(uint64_t));
        struct perf_counter *counter = id_count ? map_get(&counters->by_id, words_u64(&ids)) : NULL;
        TRY(name_counter(reader, counter ? counter : counters->all.items[i], name));
    }
    return NULL;
}

static struct error *take_build_id(struct perf_reader *reader, uint16_t misc,
                                   struct perf_words body)
{
    words_u32(&body);
    struct perf_words bytes = words_take(&body, 24, 1);
    if (body.in.failed || (misc & PERF_RECORD_MISC_CPUMODE_MASK) > PERF_RECORD_MISC_USER)
        return NULL;
    struct image_id id = {sizeof id.bytes};
    if (misc & MISC_ID_HAS_SIZE)
        id.size = MIN(id.size, bytes.in.next[sizeof id.bytes]);
    memcpy(id.bytes, bytes.in.next, id.size);
    return images_note_id(&reader->machine.images, (const char *)body.in.next,
                          words_text_length(&body), &id);
}

static struct error *take_build_ids(struct perf_reader *reader, struct perf_words *data)
{
    while (data->in.left) {
        words_u32(data);
        uint16_t misc = words_u16(data);
        uint64_t size = words_u16(data);
        TRY(take_build_id(reader, misc, words_take(data, size - RECORD_HEADER_SIZE, 1)));
    }
    return NULL;
}

static void take_tracing_data(struct perf_reader *reader, struct perf_words data)
{
    if (reader->counters.tracepoints)
        return;
    AUTO_ERROR struct error *error = ftrace_catalog_read(
        data.in.next, data.in.left, FTRACE_QUALIFIED_NAMES, &reader->counters.tracepoints);
    if (error)
        damage_note(&reader->damage, "tracepoints have no fields: %s", error->message);
}

static void put_command(struct buffer *out, struct perf_words *data)
{
    AUTO_BUFFER struct buffer words = {0};
    for (uint32_t left = words_u32(data); left && data->in.left && words.size < TEXT_LENGTH_MAX;
         left--) {
        struct perf_words word = take_sized_text(data);
        buffer_append(&words, word.in.next, words_text_length(&word));
        buffer_append(&words, "", 1);
    }
    CLEANUP(arena_deinit) struct arena arena = {0};
    struct value line = command_line(value_bytes(words.data, words.size), false, &arena);
    buffer_append(out, line.data, MIN(line.length, 2U * TEXT_LENGTH_MAX));
}

/* Returns the key of the fact that the feature gives, or NULL. */
static const char *put_fact(struct buffer *out, uint64_t feature, struct perf_words *data)
{
    switch (feature) {
    case FEATURE_VERSION:
        buffer_append_text(out, "perf ");
        put_text_of(out, take_sized_text(data));
        return "recorder";
    case FEATURE_HOSTNAME:
    case FEATURE_RELEASE:
    case FEATURE_ARCHITECTURE:
        put_text_of(out, take_sized_text(data));
        return feature == FEATURE_HOSTNAME  ? "host"
               : feature == FEATURE_RELEASE ? "kernel"
                                            : "architecture";
    case FEATURE_CPUS:
        words_u32(data);
        buffer_printf(out, "%" PRIu32, words_u32(data));
        return "cpus";
    case FEATURE_COMMAND:
        put_command(out, data);
        return "target";
    case FEATURE_CLOCK: {
        words_skip(data, 8); /* a version, and the clock's id */
        uint64_t wall_clock = words_u64(data);
        buffer_printf(out, "%" PRId64, (int64_t)(wall_clock - words_u64(data)));
        return "realtime_offset";
    }
    default:
        return NULL;
    }
}

struct error *perf_take_feature(struct perf_reader *reader, uint64_t feature,
                                struct perf_words data)
{
    AUTO_BUFFER struct buffer text = {0};
    const char *key = put_fact(&text, feature, &data);
    if (key && !data.in.failed) {
        TRY(perf_set_fact(reader, key, buffer_text(&text)));
    } else if (feature == FEATURE_TRACING_DATA) {
        take_tracing_data(reader, data);
    } else if (feature == FEATURE_BUILD_ID) {
        TRY(take_build_ids(reader, &data));
    } else if (feature == FEATURE_EVENT_NAMES) {
        TRY(take_event_names(reader, &data));
    } else if (feature == FEATURE_COMPRESSION) {
        words_u32(&data);
        uint32_t method = words_u32(&data);
        if (method > COMPRESSION_ZSTD)
            return error_failed("%s is compressed by perf's method %" PRIu32
                                ", which is not supported\n"
                                "record with -z, which is zstd, or without compression",
                                reader->file->name, method);
    }
    if (data.in.failed)
        damage_note(&reader->damage, "its section of kind %" PRIu64 " is malformed", feature);
    return NULL;
}

static struct error *take_counter(struct perf_reader *reader, struct perf_words body)
{
    struct perf_counter *counter;
    TRY(perf_counters_add(&reader->counters, &body, &counter));
    if (counter)
        return perf_counters_add_ids(&reader->counters, counter, body);
    damage_note(&reader->damage, "the description of an event is malformed");
    return NULL;
}

struct error *perf_take_description(struct perf_reader *reader, const struct perf_record *record)
{
    struct perf_words body = record->body;
    switch (record->type) {
    case RECORD_ATTR:
        return take_counter(reader, body);
    case RECORD_TRACING_DATA:
        return perf_take_feature(reader, FEATURE_TRACING_DATA, body);
    case RECORD_BUILD_ID:
        return take_build_id(reader, record->misc, body);
    case RECORD_FEATURE: {
        uint64_t feature = words_u64(&body);
        return body.in.left ? perf_take_feature(reader, feature, body) : NULL;
    }
    case RECORD_EVENT_UPDATE: {
        bool is_name = words_u64(&body) == UPDATE_NAME;
        struct perf_counter *counter = map_get(&reader->counters.by_id, words_u64(&body));
        return is_name ? name_counter(reader, counter, body) : NULL;
    }
    case RECORD_THREAD_MAP:
        words_u64(&body);
        return perf_set_fact(reader, "scope",
                             (int32_t)words_u64(&body) == -1 ? "system" : "threads");
    case RECORD_AUXTRACE:
        reader->survey.has_hardware_trace = true;
        return NULL;
    case RECORD_STAT:
        reader->survey.has_counts = true;
        return NULL;
    default:
        reader->survey.unknown_records +=
            record->type > (record->type < RECORD_ATTR ? RECORD_KERNEL_LAST : RECORD_TOOL_LAST);
        return NULL;
    }
}
