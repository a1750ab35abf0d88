/* Chooses events by a filter that may speak of a whole call, for a consumer that only passes them
 * on. */
#pragma once

#include "replay/replay.h"

/* Starts as {filter}, which may be NULL for all. It must then be asked about every event. */
struct event_chooser {
    struct filter *filter;
    bool has_begun;
    struct replay *replay; /* NULL if the filter needs none */
};

bool chooser_matches(struct event_chooser *chooser, const struct event *event);

static inline bool chooser_wants(struct event_chooser *chooser, const struct event *event)
{
    return !chooser->filter || chooser_matches(chooser, event);
}

void chooser_add_damage(struct event_chooser *chooser);

/* Forgets the events so far, and keeps the filter, which stays the caller's. */
void chooser_deinit(struct event_chooser *chooser);
