/* Takes each event to the part of the replay that knows it, and decides what a loss makes unsure.
 */
#include <math.h>

#include "replay/engine.h"

void replay_fail(struct replay *replay, struct error *error)
{
    if (replay->failure)
        error_destroy(error);
    else
        replay->failure = error;
}

static void add_sample(struct replay *replay, struct replay_step *step)
{
    saw_running(replay, step);
    if (!selection_choose(replay, step))
        return;
    if (step->thread)
        step->thread->totals.samples++;
    TELL(replay, sample, step);
}

static struct value text_of(const struct event *event, const char *field)
{
    const struct value *text = value_at(event, string_field(event->type, field));
    return text && text->length ? *text : value_text("");
}

static void add_throttling(struct replay *replay, struct replay_step *step)
{
    const struct event *event = step->event;
    uint64_t duration = MIN(event_integer(event, "duration", 0), event->ts);
    if (step->thread)
        TELL(replay, throttling,
             &(struct throttling){step->thread, event->ts - duration, event->ts,
                                  text_of(event, "cgroup")});
}

static void add_wait(struct replay *replay, struct replay_step *step)
{
    const struct event_meaning *meaning = &step->type->meaning;
    const struct event *event = step->event;
    bool is_chosen = selection_choose(replay, step);
    const struct value *duration = value_at(event, meaning->duration);
    if (!step->thread || !duration)
        return;
    struct long_wait wait = {step->thread,
                             event,
                             event->ts - MIN(duration->u, event->ts),
                             event->ts,
                             (int32_t)step_number(step, meaning->state, SLEEP_UNKNOWN),
                             .is_open = event_integer(event, "open", false),
                             .waker = threads_object_task(step)};
    if (wait.sleep != SLEEP_UNKNOWN && event->type->fields[meaning->state].kind == KIND_ENUM)
        wait.state = field_label(&event->type->fields[meaning->state], wait.sleep);
    wait.lock = event_integer(event, "lock", 0);
    wait.lock_name = text_of(event, "futex");
    wait.lock_file = text_of(event, "lock_file");
    wait.owner_tid = step_thread_id(step, event_integer(event, "owner_tid", 0));
    threads_trace(replay, step->thread);
    if (replay->needs & REPLAY_STATES) {
        states_wait(replay, &wait);
        wakeups_hear_wait(replay, &wait);
    }
    if (is_chosen)
        TELL(replay, wait, &wait);
}

static void add_reading(struct replay *replay, struct replay_step *step)
{
    const struct event_meaning *meaning = &step->type->meaning;
    const struct event *event = step->event;
    const struct value *value = value_at(event, meaning->value);
    const struct value *name = meaning->text < 0 ? &meaning->name : value_at(event, meaning->text);
    if (!(selection_choose(replay, step) || replay->tells_of_unchosen) || !value || !name)
        return;
    uint8_t kind = event->type->fields[meaning->value].kind;
    struct counter_reading reading = {event, step->type, name->length ? *name : value_text(""),
                                      kind == KIND_FLOAT      ? value->f
                                      : kind == KIND_UNSIGNED ? (double)value->u
                                                              : (double)value->i,
                                      (uint64_t)step_number(step, meaning->duration, 0)};
    if (isfinite(reading.amount))
        TELL(replay, reading, &reading);
}

static void lose_thread(struct replay *replay, struct replay_thread *thread, uint64_t ts)
{
    wakeups_settle(replay, thread, NULL);
    open_call_abandon(replay, thread, EXTENT_NO_END, ts);
    states_lose(replay, thread, ts);
}

/* Threads move between CPUs, so a loss on one leaves all the machine's threads in doubt. */
static void lose_all(struct replay *replay, const struct replay_gap *gap)
{
    const struct host *host = gap->event ? gap->event->host : NULL;
    for (size_t i = 0; i < HOSTS_MAX; i++)
        if (!host || host->index == i)
            replay->trusted_from[i] = MAX(replay->trusted_from[i], gap->loss.until);
    MAP_FOR_EACH (entry, &replay->threads) {
        struct replay_thread *thread = entry->value;
        if (!host || !thread->task.host || thread->task.host->index == host->index)
            lose_thread(replay, thread, gap->loss.from);
    }
    turns_lose(replay);
}

/* Only a loss that may stand for switches or system calls breaks states and calls. */
static void add_loss(struct replay *replay, struct replay_step *step)
{
    struct replay_gap gap = {loss_of(step->event), step->event};
    losses_add(&replay->lost, gap.loss);
    if (gap.loss.scope == LOSS_OF_ANY)
        lose_all(replay, &gap);
    else if (gap.loss.scope == LOSS_OF_THREAD && step->thread)
        lose_thread(replay, step->thread, gap.loss.from);
    TELL(replay, gap, &gap);
}

/* Damage reaches from the last event before it to the first one after. */
static void close_damage(struct replay *replay, uint64_t until)
{
    struct replay_gap gap = {{LOSS_OF_ANY, replay->now, MAX(replay->now, until),
                              .reason = value_text("this part of the file could not be read")}};
    replay->has_damage = false;
    lose_all(replay, &gap);
    TELL(replay, gap, &gap);
}

void replay_add_damage(struct replay *replay)
{
    replay->has_damage = replay->needs_care = true;
}

void replay_take_care(struct replay *replay, uint64_t ts)
{
    if (replay->has_damage)
        close_damage(replay, ts);
    if (replay->threads.count > replay->sweep_at)
        threads_sweep(replay);
    replay->needs_care = false;
}

static struct error *take_event(void *type, const struct event *event)
{
    return take_step(type, event, ((const struct replay_type *)type)->handle);
}

/* Once for each type, since the needs of a replay do not change. */
static void choose_handler(const struct replay *replay, struct replay_type *type)
{
    static const struct {
        step_handler *handle;
        unsigned needs;
        bool chooses;            /* otherwise the event is filtered as it stands */
        event_receiver *receive; /* in place of take_event and `handle` */
    } roles[ROLE_COUNT] = {
        [ROLE_SPAN_BEGIN] = {spans_begin},
        [ROLE_SPAN_END] = {spans_end},
        [ROLE_REQUEST] = {spans_add_request},
        [ROLE_REQUEST_SUMMARY] = {light_take_summary},
        [ROLE_DETAIL] = {light_take_detail},
        [ROLE_COUNTED_REQUEST] = {light_take_counted_request},
        [ROLE_STINT] = {light_take_stint},
        [ROLE_COUNTER] = {add_reading, 0, true},
        [ROLE_SAMPLE] = {add_sample, 0, true},
        [ROLE_WAIT] = {add_wait, 0, true},
        [ROLE_THROTTLED] = {add_throttling, REPLAY_THREADS},
        [ROLE_LOSS] = {add_loss},
        [ROLE_CALL_ENTRY] = {NULL, REPLAY_CALLS, true, calls_take_entry},
        [ROLE_CALL_EXIT] = {NULL, REPLAY_CALLS, true, calls_take_exit},
        [ROLE_SWITCH] = {states_switch, REPLAY_STATES},
        [ROLE_WAKING] = {states_wake, REPLAY_STATES},
        [ROLE_FIRST_WAKING] = {states_wake, REPLAY_STATES},
        [ROLE_MIGRATION] = {states_migrate, REPLAY_STATES},
        [ROLE_ATTACH] = {threads_attach, REPLAY_THREADS},
        [ROLE_FORK] = {threads_fork, REPLAY_THREADS},
        [ROLE_EXEC] = {threads_exec, REPLAY_THREADS},
        [ROLE_EXIT] = {threads_exit, REPLAY_THREADS},
        [ROLE_RENAME] = {threads_rename, REPLAY_THREADS},
    };
    const __typeof__(*roles) *role = &roles[type->meaning.role];
    bool is_handled = (replay->needs & role->needs) == role->needs;
    type->handle = is_handled ? role->handle : NULL;
    type->receive = is_handled && role->receive ? role->receive : take_event;
    type->follows_actor = replay->needs & REPLAY_THREADS && !role_is_of_detail(type->meaning.role);
    type->is_filtered_plainly = replay->filter && !(is_handled && role->chooses);
}

static struct error *find_type(struct replay *replay, const struct event_type *type,
                               struct replay_type **result)
{
    if (LIKELY(*result = map_get(&replay->types, (uintptr_t)type)))
        return NULL;
    struct replay_type *added = arena_allocate(&replay->arena, sizeof *added + replay->type_size);
    if (!added || !map_put(&replay->types, (uintptr_t)type, added))
        return error_no_memory();
    *added = (struct replay_type){
        .replay = replay, .type = type, .data = added + 1, .meaning = meaning_of(type)};
    choose_handler(replay, added);
    selection_study(replay, added);
    TELL(replay, type, added);
    added->skips_event_hook |= !replay->hooks.event;
    added->skips_call_begin |= !replay->hooks.call_begin;
    *result = added;
    return TAKE(replay->failure);
}

struct error *replay_add(struct replay *replay, const struct event *event)
{
    struct replay_type *type = map_get(&replay->types, (uintptr_t)event->type);
    if (UNLIKELY(!type))
        TRY(find_type(replay, event->type, &type));
    return type->receive(type, event);
}

/* With states, any event may be the last before some damage, and so where they become unknown. */
static bool is_needed(const struct replay *replay, enum event_role role)
{
    const struct replay_hooks *hooks = &replay->hooks;
    return hooks->event || replay->needs & REPLAY_STATES || role == ROLE_LOSS ||
           (role_is_call(role) && replay->needs & REPLAY_CALLS) ||
           (role_is_of_life_cycle(role) && replay->needs & REPLAY_THREADS) ||
           (role == ROLE_SPAN_BEGIN && hooks->span_begin) ||
           (role == ROLE_SPAN_END && hooks->span) ||
           (role == ROLE_THROTTLED && hooks->throttling) ||
           (role == ROLE_REQUEST && hooks->request) || (role == ROLE_SAMPLE && hooks->sample) ||
           (role == ROLE_REQUEST_SUMMARY && hooks->request_summary) ||
           (role_is_of_detail(role) && (hooks->detail || hooks->counted_request || hooks->stint)) ||
           (role == ROLE_WAIT && hooks->wait) || (role == ROLE_COUNTER && hooks->reading);
}

static struct error *choose(void *context, const struct event_type *type, struct receiver *receiver)
{
    struct replay_type *known;
    TRY(find_type(context, type, &known));
    if (!known->is_left_out && is_needed(context, known->meaning.role))
        *receiver = (struct receiver){known->receive, known};
    return NULL;
}

void replay_start(struct replay *replay, const struct input_summary *summary)
{
    const struct replay_hooks *hooks = &replay->hooks;
    if (hooks->state || hooks->resume || hooks->turn || hooks->wakeup)
        replay->needs |= REPLAY_STATES;
    if (hooks->wakeup || (replay->filter && filter_names(replay->filter, "file")))
        replay->needs |= REPLAY_FILES;
    if (replay->filter && filter_needs_replay(replay->filter))
        replay->needs |= REPLAY_CALLS;
    replay->filter_names_additions = replay->filter && (filter_names(replay->filter, "file") ||
                                                        filter_names(replay->filter, "dur"));
    if (hooks->call || hooks->call_begin || replay->needs & (REPLAY_FILES | REPLAY_STATES))
        replay->needs |= REPLAY_CALLS;
    if (hooks->thread_begin || hooks->thread_end || hooks->process_end || hooks->wait ||
        hooks->request || hooks->request_summary || hooks->throttling || replay->needs)
        replay->needs |= REPLAY_THREADS;
    replay->summary = summary;
    if (summary) {
        replay->coverage = coverage_of(summary);
        /* Threads that sleep all through a recording make no switch. */
        replay->has_switches = replay->coverage.sources && replay->coverage.switches;
    }
}

struct error *replay_finish(struct replay *replay)
{
    uint64_t end = MAX(replay->now, replay->summary ? replay->summary->end : 0);
    if (replay->has_damage)
        close_damage(replay, end);
    replay->now = end;
    MAP_FOR_EACH (entry, &replay->threads) {
        struct replay_thread *thread = entry->value;
        states_finish(replay, thread, end_for(thread, end));
        wakeups_settle(replay, thread, NULL);
        open_call_abandon(replay, thread, EXTENT_UNFINISHED, end_for(thread, end));
    }
    spans_abandon(replay);
    turns_finish(replay, end);
    threads_forget_all(replay);
    if (replay->failure)
        return TAKE(replay->failure);
    return replay->hooks.end ? replay->hooks.end(replay->context) : NULL;
}

static struct error *on_damage(void *replay)
{
    replay_add_damage(replay);
    return NULL;
}

static struct error *on_end(void *replay)
{
    return replay_finish(replay);
}

struct error *replay_attach(struct replay *replay, struct input *input)
{
    replay_start(replay, input_summary(input));
    return input_add_hooks(
        input,
        &(struct hooks){.context = replay, .gap = on_damage, .end = on_end, .choose = choose});
}

void replay_deinit(struct replay *replay)
{
    replay->hooks = (struct replay_hooks){.thread_end = replay->hooks.thread_end,
                                          .process_end = replay->hooks.process_end};
    turns_finish(replay, 0);
    threads_forget_all(replay);
    open_spans_deinit(replay);
    map_deinit(&replay->types);
    arena_deinit(&replay->arena);
    error_destroy(replay->failure);
    *replay = (struct replay){0};
}
