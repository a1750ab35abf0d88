/* Counts quick requests by process, role and name, and writes those counts as events. */
#pragma once

#include "base/map.h"
#include "record/sources/common/light.h"

/* Durations that agree in their five leading bits share a bucket. */
enum {
    BUCKETS_PER_DOUBLING = 16,
    /* That reaches over a minute, which is the most that --slow takes. */
    SUMMARY_BUCKETS = 33 * BUCKETS_PER_DOUBLING,
};

struct summary_row {
    uint64_t key;
    int32_t pid;
    uint8_t protocol, role;
    bool has_queued;
    bool is_in_use; /* since the last time that all were written */
    uint64_t count, total, shortest, longest, queued;
    uint64_t slowest_kept; /* of those that were not just counted, in this period */
    struct summary_row *next_of_process;
    uint32_t buckets[SUMMARY_BUCKETS];
    uint32_t name_length;
    char name[]; /* empty for nameless exchanges */
};

/* Zero is empty, but for the first two members. */
struct summary_table {
    struct session *session;
    uint64_t period_start;
    struct map rows;       /* by their keys */
    struct map by_process; /* the first of each pid's rows */
    struct summary_row *latest;
};

/* Adds it if need be, which may have all others written and dropped. NULL without memory. */
struct summary_row *summaries_find(struct summary_table *table, const struct found_request *request,
                                   int32_t pid, uint64_t now);
void summary_count(struct summary_row *row, const struct found_request *request, uint64_t duration);

/* Begins a new period, and drops the rows that the last one did not use. */
void summaries_write(struct summary_table *table, uint64_t now);
/* For a snapshot's own end. The counts go on. */
void summaries_show(const struct summary_table *table, uint64_t now);
void summaries_end_process(struct summary_table *table, int32_t pid, uint64_t now);
void summaries_deinit(struct summary_table *table);
