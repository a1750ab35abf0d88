/*
 * A plugin with only the four members that never change, and declared here so as to prove it. It
 * says what it is given, and its first argument is what `event` returns.
 */
#include <stdio.h>
#include <stdlib.h>

struct weft_input;
struct weft_event;

struct weft_hooks {
    size_t size;
    int (*init)(struct weft_input *input, void **state);
    int (*event)(const struct weft_event *event, void *state);
    void (*finish)(void *state);
};

const char *weft_event_name(const struct weft_event *event);
const char *weft_plugin_argument(const struct weft_input *input, size_t index);

#ifndef SIZE
#define SIZE sizeof(struct weft_hooks)
#endif

static int init(struct weft_input *input, void **state)
{
    static int result;
    for (size_t i = 0; weft_plugin_argument(input, i); i++)
        printf("argument %s\n", weft_plugin_argument(input, i));
    if (weft_plugin_argument(input, 0))
        result = (int)strtol(weft_plugin_argument(input, 0), NULL, 10);
    *state = &result;
    return 0;
}

static int event(const struct weft_event *event, void *state)
{
    puts(weft_event_name(event));
    return *(int *)state;
}

static void finish(void *state)
{
    (void)state;
    puts("finish");
}

#ifdef SHOWS_NOTHING
#define event NULL
#endif

const struct weft_hooks weft_plugin = {SIZE, init, event, finish};
