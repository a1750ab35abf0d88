/* Names an address in a program's static data, from the trace's state dump and the binary. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "base/map.h"
#include "model/event.h"

/* Zero is empty. */
struct lock_names {
    const char *debug_dir; /* or NULL */
    struct map processes;  /* by pid */
    struct map names;      /* by binary and address */
    struct arena arena;
};

bool lock_names_want(const struct event_type *type);

/* False without memory. */
bool lock_names_add(struct lock_names *locks, const struct event *event);

/*
 * "table_lock" or "cache+0x28"; NULL unless the address was in a binary whose file, or debug
 * file, is at hand with the recorded build ID.
 */
const char *lock_names_find(struct lock_names *locks, int32_t pid, uint64_t ts, uint64_t address);

void lock_names_deinit(struct lock_names *locks);
