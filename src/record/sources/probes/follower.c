#include "record/sources/probes/follower.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <semaphore.h>
#include <sys/signalfd.h>

#include "base/clock.h"
#include "base/thread.h"
#include "record/sources/common/tasks.h"
#include "record/sources/probes/attachments.h"
#include "record/sources/probes/holder.h"

/* How often the paths, and the debuggers that are attached, are looked at. */
#define ROUND_PERIOD (50 * MILLISECOND)
/* Copies of code are also mended all along, since a recorder that is killed gets no last chance. */
#define MEND_PERIOD (100 * MILLISECOND)
#define MEND_SEARCH_TIME MILLISECOND
/* A new process of which the holder has said nothing for so long was missed. */
#define DOUBT_TIME (2 * SECOND)
#define FINISH_PATIENCE (500 * MILLISECOND)

enum follower_job_kind {
    JOB_ADOPT,
    JOB_NEW_PROCESS,
    JOB_THREAD_ENDED,
    JOB_REMOVE,
};

/* What the recorder's own events tell. They come later than the holder's, but miss nothing. */
struct follower_job {
    enum follower_job_kind kind;
    int32_t pid, tid;
    uint64_t ts;
};

struct probe_follower {
    struct session *session;
    struct probed_files *files;
    bool is_system_wide, is_running, has_polled;
    int jobs[2];
    pthread_t thread;
    pid_t thread_id;
    sem_t progress; /* posted when the thread has begun, and when it has queued its last gap */
    _Atomic bool is_ending;

    /* The recorder's thread takes it only for the first targets. */
    pthread_mutex_t lock;
    struct probe_attachments attachments;
    uint64_t next_round, next_mend, last_busy;
    uint64_t files_checked_at;
};

static void mark_gap(struct probe_follower *follower, enum probe_gap_reason reason, int32_t pid,
                     uint64_t since)
{
    attachments_mark_gap(&follower->attachments, (struct probe_gap){reason, NULL, pid, since});
}

static void mark_changed_file(struct probe_follower *follower, const struct probed_file *file,
                              int32_t pid, uint64_t since)
{
    gap_queue_add(follower->files->gaps,
                  (struct probe_gap){GAP_CHANGED_FILE, file->name, pid, since});
}

/* A new build of a program is noticed at its exec. Nothing holds a process that loads a library. */
static void note_change(struct probe_follower *follower, const struct probed_file *file)
{
    if (file->is_library || follower->is_system_wide)
        mark_changed_file(follower, file, 0, follower->files_checked_at);
}

static void drop_build(struct probe_follower *follower, struct probed_build *build)
{
    attachments_withdraw(&follower->attachments, build);
    probed_files_drop(follower->files, build);
}

static void renew(struct probe_follower *follower, struct probed_file *file)
{
    struct probed_files *files = follower->files;
    note_change(follower, file);
    /* An old build stays probed while a process runs it, unless its inode is the new one's. */
    for (size_t i = files->builds.count; i-- > 0;) {
        struct probed_build *old = files->builds.items[i];
        if (old->file == file && (old->inode == file->status.st_ino ||
                                  !attachments_have_user(&follower->attachments, old))) {
            struct stat status = file->status;
            drop_build(follower, old);
            file->status = status;
        }
    }
    const struct probed_build *build = probed_files_renew(files, file, follower->thread_id);
    if (build) {
        attachments_report(&follower->attachments, 0,
                           attachments_try(&follower->attachments, build));
        attachments_complete(&follower->attachments);
    }
    file->renewed_at = clock_now();
}

static void check_files(struct probe_follower *follower)
{
    struct probed_files *files = follower->files;
    uint64_t now = clock_now();
    for (size_t i = files->builds.count; i-- > 0;) {
        struct probed_build *build = files->builds.items[i];
        if (!build_is_being_changed(build))
            continue;
        if (attachments_have_user(&follower->attachments, build))
            mark_changed_file(follower, build->file, 0, now);
        drop_build(follower, build);
    }
    for (size_t i = 0; !follower->is_ending && i < files->files.count; i++)
        if (probed_file_is_new(&files->files.items[i]))
            renew(follower, &files->files.items[i]);
    follower->files_checked_at = now;
}

static struct probed_process *find_process(struct probe_follower *follower, int32_t pid)
{
    return map_get(&follower->attachments.processes, (uint64_t)pid);
}

static void settle_doubt(struct probe_follower *follower, struct probed_process *process)
{
    if (process->is_in_doubt)
        mark_gap(follower, GAP_NEW_PROCESS, process->pid, process->born_at);
    process->is_in_doubt = false;
}

/* Both the holder and the recorder tell of a new process, in either order. */
static void add_new_process(struct probe_follower *follower, int32_t pid, uint64_t ts, bool is_held)
{
    struct probed_process *process = find_process(follower, pid);
    if (process && process->attached_at > ts)
        return;
    if (process)
        settle_doubt(follower, process);
    if (follower->is_ending) {
        if (!is_held)
            mark_gap(follower, GAP_NEW_PROCESS, pid, ts);
        return;
    }
    attachments_report(&follower->attachments, pid,
                       attachments_add(&follower->attachments, pid, 0, is_held));
    follower->last_busy = clock_now();
    if ((process = find_process(follower, pid))) {
        process->born_at = ts;
        process->is_in_doubt = true;
    }
}

static void answer_new_process(struct probe_follower *follower, const struct thread_hold *hold)
{
    int32_t pid = (int32_t)hold->request.pid;
    /* The recorder may already have told of its exit, and will have marked the gap then. */
    if (hold->until < clock_now() && !find_process(follower, pid) && !process_is_alive(pid))
        return;
    add_new_process(follower, pid, hold->request.ts, hold->until > clock_now());
    struct probed_process *process = find_process(follower, pid);
    if (!process)
        return;
    process->is_in_doubt &= process->attached_at > hold->until;
    settle_doubt(follower, process);
}

/* The kernel takes all perf events from a process that gains privileges by exec. */
static void reattach_if_privileged(struct probe_follower *follower, const struct thread_hold *hold)
{
    int32_t pid = (int32_t)hold->request.pid;
    struct proc_status status;
    struct stat entry;
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    /* The files of such a process belong to root. */
    if (!follower->files->shares_link && proc_read_status(pid, pid, &status) &&
        !stat(path, &entry) && entry.st_uid != status.real_user)
        answer_new_process(follower, hold);
}

static void answer_exec(struct probe_follower *follower, const struct thread_hold *hold)
{
    map_remove(&follower->attachments.moved, hold->request.pid);
    check_files(follower);
    for (size_t i = 0; i < follower->files->files.count; i++) {
        const struct probed_file *file = &follower->files->files.items[i];
        if (file->renewed_at > MAX(hold->until, hold->request.ts))
            mark_changed_file(follower, file, (int32_t)hold->request.pid, hold->request.ts);
    }
}

/* Whenever a link is closed, the kernel clears its breakpoints from all that have no link. */
static void free_untraced_child(struct probe_follower *follower, const struct thread_hold *hold)
{
    int32_t pid = (int32_t)hold->request.pid;
    if (find_process(follower, pid))
        return;
    error_destroy(attachments_add(&follower->attachments, pid, 0, true));
    attachments_remove(&follower->attachments, pid);
    closer_finish(&follower->attachments.closer);
}

static void answer_holds(struct probe_follower *follower)
{
    for (struct thread_hold hold; holder_take(follower->attachments.holder, &hold);) {
        int32_t pid = (int32_t)hold.request.pid;
        switch (hold.request.reason) {
        case HOLD_NEW_PROCESS:
            answer_new_process(follower, &hold);
            /* A writer must not wait for the end of a run of forks. */
            answer_exec(follower, &hold);
            break;
        case HOLD_UNTRACED_CHILD:
            free_untraced_child(follower, &hold);
            break;
        case HOLD_EXEC:
            reattach_if_privileged(follower, &hold);
            answer_exec(follower, &hold);
            break;
        case HOLD_TRAP:
            attachments_answer_trap(&follower->attachments, &hold);
            continue;
        default:
            attachments_yield(&follower->attachments, pid, hold.request.ts);
        }
        holder_release(follower->attachments.holder, &hold, NULL);
        if (clock_now() > follower->next_round && !follower->is_ending)
            return;
    }
}

static void do_job(struct probe_follower *follower, struct follower_job job)
{
    struct probed_process *process = find_process(follower, job.pid);
    switch (job.kind) {
    case JOB_ADOPT:
    case JOB_NEW_PROCESS:
        if (process && job.kind == JOB_ADOPT)
            break;
        add_new_process(follower, job.pid, job.ts, false);
        if (job.kind == JOB_ADOPT && (process = find_process(follower, job.pid)))
            settle_doubt(follower, process);
        break;
    case JOB_THREAD_ENDED:
        if (!process || process->anchor != job.tid || process->attached_at > job.ts ||
            follower->is_ending || !process_is_alive(job.pid))
            break;
        attachments_report(&follower->attachments, job.pid,
                           attachments_add(&follower->attachments, job.pid, job.tid, false));
        if (process->anchor)
            mark_gap(follower, GAP_NEW_PROCESS, job.pid, job.ts);
        break;
    default:
        /* Its id may already be another's. */
        if (!process || process->born_at > job.ts)
            break;
        settle_doubt(follower, process);
        attachments_remove(&follower->attachments, job.pid);
    }
}

/* False once the recorder has no more. */
static bool do_jobs(struct probe_follower *follower)
{
    struct follower_job job;
    ssize_t size;
    do {
        /* A hold comes before the exit of its process, and is to be seen in that order. */
        size = read(follower->jobs[0], &job, sizeof job);
        answer_holds(follower);
        if (size == sizeof job)
            do_job(follower, job);
    } while (size > 0 && (clock_now() < follower->next_round || follower->is_ending));
    return size != 0;
}

static void return_after_debuggers(struct probe_follower *follower)
{
    struct probe_attachments *attachments = &follower->attachments;
    for (int32_t pid; (pid = attachments_take_undebugged(attachments));) {
        holder_forget_debugger(follower->attachments.holder, pid);
        if (attachments->debugged.count)
            continue;
        attachments_complete(attachments);
        if (!attachments->debugged.count)
            attachments_mark_gap(attachments,
                                 (struct probe_gap){GAP_DEBUGGER, NULL, pid, clock_now(), true});
    }
}

static void do_round(struct probe_follower *follower)
{
    check_files(follower);
    return_after_debuggers(follower);
    uint64_t now = clock_now();
    MAP_FOR_EACH (entry, &follower->attachments.processes)
        if (now > ((struct probed_process *)entry->value)->born_at + DOUBT_TIME)
            settle_doubt(follower, entry->value);
    if (now > follower->last_busy + 2 * ROUND_PERIOD)
        closer_begin(&follower->attachments.closer);
    if (now >= follower->next_mend && !follower->attachments.debugged.count) {
        uint64_t before = clock_read(CLOCK_THREAD_CPUTIME_ID);
        attachments_mend(&follower->attachments, now + MEND_SEARCH_TIME);
        /* It may take a hundredth of a CPU. */
        follower->next_mend =
            now + MAX(100 * (clock_read(CLOCK_THREAD_CPUTIME_ID) - before), MEND_PERIOD);
    }
    follower->next_round = clock_now() + ROUND_PERIOD;
}

static void *run(void *context)
{
    struct probe_follower *follower = context;
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, LEASE_SIGNAL);
    AUTO_CLOSE int writers = signalfd(-1, &wanted, SFD_CLOEXEC | SFD_NONBLOCK);
    follower->thread_id = gettid();
    sem_post(&follower->progress);
    for (bool goes_on = true; goes_on;) {
        struct pollfd watched[] = {
            {writers, POLLIN},
            {holder_descriptor(follower->attachments.holder), POLLIN},
            {follower->jobs[0], POLLIN},
        };
        poll(watched, COUNT_OF(watched), ROUND_PERIOD / MILLISECOND);
        pthread_mutex_lock(&follower->lock);
        bool has_writer =
            read(writers, &(struct signalfd_siginfo){0}, sizeof(struct signalfd_siginfo)) > 0;
        if (!follower->is_ending && (has_writer || clock_now() >= follower->next_round))
            do_round(follower);
        goes_on = do_jobs(follower);
        pthread_mutex_unlock(&follower->lock);
    }
    MAP_FOR_EACH (entry, &follower->attachments.processes)
        settle_doubt(follower, entry->value);
    sem_post(&follower->progress);
    if (session_settings(follower->session)->target == TARGET_COMMAND &&
        !follower->attachments.processes.count)
        closer_leave_to_kernel(&follower->attachments.closer);
    attachments_withdraw(&follower->attachments, NULL);
    /* For a thread that ran into a copied breakpoint before that mended it. */
    answer_holds(follower);
    while (follower->files->builds.count)
        probed_files_drop(follower->files, *follower->files->builds.items);
    holder_destroy(TAKE(follower->attachments.holder));
    return NULL;
}

struct error *follower_create(struct session *session, struct probed_files *files,
                              struct probe_follower **result)
{
    struct probe_follower *follower = *result = malloc(sizeof *follower);
    if (!follower)
        return error_no_memory();
    *follower = (struct probe_follower){
        session,
        files,
        .is_system_wide = files->settings->target == TARGET_SYSTEM,
        .jobs = {-1, -1},
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .attachments = {files, LINK_CLOSER_EMPTY},
    };
    sem_init(&follower->progress, 0, 0);
    return holder_create(session, &follower->attachments.holder);
}

static struct error *attach_first(struct probe_follower *follower)
{
    struct probed_files *files = follower->files;
    follower->files_checked_at = follower->last_busy = clock_now();
    for (size_t i = files->builds.count; i-- > 0;) {
        struct probed_build *build = files->builds.items[i];
        if (build_take_lease(build, follower->thread_id)) {
            TRY(attachments_try(&follower->attachments, build));
            continue;
        }
        session_warn(follower->session,
                     "%s is open for writing, and gets its probes only once it is closed",
                     build->file->name);
        mark_changed_file(follower, build->file, 0, clock_now());
        probed_files_drop(files, build);
    }
    int32_t pid = session_command_pid(follower->session);
    return pid || follower->is_system_wide ? attachments_add(&follower->attachments, pid, 0, false)
                                           : NULL;
}

struct error *follower_start(struct probe_follower *follower)
{
    pthread_mutex_lock(&follower->lock);
    int code = pipe2(follower->jobs, O_CLOEXEC) || fcntl(follower->jobs[0], F_SETFL, O_NONBLOCK)
                   ? errno
                   : thread_start_quietly(&follower->thread, run, follower);
    follower->is_running = !code;
    if (!code)
        TEMP_FAILURE_RETRY(sem_wait(&follower->progress));
    struct error *error = code ? error_system(code, "cannot start a thread to attach probes")
                               : attach_first(follower);
    pthread_mutex_unlock(&follower->lock);
    return error;
}

void follower_poll(struct probe_follower *follower)
{
    follower->has_polled = true;
}

/* The first targets are attached at once, so that recording begins with their probes in place. */
static struct error *submit(struct probe_follower *follower, struct follower_job job)
{
    struct error *error = NULL;
    if (!follower->has_polled && job.kind == JOB_ADOPT) {
        pthread_mutex_lock(&follower->lock);
        if (!find_process(follower, job.pid))
            error = attachments_add(&follower->attachments, job.pid, 0, false);
        pthread_mutex_unlock(&follower->lock);
    } else if (follower->jobs[1] >= 0 && write(follower->jobs[1], &job, sizeof job) != sizeof job) {
        error = error_system(errno, "cannot attach probes to a new process");
    }
    return error;
}

void follower_process_changed(struct probe_follower *follower, const struct process_change *change)
{
    struct follower_job job = {JOB_ADOPT, change->task->pid, change->task->tid, change->ts};
    if (follower->is_system_wide)
        return;
    if (change->kind == PROCESS_FORKED ||
        (change->kind == PROCESS_EXECED && change->old_tid != job.pid))
        job.kind = JOB_NEW_PROCESS;
    else if (change->kind == PROCESS_EXITED)
        job.kind = JOB_REMOVE;
    else if (change->kind == THREAD_EXITED && !follower->files->shares_link)
        job.kind = JOB_THREAD_ENDED;
    else if (change->kind != PROCESS_ATTACHED)
        return;
    struct error *error = submit(follower, job);
    if (error)
        session_fail(follower->session, error);
}

void follower_stop(struct probe_follower *follower)
{
    if (follower->is_running && !follower->is_ending)
        holder_stop(follower->attachments.holder);
    follower->is_ending = true;
    close_scoped(&follower->jobs[1]);
    follower->jobs[1] = -1;
}

void follower_finish(struct probe_follower *follower)
{
    struct timespec end = timespec_from(clock_now() + FINISH_PATIENCE);
    TEMP_FAILURE_RETRY(sem_clockwait(&follower->progress, CLOCK_MONOTONIC, &end));
}

void follower_destroy(struct probe_follower *follower)
{
    follower_stop(follower);
    if (follower->is_running)
        pthread_join(follower->thread, NULL);
    close_scoped(&follower->jobs[0]);
    attachments_deinit(&follower->attachments);
    holder_destroy(follower->attachments.holder);
    sem_destroy(&follower->progress);
    free(follower);
}
