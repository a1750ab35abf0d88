/* Sums of `lost` events. Some of those cannot say how many events they stand for. */
#pragma once

#include "base/units.h"
#include "model/event.h"

struct losses {
    uint64_t events;    /* the sum of the counts that are known */
    uint64_t uncounted; /* `lost` events without a count */
};

void losses_add(struct losses *losses, const struct event *lost);

static inline bool losses_any(struct losses losses)
{
    return losses.events || losses.uncounted;
}

/* "1,234", "1,234 or more", "some", or else `none`. */
struct short_text format_losses(struct losses losses, const char *none);
