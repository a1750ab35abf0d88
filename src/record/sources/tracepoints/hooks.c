#include "record/sources/tracepoints/hooks.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/*
 * To unhook a tracepoint the kernel waits for grace periods, some tens of milliseconds in all, and
 * for one tracepoint at a time. Up to this many are worth the wait.
 */
#define FEW_HOOKS 4
#define DETACHERS_MAX 128U

struct error *hook_set_add(struct hook_set *set, uint32_t tracepoint_id, int program,
                           uint64_t cookie)
{
    if (!ARRAY_RESERVE(&set->links, set->links.count + 1) ||
        !ARRAY_RESERVE(&set->events, set->events.count + 1))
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
    set->events.items[set->events.count++] = take_fd(&event);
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
    for (size_t i = 0; i < set->events.count; i++) {
        unsigned kept = (unsigned)set->events.items[i];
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

/* Unlike fork, it runs no handlers of a program that embeds us, and its end sends no signal. */
static pid_t fork_unnoticed(void)
{
    return (pid_t)syscall(SYS_clone, 0, 0, 0, 0, 0);
}

/*
 * Whoever closes an event last does the waiting. Leaves that to an orphan that holds nothing else,
 * and that exits when the returned descriptor is closed. -1 if there is none.
 */
static int start_orphan(struct hook_set *set)
{
    qsort(set->events.items, set->events.count, sizeof *set->events.items, compare_descriptors);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    pid_t child = fork_unnoticed();
    if (child == 0 && fork_unnoticed() == 0) {
        close(ends[1]);
        outlive_recorder(set, ends[0]);
    }
    if (child == 0)
        _exit(0);
    close(ends[0]);
    while (child > 0 && waitpid(child, NULL, __WALL) < 0 && errno == EINTR)
        continue;
    return ends[1];
}

static void *close_links(void *context)
{
    struct hook_set *set = context;
    for (size_t i; (i = __atomic_fetch_add(&set->closed, 1, __ATOMIC_RELAXED)) < set->links.count;)
        close(set->links.items[i]);
    return NULL;
}

/* From Linux 6.12 each takes a grace period too, but those can be shared. */
static void detach_programs(struct hook_set *set)
{
    pthread_t threads[DETACHERS_MAX];
    size_t count = 0;
    while (count + 1 < MIN(set->links.count, DETACHERS_MAX) &&
           pthread_create(&threads[count], NULL, close_links, set) == 0)
        count++;
    close_links(set);
    while (count)
        pthread_join(threads[--count], NULL);
}

void hook_set_deinit(struct hook_set *set)
{
    detach_programs(set);
    AUTO_CLOSE int orphan = set->events.count > FEW_HOOKS ? start_orphan(set) : -1;
    for (size_t i = 0; i < set->events.count; i++)
        close(set->events.items[i]);
    free(set->links.items);
    free(set->events.items);
}
