/* Recording without kernel programs: which means there are, and running those that are chosen. */
#pragma once

#include "record/rings.h"
#include "record/sources/common/rootless.h"
#include "record/sources/source.h"
#include "record/targets.h"

/* Zero is a recording that uses none. */
struct rootless {
    unsigned means; /* the set of enum rootless_means in use */
    struct rootless_wishes wishes;
    struct ring_consumer consumer;
};

/* NULL if BPF can be used; otherwise why not, and on a second line the remedy. */
struct error *rootless_reason(void);

/* NULL if the means can be used on these targets, or on a command; and otherwise the same. */
struct error *rootless_check(enum rootless_means means, const struct targets *targets);

/* It makes no events, and comes last: it starts the means once all sources have had their say. */
extern const struct source_class rootless_source;
