#include "input/ctf/properties.h"

void *fragment_fail(struct fragment_reader *reader, const char *what, const char *name)
{
    reader->has_failed = true;
    return tokens_fail(reader->faults, "%s '%.40s'", what, name);
}

void *fragment_refuse(struct fragment_reader *reader, const char *what, const char *name)
{
    reader->faults->is_unsupported |= !reader->faults->fault[0];
    return fragment_fail(reader, what, name);
}

void *fragment_allocate(struct fragment_reader *reader, size_t count, size_t size)
{
    void *room = tokens_allocate(reader->faults, (count ?: 1) * size);
    reader->has_failed |= !room;
    return room;
}

struct json_object *property(struct fragment_reader *reader, struct json_object *object,
                             const char *key, enum json_type type)
{
    struct json_object *value = json_object_object_get(object, key);
    return !value || json_object_is_type(value, type)
               ? value
               : fragment_fail(reader, "there is a value of the wrong type for", key);
}

struct json_object *required_property(struct fragment_reader *reader, struct json_object *object,
                                      const char *key, enum json_type type)
{
    return property(reader, object, key, type) ?: fragment_fail(reader, "an object lacks", key);
}

uint64_t json_number(const struct json_object *number)
{
    int64_t value = json_object_get_int64(number);
    return value < 0 ? (uint64_t)value : json_object_get_uint64(number);
}

uint64_t number_property(struct fragment_reader *reader, struct json_object *object,
                         const char *key, uint64_t otherwise)
{
    const struct json_object *value = property(reader, object, key, json_type_int);
    return value ? json_number(value) : otherwise;
}

const char *fragment_copy(struct fragment_reader *reader, const char *text)
{
    char *copy = text ? fragment_allocate(reader, strlen(text) + 1, 1) : NULL;
    return copy ? memcpy(copy, text, strlen(text) + 1) : NULL;
}

const char *text_property(struct fragment_reader *reader, struct json_object *object,
                          const char *key)
{
    return fragment_copy(reader,
                         json_object_get_string(property(reader, object, key, json_type_string)));
}
