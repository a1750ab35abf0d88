/* What the readers of other tools' formats share. */
#pragma once

#include "model/own_types.h"
#include "store/decoder.h"

/* Of a type whose events are for the analyses, and that the format's own reader does not print. */
#define ATTRIBUTE_SIDE_BAND "side_band"
/* Its value where such an event holds for the rest of the trace, so that a cut must keep it. */
#define SIDE_BAND_LASTING "lasting"

/* A trace of this scope begins by naming, with this event, each thread whose switches it has. */
#define SCOPE_FILTERED "filtered threads"
#define EVENT_FOLLOWED "followed_thread"

/* An attribute of a trace whose threads may also have run on CPUs that were not recorded. */
#define ATTRIBUTE_MISSING_CPUS "missing_cpus"

/* Asks the consumer about the type, the first time. */
static inline struct error *import_choose(const struct consumer *consumer, struct known_type *known)
{
    if (LIKELY(known->has_receiver))
        return NULL;
    known->has_receiver = true;
    return consumer->choose(consumer->context, &known->type, &known->receiver);
}

static inline bool import_wants(const struct consumer *consumer, const struct known_type *known,
                                uint64_t ts)
{
    return known->receiver.event && ts >= consumer->from && ts <= consumer->to;
}

/* Gives the event its type, and delivers it if it is wanted. */
static inline struct error *import_send(const struct consumer *consumer,
                                        const struct known_type *known, struct event *event)
{
    event->type = &known->type;
    return import_wants(consumer, known, event->ts)
               ? known->receiver.event(known->receiver.context, event)
               : NULL;
}
