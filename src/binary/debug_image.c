#include "binary/debug_image.h"

#include <dwarf.h>
#include <sys/mman.h>

#include "base/macros.h"
#include "base/map.h"
#include "binary/compression.h"
#include "binary/demangle.h"

#define SECTION_BYTES_MAX (UINT64_C(16) << 30)

enum {
    FIRST_PART = SECTION_DEBUG_INFO,
    PART_COUNT = SECTION_COUNT - FIRST_PART,
    LOADED_WHILE_INDEXING = 4 << 20,
    ENTRY_BYTES = 4096, /* loaded for an entry, whose length only libdw knows */
    ABBREVIATIONS_MAX = 1 << 14,
    /* What libdw allocates for each: */
    UNIT_COST = 1536,
    ABBREVIATION_COST = 96,
};

struct image_section {
    uint8_t *data;
    uint64_t size;
    uint8_t *loaded; /* a bit for each page; NULL if the section is held whole */
};

struct image_header {
    Elf64_Ehdr file;
    Elf64_Shdr sections[PART_COUNT + 2];
    char names[256];
};

struct debug_image {
    struct elf_file source;
    size_t budget;
    bool is_whole;
    size_t page;
    uint8_t *base;
    size_t size;
    struct image_section parts[PART_COUNT];
    Elf *elf;
    Dwarf *dwarf;
    size_t held_bytes;
    size_t loaded_bytes;
    struct map owed; /* by unit: what libdw may yet allocate for it, as an integer */
    uint64_t abbreviation_bytes_scanned;
};

static size_t bitmap_size(const struct debug_image *image, const struct image_section *part)
{
    return part->size / image->page / 8 + 1;
}

static bool plan_parts(struct debug_image *image)
{
    image->size = image->page;
    for (int name = FIRST_PART; name < SECTION_COUNT; name++) {
        struct image_section *part = &image->parts[name - FIRST_PART];
        if (image->is_whole || name < SECTION_DEBUG_LOC)
            part->size = section_expanded_size(&image->source, name);
        if (part->size > SECTION_BYTES_MAX)
            return false;
        /* A zero byte at least follows each, to end any string. */
        image->size += ALIGN_UP(part->size + 1, image->page);
        if (image->is_whole || name > SECTION_DEBUG_STR ||
            image->source.layout.sections[name].compressed)
            image->held_bytes += part->size;
        else if (!(part->loaded = calloc(1, bitmap_size(image, part))))
            return false;
    }
    return image->held_bytes <= image->budget;
}

static bool fill_image(struct debug_image *image)
{
    struct image_header *header = (struct image_header *)image->base;
    size_t offset = image->page, name_offset = 1, count = 2;
    for (int name = FIRST_PART; name < SECTION_COUNT; name++) {
        struct image_section *part = &image->parts[name - FIRST_PART];
        part->data = image->base + offset;
        if (part->size && !part->loaded &&
            !section_read(&image->source, name, part->data, part->size))
            return false;
        if (part->size)
            header->sections[count++] = (Elf64_Shdr){(uint32_t)name_offset, SHT_PROGBITS,
                                                     .sh_offset = offset, .sh_size = part->size};
        name_offset =
            (size_t)(stpcpy(header->names + name_offset, section_names[name]) - header->names) + 1;
        offset += ALIGN_UP(part->size + 1, image->page);
    }
    header->sections[1] =
        (Elf64_Shdr){0, SHT_STRTAB, .sh_offset = offsetof(struct image_header, names),
                     .sh_size = sizeof header->names};
    header->file = (Elf64_Ehdr){
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_DYN,
        .e_machine = image->source.layout.machine,
        .e_version = EV_CURRENT,
        .e_shoff = offsetof(struct image_header, sections),
        .e_ehsize = sizeof header->file,
        .e_shentsize = sizeof *header->sections,
        .e_shnum = (uint16_t)count,
        .e_shstrndx = 1,
    };
    return true;
}

static struct debug_image *open_image(const struct elf_file *elf, size_t budget, bool is_whole)
{
    CLEANUP(debug_image_close_scoped) struct debug_image *image = calloc(1, sizeof *image);
    if (!image || !elf->file)
        return NULL;
    image->source = (struct elf_file){file_retain(elf->file), elf->layout};
    image->budget = budget;
    image->is_whole = is_whole;
    image->page = (size_t)getpagesize();
    if (!plan_parts(image))
        return NULL;
    void *base = mmap(NULL, image->size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (base == MAP_FAILED)
        return NULL;
    image->base = base;
    madvise(base, image->size, MADV_NOHUGEPAGE);
    elf_version(EV_CURRENT);
    image->elf = fill_image(image) ? elf_memory(base, image->size) : NULL;
    if (is_whole)
        elf_file_deinit(&image->source);
    image->dwarf = image->elf ? dwarf_begin_elf(image->elf, DWARF_C_READ, NULL) : NULL;
    return image->dwarf ? TAKE(image) : NULL;
}

struct debug_image *debug_image_open(const struct elf_file *elf, size_t budget)
{
    return open_image(elf, budget, false);
}

struct debug_image *debug_image_open_whole(const struct elf_file *elf, size_t budget)
{
    return open_image(elf, budget, true);
}

void debug_image_close(struct debug_image *image)
{
    if (!image)
        return;
    dwarf_end(image->dwarf);
    elf_end(image->elf);
    if (image->base)
        munmap(image->base, image->size);
    for (size_t i = 0; i < PART_COUNT; i++)
        free(image->parts[i].loaded);
    map_deinit(&image->owed);
    elf_file_deinit(&image->source);
    free(image);
}

Dwarf *debug_image_dwarf(const struct debug_image *image)
{
    return image->dwarf;
}

size_t debug_image_memory(const struct debug_image *image)
{
    return image ? image->held_bytes + image->loaded_bytes : 0;
}

static bool is_loaded(const struct image_section *part, size_t page)
{
    return part->loaded[page / 8] >> page % 8 & 1;
}

static bool load_pages(struct debug_image *image, enum section_name name, size_t page, size_t end)
{
    struct image_section *part = &image->parts[name - FIRST_PART];
    while (page < end) {
        size_t first = page;
        while (page < end && !is_loaded(part, page))
            page++;
        if (page == first) {
            page++;
            continue;
        }
        size_t offset = first * image->page, size = MIN(page * image->page, part->size) - offset;
        if (image->loaded_bytes + size > image->budget)
            return false;
        image->loaded_bytes += size;
        if (!file_read(image->source.file, image->source.layout.sections[name].offset + offset,
                       part->data + offset, size)) {
            memset(part->data + offset, 0, size);
            return false;
        }
        for (; first < page; first++)
            part->loaded[first / 8] |= (uint8_t)(1U << first % 8);
    }
    return true;
}

struct cursor debug_image_read(struct debug_image *image, enum section_name name, uint64_t offset,
                               uint64_t size)
{
    const struct image_section *part = &image->parts[name - FIRST_PART];
    struct cursor failure = {part->data, 0, true};
    if (offset >= part->size)
        return failure;
    size = MIN(size, part->size - offset);
    if (part->loaded && !load_pages(image, name, offset / image->page,
                                    ALIGN_UP(offset + size, image->page) / image->page))
        return failure;
    return cursor_over(part->data + offset, size);
}

static struct cursor read_at(struct debug_image *image, const void *pointer, uint64_t size)
{
    for (int name = FIRST_PART; image && name < SECTION_COUNT; name++) {
        const struct image_section *part = &image->parts[name - FIRST_PART];
        uint64_t offset = (uintptr_t)pointer - (uintptr_t)part->data;
        if (offset < part->size)
            return debug_image_read(image, name, offset, size);
    }
    return (struct cursor){pointer, 0, true};
}

const char *debug_image_string(struct debug_image *image, const char *text)
{
    return !read_at(image, text, SYMBOL_LENGTH_MAX).failed && *text ? text : NULL;
}

void debug_image_trim(struct debug_image *image, size_t allowed)
{
    if (!image || image->loaded_bytes <= allowed)
        return;
    for (size_t i = 0; i < PART_COUNT; i++) {
        struct image_section *part = &image->parts[i];
        if (part->loaded) {
            madvise(part->data, ALIGN_UP(part->size, image->page), MADV_DONTNEED);
            memset(part->loaded, 0, bitmap_size(image, part));
        }
    }
    image->loaded_bytes = 0;
}

/*
 * libdw parses a unit's abbreviations as far as the codes that it meets, and keeps them, even where
 * units share a table. Counts them all, and in *needed those up to `code`.
 */
static size_t count_abbreviations(struct debug_image *image, uint64_t offset, uint64_t code,
                                  size_t *needed)
{
    struct cursor table = debug_image_read(image, SECTION_DEBUG_ABBREV, offset, 1 << 20);
    size_t count = 0, size = table.left;
    *needed = 0;
    for (uint64_t next; (next = cursor_uleb(&table));) {
        count++;
        if (next == code && !*needed)
            *needed = count;
        cursor_uleb(&table); /* the tag */
        cursor_byte(&table); /* whether it has children */
        for (uint64_t attribute = 1, form = 1; attribute || form;) {
            attribute = cursor_uleb(&table);
            form = cursor_uleb(&table);
            if (form == DW_FORM_implicit_const)
                cursor_sleb(&table);
        }
    }
    *needed = *needed ? *needed : count;
    image->abbreviation_bytes_scanned += size - table.left;
    return table.failed && size == 1 << 20 ? SIZE_MAX : count;
}

bool debug_image_next_unit(struct debug_image *image, uint64_t *offset, Dwarf_Die *root)
{
    debug_image_trim(image, LOADED_WHILE_INDEXING);
    struct cursor unit = debug_image_read(image, SECTION_DEBUG_INFO, *offset, ENTRY_BYTES);
    Dwarf_Off next, abbreviations;
    size_t header_size, needed;
    if (unit.failed ||
        dwarf_nextcu(image->dwarf, *offset, &next, &header_size, &abbreviations, NULL, NULL) ||
        next <= *offset)
        return false;
    cursor_take(&unit, header_size);
    size_t count = count_abbreviations(image, abbreviations, cursor_uleb(&unit), &needed);
    size_t cost = UNIT_COST + needed * ABBREVIATION_COST;
    if (count > ABBREVIATIONS_MAX || image->held_bytes + cost > image->budget ||
        image->abbreviation_bytes_scanned > 8 * image->budget ||
        !dwarf_offdie(image->dwarf, *offset + header_size, root))
        return false;
    image->held_bytes += cost;
    *offset = next;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    void *owed = (void *)((count - needed) * ABBREVIATION_COST + 1);
    return map_put(&image->owed, (uintptr_t)root->cu, owed);
}

bool debug_image_load_entry(struct debug_image *image, const Dwarf_Die *die, uint64_t size)
{
    /* libdw takes the bases of addresses and strings from the unit's first entry, and keeps them.
     */
    Dwarf_Die root;
    if (!dwarf_cu_die(die->cu, &root, NULL, NULL, NULL, NULL, NULL, NULL) ||
        read_at(image, root.addr, ENTRY_BYTES).failed ||
        read_at(image, die->addr, MAX(size, (uint64_t)ENTRY_BYTES)).failed)
        return false;
    image->held_bytes += (uintptr_t)map_remove(&image->owed, (uintptr_t)die->cu);
    return image->held_bytes <= 2 * image->budget;
}
