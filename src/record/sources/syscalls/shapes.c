#include <sys/uio.h>

#include "model/call_errors.h"
#include "record/sources/syscalls/rows.h"

const struct shape shape_int = {KIND_SIGNED, .size = 4};
const struct shape shape_uint = {KIND_UNSIGNED, .size = 4};
const struct shape shape_long = {KIND_SIGNED, .halves = NARROW_WORDS, .size = 8};
const struct shape shape_ulong = {KIND_UNSIGNED, .halves = NARROW_WORDS, .size = 8};
const struct shape shape_int64 = {KIND_SIGNED, .size = 8};
const struct shape shape_uint64 = {KIND_UNSIGNED, .size = 8};
const struct shape shape_bool = {KIND_BOOL, .size = 1};
const struct shape shape_hex = {KIND_UNSIGNED, DISPLAY_HEX, .halves = NARROW_WORDS, .size = 8};
const struct shape shape_hex32 = {KIND_UNSIGNED, DISPLAY_HEX, .size = 4};
const struct shape shape_pointer = {KIND_UNSIGNED, DISPLAY_POINTER, .halves = NARROW_WORDS,
                                    .size = 8};
const struct shape shape_mode = {KIND_UNSIGNED, DISPLAY_OCTAL, .size = 2};

/* An argument of 64 bits. A 32-bit program has its high half in the next register. */
static struct value decode_pair(struct call_decoder *decoder, const struct shape *shape,
                                const uint8_t *bytes, size_t size)
{
    (void)shape, (void)size;
    uint64_t low = load_unsigned(bytes, sizeof low);
    return value_unsigned(
        decoder->narrowing ? low | load_unsigned(bytes + sizeof low, sizeof low) << 32 : low);
}

const struct shape shape_offset = {KIND_SIGNED, .is_pair = true, .size = 8, .decode = decode_pair};
const struct shape shape_wide_mask = {KIND_UNSIGNED, DISPLAY_HEX, .is_pair = true, .size = 8,
                                      .decode = decode_pair};
/* Where that register is a parameter of its own. */
const struct shape shape_position = {KIND_SIGNED, .size = 8, .decode = decode_pair};

/* The name of an errno value, of either sign. */
static struct value decode_error(struct call_decoder *decoder, const struct shape *shape,
                                 const uint8_t *bytes, size_t size)
{
    (void)decoder, (void)shape;
    int64_t code = llabs(narrow(load_unsigned(bytes, size), size, true).i);
    const char *name = code && code <= CALL_ERROR_MAX ? call_error_describe((int)code).name : NULL;
    return name ? value_text(name) : value_missing(VALUE_ABSENT);
}

const struct shape shape_error = {KIND_STRING, .size = 4, .decode = decode_error};

/* A user or group id is unsigned, but for the -1 that means "unchanged". */
static struct value decode_id(struct call_decoder *decoder, const struct shape *shape,
                              const uint8_t *bytes, size_t size)
{
    (void)decoder, (void)shape;
    uint32_t id = (uint32_t)load_unsigned(bytes, size);
    return value_signed(id == UINT32_MAX >> (size < sizeof id ? 16 : 0) ? -1 : (int64_t)id);
}

const struct shape shape_id = {KIND_SIGNED, .halves = NARROW_IDS, .size = 4, .decode = decode_id};

const struct shape shape_fd = {KIND_SIGNED, DISPLAY_DESCRIPTOR, ACTION_DESCRIBE, .size = 4};
const struct shape shape_directory = {KIND_ENUM, DISPLAY_DESCRIPTOR, ACTION_DIRECTORY, .size = 4,
                                      WITH_LABELS({"AT_FDCWD", (uint64_t)-100})};
const struct shape shape_fd_pair = SEQUENCE(fd, sizeof(int), 2, .action = ACTION_DESCRIPTORS);

const struct shape shape_string = {KIND_STRING, .action = ACTION_STRING};
const struct shape shape_text = {KIND_STRING, .size = 1, .most = CHUNK_SIZE};
const struct shape shape_contents = {KIND_BYTES, .action = ACTION_CONTENTS};

enum {
    IOVEC_DATA = 2,
};

static struct value decode_iovec(struct call_decoder *decoder, const struct shape *shape,
                                 const uint8_t *bytes, size_t size)
{
    struct value *members = decode_members(decoder, shape, bytes, size);
    if (members)
        members[IOVEC_DATA] = decode_next(decoder, &shape_contents);
    return value_struct(shape, members);
}

static const struct shape shape_iovec = {
    KIND_STRUCT, .halves = NARROW_WORDS, .decode = decode_iovec,
    WITH_MEMBERS(M(struct iovec, iov_base, pointer), M(struct iovec, iov_len, ulong),
                 MADE(data, contents))};
const struct shape shape_vector =
    SEQUENCE(iovec, sizeof(struct iovec), 0, .action = ACTION_VECTOR, .halves = NARROW_WORDS);

const struct shape shape_pointers =
    SEQUENCE(pointer, sizeof(void *), CHUNK_SIZE / sizeof(void *), .halves = NARROW_WORDS);
const struct shape shape_ids = SEQUENCE(ulong, sizeof(uint64_t), CHUNK_SIZE / sizeof(uint64_t));
