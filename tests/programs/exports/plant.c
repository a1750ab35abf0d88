/* Writes the trace that standard input describes; export_support.py has the notation. */
#include <inttypes.h>

#include "base/arena.h"
#include "base/buffer.h"
#include "model/request.h"
#include "model/task_state.h"
#include "store/writer.h"

enum {
    ITEMS_MAX = 16,
    FRAMES_MAX = 64,
};

static struct arena arena;
static ARRAY(struct event_type *) types;
static char *rest;

static void check(struct error *error)
{
    if (error) {
        fprintf(stderr, "%s\n", error->message);
        exit(1);
    }
}

/* The next of the line's words, which tabs part; or NULL. */
static const char *word(void)
{
    const char *next = strsep(&rest, "\t");
    return next ? arena_copy_text(&arena, next) : NULL;
}

static int64_t number(void)
{
    return strtoll(strsep(&rest, "\t"), NULL, 10);
}

static struct attribute *read_attributes(uint32_t *count)
{
    struct attribute *attributes = arena_allocate(&arena, ITEMS_MAX * sizeof *attributes);
    for (*count = 0; rest; ++*count) {
        attributes[*count].key = word();
        attributes[*count].value = word();
    }
    return attributes;
}

static void read_type(void)
{
    struct event_type *type = arena_allocate(&arena, sizeof *type);
    struct field *fields = arena_allocate(&arena, ITEMS_MAX * sizeof *fields);
    type->name = word();
    type->field_count = (uint32_t)number();
    type->fields = fields;
    for (struct field *field = fields; field < fields + type->field_count; field++) {
        field->name = word();
        field->kind = (uint8_t)number();
        if (field->kind == KIND_ENUM)
            *field = (struct field){field->name, KIND_ENUM, LABELS(task_state_labels)};
    }
    if (strcmp(type->name, request_type.name) == 0 ||
        strcmp(type->name, unanswered_request_type.name) == 0)
        type->fields = request_type.fields;
    type->attributes = read_attributes(&type->attribute_count);
    if (!ARRAY_PUSH(&types, type))
        check(error_no_memory());
}

static void read_event(struct writer *writer, uint64_t *end)
{
    static const struct module program = {"/bin/planted"};
    struct task task = {0};
    struct value values[ITEMS_MAX];
    struct frame frames[FRAMES_MAX];
    struct stack stack = {frames};
    struct event event = {.type = types.items[number()], .values = values};
    *end = event.ts = (uint64_t)number();
    event.cpu = (int32_t)number();
    task.pid = (int32_t)number();
    task.tid = (int32_t)number();
    snprintf(task.comm, sizeof task.comm, "%s", strsep(&rest, "\t"));
    event.task = task.tid < 0 ? NULL : &task;
    for (uint32_t i = 0; i < event.type->field_count; i++) {
        const char *text = strsep(&rest, "\t");
        if (strcmp(text, "None") == 0)
            values[i] = value_missing(VALUE_UNKNOWN);
        else if (strcmp(text, "Absent") == 0)
            values[i] = value_missing(VALUE_ABSENT);
        else if (event.type->fields[i].kind == KIND_STRING)
            values[i] = value_text(text);
        else
            values[i] = value_signed(strtoll(text, NULL, 10));
    }
    for (; rest; stack.count++) {
        uint64_t address = (uint64_t)number();
        frames[stack.count] = (struct frame){&program, address, word()};
    }
    event.stack = stack.count ? &stack : NULL;
    writer_add(writer, &event);
}

int main(void)
{
    CLEANUP(writer_destroy_scoped) struct writer *writer = NULL;
    AUTO_FREE char *line = NULL;
    uint64_t end = 0;
    for (size_t size = 0; getline(&line, &size, stdin) > 0;) {
        line[strcspn(line, "\n")] = 0;
        rest = line[1] ? line + 2 : NULL;
        if (line[0] == 'A') {
            uint32_t count;
            const struct attribute *attributes = read_attributes(&count);
            check(writer_create(
                &(struct writer_options){STDOUT_FILENO, "standard output", 0, attributes, count},
                &writer));
        } else if (line[0] == 'T') {
            read_type();
        } else {
            read_event(writer, &end);
        }
    }
    check(writer_finish(writer, end));
    return 0;
}
