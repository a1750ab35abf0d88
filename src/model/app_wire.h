/*
 * What libweft-trace and the recorder share. docs/app-ring.md explains it.
 *
 * The rule for growth: a program built today must work with every later recorder. So no member
 * moves and no number changes its meaning. Structs grow into their reserved bytes, which are zero
 * until then, or at their end where a size is sent. Either side ignores the invitation keys,
 * control bits, record types and trailing bytes that it does not know.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <weft/trace.h>

#define APP_MAGIC UINT64_C(0x3170706174666577) /* "weftapp1" */

/* Recorders of one process at a time, and public sockets in one network namespace. */
#define APP_RECORDERS_MAX 8

/* An invitation is text: KEY=VALUE words. The variable holds any number, separated by ';'. */
#define APP_ENVIRONMENT "WEFT_TRACE"
#define APP_INVITATION_SIZE 1016
#define APP_KEY_SIZE 32

/* With a digit from 0 to 7 after it, an abstract socket at which a new program may ask. */
#define APP_PUBLIC_SOCKET "weft-trace."

/* The name of an empty mapping, followed by the address of the door in hex. */
#define APP_DOOR_SIGN "weft-trace-door:"

/* How a recorder reaches a running program. */
struct app_door {
    uint64_t magic;
    uint64_t address; /* its own, in the program */
    uint32_t gate;    /* every site watches it; any new value but 0 makes the program look */
    uint32_t reserved[11];
    char mail[APP_RECORDERS_MAX][APP_INVITATION_SIZE]; /* the first byte is written last */
};

enum app_request {
    APP_ASK = 1,    /* answered with an invitation, or by closing the connection */
    APP_JOIN = 2,   /* carries the region's descriptor, and is not answered */
    APP_FAILED = 3, /* the program could not make a region */
};

/* Where the parts of a region are. It travels by socket, out of reach of a stray pointer. */
struct app_geometry {
    uint64_t size;
    uint64_t rings;   /* struct app_ring[ring_capacity] */
    uint64_t used;    /* a bit for each block, in 64-bit words: the program sets it, the recorder
                         clears it */
    uint64_t next;    /* for each block, the uint32_t index of the next one in its ring */
    uint64_t catalog; /* struct app_catalog_entry, one after another */
    uint64_t blocks;
    uint64_t ring_size; /* the most that one ring holds */
    uint32_t ring_capacity;
    uint32_t catalog_capacity;
    uint32_t block_size;
    uint32_t block_count;
};

/* The one message of a connection. */
struct app_hello {
    uint64_t magic;
    uint32_t request; /* enum app_request */
    int32_t error;    /* an errno value, for APP_FAILED */
    char key[APP_KEY_SIZE];
    int64_t clock_offset;   /* of CLOCK_MONOTONIC in the program's time namespace */
    uint64_t pid_namespace; /* its inode number, or 0 if unknown */
    int32_t pid;            /* in that namespace */
    uint32_t reserved;
    struct app_geometry geometry;
};

enum app_control {
    APP_USE_COUNTER = 1, /* stamp records with the CPU's counter */
    APP_BLOCK = 2,       /* wait for room */
    APP_CLOSED = 4,      /* the region is no longer read */
};

/* The start of a region. Each side writes a cache line of its own. */
struct app_region {
    uint64_t magic;
    uint32_t control; /* enum app_control */
    uint32_t stocked; /* the recorder has allocated the pages of the blocks just before this one */
    uint32_t reserved_for_recorder[12];
    uint64_t lost; /* events that had no ring to be counted in */
    uint32_t ring_count;
    uint32_t catalog_size;
    uint32_t abandoned; /* the program took the recorder for dead */
    uint32_t reserved_for_program[11];
};

/* A stream of records with one writer at a time, laid in a chain of blocks. */
struct app_ring {
    uint64_t head;      /* bytes published */
    uint64_t lost;      /* events dropped, in all */
    uint64_t lost_time; /* of the first of them since the last APP_RECORD_GAP */
    uint32_t first_block;
    uint32_t reserved_for_program[9];
    uint64_t tail; /* bytes consumed; it may lag by up to a block */
    uint64_t reserved_for_recorder[7];
};

/* A definition follows, as in the binary; then for each enum field a uint32_t count, and for each
 * of its labels an int64_t and a terminated name, all unaligned. */
struct app_catalog_entry {
    uint32_t size; /* with this header; a multiple of 8 */
    uint32_t type;
};

enum app_record_type {
    APP_RECORD_THREAD = 1,    /* struct app_thread: whose the later records are */
    APP_RECORD_GAP = 2,       /* a uint64_t: the ring's `lost` so far */
    APP_RECORD_TOO_LARGE = 3, /* a uint64_t: the size of an event that no ring could hold */
    APP_RECORD_FIRST_EVENT = 16,
};

#define APP_RINGS_MAX 16384U
#define APP_CATALOG_SIZE_MAX (16U << 20)
#define APP_TYPES_MAX 65536
#define APP_FIELDS_MAX 17
#define APP_CPU_UNKNOWN 0xff00 /* and above */
#define APP_RECORD_SIZE_MAX (8U << 20)

/* Set in a time that is nanoseconds of CLOCK_MONOTONIC and not a reading of the counter. */
#define APP_TIME_IS_CLOCK (UINT64_C(1) << 63)

/*
 * Each field of an event then has a 64-bit word. For a string, bytes or an array it is APP_NULL,
 * or the number of bytes that follow, before padding to a multiple of 8.
 */
struct app_record {
    uint32_t size; /* with this header; the low three bits are flags */
    uint16_t type;
    uint16_t cpu;
    uint64_t time;
};

#define APP_NULL UINT64_MAX
#define APP_RECORD_FLAGS 7U
#define APP_HAS_STACK 1U /* a struct app_stack follows the fields */

struct app_thread {
    int32_t tid; /* in the program's PID namespace */
    uint32_t reserved;
    char name[16];
};

/* `size` bytes from `sp` upwards follow. */
struct app_stack {
    uint64_t ip;
    uint64_t sp;
    uint64_t fp;
    uint64_t size;
};

static inline uint64_t app_padded(uint64_t size)
{
    return (size + 7) & ~UINT64_C(7);
}

static inline bool app_type_has_data(uint8_t type)
{
    return type >= WEFT_TRACE_STRING;
}

static inline bool app_type_is_array(uint8_t type)
{
    return type > WEFT_TRACE_ARRAY && type <= WEFT_TRACE_ARRAY + WEFT_TRACE_F64;
}

/* The bytes in each element of a string, bytes or an array. */
static inline size_t app_element_size(uint8_t type)
{
    if (type < WEFT_TRACE_ARRAY)
        return 1;
    unsigned element = type - WEFT_TRACE_ARRAY;
    if (element >= WEFT_TRACE_U8 && element <= WEFT_TRACE_I64)
        return (size_t)1 << (element - WEFT_TRACE_U8) % 4;
    return element == WEFT_TRACE_F64 ? 8 : element == WEFT_TRACE_F32 ? 4 : 1;
}

/* As weft_trace_define takes it and `weft list events` shows it. NULL for an unknown type. */
static inline const char *app_type_name(unsigned type)
{
    static const char names[][8] = {"u8",  "u16",  "u32", "u64", "i8",      "i16",  "i32",
                                    "i64", "bool", "f32", "f64", "pointer", "enum", "colour"};
    if (type >= WEFT_TRACE_U8 && type <= WEFT_TRACE_COLOUR)
        return names[type - WEFT_TRACE_U8];
    return type == WEFT_TRACE_STRING ? "string" : type == WEFT_TRACE_BYTES ? "bytes" : NULL;
}

/* A path if the name starts with '/', and otherwise an abstract name. Returns the size. */
static inline socklen_t app_socket_address(struct sockaddr_un *address, const char *name,
                                           size_t length)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (length > sizeof(address->sun_path) - 1)
        length = sizeof(address->sun_path) - 1;
    memcpy(address->sun_path + (name[0] != '/'), name, length);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);
}

/* `*` is any text and `?` any byte. Both sides must agree, and one may be in a signal handler. */
static inline bool app_glob_matches(const char *glob, size_t length, const char *text)
{
    size_t at = 0, after_star = 0;
    const char *retry = NULL;
    while (*text) {
        if (at < length && glob[at] == '*') {
            after_star = ++at;
            retry = text;
        } else if (at < length && (glob[at] == '?' || glob[at] == *text)) {
            at++;
            text++;
        } else if (retry) {
            at = after_star;
            text = ++retry;
        } else {
            return false;
        }
    }
    while (at < length && glob[at] == '*')
        at++;
    return at == length;
}

#if defined(__x86_64__)
#define APP_COUNTER_CLOCKSOURCE "tsc"

/* It may be read some cycles ahead of earlier instructions, but not ahead of a system call. */
static inline uint64_t app_counter(void)
{
    return __builtin_ia32_rdtsc();
}

static inline uint64_t app_counter_in_order(void)
{
    __asm__ volatile("lfence" ::: "memory");
    return app_counter();
}
#elif defined(__aarch64__)
#define APP_COUNTER_CLOCKSOURCE "arch_sys_counter"

static inline uint64_t app_counter(void)
{
    uint64_t ticks;
    __asm__ volatile("isb; mrs %0, cntvct_el0" : "=r"(ticks)::"memory");
    return ticks;
}

static inline uint64_t app_counter_in_order(void)
{
    return app_counter();
}
#else
#error "Weft runs on x86-64 and arm64"
#endif
