#include "cli/cli.h"

#include <errno.h>
#include <getopt.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <string.h>

#include "base/io.h"

enum {
    OPTIONS_MAX = 80,
    HELP_COLUMN = 28,
};

#define ERASE_LINE "\r\033[K"

static atomic_bool has_status;

static const struct cli_option help_option = {'h', "help", NULL, "show this help"};

static size_t gather_options(const struct command *command, const struct cli_option **options)
{
    size_t count = 0;
    for (size_t table = 0; table < COUNT_OF(command->options); table++)
        for (const struct cli_option *option = command->options[table]; option && option->id;)
            options[count++] = option++;
    options[count++] = &help_option;
    return count;
}

static void print_indented(const char *text, int first_indent, int indent)
{
    for (int width = first_indent; *text; width = indent) {
        int length = (int)strcspn(text, "\n");
        printf("%*s%.*s\n", length ? width : 0, "", length, text);
        text += length + (text[length] == '\n');
    }
}

void cli_print_help(const struct command *command)
{
    printf("Usage: weft %s %s\n\n", command->name, command->usage);
    print_indented(command->description, 0, 0);
    printf("\nOptions:\n");
    const struct cli_option *options[OPTIONS_MAX];
    size_t count = gather_options(command, options);
    for (size_t i = 0; i < count; i++) {
        const struct cli_option *option = options[i];
        int width =
            option->id < OPTION_LONG_ONLY ? printf("  -%c, ", option->id) : printf("      ");
        width += printf("--%s", option->name);
        if (option->argument)
            width += printf(" %s", option->argument);
        print_indented(option->help, MAX(HELP_COLUMN - width, 2), HELP_COLUMN);
    }
    printf("\nExamples:\n");
    print_indented(command->examples, 2, 2);
}

static bool is_number(const char *word)
{
    return *word && !word[strspn(word, "0123456789")];
}

int cli_next_option(const struct command *command, int argc, char **argv)
{
    /* The option whose list of ids may go on in the next word, as after: -p $(pidof a b) */
    static int listing;
    if (listing && optind < argc && is_number(argv[optind])) {
        optarg = argv[optind++];
        return listing;
    }
    const struct cli_option *options[OPTIONS_MAX];
    size_t count = gather_options(command, options);
    struct option long_options[OPTIONS_MAX + 1] = {0};
    char letters[2 * OPTIONS_MAX + 3] = "+:";
    size_t length = 2;
    for (size_t i = 0; i < count; i++) {
        const struct cli_option *option = options[i];
        long_options[i] = (struct option){option->name, option->argument != NULL, NULL, option->id};
        if (option->id < OPTION_LONG_ONLY) {
            letters[length++] = (char)option->id;
            if (option->argument)
                letters[length++] = ':';
        }
    }
    opterr = 0;
    int id = getopt_long(argc, argv, letters + !command->runs_command, long_options, NULL);
    if (id == help_option.id) {
        cli_print_help(command);
        exit(0);
    }
    listing = 0;
    for (size_t i = 0; i < count; i++)
        if (options[i]->id == id && options[i]->argument && !strcmp(options[i]->argument, "PIDS"))
            listing = id;
    if (id != '?' && id != ':')
        return id;
    char letter[] = {'-', (char)optopt, 0};
    bool is_long = !optopt || strncmp(argv[optind - 1], "--", 2) == 0;
    cli_message(id == ':' ? "option '%s' needs a value\nsee: weft %s --help"
                          : "unknown option '%s'\nsee: weft %s --help",
                is_long ? argv[optind - 1] : letter, command->name);
    exit(ERROR_USAGE);
}

static bool is_capable_terminal(int fd)
{
    const char *terminal = getenv("TERM");
    return isatty(fd) && !(terminal && strcmp(terminal, "dumb") == 0);
}

void cli_status(const char *format, ...)
{
    if (!is_capable_terminal(STDERR_FILENO) || tcgetpgrp(STDERR_FILENO) != getpgrp())
        return;
    char text[72];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, ERASE_LINE "weft: %s\r", text);
    has_status = true;
}

void cli_clear_status(void)
{
    if (atomic_exchange(&has_status, false))
        fputs(ERASE_LINE, stderr);
}

void cli_message(const char *format, ...)
{
    AUTO_FREE char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) < 0)
        text = NULL;
    va_end(arguments);

    AUTO_BUFFER struct buffer line = {0};
    buffer_append_text(&line, "weft: ");
    for (const uint8_t *next = (const uint8_t *)(text ? text : format); *next; next++) {
        bool is_c1_control = next[0] == 0xc2 && next[1] >= 0x80 && next[1] < 0xa0;
        if (*next == '\n')
            buffer_append_text(&line, "\n      ");
        else if (is_c1_control)
            buffer_printf(&line, "\\u%04x", *++next);
        else if (*next < ' ' || *next == 0x7f)
            buffer_printf(&line, "\\x%02x", *next);
        else
            buffer_append(&line, next, 1);
    }
    buffer_append_text(&line, "\n");
    cli_clear_status();
    write_all(STDERR_FILENO, line.data, line.size);
}

int cli_finish(struct error *error)
{
    AUTO_ERROR struct error *owned = error;
    if (!owned && (fflush(stdout) != 0 || ferror(stdout)))
        owned = error_system(errno, "cannot write to standard output");
    if (!owned || owned->system_code == EPIPE)
        return 0;
    fflush(stdout);
    cli_message("%s", owned->message);
    return owned->kind;
}

struct error *cli_write(const void *data, size_t size)
{
    cli_clear_status();
    int code = write_all(STDOUT_FILENO, data, size);
    return code ? error_system(code, "cannot write to standard output") : NULL;
}

bool cli_use_colour(int fd)
{
    const char *refusal = getenv("NO_COLOR");
    return is_capable_terminal(fd) && !(refusal && *refusal);
}
