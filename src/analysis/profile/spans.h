/* Which events begin and end an application's span or a call of a probed function. */
#pragma once

#include "model/event.h"

enum span_role {
    SPAN_NONE,
    SPAN_BEGIN,
    SPAN_END, /* it began at ts - duration */
};

struct span_type {
    enum span_role role;
    bool is_probe;
    const char *name; /* within the type's name, without what marks a begin or a return */
    size_t name_length;
    int duration, id, group, channel; /* indexes of fields, or -1 */
};

/* A probe's entry is SPAN_NONE, since nothing in it says that a return will follow. */
struct span_type span_type_describe(const struct event_type *type);
