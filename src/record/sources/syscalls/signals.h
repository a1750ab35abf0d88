/* The signal_deliver event. */
#pragma once

#include "base/arena.h"
#include "record/sources/common/kernel.h"

#define EVENT_SIGNAL "signal_deliver"
#define SIGNAL_FIELDS 4
#define SIGNAL_TYPES 9

/* What a code means depends on the signal, so there is a type for each family of codes. */
struct signal_types {
    struct event_type types[SIGNAL_TYPES];
    struct field fields[SIGNAL_TYPES][SIGNAL_FIELDS];
};

/* False when there is no memory. */
bool signal_types_init(struct signal_types *types, struct arena *arena);

/* Fills SIGNAL_FIELDS values, and returns their type. */
const struct event_type *signal_decode(const struct signal_types *types,
                                       const struct record_header *header, struct value *values);
