#include "output/export/carry.h"

#include <xxhash.h>

#include "model/fields.h"
#include "model/own_types.h"
#include "model/task_state.h"

enum {
    LEVELS_MAX = 1 << 16,
};

struct carried_thread {
    struct task task;
    struct value state;
};

struct carried_type carried_type_describe(const struct event_type *type)
{
    const char *kind = type_attribute(type, "kind");
    return (struct carried_type){
        thread_event_type_describe(type),
        space_change_of(type),
        kind && strcmp(kind, "absolute") == 0 && strcmp(type->name, "counter") == 0,
        string_field(type, "name"),
    };
}

static struct carried_thread *find(const struct carry *carry, const struct value *tid)
{
    return tid ? map_get(&carry->threads, (uint32_t)tid->i) : NULL;
}

static bool start(struct carry *carry, struct task task)
{
    struct carried_thread *thread =
        map_get_or_allocate(&carry->threads, (uint32_t)task.tid, sizeof *thread);
    if (thread)
        *thread = (struct carried_thread){task, value_missing(VALUE_UNKNOWN)};
    return thread != NULL;
}

static void name_task(struct task *task, const struct value *comm)
{
    if (!comm || !comm->length)
        return;
    memset(task->comm, 0, COMM_SIZE);
    memcpy(task->comm, comm->data, MIN(comm->length, COMM_SIZE - 1));
}

/* A state is known only from switches, without which it would be that of long ago. */
static bool follow_threads(struct carry *carry, const struct thread_event_type *type,
                           const struct event *event)
{
    const struct value *tid = value_at(event, type->tid);
    const struct value *detail = value_at(event, type->detail);
    struct carried_thread *other = find(carry, tid);
    if (other && (type->change == CHANGE_SWITCH || type->change == CHANGE_WAKE))
        other->state = value_signed(STATE_RUNNABLE);
    if (other && type->change == CHANGE_RENAME)
        name_task(&other->task, value_at(event, type->comm));
    if (type->change == CHANGE_FORK && tid) {
        struct task child = {detail ? (int32_t)detail->i : -1, (int32_t)tid->i};
        name_task(&child, value_at(event, type->comm));
        return start(carry, child);
    }
    if (!event->task)
        return true;
    struct carried_thread *own = map_get(&carry->threads, (uint32_t)event->task->tid);
    if (own && type->change == CHANGE_SWITCH)
        own->state = detail ? *detail : value_missing(VALUE_UNKNOWN);
    if (type->change == CHANGE_EXIT)
        free(map_remove(&carry->threads, (uint32_t)event->task->tid));
    if (type->change == CHANGE_EXEC && tid)
        free(map_remove(&carry->threads, (uint32_t)tid->i));
    if (type->change != CHANGE_EXEC && type->change != CHANGE_ATTACH)
        return true;
    if (!start(carry, *event->task))
        return false;
    if (detail && carry->has_switches)
        find(carry, &(struct value){.i = event->task->tid})->state = *detail;
    return true;
}

static bool keep_level(struct carry *carry, const struct value *name, const struct event *event)
{
    uint64_t place = (uint64_t)event->cpu << 32 | (uint32_t)(event->task ? event->task->pid : -1);
    uint64_t key = XXH3_64bits_withSeed(name->data, name->length, place);
    free(map_remove(&carry->levels, key));
    struct kept_event *kept = carry->levels.count < LEVELS_MAX ? keep_event(event) : NULL;
    if (!kept || map_put(&carry->levels, key, kept))
        return true;
    free(kept);
    return false;
}

bool carry_add(struct carry *carry, const struct carried_type *type, const struct event *event)
{
    if (type->space != SPACE_UNCHANGED)
        spaces_add(&carry->spaces, type->space, event);
    if (type->is_level && value_at(event, type->name))
        return keep_level(carry, value_at(event, type->name), event);
    return type->thread.change == CHANGE_NONE || follow_threads(carry, &type->thread, event);
}

void carry_lose(struct carry *carry)
{
    MAP_FOR_EACH (entry, &carry->threads)
        ((struct carried_thread *)entry->value)->state = value_missing(VALUE_UNKNOWN);
}

static struct error *replay(struct event event, uint64_t ts, struct event_sink sink)
{
    event.ts = ts;
    return event.type ? sink.add(sink.context, &event) : NULL;
}

static struct error *replay_space(const struct space *space, uint64_t ts, struct event_sink sink)
{
    struct event mark = {.type = space->start_type, .task = &space->task, .cpu = CPU_UNKNOWN};
    TRY(replay(mark, ts, sink));
    for (size_t i = 0; i < space->events.count; i++) {
        struct event event = space->events.items[i]->event;
        event.cpu = CPU_UNKNOWN;
        TRY(replay(event, ts, sink));
    }
    mark.type = space->end_type;
    return replay(mark, ts, sink);
}

static struct error *replay_living(const struct carry *carry, struct map *living, uint64_t ts,
                                   struct event_sink sink)
{
    MAP_FOR_EACH (entry, &carry->threads) {
        struct carried_thread *thread = entry->value;
        struct event attach = {ts, &own_types[OWN_ATTACH], &thread->state, &thread->task,
                               .cpu = CPU_UNKNOWN};
        TRY(sink.add(sink.context, &attach));
        if (!map_put(living, (uint32_t)thread->task.pid, thread))
            return error_no_memory();
    }
    MAP_FOR_EACH (entry, &carry->spaces.by_pid)
        if (!((struct space *)entry->value)->exit || map_get(living, entry->key))
            TRY(replay_space(entry->value, ts, sink));
    MAP_FOR_EACH (entry, &carry->levels) {
        const struct event *level = &((struct kept_event *)entry->value)->event;
        if (!level->task || !living->count || map_get(living, (uint32_t)level->task->pid))
            TRY(replay(*level, ts, sink));
    }
    return NULL;
}

struct error *carry_replay(const struct carry *carry, uint64_t ts, struct event_sink sink)
{
    CLEANUP(map_deinit) struct map living = {0};
    return replay_living(carry, &living, ts, sink);
}

void carry_deinit(struct carry *carry)
{
    map_deinit_and_free(&carry->threads);
    map_deinit_and_free(&carry->levels);
    spaces_deinit(&carry->spaces);
}
