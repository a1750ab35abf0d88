/* The events of requests, and of what else holds a request up. See docs/requests.md. */
#pragma once

#include "model/type.h"

/* The numbers are stored in traces. */
enum request_protocol {
    PROTOCOL_TCP = 0, /* this and the next two are nameless exchanges */
    PROTOCOL_UNIX = 1,
    PROTOCOL_TLS = 2,
    PROTOCOL_HTTP = 3,
    PROTOCOL_HTTP2 = 4,
    PROTOCOL_REDIS = 5,
    PROTOCOL_POSTGRES = 6,
    PROTOCOL_MYSQL = 7,
};

enum request_role {
    REQUEST_SERVED = 0,
    REQUEST_MADE = 1,
};

/*
 * The event's thread is the one that sent or read the end of the reply, and its one file is the
 * connection. A served request lasts from the arrival of its first byte until the call that sends
 * the last byte of its reply returns. One that is made lasts from the start of the call that sends
 * its first byte until the last byte of its reply has been read.
 */
enum request_field {
    REQUEST_PROTOCOL,
    REQUEST_ROLE,
    REQUEST_NAME,   /* absent in a nameless exchange */
    REQUEST_STATUS, /* "200", "OK", "ERR", "40P01"; absent where the protocol has none */
    REQUEST_DURATION,
    /* How long bytes lay in the socket unread: the request's first, or the reply's last. */
    REQUEST_QUEUED,
    REQUEST_PEER,
    REQUEST_BYTES,
    REQUEST_REPLY_BYTES,
    REQUEST_FAILED,
    REQUEST_FD,
    REQUEST_FIRST_TID, /* the thread that read or sent the request's first byte */
    /* How long before the event the reply ended, where that showed only later; else absent. */
    REQUEST_LATE,
    REQUEST_FIELD_COUNT,
};

extern const struct label request_protocol_labels[PROTOCOL_MYSQL + 1], request_role_labels[2];

extern const struct event_type request_type;

/* The same fields, for one that had no whole reply when the recording or its connection ended. */
extern const struct event_type unanswered_request_type;

/* `duration`, `cgroup`: the thread was kept off the CPUs by a quota, for so long up to now. */
extern const struct event_type throttled_type;

/* No fields. Its one file is the TCP connection on which the kernel sent something again. */
extern const struct event_type retransmission_type;
