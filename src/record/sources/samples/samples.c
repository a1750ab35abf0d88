/* The profiler: a sampling event on each CPU, whose program keeps the ticks of traced threads. */
#include <inttypes.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/proc.h"
#include "model/light.h"
#include "model/own_types.h"
#include "record/sources/common/rootless.h"
#include "record/sources/common/spreading.h"
#include "record/sources/samples/records.h"
#include "record/sources/source.h"

#include "record/sources/samples/samples.bpf.skel.h"

#define DEFAULT_FREQUENCY 999
/* The kernel's timer for cpu-clock never fires sooner than every 10 us. */
#define FREQUENCY_MAX 100000
#define RATE_LIMIT_PATH "/proc/sys/kernel/perf_event_max_sample_rate"
#define CPU_CHECK_INTERVAL (250 * MILLISECOND)

struct sampled_cpu {
    int fd; /* -1 while it is offline */
    uint64_t time_running;
    bool warned;
};

struct samples {
    struct session *session;
    struct samples_bpf *programs;
    uint64_t frequency;
    bool on_cycles;
    struct sampled_cpu *cpus;
    int cpu_count;
    uint64_t next_check;
};

static void on_sample(void *state, const struct kernel_record *record)
{
    struct samples *samples = state;
    const struct sample_record *sample = (const void *)record->header;
    struct value period = value_unsigned(sample->period);
    struct event event = kernel_event(samples->session, record, &own_types[OWN_SAMPLE], &period);
    for (uint64_t i = 0; i < sample->count; i++)
        session_emit(samples->session, &event);
}

/* Returns 0 or an errno value. A CPU that is offline is no failure. */
static int open_cpu(struct samples *samples, int cpu)
{
    struct perf_event_attr attributes = {
        .size = sizeof attributes,
        .type = samples->on_cycles ? PERF_TYPE_HARDWARE : PERF_TYPE_SOFTWARE,
        .config = samples->on_cycles ? PERF_COUNT_HW_CPU_CYCLES : PERF_COUNT_SW_CPU_CLOCK,
        .freq = 1,
        .sample_freq = samples->frequency,
        .read_format = PERF_FORMAT_TOTAL_TIME_RUNNING,
        .disabled = 1,
    };
    AUTO_CLOSE int fd =
        (int)syscall(SYS_perf_event_open, &attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    if (fd < 0)
        return errno == ENODEV ? 0 : errno;
    if (ioctl(fd, PERF_EVENT_IOC_SET_BPF, bpf_program__fd(samples->programs->progs.weft_sample)) ||
        ioctl(fd, PERF_EVENT_IOC_ENABLE, 0))
        return errno;
    samples->cpus[cpu] = (struct sampled_cpu){.fd = take_fd(&fd)};
    return 0;
}

static void close_cpu(struct sampled_cpu *cpu)
{
    close_scoped(&cpu->fd);
    cpu->fd = -1;
}

static void close_all(struct samples *samples)
{
    for (int cpu = 0; cpu < samples->cpu_count; cpu++)
        close_cpu(&samples->cpus[cpu]);
}

static int open_all(struct samples *samples)
{
    int code = 0;
    bool any = false;
    for (int cpu = 0; cpu < samples->cpu_count && !code; cpu++) {
        code = open_cpu(samples, cpu);
        any |= samples->cpus[cpu].fd >= 0;
    }
    if (code)
        close_all(samples);
    return code || any ? code : ENODEV;
}

static uint64_t read_rate_limit(void)
{
    return (uint64_t)proc_read_number(RATE_LIMIT_PATH, INT64_MAX);
}

static struct error *choose_frequency(struct samples *samples)
{
    uint64_t wanted = session_settings(samples->session)->frequency;
    uint64_t limit = read_rate_limit();
    if (wanted > FREQUENCY_MAX)
        return error_usage("-F %" PRIu64 ": the kernel samples at most %d times a second", wanted,
                           FREQUENCY_MAX);
    if (wanted > limit)
        return error_usage("-F %" PRIu64 ": this kernel is set to sample at most %" PRIu64
                           " times a second\ngive a lower rate, or raise the limit in %s",
                           wanted, limit, RATE_LIMIT_PATH);
    uint64_t usual =
        session_settings(samples->session)->light ? LIGHT_FREQUENCY_DEFAULT : DEFAULT_FREQUENCY;
    samples->frequency = wanted ? wanted : MIN(usual, limit);
    if (!wanted && limit < usual)
        session_warn(samples->session, "sampling at %" PRIu64 " Hz, the limit in %s", limit,
                     RATE_LIMIT_PATH);
    return NULL;
}

/* Their programs make the kernel skip samples, which can be made up for only with a timer's. */
static bool has_tracepoints(const struct samples *samples)
{
    return session_has_source(samples->session, "tracepoints");
}

/* Periods are comparable only if every CPU counts the same thing. */
static struct error *open_events(struct samples *samples)
{
    int count = libbpf_num_possible_cpus();
    samples->cpus = calloc((size_t)MAX(count, 1), sizeof *samples->cpus);
    if (!samples->cpus)
        return error_no_memory();
    for (; samples->cpu_count < count; samples->cpu_count++)
        samples->cpus[samples->cpu_count].fd = -1;

    samples->on_cycles = !has_tracepoints(samples);
    if (samples->on_cycles && !open_all(samples))
        return NULL;
    samples->on_cycles = false;
    int code = open_all(samples);
    if (!code)
        return NULL;
    return error_hint(error_system(code, "the kernel refused a cpu-clock event at %" PRIu64 " Hz",
                                   samples->frequency),
                      "allow perf_event_open here, or record --without samples");
}

static struct error *sample_in_kernel(struct samples *samples)
{
    samples->programs = samples_bpf__open_opts(kernel_open_options(samples->session));
    if (!samples->programs)
        return error_system(errno, "cannot open the kernel program");
    samples->programs->rodata->makes_up_ticks = has_tracepoints(samples);
    bpf_program__set_autoload(samples->programs->progs.weft_missed_tick, has_tracepoints(samples));
    TRY(kernel_load(samples->session, samples->programs->obj));
    TRY(kernel_attach(samples->session, samples->programs->obj));
    return open_events(samples);
}

static void destroy(void *state)
{
    struct samples *samples = state;
    close_all(samples);
    free(samples->cpus);
    samples_bpf__destroy(samples->programs);
    free(samples);
}
DEFINE_CLEANUP(struct samples, destroy)

static struct error *create(struct session *session, void **state)
{
    CLEANUP(destroy_scoped) struct samples *samples = calloc(1, sizeof *samples);
    if (!samples)
        return error_no_memory();
    samples->session = session;
    TRY(choose_frequency(samples));
    session_on_record(session, RECORD_SAMPLE, on_sample, samples);
    session_spread_by_ring(session, RECORD_SAMPLE, true);
    struct rootless_wishes *wishes = session_wishes(session);
    if (wishes)
        wishes->sample_period = SECOND / samples->frequency;
    else
        TRY(sample_in_kernel(samples));
    /* Samples always have stacks, and --stacks may say so too. */
    session_wants_stack(session, own_types[OWN_SAMPLE].name);

    char frequency[24];
    snprintf(frequency, sizeof frequency, "%" PRIu64, samples->frequency);
    TRY(session_set_attribute(session, "sample_frequency", frequency));
    const char *clock = session_means(session) == MEANS_PTRACE ? "timer" : "cpu-clock";
    TRY(session_set_attribute(session, "sample_event", samples->on_cycles ? "cycles" : clock));
    samples->next_check = clock_now() + CPU_CHECK_INTERVAL;
    *state = TAKE(samples);
    return NULL;
}

/* An event stops for good when its CPU goes offline, however soon that comes back. */
static bool still_runs(struct sampled_cpu *cpu)
{
    uint64_t reading[2];
    if (cpu->fd < 0 || read(cpu->fd, reading, sizeof reading) != sizeof reading ||
        reading[1] == cpu->time_running)
        return false;
    cpu->time_running = reading[1];
    return true;
}

static void follow_cpus(void *state, uint64_t now)
{
    struct samples *samples = state;
    if (now < samples->next_check)
        return;
    samples->next_check = now + CPU_CHECK_INTERVAL;
    for (int index = 0; index < samples->cpu_count; index++) {
        struct sampled_cpu *cpu = &samples->cpus[index];
        if (still_runs(cpu))
            continue;
        close_cpu(cpu);
        int code = open_cpu(samples, index);
        if (code && !cpu->warned)
            session_warn(samples->session, "CPU %d is not being sampled: %s", index,
                         strerror(code));
        cpu->warned = code;
    }
}

static void stopping(void *state)
{
    struct samples *samples = state;
    samples->next_check = TIME_NEVER;
    uint64_t limit = read_rate_limit();
    if (limit < samples->frequency)
        session_warn(samples->session,
                     "some samples were not taken: the kernel lowered its limit to %" PRIu64
                     " a second\ngive a lower rate with -F",
                     limit);
}

const struct source_class samples_source = {
    .name = "samples",
    .needs_kernel = true,
    .stand_ins = MEANS_PERF | MEANS_PTRACE,
    .create = create,
    .poll = follow_cpus,
    .stopping = stopping,
    .destroy = destroy,
};
