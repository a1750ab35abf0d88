/* Sums up events for `weft top`: in all, and for each period of the trace's own time. */
#pragma once

#include "analysis/report/thread_times.h"
#include "input/input.h"
#include "output/top/snapshot.h"
#include "replay/calls.h"

/* Everything is summed twice. */
enum span {
    SPAN_PERIOD,
    SPAN_ALL,
    SPAN_COUNT,
};

struct sums {
    uint64_t count;
    uint64_t within;                       /* samples that have a function anywhere on the stack */
    uint64_t errors, timed, time, longest; /* of calls */
    struct task slowest;
    double amount; /* a counter's sum if it is of deltas, else its peak */
};

/* A function, a call, a counter or a reason for losses. */
struct item {
    const char *name, *note;
    struct sums sums[SPAN_COUNT];
    uint64_t last_sample;    /* so that a recursive function counts once */
    const struct host *host; /* this and the rest are of counters */
    bool is_delta;
    bool is_averaged; /* over its CPUs or processes, rather than summed */
    double level;     /* the sum of their latest readings */
    uint64_t owners;
};

struct cpu {
    int32_t number;
    const struct host *host;
    bool has_counters;
    bool runs_traced; /* since then, which is also the end of what has been counted */
    uint64_t since;
    struct cpu_times {
        uint64_t traced, user, system;
    } times[SPAN_COUNT];
};

/* What a thread had at the start of the period, and what struct thread does not count. */
struct thread_extra {
    uint64_t times[THREAD_STATE_COUNT];
    uint64_t switches, samples;
    uint64_t calls[SPAN_COUNT];
};

/* Zero, with `period` set, is ready. It refers to its input, which must outlive it. */
struct monitor {
    uint64_t period;
    bool keeps_history;
    struct periods history;

    const struct input_summary *summary;
    uint64_t period_start, latest;
    uint64_t events[SPAN_COUNT], samples[SPAN_COUNT];
    struct losses lost[SPAN_COUNT];
    bool has_switches, has_calls;
    struct map items[TOP_TABLE_COUNT]; /* by the hash of the name */
    struct map cpus, extras;
    struct map levels; /* by owner */
    struct map types;
    struct thread_times threads;
    struct calls calls;
    struct arena arena;
    struct buffer text;
};

void monitor_init(struct monitor *monitor, const struct input_summary *summary);
void monitor_deinit(struct monitor *monitor);

/* False without memory, as is each below that returns a bool. */
bool monitor_add(struct monitor *monitor, const struct event *event);
void monitor_add_gap(struct monitor *monitor);

/* No event will come before this time: closes the periods that end by then. */
bool monitor_advance(struct monitor *monitor, uint64_t time);

/* After the last event: closes the last period too. */
bool monitor_finish(struct monitor *monitor);

/* All up to now. The caller destroys it. NULL without memory. */
struct snapshot *monitor_totals(struct monitor *monitor);

/* For the files of this folder. Neither text need be safe yet. */
struct item *monitor_find_item(struct monitor *monitor, enum top_table table, struct value name,
                               const char *note);
struct cpu *monitor_find_cpu(struct monitor *monitor, const struct event *event);
void cpu_count_until(struct cpu *cpu, uint64_t time);
bool counters_add(struct monitor *monitor, const struct event *event, int name, int value);
void counters_end_process(struct monitor *monitor, int32_t pid);
void counters_deinit(struct monitor *monitor);
