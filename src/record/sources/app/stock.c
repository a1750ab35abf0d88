/*
 * A page holds about 128 events, and to allocate and clear it costs as much as firing them. A first
 * burst would pay that all the way, and allocating everything in advance would cost each quiet
 * program megabytes. So once a backlog has grown, a thread stays a little ahead of the highest
 * block in use, and ends when that stops rising. It cannot be the recorder's own thread, which in a
 * burst is busy for tens of milliseconds at a time. The program then only has to map the pages.
 */
#include "record/sources/app/stock.h"

#include <sys/mman.h>

#include "base/clock.h"
#include "base/thread.h"

#define LEAD_MOST (8U << 20)
#define STEP (256U << 10)
#define LOOK_PERIOD (500 * MICROSECOND)
#define PATIENCE (20 * MILLISECOND)

/* Programs take the lowest free block. */
static uint32_t end_of_used(const struct mapped_region *region)
{
    const uint64_t *used = (const uint64_t *)(region->base + region->geometry.used);
    for (uint32_t word = (region->geometry.block_count + 63) / 64; word-- > 0;) {
        uint64_t bits = SHARED_LOAD(used[word]);
        if (bits)
            return MIN(word * 64 + 64 - (uint32_t)__builtin_clzll(bits),
                       region->geometry.block_count);
    }
    return 0;
}

static uint32_t end_wanted(const struct mapped_region *region, uint32_t used)
{
    return MIN(used + MIN(used, LEAD_MOST / region->geometry.block_size),
               region->geometry.block_count);
}

static bool allocate(const struct mapped_region *region, uint32_t first, uint32_t end)
{
    uint64_t size = region->geometry.block_size, start = region->geometry.blocks + first * size;
    uint64_t before = start % (uint64_t)getpagesize();
    return !madvise(region->base + start - before, (end - first) * size + before,
                    MADV_POPULATE_WRITE);
}

static void *stay_ahead(void *context)
{
    struct block_stock *stock = context;
    const struct mapped_region *region = stock->region;
    pthread_setname_np(pthread_self(), "weft-stock");
    uint32_t step = MAX(STEP / region->geometry.block_size, 1U);
    for (uint64_t grown_at = clock_now(); !stock->is_done && stock->end < stock->limit;) {
        uint32_t used = end_of_used(region), first = MAX(stock->end, used);
        uint32_t end = MIN(MIN(first + step, end_wanted(region, used)), stock->limit);
        if (first >= end) {
            if (clock_now() > grown_at + PATIENCE)
                break;
            usleep(LOOK_PERIOD / MICROSECOND);
            continue;
        }
        if (!allocate(region, first, end))
            break;
        stock->end = end;
        SHARED_STORE(region_header(region)->stocked, end);
        grown_at = clock_now();
    }
    stock->is_done = true;
    return NULL;
}

static void join(struct block_stock *stock)
{
    if (stock->has_thread)
        pthread_join(stock->thread, NULL);
    stock->has_thread = false;
}

void stock_replenish(struct block_stock *stock, const struct mapped_region *region,
                     uint64_t *budget)
{
    if (stock->has_thread && !stock->is_done)
        return;
    join(stock);
    /* The pages count against the recorder's memory. */
    uint64_t size = region->geometry.block_size;
    if (!stock->granted) {
        stock->granted = MIN(*budget, region->geometry.block_count * size);
        *budget -= stock->granted;
        stock->limit = (uint32_t)(stock->granted / size);
    }
    uint32_t used = end_of_used(region);
    if (used >= stock->limit ||
        stock->end >= MIN((used + end_wanted(region, used)) / 2, stock->limit))
        return;
    stock->region = region;
    stock->is_done = false;
    stock->has_thread = !thread_start_quietly(&stock->thread, stay_ahead, stock);
}

void stock_deinit(struct block_stock *stock, uint64_t *budget)
{
    stock->is_done = true;
    join(stock);
    *budget += stock->granted;
}
