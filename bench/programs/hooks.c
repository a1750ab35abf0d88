/*
 * hooks count|pull TRACE: counts the events with a hook, or by pulling them.
 * hooks delay SOURCES COMMAND...: records, and gives the longest time that an event took to reach
 * the hook, in nanoseconds, in the first second and after it; and how many came out of order.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <weft/weft.h>

#define SECOND UINT64_C(1000000000)

static uint64_t longest[2], count, latest, disorders;

static void check(struct weft_error *error)
{
    if (error) {
        fprintf(stderr, "%s\n", weft_error_message(error));
        exit(1);
    }
}

static int count_event(const struct weft_event *event, void *state)
{
    (void)event;
    ++*(uint64_t *)state;
    return 0;
}

static int time_event(const struct weft_event *event, void *input)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    uint64_t time = weft_event_time(event);
    if (strcmp(weft_event_name(event), "lost") == 0)
        return weft_input_fail(input, "events were lost");
    uint64_t delay = (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec - time;
    uint64_t *kept = &longest[time > weft_input_start(input) + SECOND];
    *kept = delay > *kept ? delay : *kept;
    disorders += time < latest;
    latest = time;
    return 0;
}

static void measure_delay(const char *sources, char **command)
{
    struct weft_record_options options = {sizeof options, (const char *const *)command,
                                          .only = *sources ? sources : NULL};
    struct weft_input *input;
    check(weft_input_record(&options, &input));
    struct weft_hooks hooks = {sizeof hooks, .event = time_event, .context = input};
    check(weft_input_set_hooks(input, &hooks));
    check(weft_input_run(input));
    weft_input_close(input);
    printf("%" PRIu64 " %" PRIu64 " %" PRIu64 "\n", longest[0], longest[1], disorders);
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    if (strcmp(argv[1], "delay") == 0) {
        measure_delay(argv[2], argv + 3);
        return 0;
    }
    struct weft_input *input;
    check(weft_input_open(argv[2], &input));
    if (strcmp(argv[1], "count") == 0) {
        struct weft_hooks hooks = {sizeof hooks, .event = count_event, .context = &count};
        check(weft_input_set_hooks(input, &hooks));
        check(weft_input_run(input));
    }
    for (const struct weft_event *event; !weft_input_has_ended(input); count += event != NULL)
        check(weft_input_next(input, -1, &event));
    weft_input_close(input);
    printf("%" PRIu64 "\n", count);
    return 0;
}
