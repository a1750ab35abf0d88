/* Turns a chunk of events back into events. All of it is checked before any is delivered. */
#pragma once

#include "model/folding.h"
#include "store/stacks_decode.h"

/* What a reader's caller wants. */
struct consumer {
    void *context;
    /* Called once for each type, before any event of it. */
    struct error *(*choose)(void *context, const struct event_type *type,
                            struct receiver *receiver);
    struct error *(*idle)(void *context); /* the reader is about to wait */
    struct error *(*gap)(void *context);  /* events may be missing here */
    struct frame_namer namer;
    enum stack_folding folding;
    uint64_t from;
    uint64_t to;
    /* Also the records that the format's own reader leaves out, such as perf's switches. */
    bool wants_side_band;
};

struct decoder {
    struct unpacker unpacker;
    struct catalog catalog;
    uint64_t stacks_seen;
    unsigned version; /* of the trace's format; see upgrade.h */
};

/* False if it is malformed. */
bool decode_span(struct decoder *decoder, struct cursor payload, struct span *span);

/* Delivers the events that the consumer wants; or sets `malformed` and delivers none. */
struct error *decode_events(struct decoder *decoder, struct cursor payload, const struct span *span,
                            const struct consumer *consumer, bool *malformed);
