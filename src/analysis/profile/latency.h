/* A latency profile: how long each task's calls, waits and spans took. See docs/profile.md. */
#pragma once

#include "analysis/profile/pairs.h"
#include "analysis/profile/scheduling.h"
#include "base/json.h"
#include "input/input.h"
#include "model/losses.h"
#include "replay/calls.h"

/* Zero is an empty profile. Set the table's options, add pairs, and then attach it. */
struct latency {
    struct latency_table table;
    ARRAY(struct pair) pairs;
    const struct input_summary *summary;
    struct losses lost;
    bool uses_switches; /* otherwise `wait` events are all that is known of times off the CPU */

    struct map types;
    struct calls calls;
    struct scheduling scheduling;
    struct map interrupts;
    struct buffer name;
    uint64_t latest;
};

/* The text must outlive the profile. */
struct error *latency_add_pair(struct latency *latency, const char *text);

/* The input must outlive the use of the results, which are ready when it has run. */
struct error *latency_attach(struct latency *latency, struct input *input);

/* ERROR_USAGE if a pair names a field that its event lacks. */
struct error *latency_check_pairs(struct latency *latency, const struct event_type *const *types,
                                  size_t count);

void latency_deinit(struct latency *latency);

struct latency_style {
    bool colour;
    bool detail; /* whole histograms and stacks */
};

/* Each appends one part, so that the caller need not hold all of the output. */
void latency_text_begin(const struct latency *latency, const char *name, struct buffer *out);
void latency_text_owner(const struct latency_owner *owner, struct latency_style style,
                        struct buffer *out);
void latency_json_begin(const struct latency *latency, struct json *json);
void latency_json_owner(const struct latency_owner *owner, struct json *json);
void latency_json_end(struct json *json);
