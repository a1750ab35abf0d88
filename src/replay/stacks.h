/*
 * One copy of each distinct frame, and of each distinct stack as the numbers of its frames. A stack
 * thus takes four bytes a frame. The copies outlast their input.
 */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "base/map.h"
#include "model/host.h"
#include "model/stack.h"

/* What tells two frames apart. One that has no name is always told by its address. */
enum frame_detail {
    FRAMES_BY_ADDRESS,
    FRAMES_BY_LINE,
    FRAMES_BY_FUNCTION,
};

struct kept_stack {
    uint32_t count;
    uint32_t end;                 /* enum stack_end */
    const struct stack *expanded; /* or NULL */
    uint32_t frames[];            /* leaf first; indexes into the table's */
};

/* Zero is empty. The consumer may set the first two members. */
struct stack_table {
    enum frame_detail detail;
    size_t size_max; /* 0 for no limit */
    bool is_full;    /* a stack had to be refused, for that limit or for want of memory */
    ARRAY(struct frame) frames;
    ARRAY(struct kept_stack *) stacks; /* stack N is at N - 1 */

    struct map frames_by_hash, stacks_by_hash, texts, modules, hosts;
    struct map by_serial, by_module; /* caches, for one input */
    ARRAY(uint32_t) scratch;
    struct arena arena;
};

/* The stack's number, from 1. It is 0 for NULL, and for a new stack once the table is full. */
uint32_t stack_table_add(struct stack_table *table, const struct stack *stack);

/* The same without the kernel's frames, and 0 if there are no others. */
uint32_t stack_table_add_user(struct stack_table *table, const struct stack *stack);

static inline const struct kept_stack *stack_table_get(const struct stack_table *table,
                                                       uint32_t number)
{
    return number ? table->stacks.items[number - 1] : NULL;
}

static inline bool kept_stack_is_whole(const struct kept_stack *stack)
{
    return stack && stack->count && stack->end == STACK_ROOT;
}

/*
 * The stack in the usual form, with its number as its serial. It lasts as long as the table. NULL
 * for 0, for a stack without frames, and without memory.
 */
const struct stack *stack_table_expand(struct stack_table *table, uint32_t number);

/* Before the stacks of another input are added. */
void stack_table_forget_input(struct stack_table *table);

size_t stack_table_size(const struct stack_table *table);

/* Equal texts have one copy. Both return NULL without memory. */
const char *stack_table_keep_text(struct stack_table *table, const char *text, size_t length);
const struct host *stack_table_keep_host(struct stack_table *table, const struct host *host);

/* Leaves it empty, with its settings. */
void stack_table_deinit(struct stack_table *table);
