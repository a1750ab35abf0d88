/*
 * Arm's exception tables. .ARM.exidx is a sorted list of code addresses, each with a few bytes of
 * opcodes that undo a function's prologue, or with a pointer to longer ones in .ARM.extab. They are
 * made for exceptions, so they hold only at calls. The linker joins neighbours with the same
 * opcodes, so an entry does not tell where a function starts.
 */
#include "binary/arm_frame.h"

#include "base/macros.h"

enum {
    HEADERS_MAX = 256,
    ENTRY_SIZE = 8,
    CANNOT_UNWIND = 1,
    OPCODE_WORDS_MAX = 16,
    FINISH = 0xb0,
};

struct section arm_index_find(const struct elf_file *elf)
{
    Elf32_Ehdr file;
    Elf32_Phdr header;
    if (!file_read(elf->file, 0, &file, sizeof file))
        return (struct section){0};
    for (size_t i = 0; i < MIN(file.e_phnum, HEADERS_MAX); i++)
        if (file_read(elf->file, file.e_phoff + i * sizeof header, &header, sizeof header) &&
            header.p_type == PT_ARM_EXIDX)
            return (struct section){header.p_vaddr, header.p_offset, header.p_filesz};
    return (struct section){0};
}

static bool read_word(const struct elf_file *elf, uint32_t address, uint32_t *word)
{
    const struct segment *segment = elf_segment_at(&elf->layout, address);
    return segment &&
           file_read(elf->file, segment->offset + address - segment->address, word, sizeof *word);
}

/* A pointer is 31 bits, relative to its own place. */
static uint32_t pointer_at(uint32_t place, uint32_t word)
{
    return place + (uint32_t)sign_extend(word & INT32_MAX, 31);
}

/* The place of the second word of the entry that covers the address, or 0. */
static uint32_t find_entry(const struct elf_file *elf, const struct section *index,
                           uint32_t address)
{
    uint32_t found = 0, word;
    for (uint64_t low = 0, high = index->size / ENTRY_SIZE; low < high;) {
        uint64_t middle = (low + high) / 2;
        uint32_t place = (uint32_t)(index->address + middle * ENTRY_SIZE);
        if (!read_word(elf, place, &word))
            return 0;
        if ((pointer_at(place, word) & ~1U) <= address) {
            found = place + 4;
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return found;
}

/* Opcodes fill each word from its high byte down. The cursor is empty if there are none. */
static struct cursor read_opcodes(const struct elf_file *elf, uint32_t place,
                                  uint32_t words[OPCODE_WORDS_MAX])
{
    struct cursor none = cursor_over(words, 0);
    uint32_t first;
    if (!place || !read_word(elf, place, &first) || first == CANNOT_UNWIND)
        return none;
    if (!(first >> 31) && !read_word(elf, place = pointer_at(place, first), &first))
        return none;
    size_t skipped = 1, more = 0;
    if (!(first >> 31)) { /* a language's own routine, after which gcc and clang put opcodes */
        if (!read_word(elf, place += 4, &first))
            return none;
        more = first >> 24;
    } else if (first >> 24 == 0x81 || first >> 24 == 0x82) {
        skipped = 2;
        more = first >> 16 & 0xff;
    } else if (first >> 24 != 0x80) {
        return none;
    }
    for (uint32_t i = 0; i <= more; i++) {
        if (i == OPCODE_WORDS_MAX || !read_word(elf, place + 4 * i, &words[i]))
            return none;
        words[i] = __builtin_bswap32(words[i]);
    }
    return cursor_over((const uint8_t *)words + skipped, 4 * (more + 1) - skipped);
}

static bool pop(struct arm_frame *frame, unsigned mask)
{
    struct arm_value address = frame->registers[ARM_SP];
    for (unsigned left = mask; left; left &= left - 1, address = arm_add(address, 4))
        frame->registers[__builtin_ctz(left)] = arm_load(frame, address);
    if (!(mask >> ARM_SP & 1))
        frame->registers[ARM_SP] = address;
    if (mask >> ARM_PC)
        frame->registers[ARM_LR] = frame->registers[ARM_PC];
    return mask;
}

/* False for one that is reserved, or that refuses to unwind. */
static bool run_opcode(struct arm_frame *frame, unsigned opcode, struct cursor *rest)
{
    struct arm_value *sp = &frame->registers[ARM_SP];
    uint32_t freed;
    switch (opcode) {
    case 0x00 ... 0x3f:
        freed = 4 * opcode + 4;
        break;
    case 0x40 ... 0x7f:
        freed = -(4 * (opcode & 0x3f) + 4);
        break;
    case 0x80 ... 0x8f:
        return pop(frame, (opcode & 15) << 12 | (unsigned)cursor_byte(rest) << 4);
    case 0x90 ... 0x9c:
    case 0x9e:
        *sp = frame->registers[opcode & 15];
        return true;
    case 0xa0 ... 0xaf:
        return pop(frame, ((2U << (opcode & 7)) - 1) << 4 | (opcode & 8 ? 1U << ARM_LR : 0));
    case 0xb1: {
        unsigned mask = cursor_byte(rest);
        return mask < 16 && pop(frame, mask);
    }
    case 0xb2:
        freed = 0x204 + 4 * (uint32_t)cursor_uleb(rest);
        break;
    /* Floating-point registers. The older way to save them takes a word more. */
    case 0xb3:
    case 0xc8:
    case 0xc9:
        freed = 8 * (cursor_byte(rest) & 15U) + (opcode == 0xb3 ? 12 : 8);
        break;
    case 0xb8 ... 0xbf:
    case 0xd0 ... 0xd7:
        freed = 8 * (opcode & 7) + (opcode < 0xd0 ? 12 : 8);
        break;
    default:
        return false;
    }
    *sp = arm_add(*sp, freed);
    return true;
}

bool arm_index_unwind(const struct elf_file *elf, const struct section *index,
                      uint32_t return_address, struct arm_frame *frame)
{
    uint32_t words[OPCODE_WORDS_MAX] = {0};
    struct cursor opcodes =
        read_opcodes(elf, find_entry(elf, index, (return_address & ~1U) - 1), words);
    if (!opcodes.left)
        return false;
    struct arm_frame caller = *frame;
    for (uint8_t opcode; opcodes.left && (opcode = cursor_byte(&opcodes)) != FINISH;)
        if (!run_opcode(&caller, opcode, &opcodes))
            return false;
    caller.registers[ARM_PC] = caller.registers[ARM_LR];
    if (opcodes.failed || caller.registers[ARM_PC].kind == ARM_UNKNOWN)
        return false;
    *frame = caller;
    return true;
}
