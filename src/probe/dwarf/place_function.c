/* Finds functions by name, in symbol tables and in DWARF. */
#include "binary/demangle.h"
#include "probe/dwarf/names.h"
#include "probe/dwarf/place.h"

struct function_search {
    struct probed_program *program;
    struct name_pattern pattern;
    struct probe_places *places;
    struct map symbols;  /* the names that match, by address */
    struct map indirect; /* the addresses of IFUNC resolvers */
    struct map aliases;  /* for a function that matched only by a symbol: its name, by its origin */
    struct map taken;    /* the places so far */
    bool is_c;
    bool failed;
};

static void search_deinit(struct function_search *search)
{
    map_deinit(&search->symbols);
    map_deinit(&search->indirect);
    map_deinit(&search->aliases);
    map_deinit(&search->taken);
}

static void put(struct function_search *search, struct map *map, uint64_t key, const char *name)
{
    search->failed |= !map_put(map, key, (void *)name);
}

/* It goes on to the function that it is named for. */
static bool is_thunk(const char *linkage_name)
{
    return linkage_name && !strncmp(linkage_name, "_ZT", strlen("_ZT"));
}

static void match_symbols(struct function_search *search)
{
    struct probed_program *program = search->program;
    struct arena scratch = {0};
    for (size_t i = 0; i < program->symbols.count; i++) {
        const struct program_symbol *symbol = &program->symbols.items[i];
        if (!symbol_is_function(symbol) || symbol_is_fragment(symbol) || is_thunk(symbol->name) ||
            !program_has_code_at(program, symbol->address))
            continue;
        arena_reset(&scratch);
        const char *name = demangle(symbol->name, &scratch);
        search->failed |= !name;
        if (!name || !pattern_matches(&search->pattern, name, symbol->name))
            continue;
        name = program_format(program, "%s", name);
        if (symbol->type == STT_GNU_IFUNC) {
            search->places->indirect = name;
            put(search, &search->indirect, symbol->address, name);
        } else if (!map_get(&search->symbols, symbol->address)) {
            put(search, &search->symbols, symbol->address, name);
        }
    }
    arena_deinit(&scratch);
}

/* The name under which the function matches, or NULL. */
static const char *match_entry(struct function_search *search, Dwarf_Die *die, uint64_t entry)
{
    struct probed_program *program = search->program;
    bool is_inlined = dwarf_tag(die) == DW_TAG_inlined_subroutine;
    if (pattern_may_match(&search->pattern, dwarf_diename(die)) &&
        !is_thunk(die_linkage_name(die))) {
        const char *name = qualified_name(program, die);
        if (*name && pattern_matches(&search->pattern, name, die_linkage_name(die)))
            return name;
    }
    const char *alias = is_inlined ? NULL : map_get(&search->symbols, entry);
    if (!alias && !search->aliases.count)
        return NULL;
    uint64_t origin = (uintptr_t)die_origin(die).addr;
    if (alias && !strchr(search->pattern.text, '.')) /* else it names one clone */
        put(search, &search->aliases, origin, alias);
    return alias ? alias : map_get(&search->aliases, origin);
}

/* gcc splits a function in two and may inline the second half, as if called from its own head. */
static bool is_second_half(Dwarf_Die *die, Dwarf_Die *caller)
{
    uint64_t column = die_number_or_zero(die, DW_AT_call_column);
    return die_origin(die).addr == die_origin(caller).addr && column &&
           column == die_number_or_zero(die, DW_AT_decl_column) &&
           die_number_or_zero(die, DW_AT_call_line) == die_number_or_zero(die, DW_AT_decl_line);
}

static bool is_entered_by_calls(struct function_search *search, const struct die_path *path,
                                uint64_t entry)
{
    Dwarf_Die die = path->items[path->count - 1];
    if (dwarf_tag(&die) == DW_TAG_subprogram) {
        const struct program_symbol *symbol = program_function_at(search->program, entry);
        return !(symbol && symbol_is_fragment(symbol)) && !map_get(&search->indirect, entry);
    }
    for (size_t i = path->count - 1; i--;) {
        Dwarf_Die outer = path->items[i];
        if (die_is_function(&outer) && is_second_half(&die, &outer))
            return false;
        if (dwarf_tag(&outer) == DW_TAG_subprogram)
            return die_holds(&outer, entry);
    }
    return false;
}

static void add_entry(struct function_search *search, const struct die_path *path, uint64_t entry,
                      const char *name)
{
    Dwarf_Die die = path->items[path->count - 1];
    bool is_inlined = dwarf_tag(&die) == DW_TAG_inlined_subroutine;
    /* Several units may describe the one copy that the linker kept. */
    uint64_t key = entry;
    if (is_inlined)
        key ^= (1 + die_number_or_zero(&die, DW_AT_call_line) * 1021 + path->count * 31 +
                die_number_or_zero(&die, DW_AT_GNU_entry_view))
               << 40;
    if (map_get(&search->taken, key) || !is_entered_by_calls(search, path, entry))
        return;
    put(search, &search->taken, key, name);
    struct probe_place place = {
        entry, name, program_file_of(search->program, &die, DW_AT_decl_file),
        (uint32_t)die_number_or_zero(&die, DW_AT_decl_line), .is_entry = true};
    place_set_scopes(search->program, &place, path, path->count - 1);
    search->failed |= !ARRAY_PUSH(&search->places->list, place);
}

static enum walk_step visit(void *context, Dwarf_Die *die, const struct die_path *path)
{
    struct function_search *search = context;
    uint64_t entry;
    if (!die_is_function(die))
        return die_may_hold_code(die, search->is_c) ? WALK_INTO : WALK_PAST;
    if (!program_find_entry(search->program, die, &entry))
        return search->is_c && dwarf_tag(die) == DW_TAG_subprogram ? WALK_PAST : WALK_INTO;
    const char *name =
        program_has_code_at(search->program, entry) ? match_entry(search, die, entry) : NULL;
    if (name)
        add_entry(search, path, entry, name);
    return WALK_INTO;
}

static void search_unit(struct function_search *search, Dwarf_Die *unit)
{
    size_t aliases = search->aliases.count;
    search->is_c = die_is_c(unit);
    die_walk(unit, visit, search);
    /* Its inlined copies and clones may have come before the function that has the symbol. */
    if (search->aliases.count > aliases)
        die_walk(unit, visit, search);
}

static int compare_places(const void *left_pointer, const void *right_pointer)
{
    const struct probe_place *left = left_pointer, *right = right_pointer;
    if (left->address != right->address)
        return left->address < right->address ? -1 : 1;
    return left->is_inlined != right->is_inlined ? left->is_inlined - right->is_inlined
                                                 : strcmp(left->name, right->name);
}

struct error *find_functions(struct probed_program *program, const char *pattern,
                             struct probe_places *places)
{
    CLEANUP(search_deinit) struct function_search search = {program, .places = places};
    pattern_init(&search.pattern, program, pattern);
    match_symbols(&search);
    for (size_t i = 0; i < program->units.count; i++)
        search_unit(&search, &program->units.items[i]);
    MAP_FOR_EACH (symbol, &search.symbols) {
        struct probe_place place = {symbol->key, symbol->value, .is_entry = true};
        if (!map_get(&search.taken, symbol->key) && !map_get(&search.indirect, symbol->key))
            search.failed |= !ARRAY_PUSH(&places->list, place);
    }
    if (places->list.count)
        qsort(places->list.items, places->list.count, sizeof(struct probe_place), compare_places);
    return search.failed ? error_no_memory() : NULL;
}
