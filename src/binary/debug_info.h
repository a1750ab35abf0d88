/* Inlined frames, files and lines, from DWARF. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "binary/split_dwarf.h"

struct debug_info;

/* `alt` is dwz's shared file, and may be no file. NULL if there is nothing usable in the budget. */
struct debug_info *debug_info_open(const struct elf_file *elf, const struct elf_file *alt,
                                   struct split_finder *split_finder, size_t budget);
void debug_info_close(struct debug_info *info); /* accepts NULL */
size_t debug_info_memory(const struct debug_info *info);

/*
 * Sets `function`, `file` and `line`, where they are known, of the frames at the address, innermost
 * first. Returns how many there are, from 1 to INLINE_DEPTH_MAX.
 */
size_t debug_info_find(struct debug_info *info, uint64_t address, struct frame *frames,
                       struct arena *arena);

/* The rest is for folded code (see folding.h). */
typedef ARRAY(const char *) function_names;

/* Accepts NULL. */
bool debug_info_has_function(struct debug_info *info, uint64_t address);

/* Appends the name of each function that starts at the address. */
void debug_info_list_functions(struct debug_info *info, uint64_t start, function_names *names,
                               struct arena *arena);

/* Whether the unit that holds the address may define a function of this name, and give it no code.
 */
bool debug_info_lacks_code_of(struct debug_info *info, uint64_t address, const char *name,
                              struct arena *arena);

struct callee {
    const char *name;
    bool is_qualified; /* gcc describes a static C++ function without its namespaces */
    bool is_declared;  /* and not defined, in the caller's unit */
};

/* The function that the source calls, by the return address of the call. False if DWARF is silent.
 */
bool debug_info_find_callee(struct debug_info *info, uint64_t return_address, struct callee *callee,
                            struct arena *arena);
