#include "input/perf_data/images.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <xxhash.h>

#include "base/io.h"
#include "binary/elf_file.h"
#include "binary/file.h"

#define KERNEL_PATH "[kernel.kallsyms]"
#define KALLSYMS_PATH "/proc/kallsyms"
#define VDSO_PATH "[vdso]"

enum {
    COMPLAINTS_MAX = 3,
    MODULE_NAME_SIZE = 64,
    PAGE_SIZE_LEAST = 4096,
};

struct error *images_init(struct perf_images *images, const struct input_file *file)
{
    images->file = file;
    images->kernel.module = (struct module){"[kernel]", MODULE_KERNEL};
    TRY(binary_set_create(&images->binaries));
    TRY(symbolizer_create(images->binaries, &images->symbolizer));
    symbolizer_skip_separate_dwarf(images->symbolizer);
    return NULL;
}

void images_deinit(struct perf_images *images)
{
    symbolizer_destroy(images->symbolizer);
    binary_set_destroy_scoped(&images->binaries);
    kallsyms_deinit(&images->kernel.symbols);
    map_deinit(&images->ids);
    MAP_FOR_EACH (entry, &images->by_file)
        free(((struct perf_image *)entry->value)->listed.functions.items);
    buffer_deinit(&images->name);
    map_deinit(&images->by_file);
    map_deinit(&images->names);
    map_deinit(&images->texts);
    map_deinit(&images->opened);
    arena_deinit(&images->arena);
}

struct error *images_note_id(struct perf_images *images, const char *path, size_t length,
                             const struct image_id *id)
{
    uint64_t key = XXH64(path, length, 0);
    if (map_get(&images->ids, key))
        return NULL;
    void *copy = arena_copy(&images->arena, id, sizeof *id);
    return copy && map_put(&images->ids, key, copy) ? NULL : error_no_memory();
}

static struct image_id listed_id(const struct perf_images *images, const char *path)
{
    const struct image_id *id = map_get(&images->ids, XXH64(path, strlen(path), 0));
    return id ? *id : (struct image_id){0};
}

struct perf_image *images_intern(struct perf_images *images, const struct perf_image *wanted,
                                 size_t path_length)
{
    uint64_t key = XXH64(wanted->id.bytes, wanted->id.size,
                         wanted->inode + wanted->module.kind + wanted->load_address +
                             ((uint64_t)wanted->jit_pid << 32));
    key = XXH64(wanted->module.path, path_length, key);
    struct perf_image *image = map_get(&images->by_file, key);
    if (image)
        return image;
    image = arena_copy(&images->arena, wanted, sizeof *image);
    if (!image ||
        !(image->module.path = arena_copy(&images->arena, wanted->module.path, path_length)))
        return NULL;
    return map_put(&images->by_file, key, image) ? image : NULL;
}

/* Older files pad an ID of fewer than 20 bytes with zeroes, and do not give its size. */
static bool has_id(const struct module *module, const struct image_id *id)
{
    struct image_id own = {0};
    memcpy(own.bytes, module->build_id, MIN(module->build_id_size, sizeof own.bytes));
    return id->size && module->build_id_size && !memcmp(own.bytes, id->bytes, sizeof own.bytes);
}

/* perf record keeps a copy of each binary under its ID, and perf archive carries those. */
static bool cache_path(char path[PATH_MAX], const struct image_id *id, const char *leaf)
{
    const char *folder = secure_getenv("PERF_BUILDID_DIR"), *home = secure_getenv("HOME");
    if (!id->size || (!folder && !home))
        return false;
    char digits[2 * sizeof id->bytes + 1] = "";
    for (size_t i = 0; i < id->size; i++)
        snprintf(digits + 2 * i, 3, "%02x", id->bytes[i]);
    return snprintf(path, PATH_MAX, "%s%s/.build-id/%.2s/%s/%s", folder ? folder : home,
                    folder ? "" : "/.debug", digits, digits + 2, leaf) < PATH_MAX;
}

/* For want of an ID: the same inode of the same host, which has not been written to since. */
static bool is_same_file(const struct perf_images *images, const struct perf_image *image,
                         int path_fd)
{
    struct stat status, trace;
    AUTO_CLOSE int fd = open_regular(path_fd, &status);
    if (fd < 0 || !images->is_this_host || status.st_ino != image->inode)
        return false;
    long generation = 0;
    if (image->generation && !ioctl(fd, FS_IOC_GETVERSION, &generation) &&
        (uint32_t)generation != (uint32_t)image->generation)
        return false;
    if (images->file->is_pipe || fstat(images->file->fd, &trace) != 0)
        return images->file->is_pipe;
    return status.st_mtim.tv_sec != trace.st_mtim.tv_sec
               ? status.st_mtim.tv_sec < trace.st_mtim.tv_sec
               : status.st_mtim.tv_nsec <= trace.st_mtim.tv_nsec;
}

static struct binary *try_file(struct perf_images *images, const struct perf_image *image,
                               const char *path)
{
    AUTO_CLOSE int fd = path_find(-1, path);
    if (fd < 0 || (!image->id.size && !is_same_file(images, image, fd)))
        return NULL;
    struct binary *binary = binary_set_open(images->binaries, fd, image->module.path, 0);
    return binary && binary->is_elf && (!image->id.size || has_id(&binary->module, &image->id))
               ? binary
               : NULL;
}

static struct binary *try_vdso(struct perf_images *images, const struct perf_image *image)
{
    struct binary *binary = binary_set_vdso(images->binaries);
    return binary && (image->id.size ? has_id(&binary->module, &image->id) : images->is_this_host)
               ? binary
               : NULL;
}

static void complain(struct perf_images *images, const char *path)
{
    if (images->complaints < COMPLAINTS_MAX)
        input_file_warn(
            images->file, "frames in %s have no names: that build of it is not here%s", path,
            images->complaints
                ? ""
                : "\nrun `perf archive` where it was recorded, and unpack the result in ~/.debug");
    else if (images->complaints == COMPLAINTS_MAX)
        input_file_warn(images->file, "the same goes for more binaries");
    images->complaints++;
}

struct binary *images_open(struct perf_images *images, struct perf_image *image)
{
    if (LIKELY(image->was_sought) || image->module.kind != MODULE_ELF)
        return image->binary;
    image->was_sought = true;
    const char *path = image->module.path;
    bool is_vdso = strcmp(path, VDSO_PATH) == 0;
    if (!image->id.size)
        image->id = listed_id(images, path);
    if (is_vdso || path[0] == '/')
        image->binary = is_vdso ? try_vdso(images, image) : try_file(images, image, path);
    char copy[PATH_MAX];
    if (!image->binary && cache_path(copy, &image->id, is_vdso ? "vdso" : "elf"))
        image->binary = try_file(images, image, copy);
    if (image->binary &&
        !map_put(&images->opened, (uintptr_t)&image->binary->module, image->binary))
        image->binary = NULL;
    if (!image->binary && path[0] == '/')
        complain(images, path);
    return image->binary;
}

/* The anchor comes early in a list of symbols. 0 if it is absent or hidden. */
static uint64_t find_anchor(FILE *symbols, const char *anchor)
{
    char line[1024];
    while (fgets(line, sizeof line, symbols)) {
        line[strcspn(line, "\n")] = 0;
        const char *name = strrchr(line, ' ');
        if (name && strcmp(name + 1, anchor) == 0)
            return strtoull(line, NULL, 16);
    }
    return 0;
}

/* The list may be of another boot, which put the kernel elsewhere. */
static bool try_symbols(struct perf_images *images, const char *path, bool is_same_build)
{
    struct kernel_image *kernel = &images->kernel;
    char block[64 << 10];
    AUTO_FCLOSE FILE *symbols = fopen(path, "re");
    if (!symbols || setvbuf(symbols, block, _IOFBF, sizeof block) != 0)
        return false;
    uint64_t anchor = find_anchor(symbols, kernel->anchor);
    if (!anchor || (!is_same_build && anchor != kernel->anchor_address) ||
        fseek(symbols, 0, SEEK_SET) != 0)
        return false;
    kernel->shift = anchor - kernel->anchor_address;
    kernel->symbols_path = arena_copy_text(&images->arena, path);
    kallsyms_parse(&kernel->symbols, symbols);
    return true;
}

void images_open_kernel(struct perf_images *images)
{
    struct kernel_image *kernel = &images->kernel;
    if (LIKELY(kernel->was_sought) || !kernel->anchor || !kernel->anchor_address)
        return;
    kernel->was_sought = true;
    struct image_id id = kernel->id.size ? kernel->id : listed_id(images, KERNEL_PATH);
    char path[PATH_MAX];
    if (cache_path(path, &id, "kallsyms") && try_symbols(images, path, true))
        return;
    const struct module *running = binary_set_kernel(images->binaries);
    bool is_running = running && (id.size ? has_id(running, &id) : images->is_this_host);
    if (!is_running || !try_symbols(images, KALLSYMS_PATH, id.size))
        complain(images, "the kernel");
}

/* "[nf_nat]" and "/lib/modules/6.1/nf-nat.ko.xz" are both nf_nat. */
static void name_module(const char *path, char name[MODULE_NAME_SIZE])
{
    const char *start = basename(path) + (*path == '[');
    snprintf(name, MODULE_NAME_SIZE, "%.*s", (int)strcspn(start, ".]"), start);
    for (char *dash; (dash = strchr(name, '-'));)
        *dash = '_';
}

static bool is_loaded_here(const char *name, const struct image_id *id)
{
    AUTO_BUFFER struct buffer notes = {0};
    struct build_id loaded = {0};
    return !read_file(&notes, "/sys/module/%s/notes/.note.gnu.build-id", name) &&
           build_id_from_notes(notes.data, notes.size, 4, &loaded) && loaded.size >= id->size &&
           memcmp(loaded.bytes, id->bytes, id->size) == 0;
}

/*
 * A module lies elsewhere each time that it is loaded, and its code starts a page. The list serves
 * if it has the module at the recorded place, or has the recorded build of it.
 */
static void list_module(struct perf_images *images, struct perf_image *image)
{
    char name[MODULE_NAME_SIZE];
    name_module(image->module.path, name);
    images_open_kernel(images);
    const char *path = images->kernel.symbols_path;
    AUTO_FCLOSE FILE *symbols = path ? fopen(path, "re") : NULL;
    if (!symbols)
        return;
    function_list_read_module(&image->listed, symbols, name, &images->arena);
    struct image_id id = image->id.size ? image->id : listed_id(images, image->module.path);
    if (image->listed.functions.count)
        image->listed_shift = image->listed.functions.items->start & -(uint64_t)PAGE_SIZE_LEAST;
    if (id.size && strcmp(path, KALLSYMS_PATH) == 0 ? !is_loaded_here(name, &id)
                                                    : image->listed_shift != image->load_address)
        image->listed.functions.count = 0;
    if (!image->listed.functions.count)
        complain(images, image->module.path);
}

/* Anyone can write to /tmp. A map that another process left there has other addresses. */
static void list_jit_code(struct perf_images *images, struct perf_image *image)
{
    char path[32];
    struct stat status;
    snprintf(path, sizeof path, "/tmp/perf-%d.map", image->jit_pid);
    AUTO_CLOSE int place = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    AUTO_CLOSE int fd = place < 0 ? -1 : open_regular(place, &status);
    if (fd < 0)
        return;
    const char *caller = secure_getenv("SUDO_UID");
    if (status.st_uid && status.st_uid != geteuid() &&
        (!caller || status.st_uid != strtoul(caller, NULL, 10))) {
        input_file_warn(images->file,
                        "JIT code has no names, since %s is another user's\n"
                        "if you trust that file, make it yours with chown",
                        path);
        return;
    }
    AUTO_FCLOSE FILE *map = fdopen(fd, "r");
    if (map) {
        take_fd(&fd);
        function_list_read_map(&image->listed, map, &images->arena);
    }
}

void images_list_functions(struct perf_images *images, struct perf_image *image)
{
    if (!image->was_sought && image->module.kind == MODULE_KERNEL)
        list_module(images, image);
    else if (!image->was_sought)
        list_jit_code(images, image);
    image->was_sought = true;
}
