#include "model/fields.h"

int integer_field(const struct event_type *type, const char *name)
{
    int index = event_type_field(type, name);
    if (index < 0)
        return -1;
    uint8_t kind = type->fields[index].kind;
    return kind <= KIND_BOOL || kind == KIND_ENUM || kind == KIND_FLAGS ? index : -1;
}

int string_field(const struct event_type *type, const char *name)
{
    int index = event_type_field(type, name);
    return index >= 0 && type->fields[index].kind == KIND_STRING ? index : -1;
}

uint64_t event_integer(const struct event *event, const char *name, uint64_t otherwise)
{
    int field = integer_field(event->type, name);
    return field >= 0 && value_exists(&event->values[field]) ? event->values[field].u : otherwise;
}

const char *type_attribute(const struct event_type *type, const char *key)
{
    return attribute_find(type->attributes, type->attribute_count, key);
}
