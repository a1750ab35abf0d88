#include "record/sources/app/region.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#define BLOCK_SIZE_MIN 1024U

static bool part_fits(const struct app_geometry *geometry, uint64_t offset, uint64_t size)
{
    return offset % sizeof(uint64_t) == 0 && offset >= sizeof(struct app_region) &&
           offset <= geometry->size && size <= geometry->size - offset;
}

static bool geometry_is_sound(const struct app_geometry *geometry)
{
    uint64_t blocks = geometry->block_count;
    return blocks && geometry->block_size >= BLOCK_SIZE_MIN &&
           geometry->block_size % sizeof(uint64_t) == 0 && geometry->ring_size &&
           geometry->ring_capacity <= APP_RINGS_MAX &&
           geometry->catalog_capacity <= APP_CATALOG_SIZE_MAX &&
           part_fits(geometry, geometry->rings,
                     geometry->ring_capacity * sizeof(struct app_ring)) &&
           part_fits(geometry, geometry->used, (blocks + 63) / 64 * sizeof(uint64_t)) &&
           part_fits(geometry, geometry->next, blocks * sizeof(uint32_t)) &&
           part_fits(geometry, geometry->catalog, geometry->catalog_capacity) &&
           part_fits(geometry, geometry->blocks, blocks * geometry->block_size);
}

/* Reading anything else could raise SIGBUS, or wait for ever. */
static bool is_sealed_memory(int fd, uint64_t size)
{
    int seals = fcntl(fd, F_GET_SEALS);
    struct statfs filesystem;
    struct stat status;
    return seals >= 0 && seals & F_SEAL_SHRINK && fstatfs(fd, &filesystem) == 0 &&
           filesystem.f_type == TMPFS_MAGIC && fstat(fd, &status) == 0 &&
           (uint64_t)status.st_size >= size;
}

struct error *region_open(struct mapped_region *region, int fd, const struct app_geometry *geometry,
                          uint64_t size_max)
{
    AUTO_CLOSE int theirs = fd;
    if (geometry->size > size_max || !geometry_is_sound(geometry) ||
        !is_sealed_memory(theirs, geometry->size))
        return error_failed("what it sent is not a sealed region of the agreed size");
    /*
     * The program's mapping keeps its open file, and so this lock, for just as long as it can
     * write. A second open file can watch for the lock to go, which no reuse of a pid can confuse.
     */
    char path[32];
    snprintf(path, sizeof(path), "/proc/self/fd/%d", theirs);
    AUTO_CLOSE int ours = open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK);
    if (ours < 0 || flock(theirs, LOCK_SH | LOCK_NB) != 0)
        return error_system(errno, "cannot open its shared memory");
    void *base = mmap(NULL, geometry->size, PROT_READ | PROT_WRITE, MAP_SHARED, ours, 0);
    if (base == MAP_FAILED)
        return error_system(errno, "cannot map its shared memory");
    madvise(base, geometry->size, MADV_DONTDUMP);
    *region = (struct mapped_region){base, *geometry, take_fd(&ours)};
    return NULL;
}

void region_close(struct mapped_region *region)
{
    munmap(region->base, region->geometry.size);
    close(region->fd);
}

bool region_is_deserted(const struct mapped_region *region)
{
    return flock(region->fd, LOCK_EX | LOCK_NB) == 0;
}

void region_discard(const struct mapped_region *region)
{
    const struct app_geometry *geometry = &region->geometry;
    fallocate(region->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)geometry->blocks,
              (off_t)(geometry->size - geometry->blocks));
}

void chain_reader_init(struct chain_reader *reader, const struct mapped_region *region,
                       uint32_t index)
{
    struct app_ring *rings = (struct app_ring *)(region->base + region->geometry.rings);
    *reader = (struct chain_reader){.region = region, .shared = &rings[index]};
}

static uint64_t tail_of(const struct chain_reader *reader)
{
    return reader->block_end ? reader->block_end - reader->region->geometry.block_size : 0;
}

bool chain_reader_note(struct chain_reader *reader)
{
    /* In this order, so that every record before a counted loss is within the noted head. */
    uint64_t lost = SHARED_LOAD(reader->shared->lost);
    uint64_t lost_time = SHARED_LOAD(reader->shared->lost_time);
    uint64_t head = SHARED_LOAD(reader->shared->head);
    const struct app_geometry *geometry = &reader->region->geometry;
    if (head < reader->head || head % sizeof(uint64_t) || lost < reader->lost ||
        head - reader->position > (uint64_t)geometry->block_count * geometry->block_size ||
        SHARED_LOAD(reader->shared->tail) != tail_of(reader))
        return false;
    reader->head = head;
    reader->lost = lost;
    reader->lost_time = lost_time;
    return true;
}

static bool enter_next_block(struct chain_reader *reader)
{
    const struct mapped_region *region = reader->region;
    uint32_t *links = (uint32_t *)(region->base + region->geometry.next);
    uint64_t *used = (uint64_t *)(region->base + region->geometry.used);
    uint32_t next =
        SHARED_LOAD(*(reader->block_end ? &links[reader->block] : &reader->shared->first_block));
    if (next >= region->geometry.block_count)
        return false;
    if (reader->block_end)
        __atomic_fetch_and(&used[reader->block / 64], ~(UINT64_C(1) << reader->block % 64),
                           __ATOMIC_RELEASE);
    reader->block = next;
    reader->origin = (uintptr_t)region->base + region->geometry.blocks +
                     (uint64_t)next * region->geometry.block_size - reader->position;
    reader->block_end += region->geometry.block_size;
    SHARED_STORE(reader->shared->tail, tail_of(reader));
    return true;
}

bool chain_reader_copy(struct chain_reader *reader, void *out, uint64_t size)
{
    if (size > chain_reader_left(reader))
        return false;
    while (size) {
        if (reader->position == reader->block_end && !enter_next_block(reader))
            return false;
        uint64_t part = MIN(size, reader->block_end - reader->position);
        out = mempcpy(out, (const void *)(reader->origin + reader->position), part);
        reader->position += part;
        size -= part;
    }
    /* So that the compiler does not read the shared bytes again in place of the copy. */
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    return true;
}
