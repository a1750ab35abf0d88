/* What the parts of the perf.data reader share. */
#pragma once

#include "input/format.h"
#include "input/import.h"
#include "input/perf_data/queue.h"
#include "input/perf_data/stacks.h"

enum {
    FACTS_MAX = 16,
};

/* The types that stand for records other than samples. */
enum side_type {

    SIDE_SWITCH,
    SIDE_FORK,
    SIDE_EXEC,
    SIDE_EXIT,
    SIDE_TYPE_COUNT,
};

/* What reading the records has shown so far, in the order of the file. */
struct perf_survey {
    uint64_t samples, first_sample, last_sample;
    uint64_t first_other;      /* the time of the first record of another kind; or 0 */
    uint64_t latest;           /* of any record */
    uint64_t previous;         /* of the last record that had a time */
    ARRAY(uint64_t) cpu_times; /* the same on each CPU */
    uint64_t lost_in_all;      /* by perf's own count at the end */
    uint64_t unknown_records;
    bool has_hardware_trace, has_counts;
    unsigned ids_compared;
    bool is_in_namespace; /* so records have other ids for threads than tracepoints' fields */
};

/* Decides when a record's turn has come. */
struct perf_ordering {
    struct perf_queue queue;
    uint64_t safe_until; /* no record that is still to be read is earlier */
    bool is_drained;
    /* For a file: for each stretch of records, the earliest time in it and in all later ones. */
    ARRAY(uint64_t) floors;
    uint64_t records_read;
    /* For a pipe: the latest time in the round before this one. */
    uint64_t round_latest;
};

struct perf_reader {
    struct input_file *file;
    ARRAY(struct input_file *) members; /* of a folder; these are the reader's to close */
    uint64_t bytes;
    bool is_streamed;   /* it is read once, as it comes */
    bool is_described;  /* the records that describe the recording have been heeded */
    bool is_unfinished; /* its writer never came back to the header */
    struct damage damage, repeated_damage;
    struct perf_records records;
    struct perf_counters counters;
    struct attribute facts[FACTS_MAX];
    size_t fact_count;
    struct perf_survey survey;
    struct perf_ordering ordering;
    uint64_t start, end;
    ARRAY(const struct event_type *) types;

    /* Used by the run. */
    const struct consumer *consumer;
    struct perf_machine machine;
    struct perf_stacks stacks;
    struct known_type loss, side[SIDE_TYPE_COUNT];
    struct map readings; /* the last value of each counter that samples read */
    struct ftrace_values tracepoint_values;
    struct sample_values sample_values;
    uint64_t now, lost, late;
};

/* header.c: finds the records, and reads all that a file keeps outside them. */
struct error *perf_read_header(struct perf_reader *reader);

/* features.c: what describes the recording. A pipe has it in records. */
struct error *perf_take_feature(struct perf_reader *reader, uint64_t feature,
                                struct perf_words data);
struct error *perf_take_description(struct perf_reader *reader, const struct perf_record *record);
struct error *perf_set_fact(struct perf_reader *reader, const char *key, const char *value);

/* ordering.c: reads as far as it takes to know when the trace starts. */
struct error *perf_survey(struct perf_reader *reader);
/* The next of the kernel's records in time. `ts` is when it takes effect, or 0. */
struct error *perf_next(struct perf_reader *reader, struct perf_record *record, uint64_t *ts,
                        bool *found);

/* events.c */

struct error *perf_deliver_all(struct perf_reader *reader);
