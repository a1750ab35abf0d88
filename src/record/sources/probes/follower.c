/* Attaching and detaching wait for grace periods, so each has its own threads and queue. */
#include "record/sources/probes/follower.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/ioctl.h>

#include "base/map.h"
#include "base/thread.h"
#include "probe/program/wire.h"
#include "record/sources/common/tasks.h"
#include "record/sources/probes/mappers.h"

/* Closing a link takes tens of milliseconds, but many can wait at once. */
#define CLOSERS_MAX 32

enum job_kind {
    JOB_ADD,
    JOB_REMOVE,
    JOB_THREAD_ENDED,
    JOB_REPLACE, /* an exec has given the process another first thread */
    JOB_NARROW,
};

struct job {
    enum job_kind kind;
    int32_t pid, tid;
};

struct followed {
    int32_t anchor; /* the thread through which it is attached */
    descriptor_list links;
};

struct worker {
    int queue[2];
    pthread_t threads[CLOSERS_MAX];
    size_t thread_count;
};

struct probe_follower {
    struct session *session;
    const struct loaded_program *programs;
    size_t count;
    bool *is_wide; /* for each program: it begins attached to all processes */
    bool has_wide;
    struct mappers_bpf *mappers; /* until the start */
    bool is_narrowing, has_polled, told_of_failure;
    uint64_t gaps; /* how many processes have had one */
    struct worker attacher, closer;

    /* The attacher's, once it runs. */
    struct map processes;
    descriptor_list wide_links;
    __u64 *is_narrowed;
    bool is_ending;
    struct error *failure; /* its first, until the recorder takes it */
};

static const struct field gap_fields[] = {{"binary", KIND_STRING}};
static const struct event_type gap_type = {"probe_gap", FIELDS(gap_fields)};

static bool is_installed(const struct probe_plan *plan)
{
    static const char *const folders[] = {"/usr/", "/lib",   "/bin/", "/sbin/",
                                          "/opt/", "/snap/", "/nix/", "/gnu/"};
    char path[PATH_MAX];
    ssize_t length = readlink(plan->attach_path, path, sizeof path - 1);
    path[MAX(length, 0)] = 0;
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        if (!strncmp(path, folders[i], strlen(folders[i])) ||
            !strncmp(plan->path, folders[i], strlen(folders[i])))
            return true;
    return false;
}

static void *run_closer(void *context)
{
    const struct probe_follower *follower = context;
    for (int fd; read(follower->closer.queue[0], &fd, sizeof fd) == sizeof fd;)
        close(fd);
    return NULL;
}

static int add_thread(struct probe_follower *follower, struct worker *worker, void *(*run)(void *))
{
    int code = thread_start_quietly(&worker->threads[worker->thread_count], run, follower);
    worker->thread_count += !code;
    return code;
}

static void discard(struct probe_follower *follower, descriptor_list *links)
{
    struct worker *closer = &follower->closer;
    for (int waiting; links->count && closer->thread_count; links->count--) {
        if (closer->thread_count < CLOSERS_MAX && !ioctl(closer->queue[0], FIONREAD, &waiting) &&
            waiting)
            add_thread(follower, closer, run_closer);
        if (write(closer->queue[1], &links->items[links->count - 1], sizeof(int)) <= 0)
            break;
    }
    descriptor_list_close(links);
}

/* Without a link for the whole process, probes last only as long as the thread that has them. */
static int32_t find_anchor(const struct probe_follower *follower, int32_t pid, int32_t ended)
{
    if (follower->programs->shares_link)
        return pid;
    AUTO_CLOSEDIR DIR *threads = proc_open_threads(pid);
    struct thread_status status;
    for (int32_t tid; (tid = proc_next_id(threads));)
        if (tid != ended && thread_read_status(pid, tid, &status) && status.state != STATE_DEAD)
            return tid;
    return 0;
}

static struct error *attach_process(struct probe_follower *follower, int32_t pid, bool separate,
                                    bool wide)
{
    struct followed *process = map_get(&follower->processes, (uint64_t)pid);
    for (size_t i = 0; process->anchor && i < follower->count; i++) {
        if (!(follower->is_wide[i] ? wide : separate))
            continue;
        uint64_t cookie =
            (uint64_t)pid << COOKIE_OWNER_SHIFT | (follower->is_wide[i] ? COOKIE_STANDBY : 0);
        AUTO_ERROR struct error *error =
            attach_user_program(&follower->programs[i], process->anchor, cookie, &process->links);
        if (error)
            return error->system_code == ESRCH || !process_is_alive(pid) ? NULL : TAKE(error);
    }
    return NULL;
}

static struct error *add_process(struct probe_follower *follower, int32_t pid, int32_t ended)
{
    struct followed *process =
        map_get_or_allocate(&follower->processes, (uint64_t)pid, sizeof *process);
    if (!process)
        return error_no_memory();
    /* Here and now, since two attachments to one process would report each hit twice. */
    descriptor_list_close(&process->links);
    process->anchor = find_anchor(follower, pid, ended);
    return attach_process(follower, pid, true, *follower->is_narrowed);
}

static struct error *narrow(struct probe_follower *follower)
{
    MAP_FOR_EACH (entry, &follower->processes)
        TRY(attach_process(follower, (int32_t)entry->key, false, true));
    __atomic_store_n(follower->is_narrowed, 1, __ATOMIC_SEQ_CST);
    discard(follower, &follower->wide_links);
    return NULL;
}

static struct error *do_job(struct probe_follower *follower, struct job job)
{
    struct followed *process = map_get(&follower->processes, (uint64_t)job.pid);
    switch (job.kind) {
    case JOB_ADD:
        return process ? NULL : add_process(follower, job.pid, 0);
    case JOB_REPLACE:
        return add_process(follower, job.pid, 0);
    case JOB_THREAD_ENDED:
        if (!process || process->anchor != job.tid || !find_anchor(follower, job.pid, job.tid))
            return NULL;
        return add_process(follower, job.pid, job.tid);
    case JOB_REMOVE:
        if (process)
            discard(follower, &process->links);
        free(map_remove(&follower->processes, (uint64_t)job.pid));
        return NULL;
    default:
        return narrow(follower);
    }
}

static void discard_all(struct probe_follower *follower)
{
    discard(follower, &follower->wide_links);
    MAP_FOR_EACH (entry, &follower->processes)
        discard(follower, &((struct followed *)entry->value)->links);
}

static void *run_attacher(void *context)
{
    struct probe_follower *follower = context;
    struct job job;
    while (read(follower->attacher.queue[0], &job, sizeof job) == sizeof job &&
           !__atomic_load_n(&follower->is_ending, __ATOMIC_RELAXED))
        error_destroy(
            __atomic_exchange_n(&follower->failure, do_job(follower, job), __ATOMIC_ACQ_REL));
    discard_all(follower);
    return NULL;
}

static struct error *start_worker(struct probe_follower *follower, struct worker *worker,
                                  void *(*run)(void *))
{
    int code = pipe2(worker->queue, O_CLOEXEC) ? errno : add_thread(follower, worker, run);
    return code ? error_system(code, "cannot start a thread to attach probes") : NULL;
}

static void end_worker(struct worker *worker)
{
    close_scoped(&worker->queue[1]);
    while (worker->thread_count)
        pthread_join(worker->threads[--worker->thread_count], NULL);
    close_scoped(&worker->queue[0]);
    *worker = (struct worker){{-1, -1}};
}

/* The first targets are attached at once, so that recording begins with their probes in place. */
static void submit(struct probe_follower *follower, struct job job)
{
    struct error *error = NULL;
    if (!follower->has_polled)
        error = do_job(follower, job);
    else if (follower->attacher.queue[1] >= 0 &&
             write(follower->attacher.queue[1], &job, sizeof job) != sizeof job)
        error = error_system(errno, "cannot attach probes to a new process");
    if (error)
        session_fail(follower->session, error);
}

static bool follows_processes(const struct probe_follower *follower)
{
    return session_settings(follower->session)->target != TARGET_SYSTEM;
}

struct error *follower_create(struct session *session, const struct loaded_program *programs,
                              size_t count, __u64 *is_narrowed, struct probe_follower **result)
{
    struct probe_follower *follower = *result = malloc(sizeof *follower);
    if (!follower)
        return error_no_memory();
    *follower = (struct probe_follower){
        session,
        programs,
        count,
        calloc(count, sizeof(bool)),
        .attacher = {{-1, -1}},
        .closer = {{-1, -1}},
        .is_narrowed = is_narrowed,
    };
    if (!follower->is_wide)
        return error_no_memory();
    if (follows_processes(follower))
        follower->mappers = mappers_create(session);
    return NULL;
}

/* A file's programs follow one another. */
static void choose_wide_programs(struct probe_follower *follower)
{
    const struct probe_plan *judged = NULL;
    bool is_wide = true;
    for (size_t i = 0; i < follower->count; i++) {
        const struct probe_plan *plan = follower->programs[i].program->plan;
        if (plan != judged && follows_processes(follower))
            is_wide = !is_installed(plan) &&
                      only_targets_map(follower->mappers, follower->session, plan->attach_path);
        judged = plan;
        follower->is_wide[i] = is_wide;
        follower->has_wide |= is_wide;
    }
    mappers_destroy(TAKE(follower->mappers));
}

struct error *follower_start(struct probe_follower *follower)
{
    choose_wide_programs(follower);
    for (size_t i = 0; i < follower->count; i++)
        if (follower->is_wide[i])
            TRY(attach_user_program(&follower->programs[i], 0, 0, &follower->wide_links));
    int32_t pid = session_command_pid(follower->session);
    return pid ? add_process(follower, pid, 0) : NULL;
}

void follower_poll(struct probe_follower *follower, bool has_bystander)
{
    if (!follower->has_polled) {
        follower->has_polled = true;
        struct error *error = start_worker(follower, &follower->closer, run_closer)
                                  ?: start_worker(follower, &follower->attacher, run_attacher);
        if (error)
            session_fail(follower->session, error);
    }
    if (has_bystander && follower->has_wide && !follower->is_narrowing &&
        follows_processes(follower)) {
        follower->is_narrowing = true;
        submit(follower, (struct job){JOB_NARROW});
    }
    AUTO_ERROR struct error *failure =
        __atomic_exchange_n(&follower->failure, NULL, __ATOMIC_ACQ_REL);
    if (failure && !follower->told_of_failure)
        session_warn(follower->session, "some traced processes have no probes: %s",
                     failure->message);
    follower->told_of_failure |= failure != NULL;
}

/* No one can count the hits of a process that has no probes yet, so the trace marks the place. */
static void report_gap(struct probe_follower *follower, const struct process_change *change)
{
    const struct probe_plan *reported = NULL;
    for (size_t i = 0; follower->has_polled && i < follower->count; i++) {
        const struct probe_plan *plan = follower->programs[i].program->plan;
        if (plan == reported || (follower->is_wide[i] && !follower->is_narrowing))
            continue;
        follower->gaps += !reported;
        bool is_first = follower->gaps == 1 && !reported;
        reported = plan;
        struct value path = value_text(plan->path);
        session_emit(follower->session, &(struct event){change->ts, &gap_type, &path, change->task,
                                                        .cpu = CPU_UNKNOWN});
        if (is_first)
            session_warn(follower->session,
                         "a new process misses the probes in %s for its first moments, since "
                         "others may use that file and are to be left alone\nthe event probe_gap "
                         "marks each; to miss nothing, probe a copy that only the target uses",
                         plan->path);
    }
}

void follower_process_changed(struct probe_follower *follower, const struct process_change *change)
{
    struct job job = {JOB_ADD, change->task->pid, change->task->tid};
    bool is_replaced = change->kind == PROCESS_EXECED && change->old_tid != job.pid;
    if (!follows_processes(follower))
        return;
    if (change->kind == PROCESS_ATTACHED || change->kind == PROCESS_FORKED || is_replaced) {
        job.kind = is_replaced ? JOB_REPLACE : JOB_ADD;
        report_gap(follower, change);
    } else if (change->kind == PROCESS_EXITED) {
        job.kind = JOB_REMOVE;
    } else if (change->kind == THREAD_EXITED && !follower->programs->shares_link) {
        job.kind = JOB_THREAD_ENDED;
    } else {
        return;
    }
    submit(follower, job);
}

void follower_stop(struct probe_follower *follower)
{
    __atomic_store_n(&follower->is_ending, true, __ATOMIC_RELAXED);
    close_scoped(&follower->attacher.queue[1]);
    follower->attacher.queue[1] = -1;
}

void follower_finish(struct probe_follower *follower)
{
    if (follower->gaps > 1)
        session_warn(follower->session,
                     "%" PRIu64 " new processes began without probes; the hits that they missed "
                     "cannot be counted, and are not among the lost events",
                     follower->gaps);
}

void follower_destroy(struct probe_follower *follower)
{
    follower_stop(follower);
    end_worker(&follower->attacher);
    end_worker(&follower->closer);
    discard_all(follower);
    map_deinit_and_free(&follower->processes);
    error_destroy(follower->failure);
    mappers_destroy(follower->mappers);
    free(follower->is_wide);
    free(follower);
}
