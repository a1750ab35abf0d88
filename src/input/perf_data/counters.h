/* What perf calls events: the counters and tracepoints that a recording samples. */
#pragma once

#include "base/map.h"
#include "input/perf_data/records.h"
#include "kernel/ftrace/catalog.h"
#include "store/catalog.h"

enum {
    COUNTERS_MAX = 1 << 16,
    COUNTER_IDS_MAX = 1 << 22,
};

/* The numbers of the one-bit members of perf_event_attr. */
enum counter_flag {
    COUNTER_INHERIT = 1,
    COUNTER_EXCLUDE_USER = 4,
    COUNTER_EXCLUDE_KERNEL = 5,
    COUNTER_EXCLUDE_HV = 6,
    COUNTER_FREQUENCY = 10,
    COUNTER_ENABLE_ON_EXEC = 12,
    COUNTER_SAMPLE_ID_ALL = 18,
    COUNTER_EXCLUDE_HOST = 19,
    COUNTER_EXCLUDE_GUEST = 20,
    COUNTER_EXCLUDE_CALLCHAIN_USER = 22,
    COUNTER_CONTEXT_SWITCH = 26,
};

struct perf_counter {
    uint32_t kind; /* PERF_TYPE_*, or the number of a PMU */
    uint64_t config, period;
    uint64_t sample_type, read_format, branch_sample_type;
    uint64_t flags; /* by enum counter_flag */
    unsigned precision;
    uint64_t user_registers, interrupt_registers; /* masks */
    uint16_t chain_limit;
    size_t id_count;  /* it has one for each CPU and thread that it was opened on */
    const char *name; /* NULL unless the file gives one */
    bool has_samples; /* among the records read so far */

    /* Set by perf_counters_describe. */
    struct known_type known;
    const struct ftrace_format *format; /* of a tracepoint, where the file has it */
    struct attribute attribute;
};

/* Zero has none. */
struct perf_counters {
    struct arena arena;
    ARRAY(struct perf_counter *) all;
    struct map by_id;
    struct ftrace_catalog *tracepoints; /* or NULL */
};

static inline bool counter_has(const struct perf_counter *counter, enum counter_flag flag)
{
    return counter->flags >> flag & 1;
}

/* Takes a perf_event_attr of any size from `words`. *result is NULL if it is none. */
struct error *perf_counters_add(struct perf_counters *counters, struct perf_words *words,
                                struct perf_counter **result);
struct error *perf_counters_add_ids(struct perf_counters *counters, struct perf_counter *counter,
                                    struct perf_words ids);

/* Gives a counter its type, once all that the file says of it has been read. */
struct error *perf_counters_describe(struct perf_counters *counters, struct perf_counter *counter);
void perf_counters_deinit(struct perf_counters *counters);

/* The name that perf makes up for a counter that has none. */
void counter_put_name(struct buffer *out, const struct perf_counter *counter);
