/*
 * Says what a descriptor stands for by looking in the task's own table at each use. Nothing is
 * replayed, so dup, fork, exec, close, passing, renames and lost records cannot make a name stale.
 */
#pragma once

#include <linux/magic.h>

#include "record/sources/common/sockets.bpf.h"
#include "record/sources/syscalls/capture.bpf.h"

#ifndef PID_FS_MAGIC
#define PID_FS_MAGIC 0x50494446
#endif

#define AT_FDCWD (-100)
#define PATH_DEPTH_MAX 96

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
