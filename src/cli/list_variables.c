#include <getopt.h>

#include "cli/list_binary.h"
#include "probe/listing.h"

extern const struct command list_variables_command;

static struct error *list(int argc, char **argv)
{
    int32_t pid;
    struct binary_search search;
    TRY(read_binary_options(&list_variables_command, argc, argv, &pid, &search));
    if (argc - optind != 1)
        return error_usage("give one place\nas in: weft list variables ./shop:checkout");
    CLEANUP(arena_deinit) struct arena arena = {0};
    struct probe_spec spec;
    TRY(probe_spec_parse(argv[optind], &arena, &spec));
    AUTO_BUFFER struct buffer text = {0};
    TRY(list_variables(&spec, &search, &text));
    return cli_write(text.data, text.size);
}

static int run(int argc, char **argv)
{
    return cli_finish(list(argc, argv));
}

const struct command list_variables_command = {
    .name = "list variables",
    .summary = "list the variables that a probe can read at a place",
    .usage = "[OPTIONS] BINARY:PLACE",
    .description =
        "Lists the arguments and locals at each copy of a function or a line, with their\n"
        "types. For one that cannot be read there, gives the lines at which it can.",
    .options = {binary_options},
    .examples = "weft list variables ./shop:checkout\n"
                "weft list variables ./shop:cart.c:42\n"
                "weft list variables libc:fopen%return\n",
    .run = run,
};
