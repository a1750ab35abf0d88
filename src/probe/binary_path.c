#include "probe/binary_path.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>

#include "base/maps.h"
#include "binary/directories.h"
#include "probe/library_path.h"

static bool find_on_path(const char *name, char *path)
{
    const char *list = getenv("PATH");
    AUTO_FREE char *copy = strdup(list ? list : "/usr/local/bin:/usr/bin:/bin");
    struct stat status;
    for (char *rest = copy, *directory; (directory = strsep(&rest, ":"));)
        if (snprintf(path, PATH_MAX, "%s/%s", *directory ? directory : ".", name) < PATH_MAX &&
            !stat(path, &status) && S_ISREG(status.st_mode) && status.st_mode & 0111)
            return true;
    return false;
}

/* `wanted` is a full path, or a program's or a library's short name. */
static bool is_wanted(const char *wanted, const char *path)
{
    if (*wanted == '/')
        return !strcmp(wanted, path);
    return library_name_matches(wanted, strrchr(path, '/') + 1);
}

/* The file that is mapped is the one that runs, even if another has since taken its path. */
static int open_mapped(int32_t pid, int root, const char *wanted, char *path)
{
    AUTO_BUFFER struct buffer maps = {0};
    int32_t tid;
    maps_read(&maps, pid, &tid);
    struct listed_mapping mapping;
    for (size_t at = 0; maps_next(&maps, &at, &mapping);) {
        if (*mapping.path != '/' || !is_wanted(wanted, mapping.path))
            continue;
        snprintf(path, PATH_MAX, "%s", mapping.path);
        char name[96];
        snprintf(name, sizeof name, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, tid, mapping.start,
                 mapping.end);
        int fd = path_find(-1, name);
        return fd >= 0 || mapping.is_deleted ? fd : path_find(root, mapping.path);
    }
    return -1;
}

static int open_in_target(struct found_binary *binary, const char *name, int32_t pid)
{
    char full[PATH_MAX];
    AUTO_CLOSE int root = process_root_open(pid);
    int fd = *name == '/' || !strchr(name, '/') ? open_mapped(pid, root, name, binary->path) : -1;
    if (fd < 0 && *name == '/' && root >= 0 && (fd = path_find(root, name)) >= 0)
        snprintf(binary->path, PATH_MAX, "%s", name);
    else if (fd < 0 && strchr(name, '/') && realpath(name, full))
        fd = open_mapped(pid, root, full, binary->path);
    if (fd >= 0)
        binary->root = take_fd(&root);
    return fd;
}

static bool find_by_name(const char *name, const char *command, char *path)
{
    char program_path[PATH_MAX] = "";
    if (command && (strchr(command, '/') || find_on_path(command, path))) {
        if (!realpath(strchr(command, '/') ? command : path, program_path))
            *program_path = 0;
        if (!strcmp(basename(command), name))
            return snprintf(path, PATH_MAX, "%s", program_path) > 0;
    }
    if (find_on_path(name, path))
        return true;
    CLEANUP(elf_file_deinit) struct elf_file program = {0};
    elf_file_init(&program, file_open_path(-1, program_path));
    return library_find(name, &program, program_path, path);
}

static struct error *open_here(struct found_binary *binary, const char *name, const char *command,
                               int *fd)
{
    char found[PATH_MAX];
    if (!strchr(name, '/') && !find_by_name(name, command, found)) {
        struct error *error = error_usage("cannot find '%s': it is neither a program on PATH nor a "
                                          "library",
                                          name);
        return access(name, F_OK) ? error_hint(error, "give its path")
                                  : error_hint(error, "for the file here, write ./%s", name);
    }
    if (!realpath(strchr(name, '/') ? name : found, binary->path) ||
        (*fd = path_find(-1, binary->path)) < 0)
        return error_system(errno, "cannot open %s", name);
    return NULL;
}

static struct error *read_header(struct found_binary *binary, int fd)
{
    errno = 0;
    struct file *file = file_open(fd);
    if (!file && errno)
        return error_system(errno, "cannot read %s", binary->path);
    if (!elf_file_init(&binary->elf, file))
        return error_usage("cannot probe %s: it is not an ELF program or library\n"
                           "for a script, probe its interpreter",
                           binary->path);
    const struct elf_layout *layout = &binary->elf.layout;
    if (!layout->is_64_bit || (layout->machine != EM_X86_64 && layout->machine != EM_AARCH64))
        return error_usage("cannot probe %s: it is for neither x86-64 nor arm64", binary->path);
    if (!layout->segment_count)
        return error_usage("cannot probe %s: it is not linked\n"
                           "name the program or library that it is part of",
                           binary->path);
    binary->machine = layout->machine == EM_X86_64 ? MACHINE_X86_64 : MACHINE_ARM64;
    return NULL;
}

struct error *found_binary_init(struct found_binary *binary, const char *name,
                                const struct binary_search *search)
{
    *binary = (struct found_binary){.root = -1};
    AUTO_CLOSE int fd = -1;
    if (search->only_path) {
        binary->root = fcntl(search->only_root, F_DUPFD_CLOEXEC, 1);
        if (binary->root >= 0 || !realpath(search->only_path, binary->path))
            snprintf(binary->path, PATH_MAX, "%s", search->only_path);
        if ((fd = path_find(binary->root, search->only_path)) < 0)
            return error_system(errno, "cannot open %s", binary->path);
    }
    for (size_t i = 0; fd < 0 && i < search->pid_count; i++)
        fd = open_in_target(binary, name, search->pids[i]);
    if (fd < 0)
        TRY(open_here(binary, name, search->command, &fd));
    return read_header(binary, fd);
}

void found_binary_deinit(struct found_binary *binary)
{
    if (binary->root > 0) /* a zeroed struct holds nothing */
        close(take_fd(&binary->root));
    elf_file_deinit(&binary->elf);
}

struct error *probe_plan_set_binary(struct probe_plan *plan, const struct found_binary *binary)
{
    char path[40];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file_descriptor(binary->elf.file));
    plan->machine = binary->machine;
    plan->root = binary->root > 0 ? fcntl(binary->root, F_DUPFD_CLOEXEC, 1) : 0;
    plan->file = file_retain(binary->elf.file);
    plan->path = arena_copy_text(&plan->arena, binary->path);
    plan->attach_path = arena_copy_text(&plan->arena, path);
    return plan->path && plan->attach_path ? NULL : error_no_memory();
}
