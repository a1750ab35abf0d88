#include "analysis/why/frames.h"

#include <fnmatch.h>
#include <string.h>

#include "base/macros.h"

static bool is_runtime(const struct frame *frame)
{
    static const char *const libraries[] = {
        "libc.so*",  "libc-*.so", "libpthread*", "libstdc++*", "libc++*",
        "ld-linux*", "ld-musl*",  "libgcc_s*",   "\\[vdso]",   "libweft-trace*",
    };
    /* For those that are inlined or linked statically. */
    static const char *const functions[] = {
        "__*", "std::*", "core::*", "runtime.*", "syscall.*", "pthread_*", "lll_*", "futex_*",
    };
    const char *path = frame->module->path ? frame->module->path : "";
    for (size_t i = 0; i < COUNT_OF(libraries); i++)
        if (fnmatch(libraries[i], basename(path), 0) == 0)
            return true;
    for (size_t i = 0; frame->function && i < COUNT_OF(functions); i++)
        if (fnmatch(functions[i], frame->function, 0) == 0)
            return true;
    return false;
}

/* The program's own functions may be called anything, so they do not count. */
bool stack_mentions(const struct stack *stack, bool in_kernel, const char *const *words)
{
    for (uint32_t i = 0; stack && i < stack->count; i++) {
        const struct frame *frame = &stack->frames[i];
        if (!frame->function || (frame->module->kind == MODULE_KERNEL) != in_kernel)
            continue;
        if (!in_kernel && !is_runtime(frame))
            return false;
        for (const char *const *word = words; *word; word++)
            if (strstr(frame->function, *word))
                return true;
    }
    return false;
}

const struct frame *stack_own_frame(const struct stack *stack)
{
    for (uint32_t i = 0; stack && i < stack->count; i++)
        if (stack->frames[i].module->kind != MODULE_KERNEL && !is_runtime(&stack->frames[i]))
            return &stack->frames[i];
    return NULL;
}
