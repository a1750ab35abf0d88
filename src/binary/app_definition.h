/* The definition of an event, as a binary holds it and as a program sends it. Neither is trusted.
 */
#pragma once

#include "model/app_wire.h"

/* Its strings point into the bytes that it was read from. */
struct definition {
    const char *provider;
    const char *name;
    const char *file;
    uint32_t line;
    uint8_t kind; /* enum weft_trace_kind; a plain event if unknown or if the fields do not fit */
    uint8_t level;
    uint32_t field_count;
    uint8_t types[APP_FIELDS_MAX];
    const char *field_names[APP_FIELDS_MAX];
    const char *rest; /* the words after the names of the fields, each terminated */
    size_t rest_size;
};

/* Returns its size, or 0 if the bytes do not start with one. */
size_t definition_parse(const uint8_t *data, size_t size, struct definition *definition);

/* The first definition at or after `*offset`, which then moves past it. False if there is none. */
bool definition_find(const uint8_t *data, size_t size, size_t *offset,
                     struct definition *definition);

/* The value of the type attribute "annotation": "event", "begin", "end", "counter" and so on. */
const char *definition_annotation(const struct definition *definition);

bool definition_is_begin(const struct definition *definition);
bool definition_is_end(const struct definition *definition);

/* The fields that are recorded are those from this one on. */
uint32_t definition_first_field(const struct definition *definition);

/* The highest named level that is not above the number. */
const char *level_name(unsigned level);

/* -1 for an unknown name. */
int level_from_name(const char *name);
