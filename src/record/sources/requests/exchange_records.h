/* What exchanges.bpf.h says of a plain HTTP exchange, in place of its bytes. */
#pragma once

#include "record/sources/common/socket_records.h"

enum {
    RECORD_EXCHANGE = RECORD_PLAIN_TEXT + 1,
};

/* The largest request, and the longest headers of a reply, that the kernel looks through. */
#define EXCHANGE_TEXT_MOST 1024U
#define EXCHANGE_LINE_MOST 128U

/* One whole GET that was read at once, and so much of its reply as has been sent. */
struct http_exchange {
    __u64 key, inode; /* as in struct socket_record */
    __u64 arrived;    /* or 0 */
    __u64 read_at;
    __u64 sent_at;                      /* the end of the latest send */
    __u32 read_position, send_position; /* between the request and the reply */
    __u32 pid, reader, sender;
    __s32 fd;
    __u32 sent; /* 0 if the reply has not begun, and then the next three are not set */
    __u32 body_size;
    __u16 head_size, status;
    __u16 request_size, line_size;
    __u8 line[EXCHANGE_LINE_MOST]; /* the request's first, with its end. A record stops there. */
};

struct exchange_record {
    struct record_header header;
    struct http_exchange exchange;
};
