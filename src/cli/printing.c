#include "cli/printing.h"

#include "api/plugin.h"
#include "base/io.h"
#include "base/units.h"
#include "cli/reading.h"
#include "formats/fields.h"
#include "formats/json.h"
#include "formats/text.h"

enum {
    FLUSH_SIZE = 60 << 10, /* stays in the cache, and fits a pipe */
};

struct printer {
    struct reading reading;
    struct json_lines *json; /* one of these two */
    struct text_lines *text;
    struct buffer out;
    int fd;
    uint64_t hidden_losses;
};

static void printer_deinit(struct printer *printer)
{
    reading_deinit(&printer->reading);
    json_lines_destroy_scoped(&printer->json);
    text_lines_destroy_scoped(&printer->text);
    buffer_deinit(&printer->out);
}

static struct error *flush(struct printer *printer)
{
    if (printer->out.failed)
        return error_no_memory();
    int code = write_all(printer->fd, printer->out.data, printer->out.size);
    printer->out.size = 0;
    return code ? error_system(code, "cannot write the events") : NULL;
}

static struct error *print_event(void *context, const struct event *event)
{
    struct printer *printer = context;
    bool wanted = reading_wants(&printer->reading, event);
    if (printer->text)
        text_lines_add(printer->text, &printer->out, event, wanted);
    else if (wanted)
        json_lines_add(printer->json, &printer->out, event);
    return UNLIKELY(printer->out.size >= FLUSH_SIZE) ? flush(printer) : NULL;
}

static struct error *count_hidden_loss(void *context, const struct event *event)
{
    struct printer *printer = context;
    if (!reading_wants(&printer->reading, event))
        printer->hidden_losses += event_integer(event, "count", 0);
    return NULL;
}

static struct error *print_all_held(void *context)
{
    struct printer *printer = context;
    if (printer->text)
        text_lines_release(printer->text, &printer->out);
    return flush(printer);
}

static struct error *print_gap(void *context)
{
    struct printer *printer = context;
    if (printer->text)
        text_lines_gap(printer->text, &printer->out);
    return NULL;
}

static struct error *add_printer(struct printer *printer, struct input *input, bool json)
{
    if (json)
        printer->json = json_lines_create();
    else
        printer->text = text_lines_create(input_summary(input)->start, cli_use_colour(printer->fd));
    if (!printer->json && !printer->text)
        return error_no_memory();
    return input_add_hooks(input, &(struct hooks){.context = printer,
                                                  .event = print_event,
                                                  .idle = print_all_held,
                                                  .gap = print_gap,
                                                  .end = print_all_held});
}

static struct error *add_plugin(struct input *input, const char *path, struct filter *filter)
{
    input_set_filter(input, filter);
    struct error *error = plugin_load(input, path);
    input_set_filter(input, NULL);
    return error;
}

struct error *print_input(struct input *input, const struct print_options *options)
{
    CLEANUP(printer_deinit) struct printer printer = {.fd = options->fd};
    TRY(reading_init(&printer.reading, input, options->where, options->debug_dir));
    TRY(options->plugin ? add_plugin(input, options->plugin, printer.reading.filter)
                        : add_printer(&printer, input, options->json));
    if (options->where)
        TRY(input_add_hooks(input, &(struct hooks){EVENT_LOST, &printer, count_hidden_loss}));
    struct error *error = reading_run(&printer.reading);
    if (printer.out.size) /* the input failed, and that is the error to tell of */
        error_destroy(flush(&printer));
    if (printer.hidden_losses)
        cli_message("%s events were lost in the recording, and some of them may have matched",
                    format_count(printer.hidden_losses).text);
    return error;
}
