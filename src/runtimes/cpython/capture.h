/* The walk of walk.h, made by the recorder for a thread that is standing still. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "runtimes/cpython/items.h"

struct python_capture {
    bool (*read)(void *context, uint64_t address, void *to, size_t size); /* all, or false */
    /* Takes an item. False if there is no room. */
    bool (*keep)(void *context, const void *item, size_t size);
    void *context;
};

/* Keeps nothing for a thread that is not Python's. */
void python_capture_frames(const struct python_capture *capture, uint64_t thread_pointer);

/* Keeps the items of the one text at that address, and returns the reference to it. */
uint64_t python_capture_text(const struct python_capture *capture, enum python_layout layout,
                             uint64_t address, enum python_text_role role);
