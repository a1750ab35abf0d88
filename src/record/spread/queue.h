/* Copies of events, kept from the thread that decodes them until another has encoded them. */
#pragma once

#include <pthread.h>

#include "model/event.h"
#include "record/spread/runs.h"

#define QUEUE_RECENT_FILES 128

struct queue_block;

/* Blocks that are not in use. Any thread may take from it and give to it. */
struct block_pool {
    pthread_mutex_t lock;
    struct queue_block *free;
};

/* Zero is an empty list. */
struct block_list {
    struct queue_block *first, *last;
    size_t bytes;
};

/* One thread's. Zero, with a pool, is an empty queue. What it holds never moves. */
struct queue {
    struct block_pool *pool;
    struct block_list blocks;
    uint8_t *next;
    size_t left;
    bool failed; /* there was no memory */
    /* Copies that later events may share. */
    const struct task *task;
    const struct event_file *files[QUEUE_RECENT_FILES];
};

/* Its values follow it, and then its files. */
struct queued_event {
    struct run_link link;
    uint64_t ts;
    const struct event_type *type;
    const struct task *task;
    const struct stack *stack;
    int32_t cpu;
    uint32_t file_count;
    struct value values[];
};

void *queue_allocate_slowly(struct queue *queue, size_t size);

/* Not zeroed. NULL without memory, here and below. */
static inline void *queue_allocate(struct queue *queue, size_t size)
{
    size = ALIGN_UP(size, sizeof(uint64_t));
    if (UNLIKELY(size >= queue->left))
        return queue_allocate_slowly(queue, size);
    queue->left -= size;
    queue->next += size;
    return queue->next - size;
}

void *queue_copy(struct queue *queue, const void *data, size_t size);
const struct stack *queue_copy_stack(struct queue *queue, const struct stack *stack);
struct queued_event *queue_copy_event(struct queue *queue, const struct event *event);

static inline struct event queued_event_open(const struct queued_event *queued)
{
    return (struct event){
        .ts = queued->ts,
        .type = queued->type,
        .values = queued->values,
        .task = queued->task,
        .stack = queued->stack,
        .files = (const struct event_file *)(queued->values + queued->type->field_count),
        .file_count = queued->file_count,
        .cpu = queued->cpu,
    };
}

/* Leaves the queue empty. What it held lasts until the list is released. */
void queue_hand_over(struct queue *queue, struct block_list *list);

/* Ends all that the queue holds. */
void queue_clear(struct queue *queue);

/* Both leave `blocks` empty. */
void block_list_join(struct block_list *list, struct block_list *blocks);
void block_pool_release(struct block_pool *pool, struct block_list *blocks);

/* Gives the pool's memory back to the system. */
void block_pool_trim(struct block_pool *pool);
