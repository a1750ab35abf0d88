/* Takes an x86-64 instruction apart, without saying what it does. */
#pragma once

#include "base/cursor.h"

enum {
    X86_SIZE_MAX = 15,
    REX_B = 1,
    REX_X = 2,
    REX_R = 4,
    REX_W = 8,
};

struct x86_decoder {
    struct cursor cursor;
    unsigned size;
    uint8_t rex, opcode, modrm, sib;
    bool is_one_byte, is_vector, has_modrm;
    bool is_jump;       /* by the distance in `immediate` */
    bool refuses_probe; /* the kernel cannot step over it, or would do so wrongly */
    bool is_untracked;  /* compilers mark only the jump of a switch so */
    bool has_short_operand, has_short_address, has_segment;
    int64_t displacement, immediate;
};

/* False for bytes that are no instruction, or one that is not known here. */
bool x86_decode(const uint8_t *bytes, size_t size, struct x86_decoder *decoder);

/* The DWARF number of the register that three bits and a REX bit name. */
static inline unsigned x86_register(unsigned low, bool is_extended)
{
    static const uint8_t dwarf_numbers[] = {0, 2, 1, 3, 7, 6, 4, 5};
    return is_extended ? 8 + (low & 7) : dwarf_numbers[low & 7];
}
