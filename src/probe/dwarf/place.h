/* The places in a program that a spec names. */
#pragma once

#include "probe/dwarf/die.h"
#include "probe/dwarf/function.h"
#include "probe/plan.h"

struct probe_place {
    uint64_t address;
    const char *name; /* of the function that holds it */
    const char *file; /* or NULL */
    uint32_t line;
    const struct dwarf_function *function; /* whose code it is in; NULL without DWARF */
    /* The function that holds it, perhaps an inlined copy, then the blocks within. May be none. */
    Dwarf_Die *scopes;
    size_t scope_count;
    bool is_entry; /* of the function that holds it */
    bool is_inlined;
    bool is_line; /* before the first statement of `line` */
    struct caller_test callers;
};

struct probe_places {
    ARRAY(struct probe_place) list;
    const char *note;     /* what the user should know about them, or NULL */
    const char *indirect; /* the name of an IFUNC that matched, or NULL */
    const char
        *doubtful_name; /* of a place in folded code, for callers that are unknown; or NULL */
};

static inline void places_deinit(struct probe_places *places)
{
    free(places->list.items);
}

/* Every copy of every function that matches, at its entry, in order of address. There may be none.
 */
struct error *find_functions(struct probed_program *program, const char *pattern,
                             struct probe_places *places);

struct error *find_line(struct probed_program *program, const struct probe_spec *spec,
                        struct probe_places *places);
struct error *find_address(struct probed_program *program, uint64_t address,
                           struct probe_places *places);

/* Any of those three. Finding nothing is an error that says what to try. */
struct error *find_places(struct probed_program *program, const struct probe_spec *spec,
                          struct probe_places *places);

/* The entries around an address, from the out-of-line function inwards. */
void find_scopes(struct probed_program *program, uint64_t address, struct die_path *path);

/* Sets the place's function and scopes, for the function at `holder` in the path. */
void place_set_scopes(struct probed_program *program, struct probe_place *place,
                      const struct die_path *path, size_t holder);

/* Moves the entry of an unoptimised function to where its arguments are in their slots. */
void place_skip_prologue(struct probed_program *program, struct probe_place *place);

/* Of two rows for one line, whether `row` is the better place for a probe. */
bool row_starts_earlier(const struct dwarf_function *function, const struct line_row *row,
                        const struct line_row *other);
