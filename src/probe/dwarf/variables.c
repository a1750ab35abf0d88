#include "probe/dwarf/variables.h"

#include "probe/dwarf/types.h"

enum {
    LOCALS_MAX = 1 << 14,
    RAW_ARGUMENTS_MAX = 32,
};

static struct local_variable *find_local(struct place_scope *scope, const char *name, size_t from)
{
    for (size_t i = from; i < scope->locals.count; i++)
        if (!strcmp(scope->locals.items[i].name, name))
            return &scope->locals.items[i];
    return NULL;
}

/* One that is there already, from the abstract function, gives way to the copy's own. */
static bool add_children(struct place_scope *scope, Dwarf_Die *parent, struct local_variable local,
                         size_t block_start)
{
    FOR_EACH_CHILD(&local.die, parent)
    {
        int tag = dwarf_tag(&local.die);
        if (tag == DW_TAG_GNU_formal_parameter_pack && dwarf_tag(parent) != tag) {
            Dwarf_Die pack = local.die;
            if (!add_children(scope, &pack, local, block_start))
                return false;
        }
        /* Go lists its results as parameters, and calls those without a name ~r0 and so on. */
        local.is_argument =
            tag == DW_TAG_formal_parameter && !die_flag(&local.die, DW_AT_variable_parameter);
        if ((tag != DW_TAG_formal_parameter && tag != DW_TAG_variable) ||
            !(local.name = dwarf_diename(&local.die)) || *local.name == '~' ||
            dwarf_hasattr(&local.die, DW_AT_declaration) || scope->locals.count == LOCALS_MAX ||
            (!local.is_argument && *local.name == '_' && die_flag(&local.die, DW_AT_artificial)))
            continue;
        struct local_variable *same = find_local(scope, local.name, block_start);
        if (!same && !ARRAY_PUSH(&scope->locals, local))
            return false;
        if (same && die_origin(&same->die).addr == die_origin(&local.die).addr)
            *same = local;
    }
    return true;
}

static bool add_block(struct place_scope *scope, Dwarf_Die *block, bool is_in_scope)
{
    struct local_variable local = {.block = *block, .is_in_scope = is_in_scope};
    Dwarf_Die origin = die_origin(block);
    size_t start = scope->locals.count;
    return (origin.addr == block->addr || add_children(scope, &origin, local, start)) &&
           add_children(scope, block, local, start);
}

static enum walk_step visit_other_block(void *context, Dwarf_Die *die, const struct die_path *path)
{
    (void)path;
    struct place_scope *scope = context;
    if (dwarf_tag(die) != DW_TAG_lexical_block)
        return WALK_PAST;
    for (size_t i = 0; i < scope->place->scope_count; i++)
        if (scope->place->scopes[i].addr == die->addr)
            return WALK_INTO;
    return add_block(scope, die, false) ? WALK_INTO : WALK_STOP;
}

const char *variable_lacks(const struct variable *variable, bool *some)
{
    const char *reason = NULL;
    uint64_t bits = 0;
    *some = false;
    for (size_t i = 0; i < variable->piece_count; i++) {
        const struct piece *piece = &variable->pieces[i];
        bits = piece->bit_size ? bits + piece->bit_size : UINT64_MAX;
        *some |= piece->kind != PIECE_MISSING;
        if (piece->kind == PIECE_MISSING && !reason)
            reason = piece->reason ? piece->reason : reason_optimised_out;
    }
    return reason || (bits && bits >= variable->type->size * 8) ? reason : reason_optimised_out;
}

/* Only a plain slot is described before it is assigned. An indirect one may be a capture. */
static bool has_plain_slot(Dwarf_Die *die)
{
    Dwarf_Attribute attribute;
    Dwarf_Op *operations;
    size_t count;
    return !dwarf_getlocation(die_location(die, DW_AT_location, &attribute), &operations, &count) &&
           count == 1 &&
           (operations->atom == DW_OP_fbreg ||
            (operations->atom >= DW_OP_breg0 && operations->atom <= DW_OP_breg31));
}

bool is_unassigned_at(struct place_scope *scope, struct local_variable *local, uint32_t line)
{
    if (local->is_argument || die_flag(&local->die, DW_AT_artificial) ||
        !has_plain_slot(&local->die))
        return false;
    if (!line)
        return true;
    const char *file = program_file_of(scope->point.program, &local->die, DW_AT_decl_file);
    return line <= die_number_or_zero(&local->die, DW_AT_decl_line) && file && scope->place->file &&
           !strcmp(basename(file), basename(scope->place->file));
}

static bool is_unassigned(struct place_scope *scope, struct local_variable *local)
{
    const struct probe_place *place = scope->place;
    return (place->is_entry || place->is_line) &&
           is_unassigned_at(scope, local, place->is_entry ? 0 : place->line);
}

struct variable *place_scope_locate(struct place_scope *scope, struct local_variable *local)
{
    struct variable *variable = locate(&scope->point, &local->die);
    if (variable && is_unassigned(scope, local))
        return variable_missing(&scope->arena, local->name, variable->type,
                                "it has not been assigned yet");
    return variable && local->is_argument ? argument_as_passed(scope, local, variable) : variable;
}

/* A declaration hides an outer variable only from its own line on. */
static struct local_variable *find_visible(struct place_scope *scope, const char *name)
{
    struct local_variable *first = find_local(scope, name, 0), *local = first;
    while (local && local->is_in_scope && is_unassigned(scope, local))
        local = find_local(scope, name, (size_t)(local - scope->locals.items) + 1);
    return local && local->is_in_scope ? local : first;
}

static const char *hint_for(struct place_scope *scope, struct local_variable *local)
{
    struct probed_program *program = scope->point.program;
    const char *lines = lines_with_variable(scope, local);
    return program_format(program, "%s%s; see: weft list variables %s:%s",
                          lines ? "it is available at " : "it is available at no line",
                          lines ? lines : "", program->name, scope->place->name);
}

static struct error *find_special(struct place_scope *scope, const char *name,
                                  struct variable **variable)
{
    char *end;
    if (!strcmp(name, "$retval") && scope->is_return)
        return result_by_convention(scope, variable);
    if (strncmp(name, "$arg", strlen("$arg")) != 0)
        return NULL;
    unsigned long number = strtoul(name + strlen("$arg"), &end, 10);
    if (*end || !number || number > RAW_ARGUMENTS_MAX)
        return NULL;
    return raw_argument(scope, (unsigned)number - 1, variable);
}

static struct error *find_named(struct place_scope *scope, const char *name,
                                struct variable **variable)
{
    struct local_variable *local = find_visible(scope, name);
    bool some;
    if (!local || !local->is_in_scope) {
        if (strcmp(name, "this") != 0)
            TRY(find_global(scope, name, variable));
        if (!local || *variable)
            return NULL;
    }
    if (scope->is_return && !local->is_argument && !is_static_variable(&local->die))
        return error_usage("'%s' is a local variable, which is gone when the function returns\n%s",
                           name, hint_for(scope, local));
    if (!local->is_in_scope && !is_static_variable(&local->die))
        return error_usage("'%s' is not in scope there\n%s", name, hint_for(scope, local));
    if (!(*variable = place_scope_locate(scope, local)))
        return error_no_memory();
    (*variable)->at_entry = scope->is_return && local->is_argument;
    if (variable_lacks(*variable, &some))
        (*variable)->hint = hint_for(scope, local);
    return NULL;
}

static struct error *find(struct scope *base, const char *name, const struct variable **found)
{
    struct place_scope *scope = CONTAINER_OF(base, struct place_scope, scope);
    struct variable *variable = NULL;
    *found = NULL;
    TRY(*name == '$' ? find_special(scope, name, &variable) : find_named(scope, name, &variable));
    *found = variable;
    return NULL;
}

static struct error *list(struct scope *base, enum variable_class class, name_list *names)
{
    struct place_scope *scope = CONTAINER_OF(base, struct place_scope, scope);
    if (class == VARIABLES_GLOBALS)
        return list_globals(scope, names);
    for (size_t i = 0; i < scope->locals.count; i++) {
        struct local_variable *local = &scope->locals.items[i];
        if (local->is_in_scope && local->is_argument == (class == VARIABLES_ARGUMENTS) &&
            find_local(scope, local->name, 0) == local && !ARRAY_PUSH(names, local->name))
            return error_no_memory();
    }
    return NULL;
}

static struct ctype *find_type(struct scope *base, const char *name)
{
    struct place_scope *scope = CONTAINER_OF(base, struct place_scope, scope);
    Dwarf_Die unit, origin;
    if (scope->place->scope_count)
        origin = die_origin(&scope->place->scopes[0]);
    return type_named(scope->point.program,
                      scope->place->scope_count ? dwarf_diecu(&origin, &unit, NULL, NULL) : NULL,
                      name);
}

struct error *place_scope_init(struct place_scope *scope, struct probed_program *program,
                               const struct probe_place *place, bool is_return)
{
    *scope = (struct place_scope){
        .scope = {find, list, find_type, .has_registers = true, .is_untyped = !place->scope_count},
        .place = place,
        .point = {program, place->function, place->address, place->is_entry,
                  .arena = &scope->arena},
        .is_return = is_return,
    };
    if (!place->scope_count) {
        scope->scope.hint = program_format(
            program, "%s\nwithout it, use $arg1, $arg2... and casts, as in (char *)$arg1",
            program_debug_hint(program));
        return NULL;
    }
    /* A probe by address at the first instruction sees what was passed, as one by name does. */
    scope->point.is_entry |=
        !place->is_line && !place->is_inlined && point_is_first_instruction(&scope->point);
    scope->point.view = die_number_or_zero(&place->scopes[0], DW_AT_GNU_entry_view);
    scope->point.may_repeat = place->is_entry && place->is_inlined &&
                              code_may_jump_to(program, &place->scopes[0], place->address);
    for (size_t i = place->scope_count; i--;)
        if (!add_block(scope, &place->scopes[i], true))
            return error_no_memory();
    return die_walk(&place->scopes[0], visit_other_block, scope) ? NULL : error_no_memory();
}

void place_scope_deinit(struct place_scope *scope)
{
    free(scope->locals.items);
    arena_deinit(&scope->arena);
}
