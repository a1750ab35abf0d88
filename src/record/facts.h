/* The facts about a recording that go into the trace's header. */
#pragma once

#include "record/sources/session.h"

struct error *facts_add(struct session *session);

/* The wall clock less CLOCK_MONOTONIC, for the attribute "realtime_offset". */
int64_t facts_realtime_offset(void);
