#include "probe/code/instruction.h"

#include "binary/x86_decoder.h"

static void push(struct instruction *instruction, enum operation_code code, int64_t value)
{
    instruction->operations[instruction->operation_count++] =
        (struct operation){code, code == OP_LOAD ? 8 : 0, 0, value};
}

static void push_register(struct instruction *instruction, unsigned low, bool is_extended)
{
    push(instruction, OP_REGISTER, x86_register(low, is_extended));
}

static void describe_target(const struct x86_decoder *decoder, struct instruction *instruction)
{
    unsigned mode = decoder->modrm >> 6;
    bool has_sib = mode != 3 && (decoder->modrm & 7) == 4;
    unsigned base = (has_sib ? decoder->sib : decoder->modrm) & 7;
    unsigned index = decoder->sib >> 3 & 7;
    bool has_base = mode || base != 5;
    if ((!has_base && !has_sib) || decoder->has_segment || decoder->has_short_address)
        return;
    if (has_base)
        push_register(instruction, base, decoder->rex & REX_B);
    else
        push(instruction, OP_CONSTANT, 0);
    if (has_sib && (index != 4 || decoder->rex & REX_X)) {
        push_register(instruction, index, decoder->rex & REX_X);
        push(instruction, OP_CONSTANT, decoder->sib >> 6);
        push(instruction, OP_SHIFT_LEFT, 0);
        push(instruction, OP_ADD, 0);
    }
    if (mode != 3) {
        push(instruction, OP_OFFSET, decoder->displacement);
        push(instruction, OP_LOAD, 0);
    }
}

bool decode_x86_64(const uint8_t *bytes, size_t size, uint64_t address,
                   struct instruction *instruction)
{
    struct x86_decoder decoder;
    if (!x86_decode(bytes, size, &decoder))
        return false;
    unsigned extension = decoder.modrm >> 3 & 7;
    uint8_t opcode = decoder.is_one_byte ? decoder.opcode : 0;
    *instruction = (struct instruction){decoder.size, .refuses_probe = decoder.refuses_probe};
    instruction->is_call_sized_nop =
        instruction->size == 5 && decoder.opcode == (decoder.is_one_byte ? 0x90 : 0x1f);
    if (decoder.is_jump) {
        instruction->is_conditional = opcode != 0xe9 && opcode != 0xeb;
        instruction->flow = FLOW_JUMP;
        instruction->target = address + instruction->size + (uint64_t)decoder.immediate;
    } else if (opcode == 0xc2 || opcode == 0xc3) {
        instruction->flow = FLOW_RETURN;
    } else if (opcode == 0xff && extension == 4 && !decoder.is_untracked) {
        instruction->flow = FLOW_INDIRECT_JUMP;
        describe_target(&decoder, instruction);
        if ((decoder.modrm & 0xc7) == 5 && !decoder.has_segment && !decoder.has_short_address)
            instruction->slot = address + instruction->size + (uint64_t)decoder.displacement;
    }
    return true;
}

bool decode_arm64(const uint8_t *bytes, size_t size, uint64_t address,
                  struct instruction *instruction)
{
    static const struct {
        uint32_t mask, value;
        enum instruction_flow flow;
        uint8_t shift, bits; /* of the distance, in instructions */
    } branches[] = {
        {0xfc000000, 0x14000000, FLOW_JUMP, 0, 26},   /* b */
        {0xff000000, 0x54000000, FLOW_JUMP, 5, 19},   /* b.cond */
        {0x7e000000, 0x34000000, FLOW_JUMP, 5, 19},   /* cbz, cbnz */
        {0x7e000000, 0x36000000, FLOW_JUMP, 5, 14},   /* tbz, tbnz */
        {0xfffff000, 0xd65f0000, FLOW_RETURN},        /* ret, retaa, retab */
        {0xfefff000, 0xd61f0000, FLOW_INDIRECT_JUMP}, /* br, and those that authenticate */
    };
    uint32_t word;
    if (size < sizeof word)
        return false;
    memcpy(&word, bytes, sizeof word);
    *instruction = (struct instruction){sizeof word};
    /* Exclusive loads and stores, exceptions, and branches that authenticate. */
    instruction->refuses_probe = (word & 0x3f800000) == 0x08000000 || word >> 24 == 0xd4 ||
                                 (word & 0xfe000800) == 0xd6000800;
    for (size_t i = 0; i < COUNT_OF(branches); i++) {
        if ((word & branches[i].mask) != branches[i].value)
            continue;
        instruction->flow = branches[i].flow;
        instruction->is_conditional = branches[i].shift;
        if (branches[i].flow == FLOW_JUMP)
            instruction->target =
                address + 4 * (uint64_t)sign_extend(word >> branches[i].shift, branches[i].bits);
        else if (branches[i].flow == FLOW_INDIRECT_JUMP)
            push(instruction, OP_REGISTER, word >> 5 & 31);
    }
    return true;
}
