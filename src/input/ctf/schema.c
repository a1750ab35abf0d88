#include "input/ctf/schema.h"

#include <inttypes.h>

#include "base/clock.h"
#include "input/ctf/fragments.h"

static void find_parts(const struct ctf_schema *schema, const struct ctf_node *scope,
                       enum packet_part first, enum packet_part end, const struct ctf_node **parts)
{
    static const char *const names[PACKET_PART_COUNT] = {
        "magic",        "stream_id",   "stream_instance_id", "timestamp_begin",  "timestamp_end",
        "content_size", "packet_size", "packet_seq_num",     "events_discarded", "cpu_id",
    };
    for (enum packet_part part = first; part < end; part++) {
        const struct ctf_node *node = schema->metadata.is_version_2 && part != PACKET_CPU
                                          ? ctf_layout_find_role(scope, (enum ctf_role)part)
                                          : ctf_layout_member(scope, names[part]);
        parts[part] = node_is_integer(node) ? node : NULL;
    }
}

/* In floating point, like babeltrace2, so that the two round alike. */
static uint64_t to_nanoseconds(uint64_t frequency, uint64_t cycles)
{
    if (LIKELY(frequency == SECOND))
        return cycles;
    double nanoseconds = 1e9 * (double)cycles / (double)frequency;
    return nanoseconds < 0x1p64 ? (uint64_t)nanoseconds : UINT64_MAX;
}

uint64_t stream_class_time(const struct stream_class *class, uint64_t cycles)
{
    __int128 time = (__int128)to_nanoseconds(class->frequency, cycles) + class->offset;
    return time < 0 || time >= INT64_MAX ? TIME_NEVER : (uint64_t)time;
}

static void set_clock(struct stream_class *class, const struct ctf_metadata *metadata,
                      const char *name)
{
    for (size_t i = 0; i < metadata->clocks.count; i++) {
        const struct ctf_block *clock = &metadata->clocks.items[i];
        if (name && strcmp(clock->name, name) != 0)
            continue;
        int64_t frequency = (int64_t)clock->frequency, cycles = (int64_t)clock->offset_cycles;
        int64_t rest = cycles % frequency;
        uint64_t seconds = clock->offset_seconds + (uint64_t)(cycles / frequency) - (rest < 0);
        class->frequency = clock->frequency;
        class->offset = (int64_t)(seconds * SECOND +
                                  to_nanoseconds(clock->frequency,
                                                 (uint64_t)(rest < 0 ? rest + frequency : rest)));
        return;
    }
}

static bool add_stream(struct ctf_schema *schema, struct layout_maker maker,
                       const struct ctf_block *block)
{
    if (map_get(&schema->streams, block->id))
        return true;
    struct stream_class *class = tokens_allocate(maker.faults, sizeof *class);
    maker.owner = "a stream";
    for (int scope = SCOPE_PACKET_CONTEXT; scope < SCOPE_EVENT_CONTEXT; scope++)
        if (!class || !ctf_layout_make(&maker, scope, block->scopes[scope]))
            return false;

    memcpy(class->scopes, maker.scopes, sizeof class->scopes);
    memcpy(class->parts, schema->parts, sizeof schema->parts);
    find_parts(schema, class->scopes[SCOPE_PACKET_CONTEXT], PACKET_BEGIN, PACKET_PART_COUNT,
               class->parts);
    class->frequency = SECOND;
    if (block->clock || !schema->metadata.is_version_2)
        set_clock(class, &schema->metadata, block->clock ?: maker.clock);
    class->slot_count = maker.slot_count;
    schema->slot_count = MAX(schema->slot_count, maker.slot_count);
    return map_put(&schema->streams, block->id, class) ||
           tokens_fail(maker.faults, "there is no memory");
}

/* The field at this index of an event's row. */
static const struct field *row_field(const struct event_class *class, uint32_t index)
{
    if (index < class->fields->count)
        return class->fields->members[index].field;
    index -= class->fields->count + 1;
    uint32_t common = class->stream_context->count;
    return index < common ? class->stream_context->members[index].field
                          : class->context->members[index - common].field;
}

static bool suits(enum event_part part, const struct field *field)
{
    if (part == PART_CHAIN)
        return field->kind == KIND_SEQUENCE && field->members->kind == KIND_UNSIGNED;
    return part == PART_COMM ? field->kind == KIND_STRING : field->kind <= KIND_SIGNED;
}

/* Of two for the same part, the first is taken: the kernel's ids before those of a namespace. */
static void find_event_parts(struct event_class *class)
{
    static const struct {
        const char *name;
        enum event_part part;
        bool is_context;
    } known[] = {
        {"pid", PART_PID, true},        {"vpid", PART_PID, true},      {"tid", PART_TID, true},
        {"vtid", PART_TID, true},       {"procname", PART_COMM, true}, {"perf_pid", PART_PID},
        {"perf_tid", PART_TID},         {"perf_cpu", PART_CPU},        {"perf_ip", PART_IP},
        {"perf_callchain", PART_CHAIN},
    };
    memset(class->parts, -1, sizeof class->parts);
    for (size_t k = 0; k < COUNT_OF(known); k++) {
        uint32_t first = known[k].is_context ? class->fields->count + 1 : 0;
        uint32_t end = known[k].is_context ? class->value_count : class->fields->count;
        for (uint32_t i = first; i < end && class->parts[known[k].part] < 0; i++)
            if (!strcmp(row_field(class, i)->name, known[k].name) &&
                suits(known[k].part, row_field(class, i)))
                class->parts[known[k].part] = (int)i;
    }
}

/* The contexts that do not name the thread become one more field. */
static bool add_context_field(struct tsdl_tokens *faults, struct event_class *class,
                              struct field *fields)
{
    uint32_t first = class->fields->count + 1, room = class->value_count - first + 1;
    struct field *members = tokens_allocate(faults, room * sizeof *members);
    uint32_t *others = tokens_allocate(faults, room * sizeof *others);
    if (!members || !others)
        return false;
    for (uint32_t i = first; i < class->value_count; i++) {
        const int *parts = class->parts;
        if ((int)i == parts[PART_PID] || (int)i == parts[PART_TID] || (int)i == parts[PART_COMM])
            continue;
        members[class->other_count] = *row_field(class, i);
        others[class->other_count++] = i;
    }
    class->others = others;
    struct event_type *type = &class->known.type;
    const char *name = event_type_field(type, "context") < 0 ? "context" : "ctf_context";
    if (class->other_count)
        fields[type->field_count++] =
            (struct field){name, KIND_STRUCT, .count = class->other_count, members};
    return true;
}

static struct stream_class *stream_of(const struct ctf_schema *schema,
                                      const struct ctf_block *event)
{
    if (!event->has_stream_id && schema->streams.count == 1)
        return map_next(&schema->streams, NULL)->value;
    return map_get(&schema->streams, event->stream_id);
}

static bool add_event(struct ctf_schema *schema, struct layout_maker maker,
                      const struct ctf_block *block)
{
    static const struct attribute in_program = {"domain", "ust"};
    struct stream_class *stream = stream_of(schema, block);
    if (!stream)
        return tokens_fail(maker.faults, "the stream of %.40s is not declared", block->name);
    struct event_class *class = tokens_allocate(maker.faults, sizeof *class);
    memcpy(maker.scopes, stream->scopes, sizeof stream->scopes);
    maker.slot_count = stream->slot_count;
    maker.owner = block->name;
    if (!class ||
        !ctf_layout_make(&maker, SCOPE_EVENT_CONTEXT, block->scopes[SCOPE_EVENT_CONTEXT]) ||
        !ctf_layout_make(&maker, SCOPE_FIELDS, block->scopes[SCOPE_FIELDS]))
        return false;
    class->stream_context = maker.scopes[SCOPE_STREAM_CONTEXT];
    class->context = maker.scopes[SCOPE_EVENT_CONTEXT];
    class->fields = maker.scopes[SCOPE_FIELDS];
    class->value_count =
        class->fields->count + 1 + class->stream_context->count + class->context->count;
    /* A struct's fields have room for one more. */
    struct field *fields = (struct field *)class->fields->field->members;
    const char *domain = ctf_environment(&schema->metadata, "domain");
    class->known.type = (struct event_type){block->name, class->fields->count, fields,
                                            domain && !strcmp(domain, "ust"), &in_program};
    find_event_parts(class);
    if (!add_context_field(maker.faults, class, fields))
        return false;
    schema->slot_count = MAX(schema->slot_count, maker.slot_count);
    schema->value_count = MAX(schema->value_count, class->value_count);
    return (map_put(&stream->events, block->id, class) && ARRAY_PUSH(&schema->events, class)) ||
           tokens_fail(maker.faults, "there is no memory");
}

/* A stream or an event that is unsound is left out, and the rest are kept. */
static void add_classes(struct ctf_schema *schema, struct tsdl_tokens *faults)
{
    const struct ctf_metadata *metadata = &schema->metadata;
    struct layout_maker maker = {metadata, faults, "the packet header"};
    if (metadata->order == ORDER_OF_TRACE ||
        !ctf_layout_make(&maker, SCOPE_PACKET_HEADER, metadata->packet_header))
        return;
    schema->packet_header = maker.scopes[SCOPE_PACKET_HEADER];
    schema->slot_count = maker.slot_count;
    find_parts(schema, schema->packet_header, PACKET_MAGIC, PACKET_BEGIN, schema->parts);
    for (size_t i = 0; i < metadata->streams.count; i++)
        add_stream(schema, maker, &metadata->streams.items[i]);
    if (!metadata->streams.count && metadata->events.count)
        add_stream(schema, maker, &(struct ctf_block){0});
    for (size_t i = 0; i < metadata->events.count; i++)
        add_event(schema, maker, &metadata->events.items[i]);
}

static void find_process(struct ctf_schema *schema)
{
    const char *pid = ctf_environment(&schema->metadata, "vpid");
    const char *name = ctf_environment(&schema->metadata, "procname");
    schema->process = (struct task){pid ? (int32_t)strtol(pid, NULL, 10) : -1, -1};
    snprintf(schema->process.comm, COMM_SIZE, "%s", name ? name : "");
}

struct error *ctf_schema_create(struct buffer *text, const char *path, struct damage *damage,
                                struct ctf_schema **result)
{
    struct ctf_schema *schema = calloc(1, sizeof *schema);
    if (!schema)
        return error_no_memory();
    struct tsdl_tokens tokens;
    const char *characters = buffer_text(text);
    size_t size = text->failed ? 0 : text->size;
    if (ctf_text_is_of_fragments(characters, size)) {
        tokens_init(&tokens, &schema->metadata.arena, "", 0);
        ctf_fragments_parse(&schema->metadata, &tokens, characters, size);
    } else {
        tokens_init(&tokens, &schema->metadata.arena, characters, size);
        ctf_metadata_parse(&schema->metadata, &tokens);
    }
    tokens.line = 0;
    add_classes(schema, &tokens);
    find_process(schema);
    if (tokens.is_unsupported) {
        ctf_schema_destroy(schema);
        return error_failed("%s declares what is not supported: %s", path, tokens.fault);
    }
    if (tokens.fault[0])
        damage_note(damage, "%s: %s", path, tokens.fault);
    *result = schema;
    return NULL;
}

void ctf_schema_destroy(struct ctf_schema *schema)
{
    MAP_FOR_EACH (entry, &schema->streams)
        map_deinit(&((struct stream_class *)entry->value)->events);
    map_deinit(&schema->streams);
    free(schema->events.items);
    ctf_metadata_deinit(&schema->metadata);
    free(schema);
}
