/*
 * The layout of a kernel tracepoint's records, from the text of its `format` file, and the values
 * in such a record. Both the text and the records are untrusted.
 */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "base/error.h"
#include "model/event.h"

#define FTRACE_FORMAT_SIZE_MAX (1 << 20)
#define FTRACE_FIELDS_MAX 256

/* The kernel that wrote the records. */
struct ftrace_machine {
    bool big_endian;
    uint8_t long_size;
};

#define FTRACE_THIS_MACHINE                                                                        \
    ((struct ftrace_machine){__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__, sizeof(long)})

enum ftrace_storage {
    FTRACE_INLINE,   /* `size` bytes at `offset` */
    FTRACE_DYNAMIC,  /* 32 bits at `offset`: a length above a place in the record (__data_loc) */
    FTRACE_RELATIVE, /* the same, with the place counted from the end of that word (__rel_loc) */
    FTRACE_TRAILING, /* from `offset` to the end of the record */
};

/* How a field's bytes become its value. All but the first give text. */
enum ftrace_rendering {
    FTRACE_RAW,
    FTRACE_LINE,     /* a string, less the newline that ends it */
    FTRACE_SYMBOL,   /* the name of the function at an address */
    FTRACE_CONSTANT, /* the string at an address */
    FTRACE_MESSAGE,  /* the address of a trace_printk format, and then its packed arguments */
    FTRACE_IPV4,
    FTRACE_IPV6,
    FTRACE_SOCKET_ADDRESS,
    FTRACE_MAC,
    FTRACE_UUID,
};

/* What lay at the kernel's addresses. Each gives NULL for one that it does not know. */
struct ftrace_names {
    void *context;
    const char *(*symbol)(void *context, uint64_t address); /* may itself be NULL */
    const char *(*constant)(void *context, uint64_t address);
};

/* Where a field lies in a record. */
struct ftrace_place {
    uint32_t offset;
    uint32_t size;
    uint8_t storage;      /* enum ftrace_storage */
    uint8_t element_size; /* of an integer, or of each one in a sequence; otherwise 1 */
    uint8_t rendering;    /* enum ftrace_rendering */
    bool is_signed;
};

struct ftrace_format {
    /*
     * Named SYSTEM:NAME. It lacks the common_* fields, with which every record starts. After the
     * record's own come fields that give names for some of those.
     */
    struct event_type type;
    const struct ftrace_place *places; /* one for each field of the type */
    const char *system;
    const char *name;
    uint32_t id;         /* the record's first 16 bits, and the config of its perf event */
    uint32_t fixed_size; /* of a record, without its dynamic and trailing data */
    struct ftrace_place common_pid;
    struct ftrace_machine machine;
    const struct ftrace_names *names;
};

/*
 * The format lives in the arena, and `names` must last as long. A print format that is not
 * understood leaves the fields raw.
 */
struct error *ftrace_format_parse(struct arena *arena, struct ftrace_machine machine,
                                  const struct ftrace_names *names, const char *system,
                                  const char *text, struct ftrace_format **result);

/* Room for the values of one record at a time. Zero is empty. */
struct ftrace_values {
    struct value fields[FTRACE_FIELDS_MAX];
    ARRAY(struct value) elements;
    struct buffer text;
};

void ftrace_values_deinit(struct ftrace_values *values);

/*
 * One value for each field of the type, which point into `values` and into the record. What lies
 * outside the record is VALUE_UNREADABLE.
 */
const struct value *ftrace_decode(const struct ftrace_format *format, const void *record,
                                  size_t size, struct ftrace_values *values);

/* The thread that was running (common_pid), or -1. */
int32_t ftrace_record_tid(const struct ftrace_format *format, const void *record, size_t size);

static inline uint64_t ftrace_sign_extend(uint64_t number, size_t size)
{
    unsigned spare = 64 - 8 * (unsigned)size;
    return (uint64_t)((int64_t)(number << spare) >> spare);
}

static inline uint64_t ftrace_mask(size_t size)
{
    return UINT64_MAX >> (64 - 8 * size);
}

/* An integer of 1, 2, 4 or 8 bytes. */
static inline uint64_t ftrace_read(struct ftrace_machine machine, const void *data, size_t size)
{
    bool swapped = machine.big_endian != FTRACE_THIS_MACHINE.big_endian;
    union {
        uint8_t u8;
        uint16_t u16;
        uint32_t u32;
        uint64_t u64;
    } word;
    switch (size) {
    case 2:
        memcpy(&word, data, 2);
        return swapped ? __builtin_bswap16(word.u16) : word.u16;
    case 4:
        memcpy(&word, data, 4);
        return swapped ? __builtin_bswap32(word.u32) : word.u32;
    case 8:
        memcpy(&word, data, 8);
        return swapped ? __builtin_bswap64(word.u64) : word.u64;
    default:
        return *(const uint8_t *)data;
    }
}
