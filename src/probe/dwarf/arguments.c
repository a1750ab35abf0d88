/* At a function's entry, DWARF may describe an argument as it is later, or not at all. */
#include "probe/dwarf/variables.h"

static const char reason_assigned[] =
    "the compiler may describe it only after the function assigns to it";

/* Whether any of these bits of the variable are somewhere, rather than a constant or nowhere. */
static bool has_place_for(const struct variable *variable, uint64_t start, uint64_t end)
{
    uint64_t offset = 0;
    for (size_t i = 0; variable && i < variable->piece_count && offset < end; i++) {
        const struct piece *piece = &variable->pieces[i];
        offset = piece->bit_size ? offset + piece->bit_size : UINT64_MAX;
        if (offset > start &&
            (piece->reason == reason_no_frame ||
             (piece->operations.count && piece->operations.items->code != OP_CONSTANT)))
            return true;
    }
    return false;
}

/*
 * LLVM lets callers leave anything in a register that the function never uses. One that holds a
 * variable by the end of the prologue is used.
 */
static bool is_really_passed(const struct code_point *point, Dwarf_Die *die,
                             const struct variable *told, const struct variable *passed)
{
    if (point->function->is_gcc || !point->function->is_optimised)
        return true;
    struct code_point later = {point->program, point->function, point->function->prologue_end,
                               .arena = point->arena};
    const struct variable *told_later = locate(&later, die);
    for (uint64_t i = 0, start = 0, end; i < passed->piece_count; i++, start = end) {
        end = passed->pieces[i].bit_size ? start + passed->pieces[i].bit_size : UINT64_MAX;
        if (!has_place_for(told, start, end) && !has_place_for(told_later, start, end))
            return false;
    }
    return true;
}

/*
 * LLVM describes only the state after the statements that take no instructions, so at the entry
 * `n += 1` shows as a sum, and `n = 1` as a constant. So does a constant that every caller
 * passes, and only a `const` tells the two apart.
 */
static bool piece_may_be_assigned(const struct piece *piece)
{
    static const uint8_t arithmetic[] = {
        OP_OFFSET, OP_NEGATE,   OP_NOT,    OP_ADD,    OP_OR,         OP_SUBTRACT,
        OP_XOR,    OP_MULTIPLY, OP_DIVIDE, OP_MODULO, OP_SHIFT_LEFT, OP_SHIFT_RIGHT_SIGNED};
    struct operations operations = piece->operations;
    if (piece->kind != PIECE_VALUE)
        return false;
    if (operations.items->code == OP_CONSTANT || operations.items->code == OP_ADDRESS)
        return true;
    /* What comes before the first load only finds the argument on the stack. */
    for (size_t i = 0; i < operations.count; i++)
        if (operations.items[i].code == OP_LOAD) {
            operations = (struct operations){operations.items + i, operations.count - i};
            break;
        }
    for (size_t i = 0; i < COUNT_OF(arithmetic); i++)
        if (operations_use(operations, arithmetic[i]))
            return true;
    return false;
}

static bool is_constant(Dwarf_Die *parameter)
{
    Dwarf_Die type;
    int tag = die_reference(parameter, DW_AT_type, &type) ? dwarf_tag(&type) : 0;
    return tag == DW_TAG_const_type || tag == DW_TAG_reference_type ||
           tag == DW_TAG_rvalue_reference_type || die_flag(parameter, DW_AT_artificial);
}

static bool is_computed(const struct variable *variable)
{
    for (size_t i = 0; i < variable->piece_count; i++)
        if (piece_may_be_assigned(&variable->pieces[i]))
            return true;
    return false;
}

static bool is_same_place(const struct variable *left, const struct variable *right)
{
    if (left->piece_count != 1 || right->piece_count != 1)
        return false;
    struct operations one = left->pieces->operations, other = right->pieces->operations;
    bool is_same = one.count && one.count == other.count;
    for (size_t i = 0; is_same && i < one.count; i++)
        is_same = one.items[i].code == other.items[i].code &&
                  one.items[i].value == other.items[i].value &&
                  one.items[i].offset == other.items[i].offset;
    return is_same;
}

/* After `n = m`, which takes no instruction, both arguments are in the place of `m`. */
static bool shares_its_place(const struct code_point *point, Dwarf_Die *function,
                             Dwarf_Die *parameter, const struct variable *told)
{
    Dwarf_Die child;
    FOR_EACH_CHILD(&child, function)
    {
        if (dwarf_tag(&child) != DW_TAG_formal_parameter || child.addr == parameter->addr)
            continue;
        const struct variable *other = locate(point, &child);
        if (other && is_same_place(told, other))
            return true;
    }
    return false;
}

static bool may_be_assigned(const struct code_point *point, Dwarf_Die *function,
                            Dwarf_Die *parameter, const struct variable *told)
{
    return point->is_entry && !is_constant(parameter) &&
           (is_computed(told) || shares_its_place(point, function, parameter, told));
}

/* The argument's own register still has what was passed, if the new value is made from it. */
static struct variable *before_assignment(struct place_scope *scope, struct local_variable *local,
                                          const struct variable *told)
{
    struct variable *passed = NULL;
    AUTO_ERROR struct error *error = argument_by_convention(scope, &local->die, &passed);
    const struct operation *source = told->pieces->operations.items;
    if (passed && ctype_is_word(told->type) && told->pieces->kind == PIECE_VALUE &&
        passed->pieces->operations.count == 1 && source->code == OP_REGISTER &&
        source->value == passed->pieces->operations.items->value)
        return passed;
    return error ? NULL : variable_missing(&scope->arena, local->name, told->type, reason_assigned);
}

struct original_search {
    const void *origin;
    Dwarf_Die found;
};

static enum walk_step visit_original(void *context, Dwarf_Die *die, const struct die_path *path)
{
    (void)path;
    struct original_search *search = context;
    uint64_t entry;
    if (dwarf_tag(die) != DW_TAG_subprogram || die_origin(die).addr != search->origin ||
        !die_entry(die, &entry))
        return dwarf_tag(die) == DW_TAG_namespace ? WALK_INTO : WALK_PAST;
    search->found = *die;
    return WALK_STOP;
}

enum assignment {
    ASSIGNMENT_UNKNOWN,
    ASSIGNMENT_NONE,
    ASSIGNMENT_POSSIBLE,
};

/* In an inlined copy a sum or a constant may be the caller's. The function's own copy can tell. */
static enum assignment assignment_in_original(struct place_scope *scope,
                                              struct local_variable *local)
{
    struct probed_program *program = scope->point.program;
    Dwarf_Die origin = die_origin(&scope->place->scopes[0]), unit, child;
    struct original_search search = {origin.addr};
    if (!dwarf_diecu(&origin, &unit, NULL, NULL) || die_walk(&unit, visit_original, &search))
        return ASSIGNMENT_UNKNOWN;
    const struct dwarf_function *function = program_function(program, &search.found);
    if (!function || function->is_gcc)
        return ASSIGNMENT_UNKNOWN;
    struct code_point entry = {program, function, function->entry, true, .arena = &scope->arena};
    FOR_EACH_CHILD(&child, &search.found)
    {
        if (die_origin(&child).addr != die_origin(&local->die).addr)
            continue;
        const struct variable *variable = locate(&entry, &child);
        bool some;
        if (!variable || variable_lacks(variable, &some))
            break;
        return may_be_assigned(&entry, &search.found, &child, variable) ? ASSIGNMENT_POSSIBLE
                                                                        : ASSIGNMENT_NONE;
    }
    return ASSIGNMENT_UNKNOWN;
}

static struct variable *in_inlined_copy(struct place_scope *scope, struct local_variable *local,
                                        struct variable *told)
{
    const struct dwarf_function *host = scope->place->function;
    Dwarf_Die *copy = &scope->place->scopes[0];
    if (!scope->place->is_entry || !host->is_optimised ||
        (host->is_gcc && dwarf_hasattr(copy, DW_AT_entry_pc)))
        return told;
    enum assignment assignment = assignment_in_original(scope, local);
    if (assignment == ASSIGNMENT_NONE || (assignment == ASSIGNMENT_UNKNOWN &&
                                          !may_be_assigned(&scope->point, copy, &local->die, told)))
        return told;
    return variable_missing(&scope->arena, local->name, told->type, reason_assigned);
}

struct variable *argument_as_passed(struct place_scope *scope, struct local_variable *local,
                                    struct variable *told)
{
    const struct code_point *point = &scope->point;
    const struct dwarf_function *function = point->function;
    if (scope->place->is_inlined)
        return in_inlined_copy(scope, local, told);
    if (!point_is_first_instruction(point))
        return told;
    if (!function->is_gcc && may_be_assigned(point, &scope->place->scopes[0], &local->die, told))
        return before_assignment(scope, local, told);
    if (is_passed_as_double(function, told->type))
        return variable_missing(point->arena, local->name, told->type,
                                "the function has no prototype, so it is still a double there");
    bool some;
    const char *reason = variable_lacks(told, &some);
    /* gcc may give the registers to which the prologue moves the halves, perhaps each other's. */
    bool is_trusted = !reason && !(function->is_gcc && told->piece_count > 1);
    if (!function->is_optimised)
        told = variable_missing(point->arena, local->name, told->type,
                                "the calling convention does not tell where it is on entry");
    else if (is_trusted || function->may_loop_to_entry ||
             (reason && reason != reason_no_frame && !scope->place->is_entry))
        return told;
    struct variable *passed = NULL;
    AUTO_ERROR struct error *error = argument_by_convention(scope, &local->die, &passed);
    if (error)
        return NULL;
    bool is_better = passed && !variable_lacks(passed, &some) &&
                     is_really_passed(point, &local->die, told, passed);
    return is_better ? passed : told;
}
