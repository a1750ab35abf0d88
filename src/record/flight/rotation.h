/* Continuous files of a bounded size. All but `count` belongs to the writer's thread. */
#pragma once

#include "record/flight/parts.h"

struct rotation {
    struct chunk_keeper keeper;
    struct parts *parts;
    uint64_t size;
    uint64_t keep; /* 0 for all */
    struct part current;
    bool has_events;
    uint64_t watermark;
    _Atomic uint64_t count; /* of the files begun */
};

void rotation_init(struct rotation *rotation, struct parts *parts, uint64_t size, uint64_t keep);

/* Begins the first file. */
struct error *rotation_start(struct rotation *rotation);
struct error *rotation_finish(struct rotation *rotation, uint64_t end);
void rotation_deinit(struct rotation *rotation);
