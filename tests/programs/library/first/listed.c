/* A plugin for release 0.1 that lists its hooks by position. This file never changes. */
#include <stdio.h>
#include <weft/weft.h>

static unsigned all, reads, untouched;

static struct weft_error *count(void *context, const struct weft_event *event)
{
    *(context ? (unsigned *)context : &all) += event != NULL;
    return NULL;
}

static struct weft_error *show(void *context)
{
    printf("%u\n", *(context ? (unsigned *)context : &all));
    return NULL;
}

struct weft_error *weft_plugin_init(struct weft_input *input)
{
    const struct weft_hooks sets[] = {
        {sizeof *sets, NULL, NULL, count, NULL, NULL, show},
        {sizeof *sets, "syscall_exit_read", &reads, count, NULL, NULL, show},
        {sizeof *sets, NULL, &untouched, NULL, NULL, NULL, show},
    };
    struct weft_error *error = NULL;
    for (size_t i = 0; !error && i < sizeof sets / sizeof *sets; i++)
        error = weft_input_add_hooks(input, &sets[i]);
    return error;
}
