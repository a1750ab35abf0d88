/* Mounts, swap and quotas. */
#include <fcntl.h>
#include <sys/mount.h>
#include <sys/quota.h>
#include <sys/swap.h>

#include "record/sources/syscalls/rows.h"

static const struct shape shape_mount_flags =
    LONG_FLAGS(PART(MS_MGC_VAL, MS_MGC_MSK), L(MS_RDONLY), L(MS_NOSUID), L(MS_NODEV), L(MS_NOEXEC),
               L(MS_SYNCHRONOUS), L(MS_REMOUNT), L(MS_MANDLOCK), L(MS_DIRSYNC), L(MS_NOSYMFOLLOW),
               L(MS_NOATIME), L(MS_NODIRATIME), L(MS_BIND), L(MS_MOVE), L(MS_REC), L(MS_SILENT),
               L(MS_UNBINDABLE), L(MS_PRIVATE), L(MS_SLAVE), L(MS_SHARED), L(MS_RELATIME),
               L(MS_I_VERSION), L(MS_STRICTATIME), L(MS_LAZYTIME));
static const struct shape shape_unmount_flags =
    FLAGS(L(MNT_FORCE), L(MNT_DETACH), L(MNT_EXPIRE), L(UMOUNT_NOFOLLOW));
static const struct shape shape_tree_flags =
    FLAGS(L(OPEN_TREE_CLONE), L(OPEN_TREE_CLOEXEC), L(AT_SYMLINK_NOFOLLOW), L(AT_NO_AUTOMOUNT),
          L(AT_EMPTY_PATH), L(AT_RECURSIVE));
static const struct shape shape_move_flags =
    FLAGS(L(MOVE_MOUNT_F_SYMLINKS), L(MOVE_MOUNT_F_AUTOMOUNTS), L(MOVE_MOUNT_F_EMPTY_PATH),
          L(MOVE_MOUNT_T_SYMLINKS), L(MOVE_MOUNT_T_AUTOMOUNTS), L(MOVE_MOUNT_T_EMPTY_PATH),
          L(MOVE_MOUNT_SET_GROUP), {"MOVE_MOUNT_BENEATH", 0x200});
static const struct shape shape_fsopen_flags = FLAGS(L(FSOPEN_CLOEXEC));
static const struct shape shape_fsmount_flags = FLAGS(L(FSMOUNT_CLOEXEC));
static const struct shape shape_fspick_flags = FLAGS(L(FSPICK_CLOEXEC), L(FSPICK_SYMLINK_NOFOLLOW),
                                                     L(FSPICK_NO_AUTOMOUNT), L(FSPICK_EMPTY_PATH));
static const struct shape shape_fsconfig_command =
    ENUM(L(FSCONFIG_SET_FLAG), L(FSCONFIG_SET_STRING), L(FSCONFIG_SET_BINARY), L(FSCONFIG_SET_PATH),
         L(FSCONFIG_SET_PATH_EMPTY), L(FSCONFIG_SET_FD), L(FSCONFIG_CMD_CREATE),
         L(FSCONFIG_CMD_RECONFIGURE), {"FSCONFIG_CMD_CREATE_EXCL", 8});
static const struct shape shape_attributes =
    FLAGS(L(MOUNT_ATTR_RDONLY), L(MOUNT_ATTR_NOSUID), L(MOUNT_ATTR_NODEV), L(MOUNT_ATTR_NOEXEC),
          L(MOUNT_ATTR_NOATIME), L(MOUNT_ATTR_STRICTATIME), L(MOUNT_ATTR_NODIRATIME),
          L(MOUNT_ATTR_IDMAP), L(MOUNT_ATTR_NOSYMFOLLOW));
static const struct shape shape_mount_attr = GROWING_STRUCT(
    struct mount_attr, M(struct mount_attr, attr_set, attributes),
    M(struct mount_attr, attr_clr, attributes), M(struct mount_attr, propagation, mount_flags),
    M(struct mount_attr, userns_fd, long));
static const struct shape shape_swap_flags = FLAGS(L(SWAP_FLAG_PREFER), L(SWAP_FLAG_DISCARD));

static const struct shape shape_quota =
    STRUCT(struct dqblk, M(struct dqblk, dqb_bhardlimit, ulong),
           M(struct dqblk, dqb_bsoftlimit, ulong), M(struct dqblk, dqb_curspace, ulong),
           M(struct dqblk, dqb_ihardlimit, ulong), M(struct dqblk, dqb_isoftlimit, ulong),
           M(struct dqblk, dqb_curinodes, ulong), M(struct dqblk, dqb_valid, hex32));
#define QUOTA_COMMAND (~(uint32_t)SUBCMDMASK)

/* These are newer than Linux 6.1's headers. */
static const struct shape shape_mount_request =
    STRUCT(char[24], AT(size, uint, 0, 4), AT(mnt_id, ulong, 8, 8), AT(param, hex, 16, 8));
static const struct shape shape_mount_status = GROWING_STRUCT(
    char[56], AT(size, uint, 0, 4), AT(mask, hex, 8, 8), AT(sb_dev_major, uint, 16, 4),
    AT(sb_dev_minor, uint, 20, 4), AT(sb_magic, hex, 24, 8), AT(sb_flags, hex32, 32, 4),
    AT(mnt_id, ulong, 40, 8), AT(mnt_parent_id, ulong, 48, 8));

/* A mount's options stay pointers: they can hold passwords. */
static const struct call_row rows[] = {
    CALL(mount, 165, 40, 21, 21, GROUP_FILE, long, IN(dev_name, string), IN(dir_name, string),
         IN(type, string), ARG(flags, mount_flags), ARG(data, pointer)),
    CALL(umount2, 166, 39, 52, 52, GROUP_FILE, long, IN(name, string), ARG(flags, unmount_flags)),
    CALL(pivot_root, 155, 41, 217, 218, GROUP_FILE, long, IN(new_root, string),
         IN(put_old, string)),
    CALL(open_tree, 428, 428, 428, 428, GROUP_FILE | GROUP_DESC, fd, ARG(dfd, directory),
         IN(filename, string), ARG(flags, tree_flags)),
    CALL(open_tree_attr, 467, 467, 467, 467, GROUP_FILE | GROUP_DESC, fd, ARG(dfd, directory),
         IN(filename, string), ARG(flags, tree_flags), IN(uattr, mount_attr, BY(usize)),
         ARG(usize, ulong)),
    CALL(move_mount, 429, 429, 429, 429, GROUP_FILE | GROUP_DESC, long, ARG(from_dfd, directory),
         IN(from_pathname, string), ARG(to_dfd, directory), IN(to_pathname, string),
         ARG(flags, move_flags)),
    CALL(fsopen, 430, 430, 430, 430, GROUP_DESC, fd, IN(_fs_name, string),
         ARG(flags, fsopen_flags)),
    CALL(fsconfig, 431, 431, 431, 431, GROUP_FILE | GROUP_DESC, long, ARG(fd, fd),
         ARG(cmd, fsconfig_command), IN(_key, string), ARG(_value, pointer), ARG(aux, int)),
    VARIANT(cmd, ALL_BITS, (FSCONFIG_SET_PATH, FSCONFIG_SET_PATH_EMPTY), long, IN(_value, string)),
    VARIANT(cmd, ALL_BITS, (FSCONFIG_SET_FD), long, ARG(aux, fd)),
    CALL(fsmount, 432, 432, 432, 432, GROUP_DESC, fd, ARG(fs_fd, fd), ARG(flags, fsmount_flags),
         ARG(attr_flags, attributes)),
    CALL(fspick, 433, 433, 433, 433, GROUP_FILE | GROUP_DESC, fd, ARG(dfd, directory),
         IN(path, string), ARG(flags, fspick_flags)),
    CALL(mount_setattr, 442, 442, 442, 442, GROUP_FILE | GROUP_DESC, long, ARG(dfd, directory),
         IN(path, string), ARG(flags, at_flags), IN(uattr, mount_attr, BY(usize)),
         ARG(usize, ulong)),
    CALL(statmount, 457, 457, 457, 457, 0, long, IN(req, mount_request),
         OUT(buf, mount_status, BY(bufsize)), ARG(bufsize, ulong), ARG(flags, hex32)),
    CALL(listmount, 458, 458, 458, 458, 0, long, IN(req, mount_request), OUT(mnt_ids, ids, BY(ret)),
         ARG(nr_mnt_ids, ulong), ARG(flags, hex32)),
    CALL(swapon, 167, 224, 87, 87, GROUP_FILE, long, IN(specialfile, string),
         ARG(swap_flags, swap_flags)),
    CALL(swapoff, 168, 225, 115, 115, GROUP_FILE, long, IN(specialfile, string)),
    CALL(quotactl, 179, 60, 131, 131, GROUP_FILE, long, ARG(cmd, hex32), IN(special, string),
         ARG(id, uint), ARG(addr, pointer)),
    VARIANT(cmd, QUOTA_COMMAND, (QCMD((uint32_t)Q_GETQUOTA, 0)), long, OUT(addr, quota)),
    VARIANT(cmd, QUOTA_COMMAND, (QCMD((uint32_t)Q_SETQUOTA, 0)), long, IN(addr, quota)),
    VARIANT(cmd, QUOTA_COMMAND, (QCMD((uint32_t)Q_QUOTAON, 0)), long, IN(addr, string)),
    CALL(quotactl_fd, 443, 443, 443, 443, GROUP_DESC, long, ARG(fd, fd), ARG(cmd, hex32),
         ARG(id, uint), ARG(addr, pointer)),
    VARIANT(cmd, QUOTA_COMMAND, (QCMD((uint32_t)Q_GETQUOTA, 0)), long, OUT(addr, quota)),
    VARIANT(cmd, QUOTA_COMMAND, (QCMD((uint32_t)Q_SETQUOTA, 0)), long, IN(addr, quota)),
    CALL(sysfs, 139, NA, 135, 135, 0, long, ARG(option, int), ARG(arg1, ulong), ARG(arg2, ulong)),
    VARIANT(option, ALL_BITS, (1), long, IN(arg1, string), UNUSED(arg2)),
    VARIANT(option, ALL_BITS, (2), long, OUT(arg2, string)),
};

FAMILY(mount_calls, rows);
