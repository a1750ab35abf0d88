/*
 * Spans and requests. The source of a span has paired its two ends already, and has left `dur` out
 * of the end if it could not be sure. So an end leads back to the very time of its begin, by which
 * that is found. Begins are kept only for a consumer that asks for them.
 */
#include <xxhash.h>

#include "replay/engine.h"

enum {
    OPEN_SPANS_SIZE_MAX = 16 << 20,
};

/* They are reused, so that a span allocates nothing. */
struct open_span {
    struct open_span *next_spare;
    const struct replay_type *type;
    uint64_t start;
    uint32_t stack;
    bool is_chosen;
    struct memo memo;
};

/* Threads are told apart only where a span cannot move between them. */
static uint64_t key_of(const struct replay_step *step, uint64_t start)
{
    const struct event_meaning *meaning = &step->type->meaning;
    const struct task *task = step->event->task;
    const struct value *id = value_at(step->event, meaning->span_id);
    const struct value *channel = value_at(step->event, meaning->channel);
    uint64_t parts[] = {start, task ? (uint64_t)task->pid : 0, task ? (uint64_t)task->tid : 0};
    if (id || channel)
        parts[2] = id ? id->u : XXH3_64bits(channel->data, channel->length);
    return XXH3_64bits_withSeed(parts, sizeof parts, meaning->name_hash);
}

static void tell(struct replay *replay, const struct replay_span *span)
{
    if (span->is_chosen || replay->tells_of_unchosen)
        TELL(replay, span, span);
}

static void set_aside(struct replay *replay, struct open_span *open)
{
    open->next_spare = replay->spare_spans;
    replay->spare_spans = open;
}

static void abandon(struct replay *replay, struct open_span *open)
{
    tell(replay,
         &(struct replay_span){NULL, open->type, EXTENT_UNFINISHED, open->start, open->start, NULL,
                               &open->memo, open->stack, open->is_chosen});
    set_aside(replay, open);
}

void spans_abandon(struct replay *replay)
{
    MAP_FOR_EACH (entry, &replay->open_spans)
        abandon(replay, entry->value);
    map_clear(&replay->open_spans);
    while (replay->spare_spans) {
        AUTO_FREE struct open_span *spare = replay->spare_spans;
        replay->spare_spans = spare->next_spare;
        buffer_deinit(&spare->memo.text);
    }
    replay->open_span_size = 0;
}

void open_spans_deinit(struct replay *replay)
{
    spans_abandon(replay);
    map_deinit(&replay->open_spans);
}

void spans_begin(struct replay *replay, struct replay_step *step)
{
    threads_trace(replay, step->thread);
    if (!replay->hooks.span_begin)
        return;
    if (replay->open_span_size > OPEN_SPANS_SIZE_MAX)
        spans_abandon(replay);
    uint64_t key = key_of(step, step->event->ts);
    struct open_span *twin = map_remove(&replay->open_spans, key);
    if (twin)
        abandon(replay, twin);
    if (!replay->spare_spans && (replay->spare_spans = calloc(1, sizeof *replay->spare_spans)))
        replay->open_span_size += sizeof *replay->spare_spans;
    struct open_span *open = replay->spare_spans;
    if (!replay_require(replay, open && map_put(&replay->open_spans, key, open)))
        return;
    replay->spare_spans = open->next_spare;
    size_t capacity = open->memo.text.capacity;
    *open = (struct open_span){
        NULL, step->type, step->event->ts, step_stack(replay, step), step->is_chosen, open->memo};
    open->memo.text.size = 0;
    replay->hooks.span_begin(replay->context, step, &open->memo);
    replay->open_span_size += open->memo.text.capacity - capacity;
}

void spans_end(struct replay *replay, struct replay_step *step)
{
    const struct event *event = step->event;
    const struct value *duration = value_at(event, step->type->meaning.duration);
    bool is_whole = duration && duration->u <= event->ts;
    struct replay_span span = {step->thread,
                               step->type,
                               is_whole ? EXTENT_WHOLE : EXTENT_NO_START,
                               event->ts - (is_whole ? duration->u : 0),
                               event->ts,
                               event,
                               .is_chosen = step->is_chosen};
    threads_trace(replay, step->thread);
    struct open_span *open = is_whole && replay->open_spans.count
                                 ? map_remove(&replay->open_spans, key_of(step, span.start))
                                 : NULL;
    if (open) {
        span.memo = &open->memo;
        span.stack = open->stack;
        set_aside(replay, open);
    }
    tell(replay, &span);
}

struct replay_request request_kind_of(const struct replay_step *step, struct nameless_name *room)
{
    static const struct descriptor unknown;
    const struct event *event = step->event;
    const struct value *name = value_at(event, REQUEST_NAME);
    struct replay_request request = {
        .thread = step->thread,
        .event = event,
        .protocol = (enum request_protocol)step_number_up_to(step, REQUEST_PROTOCOL, UINT8_MAX),
        .role = (enum request_role)step_number_up_to(step, REQUEST_ROLE, REQUEST_MADE),
        .has_name = name && name->length,
        .connection = event->file_count ? event->files->descriptor : &unknown,
        .is_chosen = step->is_chosen,
    };
    if (!request.has_name)
        snprintf(room->text, sizeof room->text, "%s exchange",
                 field_label(&request_type.fields[REQUEST_PROTOCOL], request.protocol)
                     ?: "unknown");
    request.name = request.has_name ? *name : value_text(room->text);
    return request;
}

void spans_add_request(struct replay *replay, struct replay_step *step)
{
    const struct event *event = step->event;
    struct nameless_name room;
    struct replay_request request = request_kind_of(step, &room);
    request.first_tid = step_thread_id(step, step_number_up_to(step, REQUEST_FIRST_TID, INT32_MAX));
    request.extent = step->type->meaning.is_unanswered ? EXTENT_UNFINISHED : EXTENT_WHOLE;
    request.end = event->ts - step_number_up_to(step, REQUEST_LATE, event->ts);
    request.start = request.end - step_number_up_to(step, REQUEST_DURATION, request.end);
    request.queued = step_number_up_to(step, REQUEST_QUEUED, request.end - request.start);
    request.has_queued = value_at(event, REQUEST_QUEUED);
    request.has_failed = step_number_up_to(step, REQUEST_FAILED, 1);
    if (value_at(event, REQUEST_DURATION) && (request.is_chosen || replay->tells_of_unchosen))
        TELL(replay, request, &request);
}
