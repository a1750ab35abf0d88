/* Finds the global that a name means at a place. */
#include "probe/dwarf/names.h"
#include "probe/dwarf/types.h"
#include "probe/dwarf/variables.h"

enum rank {
    RANK_NONE,
    RANK_OTHER_DECLARATION,
    RANK_OTHER_STATIC,
    RANK_OWN_DECLARATION,
    RANK_EXTERNAL,
    RANK_OWN_WITHOUT_PLACE,
    RANK_OWN,
};

struct global_search {
    struct probed_program *program;
    const char *name;
    const char *function; /* whose namespaces and classes are searched first */
    const Dwarf_CU *own;
    const Dwarf_CU *own_origin;
    name_list *names; /* if set, all are only listed */
    size_t best;      /* a rank, under how near the variable's namespace is */
    bool is_ambiguous;
    Dwarf_Die found;
};

static enum rank rank_of(const struct global_search *search, Dwarf_Die *die)
{
    bool is_own = search->own_origin == die_origin(die).cu ||
                  (search->own == search->own_origin && search->own == die->cu);
    bool has_place =
        dwarf_hasattr(die, DW_AT_location) || dwarf_hasattr_integrate(die, DW_AT_const_value);
    bool is_external = die_flag(die, DW_AT_external);
    if (!has_place && (is_external || dwarf_hasattr(die, DW_AT_declaration)))
        return is_own ? RANK_OWN_DECLARATION : RANK_OTHER_DECLARATION;
    if (is_own)
        return has_place ? RANK_OWN : RANK_OWN_WITHOUT_PLACE;
    return is_external ? RANK_EXTERNAL : has_place ? RANK_OTHER_STATIC : RANK_OTHER_DECLARATION;
}

static void consider(struct global_search *search, Dwarf_Die *die, const char *bare)
{
    if (!name_ends_with(search->name, bare))
        return;
    const char *full = qualified_name(search->program, die);
    if (!name_ends_with(full, search->name))
        return;
    size_t prefix = strlen(full) - strlen(search->name);
    size_t nearness = strncmp(full, search->function, prefix) ? 0 : prefix + 1;
    enum rank rank = rank_of(search, die);
    size_t score = nearness * (RANK_OWN + 1) + rank;
    if (score == search->best)
        search->is_ambiguous |= rank == RANK_OTHER_STATIC ||
                                strcmp(full, qualified_name(search->program, &search->found)) != 0;
    if (score > search->best) {
        search->best = score;
        search->found = *die;
        search->is_ambiguous = false;
    }
}

static enum walk_step visit(void *context, Dwarf_Die *die, const struct die_path *path)
{
    (void)path;
    struct global_search *search = context;
    const char *bare = dwarf_tag(die) == DW_TAG_variable ? dwarf_diename(die) : NULL;
    if (bare && !search->names)
        consider(search, die, bare);
    else if (bare && !ARRAY_PUSH(search->names, bare))
        return WALK_STOP;
    return dwarf_tag(die) == DW_TAG_namespace ? WALK_INTO : WALK_PAST;
}

static bool search_units(struct global_search *search, Dwarf_Die *units, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!die_walk(&units[i], visit, search))
            return false;
    return true;
}

/* Without a type, a symbol is an array of bytes, which can be cast. */
static struct variable *from_symbol(struct place_scope *scope, const struct program_symbol *symbol,
                                    struct ctype *type)
{
    struct ctype bytes = {CTYPE_ARRAY, .size = (uint32_t)symbol->size,
                          .count = (uint32_t)symbol->size,
                          .target = ctype_integer(&scope->arena, 1, false)};
    if (!type && bytes.target)
        type = arena_copy(&scope->arena, &bytes, sizeof bytes);
    struct operation_list list = {0};
    push_global_address(scope->point.program, symbol->address, &list);
    return variable_create(&scope->arena, symbol->name, type, PIECE_MEMORY,
                           operation_list_view(&list));
}

static struct variable *from_entry(struct place_scope *scope, Dwarf_Die *die, enum rank rank)
{
    struct probed_program *program = scope->point.program;
    if (rank != RANK_OWN_DECLARATION && rank != RANK_OTHER_DECLARATION)
        return locate(&(struct code_point){program, .arena = &scope->arena}, die);
    const char *linkage = die_linkage_name(die);
    const struct program_symbol *symbol =
        program_find_object(program, linkage ? linkage : dwarf_diename(die));
    if (symbol && die_flag(die, DW_AT_external))
        return from_symbol(scope, symbol, type_of(program, die));
    return variable_missing(&scope->arena, dwarf_diename(die), type_of(program, die),
                            dwarf_hasattr(die, DW_AT_declaration) ? "another binary defines it"
                                                                  : reason_optimised_out);
}

static void search_all(struct global_search *search, const struct probe_place *place)
{
    struct probed_program *program = search->program;
    Dwarf_Die unit;
    if (place->scope_count) {
        Dwarf_Die function = place->function->die;
        search->own = function.cu;
        search->own_origin = die_origin(&place->scopes[0]).cu;
        search->function = qualified_name(program, &place->scopes[0]);
        /* dwz moves abstract functions to units that are no source file's. */
        if (dwarf_cu_die((Dwarf_CU *)search->own_origin, &unit, NULL, NULL, NULL, NULL, NULL,
                         NULL) &&
            dwarf_tag(&unit) != DW_TAG_compile_unit)
            search->own_origin = search->own;
        search_units(search, &unit, dwarf_diecu(&function, &unit, NULL, NULL) != NULL);
        if (search->best % (RANK_OWN + 1) == RANK_OWN && !strchr(search->function, ':'))
            return;
        search->best = 0;
    }
    search_units(search, program->units.items, program->units.count);
    search_units(search, program->type_units.items, program->type_units.count);
}

struct error *find_global(struct place_scope *scope, const char *name, struct variable **variable)
{
    struct probed_program *program = scope->point.program;
    struct global_search search = {program, strncmp(name, "::", 2) ? name : name + 2, ""};
    search_all(&search, scope->place);
    const struct program_symbol *symbol = search.best ? NULL : program_find_object(program, name);
    if (!search.best && !symbol)
        return NULL;
    if (search.is_ambiguous)
        return error_usage("several other files or namespaces have a variable '%s'", name);
    *variable = symbol ? from_symbol(scope, symbol, NULL)
                       : from_entry(scope, &search.found, search.best % (RANK_OWN + 1));
    if (!*variable)
        return error_no_memory();
    (*variable)->is_global = true;
    return NULL;
}

struct error *list_globals(struct place_scope *scope, name_list *names)
{
    struct global_search search = {.names = names};
    Dwarf_Die unit,
        function = scope->place->function ? scope->place->function->die : (Dwarf_Die){0};
    bool has_unit = function.addr && dwarf_diecu(&function, &unit, NULL, NULL);
    return search_units(&search, &unit, has_unit) ? NULL : error_no_memory();
}
