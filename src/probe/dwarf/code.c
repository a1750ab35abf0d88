#include "base/cursor.h"
#include "probe/dwarf/die.h"
#include "probe/dwarf/function.h"

enum {
    RANGE_BYTES_MAX = 64 << 20,
    INSTRUCTIONS_MAX = 8, /* looked at after a call */
};

/* Is given the bytes from an address to the end of a range. */
typedef bool code_test(struct cursor bytes, uint64_t address, uint64_t target);

/* Tries every byte of x86-64 code, as its instructions may start at any. */
static bool any_instruction(struct probed_program *program, Dwarf_Die *die, code_test *test,
                            uint64_t target)
{
    size_t step = program->binary.machine == MACHINE_ARM64 ? 4 : 1;
    for (struct die_range range = {0}; die_next_range(die, &range);) {
        size_t size = MIN(range.end - range.start, (uint64_t)RANGE_BYTES_MAX);
        AUTO_FREE uint8_t *code = malloc(size + 1);
        program->out_of_memory |= !code;
        if (!code || !program_read(program, range.start, code, size))
            continue;
        for (size_t offset = 0; offset < size; offset += step)
            if (test(cursor_over(code + offset, size - offset), range.start + offset, target))
                return true;
    }
    return false;
}

static bool jumps_x86_64(struct cursor bytes, uint64_t address, uint64_t target)
{
    size_t before = bytes.left;
    uint8_t opcode = cursor_byte(&bytes);
    bool is_short = (opcode & 0xf0) == 0x70 || opcode == 0xeb;
    if (!is_short && opcode != 0xe9 && (opcode != 0x0f || (cursor_byte(&bytes) & 0xf0) != 0x80))
        return false;
    uint64_t distance = (uint64_t)cursor_signed(&bytes, is_short ? 1 : 4);
    return !bytes.failed && address + before - bytes.left + distance == target;
}

static bool jumps_arm64(struct cursor bytes, uint64_t address, uint64_t target)
{
    uint64_t word = cursor_unsigned(&bytes, 4);
    int64_t distance;
    if (word >> 26 == 0x05) /* b */
        distance = sign_extend(word, 26);
    else if (word >> 24 == 0x54 || (word >> 25 & 0x3f) == 0x1a) /* b.cond, cbz, cbnz */
        distance = sign_extend(word >> 5, 19);
    else if ((word >> 25 & 0x3f) == 0x1b) /* tbz, tbnz */
        distance = sign_extend(word >> 5, 14);
    else
        return false;
    return address + (uint64_t)distance * 4 == target;
}

/* No loop starts with endbr64, a push or a lowering of the stack pointer. */
static bool starts_frame_x86_64(const uint8_t *code)
{
    return (code[*code == 0x41] & 0xf8) == 0x50 || !memcmp(code, "\xf3\x0f\x1e\xfa", 4) ||
           !memcmp(code, "\x48\x83\xec", 3) || !memcmp(code, "\x48\x81\xec", 3);
}

bool code_may_jump_to(struct probed_program *program, Dwarf_Die *function, uint64_t target)
{
    uint8_t first[4];
    if (program->binary.machine == MACHINE_ARM64)
        return any_instruction(program, function, jumps_arm64, target);
    if (program_read(program, target, first, sizeof first) && starts_frame_x86_64(first))
        return false;
    return any_instruction(program, function, jumps_x86_64, target);
}

enum result_use {
    USE_UNKNOWN,
    USE_NONE, /* the instruction, now passed, neither reads nor writes the result */
    USE_READS,
};

/* Steps over what follows a ModRM byte. Returns whether rax is the base of an address. */
static bool pass_operand(struct cursor *bytes, uint8_t modrm, uint8_t rex)
{
    unsigned mode = modrm >> 6, base = modrm & 7;
    if (mode == 3)
        return false;
    if (base == 4)
        base = cursor_byte(bytes) & 7;
    cursor_take(bytes, mode == 1 ? 1 : mode == 2 || base == 5 ? 4 : 0);
    return base == 0 && !(rex & 1);
}

/* Knows moves, lea, tests and plain arithmetic, which is what follows a call as a rule. */
static enum result_use use_x86_64(struct cursor *bytes)
{
    uint8_t opcode = cursor_byte(bytes), rex = (opcode & 0xf0) == 0x40 ? opcode : 0;
    opcode = rex ? cursor_byte(bytes) : opcode;
    if (opcode == 0x98 || opcode == 0xa8 || opcode == 0xa9 || (opcode < 0x40 && (opcode & 6) == 4))
        return USE_READS;
    if ((opcode & 0xf8) == 0xb8 && (opcode != 0xb8 || rex & 1))
        return cursor_take(bytes, rex & 8 ? 8 : 4), USE_NONE;
    bool widens = opcode == 0x63 || (opcode == 0x0f && (cursor_byte(bytes) & 0xf6) == 0xb6);
    bool loads = widens || opcode == 0x8b || opcode == 0x8d, stores = (opcode & 0xfe) == 0x88;
    bool has_constant = opcode == 0x81 || opcode == 0x83;
    bool computes = (opcode < 0x40 && !(opcode & 4)) || (opcode & 0xfe) == 0x84;
    if (!loads && !stores && !computes && !has_constant)
        return USE_UNKNOWN;
    uint8_t modrm = cursor_byte(bytes);
    bool in_register = !has_constant && !(modrm & 0x38) && !(rex & 4);
    bool in_operand = (modrm & 0xc7) == 0xc0 && !(rex & 1);
    if (pass_operand(bytes, modrm, rex) || (loads && in_operand) || (stores && in_register))
        return USE_READS;
    cursor_take(bytes, !has_constant ? 0 : opcode == 0x81 ? 4 : 1);
    if (!in_register && !in_operand)
        return USE_NONE;
    bool clears = opcode < 0x40 && in_register && in_operand;
    return loads || stores || clears ? USE_UNKNOWN : USE_READS;
}

/* Knows the same, with cbz and tbz. */
static enum result_use use_arm64(struct cursor *bytes)
{
    uint64_t word = cursor_unsigned(bytes, 4);
    bool writes = !(word & 31), first = !(word >> 5 & 31), second = !(word >> 16 & 31);
    if ((word >> 26 & 0x1f) == 0x0d || (word & 0x3fc00000) == 0x39000000) /* branches, stores */
        return writes ? USE_READS : USE_UNKNOWN;
    if ((word >> 25 & 0x0f) == 0x05) /* two registers */
        return first || (second && (word >> 21 & 1) == 0) ? USE_READS
               : writes                                   ? USE_UNKNOWN
                                                          : USE_NONE;
    if ((word >> 24 & 0x1f) == 0x11 || (word >> 23 & 0x3f) == 0x24 || (word >> 23 & 0x3f) == 0x26)
        return first ? USE_READS : writes ? USE_UNKNOWN : USE_NONE; /* with a constant */
    return USE_UNKNOWN;
}

static bool reads_result(struct cursor bytes, enum result_use (*use)(struct cursor *))
{
    enum result_use found = USE_NONE;
    for (int i = 0; i < INSTRUCTIONS_MAX && found == USE_NONE; i++)
        found = use(&bytes);
    return found == USE_READS && !bytes.failed;
}

static bool calls_and_reads_x86_64(struct cursor bytes, uint64_t address, uint64_t target)
{
    return cursor_byte(&bytes) == 0xe8 &&
           address + 5 + (uint64_t)cursor_signed(&bytes, 4) == target &&
           reads_result(bytes, use_x86_64);
}

static bool calls_and_reads_arm64(struct cursor bytes, uint64_t address, uint64_t target)
{
    uint64_t word = cursor_unsigned(&bytes, 4);
    return word >> 26 == 0x25 && address + (uint64_t)sign_extend(word, 26) * 4 == target &&
           reads_result(bytes, use_arm64);
}

bool code_has_call_that_reads_result(struct probed_program *program, Dwarf_Die *unit,
                                     uint64_t callee)
{
    bool is_arm64 = program->binary.machine == MACHINE_ARM64;
    return any_instruction(program, unit, is_arm64 ? calls_and_reads_arm64 : calls_and_reads_x86_64,
                           callee);
}
