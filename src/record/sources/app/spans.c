#include "record/sources/app/spans.h"

#include <xxhash.h>

/* Past this, begins are evidently not being ended, and all are forgotten. */
#define OPEN_MAX (1U << 18)
#define LOSERS_MAX 4096

struct open_span {
    uint64_t ts;
    uint64_t serial;
    int32_t thread;
    bool emitted;
    struct open_span *next; /* the enclosing span of the same name, or the next spare */
};

static uint64_t hash_text(const struct value *text, uint64_t seed)
{
    return XXH3_64bits_withSeed(text->data, text->length, seed);
}

static uint64_t key_of(const struct app_type *type, int32_t thread, const struct value *sent)
{
    const uint64_t odd = 0x9e3779b97f4a7c15;
    switch (type->kind) {
    case WEFT_TRACE_BEGIN:
    case WEFT_TRACE_END:
        return type->name_hash + (uint32_t)thread * odd;
    case WEFT_TRACE_BEGIN_ID:
    case WEFT_TRACE_END_ID:
        return ~type->name_hash + sent[0].u * odd;
    case WEFT_TRACE_SCOPE_BEGIN:
    case WEFT_TRACE_SCOPE_END:
        return type->name_hash * odd + sent[0].u * odd;
    default:
        return hash_text(&sent[1], hash_text(&sent[0], type->name_hash));
    }
}

static void free_chain(struct open_span *span)
{
    while (span) {
        struct open_span *next = span->next;
        free(span);
        span = next;
    }
}

static void forget_all(struct app_spans *spans)
{
    MAP_FOR_EACH (entry, &spans->open)
        free_chain(entry->value);
    map_clear(&spans->open);
    spans->count = 0;
}

static bool spans_a_loss(const struct app_spans *spans, const struct open_span *span,
                         const struct app_type *type, int32_t thread)
{
    if (LIKELY(span->serial >= spans->last_loss))
        return false;
    bool is_local = thread == span->thread &&
                    (type->kind == WEFT_TRACE_END || type->kind == WEFT_TRACE_SCOPE_END);
    const uint64_t *own = map_get(&spans->last_loss_by_thread, (uint32_t)thread);
    return !is_local || span->serial < spans->last_loss_of_any_thread ||
           (own && span->serial < *own);
}

static void end_span(struct app_spans *spans, struct session *session, const struct app_type *type,
                     const struct event *event, int32_t thread, struct value *values, uint64_t key)
{
    struct open_span *span = map_remove(&spans->open, key);
    bool begin_was_emitted = false;
    values[0] = value_missing(VALUE_UNKNOWN);
    if (span) {
        if (!spans_a_loss(spans, span, type, thread))
            values[0] = value_unsigned(event->ts - MIN(span->ts, event->ts));
        begin_was_emitted = span->emitted;
        if (span->next && !map_put(&spans->open, key, span->next))
            free_chain(span->next);
        span->next = spans->spare;
        spans->spare = span;
        spans->count--;
    }
    if (begin_was_emitted || verdict_allows(&type->verdict, event))
        session_emit(session, event);
}

static void begin_span(struct app_spans *spans, struct session *session,
                       const struct app_type *type, const struct event *event, int32_t thread,
                       uint64_t key)
{
    bool wanted = verdict_allows(&type->verdict, event);
    if (wanted)
        session_emit(session, event);
    if (spans->count >= OPEN_MAX)
        forget_all(spans);
    struct open_span *earlier = map_get(&spans->open, key);
    struct open_span opened = {event->ts, spans->serial++, thread, wanted, earlier};
    if (earlier && type->kind != WEFT_TRACE_BEGIN) {
        *earlier = opened;
        earlier->next = NULL;
        return;
    }
    struct open_span *span = spans->spare ? spans->spare : calloc(1, sizeof(*span));
    if (!span || !map_put(&spans->open, key, span)) {
        spans->spare = span;
        return forget_all(spans);
    }
    spans->spare = span->next;
    *span = opened;
    spans->count++;
}

void spans_emit(struct app_spans *spans, struct session *session, const struct app_type *type,
                const struct event *event, int32_t thread, struct value *values)
{
    uint64_t key = key_of(type, thread, values + 1);
    if (type->is_end)
        return end_span(spans, session, type, event, thread, values, key);
    if (type->implied_end && map_get(&spans->open, key)) {
        struct event end = *event;
        end.type = &type->implied_end->type;
        end.values = values;
        end_span(spans, session, type->implied_end, &end, thread, values, key);
    }
    begin_span(spans, session, type, event, thread, key);
}

void spans_note_loss(struct app_spans *spans, int32_t thread)
{
    spans->last_loss = spans->serial;
    uint64_t *own = NULL;
    if (thread && spans->last_loss_by_thread.count < LOSERS_MAX)
        own = map_get_or_allocate(&spans->last_loss_by_thread, (uint32_t)thread, sizeof(*own));
    *(own ? own : &spans->last_loss_of_any_thread) = spans->serial;
}

void spans_deinit(struct app_spans *spans)
{
    forget_all(spans);
    free_chain(spans->spare);
    map_deinit(&spans->open);
    map_deinit_and_free(&spans->last_loss_by_thread);
}
