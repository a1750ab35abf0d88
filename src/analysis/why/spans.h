/* The slowest instances of application spans, probed functions and system calls in an input. */
#pragma once

#include "input/input.h"

struct span_instance {
    const char *name; /* "shop:checkout", "probe:checkout" or "fsync"; NULL for a thread's time */
    uint64_t ts, dur;
    struct task task; /* that it ended on */
    uint64_t count;   /* of the instances of that name */
    uint64_t median;  /* exact up to a million of them, and from an even sample beyond */
    bool is_call;
    bool may_be_outdone; /* by an instance whose events were lost */
};

struct span_query {
    const char *name;      /* a name or a glob, with or without its provider; NULL for all */
    struct filter *filter; /* for a whole call or the end of a span, or NULL */
    uint64_t from, to;     /* an instance must overlap this; `to` is TIME_NEVER for all */
};

struct span_finder;

/* Adds its hooks to the input. The query's name and filter must outlive the run. */
struct error *span_finder_create(struct input *input, const struct span_query *query,
                                 struct span_finder **result);
void span_finder_destroy(struct span_finder *finder);
DEFINE_CLEANUP(struct span_finder, span_finder_destroy)

/*
 * After the run: the few slowest instances of each name, which last as long as the finder. With a
 * name in the query the longest comes first. Without, the worst outlier does: spans before system
 * calls, and among those only the outliers of calls that do not wait by design.
 */
const struct span_instance *span_finder_results(const struct span_finder *finder, size_t *count);

/*
 * What to explain where no span stands out: of a whole system, the longest wait that was no sleep;
 * otherwise the first process, for as long as it was seen. False if there is neither.
 */
bool span_finder_last_resort(const struct span_finder *finder, struct span_instance *whole);

/* Why there are no results, with the names that the trace does have. */
struct error *span_finder_explain_nothing(const struct span_finder *finder);
