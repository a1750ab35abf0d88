/* What a trace can be trusted to hold in full. A time between two events needs all between them. */
#pragma once

#include "input/input.h"
#include "model/losses.h"

/* Whose switches a trace has, without any left out. */
enum switch_coverage {
    SWITCHES_NONE,
    SWITCHES_OF_TARGET, /* threads with life-cycle events or calls, but not their neighbours */
    SWITCHES_OF_ALL,
};

enum switch_coverage switch_coverage_of(const struct input_summary *summary);
