#include "store/schema.h"

#include "store/format.h"

static bool has_labels(const struct field *field)
{
    return field->kind == KIND_ENUM || field->kind == KIND_FLAGS;
}

static bool has_members(const struct field *field)
{
    return field->kind == KIND_STRUCT || field->kind == KIND_SEQUENCE;
}

/* `depth` counts the structs and sequences around the field. */
static bool is_well_formed(const struct field *field, unsigned depth)
{
    return field->kind <= KIND_SEQUENCE && (field->kind != KIND_SEQUENCE || field->count == 1) &&
           (!has_members(field) || depth < FIELD_DEPTH_MAX);
}

static bool put_field(struct buffer *out, const struct field *field, unsigned depth)
{
    if (!is_well_formed(field, depth))
        return false;
    put_text(out, field->name);
    put_number(out, field->kind);
    put_number(out, field->display);
    if (has_labels(field) || has_members(field))
        put_number(out, field->count);
    for (size_t i = 0; has_labels(field) && i < field->count; i++) {
        put_text(out, field->labels[i].name);
        put_signed(out, field->labels[i].value);
        put_number(out, field->labels[i].mask);
    }
    for (size_t i = 0; has_members(field) && i < field->count; i++)
        if (!put_field(out, &field->members[i], depth + 1))
            return false;
    return true;
}

void put_attributes(struct buffer *out, const struct attribute *attributes, size_t count)
{
    put_number(out, count);
    for (size_t i = 0; i < count; i++) {
        put_text(out, attributes[i].key);
        put_text(out, attributes[i].value);
    }
}

bool put_type(struct buffer *out, const struct event_type *type)
{
    size_t start = out->size;
    put_text(out, type->name);
    put_number(out, type->field_count);
    for (size_t i = 0; i < type->field_count; i++)
        if (!put_field(out, &type->fields[i], 0))
            return false;
    put_attributes(out, type->attributes, type->attribute_count);
    return out->size - start <= TYPE_SIZE_MAX;
}

void put_module(struct buffer *out, const struct module *module)
{
    put_text(out, module->path);
    put_number(out, module->kind);
    put_string(out, module->build_id, MIN(module->build_id_size, BUILD_ID_MAX));
    put_text(out, module->debug_link);
    put_number(out, module->debug_link_crc);
}

static void *allocate(struct cursor *in, struct arena *arena, size_t size)
{
    bool fits = !in->failed && arena->total + size <= SCHEMA_MEMORY_MAX;
    void *memory = fits ? arena_allocate(arena, size) : NULL;
    if (!memory)
        cursor_fail(in);
    return memory;
}

static const char *take_text(struct cursor *in, struct arena *arena)
{
    struct cursor string = take_string(in);
    char *text = allocate(in, arena, string.left + 1);
    return text ? memcpy(text, string.next, string.left) : "";
}

/* Each item takes at least a byte, so a count cannot exceed what is left. */
static uint32_t take_count(struct cursor *in)
{
    return (uint32_t)take_at_most(in, in->left);
}

static const struct label *take_labels(struct cursor *in, struct arena *arena, size_t count)
{
    struct label *labels = allocate(in, arena, count * sizeof *labels);
    for (size_t i = 0; labels && i < count; i++) {
        labels[i].name = take_text(in, arena);
        labels[i].value = take_signed(in);
        labels[i].mask = take_number(in);
    }
    return labels;
}

static const struct field *take_fields(struct cursor *in, struct arena *arena, size_t count,
                                       unsigned depth)
{
    struct field *fields = allocate(in, arena, count * sizeof *fields);
    for (size_t i = 0; fields && i < count && !in->failed; i++) {
        struct field *field = &fields[i];
        field->name = take_text(in, arena);
        field->kind = (uint8_t)take_at_most(in, KIND_SEQUENCE);
        field->display = (uint8_t)take_at_most(in, UINT8_MAX);
        if (has_labels(field) || has_members(field))
            field->count = take_count(in);
        if (!is_well_formed(field, depth))
            cursor_fail(in);
        else if (has_labels(field))
            field->labels = take_labels(in, arena, field->count);
        else if (has_members(field))
            field->members = take_fields(in, arena, field->count, depth + 1);
    }
    return fields;
}

const struct attribute *take_attributes(struct cursor *in, struct arena *arena, uint32_t *count)
{
    *count = take_count(in);
    struct attribute *attributes = allocate(in, arena, *count * sizeof *attributes);
    for (size_t i = 0; attributes && i < *count; i++) {
        attributes[i].key = take_text(in, arena);
        attributes[i].value = take_text(in, arena);
    }
    return attributes;
}

bool take_type(struct cursor *in, struct arena *arena, struct event_type *type)
{
    type->name = take_text(in, arena);
    type->field_count = take_count(in);
    type->fields = take_fields(in, arena, type->field_count, 0);
    type->attributes = take_attributes(in, arena, &type->attribute_count);
    return !in->failed;
}

bool take_module(struct cursor *in, struct arena *arena, struct module *module)
{
    module->path = take_text(in, arena);
    module->kind = (uint8_t)take_at_most(in, UINT8_MAX);
    struct cursor build_id = cursor_take(in, take_at_most(in, BUILD_ID_MAX));
    module->build_id_size = (uint8_t)build_id.left;
    memcpy(module->build_id, build_id.next, build_id.left);
    const char *debug_link = take_text(in, arena);
    module->debug_link = *debug_link ? debug_link : NULL;
    module->debug_link_crc = (uint32_t)take_at_most(in, UINT32_MAX);
    return !in->failed;
}
