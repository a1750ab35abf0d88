#include "model/call_errors.h"
#include "record/sources/syscalls/layout.h"

#define X32_NUMBER 0x3fffffffU

/* fds_length, overflow and fds. A call that wrote nothing has an empty list. */
static struct value *decode_ready(struct call_decoder *decoder, const struct field_source *source,
                                  struct value *values)
{
    struct value list = decode_operand(decoder, source->operand, source->shape);
    if (list.state == VALUE_ABSENT)
        list = value_items(decoder->values, 0);
    *values++ = value_unsigned(list.length);
    *values++ = value_unsigned(list.state == VALUE_TRUNCATED);
    *values++ = list;
    return values;
}

/* id, abi and, at entry, args. */
static struct value *decode_unknown(struct call_decoder *decoder, struct value *values)
{
    uint32_t plan = decoder->record->header->piece.detail & CALL_PLAN;
    uint64_t number = decoder->arguments[ARGUMENTS_MAX];
    *values++ = narrow(plan == PLAN_X32 ? number & X32_NUMBER : number, sizeof(int), true);
    plan = plan >= PLAN_FIRST_NARROW ? PLAN_COMPAT : plan;
    *values++ = value_signed(plan > PLAN_UNKNOWN ? plan - PLAN_UNKNOWN : 0);
    if (decoder->is_exit)
        return values;
    struct value *words = decoder_values(decoder, ARGUMENTS_MAX);
    for (size_t i = 0; i < ARGUMENTS_MAX; i++)
        words[i] = narrow(decoder->arguments[i], plan == PLAN_COMPAT ? 4 : 8, false);
    *values++ = value_items(words, ARGUMENTS_MAX);
    return values;
}

static struct value decode_result(struct call_decoder *decoder, const struct field_source *source)
{
    const struct call_record *call = (const void *)decoder->record->header;
    if (is_error((int64_t)call->words[0]) || call->header.piece.detail & CALL_NO_RESULT)
        return value_missing(VALUE_ABSENT);
    return decode_bytes(decoder, source->shape, (const uint8_t *)call->words, source->size);
}

static struct value *decode_source(struct call_decoder *decoder, const struct field_source *source,
                                   struct value *values)
{
    const __u64 *word = &decoder->arguments[source->operand];
    decoder->is_written = source->origin == FROM_OUTPUT;
    if (source->origin == FROM_READY)
        return decode_ready(decoder, source, values);
    if (source->origin == FROM_UNKNOWN_CALL)
        return decode_unknown(decoder, values);
    if (source->origin == FROM_EXTRA)
        *values = decode_operand(decoder, TAG_EXTRA, source->shape);
    else if (source->origin == FROM_RESULT)
        *values = decode_result(decoder, source);
    else if (source->origin == FROM_REGISTER)
        *values = decode_bytes(decoder, source->shape, (const uint8_t *)word, source->size);
    else if (!decoder->is_exit && !*word)
        *values = value_missing(VALUE_NULL);
    else
        *values = decode_operand(decoder, source->operand, source->shape);
    return values + 1;
}

/* arm64 extends the sign of a 32-bit program's result, even where that is an address. */
static inline struct value result_of(const struct side_layout *layout, uint64_t word)
{
    bool is_narrow_address = UNLIKELY(layout->narrowing) &&
                             layout->type.fields[0].display == DISPLAY_POINTER &&
                             !call_failed((int64_t)word);
    return value_unsigned(is_narrow_address ? (uint32_t)word : word);
}

const struct event_type *call_decode(struct call_decoder *decoder, const struct side_layout *layout,
                                     const struct kernel_record *record, enum side side,
                                     struct value *values)
{
    const struct call_record *call = (const void *)record->header;
    const __u64 *arguments = call->words + side;
    if (side == SIDE_EXIT)
        *values++ = call->header.piece.detail & CALL_NO_RESULT ? value_missing(VALUE_UNKNOWN)
                                                               : result_of(layout, call->words[0]);
    if (layout->is_plain) {
        decoder->names.count = 0;
        for (uint32_t i = 0; i < layout->source_count; i++) {
            const struct field_source *source = &layout->sources[i];
            values[i] = narrow(arguments[source->operand], source->size, source->is_signed);
        }
        return &layout->type;
    }
    decoder_begin(decoder, record, arguments, side == SIDE_EXIT);
    decoder->narrowing = layout->narrowing;
    for (uint32_t i = 0; i < layout->source_count; i++) {
        const struct field_source *source = &layout->sources[i];
        if (source->origin == FROM_REGISTER && !source->shape->decode)
            *values++ = narrow(arguments[source->operand], source->size, source->is_signed);
        else
            values = decode_source(decoder, source, values);
    }
    bool is_short = layout->short_type.name && values[-1].state == VALUE_ABSENT;
    return is_short ? &layout->short_type : &layout->type;
}
