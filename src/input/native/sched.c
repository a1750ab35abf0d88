/* The scheduler's events, as ftrace, LTTng and perf's own records have them. */
#include "input/native/adapter.h"
#include "model/fields.h"

enum {
    PRIORITY_BASE = 100, /* Weft and LTTng show the kernel's priority less this */
    PRIORITY_LOWEST = 39,
    FLAGS_IRQ = 0x08 | 0x40, /* of common_flags: hard, and non-maskable */
    FLAGS_SOFTIRQ = 0x10,
    LTTNG_STATUS_WAITING = 5,
};

static const struct value unknown = {.state = VALUE_UNKNOWN};

/* Old LTTng gave the kernel's own number in wake-ups. */
static struct value priority(const struct native_route *route, const struct event *event, int which)
{
    struct value value = route_value(route, event, which);
    if (route->is_ftrace || value.i > PRIORITY_LOWEST)
        value.u -= PRIORITY_BASE;
    return value;
}

/* Finds a thread that an event speaks of. It is NULL if the trace does not follow it. */
static struct error *mention(struct native *native, const struct event *event, struct value tid,
                             struct value comm, struct native_thread **thread)
{
    *thread = NULL;
    if (native->follows_some && !map_get(&native->threads, tid.u))
        return NULL;
    TRY(native_thread_find(native, tid, thread));
    TRY(native_thread_rename(native, *thread, event, comm));
    return native_thread_announce(native, *thread, event, unknown);
}

static struct value name_of(const struct native_thread *thread)
{
    return thread && thread->task.comm[0] ? value_text(thread->task.comm) : unknown;
}

enum {
    PREV_COMM,
    PREV_TID,
    PREV_PRIO,
    PREV_STATE,
    NEXT_COMM,
    NEXT_TID,
    NEXT_PRIO
};

static struct error *switch_threads(struct native *native, const struct event *event,
                                    struct native_thread *prev, struct native_thread *next,
                                    struct value *values)
{
    /* How it left says nothing about the time until it is back, if it may run unseen meanwhile. */
    if (native->lacks_cpus && prev && values[PREV_STATE].i != STATE_DEAD)
        values[PREV_STATE] = unknown;
    struct native_cpu *cpu = native_cpu(native, event);
    if (cpu) /* During a loss, the next switch may be missing. */
        *cpu = (struct native_cpu){next && event->ts >= cpu->trusted_from ? next->task.tid : 0,
                                   cpu->trusted_from};
    TRY(send_own(native, OWN_SWITCH, event, prev, values));
    if (prev)
        TRY(native_thread_leave_cpu(prev, event, values[PREV_STATE]));
    if (next) {
        next->is_on_cpu = true;
        TRY(native_thread_end_wait(native, next, event, false));
    }
    if (!prev || values[PREV_STATE].i != STATE_DEAD)
        return NULL;
    if (cpu)
        cpu->dead_tid = prev->task.tid;
    native_thread_forget(native, prev->task.tid);
    return NULL;
}

static struct error *on_switch(struct native_route *route, struct event *event,
                               struct native_thread *prev)
{
    struct native *native = route->native;
    struct value values[ROUTE_FIELDS_MAX];
    for (int i = 0; i < ROUTE_FIELDS_MAX; i++)
        values[i] = i == PREV_PRIO || i == NEXT_PRIO ? priority(route, event, i)
                                                     : route_value(route, event, i);
    struct native_thread *next;
    TRY(mention(native, event, values[PREV_TID], values[PREV_COMM], &prev));
    TRY(mention(native, event, values[NEXT_TID], values[NEXT_COMM], &next));
    values[PREV_STATE] = native_state(native, route, values[PREV_STATE], values[PREV_TID]);
    return switch_threads(native, event, prev, next, values);
}

/* Each of these tells of one side of a switch, which a tracepoint may have told of already. */
static struct error *on_switch_record(struct native_route *route, struct event *event,
                                      struct native_thread *thread)
{
    enum {
        OUT,
        PREEMPTED
    };
    struct native *native = route->native;
    bool is_out = route_value(route, event, OUT).u;
    if (!thread || (is_out ? thread->left_at != 0 : thread->is_on_cpu))
        return NULL;
    struct value values[] = {unknown, value_signed(0), unknown, value_signed(STATE_RUNNABLE),
                             unknown, value_signed(0), unknown};
    values[is_out ? PREV_COMM : NEXT_COMM] = name_of(thread);
    values[is_out ? PREV_TID : NEXT_TID] = value_signed(thread->task.tid);
    bool tells_preemption = !native->kernel || native->kernel >= KERNEL_RELEASE(4, 17);
    if (is_out && !route_value(route, event, PREEMPTED).u)
        values[PREV_STATE] = tells_preemption ? value_signed(STATE_BLOCKED) : unknown;
    return switch_threads(native, event, is_out ? thread : NULL, is_out ? NULL : thread, values);
}

enum {
    COMM,
    TID,
    PRIO,
    FIRST_CPU,
    LAST
};

static struct value find_context(const struct native_route *route, const struct event *event)
{
    /* Weft's own export has it. */
    if (route->fields[LAST] >= 0)
        return route_value(route, event, LAST);
    const struct value *flags = value_at(event, route->flags_field);
    const struct native_cpu *cpu = native_cpu(route->native, event);
    if (flags ? flags->u & FLAGS_IRQ : cpu && cpu->depths[CONTEXT_IRQ])
        return value_signed(CONTEXT_IRQ);
    if (flags ? flags->u & FLAGS_SOFTIRQ : cpu && cpu->depths[CONTEXT_SOFTIRQ])
        return value_signed(CONTEXT_SOFTIRQ);
    return flags || (event->task && route->native->has_interrupts) ? value_signed(CONTEXT_THREAD)
                                                                   : unknown;
}

/* Wake-ups and migrations. */
static struct error *on_move(struct native_route *route, struct event *event,
                             struct native_thread *thread)
{
    struct native *native = route->native;
    if (native->lacks_cpus) /* the thread may get a CPU unseen, so no wait for one begins here */
        return route_pass(route, event, thread);
    struct value values[] = {
        route_value(route, event, COMM),
        route_value(route, event, TID),
        priority(route, event, PRIO),
        route_value(route, event, FIRST_CPU),
        route->own == OWN_WAKING ? find_context(route, event) : route_value(route, event, LAST),
    };
    struct native_thread *moved;
    TRY(mention(native, event, values[TID], values[COMM], &moved));
    if (route->own == OWN_WAKING && moved && !moved->waker.tid && event->task &&
        event->task->tid > 0 && thread != moved && value_exists(&values[LAST]) &&
        values[LAST].i == CONTEXT_THREAD)
        moved->waker = *event->task;
    return send_own(native, route->own, event, thread, values);
}

static struct error *on_waking(struct native_route *route, struct event *event,
                               struct native_thread *thread)
{
    route->native->has_waking = true;
    return on_move(route, event, thread);
}

/* Before Linux 4.3 this was the only word of a wake-up, and many recordings still have no other. */
static struct error *on_wakeup(struct native_route *route, struct event *event,
                               struct native_thread *thread)
{
    return (route->native->has_waking ? route_pass : on_move)(route, event, thread);
}

static struct error *on_fork(struct native_route *route, struct event *event,
                             struct native_thread *parent)
{
    enum {
        PARENT_COMM,
        PARENT_TID,
        CHILD_COMM,
        CHILD_TID,
        CHILD_PID
    };
    struct native *native = route->native;
    struct value values[CHILD_PID + 1];
    for (int i = 0; i <= CHILD_PID; i++)
        values[i] = route_value(route, event, i);
    if (route->is_ftrace) /* its child_pid is the thread's */
        values[CHILD_PID] = unknown;
    if (is_bystander(native, values[CHILD_TID].i)) /* whose life is not seen */
        return route_pass(route, event, parent);
    struct native_thread *child;
    native_thread_forget(native, (int32_t)values[CHILD_TID].i);
    if (native->lacks_cpus) /* it may live all its life on another */
        return route_pass(route, event, parent);
    TRY(mention(native, event, values[PARENT_TID], values[PARENT_COMM], &parent));
    TRY(native_thread_find(native, values[CHILD_TID], &child));
    TRY(native_thread_rename(native, child, event, values[CHILD_COMM]));
    if (child) {
        child->is_announced = true;
        child->task.pid = values[CHILD_PID].i > 0 ? (int32_t)values[CHILD_PID].i : child->task.tid;
    }
    return send_own(native, OWN_FORK, event, parent, values);
}

static struct error *on_exec(struct native_route *route, struct event *event,
                             struct native_thread *thread)
{
    enum {
        FILENAME,
        NEW_TID,
        OLD_TID
    };
    struct native *native = route->native;
    struct value values[] = {route_value(route, event, FILENAME),
                             route_value(route, event, NEW_TID),
                             route_value(route, event, OLD_TID)};
    if (value_exists(&values[NEW_TID]))
        TRY(native_thread_find(native, values[NEW_TID], &thread));
    if (!thread)
        return send_own(native, OWN_EXEC, event, NULL, values);
    if (values[OLD_TID].i > 0 && (int32_t)values[OLD_TID].i != thread->task.tid)
        native_thread_forget(native, (int32_t)values[OLD_TID].i);
    struct native_cpu *cpu = native_cpu(native, event);
    if (cpu && cpu->tid)
        cpu->tid = thread->task.tid;
    thread->has_exited = thread->is_announced = false; /* the exec itself tells of the new name */
    struct value name = values[FILENAME];
    const char *slash = name.length ? memrchr(name.data, '/', name.length) : NULL;
    if (slash)
        name = value_bytes(slash + 1, (size_t)(name.data + name.length - slash - 1));
    TRY(native_thread_rename(native, thread, event, name));
    thread->is_announced = true;
    return send_own(native, OWN_EXEC, event, thread, values);
}

static struct error *on_exit_of(struct native_route *route, struct event *event,
                                struct native_thread *thread)
{
    struct value values[] = {route_value(route, event, COMM), route_value(route, event, TID),
                             unknown, value_missing(VALUE_ABSENT), value_missing(VALUE_ABSENT)};
    TRY(mention(route->native, event, values[TID], values[COMM], &thread));
    if (thread)
        thread->has_exited = true;
    return send_own(route->native, OWN_EXIT, event, thread, values);
}

/* LTTng lists the threads that exist at the start. */
static struct error *on_listing(struct native_route *route, struct event *event,
                                struct native_thread *lister)
{
    enum {
        NAME,
        LISTED_TID,
        PID,
        STATUS
    };
    struct native_thread *thread;
    TRY(native_thread_find(route->native, route_value(route, event, LISTED_TID), &thread));
    if (thread && route_value(route, event, PID).i > 0)
        thread->task.pid = (int32_t)route_value(route, event, PID).i;
    if (thread && !thread->task.comm[0])
        TRY(native_thread_rename(route->native, thread, event, route_value(route, event, NAME)));
    bool is_waiting = route_value(route, event, STATUS).i == LTTNG_STATUS_WAITING;
    TRY(native_thread_announce(route->native, thread, event,
                               is_waiting ? value_signed(STATE_BLOCKED) : unknown));
    return route_pass(route, event, lister);
}

/* A field that begins with $ is a string. ftrace's name for it follows a bar. */
static const struct {
    const char *name;
    translator *translate;
    enum own_type own;
    const char *fields[ROUTE_FIELDS_MAX];
} kinds[] = {
    {"sched_switch",
     on_switch,
     OWN_SWITCH,
     {"$prev_comm", "prev_tid|prev_pid", "prev_prio", "prev_state", "$next_comm",
      "next_tid|next_pid", "next_prio"}},
    {"sched_waking", on_waking, OWN_WAKING, {"$comm", "tid|pid", "prio", "target_cpu", "context"}},
    {"sched_wakeup", on_wakeup, OWN_WAKING, {"$comm", "tid|pid", "prio", "target_cpu"}},
    {"sched_wakeup_new", on_move, OWN_WAKEUP_NEW, {"$comm", "tid|pid", "prio", "target_cpu"}},
    {"sched_migrate_task",
     on_move,
     OWN_MIGRATE,
     {"$comm", "tid|pid", "prio", "orig_cpu", "dest_cpu"}},
    {"sched_process_fork",
     on_fork,
     OWN_FORK,
     {"$parent_comm", "parent_tid|parent_pid", "$child_comm", "child_tid|child_pid", "child_pid"}},
    {"sched_process_exec", on_exec, OWN_EXEC, {"$filename", "tid|pid", "old_tid|old_pid"}},
    {"sched_process_exit", on_exit_of, OWN_EXIT, {"$comm", "tid|pid"}},
    {"lttng_statedump_process_state", on_listing, OWN_ATTACH, {"$name", "tid", "pid", "status"}},
    {"perf_switch", on_switch_record, OWN_SWITCH, {"out", "preempted"}},
};

static int find_field(const struct native_route *route, const char *names)
{
    const struct event_type *type = route->unchanged.type;
    if (!names || names[0] == '$')
        return names ? string_field(type, names + 1) : -1;
    const char *bar = strchrnul(names, '|');
    if (*bar && route->is_ftrace)
        return integer_field(type, bar + 1);
    char first[32];
    snprintf(first, sizeof first, "%.*s", (int)(bar - names), names);
    return integer_field(type, first);
}

void sched_route(struct native_route *route, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (strcmp(name, kinds[i].name) != 0)
            continue;
        route->translate = kinds[i].translate;
        route->own = kinds[i].own;
        route->is_between_threads = route->own <= OWN_MIGRATE;
        for (int field = 0; field < ROUTE_FIELDS_MAX; field++)
            route->fields[field] = find_field(route, kinds[i].fields[field]);
    }
}
