#include "analysis/profile/latency.h"

#include "analysis/flame/stack_profile.h"
#include "analysis/profile/interrupts.h"
#include "analysis/profile/spans.h"
#include "base/clock.h"
#include "model/fields.h"

struct latency_type;
typedef void handler(struct latency *latency, const struct latency_type *type,
                     const struct event *event);

struct latency_type {
    handler *handle; /* or NULL */
    const struct activity *activity;
    struct call_type call;
    struct thread_event_type thread;
    struct interrupt_type interrupt;
    int duration, detail, group; /* indexes of fields, or -1 */
    size_t role_count;
    struct pair_role roles[]; /* ends first, so that an event can end one time and start the next */
};

static const struct stack *keep_stack(struct latency *latency, const struct event *event)
{
    return stack_store_keep(&latency->table.stacks, event->stack, false);
}

static void add_entry(struct latency *latency, const struct latency_type *type,
                      const struct event *event)
{
    if (!event->task)
        return;
    scheduling_follow(&latency->scheduling, event->task);
    struct call *call = calls_enter(&latency->calls, &type->call, event);
    if (call)
        call->note = keep_stack(latency, event);
    else
        latency->table.failed = true;
}

static void add_exit(struct latency *latency, const struct latency_type *type,
                     const struct event *event)
{
    const struct call *call = event->task ? calls_exit(&latency->calls, &type->call, event) : NULL;
    if (call)
        latency_table_add(&latency->table, event->task, type->activity, event->ts,
                          event->ts - call->ts,
                          call->note ? call->note : keep_stack(latency, event));
    else
        latency_table_add_between(&latency->table, event->task, type->activity, TIME_NEVER,
                                  event->ts, NULL);
}

/* Its source has paired it, and has left out the duration if it could not be sure. */
static void add_measured(struct latency *latency, const struct activity *activity,
                         const struct event *event, int field)
{
    const struct value *duration = value_at(event, field);
    if (duration)
        latency_table_add(&latency->table, event->task, activity, event->ts, duration->u,
                          keep_stack(latency, event));
    else
        latency_table_add_between(&latency->table, event->task, activity, TIME_NEVER, event->ts,
                                  NULL);
}

static void add_span(struct latency *latency, const struct latency_type *type,
                     const struct event *event)
{
    const struct activity *activity = type->activity;
    const struct value *group = value_at(event, type->group);
    const struct value *channel = value_at(event, type->detail);
    if (group && channel) {
        struct buffer *name = &latency->name;
        name->size = 0;
        buffer_printf(name, "%s %.*s/%.*s", activity->name, (int)group->length, group->data,
                      (int)channel->length, channel->data);
        latency->table.failed |= name->failed;
        activity =
            latency_table_activity(&latency->table, LATENCY_SPAN, buffer_text(name), name->size);
    }
    add_measured(latency, activity, event, type->duration);
}

static void add_wait(struct latency *latency, const struct latency_type *type,
                     const struct event *event)
{
    const struct value *duration = value_at(event, type->duration);
    if (!event->task || !duration || event_integer(event, "open", false))
        return;
    struct latency_table *table = &latency->table;
    if (latency->uses_switches)
        scheduling_add_wait(&latency->scheduling, event, duration->u);
    else
        add_measured(latency, state_activity(table, LATENCY_WAIT, event, type->detail), event,
                     type->duration);
    /* A thread's user stack does not change within a system call, so this is the call's too. */
    struct call *call = map_get(&latency->calls.threads, (uint32_t)event->task->tid);
    if (call && call->is_open && !call->note)
        call->note = stack_store_keep(&table->stacks, event->stack, true);
}

static void add_scheduling(struct latency *latency, const struct latency_type *type,
                           const struct event *event)
{
    if (latency->uses_switches || type->thread.change != CHANGE_SWITCH)
        scheduling_add(&latency->scheduling, &type->thread, event);
    if (type->call.role != CALL_UNRELATED)
        latency->table.failed |= !calls_observe(&latency->calls, &type->call, event);
}

static void add_interrupt(struct latency *latency, const struct latency_type *type,
                          const struct event *event)
{
    interrupts_add(&latency->interrupts, &latency->table, &type->interrupt, event);
}

static void distrust(struct latency *latency, enum loss_scope scope, uint64_t until)
{
    for (int kind = 0; kind < LATENCY_KIND_COUNT; kind++) {
        uint64_t *trusted_from = &latency->table.trusted_from[kind];
        bool is_interrupt = kind == LATENCY_IRQ || kind == LATENCY_SOFTIRQ;
        if (scope == LOSS_OF_ANY || kind == LATENCY_PAIR ||
            (scope == LOSS_OF_TRACEPOINTS && is_interrupt))
            *trusted_from = MAX(*trusted_from, add_saturating(until, 1));
    }
}

static void add_loss(struct latency *latency, const struct latency_type *type,
                     const struct event *event)
{
    enum loss_scope scope = loss_of(event).scope;
    losses_add(&latency->lost, loss_of(event));
    if (scope != LOSS_OF_TRACEPOINTS)
        latency->table.failed |= !calls_observe(&latency->calls, &type->call, event);
    distrust(latency, scope, add_saturating(event->ts, event_integer(event, "duration", 0)));
}

static void describe_span(struct latency *latency, struct latency_type *described,
                          struct span_type span)
{
    described->handle = add_span;
    described->duration = span.duration;
    described->group = span.group;
    described->detail = span.channel;
    described->activity = latency_table_activity(
        &latency->table, span.is_probe ? LATENCY_PROBE : LATENCY_SPAN, span.name, span.name_length);
}

static void choose_handler(struct latency *latency, struct latency_type *described,
                           const struct event_type *type)
{
    const struct call_type *call = &described->call;
    struct span_type span = span_type_describe(type);
    if (call->role == CALL_ENTRY || call->role == CALL_EXIT) {
        described->handle = call->role == CALL_ENTRY ? add_entry : add_exit;
        described->activity = latency_table_activity(&latency->table, LATENCY_SYSCALL, call->name,
                                                     strlen(call->name));
    } else if (call->role == CALL_LOSS) {
        described->handle = add_loss;
    } else if (span.role == SPAN_END) {
        describe_span(latency, described, span);
    } else if (strcmp(type->name, EVENT_WAIT) == 0) {
        described->handle = add_wait;
        described->duration = integer_field(type, "duration");
        described->detail = integer_field(type, "state");
    } else if (described->thread.change != CHANGE_NONE) {
        described->handle = add_scheduling;
    } else if (interrupt_type_describe(type, &described->interrupt)) {
        described->handle = add_interrupt;
    }
}

static struct latency_type *describe(struct latency *latency, const struct event_type *type)
{
    size_t size =
        sizeof(struct latency_type) + PAIR_SIDES * latency->pairs.count * sizeof(struct pair_role);
    struct latency_type *described = map_get_or_allocate(&latency->types, (uintptr_t)type, size);
    if (!described)
        return NULL;
    described->call = call_type_describe(type);
    described->thread = thread_event_type_describe(type);
    if (strcmp(type->name, "sched_wakeup_new") == 0)
        described->thread = (struct thread_event_type){CHANGE_WAKE, integer_field(type, "tid")};
    choose_handler(latency, described, type);
    for (int side = PAIR_SIDES; side--;)
        for (size_t i = 0; i < latency->pairs.count; i++)
            described->role_count += pair_find_role(&latency->pairs.items[i], side, type,
                                                    &described->roles[described->role_count]);
    return described;
}

static struct error *add_event(void *context, const struct event *event)
{
    struct latency *latency = context;
    const struct latency_type *type = map_get(&latency->types, (uintptr_t)event->type);
    if (UNLIKELY(!type) && !(type = describe(latency, event->type)))
        return error_no_memory();
    latency->latest = event->ts;
    if (type->handle)
        type->handle(latency, type, event);
    for (size_t i = 0; i < latency->pairs.count && event->task; i++)
        pair_observe(&latency->pairs.items[i], event->task);
    for (size_t i = 0; i < type->role_count; i++)
        pair_add(&latency->table, &type->roles[i], event);
    return latency->table.failed ? error_no_memory() : NULL;
}

static struct error *add_gap(void *context)
{
    struct latency *latency = context;
    calls_forget(&latency->calls);
    distrust(latency, LOSS_OF_ANY, latency->latest);
    return NULL;
}

static struct error *finish(void *context)
{
    latency_table_sort(&((struct latency *)context)->table);
    return NULL;
}

struct error *latency_add_pair(struct latency *latency, const char *text)
{
    if (!ARRAY_PUSH(&latency->pairs, (struct pair){0}))
        return error_no_memory();
    struct pair *pair = &latency->pairs.items[latency->pairs.count - 1];
    for (const struct pair *earlier = latency->pairs.items; earlier < pair; earlier++)
        if (strcmp(earlier->text, text) == 0)
            return error_usage("--pair '%s' is given twice, so it would count twice", text);
    TRY(pair_init(pair, text));
    pair->activity = latency_table_activity(&latency->table, LATENCY_PAIR, text, strlen(text));
    return NULL;
}

struct error *latency_check_pairs(struct latency *latency, const struct event_type *const *types,
                                  size_t count)
{
    for (size_t i = 0; i < latency->pairs.count; i++)
        TRY(pair_check(&latency->pairs.items[i], types, count));
    return NULL;
}

struct error *latency_attach(struct latency *latency, struct input *input)
{
    latency->summary = input_summary(input);
    latency->scheduling =
        (struct scheduling){&latency->table, switch_coverage_of(latency->summary)};
    latency->uses_switches = latency->scheduling.coverage != SWITCHES_NONE;
    return input_add_hooks(
        input,
        &(struct hooks){.context = latency, .event = add_event, .gap = add_gap, .end = finish});
}

void latency_deinit(struct latency *latency)
{
    for (size_t i = 0; i < latency->pairs.count; i++)
        pair_deinit(&latency->pairs.items[i]);
    free(latency->pairs.items);
    latency_table_deinit(&latency->table);
    map_deinit_and_free(&latency->types);
    calls_deinit(&latency->calls);
    scheduling_deinit(&latency->scheduling);
    map_deinit_and_free(&latency->interrupts);
    buffer_deinit(&latency->name);
}
