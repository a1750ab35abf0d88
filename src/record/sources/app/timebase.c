#include "record/sources/app/timebase.h"

#include "base/clock.h"
#include "base/io.h"
#include "model/app_wire.h"

#define MEASUREMENTS 4

bool counter_is_clocksource(void)
{
    AUTO_BUFFER struct buffer name = {0};
    return read_file(&name, "/sys/devices/system/clocksource/clocksource0/current_clocksource") ==
               0 &&
           strcmp(buffer_text(&name), APP_COUNTER_CLOCKSOURCE "\n") == 0;
}

/* The quickest of a few, since an interrupt may fall within any one. */
struct clock_anchor anchor_measure(void)
{
    struct clock_anchor best = {0};
    uint64_t least = UINT64_MAX;
    for (int i = 0; i < MEASUREMENTS; i++) {
        uint64_t before = app_counter_in_order();
        uint64_t ns = clock_now();
        uint64_t took = app_counter_in_order() - before;
        if (took < least) {
            least = took;
            best = (struct clock_anchor){before + took / 2, ns};
        }
    }
    return best;
}

static struct clock_anchor anchor_at(const struct timebase *timebase, uint64_t index)
{
    return timebase->anchors[index % ANCHORS_MAX];
}

void timebase_add(struct timebase *timebase, struct clock_anchor anchor)
{
    struct clock_anchor last = anchor_at(timebase, timebase->count - 1);
    /* Some machines start their counter again when they resume. */
    if (timebase->count && (anchor.ticks < last.ticks || anchor.ns < last.ns))
        timebase->count = timebase->ticks = 0;
    timebase->anchors[timebase->count++ % ANCHORS_MAX] = anchor;
}

uint64_t timebase_convert_slowly(struct timebase *timebase, uint64_t ticks)
{
    uint64_t index = timebase->count - 1;
    uint64_t oldest = timebase->count - MIN(timebase->count, (uint64_t)ANCHORS_MAX);
    if (ticks >= anchor_at(timebase, index).ticks)
        return anchor_at(timebase, index).ns;
    while (index > oldest && anchor_at(timebase, index).ticks > ticks)
        index--;
    struct clock_anchor from = anchor_at(timebase, index), to = anchor_at(timebase, index + 1);
    if (ticks < from.ticks)
        return from.ns;
    timebase->from = from;
    timebase->slope =
        (uint64_t)(((unsigned __int128)(to.ns - from.ns) << 32) / (to.ticks - from.ticks));
    timebase->ticks = MIN(to.ticks - from.ticks, UINT64_MAX / (timebase->slope | 1));
    return from.ns + (uint64_t)((unsigned __int128)(ticks - from.ticks) * timebase->slope >> 32);
}
