/* The results of a latency profile: for each task, a row for each thing that it spent time on. */
#pragma once

#include "analysis/profile/distribution.h"
#include "replay/replay.h"

/* In the order in which they are shown. */
enum latency_kind {
    LATENCY_PAIR,
    LATENCY_SERVED, /* these two are requests */
    LATENCY_MADE,
    LATENCY_SPAN,
    LATENCY_PROBE,
    LATENCY_SYSCALL,
    LATENCY_OFF_CPU,
    LATENCY_WAIT,
    LATENCY_WAKEUP,
    LATENCY_IRQ,
    LATENCY_SOFTIRQ,
    LATENCY_KIND_COUNT,
};

extern const char *const latency_kind_names[LATENCY_KIND_COUNT];

struct latency_activity {
    enum latency_kind kind;
    const char *name;
    uint32_t index;
};

struct weighted_stack {
    const struct stack *stack;
    uint64_t count, total;
};

struct latency_row {
    const struct latency_activity *activity;
    struct distribution durations;
    uint64_t untimed; /* ends whose start is not known for sure */
    ARRAY(struct weighted_stack *) stacks;
    uint32_t index;
};

struct latency_owner {
    struct task task; /* the ids are -1 unless it is one thread */
    ARRAY(struct latency_row *) rows;
    uint64_t count;
    uint32_t index;
};

/* Zero is an empty table of all time. Without memory its functions set `failed`. */
struct latency_table {
    bool by_comm;
    uint64_t from, to; /* only what lies wholly between them counts; a `to` of 0 is no limit */
    /* What began before these may have ended among lost events. */
    uint64_t pairs_trusted_from, interrupts_trusted_from;

    ARRAY(struct latency_owner *) owners;
    struct latency_owner *nobody, *others;
    struct latency_owner *latest; /* that was found by its id; or NULL */
    struct map owners_by_key, activities, rows, weights;
    struct stack_table stacks;
    struct arena arena;
    size_t bucket_memory;
    bool is_full; /* later tasks or names were merged */
    bool failed;
};

/* Never NULL. */
const struct latency_activity *latency_table_activity(struct latency_table *table,
                                                      enum latency_kind kind, const char *name,
                                                      size_t length);

/*
 * Counts a duration, or with a `start` of TIME_NEVER an end that cannot be timed. The task may be
 * NULL, and the stack is 0 or one of `table->stacks`. Returns the row if the duration was counted.
 */
struct latency_row *latency_table_add(struct latency_table *table, const struct task *task,
                                      const struct latency_activity *activity, uint64_t start,
                                      uint64_t end, uint32_t stack);

void latency_table_add_summary(struct latency_table *table, const struct latency_activity *activity,
                               const struct request_summary *summary);

/* Gives a stack to a duration that was added without one. */
void latency_table_add_stack(struct latency_table *table, struct latency_row *row,
                             uint64_t duration, uint32_t number);

/* The id now belongs to a new thread. */
void latency_table_retire(struct latency_table *table, int32_t tid);

/* Puts the busiest owners first, and the heaviest rows of each kind, and the heaviest stacks. */
void latency_table_sort(struct latency_table *table);

void latency_table_deinit(struct latency_table *table);
