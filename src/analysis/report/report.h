/* Where the time of a trace went. See docs/reports.md. */
#pragma once

#include "analysis/flame/stack_profile.h"
#include "analysis/report/thread_times.h"
#include "analysis/report/waits.h"
#include "input/input.h"
#include "model/losses.h"
#include "replay/calls.h"

struct error_tally {
    int code;
    uint64_t count;
};

/* The sums for one name: of a system call, a span, a counter, an event or a reason for losses. */
struct tally {
    const char *name;
    uint64_t count;

    /* System calls and spans. Only those whose start and end were both seen are timed. */
    uint64_t timed, time, longest;
    uint64_t errors;
    ARRAY(struct error_tally) codes; /* the commonest first */

    /* Counters. */
    const char *unit; /* or NULL */
    bool is_delta;
    double sum, least, most;
};

enum report_table {
    TABLE_SYSCALLS, /* these two are sorted by time, */
    TABLE_SPANS,
    TABLE_APP_EVENTS, /* these by count, */
    TABLE_LOSSES,
    TABLE_COUNTERS, /* and this by name */
    TABLE_COUNT,
};

struct tally_table {
    struct map by_name;
    ARRAY(struct tally *) rows;
};

/* Zero is an empty report. It refers to its input, which must outlive it. */
struct report {
    const struct input_summary *summary;
    uint64_t events;
    struct losses lost;
    bool has_times; /* the scheduler was recorded, so the threads' times mean something */
    struct thread_times threads;
    struct profile profile;
    struct function_weight *functions;
    size_t function_count;
    struct waits waits;
    struct tally_table tables[TABLE_COUNT];

    /* Used while reading. */
    struct calls calls;
    struct map types;
    struct arena arena;
    uint64_t latest;
};

/* The report is whole once the input has run. */
struct error *report_attach(struct report *report, struct input *input);
void report_deinit(struct report *report);

/* False only if the trace lists its sources and this is not among them. */
bool report_may_have_source(const struct report *report, const char *name);

static inline uint64_t report_duration(const struct report *report)
{
    return report->summary->end - MIN(report->summary->start, report->summary->end);
}

/* `name` is the trace's. */
void report_write_text(const struct report *report, const char *name, bool colour,
                       struct buffer *out);
void report_write_json(const struct report *report, struct buffer *out);
