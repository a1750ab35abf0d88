/* What --app asks for: "ITEM[,ITEM...] [if FILTER]", where an item is [!]GLOB[@LEVEL].
 * --lttng asks in the same way, for the events of LTTng's probes. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "model/filter.h"
#include "record/sources/session.h"

struct selection_rule {
    const char *glob;
    unsigned level;
    bool excludes;
    bool is_for_lttng;
    bool matched;
    struct selection_condition *condition; /* or NULL */
};

struct selection_condition {
    const char *option;
    const char *argument;
    struct filter *filter;
    ARRAY(const struct event_type *) types; /* that it was asked about */
};

struct app_selection {
    struct arena arena;
    ARRAY(struct selection_rule) rules;
    ARRAY(struct selection_condition *) conditions;
    ARRAY(struct selection_rule)
    stacks; /* the globs of --stacks that can name an application's event */
};

struct error *selection_init(struct app_selection *selection, const struct settings *settings);
void selection_deinit(struct app_selection *selection);

/* Appends the words of an invitation. They select more than was asked if they would not fit. */
void selection_describe(const struct app_selection *selection, struct buffer *out, size_t room);

/* Which of a type's events are wanted: all, or those that pass any of the filters. */
struct selection_verdict {
    bool all;
    uint32_t filter_count;
    struct filter **filters;
};

/* `name` is PROVIDER:NAME. False when there is no memory. */
bool selection_judge(struct app_selection *selection, const char *name, unsigned level,
                     bool is_lttng, const struct event_type *type, bool is_end,
                     struct selection_verdict *verdict);

static inline bool verdict_allows(const struct selection_verdict *verdict,
                                  const struct event *event)
{
    if (LIKELY(verdict->all))
        return true;
    for (size_t i = 0; i < verdict->filter_count; i++)
        if (filter_matches(verdict->filters[i], event))
            return true;
    return false;
}

/* An error if a filter names a field that none of the events it has met so far has. */
struct error *selection_check_filters(const struct app_selection *selection);

void selection_warn_of_unmatched(const struct app_selection *selection, struct session *session);
