/* Arguments and results that DWARF does not place, and the calling convention does. */
#include "probe/abi.h"
#include "probe/dwarf/types.h"
#include "probe/dwarf/variables.h"

enum {
    PARAMETERS_MAX = 128
};

static const char reason_changed[] =
    "the compiler may have changed how this copy of the function is called";

struct parameter_list {
    size_t count;
    Dwarf_Die items[PARAMETERS_MAX];
};

static bool collect(Dwarf_Die *parent, struct parameter_list *parameters)
{
    Dwarf_Die child;
    FOR_EACH_CHILD(&child, parent)
    {
        int tag = dwarf_tag(&child);
        if (tag == DW_TAG_GNU_formal_parameter_pack && dwarf_tag(parent) != tag &&
            !collect(&child, parameters))
            return false;
        if (tag != DW_TAG_formal_parameter)
            continue;
        if (parameters->count == PARAMETERS_MAX)
            return false;
        parameters->items[parameters->count++] = child;
    }
    return true;
}

/* A copy must have all of its origin's parameters in order, but for a constructor's hidden ones. */
static bool is_complete(Dwarf_Die *function, struct parameter_list *own)
{
    Dwarf_Die origin = die_origin(function);
    struct parameter_list declared = {0};
    size_t next = 0;
    if (!collect(&origin, &declared))
        return false;
    for (size_t i = 0; i < declared.count; i++) {
        if (next < own->count && die_origin(&own->items[next]).addr == declared.items[i].addr)
            next++;
        else if (!i || !die_flag(&declared.items[i], DW_AT_artificial))
            return false;
    }
    return next == own->count;
}

/* Whether the piece is in the caller's frame, seen from the function's first instruction. */
static bool is_above_return_address(const struct piece *piece, enum machine machine)
{
    struct operations operations = piece->operations;
    return piece->kind == PIECE_MEMORY && operations.count == 2 &&
           operations.items[0].code == OP_REGISTER &&
           operations.items[0].value == stack_register(machine) &&
           operations.items[1].code == OP_OFFSET && operations.items[1].value > 0;
}

/*
 * gcc does not say that a function has another convention, but its arguments' registers tell.
 * Unoptimised, Microsoft's shows by giving them slots in the caller's frame.
 */
static bool contradicts(struct place_scope *scope, Dwarf_Die *parameter,
                        const struct variable *placed)
{
    const struct variable *told = locate(&scope->point, parameter);
    if (!told || told->piece_count != 1 || !scope->place->is_entry)
        return false;
    if (!scope->place->function->is_optimised)
        return placed->pieces->kind == PIECE_VALUE && scope->place->function->is_gcc &&
               is_above_return_address(told->pieces, scope->point.program->binary.machine);
    struct operations left = told->pieces->operations, right = placed->pieces->operations;
    return placed->piece_count == 1 && left.count == 1 && left.items->code == OP_REGISTER &&
           right.count &&
           (right.count != 1 || right.items->code != OP_REGISTER ||
            right.items->value != left.items->value);
}

struct argument_placement {
    struct parameter_list parameters;
    struct variable *placed; /* for each of them; NULL if the convention may not hold */
    bool is_contradicted;
};

static struct error *place_arguments(struct place_scope *scope,
                                     struct argument_placement *placement)
{
    struct probed_program *program = scope->point.program;
    struct parameter_list *parameters = &placement->parameters;
    Dwarf_Die function = scope->place->function->die;
    if (!function_keeps_arguments(program, scope->place->function) ||
        !collect(&function, parameters) || !is_complete(&function, parameters))
        return NULL;
    struct ctype *types[PARAMETERS_MAX];
    for (size_t i = 0; i < parameters->count; i++) {
        types[i] = type_of(program, &parameters->items[i]);
        if (is_passed_as_double(scope->place->function, types[i]))
            return NULL;
    }
    struct signature signature = {type_of(program, &function), types, parameters->count};
    struct variable *placed =
        arena_allocate(&scope->arena, (parameters->count + 1) * sizeof *placed);
    if (!placed)
        return error_no_memory();
    TRY(abi_place(&scope->arena, program->binary.machine, &signature, placed,
                  &placed[parameters->count]));
    for (size_t i = 0; i < parameters->count; i++)
        placement->is_contradicted |= contradicts(scope, &parameters->items[i], &placed[i]);
    placement->placed = placement->is_contradicted ? NULL : placed;
    return NULL;
}

struct error *argument_by_convention(struct place_scope *scope, Dwarf_Die *parameter,
                                     struct variable **variable)
{
    struct argument_placement placement = {0};
    TRY(place_arguments(scope, &placement));
    for (size_t i = 0; placement.placed && i < placement.parameters.count; i++)
        if (placement.parameters.items[i].addr == parameter->addr)
            *variable = &placement.placed[i];
    return NULL;
}

/* A compiler drops a result only if no caller uses it, so one caller that does is proof enough. */
static bool has_usual_result(struct probed_program *program, const struct dwarf_function *function,
                             const struct ctype *type)
{
    Dwarf_Die die = function->die, unit;
    return function_keeps_result(program, function) ||
           (ctype_is_word(type) && dwarf_diecu(&die, &unit, NULL, NULL) &&
            code_has_call_that_reads_result(program, &unit, function->entry));
}

static bool is_clone(struct place_scope *scope)
{
    const struct program_symbol *symbol =
        program_function_at(scope->point.program, scope->place->address);
    return symbol && symbol_is_clone(symbol);
}

struct error *result_by_convention(struct place_scope *scope, struct variable **variable)
{
    struct probed_program *program = scope->point.program;
    const struct dwarf_function *function = scope->place->function;
    if (!function) {
        *variable = abi_raw_result(&scope->arena, program->binary.machine);
        if (*variable && is_clone(scope))
            *variable =
                variable_missing(&scope->arena, "$retval", (*variable)->type, reason_changed);
        return *variable ? NULL : error_no_memory();
    }
    Dwarf_Die die = function->die;
    struct signature signature = {type_of(program, &die)};
    if (signature.result->kind == CTYPE_VOID)
        return error_usage("%s returns nothing", scope->place->name);
    struct argument_placement placement = {0};
    TRY(place_arguments(scope, &placement));
    /* All conventions return a word alike. */
    bool is_foreign = (placement.is_contradicted || !function_follows_c_convention(function)) &&
                      !ctype_is_word(signature.result);
    *variable = variable_missing(
        &scope->arena, "$retval", signature.result,
        is_foreign ? "the function does not follow C's calling convention"
                   : "no caller is known to use it, so the compiler may have dropped it");
    if (!*variable)
        return error_no_memory();
    if (is_foreign || !has_usual_result(program, function, signature.result))
        return NULL;
    return abi_place(&scope->arena, program->binary.machine, &signature, NULL, *variable);
}

/* Why the registers of the function's entry do not give its arguments here, or NULL. */
static const char *why_no_raw_arguments(struct place_scope *scope)
{
    const struct probe_place *place = scope->place;
    struct probed_program *program = scope->point.program;
    if (place->is_inlined)
        return "an inlined copy is passed no arguments: name the parameter";
    if (program_is_go(program))
        return "Go does not follow the C calling convention: name a register";
    if (is_clone(scope))
        return reason_changed;
    return NULL;
}

struct error *raw_argument(struct place_scope *scope, unsigned index, struct variable **variable)
{
    const struct probe_place *place = scope->place;
    struct variable *raw =
        abi_raw_argument(&scope->arena, scope->point.program->binary.machine, index);
    if (!raw)
        return error_no_memory();
    const struct program_symbol *symbol = program_function_at(scope->point.program, place->address);
    const char *reason = why_no_raw_arguments(scope);
    bool is_first = place->function ? place->address == place->function->entry
                                    : symbol && symbol->address == place->address;
    struct operation_list unused = {0};
    if (!reason && !is_first &&
        (raw->pieces->kind != PIECE_VALUE || !push_entry_stack(&scope->point, &unused)))
        reason = "it is known only at the function's entry";
    if (reason) {
        raw = variable_missing(&scope->arena, raw->name, raw->type, reason);
    } else if (!is_first) {
        struct operation saved = {OP_ENTRY_REGISTER, .value = raw->pieces->operations.items->value};
        raw = variable_create(&scope->arena, raw->name, raw->type, PIECE_VALUE,
                              (struct operations){&saved, 1});
    }
    if (!raw)
        return error_no_memory();
    raw->at_entry = scope->is_return;
    *variable = raw;
    return NULL;
}
