#include <getopt.h>

#include "base/escape.h"
#include "cli/cli.h"
#include "record/sources/counters/catalog.h"

extern const struct command list_counters_command;

static const char *const scope_names[] = {
    [SCOPE_SYSTEM] = "system",
    [SCOPE_CPU] = "cpu",
    [SCOPE_PROCESS] = "process",
    [SCOPE_TARGET] = "target",
};

static const char *const kind_names[] = {
    [COUNTER_ABSOLUTE] = "absolute",
    [COUNTER_DELTA] = "delta",
    [COUNTER_EVENTS] = "events",
};

static void write_counter(struct buffer *out, const struct counter *counter, int width)
{
    escape_terminal_text(out, counter->name);
    buffer_printf(out, "%*s  ", width - (int)strlen(counter->name), "");
    if (counter->missing)
        buffer_append_text(out, "missing: ");
    else
        buffer_printf(out, "%-7s  %-7s  %-8s  %-11s  ", counter->is_default ? "yes" : "no",
                      scope_names[counter->scope], kind_names[counter->kind],
                      counter->unit ? counter->unit : "-");
    escape_terminal_text(out, counter->missing ? counter->missing : counter->description);
    buffer_append_text(out, "\n");
}

static struct error *list(const struct text_list *lists)
{
    CLEANUP(catalog_destroy_scoped) struct counter_catalog *catalog = NULL;
    TRY(catalog_create((struct counter_circumstances){.has_kernel = geteuid() == 0}, &catalog));
    TRY(catalog_choose(catalog, lists));
    int width = (int)strlen("NAME");
    for (size_t i = 0; i < catalog->counters.count; i++)
        if (catalog->counters.items[i]->chosen)
            width = MAX(width, (int)strlen(catalog->counters.items[i]->name));
    AUTO_BUFFER struct buffer out = {0};
    buffer_printf(&out, "%-*s  DEFAULT  PER      KIND      UNIT         MEANING\n", width, "NAME");
    for (size_t i = 0; i < catalog->counters.count; i++)
        if (catalog->counters.items[i]->chosen)
            write_counter(&out, catalog->counters.items[i], width);
    return out.failed ? error_no_memory() : cli_write(out.data, out.size);
}

static int run(int argc, char **argv)
{
    while (cli_next_option(&list_counters_command, argc, argv) != OPTION_END)
        continue;
    const char *all = "all";
    struct text_list lists = {(const char **)argv + optind, (size_t)(argc - optind)};
    return cli_finish(list(lists.count ? &lists : &(struct text_list){&all, 1}));
}

const struct command list_counters_command = {
    .name = "list counters",
    .summary = "list the counters that this machine has, and those that it lacks",
    .usage = "[LIST]",
    .description =
        "Lists the counters that --counters LIST would choose, or all of them.\n"
        "\n"
        "A LIST is separated by commas. It holds names, globs, the groups cpu, process, memory,\n"
        "disk, net, hwmon, hardware and software, 'default' and 'all', and raw hardware events\n"
        "such as r01c2. A ! before one leaves it out. Last may come file:PATH[:PATTERN] for a\n"
        "number in any file, or file-delta:PATH[:PATTERN] if that number is a running total.",
    .examples = "weft list counters\n"
                "weft list counters 'cpu,net.*.sent_bytes'\n"
                "# Record some, every millisecond.\n"
                "weft record --counters cycles,process.resident --interval 1ms -- ./server\n"
                "weft record --counters 'default,file-delta:/proc/vmstat:^pgfault' -- ./server",
    .run = run,
};
