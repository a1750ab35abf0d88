/* What a file descriptor stands for, as facts. Its name (struct event_file) is only for showing. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The numbers are stored in traces. */
enum descriptor_kind {
    DESCRIPTOR_UNKNOWN = 0,
    DESCRIPTOR_FILE = 1, /* anything with a path: also a folder, a device, a FIFO or a memfd */
    DESCRIPTOR_PIPE = 2,
    DESCRIPTOR_TCP = 3, /* Multipath TCP too */
    DESCRIPTOR_UDP = 4,
    DESCRIPTOR_UNIX = 5,
    DESCRIPTOR_OTHER_SOCKET = 6, /* has ends if it is of the Internet, as SCTP is */
    DESCRIPTOR_EVENTFD = 7,
    DESCRIPTOR_EPOLL = 8,
    DESCRIPTOR_TIMERFD = 9,
    DESCRIPTOR_SIGNALFD = 10,
    DESCRIPTOR_PIDFD = 11,
    DESCRIPTOR_INOTIFY = 12,
    DESCRIPTOR_IO_URING = 13,
    DESCRIPTOR_OTHER = 14, /* a namespace, a BPF map and the like */
    DESCRIPTOR_KINDS,
};

/* One end of an Internet socket. All is zero while the socket is not bound, or not connected. */
struct socket_end {
    uint8_t address[16]; /* in network order; one of IPv4 takes the first 4 bytes */
    uint16_t port;       /* in host order */
    uint16_t family;     /* AF_INET or AF_INET6 */
};

/* What does not apply or is not known is zero. There is no padding, so memcmp compares two. */
struct descriptor {
    uint64_t kind; /* enum descriptor_kind */
    /* The inode of a pipe or a socket. Traces of format 1 lack it where a socket has an address. */
    uint64_t identity;
    /* Of a Unix socket's peer, which has none before it is accepted, nor after it is closed. */
    uint64_t peer_identity;
    struct socket_end local;
    struct socket_end remote;
};

static inline bool descriptor_is_socket(const struct descriptor *descriptor)
{
    return descriptor->kind >= DESCRIPTOR_TCP && descriptor->kind <= DESCRIPTOR_OTHER_SOCKET;
}

static inline bool descriptor_is_tcp_or_udp(const struct descriptor *descriptor)
{
    return descriptor->kind == DESCRIPTOR_TCP || descriptor->kind == DESCRIPTOR_UDP;
}

/* In these, ::ffff:a.b.c.d is the same address as a.b.c.d. */
bool socket_end_is_loopback(const struct socket_end *end);
bool socket_ends_equal(const struct socket_end *a, const struct socket_end *b);

/* "127.0.0.1:80" or "[::1]:80". */
struct socket_end_text {
    char text[64];
} format_socket_end(const struct socket_end *end);

/* Whether the two are known to be the ends of one pipe, or of one connection. */
bool descriptors_are_joined(const struct descriptor *a, const struct descriptor *b);

/*
 * Whether what one TCP or UDP socket sends could arrive at the other. Only ports are compared,
 * since addresses may be wildcards or be translated on the way, and a missing port matches any: so
 * a client may reach the socket that listens for it.
 */
bool descriptor_may_reach(const struct descriptor *sender, const struct descriptor *receiver);

/* The kind of a file that has no inode of its own, from the kernel's class for it: "[eventfd]". */
enum descriptor_kind descriptor_kind_of_class(const char *class_name, size_t length);
