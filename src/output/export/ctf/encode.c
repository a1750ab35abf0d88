/* Values in the layout that metadata.c declares: little-endian, with no padding. */
#include "base/escape.h"
#include "output/events/text_values.h"
#include "output/export/ctf/plan.h"

enum {
    /* Padding can make an event far larger than its values. */
    OUTPUT_SIZE_MAX = 256 << 20,
};

struct ctf_encoder {
    const uint8_t *shape;
    const uint32_t *rooms;
    struct buffer *out;
};

static uint8_t measure_string(const struct value *value, uint8_t before)
{
    uint8_t emptiness = value->length ? 0 : SEEN_EMPTY;
    bool is_mixed = before & SEEN_VALUE && (before & SEEN_EMPTY) != emptiness;
    bool has_nul = value->length && memchr(value->data, 0, value->length);
    return emptiness | (is_mixed || has_nul ? SEEN_NOT_TEXT : 0);
}

static void measure(struct encoding_plan *plan, const struct plan_node *parent,
                    const struct value *values)
{
    for (const struct plan_node *node = parent->children;
         node < parent->children + parent->child_count; node++) {
        const struct value *value = &values[node->source];
        uint8_t *seen = &plan->shape[node->place];
        uint8_t before = *seen;
        *seen |= (uint8_t)(1 << value->state);
        if (node->kind < KIND_STRING || !value_exists(value))
            continue;
        if (node->room_name)
            plan->rooms[node->place] = MAX(plan->rooms[node->place], value->length);
        if (node->kind == KIND_STRING) {
            *seen |= measure_string(value, before);
        } else if (node->kind == KIND_STRUCT) {
            measure(plan, node, value->items);
        } else if (node->kind == KIND_SEQUENCE) {
            const struct value *length = node->length ? &values[node->length->source] : NULL;
            if (length && (length->state != VALUE_PRESENT || length->u != value->length))
                *seen |= SEEN_OTHER_LENGTH;
            for (uint32_t i = 0; i < value->length; i++)
                measure(plan, node, &value->items[i]);
        }
    }
}

void ctf_plan_measure(struct encoding_plan *plan, const struct value *values)
{
    memset(plan->shape, 0, plan->shape_size);
    for (const struct plan_node *node = plan->first_padded; node; node = node->next_padded)
        plan->rooms[node->place] = 0;
    measure(plan, &plan->root, values);
}

void ctf_encode_string(struct buffer *out, const char *data, size_t size)
{
    if (size)
        buffer_append(out, data, strnlen(data, size));
    ENCODE(out, uint8_t, 0);
}

static void encode_members(const struct ctf_encoder *encoder, const struct plan_node *parent,
                           const struct value *values);

static void encode_elements(const struct ctf_encoder *encoder, const struct plan_node *node,
                            const struct value *value)
{
    struct buffer *out = encoder->out;
    uint32_t room = node->room_name ? encoder->rooms[node->place] : value->length;
    if (!node_shares_length(node, encoder->shape[node->place]))
        ENCODE(out, uint32_t, value->length);
    if (node->kind == KIND_SEQUENCE) {
        for (uint32_t i = 0; i < room && out->size <= OUTPUT_SIZE_MAX && !out->failed; i++)
            encode_members(encoder, node, i < value->length ? &value->items[i] : NULL);
        return;
    }
    buffer_append(out, value->data, value->length);
    uint8_t *padding = buffer_room(out, room - value->length);
    if (padding) {
        memset(padding, 0, room - value->length);
        out->size += room - value->length;
    }
}

static void encode_value(const struct ctf_encoder *encoder, const struct plan_node *node,
                         const struct value *value)
{
    if (node_has_length(node, encoder->shape[node->place]))
        encode_elements(encoder, node, value);
    else if (node->kind == KIND_STRING)
        ctf_encode_string(encoder->out, value->data, value->length);
    else if (node->kind == KIND_STRUCT)
        encode_members(encoder, node, value->items);
    else if (node->kind == KIND_BOOL || node->form == FORM_EPOLL_BITS)
        ENCODE(encoder->out, uint8_t, value->u);
    else
        ENCODE(encoder->out, uint64_t, value->u);
}

/* Without values, it appends fillers. A signed one is -1, since 0 is a descriptor and a result. */
static void encode_members(const struct ctf_encoder *encoder, const struct plan_node *parent,
                           const struct value *values)
{
    for (const struct plan_node *node = parent->children;
         node < parent->children + parent->child_count; node++) {
        uint8_t seen = encoder->shape[node->place];
        const struct value *value = values ? &values[node->source] : NULL;
        if (seen_needs_note(seen))
            ENCODE(encoder->out, uint8_t, value ? value->state : VALUE_ABSENT);
        if (LIKELY(value && value_exists(value)))
            encode_value(encoder, node, value);
        else if (!node_is_left_out(node, seen))
            encode_value(encoder, node, &(struct value){.i = node->kind == KIND_SIGNED ? -1 : 0});
    }
}

bool ctf_plan_encode(const struct encoding_plan *plan, const struct value *values,
                     const uint8_t *shape, struct buffer *out)
{
    for (const struct plan_node *node = plan->first_padded; node; node = node->next_padded)
        if (node_is_padded(node, shape[node->place]))
            ENCODE(out, uint32_t, plan->rooms[node->place]);
    encode_members(&(struct ctf_encoder){shape, plan->rooms, out}, &plan->root, values);
    return out->size <= OUTPUT_SIZE_MAX;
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
        else /* without flags, which would give the start of the function for the address */
            frame_put_name(out, &(struct frame){frame->module, frame->address});
        if (!frame->file)
            continue;
        PUT_LITERAL(out, " at ");
        buffer_append_text(out, basename(frame->file));
        put_char(out, ':');
        put_unsigned(out, frame->line);
    }
    if (stack->end != STACK_ROOT || !stack->count)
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
