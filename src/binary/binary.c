/*
 * A binary's facts last for the whole recording, but its file cannot stay open so long: there may
 * be more binaries than descriptors. Files are therefore closed, least used first, and opened again
 * by path only if they still have the same identity.
 */
#include "binary/binary_private.h"

#include <sys/auxv.h>
#include <sys/resource.h>

#include "base/arena.h"
#include "base/io.h"
#include "base/map.h"
#include "base/memory.h"
#include "binary/directories.h"
#include "binary/hash.h"

enum {
    OPEN_FILES_MAX = 1024,
    KEPT_PER_FILE_MAX = 1 << 20,
    KEPT_MAX = 16 << 20,
};

struct binary_set {
    struct arena arena;
    struct map records; /* by a hash of identity and path */
    struct binary *vdso;
    struct module kernel;
    struct held_directories directories;
    size_t open_limit;

    pthread_mutex_t lock;
    TAILQ_HEAD(, binary_record) open; /* least recently used first */
    size_t open_count;
    size_t kept_bytes;
};

const char jit_module_path[] = "[jit]";
const struct module unknown_module = {.path = "[unknown]", .kind = MODULE_ANONYMOUS};

struct error *binary_set_create(struct binary_set **result)
{
    struct binary_set *set = calloc(1, sizeof *set);
    if (!set)
        return error_no_memory();
    struct rlimit files = {OPEN_FILES_MAX, OPEN_FILES_MAX};
    getrlimit(RLIMIT_NOFILE, &files);
    set->open_limit = MIN(files.rlim_cur / 4 + 1, (rlim_t)OPEN_FILES_MAX);
    pthread_mutex_init(&set->lock, NULL);
    TAILQ_INIT(&set->open);
    directories_init(&set->directories);
    *result = set;
    return NULL;
}

void binary_set_destroy(struct binary_set *set)
{
    if (!set)
        return;
    MAP_FOR_EACH (entry, &set->records)
        file_release(((struct binary_record *)entry->value)->file);
    map_deinit(&set->records);
    directories_deinit(&set->directories);
    arena_deinit(&set->arena);
    free(set);
}

static void evict(struct binary_set *set)
{
    struct binary_record *next = TAILQ_FIRST(&set->open);
    while (next && (set->open_count > set->open_limit || set->kept_bytes > memory_fit(KEPT_MAX))) {
        struct binary_record *record = next;
        next = TAILQ_NEXT(record, link);
        if (set->open_count <= set->open_limit && !file_memory(record->file))
            continue;
        TAILQ_REMOVE(&set->open, record, link);
        set->open_count--;
        set->kept_bytes -= file_memory(record->file);
        file_release(TAKE(record->file));
    }
}

/* A reference to the record's file, if it is open or `offered` can stand in for it. */
static struct file *use_file(struct binary_record *record, struct file *offered)
{
    struct binary_set *set = record->set;
    if (record->in_memory)
        return file_retain(record->file);
    pthread_mutex_lock(&set->lock);
    if (record->file) {
        TAILQ_REMOVE(&set->open, record, link);
    } else if (offered) {
        record->file = file_retain(offered);
        set->open_count++;
        set->kept_bytes += file_memory(offered);
    }
    struct file *file = file_retain(record->file);
    if (file) {
        TAILQ_INSERT_TAIL(&set->open, record, link);
        evict(set);
    }
    pthread_mutex_unlock(&set->lock);
    return file;
}

bool binary_open_elf(struct binary_record *record, struct elf_file *elf)
{
    elf->file = NULL;
    if (!record->binary.is_elf)
        return false;
    elf->layout = *record->layout;
    elf->file = use_file(record, NULL);
    if (elf->file)
        return true;
    AUTO_CLOSE int root = binary_set_open_directory(record->set, record->root);
    AUTO_RELEASE struct file *file = file_open_path(root, record->binary.module.path);
    if (file && file_identity(file) == record->identity)
        elf->file = use_file(record, file);
    return elf->file;
}

int binary_set_open_directory(struct binary_set *set, uint64_t key)
{
    return directories_open(&set->directories, key);
}

/*
 * Frames are named up to a second after they were seen, and by then `cp` may have written over the
 * file. Package managers rename instead, so their files are not worth the memory.
 */
static void keep_early(const struct elf_file *elf, const char *path)
{
    if (!strncmp(path, "/usr/lib", 8) || !strncmp(path, "/usr/bin/", 9) ||
        !strncmp(path, "/usr/sbin/", 10) || !strncmp(path, "/lib", 4))
        return;
    if (file_size(elf->file) <= KEPT_PER_FILE_MAX) {
        file_keep(elf->file, 0, file_size(elf->file));
        return;
    }
    bool full = elf_has(elf, SECTION_SYMTAB);
    const struct section *sections = elf->layout.sections;
    const struct section *wanted[] = {
        &sections[full ? SECTION_SYMTAB : SECTION_DYNSYM],
        &sections[full ? SECTION_STRTAB : SECTION_DYNSTR],
        &sections[SECTION_EH_FRAME],
        &elf->layout.eh_frame_header,
    };
    for (size_t i = 0; i < COUNT_OF(wanted); i++) {
        if (file_memory(elf->file) + wanted[i]->size > KEPT_PER_FILE_MAX)
            return;
        file_keep(elf->file, wanted[i]->offset, wanted[i]->size);
    }
}

static void set_build_id(struct module *module, const struct build_id *id)
{
    module->build_id_size = id->size;
    memcpy(module->build_id, id->bytes, id->size);
}

static uint64_t page_start(uint64_t address)
{
    return address & ~((uint64_t)getpagesize() - 1);
}

static void describe(struct binary_record *record, const struct elf_file *elf)
{
    struct binary *binary = &record->binary;
    binary->is_elf = true;
    binary->is_pic = elf->layout.is_pic;
    binary->first_address = page_start(elf->layout.lowest_address);
    binary->memsz = elf->layout.highest_address - elf->layout.lowest_address;
    set_build_id(&binary->module, &elf->layout.build_id);
    struct debug_link link;
    if (elf_read_debug_link(elf, &link)) {
        binary->module.debug_link = arena_copy_text(&record->set->arena, link.name);
        binary->module.debug_link_crc = link.crc;
    }
}

/* `file` may be NULL. */
static struct binary_record *find_or_add(struct binary_set *set, struct file *file,
                                         uint64_t identity, const char *path)
{
    uint64_t key = hash_text(path, identity);
    struct binary_record *record = map_get(&set->records, key);
    if (record)
        return record;
    struct elf_file elf = {file};
    bool is_elf = file && elf_layout_read(file, &elf.layout) && elf.layout.segment_count;
    record = arena_allocate(&set->arena, sizeof *record);
    if (!record)
        return NULL;
    *record = (struct binary_record){
        .binary.module = {.path = arena_copy_text(&set->arena, path), .kind = MODULE_ELF},
        .set = set,
        .serial = (uint32_t)set->records.count + 1,
        .identity = identity,
        .layout = arena_copy(&set->arena, &elf.layout, sizeof elf.layout),
        .opened = file,
    };
    if (!record->binary.module.path || !record->layout || !map_put(&set->records, key, record))
        return NULL;
    if (is_elf)
        describe(record, &elf);
    return record;
}

struct binary *binary_set_open(struct binary_set *set, int fd, const char *path, int32_t pid)
{
    AUTO_RELEASE struct file *file = file_open(fd);
    size_t known = set->records.count;
    struct binary_record *record = find_or_add(set, file, file ? file_identity(file) : 0, path);
    if (!record)
        return NULL;
    if (!record->binary.is_elf)
        return &record->binary;
    if (set->records.count > known)
        record->root = directories_hold_root(&set->directories, pid);
    AUTO_RELEASE struct file *held = use_file(record, NULL);
    if (!held) {
        keep_early(&(struct elf_file){file, *record->layout}, path);
        file_release(use_file(record, file));
    }
    return &record->binary;
}

struct binary *binary_set_open_memory(struct binary_set *set, const void *image, size_t size,
                                      const char *path)
{
    void *copy = malloc(size + 1);
    if (!copy)
        return NULL;
    AUTO_RELEASE struct file *file = file_from_memory(memcpy(copy, image, size), size);
    struct binary_record *record =
        file ? find_or_add(set, file, hash_bytes(image, size, 0), path) : NULL;
    if (!record)
        return NULL;
    if (!record->in_memory) {
        record->in_memory = true;
        record->file = TAKE(file);
    }
    return &record->binary;
}

struct binary *binary_set_vdso(struct binary_set *set)
{
    if (set->vdso)
        return set->vdso;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    /* The kernel maps the whole file, which ends with its section headers. */
    size_t size = header ? header->e_shoff + (size_t)header->e_shnum * header->e_shentsize : 0;
    set->vdso = header ? binary_set_open_memory(set, header, size, "[vdso]")
                       : binary_set_open(set, -1, "[vdso]", 0);
    return set->vdso;
}

bool binary_address_of_offset(const struct binary *binary, uint64_t offset, bool executable,
                              uint64_t *address)
{
    const struct elf_layout *layout = CONTAINER_OF(binary, struct binary_record, binary)->layout;
    const struct segment *best = NULL;
    for (size_t i = 0; i < layout->segment_count; i++) {
        const struct segment *segment = &layout->segments[i];
        if (offset < page_start(segment->offset) || offset >= segment->offset + segment->size)
            continue;
        if (!best || (best->executable != executable && segment->executable == executable))
            best = segment;
    }
    *address = best ? best->address - best->offset + offset : offset;
    return best;
}

const struct module *binary_set_add_jit(struct binary_set *set, int32_t pid)
{
    struct jit_record *record = arena_allocate(&set->arena, sizeof *record);
    if (!record)
        return NULL;
    record->module = (struct module){.path = jit_module_path, .kind = MODULE_ANONYMOUS};
    AUTO_CLOSE int root = process_root_open(pid);
    AUTO_CLOSE int directory = root < 0 ? -1 : path_find(root, "/tmp");
    if (directory >= 0 && jit_record_read(record, pid))
        record->directory = directories_hold(&set->directories, directory);
    return &record->module;
}

const struct module *binary_set_kernel(struct binary_set *set)
{
    if (!set->kernel.path) {
        set->kernel = (struct module){.path = "[kernel]", .kind = MODULE_KERNEL};
        AUTO_BUFFER struct buffer notes = {0};
        struct build_id id;
        if (!read_file(&notes, "/sys/kernel/notes") &&
            build_id_from_notes(notes.data, notes.size, 4, &id))
            set_build_id(&set->kernel, &id);
    }
    return &set->kernel;
}
