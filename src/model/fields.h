/* Finds fields by name. A trace is not trusted: a known event may have fields of any kind. */
#pragma once

#include "model/event.h"

/* The index of the field if it is there and of that kind, or -1. */
int integer_field(const struct event_type *type, const char *name);
int string_field(const struct event_type *type, const char *name);

/* The named integer, or `otherwise`. It searches the fields, so it is for the rarer events. */
uint64_t event_integer(const struct event *event, const char *name, uint64_t otherwise);

/* The value of the field with this index, or NULL if the index is -1 or there is no value. */
static inline const struct value *value_at(const struct event *event, int field)
{
    return field >= 0 && value_exists(&event->values[field]) ? &event->values[field] : NULL;
}

/* Or NULL. */
const char *type_attribute(const struct event_type *type, const char *key);
