/* Finds a descriptor's file, and describes the files that have no path, sockets above all. */
#pragma once

#include "record/sources/common/call_pieces.h"
#include "record/sources/common/kernel_memory.bpf.h"
#include "record/sources/common/ring.bpf.h"

enum {
    AF_UNIX = 1,
    AF_INET = 2,
    AF_INET6 = 10,
    AF_NETLINK = 16,
    AF_PACKET = 17,
};

static __always_inline __u64 descriptor_table(__u64 task)
{
    return READ(files_struct, READ(task_struct, task, files), fdt);
}

/* Where the table keeps the descriptor's file, or 0. */
static __always_inline __u64 descriptor_slot(__u64 task, __u32 fd)
{
    __u64 table = descriptor_table(task);
    if (fd >= READ_AS(__u32, fdtable, table, max_fds))
        return 0;
    return READ(fdtable, table, fd) + fd * sizeof(void *);
}

static __always_inline __u64 descriptor_file(__u64 task, __u32 fd)
{
    __u64 slot = descriptor_slot(task, fd);
    return slot ? READ_AT(__u64, slot) : 0;
}

static __always_inline __u64 file_inode_number(__u64 file)
{
    return READ(inode, READ(file, file, f_inode), i_ino);
}

/*
 * Every socket's file has the same table of operations, and no other file has it. Once one socket
 * has shown where that is, a file is told without a visit to its dentry or inode, which a call on a
 * socket does not otherwise bring into the cache.
 */
static __u64 socket_operations;

static __always_inline bool has_socket_operations(__u64 file)
{
    return READ(file, file, f_op) == socket_operations;
}

/*
 * For a file that seems by other means to be a socket. One that was opened with O_PATH is none, and
 * one that is being closed may by now be anything. Neither has a socket that points back to it.
 */
static __always_inline void learn_socket_operations(__u64 file)
{
    __u64 operations = READ(file, file, f_op);
    if (READ(socket, READ(file, file, private_data), file) == file &&
        READ(file, file, f_op) == operations)
        socket_operations = operations;
}

union description {
    struct piece_header piece;
    struct named_piece named;
    struct inet_piece inet;
    struct unix_piece local;
};

/* These fill in a piece and its kind, and return its size, or 0 if there is nothing to say. */
__noinline int describe_named(union description *out, __u64 file, __u32 file_class, __u64 name)
{
    if (!out)
        return 0;
    out->piece.kind = PIECE_NAMED;
    out->named.inode = file_inode_number(file);
    out->named.file_class = file_class;
    long size = 1;
    if (name)
        size =
            bpf_probe_read_kernel_str(out->named.name, sizeof out->named.name, (const void *)name);
    return size > 0 ? __builtin_offsetof(struct named_piece, name) + size - 1 : 0;
}

static __always_inline int describe_inet(union description *out, __u64 file, __u64 sock, bool is_v6)
{
    struct inet_piece *inet = &out->inet;
    inet->piece.kind = PIECE_INET;
    inet->is_v6 = is_v6;
    inet->type = READ_AS(__u16, sock, sock, sk_type);
    inet->protocol = READ_AS(__u16, sock, sock, sk_protocol);
    /* The port in sock_common is given up when the connection is reset; this one stays. */
    inet->ports[0] = READ_AS(__u16, inet_sock, sock, inet_sport);
    inet->ports[1] = READ_AS(__u16, sock_common, sock, skc_dport);
    if (RARELY(is_v6)) {
        __u64 local = sock + OFFSET(sock_common, skc_v6_rcv_saddr);
        __u64 peer = sock + OFFSET(sock_common, skc_v6_daddr);
        inet->addresses[0][0] = READ_AT(__u64, local);
        inet->addresses[0][1] = READ_AT(__u64, local + 8);
        inet->addresses[1][0] = READ_AT(__u64, peer);
        inet->addresses[1][1] = READ_AT(__u64, peer + 8);
    } else {
        /* The kernel compares these two as one word. The peer's comes first. */
        __u64 pair = READ(sock_common, sock, skc_daddr);
        inet->addresses[0][0] = pair >> 32;
        inet->addresses[1][0] = (__u32)pair;
        inet->addresses[0][1] = inet->addresses[1][1] = 0;
    }
    inet->inode = file_inode_number(file);
    return sizeof *inet;
}

/* Returns the length. */
static __always_inline __u64 copy_unix_name(char *name, __u64 sock)
{
    __u64 address = READ(unix_sock, sock, addr);
    if (!address)
        return 0;
    __u64 length = READ_AS(__u32, unix_address, address, len) - sizeof(__u16);
    __u64 path = address + OFFSET(unix_address, name) + sizeof(__u16);
    CLAMP(length, UNIX_NAME_MAX);
    return bpf_probe_read_kernel(name, length, (const void *)path) ? 0 : length;
}

__noinline int describe_unix(union description *out, __u64 file, __u64 sock)
{
    if (!out)
        return 0;
    struct unix_piece *ends = &out->local;
    ends->piece.kind = PIECE_UNIX;
    ends->inodes[0] = file_inode_number(file);
    ends->inodes[1] = ends->lengths[1] = 0;
    __u64 length = ends->lengths[0] = copy_unix_name(ends->names, sock);
    __u64 peer = READ(unix_sock, sock, peer);
    if (peer) {
        length += ends->lengths[1] = copy_unix_name(ends->names + length, peer);
        /* A peer has no file before it is accepted, nor after it is closed. */
        __u64 peer_socket = READ(sock, peer, sk_socket);
        __u64 peer_file = peer_socket ? READ(socket, peer_socket, file) : 0;
        if (peer_file)
            ends->inodes[1] = file_inode_number(peer_file);
    }
    return __builtin_offsetof(struct unix_piece, names) + length;
}

/* `file` is 0 for a connection that has not been accepted. */
static __always_inline int describe_sock(union description *out, __u64 file, __u64 sock)
{
    __u16 family = sock ? READ_AS(__u16, sock_common, sock, skc_family) : 0;
    if (family == AF_INET || family == AF_INET6)
        return describe_inet(out, file, sock, family == AF_INET6);
    /* Where these sockets are a module, their types are not among the kernel's. */
    if (family == AF_UNIX && OFFSET(unix_sock, peer))
        return describe_unix(out, file, sock);
    return describe_named(out, file,
                          family == AF_NETLINK  ? FILE_NETLINK
                          : family == AF_PACKET ? FILE_PACKET
                                                : FILE_SOCKET,
                          0);
}

static __always_inline int describe_socket(union description *out, __u64 file)
{
    __u64 socket = READ(file, file, private_data);
    return describe_sock(out, file, socket ? READ(socket, socket, sk) : 0);
}
