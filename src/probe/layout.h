/* From objects to an event's fields, shapes and slots, and one site's fetches. */
#pragma once

#include "probe/object.h"

enum {
    EVENT_FIELDS_MAX = EVENT_SLOTS_MAX,
    EVENT_VALUES_MAX = 8192, /* fields, members and elements */
};

/* Zero is empty. All that it points to lies in the lowering's scratch arena, or the scope's. */
struct site_layout {
    uint32_t field_count;
    struct field fields[EVENT_FIELDS_MAX];
    struct shape shapes[EVENT_FIELDS_MAX];
    uint32_t slot_count;
    struct slot slots[EVENT_SLOTS_MAX];
    struct fetch fetches[EVENT_SLOTS_MAX];
    uint32_t bytes;
    uint32_t value_count;
};

/* The fields and slots depend on the object's type alone, so that sites can share an event. */
struct error *layout_add(struct site_layout *layout, struct lowering *lowering, const char *name,
                         const struct evaluated_object *object);

/* How much of a shape the fetches leave unknown, and the first reason. */
struct shape_coverage {
    size_t known;
    size_t unknown;
    const char *reason;
};

void shape_cover(const struct shape *shape, const struct site *site,
                 struct shape_coverage *coverage);
