#include <sys/uio.h>

#include "record/sources/syscalls/rows.h"

const struct shape shape_int = {KIND_SIGNED, .size = 4};
const struct shape shape_uint = {KIND_UNSIGNED, .size = 4};
const struct shape shape_long = {KIND_SIGNED, .size = 8};
const struct shape shape_ulong = {KIND_UNSIGNED, .size = 8};
const struct shape shape_bool = {KIND_BOOL, .size = 1};
const struct shape shape_hex = {KIND_UNSIGNED, DISPLAY_HEX, .size = 8};
const struct shape shape_hex32 = {KIND_UNSIGNED, DISPLAY_HEX, .size = 4};
const struct shape shape_pointer = {KIND_UNSIGNED, DISPLAY_POINTER, .size = 8};
const struct shape shape_mode = {KIND_UNSIGNED, DISPLAY_OCTAL, .size = 2};

/* A user or group id is unsigned, but for the -1 that means "unchanged". */
static struct value decode_id(struct call_decoder *decoder, const struct shape *shape,
                              const uint8_t *bytes, size_t size)
{
    (void)decoder, (void)shape;
    uint32_t id = (uint32_t)load_unsigned(bytes, size);
    return value_signed(id == UINT32_MAX ? -1 : (int64_t)id);
}

const struct shape shape_id = {KIND_SIGNED, .size = 4, .decode = decode_id};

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

static const struct shape shape_iovec = {KIND_STRUCT, .decode = decode_iovec,
                                         WITH_MEMBERS(M(struct iovec, iov_base, pointer),
                                                      M(struct iovec, iov_len, ulong),
                                                      MADE(data, contents))};
const struct shape shape_vector = SEQUENCE(iovec, sizeof(struct iovec), 0, .action = ACTION_VECTOR);

const struct shape shape_pointers = SEQUENCE(pointer, sizeof(void *), CHUNK_SIZE / sizeof(void *));
const struct shape shape_ids = SEQUENCE(ulong, sizeof(uint64_t), CHUNK_SIZE / sizeof(uint64_t));
