/* Makes events of a trace.dat's records. */
#pragma once

#include "base/map.h"
#include "input/trace_dat/records.h"
#include "store/catalog.h"

#define STACK_FRAMES_MAX 1024
/* The kernel's PID_MAX_LIMIT. Any other id is damage, and must not fill a table. */
#define TID_LIMIT (4 << 20)

enum {
    WOKEN_FIELD = 1,     /* of a kind that `is_wakeup` */
    NEXT_COMM_FIELD = 4, /* of one that `names_tasks`, which is a switch */
    NEXT_PID_FIELD = 5,
};

/* The records of one format in one instance. */
struct event_kind {
    struct event_type type;
    const struct ftrace_format *format; /* NULL for marks of loss */
    const char *instance;
    struct event_kind *next; /* with the same id */
    int callers;             /* the field that holds a stack, or -1 */
    bool names_tasks;
    bool is_wakeup;
    bool is_listed;
    bool has_receiver;
    struct receiver receiver;
};

/* All but `layout` may start as zero. It must not move. */
struct event_maker {
    const struct trace_dat_layout *layout;
    bool with_flags; /* see ftrace_catalog_find_with_flags; only before the first kind is made */
    struct arena arena;
    struct map kinds; /* by id */
    struct event_kind lost;
    struct map tasks; /* by tid */
    struct ftrace_values values;
    bool knows_kernel_text;
    uint64_t kernel_text;
    struct frame frames[STACK_FRAMES_MAX];
    struct stack stack;
};

void event_maker_deinit(struct event_maker *maker);

/* NULL for a record that has no format that can be read. */
struct event_kind *event_maker_kind(struct event_maker *maker, const struct track_cursor *record);

/* Learns the names of threads from a record whose kind `names_tasks`, wanted or not. */
void event_maker_learn_names(struct event_maker *maker, const struct event_kind *kind,
                             const struct track_cursor *record);

/* Valid until the next call, or until the record is left. */
struct event event_maker_make(struct event_maker *maker, const struct event_kind *kind,
                              const struct track_cursor *record);
