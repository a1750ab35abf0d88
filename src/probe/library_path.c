#include "probe/library_path.h"

#include <ctype.h>

#include "base/cursor.h"
#include "base/io.h"
#include "binary/dynamic.h"
#include "binary/rule.h"

#define CACHE_MAGIC "glibc-ld.so.cache1.1"

#if defined(__x86_64__)
#define TRIPLET "x86_64-linux-gnu"
#else
#define TRIPLET "aarch64-linux-gnu"
#endif
#define USUAL_DIRECTORIES "/lib/" TRIPLET ":/usr/lib/" TRIPLET ":/lib64:/usr/lib64:/lib:/usr/lib"

enum {
    CACHE_HEADER_BYTES = 48,
    CACHE_ENTRY_BYTES = 24,
};

bool library_name_matches(const char *name, const char *file_name)
{
    size_t length = strlen(name);
    if (strncmp(name, file_name, length) != 0)
        return false;
    const char *rest = file_name + length;
    if (!*rest || strstr(name, ".so"))
        return !*rest || *rest == '.';
    if (*rest == '-' && isdigit((unsigned char)rest[1]))
        rest = strstr(rest, ".so");
    return rest && !strncmp(rest, ".so", 3) && (!rest[3] || rest[3] == '.');
}

/* Passes over linker scripts, such as libc.so, and other machines' libraries. */
static bool is_loadable(const char *path)
{
    CLEANUP(elf_file_deinit) struct elf_file elf = {0};
    return elf_file_init(&elf, file_open_path(-1, path)) && elf.layout.is_64_bit &&
           elf.layout.machine == HOST_MACHINE;
}

static bool search_directory(const char *name, const char *directory, char *path)
{
    AUTO_CLOSEDIR DIR *listing = opendir(directory);
    bool found = false;
    for (struct dirent *entry; listing && (entry = readdir(listing));) {
        char candidate[PATH_MAX];
        if (library_name_matches(name, entry->d_name) &&
            snprintf(candidate, PATH_MAX, "%s/%s", directory, entry->d_name) < PATH_MAX &&
            (!found || strverscmp(candidate, path) > 0) && is_loadable(candidate)) {
            memcpy(path, candidate, PATH_MAX);
            found = true;
        }
    }
    return found;
}

static bool search_list(const char *name, const char *list, const char *program_path, char *path)
{
    AUTO_FREE char *copy = list ? strdup(list) : NULL;
    const char *slash = strrchr(program_path, '/');
    for (char *rest = copy, *item; (item = strsep(&rest, ":"));) {
        size_t skip = !strncmp(item, "$ORIGIN", 7) ? 7 : !strncmp(item, "${ORIGIN}", 9) ? 9 : 0;
        char directory[PATH_MAX];
        snprintf(directory, sizeof directory, "%.*s%s",
                 skip && slash ? (int)(slash - program_path) : 0, program_path, item + skip);
        if (search_directory(name, directory, path))
            return true;
    }
    return false;
}

static bool search_cache(const char *name, char *path)
{
    AUTO_BUFFER struct buffer contents = {0};
    if (read_file(&contents, "/etc/ld.so.cache"))
        return false;
    const char *text = buffer_text(&contents);
    const char *cache = memmem(text, contents.size, CACHE_MAGIC, strlen(CACHE_MAGIC));
    if (!cache || contents.failed)
        return false;
    size_t size = contents.size - (size_t)(cache - text);
    struct cursor entries = cursor_over(cache, size);
    struct cursor header = cursor_take(&entries, CACHE_HEADER_BYTES);
    cursor_take(&header, strlen(CACHE_MAGIC));
    for (uint64_t left = cursor_unsigned(&header, 4); left && !entries.failed; left--) {
        struct cursor entry = cursor_take(&entries, CACHE_ENTRY_BYTES);
        cursor_take(&entry, 4); /* flags */
        uint64_t key = cursor_unsigned(&entry, 4), value = cursor_unsigned(&entry, 4);
        if (key < size && value < size && library_name_matches(name, cache + key) &&
            is_loadable(cache + value))
            return snprintf(path, PATH_MAX, "%s", cache + value) < PATH_MAX;
    }
    return false;
}

bool library_find(const char *name, const struct elf_file *program, const char *program_path,
                  char *path)
{
    CLEANUP(dynamic_deinit) struct dynamic_section dynamic = {0};
    dynamic_load(&dynamic, program);
    for (size_t i = 0; i < dynamic.entry_count; i++) {
        const char *needed = dynamic_string(&dynamic, dynamic.entries[i].d_un.d_val);
        if (dynamic.entries[i].d_tag == DT_NEEDED && library_name_matches(name, needed))
            name = needed;
    }
    const char *run_path = dynamic_text(&dynamic, DT_RUNPATH);
    return (!run_path && search_list(name, dynamic_text(&dynamic, DT_RPATH), program_path, path)) ||
           search_list(name, getenv("LD_LIBRARY_PATH"), program_path, path) ||
           search_list(name, run_path, program_path, path) || search_cache(name, path) ||
           search_list(name, USUAL_DIRECTORIES, "", path);
}
