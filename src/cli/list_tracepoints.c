#include <getopt.h>

#include "base/escape.h"
#include "cli/cli.h"
#include "kernel/ftrace/tracefs.h"

extern const struct command list_tracepoints_command;

static void add_type(struct buffer *out, const struct field *field,
                     const struct ftrace_place *place)
{
    if (field->kind == KIND_STRING || field->kind == KIND_BYTES)
        buffer_append_text(out, field->kind == KIND_STRING ? "string" : "bytes");
    else if (field->kind == KIND_ENUM || field->kind == KIND_FLAGS)
        buffer_append_text(out, field->kind == KIND_ENUM ? "enum" : "flags");
    else if (field->display == DISPLAY_POINTER)
        buffer_append_text(out, "pointer");
    else
        buffer_printf(out, "%c%u", place->is_signed ? 's' : 'u', 8U * place->element_size);
    if (field->kind == KIND_SEQUENCE && place->storage == FTRACE_INLINE)
        buffer_printf(out, "[%u]", place->size / place->element_size);
    else if (field->kind == KIND_SEQUENCE)
        buffer_append_text(out, "[]");
}

static void add_labels(struct buffer *out, const struct field *field)
{
    if (field->kind != KIND_ENUM && field->kind != KIND_FLAGS)
        return;
    buffer_printf(out, "    %s:", field->name);
    for (uint32_t i = 0; i < field->count; i++) {
        buffer_append_text(out, " ");
        escape_terminal_text(out, field->labels[i].name);
        buffer_printf(out, field->kind == KIND_ENUM ? "=%lld" : "=%#llx",
                      (long long)field->labels[i].value);
    }
    buffer_append_text(out, "\n");
}

static void add_tracepoint(struct buffer *out, const struct ftrace_format *format, bool with_labels)
{
    const struct event_type *type = &format->type;
    buffer_printf(out, "%-44s (", type->name);
    for (uint32_t i = 0; i < type->field_count; i++) {
        buffer_append_text(out, i ? ", " : "");
        add_type(out, &type->fields[i], &format->places[i]);
        buffer_printf(out, " %s", type->fields[i].name);
    }
    buffer_append_text(out, ")\n");
    for (uint32_t i = 0; with_labels && i < type->field_count; i++)
        add_labels(out, &type->fields[i]);
}

static struct error *list_tracepoints(char **patterns, int count, bool with_labels)
{
    CLEANUP(tracefs_deinit) struct tracefs tracefs;
    TRY(tracefs_init(&tracefs));
    for (int i = 0; i < count; i++)
        TRY(tracefs_check_pattern(&tracefs, patterns[i]));
    AUTO_BUFFER struct buffer out = {0};
    for (size_t index = 0; index < tracefs.events.count; index++) {
        struct tracefs_event event = tracefs.events.items[index];
        bool is_wanted = !count;
        for (int i = 0; i < count; i++)
            is_wanted |= tracefs_event_matches(event, patterns[i]);
        if (!is_wanted)
            continue;
        struct ftrace_format *format;
        TRY(tracefs_read_format(&tracefs, event, &format));
        add_tracepoint(&out, format, with_labels);
    }
    return out.failed ? error_no_memory() : cli_write(out.data, out.size);
}

static int run(int argc, char **argv)
{
    bool with_labels = false;
    while (cli_next_option(&list_tracepoints_command, argc, argv) != OPTION_END)
        with_labels = true;
    return cli_finish(list_tracepoints(argv + optind, argc - optind, with_labels));
}

static const struct cli_option options[] = {
    {'v', "verbose", NULL, "also the names of each enum's values and of each flag"},
    {0},
};

const struct command list_tracepoints_command = {
    .name = "list tracepoints",
    .summary = "list the kernel tracepoints that -e can select, with their fields",
    .usage = "[-v] [GLOB...]",
    .description =
        "Lists the running kernel's tracepoints, and the fields that their events and filters "
        "have.\n"
        "With GLOB, lists those that `-e GLOB` selects: SYSTEM:NAME, a system or a name.",
    .options = {options},
    .examples = "weft list tracepoints 'block:*'\n"
                "# With the names of the TCP states\n"
                "weft list tracepoints -v inet_sock_set_state\n",
    .run = run,
};
