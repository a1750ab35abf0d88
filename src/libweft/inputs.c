/* The public functions that open inputs, select their events and tell of them. */
#include "libweft/inputs.h"

#include <errno.h>
#include <fcntl.h>

#include "base/clock.h"

struct weft_input *api_input_create(void)
{
    struct weft_input *input = calloc(1, sizeof *input);
    if (!input)
        return NULL;
    input->to = TIME_NEVER;
    input->epoch = clock_now();
    input->poller = input->ready = input->polled = -1;
    return input;
}

void api_input_destroy(struct weft_input *input)
{
    puller_deinit(&input->puller);
    error_destroy(api_finish(input, NULL));
    if (!input->is_plugin)
        input_destroy(input->input);
    if (input->recording)
        recording_destroy(input->recording);
    display_reset(&input->display);
    fields_destroy(input);
    chooser_deinit(&input->command_chooser);
    chooser_deinit(&input->chooser);
    filter_destroy(input->chooser.filter);
    free(input->expression);
    close_scoped(&input->poller);
    close_scoped(&input->ready);
    error_destroy(input->failure);
    warnings_deinit(&input->warnings);
    arena_deinit(&input->arena);
    free(input);
}

void api_input_warn(void *context, const char *message)
{
    warnings_add(&((struct weft_input *)context)->warnings, message);
}

const char *weft_input_warning(struct weft_input *input, size_t index)
{
    return warnings_get(&input->warnings, index);
}

/* Takes what an attempt to open has given. */
static struct weft_error *wrap(struct error *error, struct input *opened,
                               struct weft_input **result)
{
    *result = error ? NULL : api_input_create();
    if (!*result) {
        input_destroy(opened);
        return error_to_handle(error ? error : error_no_memory());
    }
    (*result)->input = opened;
    input_set_listener(opened, (struct input_listener){*result, api_input_warn});
    return NULL;
}

struct weft_error *weft_input_open(const char *path, struct weft_input **input)
{
    struct input *opened = NULL;
    struct error *error = input_open(path, &opened);
    return wrap(error, opened, input);
}

struct weft_error *weft_input_open_fd(int fd, struct weft_input **input)
{
    char name[32];
    snprintf(name, sizeof name, "descriptor %d", fd);
    struct input *opened = NULL;
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    struct error *error =
        copy < 0 ? error_system(errno, "cannot read %s", name) : input_open_fd(copy, name, &opened);
    return wrap(error, opened, input);
}

static struct error *open_by_index(void *paths, size_t index, struct input **input)
{
    return input_open(((const char *const *)paths)[index], input);
}

struct weft_error *weft_input_open_merged(const char *const *paths, size_t count,
                                          struct weft_input **input)
{
    struct input *opened = NULL;
    struct error *error = input_open_merged(open_by_index, (void *)paths, count, &opened);
    return wrap(error, opened, input);
}

void weft_input_close(struct weft_input *input)
{
    if (input && !input->is_plugin)
        api_input_destroy(input);
}

void weft_input_set_range(struct weft_input *input, uint64_t from, uint64_t to)
{
    input->to = to;
    input_set_range(input->input, from, to);
}

static struct error *set_filter(struct weft_input *input, const char *expression)
{
    CLEANUP(filter_destroy_scoped) struct filter *filter = NULL;
    AUTO_FREE char *copy = expression ? strdup(expression) : NULL;
    const struct event_type *const *types = NULL;
    size_t count = 0;
    if (expression && !copy)
        return error_no_memory();
    if (expression)
        TRY(filter_create(expression, &filter));
    if (expression && !input->is_attached)
        TRY(input_list_types(input->input, &types, &count));
    if (count)
        TRY(replay_check_filter(filter, types, count));
    chooser_deinit(&input->chooser);
    filter_destroy(input->chooser.filter);
    free(input->expression);
    input->chooser.filter = TAKE(filter);
    input->expression = TAKE(copy);
    input->is_filter_checked = count > 0;
    api_choose_path(input);
    return NULL;
}

struct weft_error *weft_input_set_filter(struct weft_input *input, const char *expression)
{
    return error_to_handle(set_filter(input, expression));
}

/* A filter remembers types by their addresses, which a rewind ends. */
struct error *api_filter_renew(struct weft_input *input)
{
    chooser_deinit(&input->chooser);
    filter_destroy(TAKE(input->chooser.filter));
    return input->expression ? filter_create(input->expression, &input->chooser.filter) : NULL;
}

/* For a filter that was set when the types could not be listed. */
struct error *api_filter_check_late(struct weft_input *input)
{
    if (!input->chooser.filter || input->is_filter_checked || input_is_stopped(input->input))
        return NULL;
    size_t count;
    const struct event_type *const *types = input_types_seen(input->input, &count);
    return count ? replay_check_filter(input->chooser.filter, types, count) : NULL;
}

bool api_filter_matches(struct weft_input *input, const struct event *event)
{
    bool suits_command = chooser_wants(&input->command_chooser, event); /* each must see it */
    return chooser_wants(&input->chooser, event) && suits_command && event->ts >= input->skip_until;
}

uint64_t weft_input_start(const struct weft_input *input)
{
    return input_summary(input->input)->start;
}

const char *weft_input_attribute(const struct weft_input *input, const char *key)
{
    const struct input_summary *summary = input_summary(input->input);
    return attribute_find(summary->attributes, summary->attribute_count, key);
}

const char *weft_plugin_argument(const struct weft_input *input, size_t index)
{
    return index < input->argument_count ? input->arguments[index] : NULL;
}
