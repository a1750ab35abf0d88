/* The pieces in which records of system calls carry memory, and what descriptors stand for. */
#pragma once

#include "kernel/ring_wire.h"

#define ARGUMENTS_MAX 6
#define CHUNK_SIZE 4096U /* the most that one piece holds */
#define SELECT_MAX 4096U

enum piece_kind {
    /* Memory. The detail is the operand, with enum memory_flags. */
    PIECE_MEMORY,
    PIECE_CONTENTS,
    PIECE_MORE, /* continues the contents before it, or ends a list of strings */
    /* For each ready epoll entry. The detail is the registered descriptor, or -1. */
    PIECE_REGISTERED,
    /* A name within the path that follows, leaf first. */
    PIECE_COMPONENT,
    /* What a descriptor stands for. The detail is the descriptor. */
    PIECE_PATH,
    PIECE_NAMED,
    PIECE_INET,
    PIECE_UNIX,
    PIECE_LINK,    /* a path, as its link in /proc gives it */
    PIECE_RETRACT, /* it was closed while it was being named */
};

struct memory_piece {
    struct piece_header piece;
    __u8 bytes[CHUNK_SIZE + 8];
};

/* Each ring remembers the short paths that it has carried, and so does the recorder. */
#define PATH_SLOTS 256U
#define PATH_SLOT_LENGTH 256U

enum path_flags {
    PATH_REMEMBER = 1 << 0,
    PATH_RECALL = 1 << 1,
    PATH_DELETED = 1 << 2,
};

struct path_piece {
    struct piece_header piece;
    __u64 fingerprint;
    __u32 slot; /* counted over all rings */
    __u32 flags;
};

enum file_class {
    FILE_PIPE,
    FILE_SOCKET,
    FILE_NETLINK,
    FILE_PACKET,
    FILE_ANONYMOUS,
    FILE_PIDFD,
    FILE_NAMESPACE,
    FILE_MEMORY,
};

struct named_piece {
    struct piece_header piece;
    __u64 inode;
    __u64 file_class;
    char name[264]; /* to the end of the piece, without a terminator */
};

/* Local first, then the peer. In network order, with an IPv4 address at the start of its room. */
struct inet_piece {
    struct piece_header piece;
    __u64 inode;
    __u8 is_v6;
    __u8 type;
    __u16 protocol;
    __u16 ports[2];
    __u64 addresses[2][2];
};

#define UNIX_NAME_MAX 108U

struct unix_piece {
    struct piece_header piece;
    __u64 inodes[2];
    __u32 lengths[2];
    char names[2 * UNIX_NAME_MAX]; /* one after the other */
};
