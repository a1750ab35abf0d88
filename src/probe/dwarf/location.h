/* From DWARF's location descriptions to the pieces of a variable. */
#pragma once

#include "probe/dwarf/function.h"
#include "probe/scope.h"

/* A moment in a program. */
struct code_point {
    struct probed_program *program;
    const struct dwarf_function *function; /* NULL where only globals are asked for */
    uint64_t address;
    /* Several statements may share an address. At an entry, the state wanted is that of `view`. */
    bool is_entry;
    uint64_t view;
    struct arena *arena; /* for the results */
    bool may_repeat;     /* an inlined copy's entry, to which its own code jumps back */
};

extern const char reason_no_frame[];

static inline bool point_is_first_instruction(const struct code_point *point)
{
    return point->function && point->address == point->function->entry;
}

/* For the entry of a variable or a parameter. NULL when there is no memory. */
struct variable *locate(const struct code_point *point, Dwarf_Die *die);

/* Whether it is at one address for as long as the program, or a thread, runs. */
bool is_static_variable(Dwarf_Die *die);

/* Pushes the address of a global, which may have been copied into the program from a library. */
void push_global_address(struct probed_program *program, uint64_t address,
                         struct operation_list *list);

/* Pushes the stack pointer as it was at the function's entry. False if that cannot be known. */
bool push_entry_stack(const struct code_point *point, struct operation_list *list);

/* translate.c: one expression in the making, up to its next DW_OP_piece. */
struct number_type {
    uint8_t bytes; /* 0 for DWARF's generic type */
    bool is_signed;
    bool is_float;
};

struct dwarf_translation {
    const struct code_point *point;
    Dwarf_Attribute *attribute;
    bool is_listed;   /* from a location list, and so meant for this very address */
    const char *name; /* of the variable, or NULL */
    struct operation_list list;
    struct number_type types[OPERATION_DEPTH_MAX + 2];
};

/* Each returns why it cannot be done, or NULL. The first is for operations on DWARF's stack. */
const char *translate(struct dwarf_translation *translation, const Dwarf_Op *operation);
const char *translate_register(struct dwarf_translation *translation, uint64_t number,
                               uint32_t offset);

/* The register that DW_OP_regN or DW_OP_regx names. False for any other operation. */
bool operation_names_register(const Dwarf_Op *operation, uint64_t *number);

/* addresses.c */
const char *translate_frame_offset(struct dwarf_translation *translation, int64_t offset);
const char *translate_cfa(struct dwarf_translation *translation);
const char *translate_entry_value(struct dwarf_translation *translation, const Dwarf_Op *operation);
const char *translate_thread_local(struct dwarf_translation *translation);
