/* Lets go of a process where being traced would change what it does, and has that reported. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include "base/io.h"
#include "base/proc.h"
#include "base/text.h"
#include "record/ptrace/tracee.h"

/* As much of a script as the kernel looks at. */
#define SCRIPT_HEAD_SIZE 256

/* The maps are compared, since a process that is undumpable hides the namespace itself. */
static bool shares_user_namespace(struct tracer *tracer, const struct tracee *tracee)
{
    AUTO_BUFFER struct buffer own = {0};
    return read_file(&own, "/proc/self/uid_map") != 0 ||
           read_file(&tracer->text, "/proc/%d/uid_map", tracee->tid) != 0 ||
           strcmp(buffer_text(&own), buffer_text(&tracer->text)) == 0;
}

/* It does not if the tracer has CAP_SYS_PTRACE, as it has over a user namespace below its own. */
static bool ptrace_denies_privileges(struct tracer *tracer, const struct tracee *tracee,
                                     struct proc_status *caller)
{
    struct proc_status own;
    return proc_read_status(tracee->pid, tracee->tid, caller) && !caller->gains_no_privileges &&
           proc_read_status(getpid(), getpid(), &own) &&
           !(own.capabilities >> CAP_SYS_PTRACE & 1) && shares_user_namespace(tracer, tracee);
}

struct far_path {
    char text[PATH_MAX + 64];
};

/* The way from here to what the tracee calls `name`. */
static void find_file(struct far_path *path, const struct tracee *tracee, int32_t folder,
                      const char *name)
{
    if (name[0] == '/' || folder == AT_FDCWD)
        snprintf(path->text, sizeof path->text, "/proc/%d/%s/%s", tracee->tid,
                 name[0] == '/' ? "root" : "cwd", name);
    else
        snprintf(path->text, sizeof path->text, "/proc/%d/fd/%d%s%s", tracee->tid, folder,
                 *name ? "/" : "", name);
}

/* A script has the privileges of its interpreter, not its own. False if there is no such file. */
static bool find_program(struct far_path *path, const struct tracee *tracee, struct stat *file)
{
    if (stat(path->text, file) != 0 || !S_ISREG(file->st_mode))
        return false;
    char head[SCRIPT_HEAD_SIZE + 1] = "";
    AUTO_CLOSE int fd = open(path->text, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (fd < 0 || read(fd, head, SCRIPT_HEAD_SIZE) < 2 || !starts_with(head, "#!"))
        return true;
    char *interpreter = head + 2 + strspn(head + 2, " \t");
    interpreter[strcspn(interpreter, " \t\n")] = '\0';
    find_file(path, tracee, AT_FDCWD, interpreter);
    return stat(path->text, file) == 0 && S_ISREG(file->st_mode);
}

static bool would_lose_privileges(struct tracer *tracer, const struct tracee *tracee,
                                  int32_t folder, const char *name)
{
    struct far_path path;
    struct stat file;
    find_file(&path, tracee, folder, name);
    if (!find_program(&path, tracee, &file))
        return false;
    bool sets_user = file.st_mode & S_ISUID;
    bool sets_group = (file.st_mode & (S_ISGID | S_IXGRP)) == (S_ISGID | S_IXGRP);
    bool has_capabilities = getxattr(path.text, "security.capability", NULL, 0) > 0;
    struct proc_status caller;
    struct statvfs mount;
    if (!(sets_user || sets_group || has_capabilities) || access(path.text, X_OK) != 0 ||
        statvfs(path.text, &mount) != 0 || mount.f_flag & ST_NOSUID ||
        !ptrace_denies_privileges(tracer, tracee, &caller))
        return false;
    return has_capabilities || (sets_user && file.st_uid != caller.effective_user) ||
           (sets_group && file.st_gid != caller.effective_group);
}

static void report(struct tracer *tracer, const struct tracee *tracee, enum release_cause cause,
                   const char *filename)
{
    draft_release(tracer->draft, moment_of(tracer, tracee), cause, filename);
    user_ring_put(tracer->ring, true, 1);
}

static void consider_exec(struct tracer *tracer, struct tracee *tracee, int32_t folder,
                          uint64_t address)
{
    char name[PATH_MAX];
    struct proc_status caller;
    ssize_t length = tracee_read_string(tracee, address, name, sizeof name);
    if (length < 0 && errno == EPERM && ptrace_denies_privileges(tracer, tracee, &caller))
        report(tracer, tracee, RELEASE_HIDDEN_EXEC, NULL);
    else if (length >= 0 && length < PATH_MAX &&
             would_lose_privileges(tracer, tracee, folder, name))
        report(tracer, tracee, RELEASE_PRIVILEGES, name);
    else
        return;
    tracee->fate = FATE_LET_GO;
}

void leave_mark(struct tracee *tracee)
{
    if (tracee->fate == FATE_STAY && !tracee->has_exited)
        tracee->fate = FATE_HAND_OVER;
    if (!tracee->is_waiting)
        ptrace(PTRACE_INTERRUPT, tracee->tid, 0, 0);
}

/* A thread has one tracer at a time. The caller waits until there is room for another. */
static void make_room(struct tracer *tracer, struct tracee *caller, int32_t pid)
{
    caller->is_waiting = tracer->has_waiters = true;
    MAP_FOR_EACH (entry, &tracer->tracees) {
        struct tracee *thread = entry->value;
        if (thread->pid == pid)
            leave_mark(thread);
    }
}

static void consider_ptrace(struct tracer *tracer, struct tracee *caller, uint64_t request,
                            int32_t id)
{
    if (request == PTRACE_TRACEME)
        make_room(tracer, caller, caller->pid);
    if (request != PTRACE_ATTACH && request != PTRACE_SEIZE)
        return;
    /* In another PID namespace, the id is of some other thread. */
    const struct tracee *wanted = map_get(&tracer->tracees, (uint32_t)id);
    struct proc_status status;
    if (wanted && wanted->pid && wanted->pid != caller->pid &&
        proc_read_status(caller->pid, caller->tid, &status) && status.own_id == caller->tid)
        make_room(tracer, caller, wanted->pid);
}

void leave_consider(struct tracer *tracer, struct tracee *tracee)
{
    const uint64_t *operands = tracee->call.operands;
    switch (native_number(&tracee->call)) {
    case SYS_execve:
        return consider_exec(tracer, tracee, AT_FDCWD, operands[0]);
    case SYS_execveat:
        return consider_exec(tracer, tracee, (int32_t)operands[0], operands[1]);
    case SYS_ptrace:
        return consider_ptrace(tracer, tracee, operands[0], (int32_t)operands[1]);
    case SYS_clone:
        /* So do LeakSanitizer and crash reporters start the helper that attaches to its parent. */
        if (operands[0] & CLONE_UNTRACED)
            make_room(tracer, tracee, tracee->pid);
        return;
    default:
        return;
    }
}

static bool is_handed_over(const struct tracee *tracee)
{
    return tracee->fate == FATE_HAND_OVER && !tracee->has_exited;
}

static bool is_last_to_go(const struct tracer *tracer, const struct tracee *tracee)
{
    MAP_FOR_EACH (entry, &tracer->tracees) {
        const struct tracee *other = entry->value;
        if (other != tracee && other->pid == tracee->pid && is_handed_over(other))
            return false;
    }
    return true;
}

void leave_now(struct tracer *tracer, struct tracee *tracee, int signal)
{
    /* It has been killed meanwhile, and that is yet to be served. */
    if (ptrace(PTRACE_DETACH, tracee->tid, 0, (long)signal) != 0)
        return;
    tracer->has_unseen_registrations = true;
    if (is_handed_over(tracee) && is_last_to_go(tracer, tracee))
        report(tracer, tracee, RELEASE_DEBUGGER, NULL);
    tracee_remove(tracer, tracee);
}

struct tracee *leave_take_waiter(struct tracer *tracer)
{
    struct tracee *waiter = NULL;
    MAP_FOR_EACH (entry, &tracer->tracees) {
        struct tracee *tracee = entry->value;
        if (tracee->is_waiting)
            waiter = tracee;
        else if (is_handed_over(tracee))
            return NULL;
    }
    if (waiter)
        waiter->is_waiting = false;
    else
        tracer->has_waiters = false;
    return waiter;
}
