/* The functions that share the code of a frame (see folding.h). */
#pragma once

#include "base/map.h"
#include "binary/debug_info.h"
#include "binary/symbol_table.h"

/* Two or more. */
struct sharers {
    const char *joined; /* "a|b" */
    const char **names;
    size_t count;
    size_t first_jump; /* those from here on are only jumps to the code, which gcc made */
};

/* For one binary. The owner sets the first four members and zeroes the rest. */
struct sharer_index {
    const struct elf_file *code;
    struct debug_info *info; /* or NULL */
    bool linker_may_fold;
    bool has_gold_linker; /* which drops the symbols of the static functions that it folds */

    struct map by_start;
    struct arena arena;
};

void sharer_index_deinit(struct sharer_index *index);

/* NULL if the code at the address is one function's. The table is the one that names it. */
const struct sharers *sharers_find(struct sharer_index *index, struct symbol_table *table,
                                   uint64_t address, struct arena *scratch);

/* The one that a call site names, or NULL if that leaves a doubt. */
const char *sharers_choose(const struct sharers *sharers, const struct callee *callee);
