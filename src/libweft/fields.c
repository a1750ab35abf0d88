/* Handles for fields: a name, and where it was found in each type. */
#include "base/map.h"
#include "libweft/inputs.h"

struct weft_field {
    const char *name;
    struct map places; /* by type: its struct field, or this handle if it has none */
};

struct weft_field *weft_input_field(struct weft_input *input, const char *name)
{
    for (size_t i = 0; i < input->fields.count; i++)
        if (strcmp(input->fields.items[i]->name, name) == 0)
            return input->fields.items[i];
    struct weft_field *field = arena_allocate(&input->arena, sizeof *field);
    if (!field || !(field->name = arena_copy_text(&input->arena, name)))
        return NULL;
    return ARRAY_PUSH(&input->fields, field) ? field : NULL;
}

struct weft_value weft_event_value(const struct weft_event *event, struct weft_field *field)
{
    const struct event *inner = event_from_handle(event);
    const struct event_type *type = inner->type;
    const void *place = field ? map_get(&field->places, (uintptr_t)type) : NULL;
    if (UNLIKELY(field && !place)) {
        int index = event_type_field(type, field->name);
        place = index < 0 ? (const void *)field : &type->fields[index];
        map_put(&field->places, (uintptr_t)type, (void *)place); /* or it is looked up again */
    }
    if (place == field)
        return (struct weft_value){{NULL, NULL}};
    return (struct weft_value){{place, &inner->values[(const struct field *)place - type->fields]}};
}

void fields_forget_types(struct weft_input *input)
{
    for (size_t i = 0; i < input->fields.count; i++)
        map_clear(&input->fields.items[i]->places);
}

void fields_destroy(struct weft_input *input)
{
    for (size_t i = 0; i < input->fields.count; i++)
        map_deinit(&input->fields.items[i]->places);
    free(input->fields.items);
}
