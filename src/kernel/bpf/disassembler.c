/* The notation is the kernel's own, as bpftool prints it. */
#include <inttypes.h>

#include "kernel/bpf/assembler.h"

static const char *helper_name(int32_t number)
{
#define HELPER_NAME(name) [BPF_FUNC_##name] = #name
    static const char *const names[] = {__BPF_FUNC_MAPPER(HELPER_NAME)};
    return (size_t)number < COUNT_OF(names) ? names[number] : "unknown";
}

static void put_operand(const struct bpf_insn *instruction, struct buffer *text)
{
    if (BPF_SRC(instruction->code) == BPF_X)
        buffer_printf(text, "r%d", instruction->src_reg);
    else
        buffer_printf(text, "%d", instruction->imm);
}

static void put_memory(const struct bpf_insn *instruction, int base, struct buffer *text)
{
    static const int bits[] = {[BPF_W >> 3] = 32, [BPF_H >> 3] = 16, [BPF_B >> 3] = 8, 64};
    buffer_printf(text, "*(u%d *)(r%d %c %d)", bits[BPF_SIZE(instruction->code) >> 3], base,
                  instruction->off < 0 ? '-' : '+', abs(instruction->off));
}

static void put_arithmetic(const struct bpf_insn *instruction, struct buffer *text)
{
    static const char *const operators[16] = {"+",  "-", "*", "/", "|", "&",  "<<",
                                              ">>", "",  "%", "^", "",  "s>>"};
    if (BPF_OP(instruction->code) == BPF_NEG) {
        buffer_printf(text, "r%d = -r%d", instruction->dst_reg, instruction->dst_reg);
        return;
    }
    buffer_printf(text, "r%d %s= ", instruction->dst_reg, operators[instruction->code >> 4]);
    put_operand(instruction, text);
}

static void put_jump(const struct bpf_insn *instruction, size_t at, struct buffer *text)
{
    static const char *const conditions[16] = {"",    "==", ">", ">=", "&",  "!=", "s>",
                                               "s>=", "",   "",  "<",  "<=", "s<", "s<="};
    if (BPF_OP(instruction->code) != BPF_JA) {
        buffer_printf(text, "if r%d %s ", instruction->dst_reg, conditions[instruction->code >> 4]);
        put_operand(instruction, text);
        buffer_append_text(text, " ");
    }
    buffer_printf(text, "goto %" PRId64, (int64_t)at + 1 + instruction->off);
}

static void put_instruction(const struct bpf_insn *instruction, size_t at, struct buffer *text)
{
    switch (BPF_CLASS(instruction->code)) {
    case BPF_LD:
        buffer_printf(text, "r%d = %#" PRIx64, instruction->dst_reg,
                      (uint64_t)instruction[1].imm << 32 | (uint32_t)instruction->imm);
        break;
    case BPF_LDX:
        buffer_printf(text, "r%d = ", instruction->dst_reg);
        put_memory(instruction, instruction->src_reg, text);
        break;
    case BPF_ST:
        put_memory(instruction, instruction->dst_reg, text);
        buffer_printf(text, " = %d", instruction->imm);
        break;
    case BPF_STX:
        put_memory(instruction, instruction->dst_reg, text);
        buffer_printf(text, " = r%d", instruction->src_reg);
        break;
    case BPF_ALU64:
        put_arithmetic(instruction, text);
        break;
    default:
        if (BPF_OP(instruction->code) == BPF_EXIT)
            buffer_append_text(text, "exit");
        else if (BPF_OP(instruction->code) == BPF_CALL)
            buffer_printf(text, "call bpf_%s", helper_name(instruction->imm));
        else
            put_jump(instruction, at, text);
    }
}

void disassemble(const struct assembler *code, const char *indent, struct buffer *text)
{
    size_t note = 0;
    size_t call = 0;
    for (size_t at = 0; at < code->instructions.count; at++) {
        const struct bpf_insn *instruction = &code->instructions.items[at];
        for (; note < code->notes.count && code->notes.items[note].position <= at; note++)
            buffer_printf(text, "%s; %s\n", indent, code->notes.items[note].text);
        buffer_printf(text, "%s%5zu: ", indent, at);
        if (call < code->calls.count && code->calls.items[call].position == at)
            buffer_printf(text, "call %s", code->calls.items[call++].text);
        else
            put_instruction(instruction, at, text);
        buffer_append_text(text, "\n");
        at += BPF_CLASS(instruction->code) == BPF_LD;
    }
}
