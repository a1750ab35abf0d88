/* The identity and the path of a mapped file. */
#pragma once

#include <linux/magic.h>

#include "record/sources/common/kernel_types.bpf.h"
#include "record/sources/common/stack_mappings_wire.h"

struct super_block___code {
    __u32 s_dev;
    unsigned long s_magic;
} KERNEL_TYPE;

struct timespec64___code {
    __s64 tv_sec;
    long tv_nsec;
} KERNEL_TYPE;

struct inode___code {
    struct super_block___code *i_sb;
    unsigned long i_ino;
    __s64 i_size;
    __u32 i_generation;
    struct timespec64___code i_mtime;   /* to Linux 6.6 */
    struct timespec64___code __i_mtime; /* to Linux 6.10 */
    __s64 i_mtime_sec;
    __u32 i_mtime_nsec;
} KERNEL_TYPE;

struct dentry___code {
    struct dentry___code *d_parent;
    struct {
        const char *name;
    } d_name;
    struct super_block___code *d_sb;
} KERNEL_TYPE;

struct vfsmount___code {
    struct dentry___code *mnt_root;
} KERNEL_TYPE;

struct mount___code {
    struct mount___code *mnt_parent;
    struct dentry___code *mnt_mountpoint;
    struct vfsmount___code mnt;
} KERNEL_TYPE;

struct path___code {
    struct vfsmount___code *mnt;
    struct dentry___code *dentry;
} KERNEL_TYPE;

struct file___code {
    struct path___code f_path;
    struct inode___code *f_inode;
} KERNEL_TYPE;

struct backing_file___code {
    struct path___code user_path;
} KERNEL_TYPE;

struct fs_struct___code {
    struct path___code root;
} KERNEL_TYPE;

struct task_struct___code {
    struct fs_struct___code *fs;
} KERNEL_TYPE;

#define CODE_PATH_STEPS 48

static __always_inline __u64 code_file_modified(const struct inode___code *inode)
{
    const __u64 second = 1000000000;
    if (bpf_core_field_exists(inode->i_mtime_sec))
        return BPF_CORE_READ(inode, i_mtime_sec) * second + BPF_CORE_READ(inode, i_mtime_nsec);
    if (bpf_core_field_exists(inode->__i_mtime))
        return BPF_CORE_READ(inode, __i_mtime.tv_sec) * second +
               BPF_CORE_READ(inode, __i_mtime.tv_nsec);
    return BPF_CORE_READ(inode, i_mtime.tv_sec) * second + BPF_CORE_READ(inode, i_mtime.tv_nsec);
}

static __always_inline void code_file_identify(const struct file___code *file,
                                               struct file_identity *identity)
{
    const struct inode___code *inode = BPF_CORE_READ(file, f_inode);
    identity->inode = BPF_CORE_READ(inode, i_ino);
    identity->size = BPF_CORE_READ(inode, i_size);
    identity->modified = code_file_modified(inode);
    identity->device = BPF_CORE_READ(inode, i_sb, s_dev);
    identity->generation = BPF_CORE_READ(inode, i_generation);
}

static __always_inline const struct mount___code *code_mount_of(const struct path___code *path)
{
    const struct mount___code *mount = NULL;
    return (const void *)BPF_CORE_READ(path, mnt) - bpf_core_field_offset(mount->mnt);
}

/*
 * overlayfs maps the file of a layer. Since Linux 6.7 that file's own path lies in a private mount,
 * and the one that the process knows is kept beside it.
 */
static __always_inline const struct path___code *code_file_path(const struct file___code *file)
{
    const struct backing_file___code *backing = (const void *)file;
    const struct mount___code *mount = code_mount_of(&file->f_path);
    if (bpf_core_field_exists(backing->user_path) && BPF_CORE_READ(mount, mnt_parent) == mount &&
        BPF_CORE_READ(backing, user_path.dentry, d_sb, s_magic) == OVERLAYFS_SUPER_MAGIC)
        return &backing->user_path;
    return &file->f_path;
}

/* The sizes stay in the piece, where the verifier does not follow them from step to step. */
static __always_inline void code_file_name(const struct file___code *file, struct code_piece *code)
{
    const struct task_struct___code *task = (const void *)bpf_get_current_task();
    const struct path___code *root = &BPF_CORE_READ(task, fs)->root;
    const struct mount___code *root_mount = code_mount_of(root);
    const struct dentry___code *root_dentry = BPF_CORE_READ(root, dentry);
    const struct path___code *path = code_file_path(file);
    const struct mount___code *mount = code_mount_of(path);
    const struct dentry___code *dentry = BPF_CORE_READ(path, dentry);

    code->names_size = 0;
    code->inner_size = CODE_ROOT_NOT_MET;
    code->path_is_whole = false;
    for (__u32 step = 0; step < CODE_PATH_STEPS; step++) {
        __u64 used = *(volatile __u16 *)&code->names_size;
        if (used >= CODE_NAMES_MAX)
            return;
        if (dentry == root_dentry && mount == root_mount)
            code->inner_size = used;
        if (dentry == BPF_CORE_READ(mount, mnt.mnt_root)) {
            const struct mount___code *parent = BPF_CORE_READ(mount, mnt_parent);
            code->path_is_whole = parent == mount;
            dentry = BPF_CORE_READ(mount, mnt_mountpoint);
            mount = parent;
        } else {
            long size = bpf_probe_read_kernel_str(code->names + used, CODE_NAME_MAX,
                                                  BPF_CORE_READ(dentry, d_name.name));
            if (size <= 0)
                return;
            code->names_size = used + size;
            const struct dentry___code *parent = BPF_CORE_READ(dentry, d_parent);
            code->path_is_whole = parent == dentry; /* as a memfd's is */
            dentry = parent;
        }
        if (*(volatile __u64 *)&code->path_is_whole)
            return;
    }
}
