#include <signal.h>
#include <string.h>

#include "cli/cli.h"

// clang-format off
#define COMMANDS(X) \
    X(record) X(trace) X(top) X(print) X(info) X(report) X(profile) X(flame) X(why) X(view) \
    X(diff) X(sql) X(export) X(mark) X(doctor) X(list_syscalls) X(list_tracepoints) \
    X(list_counters) X(list_events) X(list_functions) X(list_variables)
// clang-format on

#define DECLARE(name) extern const struct command name##_command;
#define ADDRESS(name) &name##_command,

COMMANDS(DECLARE)
static const struct command *const commands[] = {COMMANDS(ADDRESS)};

/* Lists the commands whose names start with `prefix`. */
static void print_overview(FILE *out, const char *prefix)
{
    fprintf(out, "Usage: weft COMMAND [OPTIONS]\n\n"
                 "Records what a program and the kernel under it did, and explains it.\n\n"
                 "Commands:\n");
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (strncmp(commands[i]->name, prefix, strlen(prefix)) == 0)
            fprintf(out, "  %-17s %s\n", commands[i]->name, commands[i]->summary);
    fprintf(out, "\nExamples:\n"
                 "  weft trace -- ls\n"
                 "  weft record -- ./server && weft report\n"
                 "  weft record --help\n");
}

/* How many words of the arguments spell the command's name: 0 if they do not. */
static int match(const struct command *command, int argc, char **argv)
{
    size_t length = strcspn(command->name, " ");
    if (strlen(argv[0]) != length || strncmp(argv[0], command->name, length) != 0)
        return 0;
    if (!command->name[length])
        return 1;
    return argc > 1 && strcmp(argv[1], command->name + length + 1) == 0 ? 2 : 0;
}

static bool asks_for_help(const char *word)
{
    return !strcmp(word, "help") || !strcmp(word, "--help") || !strcmp(word, "-h");
}

/* A handler, unlike SIG_IGN, is not inherited by a launched command. */
static void do_nothing(int number)
{
    (void)number;
}

static void turn_into_errors(int number)
{
    if (signal(number, do_nothing) == SIG_IGN)
        signal(number, SIG_IGN);
}

int main(int argc, char **argv)
{
    turn_into_errors(SIGPIPE);
    turn_into_errors(SIGXFSZ);
    if (argc < 2) {
        print_overview(stderr, "");
        return ERROR_USAGE;
    }
    if (!strcmp(argv[1], "--version") || !strcmp(argv[1], "-V")) {
        printf("weft %s\n", WEFT_VERSION);
        return cli_finish(NULL);
    }
    bool help = asks_for_help(argv[1]);
    argc -= 1 + help;
    argv += 1 + help;
    for (size_t i = 0; argc && i < COUNT_OF(commands); i++) {
        int words = match(commands[i], argc, argv);
        if (words && !help)
            return commands[i]->run(argc - words + 1, argv + words - 1);
        if (words) {
            cli_print_help(commands[i]);
            return cli_finish(NULL);
        }
    }
    bool is_list = argc && strcmp(argv[0], "list") == 0;
    if (!argc || (is_list && (help || (argc > 1 && asks_for_help(argv[1]))))) {
        print_overview(stdout, is_list ? "list " : "");
        return cli_finish(NULL);
    }
    if (is_list && argc == 1)
        return cli_finish(error_usage("list what?\nsee: weft list --help"));
    if (is_list)
        return cli_finish(error_usage("cannot list '%s'\nsee: weft list --help", argv[1]));
    return cli_finish(error_usage("unknown command '%s'\nsee: weft --help", argv[0]));
}
