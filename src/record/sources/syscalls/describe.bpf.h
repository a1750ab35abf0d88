/*
 * Says what a descriptor stands for by looking in the task's own table at each use. Nothing is
 * replayed, so dup, fork, exec, close, passing, renames and lost records cannot make a name stale.
 */
#pragma once

#include <linux/magic.h>

#include "record/sources/syscalls/capture.bpf.h"

#ifndef PID_FS_MAGIC
#define PID_FS_MAGIC 0x50494446
#endif

enum {
    AF_UNIX = 1,
    AF_INET = 2,
    AF_INET6 = 10,
    AF_NETLINK = 16,
    AF_PACKET = 17,
};

#define AT_FDCWD (-100)
#define PATH_DEPTH_MAX 96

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

enum walk_result {
    WALK_ON,
    WALK_DONE,
    WALK_FAILED,
};

static __always_inline bool copy_component(struct capture *capture, __u64 name, __u64 length)
{
    struct ring *ring = ring_at(capture->ring);
    if (!ring)
        return false;
    struct memory_piece *component = reserve(capture, ring, sizeof *component);
    if (!component)
        return false;
    OPAQUE(length);
    if (length > CHUNK_SIZE || bpf_probe_read_kernel(component->bytes, length, (const void *)name))
        return false;
    add_piece(ring, &component->piece, PIECE_COMPONENT, 0, sizeof component->piece + length);
    return true;
}

/* One step towards the task's root, across a mount point if need be. */
__noinline int walk_up(struct capture *capture, int copies_names)
{
    if (!capture)
        return WALK_FAILED;
    __u64 dentry = capture->walk.dentry, mount = capture->walk.mount;
    if (dentry == capture->walk.root_dentry && mount == capture->walk.root_mount)
        return WALK_DONE;
    if (dentry == READ(vfsmount, mount, mnt_root)) {
        __u64 outer = mount - OFFSET(mount, mnt);
        __u64 parent = READ(mount, outer, mnt_parent);
        if (parent == outer)
            return WALK_DONE;
        capture->walk.dentry = READ(mount, outer, mnt_mountpoint);
        capture->walk.mount = parent + OFFSET(mount, mnt);
        return parent ? WALK_ON : WALK_FAILED;
    }
    __u64 parent = READ(dentry, dentry, d_parent);
    if (!parent || parent == dentry)
        return WALK_FAILED;
    __u64 hash_and_length = READ(dentry, dentry, hash_len);
    __u64 length = hash_and_length >> 32;
    capture->walk.fingerprint =
        hash_add(hash_add(capture->walk.fingerprint, dentry), hash_and_length);
    capture->walk.length += length + 1;
    capture->walk.dentry = parent;
    if (copies_names && !copy_component(capture, READ(dentry, dentry, name), length))
        return WALK_FAILED;
    return WALK_ON;
}

/*
 * Leaves a fingerprint of the whole path, made from the hash that the kernel keeps of each name.
 * The inode number tells apart unnamed temporary files, whose names are not hashed.
 */
__noinline int walk_path(struct capture *capture, __u64 path, int copies_names)
{
    if (!capture)
        return false;
    capture->walk.dentry = READ(path, path, dentry);
    capture->walk.mount = READ(path, path, mnt);
    capture->walk.fingerprint = READ(inode, READ(dentry, capture->walk.dentry, d_inode), i_ino);
    capture->walk.length = 0;
    for (__u32 depth = 0; depth < PATH_DEPTH_MAX; depth++) {
        int result = walk_up(capture, copies_names);
        if (result != WALK_ON)
            return result == WALK_DONE;
    }
    return false;
}

/* Sends the names only if this ring has not carried them since it last lost a record. */
static __always_inline int describe_path(struct capture *capture, struct ring *ring, __u32 fd,
                                         __u64 path)
{
    __u64 root = READ(task_struct, capture->task, fs) + OFFSET(fs_struct, root);
    capture->walk.root_dentry = READ(path, root, dentry);
    capture->walk.root_mount = READ(path, root, mnt);
    if (!walk_path(capture, path, false))
        return 0;
    __u64 fingerprint = capture->walk.fingerprint;
    __u64 slot = fingerprint & (PATH_SLOTS - 1);
    __u64 stamp = fingerprint ^ (RING_ONCE(ring->gaps) + 1) * HASH_FACTOR;
    __u32 flags = PATH_RECALL;
    if (capture->known_paths[slot] != stamp) {
        __u64 start = ring->cursor;
        /* A rename meanwhile could have mixed two names. */
        if (!walk_path(capture, path, true) || !walk_path(capture, path, false) ||
            capture->walk.fingerprint != fingerprint) {
            ring->cursor = start;
            return 0;
        }
        flags = 0;
        if (capture->walk.length <= PATH_SLOT_LENGTH) {
            capture->known_paths[slot] = stamp;
            flags = PATH_REMEMBER;
        }
    }
    __u64 dentry = READ(path, path, dentry);
    if (!READ(dentry, dentry, hash_back) && READ(dentry, dentry, d_parent) != dentry)
        flags |= PATH_DELETED;
    struct path_piece *piece = reserve(capture, ring, sizeof *piece);
    if (!piece)
        return 0;
    piece->fingerprint = fingerprint;
    piece->slot = capture->ring * PATH_SLOTS + slot;
    piece->flags = flags;
    add_piece(ring, &piece->piece, PIECE_PATH, fd, sizeof *piece);
    return 0;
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
    if (is_v6) {
        __u64 local = sock + OFFSET(sock_common, skc_v6_rcv_saddr);
        __u64 peer = sock + OFFSET(sock_common, skc_v6_daddr);
        inet->addresses[0][0] = READ_AT(__u64, local);
        inet->addresses[0][1] = READ_AT(__u64, local + 8);
        inet->addresses[1][0] = READ_AT(__u64, peer);
        inet->addresses[1][1] = READ_AT(__u64, peer + 8);
    } else {
        inet->addresses[0][0] = READ_AS(__u32, sock_common, sock, skc_rcv_saddr);
        inet->addresses[1][0] = READ_AS(__u32, sock_common, sock, skc_daddr);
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
    OPAQUE(length);
    if (length > UNIX_NAME_MAX)
        length = UNIX_NAME_MAX;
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

static __always_inline int describe_socket(union description *out, __u64 file)
{
    __u64 socket = READ(file, file, private_data);
    __u64 sock = socket ? READ(socket, socket, sk) : 0;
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

#define HAS_PATH (-1)

/* Like those above, or HAS_PATH. */
static __always_inline int describe_file(union description *out, __u64 file)
{
    __u64 path = file + OFFSET(file, f_path);
    __u64 dentry = READ(path, path, dentry);
    __u64 magic = READ(super_block, READ(dentry, dentry, d_sb), s_magic);
    if (magic == SOCKFS_MAGIC)
        return describe_socket(out, file);
    if (magic == PIPEFS_MAGIC || magic == PID_FS_MAGIC)
        return describe_named(out, file, magic == PIPEFS_MAGIC ? FILE_PIPE : FILE_PIDFD, 0);
    if (magic == ANON_INODE_FS_MAGIC)
        return describe_named(out, file, FILE_ANONYMOUS, READ(dentry, dentry, name));
    /* As in d_path: these make up their names, unless they have been mounted somewhere. */
    __u64 operations = READ(dentry, dentry, d_op);
    if (!operations || !READ(dentry_operations, operations, d_dname) ||
        dentry == READ(vfsmount, READ(path, path, mnt), mnt_root))
        return HAS_PATH;
    if (magic != NSFS_MAGIC)
        return describe_named(out, file, FILE_MEMORY, READ(dentry, dentry, name));
    operations = READ(ns_common, READ(inode, READ(file, file, f_inode), i_private), ops);
    return describe_named(out, file, FILE_NAMESPACE, READ(proc_ns_operations, operations, name));
}

#define WORKING_DIRECTORY 1

/*
 * With `only_file`, says nothing unless the descriptor stands for that file. With WORKING_DIRECTORY
 * in its place, names that instead.
 */
__noinline int describe(struct capture *capture, __u32 fd, __u64 only_file)
{
    if (!capture)
        return 0;
    struct ring *ring = ring_at(capture->ring);
    if (!ring || ring->cursor > capture->budget_end)
        return 0;
    __u64 path = 0, slot = 0, file = 0;
    if (only_file == WORKING_DIRECTORY) {
        path = READ(task_struct, capture->task, fs) + OFFSET(fs_struct, pwd);
    } else {
        slot = descriptor_slot(capture->task, fd);
        file = slot ? READ_AT(__u64, slot) : 0;
        if (!file || (only_file && file != only_file))
            return 0;
        union description *out = reserve(capture, ring, sizeof *out);
        if (!out)
            return 0;
        int size = describe_file(out, file);
        if (size > 0)
            add_piece(ring, &out->piece, out->piece.kind, fd, size);
        else if (size == HAS_PATH)
            path = file + OFFSET(file, f_path);
    }
    if (path)
        describe_path(capture, ring, fd, path);
    /* We hold no reference, so another thread may have closed the file as it was being read. */
    if (slot && READ_AT(__u64, slot) != file)
        add_mark(capture, PIECE_RETRACT, fd);
    return 0;
}

static __always_inline int describe_directory(struct capture *capture, __s32 fd)
{
    if (fd == AT_FDCWD && !capture->is_relative)
        return 0;
    return describe(capture, fd, fd == AT_FDCWD ? WORKING_DIRECTORY : 0);
}
