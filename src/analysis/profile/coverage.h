/* What a trace can be trusted to hold in full. A time between two events needs all between them. */
#pragma once

#include "input/input.h"

/* Whose switches a trace has, without any left out. */
enum switch_coverage {
    SWITCHES_NONE,
    SWITCHES_OF_TARGET, /* threads with life-cycle events or calls, but not their neighbours */
    SWITCHES_OF_ALL,
};

enum switch_coverage switch_coverage_of(const struct input_summary *summary);

/* Which events a `lost` event may stand for. */
enum loss_scope {
    LOSS_OF_THREAD,      /* those of its own thread's ring, which has no scheduler events */
    LOSS_OF_TRACEPOINTS, /* only those of -e */
    LOSS_OF_ANY,
};

enum loss_scope loss_scope_of(const struct event *loss);
