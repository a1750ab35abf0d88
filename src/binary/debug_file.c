#include "binary/debug_file.h"

#include <stdarg.h>
#include <string.h>

#include "base/macros.h"

#define DEBUG_DIRECTORY "/usr/lib/debug"

PRINTF_LIKE(2) static bool format_path(char *path, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path, PATH_MAX, format, arguments);
    va_end(arguments);
    return length >= 0 && length < PATH_MAX;
}

/* With the final slash. */
static int directory_length(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash - path) + 1 : 0;
}

struct build_id module_build_id(const struct module *module)
{
    struct build_id id = {MIN(module->build_id_size, BUILD_ID_MAX)};
    memcpy(id.bytes, module->build_id, id.size);
    return id;
}

bool build_id_path(char *path, const char *directory, const struct build_id *id)
{
    char digits[2 * BUILD_ID_MAX + 1];
    for (size_t i = 0; i < id->size; i++)
        snprintf(digits + 2 * i, 3, "%02x", id->bytes[i]);
    return id->size &&
           format_path(path, "%s/.build-id/%.2s/%s.debug", directory, digits, digits + 2);
}

bool elf_file_open_matching(struct elf_file *elf, int root, const char *path,
                            const struct build_id *id)
{
    if (elf_file_init(elf, file_open_path(root, path)) && build_id_equal(&elf->layout.build_id, id))
        return true;
    elf_file_deinit(elf);
    return false;
}

bool elf_file_open_linked(struct elf_file *elf, int root, const char *path, uint32_t crc,
                          uint64_t size_max)
{
    uint32_t actual;
    if (elf_file_init(elf, file_open_path(root, path)) && file_size(elf->file) <= size_max &&
        file_crc(elf->file, &actual) && actual == crc)
        return true;
    elf_file_deinit(elf);
    return false;
}

/* A link must not make root lend a user what that user may not read. */
static bool keep_if_open_to(struct elf_file *elf, uid_t owner)
{
    if (file_is_open_to(elf->file, owner))
        return true;
    elf_file_deinit(elf);
    return false;
}

static bool find_by_build_id(const struct build_id *id, int root, struct elf_file *elf, char *path)
{
    return build_id_path(path, DEBUG_DIRECTORY, id) && elf_file_open_matching(elf, root, path, id);
}

static bool find_by_link(const struct debug_search *search, int root, struct elf_file *debug,
                         char *path)
{
    static const struct {
        const char *before, *after;
    } places[] = {{"", ""}, {"", ".debug/"}, {DEBUG_DIRECTORY, ""}};
    const struct module *module = search->module;
    if (!module->debug_link || strchr(module->debug_link, '/'))
        return false;
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (format_path(path, "%s%.*s%s%s", places[i].before, directory_length(module->path),
                        module->path, places[i].after, module->debug_link) &&
            elf_file_open_linked(debug, root, path, module->debug_link_crc, search->crc_size_max))
            return true;
    return false;
}

static bool find_under(const struct debug_search *search, int root, struct elf_file *debug,
                       char *path)
{
    struct build_id id = module_build_id(search->module);
    return (find_by_build_id(&id, root, debug, path) || find_by_link(search, root, debug, path)) &&
           keep_if_open_to(debug, search->owner);
}

bool debug_file_find(const struct debug_search *search, struct elf_file *debug, char *path)
{
    return (search->root >= 0 && find_under(search, search->root, debug, path)) ||
           find_under(search, -1, debug, path);
}

bool alt_link_read(const struct elf_file *debug, struct alt_link *link)
{
    const struct section *section = &debug->layout.sections[SECTION_DEBUG_ALT_LINK];
    if (section->size > sizeof link->path ||
        !file_read(debug->file, section->offset, link->path, section->size))
        return false;
    size_t id_offset = strnlen(link->path, section->size) + 1;
    if (id_offset >= section->size || section->size - id_offset > BUILD_ID_MAX)
        return false;
    link->id.size = (uint8_t)(section->size - id_offset);
    memcpy(link->id.bytes, link->path + id_offset, link->id.size);
    return true;
}

static bool find_alt_under(const struct alt_link *link, const char *debug_path, int root,
                           struct elf_file *alt)
{
    char path[PATH_MAX];
    int base = link->path[0] == '/' ? 0 : directory_length(debug_path);
    return find_by_build_id(&link->id, root, alt, path) ||
           (format_path(path, "%.*s%s", base, debug_path, link->path) &&
            elf_file_open_matching(alt, root, path, &link->id));
}

bool alt_file_find(const struct alt_link *link, const char *debug_path, int root, uid_t owner,
                   struct elf_file *alt)
{
    return ((root >= 0 && find_alt_under(link, debug_path, root, alt)) ||
            find_alt_under(link, debug_path, -1, alt)) &&
           keep_if_open_to(alt, owner);
}
