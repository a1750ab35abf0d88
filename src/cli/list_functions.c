#include <getopt.h>

#include "base/units.h"
#include "cli/cli.h"
#include "cli/list_binary.h"
#include "probe/listing.h"

extern const struct command list_functions_command;

const struct cli_option binary_options[] = {
    {'p', "pid", "PID", "look for BINARY among the files that this process has mapped"},
    {OPTION_LONG_ONLY, "vmlinux", "FILE", "the kernel's debug file, for the BINARY 'kernel'"},
    {0},
};

struct error *read_binary_options(const struct command *command, int argc, char **argv,
                                  int32_t *pid, struct binary_search *search)
{
    *search = (struct binary_search){pid};
    for (int id; (id = cli_next_option(command, argc, argv)) != OPTION_END;) {
        uint64_t number;
        if (id == 'p') {
            TRY(parse_count(optarg, 1, INT32_MAX, &number));
            *pid = (int32_t)number;
            search->pid_count = 1;
        } else {
            search->vmlinux = optarg;
        }
    }
    return NULL;
}

static struct error *list(int argc, char **argv)
{
    int32_t pid;
    struct binary_search search;
    TRY(read_binary_options(&list_functions_command, argc, argv, &pid, &search));
    if (argc - optind < 1 || argc - optind > 2)
        return error_usage(
            "give a binary, and perhaps a glob\nas in: weft list functions libc 'str*'");
    AUTO_BUFFER struct buffer text = {0};
    TRY(list_functions(argv[optind], argc - optind == 2 ? argv[optind + 1] : "*", &search, &text));
    return cli_write(text.data, text.size);
}

static int run(int argc, char **argv)
{
    return cli_finish(list(argc, argv));
}

const struct command list_functions_command = {
    .name = "list functions",
    .summary = "list the functions of a binary that --probe can name",
    .usage = "[OPTIONS] BINARY [GLOB]",
    .description = "Lists a binary's functions, with where each is defined and how often it was\n"
                   "inlined. BINARY is a path, a program on PATH, or a library such as libc.",
    .options = {binary_options},
    .examples = "weft list functions ./shop\n"
                "weft list functions libc 'pthread_mutex_*'\n",
    .run = run,
};
