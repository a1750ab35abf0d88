#include "analysis/flame/stack_profile.h"

#include <xxhash.h>

#include "base/escape.h"
#include "base/put.h"

/* A thread's name and one of its stacks. */
struct profile_path {
    const struct profile_symbol *thread;
    const struct kept_stack *stack; /* or NULL */
    uint64_t weights[SIDE_COUNT];
};

/* The name is in the scratch buffer, which this empties. */
static struct profile_symbol *intern(struct stack_profile *profile, enum symbol_kind kind,
                                     const char *module)
{
    struct buffer *text = &profile->scratch;
    size_t name_size = text->size + 1;
    put_char(text, 0);
    if (module)
        escape_terminal_text(text, module);
    size_t size = text->size;
    text->size = 0;
    if (text->failed)
        return NULL;
    uint64_t key = XXH3_64bits_withSeed(text->data, size, kind);
    struct profile_symbol *symbol = map_get(&profile->symbols_by_key, key);
    if (symbol)
        return symbol;
    symbol = arena_allocate(&profile->arena, sizeof *symbol);
    const char *copy = arena_copy(&profile->arena, text->data, size);
    if (!symbol || !copy || !ARRAY_PUSH(&profile->symbols, symbol))
        return NULL;
    *symbol = (struct profile_symbol){copy, module ? copy + name_size : NULL, kind,
                                      (uint32_t)profile->symbols.count};
    return map_put(&profile->symbols_by_key, key, symbol) ? symbol : NULL;
}

static const struct profile_symbol *intern_thread(struct stack_profile *profile,
                                                  const struct event *event)
{
    const struct task *task = event->task;
    if (event->host) {
        escape_terminal_text(&profile->scratch, event->host->name);
        put_char(&profile->scratch, ':');
    }
    escape_terminal_text(&profile->scratch, task && task->comm[0] ? task->comm : "[unknown]");
    return intern(profile, SYMBOL_THREAD, NULL);
}

bool profile_add(struct stack_profile *profile, enum profile_side side, const struct event *event,
                 uint64_t weight)
{
    if (side != profile->latest_side)
        stack_table_forget_input(&profile->stacks);
    profile->latest_side = side;
    profile->stacks.detail = FRAMES_BY_FUNCTION;
    uint32_t stack = stack_table_add(&profile->stacks, event->stack);
    const struct profile_symbol *thread = intern_thread(profile, event);
    if (!thread || profile->stacks.is_full)
        return false;
    uint64_t key = (uint64_t)thread->rank << 32 | stack;
    struct profile_path *path = map_get(&profile->paths_by_key, key);
    if (!path) {
        if (!(path = arena_allocate(&profile->arena, sizeof *path)) ||
            !ARRAY_PUSH(&profile->paths, path) || !map_put(&profile->paths_by_key, key, path))
            return false;
        *path = (struct profile_path){thread, stack_table_get(&profile->stacks, stack)};
    }
    path->weights[side] += weight;
    profile->weights[side] += weight;
    profile->incomplete[side] += kept_stack_is_whole(path->stack) ? 0 : weight;
    return true;
}

/* The path's symbol at a depth from 1, or NULL beyond its leaf. */
static const struct profile_symbol *symbol_at(const struct stack_profile *profile,
                                              const struct profile_path *path, uint32_t depth)
{
    uint32_t first_frame = kept_stack_is_whole(path->stack) ? 2 : 3;
    if (depth < first_frame)
        return depth == 1 ? path->thread : profile->missing;
    uint32_t count = path->stack ? path->stack->count : 0;
    return depth - first_frame < count
               ? profile->frame_symbols[path->stack->frames[count - 1 - (depth - first_frame)]]
               : NULL;
}

static int compare_symbols(const void *left_pointer, const void *right_pointer)
{
    const struct profile_symbol *left = *(struct profile_symbol *const *)left_pointer;
    const struct profile_symbol *right = *(struct profile_symbol *const *)right_pointer;
    return strcmp(left->name, right->name)
               ?: (int)left->kind - (int)right->kind
                      ?: strcmp(left->module ?: "", right->module ?: "");
}

static int compare_paths(const void *left, const void *right, void *profile)
{
    for (uint32_t depth = 1;; depth++) {
        const struct profile_symbol *a = symbol_at(profile, *(struct profile_path **)left, depth);
        const struct profile_symbol *b = symbol_at(profile, *(struct profile_path **)right, depth);
        if (!a || !b)
            return (a != NULL) - (b != NULL);
        if (a != b)
            return a->rank < b->rank ? -1 : 1;
    }
}

bool profile_finish(struct stack_profile *profile)
{
    size_t count = profile->stacks.frames.count;
    profile->frame_symbols = arena_allocate(&profile->arena, (count + 1) * sizeof(void *));
    PUT_LITERAL(&profile->scratch, "[incomplete]");
    if (!(profile->missing = intern(profile, SYMBOL_MISSING, NULL)) || !profile->frame_symbols)
        return false;
    for (size_t i = 0; i < count; i++) {
        const struct frame *frame = &profile->stacks.frames.items[i];
        frame_put_name(&profile->scratch, frame);
        /* A runtime's functions have no binary, and many a file has a `main`. */
        bool is_by_file = frame_language(frame) && frame->file && frame->module->kind != MODULE_ELF;
        const char *module = is_by_file ? frame->file : frame->module->path;
        struct profile_symbol *symbol =
            intern(profile, frame->module->kind == MODULE_KERNEL ? SYMBOL_KERNEL : SYMBOL_USER,
                   profile->keeps_modules ? module : NULL);
        if (!symbol)
            return false;
        symbol->is_approximate |= frame_is_doubtful(frame);
        profile->frame_symbols[i] = symbol;
    }
    qsort(profile->symbols.items, profile->symbols.count, sizeof(void *), compare_symbols);
    for (size_t i = 0; i < profile->symbols.count; i++)
        profile->symbols.items[i]->rank = (uint32_t)i;
    if (profile->paths.count)
        qsort_r(profile->paths.items, profile->paths.count, sizeof(void *), compare_paths, profile);
    return true;
}

void profile_deinit(struct stack_profile *profile)
{
    stack_table_deinit(&profile->stacks);
    free(profile->paths.items);
    free(profile->symbols.items);
    map_deinit(&profile->paths_by_key);
    map_deinit(&profile->symbols_by_key);
    arena_deinit(&profile->arena);
    buffer_deinit(&profile->scratch);
}

/* The parent's next child: its paths from `next` on that have the same symbol at that depth. */
static struct profile_node take_child(const struct stack_profile *profile,
                                      struct profile_node *parent, const uint64_t *before)
{
    struct profile_path *const *paths = profile->paths.items;
    struct profile_node child = {symbol_at(profile, paths[parent->next], parent->depth + 1),
                                 .depth = parent->depth + 1, parent->next, parent->next};
    memcpy(child.before, before, sizeof child.before);
    for (; child.end < parent->end &&
           symbol_at(profile, paths[child.end], child.depth) == child.symbol;
         child.end++) {
        bool ends_here =
            child.next == child.end && !symbol_at(profile, paths[child.end], child.depth + 1);
        child.next += ends_here;
        for (int side = 0; side < SIDE_COUNT; side++) {
            child.total[side] += paths[child.end]->weights[side];
            child.self[side] += ends_here ? paths[child.end]->weights[side] : 0;
        }
    }
    parent->next = child.end;
    return child;
}

const struct profile_node *profile_next(struct profile_walk *walk, bool skips_children)
{
    const struct stack_profile *profile = walk->profile;
    struct profile_node node = {.end = profile->paths.count};
    if (!walk->has_begun) {
        walk->has_begun = true;
        memcpy(node.total, profile->weights, sizeof node.total);
    } else {
        struct profile_node *last = &walk->trail.items[walk->trail.count - 1];
        uint64_t before[SIDE_COUNT] = {last->before[0], last->before[1]};
        for (; skips_children || last->next == last->end; last--, skips_children = false) {
            if (!--walk->trail.count)
                return NULL;
            for (int side = 0; side < SIDE_COUNT; side++)
                before[side] = last->before[side] + last->total[side];
        }
        node = take_child(profile, last, before);
    }
    walk->failed |= !ARRAY_PUSH(&walk->trail, node);
    return walk->failed ? NULL : &walk->trail.items[walk->trail.count - 1];
}

void profile_walk_deinit(struct profile_walk *walk)
{
    free(walk->trail.items);
}

static int compare_functions(const void *left_pointer, const void *right_pointer)
{
    const struct function_weight *left = left_pointer;
    const struct function_weight *right = right_pointer;
    if (left->self != right->self)
        return left->self > right->self ? -1 : 1;
    if (left->total != right->total)
        return left->total > right->total ? -1 : 1;
    return left->symbol->rank < right->symbol->rank ? -1 : 1;
}

struct function_weight *profile_functions(const struct stack_profile *profile, size_t *count)
{
    AUTO_FREE struct function_weight *functions = calloc(profile->symbols.count, sizeof *functions);
    CLEANUP(profile_walk_deinit) struct profile_walk walk = {profile};
    for (const struct profile_node *node; functions && (node = profile_next(&walk, false));) {
        if (!node->symbol ||
            (node->symbol->kind != SYMBOL_USER && node->symbol->kind != SYMBOL_KERNEL))
            continue;
        struct function_weight *function = &functions[node->symbol->rank];
        function->symbol = node->symbol;
        function->is_branch |= node->total[SIDE_MAIN] < node[-1].total[SIDE_MAIN];
        function->self += node->self[SIDE_MAIN];
        /* Where it calls itself, these paths are among those that have been counted. */
        if (node->end > function->counted_until) {
            function->total += node->total[SIDE_MAIN];
            function->counted_until = node->end;
        }
    }
    if (!functions || walk.failed)
        return NULL;
    *count = 0;
    for (size_t i = 0; i < profile->symbols.count; i++)
        if (functions[i].symbol)
            functions[(*count)++] = functions[i];
    qsort(functions, *count, sizeof *functions, compare_functions);
    return TAKE(functions);
}
