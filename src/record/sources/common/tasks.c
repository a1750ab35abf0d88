#include "record/sources/common/tasks.h"

#include <string.h>

#include "base/buffer.h"
#include "base/proc.h"

void task_table_deinit(struct task_table *table)
{
    map_deinit_and_free(&table->threads);
    map_deinit(&table->processes);
    table->latest = NULL;
}

static void replace(struct task_table *table, struct task *task, const struct task *fresh)
{
    if (table->observer.see && task->tid && memcmp(task, fresh, sizeof *task) != 0)
        table->observer.see(table->observer.context, task);
    *task = *fresh;
}

struct known_task *task_table_put(struct task_table *table, int32_t pid, int32_t tid,
                                  const char *comm)
{
    struct task fresh = {.pid = pid, .tid = tid};
    memcpy(fresh.comm, comm, strnlen(comm, COMM_SIZE - 1));
    struct known_task *known = map_get_or_allocate(&table->threads, (uint32_t)tid, sizeof *known);
    if (!known)
        known = &table->spare;
    replace(table, &known->task, &fresh);
    known->exit_time = 0;
    return known;
}

struct known_task *task_table_find_slowly(struct task_table *table, int32_t pid, int32_t tid)
{
    struct known_task *known = map_get(&table->threads, (uint32_t)tid);
    if (!known || known->task.pid != pid) {
        struct thread_status status = {0};
        bool exists = thread_read_status(pid, tid, &status);
        if (!exists && table->archive.look_up)
            table->archive.look_up(table->archive.context, pid, tid, status.comm);
        known = task_table_put(table, pid, tid, status.comm);
        known->exit_time = !exists;
    }
    return table->latest = known;
}

bool task_table_begin_process(struct task_table *table, int32_t pid)
{
    return !map_get(&table->processes, (uint32_t)pid) &&
           map_put(&table->processes, (uint32_t)pid, table);
}

bool task_table_end_process(struct task_table *table, int32_t pid)
{
    return map_remove(&table->processes, (uint32_t)pid) != NULL;
}

void task_table_forget_exited(struct task_table *table, uint64_t before)
{
    ARRAY(uint64_t) exited = {0};
    MAP_FOR_EACH (entry, &table->threads) {
        const struct known_task *known = entry->value;
        if (known->exit_time && known->exit_time < before && !ARRAY_PUSH(&exited, entry->key))
            break;
    }
    for (size_t i = 0; i < exited.count; i++)
        free(map_remove(&table->threads, exited.items[i]));
    free(exited.items);
    table->latest = NULL;
}

void task_table_reread(struct task_table *table, uint64_t now)
{
    MAP_FOR_EACH (entry, &table->threads) {
        struct known_task *known = entry->value;
        if (known->exit_time)
            continue;
        struct thread_status status = {0};
        if (!thread_read_status(known->task.pid, known->task.tid, &status) ||
            status.state == STATE_DEAD)
            known->exit_time = now;
        struct task fresh = known->task;
        memcpy(fresh.comm, status.comm, COMM_SIZE);
        replace(table, &known->task, &fresh);
    }
}

bool thread_read_status(int32_t pid, int32_t tid, struct thread_status *status)
{
    struct proc_stat stat;
    if (!proc_read_stat(pid, tid, &stat))
        return false;
    status->state = task_state_from_letter(stat.state);
    memcpy(status->comm, stat.name, COMM_SIZE);
    return true;
}

bool process_is_alive(int32_t pid)
{
    AUTO_CLOSEDIR DIR *threads = proc_open_threads(pid);
    struct thread_status status;
    for (int32_t tid; (tid = proc_next_id(threads));)
        if (thread_read_status(pid, tid, &status) && status.state != STATE_DEAD)
            return true;
    return false;
}
