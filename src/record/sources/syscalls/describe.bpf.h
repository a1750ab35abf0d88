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
#define WALK_BATCH 8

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
    if (!component || length > CHUNK_SIZE)
        return false;
    CLAMP(length, CHUNK_SIZE);
    if (bpf_probe_read_kernel(component->bytes, length, (const void *)name))
        return false;
    add_piece(ring, &component->piece, PIECE_COMPONENT, 0, sizeof component->piece + length);
    return true;
}

/* One step towards the task's root, across a mount point if need be. */
static __always_inline enum walk_result walk_up(struct capture *capture, bool copies_names)
{
    __u64 dentry = capture->walk.dentry, mount = capture->walk.mount;
    if (dentry == capture->walk.root_dentry && mount == capture->walk.root_mount)
        return WALK_DONE;
    if (dentry == capture->walk.mount_root) {
        __u64 outer = mount - OFFSET(mount, mnt);
        __u64 parent = READ(mount, outer, mnt_parent);
        if (parent == outer)
            return WALK_DONE;
        capture->walk.dentry = READ(mount, outer, mnt_mountpoint);
        capture->walk.mount = parent + OFFSET(mount, mnt);
        capture->walk.mount_root = READ(vfsmount, capture->walk.mount, mnt_root);
        return parent ? WALK_ON : WALK_FAILED;
    }
    __u64 parent = READ(dentry, dentry, d_parent);
    if (RARELY(!parent || parent == dentry))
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

__noinline int copy_next_name(struct capture *capture)
{
    return capture ? walk_up(capture, true) : WALK_FAILED;
}

/* Enough for most paths, so that they take one call. */
__noinline int walk_some(struct capture *capture)
{
    if (!capture)
        return WALK_FAILED;
    enum walk_result result = WALK_ON;
    /* Clang 13 keeps the counter on the stack, where some verifiers follow only whole words. */
#pragma nounroll
    for (__u64 i = 0; i < WALK_BATCH && result == WALK_ON; i++)
        result = walk_up(capture, false);
    return result;
}

/*
 * A walk leaves a fingerprint of the whole path, made from the hash that the kernel keeps of each
 * name. The inode number tells apart unnamed temporary files, whose names are not hashed.
 */
static __always_inline void begin_walk(struct capture *capture, __u64 path)
{
    capture->walk.mount = READ(path, path, mnt);
    capture->walk.mount_root = READ(vfsmount, capture->walk.mount, mnt_root);
    __u64 dentry = capture->walk.dentry = READ(path, path, dentry);
    capture->walk.fingerprint = capture->walk.length = capture->walk.is_deleted = 0;
    if (RARELY(!READ(dentry, dentry, hash_back))) {
        capture->walk.fingerprint = READ(inode, READ(dentry, dentry, d_inode), i_ino);
        capture->walk.is_deleted = READ(dentry, dentry, d_parent) != dentry;
    }
}

/* Returns whether it reached the root. */
__noinline int walk_path(struct capture *capture, __u64 path, int copies_names)
{
    if (!capture)
        return false;
    begin_walk(capture, path);
    int result = WALK_ON;
    for (__u32 i = 0; copies_names && i < PATH_DEPTH_MAX && result == WALK_ON; i++)
        result = copy_next_name(capture);
    for (__u32 i = 0; !copies_names && i < PATH_DEPTH_MAX / WALK_BATCH && result == WALK_ON; i++)
        result = walk_some(capture);
    return result == WALK_DONE;
}

/* Sends the names only if this ring has not carried them since it last lost a record. */
static __always_inline void describe_path(struct capture *capture, struct ring *ring, __u32 fd,
                                          __u64 path, struct path_piece *piece)
{
    __u64 root = READ(task_struct, capture->task, fs) + OFFSET(fs_struct, root);
    capture->walk.root_dentry = READ(path, root, dentry);
    capture->walk.root_mount = READ(path, root, mnt);
    if (RARELY(!walk_path(capture, path, false)))
        return;
    __u64 fingerprint = capture->walk.fingerprint;
    __u64 slot = fingerprint & (PATH_SLOTS - 1);
    __u64 stamp = fingerprint ^ (RING_ONCE(ring->gaps) + 1) * HASH_FACTOR;
    __u32 flags = PATH_RECALL;
    if (RARELY(capture->known_paths[slot] != stamp)) {
        __u64 start = ring->cursor;
        /* A rename meanwhile could have mixed two names. */
        if (!walk_path(capture, path, true) || !walk_path(capture, path, false) ||
            capture->walk.fingerprint != fingerprint) {
            ring->cursor = start;
            return;
        }
        if (!(piece = reserve(capture, ring, sizeof *piece)))
            return;
        flags = 0;
        if (capture->walk.length <= PATH_SLOT_LENGTH) {
            capture->known_paths[slot] = stamp;
            flags = PATH_REMEMBER;
        }
    }
    piece->fingerprint = fingerprint;
    piece->slot = capture->ring * PATH_SLOTS + slot;
    piece->flags = flags | capture->walk.is_deleted * PATH_DELETED;
    add_piece(ring, &piece->piece, PIECE_PATH, fd, sizeof *piece);
}

#define HAS_PATH (-1)

/* Like those above, or HAS_PATH. For the files that describe_file cannot tell at a glance. */
__noinline int describe_other_file(union description *out, __u64 file)
{
    if (!out)
        return 0;
    __u64 path = file + OFFSET(file, f_path);
    __u64 dentry = READ(path, path, dentry);
    __u64 magic = READ(super_block, READ(dentry, dentry, d_sb), s_magic);
    if (magic == SOCKFS_MAGIC) {
        learn_socket_operations(file);
        return describe_socket(out, file);
    }
    if (magic == PIPEFS_MAGIC || magic == PID_FS_MAGIC)
        return describe_named(out, file, magic == PIPEFS_MAGIC ? FILE_PIPE : FILE_PIDFD, 0);
    if (magic == ANON_INODE_FS_MAGIC)
        return describe_named(out, file, FILE_ANONYMOUS, READ(dentry, dentry, name));
    /* As in d_path: these make up their names, unless they have been mounted somewhere. */
    if (dentry == READ(vfsmount, READ(path, path, mnt), mnt_root))
        return HAS_PATH;
    if (magic != NSFS_MAGIC)
        return describe_named(out, file, FILE_MEMORY, READ(dentry, dentry, name));
    __u64 operations = READ(ns_common, READ(inode, READ(file, file, f_inode), i_private), ops);
    return describe_named(out, file, FILE_NAMESPACE, READ(proc_ns_operations, operations, name));
}

static __always_inline int describe_file(union description *out, __u64 file)
{
    if (has_socket_operations(file))
        return describe_socket(out, file);
    __u64 operations = READ(dentry, READ(path, file + OFFSET(file, f_path), dentry), d_op);
    if (!operations || !READ(dentry_operations, operations, d_dname))
        return HAS_PATH;
    return describe_other_file(out, file);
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
    if (RARELY(!ring || ring->cursor > capture->budget_end))
        return 0;
    union description *out = reserve(capture, ring, sizeof *out);
    if (RARELY(!out))
        return 0;
    __u64 path = 0, slot = 0, file = 0;
    if (RARELY(only_file == WORKING_DIRECTORY)) {
        path = READ(task_struct, capture->task, fs) + OFFSET(fs_struct, pwd);
    } else {
        slot = descriptor_slot(capture->task, fd);
        file = slot ? READ_AT(__u64, slot) : 0;
        if (RARELY(!file || (only_file && file != only_file)))
            return 0;
        int size = describe_file(out, file);
        if (size > 0)
            add_piece(ring, &out->piece, out->piece.kind, fd, size);
        else if (size == HAS_PATH)
            path = file + OFFSET(file, f_path);
    }
    if (path)
        describe_path(capture, ring, fd, path, (void *)out);
    /* We hold no reference, so another thread may have closed the file as it was being read. */
    if (RARELY(slot && READ_AT(__u64, slot) != file))
        add_mark(capture, PIECE_RETRACT, fd);
    return 0;
}

static __always_inline int describe_directory(struct capture *capture, __s32 fd)
{
    if (fd == AT_FDCWD && !capture->is_relative)
        return 0;
    return describe(capture, fd, fd == AT_FDCWD ? WORKING_DIRECTORY : 0);
}
