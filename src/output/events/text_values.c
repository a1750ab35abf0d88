#include "output/events/text_values.h"

#include "base/escape.h"

#define STACK_INDENT "        "

void text_write_key(struct buffer *out, const char *name)
{
    escape_terminal_text(out, name);
    put_char(out, '=');
}

static void put_file(struct buffer *out, const struct event *event, int64_t fd)
{
    for (uint32_t i = 0; i < event->file_count; i++) {
        if (event->files[i].fd == fd) {
            put_char(out, '<');
            escape_terminal(out, event->files[i].name, event->files[i].length);
            put_char(out, '>');
            return;
        }
    }
}

static void put_integer(struct buffer *out, const struct field *field, uint64_t number)
{
    bool is_negative = field->kind != KIND_UNSIGNED && (int64_t)number < 0;
    if (is_negative && field->display != DISPLAY_POINTER) {
        put_char(out, '-');
        number = -number;
    }
    if (field->display == DISPLAY_PLAIN)
        put_unsigned(out, number);
    else if (field->display == DISPLAY_POINTER && !number)
        PUT_LITERAL(out, "NULL");
    else if (field->display == DISPLAY_POINTER || field->display == DISPLAY_HEX)
        put_hex(out, number);
    else if (field->display == DISPLAY_OCTAL)
        put_octal(out, number);
    else
        (field->display == DISPLAY_DURATION ? put_duration : put_unsigned)(out, number);
}

/* Earlier labels win, so that a name for several bits hides the names of its parts. */
static void put_flags(struct buffer *out, const struct field *field, uint64_t bits)
{
    uint64_t named = 0;
    bool any = false;
    for (uint32_t i = 0; i < field->count; i++) {
        const struct label *label = &field->labels[i];
        uint64_t mask = label->mask ? label->mask : label->value;
        if (mask ? (bits & mask) != label->value || !(mask & ~named) : bits || any)
            continue;
        if (any)
            put_char(out, '|');
        escape_terminal_text(out, label->name);
        named |= mask;
        any = true;
    }
    uint64_t rest = bits & ~named;
    if (rest && any)
        put_char(out, '|');
    if (rest || !any)
        (field->display == DISPLAY_OCTAL ? put_octal : put_hex)(out, rest);
}

static void put_string(struct buffer *out, const struct field *field, const struct value *value)
{
    if (field->kind == KIND_BYTES && field->display == DISPLAY_HEX && value->length)
        put_hex_bytes(out, value->data, value->length);
    else
        escape_quoted(out, value->data, value->length);
    if (value->state == VALUE_TRUNCATED)
        PUT_LITERAL(out, "...");
}

static void put_struct(struct buffer *out, const struct event *event, const struct field *field,
                       const struct field_key *key, const struct value *value)
{
    put_char(out, '{');
    size_t start = out->size;
    for (uint32_t i = 0; i < field->count; i++) {
        if (!text_shows(&field->members[i], &value->items[i]))
            continue;
        if (out->size != start)
            PUT_LITERAL(out, ", ");
        put_piece(out, key->members[i].text);
        text_put_value(out, event, &field->members[i], &key->members[i], &value->items[i]);
    }
    if (value->state == VALUE_TRUNCATED)
        buffer_append_text(out, out->size != start ? ", ..." : "...");
    put_char(out, '}');
}

static void put_sequence(struct buffer *out, const struct event *event, const struct field *field,
                         const struct field_key *key, const struct value *value)
{
    put_char(out, '[');
    for (uint32_t i = 0; i < value->length; i++) {
        if (i)
            PUT_LITERAL(out, ", ");
        text_put_value(out, event, field->members, key->members, &value->items[i]);
    }
    if (value->state == VALUE_TRUNCATED)
        buffer_append_text(out, value->length ? ", ..." : "...");
    put_char(out, ']');
}

void text_put_value(struct buffer *out, const struct event *event, const struct field *field,
                    const struct field_key *key, const struct value *value)
{
    if (UNLIKELY(!value_exists(value))) {
        if (value->state == VALUE_NULL)
            PUT_LITERAL(out, "NULL");
        else
            buffer_printf(out, "<%s>", value_missing_reason(value));
        return;
    }
    const char *label;
    switch (field->kind) {
    case KIND_BOOL:
        buffer_append_text(out, value->u ? "true" : "false");
        break;
    case KIND_FLOAT:
        put_float(out, value->f, field->display == DISPLAY_SINGLE);
        break;
    case KIND_STRING:
    case KIND_BYTES:
        put_string(out, field, value);
        break;
    case KIND_FLAGS:
        put_flags(out, field, value->u);
        break;
    case KIND_STRUCT:
        put_struct(out, event, field, key, value);
        break;
    case KIND_SEQUENCE:
        put_sequence(out, event, field, key, value);
        break;
    default:
        label = field->kind == KIND_ENUM ? field_label(field, value->i) : NULL;
        if (label)
            escape_terminal_text(out, label);
        else
            put_integer(out, field, value->u);
        if (field->display == DISPLAY_DESCRIPTOR)
            put_file(out, event, value->i);
    }
}

void text_put_task(struct buffer *out, const struct task *task)
{
    int32_t pid = host_local_id(task->host, task->pid);
    int32_t tid = host_local_id(task->host, task->tid);
    if (task->host) {
        escape_terminal_text(out, task->host->name);
        put_char(out, ':');
    }
    escape_terminal_text(out, task->comm[0] ? task->comm : "?");
    if (pid != tid && pid >= 0 && tid >= 0)
        buffer_printf(out, " %d/%d", pid, tid);
    else if (MAX(pid, tid) >= 0)
        buffer_printf(out, " %d", MAX(pid, tid));
}

static void put_place(struct buffer *out, const char *module, uint64_t address)
{
    escape_terminal_text(out, module);
    put_char(out, '+');
    put_hex(out, address);
}

static const char *module_path(const struct frame *frame)
{
    return frame->module->path && *frame->module->path ? frame->module->path : "[unknown]";
}

static void put_frame(struct buffer *out, const struct frame *frame)
{
    if (frame->function) {
        escape_terminal_text(out, frame->function);
        PUT_LITERAL(out, " (");
    }
    if (frame->function && (frame->flags & FRAME_INLINED))
        PUT_LITERAL(out, "inlined");
    else if (frame->function && frame_language(frame) && frame->module->kind != MODULE_ELF)
        escape_terminal_text(out, frame_language(frame));
    else
        put_place(out, module_path(frame), frame->address);
    if (frame->function)
        put_char(out, ')');
    if (frame->file) {
        buffer_append_text(out, frame->flags & FRAME_APPROXIMATE ? " near " : " at ");
        escape_terminal_text(out, frame->file);
    }
    if (frame->file && frame->line) {
        put_char(out, ':');
        put_unsigned(out, frame->line);
    }
}

void text_put_stack(struct buffer *out, const struct stack *stack)
{
    for (uint32_t i = 0; i < stack->count; i++) {
        PUT_LITERAL(out, STACK_INDENT);
        put_frame(out, &stack->frames[i]);
        put_char(out, '\n');
    }
    if (stack->end != STACK_ROOT) {
        PUT_LITERAL(out, STACK_INDENT "[incomplete: ");
        buffer_append_text(out, stack_end_reason(stack));
        PUT_LITERAL(out, "]\n");
    }
}
