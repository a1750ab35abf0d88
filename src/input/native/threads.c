/* Who runs where, under what name, and since when each other thread has been waiting. */
#include "input/native/adapter.h"

struct error *send_own(struct native *native, enum own_type type, const struct event *cause,
                       const struct native_thread *thread, const struct value *values)
{
    struct event event = {cause->ts, .values = values,
                          .task = thread               ? &thread->task
                                  : type == OWN_SWITCH ? NULL
                                                       : cause->task,
                          .stack = cause->stack, .cpu = cause->cpu};
    bool is_derived = native->is_side_band || type >= OWN_ATTACH;
    return outlet_send(native, is_derived ? &native->derived[type].outlet : &native->own[type],
                       &event);
}

struct error *native_thread_find(struct native *native, struct value tid,
                                 struct native_thread **thread)
{
    *thread = NULL;
    if (!value_exists(&tid) || tid.i <= 0 || tid.i > INT32_MAX || is_bystander(native, tid.i))
        return NULL;
    *thread = map_get(&native->threads, tid.u);
    if (LIKELY(*thread))
        return NULL;
    *thread = map_get_or_allocate(&native->threads, tid.u, sizeof **thread);
    if (!*thread)
        return error_no_memory();
    (*thread)->task = (struct task){(int32_t)tid.i, (int32_t)tid.i};
    return NULL;
}

struct error *native_thread_announce(struct native *native, struct native_thread *thread,
                                     const struct event *cause, struct value state)
{
    if (LIKELY(!thread || thread->is_announced))
        return NULL;
    thread->is_announced = true;
    return send_own(native, OWN_ATTACH, &(struct event){cause->ts, .cpu = CPU_UNKNOWN}, thread,
                    &state);
}

struct error *native_thread_rename(struct native *native, struct native_thread *thread,
                                   const struct event *cause, struct value comm)
{
    if (!thread || !value_exists(&comm) || !comm.length)
        return NULL;
    size_t length = strnlen(comm.data, MIN(comm.length, COMM_SIZE - 1U));
    if (LIKELY(!thread->task.comm[length] && !memcmp(thread->task.comm, comm.data, length)))
        return NULL;
    struct task old = thread->task;
    memset(thread->task.comm, 0, COMM_SIZE);
    memcpy(thread->task.comm, comm.data, length);
    if (!thread->is_announced)
        return NULL;
    struct value values[] = {value_signed(old.tid), value_text(old.comm),
                             value_text(thread->task.comm)};
    return send_own(native, OWN_RENAME, &(struct event){cause->ts, .cpu = CPU_UNKNOWN}, thread,
                    values);
}

static void thread_destroy(struct native_thread *thread)
{
    if (thread)
        free(thread->frames.items);
    free(thread);
}

void native_thread_forget(struct native *native, int32_t tid)
{
    /* The event in hand may point into it, so it stays until a later event forgets another. */
    thread_destroy(native->forgotten);
    native->forgotten = map_remove(&native->threads, (uint32_t)tid);
}

static bool add_cpu(struct native *native, int32_t cpu)
{
    while (cpu < NATIVE_CPUS_MAX && cpu >= (int32_t)native->cpus.count)
        if (!ARRAY_PUSH(&native->cpus, (struct native_cpu){0}))
            return false;
    return true;
}

struct error *native_thread_attribute(struct native *native, struct event *event, bool may_add,
                                      struct native_thread **result)
{
    native->latest = event->ts;
    if (!add_cpu(native, event->cpu))
        return error_no_memory();
    const struct task *told = event->task && event->task->tid >= 0 ? event->task : NULL;
    const struct native_cpu *cpu = native_cpu(native, event);
    struct value tid = value_signed(told ? told->tid : cpu ? cpu->tid : 0);
    *result = map_get(&native->threads, tid.u);
    /* A thread has a few events after its last switch, such as that switch's stack. */
    if (!*result && may_add && !(cpu && cpu->dead_tid == tid.i))
        TRY(native_thread_find(native, tid, result));
    struct native_thread *thread = *result;
    native->is_idle = told && !told->tid;
    if (!thread) {
        event->task = native->is_idle ? NULL : event->task;
        return NULL;
    }
    if (told && told->pid > 0 && told->pid != told->tid)
        thread->task.pid = told->pid;
    if (told && !(native->names_are_final && thread->task.comm[0]))
        TRY(native_thread_rename(native, thread, event, value_bytes(told->comm, COMM_SIZE - 1)));
    event->task = &thread->task;
    return native_thread_announce(native, thread, event, value_missing(VALUE_UNKNOWN));
}

static struct error *keep_stack(struct native_thread *thread, const struct stack *stack)
{
    thread->stack = stack ? *stack : (struct stack){0};
    if (!thread->stack.count)
        return NULL;
    if (!ARRAY_RESERVE(&thread->frames, stack->count))
        return error_no_memory();
    thread->stack.frames =
        memcpy(thread->frames.items, stack->frames, stack->count * sizeof(struct frame));
    return NULL;
}

struct error *native_thread_leave_cpu(struct native_thread *thread, const struct event *event,
                                      struct value state)
{
    thread->is_on_cpu = false;
    thread->has_just_left = true;
    thread->left_at = event->ts;
    thread->state = state;
    thread->waker.tid = 0;
    return keep_stack(thread, event->stack);
}

struct error *native_thread_take_stack(struct native_route *route, struct event *event,
                                       struct native_thread *thread)
{
    if (thread && thread->left_at && thread->has_just_left)
        TRY(keep_stack(thread, event->stack));
    if (thread)
        thread->has_just_left = false;
    return route_pass(route, event, thread);
}

struct error *native_thread_end_wait(struct native *native, struct native_thread *thread,
                                     const struct event *cause, bool is_open)
{
    uint64_t since = thread->left_at;
    thread->left_at = 0;
    if (!since || native->has_waits || native->lacks_cpus || since < native->trusted_from)
        return NULL;
    native->sees_arrivals |= !is_open;
    if (cause->ts - since <= WAIT_THRESHOLD_DEFAULT || (is_open && thread->has_exited))
        return NULL;
    bool has_waker = thread->waker.tid && thread->state.i != STATE_RUNNABLE;
    const struct native_thread *waker = map_get(&native->threads, (uint32_t)thread->waker.tid);
    if (waker && !thread->waker.comm[0]) /* its name was told only later */
        thread->waker = waker->task;
    struct value values[] = {
        value_unsigned(cause->ts - since),
        thread->state,
        has_waker ? value_signed(thread->waker.tid) : value_missing(VALUE_ABSENT),
        has_waker ? value_text(thread->waker.comm) : value_missing(VALUE_ABSENT),
        value_unsigned(is_open),
        value_missing(VALUE_ABSENT),
        value_missing(VALUE_ABSENT),
        value_missing(VALUE_ABSENT),
        value_missing(VALUE_ABSENT),
    };
    struct event end = {cause->ts, .stack = thread->stack.count ? &thread->stack : NULL,
                        .cpu = cause->cpu};
    return send_own(native, OWN_WAIT, &end, thread, values);
}

struct error *native_threads_lose(struct native *native, int32_t cpu, uint64_t until)
{
    if (!add_cpu(native, cpu))
        return error_no_memory();
    native->trusted_from = MAX(native->trusted_from, MAX(until, native->latest + 1));
    for (size_t i = 0; i < native->cpus.count; i++)
        if (cpu == CPU_UNKNOWN || (size_t)cpu == i)
            native->cpus.items[i] =
                (struct native_cpu){0, MAX(native->cpus.items[i].trusted_from, until)};
    return NULL;
}

void native_threads_deinit(struct native *native)
{
    MAP_FOR_EACH (entry, &native->threads)
        thread_destroy(entry->value);
    thread_destroy(native->forgotten);
    map_deinit(&native->threads);
    free(native->cpus.items);
}
