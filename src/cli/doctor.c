/* Tries each source on a process of its own, by making a short recording and reading it back. */
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <limits.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/utsname.h>
#include <weft/trace.h>
#include <weft/weft.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/io.h"
#include "cli/cli.h"
#include "input/input.h"
#include "record/ptrace/rootless.h"
#include "record/recorder.h"

extern const struct command doctor_command;

/* The operand with which weft is the process to be recorded. */
#define AS_SUBJECT "as-subject"
#define SUBJECT_CPU_TIME (40 * MILLISECOND)
#define SUBJECT_SLEEP (10 * MILLISECOND)
#define NAME_WIDTH 15
#define VERDICT_WIDTH 7

struct trial {
    const char *name;
    const char *event; /* that the subject must give rise to */
    const char *source;
    const char *tracepoint;
    const char *binary; /* to probe; "" is weft itself */
    const char *function;
    bool needs_stack;
    const char *without_bpf; /* how it then differs */
    const char *needs;       /* where something will do in place of BPF */
};

static const struct trial trials[] = {
    {"syscalls", "syscall_exit_clock_nanosleep", "syscalls",
     .without_bpf = "through ptrace, which is slower", .needs = "needs BPF or ptrace"},
    {"sched", "sched_switch", "sched", .without_bpf = "switches only, with no wake-ups",
     .needs = "needs BPF or perf events"},
    {"samples", "sample", "samples", .needs_stack = true, .without_bpf = "user stacks only",
     .needs = "needs BPF, perf events or ptrace"},
    {"waits", "wait", "waits", .needs_stack = true},
    {"counters", "counter", "counters", .without_bpf = "those in /proc; see: weft list counters"},
    {"requests", "request", "requests", .without_bpf = "through ptrace, with no times of arrival",
     .needs = "needs BPF or ptrace"},
    {"app", "app:mark", "app"},
    {"-e", "sched:sched_process_exit", "none", .tracepoint = "sched:sched_process_exit"},
    {"--probe", "probe:*", "none", .binary = "", .function = "weft_error_destroy"},
    {"--probe kernel", "probe:*", "none", .binary = "kernel", .function = "hrtimer_nanosleep"},
};

struct outcome {
    const struct trial *trial;
    uint64_t count;
    bool used_timer;
    struct buffer warnings;
};

static void serve_one_request(void)
{
    static const char *const turns[] = {"GET / HTTP/1.1\r\n\r\n", "HTTP/1.1 204 OK\r\n\r\n"};
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0)
        return;
    for (size_t turn = 0; turn < 2 && send(ends[turn], turns[turn], strlen(turns[turn]), 0) > 0;
         turn++)
        recv(ends[!turn], (char[64]){0}, 64, 0);
}

static int be_subject(void)
{
    /* Through a pointer, so that the call is made whatever the optimiser knows. */
    void (*volatile probed)(struct weft_error *) = weft_error_destroy;
    probed(NULL);
    weft_trace_mark("doctor");
    serve_one_request();
    struct timespec sleep = timespec_from(SUBJECT_SLEEP);
    clock_nanosleep(CLOCK_MONOTONIC, 0, &sleep, NULL);
    for (uint64_t start = clock_read(CLOCK_THREAD_CPUTIME_ID);
         clock_read(CLOCK_THREAD_CPUTIME_ID) - start < SUBJECT_CPU_TIME;)
        for (volatile int i = 0; i < 100000; i++)
            ;
    return 0;
}

static void keep_warning(void *context, const char *message)
{
    struct outcome *outcome = context;
    buffer_printf(&outcome->warnings, "%s%s", outcome->warnings.size ? "\n" : "", message);
}

/* A weft whose file has capabilities shows its own events to root alone. -1 for any other. */
static int copy_without_privileges(void)
{
    if (!getauxval(AT_SECURE))
        return -1;
    AUTO_BUFFER struct buffer program = {0};
    AUTO_CLOSE int copy = memfd_create("weft", MFD_CLOEXEC);
    if (read_file(&program, "/proc/self/exe") != 0 ||
        write_all(copy, program.data, program.size) != 0)
        return -1;
    return take_fd(&copy);
}

static struct error *record_subject(struct outcome *outcome, const char *self, int fd)
{
    const struct trial *trial = outcome->trial;
    AUTO_BUFFER struct buffer probe = {0};
    if (trial->binary)
        buffer_printf(&probe, "%s:%s", *trial->binary ? trial->binary : self, trial->function);
    const char *source = trial->source, *tracepoint = trial->tracepoint;
    const char *spec = buffer_text(&probe);
    AUTO_CLOSE int copy = strcmp(source, "app") == 0 ? copy_without_privileges() : -1;
    char program[32] = "/proc/self/exe";
    if (copy >= 0)
        snprintf(program, sizeof program, "/proc/self/fd/%d", copy);
    char *command[] = {program, "doctor", AS_SUBJECT, NULL};
    struct settings settings = {
        .target = TARGET_COMMAND,
        .command = command,
        .only = {&source, 1},
        .tracepoints = {&tracepoint, tracepoint != NULL},
        .probes = {&spec, trial->binary != NULL},
    };
    CLEANUP(recorder_destroy_scoped)
    struct recorder *recorder =
        recorder_create(&(struct recorder_options){&settings,
                                                   {outcome, keep_warning},
                                                   .fd = fcntl(fd, F_DUPFD_CLOEXEC, 0),
                                                   .is_embedded = true});
    if (!recorder)
        return error_no_memory();
    TRY(recorder_start(recorder));
    struct error *error = recorder_run(recorder);
    recorder_wait_for_command(recorder, TIME_NEVER);
    return error;
}

static struct error *count_event(void *context, const struct event *event)
{
    struct outcome *outcome = context;
    outcome->count += !outcome->trial->needs_stack || (event->stack && event->stack->count);
    return NULL;
}

static struct error *attempt(struct outcome *outcome, const char *self)
{
    AUTO_CLOSE int fd = memfd_create("trial", MFD_CLOEXEC);
    if (fd < 0)
        return error_system(errno, "cannot create a file in memory");
    TRY(record_subject(outcome, self, fd));
    lseek(fd, 0, SEEK_SET);
    CLEANUP(input_destroy_scoped) struct input *input = NULL;
    TRY(input_open_fd(take_fd(&fd), "the trial", &input));
    const struct input_summary *summary = input_summary(input);
    const char *clock =
        attribute_find(summary->attributes, summary->attribute_count, "sample_event");
    outcome->used_timer = clock && strcmp(clock, "timer") == 0;
    TRY(input_add_hooks(input, &(struct hooks){outcome->trial->event, outcome, count_event}));
    TRY(input_run(input));
    if (outcome->count)
        return NULL;
    return error_failed("it started, but no '%s' event came%s%s", outcome->trial->event,
                        outcome->warnings.size ? "\n" : "", buffer_text(&outcome->warnings));
}

static struct error *show(const char *name, const char *verdict, const char *remarks)
{
    AUTO_BUFFER struct buffer out = {0};
    buffer_printf(&out, "  %-*s %-*s", NAME_WIDTH, name, *remarks ? VERDICT_WIDTH : 0, verdict);
    for (const char *end; *remarks; remarks = end + (*end != '\0')) {
        end = strchrnul(remarks, '\n');
        buffer_printf(&out, "%.*s", (int)(end - remarks), remarks);
        if (*end)
            buffer_printf(&out, "\n%*s", NAME_WIDTH + VERDICT_WIDTH + 3, "");
    }
    buffer_append_text(&out, "\n");
    return cli_write(out.data, out.size);
}

static struct error *show_means(const char *name, const struct error *refusal)
{
    return show(name, refusal ? "no" : "works", refusal ? refusal->message : "");
}

static struct error *try_and_show(const struct trial *trial, const char *self, bool has_bpf)
{
    struct outcome outcome = {trial};
    AUTO_ERROR struct error *error = attempt(&outcome, self);
    AUTO_BUFFER struct buffer warnings = outcome.warnings;
    if (error && !has_bpf && error->system_code == ENOTSUP)
        return show(trial->name, "no", trial->needs ?: "needs BPF");
    if (error)
        return show(trial->name, "no", error->message);
    if (has_bpf)
        return show(trial->name, "works", buffer_text(&warnings));
    return show(trial->name, "works",
                outcome.used_timer ? "user stacks only, by a timer and ptrace, which is slower"
                                   : trial->without_bpf ?: "");
}

static struct error *examine(void)
{
    char self[PATH_MAX] = {0};
    if (readlink("/proc/self/exe", self, sizeof self - 1) < 0)
        return error_hint(error_system(errno, "cannot read /proc/self/exe"),
                          "mount /proc with: mount -t proc proc /proc");
    struct utsname system = {0};
    uname(&system);
    AUTO_BUFFER struct buffer heading = {0};
    buffer_printf(&heading, "weft " WEFT_VERSION " on Linux %s (%s), as user %u\n\nWays to trace\n",
                  system.release, system.machine, geteuid());
    TRY(cli_write(heading.data, heading.size));
    AUTO_ERROR struct error *no_bpf = rootless_reason();
    TRY(show_means("BPF", no_bpf));
    if (no_bpf) {
        AUTO_ERROR struct error *no_ptrace = rootless_check(MEANS_PTRACE, &(struct targets){0});
        AUTO_ERROR struct error *no_perf = rootless_check(MEANS_PERF, &(struct targets){0});
        TRY(show_means("ptrace", no_ptrace));
        TRY(show_means("perf events", no_perf));
    }
    static const char sources[] = "\nSources\n";
    TRY(cli_write(sources, strlen(sources)));
    for (size_t i = 0; i < COUNT_OF(trials); i++)
        TRY(try_and_show(&trials[i], self, !no_bpf));
    return NULL;
}

static int run(int argc, char **argv)
{
    while (cli_next_option(&doctor_command, argc, argv) != OPTION_END)
        ;
    if (optind == argc)
        return cli_finish(examine());
    if (strcmp(argv[optind], AS_SUBJECT) == 0)
        return be_subject();
    return cli_finish(error_usage("doctor takes no arguments, and was given '%s'", argv[optind]));
}

const struct command doctor_command = {
    .name = "doctor",
    .summary = "try each source here, and say how to get those that do not work",
    .usage = "",
    .description =
        "Makes a short recording of a process of its own with each source. Says what\n"
        "works, why the rest does not, and the command that would fix it. It changes no\n"
        "setting itself.",
    .examples = "# what can I record as myself?\n"
                "weft doctor\n"
                "# and as root?\n"
                "sudo weft doctor",
    .run = run,
};
