/* Interrupts: their names, and which events happen inside one. */
#include <fnmatch.h>

#include "input/native/adapter.h"

static struct error *on_interrupt(struct native_route *route, struct event *event,
                                  struct native_thread *thread)
{
    struct native_cpu *cpu = native_cpu(route->native, event);
    route->native->has_interrupts |= route->variant > 0;
    if (cpu && (route->variant > 0 || cpu->depths[route->context]))
        cpu->depths[route->context] += (uint32_t)route->variant;
    return route->renamed.type ? route_send_renamed(route, &route->renamed, event)
                               : route_pass(route, event, thread);
}

struct error *interrupt_route(struct native_route *route, const char *name)
{
    static const struct {
        const char *pattern;
        const char *name; /* in the subsystem irq; NULL to keep its own */
        int nesting;
    } kinds[] = {
        {"irq_handler_entry", "irq_handler_entry", 1}, {"irq_handler_exit", "irq_handler_exit", -1},
        {"?(irq_)softirq_entry", "softirq_entry", 1},  {"?(irq_)softirq_exit", "softirq_exit", -1},
        {"?(irq_)softirq_raise", "softirq_raise", 0},  {"?(timer_)hrtimer_expire_entry", NULL, 1},
        {"?(timer_)hrtimer_expire_exit", NULL, -1},    {"x86_irq_vectors_*_entry", NULL, 1},
        {"x86_irq_vectors_*_exit", NULL, -1},
    };
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (fnmatch(kinds[i].pattern, name, FNM_EXTMATCH) != 0)
            continue;
        route->translate = on_interrupt;
        route->variant = kinds[i].nesting;
        route->context = strstr(name, "softirq") ? CONTEXT_SOFTIRQ : CONTEXT_IRQ;
        return kinds[i].name ? route_rename(route, "irq:", kinds[i].name) : NULL;
    }
    return NULL;
}
