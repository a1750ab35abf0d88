/* Times from one event to another with the same value in a field: --pair. */
#pragma once

#include "analysis/profile/table.h"
#include "base/error.h"

enum pair_side {
    PAIR_START,
    PAIR_END,
    PAIR_SIDES,
};

struct pair_event {
    const char *name; /* with its subsystem, if that was given */
    const char *field;
    bool has_exact_type; /* so types that differ by a subsystem are not meant */
    bool has_type;
};

/* [SYS:]START,FIELD[,PIDFIELD]/[SYS:]END,FIELD[,FLAGS], as trace-cmd's -H takes it. */
struct event_pair {
    const char *text;
    char *words;
    struct pair_event events[PAIR_SIDES];
    const char *owner_field; /* or NULL */
    bool is_per_cpu, keeps_stack, is_global;
    const struct latency_activity *activity;
    struct map open; /* of chains of starts */
    struct pair_start *spare;
    size_t open_count;
    uint64_t abandoned; /* starts for which there was no room */
    struct arena arena;
    struct map tasks; /* the names of threads, for owners that a start gives only the id of */
};

/* What one type is to one pair. */
struct pair_role {
    struct event_pair *pair;
    enum pair_side side;
    bool is_exact;
    int field, owner_field;
};

/* The text must outlive the pair, which is to be deinitialised even if this fails. */
struct error *pair_init(struct event_pair *pair, const char *text);
void pair_deinit(struct event_pair *pair);

/* False if the type is not that side's. */
bool pair_find_role(struct event_pair *pair, enum pair_side side, const struct event_type *type,
                    struct pair_role *role);

/* ERROR_USAGE if one of its events is among the types, but never with the fields that it names. */
struct error *pair_check(struct event_pair *pair, const struct event_type *const *types,
                         size_t count);

/* For the thread of every event. */
void pair_observe(struct event_pair *pair, const struct task *task);

void pair_add(struct latency_table *table, const struct pair_role *role, const struct event *event);
