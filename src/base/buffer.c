#include "base/buffer.h"

#include <stdarg.h>

bool array_grow(void *items_pointer, size_t *capacity, size_t needed, size_t item_size)
{
    size_t wanted = MAX(needed, MAX(*capacity * 2, (size_t)16));
    void *items;
    memcpy(&items, items_pointer, sizeof items);
    items = reallocarray(items, wanted, item_size);
    if (!items)
        return false;
    memcpy(items_pointer, &items, sizeof items);
    *capacity = wanted;
    return true;
}

bool buffer_grow(struct buffer *buffer, size_t extra)
{
    if (extra < SIZE_MAX / 2 - buffer->size &&
        array_grow(&buffer->data, &buffer->capacity, buffer->size + extra + 1, 1))
        return true;
    buffer->failed = true;
    return false;
}

void buffer_deinit(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    for (size_t needed = 64; buffer_room(buffer, needed);) {
        size_t room = buffer->capacity - buffer->size;
        va_list arguments;
        va_start(arguments, format);
        int length = vsnprintf((char *)buffer->data + buffer->size, room, format, arguments);
        va_end(arguments);
        if (length < 0) {
            buffer->failed = true;
            return;
        }
        needed = (size_t)length;
        if (needed < room) {
            buffer->size += needed;
            return;
        }
    }
}

const char *buffer_text(struct buffer *buffer)
{
    uint8_t *end = buffer_room(buffer, 1);
    if (!end)
        return "";
    *end = 0;
    return (const char *)buffer->data;
}
