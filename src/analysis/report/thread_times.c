#include "analysis/report/thread_times.h"

#include "model/fields.h"

/* Values of prev_state. */
enum {
    TASK_RUNNABLE = 0,
    TASK_DEAD = 64,
};

struct thread_event_type thread_event_type_describe(const struct event_type *type)
{
    static const struct {
        const char *name;
        enum thread_change change;
        const char *tid, *detail, *comm;
    } types[] = {
        {"sched_switch", CHANGE_SWITCH, "next_tid", "prev_state", ""},
        {"sched_waking", CHANGE_WAKE, "tid", "", ""},
        {"sched_process_attach", CHANGE_ATTACH, "", "state", ""},
        {"sched_process_fork", CHANGE_FORK, "child_tid", "child_pid", "child_comm"},
        {"sched_process_exec", CHANGE_EXEC, "old_tid", "", ""},
        {"sched_process_exit", CHANGE_EXIT, "", "", ""},
        {"sched_process_rename", CHANGE_RENAME, "tid", "", "new_comm"},
    };
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (strcmp(type->name, types[i].name) == 0)
            return (struct thread_event_type){types[i].change, integer_field(type, types[i].tid),
                                              integer_field(type, types[i].detail),
                                              string_field(type, types[i].comm)};
    return (struct thread_event_type){CHANGE_NONE, -1, -1, -1};
}

/* -1 where there is none. */
static int64_t number_at(const struct event *event, int field)
{
    return value_at(event, field) ? event->values[field].i : -1;
}

static void take_comm(struct task *task, const struct event *event, int field)
{
    if (field < 0 || !value_exists(&event->values[field]) || !event->values[field].length)
        return;
    memset(task->comm, 0, COMM_SIZE);
    memcpy(task->comm, event->values[field].data, MIN(event->values[field].length, COMM_SIZE - 1));
}

static struct thread *find(const struct thread_times *times, int64_t tid)
{
    return tid > 0 ? map_get(&times->living, (uint64_t)tid) : NULL;
}

/* Gives the time up to `ts` to the state `spent`. */
static void move(const struct thread_times *times, struct thread *thread, uint64_t ts,
                 enum thread_state spent, enum thread_state next)
{
    if (ts > thread->since) {
        if (times->on_stretch)
            times->on_stretch(times->context, thread, ts, spent);
        thread->times[spent] += ts - thread->since;
        thread->since = ts;
    }
    thread->state = ts < times->trusted_from ? THREAD_UNKNOWN : next;
    thread->is_undecided = false;
}

static void bury(struct thread_times *times, const struct thread *thread)
{
    if (thread)
        map_remove(&times->living, (uint32_t)thread->task.tid);
}

/* A thread that had the same id has ended, perhaps unseen. */
static struct thread *start(struct thread_times *times, const struct task *task, uint64_t ts,
                            enum thread_state state)
{
    struct thread *thread = calloc(1, sizeof *thread);
    if (!thread || !ARRAY_PUSH(&times->all, thread)) {
        free(thread);
        times->failed = true;
        return NULL;
    }
    *thread = (struct thread){*task, .since = ts};
    move(times, thread, ts, state, state);
    times->failed |= !map_put(&times->living, (uint32_t)task->tid, thread);
    return thread;
}

/* What the time since its last event was, for a thread that is found on a CPU. */
static enum thread_state spent_if_running(const struct thread *thread)
{
    return thread->state == THREAD_RUNNING || thread->is_undecided ? THREAD_RUNNING
                                                                   : THREAD_UNKNOWN;
}

static void mark_running(const struct thread_times *times, struct thread *thread, uint64_t ts)
{
    move(times, thread, ts, spent_if_running(thread), THREAD_RUNNING);
}

struct thread *thread_times_saw_running(struct thread_times *times, const struct event *event)
{
    struct thread *thread = map_get(&times->living, (uint32_t)event->task->tid);
    if (UNLIKELY(!thread))
        return start(times, event->task, event->ts, THREAD_RUNNING);
    if (UNLIKELY(thread->state != THREAD_RUNNING))
        mark_running(times, thread, event->ts);
    return thread;
}

static void switch_out(struct thread_times *times, struct thread *thread, uint64_t ts, int64_t why)
{
    enum thread_state next = why == TASK_RUNNABLE ? THREAD_RUNNABLE : THREAD_BLOCKED;
    move(times, thread, ts, spent_if_running(thread), why < 0 ? THREAD_UNKNOWN : next);
    thread->switches++;
    thread->cpu = CPU_UNKNOWN;
    if (why == TASK_DEAD)
        bury(times, thread);
}

static void switch_in(const struct thread_times *times, struct thread *thread, uint64_t ts)
{
    enum thread_state spent = thread->state == THREAD_RUNNING ? THREAD_UNKNOWN : thread->state;
    if (thread->is_undecided || (spent == THREAD_BLOCKED && thread->woken_early))
        spent = THREAD_RUNNABLE;
    move(times, thread, ts, spent, THREAD_RUNNING);
    thread->woken_early = false;
}

/* Where another tool recorded only some switches, a thread can leave its CPU unseen. */
static void hand_over(struct thread_times *times, const struct event *event,
                      const struct thread *leaving, struct thread *coming)
{
    if (event->cpu == CPU_UNKNOWN)
        return;
    int32_t *tid = map_get_or_allocate(&times->on_cpu, (uint32_t)event->cpu, sizeof *tid);
    times->failed |= !tid;
    if (!tid)
        return;
    struct thread *holder = find(times, *tid);
    if (holder && holder != leaving && holder->cpu == event->cpu && holder->state == THREAD_RUNNING)
        move(times, holder, holder->since, THREAD_UNKNOWN, THREAD_UNKNOWN);
    *tid = coming ? coming->task.tid : 0;
    if (coming)
        coming->cpu = event->cpu;
}

static void wake(const struct thread_times *times, struct thread *thread, uint64_t ts)
{
    thread->woken_early = thread->state != THREAD_BLOCKED;
    if (thread->state == THREAD_BLOCKED) {
        move(times, thread, ts, THREAD_BLOCKED, THREAD_RUNNABLE);
    } else if (thread->state == THREAD_UNKNOWN && !thread->is_undecided) {
        move(times, thread, ts, THREAD_UNKNOWN, THREAD_UNKNOWN);
        thread->is_undecided = ts >= times->trusted_from;
    }
}

static void attach(struct thread_times *times, const struct event *event, int64_t state)
{
    if (find(times, event->task->tid) && !find(times, event->task->tid)->has_exited)
        return;
    struct thread *thread =
        start(times, event->task, event->ts, state > 0 ? THREAD_BLOCKED : THREAD_UNKNOWN);
    if (thread)
        thread->is_undecided = state == TASK_RUNNABLE && event->ts >= times->trusted_from;
}

/* Exec has ended all other threads, so the one that is left called it. */
static struct thread *find_survivor(const struct thread_times *times, int32_t pid)
{
    MAP_FOR_EACH (entry, &times->living) {
        struct thread *thread = entry->value;
        if (thread->task.pid == pid && !thread->has_exited)
            return thread;
    }
    return NULL;
}

static void exec(struct thread_times *times, const struct event *event, int64_t old_tid)
{
    const struct task *task = event->task;
    struct thread *thread = old_tid > 0 ? find(times, old_tid) : find_survivor(times, task->pid);
    if (!thread) {
        start(times, task, event->ts, THREAD_RUNNING);
        return;
    }
    bury(times, thread);
    thread->task = *task;
    times->failed |= !map_put(&times->living, (uint32_t)task->tid, thread);
    mark_running(times, thread, event->ts);
}

void thread_times_add(struct thread_times *times, const struct thread_event_type *type,
                      const struct event *event)
{
    int64_t tid = number_at(event, type->tid);
    int64_t detail = number_at(event, type->detail);
    struct thread *own = event->task ? find(times, event->task->tid) : NULL;
    struct thread *other = find(times, tid);
    if (own) /* an imported trace may tell a thread's process only now */
        own->task.pid = event->task->pid;
    if (type->change == CHANGE_SWITCH) {
        hand_over(times, event, own, other);
        if (own)
            switch_out(times, own, event->ts, detail);
        if (other)
            switch_in(times, other, event->ts);
    } else if (type->change == CHANGE_WAKE && other) {
        wake(times, other, event->ts);
    } else if (type->change == CHANGE_ATTACH && event->task) {
        attach(times, event, detail);
    } else if (type->change == CHANGE_FORK && tid > 0) {
        struct task child = {(int32_t)(detail < 0 ? tid : detail), (int32_t)tid,
                             .host = event->host};
        take_comm(&child, event, type->comm);
        start(times, &child, event->ts, THREAD_RUNNABLE);
    } else if (type->change == CHANGE_EXEC && event->task) {
        exec(times, event, tid);
    } else if (type->change == CHANGE_EXIT && own) {
        mark_running(times, own, event->ts);
        own->has_exited = true; /* but it runs on until its last switch */
    } else if (type->change == CHANGE_RENAME && other) {
        take_comm(&other->task, event, type->comm);
    }
}

void thread_times_lose(struct thread_times *times, uint64_t from, uint64_t until)
{
    times->trusted_from = MAX(times->trusted_from, until);
    MAP_FOR_EACH (entry, &times->living) {
        struct thread *thread = entry->value;
        thread->woken_early = false;
        if (!thread->has_exited)
            move(times, thread, from, thread->state, THREAD_UNKNOWN);
    }
}

static int compare_threads(const void *left_pointer, const void *right_pointer)
{
    const struct thread *left = *(struct thread *const *)left_pointer;
    const struct thread *right = *(struct thread *const *)right_pointer;
    if (left->times[THREAD_RUNNING] != right->times[THREAD_RUNNING])
        return left->times[THREAD_RUNNING] > right->times[THREAD_RUNNING] ? -1 : 1;
    if (left->samples != right->samples)
        return left->samples > right->samples ? -1 : 1;
    return (left->task.tid > right->task.tid) - (left->task.tid < right->task.tid);
}

void thread_times_finish(struct thread_times *times, uint64_t end, bool has_switches)
{
    MAP_FOR_EACH (entry, &times->living) {
        struct thread *thread = entry->value;
        const struct host *host = thread->task.host;
        if (!thread->has_exited)
            move(times, thread, host ? MIN(end, host->end) : end, thread->state, thread->state);
    }
    /* The idle task, of which another tool may have samples, is on many CPUs at once. */
    for (size_t i = 0; i < times->all.count; i++)
        if (!has_switches || !times->all.items[i]->task.tid)
            memset(times->all.items[i]->times, 0, sizeof times->all.items[i]->times);
    if (times->all.count)
        qsort(times->all.items, times->all.count, sizeof(void *), compare_threads);
}

void thread_times_deinit(struct thread_times *times)
{
    for (size_t i = 0; i < times->all.count; i++)
        free(times->all.items[i]);
    free(times->all.items);
    map_deinit(&times->living);
    map_deinit_and_free(&times->on_cpu);
}
