/* Values in the layout that metadata.c declares: little-endian, with no padding. */
#include "export/ctf/plan.h"
#include "formats/escape.h"
#include "formats/text_values.h"

void ctf_plan_find_shape(const struct node *parent, const struct value *values, uint8_t *shape)
{
    for (const struct node *node = parent->children; node < parent->children + parent->child_count;
         node++) {
        const struct value *value = &values[node->source];
        uint8_t *seen = &shape[node->place];
        *seen |= (uint8_t)(1 << value->state);
        if (node->kind < KIND_STRING || !value_exists(value))
            continue;
        if (node->kind == KIND_STRING && value->length && memchr(value->data, 0, value->length)) {
            *seen |= SEEN_NUL_BYTE;
        } else if (node->kind == KIND_STRUCT) {
            ctf_plan_find_shape(node, value->items, shape);
        } else if (node->kind == KIND_SEQUENCE) {
            const struct value *length = node->length ? &values[node->length->source] : NULL;
            if (length && (length->state != VALUE_PRESENT || length->u != value->length))
                *seen |= SEEN_OTHER_LENGTH;
            for (uint32_t i = 0; i < value->length; i++)
                ctf_plan_find_shape(node, &value->items[i], shape);
        }
    }
}

void ctf_encode_string(struct buffer *out, const char *data, size_t size)
{
    if (size)
        buffer_append(out, data, strnlen(data, size));
    ENCODE(out, uint8_t, 0);
}

static void encode_value(const struct node *node, const struct value *value, const uint8_t *shape,
                         struct buffer *out)
{
    if (node->kind == KIND_STRING && !(shape[node->place] & SEEN_NUL_BYTE)) {
        ctf_encode_string(out, value->data, value->length);
    } else if (node->kind == KIND_STRING || node->kind == KIND_BYTES) {
        ENCODE(out, uint32_t, value->length);
        buffer_append(out, value->data, value->length);
    } else if (node->kind == KIND_STRUCT) {
        ctf_plan_encode(node, value->items, shape, out);
    } else if (node->kind == KIND_SEQUENCE) {
        if (!node_shares_length(node, shape[node->place]))
            ENCODE(out, uint32_t, value->length);
        for (uint32_t i = 0; i < value->length; i++)
            ctf_plan_encode(node, &value->items[i], shape, out);
    } else if (node->kind == KIND_BOOL || node->form == FORM_EPOLL_BITS) {
        ENCODE(out, uint8_t, value->u);
    } else {
        ENCODE(out, uint64_t, value->u);
    }
}

void ctf_plan_encode(const struct node *parent, const struct value *values, const uint8_t *shape,
                     struct buffer *out)
{
    for (const struct node *node = parent->children; node < parent->children + parent->child_count;
         node++) {
        const struct value *value = &values[node->source];
        uint8_t seen = shape[node->place];
        if (seen_needs_note(seen))
            ENCODE(out, uint8_t, value->state);
        if (seen_is_optional(seen))
            ENCODE(out, uint8_t, value_exists(value));
        if (value_exists(value))
            encode_value(node, value, shape, out);
    }
}

static void encode_files(const struct event *event, struct buffer *out)
{
    for (uint32_t i = 0; i < event->file_count; i++) {
        const struct event_file *file = &event->files[i];
        if (i)
            PUT_LITERAL(out, ", ");
        put_signed(out, file->fd);
        put_char(out, '<');
        if (file->length && memchr(file->name, 0, file->length))
            escape_terminal(out, file->name, file->length);
        else
            buffer_append(out, file->name, file->length);
        put_char(out, '>');
    }
    put_char(out, 0);
}

static void encode_stack(const struct stack *stack, struct buffer *out)
{
    for (uint32_t i = 0; i < stack->count; i++) {
        const struct frame *frame = &stack->frames[i];
        if (i)
            PUT_LITERAL(out, "; ");
        if (frame->function)
            buffer_append_text(out, frame->function);
        else
            text_put_frame_name(out, frame);
        if (!frame->file)
            continue;
        PUT_LITERAL(out, " at ");
        buffer_append_text(out, basename(frame->file));
        put_char(out, ':');
        put_unsigned(out, frame->line);
    }
    if (stack->end != STACK_ROOT)
        buffer_append_text(out, stack->count ? "; [incomplete]" : "[incomplete]");
    put_char(out, 0);
}

/* Each is one string, since babeltrace 2.0 aborts on a sequence in an event's own context. */
void ctf_encode_context(const struct event *event, struct buffer *out)
{
    if (event->file_count)
        encode_files(event, out);
    if (event->stack)
        encode_stack(event->stack, out);
}
