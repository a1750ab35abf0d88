/* What the parts of the filter compiler share. */
#pragma once

#include "kernel/bpf/filter.h"
#include "model/filter_tree.h"

/* The frame: the thread's name, and under it numbers that wait for the other operand. */
#define FRAME_COMM (-COMM_SIZE)
#define WAITING_MAX ((FILTER_FRAME_SIZE - COMM_SIZE) / 8)

/* Where a test leads. `undecided` is whichever of the others lets the event through. */
struct filter_exits {
    jump_label holds, fails, undecided;
};

struct filter_compiler {
    struct assembler *code;
    const struct event_type *type;
    const struct field_place *places;
    const struct node *nodes;
    const struct binding *bindings;
    bool is_exact;

    /* Of the test at hand. */
    struct filter_exits exits;
    unsigned accepted; /* a set of enum order */
    uint32_t choice;   /* of elements, with a digit for each sequence that is still to be met */
};

static inline jump_label exit_for(const struct filter_compiler *compiler, enum order order)
{
    return order & compiler->accepted ? compiler->exits.holds : compiler->exits.fails;
}

static inline void leave_undecided(struct filter_compiler *compiler)
{
    compiler->is_exact = false;
    emit_jump(compiler->code, compiler->exits.undecided);
}

/* The value of an operand that is the same for every event of the type. */
bool operand_is_constant(const struct filter_compiler *compiler, uint32_t node,
                         struct scalar *value);

/* Emits the checks that a name has a value, and gives its place counted from the base register. It
 * is not known if the code has left already. A null pointer in the value's stead leads to `null`.
 */
struct field_place reach_name(struct filter_compiler *compiler, uint32_t node, jump_label null);

/* Each of these ends the test on every path. */
void compare_number(struct filter_compiler *compiler, uint32_t node, const struct scalar *constant);
void compare_numbers(struct filter_compiler *compiler, uint32_t left, uint32_t right);
void test_number(struct filter_compiler *compiler, uint32_t index);
void match_enum(struct filter_compiler *compiler, uint32_t node, const struct scalar *pattern);

void compare_text(struct filter_compiler *compiler, uint32_t node, const struct scalar *constant);
void match_text(struct filter_compiler *compiler, uint32_t node, const struct scalar *pattern);

/* Where a null pointer leads when it is compared with the constant. */
static inline jump_label exit_for_null(const struct filter_compiler *compiler,
                                       const struct scalar *constant)
{
    return exit_for(compiler, filter_compare(&(struct scalar){SCALAR_NULL}, constant));
}
