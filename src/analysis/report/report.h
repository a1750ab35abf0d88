/* Where the time of a trace went. See docs/reports.md. */
#pragma once

#include "analysis/flame/stack_profile.h"
#include "analysis/report/commands.h"
#include "analysis/report/maps.h"
#include "analysis/report/requests.h"
#include "analysis/report/waits.h"

struct error_tally {
    int code;
    uint64_t count;
};

/* The sums for one name: of a system call, a span, a counter, an event or a reason for losses. */
struct report_tally {
    const char *name;
    uint64_t count;
    uint64_t uncounted; /* losses of which that is not known */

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
    TABLE_SYSCALLS, /* these three are sorted by time, */
    TABLE_IO_URING,
    TABLE_SPANS,
    TABLE_APP_EVENTS, /* these by count, */
    TABLE_LOSSES,
    TABLE_COUNTERS, /* and this by name */
    TABLE_COUNT,
};

struct tally_table {
    struct map by_name;
    ARRAY(struct report_tally *) rows;
};

struct report_thread {
    struct task task; /* with its latest name */
    struct thread_totals totals;
    const char *name; /* by its command line, unless it has named itself */
};

/* Zero is an empty report. It refers to its input, which must outlive it. */
struct report {
    struct replay replay;
    const struct input_summary *summary;
    ARRAY(struct report_thread) threads; /* those that ran longest first */
    struct stack_profile profile;
    struct function_weight *functions;
    size_t function_count;
    struct longest_waits waits;
    struct request_totals requests;
    struct command_table commands;
    struct kept_maps maps;
    struct tally_table tables[TABLE_COUNT];
    struct arena arena;
};

/* The report is whole once the input has run. The filter may be NULL. */
struct error *report_attach(struct report *report, struct input *input, struct filter *filter);
void report_deinit(struct report *report);

static inline bool report_may_have_source(const struct report *report, const char *name)
{
    return coverage_may_have(&report->replay.coverage, name);
}

static inline uint64_t report_duration(const struct report *report)
{
    return report->summary->end - MIN(report->summary->start, report->summary->end);
}
