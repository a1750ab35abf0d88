/* The Itanium C++ ABI passes a class by reference if copying or destroying it is not trivial. */
#include "probe/dwarf/die.h"
#include "probe/dwarf/types.h"

enum {
    QUALIFIERS_MAX = 16
};

static bool peel(Dwarf_Die *type)
{
    for (int i = 0; i < QUALIFIERS_MAX; i++) {
        if (!die_reference(type, DW_AT_type, type))
            return false;
        int tag = dwarf_tag(type);
        if (tag != DW_TAG_const_type && tag != DW_TAG_volatile_type && tag != DW_TAG_typedef)
            return true;
    }
    return false;
}

/* A constructor whose first parameter refers to its own class. */
static bool copies_or_moves(Dwarf_Die *method, const char *class_name)
{
    const char *name = dwarf_diename(method);
    size_t length = strcspn(class_name, "<");
    if (!name || strlen(name) != length || strncmp(name, class_name, length) != 0)
        return false;
    Dwarf_Die child;
    FOR_EACH_CHILD(&child, method)
    {
        if (dwarf_tag(&child) != DW_TAG_formal_parameter || die_flag(&child, DW_AT_artificial))
            continue;
        Dwarf_Die type = child;
        bool is_reference = peel(&type) && (dwarf_tag(&type) == DW_TAG_reference_type ||
                                            dwarf_tag(&type) == DW_TAG_rvalue_reference_type);
        return is_reference && peel(&type) && dwarf_diename(&type) &&
               !strcmp(dwarf_diename(&type), class_name);
    }
    return false;
}

static size_t count_parameters(Dwarf_Die *method)
{
    size_t count = 0;
    Dwarf_Die child;
    FOR_EACH_CHILD(&child, method)
    count += dwarf_tag(&child) == DW_TAG_formal_parameter && !die_flag(&child, DW_AT_artificial);
    return count;
}

static enum ctype_passing passing_by_member(Dwarf_Die *member, const char *class_name)
{
    if (die_number_or_zero(member, DW_AT_virtuality))
        return PASSING_BY_REFERENCE;
    if (dwarf_tag(member) != DW_TAG_subprogram)
        return PASSING_PLAIN;
    const char *name = dwarf_diename(member);
    if ((!name || *name != '~') && !copies_or_moves(member, class_name))
        return PASSING_PLAIN;
    if (die_number_or_zero(member, DW_AT_defaulted) == DW_DEFAULTED_in_class)
        return PASSING_PLAIN;
    /* One with more parameters copies only if they have defaults, which DWARF does not tell. */
    if (die_flag(member, DW_AT_deleted) || die_flag(member, DW_AT_artificial) ||
        count_parameters(member) > 1)
        return PASSING_UNKNOWN;
    return PASSING_BY_REFERENCE;
}

/* clang says which it is. With gcc it follows from the class's methods, members and bases. */
static enum ctype_passing passing_of(Dwarf_Die *class, unsigned depth, size_t *steps)
{
    uint64_t convention = die_number_or_zero(class, DW_AT_calling_convention);
    if (convention == DW_CC_pass_by_reference || convention == DW_CC_pass_by_value)
        return convention == DW_CC_pass_by_value ? PASSING_PLAIN : PASSING_BY_REFERENCE;
    if (depth == QUALIFIERS_MAX || dwarf_hasattr(class, DW_AT_declaration))
        return PASSING_UNKNOWN;
    const char *name = dwarf_diename(class);
    enum ctype_passing result = PASSING_PLAIN;
    Dwarf_Die child;
    FOR_EACH_CHILD(&child, class)
    {
        if (!--*steps)
            return *steps = 1, PASSING_UNKNOWN;
        enum ctype_passing passing = passing_by_member(&child, name ? name : "");
        Dwarf_Die type = child;
        bool is_part =
            (dwarf_tag(&child) == DW_TAG_member && !die_flag(&child, DW_AT_declaration)) ||
            dwarf_tag(&child) == DW_TAG_inheritance;
        if (!passing && is_part && peel(&type) && tag_has_members(dwarf_tag(&type)))
            passing = passing_of(&type, depth + 1, steps);
        if (passing == PASSING_BY_REFERENCE)
            return passing;
        result = MAX(result, passing);
    }
    return result;
}

enum ctype_passing class_passing(Dwarf_Die *class)
{
    size_t steps = 1 << 16;
    return die_is_c(class) ? PASSING_PLAIN : passing_of(class, 0, &steps);
}
