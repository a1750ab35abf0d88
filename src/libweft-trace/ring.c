/*
 * Writes records of any size to a ring. A ring is a chain of blocks from its region's pool, which
 * the recorder hands back as it reads, so memory follows the backlog and not the number of threads.
 *
 * A ring keeps one block when it is idle, so a region has only so many. Threads beyond those write
 * to one common ring, under a lock.
 */
#include <pthread.h>
#include <sys/prctl.h>

#include "libweft-trace/internal.h"

#define NO_BLOCK UINT32_MAX
#define BACKING_STEP 4U
#define STOCKED_STEP 16U
#define SILENCE (100 * MILLISECOND)
#define FIRST_PAUSE (MILLISECOND / 20)

static uint64_t *used_words(const struct recorder_link *link)
{
    return (uint64_t *)(link->base + link->geometry.used);
}

static uint32_t *next_of(const struct recorder_link *link, uint32_t block)
{
    return (uint32_t *)(link->base + link->geometry.next) + block;
}

static uint8_t *block_data(const struct recorder_link *link, uint32_t block)
{
    return link->base + link->geometry.blocks + (uint64_t)block * BLOCK_SIZE;
}

static void give_back(const struct recorder_link *link, uint32_t block)
{
    __atomic_fetch_and(&used_words(link)[block / 64], ~(UINT64_C(1) << block % 64),
                       __ATOMIC_RELEASE);
}

/* For pages that exist. At a read the kernel maps 16 of them, and at a write only one. */
static void map_in(const struct recorder_link *link, uint32_t first, uint32_t end)
{
    for (uint32_t block = first; block < end; block++)
        (void)__atomic_load_n((volatile uint8_t *)block_data(link, block), __ATOMIC_RELAXED);
}

static bool back_block(struct recorder_link *link, uint32_t block)
{
    uint32_t backed = LOAD(link->blocks_backed);
    if (block < backed)
        return true;
    /* A backlog that is growing gets a few blocks a call; more would be a pause to notice. */
    bool is_stocked = block + STOCKED_STEP <= LOAD(link->region->stocked);
    uint32_t end = block + (is_stocked ? STOCKED_STEP : block < BACKING_STEP ? 1 : BACKING_STEP);
    end = end < link->geometry.block_count ? end : link->geometry.block_count;
    uint32_t count = end - backed;
    if (!weft_app_back(next_of(link, backed), count * sizeof(uint32_t)))
        return false;
    if (is_stocked)
        map_in(link, backed, end);
    else if (!weft_app_back(block_data(link, backed), (size_t)count * BLOCK_SIZE))
        return false;
    __atomic_compare_exchange_n(&link->blocks_backed, &backed, end, false, __ATOMIC_RELEASE,
                                __ATOMIC_RELAXED);
    return true;
}

/* The lowest free block, so that few pages are ever touched. */
static uint32_t take_block(struct recorder_link *link)
{
    uint64_t *words = used_words(link);
    for (uint32_t first = 0; first < link->geometry.block_count; first += 64) {
        uint64_t used = __atomic_load_n(&words[first / 64], __ATOMIC_RELAXED);
        while (~used) {
            uint32_t block = first + (uint32_t)__builtin_ctzll(~used);
            uint64_t bit = UINT64_C(1) << block % 64;
            if (block >= link->geometry.block_count)
                return NO_BLOCK;
            used = __atomic_fetch_or(&words[first / 64], bit, __ATOMIC_ACQUIRE);
            if (used & bit)
                continue;
            if (back_block(link, block))
                return block;
            give_back(link, block);
            return NO_BLOCK;
        }
    }
    return NO_BLOCK;
}

/* A link between blocks is shared memory, so it may have been overwritten with anything. */
static uint32_t follow(const struct recorder_link *link, const uint32_t *next)
{
    return LOAD(*next) % link->geometry.block_count;
}

static uint32_t *chain_end(const struct ring_writer *ring, const struct recorder_link *link)
{
    return ring->block_end ? next_of(link, ring->block) : &ring->shared->first_block;
}

/* Chains all the blocks that `size` more bytes need, or none. */
static bool reserve(struct ring_writer *ring, struct recorder_link *link, uint64_t size,
                    uint64_t allowance)
{
    if (ring->head + size <= ring->block_end)
        return true;
    if (ring->head + size - LOAD(ring->shared->tail) > allowance)
        return false;
    uint32_t *next = chain_end(ring, link);
    for (uint64_t taken = 0; ring->block_end + taken * BLOCK_SIZE < ring->head + size; taken++) {
        uint32_t block = take_block(link);
        if (block != NO_BLOCK) {
            STORE(*next, block);
            next = next_of(link, block);
            continue;
        }
        for (block = follow(link, chain_end(ring, link)); taken--;) {
            uint32_t after = follow(link, next_of(link, block));
            give_back(link, block);
            block = after;
        }
        return false;
    }
    return true;
}

static void append(struct ring_writer *ring, const struct recorder_link *link, const void *data,
                   uint64_t size)
{
    uint64_t padding = app_padded(size) - size;
    while (size) {
        if (ring->head == ring->block_end) {
            ring->block = follow(link, chain_end(ring, link));
            ring->origin = (uintptr_t)block_data(link, ring->block) - ring->head;
            ring->block_end += BLOCK_SIZE;
        }
        uint64_t part = ring->block_end - ring->head < size ? ring->block_end - ring->head : size;
        memcpy((void *)(ring->origin + ring->head), data, part);
        ring->head += part;
        data = (const char *)data + part;
        size -= part;
    }
    ring->head += padding;
}

static uint64_t read_time(const struct recorder_link *link)
{
    if (LOAD(link->region->control) & APP_USE_COUNTER)
        return app_counter_in_order();
    return weft_app_now() | APP_TIME_IS_CLOCK;
}

/* For the library's own small records, which may overdraw the ring so that they are rarely lost. */
static bool write_note(struct ring_writer *ring, struct recorder_link *link,
                       enum app_record_type type, uint64_t time, const void *data, uint32_t size)
{
    struct app_record record = {sizeof(record) + size, type, APP_CPU_UNKNOWN, time};
    if (!reserve(ring, link, record.size, 2 * link->geometry.ring_size))
        return false;
    append(ring, link, &record, sizeof(record));
    append(ring, link, data, size);
    STORE(ring->shared->head, ring->head);
    return true;
}

static bool mark_gap(struct ring_writer *ring, struct recorder_link *link)
{
    if (ring->lost != ring->lost_marked &&
        !write_note(ring, link, APP_RECORD_GAP, ring->lost_time, &ring->lost, sizeof(ring->lost)))
        return false;
    ring->lost_marked = ring->lost;
    return true;
}

static void drop(struct ring_writer *ring, uint64_t time)
{
    /* A wait for room that outlasts the recording loses nothing from it. */
    if (LOAD(ring->region->control) & APP_CLOSED)
        return;
    if (ring->lost == ring->lost_marked) {
        ring->lost_time = time;
        STORE(ring->shared->lost_time, time);
    }
    STORE(ring->shared->lost, ++ring->lost);
}

/* Whether the link is still read. It asks the kernel only after a silence. */
static bool is_heard(struct ring_writer *ring, struct recorder_link *link)
{
    if (LOAD(link->over))
        return false;
    uint64_t now = weft_app_now(), tail = LOAD(ring->shared->tail);
    if (tail != ring->seen_tail || !ring->seen_at) {
        ring->seen_tail = tail;
        ring->seen_at = now;
    }
    if (now - ring->seen_at < SILENCE || now < LOAD(link->next_probe))
        return true;
    STORE(link->next_probe, now + SILENCE);
    if (!weft_app_recorder_is_dead(link))
        return true;
    weft_app_abandon(link);
    return false;
}

/* With APP_BLOCK, waits a while and returns true, for the caller to try again. */
static bool wait_for_room(struct ring_writer *ring, struct recorder_link *link, uint64_t *pause)
{
    uint32_t control = LOAD(link->region->control);
    if (!is_heard(ring, link) || (control & (APP_BLOCK | APP_CLOSED)) != APP_BLOCK)
        return false;
    *pause = !*pause ? FIRST_PAUSE : *pause < MILLISECOND ? *pause * 2 : *pause;
    weft_app_sleep(*pause);
    return true;
}

static bool open_ring(struct ring_writer *ring, struct recorder_link *link)
{
    *ring = (struct ring_writer){0};
    /* The last is kept for the common ring. */
    uint32_t capacity = link->geometry.ring_capacity - (ring != &link->common);
    uint32_t index = LOAD(link->ring_count);
    do {
        if (index >= capacity)
            return false;
    } while (!__atomic_compare_exchange_n(&link->ring_count, &index, index + 1, true,
                                          __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE));
    struct app_ring *shared = (struct app_ring *)(link->base + link->geometry.rings) + index;
    if (!weft_app_back(shared, sizeof(*shared)))
        return false;
    uint32_t published = LOAD(link->region->ring_count);
    while (published <= index &&
           !__atomic_compare_exchange_n(&link->region->ring_count, &published, index + 1, true,
                                        __ATOMIC_RELEASE, __ATOMIC_RELAXED))
        ;
    ring->shared = shared;
    ring->region = link->region;
    SIGNAL_FENCE();
    ring->link_serial = link->serial;
    return true;
}

/* What the ring's last owner lost is marked first, so that it is put down to that thread. */
static bool introduce(struct ring_writer *ring, struct recorder_link *link,
                      struct ring_tenant tenant)
{
    struct app_thread identity = {.tid = tenant.tid};
    prctl(PR_GET_NAME, identity.name);
    uint64_t pause = 0;
    while (!mark_gap(ring, link) ||
           !write_note(ring, link, APP_RECORD_THREAD, read_time(link), &identity, sizeof(identity)))
        if (!wait_for_room(ring, link, &pause))
            return false;
    ring->tenancy = tenant.tenancy;
    return true;
}

static bool make_room(struct ring_writer *ring, struct recorder_link *link, uint64_t size)
{
    uint64_t pause = 0, allowance = link->geometry.ring_size;
    if (ring->head + size > ring->block_end)
        is_heard(ring, link);
    /* A gap is closed only when the event after it will fit, so that a long one is one record. */
    while ((ring->lost != ring->lost_marked &&
            ring->head + size - LOAD(ring->shared->tail) > allowance) ||
           !mark_gap(ring, link) || !reserve(ring, link, size, allowance))
        if (!(LOAD(link->region->control) & APP_BLOCK) || !wait_for_room(ring, link, &pause))
            return false;
    return true;
}

static void write_event(struct ring_writer *ring, struct recorder_link *link,
                        struct app_record record, const struct record_piece *pieces, size_t count)
{
    uint64_t size = sizeof(record);
    for (size_t i = 0; i < count; i++)
        size += app_padded(pieces[i].size);
    /* The tail of an empty ring may lag by a block. */
    if (size > APP_RECORD_SIZE_MAX || size > link->geometry.ring_size - BLOCK_SIZE) {
        uint64_t time = read_time(link);
        if (!make_room(ring, link, sizeof(record) + sizeof(size)))
            return drop(ring, time);
        record = (struct app_record){sizeof(record) + sizeof(size), APP_RECORD_TOO_LARGE,
                                     record.cpu, time};
        append(ring, link, &record, sizeof(record));
        append(ring, link, &size, sizeof(size));
    } else if (make_room(ring, link, size)) {
        record.size |= (uint32_t)size;
        record.time = read_time(link);
        append(ring, link, &record, sizeof(record));
        for (size_t i = 0; i < count; i++)
            append(ring, link, pieces[i].data, pieces[i].size);
    } else {
        return drop(ring, read_time(link));
    }
    STORE(ring->shared->head, ring->head);
}

static bool write_to(struct ring_writer *ring, struct recorder_link *link,
                     struct ring_tenant tenant, struct app_record record,
                     const struct record_piece *pieces, size_t count)
{
    ring->limit = 0;
    /* A signal handler that never returned may have left the last write half done. */
    if ((ring->link_serial != link->serial || ring->unfinished) && !open_ring(ring, link))
        return false;
    ring->unfinished = true;
    SIGNAL_FENCE();
    if (ring->tenancy == tenant.tenancy || introduce(ring, link, tenant))
        write_event(ring, link, record, pieces, count);
    else
        ADD(link->region->lost, 1);
    if (ring->tenancy == tenant.tenancy && ring->lost == ring->lost_marked)
        ring->limit = ring->block_end;
    SIGNAL_FENCE();
    ring->unfinished = false;
    return true;
}

/*
 * `record` has its type, CPU and flags. The event is published whole, or else it is counted.
 * `ring` is NULL for a thread that has none.
 */
void weft_app_ring_write(struct ring_writer *ring, struct recorder_link *link,
                         struct ring_tenant tenant, struct app_record record,
                         const struct record_piece *pieces, size_t count)
{
    if (ring && write_to(ring, link, tenant, record, pieces, count))
        return;
    sigset_t signals;
    weft_app_block_signals(&signals);
    weft_app_take(&link->common_lock);
    tenant.tenancy = (uint32_t)tenant.tid;
    if (!write_to(&link->common, link, tenant, record, pieces, count))
        ADD(link->region->lost, 1);
    weft_app_release(&link->common_lock);
    pthread_sigmask(SIG_SETMASK, &signals, NULL);
}
