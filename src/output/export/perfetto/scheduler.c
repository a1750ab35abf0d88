/* Switches, wake-ups and interrupts as ftrace events, from which Perfetto draws CPUs and states. */
#include <sched.h>

#include "model/cpu_context.h"
#include "model/fields.h"
#include "output/export/perfetto/perfetto.h"

enum {
    BUNDLE_SIZE = 16 << 10,
    CPUS_MAX = 4096, /* Perfetto's limit */
    CPUS_OF_A_HOST = 256,
    REAL_TIME_PRIORITIES = 100,
    /* prev_state as the kernel has reported it since Linux 4.14. */
    REPORTED_DEAD = 0x10,
    REPORTED_UNKNOWN = 0x200, /* it never has, so Perfetto shows no state */
    /* In common_flags. */
    IN_HARD_INTERRUPT = 0x08,
    IN_SOFT_INTERRUPT = 0x10,
};

struct ftrace_layout {
    const char *name;
    uint32_t number;
    const char *fields[FTRACE_FIELDS_MAX]; /* ours, in the order of Perfetto's numbers */
};

static const struct ftrace_layout layouts[] = {
    {"sched_switch",
     FTRACE_SCHED_SWITCH,
     {"prev_comm", "prev_tid", "prev_prio", "prev_state", "next_comm", "next_tid", "next_prio"}},
    {"sched_waking", FTRACE_SCHED_WAKING, {"comm", "tid", "prio", "", "target_cpu"}},
    {"sched_wakeup_new", FTRACE_SCHED_WAKEUP_NEW, {"comm", "tid", "prio", "", "target_cpu"}},
    {"sched_migrate_task",
     FTRACE_SCHED_MIGRATE_TASK,
     {"comm", "tid", "prio", "orig_cpu", "dest_cpu"}},
    {"sched_process_fork", FTRACE_TASK_NEWTASK, {"child_tid", "child_comm"}},
    {"sched_process_rename", FTRACE_TASK_RENAME, {"tid", "old_comm", "new_comm"}},
    {"irq:irq_handler_entry", FTRACE_IRQ_HANDLER_ENTRY, {"irq", "name"}},
    {"irq:irq_handler_exit", FTRACE_IRQ_HANDLER_EXIT, {"irq", "ret"}},
    {"irq:softirq_entry", FTRACE_SOFTIRQ_ENTRY, {"vec"}},
    {"irq:softirq_exit", FTRACE_SOFTIRQ_EXIT, {"vec"}},
    {"irq:softirq_raise", FTRACE_SOFTIRQ_RAISE, {"vec"}},
};

void describe_ftrace(struct perfetto_type *described, const struct event_type *type)
{
    const struct ftrace_layout *layout = layouts;
    while (strcmp(layout->name, type->name) != 0)
        if (++layout == layouts + COUNT_OF(layouts))
            return;
    described->ftrace = layout;
    described->priorities = 0;
    for (int i = 0; i < FTRACE_FIELDS_MAX; i++) {
        const char *name = layout->fields[i] ? layout->fields[i] : "";
        bool is_text = strstr(name, "comm") || strcmp(name, "name") == 0;
        described->ftrace_fields[i] =
            is_text ? string_field(type, name) : integer_field(type, name);
        described->priorities |= (strstr(name, "prio") ? 1U : 0) << i;
    }
}

struct perfetto_cpu *perfetto_cpu(struct perfetto_writer *perfetto, int32_t cpu)
{
    int32_t number = cpu / HOST_CPU_STRIDE * CPUS_OF_A_HOST + cpu % HOST_CPU_STRIDE;
    if (cpu < 0 || number >= CPUS_MAX)
        return NULL;
    struct perfetto_cpu *state =
        map_get_or_allocate(&perfetto->cpus, (uint32_t)number, sizeof *state);
    if (state)
        state->number = (uint32_t)number;
    else
        perfetto->packets.out.failed = true;
    return state;
}

static void put_bundle(struct perfetto_writer *perfetto, struct perfetto_cpu *cpu)
{
    if (!cpu->events.size && !cpu->has_lost)
        return;
    struct buffer *out = &perfetto->packets.out;
    struct open_packet packet = packet_open(&perfetto->packets, PACKET_FTRACE_EVENTS);
    proto_unsigned(out, BUNDLE_CPU, cpu->number);
    if (cpu->has_lost)
        proto_unsigned(out, BUNDLE_LOST_EVENTS, true);
    buffer_append(out, cpu->events.data, cpu->events.size);
    packet_close(&perfetto->packets, packet);
    out->failed |= cpu->events.failed;
    cpu->events.size = 0;
    cpu->has_lost = false;
}

void flush_cpus(struct perfetto_writer *perfetto)
{
    MAP_FOR_EACH (entry, &perfetto->cpus)
        put_bundle(perfetto, entry->value);
}

static size_t open_event(struct perfetto_cpu *cpu, uint64_t ts, int32_t tid)
{
    size_t start = proto_open(&cpu->events, BUNDLE_EVENT);
    proto_unsigned(&cpu->events, FTRACE_TIMESTAMP, ts);
    proto_unsigned(&cpu->events, FTRACE_PID, (uint32_t)MAX(tid, 0));
    return start;
}

/*
 * A trace of some processes has the switch to a neighbour but not what ran after it, and Perfetto
 * would show the neighbour for all that time. As thread 0 it is left blank, and keeps its name.
 */
static int64_t shown_tid(const struct perfetto_writer *perfetto, int64_t tid)
{
    const struct replay_thread *thread = replay_find_thread(&perfetto->replay, NULL, (int32_t)tid);
    return tid > 0 && (perfetto->has_every_switch || (thread && thread->is_traced)) ? tid : 0;
}

static void adjust_switch(const struct perfetto_writer *perfetto, struct perfetto_cpu *cpu,
                          struct value *values)
{
    struct value *previous = &values[SWITCH_PREV_PID - 1], *next = &values[SWITCH_NEXT_PID - 1];
    struct value *state = &values[SWITCH_PREV_STATE - 1];
    *previous = value_signed(value_exists(previous) ? shown_tid(perfetto, previous->i) : 0);
    *next = value_signed(value_exists(next) ? shown_tid(perfetto, next->i) : 0);
    /* Without root, it is not known in which way a thread was blocked. */
    if (!value_exists(state) || state->i == STATE_BLOCKED)
        *state = value_signed(previous->i ? REPORTED_UNKNOWN : STATE_RUNNABLE);
    else if (state->i == STATE_DEAD)
        *state = value_signed(REPORTED_DEAD);
    cpu->running = (int32_t)next->i;
}

static void put_context(struct buffer *out, const struct replay_step *step)
{
    const struct value *context = value_at(step->event, step->type->meaning.context);
    if (context)
        proto_unsigned(out, FTRACE_COMMON_FLAGS,
                       context->i == CONTEXT_IRQ       ? IN_HARD_INTERRUPT
                       : context->i == CONTEXT_SOFTIRQ ? IN_SOFT_INTERRUPT
                                                       : 0);
}

static void put_fields(struct perfetto_writer *perfetto, struct perfetto_cpu *cpu,
                       const struct perfetto_type *type, const struct event *event)
{
    struct value values[FTRACE_FIELDS_MAX];
    for (int i = 0; i < FTRACE_FIELDS_MAX; i++)
        values[i] = type->ftrace_fields[i] >= 0 ? event->values[type->ftrace_fields[i]]
                                                : value_missing(VALUE_ABSENT);
    if (type->ftrace->number == FTRACE_SCHED_SWITCH)
        adjust_switch(perfetto, cpu, values);
    for (uint32_t i = 0; i < FTRACE_FIELDS_MAX; i++) {
        int field = type->ftrace_fields[i];
        if (!value_exists(&values[i]))
            continue;
        if (field >= 0 && event->type->fields[field].kind == KIND_STRING)
            proto_string(&cpu->events, i + 1, values[i].data, values[i].length);
        else
            proto_unsigned(&cpu->events, i + 1,
                           values[i].u + (type->priorities >> i & 1 ? REAL_TIME_PRIORITIES : 0));
    }
    if (type->ftrace->number == FTRACE_TASK_NEWTASK &&
        event_integer(event, "child_pid", values[0].u) != values[0].u)
        proto_unsigned(&cpu->events, NEWTASK_CLONE_FLAGS, CLONE_THREAD);
}

void perfetto_add_ftrace(struct perfetto_writer *perfetto, const struct replay_step *step)
{
    const struct perfetto_type *type = step->type->data;
    const struct event *event = step->event;
    enum event_role role = step->type->meaning.role;
    struct perfetto_cpu *cpu = perfetto_cpu(perfetto, event->cpu);
    /* Without every switch of a thread, the state that any of these puts it in would not end. */
    bool is_usable = cpu && (perfetto->has_switches || role == ROLE_OTHER);
    if (!is_usable || role_is_of_life_cycle(role))
        perfetto_add_instant(perfetto);
    if (!is_usable)
        return;
    if (perfetto->has_every_switch)
        tracks_thread(&perfetto->tracks, event->task);
    size_t start = open_event(cpu, event->ts, event->task ? event->task->tid : 0);
    put_context(&cpu->events, step);
    size_t fields = proto_open(&cpu->events, type->ftrace->number);
    put_fields(perfetto, cpu, type, event);
    proto_close(&cpu->events, fields);
    proto_close(&cpu->events, start);
    if (cpu->events.size >= BUNDLE_SIZE)
        put_bundle(perfetto, cpu);
}

/* The thread on the CPU is taken off it, in no known state. */
static void lose_cpu(struct perfetto_writer *perfetto, struct perfetto_cpu *cpu, uint64_t ts)
{
    if (cpu->running) {
        size_t start = open_event(cpu, ts, cpu->running);
        size_t fields = proto_open(&cpu->events, FTRACE_SCHED_SWITCH);
        const struct perfetto_thread *thread =
            map_get(&perfetto->tracks.threads, (uint32_t)cpu->running);
        proto_text(&cpu->events, SWITCH_PREV_COMM, thread ? thread->task.comm : "");
        proto_signed(&cpu->events, SWITCH_PREV_PID, cpu->running);
        proto_signed(&cpu->events, SWITCH_PREV_STATE, REPORTED_UNKNOWN);
        proto_signed(&cpu->events, SWITCH_NEXT_PID, 0);
        proto_close(&cpu->events, fields);
        proto_close(&cpu->events, start);
        cpu->running = 0;
    }
    put_bundle(perfetto, cpu);
    cpu->has_lost = true;
}

void lose_switches(struct perfetto_writer *perfetto, const struct event *loss)
{
    const struct perfetto_cpu *own = perfetto_cpu(perfetto, loss->cpu);
    MAP_FOR_EACH (entry, &perfetto->cpus)
        if (!own || own == entry->value)
            lose_cpu(perfetto, entry->value, loss->ts);
}
