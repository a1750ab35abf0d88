#include <getopt.h>

#include "base/buffer.h"
#include "cli/cli.h"
#include "record/sources/syscalls/selection.h"

extern const struct command list_syscalls_command;

enum {
    OPTION_32_BIT = OPTION_LONG_ONLY,
};

struct listed_call {
    const struct call_entry *entry;
    size_t slot;
};

static int compare_names(const void *left, const void *right)
{
    return strcmp(((const struct listed_call *)left)->entry->named_by->name,
                  ((const struct listed_call *)right)->entry->named_by->name);
}

static void add_line(struct buffer *out, const struct listed_call *call)
{
    const struct call_row *row = call->entry->row;
    AUTO_BUFFER struct buffer groups = {0};
    for (unsigned bit = 0; bit < GROUP_COUNT; bit++)
        if (row->groups >> bit & 1)
            buffer_printf(&groups, "%s%%%s", groups.size ? "," : "", call_group_name(bit));
    buffer_printf(out, "%-23s ", call->entry->named_by->name);
    if (call->slot < SLOT_SOCKETCALL)
        buffer_printf(out, "%3zu", call->slot);
    else
        buffer_append_text(out, "  -");
    buffer_printf(out, "  %-22s (", groups.size ? buffer_text(&groups) : "-");
    for (size_t i = 0; i < call_parameter_count(row); i++)
        buffer_printf(out, "%s%s", i ? ", " : "", row->parameters[i].name);
    buffer_append_text(out, ")\n");
}

static bool is_listed(const struct listed_call *calls, size_t count, const struct call_entry *entry)
{
    for (size_t i = 0; i < count; i++)
        if (calls[i].entry->named_by == entry->named_by)
            return true;
    return false;
}

static struct error *list_syscalls(const struct text_list *lists, bool is_narrow)
{
    struct call_table table;
    struct call_selection selection;
    call_table_init(&table);
    TRY(call_selection_parse(&table, lists, &selection));
    struct listed_call calls[NARROW_SLOTS];
    size_t count = 0, first = is_narrow ? PLAN_FIRST_NARROW : 0;
    for (size_t slot = 0; slot < (is_narrow ? NARROW_SLOTS : PLAN_UNKNOWN); slot++) {
        const struct call_entry *entry = &table.calls[first + slot];
        if (entry->row && selection.has[first + slot] && !is_listed(calls, count, entry))
            calls[count++] = (struct listed_call){entry, slot};
    }
    qsort(calls, count, sizeof *calls, compare_names);

    AUTO_BUFFER struct buffer out = {0};
    for (size_t i = 0; i < count; i++)
        add_line(&out, &calls[i]);
    return out.failed ? error_no_memory() : cli_write(out.data, out.size);
}

static int run(int argc, char **argv)
{
    bool is_narrow = false;
    for (int id; (id = cli_next_option(&list_syscalls_command, argc, argv)) != OPTION_END;)
        is_narrow |= id == OPTION_32_BIT;
    struct text_list lists = {(const char **)argv + optind, (size_t)(argc - optind)};
    return cli_finish(list_syscalls(&lists, is_narrow));
}

static const struct cli_option options[] = {
    {OPTION_32_BIT, "32-bit", NULL, "list those of 32-bit programs"},
    {0},
};

const struct command list_syscalls_command = {
    .name = "list syscalls",
    .summary = "list the system calls that -s can select",
    .usage = "[--32-bit] [SYSCALLS...]",
    .description = "Lists this architecture's system calls: name, number, groups and parameters.\n"
                   "With SYSCALLS, lists those that `-s SYSCALLS` selects.",
    .options = {options},
    .examples = "weft list syscalls\n"
                "# The calls that take a path, but for the stat family\n"
                "weft list syscalls '%file,!/stat'\n",
    .run = run,
};
