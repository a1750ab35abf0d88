/* Most public handles are the internal object itself under another name, so nothing is copied. */
#pragma once

#include <weft/weft.h>

#include "input/input.h"

#define DEFINE_HANDLE(name)                                                                        \
    static inline struct name *name##_from_handle(const struct weft_##name *handle)                \
    {                                                                                              \
        return (struct name *)handle;                                                              \
    }                                                                                              \
    static inline struct weft_##name *name##_to_handle(const struct name *object)                  \
    {                                                                                              \
        return (struct weft_##name *)object;                                                       \
    }

DEFINE_HANDLE(error)
DEFINE_HANDLE(event)
DEFINE_HANDLE(frame)

/*
 * Copies a caller's struct that begins with its size, which may be from an older or a newer header,
 * into a zeroed one of ours. `least` is its size in the release that brought it.
 */
struct error *take_sized(void *ours, size_t size, const void *theirs, size_t least,
                         const char *name);
#define TAKE_SIZED(ours, theirs, tag, last)                                                        \
    take_sized(ours, sizeof(struct tag), theirs,                                                   \
               offsetof(struct tag, last) + sizeof(__typeof__((ours)->last)), #tag)
