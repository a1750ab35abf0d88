#include "record/sources/app/threads.h"

#include <errno.h>
#include <signal.h>
#include <sys/stat.h>

#include "base/proc.h"
#include "record/sources/common/tasks.h"

void thread_ids_init(struct thread_ids *ids, struct session *session)
{
    struct stat name_space = {0};
    stat("/proc/self/ns/pid", &name_space);
    *ids = (struct thread_ids){session, name_space.st_ino};
}

void thread_ids_deinit(struct thread_ids *ids)
{
    map_deinit(&ids->by_own_id);
    map_deinit(&ids->by_id);
}

static uint64_t key_of(int32_t pid, int32_t tid)
{
    return (uint64_t)(uint32_t)pid << 32 | (uint32_t)tid;
}

static void remember(struct thread_ids *ids, int32_t pid, int32_t tid, int32_t own_tid)
{
    if (own_tid > 0 && map_put(&ids->by_id, key_of(pid, tid), (void *)(intptr_t)own_tid))
        map_put(&ids->by_own_id, key_of(pid, own_tid), (void *)(intptr_t)tid);
}

void thread_ids_follow(struct thread_ids *ids, const struct process_change *change)
{
    int32_t pid = change->task->pid, tid = change->task->tid;
    if (change->kind == THREAD_CREATED && change->own_tid != tid)
        remember(ids, pid, tid, change->own_tid);
    if (change->kind == THREAD_EXITED)
        map_remove(&ids->by_own_id,
                   key_of(pid, (int32_t)(intptr_t)map_remove(&ids->by_id, key_of(pid, tid))));
}

static int32_t translate(struct thread_ids *ids, int32_t pid, int32_t own_tid)
{
    int32_t known = (int32_t)(intptr_t)map_get(&ids->by_own_id, key_of(pid, own_tid));
    if (known)
        return known;
    /* Only reports of exits can keep what is remembered true. */
    bool remembers = session_follows_processes(ids->session);
    AUTO_CLOSEDIR DIR *threads = proc_open_threads(pid);
    for (int32_t tid; (tid = proc_next_id(threads));) {
        if (map_get(&ids->by_id, key_of(pid, tid)))
            continue;
        struct proc_status status;
        int32_t found = proc_read_status(pid, tid, &status) ? status.own_id : 0;
        if (remembers)
            remember(ids, pid, tid, found);
        if (found == own_tid)
            return tid;
    }
    return TID_UNKNOWN;
}

static const struct known_task *look_up(const struct thread_ids *ids, int32_t tid)
{
    if (!session_follows_processes(ids->session))
        return NULL;
    return map_get(&session_tasks(ids->session)->threads, (uint32_t)tid);
}

static bool is_of_another_process(const struct thread_ids *ids, int32_t pid, int32_t tid)
{
    const struct known_task *known = look_up(ids, tid);
    if (known && (known->task.pid == pid || !known->exit_time))
        return known->task.pid != pid;
    if (tgkill(pid, tid, 0) == 0 || errno == EPERM)
        return false;
    return kill(tid, 0) == 0 || errno == EPERM;
}

struct task thread_ids_resolve(struct thread_ids *ids, int32_t pid, const struct app_hello *hello,
                               const struct app_thread *claim)
{
    struct task task = {pid, claim->tid};
    memcpy(task.comm, claim->name, strnlen(claim->name, COMM_SIZE - 1));
    bool is_apart =
        hello->pid_namespace ? hello->pid_namespace != ids->pid_namespace : hello->pid != pid;
    if (claim->tid == hello->pid)
        task.tid = pid;
    else if (claim->tid > 0 && is_apart)
        task.tid = translate(ids, pid, claim->tid);
    else if (claim->tid <= 0 || is_of_another_process(ids, pid, claim->tid))
        task.tid = TID_UNKNOWN;
    return task;
}

const struct task *thread_ids_current(const struct thread_ids *ids, const struct task *task)
{
    const struct known_task *known = look_up(ids, task->tid);
    return known && known->task.pid == task->pid && known->task.comm[0] ? &known->task : task;
}
