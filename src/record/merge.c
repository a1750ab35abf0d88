#include "record/merge.h"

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
            merge->streams.items[i] = merge->streams.items[--merge->streams.count];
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

static void sift_down(struct waiting_stream *heap, size_t count, size_t index)
{
    struct waiting_stream moving = heap[index];
    for (size_t child; (child = 2 * index + 1) < count; index = child) {
        child += child + 1 < count && heap[child + 1].ts < heap[child].ts;
        if (moving.ts <= heap[child].ts)
            break;
        heap[index] = heap[child];
    }
    heap[index] = moving;
}

unsigned merge_round(struct merge *merge, uint64_t horizon)
{
    unsigned pressure = 0;
    size_t count = 0;
    for (size_t i = 0; i < merge->streams.count; i++) {
        struct stream *stream = merge->streams.items[i];
        uint64_t ts = stream->refresh(stream, &pressure);
        if (ts <= horizon)
            merge->heap.items[count++] = (struct waiting_stream){ts, stream};
    }
    for (size_t i = count / 2; i-- > 0;)
        sift_down(merge->heap.items, count, i);

    while (count) {
        uint64_t until = horizon;
        for (size_t child = 1; child <= 2 && child < count; child++)
            until = MIN(until, merge->heap.items[child].ts);
        struct stream *first = merge->heap.items[0].stream;
        uint64_t next = first->deliver(first, until);
        /* Delivering may have added a stream, and so moved the heap. */
        struct waiting_stream *heap = merge->heap.items;
        heap[0] = next <= horizon ? (struct waiting_stream){next, first} : heap[--count];
        sift_down(heap, count, 0);
    }
    return pressure;
}
