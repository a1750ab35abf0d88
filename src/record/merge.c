#include "record/merge.h"

#include "base/clock.h"

struct error *merge_add(struct merge *merge, struct stream *stream)
{
    if (!ARRAY_RESERVE(&merge->heap, merge->streams.count + 1) ||
        !ARRAY_PUSH(&merge->streams, stream))
        return error_no_memory();
    return NULL;
}

void merge_remove(struct merge *merge, struct stream *stream)
{
    for (size_t i = 0; i < merge->streams.count; i++) {
        if (merge->streams.items[i] == stream) {
            memmove(&merge->streams.items[i], &merge->streams.items[i + 1],
                    (--merge->streams.count - i) * sizeof(void *));
            return;
        }
    }
}

void merge_deinit(struct merge *merge)
{
    free(merge->streams.items);
    free(merge->heap.items);
    *merge = (struct merge){0};
}

/* As one wide comparison, since a branch on it could not be predicted. */
static inline bool comes_first(struct waiting_stream a, struct waiting_stream b)
{
    return ((unsigned __int128)a.ts << 64 | a.index) < ((unsigned __int128)b.ts << 64 | b.index);
}

static inline void sift_down(struct waiting_stream *heap, size_t count, size_t index,
                             struct waiting_stream moving)
{
    for (size_t child; (child = 2 * index + 1) < count; index = child) {
        if (child + 1 < count)
            child += comes_first(heap[child + 1], heap[child]);
        if (comes_first(moving, heap[child]))
            break;
        heap[index] = heap[child];
    }
    heap[index] = moving;
}

void merge_refresh(struct merge *merge, size_t first, uint64_t horizon, unsigned *pressure)
{
    size_t count = 0;
    for (size_t i = first; i < merge->streams.count; i++) {
        struct stream *stream = merge->streams.items[i];
        uint64_t ts = stream->refresh(stream, pressure);
        if (ts <= horizon)
            merge->heap.items[count++] = (struct waiting_stream){ts, i};
    }
    for (size_t i = count / 2; i-- > 0;)
        sift_down(merge->heap.items, count, i, merge->heap.items[i]);
    merge->heap.count = count;
    merge->horizon = horizon;
}

uint64_t merge_next(const struct merge *merge)
{
    return merge->heap.count ? merge->heap.items[0].ts : TIME_NEVER;
}

static inline void deliver_first(struct merge *merge, uint64_t until)
{
    size_t index = merge->heap.items[0].index;
    struct stream *first = merge->streams.items[index];
    uint64_t next = first->deliver(first, until);
    /* Delivering may have added a stream, and so moved the heap. */
    struct waiting_stream *heap = merge->heap.items;
    struct waiting_stream moving =
        next <= merge->horizon ? (struct waiting_stream){next, index} : heap[--merge->heap.count];
    sift_down(heap, merge->heap.count, 0, moving);
}

void merge_deliver(struct merge *merge, uint64_t until)
{
    deliver_first(merge, until);
}

unsigned merge_round(struct merge *merge, uint64_t horizon)
{
    unsigned pressure = 0;
    merge_refresh(merge, 0, horizon, &pressure);
    while (merge->heap.count) {
        const struct waiting_stream *heap = merge->heap.items;
        uint64_t until = horizon;
        for (size_t child = 1; child <= 2 && child < merge->heap.count; child++)
            until = MIN(until, heap[child].ts - (heap[child].index < heap[0].index));
        deliver_first(merge, until);
    }
    return pressure;
}
