/* How the parts of a replay call each other. Private to this folder. */
#pragma once

#include "base/clock.h"
#include "model/fields.h"
#include "replay/replay.h"

#define TELL(replay, hook, ...)                                                                    \
    do {                                                                                           \
        if ((replay)->hooks.hook)                                                                  \
            (replay)->hooks.hook((replay)->context, __VA_ARGS__);                                  \
    } while (0)

/* Takes an event of this struct replay_type. */
typedef struct error *event_receiver(void *type, const struct event *event);

/* Each deals with the event in hand. */
typedef void step_handler(struct replay *replay, struct replay_step *step);

static inline int64_t step_number(const struct replay_step *step, int field, int64_t otherwise)
{
    const struct value *value = value_at(step->event, field);
    return value ? value->i : otherwise;
}

static inline uint64_t step_number_up_to(const struct replay_step *step, int field, uint64_t most)
{
    uint64_t number = (uint64_t)step_number(step, field, 0);
    return MIN(number, most);
}

static inline uint32_t step_stack(const struct replay *replay, const struct replay_step *step)
{
    return replay->stacks && step->event->stack
               ? stack_table_add(replay->stacks, step->event->stack)
               : 0;
}

/* Whether no event of the thread's machine from now on can be missing. */
static inline bool is_trusted(const struct replay *replay, const struct replay_thread *thread)
{
    return replay->now >= replay->trusted_from[thread->task.host ? thread->task.host->index : 0];
}

/* The end of the trace, or of the thread's own among those that are merged. */
static inline uint64_t end_for(const struct replay_thread *thread, uint64_t ts)
{
    return thread->task.host ? MIN(ts, thread->task.host->end) : ts;
}

/* threads.c. A thread that is returned is NULL without memory. */
struct replay_thread *threads_find_actor(struct replay *replay, const struct event *event);
struct task threads_object_task(const struct replay_step *step);
struct replay_thread *threads_object(struct replay *replay, const struct replay_step *step);
void threads_begin_tracing(struct replay *replay, struct replay_thread *thread);
/* A dead thread is seen again, so its id has been reused. Returns the new one. */
struct replay_thread *threads_renew(struct replay *replay, struct replay_thread *thread);
/* Keeps a thread's memory, or lets go of it. Both take NULL. */
struct replay_thread *thread_hold(struct replay_thread *thread);
void thread_release(struct replay *replay, struct replay_thread *thread);
void threads_sweep(struct replay *replay);
void threads_forget_all(struct replay *replay);
step_handler threads_attach, threads_fork, threads_exec, threads_exit, threads_rename;

/* Most events are of the same thread as the one before. */
static inline struct replay_thread *threads_actor(struct replay *replay, const struct event *event)
{
    struct replay_thread *latest = replay->latest_thread;
    return LIKELY(latest && !memcmp(&latest->task, event->task, sizeof latest->task))
               ? latest
               : threads_find_actor(replay, event);
}

static inline void threads_trace(struct replay *replay, struct replay_thread *thread)
{
    if (UNLIKELY(thread && !thread->is_traced))
        threads_begin_tracing(replay, thread);
}

/* states.c */
void states_attach(struct replay *replay, struct replay_thread *thread, int64_t state);
void states_create(struct replay *replay, struct replay_thread *thread);
void states_find_running(struct replay *replay, const struct replay_step *step);
void states_wait(struct replay *replay, const struct long_wait *wait);
void states_lose(struct replay *replay, struct replay_thread *thread, uint64_t ts);
void states_finish(struct replay *replay, struct replay_thread *thread, uint64_t end);
void turns_lose(struct replay *replay);
void turns_finish(struct replay *replay, uint64_t end);
step_handler states_switch, states_wake, states_migrate;

/* For an event that only a traced thread on a CPU causes. */
static inline void saw_running(struct replay *replay, const struct replay_step *step)
{
    threads_trace(replay, step->thread);
    if (UNLIKELY(replay->needs & REPLAY_STATES && step->thread &&
                 step->thread->state != THREAD_RUNNING))
        states_find_running(replay, step);
}

/* wakeups.c */
void wakeups_judge(struct replay *replay, const struct replay_step *step);
void wakeups_hear_wait(struct replay *replay, const struct long_wait *wait);
/* Tells of the thread's doubtful wake-up. `exit` is that of its call, or NULL. */
void wakeups_settle(struct replay *replay, struct replay_thread *thread, const struct event *exit);

/* replay.c */
void replay_take_care(struct replay *replay, uint64_t ts);

/* All that is done with an event. It is inline so that the commonest handlers can be too. */
static inline __attribute__((always_inline)) struct error *
take_step(const struct replay_type *type, const struct event *event, step_handler *handle)
{
    struct replay *replay = type->replay;
    if (UNLIKELY(replay->needs_care))
        replay_take_care(replay, event->ts);
    replay->now = MAX(replay->now, event->ts);
    replay->events += !type->meaning.is_derived;
    struct replay_step *step = &replay->step;
    *step = (struct replay_step){event, type, .is_chosen = true};
    if (LIKELY(type->follows_actor && event->task))
        step->thread = threads_actor(replay, event);
    if (UNLIKELY(type->is_filtered_plainly))
        step->is_chosen = filter_matches(replay->filter, event);
    if (handle)
        handle(replay, step);
    if (!type->skips_event_hook && LIKELY(!replay->failure))
        TRY(replay->hooks.event(replay->context, step));
    return UNLIKELY(replay->failure) ? TAKE(replay->failure) : NULL;
}

/* calls.c. Most events of a large trace are calls, so each side takes its whole step itself. */
event_receiver calls_take_entry, calls_take_exit;
void open_call_abandon(struct replay *replay, struct replay_thread *thread, enum extent extent,
                       uint64_t ts);

/* spans.c */
step_handler spans_begin, spans_end, spans_add_request;
void spans_abandon(struct replay *replay);
void open_spans_deinit(struct replay *replay);

struct nameless_name {
    char text[32];
};

/* What the first three fields of any event of requests say. Its name may point into the room. */
struct replay_request request_kind_of(const struct replay_step *step, struct nameless_name *room);

/* light.c */
step_handler light_take_summary, light_take_detail, light_take_counted_request, light_take_stint;

/* selection.c */
void selection_study(struct replay *replay, struct replay_type *type);
void selection_keep_arguments(struct replay *replay, const struct replay_step *entry);
/* Both set the step's `is_chosen`, and return whether the fact is chosen. */
bool selection_choose_call(struct replay *replay, struct replay_step *exit,
                           const struct open_call *entry);
bool selection_choose(struct replay *replay, struct replay_step *step);

/* A merged trace renumbers the threads of events, but not those that are named in fields. */
static inline int32_t step_thread_id(const struct replay_step *step, uint64_t in_field)
{
    const struct task *task = step->event->task;
    uint32_t shift = task ? (uint32_t)(task->tid - host_local_id(step->event->host, task->tid)) : 0;
    return in_field ? (int32_t)((uint32_t)in_field + shift) : 0;
}
