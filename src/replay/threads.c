/*
 * Which thread an id stands for. The kernel reuses ids, and a thread that calls exec takes over its
 * leader's, so an id is only a way to find the thread that has it now.
 *
 * A thread has a few events after its exit, so the latest that have exited are kept. Untraced
 * neighbours come and go without a word, so they are swept out when there are many.
 */
#include "replay/engine.h"

enum {
    EXITS_KEPT = 1024,
    SWEEP_LEAST = 1 << 16,
};

struct recent_exits {
    struct replay_thread *threads[EXITS_KEPT];
    size_t count;
};

/* Merged traces come with their ids set apart only if they are in native shapes. */
static uint64_t key_of(const struct host *host, int32_t id)
{
    if (LIKELY(!host))
        return (uint32_t)id;
    return (uint32_t)host_local_id(host, id) + (uint64_t)host->index * HOST_ID_STRIDE;
}

struct replay_thread *replay_find_thread(const struct replay *replay, const struct host *host,
                                         int32_t tid)
{
    return map_get(&replay->threads, key_of(host, tid));
}

static void leave_process(struct replay *replay, struct replay_thread *thread)
{
    struct replay_process *process = TAKE(thread->process);
    if (!process)
        return;
    process->living_threads -= !thread->has_exited;
    if (--process->threads)
        return;
    TELL(replay, process_end, process);
    if (map_get(&replay->processes, process->key) == process)
        map_remove(&replay->processes, process->key);
    buffer_deinit(&process->command);
    free(process);
}

static void join_process(struct replay *replay, struct replay_thread *thread)
{
    const struct task *task = &thread->task;
    if (task->pid <= 0)
        return;
    struct replay_process *process =
        map_get_or_allocate(&replay->processes, key_of(task->host, task->pid), sizeof *process);
    if (!replay_require(replay, process))
        return;
    if (!process->threads++)
        *process = (struct replay_process){task->pid, .host = task->host,
                                           .key = key_of(task->host, task->pid), .threads = 1};
    process->living_threads += !thread->has_exited;
    process->end = TIME_NEVER;
    thread->process = process;
}

struct replay_thread *thread_hold(struct replay_thread *thread)
{
    if (thread)
        thread->holders++;
    return thread;
}

void thread_release(struct replay *replay, struct replay_thread *thread)
{
    if (!thread || --thread->holders)
        return;
    TELL(replay, thread_end, thread);
    leave_process(replay, thread);
    buffer_deinit(&thread->call.file);
    buffer_deinit(&thread->call.memo.text);
    arena_deinit(&thread->call.arena);
    free(thread);
}

/* Frees its id, if it still has that. */
static void retire(struct replay *replay, struct replay_thread *thread)
{
    if (!thread || map_get(&replay->threads, thread->key) != thread)
        return;
    wakeups_settle(replay, thread, NULL);
    open_call_abandon(replay, thread, EXTENT_NO_END, replay->now);
    thread->is_dead = true;
    map_remove(&replay->threads, thread->key);
    replay->latest_thread = NULL;
    if (replay->step.thread == thread)
        replay->step.thread = NULL;
    thread_release(replay, thread);
}

void threads_begin_tracing(struct replay *replay, struct replay_thread *thread)
{
    thread->is_traced = true;
    thread->since = replay->now;
    thread->is_lost = !is_trusted(replay, thread);
    join_process(replay, thread);
    TELL(replay, thread_begin, thread);
}

/* A thread that had the same id has ended, perhaps unseen. */
static struct replay_thread *start(struct replay *replay, struct task task)
{
    uint64_t key = key_of(task.host, task.tid);
    retire(replay, map_get(&replay->threads, key));
    struct replay_thread *thread = malloc(sizeof *thread);
    if (!replay_require(replay, thread && map_put(&replay->threads, key, thread))) {
        free(thread);
        return NULL;
    }
    replay->needs_care |= replay->threads.count > replay->sweep_at;
    *thread = (struct replay_thread){.task = task,
                                     .state = THREAD_UNKNOWN,
                                     .cpu = CPU_UNKNOWN,
                                     .sleep = SLEEP_UNKNOWN,
                                     .key = key,
                                     .holders = 1,
                                     .absence = {TIME_NEVER, TIME_NEVER}};
    return thread;
}

struct replay_thread *threads_renew(struct replay *replay, struct replay_thread *thread)
{
    return start(replay, thread->task);
}

struct replay_thread *threads_find_actor(struct replay *replay, const struct event *event)
{
    const struct task *task = event->task;
    uint64_t key = key_of(task->host, task->tid);
    struct replay_thread *thread = replay->latest_thread;
    if (!thread || thread->key != key)
        thread = map_get(&replay->threads, key) ?: start(replay, *task);
    if (UNLIKELY(!(replay->latest_thread = thread)))
        return NULL;
    if (LIKELY(task->comm[0]))
        memcpy(thread->task.comm, task->comm, COMM_SIZE);
    /* Another tool's trace may tell a thread's process only now. */
    if (UNLIKELY(thread->task.pid != task->pid) && task->pid > 0) {
        leave_process(replay, thread);
        thread->task.pid = task->pid;
        if (thread->is_traced)
            join_process(replay, thread);
    }
    return thread;
}

struct task threads_object_task(const struct replay_step *step)
{
    const struct event_meaning *meaning = &step->type->meaning;
    const struct value *comm = value_at(step->event, meaning->comm);
    struct task task = {-1, (int32_t)step_number(step, meaning->tid, -1),
                        .host = step->event->host};
    if (comm && comm->length)
        memcpy(task.comm, comm->data, MIN(comm->length, COMM_SIZE - 1U));
    return task;
}

struct replay_thread *threads_object(struct replay *replay, const struct replay_step *step)
{
    int32_t tid = (int32_t)step_number(step, step->type->meaning.tid, 0);
    if (tid <= 0)
        return NULL;
    return replay_find_thread(replay, step->event->host, tid)
               ?: start(replay, threads_object_task(step));
}

static void take_command(struct replay *replay, const struct replay_step *step)
{
    const struct value *command = value_at(step->event, step->type->meaning.text);
    struct replay_process *process = step->thread ? step->thread->process : NULL;
    if (!process || (!command && step->type->meaning.role == ROLE_ATTACH))
        return;
    process->command.size = 0;
    if (command)
        buffer_append(&process->command, command->data, command->length);
    replay_require(replay, !process->command.failed);
}

/* A ring's snapshot and a rotated file say again which threads there are. */
void threads_attach(struct replay *replay, struct replay_step *step)
{
    if (step->thread && step->thread->has_exited)
        step->thread = start(replay, *step->event->task);
    if (step->thread && !step->thread->is_traced) {
        threads_begin_tracing(replay, step->thread);
        states_attach(replay, step->thread,
                      step_number(step, step->type->meaning.state, SLEEP_UNKNOWN));
    }
    take_command(replay, step);
}

static void inherit(struct replay *replay, struct replay_process *child,
                    const struct replay_process *parent)
{
    child->start = replay->now;
    if (!parent)
        return;
    child->parent_pid = parent->pid;
    buffer_append(&child->command, parent->command.data, parent->command.size);
}

void threads_fork(struct replay *replay, struct replay_step *step)
{
    struct task task = threads_object_task(step);
    if (task.tid <= 0)
        return;
    task.pid = (int32_t)step_number(step, step->type->meaning.pid, task.tid);
    if (!task.comm[0] && step->thread)
        memcpy(task.comm, step->thread->task.comm, COMM_SIZE);
    if (task.pid == task.tid) /* an earlier process of that id may still be remembered */
        map_remove(&replay->processes, key_of(task.host, task.pid));
    struct replay_thread *child = step->object = start(replay, task);
    if (!child)
        return;
    child->birth = replay->now;
    threads_begin_tracing(replay, child);
    if (task.pid == task.tid && child->process)
        inherit(replay, child->process, step->thread ? step->thread->process : NULL);
    states_create(replay, child);
    TELL(replay, wakeup,
         &(struct wakeup){child, step->thread, replay->now, WOKEN_AT_BIRTH,
                          step_stack(replay, step)});
}

/* Exec has ended all other threads, so the one that is left called it. */
static struct replay_thread *find_survivor(const struct replay *replay,
                                           struct replay_thread *leader)
{
    if (!leader->has_exited)
        return leader;
    MAP_FOR_EACH (entry, &replay->threads) {
        struct replay_thread *thread = entry->value;
        if (thread->process && thread->process == leader->process && !thread->has_exited)
            return thread;
    }
    return NULL;
}

void threads_exec(struct replay *replay, struct replay_step *step)
{
    struct replay_thread *leader = step->thread;
    if (!leader)
        return;
    int32_t old_tid = (int32_t)step_number(step, step->type->meaning.tid, -1);
    struct replay_thread *thread = old_tid > 0
                                       ? replay_find_thread(replay, step->event->host, old_tid)
                                       : find_survivor(replay, leader);
    if (!thread || thread->has_exited) {
        thread = start(replay, *step->event->task);
    } else if (thread != leader) {
        uint64_t key = leader->key;
        thread->task = leader->task;
        retire(replay, leader);
        map_remove(&replay->threads, thread->key);
        thread->key = key;
        map_put(&replay->threads, key, thread); /* there is room, as two have just left */
    }
    step->thread = thread;
    saw_running(replay, step);
    take_command(replay, step);
}

void threads_exit(struct replay *replay, struct replay_step *step)
{
    struct replay_thread *thread = step->thread;
    if (!thread || thread->has_exited)
        return;
    saw_running(replay, step);
    states_finish(replay, thread, 0);
    open_call_abandon(replay, thread, EXTENT_UNFINISHED, replay->now);
    thread->has_exited = true;
    if (thread->process && !--thread->process->living_threads)
        thread->process->end = replay->now;
    if (!replay->exits &&
        !replay_require(replay, (replay->exits = calloc(1, sizeof *replay->exits))))
        return;
    struct replay_thread **slot = &replay->exits->threads[replay->exits->count++ % EXITS_KEPT];
    retire(replay, *slot);
    thread_release(replay, *slot);
    *slot = thread_hold(thread);
}

void threads_rename(struct replay *replay, struct replay_step *step)
{
    struct task renamed = threads_object_task(step);
    step->object = replay_find_thread(replay, renamed.host, renamed.tid);
    if (step->object && renamed.comm[0])
        memcpy(step->object->task.comm, renamed.comm, COMM_SIZE);
}

/* A map must not change while it is gone through, so this goes through a copy. */
static void retire_all(struct replay *replay, bool spares_traced)
{
    struct map all = replay->threads;
    all.entries = malloc(all.capacity * sizeof *all.entries + 1);
    if (!replay_require(replay, all.entries))
        return;
    if (all.capacity)
        memcpy(all.entries, replay->threads.entries, all.capacity * sizeof *all.entries);
    MAP_FOR_EACH (entry, &all) {
        struct replay_thread *thread = entry->value;
        if (!spares_traced || !thread->is_traced)
            retire(replay, thread);
    }
    map_deinit(&all);
}

void threads_sweep(struct replay *replay)
{
    if (replay->sweep_at)
        retire_all(replay, true);
    replay->sweep_at = MAX((size_t)SWEEP_LEAST, 2 * replay->threads.count);
}

void threads_forget_all(struct replay *replay)
{
    retire_all(replay, false);
    for (size_t i = 0; replay->exits && i < EXITS_KEPT; i++)
        thread_release(replay, replay->exits->threads[i]);
    free(TAKE(replay->exits));
    map_deinit(&replay->threads);
    map_deinit(&replay->processes);
}
