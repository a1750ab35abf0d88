/* perf's samples. Those of different counters cannot be added up, so one counter is chosen. */
#include <fnmatch.h>

#include "formats/fields.h"
#include "input/native/adapter.h"

enum {
    PERIOD
};

static struct error *on_sample(struct route *route, struct event *event,
                               struct native_thread *thread)
{
    static const struct task idle = {.comm = "swapper"};
    struct native *native = route->native;
    if (route->variant != native->sample_rank)
        return route_pass(route, event, thread);
    struct value period = route_value(route, event, PERIOD);
    event->values = &period;
    event->task = native->is_idle ? &idle : event->task;
    return outlet_send(native, &native->own[OWN_SAMPLE], event);
}

/* The lowest is chosen: a clock, else cycles, else the first. Hybrid CPUs have several cycles. */
static int rank(struct native *native, const char *name)
{
    static const char *const patterns[] = {
        "cpu-clock*",
        "task-clock*",
        "?(*/)?(cpu-)cycles?([:/,]*)",
    };
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        if (fnmatch(patterns[i], name, FNM_EXTMATCH) == 0)
            return (int)i;
    return (int)COUNT_OF(patterns) + native->sample_candidates++;
}

/* Both of perf's formats tell of every type before the first event. */
void sample_route(struct route *route)
{
    struct native *native = route->native;
    const struct event_type *type = route->unchanged.type;
    bool is_converted = integer_field(type, "perf_ip") >= 0;
    if ((!is_converted && !type_attribute(type, "perf_type")) || !strncmp(type->name, "dummy", 5))
        return;
    route->translate = on_sample;
    route->fields[PERIOD] = integer_field(type, is_converted ? "perf_period" : "period");
    route->variant = rank(native, type->name);
    native->sample_rank = MIN(native->sample_rank, route->variant);
}
