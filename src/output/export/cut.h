/* Chooses the events to export, and adds those that they cannot be understood without. */
#pragma once

#include "output/export/carry.h"
#include "output/export/export.h"

/* Zero is safe to deinit. */
struct cut {
    const struct export_request *request;
    struct event_sink sink;
    struct map types;
    struct carry carry;
    bool has_begun;
    struct map open_calls; /* the threads whose latest entry was chosen */
    uint64_t latest;
    uint64_t loss_end; /* of the losses before the cut */
    bool has_gap;      /* damage follows the latest event */
};

struct error *cut_attach(struct cut *cut, const struct export_request *request,
                         struct event_sink sink);

/* After the run. */
struct error *cut_finish(struct cut *cut, bool was_damaged);

void cut_deinit(struct cut *cut);
