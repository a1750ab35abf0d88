/* What the parts of the emitter share. */
#pragma once

#include "probe/program/set.h"
#include "probe/program/wire.h"

/* The registers that last through a point. */
enum {
    CONTEXT = R6,
    WORKSPACE = R7,
    BIAS = R8,
    HELD = R9, /* a begun call, and later the ring */
};

#define IN_WORKSPACE(member) ((int32_t)offsetof(struct workspace, member))
#define IN_CALL(member) (IN_WORKSPACE(member) - IN_WORKSPACE(entry_time))

struct point_emitter {
    struct assembler *code;
    const struct probe_set *set;
    enum probe_hook hook;
    const struct probe_site *site;
    bool has_vectors; /* the point's code has asked for them on every path to here */
};

/*
 * From its top, the frame has the filter's part if any probe has a filter, this word for the
 * pointer to a record, and the operations' stack. So a pointer never shares a word with what a
 * target supplies. It is no deeper than it must be, since a user's function gets the rest of 512
 * bytes.
 */
static inline int32_t frame_record_place(const struct probe_set *set)
{
    return (set->has_filters ? -FILTER_FRAME_SIZE : 0) - 8;
}

/* Brings a general register to `target`. */
void emit_register(struct point_emitter *emitter, int target, unsigned number);

/* Leaves the list's one result in R0, or jumps to `failed`. */
void emit_value(struct point_emitter *emitter, struct operations operations, jump_label failed);

/* Fills one of the site's slots and its state. HELD has the entry's registers, or 0. */
void emit_fetch(struct point_emitter *emitter, uint32_t slot);

/* If the probe has a function, calls it, and goes on only if that wants the hit recorded. */
void emit_user_call(struct point_emitter *emitter, jump_label rejected);

/* From where the hit is known to be a traced thread's to the program's exit. */
void emit_point(struct point_emitter *emitter, const struct probe_point *point);
