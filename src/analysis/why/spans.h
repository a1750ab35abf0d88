/* The slowest requests, application spans, probed functions and system calls in an input. */
#pragma once

#include "input/input.h"

enum instance_kind {
    SPAN_IS_PLAIN, /* an application's span, a probed function, or a thread's time */
    SPAN_IS_SERVED,
    SPAN_IS_MADE,
    SPAN_IS_CALL,
};

struct span_instance {
    /* "GET /", "shop:checkout", "probe:checkout" or "fsync"; NULL for a thread's time. */
    const char *name;
    uint64_t ts, dur;
    struct task task; /* that it ended on */
    uint64_t count;   /* of the instances of that name */
    uint64_t median;  /* exact up to a million of them, and from an even sample beyond */
    enum instance_kind kind;
    bool is_unanswered;  /* a request, which lasts until the recording or its connection ended */
    bool may_be_outdone; /* by an instance whose events were lost */
    bool is_last_resort; /* nothing says that it was slow */
};

static inline bool span_is_request(const struct span_instance *span)
{
    return span->kind == SPAN_IS_SERVED || span->kind == SPAN_IS_MADE;
}

struct span_query {
    const char *name;      /* a name or a glob, with or without its provider; NULL for all */
    struct filter *filter; /* for a whole call or the end of a span, or NULL */
    uint64_t from, to;     /* an instance must overlap this; `to` is TIME_NEVER for all */
    double tail_percent;   /* 0 unless span_finder_tail is to be called */
    bool may_skip_calls;   /* for span_finder_choose alone: see span_finder_needs_calls */
};

/* The slowest part of some instances, and typical ones to set against them. */
struct span_tail {
    double percent;
    const struct span_instance *instances; /* the slow ones, slowest first; then the typical */
    size_t slow, typical;
    uint64_t count, median; /* of all */
    const char *name;       /* that all have, or NULL */
    const char *program;    /* that served or made them all, if they are requests */
};

struct span_finder;

/* Adds its hooks to the input. The query's name and filter must outlive the run. */
struct error *span_finder_create(struct input *input, const struct span_query *query,
                                 struct span_finder **result);
void span_finder_destroy(struct span_finder *finder);
DEFINE_CLEANUP(struct span_finder, span_finder_destroy)

/*
 * After the run: the few slowest instances of each name, which last as long as the finder. With a
 * name in the query the longest comes first. Without, the worst outlier does: requests and spans
 * before system calls, and among those only outliers. None of them then waits by design.
 */
const struct span_instance *span_finder_results(const struct span_finder *finder, size_t *count);

/*
 * What a person would call slow in the whole trace. That is the first of the results, a deadlock,
 * a command's whole run, or at last a thread's time. False if there is none of these.
 */
bool span_finder_choose(const struct span_finder *finder, struct span_instance *chosen);

/*
 * System calls are most of a trace, and the last thing that span_finder_choose turns to. So a
 * finder skips them where it expects to do without. If that was wrong, this says so: run one that
 * does not.
 */
bool span_finder_needs_calls(const struct span_finder *finder);

/* Of the instances that are like the first of the results. It lasts as long as the finder. */
struct error *span_finder_tail(struct span_finder *finder, struct span_tail *tail);

/* Why there are no results, with the names that the trace does have. */
struct error *span_finder_explain_nothing(const struct span_finder *finder);
