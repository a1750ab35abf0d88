/* A public handle is the internal object itself under another name, so nothing is copied. */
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
DEFINE_HANDLE(input)
DEFINE_HANDLE(event)
DEFINE_HANDLE(frame)
