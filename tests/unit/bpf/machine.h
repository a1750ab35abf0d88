/* Runs emitted programs in user space, so that they can be tested without privileges. */
#pragma once

#include "kernel/bpf/assembler.h"

/* Is given the helper's number, or the routine's name; and R1 to R5. */
typedef uint64_t machine_call(int helper, const char *routine, const uint64_t *arguments);

static inline uint64_t machine_compute(int operation, uint64_t left, uint64_t right)
{
    switch (operation) {
    case BPF_ADD:
        return left + right;
    case BPF_SUB:
        return left - right;
    case BPF_MUL:
        return left * right;
    case BPF_DIV:
        return left / right;
    case BPF_MOD:
        return left % right;
    case BPF_OR:
        return left | right;
    case BPF_AND:
        return left & right;
    case BPF_XOR:
        return left ^ right;
    case BPF_LSH:
        return left << right;
    case BPF_RSH:
        return left >> right;
    case BPF_ARSH:
        return (uint64_t)((int64_t)left >> right);
    case BPF_NEG:
        return -left;
    default:
        return right;
    }
}

static inline bool machine_jumps(int condition, uint64_t left, uint64_t right)
{
    const bool outcomes[16] = {
        [BPF_JA >> 4] = true,
        [BPF_JEQ >> 4] = left == right,
        [BPF_JNE >> 4] = left != right,
        [BPF_JSET >> 4] = left & right,
        [BPF_JGT >> 4] = left > right,
        [BPF_JGE >> 4] = left >= right,
        [BPF_JLT >> 4] =
            left<right, [BPF_JLE >> 4] = left <= right, [BPF_JSGT >> 4] = (int64_t)left>(int64_t)
                right,
        [BPF_JSGE >> 4] = (int64_t)left >= (int64_t)right,
        [BPF_JSLT >> 4] = (int64_t)left < (int64_t)right,
        [BPF_JSLE >> 4] = (int64_t)left <= (int64_t)right,
    };
    return outcomes[condition >> 4];
}

/* `registers` has R0 to R9 as they are at the start. */
static inline uint64_t machine_run(const struct assembler *code, uint64_t registers[11],
                                   machine_call *call)
{
    uint64_t frame[64];
    registers[FRAME] = (uintptr_t)(frame + COUNT_OF(frame));
    for (const struct bpf_insn *at = code->instructions.items;; at++) {
        uint64_t *target = &registers[at->dst_reg];
        uint64_t source = registers[at->src_reg];
        uint64_t operand = BPF_SRC(at->code) == BPF_X ? source : (uint64_t)at->imm;
        size_t size = (size_t[]){4, 2, 1, 8}[BPF_SIZE(at->code) >> 3];
        int class = BPF_CLASS(at->code);
        if (class == BPF_ALU64) {
            *target = machine_compute(BPF_OP(at->code), *target, operand);
        } else if (class == BPF_LD) {
            *target = (uint32_t)at->imm | (uint64_t)at[1].imm << 32;
            at++;
        } else if (class == BPF_LDX) {
            *target = 0;
            memcpy(target, (char *)source + at->off, size);
        } else if (class != BPF_JMP) {
            source = class == BPF_ST ? (uint64_t)at->imm : source;
            memcpy((char *)*target + at->off, &source, size);
        } else if (BPF_OP(at->code) == BPF_EXIT) {
            registers[FRAME] = 0;
            return registers[R0];
        } else if (BPF_OP(at->code) == BPF_CALL) {
            const char *routine = NULL;
            for (size_t i = 0; i < code->calls.count; i++)
                if (code->calls.items[i].position == at - code->instructions.items)
                    routine = code->calls.items[i].text;
            registers[R0] = call(at->imm, routine, &registers[R1]);
            memset(&registers[R1], 0xee, 5 * sizeof *registers);
        } else if (machine_jumps(BPF_OP(at->code), *target, operand)) {
            at += at->off;
        }
    }
}
