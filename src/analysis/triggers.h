/* The events that call for a snapshot: those of --trigger 'EVENT [if FILTER]', and crashes. */
#pragma once

#include "replay/replay.h"

struct trigger {
    const char *text;
    const char *pattern;
    bool may_name_request;
    struct filter *filter;                  /* or NULL */
    bool has_matched;                       /* its pattern, an event's or a request's name */
    ARRAY(const struct event_type *) types; /* those, and the entries of the calls among them */
};

/* Zero is safe to deinit. */
struct triggers {
    ARRAY(struct trigger) list;
    struct replay replay;
    const struct trigger *fired;
    struct error *failure;
    struct arena arena;
    char crash[64];
};

/* The texts must outlive it. */
struct error *triggers_init(struct triggers *triggers, const char *const *texts, size_t count);
void triggers_deinit(struct triggers *triggers);

/* Why the event calls for a snapshot, or NULL. It must be given every event that it needs. */
const char *triggers_test(struct triggers *triggers, const struct event *event, bool *is_crash);

/* Whether the events of this type bear on triggers_test. Any thread may ask, at any time. */
bool triggers_need(const struct triggers *triggers, const struct event_type *type);

/* An error if a filter names a field that none of its events so far has. */
struct error *triggers_check(struct triggers *triggers);

/* The pattern of the next trigger that no event has matched, or NULL. `*position` starts as 0. */
const char *triggers_next_unmatched(const struct triggers *triggers, size_t *position);
