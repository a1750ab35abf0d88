/* What a trace can be trusted to hold in full. A time between two events needs all between them. */
#pragma once

#include "input/input.h"
#include "replay/meaning.h"

/* Whose switches a trace has, without any left out. */
enum switch_coverage {
    SWITCHES_NONE,
    SWITCHES_OF_TARGET, /* threads with life-cycle events or calls, but not their neighbours */
    SWITCHES_OF_ALL,
};

struct coverage {
    const char *sources; /* as Weft lists them; NULL in another tool's trace */
    enum switch_coverage switches;
    uint64_t slow; /* 0 unless it is light: then quicker requests that went well are only counted */
    bool is_whole_system;
    bool has_all_calls;
    bool is_rootless; /* so calls were seen by a tracer, while their thread was stopped */
};

/* It points into the summary. */
struct coverage coverage_of(const struct input_summary *summary);

/* Whether the trace lists this source. */
bool coverage_lists(const struct coverage *coverage, const char *source);

/* False only if the trace lists its sources and this is not among them. */
static inline bool coverage_may_have(const struct coverage *coverage, const char *source)
{
    return !coverage->sources || coverage_lists(coverage, source);
}

/* Whether Weft started the first traced process, given the role of that one's first event. */
static inline bool coverage_is_of_command(const struct coverage *coverage, enum event_role first)
{
    return coverage->sources && first != ROLE_ATTACH && !coverage->is_whole_system;
}
