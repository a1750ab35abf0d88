#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/escape.h"
#include "base/json.h"
#include "binary/app_definition.h"
#include "cli/cli.h"

enum {
    OPTION_JSON = OPTION_LONG_ONLY,
    NAME_WIDTH = 28,
};

extern const struct command list_events_command;

static const char *const kind_names[] = {
    [WEFT_TRACE_EVENT] = "event",     [WEFT_TRACE_BEGIN] = "begin",
    [WEFT_TRACE_END] = "end",         [WEFT_TRACE_BEGIN_ID] = "begin",
    [WEFT_TRACE_END_ID] = "end",      [WEFT_TRACE_SCOPE_BEGIN] = "scope",
    [WEFT_TRACE_SCOPE_END] = "scope", [WEFT_TRACE_CHANNEL_BEGIN] = "begin",
    [WEFT_TRACE_CHANNEL_END] = "end", [WEFT_TRACE_COUNTER] = "counter",
    [WEFT_TRACE_DELTA] = "delta",     [WEFT_TRACE_MARK] = "mark",
    [WEFT_TRACE_IMAGE] = "image",     [WEFT_TRACE_FLOW] = "flow",
};

static int compare_definitions(const void *first, const void *second)
{
    const struct definition *a = first, *b = second;
    int order = strcmp(a->provider, b->provider);
    order = order ? order : strcmp(a->name, b->name);
    order = order ? order : strcmp(a->file, b->file);
    order = order ? order : (a->line > b->line) - (a->line < b->line);
    order = order ? order : a->kind - b->kind;
    return order ? order : memcmp(a->types, b->types, sizeof(a->types));
}

static void append_type(struct buffer *out, uint8_t type)
{
    bool is_array = app_type_is_array(type);
    const char *name = app_type_name(is_array ? type - WEFT_TRACE_ARRAY : type);
    buffer_printf(out, "%s%s", name ? name : "unknown", is_array ? "[]" : "");
}

static void append_text(struct buffer *out, const struct definition *definition, const char *name)
{
    size_t start = out->size;
    escape_terminal_text(out, name);
    buffer_printf(out, "%*s %-7s  %-7s  ",
                  NAME_WIDTH - (int)MIN(out->size - start, (size_t)NAME_WIDTH), "",
                  kind_names[definition->kind], level_name(definition->level));
    escape_terminal_text(out, definition->file);
    buffer_printf(out, ":%u", definition->line);
    for (uint32_t first = definition_first_field(definition), i = first;
         i < definition->field_count; i++) {
        buffer_append_text(out, i == first ? "  " : " ");
        escape_terminal_text(out, definition->field_names[i]);
        buffer_append_text(out, ":");
        append_type(out, definition->types[i]);
    }
    buffer_append_text(out, "\n");
}

static void append_json(struct buffer *out, const struct definition *definition, const char *name)
{
    struct json json = {out};
    json_open_object(&json, NULL);
    json_text(&json, "name", name);
    json_text(&json, "kind", kind_names[definition->kind]);
    json_text(&json, "level", level_name(definition->level));
    json_text(&json, "file", definition->file);
    json_unsigned(&json, "line", definition->line);
    json_open_object(&json, "fields");
    AUTO_BUFFER struct buffer type = {0};
    for (uint32_t i = definition_first_field(definition); i < definition->field_count; i++) {
        type.size = 0;
        append_type(&type, definition->types[i]);
        json_text(&json, definition->field_names[i], buffer_text(&type));
    }
    out->failed |= type.failed;
    json_close_object(&json);
    json_close_object(&json);
    json_end_line(&json);
}

/* An inline function leaves a copy of a definition in every file that uses it. */
static void append_all(struct buffer *out, const uint8_t *data, size_t size, bool json)
{
    ARRAY(struct definition) found = {0};
    struct definition definition;
    for (size_t offset = 0; definition_find(data, size, &offset, &definition);)
        if (definition.kind != WEFT_TRACE_SCOPE_END && !ARRAY_PUSH(&found, definition))
            out->failed = true;
    if (found.count)
        qsort(found.items, found.count, sizeof(definition), compare_definitions);
    AUTO_BUFFER struct buffer name = {0};
    for (size_t i = 0; i < found.count; i++) {
        if (i && compare_definitions(&found.items[i - 1], &found.items[i]) == 0)
            continue;
        name.size = 0;
        buffer_printf(&name, "%s:%s", found.items[i].provider, found.items[i].name);
        (json ? append_json : append_text)(out, &found.items[i], buffer_text(&name));
    }
    out->failed |= name.failed;
    free(found.items);
}

static struct error *list(const char *path, bool json)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return error_system(errno, "cannot open %s", path);
    char magic[SELFMAG];
    if (!S_ISREG(status.st_mode) || read(fd, magic, SELFMAG) != SELFMAG ||
        memcmp(magic, ELFMAG, SELFMAG) != 0)
        return error_failed("%s is not an ELF file\ngive a program or a shared library", path);
    void *data = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (data == MAP_FAILED)
        return error_system(errno, "cannot read %s", path);
    AUTO_BUFFER struct buffer out = {0};
    append_all(&out, data, (size_t)status.st_size, json);
    munmap(data, (size_t)status.st_size);
    if (out.failed)
        return error_no_memory();
    if (!out.size)
        cli_message("%s has no application events\nits libraries may have some; to add them, see "
                    "<weft/trace.h>",
                    path);
    return cli_write(out.data, out.size);
}

static int run(int argc, char **argv)
{
    bool json = false;
    while (cli_next_option(&list_events_command, argc, argv) != OPTION_END)
        json = true;
    if (argc - optind != 1)
        return cli_finish(
            error_usage("list events takes one binary\nsee: weft list events --help"));
    return cli_finish(list(argv[optind], json));
}

static const struct cli_option options[] = {
    {OPTION_JSON, "json", NULL, "one JSON object a line"},
    {0},
};

const struct command list_events_command = {
    .name = "list events",
    .summary = "list the application events in a program or library",
    .usage = "[--json] BINARY",
    .description =
        "Shows the name, kind, level, source location and fields of each tracepoint, without\n"
        "running the program. The binary may be stripped. Events that a program defines\n"
        "while it runs are not in it.",
    .options = {options},
    .examples = "weft list events ./server\n"
                "# then record some of them\n"
                "weft record --app 'shop:*' -- ./server",
    .run = run,
};
