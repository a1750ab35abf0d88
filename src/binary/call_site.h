/* DWARF's account of a call, in the standard's form or in GNU's older one. */
#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <stdbool.h>

struct call_site {
    Dwarf_Addr return_address;
    Dwarf_Die origin; /* the function that the source calls */
};

/* False for any other entry, for a call through a pointer, and for a tail call. */
static inline bool call_site_read(Dwarf_Die *die, struct call_site *site)
{
    bool is_standard = dwarf_tag(die) == DW_TAG_call_site;
    Dwarf_Attribute address, origin;
    return (is_standard || dwarf_tag(die) == DW_TAG_GNU_call_site) &&
           !dwarf_hasattr(die, is_standard ? DW_AT_call_tail_call : DW_AT_GNU_tail_call) &&
           dwarf_attr(die, is_standard ? DW_AT_call_return_pc : DW_AT_low_pc, &address) &&
           !dwarf_formaddr(&address, &site->return_address) &&
           dwarf_attr(die, is_standard ? DW_AT_call_origin : DW_AT_abstract_origin, &origin) &&
           dwarf_whatform(&origin) != DW_FORM_ref_sig8 && dwarf_formref_die(&origin, &site->origin);
}
