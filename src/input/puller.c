#include "input/puller.h"

#include <poll.h>

#include "input/fiber.h"

static struct error *pause_with(struct puller *puller, enum pull_result result)
{
    if (!puller->is_abandoned) {
        puller->result = result;
        fiber_pause(puller->fiber);
    }
    return puller->is_abandoned ? input_stop_error() : NULL;
}

struct error *puller_give_event(void *context, const struct event *event)
{
    struct puller *puller = context;
    puller->event = event;
    return pause_with(puller, PULL_EVENT);
}

struct error *puller_give_gap(void *context)
{
    return pause_with(context, PULL_GAP);
}

static struct error *pause_until_readable(void *context, int fd)
{
    struct puller *puller = context;
    puller->blocked_on = fd;
    while (!input_is_stopped(puller->input) && poll(&(struct pollfd){fd, POLLIN}, 1, 0) <= 0)
        TRY(pause_with(puller, PULL_BLOCKED));
    return NULL;
}

static void run(void *context)
{
    struct puller *puller = context;
    for (;;) {
        puller->is_running = true;
        puller->error = input_run(puller->input);
        puller->is_running = false;
        puller->result = PULL_END;
        fiber_pause(puller->fiber);
    }
}

struct error *puller_init(struct puller *puller, struct input *input)
{
    *puller = (struct puller){.input = input};
    input_set_waiter(input, (struct input_waiter){puller, pause_until_readable});
    return fiber_create(run, puller, &puller->fiber);
}

void puller_abandon(struct puller *puller)
{
    puller->is_abandoned = true;
    if (puller->is_running)
        fiber_resume(puller->fiber);
    error_destroy(TAKE(puller->error));
    puller->is_abandoned = false;
    puller->result = PULL_EVENT;
}

void puller_deinit(struct puller *puller)
{
    puller_abandon(puller);
    fiber_destroy_scoped(&puller->fiber);
    *puller = (struct puller){0};
}

enum pull_result puller_next(struct puller *puller)
{
    if (puller->result != PULL_END)
        fiber_resume(puller->fiber);
    return puller->result;
}
