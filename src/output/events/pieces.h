/* What the line formats prepare once instead of for each event: names of fields and of threads. */
#pragma once

#include "base/put.h"
#include "model/event.h"

/* A field's name as a format writes it, in a tree of the same shape as the fields. */
struct field_key {
    struct piece text;
    const struct field_key *members;
};

/* Without memory, sets `scratch->failed`. */
const struct field_key *field_keys_create(struct arena *arena, struct buffer *scratch,
                                          const struct field *fields, size_t count,
                                          void (*write)(struct buffer *out, const char *name));

enum {
    TASK_CACHE_SLOTS = 256,
    TASK_TEXT_MAX = 192, /* two ids, a comm that is all escapes, and punctuation */
};

/* The text for the threads seen lately. Zero is an empty cache. */
struct task_cache {
    struct task_slot {
        struct task task;
        size_t size;
        uint8_t text[TASK_TEXT_MAX + PIECE_BLOCK];
    } slots[TASK_CACHE_SLOTS];
};

/* Appends what `write` would. */
static inline void put_task(struct buffer *out, struct task_cache *cache, const struct task *task,
                            void (*write)(struct buffer *out, const struct task *task))
{
    struct task_slot *slot = &cache->slots[(uint32_t)task->tid % TASK_CACHE_SLOTS];
    if (LIKELY(slot->size && memcmp(&slot->task, task, sizeof *task) == 0)) {
        put_piece(out, (struct piece){slot->text, slot->size});
        return;
    }
    size_t start = out->size;
    write(out, task);
    if (!out->failed && out->size - start <= TASK_TEXT_MAX) {
        slot->task = *task;
        slot->size = out->size - start;
        memcpy(slot->text, out->data + start, slot->size);
    }
}

/* For a value from VALUE_UNREADABLE on. */
const char *value_missing_reason(const struct value *value);

/* Why a stack stops short of its root, or NULL if it does not. */
const char *stack_end_reason(const struct stack *stack);
