/* From the options of a recording to the set of its probes. */
#pragma once

#include "probe/program/set.h"
#include "record/sources/probes/user_object.h"

/* Sets the specs and the search of `set`, and builds it. The caller has set its other inputs. */
struct error *probe_set_build_for(struct probe_set *set, const struct settings *settings,
                                  const struct user_objects *objects);

/* A set's `wants_stack` for where there is no session, or its thread is another. */
bool settings_want_stack(void *settings, const char *event_name);
