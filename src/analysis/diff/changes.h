/* What differs between two runs by more than two runs of one program would. See docs/diff.md. */
#pragma once

#include "analysis/diff/usage.h"

enum run_side {
    BEFORE,
    AFTER,
    RUN_SIDES,
};

/* What the sums of each run are divided by. */
enum diff_basis {
    BY_CHOICE, /* whichever of the others suits the runs */
    BY_RUN,
    BY_SECOND,
    BY_REQUEST,
    DIFF_BASES,
};

extern const char *const diff_basis_names[DIFF_BASES];

struct usage_change {
    const struct usage_row *row;              /* for its kind and names */
    const struct usage_row *sides[RUN_SIDES]; /* never NULL; all zero for a run that had none */
    double times[RUN_SIDES];                  /* in nanoseconds for each unit of the basis */
    bool is_outcome;       /* it is what users see, rather than a reason for that */
    bool has_other_errors; /* another share of it failed */
    double weight;
};

/* The caller sets the runs, which must outlive it, and the basis. */
struct run_diff {
    const struct run_usage *runs[RUN_SIDES];
    enum diff_basis basis;

    double units[RUN_SIDES];
    ARRAY(struct usage_change) changes; /* the reasons and then the outcomes, each largest first */
    struct buffer notes;                /* sentences, each ended by a NUL byte */
};

struct error *diff_compare(struct run_diff *diff);
void diff_deinit(struct run_diff *diff);
