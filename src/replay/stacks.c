#include "replay/stacks.h"

#include <xxhash.h>

enum {
    STORE_SIZE_MAX = 16 << 20,
    SERIALS_MAX = 1 << 15, /* an input's serials grow with the length of its trace */
};

static uint64_t hash_text(const char *text, uint64_t seed)
{
    return text ? XXH3_64bits_withSeed(text, strlen(text), seed) : seed;
}

static uint64_t hash_stack(const struct stack *stack)
{
    uint64_t hash = stack->end;
    for (const struct frame *frame = stack->frames; frame < stack->frames + stack->count; frame++) {
        hash = XXH3_64bits_withSeed(&frame->address, sizeof frame->address, hash);
        hash = hash_text(frame->module->path, hash_text(frame->function, hash));
    }
    return hash;
}

const char *stack_store_keep_text(struct stack_store *store, const char *text, size_t length)
{
    uint64_t key = XXH3_64bits(text, length);
    char *copy = map_get(&store->texts, key);
    if (copy)
        return copy;
    copy = arena_copy(&store->arena, text, length);
    return copy && map_put(&store->texts, key, copy) ? copy : NULL;
}

/* True for a text that is NULL. */
static bool share_text(struct stack_store *store, const char **text)
{
    return !*text || (*text = stack_store_keep_text(store, *text, strlen(*text)));
}

const struct host *stack_store_keep_host(struct stack_store *store, const struct host *host)
{
    struct host *copy = map_get(&store->hosts, host->index);
    if (!copy && !((copy = arena_copy(&store->arena, host, sizeof *copy)) &&
                   share_text(store, &copy->name) && map_put(&store->hosts, host->index, copy)))
        return NULL;
    return copy;
}

static bool share_module(struct stack_store *store, const struct module **module)
{
    struct module *copy = map_get(&store->modules, (uintptr_t)*module);
    if (!copy && !((copy = arena_copy(&store->arena, *module, sizeof *copy)) &&
                   share_text(store, &copy->path) && share_text(store, &copy->debug_link) &&
                   map_put(&store->modules, (uintptr_t)*module, copy)))
        return false;
    *module = copy;
    return true;
}

static struct stack *copy_stack(struct stack_store *store, const struct stack *stack)
{
    if (store->arena.total > (store->size_max ? store->size_max : STORE_SIZE_MAX))
        return NULL;
    struct stack *copy = arena_allocate(&store->arena, sizeof *copy);
    struct frame *frames = arena_copy(&store->arena, stack->frames, stack->count * sizeof *frames);
    if (!copy || !frames)
        return NULL;
    *copy = (struct stack){frames, stack->count, stack->end, store->by_hash.count};
    for (struct frame *frame = frames; frame < frames + stack->count; frame++) {
        if (!share_text(store, &frame->function) || !share_text(store, &frame->file) ||
            !share_module(store, &frame->module))
            return NULL;
    }
    return copy;
}

static struct stack *find_or_copy(struct stack_store *store, const struct stack *stack)
{
    uint64_t hash = hash_stack(stack);
    struct stack *kept = map_get(&store->by_hash, hash);
    if (kept || ((kept = copy_stack(store, stack)) && map_put(&store->by_hash, hash, kept)))
        return kept;
    store->is_full = true;
    return NULL;
}

const struct stack *stack_store_keep(struct stack_store *store, const struct stack *stack,
                                     bool user_only)
{
    if (!stack)
        return NULL;
    uint64_t key = stack->serial << 1 | user_only;
    struct stack *kept = stack->serial ? map_get(&store->by_serial, key) : NULL;
    if (kept)
        return kept;
    struct stack part = *stack;
    for (; user_only && part.count && part.frames->module->kind == MODULE_KERNEL; part.count--)
        part.frames++;
    if (!part.count || !(kept = find_or_copy(store, &part)))
        return NULL;
    if (store->by_serial.count >= SERIALS_MAX)
        map_clear(&store->by_serial);
    map_put(&store->by_serial, key, kept);
    return kept;
}

void stack_store_deinit(struct stack_store *store)
{
    map_deinit(&store->by_hash);
    map_deinit(&store->by_serial);
    map_deinit(&store->texts);
    map_deinit(&store->modules);
    map_deinit(&store->hosts);
    arena_deinit(&store->arena);
}
