#include "analysis/why/frames.h"

#include <string.h>
#include <xxhash.h>

#include "base/macros.h"
#include "base/text.h"

static bool is_runtime(const struct frame *frame)
{
    static const char *const libraries[] = {
        "libc.so*", "libc-*.so", "libpthread*", "libstdc++*",     "libc++*", "ld-linux*",
        "ld-musl*", "libgcc_s*", "\\[vdso]",    "libweft-trace*", NULL,
    };
    /* For those that are inlined or linked statically. PostgreSQL does all its waiting in the last
     * two. */
    static const char *const functions[] = {
        "__*",   "std::*",  "core::*",    "runtime.*",         "syscall.*",  "pthread_*",
        "lll_*", "futex_*", "internal/*", "WaitEventSetWait*", "WaitLatch*", NULL,
    };
    if (frame->flags & (FRAME_MACHINERY | FRAME_STANDARD_LIBRARY))
        return true;
    /* The patterns are for native code and Go: __init__ is a program's own function in Python. */
    if (frame_language(frame) && (frame->flags & FRAME_LANGUAGE_MASK) != FRAME_GO)
        return false;
    /* An inlined template's name lacks its namespace. */
    if (starts_with(frame->file, "/rustc/") ||
        (frame->file && strstr(frame->file, "/include/c++/")))
        return true;
    const char *path = frame->module->path ? frame->module->path : "";
    return matches_any(basename(path), libraries, 0) || matches_any(frame->function, functions, 0);
}

static bool is_python(const struct frame *frame)
{
    return (frame->flags & FRAME_LANGUAGE_MASK) == FRAME_PYTHON;
}

/* The program's own functions may be called anything, so they do not count. */
bool stack_mentions(const struct stack *stack, bool in_kernel, const char *const *words)
{
    for (uint32_t i = 0; stack && i < stack->count; i++) {
        const struct frame *frame = &stack->frames[i];
        if (!frame->function || (frame->module->kind == MODULE_KERNEL) != in_kernel)
            continue;
        if (!in_kernel && (!is_runtime(frame) || is_python(frame)))
            return false;
        for (const char *const *word = words; *word; word++)
            if (strcasestr(frame->function, *word))
                return true;
    }
    return false;
}

enum futex_use stack_futex_use(const struct stack *stack)
{
    if (stack_mentions(stack, false,
                       WORDS("mutex_lock", "mutex_timedlock", "mutex_clocklock", "lll_lock_wait",
                             "rwlock", "mutex::lock")))
        return FUTEX_IS_LOCK;
    if (stack_mentions(stack, false, WORDS("pthread_join", "pthread_clockjoin")))
        return FUTEX_IS_JOIN;
    if (stack_mentions(stack, false, WORDS("pthread_cond", "condvar")))
        return FUTEX_IS_CONDITION;
    if (stack_mentions(stack, false, WORDS("sem_wait", "sem_timedwait", "sem_clockwait")))
        return FUTEX_IS_SEMAPHORE;
    return stack_mentions(stack, false, WORDS("barrier", "once", "atomic_wait", "platform_wait"))
               ? FUTEX_IS_OTHER
               : FUTEX_NONE;
}

/* CPython's own locks are semaphores. Its one condition variable is that of the GIL. */
bool stack_awaits_gil(const struct stack *stack)
{
    uint32_t i = 0, count = stack ? stack->count : 0;
    bool is_on_condition = false;
    for (; i < count && !(stack->frames[i].flags & (FRAME_MACHINERY | FRAME_LANGUAGE_MASK)); i++) {
        const struct frame *frame = &stack->frames[i];
        if (!frame_is_foreign(frame))
            return false;
        is_on_condition |= frame->function && strstr(frame->function, "pthread_cond_");
    }
    if (!is_on_condition || i == count || !(stack->frames[i].flags & FRAME_MACHINERY))
        return false;
    while (i < count && !frame_language(&stack->frames[i]))
        i++;
    return i < count && is_python(&stack->frames[i]);
}

bool frame_is_foreign(const struct frame *frame)
{
    return frame->module->kind == MODULE_KERNEL || is_runtime(frame);
}

/* To the author of a program in another language, the native code that it calls is a library's. */
uint32_t stack_first_own(const struct stack *stack)
{
    for (uint32_t i = 0; stack && i < stack->count; i++)
        if (frame_language(&stack->frames[i]) && !frame_is_foreign(&stack->frames[i]))
            return i;
    return 0;
}

const struct frame *stack_own_frame(const struct stack *stack)
{
    for (uint32_t i = stack_first_own(stack); stack && i < stack->count; i++)
        if (!frame_is_foreign(&stack->frames[i]))
            return &stack->frames[i];
    return NULL;
}

const struct frame *stack_named_frame(const struct stack *stack)
{
    for (uint32_t i = stack_first_own(stack); stack && i < stack->count; i++)
        if (stack->frames[i].function && !frame_is_foreign(&stack->frames[i]))
            return &stack->frames[i];
    return NULL;
}

bool stack_has_function(const struct stack *stack, const char *function)
{
    for (uint32_t i = 0; i < stack->count; i++)
        if (stack->frames[i].function == function)
            return true;
    return false;
}

bool stack_collects_garbage(const struct stack *stack)
{
    /* Where V8 starts a collection or a step of one, and the jobs of its helper threads. */
    static const char *const collectors[] = {
        "Heap::CollectGarbage", "Heap::PerformGarbageCollection", "IncrementalMarking::Step",
        "ConcurrentMarking::",  "ScavengerCollector::",           "Sweeper::",
        "PageEvacuationJob::",  "PointersUpdatingJob::",
    };
    static const char scope[] = "v8::internal::";
    for (uint32_t i = 0; stack && i < stack->count; i++) {
        const char *function = stack->frames[i].function;
        for (size_t j = 0; starts_with(function, scope) && j < COUNT_OF(collectors); j++)
            if (starts_with(function + strlen(scope), collectors[j]))
                return true;
    }
    return false;
}

bool stack_reclaims_memory(const struct stack *stack)
{
    return stack_mentions(stack, true,
                          WORDS("try_to_free_pages", "try_to_free_mem_cgroup", "over_high",
                                "reclaim_throttle", "direct_compact", "shrink_node"));
}

const struct frame *stack_user_frame(const struct stack *stack)
{
    for (uint32_t i = 0; stack && i < stack->count; i++)
        if (stack->frames[i].module->kind != MODULE_KERNEL &&
            (!(stack->frames[i].flags & FRAME_MACHINERY) || i + 1 == stack->count))
            return &stack->frames[i];
    return NULL;
}

static uint64_t hash_program_frames(const struct stack *stack, bool by_function)
{
    const struct frame *frame = stack_user_frame(stack);
    uint64_t hash = !frame || stack_is_in_kernel(stack), previous = 0;
    for (frame = frame ?: stack->frames; frame < stack->frames + stack->count; frame++) {
        uint64_t key = !by_function      ? frame->address
                       : frame->function ? (uintptr_t)frame->function
                                         : (uintptr_t)frame->module;
        /* A run of frames without names counts as one, since no reader could tell two apart. */
        if (!by_function || frame->function || key != previous)
            hash = XXH3_64bits_withSeed(&key, sizeof key, hash);
        previous = key;
    }
    return hash;
}

uint64_t stack_place(const struct stack *stack)
{
    return stack ? hash_program_frames(stack, false) : 0;
}

uint64_t stack_functions(const struct stack *stack)
{
    return stack ? hash_program_frames(stack, true) : 0;
}
