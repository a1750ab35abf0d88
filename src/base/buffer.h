/* Growable storage: bytes, and arrays of any type. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/macros.h"

/* Zero is an empty buffer. A failed allocation sets `failed`, so that callers check only once. */
struct buffer {
    uint8_t *data;
    size_t size;
    size_t capacity;
    bool failed;
};

bool buffer_grow(struct buffer *buffer, size_t extra);
void buffer_deinit(struct buffer *buffer);
#define AUTO_BUFFER CLEANUP(buffer_deinit)

/* Returns room for `extra` bytes at the end, or NULL. The caller adds what it used to `size`. */
static inline uint8_t *buffer_room(struct buffer *buffer, size_t extra)
{
    if (UNLIKELY(buffer->capacity - buffer->size <= extra) && !buffer_grow(buffer, extra))
        return NULL;
    return buffer->data + buffer->size;
}

static inline void buffer_append(struct buffer *buffer, const void *data, size_t size)
{
    uint8_t *room = buffer_room(buffer, size);
    if (LIKELY(room && size)) {
        memcpy(room, data, size);
        buffer->size += size;
    }
}

static inline void buffer_append_text(struct buffer *buffer, const char *text)
{
    buffer_append(buffer, text, strlen(text));
}

void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);

/* The contents as a C string, valid until the next change; "" if there is no memory. */
const char *buffer_text(struct buffer *buffer);

/* A zeroed ARRAY(type) is empty; free(array.items) releases it. */
#define ARRAY(type)                                                                                \
    struct {                                                                                       \
        __typeof__(type) *items;                                                                   \
        size_t count;                                                                              \
        size_t capacity;                                                                           \
    }

bool array_grow(void *items_pointer, size_t *capacity, size_t needed, size_t item_size);

/* Both are false when there is no memory. */
#define ARRAY_RESERVE(array, needed)                                                               \
    ((needed) <= (array)->capacity ||                                                              \
     array_grow(&(array)->items, &(array)->capacity, needed, sizeof(__typeof__(*(array)->items))))
#define ARRAY_PUSH(array, ...)                                                                     \
    (ARRAY_RESERVE(array, (array)->count + 1) &&                                                   \
     ((array)->items[(array)->count] = (__VA_ARGS__), ++(array)->count))
