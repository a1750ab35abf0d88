#include "record/sources/syscalls/decode.h"

#include <bpf/bpf.h>

#include "model/secrets.h"

#define NO_PIECE UINT32_MAX

void decoder_begin(struct call_decoder *decoder, const struct kernel_record *record,
                   const __u64 *arguments, bool is_exit)
{
    decoder->record = record;
    decoder->arguments = arguments;
    decoder->is_exit = is_exit;
    decoder->piece_count = decoder->value_count = decoder->text_size = 0;
    decoder->registered_count = decoder->next_registered = 0;
    memset(decoder->first_piece, 0xff, sizeof decoder->first_piece);
    file_names_begin(&decoder->names);

    uint64_t position = record->pieces_start;
    for (const struct piece_header *piece; (piece = kernel_next_piece(record, &position));) {
        if (piece->part != PART_PIECE)
            break;
        if (piece->kind > PIECE_REGISTERED) {
            file_names_add(&decoder->names, piece);
        } else if (piece->kind == PIECE_REGISTERED) {
            if (decoder->registered_count < READY_MAX)
                decoder->registered[decoder->registered_count++] = (int32_t)piece->detail;
        } else if (decoder->piece_count < DECODER_PIECES) {
            uint32_t *first = &decoder->first_piece[piece->detail & MEMORY_OPERAND];
            *first = MIN(*first, decoder->piece_count);
            decoder->pieces[decoder->piece_count++] = piece;
        }
    }
}

struct value *decoder_values(struct call_decoder *decoder, size_t count)
{
    if (count > DECODER_VALUES - decoder->value_count)
        return NULL;
    decoder->value_count += count;
    return decoder->values + decoder->value_count - count;
}

char *decoder_text(struct call_decoder *decoder, size_t size)
{
    if (size > DECODER_TEXT - decoder->text_size)
        return NULL;
    decoder->text_size += size;
    return decoder->text + decoder->text_size - size;
}

static const uint8_t *piece_bytes(const struct piece_header *piece)
{
    return (const uint8_t *)(piece + 1);
}

static size_t piece_length(const struct piece_header *piece)
{
    return piece->size - sizeof *piece;
}

static const struct piece_header *take_piece(struct call_decoder *decoder, enum piece_kind kind)
{
    if (decoder->next_piece >= decoder->piece_count)
        return NULL;
    const struct piece_header *piece = decoder->pieces[decoder->next_piece];
    if (piece->kind != kind || (piece->detail & MEMORY_OPERAND) != decoder->operand)
        return NULL;
    decoder->next_piece++;
    return piece;
}

/* The recorder runs behind the program, so the call has usually returned and left a copy. */
static const struct piece_header *copied_at_exit(struct call_decoder *decoder,
                                                 const struct piece_header *fault)
{
    if (decoder->is_exit || decoder->late_memory < 0)
        return NULL;
    const struct record_header *header = decoder->record->header;
    struct late_key key = {header->ts, load_unsigned(piece_bytes(fault), piece_length(fault)),
                           header->pid, decoder->operand};
    struct memory_piece late;
    if (bpf_map_lookup_elem(decoder->late_memory, &key, &late) != 0)
        return NULL;
    char *room = decoder_text(decoder, late.piece.size + sizeof(uint64_t));
    return room ? memcpy(room + -(uintptr_t)room % sizeof(uint64_t), &late, late.piece.size) : NULL;
}

/* Appends the pieces that continue `object`. One that could not be read ends it. */
static void join_contents(struct call_decoder *decoder, struct value *object)
{
    char *joined = NULL;
    for (const struct piece_header *more; (more = take_piece(decoder, PIECE_MORE));) {
        if (!joined && (joined = decoder_text(decoder, object->length)))
            object->data = memcpy(joined, object->data, object->length);
        if (!joined || more->detail & MEMORY_FAULT || !decoder_text(decoder, piece_length(more)))
            break;
        memcpy(joined + object->length, piece_bytes(more), piece_length(more));
        object->length += piece_length(more);
        object->state = more->detail & MEMORY_CUT ? VALUE_TRUNCATED : VALUE_PRESENT;
    }
}

/* The next object as raw bytes. */
static inline struct value take_object(struct call_decoder *decoder, enum piece_kind kind)
{
    const struct piece_header *piece = take_piece(decoder, kind);
    if (!piece)
        return value_missing(VALUE_ABSENT);
    if (UNLIKELY(piece->detail & MEMORY_UNKNOWN))
        return value_missing(VALUE_UNKNOWN);
    if (UNLIKELY(piece->detail & MEMORY_FAULT) && !(piece = copied_at_exit(decoder, piece)))
        return value_missing(VALUE_UNREADABLE);
    struct value object = value_bytes(piece_bytes(piece), piece_length(piece));
    if (piece->detail & MEMORY_CUT) {
        object.state = VALUE_TRUNCATED;
        if (kind == PIECE_CONTENTS)
            join_contents(decoder, &object);
    }
    return object;
}

/* The one list of strings that a call takes is a command's words. */
static struct value decode_strings(struct call_decoder *decoder)
{
    struct value *words = decoder->values + decoder->value_count;
    struct value list = value_items(words, 0);
    for (struct value string;
         (string = take_object(decoder, PIECE_MEMORY)).state != VALUE_ABSENT;) {
        struct value *item = decoder_values(decoder, 1);
        if (!item)
            return value_missing(VALUE_UNKNOWN);
        *item = string;
        list.length++;
    }
    const struct piece_header *end = take_piece(decoder, PIECE_MORE);
    if (end && end->detail & MEMORY_FAULT && !list.length)
        return value_missing(VALUE_UNREADABLE);
    if (!end && !list.length && decoder->is_exit)
        return value_missing(VALUE_ABSENT);
    arena_reset(&decoder->masked_words);
    if (!decoder->keeps_secrets)
        mask_secrets(words, list.length, &decoder->masked_words);
    list.state = end ? VALUE_TRUNCATED : VALUE_PRESENT;
    return list;
}

static struct value decode_count(struct call_decoder *decoder, const struct shape *shape)
{
    const struct piece_header *end = take_piece(decoder, PIECE_MORE);
    if (!end)
        return value_missing(VALUE_ABSENT);
    if (end->detail & (MEMORY_FAULT | MEMORY_UNKNOWN))
        return value_missing(end->detail & MEMORY_FAULT ? VALUE_UNREADABLE : VALUE_UNKNOWN);
    struct value count = value_unsigned(end->detail >> MEMORY_COUNT_SHIFT);
    if (shape->kind != KIND_STRUCT)
        return count;
    struct value *member = decoder_values(decoder, 1);
    if (member)
        *member = count;
    return value_struct(shape, member);
}

struct value decode_next(struct call_decoder *decoder, const struct shape *shape)
{
    if (shape->action == ACTION_STRINGS)
        return decode_strings(decoder);
    if (shape->action == ACTION_COUNT_STRINGS || shape->action == ACTION_COUNT_ENTRIES)
        return decode_count(decoder, shape);
    const struct piece_header *mark =
        shape_is_netlink(shape) ? take_piece(decoder, PIECE_MORE) : NULL;
    if (mark)
        decoder->mark = mark->detail >> MEMORY_COUNT_SHIFT;
    struct value object = take_object(
        decoder, mark || shape->action == ACTION_CONTENTS ? PIECE_CONTENTS : PIECE_MEMORY);
    if (!value_exists(&object))
        return object;
    struct value value = decode_bytes(decoder, shape, (const uint8_t *)object.data, object.length);
    if (value.state == VALUE_PRESENT)
        value.state = object.state;
    return value;
}

struct value decode_operand(struct call_decoder *decoder, unsigned operand,
                            const struct shape *shape)
{
    decoder->operand = operand;
    decoder->next_piece = decoder->first_piece[operand];
    if (decoder->next_piece == NO_PIECE && decoder->is_exit)
        return value_missing(VALUE_ABSENT);
    return decode_next(decoder, shape);
}

static inline bool is_plain_number(const struct shape *shape)
{
    return !shape->decode && shape->kind != KIND_STRING && shape->kind != KIND_BYTES &&
           shape->kind != KIND_STRUCT && shape->kind != KIND_SEQUENCE;
}

struct value *decode_members(struct call_decoder *decoder, const struct shape *shape,
                             const uint8_t *bytes, size_t size)
{
    struct value *values = decoder_values(decoder, shape->count);
    unsigned halving = shape_halving(shape, decoder->narrowing);
    for (uint32_t i = 0; values && i < shape->count; i++) {
        const struct shape_member *member = &shape->members[i];
        size_t offset = member->offset >> halving;
        size_t width = member->size >> (member->size >= sizeof(uint64_t) ? halving : 0);
        if (!width || offset + width > size)
            values[i] = value_missing(VALUE_ABSENT);
        else if (is_plain_number(member->shape)) /* as most are, which spares them a call */
            values[i] =
                narrow(load_unsigned(bytes + offset, width), width, shape_is_signed(member->shape));
        else
            values[i] = decode_bytes(decoder, member->shape, bytes + offset, width);
    }
    return values;
}

static struct value decode_sequence(struct call_decoder *decoder, const struct shape *shape,
                                    const uint8_t *bytes, size_t size)
{
    const struct shape_member *element = shape->members;
    size_t width = element->size >> shape_halving(shape, decoder->narrowing);
    size_t count = size / width;
    struct value *items = decoder_values(decoder, count);
    if (!items)
        return value_missing(VALUE_UNKNOWN);
    for (size_t i = 0; i < count; i++)
        items[i] = decode_bytes(decoder, element->shape, bytes + i * width, width);
    return value_items(items, count);
}

struct value decode_bytes(struct call_decoder *decoder, const struct shape *shape,
                          const uint8_t *bytes, size_t size)
{
    if (shape->decode)
        return shape->decode(decoder, shape, bytes, size);
    switch (shape->kind) {
    case KIND_STRING:
        return value_bytes(bytes, strnlen((const char *)bytes, size));
    case KIND_BYTES:
        return value_bytes(bytes, size);
    case KIND_STRUCT:
        return value_struct(shape, decode_members(decoder, shape, bytes, size));
    case KIND_SEQUENCE:
        return decode_sequence(decoder, shape, bytes, size);
    default:
        /* Only a null pointer behind ACTION_COPY_INDIRECT leaves a number with no bytes. */
        if (!size)
            return value_missing(VALUE_NULL);
        return narrow(load_unsigned(bytes, size), size, shape_is_signed(shape));
    }
}

struct value decode_bit_list(struct call_decoder *decoder, const uint8_t *bytes, size_t count)
{
    struct value list = value_items(decoder->values + decoder->value_count, 0);
    for (size_t first = 0; first < count; first += 8) {
        for (unsigned bits = bytes[first / 8]; bits; bits &= bits - 1) {
            size_t number = first + (size_t)__builtin_ctz(bits);
            if (number >= count)
                break;
            struct value *item = decoder_values(decoder, 1);
            if (!item)
                return value_missing(VALUE_UNKNOWN);
            *item = value_unsigned(number);
            list.length++;
        }
    }
    return list;
}
