#include "input/live.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>

#define PIPE_SIZE (1 << 20)

static void *run_recorder(void *recorder)
{
    return recorder_run(recorder);
}

/* The thread takes no signals, so they reach those that expect them. */
static int start_thread(struct live *live)
{
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    int code = pthread_create(&live->thread, NULL, run_recorder, live->recorder);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return code;
}

struct error *live_start(struct live *live, struct recorder_options options, struct input **input)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return error_system(errno, "cannot create a pipe");
    AUTO_CLOSE int reading_end = ends[0];
    fcntl(reading_end, F_SETPIPE_SZ, PIPE_SIZE);
    options.path = NULL;
    options.fd = ends[1];
    options.is_live = true;
    live->recorder = recorder_create(&options);
    if (!live->recorder) {
        close(ends[1]);
        return error_no_memory();
    }
    TRY(recorder_start(live->recorder));
    int code = start_thread(live);
    if (code)
        return error_system(code, "cannot start a thread");
    live->is_running = true;
    return input_open_fd(take_fd(&reading_end), "the recording", input);
}

struct error *live_finish(struct live *live, struct error *reading_error)
{
    if (!live->is_running)
        return reading_error;
    void *result;
    pthread_join(live->thread, &result);
    live->is_running = false;
    AUTO_ERROR struct error *recording = result;
    AUTO_ERROR struct error *reading = reading_error;
    /* Each side's failure closes the pipe on the other; report the cause and not the effect. */
    return recording && recording->system_code != EPIPE ? TAKE(recording) : TAKE(reading);
}

void live_deinit(struct live *live)
{
    error_destroy(live_finish(live, NULL));
    recorder_destroy_scoped(&live->recorder);
    *live = (struct live){0};
}
