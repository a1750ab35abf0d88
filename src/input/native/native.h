/*
 * Stands between another tool's trace and a consumer, and gives its scheduler, system call, sample
 * and interrupt events the names and shapes that Weft records. Every event that can be tied to a
 * thread gets its task. All other events pass under their own names. See docs/importing.md.
 */
#pragma once

#include "input/format.h"

/* Of a type whose events the adapter worked out, and that `weft info` therefore does not count. */
#define ATTRIBUTE_DERIVED "derived"

struct native;

/* A reader folds its types with this, from NULL, and gives the result as its `sample_event`. */
const char *native_choose_sample_event(const char *best, const struct event_type *type);

/* The summary is that of the open trace, and outlives the adapter. */
struct error *native_create(const struct input_summary *summary, struct native **result);
void native_destroy(struct native *native); /* accepts NULL */

/* Replaces a format's list of types with those that a consumer will meet. */
struct error *native_list_types(struct native *native, const struct event_type *const **types,
                                size_t *count);

/* What to run the format with, so that `consumer` gets the result. It heeds the range itself. */
const struct consumer *native_consumer(struct native *native, const struct consumer *consumer);

/* After the format's run: delivers what was held back. */
struct error *native_finish(struct native *native);
