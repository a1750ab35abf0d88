/*
 * A plugin that shows only the system calls that fail, and counts them. Its argument is a limit.
 *
 *     cc -shared -fPIC -o failures.so failures.c $(pkg-config --cflags weft)
 *     weft trace --plugin failures.so --plugin-arg 10 -- ls /missing
 */
#include <stdlib.h>
#include <weft/weft.h>

struct failures {
    struct weft_input *input;
    struct weft_field *ret;
    unsigned long count, limit;
};

static int init(struct weft_input *input, void **state)
{
    const char *argument = weft_plugin_argument(input, 0);
    char *end = NULL;
    unsigned long limit = argument ? strtoul(argument, &end, 10) : 0;
    if (argument && (*end || !limit))
        return weft_input_fail(input, "its argument is a limit, such as 10, not '%s'", argument);
    struct failures *failures = *state = malloc(sizeof *failures);
    if (!failures)
        return weft_input_fail(input, "out of memory");
    *failures = (struct failures){input, weft_input_field(input, "ret"), 0, limit};
    return 0;
}

static int event(const struct weft_event *event, void *state)
{
    struct failures *failures = state;
    int64_t ret;
    if (!weft_value_signed(weft_event_value(event, failures->ret), &ret) || ret >= 0)
        return 0;
    if (weft_input_display(failures->input, event) != 0)
        return -1;
    return ++failures->count == failures->limit;
}

static void finish(void *state)
{
    printf("%lu calls failed\n", ((struct failures *)state)->count);
    free(state);
}

const struct weft_hooks weft_plugin = {
    .size = sizeof weft_plugin,
    .init = init,
    .event = event,
    .finish = finish,
    .pattern = "syscall_*",
};
