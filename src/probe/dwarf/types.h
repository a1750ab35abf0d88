/* Types from DWARF. They last as long as the program. */
#pragma once

#include "probe/ctype.h"
#include "probe/dwarf/program.h"

/* The type of a variable, a member or a function's result. Never NULL: damage gives CTYPE_OPAQUE.
 */
struct ctype *type_of(struct probed_program *program, Dwarf_Die *die);

/* "struct cart", "cart" or "size_t"; the one of the unit, which may be NULL, first. Or NULL. */
struct ctype *type_named(struct probed_program *program, Dwarf_Die *unit, const char *name);

/* type_search.c. False also if the units that define the name disagree. `tag` may be 0 for any. */
bool find_type_entry(struct probed_program *program, Dwarf_Die *unit, int tag, const char *name,
                     Dwarf_Die *found);

/* type_passing.c: how C++ passes a class, as far as its own entry tells. */
enum ctype_passing class_passing(Dwarf_Die *class);
