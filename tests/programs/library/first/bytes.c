/* A program and a plugin written as the manual of release 0.1 taught. This file never changes. */
#include <inttypes.h>
#include <stdio.h>
#include <weft/weft.h>

static uint64_t total;

static struct weft_error *add(void *context, const struct weft_event *event)
{
    uint64_t bytes;
    if (weft_value_unsigned(weft_event_field(event, "ret"), &bytes))
        *(uint64_t *)context += bytes;
    return NULL;
}

static struct weft_error *finish(void *context)
{
    printf("%" PRIu64 " bytes\n", *(uint64_t *)context);
    return NULL;
}

struct weft_error *weft_plugin_init(struct weft_input *input)
{
    struct weft_hooks hooks = {.size = sizeof hooks,
                               .pattern = "syscall_exit_read",
                               .context = &total,
                               .event = add,
                               .end = finish};
    return weft_input_add_hooks(input, &hooks);
}

int main(int argc, char **argv)
{
    struct weft_input *input;
    struct weft_error *error = weft_input_open(argc > 1 ? argv[1] : "-", &input);
    if (!error)
        error = weft_plugin_init(input);
    if (!error)
        error = weft_input_run(input);
    weft_input_close(input);
    int status = error ? (int)weft_error_get_kind(error) : 0;
    weft_error_destroy(error);
    return status;
}
