#include "record/recorder.h"

#include <errno.h>
#include <malloc.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>

#include "base/clock.h"
#include "base/stop.h"
#include "record/facts.h"
#include "record/flight/flight.h"
#include "record/kernel.h"
#include "record/launch.h"
#include "record/memory_plan.h"
#include "record/output.h"
#include "record/session.h"

/* A round delivers up to this long before it began, so that nearly every write is complete. */
#define WRITE_ALLOWANCE MILLISECOND
/* With a queue this full, in percent, the recorder no longer stays behind for late events. */
#define LAG_PRESSURE 32U
#define PAUSE_LEAST (250 * MICROSECOND)
#define PAUSE_MOST (10 * MILLISECOND)
/* About 0.2 ms of work. */
#define SHORT_ROUND_EVENTS 750
#define SHORT_ROUND_PAUSE_LEAST MILLISECOND
/* For a live recording in which next to nothing happens, if its rings could take a burst so long.
 */
#define QUIET_PAUSE (45 * MILLISECOND)
#define QUIET_EVENTS_MAX 64
#define QUIET_RING_SIZE_LEAST (8 << 20)
/* What a killed recorder loses is this, and the time that the writer takes. */
#define FLUSH_PERIOD (200 * MILLISECOND)
#define LIVE_FLUSH_PERIOD (30 * MILLISECOND)
/* While a live recording has only the machine's counters to send. */
#define QUIET_FLUSH_PERIOD (55 * MILLISECOND)
/* Each chunk repeats its types and stacks, which at the usual pace would be most of a light trace.
 */
#define LIGHT_WRITE_PERIOD (15 * SECOND)
#define SURVEY_PERIOD SECOND
/* A recording that ends sooner is spared mapping the whole of its rings, and unmapping them. */
#define BRIEF_RECORDING (20 * MILLISECOND)
/* How long a command that was interrupted is still recorded, to see it shut down. */
#define SHUTDOWN_GRACE SECOND

struct recorder {
    struct session session;
    struct recorder_options options;
    struct targets targets;
    struct memory_plan memory;
    struct launch launch;
    struct output output;
    struct flight *flight; /* in place of the output, or NULL */
    struct inheritance inheritance;
    int signals;
    _Atomic int stop_signal;
    _Atomic bool must_stop;
    bool has_children;
    bool told_of_descendants;

    uint64_t start;
    uint64_t deadline;
    uint64_t pause;
    uint64_t round_began;
    uint64_t flushed_at;
    uint64_t task_events_flushed;
    uint64_t next_write;
    uint64_t next_skip_count;
    uint64_t next_survey;
    uint64_t command_end; /* when the command was seen to have ended, or 0 */
    ARRAY(int32_t) vanished;
    uint64_t vanished_time;
    struct recorder_progress progress;
};

struct recorder *recorder_create(const struct recorder_options *options)
{
    struct recorder *recorder = calloc(1, sizeof *recorder);
    if (!recorder)
        return NULL;
    recorder->options = *options;
    recorder->session.wakers = recorder->signals = -1;
    recorder->launch = LAUNCH_NONE;
    recorder->output = options->path ? OUTPUT_NONE : (struct output){.fd = options->fd};
    recorder->pause = PAUSE_LEAST;
    return recorder;
}

void recorder_destroy(struct recorder *recorder)
{
    launch_deinit(&recorder->launch);
    session_deinit(&recorder->session);
    flight_destroy(recorder->flight);
    output_deinit(&recorder->output);
    targets_deinit(&recorder->targets);
    memory_plan_deinit(&recorder->memory);
    close_scoped(&recorder->signals);
    free(recorder->vanished.items);
    free(recorder);
}

static struct error *take_over_process(struct recorder *recorder)
{
    struct inheritance *before = &recorder->inheritance;
    getrlimit(RLIMIT_NOFILE, &before->descriptors);
    if (recorder->options.is_embedded) {
        sigaction(SIGCHLD, NULL, &before->on_child);
        pthread_sigmask(SIG_BLOCK, NULL, &before->signal_mask);
        return NULL;
    }
    /* One descriptor for each binary, and some for each CPU, soon pass the usual 1,024. */
    setrlimit(RLIMIT_NOFILE,
              &(struct rlimit){before->descriptors.rlim_max, before->descriptors.rlim_max});
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &before->on_child);

    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGINT);
    sigaddset(&wanted, SIGTERM);
    sigaddset(&wanted, SIGCHLD);
    if (recorder->flight)
        sigaddset(&wanted, SIGUSR1);
    struct sigaction on_hangup;
    if (sigaction(SIGHUP, NULL, &on_hangup) == 0 && on_hangup.sa_handler != SIG_IGN)
        sigaddset(&wanted, SIGHUP);
    sigprocmask(SIG_BLOCK, &wanted, &before->signal_mask);
    stop_watch();
    recorder->signals = signalfd(-1, &wanted, SFD_CLOEXEC | SFD_NONBLOCK);
    return recorder->signals < 0 ? error_system(errno, "cannot catch signals") : NULL;
}

static struct error *choose_user(struct recorder *recorder)
{
    struct session *session = &recorder->session;
    struct account *account = &recorder->launch.account;
    TRY(account_find(account, session->settings->user, &session->texts));
    TRY(session_set_environment(session, "HOME", account->home));
    TRY(session_set_environment(session, "USER", account->name));
    return session_set_environment(session, "LOGNAME", account->name);
}

static struct error *fork_command(struct recorder *recorder)
{
    struct session *session = &recorder->session;
    if (session->settings->user)
        TRY(choose_user(recorder));
    recorder->launch.admits_tracer = session_means(session) & MEANS_PTRACE;
    /* Without the kernel's table of targets, only adoption shows that an orphan is a descendant. */
    if (!session->kernel && !recorder->options.is_embedded)
        prctl(PR_SET_CHILD_SUBREAPER, 1);
    const char *path = recorder->options.path;
    TRY(launch_fork(&recorder->launch, session->settings->command, session->environment.items,
                    session->environment.count, &recorder->inheritance,
                    path && strcmp(path, "-") == 0));
    int32_t pid = session->command_pid = recorder->launch.pid;
    recorder->has_children = true;
    session_task(session, pid, pid);
    if (session_follows_processes(session))
        task_table_begin_process(&session->tasks, pid);
    if (session->kernel)
        kernel_mark_target(session->kernel, pid, TARGET_ARMED);
    return NULL;
}

static bool is_told_to_stop(void *context)
{
    (void)context;
    return stop_requested_at() != TIME_NEVER;
}

static struct error *create_writer(struct recorder *recorder)
{
    struct session *session = &recorder->session;
    const char *path = recorder->options.path;
    TRY(facts_add(session));
    session->latest = recorder->start = clock_now();
    struct writer_options options = {
        .fd = recorder->output.fd,
        .name = path && strcmp(path, "-") != 0 ? path : "the pipe",
        .start = recorder->start,
        .attributes = session->attributes.items,
        .attribute_count = session->attributes.count,
        .namer = session->stacks.namer,
    };
    /* Nothing else could end a recording into a pipe that leads to a dead connection. */
    if (path && lseek(options.fd, 0, SEEK_CUR) < 0 && errno == ESPIPE)
        options.impatience = (struct impatience){is_told_to_stop, recorder};
    return recorder->flight ? flight_create_writer(recorder->flight, session, options)
                            : writer_create(&options, &session->writer);
}

/* A first stack holds up all later events while its symbols are read, which a live reader sees. */
static void read_symbols_ahead(struct recorder *recorder)
{
    const struct session *session = &recorder->session;
    if (!recorder->options.is_live || !session_has_stacks(session) || !session->stacks.read_ahead)
        return;
    /* A command most likely has our libraries. The other targets cannot be kept waiting. */
    if (session->settings->target == TARGET_COMMAND)
        session->stacks.read_ahead(session->stacks.context, getpid());
    else if (session->settings->target == TARGET_PIDS)
        session->stacks.read_ahead(session->stacks.context, recorder->targets.pids.items[0]);
}

static struct error *start(struct recorder *recorder)
{
    const struct settings *settings = recorder->options.settings;
    struct session *session = &recorder->session;
    bool is_command = settings->target == TARGET_COMMAND;
    if (settings->user && !is_command)
        return error_usage(
            "--user is for a command, and processes that already run keep their user");
    TRY(targets_find(&recorder->targets, settings));
    if (is_command)
        TRY(launch_find(&recorder->launch, settings->command[0]));
    TRY(memory_plan_init(&recorder->memory, settings));
    TRY(flight_create(&recorder->options, &recorder->flight));
    if (recorder->flight)
        TRY(output_reserve(&recorder->output, recorder->options.path));
    else if (recorder->options.path)
        TRY(output_open_recording(&recorder->output, recorder->options.path));
    if (isatty(recorder->output.fd))
        return error_usage("a trace is binary, and would garble this terminal\n"
                           "send it to a file or a pipe, or see events as text with: weft trace");
    TRY(take_over_process(recorder));
    /* A command would inherit the offer, so there it has to wait for the fork. */
    if (!is_command && !recorder->options.is_embedded)
        memory_offer_self();
    TRY(session_init(session, settings, recorder->options.listener, &recorder->targets,
                     &recorder->memory));
    if (is_command)
        TRY(fork_command(recorder));
    if (is_command && !recorder->options.is_embedded)
        memory_offer_self();
    read_symbols_ahead(recorder);
    TRY(create_writer(recorder));
    TRY(spread_init(session, spread_usable_cpus()));
    TRY(session_start(session));
    if (is_command)
        TRY(launch_release(&recorder->launch));
    if (is_command && !session_follows_processes(session))
        session_adopt(session, recorder->launch.pid, recorder->start);
    for (size_t i = 0; i < recorder->targets.pids.count; i++)
        session_adopt(session, recorder->targets.pids.items[i], recorder->start);

    struct error *error =
        recorder->flight ? flight_start(recorder->flight) : output_publish(&recorder->output);
    if (error)
        session_fail(session, error);
    recorder->deadline = settings->duration ? clock_now() + settings->duration : TIME_NEVER;
    recorder->next_survey = recorder->start + SURVEY_PERIOD;
    recorder->round_began = recorder->start;
    return NULL;
}

struct error *recorder_start(struct recorder *recorder)
{
    struct error *error = start(recorder);
    if (error)
        launch_deinit(&recorder->launch);
    return error;
}

static void handle_stop_signal(struct recorder *recorder, const struct signalfd_siginfo *signal)
{
    bool command_runs = recorder->launch.pid && !recorder->launch.has_ended;
    /* The terminal has sent its signals to the command already. */
    if (command_runs && signal->ssi_code != SI_KERNEL)
        kill(recorder->launch.pid, (int)signal->ssi_signo);
    uint64_t grace = command_runs && !recorder->stop_signal ? SHUTDOWN_GRACE : 0;
    stop_note_signal();
    recorder->deadline = MIN(recorder->deadline, stop_requested_at() + grace);
    recorder->stop_signal = (int)signal->ssi_signo;
}

static void reap(struct recorder *recorder)
{
    if (recorder->launch.pid)
        recorder->has_children = launch_reap(&recorder->launch, !recorder->options.is_embedded);
    if (recorder->launch.has_ended && !recorder->command_end)
        recorder->command_end = clock_now();
}

static void read_signals(struct recorder *recorder)
{
    struct signalfd_siginfo signal;
    while (read(recorder->signals, &signal, sizeof signal) == sizeof signal) {
        if (signal.ssi_signo == SIGCHLD)
            reap(recorder);
        else if (signal.ssi_signo != SIGUSR1)
            handle_stop_signal(recorder, &signal);
        else if (recorder->session.writer)
            flight_request_snapshot(recorder->flight);
    }
}

static void wait_for_work(struct recorder *recorder, uint64_t pause)
{
    struct pollfd watched[] = {
        {recorder->signals, POLLIN},
        {recorder->output.fd, 0},
        {recorder->session.wakers, POLLIN},
    };
    bool is_embedded = recorder->options.is_embedded;
    struct timespec timeout = timespec_from(is_embedded ? MIN(pause, QUIET_PAUSE) : pause);
    ppoll(watched, COUNT_OF(watched), &timeout, NULL);
    if (watched[0].revents)
        read_signals(recorder);
    if (is_embedded && !recorder->launch.has_ended)
        reap(recorder);
    if (watched[1].revents & (POLLERR | POLLHUP))
        session_fail(&recorder->session, error_system(EPIPE, "cannot write the trace"));
}

static bool may_rest(const struct recorder *recorder, uint64_t events)
{
    const struct kernel *kernel = recorder->session.kernel;
    return recorder->options.is_live && recorder->pause == PAUSE_MOST &&
           events < QUIET_EVENTS_MAX && kernel && kernel->readers[0].size >= QUIET_RING_SIZE_LEAST;
}

/* Wakes often enough to find the fullest queue about a tenth full. */
static uint64_t choose_pause(struct recorder *recorder, unsigned pressure)
{
    if (pressure >= 12)
        recorder->pause = MAX(recorder->pause * 8 / pressure, PAUSE_LEAST);
    else if (pressure < 6)
        recorder->pause = MIN(recorder->pause * 3 / 2, PAUSE_MOST);
    return pressure >= 40 ? 0 : recorder->pause;
}

/*
 * Where no CPU is idle, a thread that shares ours waits out the whole of each round. A millisecond
 * of that empties the queues of a busy service, so a busy recording has more rounds, and shorter.
 */
static uint64_t pause_for_short_rounds(struct recorder *recorder, uint64_t now, uint64_t events)
{
    uint64_t period = now - recorder->round_began;
    recorder->round_began = now;
    if (!events || recorder->session.spread.slices)
        return TIME_NEVER;
    return MAX(period / events * SHORT_ROUND_EVENTS, SHORT_ROUND_PAUSE_LEAST);
}

/*
 * Finds the processes whose exit was not reported, for want of the kernel or of room in a ring.
 * They are ended only when the events up to now have been delivered, since the report may be among
 * them.
 */
static void survey_processes(struct recorder *recorder, uint64_t now)
{
    struct session *session = &recorder->session;
    struct task_table *tasks = &session->tasks;
    task_table_forget_exited(tasks, session->latest - MIN(session->latest, SECOND));
    recorder->next_survey =
        now + (session_follows_processes(session) ? SURVEY_PERIOD : SURVEY_PERIOD / 10);
    /* A pid may also have exited between being named and being marked. */
    if (session->kernel && !session->has_gaps && session->settings->target != TARGET_PIDS)
        return;
    MAP_FOR_EACH (entry, &tasks->threads) {
        const struct known_task *known = entry->value;
        if (!known->exit_time && session_is_traced(session, known->task.pid))
            task_table_begin_process(tasks, known->task.pid);
    }
    MAP_FOR_EACH (entry, &tasks->processes)
        if (!process_is_alive((int32_t)entry->key) &&
            !ARRAY_PUSH(&recorder->vanished, (int32_t)entry->key))
            break;
    recorder->vanished_time = clock_now();
}

static void end_vanished_processes(struct recorder *recorder)
{
    struct session *session = &recorder->session;
    if (!recorder->vanished.count || session->latest < recorder->vanished_time)
        return;
    size_t before = session->tasks.processes.count;
    while (recorder->vanished.count) {
        int32_t pid = recorder->vanished.items[--recorder->vanished.count];
        if (!task_table_end_process(&session->tasks, pid))
            continue;
        struct task task = *session_task(session, pid, pid);
        session_announce(session, &(struct process_change){PROCESS_EXITED, session->latest, &task});
    }
    if (session->tasks.processes.count != before)
        task_table_reread(&session->tasks, session->latest);
}

static unsigned drain(struct recorder *recorder, uint64_t now, uint64_t horizon)
{
    struct session *session = &recorder->session;
    SESSION_CALL_SOURCES(session, poll, now);
    unsigned pressure = spread_drain(session, now, horizon);
    end_vanished_processes(recorder);
    return pressure;
}

static void count_skipped_programs(struct session *session)
{
    uint64_t skipped = session->kernel ? kernel_take_skipped(session->kernel) : 0;
    if (!skipped)
        return;
    session->has_gaps = true; /* an exit may be among them, and the recording would never end */
    session_emit_lost(session, session->latest, CPU_UNKNOWN, NULL, LOSS_UNPLACED, skipped,
                      "skipped by the kernel, perhaps for untraced threads");
    SESSION_CALL_SOURCES(session, records_lost, session->latest, clock_now());
}

static void update_progress(struct recorder *recorder, uint64_t now)
{
    const struct session *session = &recorder->session;
    recorder->progress =
        (struct recorder_progress){now - recorder->start, session->events, session->lost,
                                   writer_size(session->writer), session->uncounted_losses};
}

static uint64_t flush_period(const struct recorder *recorder)
{
    if (!recorder->options.is_live)
        return FLUSH_PERIOD;
    bool is_quiet = recorder->session.task_events == recorder->task_events_flushed;
    return is_quiet ? QUIET_FLUSH_PERIOD : LIVE_FLUSH_PERIOD;
}

static void flush(struct recorder *recorder, uint64_t now)
{
    struct session *session = &recorder->session;
    /* That takes a system call for each program, so a live recording asks no more often. */
    if (now >= recorder->next_skip_count) {
        count_skipped_programs(session);
        recorder->next_skip_count = now + FLUSH_PERIOD;
    }
    if (now >= recorder->next_write) {
        spread_flush(session);
        if (session->settings->light && !recorder->options.is_live)
            recorder->next_write = now + (recorder->next_write ? LIGHT_WRITE_PERIOD : SECOND);
    }
    recorder->flushed_at = now;
    recorder->task_events_flushed = session->task_events;
    update_progress(recorder, now);
    if (session->listener.progress)
        session->listener.progress(session->listener.context, &recorder->progress);
}

static bool targets_have_ended(struct recorder *recorder, uint64_t now)
{
    struct session *session = &recorder->session;
    if (session->settings->target == TARGET_PIDS)
        return !session->tasks.processes.count;
    /* Its last fork is known once the events up to its end have been delivered. */
    if (!recorder->command_end || session->latest < recorder->command_end)
        return false;
    if (session_follows_processes(session) ? !session->tasks.processes.count
                                           : !recorder->has_children)
        return true;
    if (now > recorder->command_end + SECOND && !recorder->told_of_descendants) {
        recorder->told_of_descendants = true;
        session_warn(session,
                     "'%s' has ended, but processes that it started still run\n"
                     "recording them until they end; press Ctrl-C to stop sooner",
                     session->settings->command[0]);
    }
    return false;
}

static void record_until_the_end(struct recorder *recorder)
{
    struct session *session = &recorder->session;
    unsigned pressure = 0;
    while (!session->failure) {
        uint64_t now = clock_now(), events_before = session->events;
        uint64_t lag = session->lag / LAG_PRESSURE * (LAG_PRESSURE - MIN(pressure, LAG_PRESSURE));
        pressure = drain(recorder, now, now - MIN(now, WRITE_ALLOWANCE + lag));
        if (now >= recorder->flushed_at + flush_period(recorder))
            flush(recorder, now);
        if (session->kernel && now > recorder->start + BRIEF_RECORDING)
            kernel_map_ahead(session->kernel);
        if (recorder->flight)
            flight_poll(recorder->flight, now);
        if (now >= recorder->next_survey && !recorder->vanished.count)
            survey_processes(recorder, now);
        struct error *error =
            writer_check(session->writer) ?: memory_plan_check(&recorder->memory, now);
        if (error)
            session_fail(session, error);
        if (now >= recorder->deadline || recorder->must_stop || targets_have_ended(recorder, now))
            return;
        uint64_t events = session->events - events_before;
        uint64_t longest = pause_for_short_rounds(recorder, now, events);
        uint64_t pause = choose_pause(recorder, pressure);
        pause = MIN(pause, longest);
        if (may_rest(recorder, events))
            pause = QUIET_PAUSE;
        if (session->latest < recorder->command_end)
            pause = MIN(pause, WRITE_ALLOWANCE);
        wait_for_work(recorder, MIN(pause, recorder->deadline - now));
    }
}

/* Delivers everything up to this moment. */
static void catch_up(struct recorder *recorder)
{
    uint64_t horizon = clock_now();
    usleep(WRITE_ALLOWANCE / MICROSECOND);
    drain(recorder, clock_now(), horizon);
}

static struct error *finish(struct recorder *recorder)
{
    struct session *session = &recorder->session;
    SESSION_CALL_SOURCES(session, stopping);
    catch_up(recorder);
    spread_end(session);
    /* Detaching takes several grace periods. To stop reading ends all programs at one instant. */
    count_skipped_programs(session);
    for (size_t i = 0; session->kernel && i < session->kernel->reader_count; i++)
        merge_remove(&session->merge, &session->kernel->readers[i].stream);
    SESSION_CALL_SOURCES(session, stop);
    catch_up(recorder);
    if (recorder->flight)
        flight_stop_dropping(recorder->flight);
    SESSION_CALL_SOURCES(session, finish, session->latest);
    /* A reader may keep the rest waiting for any time, which must cost the targets nothing. */
    if (recorder->options.is_live && session->kernel) {
        writer_flush(session->writer, session->latest);
        kernel_detach(session->kernel);
    }
    struct error *error = recorder->flight ? flight_finish(recorder->flight, session->latest)
                                           : writer_finish(session->writer, session->latest);
    if (error)
        session_fail(session, error);
    if (stop_has_cut_work())
        session_warn(session, "to stop promptly, some of the last stacks were left without lines, "
                              "names or callers\n--debug-dir can add lines and names");
    update_progress(recorder, session->latest);
    return TAKE(session->failure);
}

struct error *recorder_run(struct recorder *recorder)
{
    record_until_the_end(recorder);
    struct error *error = finish(recorder);
    output_deinit(&recorder->output);
    session_deinit(&recorder->session);
    /* The command may run on for long, and need the room. */
    malloc_trim(0);
    return error;
}

void recorder_stop(struct recorder *recorder)
{
    recorder->must_stop = true;
}

const char *recorder_last_file(const struct recorder *recorder, uint64_t *size)
{
    *size = recorder->progress.bytes;
    return recorder->flight ? flight_last_file(recorder->flight, size) : recorder->options.path;
}

struct recorder_progress recorder_progress(const struct recorder *recorder)
{
    return recorder->progress;
}

size_t recorder_process_count(const struct recorder *recorder)
{
    return recorder->targets.pids.count;
}

struct command_state recorder_wait_for_command(struct recorder *recorder, uint64_t patience)
{
    const struct launch *launch = &recorder->launch;
    recorder->deadline = patience == TIME_NEVER ? TIME_NEVER : clock_now() + patience;
    while (launch->pid && !launch->has_ended) {
        uint64_t now = clock_now();
        wait_for_work(recorder, MIN(recorder->deadline - MIN(now, recorder->deadline), SECOND));
        if (now >= recorder->deadline)
            break;
    }
    return (struct command_state){launch->pid, launch->pid && !launch->has_ended, launch->status,
                                  recorder->stop_signal};
}

bool recorder_has_started(const struct recorder *recorder)
{
    return recorder->next_survey != 0;
}
