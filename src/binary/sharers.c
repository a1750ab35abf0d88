#include "binary/sharers.h"

#include "binary/demangle.h"
#include "binary/folding.h"

/* The making of one answer. Until it is kept, its names are in the scratch arena. */
struct sharer_search {
    struct sharer_index *index;
    struct arena *scratch;
    uint64_t start;
    function_names found;
    size_t first_jump;
};

void sharer_index_deinit(struct sharer_index *index)
{
    map_deinit(&index->by_start);
    arena_deinit(&index->arena);
}

static void add_name(struct sharer_search *search, const char *name)
{
    for (size_t i = 0; name && i < search->found.count; i++)
        if (folding_names_are_aliases(search->found.items[i], name))
            return;
    if (name)
        (void)ARRAY_PUSH(&search->found, name);
}

static bool is_folded_by_gcc(const struct sharer_search *search, const char *symbol)
{
    const char *name = demangle(symbol, search->scratch);
    return name &&
           debug_info_lacks_code_of(search->index->info, search->start, name, search->scratch);
}

/* The first symbol is the one that would name the code if the others were only aliases. */
static void add_symbols(struct sharer_search *search, const symbol_list *symbols)
{
    const struct sharer_index *index = search->index;
    bool has_dwarf = symbols->count > 1 && debug_info_has_function(index->info, search->start);
    bool may_fold = index->linker_may_fold;
    for (size_t i = 0; has_dwarf && !may_fold && i < symbols->count; i++)
        may_fold =
            !symbols->items[i].is_exported && is_folded_by_gcc(search, symbols->items[i].name);
    for (size_t i = 0; i < symbols->count; i++) {
        const struct listed_symbol *symbol = &symbols->items[i];
        if (!i || folding_symbol_is_own(symbol->name, symbol->is_exported || has_dwarf, may_fold))
            add_name(search, demangle(symbol->name, search->scratch));
    }
}

/* A function that the programmer wrote as a mere call has code in DWARF. One that gcc folded has
 * none. */
static void add_jumps(struct sharer_search *search, const symbol_list *jumps)
{
    for (size_t i = 0; i < jumps->count; i++) {
        const struct listed_symbol *jump = &jumps->items[i];
        if (is_folded_by_gcc(search, jump->name) &&
            !debug_info_has_function(search->index->info, jump->address))
            add_name(search, demangle(jump->name, search->scratch));
    }
}

static void add_described(struct sharer_search *search)
{
    function_names described = {0};
    debug_info_list_functions(search->index->info, search->start, &described, search->scratch);
    bool differ = false;
    for (size_t i = 1; i < described.count; i++)
        differ |= strcmp(described.items[i], described.items[0]) != 0;
    for (size_t i = 0; differ && i < described.count; i++) {
        bool is_known = false;
        for (size_t j = 0; j < search->found.count; j++)
            is_known |= name_ends_with(search->found.items[j], described.items[i]);
        if (!is_known)
            add_name(search, described.items[i]);
    }
    free((void *)described.items);
}

static struct sharers *keep(const struct sharer_search *search)
{
    struct arena *arena = &search->index->arena;
    size_t count = search->found.count;
    struct sharers *sharers = arena_allocate(arena, sizeof *sharers);
    const char **names = arena_allocate(arena, count * sizeof *names);
    if (!sharers || !names)
        return NULL;
    for (size_t i = 0; i < count; i++)
        if (!(names[i] = arena_copy_text(arena, search->found.items[i])))
            return NULL;
    *sharers = (struct sharers){NULL, names, count, search->first_jump};
    sharers->joined = folding_join_names(search->found.items, count, arena);
    return sharers;
}

const struct sharers *sharers_find(struct sharer_index *index, struct symbol_table *table,
                                   uint64_t address, struct arena *scratch)
{
    static struct sharers none;
    struct sharer_search search = {index, scratch, symbol_table_find_start(table, address)};
    struct sharers *sharers = map_get(&index->by_start, search.start);
    if (sharers)
        return sharers == &none ? NULL : sharers;
    symbol_list symbols = {0};
    symbol_table_list(table, search.start, &symbols, scratch);
    add_symbols(&search, &symbols);
    if (index->info && index->has_gold_linker)
        add_described(&search);
    search.first_jump = search.found.count;
    if (index->info) {
        symbols.count = 0;
        symbol_table_list_jumps(table, index->code, search.start, &symbols, scratch);
        add_jumps(&search, &symbols);
    }
    sharers = search.found.count > 1 ? keep(&search) : NULL;
    map_put(&index->by_start, search.start, sharers ?: &none);
    free(symbols.items);
    free((void *)search.found.items);
    return sharers;
}

const char *sharers_choose(const struct sharers *sharers, const struct callee *callee)
{
    size_t chosen = 0, matches = 0;
    for (size_t i = 0; i < sharers->count; i++) {
        const char *name = sharers->names[i];
        if (callee->is_qualified ? !strcmp(name, callee->name)
                                 : name_ends_with(name, callee->name)) {
            chosen = i;
            matches++;
        }
    }
    /* Where gcc made a function jump to another, it made the callers in its unit name that other.
     */
    bool may_be_redirected = sharers->first_jump < sharers->count && chosen < sharers->first_jump &&
                             !callee->is_declared;
    return matches == 1 && !may_be_redirected ? sharers->names[chosen] : NULL;
}
