#include "probe/dwarf/function.h"

#include "probe/dwarf/die.h"
#include "probe/operation.h"

enum {
    FRAMES_MAX = 16,
    SAMPLES_MAX = 256,
};

bool symbol_is_clone(const struct program_symbol *symbol)
{
    static const char *const marks[] = {".isra",    ".constprop", ".part.", ".specialized",
                                        ".argprom", ".argelim",   ".cold"};
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        if (strstr(symbol->name, marks[i]))
            return true;
    return false;
}

bool symbol_is_fragment(const struct program_symbol *symbol)
{
    const char *cold = strstr(symbol->name, ".cold");
    return strstr(symbol->name, ".part.") || strstr(symbol->name, ".__part.") ||
           (cold && (!cold[5] || cold[5] == '.'));
}

bool program_find_entry(struct probed_program *program, Dwarf_Die *die, uint64_t *entry)
{
    if (!die_entry(die, entry))
        return false;
    if (dwarf_tag(die) != DW_TAG_subprogram) {
        /* BOLT moves an inlined call's ranges, and leaves its DW_AT_entry_pc in the old code. */
        struct die_range first = {0};
        if (elf_has(&program->binary.elf, SECTION_BOLT_INFO) && !die_holds(die, *entry) &&
            die_next_range(die, &first))
            *entry = first.start;
        return true;
    }
    /* With -fbasic-block-sections, clang lists the range that has the entry after the others. */
    const struct program_symbol *symbol = program_function_at(program, *entry);
    if (symbol && !symbol_is_fragment(symbol))
        return true;
    for (struct die_range range = {0}; die_next_range(die, &range);) {
        symbol = program_function_at(program, range.start);
        if (symbol && symbol->address == range.start && !symbol_is_fragment(symbol)) {
            *entry = range.start;
            break;
        }
    }
    return true;
}

/* gcc records its switches, unless told not to. The last -O counts. */
static bool gcc_was_unoptimised(const char *producer)
{
    const char *level = NULL;
    for (const char *next = producer; (next = strstr(next, " -O")); next++)
        level = next + strlen(" -O");
    return level ? *level == '0' : strstr(producer, " -g") != NULL;
}

static bool has_location_lists(Dwarf_Die *die)
{
    Dwarf_Die child;
    Dwarf_Attribute location;
    Dwarf_Block block;
    FOR_EACH_CHILD(&child, die)
    if (dwarf_attr(&child, DW_AT_location, &location) && dwarf_formblock(&location, &block))
        return true;
    return false;
}

/* Unoptimised code keeps arguments in slots, but for a few that are passed by reference. */
static bool keeps_arguments_in_slots(Dwarf_Die *die)
{
    Dwarf_Die child;
    Dwarf_Attribute location;
    Dwarf_Op *operations;
    size_t count, slots = 0, others = 0;
    FOR_EACH_CHILD(&child, die)
    {
        if (dwarf_tag(&child) != DW_TAG_formal_parameter)
            continue;
        if (dwarf_getlocation(dwarf_attr(&child, DW_AT_location, &location), &operations, &count) ||
            !count)
            others++;
        else if (operations->atom >= DW_OP_reg0 && operations->atom <= DW_OP_reg31)
            return false;
        else
            slots++;
    }
    return slots || !others;
}

/* LLVM describes a function's calls only when it optimises. */
static bool is_optimised(Dwarf_Die *die, bool is_gcc, const char *producer)
{
    if (is_gcc)
        return !gcc_was_unoptimised(producer) || has_location_lists(die);
    return dwarf_hasattr(die, DW_AT_call_all_calls) ||
           dwarf_hasattr(die, DW_AT_GNU_all_call_sites) || !keeps_arguments_in_slots(die);
}

/* LLVM marks the end of the prologue. With gcc it is where the second statement starts. */
static uint64_t find_prologue_end(const struct unit_lines *lines, struct dwarf_function *function)
{
    for (size_t i = lines_first_from(lines, function->entry); i < lines->rows.count; i++) {
        const struct line_row *row = &lines->rows.items[i];
        if (!die_holds(&function->die, row->address))
            break;
        if (function->is_gcc ? row->is_statement && row->address > function->entry
                             : row->ends_prologue)
            return row->address;
    }
    return function->entry;
}

/* A frame may be set up late, and grows while arguments are pushed: take the commonest form. */
static void find_usual_frame(struct probed_program *program, const struct unit_lines *lines,
                             struct dwarf_function *function)
{
    const struct cfa at_entry = function->frame;
    struct cfa frames[FRAMES_MAX], cfa;
    size_t counts[FRAMES_MAX] = {0}, kinds = 0, best = 0;
    size_t first = lines_first_from(lines, function->entry);
    for (size_t i = first; i < MIN(lines->rows.count, first + SAMPLES_MAX); i++) {
        uint64_t address = lines->rows.items[i].address;
        if (!die_holds(&function->die, address))
            break;
        if (!program_find_cfa(program, address, &cfa) || cfa_equal(&cfa, &at_entry))
            continue;
        size_t kind = 0;
        while (kind < kinds && !cfa_equal(&frames[kind], &cfa))
            kind++;
        if (kind == FRAMES_MAX)
            continue;
        kinds = MAX(kinds, kind + 1);
        frames[kind] = cfa;
        best = ++counts[kind] > counts[best] ? kind : best;
    }
    if (kinds)
        function->frame = frames[best];
    function->frame_is_certain = kinds <= 1 || function->frame.base != at_entry.base;
}

static void find_frame(struct probed_program *program, const struct unit_lines *lines,
                       uint64_t prologue_end, struct dwarf_function *function)
{
    struct cfa cfa;
    function->has_frame = program_find_cfa(program, function->entry, &function->frame);
    if (!function->has_frame)
        return;
    function->frame_is_certain = (!function->is_gcc || !function->is_optimised) &&
                                 program_find_cfa(program, prologue_end, &cfa) &&
                                 !cfa_equal(&cfa, &function->frame);
    if (function->frame_is_certain)
        function->frame = cfa;
    else
        find_usual_frame(program, lines, function);
}

const struct dwarf_function *program_function(struct probed_program *program, Dwarf_Die *die)
{
    struct dwarf_function *function = map_get(&program->functions, (uintptr_t)die->addr);
    if (function)
        return function;
    function = program_allocate(program, sizeof *function);
    if (!program_remember(program, &program->functions, die, function))
        return NULL;
    Dwarf_Die unit;
    const char *producer =
        dwarf_diecu(die, &unit, NULL, NULL) ? die_text(&unit, DW_AT_producer) : NULL;
    function->die = *die;
    program_find_entry(program, die, &function->entry);
    function->is_gcc = producer && !strncmp(producer, "GNU ", strlen("GNU "));
    function->is_optimised = is_optimised(die, function->is_gcc, producer);
    function->may_loop_to_entry = code_may_jump_to(program, die, function->entry);

    const struct unit_lines *lines = program_lines(program, die);
    uint64_t prologue_end = find_prologue_end(lines, function);
    bool suits = !function->is_optimised && !has_location_lists(die) &&
                 !code_may_jump_to(program, die, prologue_end);
    function->prologue_end = prologue_end;
    bool is_go = producer && !strncmp(producer, "Go cmd/compile", strlen("Go cmd/compile"));
    function->body = suits || is_go ? prologue_end : function->entry;
    find_frame(program, lines, prologue_end, function);
    return function;
}

bool function_follows_c_convention(const struct dwarf_function *function)
{
    Dwarf_Die die = function->die;
    uint64_t convention = die_number_or_zero(&die, DW_AT_calling_convention);
    return (die_is_c(&die) || die_is_cpp(&die)) && (!convention || convention == DW_CC_normal);
}

/* gcc renames a function whose convention it changes. LLVM changes a local one's in silence. */
static bool is_unchanged(struct probed_program *program, const struct dwarf_function *function)
{
    const struct program_symbol *symbol = program_function_at(program, function->entry);
    Dwarf_Die die = function->die;
    if (!function->is_optimised)
        return true;
    if (!symbol || symbol->address != function->entry || function->is_shared)
        return !dwarf_hasattr(&die, DW_AT_abstract_origin) &&
               !(symbol && symbol_is_clone(symbol)) &&
               (function->is_gcc || die_flag(&die, DW_AT_external));
    return !symbol_is_clone(symbol) && (function->is_gcc || symbol->is_exported);
}

bool is_passed_as_double(const struct dwarf_function *function, const struct ctype *type)
{
    Dwarf_Die die = function->die;
    return type->kind == CTYPE_FLOAT && type->size < sizeof(double) && die_is_c(&die) &&
           !die_flag(&die, DW_AT_prototyped);
}

bool function_keeps_arguments(struct probed_program *program, const struct dwarf_function *function)
{
    return function_follows_c_convention(function) && is_unchanged(program, function);
}

bool function_keeps_result(struct probed_program *program, const struct dwarf_function *function)
{
    const struct program_symbol *symbol = program_function_at(program, function->entry);
    bool only_has_constants = function->is_gcc && symbol && strstr(symbol->name, ".constprop") &&
                              !strstr(symbol->name, ".isra");
    return function_follows_c_convention(function) &&
           (only_has_constants || is_unchanged(program, function));
}
