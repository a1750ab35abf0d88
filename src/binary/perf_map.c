/*
 * A JIT compiler frees code and puts other code at the same address, and the lines of its map have
 * no times. So the recorder reads the new lines as it meets frames, a few milliseconds after they
 * were sampled. A line that replaces another keeps the old name too, with the time by which the
 * change had been made, and a frame from before that time gets both.
 */
#include "binary/perf_map.h"

#include <fcntl.h>
#include <search.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/memory.h"
#include "base/proc.h"
#include "base/stop.h"
#include "binary/hash.h"

enum {
    MAPS_MAX = 256,
    BYTES_MAX = 48 << 20,
    UNREAD_BYTES_MAX = 64 << 20, /* of more than this, only the end is read */
    BLOCK = 64 << 10,
    QUICK_BYTES_MAX = 1 << 20,
    NAME_LENGTH_MAX = JIT_NAME_SIZE / 2 - 1,
    TAIL_SIZE = 256,
    TREE_NODE_COST = 48,
};

/* File times and a process's start are both rounded down, to different ticks. */
#define CLOCK_SLACK (20 * MILLISECOND)
/* How long after it was sampled a frame may reach perf_maps_name_late. */
#define NAMING_DELAY (3 * SECOND)

struct perf_map {
    void *tree; /* of functions that do not overlap */
    uint64_t last_use;
    uint64_t read_at;    /* it had no other lines at this time */
    bool is_behind;      /* but for many that are left to perf_maps_name_late */
    uint64_t written_by; /* a time after the last of them was written */
    uint64_t generation; /* how often the file was written afresh */
    struct stat status;  /* when it was last read */
    uint64_t offset;     /* of the first line not yet read */
    uint64_t tail_hash;  /* of the bytes before that, which change if the file is written afresh */
};

struct jit_function {
    uint64_t start;
    uint64_t end;
    struct perf_map *map;
    TAILQ_ENTRY(jit_function) link;
    uint64_t generation;
    uint64_t certain_from; /* before this time, other code may have been there */
    bool knows_earlier;    /* all such code is among the names */
    uint16_t own_name;     /* an offset */
    char name[];           /* "old|new" */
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
    *maps = (struct perf_maps){set, PTHREAD_MUTEX_INITIALIZER};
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

static void add_line(struct perf_maps *maps, struct perf_map *map, char *line)
{
    char *size, *name;
    uint64_t start = strtoull(line, &size, 16), end = start + strtoull(size, &name, 16);
    if (*size != ' ' || *name != ' ' || end <= start || !*++name)
        return;
    name[strnlen(name, NAME_LENGTH_MAX)] = 0;
    struct jit_function fresh = {start, end, map, .generation = map->generation,
                                 .knows_earlier = true};
    char names[JIT_NAME_SIZE];
    for (struct jit_function *old; (old = find_overlap(map, start, end));
         remove_function(maps, old)) {
        const char *replaced = old->name + old->own_name;
        fresh.knows_earlier &=
            old->certain_from + NAMING_DELAY < map->written_by || !old->certain_from;
        fresh.certain_from = MAX(fresh.certain_from, old->certain_from);
        if (!strcmp(replaced, name))
            continue;
        fresh.certain_from = map->written_by;
        if (fresh.own_name + strlen(replaced) > NAME_LENGTH_MAX)
            fresh.knows_earlier = false;
        else
            fresh.own_name += (uint16_t)sprintf(names + fresh.own_name, "%s|", replaced);
    }
    size_t length = (size_t)(stpcpy(names + fresh.own_name, name) - names);
    struct jit_function *function = malloc(sizeof *function + length + 1);
    if (!function)
        return;
    *function = fresh;
    memcpy(function->name, names, length + 1);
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
                        (count = pread(fd, block, MIN(size - map->offset, (uint64_t)BLOCK),
                                       (off_t)map->offset)) > 0;) {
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
        if (size > map->offset + QUICK_BYTES_MAX && stop_is_overdue()) {
            /* The unread lines may replace any of the others. */
            remove_overlaps(maps, map, 0, UINT64_MAX);
            map->offset = size;
            break;
        }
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

static void remove_unlisted(struct perf_maps *maps, const struct perf_map *map)
{
    for (struct jit_function *next = TAILQ_FIRST(&maps->functions), *function; (function = next);) {
        next = TAILQ_NEXT(function, link);
        if (function->map == map && function->generation != map->generation)
            remove_function(maps, function);
    }
}

/* Reads the new lines. False if they are more than `most` bytes, and so were left. */
static bool refresh(struct perf_maps *maps, struct perf_map *map, const struct jit_record *record,
                    uint64_t most)
{
    AUTO_CLOSE int directory = binary_set_open_directory(maps->set, record->directory);
    char name[32];
    snprintf(name, sizeof name, "perf-%d.map", record->pid);
    struct stat status;
    if (directory < 0 || fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) ||
        (status.st_size == map->status.st_size &&
         modified_at(&status) == modified_at(&map->status)))
        return true;
    AUTO_CLOSE int path_fd = openat(directory, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    AUTO_CLOSE int fd = open_regular(path_fd, &status);
    if (fd < 0 || !is_trusted(record, &status))
        return true;
    uint64_t size = (uint64_t)status.st_size;
    bool is_afresh = map->offset && (status.st_ino != map->status.st_ino || size < map->offset ||
                                     hash_tail(fd, map->offset) != map->tail_hash);
    if (size - (is_afresh ? 0 : map->offset) > most)
        return false;
    map->generation += is_afresh;
    map->offset = is_afresh ? 0 : map->offset;
    map->status = status;
    uint64_t today = clock_read(CLOCK_REALTIME), now = clock_now();
    uint64_t age = today - MIN(today, modified_at(&status) + CLOCK_SLACK);
    map->written_by = now - MIN(age, now);
    read_lines(maps, map, fd, size);
    if (is_afresh)
        remove_unlisted(maps, map);
    return true;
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

static struct perf_map *use_map(struct perf_maps *maps, const struct jit_record *record)
{
    struct perf_map *map = map_get_or_allocate(&maps->by_record, (uintptr_t)record, sizeof *map);
    if (!map)
        return NULL;
    map->last_use = ++maps->clock;
    if (maps->by_record.count > MAPS_MAX)
        evict_oldest(maps);
    return map;
}

static bool copy_name(struct perf_map *map, uint64_t address, uint64_t ts, char *name)
{
    const struct jit_function *function =
        address < UINT64_MAX ? find_overlap(map, address, address + 1) : NULL;
    bool is_certain = function && ts >= function->certain_from;
    if (!function || (!is_certain && !function->knows_earlier))
        return false;
    const char *text = function->name + (is_certain ? function->own_name : 0);
    memcpy(name, text, strlen(text) + 1);
    return true;
}

bool perf_maps_name_at(struct perf_maps *maps, const struct jit_record *record, uint64_t address,
                       uint64_t ts, char name[JIT_NAME_SIZE])
{
    if (!maps->is_live)
        maps->is_live = true;
    if (pthread_mutex_trylock(&maps->lock))
        return false;
    struct perf_map *map = use_map(maps, record);
    if (map && ts > map->read_at) {
        map->read_at = clock_now();
        map->is_behind = !refresh(maps, map, record, QUICK_BYTES_MAX);
    }
    bool found = map && !map->is_behind && copy_name(map, address, ts, name);
    pthread_mutex_unlock(&maps->lock);
    return found;
}

bool perf_maps_name_late(struct perf_maps *maps, const struct jit_record *record, uint64_t address,
                         char name[JIT_NAME_SIZE])
{
    uint64_t now = clock_now(), ts = maps->is_live ? now - MIN(now, NAMING_DELAY) : TIME_NEVER;
    pthread_mutex_lock(&maps->lock);
    struct perf_map *map = use_map(maps, record);
    bool found = map && refresh(maps, map, record, UINT64_MAX) && copy_name(map, address, ts, name);
    pthread_mutex_unlock(&maps->lock);
    return found;
}
