#include "output/export/ctf/sites.h"

#include <dwarf.h>

#include "binary/app_definition.h"
#include "binary/debug_file.h"
#include "binary/line_table.h"
#include "model/fields.h"
#include "output/export/ids.h"

enum {
    ANSWERS_MAX = 1 << 14,
    BINARIES_MAX = 1 << 12,
    SITES_MAX = 1 << 18,
    DEBUG_BUDGET = 256 << 20,
    RANGE_SIZE_MAX = 1 << 14, /* of the code of a few dozen rows */
    SCAN_SIZE = 1 << 20,
    SCAN_OVERLAP = 64 << 10, /* more than a definition takes */
    /* A macro's __LINE__ may be its last line, while its code is given its first. */
    MACRO_LINES_MAX = 20,
};

struct event_site {
    uint64_t address;  /* or 0 */
    uint32_t distance; /* in lines, from that of the address */
    char file[];
};

struct site_binary {
    struct map sites; /* by the last part of the file's path, and the line */
    struct map files; /* by the first of those alone */
    uint64_t first_address;
};

static uint64_t site_key(const char *file, uint64_t line)
{
    return hash_text(basename(file), line);
}

/* Whether the two agree as far as the shorter goes, less any "./" and "../" at its start. */
static bool is_same_file(const char *path, const char *other)
{
    const char *left = path + strlen(path), *right = other + strlen(other);
    while (left > path && right > other && left[-1] == right[-1]) {
        left--;
        right--;
    }
    return left == path || right == other || left[-1] == '.' || right[-1] == '.';
}

static void add_site(struct site_binary *binary, const struct definition *definition)
{
    size_t size = strlen(definition->file) + 1;
    uint64_t key = site_key(definition->file, definition->line);
    if (binary->sites.count >= SITES_MAX || map_get(&binary->sites, key))
        return;
    struct event_site *site = map_get_or_allocate(&binary->sites, key, sizeof *site + size);
    if (!site)
        return;
    memcpy(site->file, definition->file, size);
    map_put(&binary->files, site_key(site->file, 0), site);
}

/* A binary without definitions, as most libraries are, is thus spared the reading of its DWARF. */
static void find_definitions(struct site_binary *binary, const struct elf_file *elf)
{
    AUTO_FREE uint8_t *data = malloc(SCAN_SIZE + SCAN_OVERLAP);
    for (size_t i = 0; data && i < elf->layout.segment_count; i++) {
        const struct segment *segment = &elf->layout.segments[i];
        for (uint64_t done = 0; done < segment->size; done += SCAN_SIZE) {
            size_t size = MIN(segment->size - done, (uint64_t)SCAN_SIZE + SCAN_OVERLAP);
            if (!file_read(elf->file, segment->offset + done, data, size))
                return;
            struct definition definition;
            for (size_t offset = 0; definition_find(data, size, &offset, &definition);)
                add_site(binary, &definition);
        }
    }
}

struct unit_search {
    struct site_binary *binary;
    const struct line_table *lines;
    struct arena paths;
};

static void consider_row(struct unit_search *search, const struct line_row *row)
{
    if (row->file >= search->lines->files.count)
        return;
    const char *name = search->lines->files.items[row->file].name;
    if (!map_get(&search->binary->files, site_key(name, 0)))
        return;
    for (uint32_t distance = 0; distance <= MACRO_LINES_MAX; distance++) {
        struct event_site *site =
            map_get(&search->binary->sites, site_key(name, row->line + distance));
        if (!site || (site->address && site->distance <= distance))
            continue;
        const char *path = line_table_path(search->lines, row->file, &search->paths);
        if (path && is_same_file(path, site->file)) {
            site->address = row->address;
            site->distance = distance;
        }
        arena_reset(&search->paths);
    }
}

/* Of several rows for one address a reader takes the last, so this asks as a reader would. */
static void visit_rows(struct unit_search *search, struct debug_image *image)
{
    const struct ranges *index = &search->lines->index;
    for (const struct range *range = index->items; range < index->items + index->count; range++) {
        for (uint64_t offset = 0; offset < MIN(range->size, (uint32_t)RANGE_SIZE_MAX); offset++) {
            struct line_row row;
            if (line_table_find(search->lines, image, range->start + offset, &row) &&
                row.address == range->start + offset)
                consider_row(search, &row);
        }
    }
}

static bool has_file(const struct site_binary *binary, const struct line_table *lines)
{
    for (size_t i = 0; i < lines->files.count; i++)
        if (map_get(&binary->files, site_key(lines->files.items[i].name, 0)))
            return true;
    return false;
}

static void place_sites(struct site_binary *binary, const struct elf_file *debug)
{
    CLEANUP(debug_image_close_scoped)
    struct debug_image *image = debug_image_open(debug, DEBUG_BUDGET);
    Dwarf_Die root;
    for (uint64_t offset = 0; image && debug_image_next_unit(image, &offset, &root);) {
        Dwarf_Attribute attribute;
        Dwarf_Word start;
        if (dwarf_formudata(dwarf_attr(&root, DW_AT_stmt_list, &attribute), &start) != 0)
            continue;
        const char *directory = dwarf_formstring(dwarf_attr(&root, DW_AT_comp_dir, &attribute));
        CLEANUP(line_table_deinit) struct line_table lines = {0};
        line_table_load(&lines, image, start,
                        directory ? debug_image_string(image, directory) : NULL);
        struct unit_search search = {binary, &lines};
        if (has_file(binary, &lines))
            visit_rows(&search, image);
        arena_deinit(&search.paths);
        debug_image_trim(image, DEBUG_BUDGET / 8);
    }
}

static void read_binary(struct site_binary *binary, const struct module *module, uint64_t size)
{
    CLEANUP(elf_file_deinit) struct elf_file elf = {0};
    CLEANUP(elf_file_deinit) struct elf_file debug = {0};
    struct build_id id = module_build_id(module);
    if (!elf_file_init(&elf, file_open_path(-1, module->path)) ||
        (id.size ? !build_id_equal(&id, &elf.layout.build_id)
                 : elf.layout.highest_address - elf.layout.lowest_address != size))
        return;
    binary->first_address = elf.layout.lowest_address & ~(uint64_t)(getpagesize() - 1);
    find_definitions(binary, &elf);
    char path[PATH_MAX];
    if (binary->sites.count && elf_has(&elf, SECTION_DEBUG_LINE))
        place_sites(binary, &elf);
    else if (binary->sites.count &&
             debug_file_find(&(struct debug_search){module, -1, UINT64_MAX}, &debug, path))
        place_sites(binary, &debug);
}

/* From all the events about one binary. A kept event's strings are terminated. */
static struct module describe_module(const struct address_space *space, uint64_t base)
{
    struct module module = {0};
    for (size_t i = 0; i < space->events.count; i++) {
        const struct event *event = &space->events.items[i]->event;
        if (space->events.items[i]->base != base)
            continue;
        const struct value *path = value_at(event, string_field(event->type, "path"));
        const struct value *link = value_at(event, string_field(event->type, "filename"));
        int id = event_type_field(event->type, "build_id");
        module.path = path ? path->data : module.path;
        module.debug_link = link ? link->data : module.debug_link;
        module.debug_link_crc = (uint32_t)event_integer(event, "crc", module.debug_link_crc);
        if (value_at(event, id) && event->type->fields[id].kind == KIND_BYTES) {
            module.build_id_size = (uint8_t)MIN(event->values[id].length, (uint32_t)BUILD_ID_MAX);
            memcpy(module.build_id, event->values[id].data, module.build_id_size);
        }
    }
    return module;
}

static const struct site_binary *find_binary(struct event_sites *sites,
                                             const struct address_space *space,
                                             const struct kept_event *load)
{
    struct module module = describe_module(space, load->base);
    uint64_t key = hash_text(module.path, XXH3_64bits(module.build_id, module.build_id_size));
    struct site_binary *binary = map_get(&sites->binaries, key);
    if (!binary && module.path && sites->binaries.count < BINARIES_MAX &&
        (binary = map_get_or_allocate(&sites->binaries, key, sizeof *binary)))
        read_binary(binary, &module, event_integer(&load->event, "memsz", 0));
    return binary;
}

static uint64_t search_space(struct event_sites *sites, const struct address_space *space,
                             const char *file, const char *line)
{
    uint64_t key = site_key(file, strtoul(line, NULL, 10));
    for (size_t i = 0; i < space->events.count; i++) {
        const struct kept_event *load = space->events.items[i];
        if (space_change_of(load->event.type) != SPACE_LOAD)
            continue;
        const struct site_binary *binary = find_binary(sites, space, load);
        const struct event_site *site = binary ? map_get(&binary->sites, key) : NULL;
        if (site && strcmp(site->file, file) == 0)
            return site->address ? site->address - binary->first_address + load->base : 0;
    }
    return 0;
}

uint64_t ctf_sites_find(struct event_sites *sites, const struct address_spaces *spaces,
                        const struct event *event)
{
    const struct address_space *space = event->task ? spaces_find(spaces, event->task->pid) : NULL;
    uint64_t key = hash_number((uintptr_t)event->type, space ? space->version : 0);
    uint64_t *answer = map_get(&sites->answers, key);
    if (UNLIKELY(!answer)) {
        if (sites->answers.count >= ANSWERS_MAX)
            map_deinit_and_free(&sites->answers);
        const char *file = type_attribute(event->type, "file");
        const char *line = type_attribute(event->type, "line");
        answer = map_get_or_allocate(&sites->answers, key, sizeof *answer);
        if (answer && space && file && line)
            *answer = search_space(sites, space, file, line);
    }
    return answer ? *answer : 0;
}

void ctf_sites_deinit(struct event_sites *sites)
{
    MAP_FOR_EACH (entry, &sites->binaries) {
        struct site_binary *binary = entry->value;
        map_deinit_and_free(&binary->sites);
        map_deinit(&binary->files);
    }
    map_deinit_and_free(&sites->binaries);
    map_deinit_and_free(&sites->answers);
}
