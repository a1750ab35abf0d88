/* The parts of a sample, and the few of them that the kernel appends to its other records. */
#pragma once

#include "input/perf_data/counters.h"

enum {
    SAMPLE_FIELDS_MAX = 16,
};

struct perf_sample {
    struct perf_counter *counter;
    uint64_t ts;           /* 0 if it has none */
    int32_t pid, tid, cpu; /* -1 where it has none */
    uint16_t misc;
    uint64_t ip, address, period;

    /* Set by sample_parse_rest. */
    uint64_t weight, data_source, transaction, physical_address, cgroup;
    uint64_t data_page_size, code_page_size;
    struct perf_words
        readings; /* of each counter of its group: the value, and perhaps more words */
    size_t reading_size;
    size_t times_size; /* of what lies between a reading's value and its id */
    struct perf_words chain, raw, branches, registers, stack;
    bool has_wide_registers; /* they are those of a 64-bit process */
};

/*
 * Finds the counter, time, thread and CPU of any of the kernel's records, and leaves in its body
 * what else it holds. False if it is malformed, or of a counter that the file does not describe.
 */
bool sample_parse_identity(const struct perf_counters *counters, struct perf_record *record,
                           struct perf_sample *sample);
bool sample_parse_rest(struct perf_words *body, struct perf_sample *sample);

/* The fields of a counter that is no tracepoint. Returns how many. */
uint32_t sample_list_fields(const struct perf_counter *counter, struct field *fields);

/* Zero is empty. */
struct sample_values {
    struct value fields[SAMPLE_FIELDS_MAX];
    ARRAY(struct value) elements;
};

/* The values for those fields of `counter`, which may be another of its group. NULL without memory.
 */
const struct value *sample_values(const struct perf_sample *sample,
                                  const struct perf_counter *counter, struct sample_values *values);
