/* The public functions of errors and inputs. */
#include <stdarg.h>

#include "api/handles.h"

_Static_assert((int)WEFT_ERROR_FAILED == ERROR_FAILED && (int)WEFT_ERROR_USAGE == ERROR_USAGE &&
                   (int)WEFT_ERROR_DAMAGED == ERROR_DAMAGED,
               "public and internal kinds of error agree");

/* The size of struct weft_hooks in the first release. */
#define FIRST_HOOKS_SIZE (offsetof(struct weft_hooks, end) + sizeof(void *))

struct weft_error *weft_error_create(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text;
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0)
        return error_to_handle(error_no_memory());
    struct error *error = error_failed("%s", text);
    free(text);
    return error_to_handle(error);
}

enum weft_error_kind weft_error_get_kind(const struct weft_error *error)
{
    return (enum weft_error_kind)error_from_handle(error)->kind;
}

const char *weft_error_message(const struct weft_error *error)
{
    return error_from_handle(error)->message;
}

void weft_error_destroy(struct weft_error *error)
{
    error_destroy(error_from_handle(error));
}

struct weft_error *weft_input_open(const char *path, struct weft_input **input)
{
    struct input *opened = NULL;
    struct error *error = input_open(path, &opened);
    *input = input_to_handle(opened);
    return error_to_handle(error);
}

void weft_input_close(struct weft_input *input)
{
    input_destroy(input_from_handle(input));
}

static struct error *call_event(void *context, const struct event *event)
{
    const struct weft_hooks *hooks = context;
    return error_from_handle(hooks->event(hooks->context, event_to_handle(event)));
}

#define DEFINE_CALL(member)                                                                        \
    static struct error *call_##member(void *context)                                              \
    {                                                                                              \
        const struct weft_hooks *hooks = context;                                                  \
        return hooks->member ? error_from_handle(hooks->member(hooks->context)) : NULL;            \
    }

DEFINE_CALL(idle)
DEFINE_CALL(gap)
DEFINE_CALL(end)

static struct error *add_hooks(struct input *input, const struct weft_hooks *hooks)
{
    if (hooks->size < FIRST_HOOKS_SIZE)
        return error_usage("the hooks' size is %zu; set it to sizeof(struct weft_hooks)",
                           hooks->size);
    for (size_t i = sizeof *hooks; i < hooks->size; i++)
        if (((const char *)hooks)[i])
            return error_usage("the hooks use a member that libweft " WEFT_VERSION " lacks\n"
                               "use a newer release, or leave that member zero");
    struct weft_hooks *kept = input_allocate(input, sizeof *kept);
    if (!kept)
        return error_no_memory();
    memcpy(kept, hooks, MIN(hooks->size, sizeof *kept));
    return input_add_hooks(input, &(struct hooks){
                                      .pattern = kept->pattern,
                                      .context = kept,
                                      .event = kept->event ? call_event : NULL,
                                      .idle = call_idle,
                                      .gap = call_gap,
                                      .end = call_end,
                                  });
}

struct weft_error *weft_input_add_hooks(struct weft_input *input, const struct weft_hooks *hooks)
{
    return error_to_handle(add_hooks(input_from_handle(input), hooks));
}

void weft_input_set_range(struct weft_input *input, uint64_t from, uint64_t to)
{
    input_set_range(input_from_handle(input), from, to);
}

struct weft_error *weft_input_run(struct weft_input *input)
{
    return error_to_handle(input_run(input_from_handle(input)));
}

uint64_t weft_input_start(const struct weft_input *input)
{
    return input_summary(input_from_handle(input))->start;
}

const char *weft_input_attribute(const struct weft_input *input, const char *key)
{
    const struct input_summary *summary = input_summary(input_from_handle(input));
    return attribute_find(summary->attributes, summary->attribute_count, key);
}
