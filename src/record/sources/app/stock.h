/* Allocates a region's pages ahead of a backlog that is growing, so that the program need not. */
#pragma once

#include <pthread.h>

#include "record/sources/app/region.h"

/* Zero is ready for use. */
struct block_stock {
    const struct mapped_region *region;
    pthread_t thread;
    bool has_thread;
    _Atomic bool is_done; /* the thread has ended, or must */
    uint32_t end;         /* the blocks before it have their pages */
    uint32_t limit;
    uint64_t granted; /* of the budget */
};

/* For each round in which events wait. `budget` is the bytes that all programs may still get. */
void stock_replenish(struct block_stock *stock, const struct mapped_region *region,
                     uint64_t *budget);

/* Before the region is closed. */
void stock_deinit(struct block_stock *stock, uint64_t *budget);
