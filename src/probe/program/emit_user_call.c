/*
 * Calls a user's function. Its arguments are gathered in the workspace, after the payload, so they
 * take nothing from the 512 bytes of stack that all frames share, and the event keeps its own copy.
 *
 * The function runs before a ring is taken and gets no pointer to our frame. It is a part of our
 * program, so the tail call in emit_program.c keeps its frames on the thread's stack too.
 */
#include "probe/program/emitter.h"

static void emit_number(struct assembler *code, const struct user_argument *argument, int32_t from)
{
    const struct shape *shape = argument->shape;
    emit_load(code, 8, R1, WORKSPACE, from);
    emit_extract(code, R1, shape->bit_offset % 8, shape->bit_size, shape->kind == SHAPE_SIGNED);
    if (argument->passing == PASS_TRUTH) {
        jump_label zero = label_create(code);
        emit_jump_if(code, BPF_JEQ, R1, 0, zero);
        emit_set(code, R1, 1);
        label_place(code, zero);
    }
    emit_extract(code, R1, 0, argument->size * 8, argument->is_signed);
}

static void emit_argument(struct point_emitter *emitter, const struct user_argument *argument,
                          int32_t area)
{
    struct assembler *code = emitter->code;
    const struct payload_layout *layout = emitter->site->layout;
    const struct shape *shape = argument->shape;
    int32_t from =
        IN_WORKSPACE(payload) + (int32_t)(layout->offsets[shape->slot] + shape->bit_offset / 8);
    int32_t to = area + (int32_t)argument->offset;
    if (argument->passing == PASS_NOTHING)
        return;
    if (!argument_is_copied(argument)) {
        emit_number(code, argument, from);
        emit_store(code, argument->offset < CALL_COPIES ? 8 : argument->size, WORKSPACE, to, R1);
        return;
    }
    bool is_text = argument->passing == PASS_TEXT;
    emit_address(code, R1, WORKSPACE, to);
    emit_set(code, R2, is_text ? MIN(argument->size, shape->bit_size / 8 + 1) : argument->size);
    emit_address(code, R3, WORKSPACE, from);
    emit_helper(code, is_text ? BPF_FUNC_probe_read_kernel_str : BPF_FUNC_probe_read_kernel);
}

static bool is_ever_known(const struct site *site, const struct user_argument *argument)
{
    struct shape wanted = *argument->shape;
    if (argument->passing == PASS_BYTES)
        wanted.bit_size = argument->size * 8;
    return site->fetches[wanted.slot].operations.count && !site_lacks(site, &wanted);
}

/* `missing` grows in the workspace. In a register, the verifier would try each set of its bits. */
static void emit_arguments(struct point_emitter *emitter, int32_t area)
{
    struct assembler *code = emitter->code;
    const struct payload_layout *layout = emitter->site->layout;
    for (uint32_t offset = 0; offset < layout->call->size; offset += 8)
        emit_store_value(code, 8, WORKSPACE, area + (int32_t)offset, 0);
    for (size_t i = 0; i < layout->call->count; i++) {
        const struct user_argument *argument = &layout->call->arguments[i];
        jump_label missing = label_create(code), done = label_create(code);
        if (is_ever_known(emitter->site->site, argument)) {
            emit_load(code, 1, R1, WORKSPACE, IN_WORKSPACE(payload) + argument->shape->slot);
            emit_jump_if(code, BPF_JGE, R1, VALUE_ABSENT, missing);
            emit_argument(emitter, argument, area);
            emit_jump(code, done);
        }
        label_place(code, missing);
        emit_load(code, 4, R1, WORKSPACE, area + CALL_MISSING);
        emit_compute(code, BPF_OR, R1,
                     layout->probe->function->is_perf_form ? 1 : (int32_t)(1U << i));
        emit_store(code, 4, WORKSPACE, area + CALL_MISSING, R1);
        label_place(code, done);
    }
}

void emit_user_call(struct point_emitter *emitter, jump_label rejected)
{
    struct assembler *code = emitter->code;
    const struct payload_layout *layout = emitter->site->layout;
    const struct user_function *function = layout->probe->function;
    if (!function)
        return;
    int32_t area = IN_WORKSPACE(payload) + (int32_t)layout->size;
    emit_note(code, "call %s", function->name);
    emit_arguments(emitter, area);
    emit_move(code, R1, CONTEXT);
    emit_load(code, 4, R2, WORKSPACE, area + CALL_MISSING);
    for (int i = 0; i < USER_PARAMETERS_MAX; i++) {
        const struct user_argument *argument = &layout->call->arguments[i];
        if (function->struct_size && i == 0)
            emit_address(code, R3, WORKSPACE, area + CALL_COPIES);
        else if (function->struct_size || argument->passing == PASS_NOTHING)
            emit_set(code, R3 + i, 0);
        else if (argument_is_copied(argument))
            emit_address(code, R3 + i, WORKSPACE, area + (int32_t)argument->offset);
        else
            emit_load(code, 8, R3 + i, WORKSPACE, area + (int32_t)argument->offset);
    }
    emit_call(code, function->routine);
    /* The rest of the register is not part of a narrower result. */
    if (function->result_size < 8)
        emit_compute(code, BPF_LSH, R0, 64 - 8 * (int32_t)function->result_size);
    emit_jump_if(code, BPF_JEQ, R0, 0, rejected);
}
