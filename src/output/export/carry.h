/* What a trace has said before a cut and will not say again, so that the cut stands alone. */
#pragma once

#include "output/export/spaces.h"
#include "replay/replay.h"

struct event_sink {
    struct error *(*add)(void *context, const struct event *event);
    void *context;
};

/* Zero is the state at the start of a trace. */
struct carried_state {
    struct map levels; /* absolute counters, which are silent while they do not change */
    struct address_spaces spaces;
};

void carry_add_reading(struct carried_state *carry, const struct counter_reading *reading);

/* Says it all again at `ts`, with the replay's threads, as a recording that attached then would. */
struct error *carry_restate(const struct carried_state *carry, const struct replay *replay,
                            uint64_t ts, struct event_sink sink);

void carry_deinit(struct carried_state *carry);
