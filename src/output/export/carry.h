/* What a trace has said before a cut and will not say again, so that the cut stands alone. */
#pragma once

#include "analysis/report/thread_times.h"
#include "base/error.h"
#include "output/export/spaces.h"

struct event_sink {
    struct error *(*add)(void *context, const struct event *event);
    void *context;
};

struct carried_type {
    struct thread_event_type thread;
    enum space_change space;
    bool is_level; /* an absolute counter, which is silent while it does not change */
    int name;      /* the index of a counter's, or -1 */
};

struct carried_type carried_type_describe(const struct event_type *type);

/* Zero is the state at the start of a trace. */
struct carry {
    bool has_switches; /* set by the caller: the scheduler was recorded */
    struct map threads, levels;
    struct spaces spaces;
};

/* False without memory. */
bool carry_add(struct carry *carry, const struct carried_type *type, const struct event *event);

/* The threads' states are no longer known. */
void carry_lose(struct carry *carry);

/* Says it all again at `ts`, as a recording that attached then would. */
struct error *carry_replay(const struct carry *carry, uint64_t ts, struct event_sink sink);

void carry_deinit(struct carry *carry);
