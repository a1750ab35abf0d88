/*
 * To run from huge pages, a program copies its code to anonymous memory and puts that where the
 * file was mapped. The kernel then no longer knows the file. A JIT compiler may just as well reuse
 * the addresses of an unloaded library, so the place alone proves nothing, and bytes are compared.
 */
#include "record/sources/mappings/moved_code.h"

#include <sys/uio.h>

#include "binary/binary_private.h"

enum {
    SAMPLE_COUNT = 16,
    SAMPLE_BYTES = 128,
    MISMATCHES_MAX = 1, /* for a breakpoint that was copied with the code */
    HUGE_PAGE = 2 << 20,
};

static bool holds_segment(const struct elf_file *elf, const struct segment *segment,
                          const struct code_range *range, uint64_t bias, int32_t pid)
{
    uint64_t start = MAX(range->start, segment->address + bias);
    uint64_t end = MIN(range->end, segment->address + bias + segment->size);
    if (!segment->executable || start >= end || end - start < SAMPLE_BYTES)
        return false;
    unsigned mismatches = 0;
    for (size_t i = 0; i < SAMPLE_COUNT && mismatches <= MISMATCHES_MAX; i++) {
        uint64_t address = start + (end - start - SAMPLE_BYTES) / (SAMPLE_COUNT - 1) * i;
        uint8_t loaded[SAMPLE_BYTES], stored[SAMPLE_BYTES];
        /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        struct iovec here = {loaded, sizeof loaded}, there = {(void *)address, sizeof loaded};
        mismatches += process_vm_readv(pid, &here, 1, &there, 1, 0) != sizeof loaded ||
                      !file_read(elf->file, segment->offset + (address - bias - segment->address),
                                 stored, sizeof stored) ||
                      memcmp(loaded, stored, sizeof loaded) != 0;
    }
    return mismatches <= MISMATCHES_MAX;
}

bool moved_code_adopt(struct code_range *range, struct binary *binary, uint64_t bias, int32_t pid)
{
    struct binary_record *record = CONTAINER_OF(binary, struct binary_record, binary);
    uint64_t first = bias + binary->first_address, last = bias + record->layout->highest_address;
    CLEANUP(elf_file_deinit) struct elf_file elf = {0};
    if (range->start < first - first % HUGE_PAGE || range->end > ALIGN_UP(last, HUGE_PAGE) ||
        range->start >= last || range->end <= first || !binary_open_elf(record, &elf))
        return false;
    for (size_t i = 0; i < elf.layout.segment_count; i++) {
        if (holds_segment(&elf, &elf.layout.segments[i], range, bias, pid)) {
            *range = (struct code_range){range->start, range->end, bias, binary};
            return true;
        }
    }
    return false;
}

static void note_displaced(struct displaced_objects *displaced, const struct code_range *range)
{
    if (!range || !range->binary)
        return;
    for (size_t i = 0; i < DISPLACED_OBJECTS_MAX; i++)
        if (displaced->ranges[i].binary == range->binary &&
            displaced->ranges[i].bias == range->bias)
            return;
    displaced->ranges[displaced->count++ % DISPLACED_OBJECTS_MAX] = *range;
}

void moved_code_follow(struct displaced_objects *displaced, const struct space *space, int32_t pid,
                       uint64_t start, uint64_t end, code_range_list *news)
{
    const struct code_range *last = space_find_below(space, end);
    if (last && last->end > start)
        note_displaced(displaced, last);
    for (size_t index = 0; index < news->count; index++) {
        struct code_range *range = &news->items[index];
        if (range->module || (range->binary && range->binary->is_elf))
            continue;
        /* A file that is not ELF may be one on hugetlbfs. */
        note_displaced(displaced, space_find(space, range->start));
        for (size_t i = 0; i < MIN(displaced->count, (size_t)DISPLACED_OBJECTS_MAX); i++)
            if (moved_code_adopt(range, displaced->ranges[i].binary, displaced->ranges[i].bias,
                                 pid))
                break;
    }
}
