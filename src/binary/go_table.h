/* The table of functions that every Go program keeps for its own tracebacks, even if stripped. */
#pragma once

#include "base/arena.h"
#include "binary/elf_file.h"

enum {
    GO_NAME_SIZE = 1024,
};

/* Where the parts of the table lie in the file. It owns nothing, and zero is no table. */
struct go_table {
    uint64_t names, units, files, values, functions; /* file offsets */
    uint64_t text;                                   /* the address of the first function */
    uint64_t function_data; /* the address from which inline trees are counted, or 0 */
    uint32_t function_count;
    uint8_t instruction_size;
    uint8_t wrapper_kind; /* or 0 */
    bool is_before_1_20;
};

struct go_function {
    uint64_t entry, end;
    uint32_t name, unit;
    uint32_t frame_sizes, files, lines, inline_indexes; /* lists of values by address, or 0 */
    uint32_t inline_tree;
    uint8_t kind;
    bool is_root;
    bool sets_stack_pointer; /* in a way that its frame sizes do not follow */
};

/* False for a file that is not from Go 1.18 or later. */
bool go_table_find(const struct elf_file *elf, struct go_table *table);

bool go_function_at(const struct go_table *table, const struct elf_file *elf, uint64_t address,
                    struct go_function *function);

/* The number is below `function_count`. False for a wrapper, which may have its callee's name. */
bool go_function_numbered(const struct go_table *table, const struct elf_file *elf, uint32_t number,
                          struct go_function *function);

/* As Go prints it, which is with "[...]" for type arguments. */
bool go_function_name(const struct go_table *table, const struct elf_file *elf,
                      const struct go_function *function, char name[GO_NAME_SIZE]);

/* How far the function has moved the stack pointer when it gets to the address. */
bool go_frame_size(const struct go_table *table, const struct elf_file *elf,
                   const struct go_function *function, uint64_t address, int32_t *size);

/* Whether there is only code of the compiler's making here, which Go's tracebacks leave out. */
bool go_is_wrapper(const struct go_table *table, const struct elf_file *elf,
                   const struct go_function *function, uint64_t address);

/*
 * Sets `function`, `file`, `line` and `flags` of the frames at the address, innermost first.
 * Returns how many there are, at most INLINE_DEPTH_MAX, and 0 if the code is not Go's.
 */
size_t go_table_frames(const struct go_table *table, const struct elf_file *elf, uint64_t address,
                       struct frame *frames, struct arena *arena);
