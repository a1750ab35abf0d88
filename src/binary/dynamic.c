#include "binary/dynamic.h"

#include "base/macros.h"
#include "binary/compression.h"

enum {
    TABLE_BYTES_MAX = 256 << 20
};

void dynamic_load(struct dynamic_section *dynamic, const struct elf_file *elf)
{
    size_t size;
    if (!elf->file || !elf->layout.is_64_bit)
        return;
    dynamic->strings = section_load(elf, SECTION_DYNSTR, TABLE_BYTES_MAX, &dynamic->string_bytes);
    dynamic->entries = section_load(elf, SECTION_DYNAMIC, TABLE_BYTES_MAX, &size);
    dynamic->entry_count = size / sizeof *dynamic->entries;
}

void dynamic_deinit(struct dynamic_section *dynamic)
{
    free(dynamic->entries);
    free(dynamic->strings);
}

const char *dynamic_string(const struct dynamic_section *dynamic, uint64_t offset)
{
    return offset < dynamic->string_bytes ? dynamic->strings + offset : "";
}

const Elf64_Dyn *dynamic_find(const struct dynamic_section *dynamic, int64_t tag)
{
    for (size_t i = 0; i < dynamic->entry_count; i++)
        if (dynamic->entries[i].d_tag == tag)
            return &dynamic->entries[i];
    return NULL;
}

const char *dynamic_text(const struct dynamic_section *dynamic, int64_t tag)
{
    const Elf64_Dyn *entry = dynamic_find(dynamic, tag);
    return entry ? dynamic_string(dynamic, entry->d_un.d_val) : NULL;
}

bool elf_is_program(const struct elf_file *elf)
{
    if (!elf->layout.is_pic)
        return true;
    CLEANUP(dynamic_deinit) struct dynamic_section dynamic = {0};
    dynamic_load(&dynamic, elf);
    const Elf64_Dyn *flags = dynamic_find(&dynamic, DT_FLAGS_1);
    return flags && flags->d_un.d_val & DF_1_PIE;
}

uint64_t elf_find_relocated_word(const struct elf_file *elf, uint64_t value, bool is_thread_local,
                                 uint64_t *symbol_value)
{
    bool is_x86_64 = elf->layout.machine == EM_X86_64;
    uint64_t type = is_thread_local ? (is_x86_64 ? R_X86_64_TPOFF64 : R_AARCH64_TLS_TPREL)
                                    : (is_x86_64 ? R_X86_64_GLOB_DAT : R_AARCH64_GLOB_DAT);
    size_t size, symbol_bytes;
    AUTO_FREE Elf64_Rela *relocations = section_load(elf, SECTION_RELA_DYN, TABLE_BYTES_MAX, &size);
    AUTO_FREE Elf64_Sym *symbols =
        section_load(elf, SECTION_DYNSYM, TABLE_BYTES_MAX, &symbol_bytes);
    for (size_t i = 0; i < size / sizeof *relocations; i++) {
        uint64_t index = ELF64_R_SYM(relocations[i].r_info);
        if (ELF64_R_TYPE(relocations[i].r_info) != type ||
            index >= symbol_bytes / sizeof *symbols ||
            (index && symbols[index].st_shndx == SHN_UNDEF))
            continue;
        *symbol_value = symbols[index].st_value + (uint64_t)relocations[i].r_addend;
        /* One library's thread-local variables lie together, so any of its own gives the rest. */
        if (value - *symbol_value < MAX(symbols[index].st_size, UINT64_C(1)) ||
            (is_thread_local && !index))
            return relocations[i].r_offset;
    }
    return 0;
}
