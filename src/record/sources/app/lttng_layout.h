/* Takes apart the events of LTTng's probes, by the layout that came with their definition. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "base/cursor.h"
#include "model/type.h"
#include "model/value.h"

struct packed_field {
    uint8_t shape; /* enum lttng_shape */
    uint8_t kind;  /* enum lttng_kind */
    uint8_t size;
    bool is_swapped;
    uint32_t length;
};

/* `words` are those after LTTNG_LAYOUT. Gives the type its fields. NULL if they are malformed. */
const struct packed_field *lttng_layout_parse(struct arena *arena, struct cursor words,
                                              struct event_type *type);

/*
 * Reads a value for each of the type's fields into the start of `room`, which has space for at
 * least those. The elements of arrays follow them, and are cut short where it ends.
 */
bool lttng_layout_decode(const struct packed_field *layout, size_t count, struct cursor *payload,
                         struct value *room, size_t room_count);

/* LTTng's name for one of Weft's numbers, or NULL; and the reverse, or -1. */
const char *lttng_level_name(unsigned number);
int lttng_level_from_name(const char *name);
