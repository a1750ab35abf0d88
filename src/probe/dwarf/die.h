/* DWARF's entries: their attributes, and walks over them. */
#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <stdbool.h>

enum {
    DIE_DEPTH_MAX = 128
};

#define FOR_EACH_CHILD(child, parent)                                                              \
    for (bool more_ = !dwarf_child(parent, child); more_; more_ = die_step(child))

/* Moves to the next sibling. Damage cannot lead it backwards. */
bool die_step(Dwarf_Die *die);

/* These look in the entry's abstract origin and its specification too. */
const char *die_text(Dwarf_Die *die, unsigned attribute);
bool die_number(Dwarf_Die *die, unsigned attribute, uint64_t *number);
uint64_t die_number_or_zero(Dwarf_Die *die, unsigned attribute);
bool die_flag(Dwarf_Die *die, unsigned attribute);
bool die_reference(Dwarf_Die *die, unsigned attribute, Dwarf_Die *target);
const char *die_linkage_name(Dwarf_Die *die);

/* As dwarf_attr, for an attribute that holds a location. */
Dwarf_Attribute *die_location(Dwarf_Die *die, unsigned name, Dwarf_Attribute *attribute);

/* The entry of which this is a copy, or itself. */
Dwarf_Die die_origin(Dwarf_Die *die);

/* The same, and then on to the declaration in a class or a namespace. */
Dwarf_Die die_declaration(Dwarf_Die *die);

/* The entry that holds this one. False for a unit. */
bool die_parent(Dwarf_Die *die, Dwarf_Die *parent);

/* The language of the unit in which it was declared. */
bool die_is_c(Dwarf_Die *die);
bool die_is_cpp(Dwarf_Die *die);

static inline bool die_is_function(Dwarf_Die *die)
{
    return dwarf_tag(die) == DW_TAG_subprogram || dwarf_tag(die) == DW_TAG_inlined_subroutine;
}

static inline bool tag_has_members(int tag)
{
    return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

/* Iterates from a zeroed struct, over the ranges that the linker kept. */
struct die_range {
    ptrdiff_t position;
    Dwarf_Addr base, start, end;
};

bool die_next_range(Dwarf_Die *die, struct die_range *range);
bool die_holds(Dwarf_Die *die, uint64_t address);

/* Where a function, or an inlined copy of one, begins. False if it has no code. */
bool die_entry(Dwarf_Die *die, uint64_t *address);

/* From a child of the walk's root down to the entry at hand. */
struct die_path {
    size_t count;
    Dwarf_Die items[DIE_DEPTH_MAX];
};

enum walk_step {
    WALK_PAST,
    WALK_INTO,
    WALK_STOP,
};

typedef enum walk_step die_visitor(void *context, Dwarf_Die *die, const struct die_path *path);

/* Depth first. False if the visitor stopped it. It ends early once weft is late in stopping. */
bool die_walk(Dwarf_Die *root, die_visitor *visit, void *context);

/* Whether an entry that is no function may have functions within it. */
bool die_may_hold_code(Dwarf_Die *die, bool is_c);
