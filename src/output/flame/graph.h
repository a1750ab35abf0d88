/* A finished profile as a flame graph, or as the folded stacks that other tools draw. */
#pragma once

#include "analysis/flame/stack_profile.h"
#include "base/error.h"

enum flame_unit {
    FLAME_SAMPLES,
    FLAME_EVENTS,
    FLAME_NANOSECONDS,
    FLAME_AMOUNT, /* of some field */
};

struct flame_options {
    bool off_cpu; /* it has cool colours, and folded counts are in microseconds */
    enum flame_unit unit;
    bool compares;     /* the profile has a baseline side */
    const char *title; /* these two need not be safe */
    const char *subtitle;
    /* Takes the output a part at a time, so that it is never all in memory. */
    struct error *(*write)(void *context, const void *data, size_t size);
    void *context;
};

/* "comm;root;...;leaf COUNT" lines; in a comparison the baseline's count comes before COUNT. */
struct error *flame_write_folded(const struct stack_profile *profile,
                                 const struct flame_options *options);

struct error *flame_write_svg(const struct stack_profile *profile,
                              const struct flame_options *options);
