/* What happened in one stretch of a trace, as the tables that `weft top` shows. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "model/losses.h"

enum top_table {
    TOP_CPUS,
    TOP_REQUESTS,
    TOP_THREADS,
    TOP_FUNCTIONS,
    TOP_CALLS,
    TOP_COUNTERS,
    TOP_LOSSES,
    TOP_TABLE_COUNT,
};

/* What the values of each table's rows are. Shares are fractions of 1. */
enum {
    CPU_BUSY,
    CPU_USER,
    CPU_SYSTEM,
    CPU_TRACED
};
enum {
    REQUESTS_ANSWERED,
    REQUESTS_FAILED,
    REQUESTS_P50,
    REQUESTS_P99,
    REQUESTS_LONGEST,
    REQUESTS_UNANSWERED
};
enum {
    RUNNING_SHARE,
    RUNNABLE_SHARE,
    UNKNOWN_SHARE,
    CALLS_MADE,
    SWITCHES_MADE,
    SAMPLES_TAKEN
};
enum {
    FUNCTION_SELF,
    FUNCTION_TOTAL,
    FUNCTION_SAMPLES
};
enum {
    CALL_LONGEST,
    CALL_MEAN,
    CALL_TIME,
    CALL_COUNT,
    CALL_ERRORS
};
enum {
    COUNTER_LEVEL,
    COUNTER_PEAK,
    COUNTER_RATE,
    COUNTER_SUM
};
enum {
    LOSS_COUNT,
    LOSS_GAPS /* in which an unknown number of events was lost */
};

#define ROW_VALUES_MAX 6

struct top_row {
    const char *name; /* this and the note are safe for a terminal */
    /* A function's module, a counter's unit, a longest call's thread or a request's program. */
    const char *note;              /* or NULL */
    uint32_t rank;                 /* orders rows before their names do */
    double values[ROW_VALUES_MAX]; /* NaN where not known */
};

struct top_rows {
    ARRAY(struct top_row) rows;
};

struct top_snapshot {
    uint64_t start, end; /* from the trace's start */
    uint64_t events;
    struct losses lost;
    struct top_rows tables[TOP_TABLE_COUNT];
    struct arena arena;
    bool failed; /* memory ran out */
};

/* Many traces have no requests, and most have no losses, so those tables take no room if empty. */
static inline bool snapshot_shows(const struct top_snapshot *snapshot, enum top_table table)
{
    return snapshot->tables[table].rows.count || (table != TOP_LOSSES && table != TOP_REQUESTS);
}

void snapshot_destroy(struct top_snapshot *snapshot);
DEFINE_CLEANUP(struct top_snapshot, snapshot_destroy)

/* Copies the texts, and sets no value. Valid until the table's next row. NULL without memory. */
struct top_row *snapshot_add_row(struct top_snapshot *snapshot, enum top_table table,
                                 const char *name, const char *note);

#define SORT_BY_NAME (-1)

/* Numbers go from the largest and names from the first, unless `is_reversed`. */
void snapshot_sort(struct top_snapshot *snapshot, enum top_table table, int column,
                   bool is_reversed);

/* The latest snapshots, within a bound on their memory. Zero is empty. */
struct top_history {
    ARRAY(struct top_snapshot *) kept;
    uint64_t forgotten; /* so the first one kept has this number */
    size_t bytes;
};

/* Takes the snapshot. False without memory. */
bool periods_add(struct top_history *history, struct top_snapshot *snapshot);
void periods_deinit(struct top_history *history);
