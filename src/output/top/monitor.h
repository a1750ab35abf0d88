/* Sums up events for `weft top`: in all, and for each period of the trace's own time. */
#pragma once

#include "analysis/report/requests.h"
#include "output/top/snapshot.h"
#include "replay/replay.h"

/* Everything is summed twice. */
enum top_span {
    SPAN_PERIOD,
    SPAN_ALL,
    SPAN_COUNT,
};

struct top_sums {
    uint64_t count;
    uint64_t uncounted;                    /* losses of which that is not known */
    uint64_t within;                       /* samples that have a function anywhere on the stack */
    uint64_t errors, timed, time, longest; /* of calls */
    struct task slowest;
    double amount; /* a counter's sum if it is of deltas, else its peak */
};

/* A function, a call, a counter or a reason for losses. */
struct top_item {
    const char *name, *note;
    struct top_sums sums[SPAN_COUNT];
    uint64_t last_sample;    /* so that a recursive function counts once */
    const struct host *host; /* this and the rest are of counters */
    bool is_delta;
    bool is_averaged; /* over its CPUs or processes, rather than summed */
    double level;     /* the sum of their latest readings */
    uint64_t owners;
};

struct top_cpu {
    int32_t number;
    const struct host *host;
    bool has_counters;
    uint64_t ended_runs;       /* the time of traced threads on it, in intervals that have ended */
    uint64_t traced;           /* with those that are open, up to the latest snapshot */
    uint64_t traced_at_period; /* the same at the start of the period */
    struct cpu_times {
        uint64_t user, system;
    } times[SPAN_COUNT];
};

struct top_thread {
    const struct replay_thread *living; /* once it is NULL, the next two are final */
    struct task task;
    struct thread_totals totals;
    struct thread_totals at_period; /* at the start of the period */
};

/* Zero, with `period` set, is ready. It refers to its input, which must outlive it. */
struct top_monitor {
    uint64_t period;
    bool keeps_history;
    struct top_history history;

    const struct input_summary *summary;
    uint64_t period_start, latest;
    uint64_t events[SPAN_COUNT], samples[SPAN_COUNT];
    struct losses lost[SPAN_COUNT];
    bool has_calls;
    struct map items[TOP_TABLE_COUNT]; /* by the hash of the name */
    struct request_totals requests[SPAN_COUNT];
    struct map cpus;
    struct map levels; /* by owner */
    ARRAY(struct top_thread *) threads;
    struct replay replay;
    struct arena arena;
    struct buffer text;
};

void monitor_init(struct top_monitor *monitor, const struct input_summary *summary,
                  struct filter *filter);
void monitor_deinit(struct top_monitor *monitor);

struct error *monitor_add(struct top_monitor *monitor, const struct event *event);

/* No event will come before this time: closes the periods that end by then. False without memory.
 */
bool monitor_advance(struct top_monitor *monitor, uint64_t time);

/* After the last event: closes the last period too. */
struct error *monitor_finish(struct top_monitor *monitor);

/* All up to now. The caller destroys it. NULL without memory. */
struct top_snapshot *monitor_totals(struct top_monitor *monitor);

/* For the files of this folder. Neither text need be safe yet. */
struct top_item *monitor_find_item(struct top_monitor *monitor, enum top_table table,
                                   struct value name, const char *note);
struct top_cpu *monitor_find_cpu(struct top_monitor *monitor, const struct host *host,
                                 int32_t number);
bool counters_add(struct top_monitor *monitor, const struct counter_reading *reading);
void counters_end_process(struct top_monitor *monitor, int32_t pid);
void counters_deinit(struct top_monitor *monitor);
