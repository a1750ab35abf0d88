#include "record/sources/probes/gaps.h"

#include <inttypes.h>
#include <stdarg.h>

#include "base/clock.h"
#include "model/losses.h"

static const struct label reason_labels[] = {
    {"new_process", GAP_NEW_PROCESS},   {"debugger", GAP_DEBUGGER}, {"moved_code", GAP_MOVED_CODE},
    {"changed_file", GAP_CHANGED_FILE}, {"failure", GAP_FAILURE},
};
static const struct field gap_fields[] = {
    {"binary", KIND_STRING},
    {"reason", KIND_ENUM, LABELS(reason_labels)},
    {"earlier", KIND_UNSIGNED, DISPLAY_DURATION},
};
static const struct event_type gap_type = {EVENT_PROBE_GAP, FIELDS(gap_fields)};
static const struct event_type end_type = {"probe_gap_end", .fields = gap_fields, .field_count = 2};

static const char *const explanations[GAP_REASON_COUNT] = {
    [GAP_NEW_PROCESS] = "a process ran before they could be set in it",
    [GAP_DEBUGGER] = "they are out of all processes for as long as a debugger is attached to one",
    [GAP_MOVED_CODE] = "a process has moved that code to memory where the kernel sets none",
    [GAP_CHANGED_FILE] = "the file has changed, and it may be in use before they are set again",
    [GAP_FAILURE] = "some could not be set",
};

static void emit_gap(struct gap_queue *queue, const struct probe_gap *gap, uint64_t ts)
{
    struct value values[] = {value_text(gap->binary), value_signed(gap->reason),
                             value_unsigned(ts - MIN(gap->since, ts))};
    const struct task *task = gap->pid ? session_task(queue->session, gap->pid, gap->pid) : NULL;
    session_emit(queue->session, &(struct event){ts, gap->is_over ? &end_type : &gap_type, values,
                                                 task, .cpu = CPU_UNKNOWN});
    if (!gap->is_over)
        session_note_uncounted(queue->session);
    if (!gap->is_over && !queue->counts[gap->reason]++)
        session_warn(queue->session,
                     "the probes in %s may miss hits: %s\nthe event probe_gap marks each place",
                     gap->binary, explanations[gap->reason]);
}

/* A gap that is found after the recording has passed its start is put at the earliest time left. */
static uint64_t first_time(const struct gap_queue *queue)
{
    return queue->gaps.count ? MAX(queue->gaps.items->since, queue->delivered_until) : TIME_NEVER;
}

static uint64_t refresh(struct stream *stream, unsigned *pressure)
{
    (void)pressure;
    struct gap_queue *queue = CONTAINER_OF(stream, struct gap_queue, stream);
    pthread_mutex_lock(&queue->lock);
    uint64_t ts = first_time(queue);
    pthread_mutex_unlock(&queue->lock);
    return ts;
}

static void emit_until(struct gap_queue *queue, uint64_t until)
{
    pthread_mutex_lock(&queue->lock);
    while (queue->gaps.count && first_time(queue) <= until) {
        struct probe_gap gap = *queue->gaps.items;
        queue->delivered_until = first_time(queue);
        memmove(queue->gaps.items, queue->gaps.items + 1, --queue->gaps.count * sizeof gap);
        /* Emitting can wait for a reader, which the follower must never do. */
        pthread_mutex_unlock(&queue->lock);
        emit_gap(queue, &gap, queue->delivered_until);
        pthread_mutex_lock(&queue->lock);
    }
    pthread_mutex_unlock(&queue->lock);
}

static uint64_t deliver(struct stream *stream, uint64_t until)
{
    emit_until(CONTAINER_OF(stream, struct gap_queue, stream), until);
    return refresh(stream, NULL);
}

struct error *gap_queue_init(struct gap_queue *queue, struct session *session)
{
    *queue = (struct gap_queue){{refresh, deliver}, session, PTHREAD_MUTEX_INITIALIZER};
    return session_add_stream(session, &queue->stream);
}

void gap_queue_deinit(struct gap_queue *queue)
{
    if (queue->session)
        session_remove_stream(queue->session, &queue->stream);
    for (size_t i = 0; i < queue->warnings.count; i++)
        free(queue->warnings.items[i]);
    free(queue->warnings.items);
    free(queue->gaps.items);
}

void gap_queue_add(struct gap_queue *queue, struct probe_gap gap)
{
    pthread_mutex_lock(&queue->lock);
    (void)ARRAY_PUSH(&queue->gaps, gap);
    pthread_mutex_unlock(&queue->lock);
}

void gap_queue_warn(struct gap_queue *queue, const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    pthread_mutex_lock(&queue->lock);
    if (length >= 0 && !ARRAY_PUSH(&queue->warnings, text))
        free(text);
    pthread_mutex_unlock(&queue->lock);
}

void gap_queue_poll(struct gap_queue *queue, uint64_t now)
{
    /* The last round delivered no event that is later than its own start. */
    queue->delivered_until = MAX(queue->delivered_until, queue->next_delivery);
    queue->next_delivery = now;
    pthread_mutex_lock(&queue->lock);
    __auto_type warnings = queue->warnings;
    memset(&queue->warnings, 0, sizeof queue->warnings);
    pthread_mutex_unlock(&queue->lock);
    for (size_t i = 0; i < warnings.count; i++) {
        session_warn(queue->session, "%s", warnings.items[i]);
        free(warnings.items[i]);
    }
    free(warnings.items);
}

void gap_queue_finish(struct gap_queue *queue, uint64_t end)
{
    gap_queue_poll(queue, end);
    pthread_mutex_lock(&queue->lock);
    for (size_t i = 0; i < queue->gaps.count; i++)
        queue->gaps.items[i].since = MIN(queue->gaps.items[i].since, end);
    pthread_mutex_unlock(&queue->lock);
    queue->delivered_until = end;
    emit_until(queue, end);
    uint64_t total = 0;
    for (size_t i = 0; i < GAP_REASON_COUNT; i++)
        total += queue->counts[i];
    if (total > 1)
        session_warn(queue->session,
                     "the probes had %" PRIu64 " gaps, whose hits cannot be counted", total);
}
