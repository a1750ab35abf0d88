/*
 * The kernel skips a tracepoint's program where another such program was interrupted on that CPU.
 * Before Linux 6.7 it keeps no count of that, and since then it does not say for which thread. A
 * raw tracepoint is exempt, so a witness on each counts the hits, to compare with those that came.
 */
#pragma once

#include "record/sources/common/routines.h"
#include "record/sources/tracepoints/records.h"

struct witness {
    int program;
    int link;
};

/* Zero is ready for witnesses_init. */
struct witnesses {
    ARRAY(struct witness) all;
    const struct hit_tally *tallies;
    size_t cpu_count;
    int64_t accounted; /* the hits that were witnessed and not seen, as far as they are known of */
};

struct error *witnesses_init(struct witnesses *witnesses, const struct bpf_map *tallies);
void witnesses_deinit(struct witnesses *witnesses);

/* After the tracepoint's own program is attached, so that the witness runs second. */
struct error *witnesses_add(struct witnesses *witnesses, const struct routines *routines,
                            const char *name);

/* Counting starts here. */
void witnesses_start(struct witnesses *witnesses);

/* The hits that were skipped since the last call. Being thorough takes a system call a witness. */
uint64_t witnesses_take_skipped(struct witnesses *witnesses, bool thorough);
