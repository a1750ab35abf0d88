/* Writes Thrift's compact protocol, in which Parquet has its page headers and its footer. */
#pragma once

#include "base/put.h"
#include "base/varint.h"

enum thrift_type {
    THRIFT_TRUE = 1,
    THRIFT_FALSE = 2,
    THRIFT_I32 = 5,
    THRIFT_I64 = 6,
    THRIFT_BINARY = 8,
    THRIFT_LIST = 9,
    THRIFT_STRUCT = 12,
};

/* For a field's id: the value is an element of a list, or the outermost struct. */
enum {
    THRIFT_ELEMENT = 0,
};

/* Starts as {out}. The ids of a struct's fields must rise, by at most 15 at a time. */
struct thrift {
    struct buffer *out;
    size_t depth;
    int latest_ids[8];
};

static inline void put_zigzag(struct buffer *out, int64_t number)
{
    put_varint(out, (uint64_t)number << 1 ^ (number < 0 ? UINT64_MAX : 0));
}

static inline void thrift_field(struct thrift *thrift, int id, enum thrift_type type)
{
    if (id == THRIFT_ELEMENT)
        return;
    put_char(thrift->out, (char)((id - thrift->latest_ids[thrift->depth]) << 4 | (int)type));
    thrift->latest_ids[thrift->depth] = id;
}

static inline void thrift_i32(struct thrift *thrift, int id, int64_t number)
{
    thrift_field(thrift, id, THRIFT_I32);
    put_zigzag(thrift->out, number);
}

static inline void thrift_i64(struct thrift *thrift, int id, int64_t number)
{
    thrift_field(thrift, id, THRIFT_I64);
    put_zigzag(thrift->out, number);
}

static inline void thrift_binary(struct thrift *thrift, int id, const void *data, size_t size)
{
    thrift_field(thrift, id, THRIFT_BINARY);
    put_varint(thrift->out, size);
    buffer_append(thrift->out, data, size);
}

static inline void thrift_text(struct thrift *thrift, int id, const char *text)
{
    thrift_binary(thrift, id, text, strlen(text));
}

/* Its elements follow, and nothing closes it. */
static inline void thrift_list(struct thrift *thrift, int id, enum thrift_type type, size_t count)
{
    thrift_field(thrift, id, THRIFT_LIST);
    put_char(thrift->out, (char)(MIN(count, 15U) << 4 | type));
    if (count >= 15)
        put_varint(thrift->out, count);
}

static inline void thrift_open(struct thrift *thrift, int id)
{
    thrift_field(thrift, id, THRIFT_STRUCT);
    thrift->latest_ids[++thrift->depth] = 0;
}

static inline void thrift_close(struct thrift *thrift)
{
    put_char(thrift->out, 0);
    thrift->depth--;
}

/* A struct with no fields, as most members of Parquet's unions are. */
static inline void thrift_empty(struct thrift *thrift, int id)
{
    thrift_open(thrift, id);
    thrift_close(thrift);
}
