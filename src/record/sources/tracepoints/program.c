#include "record/sources/tracepoints/program.h"

#include "kernel/bpf/filter.h"

enum {
    CONTEXT = R6,
    WORKBENCH = R7,
    PLAN = R8,
    RING = R7,
};

static bool is_dynamic(const struct ftrace_place *place)
{
    return place->storage == FTRACE_DYNAMIC || place->storage == FTRACE_RELATIVE;
}

static uint32_t dynamic_base(const struct ftrace_place *place)
{
    return place->storage == FTRACE_RELATIVE ? place->offset + place->size : 0;
}

bool is_of_system_calls(const struct ftrace_format *format)
{
    return !strcmp(format->system, "syscalls") || !strcmp(format->system, "raw_syscalls");
}

struct error *plan_make(const struct ftrace_format *format, struct tracepoint_plan *plan)
{
    if (format->fixed_size > RAW_SIZE_MAX)
        return error_failed("its records are larger than the kernel gives to a program");
    *plan = (struct tracepoint_plan){
        .fixed_size = (uint16_t)MAX(format->fixed_size, RAW_COMMON_SIZE),
        .has_witness = !is_of_system_calls(format),
        .spares_recorder = is_of_system_calls(format),
    };
    for (uint32_t i = 0; i < format->type.field_count; i++) {
        const struct ftrace_place *place = &format->places[i];
        if (!is_dynamic(place))
            continue;
        if (plan->dynamic_count == PLAN_DYNAMIC_MAX)
            return error_failed("it has over %u fields of varying length", PLAN_DYNAMIC_MAX);
        plan->dynamic[plan->dynamic_count].offset = (uint16_t)place->offset;
        plan->dynamic[plan->dynamic_count++].base = (uint16_t)dynamic_base(place);
    }
    return NULL;
}

/* `element` is room for the place of a sequence's first one. */
static struct field_place place_inline(const struct field *field, const struct ftrace_place *from,
                                       struct field_place *element)
{
    struct field_place place = {true, WORKBENCH, (int32_t)from->offset, from->size};
    if (field->kind == KIND_SEQUENCE) {
        *element = (struct field_place){true, WORKBENCH, .size = from->element_size};
        place.size = from->element_size;
        place.count = from->size / from->element_size;
        place.members = element;
    }
    /* The filter would take an enum for signed, and extend it so. */
    if (field->kind == KIND_ENUM && !from->is_signed)
        place.is_unsigned = true;
    return place;
}

static struct field_place emit_string(struct assembler *code, const struct ftrace_place *from,
                                      uint32_t slot, jump_label undecided)
{
    int32_t offset =
        (int32_t)(offsetof(struct filter_workbench, strings) + slot * WORKBENCH_STRING_SIZE);
    emit_move(code, R1, CONTEXT);
    emit_address(code, R2, WORKBENCH, offset);
    emit_load(code, 4, R3, WORKBENCH, (int32_t)from->offset);
    emit_set(code, R4, dynamic_base(from));
    emit_call(code, "weft_fetch_string");
    emit_jump_if(code, BPF_JEQ, R0, 0, undecided);
    return (struct field_place){true, WORKBENCH, offset, WORKBENCH_STRING_SIZE};
}

static struct error *emit_test(struct assembler *code, const struct tracepoint *tracepoint,
                               jump_label rejected)
{
    const struct ftrace_format *format = tracepoint->format;
    uint32_t count = format->type.field_count;
    AUTO_FREE struct field_place *places = calloc(2 * (size_t)count + 1, sizeof *places);
    if (!places)
        return error_no_memory();
    jump_label passed = label_create(code);
    /* Any other program may interrupt one of these, and would overwrite the CPU's workbench. Their
     * fields are aligned numbers, which the kernel lets a program read where they are. */
    bool reads_in_place = strcmp(format->system, "syscalls") == 0;
    if (!reads_in_place) {
        emit_move(code, R1, CONTEXT);
        emit_set(code, R2, format->fixed_size);
        emit_call(code, "weft_fetch");
        emit_jump_if(code, BPF_JEQ, R0, 0, passed);
    }
    emit_move(code, WORKBENCH, reads_in_place ? CONTEXT : R0);
    for (uint32_t i = 0, strings = 0; i < count; i++) {
        const struct ftrace_place *from = &format->places[i];
        const struct field *field = &format->type.fields[i];
        if (from->rendering != FTRACE_RAW ||
            !filter_uses_field(tracepoint->filter, &format->type, i))
            continue;
        if (from->storage == FTRACE_INLINE)
            places[i] = place_inline(field, from, &places[count + i]);
        else if (!reads_in_place && is_dynamic(from) && field->kind == KIND_STRING &&
                 strings < WORKBENCH_STRINGS)
            places[i] = emit_string(code, from, strings++, passed);
    }
    emit_filter(code, tracepoint->filter, &format->type, places, rejected);
    label_place(code, passed);
    return NULL;
}

struct error *program_load(const struct routines *routines, const struct tracepoint *tracepoint,
                           uint32_t index, int *fd)
{
    CLEANUP(assembler_deinit) struct assembler code = {0};
    jump_label done = label_create(&code);
    emit_move(&code, CONTEXT, R1);
    emit_set(&code, R1, index);
    emit_call(&code, "weft_admit");
    emit_jump_if(&code, BPF_JEQ, R0, 0, done);
    emit_move(&code, PLAN, R0);
    TRY(emit_test(&code, tracepoint, done));

    emit_move(&code, R1, CONTEXT);
    emit_move(&code, R2, PLAN);
    emit_set(&code, R3, index);
    emit_call(&code, "weft_copy");
    emit_jump_if(&code, BPF_JEQ, R0, 0, done);
    emit_move(&code, RING, R0);
    if (tracepoint->wants_stack) {
        emit_move(&code, R1, RING);
        emit_move(&code, R2, CONTEXT);
        emit_call(&code, "weft_add_stack");
    }
    emit_move(&code, R1, RING);
    emit_call(&code, "weft_commit");
    label_place(&code, done);
    emit_return(&code, PASS_ON);
    TRY(assembler_finish(&code));
    return routines_load_program(
        routines, &code, &(struct program_kind){"weft_filtered", BPF_PROG_TYPE_TRACEPOINT}, fd);
}
