#include "record/spread/queue.h"

#include <stdlib.h>

#include "base/cleanup.h"

#define BLOCK_SIZE (64U << 10)

struct queue_block {
    struct queue_block *next;
    size_t size; /* BLOCK_SIZE, unless it was made for one large thing */
    uint8_t bytes[];
};

static struct queue_block *take_block(struct block_pool *pool, size_t size)
{
    pthread_mutex_lock(&pool->lock);
    struct queue_block *block = size == BLOCK_SIZE ? pool->free : NULL;
    if (block)
        pool->free = block->next;
    pthread_mutex_unlock(&pool->lock);
    block = block ?: malloc(sizeof *block + size);
    if (block)
        *block = (struct queue_block){NULL, size};
    return block;
}

void *queue_allocate_slowly(struct queue *queue, size_t size)
{
    struct queue_block *block = take_block(queue->pool, MAX(size, BLOCK_SIZE));
    if (!block) {
        queue->failed = true;
        return NULL;
    }
    block_list_join(&queue->blocks, &(struct block_list){block, block, block->size});
    queue->next = block->bytes + size;
    queue->left = block->size - size;
    return block->bytes;
}

void *queue_copy(struct queue *queue, const void *data, size_t size)
{
    void *copy = queue_allocate(queue, size);
    return copy && size ? memcpy(copy, data, size) : copy;
}

static const char *copy_name(struct queue *queue, const char *name)
{
    return name ? queue_copy(queue, name, strlen(name) + 1) : NULL;
}

const struct stack *queue_copy_stack(struct queue *queue, const struct stack *stack)
{
    struct stack *copy = queue_copy(queue, stack, sizeof *stack);
    struct frame *frames = queue_copy(queue, stack->frames, stack->count * sizeof *frames);
    if (!copy || !frames)
        return NULL;
    for (size_t i = 0; i < stack->count; i++) {
        frames[i].function = copy_name(queue, frames[i].function);
        frames[i].file = copy_name(queue, frames[i].file);
    }
    copy->frames = frames;
    return copy;
}

static void copy_contents(struct queue *queue, const struct field *field, struct value *value);

/* An element is the same field again and again, so it has a stride of 0. */
static inline void copy_values(struct queue *queue, struct value *copies,
                               const struct value *values, size_t count, const struct field *field,
                               size_t stride)
{
    enum {
        WITH_CONTENTS = 1 << KIND_STRING | 1 << KIND_BYTES | 1 << KIND_STRUCT | 1 << KIND_SEQUENCE
    };
    for (size_t i = 0; i < count; i++, field += stride) {
        copies[i] = values[i];
        if (WITH_CONTENTS >> field->kind & 1 && value_exists(&values[i]))
            copy_contents(queue, field, &copies[i]);
    }
}

/* Makes the value point into the queue. */
static void copy_contents(struct queue *queue, const struct field *field, struct value *value)
{
    if (field->kind == KIND_STRING || field->kind == KIND_BYTES) {
        value->data = queue_copy(queue, value->data, value->length);
        return;
    }
    bool is_struct = field->kind == KIND_STRUCT;
    size_t count = is_struct ? field->count : value->length;
    struct value *items = queue_allocate(queue, count * sizeof *items);
    if (items)
        copy_values(queue, items, value->items, count, field->members, is_struct);
    value->items = items;
}

static bool files_are_equal(const struct event_file *a, const struct event_file *b)
{
    return a->fd == b->fd && a->length == b->length && a->descriptor && b->descriptor &&
           memcmp(a->descriptor, b->descriptor, sizeof *a->descriptor) == 0 && a->length &&
           memcmp(a->name, b->name, a->length) == 0;
}

static void copy_file(struct queue *queue, struct event_file *copy, const struct event_file *file)
{
    const struct event_file **recent = &queue->files[(uint32_t)file->fd % QUEUE_RECENT_FILES];
    if (*recent && !queue->failed && files_are_equal(*recent, file)) {
        *copy = **recent;
        return;
    }
    *copy = *file;
    if (file->descriptor)
        copy->descriptor = queue_copy(queue, file->descriptor, sizeof *file->descriptor);
    copy->name = queue_copy(queue, file->name, file->length);
    *recent = copy;
}

static const struct task *copy_task(struct queue *queue, const struct task *task)
{
    if (!queue->task || memcmp(queue->task, task, sizeof *task) != 0)
        queue->task = queue_copy(queue, task, sizeof *task);
    return queue->task;
}

struct queued_event *queue_copy_event(struct queue *queue, const struct event *event)
{
    size_t count = event->type->field_count;
    struct queued_event *copy = queue_allocate(queue, sizeof *copy + count * sizeof *event->values +
                                                          event->file_count * sizeof *event->files);
    if (UNLIKELY(!copy))
        return NULL;
    __builtin_prefetch(queue->next + 512, 1);
    __builtin_prefetch(queue->next + 576, 1);
    copy->ts = event->ts;
    copy->type = event->type;
    copy->task = event->task ? copy_task(queue, event->task) : NULL;
    copy->stack = UNLIKELY(event->stack) ? queue_copy_stack(queue, event->stack) : NULL;
    copy->cpu = event->cpu;
    copy->file_count = event->file_count;
    copy_values(queue, copy->values, event->values, count, event->type->fields, 1);
    struct event_file *files = (struct event_file *)(copy->values + count);
    for (size_t i = 0; i < event->file_count; i++)
        copy_file(queue, &files[i], &event->files[i]);
    return UNLIKELY(queue->failed) ? NULL : copy;
}

void queue_hand_over(struct queue *queue, struct block_list *list)
{
    block_list_join(list, &queue->blocks);
    *queue = (struct queue){queue->pool};
}

void queue_clear(struct queue *queue)
{
    block_pool_release(queue->pool, &queue->blocks);
    *queue = (struct queue){queue->pool};
}

void block_list_join(struct block_list *list, struct block_list *blocks)
{
    if (!blocks->first)
        return;
    *(list->first ? &list->last->next : &list->first) = blocks->first;
    list->last = blocks->last;
    list->bytes += blocks->bytes;
    *blocks = (struct block_list){0};
}

void block_pool_release(struct block_pool *pool, struct block_list *blocks)
{
    pthread_mutex_lock(&pool->lock);
    for (struct queue_block *next, *block = blocks->first; block; block = next) {
        next = block->next;
        if (block->size != BLOCK_SIZE) {
            free(block);
            continue;
        }
        block->next = pool->free;
        pool->free = block;
    }
    pthread_mutex_unlock(&pool->lock);
    *blocks = (struct block_list){0};
}

void block_pool_trim(struct block_pool *pool)
{
    for (struct queue_block *next, *block = TAKE(pool->free); block; block = next) {
        next = block->next;
        free(block);
    }
}
