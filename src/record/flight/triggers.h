/* The events that call for a snapshot: those of --trigger 'EVENT [if FILTER]', and crashes. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "base/map.h"
#include "model/filter.h"
#include "record/flight/timed_calls.h"
#include "record/sources/settings.h"

struct trigger {
    const char *text;
    const char *pattern;
    struct filter *filter;                  /* or NULL */
    ARRAY(const struct event_type *) types; /* that the pattern has matched */
};

/* Zero is safe to deinit. */
struct triggers {
    ARRAY(struct trigger) list;
    struct map interests; /* by event type */
    struct timed_calls calls;
    struct arena arena;
    bool has_no_memory;
};

struct error *triggers_init(struct triggers *triggers, const struct text_list *texts);
void triggers_deinit(struct triggers *triggers);

/* The trigger that the event fires, or NULL. It must be given every event. */
const struct trigger *triggers_test(struct triggers *triggers, const struct event *event);

/* An error if a filter names a field that none of its events so far has. */
struct error *triggers_check(const struct triggers *triggers);

/* The name of the signal, if the event says that a process has crashed; otherwise NULL. */
const char *crash_signal(const struct event *event);
