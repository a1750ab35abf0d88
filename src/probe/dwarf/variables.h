/* The scope at a place in a program, from DWARF where there is any. */
#pragma once

#include "probe/dwarf/location.h"
#include "probe/dwarf/place.h"

struct local_variable {
    const char *name;
    Dwarf_Die die;
    Dwarf_Die block; /* or the function */
    bool is_argument;
    bool is_in_scope;
};

struct place_scope {
    struct scope scope;
    const struct probe_place *place;
    struct code_point point;
    bool is_return;
    ARRAY(struct local_variable) locals; /* those in scope first, and of those the innermost */
    struct arena arena;
};

/* It must not move afterwards. Deinit even after a failure. */
struct error *place_scope_init(struct place_scope *scope, struct probed_program *program,
                               const struct probe_place *place, bool is_return);
void place_scope_deinit(struct place_scope *scope);

/* NULL when there is no memory. */
struct variable *place_scope_locate(struct place_scope *scope, struct local_variable *local);

/* The reason for the first part of it that cannot be read, or NULL. *some: whether a part can. */
const char *variable_lacks(const struct variable *variable, bool *some);

/* Whether the probe's line comes before the local has a value. Line 0 is the function's entry. */
bool is_unassigned_at(struct place_scope *scope, struct local_variable *local, uint32_t line);

/* arguments.c: `told`, which is DWARF's account, or a truer one. NULL when there is no memory. */
struct variable *argument_as_passed(struct place_scope *scope, struct local_variable *local,
                                    struct variable *told);

/* availability.c: "lines 38-41, 45", or NULL if it can be read at no line. */
const char *lines_with_variable(struct place_scope *scope, struct local_variable *local);

/* convention.c: by the calling convention. Each leaves *variable NULL if that may not hold. */
struct error *argument_by_convention(struct place_scope *scope, Dwarf_Die *parameter,
                                     struct variable **variable);
struct error *result_by_convention(struct place_scope *scope, struct variable **variable);
struct error *raw_argument(struct place_scope *scope, unsigned index, struct variable **variable);

/* globals.c */
struct error *find_global(struct place_scope *scope, const char *name, struct variable **variable);
struct error *list_globals(struct place_scope *scope, name_list *names);
