#include "record/sources/app/types.h"

#include <xxhash.h>

#include "binary/app_definition.h"
#include "model/lttng_wire.h"
#include "record/sources/app/lttng_layout.h"

#define ENTRY_SIZE_MAX (256U << 10)
#define TABLE_SIZE_MAX (24U << 20)

struct printable_text {
    char text[128];
};

/* A program's words, made fit for a terminal. */
static struct printable_text printable(const char *text)
{
    struct printable_text copy = {0};
    for (size_t i = 0; text[i] && i + 1 < sizeof(copy.text); i++)
        copy.text[i] = (char)(text[i] >= ' ' && text[i] <= '~' ? text[i] : '?');
    return copy;
}

static struct field scalar_field(const char *name, uint8_t type)
{
    switch (type) {
    case WEFT_TRACE_I8 ... WEFT_TRACE_I64:
        return (struct field){name, KIND_SIGNED};
    case WEFT_TRACE_BOOL:
        return (struct field){name, KIND_BOOL};
    case WEFT_TRACE_F32:
        return (struct field){name, KIND_FLOAT, DISPLAY_SINGLE};
    case WEFT_TRACE_F64:
        return (struct field){name, KIND_FLOAT};
    case WEFT_TRACE_POINTER:
        return (struct field){name, KIND_UNSIGNED, DISPLAY_POINTER};
    case WEFT_TRACE_COLOUR:
        return (struct field){name, KIND_UNSIGNED, DISPLAY_HEX};
    case WEFT_TRACE_ENUM:
        return (struct field){name, KIND_ENUM};
    case WEFT_TRACE_STRING:
        return (struct field){name, KIND_STRING};
    default:
        /* A type from a later library shows as its raw word or bytes. */
        return (struct field){name, app_type_has_data(type) ? KIND_BYTES : KIND_UNSIGNED};
    }
}

static enum type_result read_labels(struct arena *arena, struct field *field, const uint8_t **next,
                                    const uint8_t *end)
{
    if ((size_t)(end - *next) < sizeof(field->count))
        return TYPE_MALFORMED;
    memcpy(&field->count, *next, sizeof(field->count));
    *next += sizeof(field->count);
    if (field->count > (size_t)(end - *next) / (sizeof(int64_t) + 1))
        return TYPE_MALFORMED;
    struct label *labels = arena_allocate(arena, (field->count + 1) * sizeof(*labels));
    if (!labels)
        return TYPE_TOO_LARGE;
    for (size_t i = 0; i < field->count; i++) {
        if ((size_t)(end - *next) <= sizeof(int64_t))
            return TYPE_MALFORMED;
        memcpy(&labels[i].value, *next, sizeof(int64_t));
        const uint8_t *name = *next + sizeof(int64_t);
        const uint8_t *name_end = memchr(name, '\0', (size_t)(end - name));
        if (!name_end)
            return TYPE_MALFORMED;
        labels[i].name = (const char *)name;
        *next = name_end + 1;
    }
    field->labels = labels;
    return TYPE_FOUND;
}

static enum type_result make_fields(struct arena *arena, struct app_type *type,
                                    const struct definition *definition, const uint8_t *labels,
                                    const uint8_t *end)
{
    struct field *fields = arena_allocate(arena, (1 + definition->field_count) * sizeof(*fields));
    if (!fields)
        return TYPE_TOO_LARGE;
    fields[0] = (struct field){"dur", KIND_UNSIGNED, DISPLAY_DURATION};
    type->plain_size = sizeof(struct app_record) + definition->field_count * sizeof(uint64_t);
    for (size_t i = 0; i < definition->field_count; i++) {
        uint8_t sent = definition->types[i];
        struct field *field = &fields[1 + i];
        *field = scalar_field(definition->field_names[i], sent);
        if (app_type_has_data(sent) || sent == WEFT_TRACE_BOOL)
            type->plain_size = 0;
        enum type_result result =
            sent == WEFT_TRACE_ENUM ? read_labels(arena, field, &labels, end) : TYPE_FOUND;
        if (result != TYPE_FOUND)
            return result;
        if (!app_type_is_array(sent))
            continue;
        struct field element = scalar_field("", sent - WEFT_TRACE_ARRAY);
        *field = (struct field){field->name, KIND_SEQUENCE, .count = 1,
                                .members = arena_copy(arena, &element, sizeof(element))};
        if (!field->members)
            return TYPE_TOO_LARGE;
    }
    uint32_t hidden = definition_first_field(definition);
    type->first_value = type->is_end ? 0 : (uint8_t)(1 + hidden);
    type->type.fields = fields + type->first_value;
    type->type.field_count =
        type->is_end && hidden ? 1 : 1 + definition->field_count - type->first_value;
    return TYPE_FOUND;
}

/* What travels is a run of words, or one string of bytes, in which the real fields are packed. */
static enum type_result make_lttng_fields(struct arena *arena, struct app_type *type,
                                          const struct definition *definition, struct cursor words)
{
    if (definition->kind != WEFT_TRACE_EVENT || !definition->field_count)
        return TYPE_MALFORMED;
    type->layout = lttng_layout_parse(arena, words, &type->type);
    return type->layout ? TYPE_FOUND : TYPE_MALFORMED;
}

static bool make_attributes(struct arena *arena, struct event_type *type, bool is_lttng,
                            const struct definition *definition)
{
    struct attribute attributes[6];
    uint32_t count = 0;
    if (*definition->file) {
        char digits[16];
        snprintf(digits, sizeof(digits), "%u", definition->line);
        attributes[count++] = (struct attribute){"file", definition->file};
        attributes[count++] = (struct attribute){"line", arena_copy_text(arena, digits)};
        if (!attributes[1].value)
            return false;
    }
    attributes[count++] = (struct attribute){"level", level_name(definition->level)};
    if (is_lttng && lttng_level_name(definition->level))
        attributes[count++] = (struct attribute){"loglevel", lttng_level_name(definition->level)};
    attributes[count++] = (struct attribute){"annotation", definition_annotation(definition)};
    if (definition->kind == WEFT_TRACE_COUNTER || definition->kind == WEFT_TRACE_DELTA)
        attributes[count++] =
            (struct attribute){"kind", definition->kind == WEFT_TRACE_DELTA ? "delta" : "absolute"};
    type->attribute_count = count;
    type->attributes = arena_copy(arena, attributes, count * sizeof(*attributes));
    return type->attributes != NULL;
}

static enum type_result make_type(struct type_table *table, struct app_type *type,
                                  const struct definition *definition, const uint8_t *labels,
                                  const uint8_t *end)
{
    type->kind = definition->kind;
    type->is_begin = definition_is_begin(definition);
    type->is_end = definition_is_end(definition);
    type->sent_count = (uint8_t)definition->field_count;
    memcpy(type->sent_types, definition->types, sizeof(type->sent_types));
    struct cursor rest = cursor_over(definition->rest, definition->rest_size);
    const char *extension = cursor_string(&rest);
    if (strcmp(extension, LTTNG_REFUSAL) == 0)
        session_warn(table->session, "--lttng: %s:%s is left out, since %s",
                     printable(definition->provider).text, printable(definition->name).text,
                     printable(cursor_string(&rest)).text);
    bool is_lttng = strcmp(extension, LTTNG_LAYOUT) == 0;
    enum type_result result = is_lttng ? make_lttng_fields(&table->arena, type, definition, rest)
                                       : make_fields(&table->arena, type, definition, labels, end);
    if (result != TYPE_FOUND)
        return result;

    AUTO_BUFFER struct buffer name = {0}, event_name = {0};
    buffer_printf(&name, "%s:%s", definition->provider, definition->name);
    buffer_printf(&event_name, "%s%s", buffer_text(&name), type->is_begin ? ":begin" : "");
    type->name_hash = XXH3_64bits(name.data, name.size);
    type->type.name = arena_copy_text(&table->arena, buffer_text(&event_name));
    if (name.failed || event_name.failed || !type->type.name ||
        !make_attributes(&table->arena, &type->type, is_lttng, definition) ||
        !selection_judge(table->selection, buffer_text(&name), definition->level, is_lttng,
                         &type->type, type->is_end, &type->verdict))
        return TYPE_TOO_LARGE;
    type->wants_stack = session_wants_stack(table->session, buffer_text(&name)) ||
                        session_wants_stack(table->session, type->type.name);
    return TYPE_FOUND;
}

static enum type_result add_type(struct type_table *table, struct app_type *type)
{
    struct definition definition;
    const uint8_t *labels =
        type->entry + definition_parse(type->entry, type->entry_size, &definition);
    const uint8_t *end = type->entry + type->entry_size;
    enum type_result result = make_type(table, type, &definition, labels, end);
    if (result != TYPE_FOUND || definition.kind != WEFT_TRACE_CHANNEL_BEGIN)
        return result;
    struct app_type *implied = arena_allocate(&table->arena, sizeof(*implied));
    type->implied_end = implied;
    definition.kind = WEFT_TRACE_CHANNEL_END;
    definition.field_count = 2;
    return implied ? make_type(table, implied, &definition, labels, end) : TYPE_TOO_LARGE;
}

enum type_result type_table_find(struct type_table *table, const uint8_t *entry, size_t size,
                                 const struct app_type **type)
{
    uint64_t key = XXH3_64bits(entry, size);
    for (; (*type = map_get(&table->by_hash, key)); key++)
        if ((*type)->entry_size == size && memcmp((*type)->entry, entry, size) == 0)
            return TYPE_FOUND;
    struct definition definition;
    if (!definition_parse(entry, size, &definition))
        return TYPE_MALFORMED;
    if (size > ENTRY_SIZE_MAX || table->arena.total > TABLE_SIZE_MAX)
        return TYPE_TOO_LARGE;
    struct app_type *made = arena_allocate(&table->arena, sizeof(*made));
    if (!made || !(made->entry = arena_copy(&table->arena, entry, size)))
        return TYPE_TOO_LARGE;
    made->entry_size = size;
    enum type_result result = add_type(table, made);
    if (result != TYPE_FOUND)
        return result;
    *type = made;
    return map_put(&table->by_hash, key, made) ? TYPE_FOUND : TYPE_TOO_LARGE;
}

void type_table_deinit(struct type_table *table)
{
    map_deinit(&table->by_hash);
    arena_deinit(&table->arena);
}
