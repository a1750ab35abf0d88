#include "output/export/spaces.h"

#include "model/fields.h"

enum {
    SPACES_SIZE_MAX = 64 << 20,
    /* A process may outlive its first thread, so its space stays until this many more have ended.
     */
    EXITS_REMEMBERED = 256,
};

enum space_change space_change_of(const struct event_type *type)
{
    static const struct {
        const char *name;
        enum space_change change;
    } changes[] = {
        {"statedump:start", SPACE_DUMP_START}, {"statedump:end", SPACE_DUMP_END},
        {"statedump:bin_info", SPACE_LOAD},    {"lib:load", SPACE_LOAD},
        {"statedump:build_id", SPACE_DETAIL},  {"statedump:debug_link", SPACE_DETAIL},
        {"lib:unload", SPACE_UNLOAD},          {"sched_process_exit", SPACE_EXIT},
    };
    for (size_t i = 0; i < COUNT_OF(changes); i++)
        if (strcmp(type->name, changes[i].name) == 0)
            return type_attribute(type, "annotation") ? SPACE_UNCHANGED : changes[i].change;
    return SPACE_UNCHANGED;
}

static bool has_data(const struct event *event, uint32_t field)
{
    uint8_t kind = event->type->fields[field].kind;
    return (kind == KIND_STRING || kind == KIND_BYTES) && value_exists(&event->values[field]);
}

struct kept_event *keep_event(const struct event *event)
{
    uint32_t count = event->type->field_count;
    size_t size = sizeof(struct kept_event) + count * sizeof(struct value);
    for (uint32_t i = 0; i < count; i++) {
        if (event->type->fields[i].kind >= KIND_STRUCT)
            return NULL;
        size += has_data(event, i) ? event->values[i].length + 1 : 0;
    }
    struct kept_event *kept = calloc(1, size);
    if (!kept)
        return NULL;
    kept->size = size;
    kept->event = (struct event){event->ts, event->type, kept->values, .cpu = event->cpu};
    if (event->task) {
        kept->task = *event->task;
        kept->event.task = &kept->task;
    }
    char *data = (char *)(kept->values + count);
    for (uint32_t i = 0; i < count; i++) {
        kept->values[i] = event->values[i];
        if (!has_data(event, i))
            continue;
        if (event->values[i].length)
            memcpy(data, event->values[i].data, event->values[i].length);
        kept->values[i].data = data;
        data += event->values[i].length + 1;
    }
    return kept;
}

/* Forgets the binary at the base, or with NULL them all. */
static void unload(struct address_spaces *spaces, struct address_space *space, const uint64_t *base)
{
    size_t left = 0;
    for (size_t i = 0; i < space->events.count; i++) {
        struct kept_event *kept = space->events.items[i];
        if (base && kept->base != *base) {
            space->events.items[left++] = kept;
            continue;
        }
        spaces->size -= kept->size;
        free(kept);
    }
    space->events.count = left;
}

static void destroy_space(struct address_spaces *spaces, struct address_space *space)
{
    unload(spaces, space, NULL);
    spaces->size -= sizeof *space;
    free(space->events.items);
    free(space);
}

static void forget_the_long_gone(struct address_spaces *spaces)
{
    int32_t gone[2 * EXITS_REMEMBERED];
    size_t count = 0;
    MAP_FOR_EACH (entry, &spaces->by_pid) {
        const struct address_space *space = entry->value;
        if (space->exit && space->exit + EXITS_REMEMBERED <= spaces->exits &&
            count < COUNT_OF(gone))
            gone[count++] = space->task.pid;
    }
    while (count)
        destroy_space(spaces, map_remove(&spaces->by_pid, (uint32_t)gone[--count]));
}

static bool is_loaded(const struct address_space *space, uint64_t base)
{
    for (size_t i = 0; i < space->events.count; i++)
        if (space->events.items[i]->base == base)
            return true;
    return false;
}

static bool change_binary(struct address_spaces *spaces, struct address_space *space,
                          enum space_change change, const struct event *event)
{
    const struct value *base = value_at(event, integer_field(event->type, "baddr"));
    if (!base || (change != SPACE_LOAD && !is_loaded(space, base->u)))
        return false;
    if (change != SPACE_DETAIL)
        unload(spaces, space, &base->u);
    if (change == SPACE_UNLOAD)
        return true;
    if (change == SPACE_LOAD &&
        (!event_integer(event, "memsz", 0) || !value_at(event, string_field(event->type, "path"))))
        return false;
    AUTO_FREE struct kept_event *kept = spaces->size < SPACES_SIZE_MAX ? keep_event(event) : NULL;
    if (!kept || !ARRAY_PUSH(&space->events, kept))
        return false;
    kept->base = base->u;
    spaces->size += TAKE(kept)->size;
    return true;
}

bool spaces_add(struct address_spaces *spaces, enum space_change change, const struct event *event)
{
    if (!event->task)
        return false;
    struct address_space *space = map_get(&spaces->by_pid, (uint32_t)event->task->pid);
    if (change == SPACE_EXIT) {
        if (!space || event->task->pid != event->task->tid)
            return true;
        space->exit = ++spaces->exits;
        if (spaces->exits % EXITS_REMEMBERED == 0)
            forget_the_long_gone(spaces);
        return true;
    }
    if (!space && spaces->size < SPACES_SIZE_MAX) {
        space = map_get_or_allocate(&spaces->by_pid, (uint32_t)event->task->pid, sizeof *space);
        spaces->size += space ? sizeof *space : 0;
    }
    if (!space)
        return false;
    space->task = *event->task;
    space->version = ++spaces->versions;
    space->exit = 0;
    if (change == SPACE_DUMP_START) {
        space->start_type = event->type->field_count ? NULL : event->type;
        unload(spaces, space, NULL);
    } else if (change == SPACE_DUMP_END) {
        space->end_type = event->type->field_count ? NULL : event->type;
    } else {
        return change_binary(spaces, space, change, event);
    }
    return true;
}

void spaces_deinit(struct address_spaces *spaces)
{
    MAP_FOR_EACH (entry, &spaces->by_pid)
        destroy_space(spaces, entry->value);
    map_deinit(&spaces->by_pid);
}
