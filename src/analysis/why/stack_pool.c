#include "analysis/why/stack_pool.h"

#include <fnmatch.h>
#include <xxhash.h>

const char *stack_pool_add_text(struct stack_pool *pool, const char *text, size_t length)
{
    uint64_t hash = XXH3_64bits(text, length);
    char *copy = map_get(&pool->texts, hash);
    if (copy)
        return copy;
    copy = arena_copy(&pool->arena, text, length);
    return copy && map_put(&pool->texts, hash, copy) ? copy : NULL;
}

/* True for a text that is NULL. */
static bool keep_text(struct stack_pool *pool, const char **text)
{
    return !*text || (*text = stack_pool_add_text(pool, *text, strlen(*text)));
}

static bool keep_module(struct stack_pool *pool, const struct module **module)
{
    struct module *copy = map_get(&pool->modules, (uintptr_t)*module);
    if (!copy && !((copy = arena_copy(&pool->arena, *module, sizeof *copy)) &&
                   keep_text(pool, &copy->path) && keep_text(pool, &copy->debug_link) &&
                   map_put(&pool->modules, (uintptr_t)*module, copy)))
        return false;
    *module = copy;
    return true;
}

const struct host *stack_pool_add_host(struct stack_pool *pool, const struct host *host)
{
    struct host *copy = map_get(&pool->hosts, host->index);
    if (!copy && !((copy = arena_copy(&pool->arena, host, sizeof *copy)) &&
                   keep_text(pool, &copy->name) && map_put(&pool->hosts, host->index, copy)))
        return NULL;
    return copy;
}

static uint64_t mix(uint64_t hash, uint64_t number)
{
    return XXH3_64bits_withSeed(&number, sizeof number, hash);
}

static struct pooled_stack *copy_stack(struct stack_pool *pool, const struct stack *stack)
{
    struct pooled_stack *copy = arena_allocate(&pool->arena, sizeof *copy);
    struct frame *frames = arena_allocate(&pool->arena, (stack->count + 1) * sizeof *frames);
    if (!copy || !frames)
        return NULL;
    *copy = (struct pooled_stack){{frames, stack->count, stack->end}, 1};
    for (uint32_t i = 0; i < stack->count; i++) {
        struct frame *frame = &frames[i];
        *frame = stack->frames[i];
        if (!keep_text(pool, &frame->function) || !keep_text(pool, &frame->file) ||
            !keep_module(pool, &frame->module))
            return NULL;
        copy->functions = mix(copy->functions, frame->function ? (uintptr_t)frame->function
                                                               : (uintptr_t)frame->module->path);
    }
    return copy;
}

const struct stack *stack_pool_add(struct stack_pool *pool, const struct stack *stack)
{
    struct pooled_stack *copy = stack->serial ? map_get(&pool->by_serial, stack->serial) : NULL;
    if (copy)
        return &copy->stack;
    uint64_t hash = stack->end;
    for (uint32_t i = 0; i < stack->count; i++) {
        const struct frame *frame = &stack->frames[i];
        const char *name = frame->function ? frame->function : frame->module->path;
        hash = XXH3_64bits_withSeed(name, name ? strlen(name) : 0, mix(hash, frame->address));
    }
    copy = map_get(&pool->by_contents, hash);
    if (!copy && !((copy = copy_stack(pool, stack)) && map_put(&pool->by_contents, hash, copy)))
        return NULL;
    return !stack->serial || map_put(&pool->by_serial, stack->serial, copy) ? &copy->stack : NULL;
}

void stack_pool_deinit(struct stack_pool *pool)
{
    map_deinit(&pool->by_serial);
    map_deinit(&pool->by_contents);
    map_deinit(&pool->modules);
    map_deinit(&pool->hosts);
    map_deinit(&pool->texts);
    arena_deinit(&pool->arena);
}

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
