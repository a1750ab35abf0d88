#include "record/sources/mappings/loader.h"

#include <inttypes.h>
#include <xxhash.h>

#include "base/maps.h"
#include "base/text.h"
#include "record/sources/mappings/moved_code.h"

#define SEGMENT_GAP_MAX (2 << 20) /* between two segments of one binary */

static const struct module foreign_vdso = {.path = "[vdso]", .kind = MODULE_ANONYMOUS};

struct error *loader_init(struct mapping_loader *loader)
{
    *loader = (struct mapping_loader){.page_size = (uint64_t)sysconf(_SC_PAGESIZE)};
    return binary_set_create(&loader->binaries);
}

void loader_deinit(struct mapping_loader *loader)
{
    opener_destroy(loader->opener);
    binary_set_destroy_scoped(&loader->binaries);
    map_deinit(&loader->known);
    map_deinit(&loader->listed);
    buffer_deinit(&loader->maps);
}

static bool add_range(code_range_list *list, struct code_range range)
{
    return range.start >= range.end || ARRAY_PUSH(list, range);
}

/* Compilers at run time map such memory twice, once to write and once to run. */
static bool is_shared_memory(const char *path)
{
    return starts_with(path, "/memfd:") || starts_with(path, "/dev/zero") ||
           starts_with(path, "/SYSV") || starts_with(path, "/anon_hugepage");
}

static struct binary *find_binary(struct mapping_loader *loader, const struct mapped_file *file,
                                  int32_t pid)
{
    uint64_t key = XXH3_64bits_withSeed(file->path, strlen(file->path),
                                        XXH3_64bits(&file->identity, sizeof file->identity));
    struct map *known = file->only_inode_known ? &loader->listed : &loader->known;
    struct binary *binary = map_get(known, key);
    if (binary)
        return binary;
    AUTO_CLOSE int fd = loader->opener ? opener_take(loader->opener, file) : -1;
    if (fd < 0)
        fd = mapped_file_open(file);
    binary = binary_set_open(loader->binaries, fd, mapped_file_shown_path(file), pid);
    if (binary && fd >= 0 && !map_put(known, key, binary))
        return NULL;
    return binary;
}

static bool add_file(struct mapping_loader *loader, code_range_list *list,
                     const struct mapped_file *file, int32_t pid, uint64_t offset)
{
    struct code_range range = {.start = file->start, .end = file->end};
    struct binary *binary = find_binary(loader, file, pid);
    if (!binary)
        return false;
    if (binary->is_elf || !is_shared_memory(file->path)) {
        uint64_t address;
        bool in_segment = binary_address_of_offset(binary, offset, true, &address);
        /* Outside every segment there is no address to give, and a guess would get a name. */
        if (in_segment || !binary->is_elf) {
            range.binary = binary;
            range.bias = range.start - address;
        }
    }
    return add_range(list, range);
}

static bool add_vdso(struct mapping_loader *loader, code_range_list *list, uint64_t start,
                     uint64_t end, int32_t tid)
{
    struct code_range range = {.start = start, .end = end};
    bool is_32_bit = start <= UINT32_MAX;
    range.binary = is_32_bit ? vdso_32_find(&loader->vdso_32, loader->binaries, &range, tid)
                             : binary_set_vdso(loader->binaries);
    if (!range.binary) {
        range.module = &foreign_vdso;
        return is_32_bit && add_range(list, range);
    }
    range.bias = start - range.binary->first_address;
    return add_range(list, range);
}

static bool add_listed(struct mapping_loader *loader, code_range_list *list,
                       const struct listed_mapping *mapping, struct file_identity identity,
                       int32_t pid, int32_t tid)
{
    if (!strcmp(mapping->path, "[vdso]"))
        return add_vdso(loader, list, mapping->start, mapping->end, tid);
    if (!strcmp(mapping->path, "[vsyscall]"))
        return true;
    if (mapping->path[0] != '/')
        return add_range(list, (struct code_range){.start = mapping->start, .end = mapping->end});
    struct mapped_file file = {
        .tid = tid,
        .start = mapping->start,
        .end = mapping->end,
        .identity = identity,
        .only_inode_known = !identity.size,
        .path = mapping->path,
        .inner_path = mapping->path,
    };
    return add_file(loader, list, &file, pid, mapping->offset);
}

static bool add_piece(struct mapping_loader *loader, code_range_list *list,
                      const struct code_piece *code, int32_t pid)
{
    if (code->piece.kind == CODE_LISTED) {
        struct listed_mapping mapping = {code->start, code->end, code->page_offset,
                                         code->identity.inode, code->names};
        return add_listed(loader, list, &mapping, code->identity, pid, (int32_t)code->tid);
    }
    if (code->piece.kind == CODE_VDSO)
        return add_vdso(loader, list, code->start, code->end, pid);
    if (code->piece.kind == CODE_ANONYMOUS)
        return add_range(list, (struct code_range){.start = code->start, .end = code->end});
    struct path_room room;
    struct mapped_file file = mapped_file_from_piece(code, &room);
    return add_file(loader, list, &file, pid, code->page_offset * loader->page_size);
}

/* A list that is read while it changes may show an address twice. The later word holds. */
static void drop_overlapped(code_range_list *list, uint64_t start)
{
    while (list->count && list->items[list->count - 1].end > start)
        list->count--;
}

bool loader_read_record(struct mapping_loader *loader, const struct kernel_record *record,
                        code_range_list *list)
{
    list->count = 0;
    map_deinit(&loader->listed);
    uint64_t position = record->pieces_start;
    for (const struct piece_header *piece; (piece = kernel_next_piece(record, &position));) {
        const struct code_piece *code = (const void *)piece;
        drop_overlapped(list, code->start);
        if (!add_piece(loader, list, code, (int32_t)record->header->pid))
            return false;
    }
    return true;
}

/* Tries the file of a mapping that lies next to the range. */
static bool adopt_neighbour(struct mapping_loader *loader, struct code_range *range,
                            const struct listed_mapping *neighbour, int32_t pid, int32_t tid)
{
    if (!neighbour->path || neighbour->path[0] != '/' || is_shared_memory(neighbour->path) ||
        (neighbour->start > range->end + SEGMENT_GAP_MAX) ||
        (range->start > neighbour->end + SEGMENT_GAP_MAX))
        return false;
    code_range_list found = {0};
    bool is_added =
        add_listed(loader, &found, neighbour, (struct file_identity){neighbour->inode}, pid, tid);
    AUTO_FREE struct code_range *items = found.items;
    struct binary *binary = is_added && found.count ? items->binary : NULL;
    uint64_t address;
    return binary && binary->is_elf &&
           (moved_code_adopt(range, binary, items->bias, tid) ||
            (binary_address_of_offset(binary, neighbour->offset, false, &address) &&
             moved_code_adopt(range, binary, neighbour->start - address, tid)));
}

static bool may_be_moved(const struct code_range *range)
{
    return !range->module && !(range->binary && range->binary->is_elf);
}

/* Of a binary whose code was moved, the other segments are still mapped from its file. */
static void find_moved_code(struct mapping_loader *loader, code_range_list *list, int32_t pid)
{
    struct code_range *range = list->items, *end = range + list->count;
    int32_t tid;
    while (range < end && !may_be_moved(range))
        range++;
    if (range == end || maps_read(&loader->maps, pid, &tid))
        return;
    struct listed_mapping before = {0}, mapping;
    for (size_t at = 0; range < end && maps_next(&loader->maps, &at, &mapping);) {
        if (mapping.path[0] != '/' || (mapping.start == range->start && may_be_moved(range)))
            continue;
        for (; range < end && range->start < mapping.start; range++)
            if (may_be_moved(range) && !adopt_neighbour(loader, range, &before, pid, tid))
                adopt_neighbour(loader, range, &mapping, pid, tid);
        before = mapping;
    }
}

enum scan_result loader_read_proc(struct mapping_loader *loader, int32_t pid, uint64_t *digest,
                                  code_range_list *list)
{
    list->count = 0;
    map_deinit(&loader->listed);
    int32_t tid;
    if (maps_read(&loader->maps, pid, &tid) || !loader->maps.size)
        return SCAN_GONE;
    maps_keep_executable(&loader->maps);
    uint64_t previous = *digest;
    *digest = XXH3_64bits(loader->maps.data, loader->maps.size);
    if (*digest == previous)
        return SCAN_UNCHANGED;
    struct listed_mapping mapping;
    for (size_t at = 0; maps_next(&loader->maps, &at, &mapping);) {
        drop_overlapped(list, mapping.start);
        if (!add_listed(loader, list, &mapping, (struct file_identity){mapping.inode}, pid, tid))
            return SCAN_NO_MEMORY;
    }
    find_moved_code(loader, list, pid);
    return SCAN_READ;
}
