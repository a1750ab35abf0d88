/* What the commands share: their description, option parsing and messages. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

struct cli_option {
    int id;               /* its short letter, or from OPTION_LONG_ONLY up */
    const char *name;     /* its long name */
    const char *argument; /* the argument's name in the help, or NULL for none */
    const char *help;
};

enum {
    OPTION_END = -1,
    OPTION_LONG_ONLY = 256,
};

struct command {
    const char *name;    /* one word, or two as in "list syscalls" */
    const char *summary; /* one line */
    const char *usage;   /* what follows the name */
    const char *description;
    const struct cli_option *options[6]; /* tables that each end with a zeroed entry */
    const char *examples;                /* lines; those that start with # are comments */
    bool runs_command;                   /* options end at the first operand */
    /* argv[0] is the last word of the name. Returns the exit status. */
    int (*run)(int argc, char **argv);
};

/*
 * Returns the next option's id, with its argument in `optarg`, or OPTION_END with `optind` at the
 * first operand. Prints the help and exits for --help, and exits with 2 for an unknown option.
 * An option whose argument is called PIDS is returned again for each number that follows it.
 */
int cli_next_option(const struct command *command, int argc, char **argv);

/* "weft: MESSAGE" on standard error, with control characters made harmless. */
void cli_message(const char *format, ...) PRINTF_LIKE(1);

/*
 * Draws a line of progress, if standard error is a terminal that has this job in the foreground.
 * The next message, cli_write or cli_clear_status erases it.
 */
void cli_status(const char *format, ...) PRINTF_LIKE(1);
void cli_clear_status(void);

/* Prints and destroys the error, and returns its exit status: 0 for NULL and for a closed pipe. */
int cli_finish(struct error *error);

/* Writes it all to standard output. SIGPIPE is ignored, so a closed pipe is an error here. */
struct error *cli_write(const void *data, size_t size);

/* Whether to use colour on the descriptor: a terminal, and neither NO_COLOR nor TERM=dumb. */
bool cli_use_colour(int fd);

void cli_print_help(const struct command *command);
