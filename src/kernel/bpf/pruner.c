/*
 * Most of a compiled program is options that are off: the capture of stacks alone is 2,000
 * instructions behind `if (wants_stack)`. The verifier drops such code too, but only after several
 * passes over all of it, and before Linux 6.8 it also checks each global function in it.
 *
 * So a branch that tests a constant for equality is decided here, and whatever can then not be
 * reached is removed. Values are followed only through straight code, which is where the compiler
 * puts such a test. Any other branch is left to the verifier.
 */
#include "kernel/bpf/pruner.h"

#include <string.h>

#include "base/macros.h"

#define WIDE_LOAD (BPF_LD | BPF_IMM | BPF_DW)
#define GOTO (BPF_JMP | BPF_JA)
#define LONG_GOTO (BPF_JMP32 | BPF_JA)

/* What `places` holds until the instructions are moved. */
enum {
    IS_TARGET = 1,
    IS_REACHED = 2,
};

struct known_value {
    bool is_number;
    const struct constant_map *map; /* if it points into one, with the offset as its number */
    uint64_t number;
};

static bool is_jump_class(const struct bpf_insn *instruction)
{
    return BPF_CLASS(instruction->code) == BPF_JMP || BPF_CLASS(instruction->code) == BPF_JMP32;
}

/* Whether `imm` is the distance to other code. */
static bool leads_far(const struct bpf_insn *instruction)
{
    return instruction->code == LONG_GOTO ||
           (instruction->code == (BPF_JMP | BPF_CALL) && instruction->src_reg == BPF_PSEUDO_CALL) ||
           (instruction->code == WIDE_LOAD && instruction->src_reg == BPF_PSEUDO_FUNC);
}

/* The index of the code that an instruction jumps to, calls or names; or -1. */
static long target_of(const struct bpf_insn *code, size_t index)
{
    const struct bpf_insn *instruction = &code[index];
    if (leads_far(instruction))
        return (long)index + 1 + instruction->imm;
    unsigned operation = BPF_OP(instruction->code);
    bool is_jump = is_jump_class(instruction) && operation != BPF_CALL && operation != BPF_EXIT;
    return is_jump ? (long)index + 1 + instruction->off : -1;
}

static bool falls_through(const struct bpf_insn *instruction)
{
    return instruction->code != GOTO && instruction->code != LONG_GOTO &&
           instruction->code != (BPF_JMP | BPF_EXIT);
}

static struct known_value value_of_address(const struct bpf_insn *load,
                                           const struct constant_map *maps, size_t map_count)
{
    for (size_t i = 0; load->src_reg == BPF_PSEUDO_MAP_VALUE && i < map_count; i++)
        if (maps[i].fd == load[0].imm)
            return (struct known_value){.map = &maps[i], .number = (uint32_t)load[1].imm};
    return (struct known_value){0};
}

static struct known_value value_loaded(const struct bpf_insn *load, struct known_value address)
{
    static const uint8_t sizes[] = {
        [BPF_B >> 3] = 1, [BPF_H >> 3] = 2, [BPF_W >> 3] = 4, [BPF_DW >> 3] = 8};
    size_t size = sizes[BPF_SIZE(load->code) >> 3];
    uint64_t offset = address.number + (uint64_t)load->off;
    struct known_value value = {.is_number = BPF_MODE(load->code) == BPF_MEM && address.map &&
                                             offset < address.map->size &&
                                             size <= address.map->size - offset};
    if (value.is_number)
        memcpy(&value.number, address.map->bytes + offset, size);
    return value;
}

static struct known_value value_computed(const struct bpf_insn *instruction,
                                         struct known_value before)
{
    uint64_t constant = (uint64_t)instruction->imm;
    uint64_t width = BPF_CLASS(instruction->code) == BPF_ALU ? UINT32_MAX : UINT64_MAX;
    unsigned operation = instruction->code & ~BPF_CLASS(0xff);
    if (operation == (BPF_MOV | BPF_K))
        return (struct known_value){true, .number = constant & width};
    if (operation == (BPF_AND | BPF_K) && before.is_number)
        return (struct known_value){true, .number = before.number & constant & width};
    return (struct known_value){0};
}

static void decide(struct bpf_insn *jump, struct known_value value)
{
    unsigned operation = BPF_OP(jump->code);
    if (!value.is_number || BPF_SRC(jump->code) != BPF_K ||
        (operation != BPF_JEQ && operation != BPF_JNE))
        return;
    uint64_t width = BPF_CLASS(jump->code) == BPF_JMP32 ? UINT32_MAX : UINT64_MAX;
    bool is_equal = !((value.number ^ (uint64_t)jump->imm) & width);
    bool is_taken = is_equal == (operation == BPF_JEQ);
    *jump = (struct bpf_insn){GOTO, .off = (int16_t)(is_taken ? jump->off : 0)};
}

static void decide_branches(struct bpf_insn *code, size_t count, const struct constant_map *maps,
                            size_t map_count, const uint32_t *marks)
{
    struct known_value registers[16] = {0};
    for (size_t i = 0; i < count; i++) {
        struct bpf_insn *instruction = &code[i];
        unsigned class = BPF_CLASS(instruction->code);
        bool changes_several = instruction->code == (BPF_JMP | BPF_CALL) ||
                               (class == BPF_STX && BPF_MODE(instruction->code) != BPF_MEM) ||
                               (class == BPF_LD && instruction->code != WIDE_LOAD);
        if (marks[i] & IS_TARGET || changes_several)
            memset(registers, 0, sizeof registers);
        struct known_value *destination = &registers[instruction->dst_reg];
        if (instruction->code == WIDE_LOAD)
            *destination = value_of_address(&code[i++], maps, map_count);
        else if (class == BPF_LDX)
            *destination = value_loaded(instruction, registers[instruction->src_reg]);
        else if (class == BPF_ALU || class == BPF_ALU64)
            *destination = value_computed(instruction, *destination);
        else if (is_jump_class(instruction))
            decide(instruction, *destination);
    }
}

/* A jump backwards may reach new code, which takes one more sweep. */
static void mark_reached(const struct bpf_insn *code, size_t count, uint32_t *marks)
{
    marks[0] |= IS_REACHED;
    for (bool is_done = false; !is_done;) {
        is_done = true;
        for (size_t i = 0; i < count; i++) {
            if (!(marks[i] & IS_REACHED))
                continue;
            if (falls_through(&code[i]) && i + 1 < count)
                marks[i + 1] |= IS_REACHED;
            long target = target_of(code, i);
            if (target < 0 || marks[target] & IS_REACHED)
                continue;
            marks[target] |= IS_REACHED;
            is_done &= (size_t)target > i;
        }
    }
}

size_t prune_program(struct bpf_insn *code, size_t count, const struct constant_map *maps,
                     size_t map_count, uint32_t *places)
{
    memset(places, 0, count * sizeof *places);
    for (size_t i = 0; i < count; i++) {
        long target = target_of(code, i);
        if (target >= 0)
            places[target] |= IS_TARGET;
    }
    decide_branches(code, count, maps, map_count, places);
    mark_reached(code, count, places);

    uint32_t kept = 0;
    for (size_t i = 0; i < count; i++)
        places[i] = places[i] & IS_REACHED ? kept++ : INSTRUCTION_REMOVED;
    for (size_t i = 0; i < count; i++) {
        if (places[i] == INSTRUCTION_REMOVED)
            continue;
        struct bpf_insn moved = code[i];
        long target = target_of(code, i);
        int32_t distance = target < 0 ? 0 : (int32_t)(places[target] - places[i] - 1);
        if (leads_far(&moved))
            moved.imm = distance;
        else if (target >= 0)
            moved.off = (int16_t)distance;
        code[places[i]] = moved;
    }
    return kept;
}
