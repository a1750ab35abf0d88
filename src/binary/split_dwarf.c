/*
 * With split DWARF, the binary keeps only a skeleton of each unit, with its addresses and lines.
 * The rest is in a .dwo file, which refers to those addresses by index. libdw joins the two only if
 * it may open and map files by itself, and older versions know no packages. So each unit is made
 * into an image that stands alone: the .dwo's sections, or the unit's parts of the package's, with
 * its parts of the binary's .debug_addr and .debug_ranges, and with the skeleton's base address
 * written into its first entry.
 */
#include "binary/split_dwarf.h"

#include <dwarf.h>
#include <fcntl.h>

#include "binary/compression.h"

enum {
    COLUMNS_MAX = 8,
    ID_BYTES = 8,
};

struct split_sections {
    struct buffer parts[SECTION_COUNT];
    size_t room; /* what is left of the budget */
};

/* What a skeleton knows for its unit. */
struct skeleton_facts {
    uint64_t id;
    uint64_t base_address;
    Dwarf_Half version;
};

static const enum section_name shared_sections[] = {SECTION_DEBUG_ADDR, SECTION_DEBUG_RANGES};

static void sections_deinit(struct split_sections *sections)
{
    for (size_t i = 0; i < SECTION_COUNT; i++)
        buffer_deinit(&sections->parts[i]);
}

void split_finder_init(struct split_finder *finder, const char *path, int root, uid_t owner)
{
    split_finder_deinit(finder);
    *finder = (struct split_finder){strdup(path), -1, owner};
    if (finder->path && root >= 0)
        finder->root = fcntl(root, F_DUPFD_CLOEXEC, 0);
}

void split_finder_deinit(struct split_finder *finder)
{
    if (finder->path && finder->root >= 0)
        close(finder->root);
    free(finder->path);
    ranges_deinit(&finder->bases[0]);
    ranges_deinit(&finder->bases[1]);
    elf_file_deinit(&finder->package);
    *finder = (struct split_finder){0};
}

static const char *read_text(struct debug_image *image, Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    const char *text = dwarf_formstring(dwarf_attr(die, name, &attribute));
    return text ? debug_image_string(image, text) : NULL;
}

static bool read_number(Dwarf_Die *die, unsigned name, uint64_t *number)
{
    Dwarf_Attribute attribute;
    return !dwarf_formudata(dwarf_attr(die, name, &attribute), number);
}

const char *skeleton_file_name(struct debug_image *image, Dwarf_Die *root)
{
    return read_text(image, root, DW_AT_dwo_name) ?: read_text(image, root, DW_AT_GNU_dwo_name);
}

/* `which` is an index of shared_sections. */
static bool read_base(Dwarf_Die *skeleton, size_t which, uint64_t *base)
{
    return which ? read_number(skeleton, DW_AT_GNU_ranges_base, base)
                 : read_number(skeleton, DW_AT_addr_base, base) ||
                       read_number(skeleton, DW_AT_GNU_addr_base, base);
}

void split_finder_add(struct split_finder *finder, Dwarf_Die *skeleton)
{
    uint64_t base;
    for (size_t i = 0; i < COUNT_OF(shared_sections); i++)
        if (read_base(skeleton, i, &base))
            ranges_add(&finder->bases[i], base, 1, 0);
}

/* A name in a binary must not make root lend its owner what that user may not read. */
static bool open_split_file(const struct split_finder *finder, int root, const char *path,
                            struct elf_file *elf)
{
    elf->file = file_open_path(root, path);
    if (elf->file && file_is_open_to(elf->file, finder->owner) &&
        elf_layout_read_split(elf->file, &elf->layout))
        return true;
    elf_file_deinit(elf);
    return false;
}

static uint8_t *extend(struct split_sections *sections, enum section_name name, uint64_t size)
{
    uint8_t *room = size <= sections->room ? buffer_room(&sections->parts[name], size) : NULL;
    if (room) {
        sections->room -= size;
        sections->parts[name].size += size;
    }
    return room;
}

static bool read_within(const struct elf_file *elf, enum section_name name, uint64_t offset,
                        void *data, uint64_t size)
{
    const struct section *section = &elf->layout.sections[name];
    return !section->compressed && offset <= section->size && size <= section->size - offset &&
           file_read(elf->file, section->offset + offset, data, size);
}

static bool read_whole_file(const struct elf_file *elf, struct split_sections *sections)
{
    for (int name = SECTION_DEBUG_INFO; name < SECTION_COUNT; name++) {
        uint64_t size = section_expanded_size(elf, name);
        uint8_t *room = size ? extend(sections, name, size) : NULL;
        if (size && (!room || !section_read(elf, name, room, size)))
            return false;
    }
    return true;
}

static uint64_t index_word(const struct elf_file *package, uint64_t offset, size_t size)
{
    uint64_t word = 0;
    return read_within(package, SECTION_DEBUG_CU_INDEX, offset, &word, size) ? word : 0;
}

/* A package's units share their strings, which are too many to copy for each. */
static bool gather_strings(const struct elf_file *package, unsigned version,
                           struct split_sections *sections)
{
    struct buffer *offsets = &sections->parts[SECTION_DEBUG_STR_OFFSETS];
    uint64_t total = package->layout.sections[SECTION_DEBUG_STR].size;
    if (offsets->size >= 4 && !memcmp(offsets->data, "\xff\xff\xff\xff", 4))
        return false; /* 64-bit DWARF */
    for (size_t at = version < 5 ? 0 : 8; at + 4 <= offsets->size; at += 4) {
        uint32_t offset, moved = (uint32_t)sections->parts[SECTION_DEBUG_STR].size;
        memcpy(&offset, offsets->data + at, 4);
        memcpy(offsets->data + at, &moved, 4);
        char text[256];
        for (size_t done = 0, length = sizeof text; length == sizeof text; done += length) {
            size_t size = MIN(sizeof text, total - MIN(total, offset + done));
            if (!read_within(package, SECTION_DEBUG_STR, offset + done, text, size))
                return false;
            length = strnlen(text, size);
            uint8_t *room = extend(sections, SECTION_DEBUG_STR, length + (length < sizeof text));
            if (!room)
                return false;
            memcpy(room, text, length);
            if (length < sizeof text)
                room[length] = 0;
        }
    }
    return true;
}

/* The index is a hash table of ids, then a row of offsets for each unit, then rows of sizes. */
static bool read_from_package(const struct elf_file *package, struct skeleton_facts facts,
                              struct split_sections *sections)
{
    uint64_t columns = index_word(package, 4, 4), units = index_word(package, 8, 4);
    uint64_t slots = index_word(package, 12, 4), slot = facts.id, row = 0;
    if (columns > COLUMNS_MAX || slots > package->layout.sections[SECTION_DEBUG_CU_INDEX].size / 12)
        return false;
    for (uint64_t tries = 0; tries < slots && !row; tries++, slot += facts.id >> 32 | 1) {
        slot &= slots - 1;
        if (!(row = index_word(package, 16 + 8 * slots + 4 * slot, 4)))
            return false;
        row = index_word(package, 16 + 8 * slot, 8) == facts.id ? row : 0;
    }
    bool is_standard = index_word(package, 0, 2) == 5;
    const enum section_name names[] = {
        [DW_SECT_INFO] = SECTION_DEBUG_INFO,
        [DW_SECT_ABBREV] = SECTION_DEBUG_ABBREV,
        [DW_SECT_LOCLISTS] = is_standard ? SECTION_DEBUG_LOCLISTS : SECTION_DEBUG_LOC,
        [DW_SECT_STR_OFFSETS] = SECTION_DEBUG_STR_OFFSETS,
        [DW_SECT_RNGLISTS] = is_standard ? SECTION_DEBUG_RNGLISTS : 0,
    };
    for (uint64_t column = 0; row && column < columns; column++) {
        uint64_t head = 16 + 12 * slots + 4 * column, kind = index_word(package, head, 4);
        uint64_t offset = index_word(package, head + 4 * columns * row, 4);
        uint64_t size = index_word(package, head + 4 * columns * (row + units), 4);
        if (kind >= COUNT_OF(names) || !names[kind] || !size)
            continue;
        uint8_t *room = extend(sections, names[kind], size);
        if (!room || !read_within(package, names[kind], offset, room, size))
            return false;
    }
    return row && gather_strings(package, facts.version, sections);
}

/* Moves the cursor to the attributes of the abbreviation with this code. */
static bool seek_abbreviation(struct cursor *table, uint64_t code)
{
    for (uint64_t next; (next = cursor_uleb(table));) {
        cursor_uleb(table); /* the tag */
        cursor_byte(table); /* whether it has children */
        if (next == code)
            return !table->failed;
        for (uint64_t attribute = 1, form = 1; attribute || form;) {
            attribute = cursor_uleb(table);
            if ((form = cursor_uleb(table)) == DW_FORM_implicit_const)
                cursor_sleb(table);
        }
    }
    return false;
}

static bool insert_bytes(struct buffer *buffer, size_t at, const void *bytes, size_t size)
{
    if (!buffer_room(buffer, size))
        return false;
    memmove(buffer->data + at + size, buffer->data + at, buffer->size - at);
    memcpy(buffer->data + at, bytes, size);
    buffer->size += size;
    return true;
}

/*
 * No entry may move, so the base address takes the eight bytes of the unit's id. In DWARF 5 those
 * end the header, and the unit becomes a plain one. In DWARF 4 they are an attribute, which has to
 * stay, without bytes, for libdw to read the location lists as a split unit's.
 */
static bool give_base_address(struct split_sections *sections, struct skeleton_facts facts,
                              uint64_t *root_offset)
{
    static const uint8_t low_pc[] = {DW_AT_low_pc, DW_FORM_addr};
    static const uint8_t old_id[] = {0xb1, 0x42, DW_FORM_data8}; /* DW_AT_GNU_dwo_id */
    static const uint8_t new_id[] = {DW_FORM_implicit_const, 0, DW_AT_low_pc};
    struct buffer *info = &sections->parts[SECTION_DEBUG_INFO];
    struct buffer *abbreviations = &sections->parts[SECTION_DEBUG_ABBREV];
    struct cursor units = cursor_over(info->data, info->size), unit;
    size_t offset_size;
    uint8_t *type;
    do {
        unit = cursor_take(&units, cursor_unit_length(&units, &offset_size));
        if (cursor_unsigned(&unit, 2) != facts.version || units.failed)
            return false;
        type = info->data + (unit.next - info->data);
    } while (facts.version == 5 && cursor_byte(&unit) != DW_UT_split_compile);
    cursor_take(&unit, offset_size + 1);
    *root_offset = (uint64_t)(unit.next - info->data);
    uint8_t *root = info->data + *root_offset;
    if (facts.version == 5 && cursor_unsigned(&unit, ID_BYTES) != facts.id)
        return false;
    struct cursor table = cursor_over(abbreviations->data, abbreviations->size);
    if (!seek_abbreviation(&table, cursor_uleb(&unit)) || unit.failed)
        return false;
    if (facts.version == 5) {
        size_t code_size = (size_t)(unit.next - root) - ID_BYTES;
        *type = DW_UT_compile;
        memmove(root, root + ID_BYTES, code_size);
        memcpy(root + code_size, &facts.base_address, ID_BYTES);
        return insert_bytes(abbreviations, abbreviations->size - table.left, low_pc, sizeof low_pc);
    }
    uint8_t *id = memmem(unit.next, MIN(unit.left, (size_t)PATH_MAX), &facts.id, ID_BYTES);
    const uint8_t *attribute = memmem(table.next, table.left, old_id, sizeof old_id);
    if (!id || !attribute)
        return false;
    memcpy(id, &facts.base_address, ID_BYTES);
    size_t form = (size_t)(attribute - abbreviations->data) + 2;
    abbreviations->data[form] = DW_FORM_addr;
    return insert_bytes(abbreviations, form, new_id, sizeof new_id);
}

static bool add_shared_parts(const struct split_finder *finder, struct debug_image *image,
                             Dwarf_Die *skeleton, struct split_sections *sections)
{
    for (size_t i = 0; i < COUNT_OF(shared_sections); i++) {
        const struct ranges *bases = &finder->bases[i];
        uint64_t base = 0;
        if (!read_base(skeleton, i, &base) && i && dwarf_hasattr(skeleton, DW_AT_dwo_name))
            continue;
        size_t rank = ranges_rank(bases, base);
        struct cursor part =
            debug_image_read(image, shared_sections[i], base,
                             rank < bases->count ? bases->items[rank].start - base : UINT64_MAX);
        uint8_t *room = extend(sections, shared_sections[i], part.left);
        if (!room)
            return false;
        memcpy(room, part.next, part.left);
    }
    return true;
}

static struct debug_image *make_image(const struct split_sections *sections, size_t budget)
{
    CLEANUP(elf_file_deinit) struct elf_file elf = {.layout.is_64_bit = true};
    AUTO_BUFFER struct buffer all = {0};
    for (int name = SECTION_DEBUG_INFO; name < SECTION_COUNT; name++) {
        const struct buffer *part = &sections->parts[name];
        elf.layout.sections[name] = (struct section){.offset = all.size, .size = part->size};
        buffer_append(&all, part->data, part->size);
    }
    elf.file = all.failed ? NULL : file_from_memory(TAKE(all.data), all.size);
    return debug_image_open_whole(&elf, budget);
}

/* Where the compiler wrote it, or else beside the binary. False if the path is too long. */
static bool format_place(const struct split_finder *finder, int place, const char *directory,
                         const char *name, char *path)
{
    int beside = (int)(basename(finder->path) - finder->path), length;
    if (place)
        length = snprintf(path, PATH_MAX, "%.*s%s", beside, finder->path,
                          place == 1 ? name : basename(name));
    else
        length = snprintf(path, PATH_MAX, "%s/%s", *name == '/' ? "" : directory, name);
    return length < PATH_MAX;
}

static void prepare(struct split_finder *finder)
{
    char path[PATH_MAX];
    finder->is_ready = true;
    ranges_sort(&finder->bases[0]);
    ranges_sort(&finder->bases[1]);
    if (snprintf(path, sizeof path, "%s.dwp", finder->path) < PATH_MAX &&
        !open_split_file(finder, finder->root, path, &finder->package) && finder->root >= 0)
        open_split_file(finder, -1, path, &finder->package);
}

struct debug_image *split_unit_open(struct split_finder *finder, struct debug_image *image,
                                    Dwarf_Die *skeleton, size_t budget, Dwarf_Die *root)
{
    enum {
        PLACES = 3
    };
    const char *name = skeleton_file_name(image, skeleton);
    const char *directory = read_text(image, skeleton, DW_AT_comp_dir) ?: ".";
    struct skeleton_facts facts = {0};
    uint8_t address_size;
    Dwarf_Die same;
    if (!finder->path || !name ||
        !dwarf_cu_die(skeleton->cu, &same, &facts.version, NULL, &address_size, NULL, NULL, NULL) ||
        address_size != ID_BYTES)
        return NULL;
    /* dwarf_cu_info, the only call that tells the id in a header, might open the file by itself. */
    if (facts.version == 5)
        memcpy(&facts.id, (const uint8_t *)skeleton->addr - ID_BYTES, ID_BYTES);
    else if (!read_number(skeleton, DW_AT_GNU_dwo_id, &facts.id))
        return NULL;
    Dwarf_Attribute low_pc;
    dwarf_formaddr(dwarf_attr(skeleton, DW_AT_low_pc, &low_pc), &facts.base_address);
    if (!finder->is_ready)
        prepare(finder);
    /* The package, then each place under the target's root, then each under our own. */
    for (int try = finder->package.file ? -1 : 0; try < (finder->root < 0 ? 1 : 2) * PLACES;
         try++) {
        CLEANUP(sections_deinit) struct split_sections sections = {.room = budget};
        CLEANUP(elf_file_deinit) struct elf_file file = {0};
        char path[PATH_MAX];
        uint64_t offset;
        bool is_read =
            try < 0 ? read_from_package(&finder->package, facts, &sections)
                    : format_place(finder, try % PLACES, directory, name, path) &&
                          open_split_file(finder, try < PLACES ? finder->root : -1, path, &file) &&
                          read_whole_file(&file, &sections);
        if (!is_read || !give_base_address(&sections, facts, &offset) ||
            !add_shared_parts(finder, image, skeleton, &sections))
            continue;
        struct debug_image *split = make_image(&sections, budget);
        if (split && dwarf_offdie(debug_image_dwarf(split), offset, root))
            return split;
        debug_image_close(split);
    }
    return NULL;
}
