/* The properties of CTF 2's JSON objects, checked for their types. */
#pragma once

#include <json-c/json_object.h>

#include "input/ctf/metadata.h"

struct fragment_reader {
    struct tsdl_tokens *faults;
    struct json_object *aliases; /* each has its struct ctf_type as its user data */
    bool has_failed;             /* in the fragment at hand */
};

/* Always NULL. */
void *fragment_fail(struct fragment_reader *reader, const char *what, const char *name);
void *fragment_refuse(struct fragment_reader *reader, const char *what, const char *name);

/* Zeroed room for `count` items, or NULL. */
void *fragment_allocate(struct fragment_reader *reader, size_t count, size_t size);

/* NULL if it is absent. One of another type is a fault too. */
struct json_object *property(struct fragment_reader *reader, struct json_object *object,
                             const char *key, enum json_type type);

/* The same, but its absence is a fault. */
struct json_object *required_property(struct fragment_reader *reader, struct json_object *object,
                                      const char *key, enum json_type type);

/* A negative one is two's complement. */
uint64_t json_number(const struct json_object *number);
uint64_t number_property(struct fragment_reader *reader, struct json_object *object,
                         const char *key, uint64_t otherwise);

/* A copy in the arena, or NULL for NULL. */
const char *fragment_copy(struct fragment_reader *reader, const char *text);
const char *text_property(struct fragment_reader *reader, struct json_object *object,
                          const char *key);

static inline size_t json_length(const struct json_object *array)
{
    return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

/* field_classes.c. The field class that is this property; NULL if it is absent or unsound. */
const struct ctf_type *field_class_property(struct fragment_reader *reader,
                                            struct json_object *object, const char *key);
