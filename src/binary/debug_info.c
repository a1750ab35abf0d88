/*
 * DWARF can run to gigabytes, and a recording needs a few of its units. Opening it indexes only
 * the units' address ranges. The first frame in a unit indexes that unit's functions and lines, and
 * each frame then walks one function for the calls that are inlined at its address. The file is not
 * trusted, so every walk has a budget of steps.
 */
#include "binary/debug_info.h"

#include <dwarf.h>

#include "base/map.h"
#include "base/stop.h"
#include "binary/call_site.h"
#include "binary/demangle.h"
#include "binary/folding.h"
#include "binary/line_table.h"

enum {
    NESTING_MAX = 128,
    REFERENCES_MAX = 8,
    SCOPES_MAX = 32,
    UNITS_PER_ADDRESS_MAX =
        8, /* gold gives an inline function's address to every unit with a copy */
    /* Bounds the time that crafted entries, all sharing one long list of ranges, can take. */
    STEPS_MAX = 1 << 23,
    STEPS_PER_CHECK = 256,
};

/* A unit that some frame was in. */
struct indexed_unit {
    struct ranges functions;  /* to the offsets of their entries */
    ARRAY(uint64_t) codeless; /* the same, for those that are defined and have no addresses */
    bool is_linked; /* made by link-time optimisation, so that others hold its definitions */
    struct line_table lines;
    uint64_t end;              /* an offset */
    struct debug_image *split; /* if set, it holds the entries, and the offsets are its own */
};

struct debug_info {
    struct debug_image *image;
    struct debug_image *alt;
    struct debug_image *split; /* of the unit at hand, or NULL */
    struct split_finder *split_finder;
    size_t split_bytes;
    size_t budget;
    struct ranges unit_ranges;  /* to the offsets of their first entries */
    struct ranges unit_extents; /* from offsets */
    struct map units;           /* by the offsets of their first entries */
    size_t unit_bytes;
    size_t steps_left;
};

/* Iterates from a zeroed struct. */
struct range_walk {
    ptrdiff_t position;
    Dwarf_Addr base, start, end;
};

static bool take_step(struct debug_info *info)
{
    if (info->steps_left % STEPS_PER_CHECK == 0 && stop_is_overdue())
        info->steps_left = 0;
    return info->steps_left && info->steps_left--;
}

static bool next_range(struct debug_info *info, Dwarf_Die *die, struct range_walk *walk)
{
    while (take_step(info)) {
        walk->position = dwarf_ranges(die, walk->position, &walk->base, &walk->start, &walk->end);
        /* Linkers put discarded code at 0 or 1. */
        if (walk->position <= 0 || walk->start > 1)
            return walk->position > 0;
    }
    return false;
}

static void add_ranges(struct debug_info *info, Dwarf_Die *die, struct ranges *ranges)
{
    for (struct range_walk walk = {0}; next_range(info, die, &walk);)
        if (!ranges_add(ranges, walk.start, walk.end - walk.start, dwarf_dieoffset(die)))
            return;
}

static bool holds(struct debug_info *info, Dwarf_Die *die, uint64_t address)
{
    for (struct range_walk walk = {0}; next_range(info, die, &walk);)
        if (address >= walk.start && address < walk.end)
            return true;
    return false;
}

/* The units' own ranges are used, since clang writes no .debug_aranges. */
static void index_units(struct debug_info *info)
{
    Dwarf_Die root;
    info->steps_left = STEPS_MAX;
    for (uint64_t offset = 0;
         info->alt && take_step(info) && debug_image_next_unit(info->alt, &offset, &root);)
        continue;
    for (uint64_t offset = 0;
         take_step(info) && debug_image_next_unit(info->image, &offset, &root);) {
        uint64_t start = dwarf_dieoffset(&root);
        if (!ranges_add(&info->unit_extents, start, offset - start, 0))
            break;
        add_ranges(info, &root, &info->unit_ranges);
        if (dwarf_hasattr(&root, DW_AT_dwo_name) || dwarf_hasattr(&root, DW_AT_GNU_dwo_name))
            split_finder_add(info->split_finder, &root);
    }
    ranges_sort(&info->unit_extents);
    ranges_sort(&info->unit_ranges);
}

struct debug_info *debug_info_open(const struct elf_file *elf, const struct elf_file *alt,
                                   struct split_finder *split_finder, size_t budget)
{
    struct debug_image *image = elf_has(elf, SECTION_DEBUG_INFO) && !stop_is_overdue()
                                    ? debug_image_open(elf, budget)
                                    : NULL;
    struct debug_info *info = image ? calloc(1, sizeof *info) : NULL;
    if (!info) {
        debug_image_close(image);
        return NULL;
    }
    info->image = image;
    info->budget = budget;
    info->split_finder = split_finder;
    info->alt = debug_image_open(alt, budget - debug_image_memory(image));
    if (info->alt)
        dwarf_setalt(debug_image_dwarf(image), debug_image_dwarf(info->alt));
    index_units(info);
    return info;
}

static void forget_units(struct debug_info *info)
{
    MAP_FOR_EACH (entry, &info->units) {
        struct indexed_unit *unit = entry->value;
        ranges_deinit(&unit->functions);
        free(unit->codeless.items);
        line_table_deinit(&unit->lines);
        debug_image_close(unit->split);
    }
    map_deinit_and_free(&info->units);
    info->unit_bytes = info->split_bytes = 0;
    info->split = NULL;
}

void debug_info_close(struct debug_info *info)
{
    if (!info)
        return;
    forget_units(info);
    ranges_deinit(&info->unit_ranges);
    ranges_deinit(&info->unit_extents);
    debug_image_close(info->image);
    debug_image_close(info->alt);
    free(info);
}

size_t debug_info_memory(const struct debug_info *info)
{
    if (!info)
        return 0;
    return debug_image_memory(info->image) + debug_image_memory(info->alt) + info->unit_bytes +
           info->split_bytes + ranges_memory(&info->unit_ranges) +
           ranges_memory(&info->unit_extents);
}

static const char *read_string(struct debug_info *info, Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    const char *text = dwarf_formstring(dwarf_attr(die, name, &attribute));
    if (!text)
        return NULL;
    return debug_image_string(info->image, text) ?: debug_image_string(info->alt, text) ?: debug_image_string(info->split, text);
}

/* Loads an entry of any of the images, and `size` bytes from its start. */
static bool load_found_entry(struct debug_info *info, const Dwarf_Die *die, uint64_t size)
{
    return (info->split && dwarf_cu_getdwarf(die->cu) == debug_image_dwarf(info->split)) ||
           debug_image_load_entry(info->image, die, size) ||
           debug_image_load_entry(info->alt, die, size);
}

static bool read_number(Dwarf_Die *die, unsigned name, Dwarf_Word *number)
{
    Dwarf_Attribute attribute;
    return dwarf_formudata(dwarf_attr(die, name, &attribute), number) == 0;
}

/* A step of a depth-first walk, whose current entry is the last of `path`. Returns the new depth.
 */
static size_t next_entry(struct debug_info *info, Dwarf_Die *path, size_t depth, bool descend)
{
    if (!take_step(info))
        return 0;
    if (descend && depth < NESTING_MAX && dwarf_child(&path[depth - 1], &path[depth]) == 0)
        return depth + 1;
    while (depth && dwarf_siblingof(&path[depth - 1], &path[depth - 1]) != 0)
        depth--;
    return depth;
}

/* Functions may be anywhere: in namespaces, in types, and in other functions. */
static void index_functions(struct debug_info *info, Dwarf_Die *root, struct indexed_unit *unit)
{
    Dwarf_Die path[NESTING_MAX];
    size_t depth = dwarf_child(root, path) == 0;
    while (depth) {
        Dwarf_Die *die = &path[depth - 1];
        int tag = dwarf_tag(die);
        bool is_declaration = tag == DW_TAG_subprogram && dwarf_hasattr(die, DW_AT_declaration);
        if (tag == DW_TAG_subprogram && !is_declaration) {
            size_t before = unit->functions.count;
            add_ranges(info, die, &unit->functions);
            if (unit->functions.count == before)
                (void)ARRAY_PUSH(&unit->codeless, dwarf_dieoffset(die));
        }
        bool is_barren =
            tag == DW_TAG_inlined_subroutine || tag == DW_TAG_enumeration_type || is_declaration;
        depth = next_entry(info, path, depth, !is_barren);
    }
    ranges_sort(&unit->functions);
}

/* Loads the entry and what follows it in its unit. */
static bool load_entry(struct debug_info *info, uint64_t offset, uint64_t end, Dwarf_Die *die)
{
    if (info->split)
        return dwarf_offdie(debug_image_dwarf(info->split), offset, die);
    return dwarf_offdie(debug_image_dwarf(info->image), offset, die) &&
           debug_image_load_entry(info->image, die, end - offset);
}

static const struct indexed_unit *get_unit(struct debug_info *info, uint64_t offset)
{
    struct indexed_unit *unit = map_get(&info->units, offset);
    const struct range *extent = ranges_find(&info->unit_extents, offset);
    info->split = unit ? unit->split : NULL;
    if (unit || !extent)
        return unit;
    if (info->unit_bytes > info->budget / 6 || info->split_bytes > info->budget / 2)
        forget_units(info);
    unit = map_get_or_allocate(&info->units, offset, sizeof *unit);
    Dwarf_Die root;
    Dwarf_Word lines;
    if (!unit || !load_entry(info, offset, offset, &root))
        return unit;
    unit->end = extent->start + extent->size;
    unit->is_linked = !strcmp(read_string(info, &root, DW_AT_name) ?: "", "<artificial>");
    if (read_number(&root, DW_AT_stmt_list, &lines))
        line_table_load(&unit->lines, info->image, lines, read_string(info, &root, DW_AT_comp_dir));
    Dwarf_Die split_root;
    info->split = unit->split =
        split_unit_open(info->split_finder, info->image, &root, info->budget / 2, &split_root);
    info->split_bytes += debug_image_memory(unit->split);
    if (unit->split)
        index_functions(info, &split_root, unit);
    else if (load_entry(info, offset, unit->end, &root))
        index_functions(info, &root, unit);
    info->unit_bytes += sizeof *unit + unit->codeless.capacity * sizeof(uint64_t) +
                        ranges_memory(&unit->functions) + line_table_memory(&unit->lines);
    return unit;
}

/* Blocks may overlap, so one that holds the address but no such call does not end the search. */
static bool find_inlined_call(struct debug_info *info, Dwarf_Die *scope, uint64_t address,
                              Dwarf_Die *call)
{
    Dwarf_Die path[NESTING_MAX];
    size_t depth = dwarf_child(scope, path) == 0;
    while (depth) {
        Dwarf_Die *die = &path[depth - 1];
        int tag = dwarf_tag(die);
        if (tag == DW_TAG_inlined_subroutine && holds(info, die, address)) {
            *call = *die;
            return true;
        }
        bool is_block =
            tag == DW_TAG_lexical_block || tag == DW_TAG_try_block || tag == DW_TAG_catch_block;
        depth = next_entry(info, path, depth, is_block && holds(info, die, address));
    }
    return false;
}

/* The function, then each call that is inlined in the one before. Returns how many. */
static size_t find_scopes(struct debug_info *info, const struct indexed_unit *unit,
                          uint64_t address, Dwarf_Die *scopes)
{
    const struct range *function = ranges_find(&unit->functions, address);
    if (!function || !load_entry(info, function->value, unit->end, scopes))
        return 0;
    size_t count = 1;
    while (count < NESTING_MAX &&
           find_inlined_call(info, &scopes[count - 1], address, &scopes[count]))
        count++;
    return count;
}

static const char *function_name(struct debug_info *info, Dwarf_Die die, unsigned scopes,
                                 struct arena *arena);

/* Entries lie in order, so the child to follow is the last that starts at or before this one. */
static size_t find_parents(struct debug_info *info, Dwarf_Die *die, Dwarf_Die *parents)
{
    if (!dwarf_diecu(die, parents, NULL, NULL))
        return 0;
    Dwarf_Word language;
    if (!read_number(parents, DW_AT_language, &language) ||
        (language != DW_LANG_C_plus_plus && language != DW_LANG_C_plus_plus_11 &&
         language != DW_LANG_C_plus_plus_14) ||
        !load_found_entry(info, parents, (uintptr_t)die->addr - (uintptr_t)parents->addr))
        return 0;
    for (size_t count = 1; count < SCOPES_MAX; count++) {
        Dwarf_Die next, *last = &parents[count];
        if (dwarf_child(last - 1, last) != 0)
            return 0;
        while (last->addr < die->addr && take_step(info) && dwarf_siblingof(last, &next) == 0 &&
               next.addr <= die->addr)
            *last = next;
        if (last->addr == die->addr)
            return count;
    }
    return 0;
}

/* gcc gives no linkage name to a C++ function that only its own unit can name, such as a lambda. */
static const char *qualify(struct debug_info *info, Dwarf_Die *die, const char *name,
                           unsigned scopes, struct arena *arena)
{
    Dwarf_Die parents[SCOPES_MAX];
    for (size_t i = find_parents(info, die, parents); name && i-- > 1;) {
        int tag = dwarf_tag(&parents[i]);
        if (tag == DW_TAG_lexical_block)
            continue;
        const char *scope = tag == DW_TAG_subprogram
                                ? function_name(info, parents[i], scopes - 1, arena)
                                : read_string(info, &parents[i], DW_AT_name);
        if (scope)
            scope = arena_copy(arena, scope, strnlen(scope, SYMBOL_LENGTH_MAX));
        if (!scope)
            scope = tag == DW_TAG_namespace       ? "(anonymous namespace)"
                    : !strcmp(name, "operator()") ? "{lambda}"
                                                  : "{unnamed type}";
        size_t size = strlen(scope) + strlen(name) + sizeof "::";
        char *joined = arena_allocate(arena, size);
        if (joined)
            snprintf(joined, size, "%s::%s", scope, name);
        name = joined;
        if (tag == DW_TAG_subprogram)
            break;
    }
    return name;
}

/*
 * A linkage name has the namespaces and classes, which a plain name lacks. Those are then taken
 * from the entries around it, through at most `scopes` functions.
 */
static const char *function_name(struct debug_info *info, Dwarf_Die die, unsigned scopes,
                                 struct arena *arena)
{
    const char *name = NULL, *label = NULL;
    for (size_t i = 0; i < REFERENCES_MAX; i++) {
        const char *linkage = read_string(info, &die, DW_AT_linkage_name);
        linkage = linkage ? linkage : read_string(info, &die, DW_AT_MIPS_linkage_name);
        name = name ? name : read_string(info, &die, DW_AT_name);
        /* In C it is only an assembler label, such as __GI_memcpy. */
        if (linkage && symbol_is_mangled(linkage))
            return demangle(linkage, arena);
        label = label ?: linkage;
        Dwarf_Attribute link;
        if ((!dwarf_attr(&die, DW_AT_abstract_origin, &link) &&
             !dwarf_attr(&die, DW_AT_specification, &link)) ||
            dwarf_whatform(&link) == DW_FORM_ref_sig8 ||
            dwarf_whatform(&link) == DW_FORM_ref_sup4 || !dwarf_formref_die(&link, &die) ||
            !load_found_entry(info, &die, 0))
            break;
    }
    if (!name && label)
        return demangle(label, arena);
    name = name ? arena_copy(arena, name, strnlen(name, SYMBOL_LENGTH_MAX)) : NULL;
    return name && scopes && load_found_entry(info, &die, 0)
               ? qualify(info, &die, name, scopes, arena)
               : name;
}

static void set_place(struct frame *frame, const struct indexed_unit *unit, uint64_t file,
                      uint64_t line, struct arena *arena)
{
    frame->file = line_table_path(&unit->lines, file, arena);
    frame->line = frame->file ? (uint32_t)line : 0;
}

/* Starts a search. NULL if no unit holds the address. */
static const struct indexed_unit *unit_at(struct debug_info *info, uint64_t address)
{
    debug_image_trim(info->image, info->budget / 3);
    debug_image_trim(info->alt, info->budget / 8);
    info->steps_left = STEPS_MAX;
    const struct range *range = ranges_find(&info->unit_ranges, address);
    const struct indexed_unit *unit =
        range && !stop_is_overdue() ? get_unit(info, range->value) : NULL;
    info->steps_left = STEPS_MAX;
    return unit;
}

size_t debug_info_find(struct debug_info *info, uint64_t address, struct frame *frames,
                       struct arena *arena)
{
    const struct indexed_unit *unit = unit_at(info, address);
    if (!unit)
        return 1;
    struct line_row row;
    if (line_table_find(&unit->lines, info->image, address, &row))
        set_place(frames, unit, row.file, row.line, arena);

    Dwarf_Die scopes[NESTING_MAX];
    size_t depth = find_scopes(info, unit, address, scopes);
    /* No compiler's output comes near the bound, and every further frame would take as long. */
    if (!info->steps_left)
        ranges_deinit(&info->unit_ranges);
    size_t count = MIN(depth, (size_t)INLINE_DEPTH_MAX);
    for (size_t i = 0; i < count; i++) {
        /* Where there are too many, one frame stands for the outermost inlined calls. */
        if (depth > count && i + 2 == count) {
            frames[i].function = "[more inlined calls]";
            continue;
        }
        size_t scope = i + 1 == count ? 0 : depth - 1 - i;
        frames[i].function = function_name(info, scopes[scope], scope ? REFERENCES_MAX : 0, arena);
        Dwarf_Word file, line;
        if (i && read_number(&scopes[scope + 1], DW_AT_call_file, &file) &&
            read_number(&scopes[scope + 1], DW_AT_call_line, &line))
            set_place(&frames[i], unit, file, line, arena);
    }
    return MAX(count, (size_t)1);
}

bool debug_info_has_function(struct debug_info *info, uint64_t address)
{
    const struct indexed_unit *unit = info ? unit_at(info, address) : NULL;
    return unit && ranges_find(&unit->functions, address);
}

static const char *name_at_offset(struct debug_info *info, uint64_t offset, struct arena *arena)
{
    Dwarf_Die die;
    return load_entry(info, offset, offset, &die) ? function_name(info, die, 0, arena) : NULL;
}

void debug_info_list_functions(struct debug_info *info, uint64_t start, function_names *names,
                               struct arena *arena)
{
    const struct ranges *units = &info->unit_ranges;
    size_t rank = ranges_rank(units, start);
    for (size_t back = 1; back <= MIN(rank, (size_t)UNITS_PER_ADDRESS_MAX); back++) {
        const struct range *range = &units->items[rank - back];
        info->steps_left = STEPS_MAX;
        const struct indexed_unit *unit =
            range_holds(range, start) ? get_unit(info, range->value) : NULL;
        for (size_t i = unit ? ranges_rank(&unit->functions, start) : 0;
             i-- && unit->functions.items[i].start == start;) {
            const char *name = name_at_offset(info, unit->functions.items[i].value, arena);
            if (name)
                (void)ARRAY_PUSH(names, name);
        }
    }
}

bool debug_info_lacks_code_of(struct debug_info *info, uint64_t address, const char *name,
                              struct arena *arena)
{
    const struct indexed_unit *unit = unit_at(info, address);
    const struct range *own = unit ? ranges_find(&unit->functions, address) : NULL;
    /* A function that is also inlined has an entry without code beside the one with it. */
    const char *own_name = own ? name_at_offset(info, own->value, arena) : NULL;
    if (!own_name || name_ends_with(name, own_name))
        return false;
    for (size_t i = 0; !unit->is_linked && i < unit->codeless.count; i++) {
        const char *defined = name_at_offset(info, unit->codeless.items[i], arena);
        if (defined && name_ends_with(name, defined))
            return true;
    }
    return unit->is_linked;
}

bool debug_info_find_callee(struct debug_info *info, uint64_t return_address, struct callee *callee,
                            struct arena *arena)
{
    const struct indexed_unit *unit = unit_at(info, return_address - 1);
    const struct range *caller = unit ? ranges_find(&unit->functions, return_address - 1) : NULL;
    Dwarf_Die function, path[NESTING_MAX];
    if (!caller || !load_entry(info, caller->value, unit->end, &function))
        return false;
    struct call_site site;
    size_t depth = dwarf_child(&function, path) == 0;
    while (depth &&
           !(call_site_read(&path[depth - 1], &site) && site.return_address == return_address))
        depth = next_entry(info, path, depth, true);
    if (!depth || !load_found_entry(info, &site.origin, 0))
        return false;
    callee->is_declared = dwarf_hasattr(&site.origin, DW_AT_declaration);
    callee->name = function_name(info, site.origin, 0, arena);
    callee->is_qualified = callee->name && strstr(callee->name, "::");
    return callee->name;
}
