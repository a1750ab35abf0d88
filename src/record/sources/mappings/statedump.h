/* The events that say which binaries a process has loaded. */
#pragma once

#include "record/sources/mappings/space.h"
#include "record/sources/session.h"

/* When, and in which thread, the events happen. */
struct statedump_occasion {
    struct session *session;
    uint64_t ts;
    int32_t cpu;
    const struct task *task;
};

void statedump_emit(const struct statedump_occasion *occasion, const struct space *space);

/* Emits lib:load and lib:unload. */
struct space_observer statedump_observer(struct statedump_occasion *occasion);
