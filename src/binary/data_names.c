#include "binary/data_names.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/buffer.h"
#include "binary/binary_private.h"
#include "binary/demangle.h"

enum {
    SYMBOLS_AT_ONCE = 1024,
    NAME_SIZE_MAX = 512,
    PAGE_SIZE_LEAST = 4096,
    QUICK_TABLE_SIZE_MAX = 8 << 20, /* a few milliseconds of reading */
    STRINGS_SIZE_MAX = 32 << 20,
};

static bool find_object(const struct elf_file *elf, enum section_name table, uint64_t address,
                        Elf64_Sym *found)
{
    const struct section *section = &elf->layout.sections[table];
    Elf64_Sym symbols[SYMBOLS_AT_ONCE];
    for (uint64_t done = 0, size; section->size - done >= sizeof *symbols; done += size) {
        size = MIN(section->size - done, sizeof symbols) / sizeof *symbols * sizeof *symbols;
        if (!file_read(elf->file, section->offset + done, symbols, size))
            return false;
        for (size_t i = 0; i < size / sizeof *symbols; i++) {
            *found = symbols[i];
            if (ELF64_ST_TYPE(found->st_info) == STT_OBJECT && found->st_shndx != SHN_UNDEF &&
                address - found->st_value < found->st_size)
                return true;
        }
    }
    return false;
}

const char *elf_name_data(const struct elf_file *elf, uint64_t offset, struct arena *arena)
{
    bool is_full = elf_has(elf, SECTION_SYMTAB);
    const struct section *strings =
        &elf->layout.sections[is_full ? SECTION_STRTAB : SECTION_DYNSTR];
    uint64_t address = elf->layout.lowest_address / PAGE_SIZE_LEAST * PAGE_SIZE_LEAST + offset;
    Elf64_Sym symbol;
    char name[NAME_SIZE_MAX] = "";
    if (!elf->layout.is_64_bit ||
        !find_object(elf, is_full ? SECTION_SYMTAB : SECTION_DYNSYM, address, &symbol) ||
        symbol.st_name >= strings->size ||
        !file_read(elf->file, strings->offset + symbol.st_name, name,
                   MIN(sizeof name - 1, strings->size - symbol.st_name)))
        return NULL;
    /* gcc numbers a function's static variables, as in "lock.0". Other dots belong to the name. */
    char *dot = strchr(name, '.');
    if (dot && isdigit((unsigned char)dot[1]))
        *dot = '\0';
    const char *plain = *name ? demangle(name, arena) : NULL;
    if (!plain)
        return NULL;
    AUTO_BUFFER struct buffer text = {0};
    buffer_append_text(&text, plain);
    if (address != symbol.st_value)
        buffer_printf(&text, "+%#" PRIx64, address - symbol.st_value);
    return text.failed ? NULL : arena_copy_text(arena, buffer_text(&text));
}

const char *binary_name_data(struct binary *binary, uint64_t offset, struct arena *arena)
{
    CLEANUP(elf_file_deinit) struct elf_file elf = {0};
    if (!binary_open_elf(CONTAINER_OF(binary, struct binary_record, binary), &elf) ||
        elf.layout.sections[SECTION_SYMTAB].size > QUICK_TABLE_SIZE_MAX ||
        elf.layout.sections[SECTION_DYNSYM].size > QUICK_TABLE_SIZE_MAX)
        return NULL;
    return elf_name_data(&elf, offset, arena);
}

/* Returns how many of the names it was the first to find. */
static size_t find_in_table(const struct elf_file *elf, enum section_name table,
                            enum section_name string_table, const char *const *names, size_t count,
                            uint64_t *addresses)
{
    const struct section *section = &elf->layout.sections[table];
    const struct section *strings = &elf->layout.sections[string_table];
    if (!section->size || strings->size > STRINGS_SIZE_MAX)
        return 0;
    AUTO_FREE char *text = calloc(1, strings->size + 1);
    if (!text || !file_read(elf->file, strings->offset, text, strings->size))
        return 0;
    size_t found = 0;
    Elf64_Sym symbols[SYMBOLS_AT_ONCE];
    for (uint64_t done = 0, size; section->size - done >= sizeof *symbols; done += size) {
        size = MIN(section->size - done, sizeof symbols) / sizeof *symbols * sizeof *symbols;
        if (!file_read(elf->file, section->offset + done, symbols, size))
            break;
        for (const Elf64_Sym *symbol = symbols; symbol < symbols + size / sizeof *symbols;
             symbol++) {
            if (symbol->st_shndx == SHN_UNDEF || !symbol->st_value ||
                symbol->st_name >= strings->size)
                continue;
            for (size_t i = 0; i < count; i++) {
                if (!addresses[i] && !strcmp(text + symbol->st_name, names[i])) {
                    addresses[i] = symbol->st_value;
                    found++;
                }
            }
        }
    }
    return found;
}

void binary_find_symbols(struct binary *binary, const char *const *names, size_t count,
                         uint64_t *addresses)
{
    memset(addresses, 0, count * sizeof *addresses);
    CLEANUP(elf_file_deinit) struct elf_file elf = {0};
    if (binary_open_elf(CONTAINER_OF(binary, struct binary_record, binary), &elf) &&
        elf.layout.is_64_bit &&
        find_in_table(&elf, SECTION_DYNSYM, SECTION_DYNSTR, names, count, addresses) < count)
        find_in_table(&elf, SECTION_SYMTAB, SECTION_STRTAB, names, count, addresses);
}

bool binary_read(struct binary *binary, uint64_t address, void *to, size_t size)
{
    CLEANUP(elf_file_deinit) struct elf_file elf = {0};
    if (!binary_open_elf(CONTAINER_OF(binary, struct binary_record, binary), &elf))
        return false;
    const struct segment *segment = elf_segment_at(&elf.layout, address);
    uint64_t within = segment ? address - segment->address : 0;
    return segment && size <= segment->size - within &&
           file_read(elf.file, segment->offset + within, to, size);
}
