#include "kernel/bpf/assembler.h"

#include <stdarg.h>

#define UNPLACED UINT32_MAX

void assembler_deinit(struct assembler *code)
{
    free(code->instructions.items);
    free(code->labels.items);
    free(code->notes.items);
    free(code->calls.items);
    arena_deinit(&code->texts);
    *code = (struct assembler){0};
}

static bool is_storing(const struct assembler *code)
{
    return !code->is_sizing && code->size < ASSEMBLER_SIZE_MAX;
}

static void emit(struct assembler *code, int opcode, int target, int source, int32_t offset,
                 int32_t value)
{
    struct bpf_insn instruction = {(uint8_t)opcode, (uint8_t)target & 15, (uint8_t)source & 15,
                                   (int16_t)offset, value};
    if (instruction.off != offset ||
        (is_storing(code) && !ARRAY_PUSH(&code->instructions, instruction)))
        code->failed = true;
    code->size++;
}

jump_label label_create(struct assembler *code)
{
    if (is_storing(code) && !ARRAY_PUSH(&code->labels, UNPLACED))
        code->failed = true;
    return code->label_count++;
}

void label_place(struct assembler *code, jump_label label)
{
    if (label < code->labels.count)
        code->labels.items[label] = (uint32_t)code->size;
}

void emit_note(struct assembler *code, const char *format, ...)
{
    if (!is_storing(code))
        return;
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    struct code_annotation note = {(uint32_t)code->size, arena_copy_text(&code->texts, text)};
    if (!note.text || !ARRAY_PUSH(&code->notes, note))
        code->failed = true;
}

void emit_set(struct assembler *code, int target, uint64_t value)
{
    if ((int64_t)value == (int32_t)value) {
        emit_compute(code, BPF_MOV, target, (int32_t)value);
        return;
    }
    emit(code, BPF_LD | BPF_DW, target, 0, 0, (int32_t)value);
    emit(code, 0, 0, 0, 0, (int32_t)(value >> 32));
}

void emit_move(struct assembler *code, int target, int source)
{
    if (target != source)
        emit_combine(code, BPF_MOV, target, source);
}

void emit_compute(struct assembler *code, int operation, int target, int32_t operand)
{
    emit(code, BPF_ALU64 | operation | BPF_K, target, 0, 0, operation == BPF_NEG ? 0 : operand);
}

void emit_combine(struct assembler *code, int operation, int target, int source)
{
    emit(code, BPF_ALU64 | operation | BPF_X, target, source, 0, 0);
}

void emit_address(struct assembler *code, int target, int base, int32_t offset)
{
    emit_move(code, target, base);
    if (offset)
        emit_compute(code, BPF_ADD, target, offset);
}

void emit_extract(struct assembler *code, int target, unsigned first, unsigned width,
                  bool is_signed)
{
    if (first + width < 64)
        emit_compute(code, BPF_LSH, target, (int32_t)(64 - first - width));
    if (width < 64)
        emit_compute(code, is_signed ? BPF_ARSH : BPF_RSH, target, (int32_t)(64 - width));
}

static int size_code(unsigned size)
{
    return size == 1 ? BPF_B : size == 2 ? BPF_H : size == 4 ? BPF_W : BPF_DW;
}

void emit_load(struct assembler *code, unsigned size, int target, int base, int32_t offset)
{
    emit(code, BPF_LDX | BPF_MEM | size_code(size), target, base, offset, 0);
}

void emit_store(struct assembler *code, unsigned size, int base, int32_t offset, int source)
{
    emit(code, BPF_STX | BPF_MEM | size_code(size), base, source, offset, 0);
}

void emit_store_value(struct assembler *code, unsigned size, int base, int32_t offset,
                      int32_t value)
{
    emit(code, BPF_ST | BPF_MEM | size_code(size), base, 0, offset, value);
}

/* Until the program is finished, a jump's offset is the number of its label. */
static int32_t label_operand(const struct assembler *code, jump_label label)
{
    return is_storing(code) ? (int32_t)label : 0;
}

void emit_jump(struct assembler *code, jump_label label)
{
    emit(code, BPF_JMP | BPF_JA, 0, 0, label_operand(code, label), 0);
}

void emit_jump_if(struct assembler *code, int condition, int left, int32_t value, jump_label label)
{
    emit(code, BPF_JMP | condition | BPF_K, left, 0, label_operand(code, label), value);
}

void emit_jump_if_registers(struct assembler *code, int condition, int left, int right,
                            jump_label label)
{
    emit(code, BPF_JMP | condition | BPF_X, left, right, label_operand(code, label), 0);
}

void emit_helper(struct assembler *code, enum bpf_func_id helper)
{
    emit(code, BPF_JMP | BPF_CALL, 0, 0, 0, (int32_t)helper);
}

void emit_call(struct assembler *code, const char *routine)
{
    if (is_storing(code) &&
        !ARRAY_PUSH(&code->calls, (struct code_annotation){(uint32_t)code->size, routine}))
        code->failed = true;
    emit(code, BPF_JMP | BPF_CALL, 0, BPF_PSEUDO_CALL, 0, 0);
}

void emit_return(struct assembler *code, int32_t value)
{
    emit_compute(code, BPF_MOV, R0, value);
    emit(code, BPF_JMP | BPF_EXIT, 0, 0, 0, 0);
}

static bool is_jump(const struct bpf_insn *instruction)
{
    return BPF_CLASS(instruction->code) == BPF_JMP && BPF_OP(instruction->code) != BPF_CALL &&
           BPF_OP(instruction->code) != BPF_EXIT;
}

/* False if a path leads out of the program. `pending` has room for an entry an instruction. */
static bool mark_reachable(const struct assembler *code, bool *reached, uint32_t *pending)
{
    size_t count = 0;
    for (pending[count++] = 0; count;) {
        for (uint32_t at = pending[--count];; at++) {
            if (at >= code->size)
                return false;
            if (reached[at])
                break;
            reached[at] = true;
            const struct bpf_insn *instruction = &code->instructions.items[at];
            if (is_jump(instruction))
                pending[count++] = code->labels.items[instruction->off];
            if (instruction->code == (BPF_JMP | BPF_JA) ||
                instruction->code == (BPF_JMP | BPF_EXIT))
                break;
        }
    }
    return true;
}

static size_t move_annotations(struct code_annotation *items, size_t count, const bool *kept,
                               const uint32_t *positions)
{
    size_t left = 0;
    for (size_t i = 0; i < count; i++)
        if (kept[items[i].position])
            items[left++] = (struct code_annotation){positions[items[i].position], items[i].text};
    return left;
}

/* Numbers the instructions that stay, which a jump to the very next of them does not. */
static void number_instructions(const struct assembler *code, bool *kept, uint32_t *positions)
{
    for (size_t at = code->size, next = at; at--;) {
        const struct bpf_insn *instruction = &code->instructions.items[at];
        if (kept[at] && is_jump(instruction)) {
            uint32_t target = code->labels.items[instruction->off];
            kept[at] = target <= at || target > next;
        }
        next = kept[at] ? at : next;
    }
    for (uint32_t at = 0, count = 0; at <= code->size; at++) {
        positions[at] = count;
        count += kept[at];
    }
}

struct error *assembler_finish(struct assembler *code)
{
    if (code->size > ASSEMBLER_SIZE_MAX)
        return error_usage("it takes %zu BPF instructions, and the limit is %d", code->size,
                           ASSEMBLER_SIZE_MAX);
    AUTO_FREE bool *kept = calloc(code->size + 1, sizeof *kept);
    AUTO_FREE uint32_t *positions = calloc(code->size + 1, sizeof *positions);
    if (!kept || !positions)
        return error_no_memory();
    if (code->failed || code->is_sizing || !mark_reachable(code, kept, positions))
        return error_failed("cannot assemble a kernel program");
    number_instructions(code, kept, positions);
    for (size_t at = 0; at < code->size; at++) {
        struct bpf_insn instruction = code->instructions.items[at];
        if (!kept[at])
            continue;
        if (is_jump(&instruction))
            instruction.off =
                (int16_t)(positions[code->labels.items[instruction.off]] - positions[at] - 1);
        code->instructions.items[positions[at]] = instruction;
    }
    code->notes.count = move_annotations(code->notes.items, code->notes.count, kept, positions);
    code->calls.count = move_annotations(code->calls.items, code->calls.count, kept, positions);
    code->size = code->instructions.count = positions[code->size];
    return NULL;
}
