/*
 * A probe in folded code is hit by the calls of every function that shares it. The return address
 * tells them apart, for the calls that DWARF describes. So each place there becomes two: one that
 * fires only for the known callers of the wanted function, and one that fires for callers that are
 * known to be nobody's, under the names of all that it may be.
 */
#include "binary/folding.h"
#include "binary/hash.h"
#include "probe/dwarf/folded.h"
#include "probe/dwarf/names.h"

enum {
    CALLERS_MAX = 1024, /* of one piece of code. Each costs a hit one comparison. */
};

enum ownership {
    OWNS,
    OWNS_NOT,
    MAY_OWN,
};

struct place_splitter {
    struct probed_program *program;
    const struct probe_spec *spec;
    struct fold_index index;
    struct name_pattern pattern;
    struct map done; /* the places in shared code so far */
    struct probe_places result;
};

static void splitter_deinit(struct place_splitter *splitter)
{
    fold_index_deinit(&splitter->index);
    map_deinit(&splitter->done);
    places_deinit(&splitter->result);
}

static struct shared_code *code_of(struct place_splitter *splitter, const struct probe_place *place)
{
    struct probed_program *program = splitter->program;
    if (place->function)
        return fold_index_find(&splitter->index, place->function->entry);
    const struct program_symbol *symbol = program_function_at(program, place->address);
    if (!symbol)
        return NULL;
    uint64_t target = folding_jump_target(&program->binary.elf, symbol->address, symbol->size);
    struct shared_code *code = target ? fold_index_find(&splitter->index, target) : NULL;
    for (size_t i = 0; code && splitter->spec->kind == SPEC_FUNCTION && i < code->sharers.count;
         i++) {
        const struct code_sharer *sharer = &code->sharers.items[i];
        if (sharer->is_jump && !strcmp(sharer->name, place->name))
            return code;
    }
    return fold_index_find(&splitter->index, symbol->address);
}

static struct code_sharer *sharer_holding(struct place_splitter *splitter, struct shared_code *code,
                                          const struct probe_place *place)
{
    const char *key = place->scope_count ? function_key(splitter->program, place->scopes) : "";
    for (size_t i = 0; i < code->sharers.count; i++)
        if (!strcmp(code->sharers.items[i].key, key))
            return &code->sharers.items[i];
    return NULL;
}

/* As the instances of a template are, or functions that one macro defines. */
static bool are_declared_together(struct probed_program *program, Dwarf_Die *left, Dwarf_Die *right)
{
    return die_number_or_zero(left, DW_AT_decl_line) ==
               die_number_or_zero(right, DW_AT_decl_line) &&
           !strcmp(basename(program_file_of(program, left, DW_AT_decl_file) ?: ""),
                   basename(program_file_of(program, right, DW_AT_decl_file) ?: ""));
}

static bool is_wanted(struct place_splitter *splitter, const struct probe_place *place,
                      struct code_sharer *sharer)
{
    if (splitter->spec->kind == SPEC_FUNCTION)
        return pattern_matches(&splitter->pattern, sharer->name,
                               sharer->symbol ?: die_linkage_name(&sharer->die));
    return splitter->spec->kind != SPEC_LINE ||
           (sharer->die.addr && place->scope_count &&
            are_declared_together(splitter->program, &sharer->die, place->scopes));
}

/* The same place, with the sharer's name and variables. */
static struct probe_place as_seen_by(struct place_splitter *splitter,
                                     const struct shared_code *code, struct code_sharer *sharer,
                                     const struct probe_place *given)
{
    struct probed_program *program = splitter->program;
    bool is_entry = splitter->spec->kind == SPEC_FUNCTION;
    struct probe_place place = {is_entry ? code->start : given->address,
                                sharer->name,
                                given->file,
                                given->line,
                                .is_entry = given->is_entry,
                                .is_line = given->is_line};
    struct code_sharer *keeper = sharer->has_addresses ? sharer : code->sharers.items;
    if (!sharer->die.addr || !keeper->has_addresses)
        return place;
    const struct dwarf_function *original = program_function(program, &keeper->die);
    struct dwarf_function *function = original ? program_allocate(program, sizeof *function) : NULL;
    if (!function)
        return place;
    *function = *original;
    function->die = sharer->die;
    function->is_shared = true;
    function->lacks_addresses = !sharer->has_addresses;
    place.function = function;
    struct die_path path;
    path.items[0] = sharer->die;
    place_set_scopes(program, &place, &path, 0);
    if (is_entry) {
        place.file = program_file_of(program, &sharer->die, DW_AT_decl_file);
        place.line = (uint32_t)die_number_or_zero(&sharer->die, DW_AT_decl_line);
    }
    return place;
}

/* Of the sharers whose ownership is in `kinds`, a set of bits. Past the limit, calls are unknown.
 */
static struct caller_test test_for(struct place_splitter *splitter, const struct shared_code *code,
                                   const enum ownership *ownerships, unsigned kinds)
{
    size_t total = 0, count = 0;
    uint64_t addresses[CALLERS_MAX];
    for (size_t i = 0; !splitter->spec->is_kernel && i < code->sharers.count; i++) {
        const struct code_sharer *sharer = &code->sharers.items[i];
        for (size_t j = 0; j < sharer->callers.count && total < CALLERS_MAX; j++, total++)
            if (kinds >> ownerships[i] & 1)
                addresses[count++] = sharer->callers.items[j];
    }
    const uint64_t *kept =
        arena_copy(&splitter->program->arena, addresses, count * sizeof *addresses);
    splitter->program->out_of_memory |= !kept;
    return (struct caller_test){kept, kept ? count : 0};
}

static void add(struct place_splitter *splitter, struct probe_place place)
{
    uint64_t key = hash_bytes(place.callers.addresses, place.callers.count * sizeof(uint64_t),
                              hash_text(place.name, place.address));
    if (!map_get(&splitter->done, key))
        splitter->program->out_of_memory |=
            !map_put(&splitter->done, key, splitter) || !ARRAY_PUSH(&splitter->result.list, place);
}

static void add_certain(struct place_splitter *splitter, const struct shared_code *code,
                        struct probe_place place, const enum ownership *ownerships)
{
    place.callers = test_for(splitter, code, ownerships, 1U << OWNS);
    if (place.callers.count)
        add(splitter, place);
}

/* An inlined function's name stands for the sharers that have a copy of it. */
static void add_doubtful(struct place_splitter *splitter, const struct shared_code *code,
                         struct probe_place place, const enum ownership *ownerships)
{
    struct probed_program *program = splitter->program;
    const char **names = program_allocate(program, code->sharers.count * sizeof *names);
    if (!names)
        return;
    for (size_t i = 0; i < code->sharers.count; i++)
        names[i] =
            place.is_inlined && ownerships[i] == OWNS ? place.name : code->sharers.items[i].name;
    place.name = folding_join_names(names, code->sharers.count, &program->arena);
    place.callers = test_for(splitter, code, ownerships, 1U << OWNS | 1U << OWNS_NOT);
    place.callers.is_exclusion = true;
    program->out_of_memory |= !place.name;
    if (place.name)
        add(splitter, place);
    splitter->result.doubtful_name = place.name;
}

static void split_own(struct place_splitter *splitter, struct shared_code *code,
                      const struct probe_place *place, enum ownership *ownerships)
{
    /* If none is wanted by name, it was named by an alias, which may be any one's. */
    struct probe_place first = *place;
    bool has_first = false;
    for (size_t i = 0; i < code->sharers.count; i++)
        ownerships[i] = OWNS_NOT;
    for (size_t i = 0; i < code->sharers.count; i++) {
        if (!is_wanted(splitter, place, &code->sharers.items[i]))
            continue;
        struct probe_place own = as_seen_by(splitter, code, &code->sharers.items[i], place);
        ownerships[i] = OWNS;
        add_certain(splitter, code, own, ownerships);
        ownerships[i] = OWNS_NOT;
        first = has_first ? first : own;
        has_first = true;
    }
    for (size_t i = 0; !has_first && i < code->sharers.count; i++)
        ownerships[i] = MAY_OWN;
    add_doubtful(splitter, code, first, ownerships);
}

struct copy_finder {
    struct probed_program *program;
    const char *name;
};

static enum walk_step visit_copy(void *context, Dwarf_Die *die, const struct die_path *path)
{
    (void)path;
    const struct copy_finder *finder = context;
    return dwarf_tag(die) == DW_TAG_inlined_subroutine &&
                   !strcmp(qualified_name(finder->program, die), finder->name)
               ? WALK_STOP
               : WALK_INTO;
}

static void split_inlined(struct place_splitter *splitter, struct shared_code *code,
                          const struct probe_place *place, enum ownership *ownerships)
{
    bool all_own = true;
    for (size_t i = 0; i < code->sharers.count; i++) {
        Dwarf_Die *die = &code->sharers.items[i].die;
        uint64_t entry;
        if (!die->addr || (!die_entry(die, &entry) && !dwarf_hasattr(die, DW_AT_ranges)))
            ownerships[i] = MAY_OWN;
        else
            ownerships[i] =
                die_walk(die, visit_copy, &(struct copy_finder){splitter->program, place->name})
                    ? OWNS_NOT
                    : OWNS;
        all_own &= ownerships[i] == OWNS;
    }
    if (all_own) {
        add(splitter, *place);
        return;
    }
    add_certain(splitter, code, *place, ownerships);
    add_doubtful(splitter, code, *place, ownerships);
}

struct error *places_tell_callers_apart(struct probed_program *program,
                                        const struct probe_spec *spec, struct probe_places *places)
{
    CLEANUP(splitter_deinit) struct place_splitter splitter = {program, spec, {program}};
    bool has_any = false;
    for (size_t i = 0; i < places->list.count; i++)
        has_any |= code_of(&splitter, &places->list.items[i]) != NULL;
    if (!has_any)
        return NULL;
    fold_index_find_callers(&splitter.index);
    if (spec->kind == SPEC_FUNCTION)
        pattern_init(&splitter.pattern, program, spec->function);
    for (size_t i = 0; i < places->list.count; i++) {
        const struct probe_place *place = &places->list.items[i];
        struct shared_code *code = code_of(&splitter, place);
        AUTO_FREE enum ownership *ownerships =
            code ? calloc(code->sharers.count, sizeof *ownerships) : NULL;
        if (code ? !ownerships : !ARRAY_PUSH(&splitter.result.list, *place))
            return error_no_memory();
        /* A line of one sharer, looked up in the entry of another, passes for an inlined one. */
        if (code && place->is_inlined &&
            !(place->is_line && sharer_holding(&splitter, code, place)))
            split_inlined(&splitter, code, place, ownerships);
        else if (code)
            split_own(&splitter, code, place, ownerships);
    }
    __auto_type given = places->list;
    places->list = splitter.result.list;
    places->doubtful_name = splitter.result.doubtful_name;
    splitter.result.list = given;
    return NULL;
}
