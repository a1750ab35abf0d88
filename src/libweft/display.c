/* The default display. It writes through stdio, so that its lines and a hook's stay in order. */
#include <errno.h>

#include "libweft/inputs.h"

static struct error *cannot_write(void)
{
    return error_system(errno, "cannot write the events");
}

static struct error *write_out(struct event_display *display)
{
    size_t size = display->out.size;
    display->out.size = 0;
    if (display->out.failed)
        return error_no_memory();
    return size && fwrite(display->out.data, size, 1, display->stream) != 1 ? cannot_write() : NULL;
}

static struct error *show(struct weft_input *input, const struct event *event)
{
    struct event_display *display = &input->display;
    if (!display->is_active) {
        if (!lines_init(&display->lines, display->is_json, weft_input_start(input),
                        display->has_colour))
            return error_no_memory();
        display->stream = display->stream ? display->stream : stdout;
        display->is_active = true;
        api_choose_path(input);
    }
    display->has_shown = true;
    lines_add(&display->lines, &display->out, event, true);
    return write_out(display);
}

int weft_input_display(struct weft_input *input, const struct weft_event *event)
{
    struct error *error = show(input, event_from_handle(event));
    if (!error)
        return 0;
    error_destroy(input->failure);
    input->failure = error;
    return -1;
}

struct weft_error *weft_input_set_display(struct weft_input *input, FILE *stream,
                                          enum weft_display form)
{
    if (input->display.is_active)
        return error_to_handle(error_usage("the display must be set before it is first used"));
    if (!stream || (form != WEFT_DISPLAY_TEXT && form != WEFT_DISPLAY_JSON))
        return error_to_handle(error_usage("a display needs a stream, and a form that exists"));
    input->display = (struct event_display){stream, form == WEFT_DISPLAY_JSON, .is_default = true};
    return NULL;
}

/* For an event that is not shown, but may be half of a call that is. */
struct error *display_observe(struct weft_input *input, const struct event *event)
{
    struct event_display *display = &input->display;
    if (!display->is_active)
        return NULL;
    lines_add(&display->lines, &display->out, event, false);
    return write_out(display);
}

struct error *display_gap(struct event_display *display)
{
    lines_gap(&display->lines, &display->out);
    return write_out(display);
}

struct error *display_flush(struct event_display *display)
{
    lines_release(&display->lines, &display->out);
    TRY(write_out(display));
    return display->stream && fflush(display->stream) != 0 ? cannot_write() : NULL;
}

void display_reset(struct event_display *display)
{
    lines_deinit(&display->lines);
    buffer_deinit(&display->out);
    display->out = (struct buffer){0};
    display->is_active = false;
}
