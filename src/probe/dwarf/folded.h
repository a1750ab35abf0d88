/* Places in code that several functions share (see binary/folding.h). */
#pragma once

#include "probe/dwarf/place.h"

/* One of the functions that share some code. */
struct code_sharer {
    const char *name;
    const char *key; /* tells overloads apart, and is the same for all of a constructor's symbols */
    const char *symbol;      /* or NULL */
    Dwarf_Die die;           /* `addr` is NULL if DWARF does not describe it */
    bool has_addresses;      /* its entry still says where its code and its variables are */
    bool is_jump;            /* its own symbol is only a jump to the code */
    ARRAY(uint64_t) callers; /* the return addresses of the calls that certainly are to it */
    struct shared_code *code;
    struct code_sharer *namesake; /* the next with this key, of other code */
};

struct shared_code {
    uint64_t start;
    ARRAY(struct code_sharer) sharers; /* two or more */
    bool has_jumps;
};

/* What is known of one program's folded code. The owner sets `program` and zeroes the rest. */
struct fold_index {
    struct probed_program *program;
    bool is_ready;
    bool linker_may_fold;
    struct ranges jumps;      /* from their targets to the indexes of their symbols */
    struct map indexed_units; /* those whose definitions are in the next two */
    struct map with_code;     /* by entry address */
    struct map without_code;  /* by a hash of linkage name, or else of name */
    struct map shared_by_start;
};

void fold_index_deinit(struct fold_index *index);

/* NULL if the function that starts there has its code to itself. */
struct shared_code *fold_index_find(struct fold_index *index, uint64_t start);

/* Fills in `callers`, for all the code that has been found so far. */
void fold_index_find_callers(struct fold_index *index);

/* What a sharer's `key` would be, for a definition or a declaration. */
const char *function_key(struct probed_program *program, Dwarf_Die *die);

/*
 * place_folded.c: replaces each place in shared code with one for the calls that are known to be to
 * the wanted function, and one, named for all that share the code, for calls that may be.
 */
struct error *places_tell_callers_apart(struct probed_program *program,
                                        const struct probe_spec *spec, struct probe_places *places);
