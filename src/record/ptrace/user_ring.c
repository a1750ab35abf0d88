#include "record/ptrace/user_ring.h"

#include <errno.h>
#include <sys/mman.h>

#include "base/units.h"
#include "kernel/stack_wire.h"

/* The kernel programs' own writer serves, given stand-ins for its two maps and three helpers. */
static const char weft_rings, weft_blocks;
static _Thread_local const struct user_ring *current;

static void *bpf_map_lookup_elem(const char *map, const uint32_t *index)
{
    if (map == &weft_rings)
        return current->ring;
    return current->blocks + (size_t)*index * RING_BLOCK_SIZE;
}

static uint32_t bpf_get_smp_processor_id(void)
{
    return 0;
}

static uint64_t bpf_ktime_get_ns(void)
{
    return ((const struct record_header *)current->draft->bytes)->ts;
}

#include "record/sources/common/ring.bpf.h"

struct error *user_ring_init(struct user_ring *ring, uint64_t size, int32_t cpu,
                             const struct ring_consumer *consumer)
{
    uint64_t rounded = 2 * (uint64_t)RING_BLOCK_SIZE;
    while (rounded < size)
        rounded *= 2;
    ring->draft = malloc(sizeof *ring->draft);
    if (!ring->draft)
        return error_no_memory();
    ring->draft->budget = MIN(rounded / 4, DRAFT_SIZE / 4);
    uint8_t *memory = mmap(NULL, rounded + sizeof(struct ring), PROT_READ | PROT_WRITE,
                           MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return error_system(errno, "cannot set aside %s for a ring", format_size(rounded).text);
    ring->blocks = memory;
    ring->ring = (void *)(memory + rounded);
    ring_reader_init(&ring->reader, ring->ring, 0, ring->blocks, 0, rounded, consumer);
    ring->reader.record.cpu = cpu;
    return NULL;
}

void user_ring_deinit(struct user_ring *ring)
{
    if (ring->ring)
        munmap(ring->blocks, ring->reader.size + sizeof(struct ring));
    free(ring->draft);
    *ring = (struct user_ring){0};
}

static bool copy_pieces(struct ring *ring, const struct draft *draft)
{
    for (size_t at = 0; at < draft->size;) {
        const struct piece_header *piece = (const void *)(draft->bytes + at);
        uint32_t size = ALIGN_UP(piece->size, 8U);
        /* Stack memory comes last, and is the first thing to give way. */
        if (piece->part == PART_STACK && piece->kind == STACK_PIECE_MEMORY &&
            ring->cursor + ring->size / 8 > ring->limit)
            break;
        void *room = ring_reserve(ring, size);
        if (!room)
            return false;
        memcpy(room, piece, size);
        ring->cursor += size;
        at += size;
    }
    return !draft->has_overflowed;
}

void user_ring_put(struct user_ring *ring, bool is_vital, unsigned events)
{
    current = ring;
    struct ring *locked = ring_begin(is_vital ? RING_VITAL : RING_BULK, events);
    if (!locked)
        return;
    if (!copy_pieces(locked, ring->draft)) {
        ring_abandon(locked, events);
        return;
    }
    __atomic_thread_fence(__ATOMIC_RELEASE);
    ring_commit(locked);
}

void user_ring_count_loss(struct user_ring *ring, uint64_t events, uint64_t ts)
{
    ring_count_loss(ring->ring, (uint32_t)MIN(events, UINT32_MAX), ts);
}
