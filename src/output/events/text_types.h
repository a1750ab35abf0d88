/* How the events of a type are laid out as text, worked out once. */
#pragma once

#include "output/events/pieces.h"
#include "replay/replay.h"

/* Terminal sequences; all are empty without colour. */
struct text_palette {
    const char *faint, *call, *event, *failure, *plain;
};

struct printed_parameter {
    const char *name;
    int field; /* of the entry, or -1 */
};

struct text_type {
    int result;           /* of an exit: the index of that field, or -1 */
    struct piece name;    /* "sched_switch", or "read(" for an entry */
    struct piece resumed; /* of an exit: "<... read resumed>" */
    struct piece source;  /* " at shop.c:12" and the like, or nothing */
    const struct field_key *keys;

    /* Of an entry. Those from `positional_count` on are fields that are not the call's own. */
    struct printed_parameter *parameters;
    uint32_t parameter_count;
    uint32_t positional_count;
    bool never_returns;

    /* Of an exit: the parameter of `matched_entry` that each field stands in for, or -1. */
    const struct text_type *matched_entry;
    int *places;
    bool has_places;
};

/* For one that is zeroed. False without memory. */
bool text_type_init(struct text_type *text, struct arena *arena, const struct text_palette *palette,
                    const struct replay_type *known);

/* Fills in the places of an exit, whose fields `type` gives. */
void text_type_match(struct text_type *exit, const struct event_type *type,
                     const struct text_type *entry);
