#include "binary/perf_map.h"

#include <fcntl.h>
#include <search.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/memory.h"
#include "base/proc.h"
#include "binary/hash.h"

enum {
    MAPS_MAX = 256,
    BYTES_MAX = 48 << 20,
    UNREAD_BYTES_MAX = 64 << 20, /* of more than this, only the end is read */
    BLOCK = 64 << 10,
    NAME_LENGTH_MAX = 1024,
    TAIL_SIZE = 256,
    TREE_NODE_COST = 48,
};

/* File times and a process's start are both rounded down, to different ticks. */
#define CLOCK_SLACK (20 * MILLISECOND)

struct perf_map {
    void *tree; /* of functions that do not overlap */
    uint64_t last_use;
    struct stat status; /* when it was last read */
    uint64_t offset;    /* of the first line not yet read */
    uint64_t tail_hash; /* of the bytes before that, which change if the file is written afresh */
};

struct jit_function {
    uint64_t start;
    uint64_t end;
    struct perf_map *map;
    TAILQ_ENTRY(jit_function) link;
    char name[];
};

bool jit_record_read(struct jit_record *record, int32_t pid)
{
    struct proc_status status;
    struct proc_stat stat;
    if (!proc_read_status(pid, pid, &status) || !proc_read_stat(pid, pid, &stat))
        return false;
    record->pid = status.own_id;
    record->owner = status.file_user;
    uint64_t since_boot = stat.start_tick * (SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
    record->started = clock_read(CLOCK_REALTIME) - clock_read(CLOCK_BOOTTIME) + since_boot;
    return true;
}

void perf_maps_init(struct perf_maps *maps, struct binary_set *set)
{
    *maps = (struct perf_maps){set};
    TAILQ_INIT(&maps->functions);
}

/* Functions that overlap are equal. */
static int compare_functions(const void *left_pointer, const void *right_pointer)
{
    const struct jit_function *left = left_pointer, *right = right_pointer;
    return (left->start >= right->end) - (left->end <= right->start);
}

static size_t function_cost(const struct jit_function *function)
{
    return sizeof *function + strlen(function->name) + TREE_NODE_COST;
}

static void remove_function(struct perf_maps *maps, struct jit_function *function)
{
    tdelete(function, &function->map->tree, compare_functions);
    TAILQ_REMOVE(&maps->functions, function, link);
    maps->bytes -= function_cost(function);
    free(function);
}

static struct jit_function *find_overlap(struct perf_map *map, uint64_t start, uint64_t end)
{
    struct jit_function **node =
        tfind(&(struct jit_function){start, end}, &map->tree, compare_functions);
    return node ? *node : NULL;
}

/* Code that has been written over, even in part, is gone. */
static void remove_overlaps(struct perf_maps *maps, struct perf_map *map, uint64_t start,
                            uint64_t end)
{
    for (struct jit_function *old; (old = find_overlap(map, start, end));)
        remove_function(maps, old);
}

void perf_maps_deinit(struct perf_maps *maps)
{
    MAP_FOR_EACH (entry, &maps->by_record)
        remove_overlaps(maps, entry->value, 0, UINT64_MAX);
    map_deinit_and_free(&maps->by_record);
}

static void add_line(struct perf_maps *maps, struct perf_map *map, const char *line)
{
    char *size, *name;
    uint64_t start = strtoull(line, &size, 16), end = start + strtoull(size, &name, 16);
    if (*size != ' ' || *name != ' ' || end <= start || !*++name)
        return;
    remove_overlaps(maps, map, start, end);
    size_t length = strnlen(name, NAME_LENGTH_MAX);
    struct jit_function *function = calloc(1, sizeof *function + length + 1);
    if (!function)
        return;
    function->start = start;
    function->end = end;
    function->map = map;
    memcpy(function->name, name, length);
    if (!tsearch(function, &map->tree, compare_functions)) {
        free(function);
        return;
    }
    TAILQ_INSERT_TAIL(&maps->functions, function, link);
    maps->bytes += function_cost(function);
    while (maps->bytes > memory_fit(BYTES_MAX))
        remove_function(maps, TAILQ_FIRST(&maps->functions)); // NOLINT(clang-analyzer-unix.Malloc)
}

static uint64_t hash_tail(int fd, uint64_t end)
{
    char tail[TAIL_SIZE];
    size_t size = MIN(end, sizeof tail);
    ssize_t count = pread(fd, tail, size, (off_t)(end - size));
    return count > 0 ? hash_bytes(tail, (size_t)count, 0) : 0;
}

/* A last line without its newline is still being written, and is left for the next time. */
static void read_lines(struct perf_maps *maps, struct perf_map *map, int fd, uint64_t size)
{
    bool within_line = size - map->offset > UNREAD_BYTES_MAX;
    if (within_line) {
        remove_overlaps(maps, map, 0, UINT64_MAX);
        map->offset = size - UNREAD_BYTES_MAX;
    }
    AUTO_FREE char *block = malloc(BLOCK);
    for (ssize_t count; block && map->offset < size &&
                        (count = pread(fd, block, BLOCK, (off_t)map->offset)) > 0;) {
        char *line = block;
        for (char *end; (end = memchr(line, '\n', (size_t)(block + count - line)));
             line = end + 1) {
            *end = 0;
            if (!within_line)
                add_line(maps, map, line);
            within_line = false;
        }
        if (line == block && count < BLOCK)
            break;
        within_line = line == block;
        map->offset += within_line ? BLOCK : (uint64_t)(line - block);
    }
    map->tail_hash = hash_tail(fd, map->offset);
}

static uint64_t modified_at(const struct stat *status)
{
    return (uint64_t)status->st_mtim.tv_sec * SECOND + (uint64_t)status->st_mtim.tv_nsec;
}

/* Anyone can write to /tmp, and an earlier process with this id may have left its map there. */
static bool is_trusted(const struct jit_record *record, const struct stat *status)
{
    return (status->st_uid == record->owner || status->st_uid == 0) && status->st_nlink == 1 &&
           modified_at(status) + CLOCK_SLACK >= record->started;
}

static void refresh(struct perf_maps *maps, struct perf_map *map, const struct jit_record *record)
{
    AUTO_CLOSE int directory = binary_set_open_directory(maps->set, record->directory);
    char name[32];
    snprintf(name, sizeof name, "perf-%d.map", record->pid);
    struct stat status;
    if (directory < 0 || fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) ||
        (status.st_size == map->status.st_size &&
         modified_at(&status) == modified_at(&map->status)))
        return;
    AUTO_CLOSE int path_fd = openat(directory, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    AUTO_CLOSE int fd = open_regular(path_fd, &status);
    if (fd < 0 || !is_trusted(record, &status))
        return;
    if (status.st_ino != map->status.st_ino || (uint64_t)status.st_size < map->offset ||
        hash_tail(fd, map->offset) != map->tail_hash) {
        remove_overlaps(maps, map, 0, UINT64_MAX);
        map->offset = 0;
    }
    map->status = status;
    read_lines(maps, map, fd, (uint64_t)status.st_size);
}

static void evict_oldest(struct perf_maps *maps)
{
    uint64_t oldest = 0, oldest_use = UINT64_MAX;
    MAP_FOR_EACH (entry, &maps->by_record) {
        const struct perf_map *map = entry->value;
        if (map->last_use < oldest_use) {
            oldest = entry->key;
            oldest_use = map->last_use;
        }
    }
    AUTO_FREE struct perf_map *map = map_remove(&maps->by_record, oldest);
    remove_overlaps(maps, map, 0, UINT64_MAX);
}

const char *perf_maps_name(struct perf_maps *maps, const struct jit_record *record,
                           uint64_t address)
{
    struct perf_map *map = map_get_or_allocate(&maps->by_record, (uintptr_t)record, sizeof *map);
    if (!map || address == UINT64_MAX)
        return NULL;
    map->last_use = ++maps->clock;
    if (maps->by_record.count > MAPS_MAX)
        evict_oldest(maps);
    refresh(maps, map, record);
    const struct jit_function *function = find_overlap(map, address, address + 1);
    return function ? function->name : NULL;
}
