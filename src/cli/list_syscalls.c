#include <getopt.h>

#include "base/buffer.h"
#include "cli/cli.h"
#include "record/sources/syscalls/selection.h"

extern const struct command list_syscalls_command;

static int compare_names(const void *left, const void *right)
{
    return strcmp(((const struct call_entry *)left)->row->name,
                  ((const struct call_entry *)right)->row->name);
}

static void add_line(struct buffer *out, const struct call_row *row)
{
    AUTO_BUFFER struct buffer groups = {0};
    for (unsigned bit = 0; bit < GROUP_COUNT; bit++)
        if (row->groups >> bit & 1)
            buffer_printf(&groups, "%s%%%s", groups.size ? "," : "", call_group_name(bit));
    buffer_printf(out, "%-23s %3d  %-22s (", row->name, call_number(row),
                  groups.size ? buffer_text(&groups) : "-");
    for (size_t i = 0; i < call_parameter_count(row); i++)
        buffer_printf(out, "%s%s", i ? ", " : "", row->parameters[i].name);
    buffer_append_text(out, ")\n");
}

static struct error *list_syscalls(const struct text_list *lists)
{
    struct call_table table;
    struct call_selection selection;
    call_table_init(&table);
    TRY(call_selection_parse(&table, lists, &selection));
    size_t count = 0;
    for (size_t number = 0; number < COUNT_OF(table.calls); number++)
        if (table.calls[number].row && selection.has[number])
            table.calls[count++] = table.calls[number];
    qsort(table.calls, count, sizeof *table.calls, compare_names);

    AUTO_BUFFER struct buffer out = {0};
    for (size_t i = 0; i < count; i++)
        add_line(&out, table.calls[i].row);
    return out.failed ? error_no_memory() : cli_write(out.data, out.size);
}

static int run(int argc, char **argv)
{
    while (cli_next_option(&list_syscalls_command, argc, argv) != OPTION_END)
        continue;
    struct text_list lists = {(const char **)argv + optind, (size_t)(argc - optind)};
    return cli_finish(list_syscalls(&lists));
}

const struct command list_syscalls_command = {
    .name = "list syscalls",
    .summary = "list the system calls that -s can select",
    .usage = "[SYSCALLS...]",
    .description = "Lists this architecture's system calls: name, number, groups and parameters.\n"
                   "With SYSCALLS, lists those that `-s SYSCALLS` selects.",
    .examples = "weft list syscalls\n"
                "# The calls that take a path, but for the stat family\n"
                "weft list syscalls '%file,!/stat'\n",
    .run = run,
};
