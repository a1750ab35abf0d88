#include "record/sources/probes/moved_code.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/maps.h"

enum {
    CONTEXT_SIZE = 32, /* compared on each side of a breakpoint */
    LIKENESS_LEAST = 8,
    NEEDLE_SIZE = 8,
    SEARCH_BLOCK = 256 << 10,
};

#define FOR_EACH_POINT(point, build)                                                               \
    for (const struct loaded_program *loaded_ = (build)->programs.items;                           \
         loaded_ < (build)->programs.items + (build)->programs.count; loaded_++)                   \
        for (const struct probe_point *(point) = loaded_->program->points.items;                   \
             (point) < loaded_->program->points.items + loaded_->program->points.count; (point)++)

struct code_mender {
    const struct probed_build *build;
    int memory;
    struct thread_holder *holder;
    int32_t tid; /* through which the memory is reached */
    bool is_refused;
    ARRAY(struct listed_mapping) others; /* executable, and not of a file that is on a disk */
    bool has_bias;
    uint64_t bias;
};

static void mender_deinit(struct code_mender *mender)
{
    close_scoped(&mender->memory);
    free(mender->others.items);
}

static void find_bias(struct code_mender *mender, const struct listed_mapping *mapping)
{
    const struct elf_layout *layout = &mender->build->layout;
    uint64_t page = (uint64_t)getpagesize();
    for (size_t i = 0; !mender->has_bias && i < layout->segment_count; i++) {
        const struct segment *segment = &layout->segments[i];
        mender->has_bias = mapping->offset == (segment->offset & -page);
        mender->bias = mapping->start - (segment->address & -page);
    }
}

/* False if the process has nowhere that a copy could be. */
static bool mender_init(struct code_mender *mender, struct thread_holder *holder, int32_t pid,
                        const struct probed_build *build)
{
    *mender = (struct code_mender){build, -1, holder, .has_bias = !build->layout.is_pic};
    AUTO_BUFFER struct buffer maps = {0};
    AUTO_BUFFER struct buffer code = {0};
    struct listed_mapping mapping;
    if (maps_read(&maps, pid, &mender->tid) != 0)
        return false;
    buffer_append(&code, maps.data, maps.size);
    maps_keep_executable(&code);
    bool has_file = false;
    for (size_t at = 0; maps_next(&maps, &at, &mapping);) {
        if (!mapping_is_of_build(pid, &mapping, build))
            continue;
        has_file = true;
        find_bias(mender, &mapping);
    }
    for (size_t at = 0; has_file && maps_next(&code, &at, &mapping);) {
        bool is_kernels = *mapping.path == '[' && strchr("vu", mapping.path[1]);
        if (mapping.inode != build->inode && (!mapping.inode || mapping.is_deleted) && !is_kernels)
            (void)ARRAY_PUSH(&mender->others, mapping);
    }
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/mem", mender->tid);
    return mender->others.count && (mender->memory = open(path, O_RDWR | O_CLOEXEC)) >= 0;
}

static const struct listed_mapping *mapping_at(const struct code_mender *mender, uint64_t address)
{
    for (size_t i = 0; i < mender->others.count; i++)
        if (address >= mender->others.items[i].start && address < mender->others.items[i].end)
            return &mender->others.items[i];
    return NULL;
}

/*
 * How many bytes around `address` are those around the point in the file. Traps are passed over
 * and do not count: they may be other probes, or the padding between any two functions.
 */
static size_t likeness(const struct code_mender *mender, const struct probe_point *point,
                       uint64_t address)
{
    const struct listed_mapping *mapping = mapping_at(mender, address);
    const struct file *file = mender->build->plan->file;
    uint64_t offset = point->actions->offset;
    if (!mapping)
        return 0;
    size_t before = MIN(MIN(address - mapping->start, offset), (uint64_t)CONTEXT_SIZE);
    size_t size =
        before + MIN(MIN(mapping->end - address, file_size(file) - offset), (uint64_t)CONTEXT_SIZE);
    uint8_t copy[2 * CONTEXT_SIZE], original[2 * CONTEXT_SIZE];
    if (pread(mender->memory, copy, size, (off_t)(address - before)) != (ssize_t)size ||
        !file_read(file, offset - before, original, size))
        return 0;
    size_t same = 0;
    for (size_t at = 0; at + TRAP_SIZE <= size; at += TRAP_SIZE) {
        if (!memcmp(copy + at, TRAP_BYTES, TRAP_SIZE))
            continue;
        if (!memcmp(copy + at, original + at, TRAP_SIZE))
            same += TRAP_SIZE;
        else if (at <= before)
            same = 0;
        else
            break;
        if (at == before && !same)
            break;
    }
    return same >= LIKENESS_LEAST ? same : 0;
}

static bool is_present(const struct code_mender *mender, uint64_t address, const uint8_t *bytes)
{
    uint8_t present[TRAP_SIZE];
    return pread(mender->memory, present, TRAP_SIZE, (off_t)address) == TRAP_SIZE &&
           !memcmp(present, bytes, TRAP_SIZE);
}

static void restore(struct code_mender *mender, const struct probe_point *point, uint64_t address)
{
    uint8_t original[TRAP_SIZE];
    if (mender->is_refused || !is_present(mender, address, (const uint8_t *)TRAP_BYTES) ||
        !file_read(mender->build->plan->file, point->actions->offset, original, TRAP_SIZE) ||
        pwrite(mender->memory, original, TRAP_SIZE, (off_t)address) == TRAP_SIZE)
        return;
    holder_write_code(mender->holder, mender->tid, address, original);
    mender->is_refused = !is_present(mender, address, original);
}

/* Mends the points of a copy in which they lie `bias` past their addresses in the file. */
static bool mend_copy(struct code_mender *mender, uint64_t bias)
{
    bool is_found = false;
    FOR_EACH_POINT (point, mender->build) {
        uint64_t address = point->actions->address + bias;
        if (!likeness(mender, point, address))
            continue;
        restore(mender, point, address);
        is_found = true;
    }
    return is_found;
}

bool moved_code_find_breakpoint(int32_t pid, const struct probed_build *build, uint64_t address,
                                struct copied_breakpoint *found)
{
    CLEANUP(mender_deinit) struct code_mender mender;
    if (!mender_init(&mender, NULL, pid, build))
        return false;
    const struct probe_point *best = NULL;
    size_t most = 0;
    FOR_EACH_POINT (point, build) {
        size_t same = likeness(&mender, point, address);
        best = same > most ? point : best;
        most = MAX(most, same);
    }
    if (!best)
        return false;
    *found = (struct copied_breakpoint){build, address - best->actions->address};
    return file_read(build->plan->file, best->actions->offset, found->instruction, TRAP_SIZE);
}

void moved_code_mend_around(struct thread_holder *holder, int32_t pid,
                            const struct copied_breakpoint *found)
{
    CLEANUP(mender_deinit) struct code_mender mender;
    if (mender_init(&mender, holder, pid, found->build))
        mend_copy(&mender, found->bias);
}

/* Looks for a trap with what follows the point in the file, or with what precedes it. */
static bool search_block(struct code_mender *mender, const struct probe_point *point,
                         const uint8_t *block, size_t size, uint64_t address)
{
    bool is_found = false;
    for (size_t lead = 0; lead < NEEDLE_SIZE; lead += NEEDLE_SIZE - TRAP_SIZE) {
        uint8_t needle[NEEDLE_SIZE];
        if (!file_read(mender->build->plan->file, point->actions->offset - lead, needle,
                       sizeof needle))
            continue;
        memcpy(needle + lead, TRAP_BYTES, TRAP_SIZE);
        /* Padding would match everywhere. */
        if (!memcmp(needle, needle + TRAP_SIZE, sizeof needle - TRAP_SIZE))
            continue;
        for (const uint8_t *at = block;
             (at = memmem(at, size - (size_t)(at - block), needle, sizeof needle)); at++) {
            uint64_t place = address + (uint64_t)(at - block) + lead;
            /* The same bytes may be another function's, so far more must agree than at a trap. */
            if (likeness(mender, point, place) >= 2 * LIKENESS_LEAST)
                is_found |= mend_copy(mender, place - point->actions->address);
        }
    }
    return is_found;
}

static bool search(struct code_mender *mender, const struct listed_mapping *mapping, uint64_t until)
{
    AUTO_FREE uint8_t *block = malloc(SEARCH_BLOCK + NEEDLE_SIZE);
    bool is_found = false;
    for (uint64_t at = mapping->start; block && at < mapping->end && clock_now() < until;
         at += SEARCH_BLOCK) {
        size_t wanted = MIN(mapping->end - at, (uint64_t)SEARCH_BLOCK + NEEDLE_SIZE);
        ssize_t size = pread(mender->memory, block, wanted, (off_t)at);
        if (size <= 0 || !memmem(block, (size_t)size, TRAP_BYTES, TRAP_SIZE))
            continue;
        FOR_EACH_POINT (point, mender->build)
            is_found |= clock_now() < until && search_block(mender, point, block, (size_t)size, at);
    }
    return is_found;
}

bool moved_code_mend(struct thread_holder *holder, int32_t pid, const struct probed_build *build,
                     uint64_t search_until)
{
    CLEANUP(mender_deinit) struct code_mender mender;
    if (!mender_init(&mender, holder, pid, build))
        return false;
    bool is_found = mender.has_bias && mend_copy(&mender, mender.bias);
    for (size_t i = 0; clock_now() < search_until && i < mender.others.count; i++)
        is_found |= search(&mender, &mender.others.items[i], search_until);
    return is_found;
}
