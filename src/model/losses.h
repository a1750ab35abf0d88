/* Events that are missing from a trace: which kind they may be of, when, and how many. */
#pragma once

#include "base/units.h"
#include "model/event.h"

/* Which events a loss may stand for. The numbers are stored in traces. */
enum loss_scope {
    LOSS_OF_ANY = 0,         /* any event of any thread */
    LOSS_OF_THREAD = 1,      /* any event of its own thread */
    LOSS_OF_APPLICATION = 2, /* events that the program itself writes */
    LOSS_OF_TRACEPOINTS = 3, /* those of -e */
    LOSS_OF_PROBES = 4,
    LOSS_OF_WAITS = 5,
    LOSS_OF_SAMPLES = 6,
    LOSS_UNPLACED = 7, /* counted afterwards, so its time says nothing about where it fell */
    LOSS_OF_REQUESTS = 8,
};

enum lost_field {
    LOST_COUNT,
    LOST_REASON,
    LOST_DURATION,
    LOST_SCOPE,
    LOST_FIELD_COUNT,
};

extern const struct event_type lost_type;

/* A stretch in which a process ran without its probes. It is a loss that cannot be counted. */
#define EVENT_PROBE_GAP "probe_gap"

struct loss {
    enum loss_scope scope;
    uint64_t from, until;
    bool is_counted;
    uint64_t count;
    struct value reason; /* for people; it may be empty */
};

bool type_is_loss(const struct event_type *type);

/* For an event of such a type. */
struct loss loss_of(const struct event *event);

/* A sum of losses. Some of those cannot say how many events they stand for. */
struct losses {
    uint64_t events;    /* the sum of the counts that are known */
    uint64_t uncounted; /* losses without a count */
};

void losses_add(struct losses *losses, struct loss loss);

static inline bool losses_any(struct losses losses)
{
    return losses.events || losses.uncounted;
}

/* "1,234", "1,234 or more", "some", or else `none`. */
struct short_text format_losses(struct losses losses, const char *none);
