/* The facts that only a light recording has: counts of requests, and the detail of slow ones. */
#include "model/light.h"
#include "replay/engine.h"

static struct value text_at(const struct event *event, int field)
{
    const struct value *text = value_at(event, field);
    return text && text->length ? *text : value_text("");
}

void light_take_summary(struct replay *replay, struct replay_step *step)
{
    const struct event *event = step->event;
    const struct value *histogram = value_at(event, SUMMARY_HISTOGRAM);
    struct nameless_name room;
    struct request_summary summary = {
        .kind = request_kind_of(step, &room),
        .total = step_number_up_to(step, SUMMARY_TOTAL, UINT64_MAX),
        .shortest = step_number_up_to(step, SUMMARY_SHORTEST, UINT64_MAX),
        .longest = step_number_up_to(step, SUMMARY_LONGEST, UINT64_MAX),
        .buckets = histogram ? histogram->items : NULL,
        .bucket_count = histogram ? histogram->length : 0,
    };
    summary.kind.start = event->ts - step_number_up_to(step, SUMMARY_PERIOD, event->ts);
    summary.kind.end = event->ts;
    summary.kind.queued = step_number_up_to(step, SUMMARY_QUEUED, summary.total);
    summary.kind.has_queued = value_at(event, SUMMARY_QUEUED);
    if (step->is_chosen || replay->tells_of_unchosen)
        TELL(replay, request_summary, &summary);
}

void light_take_counted_request(struct replay *replay, struct replay_step *step)
{
    const struct event *event = step->event;
    struct nameless_name room;
    struct replay_request request = request_kind_of(step, &room);
    request.end = event->ts - step_number_up_to(step, COUNTED_LATE, event->ts);
    request.start = request.end - step_number_up_to(step, COUNTED_DURATION, request.end);
    request.queued = step_number_up_to(step, COUNTED_QUEUED, request.end - request.start);
    request.has_queued = value_at(event, COUNTED_QUEUED);
    request.first_tid = step_thread_id(step, step_number_up_to(step, COUNTED_FIRST_TID, INT32_MAX));
    if (event->task)
        TELL(replay, counted_request, &request);
}

void light_take_detail(struct replay *replay, struct replay_step *step)
{
    const struct event *event = step->event;
    uint64_t end = event->ts - MIN(event_integer(event, "late", 0), event->ts);
    if (event->task)
        TELL(replay, detail, event->task, end - MIN(event_integer(event, "dur", 0), end), end);
}

static struct task named_task(const struct replay_step *step, int tid_field, int comm_field)
{
    struct value comm = text_at(step->event, comm_field);
    struct task task = {.tid = step_thread_id(step, step_number_up_to(step, tid_field, INT32_MAX)),
                        .host = step->event->host};
    memcpy(task.comm, comm.data, MIN(comm.length, COMM_SIZE - 1U));
    return task;
}

void light_take_stint(struct replay *replay, struct replay_step *step)
{
    static const enum wake_cause causes[] = {
        [STINT_WOKEN_BY_THREAD] = WOKEN_BY_THREAD,
        [STINT_WOKEN_BY_PACKET] = WOKEN_BY_PACKET,
        [STINT_WOKEN_BY_INTERRUPT] = WOKEN_BY_INTERRUPT,
        [STINT_WOKEN_BY_TIMEOUT] = WOKEN_BY_INTERRUPT,
    };
    const struct event *event = step->event;
    if (!event->task || !replay->hooks.stint)
        return;
    uint64_t waking = (uint64_t)step_number(step, STINT_WAKING, -1);
    struct replay_stint stint = {
        .event = event,
        .end = event->ts - step_number_up_to(step, STINT_LATE, event->ts),
        .sleep = (int32_t)step_number(step, STINT_STATE, SLEEP_UNKNOWN),
        .waking = waking < COUNT_OF(causes) ? causes[waking] : WOKEN_UNSEEN,
        .waker = named_task(step, STINT_WAKER_TID, STINT_WAKER_COMM),
        .holder = named_task(step, STINT_HOLDER_TID, STINT_HOLDER_COMM),
        .call = text_at(event, STINT_CALL),
        .futex =
            futex_wait_of(event, (struct futex_fields){STINT_FUTEX_ADDRESS, STINT_FUTEX_OPERATION,
                                                       STINT_FUTEX_VALUE}),
        .is_open = step_number(step, STINT_IS_OPEN, false),
        .has_timed_out = waking == STINT_WOKEN_BY_TIMEOUT,
        .is_signalled = step_number(step, STINT_IS_SIGNALLED, false),
        .is_for_io = step_number(step, STINT_IS_FOR_IO, false),
    };
    stint.woken = stint.end - step_number_up_to(step, STINT_RUNNABLE, stint.end);
    stint.left = stint.woken - step_number_up_to(step, STINT_BLOCKED, stint.woken);
    stint.start = stint.left - step_number_up_to(step, STINT_RAN, stint.left);
    stint.preempted = step_number_up_to(step, STINT_PREEMPTED, stint.left - stint.start);
    stint.held = step_number_up_to(step, STINT_HELD, stint.end - stint.woken);
    int64_t timeout = step_number(step, STINT_TIMEOUT, 0);
    if (timeout)
        stint.deadline = timeout < 0 ? TIME_NEVER : stint.left + (uint64_t)timeout;
    replay->hooks.stint(replay->context, &stint);
}
