/* A latency profile: how long each task's calls, waits and spans took. See docs/profile.md. */
#pragma once

#include "analysis/profile/pairs.h"

/* Zero is an empty profile. Set the table's options, add pairs, and then attach it. */
struct latency_profile {
    struct latency_table table;
    ARRAY(struct event_pair) pairs;
    const struct input_summary *summary;
    struct replay replay;
    struct map interrupts;
    struct buffer name;
};

/* The text must outlive the profile. */
struct error *latency_add_pair(struct latency_profile *latency, const char *text);

/* The input must outlive the use of the results, which are ready when it has run. */
struct error *latency_attach(struct latency_profile *latency, struct input *input,
                             struct filter *filter);

/* ERROR_USAGE if a pair names a field that its event lacks. */
struct error *latency_check_pairs(struct latency_profile *latency,
                                  const struct event_type *const *types, size_t count);

void latency_deinit(struct latency_profile *latency);
