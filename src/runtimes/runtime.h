/*
 * What a language runtime gives the recorder, and what it gets.
 *
 * The recorder unwinds a copy of the stack some milliseconds after it was taken, while the target
 * runs on. So the registers and the copy are of the event, but whatever a runtime reads from the
 * target's memory is of now: it may have been moved, freed or reused, or be hostile. A runtime
 * checks what it reads against the copy, and marks a frame as unknown where the two disagree.
 */
#pragma once

#include "base/macros.h"
#include "binary/thread_state.h"

/* The only way to a target's memory. A fuzzer or a test puts its own `read` here. */
struct target_memory {
    bool (*read)(void *context, uint64_t address, void *to, size_t size); /* all, or false */
    void *context;
    uint32_t reads_left; /* set to TARGET_READS_MAX for each stack, which bounds every walk */
};

enum {
    TARGET_READS_MAX = 1 << 15,
    TARGET_READ_SIZE_MAX = 4 << 20,
};

/* Each call is a system call, so keep what it gives. On failure `to` holds nothing of use. */
static inline bool target_read(struct target_memory *memory, uint64_t address, void *to,
                               size_t size)
{
    if (!memory->reads_left || size > TARGET_READ_SIZE_MAX || !address || address > INT64_MAX)
        return false;
    memory->reads_left--;
    return !size || memory->read(memory->context, address, to, size);
}

/* A string that ends with a NUL within `size` bytes. */
bool target_read_text(struct target_memory *memory, uint64_t address, char *to, size_t size);

/* A process, from one exec to the next. It outlives the state of its runtimes. */
struct runtime_target {
    int32_t pid;
    struct target_memory memory;
    /* Of the stack being made: */
    int32_t tid; /* or 0 if it is not known */
    uint64_t ts;
    void (*warn)(void *context, const char *message);
    void *warn_context;
};

/* Tells the user. The same words are said once in a recording, so leave the pid out of them. */
void runtime_warn(const struct runtime_target *target, const char *format, ...) PRINTF_LIKE(2);

/* The file that holds a runtime, as one process has loaded it. */
struct runtime_image {
    struct binary *binary; /* NULL under a fuzzer */
    uint64_t bias;
    /* Sets each of `addresses` to that symbol's place in the process, or to 0. Slow. */
    void (*find_symbols)(const struct runtime_image *image, const char *const *names, size_t count,
                         uint64_t *addresses);
    void *shared; /* what the class's `share` gave, or NULL */
};

/* Something that was taken for a runtime at the event, beside the stack. It is aligned to 8. */
struct runtime_item {
    const void *data;
    size_t size;
};

/* The user frames of a stack that has been unwound. */
struct runtime_stack {
    struct frame *frames;
    size_t count, capacity;
    enum stack_end end;
    bool is_captured; /* by the recorder, and not by the program for an event of its own */
    const struct runtime_item *items;
    size_t item_count;
};

struct runtime_class {
    const char *name;
    /* Whether the file holds this runtime. Asked once for each file in a recording. */
    bool (*recognises)(struct binary *binary);
    /*
     * Called before the first stack of a process that has loaded such a file; the runtime may not
     * have started yet. Returns the state for that process, or NULL to leave it to native frames.
     * `image` lasts only for the call.
     */
    void *(*attach)(struct runtime_target *target, const struct runtime_image *image);
    void (*detach)(void *state);
    /* Optional. A stack begins, so the strings of the last one are free: trim caches here. */
    void (*begin_stack)(void *state);
    /* Optional. Offered every frame, native or not, before the unwinder takes it. */
    enum foreign_result (*step)(void *state, struct foreign_step *step);
    /* Optional. For frames that are not on the native stack: may change the whole of it. */
    void (*finish_stack)(void *state, struct runtime_stack *stack);
    /* Optional. What the class's processes have in common, made before the first is attached. */
    void *(*share)(void *kernel_table);
    void (*unshare)(void *shared);
};
