/* Finds the definition of a type by its name. */
#include "probe/dwarf/die.h"
#include "probe/dwarf/names.h"
#include "probe/dwarf/types.h"

struct type_search {
    struct probed_program *program;
    int tag;
    const char *name;
    bool is_c;
    bool is_exact; /* `found` has the very name, rather than one that ends with it */
    bool is_ambiguous;
    Dwarf_Die found;
};

static bool tag_fits(int wanted, int tag)
{
    if (wanted == DW_TAG_structure_type || wanted == DW_TAG_class_type)
        return tag == DW_TAG_structure_type || tag == DW_TAG_class_type;
    return wanted
               ? tag == wanted
               : tag_has_members(tag) || tag == DW_TAG_enumeration_type || tag == DW_TAG_base_type;
}

/* Units that include one header repeat its types, with the same line and size. */
static bool is_same_type(Dwarf_Die *left, Dwarf_Die *right)
{
    return die_number_or_zero(left, DW_AT_byte_size) ==
               die_number_or_zero(right, DW_AT_byte_size) &&
           die_number_or_zero(left, DW_AT_decl_line) == die_number_or_zero(right, DW_AT_decl_line);
}

static void consider(struct type_search *search, Dwarf_Die *die)
{
    const char *bare = dwarf_diename(die);
    if (!bare || !name_ends_with(search->name, bare) || dwarf_hasattr(die, DW_AT_declaration))
        return;
    const char *full = qualified_name(search->program, die);
    bool is_exact = !strcmp(full, search->name);
    if (!name_ends_with(full, search->name) || (search->is_exact && !is_exact))
        return;
    if (search->found.addr && is_exact == search->is_exact) {
        search->is_ambiguous |= !is_same_type(&search->found, die);
        return;
    }
    search->found = *die;
    search->is_exact = is_exact;
    search->is_ambiguous = false;
}

static enum walk_step visit(void *context, Dwarf_Die *die, const struct die_path *path)
{
    (void)path;
    struct type_search *search = context;
    if (tag_fits(search->tag, dwarf_tag(die)))
        consider(search, die);
    return die_may_hold_code(die, search->is_c) ? WALK_INTO : WALK_PAST;
}

static void search_units(struct type_search *search, Dwarf_Die *units, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        search->is_c = die_is_c(&units[i]);
        die_walk(&units[i], visit, search);
    }
}

bool find_type_entry(struct probed_program *program, Dwarf_Die *unit, int tag, const char *name,
                     Dwarf_Die *found)
{
    struct type_search search = {program, tag, name};
    search_units(&search, unit, unit != NULL);
    if (!search.found.addr) {
        search_units(&search, program->units.items, program->units.count);
        search_units(&search, program->type_units.items, program->type_units.count);
    }
    *found = search.found;
    return search.found.addr && !search.is_ambiguous;
}
