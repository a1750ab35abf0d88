#include "record/flight/history.h"

#include "base/clock.h"

struct kept_chunk {
    struct kept_chunk *next;
    struct span span;
    size_t size;
    uint8_t sections[];
};

static void drop_oldest(struct history *history)
{
    struct kept_chunk *chunk = history->oldest;
    history->oldest = chunk->next;
    history->size -= sizeof *chunk + chunk->size;
    history->dropped_until = chunk->span.watermark;
    free(chunk);
}

/* A chunk may be as large as a small ring, and the ring must not be left with next to nothing. */
static bool must_make_room(const struct history *history, size_t footprint)
{
    const struct kept_chunk *oldest = history->oldest;
    uint64_t size = history->size + footprint;
    return oldest && size > history->capacity && size - oldest->size >= history->capacity / 2 &&
           oldest->span.last < history->hold && !history->is_frozen;
}

static struct error *add_chunk(struct chunk_keeper *keeper, const struct span *span,
                               const void *sections, size_t size)
{
    struct history *history = CONTAINER_OF(keeper, struct history, keeper);
    size_t footprint = sizeof(struct kept_chunk) + size;
    while (must_make_room(history, footprint))
        drop_oldest(history);
    struct kept_chunk *chunk = malloc(footprint);
    if (!chunk)
        return error_no_memory();
    *chunk = (struct kept_chunk){NULL, *span, size};
    memcpy(chunk->sections, sections, size);
    *(history->oldest ? &history->newest->next : &history->oldest) = chunk;
    history->newest = chunk;
    history->size += footprint;
    return NULL;
}

void history_init(struct history *history, uint64_t capacity)
{
    *history = (struct history){{add_chunk}, capacity, .hold = TIME_NEVER};
}

void history_deinit(struct history *history)
{
    while (history->oldest)
        drop_oldest(history);
}

void history_begin_passing(struct history *history)
{
    history->last_lasting = history->oldest ? history->newest : NULL;
}

void history_drop_passing(struct history *history)
{
    struct kept_chunk *last = TAKE(history->last_lasting);
    if (!last)
        return;
    while (last->next) {
        struct kept_chunk *chunk = last->next;
        last->next = chunk->next;
        history->size -= sizeof *chunk + chunk->size;
        free(chunk);
    }
    history->newest = last;
}

bool history_halve(struct history *history)
{
    uint64_t size = history->size;
    while (history->oldest != history->newest && history->oldest && history->size > size / 2)
        drop_oldest(history);
    return history->size < size;
}

struct error *history_save(const struct history *history, const struct parts *parts,
                           const char *path, uint64_t end, const char *reason)
{
    CLEANUP(part_deinit) struct part part = PART_NONE;
    TRY(part_open(&part, parts, path, MAX(parts->header.start, history->dropped_until),
                  (struct attribute){"snapshot", reason}));
    for (const struct kept_chunk *chunk = history->oldest; chunk; chunk = chunk->next)
        TRY(sink_events(&part.sink, chunk->span.first, chunk->sections, chunk->size));
    TRY(sink_finish(&part.sink, end, NULL));
    return output_publish(&part.output);
}
