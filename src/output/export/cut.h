/* Passes on the events that --from, --to and --where choose, with all that they need. */
#pragma once

#include "output/export/carry.h"
#include "output/export/export.h"

/* Zero is safe to deinit. */
struct trace_cut {
    const struct export_request *request;
    struct event_sink sink;
    struct replay replay;
    struct carried_state carry;
    uint64_t entries;
    bool is_chosen; /* the event in hand, for its call, sample or wait */
    bool has_begun, has_gap;
    uint64_t latest;
    uint64_t loss_end; /* of those before the cut */
};

/*
 * A call that is chosen by its exit needs its entry too, which has passed by then. So this reads
 * another input of the same trace first, and sets a bit for each such entry, by its place among
 * all.
 */
struct error *cut_survey(struct input *input, struct filter *filter, struct buffer *chosen_entries);

struct error *cut_attach(struct trace_cut *cut, const struct export_request *request,
                         struct event_sink sink);

/* After the run. */
struct error *cut_finish(struct trace_cut *cut, bool was_damaged);
void cut_deinit(struct trace_cut *cut);
