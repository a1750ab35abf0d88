#include "analysis/why/locks.h"

#include "base/clock.h"
#include "binary/data_names.h"
#include "binary/debug_file.h"
#include "model/fields.h"

#define SYSTEM_DEBUG_DIR "/usr/lib/debug"

/* A ring's state dump may come after the moment in question, so `from` is when it may have begun.
 */
struct loaded {
    uint64_t from, until;
    uint64_t base, size;
    const char *path;
    struct build_id id;
};

struct lock_process {
    uint64_t image_start; /* the latest exec or fork */
    ARRAY(struct loaded) binaries;
};

bool lock_names_want(const struct event_type *type)
{
    static const char *const names[] = {"statedump:bin_info", "statedump:build_id",
                                        "lib:load",           "lib:unload",
                                        "sched_process_exec", "sched_process_exit"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(type->name, names[i]) == 0)
            return true;
    return false;
}

static struct loaded *find_current(struct lock_process *process, uint64_t base)
{
    for (size_t i = process->binaries.count; i-- > 0;)
        if (process->binaries.items[i].base == base &&
            process->binaries.items[i].until == TIME_NEVER)
            return &process->binaries.items[i];
    return NULL;
}

static void end_image(struct lock_process *process, uint64_t ts)
{
    process->image_start = ts;
    for (size_t i = 0; i < process->binaries.count; i++)
        process->binaries.items[i].until = MIN(process->binaries.items[i].until, ts);
}

static bool add_binary(struct lock_names *locks, struct lock_process *process,
                       const struct event *event, uint64_t base)
{
    const struct value *path = value_at(event, string_field(event->type, "path"));
    bool is_load = event->type->name[0] == 'l';
    if (!path || find_current(process, base))
        return true;
    struct loaded loaded = {is_load ? event->ts : process->image_start, TIME_NEVER, base,
                            event_integer(event, "memsz", 0),
                            arena_copy(&locks->arena, path->data, path->length)};
    return loaded.path && ARRAY_PUSH(&process->binaries, loaded);
}

bool lock_names_add(struct lock_names *locks, const struct event *event)
{
    const struct task *task = event->task;
    if (!task)
        return true;
    struct lock_process *process =
        map_get_or_allocate(&locks->processes, (uint32_t)task->pid, sizeof *process);
    if (!process)
        return false;
    const char *name = event->type->name;
    if (strncmp(name, "sched_", strlen("sched_")) == 0) {
        if (task->pid == task->tid)
            end_image(process, event->ts);
        return true;
    }
    uint64_t base = event_integer(event, "baddr", 0);
    bool is_unload = strcmp(name, "lib:unload") == 0;
    if (!is_unload && !add_binary(locks, process, event, base))
        return false;
    struct loaded *loaded = find_current(process, base);
    int field = event_type_field(event->type, "build_id");
    const struct value *id = value_at(event, field);
    if (loaded && is_unload)
        loaded->until = event->ts;
    if (loaded && id && event->type->fields[field].kind == KIND_BYTES && id->length <= BUILD_ID_MAX)
        memcpy(loaded->id.bytes, id->data, loaded->id.size = (uint8_t)id->length);
    return true;
}

static const char *look_up(struct lock_names *locks, const struct loaded *loaded, uint64_t offset)
{
    enum {
        PLACES = 4
    };
    char paths[PLACES][PATH_MAX] = {0};
    snprintf(paths[0], PATH_MAX, "%s", loaded->path);
    build_id_path(paths[1], SYSTEM_DEBUG_DIR, &loaded->id);
    if (locks->debug_dir) {
        build_id_path(paths[2], locks->debug_dir, &loaded->id);
        snprintf(paths[3], PATH_MAX, "%s/%s", locks->debug_dir, basename(loaded->path));
    }
    for (size_t i = 0; i < PLACES; i++) {
        CLEANUP(elf_file_deinit) struct elf_file elf = {0};
        const char *name = *paths[i] && elf_file_open_matching(&elf, -1, paths[i], &loaded->id)
                               ? elf_name_data(&elf, offset, &locks->arena)
                               : NULL;
        if (name)
            return name;
    }
    return NULL;
}

const char *lock_names_find(struct lock_names *locks, int32_t pid, uint64_t ts, uint64_t address)
{
    const struct lock_process *process = map_get(&locks->processes, (uint32_t)pid);
    for (size_t i = 0; process && i < process->binaries.count; i++) {
        const struct loaded *loaded = &process->binaries.items[i];
        uint64_t offset = address - loaded->base;
        if (offset >= loaded->size || ts < loaded->from || ts > loaded->until || !loaded->id.size)
            continue;
        uint64_t key;
        memcpy(&key, loaded->id.bytes, sizeof key);
        const char *name = map_get(&locks->names, key + offset);
        if (!name) {
            name = look_up(locks, loaded, offset) ?: "";
            map_put(&locks->names, key + offset, (void *)name);
        }
        return *name ? name : NULL;
    }
    return NULL;
}

void lock_names_deinit(struct lock_names *locks)
{
    MAP_FOR_EACH (entry, &locks->processes)
        free(((struct lock_process *)entry->value)->binaries.items);
    map_deinit_and_free(&locks->processes);
    map_deinit(&locks->names);
    arena_deinit(&locks->arena);
}
