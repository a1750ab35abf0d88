/*
 * `trace-cmd record -M` records only some CPUs, and the file does not say so. A CPU without events
 * may just as well have been idle or offline. Only the wake-ups tell the two apart: if all CPUs
 * were recorded, no thread is woken onto a silent one, and none comes back from a sleep unwoken.
 */
#pragma once

#include "input/trace_dat/events.h"

/* Whether the trace has switches, and threads may have run on a CPU that has no events. */
struct error *silent_cpus_may_have_run(struct event_maker *maker, struct track_records *records,
                                       bool *result);
