#include "binary/x86_decoder.h"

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
    decoder->is_vector = form == 'V';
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

bool x86_decode(const uint8_t *bytes, size_t size, struct x86_decoder *decoder)
{
    *decoder = (struct x86_decoder){cursor_over(bytes, size < X86_SIZE_MAX ? size : X86_SIZE_MAX)};
    char form = read_opcode(decoder);
    decoder->has_modrm = strchr("mBZtT", form);
    if (decoder->has_modrm)
        read_operand(decoder);
    size_t immediate = immediate_size(decoder, form);
    decoder->immediate = immediate ? cursor_signed(&decoder->cursor, immediate) : 0;
    decoder->size = (unsigned)(decoder->cursor.next - bytes);
    decoder->is_jump = form == 'j' || form == 'J';
    uint8_t opcode = decoder->is_one_byte ? decoder->opcode : 0;
    decoder->refuses_probe |= is_privileged(opcode);
    bool is_xop = opcode == 0x8f && decoder->modrm >> 3 & 7;
    return !decoder->cursor.failed && form != '-' && !is_xop;
}
