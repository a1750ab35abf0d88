/* The keys and values of a user's maps as fields. Unlike a probe's values, they are never cut. */
#pragma once

#include "model/value.h"
#include "probe/ctype.h"

/* It runs parallel to a struct field. */
struct stored_type {
    uint64_t bit_offset; /* from the start of what holds it */
    uint64_t bit_size;
    uint32_t count; /* of a sequence's elements */
    bool is_signed;
    const struct stored_type *members;
};

/*
 * Describes `size` bytes of this type in `field`, whose name stays. What has no type (NULL), or
 * cannot be shown by it, becomes bytes. False without memory.
 */
bool stored_type_init(struct stored_type *stored, struct field *field, struct ctype *type,
                      uint32_t size, struct arena *arena);

/* A value, or the copies of one that the CPUs have. */
struct stored_bytes {
    const uint8_t *data;
    uint32_t copies;
    uint32_t stride;
};

/*
 * Of several copies, an integer is their sum. Anything else is what the copies that are not zero
 * agree on, or else unknown. The result points into the bytes and the arena.
 */
struct value stored_type_decode(const struct stored_type *stored, const struct field *field,
                                struct stored_bytes bytes, struct arena *arena);

bool bytes_are_zero(const uint8_t *bytes, size_t size);
