#include "probe/dwarf/die.h"

#include "base/stop.h"

enum {
    REFERENCES_MAX = 8,
    STEPS_PER_CHECK = 256,
};

bool die_step(Dwarf_Die *die)
{
    const void *before = die->addr;
    return !dwarf_siblingof(die, die) && die->addr > before;
}

const char *die_text(Dwarf_Die *die, unsigned attribute)
{
    Dwarf_Attribute found;
    return dwarf_formstring(dwarf_attr_integrate(die, attribute, &found));
}

bool die_number(Dwarf_Die *die, unsigned attribute, uint64_t *number)
{
    Dwarf_Attribute found;
    return !dwarf_formudata(dwarf_attr_integrate(die, attribute, &found), number);
}

uint64_t die_number_or_zero(Dwarf_Die *die, unsigned attribute)
{
    uint64_t number;
    return die_number(die, attribute, &number) ? number : 0;
}

bool die_flag(Dwarf_Die *die, unsigned attribute)
{
    Dwarf_Attribute found;
    bool flag;
    return !dwarf_formflag(dwarf_attr_integrate(die, attribute, &found), &flag) && flag;
}

bool die_reference(Dwarf_Die *die, unsigned attribute, Dwarf_Die *target)
{
    Dwarf_Attribute found;
    return dwarf_formref_die(dwarf_attr_integrate(die, attribute, &found), target);
}

const char *die_linkage_name(Dwarf_Die *die)
{
    const char *name = die_text(die, DW_AT_linkage_name);
    return name ? name : die_text(die, DW_AT_MIPS_linkage_name);
}

/* Go writes a block, which libdw refuses from DWARF 4 on. A short one has the same bytes. */
Dwarf_Attribute *die_location(Dwarf_Die *die, unsigned name, Dwarf_Attribute *attribute)
{
    Dwarf_Block block;
    if (!dwarf_attr(die, name, attribute))
        return NULL;
    if (attribute->form == DW_FORM_block1 && !dwarf_formblock(attribute, &block) &&
        block.length < 0x80)
        attribute->form = DW_FORM_exprloc;
    return attribute;
}

static Dwarf_Die follow(Dwarf_Die die, unsigned attribute)
{
    Dwarf_Attribute found;
    Dwarf_Die next;
    for (int i = 0;
         i < REFERENCES_MAX && dwarf_formref_die(dwarf_attr(&die, attribute, &found), &next); i++)
        die = next;
    return die;
}

Dwarf_Die die_origin(Dwarf_Die *die)
{
    return follow(*die, DW_AT_abstract_origin);
}

Dwarf_Die die_declaration(Dwarf_Die *die)
{
    return follow(die_origin(die), DW_AT_specification);
}

/* Entries lie in order, so the child to follow is the last that starts at or before this one. */
bool die_parent(Dwarf_Die *die, Dwarf_Die *parent)
{
    if (!dwarf_diecu(die, parent, NULL, NULL))
        return false;
    for (size_t depth = 0; depth < DIE_DEPTH_MAX; depth++) {
        Dwarf_Die child, last = {0};
        FOR_EACH_CHILD(&child, parent)
        {
            if (child.addr > die->addr)
                break;
            last = child;
        }
        if (!last.addr || last.addr == die->addr)
            return last.addr;
        *parent = last;
    }
    return false;
}

/* A unit that dwz made has no language; one that LTO made has that of some of its parts. */
static uint64_t language_of(Dwarf_Die *die)
{
    Dwarf_Die origin = die_origin(die), unit;
    uint64_t language = 0;
    if (dwarf_diecu(&origin, &unit, NULL, NULL) && die_number(&unit, DW_AT_language, &language))
        return language;
    return dwarf_diecu(die, &unit, NULL, NULL) ? die_number_or_zero(&unit, DW_AT_language) : 0;
}

bool die_is_c(Dwarf_Die *die)
{
    enum {
        LANGUAGE_C17 = 0x2c
    };
    uint64_t language = language_of(die);
    return language == DW_LANG_C || language == DW_LANG_C89 || language == DW_LANG_C99 ||
           language == DW_LANG_C11 || language == LANGUAGE_C17;
}

bool die_is_cpp(Dwarf_Die *die)
{
    enum {
        LANGUAGE_CPP_17 = 0x2a,
        LANGUAGE_CPP_20 = 0x2b,
    };
    uint64_t language = language_of(die);
    return language == DW_LANG_C_plus_plus || language == DW_LANG_C_plus_plus_03 ||
           language == DW_LANG_C_plus_plus_11 || language == DW_LANG_C_plus_plus_14 ||
           language == LANGUAGE_CPP_17 || language == LANGUAGE_CPP_20;
}

bool die_next_range(Dwarf_Die *die, struct die_range *range)
{
    do
        range->position =
            dwarf_ranges(die, range->position, &range->base, &range->start, &range->end);
    while (range->position > 0 && (range->start <= 1 || range->end < range->start));
    return range->position > 0;
}

bool die_holds(Dwarf_Die *die, uint64_t address)
{
    for (struct die_range range = {0}; die_next_range(die, &range);)
        if (address >= range.start && address < range.end)
            return true;
    return false;
}

bool die_entry(Dwarf_Die *die, uint64_t *address)
{
    /* BOLT gives a function that it has moved a DW_AT_low_pc of 0 beside its ranges. */
    if (!dwarf_entrypc(die, address) && (*address || !dwarf_hasattr(die, DW_AT_ranges)))
        return true;
    /* A function's first range is its own; its cold part may lie lower. */
    struct die_range range = {0};
    if (!die_next_range(die, &range))
        return !dwarf_entrypc(die, address);
    *address = range.start + die_number_or_zero(die, DW_AT_entry_pc);
    return true;
}

bool die_walk(Dwarf_Die *root, die_visitor *visit, void *context)
{
    struct die_path path;
    path.count = !dwarf_child(root, &path.items[0]);
    for (unsigned steps = 0; path.count; steps++) {
        if (steps % STEPS_PER_CHECK == 0 && stop_is_overdue())
            break;
        Dwarf_Die *die = &path.items[path.count - 1];
        enum walk_step step = visit(context, die, &path);
        if (step == WALK_STOP)
            return false;
        if (step == WALK_INTO && path.count < DIE_DEPTH_MAX && !dwarf_child(die, die + 1)) {
            path.count++;
            continue;
        }
        while (path.count && !die_step(&path.items[path.count - 1]))
            path.count--;
    }
    return true;
}

bool die_may_hold_code(Dwarf_Die *die, bool is_c)
{
    int tag = dwarf_tag(die);
    return tag == DW_TAG_lexical_block ||
           (!is_c && (tag == DW_TAG_namespace || tag == DW_TAG_module || tag_has_members(tag) ||
                      tag == DW_TAG_enumeration_type));
}
