#include "output/view/stack_tree.h"

#include <xxhash.h>

#include "base/escape.h"
#include "base/put.h"

void stack_tree_init(struct stack_tree *tree, size_t budget)
{
    tree->budget = budget;
    tree->table = (struct stack_table){FRAMES_BY_LINE, 4 * budget};
}

static void put_frame(struct buffer *out, const struct frame *frame)
{
    buffer_append_text(out, frame_is_doubtful(frame) ? "~" : "");
    frame_put_name(out, frame);
    put_char(out, '\t');
    const char *place = frame->file ? frame->file : frame->module->path;
    escape_terminal_text(out, place ? place : "");
    if (frame->file && frame->line)
        buffer_printf(out, ":%s%u", frame->flags & FRAME_APPROXIMATE ? "~" : "", frame->line);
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

static uint32_t find_leaf(struct stack_tree *tree, const struct kept_stack *stack)
{
    uint32_t node = kept_stack_is_whole(stack) ? 0 : stand_in(tree, 0, "[incomplete]");
    for (uint32_t i = stack ? stack->count : 0; i--;) {
        size_t used = tree->frames.keys.size + tree->nodes.count * sizeof(struct stack_node);
        put_frame(&tree->scratch, &tree->table.frames.items[stack->frames[i]]);
        uint32_t next = callee(tree, node, used < tree->budget);
        if (!next) {
            tree->is_cut = true;
            return stand_in(tree, node, "[more]");
        }
        node = next;
    }
    return node;
}

uint32_t stack_tree_leaf(struct stack_tree *tree, uint32_t stack)
{
    while (tree->leaves.count < stack && !tree->scratch.failed) {
        uint32_t leaf = find_leaf(tree, tree->table.stacks.items[tree->leaves.count]);
        tree->scratch.failed |= !ARRAY_PUSH(&tree->leaves, leaf);
    }
    return stack && stack <= tree->leaves.count ? tree->leaves.items[stack - 1] : 0;
}

uint32_t stack_tree_add(struct stack_tree *tree, const struct stack *stack)
{
    uint32_t number = stack_table_add(&tree->table, stack);
    tree->is_cut |= tree->table.is_full;
    return number  ? stack_tree_leaf(tree, number)
           : stack ? stand_in(tree, 0, "[more]")
                   : find_leaf(tree, NULL);
}

uint32_t stack_tree_add_with_thread(struct stack_tree *tree, const struct event *event)
{
    uint32_t leaf = stack_tree_add(tree, event->stack);
    if (!event->task || !event->task->comm[0])
        return leaf;
    if (event->host) {
        escape_terminal_text(&tree->scratch, event->host->name);
        put_char(&tree->scratch, ':');
    }
    escape_terminal_text(&tree->scratch, event->task->comm);
    PUT_LITERAL(&tree->scratch, "\t\tthread");
    return callee(tree, leaf, true);
}

void stack_tree_deinit(struct stack_tree *tree)
{
    interner_deinit(&tree->frames);
    free(tree->nodes.items);
    map_deinit(&tree->by_call);
    free(tree->leaves.items);
    stack_table_deinit(&tree->table);
    buffer_deinit(&tree->scratch);
}
