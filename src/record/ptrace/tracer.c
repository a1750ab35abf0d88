/* The recorder's side of the tracer, and that process's first steps. */
#include "record/ptrace/tracer.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/proc.h"
#include "record/ptrace/tracee.h"

/* Polls are counted too, because the clock also runs while the whole machine is frozen. */
#define STUCK_TIME (10 * SECOND)
#define STUCK_POLLS 500
#define DESCRIPTORS_SPARED 16

struct attach_result {
    int32_t pid;
    int code;
};

static int try_on_child(void)
{
    /* With no exit signal, nobody else's wait can take this child. */
    pid_t child = (pid_t)syscall(SYS_clone, 0, 0, 0, 0, 0);
    if (child == 0)
        syscall(SYS_exit_group, ptrace(PTRACE_TRACEME, 0, 0, 0) == 0 ? 0 : errno);
    int status;
    if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, __WALL)) < 0)
        return errno;
    return WIFEXITED(status) ? WEXITSTATUS(status) : EPERM;
}

/* Reading its memory takes the same rights as attaching. The address does not matter. */
static int try_on_process(int32_t pid)
{
    char byte;
    struct iovec here = {&byte, 1}, there = {NULL, 1};
    return process_vm_readv(pid, &here, 1, &there, 1, 0) < 0 && errno == EPERM ? EPERM : 0;
}

struct error *tracer_check(int32_t pid)
{
    struct proc_status status = {0};
    proc_read_status(pid ?: getpid(), pid ?: getpid(), &status);
    if (pid && status.tracer)
        return error_failed("process %d is being traced by process %d", pid, status.tracer);
    int code = try_on_child() ?: pid ? try_on_process(pid) : 0;
    if (!code)
        return NULL;
    int64_t scope = proc_read_number("/proc/sys/kernel/yama/ptrace_scope", 0);
    if (scope > 2)
        return error_failed("kernel.yama.ptrace_scope is 3, which forbids ptrace\n"
                            "set it to 1 in /etc/sysctl.d, and reboot");
    if (scope > (pid != 0 ? 0 : 1))
        return error_failed("kernel.yama.ptrace_scope is %d, which forbids this use of ptrace\n"
                            "allow it with: sudo sysctl kernel.yama.ptrace_scope=%d",
                            (int)scope, pid == 0);
    if (status.tracer)
        return error_failed("weft and its children are being traced by process %d\n"
                            "run weft outside that tracer or debugger",
                            status.tracer);
    if (pid)
        return error_system(code, "cannot use ptrace on process %d", pid);
    if (!status.seccomp_mode)
        return error_system(code, "the kernel refuses ptrace");
    return error_failed("a seccomp filter refuses ptrace\n"
                        "in a container, allow it with: docker run --cap-add SYS_PTRACE");
}

/* The tracer must not keep open a pipe, or anything else that the recorder or its host closes. */
static void close_all_but(int kept)
{
    AUTO_CLOSEDIR DIR *folder = opendir("/proc/self/fd");
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        int fd = entry->d_name[0] == '.' ? kept : (int)strtol(entry->d_name, NULL, 10);
        if (fd != kept && fd != dirfd(folder))
            close(fd);
    }
}

/* Only its timer and its lifeline reach it: the terminal's signals are for the command. */
static bool stand_apart(int lifeline)
{
    sigset_t blocked;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGIO);
    sigdelset(&blocked, SIGALRM);
    signal(SIGIO, SIG_DFL);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL, .sa_flags = SA_NOCLDSTOP}, NULL);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    setpgid(0, 0);
    prctl(PR_SET_NAME, "weft-tracer");
    close_all_but(lifeline);
    struct rlimit descriptors;
    getrlimit(RLIMIT_NOFILE, &descriptors);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){descriptors.rlim_max, descriptors.rlim_max});
    /* When the other end is closed, SIGIO tells this process to end. */
    return fcntl(lifeline, F_SETOWN, getpid()) == 0 && fcntl(lifeline, F_SETFL, O_ASYNC) == 0;
}

static struct attach_result attach(struct tracer *tracer, const struct tracer_orders *orders)
{
    if (orders->command)
        return (struct attach_result){orders->command, stops_attach(tracer, orders->command, true)};
    struct targets *targets = orders->targets;
    for (size_t first = 0, end; first < (end = targets->pids.count); first = end) {
        for (size_t i = first; i < end; i++) {
            int code = stops_attach(tracer, targets->pids.items[i], false);
            if (code)
                return (struct attach_result){targets->pids.items[i], code};
        }
        /* The recorder looks for them too, and reports what goes wrong. */
        error_destroy(targets_add_late_children(targets, first));
    }
    return (struct attach_result){0};
}

static _Noreturn void become_tracer(struct tracer_handle *handle,
                                    const struct tracer_orders *orders, int lifeline)
{
    struct attach_result result = {orders->command ?: orders->targets->pids.items[0]};
    struct tracer *tracer = stand_apart(lifeline) ? calloc(1, sizeof *tracer) : NULL;
    if (tracer) {
        tracer->wishes = &orders->wishes;
        tracer->ring = &handle->ring;
        tracer->draft = handle->ring.draft;
        tracer->signs = handle->signs;
        tracer->timed = orders->timed;
        tracer->next_tick = TIME_NEVER;
        tracer->lifeline = lifeline;
        tracer->descriptors_kept = getdtablesize() - DESCRIPTORS_SPARED;
        result = attach(tracer, orders);
    } else {
        result.code = errno;
    }
    if (send(lifeline, &result, sizeof result, MSG_NOSIGNAL) > 0 && tracer && !result.code)
        stops_serve(tracer);
    _exit(0);
}

struct error *tracer_start(struct tracer_handle *handle, const struct tracer_orders *orders)
{
    void *signs = mmap(NULL, sizeof *handle->signs, PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (signs == MAP_FAILED)
        return error_no_memory();
    handle->signs = signs;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return error_system(errno, "cannot create a socket pair");
    handle->lifeline = ends[0];
    handle->pid = fork();
    if (handle->pid == 0)
        become_tracer(handle, orders, ends[1]);
    int code = errno;
    close(ends[1]);
    if (handle->pid < 0)
        return error_system(code, "cannot start the tracer");
    struct attach_result result;
    if (TEMP_FAILURE_RETRY(read(handle->lifeline, &result, sizeof result)) != sizeof result)
        return error_failed("the tracer ended before it had attached");
    if (result.code)
        return error_hint(error_system(result.code, "cannot use ptrace on process %d", result.pid),
                          "run it with sudo, or record --without syscalls");
    return NULL;
}

static bool has_ended(const struct tracer_handle *handle, int patience_ms)
{
    return TEMP_FAILURE_RETRY(poll(&(struct pollfd){handle->lifeline, POLLIN}, 1, patience_ms)) ==
           1;
}

struct error *tracer_poll(struct tracer_handle *handle, uint64_t now)
{
    if (handle->lifeline < 0)
        return NULL;
    if (has_ended(handle, 0) && !__atomic_load_n(&handle->signs->is_done, __ATOMIC_ACQUIRE))
        return error_failed("weft's tracer, process %d, was killed", handle->pid);
    uint64_t stop = __atomic_load_n(&handle->signs->current_stop, __ATOMIC_RELAXED);
    if (!stop || stop != handle->last_stop) {
        handle->last_stop = stop;
        handle->stuck_since = now;
        handle->stuck_polls = 0;
    }
    if (++handle->stuck_polls < STUCK_POLLS || now - handle->stuck_since < STUCK_TIME)
        return NULL;
    return error_failed("weft's tracer was stuck, and has let go of the target\n"
                        "if the target serves files to itself, as through FUSE, run it with sudo");
}

void tracer_stop(struct tracer_handle *handle)
{
    if (handle->lifeline < 0)
        return;
    /* While it holds the lifeline, the id is still its own. */
    if (handle->pid > 0 && !has_ended(handle, 0) && kill(handle->pid, SIGIO) == 0 &&
        !has_ended(handle, 2 * ENDING_TIME / MILLISECOND))
        kill(handle->pid, SIGKILL);
    close(take_fd(&handle->lifeline));
    if (handle->pid > 0 && !__atomic_load_n(&handle->signs->lingers, __ATOMIC_ACQUIRE))
        TEMP_FAILURE_RETRY(waitpid(handle->pid, NULL, 0));
}

void tracer_deinit(struct tracer_handle *handle)
{
    tracer_stop(handle);
    if (handle->signs)
        munmap(handle->signs, sizeof *handle->signs);
    user_ring_deinit(&handle->ring);
    *handle = TRACER_NONE;
}
