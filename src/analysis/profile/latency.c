/*
 * Gives each fact of a replay that has a duration to the table, under a kind and a name. Interrupts
 * and pairs are not the replay's, so their events are passed on here.
 */
#include "analysis/profile/latency.h"

#include "analysis/profile/interrupts.h"
#include "analysis/profile/scheduling.h"
#include "base/clock.h"
#include "model/fields.h"

enum {
    STACKS_SIZE_MAX = 16 << 20,
};

struct latency_type {
    const struct latency_activity *activity;
    bool is_interrupt;
    struct interrupt_type interrupt;
    size_t role_count;
    struct pair_role roles[]; /* ends first, so that an event can end one time and start the next */
};

static void study(void *context, struct replay_type *type)
{
    struct latency_profile *latency = context;
    struct latency_type *studied = type->data;
    const struct event_meaning *meaning = &type->meaning;
    bool is_probe = meaning->role == ROLE_SPAN_END && meaning->span_kind == SPAN_OF_PROBE;
    size_t skipped = is_probe ? MIN(strlen(PROBE_PREFIX), meaning->name.length) : 0;
    if (role_is_call(meaning->role) || meaning->role == ROLE_SPAN_END)
        studied->activity =
            latency_table_activity(&latency->table,
                                   role_is_call(meaning->role) ? LATENCY_SYSCALL
                                   : is_probe                  ? LATENCY_PROBE
                                                               : LATENCY_SPAN,
                                   meaning->name.data + skipped, meaning->name.length - skipped);
    studied->is_interrupt =
        meaning->role == ROLE_OTHER && interrupt_type_describe(type->type, &studied->interrupt);
    for (int side = PAIR_SIDES; side--;)
        for (size_t i = 0; i < latency->pairs.count; i++)
            studied->role_count += pair_find_role(&latency->pairs.items[i], side, type->type,
                                                  &studied->roles[studied->role_count]);
    type->skips_event_hook = !studied->is_interrupt && !latency->pairs.count;
}

static const struct latency_activity *activity_of(const struct replay_type *type)
{
    return ((const struct latency_type *)type->data)->activity;
}

static void begin_thread(void *context, struct replay_thread *thread)
{
    struct latency_profile *latency = context;
    if (thread->birth)
        latency_table_retire(&latency->table, thread->task.tid);
    replay_require(&latency->replay, (thread->data = calloc(1, sizeof(struct profiled_thread))));
}

static void end_thread(void *context, struct replay_thread *thread)
{
    (void)context;
    free(thread->data);
}

static void add_call(void *context, const struct system_call *call)
{
    struct latency_profile *latency = context;
    struct latency_table *table = &latency->table;
    if (!call->exit)
        return;
    uint32_t stack = call->entry ? call->entry->stack : 0;
    if (!stack && call->exit->stack)
        stack = stack_table_add(&table->stacks, call->exit->stack);
    latency_table_add(table, call->exit->task, activity_of(call->type),
                      call->extent == EXTENT_WHOLE ? call->start : TIME_NEVER, call->end, stack);
    replay_require(&latency->replay, !table->failed);
}

static void add_span(void *context, const struct replay_span *span)
{
    struct latency_profile *latency = context;
    const struct event *event = span->event;
    const struct latency_activity *activity = activity_of(span->type);
    const struct value *group = value_at(event, span->type->meaning.group);
    const struct value *channel = value_at(event, span->type->meaning.channel);
    if (group && channel) {
        struct buffer *name = &latency->name;
        name->size = 0;
        buffer_printf(name, "%s %.*s/%.*s", activity->name, (int)group->length, group->data,
                      (int)channel->length, channel->data);
        latency->table.failed |= name->failed;
        activity =
            latency_table_activity(&latency->table, LATENCY_SPAN, buffer_text(name), name->size);
    }
    latency_table_add(&latency->table, event->task, activity,
                      span->extent == EXTENT_WHOLE ? span->start : TIME_NEVER, span->end,
                      stack_table_add(&latency->table.stacks, event->stack));
}

/* One that got no answer has no length, and so counts as untimed. */
static const struct latency_activity *request_activity(struct latency_table *table,
                                                       const struct replay_request *request)
{
    enum latency_kind kind = request->role == REQUEST_SERVED ? LATENCY_SERVED : LATENCY_MADE;
    return latency_table_activity(table, kind, request->name.data, request->name.length);
}

static void add_request_summary(void *context, const struct request_summary *summary)
{
    struct latency_table *table = &((struct latency_profile *)context)->table;
    latency_table_add_summary(table, request_activity(table, &summary->kind), summary);
}

static void add_request(void *context, const struct replay_request *request)
{
    struct latency_table *table = &((struct latency_profile *)context)->table;
    latency_table_add(table, request->event->task, request_activity(table, request),
                      request->extent == EXTENT_WHOLE ? request->start : TIME_NEVER, request->end,
                      stack_table_add(&table->stacks, request->event->stack));
}

/* Where there are no switches, `wait` events are all that is known of times off the CPU. */
static void add_wait(void *context, const struct long_wait *wait)
{
    struct latency_profile *latency = context;
    struct latency_table *table = &latency->table;
    if (wait->is_open || !wait->thread->data)
        return;
    if (latency->replay.coverage.switches)
        scheduling_add_wait(table, wait);
    else
        latency_table_add(table, &wait->thread->task,
                          state_activity(table, LATENCY_WAIT, wait->sleep), wait->start, wait->end,
                          stack_table_add(&table->stacks, wait->event->stack));
    /* A thread's user stack does not change within a system call, so this is the call's too. */
    struct open_call *call = &wait->thread->call;
    if (call->type && !call->stack)
        call->stack = stack_table_add_user(&table->stacks, wait->event->stack);
}

static void add_absence(void *context, struct replay_thread *thread, const struct absence *absence,
                        uint64_t ts)
{
    if (thread->data)
        scheduling_add_absence(&((struct latency_profile *)context)->table, thread, absence, ts);
}

/* A pair may be of any two events. */
static void add_gap(void *context, const struct replay_gap *gap)
{
    struct latency_table *table = &((struct latency_profile *)context)->table;
    uint64_t until = add_saturating(gap->loss.until, gap->event != NULL);
    table->pairs_trusted_from = MAX(table->pairs_trusted_from, until);
    if (gap->loss.scope == LOSS_OF_ANY || gap->loss.scope == LOSS_OF_TRACEPOINTS)
        table->interrupts_trusted_from = MAX(table->interrupts_trusted_from, until);
}

static struct error *add_event(void *context, const struct replay_step *step)
{
    struct latency_profile *latency = context;
    const struct latency_type *type = step->type->data;
    const struct event *event = step->event;
    if (type->is_interrupt)
        interrupts_add(&latency->interrupts, &latency->table, &type->interrupt, event);
    for (size_t i = 0; i < latency->pairs.count && event->task; i++)
        pair_observe(&latency->pairs.items[i], event->task);
    for (size_t i = 0; i < type->role_count; i++)
        pair_add(&latency->table, &type->roles[i], event);
    return NULL;
}

static struct error *finish(void *context)
{
    struct latency_table *table = &((struct latency_profile *)context)->table;
    if (table->failed)
        return error_no_memory();
    latency_table_sort(table);
    return NULL;
}

struct error *latency_add_pair(struct latency_profile *latency, const char *text)
{
    if (!ARRAY_PUSH(&latency->pairs, (struct event_pair){0}))
        return error_no_memory();
    struct event_pair *pair = &latency->pairs.items[latency->pairs.count - 1];
    for (const struct event_pair *earlier = latency->pairs.items; earlier < pair; earlier++)
        if (strcmp(earlier->text, text) == 0)
            return error_usage("--pair '%s' is given twice, so it would count twice", text);
    TRY(pair_init(pair, text));
    pair->activity = latency_table_activity(&latency->table, LATENCY_PAIR, text, strlen(text));
    return NULL;
}

struct error *latency_check_pairs(struct latency_profile *latency,
                                  const struct event_type *const *types, size_t count)
{
    for (size_t i = 0; i < latency->pairs.count; i++)
        TRY(pair_check(&latency->pairs.items[i], types, count));
    return NULL;
}

struct error *latency_attach(struct latency_profile *latency, struct input *input,
                             struct filter *filter)
{
    latency->summary = input_summary(input);
    latency->table.stacks.size_max = STACKS_SIZE_MAX;
    latency->replay =
        (struct replay){{.type = study,
                         .thread_begin = begin_thread,
                         .thread_end = end_thread,
                         .resume = add_absence,
                         .call = add_call,
                         .span = add_span,
                         .request = add_request,
                         .request_summary = add_request_summary,
                         .wait = add_wait,
                         .gap = add_gap,
                         .event = add_event,
                         .end = finish},
                        latency,
                        .type_size = sizeof(struct latency_type) +
                                     PAIR_SIDES * latency->pairs.count * sizeof(struct pair_role),
                        .filter = filter,
                        .stacks = &latency->table.stacks};
    return replay_attach(&latency->replay, input);
}

void latency_deinit(struct latency_profile *latency)
{
    replay_deinit(&latency->replay);
    for (size_t i = 0; i < latency->pairs.count; i++)
        pair_deinit(&latency->pairs.items[i]);
    free(latency->pairs.items);
    latency_table_deinit(&latency->table);
    map_deinit_and_free(&latency->interrupts);
    buffer_deinit(&latency->name);
}
