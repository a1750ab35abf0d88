#include "record/sources/waits/owners.h"

#include <sys/stat.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/proc.h"

/* A wait is reported at its end, so a thread is remembered for at least this many later exits. */
#define EXITS_KEPT 4096
#define REREAD_PERIOD SECOND

struct thread_identity {
    int32_t pid;
    int32_t tid;
    int32_t own_id;
    uint64_t birth;         /* 0 if it was not seen */
    uint64_t exit;          /* TIME_NEVER while it lives */
    uint64_t pid_namespace; /* 0 for the recorder's */
};

static uint64_t own_key(int32_t pid, int32_t own_id)
{
    return (uint64_t)pid << 32 | (uint32_t)own_id;
}

static void forget(struct owner_table *table, int32_t tid)
{
    AUTO_FREE struct thread_identity *thread = map_remove(&table->by_tid, (uint32_t)tid);
    if (thread && map_get(&table->by_own_id, own_key(thread->pid, thread->own_id)) == thread)
        map_remove(&table->by_own_id, own_key(thread->pid, thread->own_id));
}

/* A process that has already gone is taken to have been in its parent's, unless it began one. */
static uint64_t find_namespace(const struct owner_table *table,
                               const struct thread_identity *thread, const struct task *parent)
{
    if (thread->own_id == thread->tid)
        return 0;
    const struct thread_identity *kin =
        parent ? map_get(&table->by_tid, (uint32_t)parent->tid) : NULL;
    if (kin && kin->pid == thread->pid)
        return kin->pid_namespace;
    char path[40];
    snprintf(path, sizeof path, "/proc/%d/ns/pid", thread->tid);
    struct stat status;
    if (stat(path, &status) == 0)
        return status.st_ino;
    return kin && kin->pid_namespace && thread->own_id != 1 ? kin->pid_namespace
                                                            : own_key(thread->pid, 0);
}

static void add(struct owner_table *table, int32_t pid, int32_t tid, int32_t own_id, uint64_t birth,
                const struct task *parent)
{
    forget(table, tid);
    struct thread_identity *thread =
        map_get_or_allocate(&table->by_tid, (uint32_t)tid, sizeof *thread);
    if (!thread)
        return;
    *thread = (struct thread_identity){pid, tid, own_id, birth, TIME_NEVER};
    thread->pid_namespace = find_namespace(table, thread, parent);
    map_put(&table->by_own_id, own_key(pid, own_id), thread);
}

void owner_table_add_process(struct owner_table *table, int32_t pid)
{
    AUTO_CLOSEDIR DIR *threads = proc_open_threads(pid);
    struct proc_status status;
    for (int32_t tid; (tid = proc_next_id(threads));) {
        const struct thread_identity *known = map_get(&table->by_tid, (uint32_t)tid);
        if ((!known || known->pid != pid) && proc_read_status(pid, tid, &status))
            add(table, pid, tid, status.own_id, 0, NULL);
    }
}

static void purge(struct owner_table *table, uint64_t now)
{
    ARRAY(int32_t) gone = {0};
    MAP_FOR_EACH (entry, &table->by_tid) {
        const struct thread_identity *thread = entry->value;
        if (thread->exit < table->purged_at && !ARRAY_PUSH(&gone, thread->tid))
            break;
    }
    for (size_t i = 0; i < gone.count; i++)
        forget(table, gone.items[i]);
    free(gone.items);
    table->purged_at = now;
    table->exits = 0;
}

void owner_table_follow(struct owner_table *table, const struct process_change *change)
{
    const struct task *task = change->task;
    struct thread_identity *thread = map_get(&table->by_tid, (uint32_t)task->tid);
    if (change->kind == PROCESS_ATTACHED) {
        owner_table_add_process(table, task->pid);
    } else if (change->kind == PROCESS_FORKED || change->kind == THREAD_CREATED) {
        add(table, task->pid, task->tid, change->own_tid, change->ts, change->parent);
    } else if (change->kind == PROCESS_EXECED && thread) {
        thread->exit = TIME_NEVER; /* another thread may have taken the leader's place */
    } else if (change->kind == THREAD_EXITED && thread) {
        thread->exit = change->ts;
        if (++table->exits == EXITS_KEPT)
            purge(table, change->ts);
    }
}

static bool lived_at(const struct thread_identity *thread, uint64_t time)
{
    return thread && thread->birth <= time && time <= thread->exit;
}

int32_t owner_table_find(struct owner_table *table, int32_t pid, int32_t own_id, uint64_t time)
{
    /* The record of its birth may have been lost. */
    if (!map_get(&table->by_own_id, own_key(pid, own_id)) && time >= table->next_reread) {
        table->next_reread = time + REREAD_PERIOD;
        owner_table_add_process(table, pid);
    }
    const struct thread_identity *thread = map_get(&table->by_own_id, own_key(pid, own_id));
    return lived_at(thread, time) ? thread->tid : 0;
}

int32_t owner_table_find_near(const struct owner_table *table, int32_t neighbour, int32_t own_id,
                              uint64_t time)
{
    const struct thread_identity *near = map_get(&table->by_tid, (uint32_t)neighbour);
    if (!near)
        return 0;
    if (!near->pid_namespace) {
        const struct thread_identity *thread = map_get(&table->by_tid, (uint32_t)own_id);
        struct proc_stat untraced;
        bool has_lived =
            thread ? lived_at(thread, time) : proc_read_stat(own_id, own_id, &untraced);
        return has_lived ? own_id : 0;
    }
    MAP_FOR_EACH (entry, &table->by_tid) {
        const struct thread_identity *thread = entry->value;
        if (thread->own_id == own_id && lived_at(thread, time) &&
            thread->pid_namespace == near->pid_namespace)
            return thread->tid;
    }
    return 0;
}

void owner_table_deinit(struct owner_table *table)
{
    map_deinit(&table->by_own_id);
    map_deinit_and_free(&table->by_tid);
}
