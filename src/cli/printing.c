#include "cli/printing.h"

#include <errno.h>
#include <fcntl.h>
#include <getopt.h>

#include "base/io.h"
#include "libweft/plugin.h"
#include "model/losses.h"
#include "output/events/lines.h"
#include "replay/chooser.h"

enum {
    FLUSH_SIZE = 60 << 10, /* stays in the cache, and fits a pipe */
};

const struct cli_option printing_options[] = {
    {OPTION_JSON, "json", NULL, "one JSON object a line"},
    {OPTION_PLUGIN, "plugin", "SO", "give the events to a plugin instead of printing them"},
    {OPTION_PLUGIN_ARG, "plugin-arg", "TEXT", "an argument for the plugin; may be repeated"},
    {0},
};

bool printing_has_option(int id)
{
    return id >= OPTION_JSON && id <= OPTION_PLUGIN_ARG;
}

struct error *printing_take_option(struct print_options *options, int id)
{
    if (id == OPTION_JSON)
        options->json = true;
    else if (id == OPTION_PLUGIN)
        options->plugin_path = optarg;
    else if (!ARRAY_PUSH(&options->plugin_arguments, optarg))
        return error_no_memory();
    return NULL;
}

struct error *printing_prepare(struct print_options *options)
{
    if (options->plugin_arguments.count && !options->plugin_path)
        return error_usage("--plugin-arg is given, but no plugin\nname one with --plugin");
    CLEANUP(filter_destroy_scoped) struct filter *filter = NULL;
    if (options->where)
        TRY(filter_create(options->where, &filter));
    return options->plugin_path ? plugin_load(options->plugin_path, &options->plugin) : NULL;
}

void printing_deinit(struct print_options *options)
{
    plugin_destroy_scoped(&options->plugin);
    free(options->plugin_arguments.items);
}

struct printer {
    struct reading reading;
    struct event_chooser chooser;
    struct lines lines;
    struct buffer out;
    int fd;
    struct losses hidden_losses;
};

static void printer_deinit(struct printer *printer)
{
    chooser_deinit(&printer->chooser);
    reading_deinit(&printer->reading);
    lines_deinit(&printer->lines);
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
    lines_add(&printer->lines, &printer->out, event, chooser_wants(&printer->chooser, event));
    return UNLIKELY(printer->out.size >= FLUSH_SIZE) ? flush(printer) : NULL;
}

static struct error *count_hidden_loss(void *context, const struct event *event)
{
    struct printer *printer = context;
    if (!filter_matches(printer->reading.filter, event))
        losses_add(&printer->hidden_losses, loss_of(event));
    return NULL;
}

static struct error *choose_losses(void *printer, const struct event_type *type,
                                   struct receiver *receiver)
{
    if (type_is_loss(type))
        *receiver = (struct receiver){count_hidden_loss, printer};
    return NULL;
}

static struct error *print_all_held(void *context)
{
    struct printer *printer = context;
    lines_release(&printer->lines, &printer->out);
    return flush(printer);
}

static struct error *print_gap(void *context)
{
    struct printer *printer = context;
    chooser_add_damage(&printer->chooser);
    lines_gap(&printer->lines, &printer->out);
    return NULL;
}

static struct error *run_printer(struct printer *printer, bool json)
{
    struct input *input = printer->reading.input;
    if (!lines_init(&printer->lines, json, input_summary(input)->start,
                    cli_use_colour(printer->fd)))
        return error_no_memory();
    TRY(input_add_hooks(input, &(struct hooks){.context = printer,
                                               .event = print_event,
                                               .idle = print_all_held,
                                               .gap = print_gap,
                                               .end = print_all_held}));
    struct error *error = reading_run(&printer->reading);
    if (printer->out.size) /* the input failed, and that is the error to tell of */
        error_destroy(flush(printer));
    return error;
}

static struct error *run_plugin(struct reading *reading, const struct print_options *options)
{
    AUTO_FCLOSE FILE *file = NULL;
    if (options->fd != STDOUT_FILENO &&
        !(file = fdopen(fcntl(options->fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), "w")))
        return error_system(errno, "cannot write the events");
    struct plugin_options given = {
        .arguments = options->plugin_arguments.items,
        .argument_count = options->plugin_arguments.count,
        .filter = reading->filter,
        .display = file ? file : stdout,
        .is_json = options->json,
        .has_colour = cli_use_colour(options->fd),
    };
    struct error *error = plugin_start(options->plugin, reading->input, &given);
    return plugin_finish(options->plugin, error ? error : reading_run(reading));
}

struct error *print_input(struct input *input, const struct print_options *options)
{
    CLEANUP(printer_deinit) struct printer printer = {.fd = options->fd};
    TRY(reading_init(&printer.reading, input, options->where, options->debug_dir));
    printer.chooser.filter = printer.reading.filter;
    if (options->where)
        TRY(input_add_hooks(input, &(struct hooks){.context = &printer, .choose = choose_losses}));
    struct error *error = options->plugin ? run_plugin(&printer.reading, options)
                                          : run_printer(&printer, options->json);
    if (losses_any(printer.hidden_losses))
        cli_message("%s events were lost in the recording, and some of them may have matched",
                    format_losses(printer.hidden_losses, "").text);
    return error;
}
