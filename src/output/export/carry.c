#include "output/export/carry.h"

#include <xxhash.h>

#include "model/own_types.h"

enum {
    LEVELS_MAX = 1 << 16,
};

void carry_add_reading(struct carried_state *carry, const struct counter_reading *reading)
{
    const struct event *event = reading->event;
    if (reading->type->meaning.is_delta || reading->type->meaning.text < 0)
        return;
    uint64_t place = (uint64_t)event->cpu << 32 | (uint32_t)(event->task ? event->task->pid : -1);
    uint64_t key = XXH3_64bits_withSeed(reading->name.data, reading->name.length, place);
    free(map_remove(&carry->levels, key));
    struct kept_event *kept = carry->levels.count < LEVELS_MAX ? keep_event(event) : NULL;
    if (kept && !map_put(&carry->levels, key, kept))
        free(kept);
}

static struct value state_of(const struct replay *replay, const struct replay_thread *thread)
{
    if (!replay->has_switches || (thread->state == THREAD_UNKNOWN && !thread->is_undecided))
        return value_missing(VALUE_UNKNOWN);
    return value_signed(thread->state == THREAD_BLOCKED ? thread->sleep : STATE_RUNNABLE);
}

static struct error *restate(struct event event, uint64_t ts, struct event_sink sink)
{
    event.ts = ts;
    return event.type ? sink.add(sink.context, &event) : NULL;
}

static struct error *restate_space(const struct address_space *space, uint64_t ts,
                                   struct event_sink sink)
{
    struct event mark = {.type = space->start_type, .task = &space->task, .cpu = CPU_UNKNOWN};
    TRY(restate(mark, ts, sink));
    for (size_t i = 0; i < space->events.count; i++) {
        struct event event = space->events.items[i]->event;
        event.cpu = CPU_UNKNOWN;
        TRY(restate(event, ts, sink));
    }
    mark.type = space->end_type;
    return restate(mark, ts, sink);
}

static struct error *restate_living(const struct carried_state *carry, const struct replay *replay,
                                    struct map *living, uint64_t ts, struct event_sink sink)
{
    MAP_FOR_EACH (entry, &replay->threads) {
        struct replay_thread *thread = entry->value;
        if (!thread->is_traced || thread->has_exited || thread->is_dead || thread->task.tid <= 0)
            continue;
        const struct buffer *command = thread->process ? &thread->process->command : NULL;
        bool has_command = command && command->size && !map_get(living, (uint32_t)thread->task.pid);
        struct value values[] = {state_of(replay, thread),
                                 has_command ? value_bytes(command->data, command->size)
                                             : value_missing(VALUE_ABSENT)};
        struct event attach = {ts, &attach_with_command_type, values, &thread->task,
                               .cpu = CPU_UNKNOWN};
        TRY(sink.add(sink.context, &attach));
        if (!map_put(living, (uint32_t)thread->task.pid, thread))
            return error_no_memory();
    }
    MAP_FOR_EACH (entry, &carry->spaces.by_pid)
        if (!((struct address_space *)entry->value)->exit || map_get(living, entry->key))
            TRY(restate_space(entry->value, ts, sink));
    MAP_FOR_EACH (entry, &carry->levels) {
        const struct event *level = &((struct kept_event *)entry->value)->event;
        if (!level->task || !living->count || map_get(living, (uint32_t)level->task->pid))
            TRY(restate(*level, ts, sink));
    }
    return NULL;
}

struct error *carry_restate(const struct carried_state *carry, const struct replay *replay,
                            uint64_t ts, struct event_sink sink)
{
    CLEANUP(map_deinit) struct map living = {0};
    return restate_living(carry, replay, &living, ts, sink);
}

void carry_deinit(struct carried_state *carry)
{
    map_deinit_and_free(&carry->levels);
    spaces_deinit(&carry->spaces);
}
