#include "output/events/json.h"

#include <math.h>

#include "base/escape.h"
#include "base/map.h"
#include "output/events/pieces.h"

struct json_type {
    struct piece opening; /* from "event" to the brace that opens the fields */
    struct piece closing; /* the brace that closes them, and the attributes */
    const struct field_key *keys;
};

struct json_lines {
    struct map types;
    struct arena arena;
    struct buffer scratch;
    bool needs_notes; /* the event in hand has a value that is truncated or missing */
    struct task_cache tasks;
};

struct json_lines *json_lines_create(void)
{
    return calloc(1, sizeof(struct json_lines));
}

void json_lines_destroy(struct json_lines *lines)
{
    map_deinit(&lines->types);
    arena_deinit(&lines->arena);
    buffer_deinit(&lines->scratch);
    free(lines);
}

static void write_key(struct buffer *out, const char *name)
{
    json_key(&(struct json){out}, name, strlen(name));
}

/* A thread that is unknown within a known process has the tid -1; see docs/tracepoints.md. */
static void write_task(struct buffer *out, const struct task *task)
{
    struct json json = {out, .follows_value = true};
    json_unsigned_if(&json, "pid", (uint64_t)task->pid, task->pid >= 0);
    if (task->pid >= 0 || task->tid >= 0)
        json_signed(&json, "tid", task->tid);
    else
        json_null(&json, "tid");
    json_text(&json, "comm", task->comm[0] ? task->comm : NULL);
}

static bool is_json_integer(const char *text)
{
    return text[0] && !text[strspn(text, "0123456789")] && (text[0] != '0' || !text[1]);
}

static void write_attributes(struct json *json, const struct event_type *type)
{
    bool any = false;
    for (uint32_t i = 0; i < type->attribute_count; i++) {
        const struct attribute *attribute = &type->attributes[i];
        /* These two only say how to lay a system call out as text. */
        if (!strcmp(attribute->key, "arguments") || !strcmp(attribute->key, "returns"))
            continue;
        if (!any)
            json_open_object(json, "attributes");
        if (!strcmp(attribute->key, "line") && is_json_integer(attribute->value))
            buffer_append_text(json_raw(json, attribute->key), attribute->value);
        else
            json_text(json, attribute->key, attribute->value);
        any = true;
    }
    if (any)
        json_close_object(json);
}

static const struct json_type *prepare_type(struct json_lines *lines, const struct event_type *type)
{
    struct buffer *scratch = &lines->scratch;
    struct json_type *prepared = arena_allocate(&lines->arena, sizeof *prepared);
    if (!prepared)
        return NULL;
    scratch->size = 0;
    struct json json = {scratch, .follows_value = true};
    json_text(&json, "event", type->name);
    json_open_object(&json, "fields");
    prepared->opening = piece_take(&lines->arena, scratch);
    json_close_object(&json);
    write_attributes(&json, type);
    prepared->closing = piece_take(&lines->arena, scratch);
    prepared->keys =
        field_keys_create(&lines->arena, scratch, type->fields, type->field_count, write_key);
    return !scratch->failed && map_put(&lines->types, (uintptr_t)type, prepared) ? prepared : NULL;
}

static void put_value(struct json_lines *lines, struct buffer *out, const struct field *field,
                      const struct field_key *key, const struct value *value);

static inline void put_members(struct json_lines *lines, struct buffer *out,
                               const struct field *fields, const struct field_key *keys,
                               const struct value *values, size_t count)
{
    bool any = false;
    for (size_t i = 0; i < count; i++) {
        if (values[i].state == VALUE_ABSENT)
            continue;
        if (any)
            PUT_LITERAL(out, ", ");
        put_piece(out, keys[i].text);
        put_value(lines, out, &fields[i], &keys[i], &values[i]);
        any = true;
    }
}

static void put_enum(struct buffer *out, const struct field *field, int64_t number)
{
    const char *label = field_label(field, number);
    if (label)
        escape_json_text(out, label);
    else
        put_signed(out, number);
}

static void put_real(struct buffer *out, const struct field *field, double number)
{
    if (!isfinite(number))
        put_char(out, '"');
    put_float(out, number, field->display == DISPLAY_SINGLE);
    if (!isfinite(number))
        put_char(out, '"');
}

static void put_string(struct buffer *out, const struct field *field, const struct value *value)
{
    if (field->kind == KIND_STRING || field->display != DISPLAY_HEX) {
        escape_json(out, value->data, value->length);
        return;
    }
    put_char(out, '"');
    put_hex_bytes(out, value->data, value->length);
    put_char(out, '"');
}

static void put_value(struct json_lines *lines, struct buffer *out, const struct field *field,
                      const struct field_key *key, const struct value *value)
{
    if (UNLIKELY(value->state != VALUE_PRESENT)) {
        lines->needs_notes |= value->state != VALUE_NULL && value->state != VALUE_ABSENT;
        if (!value_exists(value)) {
            PUT_LITERAL(out, "null");
            return;
        }
    }
    switch (field->kind) {
    case KIND_SIGNED:
        put_signed(out, value->i);
        break;
    case KIND_BOOL:
        buffer_append_text(out, value->u ? "true" : "false");
        break;
    case KIND_FLOAT:
        put_real(out, field, value->f);
        break;
    case KIND_STRING:
    case KIND_BYTES:
        put_string(out, field, value);
        break;
    case KIND_ENUM:
        put_enum(out, field, value->i);
        break;
    case KIND_STRUCT:
        put_char(out, '{');
        put_members(lines, out, field->members, key->members, value->items, field->count);
        put_char(out, '}');
        break;
    case KIND_SEQUENCE:
        put_char(out, '[');
        for (uint32_t i = 0; i < value->length; i++) {
            if (i)
                PUT_LITERAL(out, ", ");
            put_value(lines, out, field->members, key->members, &value->items[i]);
        }
        put_char(out, ']');
        break;
    default:
        put_unsigned(out, value->u);
    }
}

/* Adds a note for each value that needs one. `path` leads to `value`. */
static void put_notes(struct json *json, struct buffer *path, const struct field *field,
                      const struct value *value)
{
    if (value->state == VALUE_NULL || value->state == VALUE_ABSENT)
        return;
    if (value->state != VALUE_PRESENT) {
        json_key(json, path->data, path->size);
        json_text(json, NULL, value_exists(value) ? "truncated" : value_missing_reason(value));
    }
    bool is_struct = field->kind == KIND_STRUCT;
    if (!value_exists(value) || (!is_struct && field->kind != KIND_SEQUENCE))
        return;
    size_t size = path->size;
    for (uint32_t i = 0; i < (is_struct ? field->count : value->length); i++) {
        if (is_struct) {
            put_char(path, '.');
            buffer_append_text(path, field->members[i].name);
        } else {
            put_char(path, '[');
            put_unsigned(path, i);
            put_char(path, ']');
        }
        put_notes(json, path, &field->members[is_struct ? i : 0], &value->items[i]);
        path->size = size;
    }
}

static void put_event_notes(struct json_lines *lines, struct buffer *out, const struct event *event)
{
    struct json json = {out, .follows_value = true};
    json_open_object(&json, "notes");
    for (uint32_t i = 0; i < event->type->field_count; i++) {
        lines->scratch.size = 0;
        buffer_append_text(&lines->scratch, event->type->fields[i].name);
        put_notes(&json, &lines->scratch, &event->type->fields[i], &event->values[i]);
    }
    out->failed |= lines->scratch.failed;
    json_close_object(&json);
    lines->needs_notes = false;
}

static bool repeats_earlier_file(const struct event_file *files, uint32_t index)
{
    for (uint32_t i = 0; i < index; i++)
        if (files[i].fd == files[index].fd)
            return true;
    return false;
}

static void put_files(struct buffer *out, const struct event *event)
{
    PUT_LITERAL(out, ", \"files\": {");
    for (uint32_t i = 0; i < event->file_count; i++) {
        if (repeats_earlier_file(event->files, i))
            continue;
        if (i)
            PUT_LITERAL(out, ", ");
        put_char(out, '"');
        put_signed(out, event->files[i].fd);
        PUT_LITERAL(out, "\": ");
        escape_json(out, event->files[i].name, event->files[i].length);
    }
    put_char(out, '}');
}

static void put_frame(struct buffer *out, const struct frame *frame)
{
    PUT_LITERAL(out, "{\"function\": ");
    escape_json_text(out, frame->function);
    PUT_LITERAL(out, ", \"module\": ");
    escape_json_text(out, frame->module->path);
    PUT_LITERAL(out, ", \"address\": ");
    put_unsigned(out, frame->address);
    PUT_LITERAL(out, ", \"file\": ");
    escape_json_text(out, frame->file);
    PUT_LITERAL(out, ", \"line\": ");
    if (frame->line)
        put_unsigned(out, frame->line);
    else
        PUT_LITERAL(out, "null");
    const char *language = frame_language(frame);
    if (language) {
        PUT_LITERAL(out, ", \"language\": ");
        escape_json_text(out, language);
    }
    if (frame->flags & FRAME_MACHINERY)
        PUT_LITERAL(out, ", \"machinery\": true");
    if (frame->flags & FRAME_INLINED)
        PUT_LITERAL(out, ", \"inlined\": true");
    if (frame->flags & FRAME_APPROXIMATE)
        PUT_LITERAL(out, ", \"approximate\": true");
    put_char(out, '}');
}

void json_put_stack(struct json *json, const struct stack *stack)
{
    json_open_array(json, "stack");
    for (uint32_t i = 0; i < stack->count; i++)
        put_frame(json_raw(json, NULL), &stack->frames[i]);
    json_close_array(json);
    if (stack->end != STACK_ROOT)
        json_text(json, "stack_incomplete", stack_end_reason(stack));
}

static inline const struct json_type *find_type(struct json_lines *lines, struct buffer *out,
                                                const struct event_type *type)
{
    const struct json_type *prepared = map_get(&lines->types, (uintptr_t)type);
    if (UNLIKELY(!prepared) && !(prepared = prepare_type(lines, type)))
        out->failed = true;
    return prepared;
}

void json_lines_forget_types(struct json_lines *lines)
{
    map_clear(&lines->types);
    arena_reset(&lines->arena);
}

void json_lines_add_fields(struct json_lines *lines, struct buffer *out, const struct event *event)
{
    const struct event_type *type = event->type;
    const struct json_type *prepared = find_type(lines, out, type);
    if (!prepared)
        return;
    put_char(out, '{');
    put_members(lines, out, type->fields, prepared->keys, event->values, type->field_count);
    put_char(out, '}');
    lines->needs_notes = false;
}

void json_lines_add(struct json_lines *lines, struct buffer *out, const struct event *event)
{
    const struct event_type *type = event->type;
    const struct json_type *prepared = find_type(lines, out, type);
    if (!prepared)
        return;
    PUT_LITERAL(out, "{\"ts\": ");
    put_unsigned(out, event->ts);
    if (UNLIKELY(event->host)) {
        PUT_LITERAL(out, ", \"host\": ");
        escape_json_text(out, event->host->name);
    }
    PUT_LITERAL(out, ", \"cpu\": ");
    if (event->cpu >= 0)
        put_unsigned(out, (uint64_t)event->cpu);
    else
        PUT_LITERAL(out, "null");
    if (event->task)
        put_task(out, &lines->tasks, event->task, write_task);
    else
        PUT_LITERAL(out, ", \"pid\": null, \"tid\": null, \"comm\": null");
    put_piece(out, prepared->opening);
    put_members(lines, out, type->fields, prepared->keys, event->values, type->field_count);
    put_piece(out, prepared->closing);
    if (event->file_count)
        put_files(out, event);
    if (event->stack)
        json_put_stack(&(struct json){out, .follows_value = true}, event->stack);
    if (lines->needs_notes)
        put_event_notes(lines, out, event);
    PUT_LITERAL(out, "}\n");
}
