/* Which tracepoints the -e options ask for, and with what filters. */
#pragma once

#include "kernel/ftrace/tracefs.h"
#include "model/filter.h"
#include "record/sources/settings.h"

/* How much it matters to have a tracepoint. */
enum demand {
    DEMAND_NONE,
    DEMAND_OPTIONAL, /* its pattern began with a question mark */
    DEMAND_GLOB,     /* by a glob, or with its whole system */
    DEMAND_NAME,
};

struct tracepoint {
    struct ftrace_format *format;
    struct filter *filter; /* or NULL */
    enum demand demand;
    bool wants_stack;
};

/* Zero is empty. */
struct tracepoint_selection {
    struct tracepoint *items;
    size_t count;
    size_t capacity;
};

/* Each request is "PATTERN[,PATTERN...] [if FILTER]". */
struct error *tracepoint_selection_parse(struct tracepoint_selection *selection,
                                         struct tracefs *tracefs, const struct text_list *requests);
void tracepoint_selection_deinit(struct tracepoint_selection *selection);

/* Whether every pattern begins with a question mark. */
bool tracepoint_selection_is_optional(const struct text_list *requests);
