#include "probe/code/instruction.h"

#include "base/cursor.h"

#define X86_SIZE_MAX 15

/*
 * What follows each opcode, sixteen to a row:
 *
 *     .        nothing
 *     m        a ModRM operand
 *     b w e d  1, 2, 3 or 4 bytes
 *     z        2 or 4 bytes, by operand size
 *     v        2, 4 or 8 bytes, by operand size
 *     a        an address
 *     B Z      ModRM, then b or z
 *     t T      ModRM, then b or z if the operand selects TEST
 *     j J      the distance of a jump, in 1 or 4 bytes
 *     p        the opcode is a prefix
 *     2 3      it leads to the table of two-byte or three-byte opcodes
 *     V        it begins a VEX or EVEX encoding
 *     -        it is invalid
 */
static const char one_byte_forms[] = "mmmmbz--mmmmbz-2"
                                     "mmmmbz--mmmmbz--"
                                     "mmmmbzp-mmmmbzp-"
                                     "mmmmbzp-mmmmbzp-"
                                     "pppppppppppppppp"
                                     "................"
                                     "--VmppppzZbB...."
                                     "jjjjjjjjjjjjjjjj"
                                     "BZ-Bmmmmmmmmmmmm"
                                     "..........-....."
                                     "aaaa....bz......"
                                     "bbbbbbbbvvvvvvvv"
                                     "BBw.VVBZe.w..b-."
                                     "mmmm---.mmmmmmmm"
                                     "jjjjbbbbdJ-j...."
                                     "p.pp..tT......mm";
static const char two_byte_forms[] = "mmmm-.....-.-m.B"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmm----mmmmmmmm"
                                     "......-.3-3-----"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm"
                                     "BBBBmmm.----mmmm"
                                     "JJJJJJJJJJJJJJJJ"
                                     "mmmmmmmmmmmmmmmm"
                                     "...mBmmm...mBmmm"
                                     "mmmmmmmmmmBmmmmm"
                                     "mmBmBBBm........"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm";

enum {
    REX_B = 1,
    REX_X = 2,
    REX_W = 8,
};

struct x86_decoder {
    struct cursor cursor;
    uint8_t rex, opcode, modrm, sib;
    bool is_one_byte, refuses_probe;
    bool is_untracked; /* compilers mark only the jump of a switch so */
    bool has_short_operand, has_short_address, has_segment;
    int64_t displacement;
};

static bool is_privileged(uint8_t opcode)
{
    static const char opcodes[] =
        "\x6c\x6d\x6e\x6f\xcc\xcd\xcf\xe4\xe5\xe6\xe7\xec\xed\xee\xef\xf1\xf4\xfa\xfb";
    return memchr(opcodes, opcode, sizeof opcodes - 1);
}

static char vector_form(struct x86_decoder *decoder)
{
    struct cursor *cursor = &decoder->cursor;
    uint8_t first = cursor_byte(cursor);
    unsigned table = decoder->opcode == 0xc5 ? 1 : first & (decoder->opcode == 0xc4 ? 31 : 7);
    cursor_take(cursor, decoder->opcode == 0xc5 ? 0 : decoder->opcode == 0xc4 ? 1 : 2);
    uint8_t opcode = cursor_byte(cursor);
    static const uint8_t emulated[] = {0x0f, 0x90, 0x9d, 0xc2, 0xc3, 0xca, 0xcb};
    /* Many kernels take these for the plain opcode of that number, and emulate a jump. */
    decoder->refuses_probe = strchr("jJd-", one_byte_forms[opcode]) || is_privileged(opcode) ||
                             memchr(emulated, opcode, sizeof emulated);
    if (table == 1)
        return (char)(opcode == 0x77 ? '.' : two_byte_forms[opcode] == 'B' ? 'B' : 'm');
    return (char)(table == 3 ? 'B' : table == 2 || table == 5 || table == 6 ? 'm' : '-');
}

static char read_opcode(struct x86_decoder *decoder)
{
    struct cursor *cursor = &decoder->cursor;
    char form;
    while ((form = one_byte_forms[decoder->opcode = cursor_byte(cursor)]) == 'p') {
        decoder->rex = decoder->opcode >> 4 == 4 ? decoder->opcode : 0;
        decoder->has_short_operand |= decoder->opcode == 0x66;
        decoder->has_short_address |= decoder->opcode == 0x67;
        decoder->refuses_probe |= (decoder->opcode & 0xe7) == 0x26 || decoder->opcode == 0xf0;
        decoder->is_untracked |= decoder->opcode == 0x3e;
        decoder->has_segment |= decoder->opcode == 0x64 || decoder->opcode == 0x65;
    }
    decoder->has_short_operand &= !(decoder->rex & REX_W);
    if (form == 'V')
        return vector_form(decoder);
    decoder->is_one_byte = form != '2';
    if (form == '2')
        form = two_byte_forms[decoder->opcode = cursor_byte(cursor)];
    if (form != '3')
        return form;
    cursor_byte(cursor);
    return decoder->opcode == 0x3a ? 'B' : 'm';
}

static void read_operand(struct x86_decoder *decoder)
{
    uint8_t modrm = decoder->modrm = cursor_byte(&decoder->cursor);
    unsigned mode = modrm >> 6;
    unsigned base = modrm & 7;
    if (mode != 3 && base == 4)
        base = (decoder->sib = cursor_byte(&decoder->cursor)) & 7;
    if (mode == 1 || mode == 2 || (mode == 0 && base == 5))
        decoder->displacement = cursor_signed(&decoder->cursor, mode == 1 ? 1 : 4);
}

static size_t immediate_size(const struct x86_decoder *decoder, char form)
{
    size_t sized = decoder->has_short_operand ? 2 : 4;
    bool is_test = (decoder->modrm >> 3 & 7) < 2;
    switch (form) {
    case 'b':
    case 'B':
    case 'j':
        return 1;
    case 'w':
        return 2;
    case 'e':
        return 3;
    case 'd':
    case 'J':
        return 4;
    case 'z':
    case 'Z':
        return sized;
    case 'v':
        return decoder->rex & REX_W ? 8 : sized;
    case 'a':
        return decoder->has_short_address ? 4 : 8;
    case 't':
        return is_test;
    case 'T':
        return is_test ? sized : 0;
    default:
        return 0;
    }
}

static void push(struct instruction *instruction, enum operation_code code, int64_t value)
{
    instruction->operations[instruction->operation_count++] =
        (struct operation){code, code == OP_LOAD ? 8 : 0, 0, value};
}

static void push_register(struct instruction *instruction, unsigned low, bool is_extended)
{
    static const uint8_t dwarf_numbers[] = {0, 2, 1, 3, 7, 6, 4, 5};
    push(instruction, OP_REGISTER, is_extended ? 8 + low : dwarf_numbers[low]);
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
    struct x86_decoder decoder = {cursor_over(bytes, size < X86_SIZE_MAX ? size : X86_SIZE_MAX)};
    char form = read_opcode(&decoder);
    if (strchr("mBZtT", form))
        read_operand(&decoder);
    size_t immediate = immediate_size(&decoder, form);
    int64_t number = immediate ? cursor_signed(&decoder.cursor, immediate) : 0;
    unsigned extension = decoder.modrm >> 3 & 7;
    uint8_t opcode = decoder.is_one_byte ? decoder.opcode : 0;
    /* The second is AMD's XOP. */
    if (decoder.cursor.failed || form == '-' || (opcode == 0x8f && extension))
        return false;
    *instruction = (struct instruction){(unsigned)(decoder.cursor.next - bytes)};
    instruction->refuses_probe = decoder.refuses_probe || is_privileged(opcode);
    instruction->is_call_sized_nop =
        instruction->size == 5 && decoder.opcode == (decoder.is_one_byte ? 0x90 : 0x1f);
    if (form == 'j' || form == 'J') {
        instruction->is_conditional = opcode != 0xe9 && opcode != 0xeb;
        instruction->flow = FLOW_JUMP;
        instruction->target = address + instruction->size + (uint64_t)number;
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
