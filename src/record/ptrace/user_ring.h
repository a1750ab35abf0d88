/* A ring like the kernel programs', for one writer in user space, which may be a forked process. */
#pragma once

#include "record/ptrace/draft.h"
#include "record/rings.h"

struct user_ring {
    struct ring *ring; /* NULL until it is mapped */
    uint8_t *blocks;
    struct ring_reader reader;
    struct draft *draft; /* the writer's */
};

/* `size` is rounded up. `cpu` may be CPU_UNKNOWN. */
struct error *user_ring_init(struct user_ring *ring, uint64_t size, int32_t cpu,
                             const struct ring_consumer *consumer);
void user_ring_deinit(struct user_ring *ring);

/* Publishes the draft, or counts `events` as lost. Other events depend on a vital record. */
void user_ring_put(struct user_ring *ring, bool is_vital, unsigned events);

/* For records that were lost before they got here. */
void user_ring_count_loss(struct user_ring *ring, uint64_t events, uint64_t ts);
