#include "record/sources/probes/switchers.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>

#include "base/thread.h"
#include "probe/program/wire.h"

struct switcher {
    int ring_fd, stop;
    struct ring_buffer *ring;
    pthread_t thread;
    bool is_running;
};

struct switchers {
    int stop;
    bool have_priority;
    int count;
    struct switcher each[];
};

static int ignore(void *context, void *data, size_t size)
{
    (void)context;
    (void)data;
    (void)size;
    return 0;
}

static void *run(void *context)
{
    const struct switcher *switcher = context;
    struct pollfd watched[] = {{switcher->stop, POLLIN}, {switcher->ring_fd, POLLIN}};
    while (!watched[0].revents) {
        poll(watched, COUNT_OF(watched), -1);
        ring_buffer__consume(switcher->ring);
    }
    return NULL;
}

/* Returns 0 or an errno value. */
static int start_switcher(struct switchers *switchers, int wakeups, uint32_t cpu)
{
    struct switcher *switcher = &switchers->each[switchers->count++];
    switcher->stop = switchers->stop;
    switcher->ring_fd =
        bpf_map_create(BPF_MAP_TYPE_RINGBUF, "weft_wakeup", 0, 0, WAKEUP_RING_SIZE, NULL);
    if (switcher->ring_fd < 0 ||
        !(switcher->ring = ring_buffer__new(switcher->ring_fd, ignore, NULL, NULL)))
        return errno;
    int code = thread_start_quietly(&switcher->thread, run, switcher);
    if (code)
        return code;
    switcher->is_running = true;
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(cpu, &cpus);
    /* The CPU is offline, or not ours to use. A probe there gives up at once. */
    if (pthread_setaffinity_np(switcher->thread, sizeof cpus, &cpus) != 0)
        return 0;
    switchers->have_priority &=
        !pthread_setschedparam(switcher->thread, SCHED_FIFO, &(struct sched_param){1});
    return bpf_map_update_elem(wakeups, &cpu, &switcher->ring_fd, BPF_ANY) ? errno : 0;
}

struct error *switchers_create(int wakeups, struct switchers **result)
{
    size_t cpus = (size_t)MAX(libbpf_num_possible_cpus(), 0);
    struct switchers *switchers = *result =
        calloc(1, sizeof *switchers + cpus * sizeof *switchers->each);
    if (!switchers)
        return error_no_memory();
    switchers->have_priority = true;
    switchers->stop = eventfd(0, EFD_CLOEXEC);
    int code = switchers->stop < 0 ? errno : 0;
    for (uint32_t cpu = 0; !code && cpu < cpus; cpu++)
        code = start_switcher(switchers, wakeups, cpu);
    return code ? error_system(code, "cannot prepare to read floating-point registers") : NULL;
}

bool switchers_have_priority(const struct switchers *switchers)
{
    return switchers->have_priority;
}

void switchers_destroy(struct switchers *switchers)
{
    eventfd_write(switchers->stop, 1);
    for (int i = 0; i < switchers->count; i++) {
        struct switcher *switcher = &switchers->each[i];
        if (switcher->is_running)
            pthread_join(switcher->thread, NULL);
        ring_buffer__free(switcher->ring);
        close_scoped(&switcher->ring_fd);
    }
    close_scoped(&switchers->stop);
    free(switchers);
}
