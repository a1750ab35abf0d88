/* The public functions that move through an input: running, pulling, polling, seeking, stopping. */
#include <errno.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "libweft/inputs.h"

static struct error *check_free(const struct weft_input *input, const char *action)
{
    if (input->is_plugin)
        return error_usage("a plugin cannot %s its input: the command does that", action);
    return input->is_busy ? error_usage("a hook cannot %s its own input", action) : NULL;
}

static int watch(const struct weft_input *input, int fd)
{
    return epoll_ctl(input->poller, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN});
}

/* The descriptor is readable unless the input is blocked, and then its pipe decides. */
static struct error *update_descriptor(struct weft_input *input)
{
    if (input->poller < 0)
        return NULL;
    bool is_ready = input->has_ended || input->puller.result != PULL_BLOCKED;
    eventfd_t count;
    if (is_ready && !input->is_ready)
        eventfd_write(input->ready, 1);
    else if (!is_ready && input->is_ready)
        eventfd_read(input->ready, &count);
    input->is_ready = is_ready;
    if (is_ready || input->polled == input->puller.blocked_on)
        return NULL;
    epoll_ctl(input->poller, EPOLL_CTL_DEL, input->polled, NULL);
    input->polled = input->puller.blocked_on;
    return watch(input, input->polled) != 0 ? error_system(errno, "cannot poll the input") : NULL;
}

static struct error *create_descriptor(struct weft_input *input)
{
    input->poller = epoll_create1(EPOLL_CLOEXEC);
    input->ready = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (watch(input, input->ready) == 0 && watch(input, input_stop_signal(input->input)) == 0)
        return update_descriptor(input);
    int code = errno == EBADF ? EMFILE : errno;
    close_scoped(&input->poller);
    close_scoped(&input->ready);
    input->poller = input->ready = -1;
    return error_system(code, "cannot create a descriptor to poll");
}

struct weft_error *weft_input_descriptor(struct weft_input *input, int *fd)
{
    struct error *error = input->poller < 0 ? create_descriptor(input) : NULL;
    *fd = input->poller;
    return error_to_handle(error);
}

/* False if the time is up. */
static bool await_pipe(const struct weft_input *input, uint64_t deadline)
{
    struct pollfd watched[] = {{input->puller.blocked_on, POLLIN},
                               {input_stop_signal(input->input), POLLIN}};
    uint64_t now = clock_now();
    struct timespec left = timespec_from(deadline - now);
    return now < deadline &&
           ppoll(watched, COUNT_OF(watched), deadline == TIME_NEVER ? NULL : &left, NULL) != 0;
}

/* An error ends the input. */
static struct error *pull(struct weft_input *input, int milliseconds)
{
    struct puller *puller = &input->puller;
    if (UNLIKELY(!puller->fiber)) {
        TRY(puller_init(puller, input->input));
        api_choose_path(input);
    }
    TRY(api_begin(input));
    for (uint64_t deadline = 0; puller_next(puller) == PULL_BLOCKED;) {
        if (!deadline)
            deadline =
                milliseconds < 0 ? TIME_NEVER : clock_now() + (uint64_t)milliseconds * MILLISECOND;
        if (!await_pipe(input, deadline))
            break;
    }
    return TAKE(puller->error);
}

static struct error *next(struct weft_input *input, int milliseconds,
                          const struct weft_event **event)
{
    *event = NULL;
    TRY(check_free(input, "pull from"));
    if (input->has_ended)
        return NULL;
    input->is_busy = true;
    struct error *error = pull(input, milliseconds);
    if (error || input->puller.result == PULL_END)
        error = api_finish(input, error);
    else if (input->puller.result == PULL_EVENT)
        *event = event_to_handle(input->puller.event);
    input->is_busy = false;
    AUTO_ERROR struct error *unpolled = update_descriptor(input);
    return error ? error : TAKE(unpolled);
}

struct weft_error *weft_input_next(struct weft_input *input, int milliseconds,
                                   const struct weft_event **event)
{
    return error_to_handle(next(input, milliseconds, event));
}

bool weft_input_has_ended(const struct weft_input *input)
{
    return input->has_ended;
}

static struct error *run(struct weft_input *input)
{
    TRY(check_free(input, "run"));
    if (input->has_ended)
        return error_usage("this input has ended; seek, or open the trace again");
    for (const struct weft_event *event; input->puller.fiber && !input->has_ended;)
        TRY(next(input, -1, &event));
    if (input->has_ended)
        return NULL;
    input->is_busy = true;
    struct error *error = api_begin(input);
    error = api_finish(input, error ? error : input_run(input->input));
    input->is_busy = false;
    return error;
}

struct weft_error *weft_input_run(struct weft_input *input)
{
    return error_to_handle(run(input));
}

static struct error *rewind_input(struct weft_input *input)
{
    puller_abandon(&input->puller);
    struct error *error = display_flush(&input->display);
    display_reset(&input->display);
    fields_forget_types(input);
    input->epoch = clock_now();
    TRY(error);
    TRY(api_filter_renew(input));
    TRY(input_rewind(input->input));
    input->has_ended = false;
    input->is_filter_checked = true; /* the types that remain are only some of them */
    if (input->is_stopped)           /* from another thread, while this one was rewinding */
        input_stop(input->input);
    return update_descriptor(input);
}

static struct error *seek(struct weft_input *input, uint64_t time)
{
    TRY(check_free(input, "seek in"));
    if (input->is_stopped)
        return error_usage("this input was stopped; open the trace again");
    bool has_moved = input->is_attached || input->has_ended;
    if (has_moved && !input_summary(input->input)->can_rewind) {
        if (time < input->passed || input->has_ended)
            return error_usage("cannot go back in %s, which is a stream\n"
                               "save it to a file, and read that",
                               input_name(input->input));
        input->skip_until = time;
    } else {
        struct error *error = has_moved ? rewind_input(input) : NULL;
        if (error) {
            weft_input_stop(input);
            return api_finish(input, error);
        }
        input_set_range(input->input, time, input->to);
    }
    api_choose_path(input);
    return NULL;
}

struct weft_error *weft_input_seek(struct weft_input *input, uint64_t time)
{
    return error_to_handle(seek(input, time));
}

void weft_input_stop(struct weft_input *input)
{
    if (input->recording) {
        recording_stop(input->recording);
        return;
    }
    input->is_stopped = true;
    input_stop(input->input);
}
