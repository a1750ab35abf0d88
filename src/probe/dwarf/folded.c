/*
 * Finds out which functions share some code, and which calls are to which of them.
 *
 * Each tool leaves other traces. gold keeps every function's entry in DWARF, all with the one
 * address, and drops the symbols of static functions. lld keeps the symbols, and gives the entries
 * of all but one function the address 0. gcc leaves those entries without an address. So a sharer
 * is an entry that starts at the address, or a symbol there that has an entry without code. A C
 * symbol with no entry at all is a programmer's alias.
 *
 * The call site entries are written before any folding, so they name the function that the source
 * called.
 */
#include "probe/dwarf/folded.h"

#include "binary/call_site.h"
#include "binary/demangle.h"
#include "binary/folding.h"
#include "binary/hash.h"
#include "probe/dwarf/names.h"

struct indexed_definition {
    Dwarf_Die die;
    struct indexed_definition *next;
};

void fold_index_deinit(struct fold_index *index)
{
    MAP_FOR_EACH (entry, &index->shared_by_start) {
        struct shared_code *code = entry->value;
        for (size_t i = 0; i < code->sharers.count; i++)
            free(code->sharers.items[i].callers.items);
        free(code->sharers.items);
    }
    ranges_deinit(&index->jumps);
    map_deinit(&index->indexed_units);
    map_deinit(&index->with_code);
    map_deinit(&index->without_code);
    map_deinit(&index->shared_by_start);
}

static const char *symbol_key(struct probed_program *program, const char *symbol)
{
    char full[SYMBOL_LENGTH_MAX + 1];
    if (symbol_is_mangled(symbol) && demangle_with_parameters(symbol, full))
        return program_format(program, "%s", full);
    return demangle(symbol, &program->arena) ?: symbol;
}

const char *function_key(struct probed_program *program, Dwarf_Die *die)
{
    const char *linkage = die_linkage_name(die);
    return linkage && symbol_is_mangled(linkage) ? symbol_key(program, linkage)
                                                 : qualified_name(program, die);
}

/* Of a name up to the suffix of a clone or the arguments of a template. */
static uint64_t stem_hash(const char *name)
{
    return hash_bytes(name, strcspn(name, ".<"), 0);
}

static enum walk_step visit_definition(void *context, Dwarf_Die *die, const struct die_path *path)
{
    (void)path;
    struct fold_index *index = context;
    if (dwarf_tag(die) != DW_TAG_subprogram)
        return die_may_hold_code(die, false) ? WALK_INTO : WALK_PAST;
    if (dwarf_hasattr(die, DW_AT_declaration))
        return WALK_PAST;
    uint64_t key;
    bool has_code = die_entry(die, &key) && program_has_code_at(index->program, key);
    if (!has_code)
        key = stem_hash(die_linkage_name(die) ?: dwarf_diename(die) ?: "");
    struct map *map = has_code ? &index->with_code : &index->without_code;
    struct indexed_definition *definition = program_allocate(index->program, sizeof *definition);
    if (definition)
        *definition = (struct indexed_definition){*die, map_get(map, key)};
    index->program->out_of_memory |= !definition || !map_put(map, key, definition);
    return WALK_PAST;
}

static void index_unit(struct fold_index *index, Dwarf_Die *unit)
{
    if (!map_get(&index->indexed_units, (uintptr_t)unit->addr) &&
        program_remember(index->program, &index->indexed_units, unit, index))
        die_walk(unit, visit_definition, index);
}

/* A compiler folds within a unit, unless it optimises at link time. */
static void index_units_for(struct fold_index *index, uint64_t address)
{
    struct probed_program *program = index->program;
    Dwarf_Die unit;
    bool has_unit = program_find_unit(program, address, &unit);
    if (has_unit)
        index_unit(index, &unit);
    if (index->linker_may_fold || (has_unit && !strcmp(dwarf_diename(&unit) ?: "", "<artificial>")))
        for (size_t i = 0;
             index->indexed_units.count < program->units.count && i < program->units.count; i++)
            index_unit(index, &program->units.items[i]);
}

static void prepare(struct fold_index *index)
{
    struct probed_program *program = index->program;
    index->is_ready = true;
    index->linker_may_fold =
        folding_linker_may_fold(&program->binary.elf) || folding_linker_may_fold(&program->debug);
    for (size_t i = 0; program->units.count && i < program->symbols.count; i++) {
        const struct program_symbol *symbol = &program->symbols.items[i];
        uint64_t target =
            symbol->type == STT_FUNC
                ? folding_jump_target(&program->binary.elf, symbol->address, symbol->size)
                : 0;
        program->out_of_memory |= target && !ranges_add(&index->jumps, target, 1, i);
    }
    ranges_sort(&index->jumps);
}

static bool describes(struct probed_program *program, Dwarf_Die *die, const char *symbol)
{
    const char *linkage = die_linkage_name(die),
               *name = demangle(symbol, &program->arena) ?: symbol;
    if (linkage && symbol_is_mangled(linkage))
        return !strcmp(symbol_key(program, linkage), symbol_key(program, symbol));
    /* gcc gives a static C++ function no linkage name, and spells its template arguments its own
     * way. */
    const char *own = dwarf_diename(die) ?: "";
    return (linkage && !strcmp(linkage, name)) ||
           name_ends_with(program_format(program, "%.*s", (int)strcspn(name, "<"), name),
                          program_format(program, "%.*s", (int)strcspn(own, "<"), own));
}

/* An abstract entry has the fewest facts, and every unit that inlined the function has one. */
static bool find_without_code(struct fold_index *index, uint64_t start, const char *symbol,
                              Dwarf_Die *found)
{
    struct probed_program *program = index->program;
    const char *name = demangle(symbol, &program->arena) ?: symbol;
    const char *colon = memrchr(name, ':', strcspn(name, "<"));
    const uint64_t keys[] = {stem_hash(symbol), stem_hash(colon ? colon + 1 : name)};
    Dwarf_Die unit = {0};
    program_find_unit(program, start, &unit);
    int best = 0;
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        for (struct indexed_definition *next = map_get(&index->without_code, keys[i]); next;
             next = next->next) {
            bool is_abstract = dwarf_hasattr(&next->die, DW_AT_inline);
            bool is_near = next->die.cu == unit.cu;
            int worth = 2 * !is_abstract + is_near;
            if (worth > best && !(is_abstract && die_flag(&next->die, DW_AT_artificial)) &&
                describes(program, &next->die, symbol)) {
                best = worth;
                *found = next->die;
            }
        }
    }
    return best;
}

static struct code_sharer *add_sharer(struct probed_program *program, struct shared_code *code,
                                      struct code_sharer sharer)
{
    sharer.code = code;
    sharer.key =
        sharer.die.addr ? function_key(program, &sharer.die) : symbol_key(program, sharer.symbol);
    sharer.name = sharer.die.addr ? qualified_name(program, &sharer.die)
                                  : demangle(sharer.symbol, &program->arena) ?: sharer.symbol;
    for (size_t i = 0; i < code->sharers.count; i++)
        if (!strcmp(code->sharers.items[i].key, sharer.key))
            return NULL;
    program->out_of_memory |= !ARRAY_PUSH(&code->sharers, sharer);
    return program->out_of_memory ? NULL : &code->sharers.items[code->sharers.count - 1];
}

static bool is_accounted_for(struct probed_program *program, struct shared_code *code,
                             const char *symbol)
{
    for (size_t i = 0; i < code->sharers.count; i++) {
        struct code_sharer *sharer = &code->sharers.items[i];
        if (sharer->die.addr && describes(program, &sharer->die, symbol)) {
            sharer->symbol = sharer->symbol ?: symbol;
            return true;
        }
        if (!symbol_is_mangled(symbol) && folding_names_are_aliases(sharer->name, symbol))
            return true;
    }
    return false;
}

static void add_symbol(struct fold_index *index, struct shared_code *code,
                       const struct program_symbol *symbol)
{
    struct probed_program *program = index->program;
    struct code_sharer sharer = {.symbol = symbol->name, .is_jump = symbol->address != code->start};
    if (symbol->type != STT_FUNC || !symbol->size || is_accounted_for(program, code, symbol->name))
        return;
    bool may_be_folded = sharer.is_jump || index->linker_may_fold || !symbol->is_exported ||
                         symbol_is_mangled(symbol->name);
    bool is_described =
        may_be_folded && find_without_code(index, code->start, symbol->name, &sharer.die);
    if (sharer.is_jump) {
        /* One that the programmer wrote as a mere call has code in DWARF. */
        index_units_for(index, symbol->address);
        if (is_described && !map_get(&index->with_code, symbol->address) &&
            add_sharer(program, code, sharer))
            code->has_jumps = true;
        return;
    }
    bool has_dwarf = map_get(&index->with_code, code->start);
    if (is_described || !code->sharers.count ||
        folding_symbol_is_own(symbol->name, symbol->is_exported || has_dwarf,
                              index->linker_may_fold && !has_dwarf))
        add_sharer(program, code, sharer);
}

/* An assembler gives each of a function's aliases an entry. */
static bool is_assembly(Dwarf_Die *die)
{
    Dwarf_Die unit;
    return dwarf_diecu(die, &unit, NULL, NULL) && dwarf_srclang(&unit) == DW_LANG_Mips_Assembler;
}

static void find_sharers(struct fold_index *index, struct shared_code *code)
{
    struct probed_program *program = index->program;
    const struct program_symbol *symbols = program->symbols.items;
    size_t first = COUNT_WHILE(program->symbols.count, i, symbols[i].address < code->start);
    size_t end = COUNT_WHILE(program->symbols.count, i, symbols[i].address <= code->start);
    size_t first_jump = ranges_rank(&index->jumps, code->start - 1);
    size_t end_jump = ranges_rank(&index->jumps, code->start);
    bool is_suspect = first_jump < end_jump || elf_has(&program->binary.elf, SECTION_GOLD_VERSION);
    for (size_t i = first + 1; i < end; i++)
        is_suspect |= strcmp(symbols[i].name, symbols[first].name) != 0;
    if (!is_suspect)
        return;
    index_units_for(index, code->start);
    for (struct indexed_definition *next = map_get(&index->with_code, code->start); next;
         next = next->next)
        if (!code->sharers.count || !is_assembly(&next->die))
            add_sharer(program, code,
                       (struct code_sharer){.die = next->die, .has_addresses = true});
    for (size_t i = first; i < end; i++)
        add_symbol(index, code, &symbols[i]);
    for (size_t i = first_jump; i < end_jump && code->sharers.count; i++)
        add_symbol(index, code, &symbols[index->jumps.items[i].value]);
}

struct shared_code *fold_index_find(struct fold_index *index, uint64_t start)
{
    struct shared_code *code = map_get(&index->shared_by_start, start);
    if (code)
        return code->sharers.count ? code : NULL;
    if (!index->is_ready)
        prepare(index);
    code = program_allocate(index->program, sizeof *code);
    if (!code || !map_put(&index->shared_by_start, start, code)) {
        index->program->out_of_memory = true;
        return NULL;
    }
    code->start = start;
    find_sharers(index, code);
    if (code->sharers.count > 1)
        return code;
    free(TAKE(code->sharers.items));
    code->sharers.count = 0;
    return NULL;
}

struct caller_search {
    struct fold_index *index;
    struct map by_key;    /* the sharers */
    struct map by_origin; /* the first of them for each entry that a call names, or `nobody` */
    struct code_sharer nobody;
};

static struct code_sharer *sharer_called(struct caller_search *search, Dwarf_Die *origin)
{
    struct probed_program *program = search->index->program;
    struct code_sharer *sharer = map_get(&search->by_origin, (uintptr_t)origin->addr);
    if (!sharer) {
        sharer = map_get(&search->by_key, hash_text(function_key(program, origin), 0))
                     ?: &search->nobody;
        program_remember(program, &search->by_origin, origin, sharer);
    }
    return sharer == &search->nobody ? NULL : sharer;
}

/* Functions are also folded if they differ only in calling functions that were. */
static bool is_in_shared_code(struct fold_index *index, const struct die_path *path)
{
    uint64_t entry;
    for (size_t i = path->count; i--;) {
        Dwarf_Die die = path->items[i];
        if (dwarf_tag(&die) == DW_TAG_subprogram)
            return !die_entry(&die, &entry) || fold_index_find(index, entry);
    }
    return true;
}

static enum walk_step visit_call(void *context, Dwarf_Die *die, const struct die_path *path)
{
    struct caller_search *search = context;
    struct probed_program *program = search->index->program;
    struct call_site site;
    if (!call_site_read(die, &site))
        return die_is_function(die) || die_may_hold_code(die, false) ? WALK_INTO : WALK_PAST;
    struct code_sharer *sharer = sharer_called(search, &site.origin);
    if (!sharer || !program_has_code_at(program, site.return_address - 1) ||
        is_in_shared_code(search->index, path))
        return WALK_PAST;
    for (; sharer; sharer = sharer->namesake) {
        /* Where gcc made a function jump to another, it made the callers name that other. */
        if (!sharer->code->has_jumps || !sharer->has_addresses ||
            dwarf_hasattr(&site.origin, DW_AT_declaration))
            program->out_of_memory |= !ARRAY_PUSH(&sharer->callers, site.return_address);
    }
    return WALK_PAST;
}

void fold_index_find_callers(struct fold_index *index)
{
    struct probed_program *program = index->program;
    struct caller_search search = {index};
    MAP_FOR_EACH (entry, &index->shared_by_start) {
        struct shared_code *code = entry->value;
        for (size_t i = 0; i < code->sharers.count; i++) {
            struct code_sharer *sharer = &code->sharers.items[i];
            uint64_t key = hash_text(sharer->key, 0);
            sharer->namesake = map_get(&search.by_key, key);
            program->out_of_memory |= !map_put(&search.by_key, key, sharer);
        }
    }
    for (size_t i = 0; search.by_key.count && i < program->units.count; i++)
        die_walk(&program->units.items[i], visit_call, &search);
    map_deinit(&search.by_key);
    map_deinit(&search.by_origin);
}
