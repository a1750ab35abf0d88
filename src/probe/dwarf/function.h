/* What can be known of one out-of-line function's code and frame. */
#pragma once

#include "probe/ctype.h"
#include "probe/dwarf/program.h"

struct dwarf_function {
    Dwarf_Die die;
    uint64_t entry;
    bool is_gcc;
    bool is_optimised;
    bool is_shared;       /* its code is folded, so a symbol there may be another function's */
    bool lacks_addresses; /* and the folding has made those in its DWARF meaningless */
    /* A jump may lead back to its first instruction, which then runs more than once in a call. */
    bool may_loop_to_entry;
    uint64_t prologue_end;
    /* Unoptimised: the first place at which the arguments are in their slots. In Go: the first
     * after the check of the stack, which starts the function anew if that must grow. Else `entry`.
     */
    uint64_t body;
    /* The CFA while the frame is fully set up. */
    bool has_frame;
    bool frame_is_certain;
    struct cfa frame;
};

/* For a DW_TAG_subprogram with code. NULL when there is no memory. */
const struct dwarf_function *program_function(struct probed_program *program, Dwarf_Die *die);

/* As far as its language and attributes say. */
bool function_follows_c_convention(const struct dwarf_function *function);

/* Whether the compiler must have kept the calling convention for its arguments, or its result. */
bool function_keeps_arguments(struct probed_program *program,
                              const struct dwarf_function *function);
bool function_keeps_result(struct probed_program *program, const struct dwarf_function *function);

/* Without a prototype, a float is. */
bool is_passed_as_double(const struct dwarf_function *function, const struct ctype *type);

/* A copy that the compiler made with other parameters, such as "f.isra.0". */
bool symbol_is_clone(const struct program_symbol *symbol);

/* A piece of a function that no call enters as such: "f.cold" or "f.part.0". */
bool symbol_is_fragment(const struct program_symbol *symbol);

/* As die_entry, but also for a function whose parts were reordered. */
bool program_find_entry(struct probed_program *program, Dwarf_Die *die, uint64_t *entry);

static inline bool cfa_equal(const struct cfa *left, const struct cfa *right)
{
    return left->base == right->base && left->offset == right->offset &&
           left->is_saved == right->is_saved;
}

/* code.c: what the instructions tell, without decoding them all. Each errs on the safe side. */
bool code_may_jump_to(struct probed_program *program, Dwarf_Die *function, uint64_t target);
bool code_has_call_that_reads_result(struct probed_program *program, Dwarf_Die *unit,
                                     uint64_t callee);
