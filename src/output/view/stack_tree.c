#include "output/view/stack_tree.h"

#include <xxhash.h>

#include "base/escape.h"
#include "output/events/text_values.h"

enum {
    SERIALS_MAX = 1 << 15, /* an input's serials grow with the length of its trace */
};

static void put_frame(struct buffer *out, const struct frame *frame)
{
    text_put_frame_name(out, frame);
    put_char(out, '\t');
    const char *place = frame->file ? frame->file : frame->module->path;
    escape_terminal_text(out, place ? place : "");
    if (frame->file && frame->line)
        buffer_printf(out, ":%u", frame->line);
    if (frame->module->kind == MODULE_KERNEL)
        PUT_LITERAL(out, "\tkernel");
}

/* The frame is in the scratch buffer. Returns 0 if it is new and `may_add` is false. */
static uint32_t callee(struct stack_tree *tree, uint32_t caller, bool may_add)
{
    const char *text = buffer_text(&tree->scratch);
    size_t size = tree->scratch.size;
    tree->scratch.size = 0;
    uint64_t key = XXH64(text, size, caller);
    uint32_t number = (uint32_t)(uintptr_t)map_get(&tree->by_call, key);
    if (number || !may_add)
        return number;
    struct stack_node node = {caller, intern(&tree->frames, text, size)};
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the map holds a number */
    if (!ARRAY_PUSH(&tree->nodes, node) || !map_put(&tree->by_call, key, (void *)tree->nodes.count))
        tree->scratch.failed = true;
    return (uint32_t)tree->nodes.count;
}

static uint32_t stand_in(struct stack_tree *tree, uint32_t caller, const char *name)
{
    buffer_printf(&tree->scratch, "%s\t", name);
    return callee(tree, caller, true);
}

static uint32_t find_leaf(struct stack_tree *tree, const struct stack *stack)
{
    bool is_whole = stack && stack->count && stack->end == STACK_ROOT;
    uint32_t node = is_whole ? 0 : stand_in(tree, 0, "[incomplete]");
    for (uint32_t i = stack ? stack->count : 0; i--;) {
        size_t used = tree->frames.keys.size + tree->nodes.count * sizeof(struct stack_node);
        put_frame(&tree->scratch, &stack->frames[i]);
        uint32_t next = callee(tree, node, used < tree->budget);
        if (!next) {
            tree->is_cut = true;
            return stand_in(tree, node, "[more]");
        }
        node = next;
    }
    return node;
}

uint32_t stack_tree_add(struct stack_tree *tree, const struct stack *stack)
{
    if (!stack || !stack->serial)
        return find_leaf(tree, stack);
    uintptr_t leaf = (uintptr_t)map_get(&tree->by_serial, stack->serial);
    if (!leaf) {
        if (tree->by_serial.count >= SERIALS_MAX)
            map_clear(&tree->by_serial);
        leaf = find_leaf(tree, stack);
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): the map holds a number */
        tree->scratch.failed |= !leaf || !map_put(&tree->by_serial, stack->serial, (void *)leaf);
    }
    return (uint32_t)leaf;
}

void stack_tree_deinit(struct stack_tree *tree)
{
    interner_deinit(&tree->frames);
    free(tree->nodes.items);
    map_deinit(&tree->by_call);
    map_deinit(&tree->by_serial);
    buffer_deinit(&tree->scratch);
}
