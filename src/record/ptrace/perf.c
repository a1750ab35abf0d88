#include "record/ptrace/perf.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/proc.h"
#include "base/thread.h"
#include "base/time_namespace.h"
#include "record/ptrace/perf_records.h"
#include "record/sources/common/tasks.h"

#define MEBIBYTE (UINT64_C(1) << 20)
/* The kernel's buffers count as locked memory, and the recorder's rings behind them do not. */
#define BUFFER_SIZE_DEFAULT (4 * MEBIBYTE)
#define BUFFER_SIZE_LEAST (UINT64_C(16) << 10)
#define RING_SIZE_DEFAULT (8 * MEBIBYTE)
/* Every sample takes the room of a whole copy, so a small buffer means small copies. */
#define SAMPLES_IN_BUFFER 32U
#define STACK_SIZE_LEAST 4096U
#define STACK_SIZE_MOST 65000U
#define RECORD_SIZE_MAX 65536U

/* A CPU's buffer, and the ring that it is emptied into. */
struct perf_cpu {
    struct stream stream;
    struct perf *perf;
    int fd; /* the event that owns the buffer, or -1 */
    struct perf_event_mmap_page *page;
    uint64_t lost;   /* as the buffer's own records have it */
    uint64_t latest; /* when the buffer was last found with room */
    struct perf_witnesses witnesses;
    struct user_ring ring;
};

struct target_event {
    int fd;
    struct perf_cpu *cpu;
};

struct perf {
    struct session *session;
    struct perf_cpu *cpus;
    size_t cpu_count;
    ARRAY(struct target_event) events;
    struct perf_event_attr attributes;
    _Atomic bool has_twins; /* some threads may have two sets of events */
    uint64_t buffer_size;
    int64_t clock_offset;
    const struct timed_processes *timed;
    pthread_mutex_t lock; /* of emptying a buffer */
    pthread_t thread;
    bool has_thread;
    int wakers; /* an epoll descriptor */
    int stop_fd;
    uint64_t unwrapped[RECORD_SIZE_MAX / sizeof(uint64_t)];
};

static struct perf_event_attr basic_attributes(void)
{
    return (struct perf_event_attr){
        .size = sizeof(struct perf_event_attr),
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .exclude_kernel = 1,
        .exclude_hv = 1,
        .disabled = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
    };
}

static int open_event(struct perf_event_attr *attributes, int32_t tid, int cpu)
{
    return (int)syscall(SYS_perf_event_open, attributes, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

static uint64_t least_buffer_size(void)
{
    return MAX(BUFFER_SIZE_LEAST, (uint64_t)sysconf(_SC_PAGESIZE));
}

static size_t mapped_size(uint64_t buffer_size)
{
    return buffer_size + (size_t)sysconf(_SC_PAGESIZE);
}

struct error *perf_check(int32_t pid)
{
    struct perf_event_attr attributes = basic_attributes();
    AUTO_CLOSE int fd = open_event(&attributes, pid, -1);
    int code = errno;
    if (pid)
        return fd >= 0 || code == ESRCH
                   ? NULL
                   : error_system(code, "cannot open perf events on process %d", pid);
    int64_t paranoia = proc_read_number("/proc/sys/kernel/perf_event_paranoid", 0);
    struct proc_status status = {0};
    proc_read_status(getpid(), getpid(), &status);
    if (fd < 0 && code == EACCES && paranoia > 2)
        return error_failed("kernel.perf_event_paranoid is %d, which forbids perf events\n"
                            "allow them with: sudo sysctl kernel.perf_event_paranoid=2",
                            (int)paranoia);
    if (fd < 0 && status.seccomp_mode)
        return error_failed("a seccomp filter refuses perf events\n"
                            "in a container, allow them with: docker run --cap-add PERFMON");
    if (fd < 0)
        return error_system(code, "the kernel refuses perf events");
    uint64_t total = least_buffer_size();
    while (total < least_buffer_size() * (unsigned)get_nprocs_conf())
        total *= 2;
    size_t size = mapped_size(total);
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        return error_failed("this user's locked memory is used up, and perf events need some\n"
                            "end another profiler, or raise the limit with: ulimit -l 8192");
    munmap(memory, size);
    return NULL;
}

static void note_loss(struct perf_cpu *cpu, uint64_t count)
{
    user_ring_count_loss(&cpu->ring, count, cpu->latest);
    cpu->lost += count;
}

static void empty_buffer(struct perf_cpu *cpu)
{
    struct perf *perf = cpu->perf;
    pthread_mutex_lock(&perf->lock);
    const uint8_t *data = (const uint8_t *)cpu->page + cpu->page->data_offset;
    uint64_t head = __atomic_load_n(&cpu->page->data_head, __ATOMIC_ACQUIRE);
    for (uint64_t tail = cpu->page->data_tail; tail < head;) {
        size_t offset = tail & (perf->buffer_size - 1), before_end = perf->buffer_size - offset;
        const struct perf_event_header *header = (const void *)(data + offset);
        if (header->size > before_end) {
            memcpy(mempcpy(perf->unwrapped, header, before_end), data, header->size - before_end);
            header = (const void *)perf->unwrapped;
        }
        if (header->type == PERF_RECORD_LOST)
            note_loss(cpu, ((const uint64_t *)(header + 1))[1]);
        else if (!perf->has_twins || !perf_is_twin(&cpu->witnesses, header))
            cpu->latest = perf_translate(&cpu->ring, header, perf->clock_offset, perf->timed);
        tail += header->size;
        __atomic_store_n(&cpu->page->data_tail, tail, __ATOMIC_RELEASE);
    }
    pthread_mutex_unlock(&perf->lock);
}

static uint64_t refresh(struct stream *stream, unsigned *pressure)
{
    struct perf_cpu *cpu = CONTAINER_OF(stream, struct perf_cpu, stream);
    empty_buffer(cpu);
    return cpu->ring.reader.stream.refresh(&cpu->ring.reader.stream, pressure);
}

static uint64_t deliver(struct stream *stream, uint64_t until)
{
    struct stream *reader = &CONTAINER_OF(stream, struct perf_cpu, stream)->ring.reader.stream;
    return reader->deliver(reader, until);
}

/* The buffers last for less time than the recorder may take to read one binary. */
static void *keep_emptying(void *context)
{
    const struct perf *perf = context;
    for (;;) {
        struct epoll_event woken;
        if (epoll_wait(perf->wakers, &woken, 1, -1) != 1)
            continue;
        if (!woken.data.ptr)
            return NULL;
        empty_buffer(woken.data.ptr);
    }
}

static struct error *start_thread(struct perf *perf)
{
    perf->wakers = epoll_create1(EPOLL_CLOEXEC);
    perf->stop_fd = eventfd(0, EFD_CLOEXEC);
    int failed =
        epoll_ctl(perf->wakers, EPOLL_CTL_ADD, perf->stop_fd, &(struct epoll_event){EPOLLIN});
    for (struct perf_cpu *cpu = perf->cpus; !failed && cpu < perf->cpus + perf->cpu_count; cpu++)
        failed = epoll_ctl(perf->wakers, EPOLL_CTL_ADD, cpu->fd,
                           &(struct epoll_event){EPOLLIN | EPOLLET, {cpu}});
    int code = failed ? errno : thread_start_quietly(&perf->thread, keep_emptying, perf);
    perf->has_thread = !code;
    return code ? error_system(code, "cannot start the thread that reads perf events") : NULL;
}

static void unmap_buffers(struct perf *perf)
{
    for (struct perf_cpu *cpu = perf->cpus; cpu < perf->cpus + perf->cpu_count; cpu++) {
        if (cpu->page)
            munmap(TAKE(cpu->page), mapped_size(perf->buffer_size));
        close_scoped(&cpu->fd);
        cpu->fd = -1;
    }
}

/*
 * Each buffer belongs to an idle event on the recorder, and the targets' events write into it. So
 * it does not hang up when some target thread ends. Returns 0 or an errno value.
 */
static int map_buffers(struct perf *perf)
{
    struct perf_event_attr attributes = basic_attributes();
    attributes.watermark = 1;
    attributes.wakeup_watermark = (uint32_t)MIN(perf->buffer_size / 4, MEBIBYTE);
    for (size_t i = 0; i < perf->cpu_count; i++) {
        struct perf_cpu *cpu = &perf->cpus[i];
        cpu->fd = open_event(&attributes, getpid(), (int)i);
        void *memory = cpu->fd < 0 ? MAP_FAILED
                                   : mmap(NULL, mapped_size(perf->buffer_size),
                                          PROT_READ | PROT_WRITE, MAP_SHARED, cpu->fd, 0);
        if (memory == MAP_FAILED)
            return errno;
        cpu->page = memory;
    }
    return 0;
}

static struct error *fit_buffers(struct perf *perf, const struct perf_orders *orders)
{
    uint64_t least = least_buffer_size();
    uint64_t wanted = memory_fit(BUFFER_SIZE_DEFAULT) / (orders->sample_period ? 1 : 8);
    perf->buffer_size = least;
    while (perf->buffer_size < (orders->ring_size ?: wanted))
        perf->buffer_size *= 2;
    for (int code; (code = map_buffers(perf)); perf->buffer_size /= 2) {
        unmap_buffers(perf);
        if ((code != EPERM && code != ENOMEM) || perf->buffer_size == least)
            return error_hint(error_system(code, "cannot set up buffers for perf events"),
                              "raise the limit on locked memory (ulimit -l), or run it with sudo");
    }
    return NULL;
}

static struct perf_event_attr attributes_for(const struct perf *perf,
                                             const struct perf_orders *orders)
{
    struct perf_event_attr attributes = basic_attributes();
    attributes.inherit = 1;
    attributes.read_format = PERF_FORMAT_LOST;
    attributes.enable_on_exec = orders->is_command;
    attributes.context_switch = orders->switches;
    attributes.task = attributes.comm = attributes.comm_exec = orders->follows_processes;
    attributes.mmap = attributes.mmap2 = orders->follows_processes;
    uint64_t stack_size = MAX(perf->buffer_size / SAMPLES_IN_BUFFER, STACK_SIZE_LEAST);
    perf_choose_layout(&attributes,
                       orders->sample_period ? (uint32_t)MIN(stack_size, STACK_SIZE_MOST) : 0);
    if (orders->sample_period) {
        attributes.config = PERF_COUNT_SW_CPU_CLOCK;
        attributes.sample_period = orders->sample_period;
    }
    return attributes;
}

/* The kernel maps no event that is inherited unless it is bound to one CPU. */
static struct error *watch_thread(struct perf *perf, struct perf_event_attr *attributes,
                                  int32_t tid)
{
    for (size_t i = 0; i < perf->cpu_count; i++) {
        AUTO_CLOSE int fd = open_event(attributes, tid, (int)i);
        /* Before Linux 6.0 there is no count of lost records to read. */
        if (fd < 0 && errno == EINVAL && attributes->read_format) {
            attributes->read_format = 0;
            fd = open_event(attributes, tid, (int)i);
        }
        if (fd < 0 && errno == ESRCH)
            return NULL;
        if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, perf->cpus[i].fd) != 0 ||
            (!attributes->enable_on_exec && ioctl(fd, PERF_EVENT_IOC_ENABLE, 0) != 0))
            return error_hint(error_system(errno, "cannot open a perf event on thread %d", tid),
                              "run it with sudo");
        if (!ARRAY_PUSH(&perf->events, (struct target_event){fd, &perf->cpus[i]}))
            return error_no_memory();
        fd = -1;
    }
    return NULL;
}

/* The list is made first: a thread that is born meanwhile may have inherited events already. */
static struct error *watch_process(struct perf *perf, struct perf_event_attr *attributes,
                                   int32_t pid)
{
    ARRAY(int32_t) tids = {0};
    struct error *error = NULL;
    AUTO_CLOSEDIR DIR *threads = proc_open_threads(pid);
    for (int32_t tid; !error && (tid = proc_next_id(threads));)
        error = ARRAY_PUSH(&tids, tid) ? NULL : error_no_memory();
    for (size_t i = 0; !error && i < tids.count; i++)
        error = watch_thread(perf, attributes, tids.items[i]);
    free(tids.items);
    return error;
}

static struct error *add_rings(struct perf *perf, const struct perf_orders *orders)
{
    size_t count = (size_t)get_nprocs_conf();
    perf->cpus = calloc(count, sizeof *perf->cpus);
    if (!perf->cpus)
        return error_no_memory();
    uint64_t size = memory_fit(MAX(MIN(RING_SIZE_DEFAULT, 128 * MEBIBYTE / count), 2 * MEBIBYTE));
    while (perf->cpu_count < count) {
        struct perf_cpu *cpu = &perf->cpus[perf->cpu_count];
        *cpu = (struct perf_cpu){{refresh, deliver}, perf, .fd = -1};
        TRY(user_ring_init(&cpu->ring, orders->ring_size ?: size, (int32_t)perf->cpu_count++,
                           orders->consumer));
    }
    return NULL;
}

struct error *perf_start(struct session *session, const struct perf_orders *orders,
                         struct perf **result)
{
    struct perf *perf = *result = calloc(1, sizeof *perf);
    if (!perf)
        return error_no_memory();
    perf->session = session;
    perf->timed = orders->timed;
    perf->wakers = perf->stop_fd = -1;
    perf->clock_offset = time_namespace_offset();
    pthread_mutex_init(&perf->lock, NULL);
    TRY(add_rings(perf, orders));
    TRY(fit_buffers(perf, orders));
    perf->attributes = attributes_for(perf, orders);
    for (size_t i = 0; i < orders->pid_count; i++)
        TRY(watch_process(perf, &perf->attributes, orders->pids[i]));
    for (size_t i = 0; i < perf->cpu_count; i++)
        TRY(session_add_stream(session, &perf->cpus[i].stream));
    return start_thread(perf);
}

struct error *perf_add_process(struct perf *perf, int32_t pid)
{
    perf->has_twins = true;
    return watch_process(perf, &perf->attributes, pid);
}

/* The kernel tells of a loss only with the next record that it finds room for. */
static void close_events(struct perf *perf, struct perf_cpu *cpu)
{
    uint64_t lost = 0;
    for (size_t i = 0; i < perf->events.count; i++) {
        const struct target_event *event = &perf->events.items[i];
        uint64_t counts[2];
        if (event->cpu != cpu)
            continue;
        if (read(event->fd, counts, sizeof counts) == sizeof counts)
            lost += counts[1];
        close(event->fd);
    }
    empty_buffer(cpu);
    if (lost > cpu->lost)
        note_loss(cpu, lost - cpu->lost);
}

void perf_stop(struct perf *perf)
{
    if (!perf)
        return;
    if (perf->has_thread) {
        eventfd_write(perf->stop_fd, 1);
        pthread_join(perf->thread, NULL);
        perf->has_thread = false;
    }
    for (size_t i = 0; perf->events.count && i < perf->cpu_count; i++)
        close_events(perf, &perf->cpus[i]);
    perf->events.count = 0;
}

void perf_destroy(struct perf *perf)
{
    if (!perf)
        return;
    perf_stop(perf);
    unmap_buffers(perf);
    for (size_t i = 0; i < perf->cpu_count; i++) {
        session_remove_stream(perf->session, &perf->cpus[i].stream);
        user_ring_deinit(&perf->cpus[i].ring);
    }
    close_scoped(&perf->wakers);
    close_scoped(&perf->stop_fd);
    pthread_mutex_destroy(&perf->lock);
    free(perf->events.items);
    free(perf->cpus);
    free(perf);
}
