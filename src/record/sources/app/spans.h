/* Pairs the ends of one process's spans with their begins. */
#pragma once

#include "record/sources/app/types.h"

/* Zero is an empty table. */
struct app_spans {
    struct map open; /* of struct open_span */
    struct open_span *spare;
    size_t count;
    /* Begins are numbered, and a loss is dated by the number of the next. */
    uint64_t serial;
    uint64_t last_loss;
    uint64_t last_loss_of_any_thread;
    struct map last_loss_by_thread;
};

/* Emits a begin or an end, with its `dur`, if it is wanted. `values` is the event's whole array. */
void spans_emit(struct app_spans *spans, struct session *session, const struct app_type *type,
                const struct event *event, int32_t thread, struct value *values);

/* A lost end and begin would make a wrong pair, so spans across a loss have no duration.
 * `thread` is 0 if the loss may be any thread's. */
void spans_note_loss(struct app_spans *spans, int32_t thread);

void spans_deinit(struct app_spans *spans);
