/* A finished latency profile, for people and for programs. */
#pragma once

#include "analysis/profile/latency.h"
#include "base/json.h"

struct latency_style {
    bool colour;
    bool detail; /* whole histograms and stacks */
};

/* Each appends one part, so that the caller need not hold all of the output. */
void latency_text_begin(const struct latency_profile *latency, const char *name,
                        struct buffer *out);
void latency_text_owner(const struct latency_owner *owner, struct latency_style style,
                        struct buffer *out);
void latency_json_begin(const struct latency_profile *latency, struct json *json);
void latency_json_owner(const struct latency_owner *owner, struct json *json);
void latency_json_end(struct json *json);
