/* Counters, and the readers that take their values. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"

enum counter_kind {
    COUNTER_ABSOLUTE,
    COUNTER_DELTA,  /* its reader gives a running total, and the trace has the differences */
    COUNTER_EVENTS, /* no readings: choosing it turns on events of its own */
};

enum counter_scope {
    SCOPE_SYSTEM,
    SCOPE_CPU,
    SCOPE_PROCESS,
    SCOPE_TARGET, /* a process with its descendants; a CPU if the target is a cgroup or all */
};

/* In the reason why a counter is missing. */
#define NEEDS_ROOT "needs root"

/* It does not change once reading has begun. */
struct counter {
    const char *name;
    const char *description;
    const char *unit; /* NULL if unknown */
    enum counter_kind kind;
    enum counter_scope scope;
    bool is_default;
    const char *group;   /* a further name that chooses it, or NULL */
    const char *missing; /* why it cannot be read here, or NULL */
    /* For time spent, if the kernel advances it by this many nanoseconds at once. */
    uint64_t step;
    /* For a total that never rests, such as energy: if it seems to, it has not been updated yet. */
    bool never_rests;
    /* The catalog sets these. */
    struct counter_reader *reader;
    uint32_t id;
    bool chosen;
    bool is_named; /* chosen by the user, and not merely as a default */
    bool is_named_in_full;
};

static inline bool counter_is_wanted(const struct counter *counter)
{
    return counter->chosen && !counter->missing;
}

enum process_news {
    NEWS_LAUNCHED, /* the command, before its exec */
    NEWS_ATTACHED,
    NEWS_STARTED,
    NEWS_EXITED,
};

/* Takes the readings of one thread. Each function ignores a counter that is not wanted. */
struct reading_sink;
void sink_add(struct reading_sink *sink, const struct counter *counter, double value);
void sink_add_cpu(struct reading_sink *sink, const struct counter *counter, int32_t cpu,
                  double value);
void sink_add_process(struct reading_sink *sink, const struct counter *counter, int32_t pid,
                      double value);

/* Gives what was added the present time and hands it over. This follows each read by itself. */
void sink_flush(struct reading_sink *sink);

/* Tells the user, unless this reader already has. */
void sink_warn(struct reading_sink *sink, const char *format, ...) PRINTF_LIKE(2);

/* True in the rounds in which dear files are read: all of them, if the user chose the counters. */
bool sink_is_full_round(const struct reading_sink *sink);

struct counter_catalog;

struct reader_class {
    bool is_dear;   /* read less often in a plain recording */
    bool may_block; /* gets a thread of its own, which the recording does not wait for */

    /* Each of these may be NULL. `probe` comes before reading and may mark counters as missing. */
    void (*probe)(struct counter_reader *reader, struct counter_catalog *catalog);
    /* These three are called on the reader's thread. */
    void (*follow)(struct counter_reader *reader, struct reading_sink *sink, enum process_news news,
                   int32_t pid);
    void (*read)(struct counter_reader *reader, struct reading_sink *sink);
    void (*finish)(struct counter_reader *reader, struct reading_sink *sink);
    void (*deinit)(struct counter_reader *reader);
};

/* The first member of each kind of reader. */
struct counter_reader {
    const struct reader_class *class;
    const char *subject; /* what it reads, for messages */
    bool is_wanted;
    bool has_warned;
    /* Its thread's own. */
    uint64_t due;
    uint64_t costs[2]; /* CPU time of the last readings that were timed */
};
