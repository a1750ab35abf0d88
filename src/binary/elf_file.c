#include "binary/elf_file.h"

#include "base/cursor.h"
#include "base/macros.h"

enum {
    PROGRAM_HEADERS_MAX = 256,
    SECTION_HEADERS_MAX = 4096,
    SECTION_NAMES_MAX = 256 << 10,
    NOTES_MAX = 4096,
};

const char *const section_names[SECTION_COUNT] = {
    [SECTION_TEXT] = ".text",
    [SECTION_INIT] = ".init",
    [SECTION_FINI] = ".fini",
    [SECTION_SYMTAB] = ".symtab",
    [SECTION_STRTAB] = ".strtab",
    [SECTION_DYNSYM] = ".dynsym",
    [SECTION_DYNSTR] = ".dynstr",
    [SECTION_DYNAMIC] = ".dynamic",
    [SECTION_RELA_PLT] = ".rela.plt",
    [SECTION_RELA_DYN] = ".rela.dyn",
    [SECTION_PLT] = ".plt",
    [SECTION_PLT_SEC] = ".plt.sec",
    [SECTION_PLT_GOT] = ".plt.got",
    [SECTION_IPLT] = ".iplt",
    [SECTION_GOT] = ".got",
    [SECTION_EH_FRAME] = ".eh_frame",
    [SECTION_DEBUG_FRAME] = ".debug_frame",
    [SECTION_DEBUG_LINK] = ".gnu_debuglink",
    [SECTION_DEBUG_ALT_LINK] = ".gnu_debugaltlink",
    [SECTION_MINI_DEBUG_INFO] = ".gnu_debugdata",
    [SECTION_GO_BUILD_INFO] = ".go.buildinfo",
    [SECTION_COMMENT] = ".comment",
    [SECTION_GOLD_VERSION] = ".note.gnu.gold-version",
    [SECTION_BOLT_INFO] = ".note.bolt_info",
    [SECTION_DEBUG_SUP] = ".debug_sup",
    [SECTION_DEBUG_CU_INDEX] = ".debug_cu_index",
    [SECTION_DEBUG_INFO] = ".debug_info",
    [SECTION_DEBUG_LINE] = ".debug_line",
    [SECTION_DEBUG_STR] = ".debug_str",
    [SECTION_DEBUG_ABBREV] = ".debug_abbrev",
    [SECTION_DEBUG_LINE_STR] = ".debug_line_str",
    [SECTION_DEBUG_STR_OFFSETS] = ".debug_str_offsets",
    [SECTION_DEBUG_ADDR] = ".debug_addr",
    [SECTION_DEBUG_RANGES] = ".debug_ranges",
    [SECTION_DEBUG_RNGLISTS] = ".debug_rnglists",
    [SECTION_DEBUG_LOC] = ".debug_loc",
    [SECTION_DEBUG_LOCLISTS] = ".debug_loclists",
    [SECTION_DEBUG_TYPES] = ".debug_types",
};

static bool read_file_header(const struct file *file, Elf64_Ehdr *header)
{
    if (!file_read(file, 0, header, sizeof *header))
        return false;
    if (header->e_ident[EI_CLASS] == ELFCLASS32) {
        Elf32_Ehdr narrow;
        memcpy(&narrow, header, sizeof narrow);
        header->e_entry = narrow.e_entry;
        header->e_phoff = narrow.e_phoff;
        header->e_shoff = narrow.e_shoff;
        header->e_phnum = narrow.e_phnum;
        header->e_shnum = narrow.e_shnum;
        header->e_shstrndx = narrow.e_shstrndx;
    }
    return true;
}

static Elf64_Phdr program_header(const struct elf_layout *layout, const void *table, size_t index)
{
    if (layout->is_64_bit)
        return ((const Elf64_Phdr *)table)[index];
    const Elf32_Phdr *narrow = (const Elf32_Phdr *)table + index;
    return (Elf64_Phdr){narrow->p_type,  narrow->p_flags,  narrow->p_offset, narrow->p_vaddr,
                        narrow->p_paddr, narrow->p_filesz, narrow->p_memsz,  narrow->p_align};
}

static Elf64_Shdr section_header(const struct elf_layout *layout, const void *table, size_t index)
{
    if (layout->is_64_bit)
        return ((const Elf64_Shdr *)table)[index];
    const Elf32_Shdr *narrow = (const Elf32_Shdr *)table + index;
    return (Elf64_Shdr){narrow->sh_name, narrow->sh_type,   narrow->sh_flags,
                        narrow->sh_addr, narrow->sh_offset, narrow->sh_size,
                        narrow->sh_link, narrow->sh_info,   narrow->sh_addralign};
}

/* With a NUL byte after it. */
static void *read_table(const struct file *file, uint64_t offset, size_t size)
{
    AUTO_FREE void *table = calloc(1, size + 1);
    return table && file_read(file, offset, table, size) ? TAKE(table) : NULL;
}

static bool lies_within(const struct file *file, uint64_t offset, uint64_t size)
{
    return offset <= file_size(file) && size <= file_size(file) - offset;
}

bool build_id_from_notes(const void *notes, size_t size, size_t alignment, struct build_id *id)
{
    struct cursor cursor = cursor_over(notes, size);
    while (cursor.left) {
        uint64_t name_size = cursor_unsigned(&cursor, 4);
        uint64_t data_size = cursor_unsigned(&cursor, 4);
        uint64_t type = cursor_unsigned(&cursor, 4);
        uint64_t padded = ALIGN_UP(sizeof(Elf64_Nhdr) + name_size, alignment) - sizeof(Elf64_Nhdr);
        struct cursor name = cursor_take(&cursor, padded);
        struct cursor data = cursor_take(&cursor, data_size);
        if (!cursor.failed && type == NT_GNU_BUILD_ID && name_size == sizeof ELF_NOTE_GNU &&
            !memcmp(name.next, ELF_NOTE_GNU, name_size) && data_size && data_size <= BUILD_ID_MAX) {
            id->size = (uint8_t)data_size;
            memcpy(id->bytes, data.next, data_size);
            return true;
        }
        cursor_take(&cursor, ALIGN_UP(data_size, alignment) - data_size);
    }
    return false;
}

bool build_id_equal(const struct build_id *left, const struct build_id *right)
{
    return left->size == right->size && !memcmp(left->bytes, right->bytes, left->size);
}

static void read_notes(const struct file *file, uint64_t offset, uint64_t size, uint64_t alignment,
                       struct build_id *id)
{
    uint8_t notes[NOTES_MAX];
    size = MIN(size, sizeof notes);
    if (!id->size && file_read(file, offset, notes, size))
        build_id_from_notes(notes, size, alignment == 8 ? 8 : 4, id);
}

static void add_segment(struct elf_layout *layout, const Elf64_Phdr *header)
{
    if (!layout->segment_count || header->p_vaddr < layout->lowest_address)
        layout->lowest_address = header->p_vaddr;
    layout->highest_address = MAX(layout->highest_address, header->p_vaddr + header->p_memsz);
    if (layout->segment_count < SEGMENTS_MAX)
        layout->segments[layout->segment_count++] = (struct segment){
            header->p_vaddr, header->p_offset, header->p_filesz, header->p_flags & PF_X};
}

static void read_segments(const struct file *file, const Elf64_Ehdr *elf, struct elf_layout *layout)
{
    size_t count = MIN(elf->e_phnum, PROGRAM_HEADERS_MAX);
    size_t each = layout->is_64_bit ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr);
    AUTO_FREE void *table = read_table(file, elf->e_phoff, count * each);
    for (size_t i = 0; table && i < count; i++) {
        Elf64_Phdr header = program_header(layout, table, i);
        if (header.p_type == PT_LOAD && header.p_vaddr + header.p_memsz >= header.p_vaddr)
            add_segment(layout, &header);
        else if (header.p_type == PT_NOTE)
            read_notes(file, header.p_offset, header.p_filesz, header.p_align, &layout->build_id);
        else if (header.p_type == PT_GNU_EH_FRAME &&
                 lies_within(file, header.p_offset, header.p_filesz))
            layout->eh_frame_header =
                (struct section){header.p_vaddr, header.p_offset, header.p_filesz, false};
        if (header.p_type == PT_TLS) {
            layout->tls_size = header.p_memsz;
            layout->tls_alignment = header.p_align;
        }
    }
}

static void add_section(const struct file *file, const Elf64_Shdr *header, const char *name,
                        struct elf_layout *layout)
{
    bool has_bytes =
        header->sh_type != SHT_NOBITS && lies_within(file, header->sh_offset, header->sh_size);
    /* The older way to compress a section, which -gz=zlib-gnu asks for. */
    bool is_renamed = !strncmp(name, ".zdebug_", strlen(".zdebug_"));
    const char *bare = *name == '.' ? name + 1 + is_renamed : "";
    for (size_t i = 0; i < SECTION_COUNT; i++) {
        const char *wanted = section_names[i] + 1;
        size_t length = strlen(wanted);
        bool has_suffix = layout->is_split && i >= SECTION_DEBUG_INFO;
        /* gcc gives each split type unit a section of its own, and the main unit the last. */
        if ((!layout->sections[i].size || has_suffix) && !strncmp(bare, wanted, length) &&
            !strcmp(bare + length, has_suffix ? ".dwo" : ""))
            layout->sections[i] = (struct section){header->sh_addr, header->sh_offset,
                                                   has_bytes ? header->sh_size : 0,
                                                   header->sh_flags & SHF_COMPRESSED || is_renamed};
    }
}

static void read_sections(const struct file *file, const Elf64_Ehdr *elf, struct elf_layout *layout)
{
    size_t count = MIN(elf->e_shnum, SECTION_HEADERS_MAX);
    size_t each = layout->is_64_bit ? sizeof(Elf64_Shdr) : sizeof(Elf32_Shdr);
    AUTO_FREE void *table = read_table(file, elf->e_shoff, count * each);
    if (!table || elf->e_shstrndx >= count)
        return;
    Elf64_Shdr strings = section_header(layout, table, elf->e_shstrndx);
    size_t names_size = MIN(strings.sh_size, (uint64_t)SECTION_NAMES_MAX);
    AUTO_FREE char *names = read_table(file, strings.sh_offset, names_size);
    for (size_t i = 0; names && i < count; i++) {
        Elf64_Shdr header = section_header(layout, table, i);
        if (header.sh_type == SHT_NOTE)
            read_notes(file, header.sh_offset, header.sh_size, header.sh_addralign,
                       &layout->build_id);
        if (header.sh_name < names_size)
            add_section(file, &header, names + header.sh_name, layout);
    }
}

static bool read_layout(const struct file *file, bool is_split, struct elf_layout *layout)
{
    *layout = (struct elf_layout){.is_split = is_split};
    Elf64_Ehdr header;
    if (!read_file_header(file, &header) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    layout->has_magic = true;
    layout->is_64_bit = header.e_ident[EI_CLASS] == ELFCLASS64;
    if (header.e_ident[EI_DATA] != ELFDATA2LSB ||
        (!layout->is_64_bit && header.e_ident[EI_CLASS] != ELFCLASS32))
        return false;
    layout->is_pic = header.e_type == ET_DYN;
    layout->machine = header.e_machine;
    layout->entry = header.e_entry;
    read_segments(file, &header, layout);
    read_sections(file, &header, layout);
    return true;
}

bool elf_layout_read(const struct file *file, struct elf_layout *layout)
{
    return read_layout(file, false, layout);
}

bool elf_layout_read_split(const struct file *file, struct elf_layout *layout)
{
    return read_layout(file, true, layout);
}

bool elf_file_init(struct elf_file *elf, struct file *file)
{
    elf->file = file;
    if (file && elf_layout_read(file, &elf->layout))
        return true;
    elf_file_deinit(elf);
    return false;
}

void elf_file_deinit(struct elf_file *elf)
{
    file_release(TAKE(elf->file));
}

const struct segment *elf_segment_at(const struct elf_layout *layout, uint64_t address)
{
    for (size_t i = 0; i < layout->segment_count; i++) {
        const struct segment *segment = &layout->segments[i];
        if (address >= segment->address && address - segment->address < segment->size)
            return segment;
    }
    return NULL;
}

bool elf_read_debug_link(const struct elf_file *elf, struct debug_link *link)
{
    const struct section *section = &elf->layout.sections[SECTION_DEBUG_LINK];
    char data[sizeof link->name + sizeof link->crc];
    if (section->size > sizeof data || !file_read(elf->file, section->offset, data, section->size))
        return false;
    size_t length = strnlen(data, section->size);
    size_t crc_offset = ALIGN_UP(length + 1, sizeof link->crc);
    if (!length || crc_offset + sizeof link->crc > section->size)
        return false;
    memcpy(link->name, data, length + 1);
    memcpy(&link->crc, data + crc_offset, sizeof link->crc);
    return true;
}
