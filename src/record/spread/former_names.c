#include "record/spread/former_names.h"

#include "base/clock.h"

struct former_name {
    struct task task;
    struct place until;
    struct former_name *older;
};

bool former_names_add(struct former_names *names, const struct task *task, struct place place)
{
    struct former_name *name = arena_allocate(&names->arena, sizeof *name);
    if (!name)
        return false;
    *name = (struct former_name){*task, place, map_get(&names->by_tid, (uint32_t)task->tid)};
    return map_put(&names->by_tid, (uint32_t)task->tid, name);
}

void former_names_look_up(struct former_names *names, int32_t pid, int32_t tid, struct place place,
                          struct name_memo *memo)
{
    const struct known_task *known = map_get(&names->table->threads, (uint32_t)tid);
    const struct task *task = known ? &known->task : NULL;
    memo->until = (struct place){TIME_NEVER};
    for (const struct former_name *name = map_get(&names->by_tid, (uint32_t)tid);
         name && place_is_before(place, name->until); name = name->older) {
        task = &name->task;
        memo->until = name->until;
    }
    if (LIKELY(task && task->pid == pid)) {
        memo->task = *task;
        return;
    }
    pthread_mutex_lock(&names->lock);
    memo->task = task_table_find(&names->strangers, pid, tid)->task;
    pthread_mutex_unlock(&names->lock);
}

void former_names_end_round(struct former_names *names)
{
    if (names->by_tid.count) {
        map_clear(&names->by_tid);
        arena_reset(&names->arena);
    }
    MAP_FOR_EACH (entry, &names->strangers.threads) {
        const struct known_task *stranger = entry->value;
        const struct task *task = &stranger->task;
        const struct known_task *known = map_get(&names->table->threads, entry->key);
        if (!known || (known->exit_time && !stranger->exit_time && known->task.pid != task->pid))
            *task_table_put(names->table, task->pid, task->tid, task->comm) = *stranger;
    }
    task_table_deinit(&names->strangers);
}

void former_names_deinit(struct former_names *names)
{
    map_deinit(&names->by_tid);
    arena_deinit(&names->arena);
    task_table_deinit(&names->strangers);
}
