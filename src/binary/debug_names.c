#include "binary/debug_names.h"

#include <errno.h>
#include <fts.h>

#include "base/buffer.h"
#include "binary/debug_file.h"
#include "binary/elf_names.h"
#include "binary/hash.h"

#define MEMORY_BUDGET ((size_t)4 << 30)

/* An ELF file in one of the directories. */
struct debug_candidate {
    const char *path;
    struct debug_candidate *next; /* with the same key */
};

struct debug_names {
    ARRAY(char *) directories; /* ends with NULL, for fts_open */
    struct arena arena;
    bool indexed;
    struct map by_build_id; /* both by a hash */
    struct map by_name;
    struct elf_names elf_names;
};

static void add_candidate(struct debug_names *names, struct map *map, uint64_t key,
                          const char *path)
{
    struct debug_candidate *candidate = arena_allocate(&names->arena, sizeof *candidate);
    if (candidate && path) {
        *candidate = (struct debug_candidate){path, map_get(map, key)};
        map_put(map, key, candidate);
    }
}

static uint64_t build_id_key(const struct build_id *id)
{
    return hash_bytes(id->bytes, id->size, 0);
}

/* Links to files are followed, and those to directories only where the user named them. */
static void index_directories(struct debug_names *names)
{
    names->indexed = true;
    FTS *walk =
        fts_open(names->directories.items, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    if (!walk)
        return;
    for (const FTSENT *entry; (entry = fts_read(walk));) {
        CLEANUP(elf_file_deinit) struct elf_file elf = {0};
        if ((entry->fts_info != FTS_F && entry->fts_info != FTS_SL) ||
            !elf_file_init(&elf, file_open_path(-1, entry->fts_path)))
            continue;
        const char *path = arena_copy_text(&names->arena, entry->fts_path);
        add_candidate(names, &names->by_name, hash_text(entry->fts_name, 0), path);
        if (elf.layout.build_id.size)
            add_candidate(names, &names->by_build_id, build_id_key(&elf.layout.build_id), path);
    }
    fts_close(walk);
}

static int debug_worth(const struct elf_file *elf)
{
    return 2 * elf_has(elf, SECTION_DEBUG_INFO) + elf_has(elf, SECTION_SYMTAB);
}

/* Takes the file, and uses it for what it has that the others lack. */
static void offer(struct elf_sources *sources, struct elf_file *elf, const char *path)
{
    if (!sources->code.file && elf_has(elf, SECTION_TEXT))
        sources->code = (struct elf_file){file_retain(elf->file), elf->layout};
    if (debug_worth(elf) > debug_worth(&sources->debug)) {
        elf_file_deinit(&sources->debug);
        split_finder_init(&sources->split, path, -1, file_owner(elf->file));
        sources->debug = (struct elf_file){file_retain(elf->file), elf->layout};
    }
    elf_file_deinit(elf);
}

static void find_alt(struct debug_names *names, struct elf_sources *sources)
{
    const struct elf_file *dwarf = elf_sources_dwarf(sources);
    struct alt_link link;
    if (!elf_has(dwarf, SECTION_DEBUG_ALT_LINK) || !alt_link_read(dwarf, &link))
        return;
    const struct debug_candidate *candidate = map_get(&names->by_build_id, build_id_key(&link.id));
    while (candidate && !elf_file_open_matching(&sources->alt, -1, candidate->path, &link.id))
        candidate = candidate->next;
}

static void find_sources(void *context, const struct module *module, struct elf_sources *sources)
{
    struct debug_names *names = context;
    if (!names->indexed)
        index_directories(names);
    struct build_id id = module_build_id(module);
    struct elf_file elf;
    const struct debug_candidate *candidate = map_get(&names->by_build_id, build_id_key(&id));
    for (; candidate; candidate = candidate->next)
        if (elf_file_open_matching(&elf, -1, candidate->path, &id))
            offer(sources, &elf, candidate->path);
    candidate =
        module->debug_link ? map_get(&names->by_name, hash_text(module->debug_link, 0)) : NULL;
    for (; candidate && !sources->debug.file; candidate = candidate->next)
        if (elf_file_open_linked(&elf, -1, candidate->path, module->debug_link_crc, UINT64_MAX))
            offer(sources, &elf, candidate->path);
    find_alt(names, sources);
}

struct error *debug_names_create(const char *const *directories, size_t count,
                                 struct debug_names **result)
{
    CLEANUP(debug_names_destroy_scoped) struct debug_names *names = calloc(1, sizeof *names);
    if (!names)
        return error_no_memory();
    names->elf_names = (struct elf_names){MEMORY_BUDGET, find_sources, names};
    for (size_t i = 0; i < count; i++) {
        AUTO_CLOSEDIR DIR *directory = opendir(directories[i]);
        if (!directory)
            return error_hint(
                error_system(errno, "cannot read debug files in '%s'", directories[i]),
                "name a directory that holds debug files or unstripped binaries");
        char *copy = arena_copy_text(&names->arena, directories[i]);
        if (!copy || !ARRAY_PUSH(&names->directories, copy))
            return error_no_memory();
    }
    if (!ARRAY_PUSH(&names->directories, NULL))
        return error_no_memory();
    *result = TAKE(names);
    return NULL;
}

void debug_names_destroy(struct debug_names *names)
{
    if (!names)
        return;
    elf_names_deinit(&names->elf_names);
    map_deinit(&names->by_build_id);
    map_deinit(&names->by_name);
    arena_deinit(&names->arena);
    free(names->directories.items);
    free(names);
}

/* Each chunk of a trace has modules of its own, so their addresses are no key. */
static uint64_t module_key(const struct module *module)
{
    struct build_id id = module_build_id(module);
    uint64_t key =
        hash_bytes(id.bytes, id.size, (uint64_t)module->debug_link_crc << 8 | module->kind);
    return module->debug_link ? hash_text(module->debug_link, key) : key;
}

static size_t name_frame(void *context, const struct frame *given, struct frame *named)
{
    struct debug_names *names = context;
    struct frame frame = *given;
    const struct module *module = frame.module;
    /* A frame with a file had DWARF when it was recorded, and has its inlined frames already. */
    if (frame.file || frame.flags & FRAME_INLINED || module->kind == MODULE_ANONYMOUS ||
        (!module->build_id_size && !module->debug_link)) {
        *named = frame;
        return 1;
    }
    size_t count = elf_names_find(&names->elf_names, module_key(module), &frame, named);
    /* The recorder may have told by the caller which of the sharers it was. */
    if (frame.function && named->flags & FRAME_SHARED) {
        *named = frame;
        return 1;
    }
    if (!named[count - 1].function)
        named[count - 1].function = frame.function;
    return count;
}

struct frame_namer debug_names_namer(struct debug_names *names)
{
    return (struct frame_namer){name_frame, names};
}
