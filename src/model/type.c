#include "model/type.h"

#include <string.h>

int field_index(const struct field *fields, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(fields[i].name, name) == 0)
            return (int)i;
    return -1;
}

const char *field_label(const struct field *field, int64_t value)
{
    for (uint32_t i = 0; i < field->count; i++)
        if (field->labels[i].value == (uint64_t)value)
            return field->labels[i].name;
    return NULL;
}

const char *attribute_find(const struct attribute *attributes, size_t count, const char *key)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(attributes[i].key, key) == 0)
            return attributes[i].value;
    return NULL;
}
