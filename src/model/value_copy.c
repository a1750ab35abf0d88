#include "model/value_copy.h"

/* The copies of `count` values: the members of a struct, or with `are_alike` its elements. */
static struct value *copy_values(struct arena *arena, const struct field *fields, bool are_alike,
                                 const struct value *values, uint32_t count)
{
    struct value *copies = arena_copy(arena, count ? values : (void *)"", count * sizeof *values);
    for (uint32_t i = 0; copies && i < count; i++) {
        const struct field *field = &fields[are_alike ? 0 : i];
        struct value *value = &copies[i];
        if (!value_exists(value))
            continue;
        if (field->kind == KIND_STRING || field->kind == KIND_BYTES)
            value->data = arena_copy(arena, value->length ? value->data : "", value->length);
        else if (field->kind == KIND_STRUCT)
            value->items = copy_values(arena, field->members, false, value->items, field->count);
        else if (field->kind == KIND_SEQUENCE)
            value->items = copy_values(arena, field->members, true, value->items, value->length);
        else
            continue;
        if (!value->data)
            return NULL;
    }
    return copies;
}

struct value *values_copy(struct arena *arena, const struct field *fields,
                          const struct value *values, uint32_t count)
{
    return copy_values(arena, fields, false, values, count);
}
