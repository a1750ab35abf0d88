/*
 * Gives each thread its rings. Nothing runs when a thread exits: a destructor would miss later
 * events, could not be registered from a signal handler, and would dangle after dlclose. A new
 * thread instead takes over from one that the kernel says is gone.
 */
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libweft-trace/internal.h"

#define PROBES 8U
#define IDLE_LOOKS 1000

static struct traced_process *const process = &weft_app_process;

static bool is_gone(pid_t pid, int32_t tid)
{
    return syscall(SYS_tgkill, pid, tid, 0) != 0 && errno == ESRCH;
}

static uint32_t threads_in_use(void)
{
    uint32_t count = LOAD(process->thread_count);
    return count < THREADS_MAX ? count : THREADS_MAX;
}

static struct firing_thread *take_over(pid_t pid, int32_t tid, uint32_t probes)
{
    uint32_t count = threads_in_use();
    for (uint32_t i = 0; i < probes && i < count; i++) {
        struct firing_thread *thread = &process->threads[ADD(process->thread_cursor, 1) % count];
        int32_t owner = LOAD(thread->tid);
        if (owner && is_gone(pid, owner) &&
            __atomic_compare_exchange_n(&thread->tid, &owner, tid, false, __ATOMIC_ACQ_REL,
                                        __ATOMIC_RELAXED))
            return thread;
    }
    return NULL;
}

static struct firing_thread *claim(pid_t pid, int32_t tid)
{
    struct firing_thread *thread = take_over(pid, tid, PROBES);
    if (!thread && threads_in_use() < THREADS_MAX) {
        uint32_t index = ADD(process->thread_count, 1);
        thread = index < THREADS_MAX ? &process->threads[index] : NULL;
    }
    if (!thread)
        return NULL;
    STORE(thread->tid, tid);
    for (size_t lane = 0; lane < LANES; lane++)
        __atomic_exchange_n(&thread->busy[lane], 0, __ATOMIC_ACQ_REL);
    thread->rings[0] = thread->first_lane;
    thread->tenancy++;
    return thread;
}

/* NULL if there are too many, and in a child of vfork. */
struct firing_thread *weft_app_thread(void)
{
    struct thread_cache *self = &weft_app_self;
    uint32_t forks = LOAD(process->forks);
    if (LIKELY(self->thread && self->forks == forks))
        return self->thread;
    pid_t pid = getpid();
    if (pid != LOAD(process->incarnation->pid))
        return NULL;
    /* A signal handler may claim one too. That one then stays idle until the thread exits. */
    struct firing_thread *thread = claim(pid, gettid());
    self->route = NO_ROUTE;
    SIGNAL_FENCE();
    self->thread = thread;
    SIGNAL_FENCE();
    self->forks = forks;
    self->route = NO_ROUTE;
    return thread;
}

static bool is_seen_idle(const struct firing_thread *thread, size_t lane)
{
    for (int look = 0; look < IDLE_LOOKS; look++)
        if (!LOAD(thread->busy[lane]))
            return true;
    return is_gone(getpid(), LOAD(thread->tid));
}

/* Whether every event that was being written before the call has ended. */
bool weft_app_threads_idle(void)
{
    for (uint32_t i = 0; i < threads_in_use(); i++)
        for (size_t lane = 0; lane < LANES; lane++)
            if (!is_seen_idle(&process->threads[i], lane))
                return false;
    return !LOAD(process->laneless);
}
