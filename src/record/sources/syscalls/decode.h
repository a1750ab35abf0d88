/* Turns the pieces of a record into values, by their shapes. Nothing is allocated for an event. */
#pragma once

#include "base/arena.h"
#include "record/sources/common/file_names.h"
#include "record/sources/common/kernel.h"
#include "record/sources/syscalls/table.h"

#define DECODER_VALUES 32768U
#define DECODER_PIECES 4096U
#define DECODER_TEXT (2 * CONTENTS_MAX + 65536U)
#define READY_MAX (CHUNK_SIZE / EPOLL_EVENT_SIZE)

struct call_decoder {
    const struct kernel_record *record;
    const __u64 *arguments; /* at an exit, only if the call has something to write back */
    bool is_written;        /* the parameter in hand is one that the kernel wrote back */
    bool is_exit;
    uint8_t narrowing; /* enum narrowing, of the call in hand */
    uint32_t mark;     /* the number that came before netlink's contents */
    int late_memory;   /* the map's descriptor, or -1 */
    bool keeps_secrets;
    struct arena masked_words;
    struct file_names names;

    /* The memory pieces, and where each operand's begin. */
    uint32_t operand;
    uint32_t next_piece;
    uint32_t piece_count;
    uint32_t first_piece[OPERANDS];
    /* Of the ready epoll entries, in order. */
    uint32_t registered_count;
    uint32_t next_registered;
    uint32_t value_count;
    uint32_t text_size;

    const struct piece_header *pieces[DECODER_PIECES];
    int32_t registered[READY_MAX];
    struct value values[DECODER_VALUES];
    char text[DECODER_TEXT];
};

/* Sorts the record's pieces, and names its descriptors in decoder->names. */
void decoder_begin(struct call_decoder *decoder, const struct kernel_record *record,
                   const __u64 *arguments, bool is_exit);

/* The memory that was copied for an operand; VALUE_ABSENT if none was. */
struct value decode_operand(struct call_decoder *decoder, unsigned operand,
                            const struct shape *shape);

/* Likewise for the next object of the operand in hand. */
struct value decode_next(struct call_decoder *decoder, const struct shape *shape);

struct value decode_bytes(struct call_decoder *decoder, const struct shape *shape,
                          const uint8_t *bytes, size_t size);

/* Those of a struct's members that are MADE, or lie past `size`, are absent. NULL without room. */
struct value *decode_members(struct call_decoder *decoder, const struct shape *shape,
                             const uint8_t *bytes, size_t size);

/* The numbers of the bits that are set among the first `count`. */
struct value decode_bit_list(struct call_decoder *decoder, const uint8_t *bytes, size_t count);

/* Room until the next record, or NULL. */
struct value *decoder_values(struct call_decoder *decoder, size_t count);
char *decoder_text(struct call_decoder *decoder, size_t size);

static inline struct value value_struct(const struct shape *shape, const struct value *members)
{
    return members ? value_items(members, shape->count) : value_missing(VALUE_UNKNOWN);
}

/* Both architectures are little-endian. */
static inline uint64_t load_unsigned(const uint8_t *bytes, size_t size)
{
    uint64_t number = 0;
    if (size >= sizeof(uint64_t))
        memcpy(&number, bytes, sizeof(uint64_t));
    else if (size == sizeof(uint32_t))
        memcpy(&number, bytes, sizeof(uint32_t));
    else
        while (size--)
            number = number << 8 | bytes[size];
    return number;
}

/* 1 if the shape is half as wide in this call, otherwise 0. */
static inline unsigned shape_halving(const struct shape *shape, unsigned narrowing)
{
    return (shape->halves & narrowing) != 0;
}

static inline size_t decoder_word_size(const struct call_decoder *decoder)
{
    return decoder->narrowing ? sizeof(uint32_t) : sizeof(uint64_t);
}

static inline bool shape_is_netlink(const struct shape *shape)
{
    return shape->action == ACTION_NETLINK || shape->action == ACTION_NETLINK_MESSAGE;
}

static inline bool shape_is_signed(const struct shape *shape)
{
    return shape->kind == KIND_SIGNED || (shape->kind == KIND_ENUM && !shape->is_unsigned_enum);
}

/* Keeps the low `size` bytes of a word, as the kernel does of a register. */
static inline struct value narrow(uint64_t word, size_t size, bool is_signed)
{
    unsigned shift = 64 - 8 * (unsigned)size;
    word <<= shift;
    return is_signed ? value_signed((int64_t)word >> shift) : value_unsigned(word >> shift);
}
