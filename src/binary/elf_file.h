/* Where the parts of an ELF file lie. Little-endian files of either class. */
#pragma once

#include <elf.h>
#include <limits.h>

#include "binary/file.h"
#include "model/stack.h"

enum section_name {
    SECTION_TEXT,
    SECTION_INIT,
    SECTION_FINI,
    SECTION_SYMTAB,
    SECTION_STRTAB,
    SECTION_DYNSYM,
    SECTION_DYNSTR,
    SECTION_DYNAMIC,
    SECTION_RELA_PLT,
    SECTION_RELA_DYN,
    SECTION_PLT, /* the four kinds of PLT stay together */
    SECTION_PLT_SEC,
    SECTION_PLT_GOT,
    SECTION_IPLT,
    SECTION_GOT,
    SECTION_EH_FRAME,
    SECTION_DEBUG_FRAME,
    SECTION_DEBUG_LINK,
    SECTION_DEBUG_ALT_LINK,
    SECTION_MINI_DEBUG_INFO,
    SECTION_GO_BUILD_INFO,
    SECTION_COMMENT,
    SECTION_GOLD_VERSION,
    SECTION_BOLT_INFO,
    SECTION_DEBUG_CU_INDEX,
    SECTION_DEBUG_SUP,
    SECTION_DEBUG_INFO, /* this and the rest make up a struct debug_image */
    SECTION_DEBUG_LINE,
    SECTION_DEBUG_STR,
    SECTION_DEBUG_ABBREV,
    SECTION_DEBUG_LINE_STR,
    SECTION_DEBUG_STR_OFFSETS,
    SECTION_DEBUG_ADDR,
    SECTION_DEBUG_RANGES,
    SECTION_DEBUG_RNGLISTS,
    SECTION_DEBUG_LOC, /* only a whole image has this and the rest */
    SECTION_DEBUG_LOCLISTS,
    SECTION_DEBUG_TYPES,
    SECTION_COUNT,
};

extern const char *const section_names[SECTION_COUNT];

/* It lies within the file. The size is 0 if it is absent or has no bytes there. */
struct section {
    uint64_t address;
    uint64_t offset;
    uint64_t size;
    bool compressed;
};

struct segment {
    uint64_t address;
    uint64_t offset;
    uint64_t size; /* in the file */
    bool executable;
};

struct build_id {
    uint8_t size;
    uint8_t bytes[BUILD_ID_MAX];
};

enum {
    SEGMENTS_MAX = 16
};

struct elf_layout {
    bool has_magic; /* set even if the rest is damaged */
    bool is_64_bit;
    bool is_pic;
    bool is_split; /* see elf_layout_read_split */
    uint16_t machine;
    uint64_t entry;
    uint64_t lowest_address;
    uint64_t highest_address;
    struct build_id build_id;
    struct section eh_frame_header;
    uint64_t tls_size; /* of the thread-local segment */
    uint64_t tls_alignment;
    size_t segment_count;
    struct segment segments[SEGMENTS_MAX];
    struct section sections[SECTION_COUNT];
};

/* An open file with its layout. Zero is no file. */
struct elf_file {
    struct file *file;
    struct elf_layout layout;
};

/* False if the file header is unusable. Damage further on only leaves parts out. */
bool elf_layout_read(const struct file *file, struct elf_layout *layout);

/* The same for split DWARF, whose sections have names that end in .dwo. */
bool elf_layout_read_split(const struct file *file, struct elf_layout *layout);

/* Takes the file, which may be NULL. */
bool elf_file_init(struct elf_file *elf, struct file *file);
void elf_file_deinit(struct elf_file *elf);

static inline bool elf_has(const struct elf_file *elf, enum section_name name)
{
    return elf->file && elf->layout.sections[name].size;
}

const struct segment *elf_segment_at(const struct elf_layout *layout, uint64_t address);

struct debug_link {
    char name[NAME_MAX + 1];
    uint32_t crc;
};

bool elf_read_debug_link(const struct elf_file *elf, struct debug_link *link);

/* Finds the GNU build ID in a run of notes. */
bool build_id_from_notes(const void *notes, size_t size, size_t alignment, struct build_id *id);
bool build_id_equal(const struct build_id *left, const struct build_id *right);
