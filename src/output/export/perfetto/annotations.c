/* An event's fields as debug annotations, which Perfetto shows as a slice's arguments. */
#include "base/put.h"
#include "output/export/perfetto/packets.h"

uint64_t *packets_intern_fields(struct perfetto_packets *packets, const struct event_type *type)
{
    uint64_t *names = calloc(type->field_count + 1, sizeof *names);
    for (uint32_t i = 0; names && i < type->field_count; i++)
        names[i] = packets_intern_text(packets, INTERNED_ANNOTATION_NAMES, type->fields[i].name);
    return names;
}

static void put_interned(struct perfetto_packets *packets, struct buffer *out, const char *text,
                         size_t size)
{
    proto_unsigned(out, ANNOTATION_STRING_IID,
                   packets_intern(packets, INTERNED_ANNOTATION_STRINGS, text, size));
}

static size_t open_named(struct buffer *out, uint32_t field, uint64_t name)
{
    size_t start = proto_open(out, field);
    proto_unsigned(out, ANNOTATION_NAME_IID, name);
    return start;
}

static uint64_t intern_member(struct perfetto_packets *packets, const struct field *member)
{
    uint64_t *iid = map_get(&packets->members, (uintptr_t)member);
    if (LIKELY(iid))
        return *iid;
    iid = map_get_or_allocate(&packets->members, (uintptr_t)member, sizeof *iid);
    packets->out.failed |= !iid;
    return iid ? *iid = packets_intern_text(packets, INTERNED_ANNOTATION_NAMES, member->name) : 0;
}

static void put_data(struct perfetto_packets *packets, struct buffer *out,
                     const struct field *field, const struct value *value)
{
    if (field->display != DISPLAY_HEX && value->state == VALUE_PRESENT)
        return proto_string(out, ANNOTATION_STRING, value->data, value->length);
    struct buffer *text = &packets->text;
    text->size = 0;
    if (field->display == DISPLAY_HEX)
        put_hex_bytes(text, value->data, value->length);
    else
        buffer_append(text, value->data, value->length);
    if (value->state == VALUE_TRUNCATED)
        PUT_LITERAL(text, "...");
    out->failed |= text->failed;
    proto_string(out, ANNOTATION_STRING, text->data, text->size);
}

static void put_value(struct perfetto_packets *packets, struct buffer *out,
                      const struct field *field, const struct value *value);

static void put_members(struct perfetto_packets *packets, struct buffer *out,
                        const struct field *field, const struct value *value)
{
    for (uint32_t i = 0; i < field->count; i++) {
        if (value->items[i].state == VALUE_ABSENT)
            continue;
        size_t start = open_named(out, ANNOTATION_DICT, intern_member(packets, &field->members[i]));
        put_value(packets, out, &field->members[i], &value->items[i]);
        proto_close(out, start);
    }
}

static void put_elements(struct perfetto_packets *packets, struct buffer *out,
                         const struct field *field, const struct value *value)
{
    for (uint32_t i = 0; i < value->length + (value->state == VALUE_TRUNCATED); i++) {
        size_t start = proto_open(out, ANNOTATION_ARRAY);
        if (i < value->length)
            put_value(packets, out, field->members, &value->items[i]);
        else
            proto_text(out, ANNOTATION_STRING, "...");
        proto_close(out, start);
    }
}

static void put_value(struct perfetto_packets *packets, struct buffer *out,
                      const struct field *field, const struct value *value)
{
    static const char *const reasons[] = {"<absent>", "NULL", "<unreadable>", "<unknown>"};
    if (!value_exists(value))
        return proto_text(out, ANNOTATION_STRING, reasons[(value->state - VALUE_ABSENT) % 4]);
    size_t before = out->size;
    const char *label = field->kind == KIND_ENUM ? field_label(field, value->i) : NULL;
    if (label)
        put_interned(packets, out, label, strlen(label));
    else if (field->kind == KIND_SIGNED || field->kind == KIND_ENUM)
        proto_signed(out, ANNOTATION_INT, value->i);
    else if (field->kind == KIND_BOOL)
        proto_unsigned(out, ANNOTATION_BOOL, value->u != 0);
    else if (field->kind == KIND_FLOAT)
        proto_fixed(out, ANNOTATION_DOUBLE, value->u);
    else if (field->kind == KIND_STRING || field->kind == KIND_BYTES)
        put_data(packets, out, field, value);
    else if (field->kind == KIND_STRUCT)
        put_members(packets, out, field, value);
    else if (field->kind == KIND_SEQUENCE)
        put_elements(packets, out, field, value);
    else if (field->kind == KIND_FLAGS || field->display == DISPLAY_POINTER ||
             field->display == DISPLAY_HEX)
        proto_unsigned(out, ANNOTATION_POINTER, value->u);
    else
        proto_unsigned(out, ANNOTATION_UINT, value->u);
    /* Perfetto has no empty array or dictionary. */
    if (out->size == before)
        proto_text(out, ANNOTATION_STRING, field->kind == KIND_STRUCT ? "{}" : "[]");
}

static void put_file(struct perfetto_packets *packets, struct buffer *out,
                     const struct event_file *file)
{
    struct buffer *name = &packets->text;
    name->size = 0;
    PUT_LITERAL(name, "fd ");
    put_signed(name, file->fd);
    size_t start =
        open_named(out, EVENT_ANNOTATIONS,
                   packets_intern_text(packets, INTERNED_ANNOTATION_NAMES, buffer_text(name)));
    put_interned(packets, out, file->name, file->length);
    proto_close(out, start);
}

void packets_put_annotations(struct perfetto_packets *packets, struct buffer *out,
                             const struct event *event, const uint64_t *names)
{
    for (uint32_t i = 0; i < event->type->field_count; i++) {
        if (event->values[i].state == VALUE_ABSENT)
            continue;
        size_t start = open_named(out, EVENT_ANNOTATIONS, names[i]);
        put_value(packets, out, &event->type->fields[i], &event->values[i]);
        proto_close(out, start);
    }
    for (uint32_t i = 0; i < event->file_count; i++)
        put_file(packets, out, &event->files[i]);
}
