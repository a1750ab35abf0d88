/* A latency profile: how long each task's calls, waits and spans took. See docs/profile.md. */
#pragma once

#include "analysis/profile/pairs.h"

/* Zero is an empty profile. Set the table's options, add pairs, and then attach it. */
struct latency {
    struct latency_table table;
    ARRAY(struct pair) pairs;
    const struct input_summary *summary;
    struct replay replay;
    struct map interrupts;
    struct buffer name;
};

/* The text must outlive the profile. */
struct error *latency_add_pair(struct latency *latency, const char *text);

/* The input must outlive the use of the results, which are ready when it has run. */
struct error *latency_attach(struct latency *latency, struct input *input, struct filter *filter);

/* ERROR_USAGE if a pair names a field that its event lacks. */
struct error *latency_check_pairs(struct latency *latency, const struct event_type *const *types,
                                  size_t count);

void latency_deinit(struct latency *latency);
