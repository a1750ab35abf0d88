#include "record/sources/probes/holder.h"

#include <bpf/bpf.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <sched.h>
#include <semaphore.h>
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
#include "base/thread.h"
#include "kernel/stack_wire.h"
#include "probe/code/instruction.h"
#include "record/ptrace/restart.h"
#include "record/sources/common/kernel.h"

#include "record/sources/probes/holder.bpf.skel.h"

/* Past these a thread is let go. The second is for the holds that save a program from harm. */
#define PATIENCE (2 * SECOND)
#define LONG_PATIENCE (10 * SECOND)
/* Another listener needs microseconds, but its CPU may be a virtual one that is not running. */
#define SPIN_MOST (200 * MILLISECOND)
/* A request that is younger than this is for a thread that cannot have gone to sleep yet. */
#define FRESH_AGE (200 * MICROSECOND)
#define WRITE_PATIENCE (200 * MILLISECOND)
#define SEARCH_PAUSE (2 * MILLISECOND)
#define THREAD_STACK_SIZE (256 << 10)
#define ANSWERS_MAX 1024

/* In memory that both processes share. */
struct hold_answers {
    _Atomic uint32_t tickets;
    _Atomic bool is_overdue; /* a hold has run out, and the recorder has answered none since */
    _Atomic uint32_t each[ANSWERS_MAX]; /* twice the ticket, and 1 more to retry */
    uint8_t instructions[ANSWERS_MAX][TRAP_SIZE];
    sem_t written; /* posted for each struct code_write */
};

struct code_write {
    int32_t tid;
    uint64_t address;
    uint8_t instruction[TRAP_SIZE];
};

/* One thread at a time listens for a CPU. It starts the next as soon as it has a thread to hold. */
struct cpu_listener {
    struct thread_holder *holder;
    struct perf_buffer *calls;
    ARRAY(uint32_t) keys;
};

struct thread_holder {
    struct holder_bpf *object;
    struct hold_answers *answers;
    int channel;
    pid_t process;
    pid_t tracer; /* weft's own, or 0; to look for it later would let a debugger slip past */

    /* The holder process's own. */
    int requests;
    bool is_searching; /* nothing wakes its listener */
    struct cpu_listener *listeners;
    pthread_mutex_t claim;
};

struct holder_start {
    int code;
    bool is_prompt;
};

static enum bpf_perf_event_ret on_call(void *context, int cpu, struct perf_event_header *record)
{
    (void)cpu;
    struct cpu_listener *listener = context;
    /* A sample has the size of its data, and then the key of a request. */
    if (record->type == PERF_RECORD_SAMPLE)
        (void)ARRAY_PUSH(&listener->keys, ((const uint32_t *)(record + 1))[1]);
    return LIBBPF_PERF_EVENT_CONT;
}

static bool is_urgent(const struct hold_request *request)
{
    return request->reason == HOLD_TRAP || request->reason == HOLD_DEBUGGER;
}

/* A thread that has slipped through may be in a system call, which ptrace would interrupt. */
static bool is_worth_holding(const struct thread_holder *holder, const struct hold_request *request)
{
    struct proc_stat stat;
    /* To stop our own tracer, as under `strace -f weft`, would stop both for good. */
    if (request->reason == HOLD_DEBUGGER)
        return holder->tracer != (int32_t)request->tid;
    if ((holder->answers->is_overdue || holder->is_searching) && !is_urgent(request))
        return false;
    return clock_now() < request->ts + FRESH_AGE ||
           (proc_read_stat((int32_t)request->pid, (int32_t)request->tid, &stat) &&
            stat.state != 'S');
}

static bool seize(const struct hold_request *request)
{
    /* This CPU is kept meanwhile, so that the thread cannot take its SIGTRAP. */
    uint64_t end = request->is_being_mended ? clock_now() + SPIN_MOST : 0;
    for (; ptrace(PTRACE_SEIZE, request->tid, 0, 0) != 0; sched_yield())
        if (errno != EPERM || clock_now() > end)
            return false;
    ptrace(PTRACE_INTERRUPT, request->tid, 0, 0);
    return true;
}

/* False if another CPU's listener has dealt with the request. */
static bool claim(struct thread_holder *holder, uint32_t key, struct hold_request *request,
                  bool *is_seized)
{
    /* To sleep here would give this CPU to the very thread that another listener is seizing. */
    for (uint64_t end = clock_now() + SPIN_MOST; pthread_mutex_trylock(&holder->claim) != 0;
         sched_yield())
        if (clock_now() > end && !pthread_mutex_lock(&holder->claim))
            break;
    bool is_ours = !bpf_map_lookup_elem(holder->requests, &key, request);
    if (is_ours) {
        *is_seized = is_worth_holding(holder, request) && seize(request);
        /* A thread that ran on meanwhile may have made a new request, which is still to be met. */
        struct hold_request latest;
        if (!bpf_map_lookup_elem(holder->requests, &key, &latest) && latest.ts == request->ts)
            bpf_map_delete_elem(holder->requests, &key);
    }
    pthread_mutex_unlock(&holder->claim);
    return is_ours;
}

/*
 * The signal that the thread stopped to take, 0 for none, or -1 if the thread is gone. The stop is
 * left as it is, so that the thread gets its signal even if this process dies.
 */
static int wait_for_stop(pid_t tid)
{
    siginfo_t stop;
    if (waitid(P_PID, (id_t)tid, &stop, WEXITED | WNOWAIT | __WALL) != 0 ||
        stop.si_code != CLD_TRAPPED)
        return -1;
    return stop.si_status >> 8 == PTRACE_EVENT_STOP ? 0 : stop.si_status;
}

/* As opposed to a SIGTRAP that was sent, or that a debug register raised. */
static bool is_from_trap(const siginfo_t *signal)
{
    return signal->si_signo == SIGTRAP &&
           (signal->si_code == SI_KERNEL || signal->si_code == TRAP_BRKPT);
}

static bool has_pending_trap(pid_t tid)
{
    siginfo_t signals[8];
    struct __ptrace_peeksiginfo_args range = {.nr = COUNT_OF(signals)};
    for (long count = ptrace(PTRACE_PEEKSIGINFO, tid, &range, signals); count > 0; count--)
        if (is_from_trap(&signals[count - 1]))
            return true;
    return false;
}

/* A burst of forks can fill the channel, and a thread whose trap is not told of would die. */
static bool tell(const struct thread_holder *holder, const struct thread_hold *hold)
{
    while (send(holder->channel, hold, sizeof *hold, MSG_DONTWAIT | MSG_NOSIGNAL) < 0) {
        uint64_t now = clock_now();
        if (errno != EAGAIN || !is_urgent(&hold->request) || now >= hold->until)
            return false;
        struct timespec left = timespec_from(hold->until - now);
        ppoll(&(struct pollfd){holder->channel, POLLOUT}, 1, &left, NULL);
    }
    return true;
}

/* Tells the recorder, and waits for its answer if the thread is held. True to retry a trap. */
static bool ask(struct thread_holder *holder, struct thread_hold *hold)
{
    struct hold_answers *answers = holder->answers;
    hold->ticket = ++answers->tickets & INT32_MAX;
    _Atomic uint32_t *answer = &answers->each[hold->ticket % ANSWERS_MAX];
    if (!tell(holder, hold) || !hold->until)
        return false;
    struct timespec end = timespec_from(hold->until);
    uint32_t seen;
    while ((seen = *answer) / 2 != hold->ticket) {
        if (syscall(SYS_futex, answer, FUTEX_WAIT_BITSET, seen, &end, NULL,
                    FUTEX_BITSET_MATCH_ANY) != 0 &&
            errno == ETIMEDOUT) {
            answers->is_overdue = true;
            return false;
        }
    }
    return seen & 1;
}

/* For the thread's tracer. By now the trap may have been mended, or other code may be there. */
static bool write_over_trap(pid_t tid, uint64_t address, const uint8_t *instruction)
{
    char path[32];
    uint8_t present[TRAP_SIZE];
    snprintf(path, sizeof path, "/proc/%d/mem", tid);
    AUTO_CLOSE int memory = open(path, O_RDWR | O_CLOEXEC);
    if (pread(memory, present, TRAP_SIZE, (off_t)address) != TRAP_SIZE)
        return false;
    return memcmp(present, TRAP_BYTES, TRAP_SIZE) != 0 ||
           pwrite(memory, instruction, TRAP_SIZE, (off_t)address) == TRAP_SIZE;
}

/*
 * ptrace writes a whole word, and could undo what another thread writes beside the trap meanwhile.
 * So it is the last resort. A word that is aligned does not reach past the end of the mapping.
 */
static bool replace_trap(struct thread_holder *holder, const struct thread_hold *hold)
{
    const uint8_t *instruction = holder->answers->instructions[hold->ticket % ANSWERS_MAX];
    pid_t tid = (pid_t)hold->request.tid;
    if (write_over_trap(tid, hold->request.ip, instruction))
        return true;
    uint64_t within = hold->request.ip % sizeof(long), start = hold->request.ip - within;
    errno = 0;
    long word = ptrace(PTRACE_PEEKTEXT, tid, start, 0);
    memcpy((uint8_t *)&word + within, instruction, TRAP_SIZE);
    return !errno && !ptrace(PTRACE_POKETEXT, tid, start, word);
}

/* False if the thread has been killed meanwhile. Its parent cannot reap it while it is traced. */
static bool hold_seized(struct thread_holder *holder, struct thread_hold *hold)
{
    struct hold_request *request = &hold->request;
    pid_t tid = (pid_t)request->tid;
    bool is_trap = request->reason == HOLD_TRAP;
    int signal = wait_for_stop(tid);
    /* A SIGCONT makes one more such stop. */
    while (is_trap && !signal && has_pending_trap(tid) && !ptrace(PTRACE_CONT, tid, 0, 0))
        signal = wait_for_stop(tid);
    if (!signal)
        restart_after_attach(tid);

    uint64_t registers[64] = {0};
    struct iovec all = {registers, sizeof registers};
    siginfo_t details;
    bool is_caught = signal >= 0 && !ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &all);
    if (is_trap) {
        is_caught &= signal == SIGTRAP && !ptrace(PTRACE_GETSIGINFO, tid, 0, &details) &&
                     is_from_trap(&details);
        request->ip = registers[SAVED_IP] -= TRAP_ADVANCE;
    } else if (request->reason != HOLD_DEBUGGER) {
        is_caught &= registers[SAVED_IP] == request->ip;
    }
    if (is_caught)
        hold->until = clock_now() + (is_urgent(request) ? LONG_PATIENCE : PATIENCE);
    if (ask(holder, hold) && replace_trap(holder, hold) &&
        !ptrace(PTRACE_SETREGSET, tid, NT_PRSTATUS, &all))
        signal = 0;
    return ptrace(PTRACE_DETACH, tid, 0, (long)MAX(signal, 0)) == 0;
}

static void *listen_on_cpu(void *context);

/* The thread inherits the priority and the CPU of the caller. */
static int start_listener(struct cpu_listener *listener)
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
    int code = pthread_create(&thread, &attributes, listen_on_cpu, listener);
    pthread_attr_destroy(&attributes);
    return code;
}

/* Where perf events are refused, one listener looks for requests by itself. That is soon enough for
 * most debuggers, but not for a new process. */
static void wait_for_key(struct cpu_listener *listener)
{
    while (!listener->keys.count) {
        uint32_t key;
        if (listener->calls) {
            perf_buffer__consume(listener->calls);
            if (!listener->keys.count)
                poll(&(struct pollfd){perf_buffer__buffer_fd(listener->calls, 0), POLLIN}, 1, -1);
        } else if (bpf_map_get_next_key(listener->holder->requests, NULL, &key) != 0 ||
                   !ARRAY_PUSH(&listener->keys, key)) {
            usleep(SEARCH_PAUSE / MICROSECOND);
        }
    }
}

static void *listen_on_cpu(void *context)
{
    struct cpu_listener *listener = context;
    struct thread_holder *holder = listener->holder;
    for (;;) {
        struct thread_hold hold = {0};
        bool is_seized;
        wait_for_key(listener);
        if (!claim(holder, listener->keys.items[--listener->keys.count], &hold.request, &is_seized))
            continue;
        if (!is_seized) {
            ask(holder, &hold);
            continue;
        }
        bool has_successor = !start_listener(listener);
        bool is_detached = hold_seized(holder, &hold);
        if (has_successor)
            return NULL;
        if (!is_detached)
            waitpid((pid_t)hold.request.tid, NULL, __WALL);
    }
}

/* Returns 0 or an errno value. A CPU that is offline gets no listener. */
static int start_on_cpu(struct thread_holder *holder, int calls, int cpu, const cpu_set_t *usable)
{
    struct perf_event_attr event = {PERF_TYPE_SOFTWARE,
                                    sizeof event,
                                    PERF_COUNT_SW_BPF_OUTPUT,
                                    .sample_period = 1,
                                    .sample_type = PERF_SAMPLE_RAW,
                                    .wakeup_events = 1};
    LIBBPF_OPTS(perf_buffer_raw_opts, options, .cpu_cnt = 1, .cpus = &cpu, .map_keys = &cpu);
    struct cpu_listener *listener = &holder->listeners[cpu];
    listener->holder = holder;
    listener->calls = perf_buffer__new_raw(calls, 1, &event, on_call, listener, &options);
    if (!listener->calls)
        return errno == ENODEV ? 0 : errno;
    cpu_set_t own;
    CPU_ZERO(&own);
    CPU_SET((size_t)cpu, &own);
    if (sched_setaffinity(0, sizeof own, &own) != 0)
        sched_setaffinity(0, sizeof *usable, usable);
    return start_listener(listener);
}

static struct holder_start start_listeners(struct thread_holder *holder, int calls)
{
    int cpus = MAX(libbpf_num_possible_cpus(), 1);
    if (!(holder->listeners = calloc((size_t)cpus, sizeof *holder->listeners)))
        return (struct holder_start){ENOMEM};
    /* Nothing can preempt these threads, so one that never sleeps must be ended by the kernel. */
    setrlimit(RLIMIT_RTTIME, &(struct rlimit){SECOND / MICROSECOND, SECOND / MICROSECOND});
    struct sched_param highest = {sched_get_priority_max(SCHED_FIFO)};
    struct holder_start start = {0, !sched_setscheduler(0, SCHED_FIFO, &highest)};
    if (!start.is_prompt)
        setpriority(PRIO_PROCESS, 0, PRIO_MIN);
    cpu_set_t usable;
    sched_getaffinity(0, sizeof usable, &usable);
    for (int cpu = 0; !start.code && cpu < cpus; cpu++)
        start.code = start_on_cpu(holder, calls, cpu, &usable);
    holder->is_searching =
        (start.code == EACCES || start.code == EPERM) && !holder->listeners->calls;
    if (holder->is_searching)
        return (struct holder_start){start_listener(holder->listeners)};
    return start;
}

/* A descriptor that stayed open here would keep a probe attached, or a pipe from ending. */
static void close_all_but(const int *kept, size_t count)
{
    for (unsigned first = 0;;) {
        unsigned next = UINT_MAX;
        for (size_t i = 0; i < count; i++)
            if ((unsigned)kept[i] >= first)
                next = MIN(next, (unsigned)kept[i]);
        if (next > first)
            syscall(SYS_close_range, first, next - 1, 0);
        if (next == UINT_MAX)
            return;
        first = next + 1;
    }
}

/* On a thread of its own, whose end is the one way to stop tracing a thread that runs. */
static void *write_code(void *context)
{
    const struct code_write *wanted = context;
    /* A hold on it may be just ending. */
    for (uint64_t end = clock_now() + WRITE_PATIENCE; ptrace(PTRACE_SEIZE, wanted->tid, 0, 0) != 0;
         usleep(1000))
        if (errno != EPERM || clock_now() > end)
            return NULL;
    write_over_trap(wanted->tid, wanted->address, wanted->instruction);
    return NULL;
}

static _Noreturn void run_holder(struct thread_holder *holder)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setsid();
    prctl(PR_SET_NAME, HOLDER_NAME);
    holder->requests = bpf_map__fd(holder->object->maps.requests);
    int calls = bpf_map__fd(holder->object->maps.calls);
    close_all_but((int[]){holder->channel, holder->requests, calls}, 3);
    struct holder_start start = start_listeners(holder, calls);
    send(holder->channel, &start, sizeof start, MSG_NOSIGNAL);
    for (struct code_write wanted; recv(holder->channel, &wanted, sizeof wanted, 0) > 0;) {
        pthread_t thread;
        if (!pthread_create(&thread, NULL, write_code, &wanted))
            pthread_join(thread, NULL);
        sem_post(&holder->answers->written);
    }
    _exit(0);
}

static struct error *start_process(struct thread_holder *holder, bool *is_prompt)
{
    int ends[2];
    holder->answers = mmap(NULL, sizeof *holder->answers, PROT_READ | PROT_WRITE,
                           MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (holder->answers == MAP_FAILED ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return error_system(errno, "cannot prepare to set probes");
    sem_init(&holder->answers->written, true, 0);
    holder->process = fork();
    struct holder_start start = {holder->process < 0 ? errno : ECHILD};
    holder->channel = ends[!holder->process];
    close(ends[!!holder->process]);
    if (!holder->process)
        run_holder(holder);
    TEMP_FAILURE_RETRY(recv(holder->channel, &start, sizeof start, 0));
    *is_prompt = start.is_prompt;
    return start.code ? error_system(start.code, "cannot start the process " HOLDER_NAME) : NULL;
}

struct error *holder_create(struct session *session, struct thread_holder **result)
{
    struct thread_holder *holder = *result = malloc(sizeof *holder);
    if (!holder)
        return error_no_memory();
    *holder = (struct thread_holder){holder_bpf__open_opts(kernel_open_options(session)),
                                     MAP_FAILED, -1, .claim = PTHREAD_MUTEX_INITIALIZER};
    if (!holder->object)
        return error_system(errno, "cannot open the kernel programs");
    /* Probes in the whole system are there before any process is. */
    bool follows_processes = session_settings(session)->target != TARGET_SYSTEM;
    bpf_program__set_autoload(holder->object->progs.weft_hold_fork, follows_processes);
    bpf_program__set_autoload(holder->object->progs.weft_hold_exec, follows_processes);
    TRY(kernel_load(session, holder->object->obj));
    struct proc_status own;
    holder->tracer = proc_read_status(getpid(), gettid(), &own) ? own.tracer : 0;
    bool is_prompt = false;
    TRY(start_process(holder, &is_prompt));
    if (!is_prompt)
        session_warn(
            session,
            "real-time priority or perf events are refused here, so a new process may start "
            "before it has its probes; the event probe_gap marks each");
    /* The session's links end with the recording, and these must outlast the breakpoints. */
    const struct bpf_object_skeleton *skeleton = holder->object->skeleton;
    for (int i = 0; i < skeleton->prog_cnt; i++) {
        const struct bpf_program *program = *skeleton->progs[i].prog;
        if (bpf_program__autoload(program) &&
            !(*skeleton->progs[i].link = kernel_attach_program(program)))
            return error_system(errno, "cannot attach the kernel programs");
    }
    return NULL;
}

/* Before the other sources' links: to remove the first of a tracepoint's two takes a grace period.
 */
void holder_stop(struct thread_holder *holder)
{
    bpf_link__destroy(TAKE(holder->object->links.weft_hold_fork));
    bpf_link__destroy(TAKE(holder->object->links.weft_hold_exec));
    bpf_link__destroy(TAKE(holder->object->links.weft_hold_switch));
}

void holder_destroy(struct thread_holder *holder)
{
    if (!holder)
        return;
    holder_bpf__destroy(holder->object);
    shutdown(holder->channel, SHUT_RDWR);
    close_scoped(&holder->channel);
    if (holder->process > 0)
        TEMP_FAILURE_RETRY(waitpid(holder->process, NULL, 0));
    if (holder->answers != MAP_FAILED)
        munmap(holder->answers, sizeof *holder->answers);
    free(holder);
}

int holder_descriptor(const struct thread_holder *holder)
{
    return holder->channel;
}

bool holder_take(struct thread_holder *holder, struct thread_hold *hold)
{
    ssize_t size = recv(holder->channel, hold, sizeof *hold, MSG_DONTWAIT);
    /* The process has been killed. New processes are still found, later and with a gap. */
    if (!size)
        close(take_fd(&holder->channel));
    return size == sizeof *hold;
}

void holder_release(struct thread_holder *holder, const struct thread_hold *hold,
                    const uint8_t *instruction)
{
    _Atomic uint32_t *answer = &holder->answers->each[hold->ticket % ANSWERS_MAX];
    if (instruction)
        memcpy(holder->answers->instructions[hold->ticket % ANSWERS_MAX], instruction, TRAP_SIZE);
    *answer = hold->ticket * 2 + (instruction != NULL);
    holder->answers->is_overdue = false;
    syscall(SYS_futex, answer, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

void holder_write_code(struct thread_holder *holder, int32_t tid, uint64_t address,
                       const uint8_t *instruction)
{
    struct code_write wanted = {tid, address};
    memcpy(wanted.instruction, instruction, TRAP_SIZE);
    struct timespec end = timespec_from(clock_now() + PATIENCE);
    /* An earlier write may have been answered after its time. */
    while (!sem_trywait(&holder->answers->written))
        continue;
    if (send(holder->channel, &wanted, sizeof wanted, MSG_NOSIGNAL) > 0)
        TEMP_FAILURE_RETRY(sem_clockwait(&holder->answers->written, CLOCK_MONOTONIC, &end));
}

void holder_forget_debugger(struct thread_holder *holder, int32_t pid)
{
    bpf_map_delete_elem(bpf_map__fd(holder->object->maps.debugged), &pid);
}
