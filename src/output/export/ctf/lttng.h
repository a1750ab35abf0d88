/* LTTng's names and shapes, by which Trace Compass and babeltrace2 know what an event means. */
#pragma once

#include "output/export/ctf/plan.h"

/* Each is a trace of its own, as with LTTng. */
enum ctf_domain {
    DOMAIN_KERNEL,
    DOMAIN_USER,
    DOMAIN_COUNT,
};

enum {
    LTTNG_NODES_ADDED = 1,
    LTTNG_THREAD_FIELDS = 5,
};

enum ctf_domain lttng_domain(const struct event_type *type);

void lttng_put_name(struct buffer *out, const struct event_type *type);

/* Adjusts a node's children, which have room for LTTNG_NODES_ADDED more. */
void lttng_reshape(const struct event_type *type, struct plan_node *parent);

/* The state dump's event for a thread, from a sched_process_attach that has a task. */
struct event lttng_thread_state(const struct event *attach,
                                struct value values[LTTNG_THREAD_FIELDS]);

/* LTTng's number for the level of an application's event, or -1. */
int lttng_log_level(const struct event_type *type);
