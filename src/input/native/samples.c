/* perf's samples. Those of different counters cannot be added up, so one counter is chosen. */
#include <fnmatch.h>

#include "base/text.h"
#include "input/native/adapter.h"
#include "model/fields.h"

enum {
    PERIOD
};

static struct error *on_sample(struct native_route *route, struct event *event,
                               struct native_thread *thread)
{
    static const struct task idle = {.comm = "swapper"};
    struct native *native = route->native;
    (void)thread;
    struct value period = route_value(route, event, PERIOD);
    event->values = &period;
    event->task = native->is_idle ? &idle : event->task;
    return outlet_send(native, &native->own[OWN_SAMPLE], event);
}

enum {
    RANK_OTHER = 3,
};

/* The lowest is chosen: a clock, else cycles, else the first. */
static int rank(const char *name)
{
    static const char *const patterns[RANK_OTHER] = {
        "cpu-clock*",
        "task-clock*",
        "?(*/)?(cpu-)cycles?([:/,]*)",
    };
    int found = 0;
    while (found < RANK_OTHER && fnmatch(patterns[found], name, FNM_EXTMATCH) != 0)
        found++;
    return found;
}

static bool is_converted(const struct event_type *type)
{
    return integer_field(type, "perf_ip") >= 0 && integer_field(type, "common_type") < 0;
}

static bool is_counter(const struct event_type *type)
{
    return (is_converted(type) || type_attribute(type, "perf_type")) &&
           !after_prefix(type->name, "dummy");
}

const char *native_choose_sample_event(const char *best, const struct event_type *type)
{
    return is_counter(type) && (!best || rank(type->name) < rank(best)) ? type->name : best;
}

/* Hybrid CPUs have a counter of cycles for each kind of core. */
void sample_route(struct native_route *route)
{
    const struct event_type *type = route->unchanged.type;
    const char *chosen = route->native->sample_event;
    if (!is_counter(type) || rank(type->name) != rank(chosen) ||
        (rank(chosen) == RANK_OTHER && strcmp(type->name, chosen) != 0))
        return;
    route->translate = on_sample;
    route->fields[PERIOD] = integer_field(type, is_converted(type) ? "perf_period" : "period");
}
