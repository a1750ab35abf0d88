#include "sources/tracepoints/hooks.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/*
 * To unhook a tracepoint the kernel waits for grace periods, some tens of milliseconds in all, and
 * for one tracepoint at a time. Up to this many are worth the wait.
 */
#define FEW_HOOKS 8

struct error *hook_set_add(struct hook_set *set, uint32_t tracepoint_id, int program,
                           uint64_t cookie)
{
    if (!ARRAY_RESERVE(&set->links, set->links.count + 1))
        return error_no_memory();
    struct perf_event_attr attributes = {.size = sizeof attributes,
                                         .type = PERF_TYPE_TRACEPOINT,
                                         .config = tracepoint_id,
                                         .disabled = 1};
    /* The program runs on all CPUs, whichever the event is for and even if that goes offline. */
    AUTO_CLOSE int event = (int)syscall(SYS_perf_event_open, &attributes, -1, sched_getcpu(), -1,
                                        PERF_FLAG_FD_CLOEXEC);
    if (event < 0)
        return error_system(errno, "the kernel refused a perf event for it");
    LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = cookie);
    int link = bpf_link_create(program, event, BPF_PERF_EVENT, &options);
    if (link < 0)
        return error_system(errno, "the kernel refused to run a program on it");
    set->links.items[set->links.count++] = link;
    return NULL;
}

static int compare_descriptors(const void *left, const void *right)
{
    return *(const int *)left - *(const int *)right;
}

/* In the child of a process with threads, so it only makes system calls. */
static _Noreturn void outlive_recorder(const struct hook_set *set, int signal_pipe)
{
    prctl(PR_SET_NAME, "weft-unhook");
    dup2(signal_pipe, STDIN_FILENO);
    unsigned first = STDIN_FILENO + 1;
    for (size_t i = 0; i < set->links.count; i++) {
        unsigned kept = (unsigned)set->links.items[i];
        if (first < kept)
            syscall(SYS_close_range, first, kept - 1, 0);
        first = kept + 1;
    }
    syscall(SYS_close_range, first, ~0U, 0);
    /* It must keep no file system busy either. */
    int status = chdir("/");
    for (char byte; read(STDIN_FILENO, &byte, 1) < 0 && errno == EINTR;)
        continue;
    _exit(status != 0);
}

/*
 * Whoever closes a link last does the waiting. Leaves that to an orphan that holds nothing else,
 * and that exits when the returned descriptor is closed. -1 if there is none.
 */
static int start_orphan(struct hook_set *set)
{
    qsort(set->links.items, set->links.count, sizeof *set->links.items, compare_descriptors);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    pid_t child = fork();
    if (child == 0 && fork() == 0) {
        close(ends[1]);
        outlive_recorder(set, ends[0]);
    }
    if (child == 0)
        _exit(0);
    close(ends[0]);
    while (child > 0 && waitpid(child, NULL, 0) < 0 && errno == EINTR)
        continue;
    return ends[1];
}

void hook_set_deinit(struct hook_set *set)
{
    AUTO_CLOSE int orphan = set->links.count > FEW_HOOKS ? start_orphan(set) : -1;
    for (size_t i = 0; i < set->links.count; i++)
        close(set->links.items[i]);
    free(set->links.items);
}
