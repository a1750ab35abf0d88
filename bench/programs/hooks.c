/*
 * hooks count|pull TRACE: counts the events with a hook, or by pulling them.
 * hooks delay SOURCES COMMAND...: records, and gives the median and the longest time that an event
 * took to reach the hook, in nanoseconds, and how many came out of order.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <weft/weft.h>

enum {
    DELAYS_MAX = 1 << 20
};

static uint64_t delays[DELAYS_MAX], count, latest, disorders;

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
    if (count < DELAYS_MAX)
        delays[count++] = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec - time;
    disorders += time < latest;
    latest = time;
    return 0;
}

static int compare(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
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
    qsort(delays, count, sizeof *delays, compare);
    printf("%" PRIu64 " %" PRIu64 " %" PRIu64 "\n", delays[count / 2], delays[count - 1],
           disorders);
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
