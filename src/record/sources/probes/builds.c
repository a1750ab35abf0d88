#include "record/sources/probes/builds.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>

#include "base/clock.h"
#include "record/sources/probes/specs.h"

static bool is_same_file(const struct stat *left, const struct stat *right)
{
    return left->st_dev == right->st_dev && left->st_ino == right->st_ino;
}

static bool stat_path(int root, const char *path, struct stat *status)
{
    AUTO_CLOSE int fd = path_find(root, path);
    return fd >= 0 && fstat(fd, status) == 0;
}

static void build_destroy(struct probed_build *build)
{
    for (size_t i = 0; i < build->programs.count; i++)
        close_scoped(&build->programs.items[i].fd);
    /* A child that has not yet called exec may share the descriptor. */
    fcntl(build->lease, F_SETLEASE, F_UNLCK);
    close_scoped(&build->lease);
    free(build->programs.items);
    free(build);
}
DEFINE_CLEANUP(struct probed_build, build_destroy)

static struct error *add_build(struct probed_files *files, struct probed_file *file,
                               struct probe_set *set, const struct binary_actions *binary)
{
    CLEANUP(build_destroy_scoped) struct probed_build *build = malloc(sizeof *build);
    if (!build)
        return error_no_memory();
    *build = (struct probed_build){file, set, binary->plan, .inode = binary->inode, .lease = -1};
    elf_layout_read(build->plan->file, &build->layout);
    file->is_library = !build->layout.entry || strstr(basename(build->plan->path), ".so");
    for (size_t i = 0; i < set->programs.count; i++) {
        struct loaded_program loaded = {&set->programs.items[i], -1, files->shares_link};
        if (loaded.program->plan != binary->plan)
            continue;
        if (!ARRAY_PUSH(&build->programs, loaded))
            return error_no_memory();
        TRY(probe_program_load(set, files->routines,
                               &build->programs.items[build->programs.count - 1]));
    }
    if (!ARRAY_PUSH(&files->builds, build))
        return error_no_memory();
    build = NULL;
    return NULL;
}

/* The spec's own words are watched if they name this file, since a link in them may be changed. */
static struct error *add_file(struct probed_files *files, const struct binary_actions *binary)
{
    const struct probe_plan *plan = binary->plan;
    const char *given = plan->spec->binary;
    struct probed_file *file = &files->files.items[files->files.count++];
    *file = (struct probed_file){plan->path, plan->root > 0 ? plan->root : -1, plan->path};
    struct stat status;
    fstat(file_descriptor(plan->file), &file->status);
    if (strchr(given, '/') && stat_path(*given == '/' ? file->root : -1, given, &status) &&
        is_same_file(&status, &file->status)) {
        file->path = given;
        file->root = *given == '/' ? file->root : -1;
    }
    struct probe_set *set = files->first_set;
    for (size_t i = 0; i < set->probes.count; i++) {
        const struct probe *probe = set->probes.items[i];
        if (probe->hook == HOOK_UPROBE && !stat(probe->plan.attach_path, &status) &&
            is_same_file(&status, &file->status) && !ARRAY_PUSH(&file->specs, set->specs[i]))
            return error_no_memory();
    }
    return add_build(files, file, set, binary);
}

struct error *probed_files_init(struct probed_files *files)
{
    const struct probe_set *set = files->first_set;
    files->site_count = (uint32_t)set->sites.count;
    files->shares_link = uprobes_can_share_link();
    if (!ARRAY_RESERVE(&files->files, set->binaries.count))
        return error_no_memory();
    for (size_t i = 0; i < set->binaries.count; i++)
        if (set->binaries.items[i].inode)
            TRY(add_file(files, &set->binaries.items[i]));
    return NULL;
}

static void set_destroy(struct probe_set *set)
{
    probe_set_deinit(set);
    free(set);
}
DEFINE_CLEANUP(struct probe_set, set_destroy)

void probed_files_deinit(struct probed_files *files)
{
    for (size_t i = 0; i < files->builds.count; i++)
        build_destroy(files->builds.items[i]);
    for (size_t i = 0; i < files->sets.count; i++)
        set_destroy(files->sets.items[i]);
    for (size_t i = 0; i < files->files.count; i++)
        free(files->files.items[i].specs.items);
    free(files->builds.items);
    free(files->sets.items);
    free(files->files.items);
}

const struct probe_set *probed_files_set(struct probed_files *files, size_t number)
{
    pthread_mutex_lock(&files->sets_lock);
    const struct probe_set *set = number < files->sets.count ? files->sets.items[number] : NULL;
    pthread_mutex_unlock(&files->sets_lock);
    return set;
}

/* Returns 0 or an errno value, which is EAGAIN while the file is open for writing. */
static int take_lease(int fd, pid_t thread)
{
    return fcntl(fd, F_SETSIG, LEASE_SIGNAL) ||
                   fcntl(fd, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, thread}) ||
                   fcntl(fd, F_SETLEASE, F_RDLCK)
               ? errno
               : 0;
}

static bool has_changed(const struct probed_build *build)
{
    return !file_read(build->plan->file, 0, &(char){0}, 1);
}

bool build_take_lease(struct probed_build *build, pid_t thread)
{
    AUTO_CLOSE int fd = open(build->plan->attach_path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    int code = take_lease(fd, thread);
    if (!code)
        build->lease = take_fd(&fd);
    return code != EAGAIN && !has_changed(build);
}

bool build_is_being_changed(const struct probed_build *build)
{
    return build->lease < 0 ? has_changed(build) : fcntl(build->lease, F_GETLEASE) != F_RDLCK;
}

void probed_files_drop(struct probed_files *files, struct probed_build *build)
{
    for (size_t i = 0; i < files->builds.count; i++)
        if (files->builds.items[i] == build)
            files->builds.items[i] = files->builds.items[--files->builds.count];
    if (build->inode == build->file->status.st_ino)
        build->file->status = (struct stat){0};
    /* An open descriptor would keep a deleted file's room on the disk. */
    for (size_t i = 0; i < build->set->probes.count; i++) {
        struct probe_plan *plan = &build->set->probes.items[i]->plan;
        struct stat status;
        if (plan->file && !fstat(file_descriptor(plan->file), &status) &&
            status.st_ino == build->inode)
            file_release(TAKE(plan->file));
    }
    build_destroy(build);
}

bool probed_file_is_new(struct probed_file *file)
{
    AUTO_CLOSE int place = path_find(file->root, file->path);
    struct stat status;
    if (place < 0 || fstat(place, &status) != 0 ||
        (is_same_file(&status, &file->status) && status.st_size == file->status.st_size &&
         !memcmp(&status.st_mtim, &file->status.st_mtim, sizeof status.st_mtim)))
        return false;
    AUTO_CLOSE int fd = open_regular(place, &status);
    if (fd < 0 || !status.st_size || take_lease(fd, gettid()) == EAGAIN)
        return false;
    /* A writer may have finished since the look above. Under the lease there is none. */
    fstat(fd, &file->status);
    fcntl(fd, F_SETLEASE, F_UNLCK);
    return true;
}

static struct error *resolve(struct probed_files *files, const struct probed_file *file,
                             const char *const *specs, size_t count, struct probe_set **result)
{
    const struct probe_set *first = files->first_set;
    CLEANUP(set_destroy_scoped) struct probe_set *set = malloc(sizeof *set);
    if (!set)
        return error_no_memory();
    *set = (struct probe_set){
        .specs = specs,
        .spec_count = count,
        .search = {.only_path = file->path, .only_root = file->root},
        .can_sleep = first->can_sleep,
        .lacks_vectors = !first->uses_vectors,
        .lacks_entry_registers = files->call_room < ENTRY_REGISTERS_SIZE,
        .first_site_number = files->site_count,
        .context = (void *)files->settings,
        .wants_stack = settings_want_stack,
        .functions = first->functions,
        .function_count = first->function_count,
        .plain_text_use = first->plain_text_use,
        .goroutine_use = first->goroutine_use,
    };
    TRY(probe_set_build(set));
    if (set->payload_size > files->payload_room || set->call_size > files->call_room)
        return error_failed("its values have grown too much: start the recording again");
    if (set->binaries.count != 1)
        return error_failed("it changed again while it was read");
    *result = TAKE(set);
    return NULL;
}

static void report_failure(struct probed_files *files, const struct probed_file *file,
                           struct error *error)
{
    gap_queue_warn(files->gaps, "in the new %s: %s", file->name, error->message);
    gap_queue_add(files->gaps, (struct probe_gap){GAP_FAILURE, file->name, 0, clock_now()});
    error_destroy(error);
}

/* A spec whose function or variable is gone must not take the others with it. */
static struct probe_set *resolve_what_remains(struct probed_files *files,
                                              const struct probed_file *file)
{
    struct probe_set *set = NULL;
    error_destroy(resolve(files, file, file->specs.items, file->specs.count, &set));
    AUTO_FREE const char **good = set ? NULL : calloc(file->specs.count, sizeof *good);
    size_t count = 0;
    for (size_t i = 0; good && i < file->specs.count; i++) {
        CLEANUP(set_destroy_scoped) struct probe_set *alone = NULL;
        struct error *error = resolve(files, file, &file->specs.items[i], 1, &alone);
        if (error)
            report_failure(files, file, error);
        else
            good[count++] = file->specs.items[i];
    }
    struct error *error = count ? resolve(files, file, good, count, &set) : NULL;
    if (error)
        report_failure(files, file, error);
    return set;
}

static bool has_note(const struct probe_set *set, const char *note)
{
    for (size_t i = 0; i < set->notes.count; i++)
        if (!strcmp(set->notes.items[i], note))
            return true;
    return false;
}

struct probed_build *probed_files_renew(struct probed_files *files, struct probed_file *file,
                                        pid_t thread)
{
    struct probe_set *set = resolve_what_remains(files, file);
    if (!set)
        return NULL;
    pthread_mutex_lock(&files->sets_lock);
    bool is_kept = ARRAY_PUSH(&files->sets, set);
    pthread_mutex_unlock(&files->sets_lock);
    if (!is_kept) {
        set_destroy(set);
        report_failure(files, file, error_no_memory());
        return NULL;
    }
    files->site_count += (uint32_t)set->sites.count;
    struct error *error = add_build(files, file, set, set->binaries.items);
    if (error) {
        report_failure(files, file, error);
        return NULL;
    }
    struct probed_build *build = files->builds.items[files->builds.count - 1];
    if (!build_take_lease(build, thread)) {
        probed_files_drop(files, build);
        return NULL;
    }
    for (size_t i = 0; i < set->notes.count; i++)
        if (!has_note(files->first_set, set->notes.items[i]))
            gap_queue_warn(files->gaps, "in the new %s: %s", file->name, set->notes.items[i]);
    return build;
}

/* One file has several devices under overlayfs, so its size tells it from others of that inode. */
bool mapping_is_of_build(int32_t pid, const struct listed_mapping *mapping,
                         const struct probed_build *build)
{
    if (mapping->inode != build->inode)
        return false;
    char path[80];
    struct stat status;
    snprintf(path, sizeof path, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, mapping->start,
             mapping->end);
    return stat(path, &status) != 0 || (uint64_t)status.st_size == file_size(build->plan->file);
}

bool process_maps_build(int32_t pid, const struct probed_build *build)
{
    AUTO_BUFFER struct buffer maps = {0};
    struct listed_mapping mapping;
    if (maps_read(&maps, pid, NULL) != 0)
        return false;
    for (size_t at = 0; maps_next(&maps, &at, &mapping);)
        if (mapping_is_of_build(pid, &mapping, build))
            return true;
    return false;
}
