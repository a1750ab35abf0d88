/* From a spec to a plan, for a binary with DWARF or with symbols alone. */
#include "base/clock.h"
#include "base/io.h"
#include "base/stop.h"
#include "probe/dwarf/folded.h"
#include "probe/dwarf/variables.h"

static bool names_registers(const struct expression *expression)
{
    return expression &&
           (expression->kind == EXPRESSION_REGISTER ||
            (expression->kind == EXPRESSION_NAME && !strncmp(expression->name, "$arg", 4) &&
             expression->name[4] != 's') ||
            names_registers(expression->operand) || names_registers(expression->index));
}

/* Registers hold the arguments only at the very first instruction. */
static bool needs_first_instruction(const struct probe_plan *plan)
{
    bool needs = plan->spec->is_return;
    for (size_t i = 0; i < plan->spec->expression_count; i++)
        needs |= names_registers(plan->spec->expressions[i]);
    for (size_t i = 0; i < plan->filter_name_count; i++)
        needs |= strchr(plan->filter_names[i], '%') || strstr(plan->filter_names[i], "$arg");
    return needs;
}

static uint64_t offset_of(const struct probed_program *program, uint64_t address)
{
    const struct segment *segment = elf_segment_at(&program->binary.elf.layout, address);
    return segment ? segment->offset + (address - segment->address) : 0;
}

static struct error *note_doubts_of_entry(struct probe_plan *plan, const struct place_scope *scope)
{
    const struct probe_place *place = scope->place;
    const struct dwarf_function *function = place->function;
    if (!function && program_is_go(scope->point.program))
        return probe_plan_note(
            plan, "%s has no debug information, so a call that grows its Go stack is seen twice",
            plan->spec->place);
    if (!function || !place->scope_count)
        return NULL;
    if (place->is_inlined ? scope->point.may_repeat
                          : function->may_loop_to_entry && place->address == function->entry)
        TRY(probe_plan_note(plan,
                            "%s seems to start with a loop, so its probe may fire on each turn",
                            place->name));
    return NULL;
}

/* Pushes nothing where the return address cannot be found. */
static void push_return_address(const struct code_point *point, bool is_first,
                                struct operation_list *list)
{
    enum {
        LINK_REGISTER = 30,
        ADDRESS_BITS = 48, /* a signature lies above them */
    };
    enum machine machine = point->program->binary.machine;
    if (!is_first && !push_entry_stack(point, list)) {
        list->count = 0;
    } else if (machine == MACHINE_X86_64) {
        if (is_first)
            EMIT(list, OP_REGISTER, .value = stack_register(machine));
        EMIT(list, OP_LOAD, 8);
    } else {
        list->count = list->depth = 0;
        EMIT(list, is_first ? OP_REGISTER : OP_ENTRY_REGISTER, .value = LINK_REGISTER);
        EMIT(list, OP_ZERO_EXTEND, ADDRESS_BITS);
    }
}

static struct error *add_place(struct probe_plan *plan, struct probed_program *program,
                               struct probe_place *place)
{
    const struct dwarf_function *function = place->function;
    if (program_is_go(program) || !needs_first_instruction(plan))
        place_skip_prologue(program, place);
    CLEANUP(place_scope_deinit) struct place_scope scope = {0};
    TRY(place_scope_init(&scope, program, place, plan->spec->is_return));
    const struct program_symbol *symbol = program_function_at(program, place->address);
    struct operation_list entry_stack = {0};
    push_entry_stack(&scope.point, &entry_stack);
    struct operation_list return_address = {0};
    if (place->callers.count)
        push_return_address(&scope.point,
                            function ? place->address == function->entry
                                     : symbol && place->address == symbol->address,
                            &return_address);
    if (!return_address.count && place->callers.count && !place->callers.is_exclusion)
        return NULL;
    if (!return_address.count)
        place->callers.count = 0;
    place->callers.return_address = operation_list_view(&return_address);
    struct site site = {
        .callers = place->callers,
        .address = place->address,
        .offset = offset_of(program, place->address),
        .symbol = symbol ? symbol->name : NULL,
        .symbol_offset = symbol ? place->address - symbol->address : 0,
        .file = place->file,
        .line = place->line,
        .is_inlined = place->is_inlined,
        .entry_offset = function ? offset_of(program, function->entry) : 0,
        .entry_stack = operation_list_view(&entry_stack),
    };
    if (place->is_entry)
        TRY(note_doubts_of_entry(plan, &scope));
    const char *name =
        program_format(program, "probe:%s%s", place->name, plan->spec->is_return ? ":return" : "");
    return probe_plan_add_site(plan, name, &site, &scope.scope);
}

static struct error *check_returns(struct probe_plan *plan, const struct probed_program *program,
                                   const struct probe_places *places)
{
    const struct probe_spec *spec = plan->spec;
    if (program_is_go(program))
        return error_usage("cannot probe %s: %s is a Go program, whose stacks move, and return "
                           "probes can crash it\nprobe the line of the return statement instead",
                           spec->place, program->binary.path);
    size_t inlined = 0;
    for (size_t i = 0; i < places->list.count; i++)
        inlined += places->list.items[i].is_inlined;
    if (inlined == places->list.count)
        return error_usage("cannot probe %s: it is inlined everywhere, so it has no return\n"
                           "probe the line of its return statement instead",
                           spec->place);
    if (!inlined)
        return NULL;
    return probe_plan_note(plan, "%s misses %zu inlined cop%s, which ha%s no return", spec->place,
                           inlined, inlined == 1 ? "y" : "ies", inlined == 1 ? "s" : "ve");
}

/* Another kernel's addresses would put probes within this one's instructions. */
static struct error *check_kernel(const struct probed_program *program)
{
    AUTO_BUFFER struct buffer notes = {0};
    struct build_id running;
    if (!read_file(&notes, "/sys/kernel/notes") &&
        build_id_from_notes(notes.data, notes.size, 4, &running) &&
        build_id_equal(&running, &program->binary.elf.layout.build_id))
        return NULL;
    return error_usage("%s is not the running kernel: their build IDs differ\n"
                       "install the -dbg or -debuginfo package for the release that uname -r shows",
                       program->binary.path);
}

struct error *resolve_in_program(struct probe_plan *plan, struct probed_program *program)
{
    const struct probe_spec *spec = plan->spec;
    CLEANUP(places_deinit) struct probe_places places = {0};
    TRY(probe_plan_set_binary(plan, &program->binary));
    TRY(find_places(program, spec, &places));
    TRY(places_tell_callers_apart(program, spec, &places));
    if (places.doubtful_name)
        TRY(probe_plan_note(
            plan,
            "%s has the same code as another function, and one copy serves both\n"
            "a call that cannot be told apart is shown under all the names, as in probe:%.200s",
            spec->place, places.doubtful_name));
    if (spec->is_return)
        TRY(check_returns(plan, program, &places));
    if (program->dwarf_problem)
        TRY(probe_plan_note(plan, "%s: inlined calls may be missed, since the debug information %s",
                            spec->place, program->dwarf_problem));
    if (places.note)
        TRY(probe_plan_note(plan, "%s: %s", spec->place, places.note));
    for (size_t i = 0; i < places.list.count && !stop_is_overdue(); i++)
        if (!spec->is_return || !places.list.items[i].is_inlined)
            TRY(add_place(plan, program, &places.list.items[i]));
    return program->out_of_memory ? error_no_memory() : probe_plan_finish(plan);
}

struct error *probe_plan_resolve(struct probe_plan *plan, const struct binary_search *search)
{
    CLEANUP(program_deinit) struct probed_program program;
    AUTO_ERROR struct error *error = program_init(&program, plan->spec->binary, search);
    if (!error && plan->spec->is_kernel)
        error = check_kernel(&program);
    if (!error)
        error = resolve_in_program(plan, &program);
    /* The search may have been cut short, so neither its places nor its failure can be trusted. */
    if (stop_requested_at() != TIME_NEVER)
        return error_failed("stopped by a signal while reading %s", plan->spec->binary);
    return TAKE(error);
}
