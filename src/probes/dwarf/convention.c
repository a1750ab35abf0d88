/* Arguments and results that DWARF does not place, and the calling convention does. */
#include "probes/abi.h"
#include "probes/dwarf/types.h"
#include "probes/dwarf/variables.h"

enum {
    PARAMETERS_MAX = 128
};

static const char reason_changed[] =
    "the compiler may have changed how this copy of the function is called";

struct parameters {
    size_t count;
    Dwarf_Die items[PARAMETERS_MAX];
};

static bool collect(Dwarf_Die *parent, struct parameters *parameters)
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
static bool is_complete(Dwarf_Die *function, struct parameters *own)
{
    Dwarf_Die origin = die_origin(function);
    struct parameters declared = {0};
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

/* gcc does not say that a function has another convention, but its arguments' registers tell. */
static bool contradicts(struct place_scope *scope, Dwarf_Die *parameter,
                        const struct variable *placed)
{
    const struct variable *told = locate(&scope->point, parameter);
    if (!told || told->piece_count != 1 || placed->piece_count != 1 ||
        !scope->place->function->is_optimised || !scope->place->is_entry)
        return false;
    struct operations left = told->pieces->operations, right = placed->pieces->operations;
    return left.count == 1 && left.items->code == OP_REGISTER && right.count &&
           (right.count != 1 || right.items->code != OP_REGISTER ||
            right.items->value != left.items->value);
}

struct error *argument_by_convention(struct place_scope *scope, Dwarf_Die *parameter,
                                     struct variable **variable)
{
    struct program *program = scope->point.program;
    Dwarf_Die function = scope->place->function->die;
    struct parameters parameters = {0};
    if (!function_keeps_arguments(program, scope->place->function) ||
        !collect(&function, &parameters) || !is_complete(&function, &parameters))
        return NULL;
    struct ctype *types[PARAMETERS_MAX];
    for (size_t i = 0; i < parameters.count; i++) {
        types[i] = type_of(program, &parameters.items[i]);
        /* Without a prototype, a float is passed as a double. */
        if (types[i]->kind == CTYPE_FLOAT && die_is_c(&function) &&
            !die_flag(&function, DW_AT_prototyped))
            return NULL;
    }
    struct signature signature = {type_of(program, &function), types, parameters.count};
    struct variable *placed =
        arena_allocate(&scope->arena, (parameters.count + 1) * sizeof *placed);
    if (!placed)
        return error_no_memory();
    TRY(abi_place(&scope->arena, program->binary.machine, &signature, placed,
                  &placed[parameters.count]));
    for (size_t i = 0; i < parameters.count; i++)
        if (contradicts(scope, &parameters.items[i], &placed[i]))
            return NULL;
    for (size_t i = 0; i < parameters.count; i++)
        if (parameters.items[i].addr == parameter->addr)
            *variable = &placed[i];
    return NULL;
}

/* A compiler drops a result only if no caller uses it, so one caller that does is proof enough. */
static bool has_usual_result(struct program *program, const struct function *function,
                             const struct ctype *type)
{
    Dwarf_Die die = function->die, unit;
    return function_keeps_result(program, function) ||
           (ctype_is_word(type) && dwarf_diecu(&die, &unit, NULL, NULL) &&
            code_has_call_that_reads_result(program, &unit, function->entry));
}

static bool is_clone(struct place_scope *scope)
{
    const struct symbol *symbol = program_function_at(scope->point.program, scope->place->address);
    return symbol && symbol_is_clone(symbol);
}

struct error *result_by_convention(struct place_scope *scope, struct variable **variable)
{
    struct program *program = scope->point.program;
    const struct function *function = scope->place->function;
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
    *variable =
        variable_missing(&scope->arena, "$retval", signature.result,
                         "no caller is known to use it, so the compiler may have dropped it");
    if (!*variable)
        return error_no_memory();
    if (!has_usual_result(program, function, signature.result))
        return NULL;
    return abi_place(&scope->arena, program->binary.machine, &signature, NULL, *variable);
}

/* Why the registers of the function's entry do not give its arguments here, or NULL. */
static const char *why_no_raw_arguments(struct place_scope *scope)
{
    const struct place *place = scope->place;
    struct program *program = scope->point.program;
    if (place->is_inlined)
        return "an inlined copy is passed no arguments: name the parameter";
    if (elf_has(&program->binary.elf, SECTION_GO_BUILD_INFO))
        return "Go does not follow the C calling convention: name a register";
    if (is_clone(scope))
        return reason_changed;
    return NULL;
}

struct error *raw_argument(struct place_scope *scope, unsigned index, struct variable **variable)
{
    const struct place *place = scope->place;
    struct variable *raw =
        abi_raw_argument(&scope->arena, scope->point.program->binary.machine, index);
    if (!raw)
        return error_no_memory();
    const struct symbol *symbol = program_function_at(scope->point.program, place->address);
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
