#include "record/ptrace/rootless.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/proc.h"
#include "record/kernel.h"
#include "record/ptrace/perf.h"
#include "record/ptrace/records.h"
#include "record/ptrace/tracer.h"
#include "record/session.h"

#define TRACER_RING_SIZE (UINT64_C(16) << 20)
#define SCAN_RING_SIZE (UINT64_C(2) << 20)
#define SCAN_INTERVAL (100 * MILLISECOND)
/* Scans may take one part in this many of the time. */
#define SCAN_SHARE 50

struct means {
    struct session *session;
    struct tracer_handle tracer;
    struct perf *perf;
    struct ring_consumer perf_consumer;
    struct user_ring scans;
    uint64_t next_scan;
    struct buffer maps;
    struct timed_processes *timed;
};

struct error *rootless_reason(void)
{
    struct error *refusal = kernel_check();
    if (!refusal || geteuid() != 0 || !strstr(refusal->message, "sudo"))
        return refusal;
    error_destroy(refusal);
    return error_failed("that takes CAP_BPF and CAP_PERFMON, which root lacks here\n"
                        "run weft on the host, or: docker run --cap-add BPF --cap-add PERFMON");
}

struct error *rootless_check(enum rootless_means means, const struct targets *targets)
{
    struct error *(*check)(int32_t) = means == MEANS_PTRACE ? tracer_check : perf_check;
    TRY(check(0));
    for (size_t i = 0; i < targets->pids.count; i++)
        TRY(check(targets->pids.items[i]));
    return NULL;
}

static struct error *create(struct session *session, void **state)
{
    struct means *means = *state = malloc(sizeof *means);
    if (!means)
        return error_no_memory();
    *means = (struct means){session, TRACER_NONE, .next_scan = TIME_NEVER};
    return NULL;
}

/*
 * A large --buffer may be meant for an application's rings, which take only the memory that they
 * fill. These come to take all of theirs, so even rounded up they keep to a quarter of the memory.
 */
static uint64_t wanted_ring_size(const struct session *session)
{
    uint64_t rings = (uint64_t)get_nprocs_conf() + 1;
    uint64_t most = MIN(proc_memory_size() / 8, session->memory->spare / 4);
    return MIN(session->settings->buffer_size, most / rings);
}

static struct error *add_ring(struct session *session, struct user_ring *ring, uint64_t size)
{
    TRY(user_ring_init(ring, size, CPU_UNKNOWN, &session->rootless.consumer));
    return session_add_stream(session, &ring->reader.stream);
}

/* Beside ptrace, perf events carry nothing that other events are decoded with. */
static void report_harmless_gap(void *session, int32_t cpu, uint64_t from, uint64_t until,
                                uint64_t count)
{
    (void)cpu;
    session_emit_lost_between(session, from, until, LOSS_OF_ANY, count, "ring full");
}

static struct error *follow_targets(struct means *means)
{
    struct session *session = means->session;
    const struct rootless *rootless = &session->rootless;
    bool is_command = session->command_pid;
    struct tracer_orders orders = {rootless->wishes, session->targets, session->command_pid};
    if (rootless->means & MEANS_PERF) {
        if (rootless->means & MEANS_PTRACE && orders.wishes.sample_period) {
            void *table = mmap(NULL, sizeof *means->timed, PROT_READ | PROT_WRITE,
                               MAP_SHARED | MAP_ANONYMOUS, -1, 0);
            if (table == MAP_FAILED)
                return error_system(errno, "cannot prepare to take samples");
            orders.timed = means->timed = table;
        }
        means->perf_consumer = rootless->consumer;
        if (rootless->means & MEANS_PTRACE)
            means->perf_consumer.gap = report_harmless_gap;
        struct perf_orders perf_orders = {
            .sample_period = rootless->wishes.sample_period,
            .switches = rootless->wishes.switches,
            .follows_processes = !(rootless->means & MEANS_PTRACE),
            .ring_size = wanted_ring_size(session),
            .pids = is_command ? &session->command_pid : session->targets->pids.items,
            .pid_count = is_command ? 1 : session->targets->pids.count,
            .is_command = is_command,
            .timed = means->timed,
            .consumer = &means->perf_consumer,
        };
        TRY(perf_start(session, &perf_orders, &means->perf));
    }
    if (!(rootless->means & MEANS_PTRACE)) {
        means->next_scan = clock_now() + SCAN_INTERVAL;
        return add_ring(session, &means->scans, SCAN_RING_SIZE);
    }
    TRY(add_ring(session, &means->tracer.ring,
                 wanted_ring_size(session) ?: MAX(memory_fit(TRACER_RING_SIZE), SCAN_RING_SIZE)));
    return tracer_start(&means->tracer, &orders);
}

static struct error *start(void *state)
{
    struct means *means = state;
    struct targets *targets = means->session->targets;
    TRY(follow_targets(means));
    for (size_t first = 0, end; first < (end = targets->pids.count); first = end) {
        TRY(targets_add_late_children(targets, first));
        for (size_t i = end; means->perf && i < targets->pids.count; i++)
            TRY(perf_add_process(means->perf, targets->pids.items[i]));
    }
    return NULL;
}

/* Perf events tell of code that comes, but not of code that goes. */
static void report_gaps_in_code(struct means *means, int32_t pid)
{
    struct moment moment = {pid, pid, clock_now()};
    if (maps_read(&means->maps, pid, NULL) != 0)
        return;
    maps_keep_executable(&means->maps);
    struct listed_mapping mapping;
    uint64_t end = 0;
    for (size_t at = 0; maps_next(&means->maps, &at, &mapping); end = mapping.end) {
        /* A mapping that grows while it is listed may come twice. */
        if (mapping.start <= end)
            continue;
        draft_code_range(means->scans.draft, moment, end, mapping.start, 0);
        user_ring_put(&means->scans, true, 0);
    }
}

static void watch(void *state, uint64_t now)
{
    struct means *means = state;
    struct error *error = tracer_poll(&means->tracer, now);
    if (error)
        session_fail(means->session, error);
    if (now < means->next_scan)
        return;
    MAP_FOR_EACH (entry, &means->session->tasks.processes)
        report_gaps_in_code(means, (int32_t)entry->key);
    uint64_t cost = clock_now() - now;
    means->next_scan = now + MAX(SCAN_INTERVAL, cost * SCAN_SHARE);
}

static void stopping(void *state)
{
    struct means *means = state;
    means->next_scan = TIME_NEVER;
    tracer_stop(&means->tracer);
    perf_stop(means->perf);
}

static void destroy(void *state)
{
    struct means *means = state;
    session_remove_stream(means->session, &means->tracer.ring.reader.stream);
    session_remove_stream(means->session, &means->scans.reader.stream);
    tracer_deinit(&means->tracer);
    perf_destroy(means->perf);
    user_ring_deinit(&means->scans);
    buffer_deinit(&means->maps);
    if (means->timed)
        munmap(means->timed, sizeof *means->timed);
    free(means);
}

const struct source_class rootless_source = {
    .name = "rootless",
    .always = true,
    .create = create,
    .start = start,
    .poll = watch,
    .stopping = stopping,
    .destroy = destroy,
};
