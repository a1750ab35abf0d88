/* What the kernel programs, or the tracer in their place, say about stream sockets. */
#pragma once

#include "record/sources/common/call_pieces.h"

enum {
    RECORD_SOCKET = RECORD_BASE_REQUESTS,
    RECORD_PLAIN_TEXT,
};

/* A record's detail is one of these, with enum socket_flags. */
enum socket_happening {
    SOCKET_ACCEPTED,
    SOCKET_CONNECTING,
    SOCKET_SENDING, /* a call that sends has begun */
    SOCKET_SENT,    /* and has returned, with a size of 0 if it failed */
    SOCKET_RECEIVED,
    SOCKET_UNREAD, /* bytes lie in it as the recording ends; without an inode if it is unaccepted */
    /* The rest say nothing of a connection that has not been heard of. */
    SOCKET_PEER_CLOSED,
    SOCKET_SHUT_DOWN,         /* for sending */
    SOCKET_CLOSED,            /* by the last descriptor that stood for it */
    SOCKET_DESCRIPTOR_CLOSED, /* which may or may not have been the last */
    SOCKET_LET_GO,            /* by a descriptor that was not the last */
    SOCKET_STILL_OPEN,        /* as the recording ends, though it was let go */
    SOCKET_RETRANSMITTED,
    /* The rest are of a process, not of one socket. */
    SOCKET_RANGE_CLOSED, /* the descriptors from `fd` to `size` */
    SOCKET_BYPASSED,     /* one was given to io_uring */
    SOCKET_USED_BY_32_BITS,
    SOCKET_NOTHING,
};

enum socket_flags {
    SOCKET_HAPPENING = 0xff,
    SOCKET_HAS_POSITIONS = 1 << 8,
    SOCKET_IS_PASSIVE = 1 << 9, /* it came from a listening socket */
    SOCKET_IS_ACTIVE = 1 << 10,
    SOCKET_SKIPPED_SOME = 1 << 11,      /* the call moved more bytes than its records tell of */
    SOCKET_HAS_MORE = 1 << 12,          /* another record of the same call follows */
    SOCKET_SENDS_UNANNOUNCED = 1 << 15, /* on TCP, no SOCKET_SENDING comes before a SOCKET_SENT */
};

/* A PIECE_INET or PIECE_UNIX follows most of them. */
struct socket_record {
    struct record_header header;
    __u64 key;   /* no two sockets have the same at one time */
    __u64 inode; /* tells a socket from an earlier one with its key */
    __s32 fd;
    __u32 size;
    /* TCP's numbers for the next byte to be sent and to be read, after the call. */
    __u32 send_position;
    __u32 read_position;
};

enum plain_text_use {
    PLAIN_TEXT_READS = 1 << 0,
    PLAIN_TEXT_SENDS = 1 << 1,
    PLAIN_TEXT_ENDS = 1 << 2,
    PLAIN_TEXT_COUNTS_APART = 1 << 3, /* the size is written through the fourth argument */
};

/* A call of OpenSSL's has returned. The detail is its enum plain_text_use. */
struct plain_text_record {
    struct record_header header;
    __u64 stream;
    __u64 began;
    __u32 size; /* 0 if the result could not be seen */
    __u32 padding;
};

enum {
    PIECE_HEAD = 32, /* a part of a transfer's first bytes */
    PIECE_TAIL,      /* a part of its last bytes */
    PIECE_ARRIVALS,  /* the detail is the position of the transfer's first byte */
    PIECE_MOMENT,
    PIECE_ORIGIN,
};

/* When all the bytes that were read had arrived, or when a send began. */
struct moment_piece {
    struct piece_header piece;
    __u64 ts;
};

/* The positions of a TCP connection's very first bytes. */
struct origin_piece {
    struct piece_header piece;
    __u32 send_position;
    __u32 read_position;
};

#define HEAD_MOST (4 * CHUNK_SIZE)
#define PIPELINE_HEAD_MOST (64 * CHUNK_SIZE) /* see may_begin_pipeline */
#define TAIL_MOST 64U
#define ARRIVALS_KEPT 6U
#define WATCHED_SOCKETS_MOST 16384U

/* The bytes from position `start` up to `end` reached the socket at this time. */
struct arrival {
    __u32 start;
    __u32 end;
    __u64 ts;
};

struct arrivals_piece {
    struct piece_header piece;
    struct arrival arrivals[ARRIVALS_KEPT];
};

/* What the kernel programs remember of a socket, by its key. */
struct watched_socket {
    struct arrival arrivals[ARRIVALS_KEPT];
    __u64 traced_inode;     /* set once a traced process has used it */
    __u64 sender_inode;     /* see note_unix_sending */
    __u64 pipelining_inode; /* see may_begin_pipeline */
    __s32 introduced_fd;
    __u32 may_serve_http;
    __u32 introduced_to; /* the process whose record had its description; see light.bpf.h */
    __u32 next_slot;
    /* A Unix socket has no positions, so they are counted here. */
    __u32 arrived_position;
    __u32 read_position;
    __u16 is_in_step;
    __u16 was_let_go;
};

/*
 * A long transfer is usually one body, whose middle does not matter. But in some protocols it may
 * be many messages, and then more of it is captured, on that socket from then on. This tells them
 * by their first four bytes: Redis, PostgreSQL's extended queries, and frames of HTTP/2.
 */
static inline int may_begin_pipeline(const __u8 *bytes)
{
    __u8 first = bytes[0];
    if (first == '*' || first == '$' || first == ':')
        return bytes[1] >= '0' && bytes[1] <= '9';
    if (first == 'P' || first == 'B' || first == '1' || first == '2')
        return !bytes[1] && !bytes[2];
    return first ? first == '+' : (bytes[1] || bytes[2]) && (bytes[3] <= 1 || bytes[3] == 8);
}

/* How a system call uses a socket. */
enum socket_call {
    CALL_UNRELATED,
    CALL_CLOSE_RANGE,
    CALL_CONNECT,
    CALL_SHUTDOWN,
    CALL_CLOSE,
    CALL_REPLACE, /* closes its second argument */
    /* Those before matter only as they begin. */
    CALL_ACCEPT,
    CALL_SPLICE,
    /* The rest are transfers on the first argument. */
    CALL_BUFFER,
    CALL_VECTOR,
    CALL_MESSAGE,
    CALL_MESSAGES,
    CALL_FILE,
};

struct socket_call_shape {
    __u8 call; /* enum socket_call */
    __u8 sends;
    __u8 flags_argument; /* or 0 */
    __u8 padding;
};

#define SOCKET_CALLS 512U

static inline int socket_call_matters_at_entry(struct socket_call_shape shape)
{
    return shape.sends || shape.call == CALL_SPLICE ||
           (shape.call != CALL_UNRELATED && shape.call < CALL_ACCEPT);
}

static inline int socket_call_matters_at_exit(struct socket_call_shape shape)
{
    return shape.call >= CALL_ACCEPT;
}

/* Linux's MSG_OOB, MSG_PEEK and MSG_ERRQUEUE: these take nothing out of the stream. */
#define RECEIVES_NOTHING 0x2003U
#define RECEIVES_UNSEEN 0x20U /* MSG_TRUNC */
#define CLOSES_AT_EXEC 4U     /* CLOSE_RANGE_CLOEXEC */

struct request_constants {
    __u32 hears_unix_arrivals; /* from Linux 6.4 */
    __u32 has_file_count;      /* until Linux 6.12 */
    struct socket_call_shape shapes[SOCKET_CALLS];
};

/* Whether position `a` comes before `b`. Positions wrap around. */
static inline int position_is_before(__u32 a, __u32 b)
{
    return (__s32)(a - b) < 0;
}

/* Whether the error says that the other end has gone: EPIPE, ECONNRESET or ETIMEDOUT. */
static inline int is_broken_connection(__s64 result)
{
    return result == -32 || result == -104 || result == -110;
}

/* What the start of a call means, and for which descriptor. `*fd` begins as the first argument. */
static inline enum socket_happening socket_call_beginning(struct socket_call_shape shape,
                                                          __u32 second, __u32 third, __u32 *fd)
{
    switch (shape.call) {
    case CALL_CONNECT:
        return SOCKET_CONNECTING;
    case CALL_SHUTDOWN:
        return second ? SOCKET_SHUT_DOWN : SOCKET_NOTHING; /* 0 is SHUT_RD */
    case CALL_CLOSE:
        return SOCKET_CLOSED;
    case CALL_REPLACE:
        if (*fd == second)
            return SOCKET_NOTHING;
        *fd = second;
        return SOCKET_CLOSED;
    case CALL_SPLICE:
        *fd = third;
        return SOCKET_SENDING;
    default:
        return shape.sends ? SOCKET_SENDING : SOCKET_NOTHING;
    }
}

/* Whether a 32-bit program's call is read, write or one of their kin, on its first argument. */
static inline int is_32_bit_transfer(__u32 number)
{
    if (number == 3 || number == 4 || number == 145 || number == 146)
        return 1;
#if defined(__TARGET_ARCH_x86) || defined(__x86_64__)
    __u32 x32 = number - 0x40000000U;
    return number == 337 || number == 345 || number - 369 < 4 || x32 < 2 || x32 == 44 ||
           x32 - 515 < 5;
#else
    return number - 289 < 4 || number - 296 < 2 || number == 365 || number == 374;
#endif
}

/* Whether it is i386's socketcall for a transfer. Its second argument points to the descriptor. */
static inline int is_socketcall_transfer(__u32 number, __u32 first)
{
#if defined(__TARGET_ARCH_x86) || defined(__x86_64__)
    return number == 102 && first >= 9 && first != 18; /* from SYS_SEND, but not SYS_ACCEPT4 */
#else
    return (void)number, (void)first, 0;
#endif
}

/* Whether a call that receives has left the stream as it was. */
static inline int receives_nothing(struct socket_call_shape shape, __u64 flags, __u64 third,
                                   __s64 result)
{
    return flags & RECEIVES_NOTHING || (shape.call == CALL_BUFFER && !third) ||
           (result < 0 && !is_broken_connection(result));
}
