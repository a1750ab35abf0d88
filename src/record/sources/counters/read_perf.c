/* Counts an event for the target: by thread with all descendants, or else by CPU. */
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <sys/syscall.h>

#include "record/sources/counters/perf.h"
#include "record/sources/counters/readers.h"
#include "record/sources/counters/scaling.h"

/* The event on one thread or one CPU. Those of a process are next to each other. */
struct meter {
    int32_t pid; /* 0 on a CPU */
    int fds[PMUS_MAX];
    size_t fd_count;
    struct scaled_count scaled;
};

struct perf_reader {
    struct counter_reader reader;
    struct counter *counter;
    struct perf_event event;
    enum target_kind target;
    bool user_only;
    bool has_cgroup;
    int cgroup_fd;
    ARRAY(struct meter) meters; /* indexed by CPU, if they are on CPUs */
    bool has_counted;
    bool has_starved;
};

static bool counts_by_cpu(const struct perf_reader *self)
{
    return self->target == TARGET_CGROUP || self->target == TARGET_SYSTEM;
}

static void close_meter(struct meter *meter)
{
    while (meter->fd_count)
        close(meter->fds[--meter->fd_count]);
    meter->scaled.accounted = (struct perf_totals){0};
}

/* On a thread if `cpu` is -1. Returns 0 or an errno value. */
static int open_meter(const struct perf_reader *self, struct meter *meter, int32_t tid, int32_t cpu,
                      bool from_exec)
{
    for (size_t i = 0; i < self->event.count; i++) {
        const struct perf_variant *variant = &self->event.variants[i];
        if (cpu >= 0 && variant->cpus && !cpu_set_has(variant->cpus, cpu))
            continue;
        struct perf_event_attr attributes = {
            .size = sizeof attributes,
            .type = variant->type,
            .config = variant->config,
            .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
            .inherit = cpu < 0,
            .disabled = from_exec,
            .enable_on_exec = from_exec,
            .exclude_kernel = self->user_only,
            .exclude_hv = self->user_only,
        };
        bool in_cgroup = cpu >= 0 && self->has_cgroup;
        int fd =
            (int)syscall(SYS_perf_event_open, &attributes, in_cgroup ? self->cgroup_fd : tid, cpu,
                         -1, PERF_FLAG_FD_CLOEXEC | (in_cgroup ? PERF_FLAG_PID_CGROUP : 0));
        if (fd < 0) {
            int code = errno;
            close_meter(meter);
            return code;
        }
        meter->fds[meter->fd_count++] = fd;
    }
    return 0;
}

static int try_opening(const struct perf_reader *self)
{
    struct meter meter = {0};
    int code = open_meter(self, &meter, 0, -1, true);
    close_meter(&meter);
    return code;
}

/* Returns why the cgroup cannot be counted, or NULL. */
static const char *enter_cgroup(struct perf_reader *self, struct counter_catalog *catalog)
{
    const char *folder = catalog->circumstances.cgroup;
    self->cgroup_fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    self->has_cgroup = self->cgroup_fd >= 0;
    struct meter meter = {0};
    int code = self->has_cgroup ? open_meter(self, &meter, -1, sched_getcpu(), false) : errno;
    close_meter(&meter);
    if (code == ENOENT && self->has_cgroup)
        return "the cgroup has no perf_event controller: it is mounted as cgroup v1, or the root's "
               "cgroup.subtree_control is empty";
    return code ? catalog_text(catalog, "%s: %s", folder, strerror(code)) : NULL;
}

static void probe_event(struct counter_reader *reader, struct counter_catalog *catalog)
{
    struct perf_reader *self = (struct perf_reader *)reader;
    struct counter *counter = self->counter;
    int code = try_opening(self);
    if (code == EACCES && !self->event.needs_kernel) {
        self->user_only = true;
        code = try_opening(self);
    }
    if (code == EACCES || code == EPERM) {
        counter->missing = NEEDS_ROOT ", or a lower kernel.perf_event_paranoid";
    } else if (code == ENOENT || code == EOPNOTSUPP || code == EINVAL || code == ENODEV) {
        counter->missing = "this machine has no such hardware counter";
    } else if (code) {
        counter->missing = catalog_text(catalog, "perf_event_open: %s", strerror(code));
    } else if (self->user_only && strcmp(counter->unit, "nanoseconds") != 0) {
        /* It is another quantity, so it has another name. A clock runs in the kernel anyway. */
        counter->name = catalog_text(catalog, "%s:u", counter->name);
    } else if (self->target == TARGET_CGROUP) {
        counter->missing = enter_cgroup(self, catalog);
    }
}

static int add_thread(struct perf_reader *self, int32_t pid, int32_t tid, bool from_exec)
{
    if (!ARRAY_RESERVE(&self->meters, self->meters.count + 1))
        return ENOMEM;
    struct meter meter = {.pid = pid};
    int code = open_meter(self, &meter, tid, -1, from_exec);
    if (!code)
        self->meters.items[self->meters.count++] = meter;
    return code == ESRCH ? 0 : code;
}

/* All threads are listed before any is opened, so that none that inherits is counted twice. */
static int add_threads(struct perf_reader *self, int32_t pid)
{
    CLEANUP(globfree) glob_t threads;
    find_paths(&threads, "/proc/%d/task/*", pid);
    int code = 0;
    for (size_t i = 0; i < threads.gl_pathc && !code; i++) {
        int32_t tid = (int32_t)strtol(strrchr(threads.gl_pathv[i], '/') + 1, NULL, 10);
        code = add_thread(self, pid, tid, false);
    }
    return code;
}

static void follow_process(struct counter_reader *reader, struct reading_sink *sink,
                           enum process_news news, int32_t pid)
{
    struct perf_reader *self = (struct perf_reader *)reader;
    bool is_launched = news == NEWS_LAUNCHED;
    if (!is_launched && (news != NEWS_ATTACHED || self->target != TARGET_PIDS))
        return;
    size_t count_before = self->meters.count;
    int code = is_launched ? add_thread(self, pid, pid, true) : add_threads(self, pid);
    if (!code) {
        sink_add_process(sink, self->counter, pid, 0);
        return;
    }
    /* The count of only some threads would be wrong. */
    while (self->meters.count > count_before)
        close_meter(&self->meters.items[--self->meters.count]);
    sink_warn(sink, "cannot count %s in process %d: %s", self->counter->name, pid, strerror(code));
}

/* False if there is nothing to say of the time since the last update. */
static bool update_meter(struct perf_reader *self, struct meter *meter)
{
    struct perf_totals sum = {0};
    for (size_t i = 0; i < meter->fd_count; i++) {
        struct perf_totals part;
        if (read(meter->fds[i], &part, sizeof part) != sizeof part)
            return false;
        perf_totals_merge(&sum, part);
    }
    self->has_counted |= sum.running != 0;
    self->has_starved |= sum.enabled && !sum.running;
    return meter->fd_count && scaled_count_update(&meter->scaled, sum);
}

static void read_processes(struct perf_reader *self, struct reading_sink *sink)
{
    for (size_t next = 0; next < self->meters.count;) {
        int32_t pid = self->meters.items[next].pid;
        double before = 0;
        double total = 0;
        bool complete = true;
        for (; next < self->meters.count && self->meters.items[next].pid == pid; next++) {
            struct meter *meter = &self->meters.items[next];
            before += meter->scaled.estimate;
            complete &= update_meter(self, meter);
            total += meter->scaled.estimate;
        }
        bool awaits_exec = self->target == TARGET_COMMAND && !self->has_counted;
        if (total > before || (complete && !awaits_exec))
            sink_add_process(sink, self->counter, pid, total);
    }
}

/* An event ends for good when its CPU goes offline. */
static void read_cpus(struct perf_reader *self, struct reading_sink *sink)
{
    struct cpu_set online;
    if (!read_cpu_set(CPU_FOLDER, "online", &online))
        sink_warn(sink, "cannot count %s: cannot read " CPU_FOLDER "/online", self->counter->name);
    while (self->meters.count < (size_t)online.end)
        if (!ARRAY_PUSH(&self->meters, (struct meter){0}))
            return;
    for (int32_t cpu = 0; (size_t)cpu < self->meters.count; cpu++) {
        struct meter *meter = &self->meters.items[cpu];
        uint64_t enabled = meter->scaled.accounted.enabled;
        int code = 0;
        if (cpu_set_has(&online, cpu) && !meter->fd_count)
            code = open_meter(self, meter, -1, cpu, false);
        if (code && code != ENODEV)
            sink_warn(sink, "cannot count %s on CPU %d: %s", self->counter->name, cpu,
                      strerror(code));
        bool updated = update_meter(self, meter);
        bool has_ended =
            updated && enabled && !self->has_cgroup && meter->scaled.accounted.enabled == enabled;
        if (updated && !has_ended)
            sink_add_cpu(sink, self->counter, cpu, meter->scaled.estimate);
        if (has_ended || !cpu_set_has(&online, cpu))
            close_meter(meter);
    }
}

static void read_event(struct counter_reader *reader, struct reading_sink *sink)
{
    struct perf_reader *self = (struct perf_reader *)reader;
    if (counts_by_cpu(self))
        read_cpus(self, sink);
    else
        read_processes(self, sink);
}

static void finish_event(struct counter_reader *reader, struct reading_sink *sink)
{
    struct perf_reader *self = (struct perf_reader *)reader;
    if (self->has_starved && !self->has_counted)
        sink_warn(sink,
                  "counter %s is missing: it never had a turn on the hardware\n"
                  "ask for fewer counters, or record for longer",
                  self->counter->name);
}

static void deinit_event(struct counter_reader *reader)
{
    struct perf_reader *self = (struct perf_reader *)reader;
    for (size_t i = 0; i < self->meters.count; i++)
        close_meter(&self->meters.items[i]);
    free(self->meters.items);
    if (self->has_cgroup)
        close(self->cgroup_fd);
}

void add_perf_counter(struct counter_catalog *catalog, struct counter model,
                      const struct perf_event *event)
{
    static const struct reader_class class = {
        .probe = probe_event,
        .follow = follow_process,
        .read = read_event,
        .finish = finish_event,
        .deinit = deinit_event,
    };
    struct perf_reader *self = catalog_add_reader(catalog, &class, sizeof *self, model.name);
    if (!self)
        return;
    self->event = *event;
    self->target = catalog->circumstances.target;
    /* On a CPU this clock counts idle time too. */
    if (self->target == TARGET_SYSTEM && strcmp(model.unit, "nanoseconds") == 0)
        model.missing = "it applies to processes and cgroups; see cpu.user and cpu.system";
    self->counter = catalog_add_counter(catalog, &self->reader, model);
}
