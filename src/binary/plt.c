#include "binary/plt.h"

#include "base/cursor.h"
#include "base/macros.h"

enum {
    RELOCATION_BYTES_MAX = 64 << 20,
    BATCH = 1024,
    X86_ENTRY_SIZE = 16,
};

static bool skip_bytes(struct cursor *code, const char *bytes)
{
    size_t size = strlen(bytes);
    if (code->left < size || memcmp(code->next, bytes, size) != 0)
        return false;
    cursor_take(code, size);
    return true;
}

/* The slot of the GOT through which an entry that starts at this offset jumps, or 0. */
static uint64_t x86_slot(const struct elf_file *elf, const struct section *plt, uint64_t offset)
{
    uint8_t bytes[X86_ENTRY_SIZE];
    size_t size = MIN(sizeof bytes, plt->size - offset);
    if (!file_read(elf->file, plt->offset + offset, bytes, size))
        return 0;
    struct cursor code = cursor_over(bytes, size);
    /* With indirect branch tracking, the lazy half of an entry has only: endbr64; push $index */
    if (skip_bytes(&code, "\xf3\x0f\x1e\xfa") && skip_bytes(&code, "\x68")) {
        const struct section *table = &elf->layout.sections[SECTION_RELA_PLT];
        uint64_t at = cursor_unsigned(&code, 4) * sizeof(Elf64_Rela), slot;
        return at < table->size && file_read(elf->file, table->offset + at, &slot, sizeof slot)
                   ? slot
                   : 0;
    }
    skip_bytes(&code, "\xf2");
    if (!skip_bytes(&code, "\xff\x25"))
        return 0;
    uint64_t distance = (uint64_t)cursor_signed(&code, 4);
    return code.failed ? 0 : plt->address + offset + (uint64_t)(code.next - bytes) + distance;
}

/* An entry is: [bti c]; adrp x16, page; ldr x17, [x16, #offset]; add; [autia1716]; br x17; [nop] */
static uint64_t arm64_slot(const struct elf_file *elf, const struct section *plt, uint64_t offset)
{
    uint32_t pair[2];
    offset &= ~UINT64_C(3);
    if (file_read(elf->file, plt->offset + offset, pair, 4) && pair[0] == 0xd503245fU)
        offset += 4;
    for (uint64_t back = 0; back <= MIN(offset, UINT64_C(20)); back += 4) {
        if (!file_read(elf->file, plt->offset + offset - back, pair, sizeof pair) ||
            (pair[0] & 0x9f00001fU) != 0x90000010U || (pair[1] & 0xffc003ffU) != 0xf9400211U)
            continue;
        uint64_t pages =
            (uint64_t)sign_extend((pair[0] >> 5 & 0x7ffff) << 2 | (pair[0] >> 29 & 3), 21);
        return (((plt->address + offset - back) >> 12) + pages) * 4096 +
               (uint64_t)(pair[1] >> 10 & 0xfff) * 8;
    }
    return 0;
}

static bool find_relocation(const struct elf_file *elf, enum section_name name, uint64_t slot,
                            Elf64_Rela *found)
{
    const struct section *table = &elf->layout.sections[name];
    Elf64_Rela batch[BATCH];
    size_t total = MIN(table->size, (uint64_t)RELOCATION_BYTES_MAX) / sizeof *batch;
    /* Backwards, since those with symbols follow the many relative ones. */
    while (total) {
        size_t count = MIN(total, (size_t)BATCH);
        total -= count;
        if (!file_read(elf->file, table->offset + total * sizeof *batch, batch,
                       count * sizeof *batch))
            return false;
        for (size_t i = 0; i < count; i++) {
            if (batch[i].r_offset == slot) {
                *found = batch[i];
                return true;
            }
        }
    }
    return false;
}

static uint64_t find_slot(const struct elf_file *elf, const struct section *plt, uint64_t offset)
{
    if (elf->layout.machine == EM_AARCH64)
        return arm64_slot(elf, plt, offset);
    if (elf->layout.machine != EM_X86_64)
        return 0;
    /* Entries that are not lazy may be half the size. */
    uint64_t slot = x86_slot(elf, plt, offset - offset % (X86_ENTRY_SIZE / 2));
    return slot ? slot : x86_slot(elf, plt, offset - offset % X86_ENTRY_SIZE);
}

bool plt_find(const struct elf_file *elf, uint64_t address, struct plt_target *target)
{
    for (int name = SECTION_PLT; name <= SECTION_IPLT && elf->file && elf->layout.is_64_bit;
         name++) {
        const struct section *plt = &elf->layout.sections[name];
        if (address - plt->address >= plt->size)
            continue;
        uint64_t slot = find_slot(elf, plt, address - plt->address);
        Elf64_Rela found;
        if (!slot || !(find_relocation(elf, SECTION_RELA_PLT, slot, &found) ||
                       find_relocation(elf, SECTION_RELA_DYN, slot, &found)))
            return false;
        *target = (struct plt_target){ELF64_R_SYM(found.r_info), (uint64_t)found.r_addend};
        return true;
    }
    return false;
}

uint64_t got_find_own_target(const struct elf_file *elf, uint64_t slot)
{
    const struct section *got = &elf->layout.sections[SECTION_GOT];
    uint64_t relative = elf->layout.machine == EM_X86_64 ? R_X86_64_RELATIVE : R_AARCH64_RELATIVE;
    Elf64_Rela found;
    bool is_own = slot - got->address < got->size &&
                  find_relocation(elf, SECTION_RELA_DYN, slot, &found) &&
                  ELF64_R_TYPE(found.r_info) == relative;
    return is_own ? (uint64_t)found.r_addend : 0;
}
