#include "analysis/flame/stack_profile.h"

#include <xxhash.h>

#include "base/escape.h"
#include "output/events/text_values.h"

enum {
    KNOWN_STACKS_MAX = 1 << 15, /* an input's serials grow with the length of its trace */
};

/* The name is in the scratch buffer. */
static const struct symbol *intern(struct profile *profile, enum symbol_kind kind,
                                   const char *module)
{
    struct buffer *text = &profile->scratch;
    size_t name_size = text->size + 1;
    put_char(text, 0);
    if (module)
        escape_terminal_text(text, module);
    const char *name = buffer_text(text);
    if (text->failed)
        return NULL;
    uint64_t key = XXH64(text->data, text->size, kind);
    struct symbol *symbol;
    for (; (symbol = map_get(&profile->symbols, key)); key++)
        if (symbol->kind == kind && strcmp(symbol->name, name) == 0 &&
            strcmp(symbol->module ? symbol->module : "", name + name_size) == 0)
            return symbol;
    symbol = arena_allocate(&profile->arena, sizeof *symbol);
    const char *copy = arena_copy(&profile->arena, text->data, text->size);
    if (!symbol || !copy)
        return NULL;
    *symbol = (struct symbol){copy, module ? copy + name_size : NULL, kind,
                              (uint32_t)profile->symbols.count};
    return map_put(&profile->symbols, key, symbol) ? symbol : NULL;
}

static const struct symbol *intern_text(struct profile *profile, enum symbol_kind kind,
                                        const char *text)
{
    profile->scratch.size = 0;
    escape_terminal_text(&profile->scratch, text);
    return intern(profile, kind, NULL);
}

static const struct symbol *intern_thread(struct profile *profile, const struct event *event)
{
    const struct task *task = event->task;
    profile->scratch.size = 0;
    if (event->host) {
        escape_terminal_text(&profile->scratch, event->host->name);
        put_char(&profile->scratch, ':');
    }
    escape_terminal_text(&profile->scratch, task && task->comm[0] ? task->comm : "[unknown]");
    return intern(profile, SYMBOL_THREAD, NULL);
}

static const struct symbol *intern_frame(struct profile *profile, const struct frame *frame)
{
    profile->scratch.size = 0;
    text_put_frame_name(&profile->scratch, frame);
    return intern(profile, frame->module->kind == MODULE_KERNEL ? SYMBOL_KERNEL : SYMBOL_USER,
                  profile->keeps_modules ? frame->module->path : NULL);
}

/* Passes a NULL on, so that a caller checks once for a whole path. */
static struct profile_node *child_of(struct profile *profile, struct profile_node *parent,
                                     const struct symbol *symbol)
{
    if (!parent || !symbol)
        return NULL;
    uint64_t key = (uint64_t)parent->index << 32 | symbol->index;
    struct profile_node *node = map_get(&profile->children, key);
    if (node)
        return node;
    node = arena_allocate(&profile->arena, sizeof *node);
    if (!node || !ARRAY_PUSH(&profile->nodes, node) || !map_put(&profile->children, key, node))
        return NULL;
    *node = (struct profile_node){symbol, parent, .index = (uint32_t)profile->nodes.count,
                                  .depth = parent->depth + 1};
    return node;
}

static bool is_incomplete(const struct stack *stack)
{
    return !stack || !stack->count || stack->end != STACK_ROOT;
}

static struct profile_node *find_leaf(struct profile *profile, struct profile_node *node,
                                      const struct stack *stack)
{
    if (is_incomplete(stack))
        node = child_of(profile, node, intern_text(profile, SYMBOL_MISSING, "[incomplete]"));
    for (uint32_t i = stack ? stack->count : 0; i--;)
        node = child_of(profile, node, intern_frame(profile, &stack->frames[i]));
    return node;
}

bool profile_add(struct profile *profile, enum profile_side side, const struct event *event,
                 uint64_t weight)
{
    if (side != profile->latest_side || profile->known_stacks.count >= KNOWN_STACKS_MAX)
        map_clear(&profile->known_stacks);
    profile->latest_side = side;

    const struct stack *stack = event->stack;

    struct profile_node *thread = child_of(profile, &profile->root, intern_thread(profile, event));
    if (!thread)
        return false;
    bool has_key = stack && stack->serial < UINT64_C(1) << 40 && thread->index < 1 << 24;
    uint64_t key = has_key ? stack->serial << 24 | thread->index : 0;
    struct profile_node *leaf = has_key ? map_get(&profile->known_stacks, key) : NULL;
    if (!leaf) {
        leaf = find_leaf(profile, thread, stack);
        if (!leaf || (has_key && !map_put(&profile->known_stacks, key, leaf)))
            return false;
    }
    leaf->self[side] += weight;
    profile->weights[side] += weight;
    profile->incomplete[side] += is_incomplete(stack) ? weight : 0;
    return true;
}

static int compare_symbols(const struct symbol *left, const struct symbol *right)
{
    int order = strcmp(left->name, right->name);
    return order ? order : (int)left->kind - (int)right->kind;
}

static int compare_nodes(const void *left_pointer, const void *right_pointer)
{
    const struct profile_node *left = *(struct profile_node *const *)left_pointer;
    const struct profile_node *right = *(struct profile_node *const *)right_pointer;
    if (left->parent != right->parent)
        return left->parent->index < right->parent->index ? -1 : 1;
    return compare_symbols(left->symbol, right->symbol);
}

void profile_finish(struct profile *profile)
{
    if (profile->nodes.count)
        qsort(profile->nodes.items, profile->nodes.count, sizeof(void *), compare_nodes);
    for (size_t i = profile->nodes.count; i--;) {
        struct profile_node *node = profile->nodes.items[i];
        for (int side = 0; side < SIDE_COUNT; side++) {
            node->total[side] += node->self[side];
            node->parent->total[side] += node->total[side];
        }
        node->next_sibling = node->parent->first_child;
        node->parent->first_child = node;
    }
}

void profile_deinit(struct profile *profile)
{
    free(profile->nodes.items);
    map_deinit(&profile->symbols);
    map_deinit(&profile->children);
    map_deinit(&profile->known_stacks);
    arena_deinit(&profile->arena);
    buffer_deinit(&profile->scratch);
}

const struct profile_node *profile_next(const struct profile_node *node)
{
    if (node->first_child)
        return node->first_child;
    while (node && !node->next_sibling)
        node = node->parent;
    return node ? node->next_sibling : NULL;
}

static bool is_recursive(const struct profile_node *node)
{
    for (const struct profile_node *caller = node->parent; caller; caller = caller->parent)
        if (caller->symbol == node->symbol)
            return true;
    return false;
}

static int compare_functions(const void *left_pointer, const void *right_pointer)
{
    const struct function_weight *left = left_pointer;
    const struct function_weight *right = right_pointer;
    if (left->self != right->self)
        return left->self > right->self ? -1 : 1;
    if (left->total != right->total)
        return left->total > right->total ? -1 : 1;
    return compare_symbols(left->symbol, right->symbol);
}

struct function_weight *profile_functions(const struct profile *profile, size_t *count)
{
    struct function_weight *functions = calloc(profile->symbols.count + 1, sizeof *functions);
    if (!functions)
        return NULL;
    for (size_t i = 0; i < profile->nodes.count; i++) {
        const struct profile_node *node = profile->nodes.items[i];
        struct function_weight *function = &functions[node->symbol->index];
        if (node->symbol->kind != SYMBOL_USER && node->symbol->kind != SYMBOL_KERNEL)
            continue;
        function->symbol = node->symbol;
        function->is_branch |= node->total[SIDE_MAIN] < node->parent->total[SIDE_MAIN];
        function->self += node->self[SIDE_MAIN];
        function->total += is_recursive(node) ? 0 : node->total[SIDE_MAIN];
    }
    *count = 0;
    for (size_t i = 0; i < profile->symbols.count; i++)
        if (functions[i].symbol)
            functions[(*count)++] = functions[i];
    qsort(functions, *count, sizeof *functions, compare_functions);
    return functions;
}
