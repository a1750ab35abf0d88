#include "probe/dwarf/place.h"

#include <inttypes.h>

#include "binary/demangle.h"
#include "probe/dwarf/names.h"
#include "probe/suggest.h"

struct scope_search {
    uint64_t address;
    bool is_c;
    struct die_path *found;
};

static bool has_code(Dwarf_Die *die)
{
    return dwarf_hasattr(die, DW_AT_low_pc) || dwarf_hasattr(die, DW_AT_ranges);
}

static enum walk_step visit_function(void *context, Dwarf_Die *die, const struct die_path *path)
{
    (void)path;
    struct scope_search *search = context;
    bool is_function = dwarf_tag(die) == DW_TAG_subprogram;
    if (is_function && die_holds(die, search->address)) {
        search->found->items[search->found->count++] = *die;
        return WALK_STOP;
    }
    return is_function || die_may_hold_code(die, search->is_c) ? WALK_INTO : WALK_PAST;
}

/* A block without code of its own may still have blocks with some. */
static bool find_inner(Dwarf_Die *parent, uint64_t address, bool blocks_only, unsigned depth,
                       Dwarf_Die *inner)
{
    Dwarf_Die child;
    FOR_EACH_CHILD(&child, parent)
    {
        bool is_block = dwarf_tag(&child) == DW_TAG_lexical_block;
        if (!is_block && (blocks_only || dwarf_tag(&child) != DW_TAG_inlined_subroutine))
            continue;
        *inner = child;
        if (die_holds(&child, address) ||
            (is_block && !has_code(&child) && depth < DIE_DEPTH_MAX &&
             find_inner(&child, address, blocks_only, depth + 1, inner)))
            return true;
    }
    return false;
}

static void descend(struct die_path *path, uint64_t address, bool blocks_only)
{
    while (path->count && path->count < DIE_DEPTH_MAX &&
           find_inner(&path->items[path->count - 1], address, blocks_only, 0,
                      &path->items[path->count]))
        path->count++;
}

void find_scopes(struct probed_program *program, uint64_t address, struct die_path *path)
{
    Dwarf_Die unit;
    path->count = 0;
    if (!program_find_unit(program, address, &unit))
        return;
    die_walk(&unit, visit_function, &(struct scope_search){address, die_is_c(&unit), path});
    descend(path, address, false);
}

void place_set_scopes(struct probed_program *program, struct probe_place *place,
                      const struct die_path *path, size_t holder)
{
    struct die_path inner;
    inner.count = 1;
    for (size_t i = holder + 1; i-- && !place->function;) {
        inner.items[0] = path->items[i];
        if (dwarf_tag(&inner.items[0]) == DW_TAG_subprogram)
            place->function = program_function(program, &inner.items[0]);
    }
    inner.items[0] = path->items[holder];
    place->is_inlined = dwarf_tag(&inner.items[0]) == DW_TAG_inlined_subroutine;
    descend(&inner, place->address, true);
    place->scopes = program_allocate(program, inner.count * sizeof *place->scopes);
    if (!place->scopes || !place->function)
        return;
    memcpy(place->scopes, inner.items, inner.count * sizeof *place->scopes);
    place->scope_count = inner.count;
}

void place_skip_prologue(struct probed_program *program, struct probe_place *place)
{
    if (!place->is_entry || place->is_inlined || !place->scope_count ||
        place->function->body == place->address)
        return;
    struct die_path path;
    path.items[0] = place->scopes[0];
    place->address = place->function->body;
    place_set_scopes(program, place, &path, 0);
}

/* A probe within an instruction would corrupt it, so only a known start of one will do. */
struct error *find_address(struct probed_program *program, uint64_t address,
                           struct probe_places *places)
{
    const struct program_symbol *symbol = program_function_at(program, address);
    struct probe_place place = {address};
    bool is_start = (symbol && symbol->address == address) ||
                    (program->binary.machine == MACHINE_ARM64 && symbol && address % 4 == 0);
    struct die_path path;
    find_scopes(program, address, &path);
    if (path.count) {
        const struct unit_lines *lines = program_lines(program, &path.items[0]);
        size_t after = lines_first_from(lines, address + 1), holder = path.count - 1;
        if (after) {
            const struct line_row *row = &lines->rows.items[after - 1];
            is_start |= row->address == address;
            place.file = line_table_path(&lines->table, row->file, &program->arena);
            place.line = row->line;
        }
        while (!die_is_function(&path.items[holder]))
            holder--;
        place.name = qualified_name(program, &path.items[holder]);
        place_set_scopes(program, &place, &path, holder);
    } else if (symbol) {
        place.name = demangle(symbol->name, &program->arena);
    }
    if (!is_start || !program_has_code_at(program, address))
        return error_usage("%#" PRIx64 " is not known to start an instruction in %s\n"
                           "give the address of a function, or of a row of the line table",
                           address, program->binary.path);
    return place.name && ARRAY_PUSH(&places->list, place) ? NULL : error_no_memory();
}

static struct error *unknown_function(struct probed_program *program, const char *name)
{
    CLEANUP(places_deinit) struct probe_places all = {0};
    TRY(find_functions(program, "*", &all));
    struct suggestion suggestion = {name};
    for (size_t i = 0; i < all.list.count; i++) {
        const char *known = all.list.items[i].name, *last = strrchr(known, ':');
        suggestion_consider(&suggestion, known);
        if (last)
            suggestion_consider(&suggestion, last + 1);
    }
    for (size_t i = 0; i < program->symbols.count; i++) {
        const struct program_symbol *symbol = &program->symbols.items[i];
        if (symbol_is_function(symbol) && symbol->is_exported &&
            strncmp(symbol->name, "_Z", 2) != 0)
            suggestion_consider(&suggestion, symbol->name);
    }
    struct error *error = error_usage("%s has no function '%s'", program->binary.path, name);
    error = suggestion_add_to(&suggestion, error);
    if (!program->units.count)
        error = error_hint(error, "%s", program_debug_hint(program));
    return error_hint(error, "see: weft list functions %s", program->name);
}

struct error *find_places(struct probed_program *program, const struct probe_spec *spec,
                          struct probe_places *places)
{
    if (spec->kind == SPEC_LINE)
        return find_line(program, spec, places);
    if (spec->kind == SPEC_ADDRESS)
        return find_address(program, spec->address, places);
    if (spec->kind == SPEC_USDT)
        return error_usage("a USDT probe has no variables but its arguments, $arg1 and so on");
    TRY(find_functions(program, spec->function, places));
    if (places->indirect && (!places->list.count || !strcmp(places->indirect, spec->function)))
        return error_usage(
            "'%s' is an indirect function: it only chooses, at start-up, one of "
            "several that do the work\nprobe those; see: weft list functions %s '*%s*'",
            places->indirect, program->name, places->indirect);
    return places->list.count ? NULL : unknown_function(program, spec->function);
}
