/* recording SCENARIO ARGUMENT...: uses libweft on live recordings. */
#include <dirent.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

static struct weft_input *record(char **command, const char *only)
{
    struct weft_record_options options = {sizeof options, (const char *const *)command,
                                          .only = only};
    struct weft_input *input;
    OK(weft_input_record(&options, &input));
    return input;
}

struct keeper {
    struct weft_input *input;
    struct weft_writer *writer;
};

static int keep(const struct weft_event *event, void *state)
{
    const struct keeper *keeper = state;
    OK(weft_writer_copy(keeper->writer, keeper->input, event));
    return weft_input_display(keeper->input, event);
}

/* TRACE COMMAND...: records every source, into JSON lines and into a file. */
static void tee(char **arguments)
{
    struct keeper keeper = {record(arguments + 1, NULL)};
    OK(weft_writer_open(arguments[0], keeper.input, &keeper.writer));
    OK(weft_input_set_display(keeper.input, stdout, WEFT_DISPLAY_JSON));
    struct weft_hooks hooks = {sizeof hooks, .event = keep, .context = &keeper};
    OK(weft_input_set_hooks(keeper.input, &hooks));
    OK(weft_input_run(keeper.input));
    OK(weft_writer_close(keeper.writer));
    fprintf(stderr, "status %d\n", weft_input_wait(keeper.input, -1, NULL));
    weft_input_close(keeper.input);
}

struct process_state {
    sigset_t mask;
    void (*handlers[NSIG])(int);
    struct rlimit descriptors;
    long is_subreaper; /* wide, so that there is no padding */
};

static void take_state(struct process_state *state)
{
    memset(state, 0, sizeof *state);
    pthread_sigmask(SIG_BLOCK, NULL, &state->mask);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action = {0};
        sigaction(number, NULL, &action);
        state->handlers[number] = action.sa_handler;
    }
    getrlimit(RLIMIT_NOFILE, &state->descriptors);
    prctl(PR_GET_CHILD_SUBREAPER, &state->is_subreaper);
}

static int count_entries(const char *path)
{
    int count = 0;
    DIR *folder = opendir(path);
    CHECK(folder);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static struct weft_input *to_stop;

static void stop_input(int number)
{
    (void)number;
    weft_input_stop(to_stop); // NOLINT(bugprone-signal-handler): it is documented as safe
}

/* The program's own signals, limits and children are its own, and a stop loses nothing. */
static void guest(char **arguments)
{
    (void)arguments;
    struct process_state before, during;
    take_state(&before);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){512, before.descriptors.rlim_max});
    signal(SIGINT, stop_input);
    pid_t own_child = fork();
    if (!own_child)
        _exit(42);
    take_state(&before);
    int descriptors = count_entries("/proc/self/fd");

    to_stop = record((char *[]){"sleep", "100", NULL}, NULL);
    take_state(&during);
    CHECK(memcmp(&before, &during, sizeof before) == 0);
    const struct weft_event *event;
    do
        OK(weft_input_next(to_stop, -1, &event));
    while (strcmp(weft_event_name(event), "syscall_entry_clock_nanosleep") != 0);
    CHECK(weft_input_wait(to_stop, 0, NULL) == -1);
    kill(getpid(), SIGINT);
    OK(weft_input_run(to_stop));

    int32_t pid;
    CHECK(weft_input_wait(to_stop, 0, &pid) == -1 && pid > 0);
    kill(pid, SIGKILL);
    CHECK(weft_input_wait(to_stop, -1, NULL) == 128 + SIGKILL);
    weft_input_close(to_stop);
    int status;
    CHECK(waitpid(own_child, &status, 0) == own_child && WEXITSTATUS(status) == 42);
    CHECK(count_entries("/proc/self/fd") == descriptors);
}

static int count_close(const struct weft_event *event, void *state)
{
    int64_t fd;
    *(long *)state += weft_value_signed(weft_event_field(event, "fd"), &fd) && fd >= 1000000;
    return 0;
}

static void *count_closes(void *command)
{
    long count = 0;
    struct weft_input *input = record(command, "syscalls");
    struct weft_hooks hooks = {sizeof hooks, .event = count_close, .context = &count,
                               .pattern = "syscall_entry_close"};
    OK(weft_input_set_hooks(input, &hooks));
    OK(weft_input_run(input));
    weft_input_close(input);
    return (void *)count;
}

/* CALLS: two recordings at once. */
static void threads(char **arguments)
{
    char *commands[2][4] = {{arguments[0], "300", "1"}, {arguments[0], "500", "2"}};
    pthread_t running[2];
    for (int i = 0; i < 2; i++)
        pthread_create(&running[i], NULL, count_closes, commands[i]);
    for (int i = 0; i < 2; i++) {
        void *count;
        pthread_join(running[i], &count);
        CHECK((long)count == (i ? 1000 : 300));
    }
}

static int enough(const struct weft_event *event, void *state)
{
    (void)event;
    (void)state;
    return 1;
}

/* CALLS: mistakes, and leaving a busy recording early, which must raise no SIGPIPE. */
static void early(char **arguments)
{
    struct weft_input *input;
    struct weft_record_options options = {sizeof options};
    FAILS(weft_input_record(&options, &input), "exactly one target");
    options.command = (const char *[]){"no-such-command", NULL};
    FAILS(weft_input_record(&options, &input), "no such command");
    options.command = (const char *[]){"true", NULL};
    options.only = "nonsense";
    FAILS(weft_input_record(&options, &input), "nonsense");
    CHECK(!input);

    signal(SIGPIPE, SIG_DFL);
    for (int uses_hook = 0; uses_hook < 2; uses_hook++) {
        input = record((char *[]){arguments[0], "100000", "1", NULL}, "syscalls");
        OK(weft_input_set_hooks(input,
                                &(struct weft_hooks){sizeof(struct weft_hooks), .event = enough}));
        if (uses_hook)
            OK(weft_input_run(input));
        weft_input_close(input);
    }
    for (int status; wait(&status) > 0;)
        CHECK(status == 0);
}

static volatile sig_atomic_t child_signals;

static void count_signal(int number)
{
    (void)number;
    child_signals++;
}

/* Only the command signals its end, and a status that the program took is not made up. */
static void children(char **arguments)
{
    (void)arguments;
    struct weft_record_options options = {sizeof options, (const char *[]){"false", NULL},
                                          .only = "none"};
    struct weft_input *input;
    signal(SIGCHLD, SIG_IGN);
    OK(weft_input_record(&options, &input));
    OK(weft_input_run(input));
    CHECK(weft_input_wait(input, -1, NULL) == -1);
    weft_input_close(input);

    signal(SIGCHLD, count_signal);
    options.events = (const char *[]){"task", "signal", "sched_process_*", NULL};
    OK(weft_input_record(&options, &input));
    OK(weft_input_run(input));
    CHECK(weft_input_wait(input, -1, NULL) == 1);
    weft_input_close(input);
    CHECK(child_signals == 1);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {{"tee", tee},           {"guest", guest},
                                                {"threads", threads},   {"early", early},
                                                {"children", children}, {0}};
    return argc < 2 || run_scenario(scenarios, argv);
}
