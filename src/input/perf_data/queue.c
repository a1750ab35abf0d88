#include "input/perf_data/queue.h"

#include <errno.h>

enum {
    BLOCK_SIZE = 128 << 10,     /* more than any record */
    COPIES_SIZE_MAX = 16 << 20, /* beyond this a record is left in its file, if it can be */
};

/* Records leave in about the order in which they came, so a block soon empties as a whole. */
struct queue_block {
    size_t used, records;
    _Alignas(uint64_t) uint8_t data[BLOCK_SIZE];
};

struct queued_record {
    struct queue_block *block;
    struct queued_record *next; /* in its run */
    uint64_t ts;
    uint64_t offset; /* in its part; 0 if the body follows */
    uint32_t part;
    uint16_t type, misc, size;
    uint8_t body[];
};

static bool is_before(const struct queue_entry *entry, const struct queue_entry *other)
{
    return entry->ts != other->ts ? entry->ts < other->ts : entry->sequence < other->sequence;
}

static void retire(struct perf_queue *queue, struct queue_block *block)
{
    if (block->records || block == queue->filling)
        return;
    if (queue->spare)
        queue->bytes -= sizeof *block;
    free(queue->spare);
    queue->spare = block;
}

static struct queued_record *allocate(struct perf_queue *queue, size_t size)
{
    size = ALIGN_UP(size, sizeof(uint64_t));
    struct queue_block *block = queue->filling;
    if (!block || BLOCK_SIZE - block->used < size) {
        struct queue_block *full = block;
        queue->bytes += queue->spare ? 0 : sizeof *block;
        block = queue->spare ? TAKE(queue->spare) : malloc(sizeof *block);
        if (!block)
            return NULL;
        block->used = block->records = 0;
        queue->filling = block;
        if (full)
            retire(queue, full);
    }
    struct queued_record *queued = (struct queued_record *)(block->data + block->used);
    block->used += size;
    block->records++;
    queued->block = block;
    return queued;
}

static void release(struct perf_queue *queue, struct queued_record *queued)
{
    if (queued && !--queued->block->records)
        retire(queue, queued->block);
}

static void add_run(struct perf_queue *queue, struct queued_record *first)
{
    struct queue_entry entry = {first->ts, queue->sequence++, first}, *heap = queue->heap.items;
    size_t place = queue->heap.count++;
    for (; place && is_before(&entry, &heap[(place - 1) / 2]); place = (place - 1) / 2)
        heap[place] = heap[(place - 1) / 2];
    heap[place] = entry;
}

struct error *perf_queue_push(struct perf_queue *queue, uint64_t ts,
                              const struct perf_record *record)
{
    bool is_copied = !record->offset || queue->bytes < COPIES_SIZE_MAX;
    size_t size = record->body.in.left;
    struct queued_record *queued = ARRAY_RESERVE(&queue->heap, queue->heap.count + 1)
                                       ? allocate(queue, sizeof *queued + (is_copied ? size : 0))
                                       : NULL;
    if (!queued)
        return error_no_memory();
    *queued = (struct queued_record){
        .block = queued->block,
        .ts = ts,
        .offset = is_copied ? 0 : record->offset,
        .part = record->part,
        .type = (uint16_t)record->type,
        .misc = record->misc,
        .size = (uint16_t)size,
    };
    if (is_copied)
        memcpy(queued->body, record->body.in.next, size);
    if (queue->newest && queue->newest->ts <= ts)
        queue->newest->next = queued;
    else
        add_run(queue, queued);
    queue->newest = queued;
    return NULL;
}

static struct queued_record *take_earliest(struct perf_queue *queue)
{
    struct queue_entry *heap = queue->heap.items;
    struct queued_record *earliest = heap[0].record, *next = earliest->next;
    struct queue_entry moving =
        next ? (struct queue_entry){next->ts, heap[0].sequence, next} : heap[--queue->heap.count];
    size_t count = queue->heap.count, place = 0;
    for (size_t child; (child = 2 * place + 1) < count; place = child) {
        child += child + 1 < count && is_before(&heap[child + 1], &heap[child]);
        if (!is_before(&heap[child], &moving))
            break;
        heap[place] = heap[child];
    }
    heap[place] = moving;
    if (earliest == queue->newest)
        queue->newest = NULL;
    return earliest;
}

struct error *perf_queue_pop(struct perf_queue *queue, const struct perf_records *source,
                             struct perf_record *record)
{
    release(queue, queue->lent);
    const struct queued_record *queued = queue->lent = take_earliest(queue);
    *record = (struct perf_record){queued->type, queued->misc,
                                   words_over(queued->body, queued->size, source->swapped)};
    if (LIKELY(!queued->offset))
        return NULL;
    const struct input_file *file = source->parts.items[queued->part].file;
    uint8_t *room = buffer_room(&queue->read_again, queued->size);
    if (!room)
        return error_no_memory();
    ssize_t count = pread(file->fd, room, queued->size, (off_t)(file->origin + queued->offset));
    if (count < 0)
        return error_system(errno, "cannot read %s", file->name);
    record->body = words_over(room, (size_t)count, source->swapped);
    return NULL;
}

void perf_queue_deinit(struct perf_queue *queue)
{
    release(queue, queue->lent);
    while (queue->heap.count)
        release(queue, take_earliest(queue));
    free(queue->filling);
    free(queue->spare);
    free(queue->heap.items);
    buffer_deinit(&queue->read_again);
}
