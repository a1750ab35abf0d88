#include "replay/stacks.h"

#include <xxhash.h>

#include "model/unnamed.h"

enum {
    SERIALS_MAX = 1 << 15, /* an input's serials grow with the length of its trace */
};

/* These maps hold numbers from 1 in place of pointers. */
static uint32_t number_in(const struct map *map, uint64_t key)
{
    return (uint32_t)(uintptr_t)map_get(map, key);
}

static bool put_number(struct map *map, uint64_t key, size_t number)
{
    return map_put(map, key, (void *)number); /* NOLINT(performance-no-int-to-ptr): see above */
}

static uint64_t hash_text(const char *text, uint64_t seed)
{
    return text ? XXH3_64bits_withSeed(text, strlen(text), seed) : seed;
}

size_t stack_table_size(const struct stack_table *table)
{
    size_t slots = table->frames_by_hash.capacity + table->stacks_by_hash.capacity;
    return table->arena.total + table->frames.count * sizeof(struct frame) +
           slots * sizeof(struct map_entry);
}

static bool has_room(const struct stack_table *table)
{
    return !table->size_max || stack_table_size(table) < table->size_max;
}

const char *stack_table_keep_text(struct stack_table *table, const char *text, size_t length)
{
    uint64_t key = XXH3_64bits(text, length);
    char *copy = map_get(&table->texts, key);
    if (copy)
        return copy;
    copy = arena_copy(&table->arena, length ? text : "", length);
    return copy && map_put(&table->texts, key, copy) ? copy : NULL;
}

/* True for a text that is NULL. */
static bool share_text(struct stack_table *table, const char **text)
{
    return !*text || (*text = stack_table_keep_text(table, *text, strlen(*text)));
}

const struct host *stack_table_keep_host(struct stack_table *table, const struct host *host)
{
    struct host *copy = map_get(&table->hosts, host->index);
    if (!copy && !((copy = arena_copy(&table->arena, host, sizeof *copy)) &&
                   share_text(table, &copy->name) && map_put(&table->hosts, host->index, copy)))
        return NULL;
    return copy;
}

static const struct module *keep_module(struct stack_table *table, const struct module *module)
{
    struct module *copy = map_get(&table->by_module, (uintptr_t)module);
    if (LIKELY(copy))
        return copy;
    uint64_t key = hash_text(
        module->path, XXH3_64bits_withSeed(module->build_id, module->build_id_size, module->kind));
    if (!(copy = map_get(&table->modules, key)) &&
        !((copy = arena_copy(&table->arena, module, sizeof *copy)) &&
          share_text(table, &copy->path) && share_text(table, &copy->debug_link) &&
          map_put(&table->modules, key, copy)))
        return NULL;
    return map_put(&table->by_module, (uintptr_t)module, copy) ? copy : NULL;
}

/* Its index plus 1, or 0. */
static uint32_t add_frame(struct stack_table *table, struct frame frame)
{
    if (!(frame.module = keep_module(table, frame.module)))
        return 0;
    bool by_address = table->detail == FRAMES_BY_ADDRESS || !frame.function;
    bool by_line = table->detail != FRAMES_BY_FUNCTION;
    uint32_t kind = frame.flags & (FRAME_LANGUAGE_MASK | FRAME_MACHINERY);
    if (by_line)
        kind |= frame.flags & FRAME_APPROXIMATE;
    if (frame_is_doubtful(&frame))
        kind |= FRAME_APPROXIMATE | FRAME_INLINED;
    if (table->detail != FRAMES_BY_ADDRESS && frame.flags & FRAME_START_MASK) {
        frame.address = frame_group_address(&frame);
        frame.flags &= ~(FRAME_START_MASK | FRAME_RETURN_ADDRESS);
    }
    uint64_t parts[] = {(uintptr_t)frame.module, by_address ? frame.address : 0,
                        by_line ? frame.line : 0, by_address ? frame.flags : kind};
    uint64_t key = hash_text(frame.function, XXH3_64bits(parts, sizeof parts));
    /* A runtime's functions share a module, so only the file tells two of one name apart. */
    if (table->detail == FRAMES_BY_LINE || frame.flags & FRAME_LANGUAGE_MASK)
        key = hash_text(frame.file, key);
    uint32_t number = number_in(&table->frames_by_hash, key);
    if (LIKELY(number))
        return number;
    return has_room(table) && share_text(table, &frame.function) &&
                   share_text(table, &frame.file) && ARRAY_PUSH(&table->frames, frame) &&
                   put_number(&table->frames_by_hash, key, table->frames.count)
               ? (uint32_t)table->frames.count
               : 0;
}

static uint32_t add_frames(struct stack_table *table, const struct stack *stack)
{
    if (!ARRAY_RESERVE(&table->scratch, (size_t)stack->count + 1))
        return 0;
    uint32_t *frames = table->scratch.items;
    for (uint32_t i = 0; i < stack->count; i++) {
        uint32_t number = add_frame(table, stack->frames[i]);
        if (!number)
            return 0;
        frames[i] = number - 1;
    }
    size_t size = stack->count * sizeof *frames;
    uint64_t key = XXH3_64bits_withSeed(frames, size, stack->end);
    uint32_t number = number_in(&table->stacks_by_hash, key);
    if (number || !has_room(table))
        return number;
    struct kept_stack *kept = arena_allocate(&table->arena, sizeof *kept + size);
    if (!kept || !ARRAY_PUSH(&table->stacks, kept))
        return 0;
    *kept = (struct kept_stack){stack->count, stack->end};
    memcpy(kept->frames, frames, size);
    return put_number(&table->stacks_by_hash, key, table->stacks.count)
               ? (uint32_t)table->stacks.count
               : 0;
}

static uint32_t add(struct stack_table *table, const struct stack *stack, bool user_only)
{
    if (!stack)
        return 0;
    uint64_t key = stack->serial << 1 | user_only;
    uint32_t number = stack->serial ? number_in(&table->by_serial, key) : 0;
    if (number)
        return number;
    struct stack part = *stack;
    for (; user_only && part.count && part.frames->module->kind == MODULE_KERNEL; part.count--)
        part.frames++;
    if (user_only && !part.count)
        return 0;
    if (table->by_serial.count >= SERIALS_MAX)
        map_clear(&table->by_serial);
    if ((number = add_frames(table, &part)))
        put_number(&table->by_serial, key, number);
    else
        table->is_full = true;
    return number;
}

uint32_t stack_table_add(struct stack_table *table, const struct stack *stack)
{
    return add(table, stack, false);
}

uint32_t stack_table_add_user(struct stack_table *table, const struct stack *stack)
{
    return add(table, stack, true);
}

const struct stack *stack_table_expand(struct stack_table *table, uint32_t number)
{
    struct kept_stack *kept = number ? table->stacks.items[number - 1] : NULL;
    if (!kept || !kept->count || kept->expanded)
        return kept ? kept->expanded : NULL;
    struct stack *stack = arena_allocate(&table->arena, sizeof *stack);
    struct frame *frames = arena_allocate(&table->arena, kept->count * sizeof *frames);
    if (!stack || !frames) {
        table->is_full = true;
        return NULL;
    }
    for (uint32_t i = 0; i < kept->count; i++)
        frames[i] = table->frames.items[kept->frames[i]];
    *stack = (struct stack){frames, kept->count, kept->end, number};
    return kept->expanded = stack;
}

void stack_table_forget_input(struct stack_table *table)
{
    map_clear(&table->by_serial);
    map_clear(&table->by_module);
}

void stack_table_deinit(struct stack_table *table)
{
    struct map *maps[] = {&table->frames_by_hash, &table->stacks_by_hash, &table->texts,
                          &table->modules,        &table->hosts,          &table->by_serial,
                          &table->by_module};
    for (size_t i = 0; i < COUNT_OF(maps); i++)
        map_deinit(maps[i]);
    free(table->frames.items);
    free(table->stacks.items);
    free(table->scratch.items);
    arena_deinit(&table->arena);
    *table = (struct stack_table){table->detail, table->size_max};
}
