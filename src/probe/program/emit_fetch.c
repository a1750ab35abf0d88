/* Operations as BPF. The top of their stack is in R0, and the rest is in the frame. */
#include "probe/program/emitter.h"

struct fetch_emitter {
    struct point_emitter *emitter;
    struct assembler *code;
    uint32_t slot;
    int32_t place; /* of the slot in the workspace */
    int depth;
    jump_label null, unreadable, unknown, done;
};

/* Of the item that has `index` others under it. Index -1 is for a word that is being read. */
static int32_t frame_place(const struct fetch_emitter *fetching, int index)
{
    return frame_record_place(fetching->emitter->set) - 8 * (index + 2);
}

void emit_register(struct point_emitter *emitter, int target, unsigned number)
{
    static const uint8_t x86_places[] = {10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0};
    unsigned place = HOST_IS_X86 ? x86_places[number % COUNT_OF(x86_places)] : number;
    emit_load(emitter->code, 8, target, CONTEXT, (int32_t)place * 8);
}

/* From the address in R0. */
static void emit_read(struct fetch_emitter *fetching, int base, int32_t offset, uint32_t size)
{
    struct assembler *code = fetching->code;
    emit_address(code, R1, base, offset);
    emit_set(code, R2, size);
    emit_move(code, R3, R0);
    if (fetching->emitter->hook != HOOK_UPROBE)
        emit_call(code, "weft_read_any");
    else if (fetching->emitter->set->can_sleep)
        emit_helper(code, BPF_FUNC_copy_from_user);
    else
        emit_helper(code, BPF_FUNC_probe_read_user);
    emit_jump_if(code, BPF_JNE, R0, 0, fetching->unreadable);
}

static void emit_string(struct fetch_emitter *fetching)
{
    struct assembler *code = fetching->code;
    const struct point_emitter *emitter = fetching->emitter;
    emit_address(code, R1, WORKSPACE, fetching->place);
    emit_set(code, R2, emitter->site->layout->event->slots[fetching->slot].size);
    emit_move(code, R3, R0);
    emit_call(code, emitter->hook != HOOK_UPROBE ? "weft_string_any"
                    : emitter->set->can_sleep    ? "weft_string_paging"
                                                 : "weft_string_user");
    emit_store(code, 1, WORKSPACE, IN_WORKSPACE(payload) + (int32_t)fetching->slot, R0);
}

static void emit_store_bytes(struct assembler *code, int32_t place, unsigned size)
{
    while (size) {
        unsigned part = size >= 8 ? 8 : size >= 4 ? 4 : size >= 2 ? 2 : 1;
        emit_store(code, part, WORKSPACE, place, R0);
        place += (int32_t)part;
        size -= part;
        if (size)
            emit_compute(code, BPF_RSH, R0, (int32_t)part * 8);
    }
}

static void emit_push(struct fetch_emitter *fetching, const struct operation *operation)
{
    struct assembler *code = fetching->code;
    const struct payload_layout *layout = fetching->emitter->site->layout;
    int32_t number = (int32_t)operation->value;
    if (fetching->depth)
        emit_store(code, 8, FRAME, frame_place(fetching, fetching->depth - 1), R0);
    switch (operation->code) {
    case OP_CONSTANT:
    case OP_ADDRESS:
        emit_set(code, R0, (uint64_t)operation->value);
        if (operation->code == OP_ADDRESS)
            emit_combine(code, BPF_ADD, R0, BIAS);
        break;
    case OP_REGISTER:
        emit_register(fetching->emitter, R0, (unsigned)number);
        break;
    case OP_ENTRY_REGISTER:
        emit_jump_if(code, BPF_JEQ, HELD, 0, fetching->unknown);
        emit_load(code, 8, R0, HELD, IN_CALL(payload) + 8 * number);
        break;
    case OP_VECTOR:
        emit_load(code, 1, R0, WORKSPACE, IN_WORKSPACE(vectors_state));
        emit_jump_if(code, BPF_JNE, R0, VALUE_PRESENT, fetching->unknown);
        emit_load(code, 8, R0, WORKSPACE,
                  IN_WORKSPACE(vectors) + 16 * number + (int32_t)operation->offset);
        break;
    case OP_THREAD_POINTER:
        emit_call(code, "weft_thread_pointer");
        break;
    case OP_CONTEXT:
        /* The verifier refuses a plain load of some types of argument. */
        emit_address(code, R1, FRAME, frame_place(fetching, -1));
        emit_set(code, R2, 8);
        emit_address(code, R3, CONTEXT, 8 * number);
        emit_helper(code, BPF_FUNC_probe_read_kernel);
        emit_load(code, 8, R0, FRAME, frame_place(fetching, -1));
        break;
    case OP_PICK:
        emit_load(code, 8, R0, FRAME, frame_place(fetching, fetching->depth - 1 - number));
        break;
    default:
        emit_load(code, 8, R0, WORKSPACE,
                  IN_WORKSPACE(payload) + (int32_t)layout->offsets[layout->event->slot_count]);
    }
}

/* Makes `value` positive, and leaves in `sign` all ones if it was not. */
static void emit_absolute(struct assembler *code, int value, int sign)
{
    emit_move(code, sign, value);
    emit_compute(code, BPF_ARSH, sign, 63);
    emit_combine(code, BPF_XOR, value, sign);
    emit_combine(code, BPF_SUB, value, sign);
}

static void emit_unary(struct fetch_emitter *fetching, const struct operation *operation)
{
    struct assembler *code = fetching->code;
    switch (operation->code) {
    case OP_OFFSET:
        emit_set(code, R1, (uint64_t)operation->value);
        emit_combine(code, BPF_ADD, R0, R1);
        break;
    case OP_LOAD:
        emit_store_value(code, 8, FRAME, frame_place(fetching, -1), 0);
        emit_read(fetching, FRAME, frame_place(fetching, -1), operation->size);
        emit_load(code, 8, R0, FRAME, frame_place(fetching, -1));
        break;
    case OP_NOT_NULL:
        emit_jump_if(code, BPF_JEQ, R0, 0, fetching->null);
        break;
    case OP_NEGATE:
        emit_compute(code, BPF_NEG, R0, 0);
        break;
    case OP_NOT:
        emit_compute(code, BPF_XOR, R0, -1);
        break;
    case OP_ABSOLUTE:
        emit_absolute(code, R0, R1);
        break;
    case OP_SWAP:
        emit_load(code, 8, R1, FRAME, frame_place(fetching, fetching->depth - 2));
        emit_store(code, 8, FRAME, frame_place(fetching, fetching->depth - 2), R0);
        emit_move(code, R0, R1);
        break;
    default:
        emit_extract(code, R0, 0, operation->size, operation->code == OP_SIGN_EXTEND);
    }
}

static void emit_binary(struct fetch_emitter *fetching, enum operation_code operation)
{
    static const uint8_t opcodes[] = {
        [OP_ADD] = BPF_ADD,
        [OP_SUBTRACT] = BPF_SUB,
        [OP_MULTIPLY] = BPF_MUL,
        [OP_DIVIDE] = BPF_DIV,
        [OP_MODULO] = BPF_MOD,
        [OP_AND] = BPF_AND,
        [OP_OR] = BPF_OR,
        [OP_XOR] = BPF_XOR,
        [OP_SHIFT_LEFT] = BPF_LSH,
        [OP_SHIFT_RIGHT] = BPF_RSH,
        [OP_EQUAL] = BPF_JEQ,
        [OP_SHIFT_RIGHT_SIGNED] = BPF_ARSH,
        [OP_NOT_EQUAL] = BPF_JNE,
        [OP_LESS] = BPF_JSLT,
        [OP_LESS_EQUAL] = BPF_JSLE,
        [OP_GREATER] = BPF_JSGT,
        [OP_GREATER_EQUAL] = BPF_JSGE,
    };
    struct assembler *code = fetching->code;
    bool is_comparison = operation >= OP_EQUAL;
    emit_move(code, R1, R0);
    emit_load(code, 8, is_comparison ? R2 : R0, FRAME, frame_place(fetching, fetching->depth - 2));
    if (is_comparison) {
        jump_label holds = label_create(code);
        emit_set(code, R0, 1);
        emit_jump_if_registers(code, opcodes[operation], R2, R1, holds);
        emit_set(code, R0, 0);
        label_place(code, holds);
        return;
    }
    if (operation == OP_DIVIDE || operation == OP_MODULO)
        emit_jump_if(code, BPF_JEQ, R1, 0, fetching->unknown);
    if (operation >= OP_SHIFT_LEFT)
        emit_compute(code, BPF_AND, R1, 63);
    /* Older kernels divide only without a sign. */
    if (operation == OP_DIVIDE) {
        emit_absolute(code, R0, R2);
        emit_absolute(code, R1, R3);
        emit_combine(code, BPF_XOR, R2, R3);
    }
    emit_combine(code, opcodes[operation], R0, R1);
    if (operation == OP_DIVIDE) {
        emit_combine(code, BPF_XOR, R0, R2);
        emit_combine(code, BPF_SUB, R0, R2);
    }
}

static void emit_pop(struct fetch_emitter *fetching, const struct operation *operation)
{
    int32_t place = fetching->place + (int32_t)operation->offset;
    if (operation->code == OP_STORE)
        emit_store_bytes(fetching->code, place, operation->size);
    else if (operation->code == OP_COPY)
        emit_read(fetching, WORKSPACE, place, operation->size);
    else if (operation->code == OP_STRING)
        emit_string(fetching);
    if (fetching->depth > 1)
        emit_load(fetching->code, 8, R0, FRAME, frame_place(fetching, fetching->depth - 2));
}

static void emit_operations(struct fetch_emitter *fetching, struct operations operations)
{
    for (size_t i = 0; i < operations.count; i++) {
        const struct operation *operation = &operations.items[i];
        int effect = operation_effect(operation);
        if (effect > 0)
            emit_push(fetching, operation);
        else if (!effect)
            emit_unary(fetching, operation);
        else if (operation->code >= OP_ADD && operation->code <= OP_GREATER_EQUAL)
            emit_binary(fetching, operation->code);
        else
            emit_pop(fetching, operation);
        fetching->depth += effect;
    }
}

void emit_value(struct point_emitter *emitter, struct operations operations, jump_label failed)
{
    struct fetch_emitter fetching = {emitter, emitter->code, .null = failed, failed, failed};
    emit_operations(&fetching, operations);
}

void emit_fetch(struct point_emitter *emitter, uint32_t slot)
{
    struct assembler *code = emitter->code;
    struct operations operations = emitter->site->site->fetches[slot].operations;
    int32_t state = IN_WORKSPACE(payload) + (int32_t)slot;
    struct fetch_emitter fetching = {
        emitter,
        code,
        slot,
        IN_WORKSPACE(payload) + (int32_t)emitter->site->layout->offsets[slot],
        .null = label_create(code),
        .unreadable = label_create(code),
        .unknown = label_create(code),
        .done = label_create(code),
    };
    if (!code->is_sizing && operations.count) {
        AUTO_BUFFER struct buffer text = {0};
        operations_describe(operations, HOST, &text);
        emit_note(code, "slot %u: %s", slot, buffer_text(&text));
    }
    for (size_t i = 0; i < operations.count && !emitter->has_vectors; i++) {
        if (operations.items[i].code == OP_VECTOR) {
            emit_move(code, R1, WORKSPACE);
            emit_call(code, "weft_vectors");
            emitter->has_vectors = true;
        }
    }
    emit_store_value(code, 1, WORKSPACE, state, operations.count ? VALUE_PRESENT : VALUE_UNKNOWN);
    emit_operations(&fetching, operations);
    const jump_label failures[] = {fetching.null, fetching.unreadable, fetching.unknown};
    for (int i = 0; i < (int)COUNT_OF(failures); i++) {
        emit_jump(code, fetching.done);
        label_place(code, failures[i]);
        emit_store_value(code, 1, WORKSPACE, state, VALUE_NULL + i);
    }
    label_place(code, fetching.done);
}
