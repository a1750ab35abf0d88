/*
 * Several traces as one, aligned by their wall clocks. See docs/streaming.md.
 *
 * A format pushes events to its consumer, but a merge must hold the next event of every trace and
 * take the earliest. So each trace runs on a fiber of its own, from which events are pulled (see
 * puller.h). The whole is itself a format, so consumers need not know that it is a merge.
 */
#pragma once

#include "input/format.h"

struct merged;

extern const struct input_format merged_format;

/* Takes the inputs, at most HOSTS_MAX, even if it fails. `file` stands for the whole, and outlives
 * the result. */
struct error *merged_create(const struct input_file *file, struct input **inputs, size_t count,
                            struct merged **result);

/* What input_use_native_shapes and input_rewind mean for it. */
struct error *merged_use_native_shapes(struct merged *merged);
struct error *merged_rewind(struct merged *merged);

/* Of an event in native shapes: its values, or a counter's name, as its own trace has them. */
void merged_restore_values(const struct event *event, struct value *values);
struct value merged_restore_counter_name(const struct host *host, struct value name);
