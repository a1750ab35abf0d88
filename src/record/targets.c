#include "record/targets.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <mntent.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/proc.h"
#include "base/units.h"
#include "record/kernel.h"
#include "record/session.h"
#include "record/sources/common/tasks.h"

#define FORK_PATIENCE (20 * MILLISECOND)

/* Every source looks processes up in /proc by the ids that this process knows. */
static struct error *check_proc(void)
{
    char self[32] = {0};
    if (readlink("/proc/self", self, sizeof self - 1) > 0 && strtol(self, NULL, 10) == getpid())
        return NULL;
    return error_failed("/proc is not mounted for this PID namespace\n"
                        "mount it with: mount -t proc proc /proc");
}

static bool is_among(const int32_t *pids, size_t count, int32_t pid)
{
    for (size_t i = 0; i < count; i++)
        if (pids[i] == pid)
            return true;
    return false;
}

static bool is_target(const struct targets *targets, int32_t pid)
{
    return is_among(targets->pids.items, targets->pids.count, pid);
}

static struct error *add_pid(struct targets *targets, const char *text)
{
    uint64_t id;
    struct error *error = parse_count(text, 1, INT32_MAX, &id);
    if (error)
        return error_wrap(error, "-p");
    /* A thread's id stands for its process. */
    struct proc_status status;
    int32_t pid = proc_read_status((int32_t)id, (int32_t)id, &status) ? status.pid : 0;
    if (!pid)
        return error_failed("cannot attach to %s: there is no such process", text);
    if (pid == getpid())
        return error_usage("cannot attach to %s: that is weft itself", text);
    if (!process_is_alive(pid))
        return error_failed("cannot attach to %s: it has exited", text);
    AUTO_ERROR struct error *refusal = kill(pid, 0) != 0 ? kernel_check() : NULL;
    if (refusal)
        return error_failed("cannot attach to %s: it belongs to another user\nrun it with sudo",
                            text);
    return is_target(targets, pid) || ARRAY_PUSH(&targets->pids, pid) ? NULL : error_no_memory();
}

static struct error *find_pids(struct targets *targets, const struct text_list *lists)
{
    CLEANUP(arena_deinit) struct arena texts = {0};
    struct text_list words = {0};
    struct error *error = split_lists(lists, &texts, &words);
    for (size_t i = 0; !error && i < words.count; i++)
        error = add_pid(targets, words.items[i]);
    free(words.items);
    return error;
}

/* A child that the kernel has as a target was born so. Not every kernel has lists of children. */
static struct error *add_children(struct targets *targets, size_t first,
                                  const struct kernel *kernel)
{
    size_t count = targets->pids.count - first;
    AUTO_CLOSEDIR DIR *processes = opendir("/proc");
    for (int32_t pid; (pid = proc_next_id(processes));) {
        struct proc_stat stat;
        if (pid == targets->recorder || !proc_read_stat(pid, pid, &stat) ||
            !is_among(targets->pids.items + first, count, stat.parent) || is_target(targets, pid) ||
            (kernel && kernel_is_traced(kernel, pid)) || !process_is_alive(pid))
            continue;
        AUTO_ERROR struct error *refusal =
            kill(pid, 0) != 0 && errno == EPERM ? kernel_check() : NULL;
        if (refusal)
            return error_failed("cannot attach to %d (%s), a child of %d: it belongs to another "
                                "user\nrun it with sudo, or name the others without --tree",
                                pid, stat.name, stat.parent);
        if (!ARRAY_PUSH(&targets->pids, pid))
            return error_no_memory();
    }
    return NULL;
}

static bool may_be_forking(int32_t pid)
{
    AUTO_CLOSEDIR DIR *threads = proc_open_threads(pid);
    struct proc_stat stat;
    for (int32_t tid; (tid = proc_next_id(threads));)
        if (proc_read_stat(pid, tid, &stat) && (stat.state == 'R' || stat.state == 'D'))
            return true;
    return false;
}

struct error *targets_add_late_children(struct targets *targets, size_t first)
{
    if (!targets->is_tree)
        return NULL;
    /* A fork that began before its process was followed gives a child that is not. */
    uint64_t deadline = clock_now() + FORK_PATIENCE;
    for (size_t i = first; i < targets->pids.count; i++)
        while (clock_now() < deadline && may_be_forking(targets->pids.items[i]))
            usleep(MILLISECOND / MICROSECOND);
    return add_children(targets, first, NULL);
}

static struct error *find_trees(struct targets *targets, const struct settings *settings)
{
    TRY(find_pids(targets, &settings->pids));
    targets->is_tree = settings->tree;
    targets->recorder = getpid();
    for (size_t first = 0, end; settings->tree && first < (end = targets->pids.count); first = end)
        TRY(add_children(targets, first, NULL));
    return NULL;
}

static bool is_cgroup(const char *path)
{
    struct statfs filesystem;
    return statfs(path, &filesystem) == 0 && filesystem.f_type == CGROUP2_SUPER_MAGIC;
}

/* The name is a folder, or a path within the hierarchy as /proc/PID/cgroup gives it. */
static struct error *find_cgroup(struct targets *targets, const char *name)
{
    AUTO_BUFFER struct buffer path = {0};
    buffer_append_text(&path, name);
    AUTO_FCLOSE FILE *mounts = fopen("/proc/self/mounts", "re");
    for (const struct mntent *mount;
         *name && mounts && !is_cgroup(buffer_text(&path)) && (mount = getmntent(mounts));) {
        if (strcmp(mount->mnt_type, "cgroup2") == 0) {
            path.size = 0;
            buffer_printf(&path, "%s/%s", mount->mnt_dir, name);
        }
    }
    struct stat status;
    if (!is_cgroup(buffer_text(&path)) || stat(buffer_text(&path), &status) != 0 ||
        !S_ISDIR(status.st_mode))
        return error_failed("'%s' is not a cgroup of the unified (v2) hierarchy\n"
                            "a process's cgroup is on the 0:: line of /proc/PID/cgroup",
                            name);
    targets->cgroup_id = status.st_ino;
    targets->cgroup_path = strdup(buffer_text(&path));
    return targets->cgroup_path ? NULL : error_no_memory();
}

struct error *targets_find(struct targets *targets, const struct settings *settings)
{
    TRY(check_proc());
    if (settings->target == TARGET_PIDS)
        return find_trees(targets, settings);
    if (settings->target == TARGET_CGROUP)
        return find_cgroup(targets, settings->cgroup);
    return NULL;
}

static struct error *mark_cgroup(struct targets *targets, struct kernel *kernel, const char *path)
{
    AUTO_BUFFER struct buffer text = {0};
    int code = read_file(&text, "%s/cgroup.procs", path);
    /* It may have been removed meanwhile; and a threaded cgroup lists no processes. */
    if (code && code != ENOENT && code != ENODEV && code != EOPNOTSUPP)
        return error_system(code, "cannot list the processes of %s", path);
    char *end;
    for (const char *next = buffer_text(&text); *next && next[1]; next = end) {
        int32_t pid = (int32_t)strtol(next, &end, 10);
        kernel_mark_target(kernel, pid, TARGET_TRACED);
        if (pid && pid != getpid() && !ARRAY_PUSH(&targets->pids, pid))
            return error_no_memory();
    }
    AUTO_CLOSEDIR DIR *folder = opendir(path);
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        if (entry->d_type != DT_DIR || !strcmp(entry->d_name, ".") || !strcmp(entry->d_name, ".."))
            continue;
        text.size = 0;
        buffer_printf(&text, "%s/%s", path, entry->d_name);
        TRY(mark_cgroup(targets, kernel, buffer_text(&text)));
    }
    return NULL;
}

static struct error *mark_system(struct targets *targets, struct kernel *kernel)
{
    kernel_mark_everything(kernel);
    AUTO_CLOSEDIR DIR *processes = opendir("/proc");
    for (int32_t pid; (pid = proc_next_id(processes));)
        if (pid != getpid() && !ARRAY_PUSH(&targets->pids, pid))
            return error_no_memory();
    return NULL;
}

/* Who names a server's first process often means its workers too. Not every kernel lists them. */
static void mention_children(const struct targets *targets, struct session *session, int32_t pid)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_CLOSEDIR DIR *threads = proc_open_threads(pid);
    size_t count = 0;
    for (int32_t tid, child; (tid = proc_next_id(threads));) {
        if (read_file(&text, "/proc/%d/task/%d/children", pid, tid))
            continue;
        for (char *next = (char *)buffer_text(&text); (child = (int32_t)strtol(next, &next, 10));)
            count += child != getpid() && !is_target(targets, child) && process_is_alive(child);
    }
    if (count)
        session_warn(session,
                     "process %d already has %zu %s, which -p does not record\n"
                     "to record %s too, add: --tree",
                     pid, count, count == 1 ? "child" : "children", count == 1 ? "it" : "them");
}

/* Once a process is marked, its children are born traced. So those that it has are sought after. */
static struct error *mark_pids(struct targets *targets, struct kernel *kernel)
{
    for (size_t first = 0, end; first < (end = targets->pids.count); first = end) {
        for (size_t i = first; i < end; i++)
            kernel_mark_target(kernel, targets->pids.items[i], TARGET_TRACED);
        if (targets->is_tree)
            TRY(add_children(targets, first, kernel));
    }
    return NULL;
}

struct error *targets_mark(struct targets *targets, struct session *session)
{
    if (session->settings->target == TARGET_SYSTEM)
        return mark_system(targets, session->kernel);
    if (session->settings->target == TARGET_CGROUP)
        return mark_cgroup(targets, session->kernel, targets->cgroup_path);
    for (size_t i = 0; !targets->is_tree && i < targets->pids.count; i++)
        mention_children(targets, session, targets->pids.items[i]);
    return session->kernel ? mark_pids(targets, session->kernel) : NULL;
}

void targets_deinit(struct targets *targets)
{
    free(targets->pids.items);
    free(targets->cgroup_path);
    *targets = (struct targets){0};
}
