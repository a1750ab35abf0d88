/* The plugin in the manual of release 0.2.0. This file never changes. */
#include <weft/weft.h>

static unsigned long count;

static int note(const struct weft_event *event, void *state)
{
    count++;
    return 0;
}

static void finish(void *state)
{
    printf("%lu events\n", count);
}

const struct weft_hooks weft_plugin = {.size = sizeof weft_plugin, .event = note, .finish = finish};
