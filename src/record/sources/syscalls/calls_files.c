/* Names, attributes and directories. */
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/fanotify.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <utime.h>

#include "record/sources/syscalls/rows.h"

#define PATH_FLAGS                                                                                 \
    L(AT_SYMLINK_NOFOLLOW), L(AT_SYMLINK_FOLLOW), L(AT_NO_AUTOMOUNT), L(AT_EMPTY_PATH),            \
        L(AT_RECURSIVE)
const struct shape shape_at_flags = FLAGS(PATH_FLAGS);
static const struct shape shape_unlink_flags = FLAGS(L(AT_REMOVEDIR));
static const struct shape shape_access_flags = FLAGS(L(AT_EACCESS), PATH_FLAGS);
static const struct shape shape_access = FLAGS(L(F_OK), L(R_OK), L(W_OK), L(X_OK));
static const struct shape shape_rename_flags =
    FLAGS(L(RENAME_NOREPLACE), L(RENAME_EXCHANGE), L(RENAME_WHITEOUT));
static const struct shape shape_xattr_flags = FLAGS(L(XATTR_CREATE), L(XATTR_REPLACE));

static const struct shape shape_file_mode = {
    KIND_FLAGS, DISPLAY_OCTAL, .size = 2,
    WITH_LABELS(PART(S_IFREG, S_IFMT), PART(S_IFDIR, S_IFMT), PART(S_IFLNK, S_IFMT),
                PART(S_IFCHR, S_IFMT), PART(S_IFBLK, S_IFMT), PART(S_IFIFO, S_IFMT),
                PART(S_IFSOCK, S_IFMT), L(S_ISUID), L(S_ISGID), L(S_ISVTX))};

/* As strace does, text shows the members that one usually looks for. JSON has them all. */
static const struct shape shape_detail = {KIND_UNSIGNED, DISPLAY_HIDDEN, .size = 8};
static const struct shape shape_signed_detail = {KIND_SIGNED, DISPLAY_HIDDEN, .size = 8};
static const struct shape shape_time_detail = {
    KIND_STRUCT, DISPLAY_HIDDEN, WITH_MEMBERS(AT(tv_sec, long, 0, 8), AT(tv_nsec, uint, 8, 4))};

static const struct shape shape_narrow_time = {
    KIND_STRUCT, DISPLAY_HIDDEN, WITH_MEMBERS(AT(tv_sec, long, 0, 4), AT(tv_nsec, uint, 4, 4))};

struct narrow_stat {
    uint32_t st_dev, st_ino;
    uint16_t st_mode, st_nlink, st_uid, st_gid;
    uint32_t st_rdev, st_size, st_blksize, st_blocks, st_atim[2], st_mtim[2], st_ctim[2];
};

struct narrow_stat64 {
    narrow_int64 st_dev;
    uint32_t padding, short_inode, st_mode, st_nlink, st_uid, st_gid;
    narrow_int64 st_rdev;
    uint32_t more_padding;
    narrow_int64 st_size;
    uint32_t st_blksize;
    narrow_int64 st_blocks;
    uint32_t st_atim[2], st_mtim[2], st_ctim[2];
    narrow_int64 st_ino;
};

#define STAT_MEMBERS(type, time)                                                                   \
    M(type, st_dev, detail), M(type, st_ino, detail), M(type, st_mode, file_mode),                 \
        M(type, st_nlink, detail), M(type, st_uid, detail), M(type, st_gid, detail),               \
        M(type, st_rdev, detail), M(type, st_size, long), M(type, st_blksize, signed_detail),      \
        M(type, st_blocks, signed_detail), M(type, st_atim, time), M(type, st_mtim, time),         \
        M(type, st_ctim, time)
static const struct shape shape_narrow_stat =
    STRUCT(struct narrow_stat, STAT_MEMBERS(struct narrow_stat, narrow_time));
static const struct shape shape_stat64 =
    STRUCT(struct narrow_stat64, STAT_MEMBERS(struct narrow_stat64, narrow_time));
static const struct shape shape_stat =
    TWIN_STRUCT(narrow_stat, struct stat, STAT_MEMBERS(struct stat, time_detail));

static const struct shape shape_statx_flags =
    FLAGS(L(AT_STATX_FORCE_SYNC), L(AT_STATX_DONT_SYNC), PATH_FLAGS);
static const struct shape shape_statx_mask = FLAGS(
    {"STATX_ALL", 0xfff}, L(STATX_BASIC_STATS), L(STATX_TYPE), L(STATX_MODE), L(STATX_NLINK),
    L(STATX_UID), L(STATX_GID), L(STATX_ATIME), L(STATX_MTIME), L(STATX_CTIME), L(STATX_INO),
    L(STATX_SIZE), L(STATX_BLOCKS), L(STATX_BTIME), L(STATX_MNT_ID), {"STATX_DIOALIGN", 0x2000},
    {"STATX_MNT_ID_UNIQUE", 0x4000}, {"STATX_SUBVOL", 0x8000}, {"STATX_WRITE_ATOMIC", 0x10000});

static const struct shape shape_statx_attributes =
    LONG_FLAGS(L(STATX_ATTR_COMPRESSED), L(STATX_ATTR_IMMUTABLE), L(STATX_ATTR_APPEND),
               L(STATX_ATTR_NODUMP), L(STATX_ATTR_ENCRYPTED), L(STATX_ATTR_AUTOMOUNT),
               L(STATX_ATTR_MOUNT_ROOT), L(STATX_ATTR_VERITY), L(STATX_ATTR_DAX));

#define S(name, shape) M(struct statx, name, shape)
static const struct shape shape_statx =
    STRUCT(struct statx, S(stx_mask, statx_mask), S(stx_blksize, detail),
           S(stx_attributes, statx_attributes), S(stx_nlink, detail), S(stx_uid, detail),
           S(stx_gid, detail), S(stx_mode, file_mode), S(stx_ino, detail), S(stx_size, ulong),
           S(stx_blocks, detail), S(stx_atime, time_detail), S(stx_btime, time_detail),
           S(stx_ctime, time_detail), S(stx_mtime, time_detail), S(stx_rdev_major, detail),
           S(stx_rdev_minor, detail), S(stx_dev_major, detail), S(stx_dev_minor, detail));
#undef S

static const struct shape shape_file_system = {
    KIND_ENUM, DISPLAY_HEX, .is_unsigned_enum = true, .size = 8,
    WITH_LABELS(L(EXT2_SUPER_MAGIC), L(XFS_SUPER_MAGIC), L(BTRFS_SUPER_MAGIC), L(F2FS_SUPER_MAGIC),
                L(TMPFS_MAGIC), L(RAMFS_MAGIC), L(OVERLAYFS_SUPER_MAGIC), L(SQUASHFS_MAGIC),
                L(EROFS_SUPER_MAGIC_V1), L(NFS_SUPER_MAGIC), L(V9FS_MAGIC), L(FUSE_SUPER_MAGIC),
                L(MSDOS_SUPER_MAGIC), L(ISOFS_SUPER_MAGIC), L(PROC_SUPER_MAGIC), L(SYSFS_MAGIC),
                L(CGROUP_SUPER_MAGIC), L(CGROUP2_SUPER_MAGIC), L(DEVPTS_SUPER_MAGIC),
                L(DEBUGFS_MAGIC), L(TRACEFS_MAGIC), L(SECURITYFS_MAGIC), L(SELINUX_MAGIC),
                L(BPF_FS_MAGIC), L(HUGETLBFS_MAGIC), L(AUTOFS_SUPER_MAGIC), L(PIPEFS_MAGIC),
                L(SOCKFS_MAGIC), L(NSFS_MAGIC), L(ANON_INODE_FS_MAGIC))};
static const struct shape shape_mount_state = FLAGS(
    {"ST_VALID", 0x20}, L(ST_RDONLY), L(ST_NOSUID), L(ST_NODEV), L(ST_NOEXEC), L(ST_SYNCHRONOUS),
    L(ST_MANDLOCK), L(ST_NOATIME), L(ST_NODIRATIME), L(ST_RELATIME), {"ST_NOSYMFOLLOW", 0x2000});

struct narrow_statfs {
    uint32_t f_type, f_bsize, f_blocks, f_bfree, f_bavail, f_files, f_ffree, f_fsid[2], f_namelen,
        f_frsize, f_flags;
};

struct narrow_statfs64 {
    uint32_t f_type, f_bsize;
    narrow_int64 f_blocks, f_bfree, f_bavail, f_files, f_ffree;
    uint32_t f_fsid[2], f_namelen, f_frsize, f_flags;
};

#define STATFS_MEMBERS(type)                                                                       \
    M(type, f_type, file_system), M(type, f_bsize, long), M(type, f_blocks, ulong),                \
        M(type, f_bfree, ulong), M(type, f_bavail, ulong), M(type, f_files, ulong),                \
        M(type, f_ffree, ulong), M(type, f_namelen, long), M(type, f_frsize, long),                \
        M(type, f_flags, mount_state)
static const struct shape shape_narrow_statfs =
    STRUCT(struct narrow_statfs, STATFS_MEMBERS(struct narrow_statfs));
static const struct shape shape_statfs64 =
    STRUCT(struct narrow_statfs64, STATFS_MEMBERS(struct narrow_statfs64));
static const struct shape shape_statfs =
    TWIN_STRUCT(narrow_statfs, struct statfs, STATFS_MEMBERS(struct statfs));

static const struct shape shape_utimbuf =
    TIME_STRUCT(struct utimbuf, M(struct utimbuf, actime, long), M(struct utimbuf, modtime, long));
static const struct shape shape_nanoseconds = {KIND_ENUM, .size = 8, .decode = decode_nanoseconds,
                                               WITH_LABELS(L(UTIME_NOW), L(UTIME_OMIT))};
static const struct shape shape_file_time = TIME_STRUCT(
    struct timespec, M(struct timespec, tv_sec, long), M(struct timespec, tv_nsec, nanoseconds));
static const struct shape shape_file_times =
    SEQUENCE(file_time, sizeof(struct timespec), 2, .halves = NARROW_TIMES);
static const struct shape shape_timevals =
    SEQUENCE(timeval, sizeof(struct timeval), 2, .halves = NARROW_TIMES);

static const struct shape shape_inotify_flags = FLAGS(L(IN_NONBLOCK), L(IN_CLOEXEC));
static const struct shape shape_inotify_mask =
    FLAGS(L(IN_ACCESS), L(IN_MODIFY), L(IN_ATTRIB), L(IN_CLOSE_WRITE), L(IN_CLOSE_NOWRITE),
          L(IN_OPEN), L(IN_MOVED_FROM), L(IN_MOVED_TO), L(IN_CREATE), L(IN_DELETE),
          L(IN_DELETE_SELF), L(IN_MOVE_SELF), L(IN_ONLYDIR), L(IN_DONT_FOLLOW), L(IN_EXCL_UNLINK),
          L(IN_MASK_CREATE), L(IN_MASK_ADD), L(IN_ONESHOT));
static const struct shape shape_fanotify_flags =
    FLAGS(L(FAN_CLOEXEC), L(FAN_NONBLOCK), L(FAN_CLASS_CONTENT), L(FAN_CLASS_PRE_CONTENT),
          L(FAN_UNLIMITED_QUEUE), L(FAN_UNLIMITED_MARKS), L(FAN_REPORT_TID), L(FAN_REPORT_FID),
          L(FAN_REPORT_DIR_FID), L(FAN_REPORT_NAME));
static const struct shape shape_mark_flags =
    FLAGS(L(FAN_MARK_ADD), L(FAN_MARK_REMOVE), L(FAN_MARK_DONT_FOLLOW), L(FAN_MARK_ONLYDIR),
          L(FAN_MARK_MOUNT), L(FAN_MARK_IGNORED_MASK), L(FAN_MARK_FLUSH), L(FAN_MARK_FILESYSTEM));

/* Their sizes say where a directory's entry has its length. */
static const struct shape shape_entry_count = {KIND_UNSIGNED, .action = ACTION_COUNT_ENTRIES,
                                               .size = 16};
static const struct shape shape_old_entry_count = {KIND_UNSIGNED, .action = ACTION_COUNT_ENTRIES,
                                                   .halves = NARROW_WORDS, .size = 16};

static const struct shape shape_ustat =
    WORD_STRUCT(char[16], AT(f_tfree, int, 0, 4), AT(f_tinode, ulong, 8, 8));
const struct shape shape_file_handle =
    STRUCT(struct file_handle, M(struct file_handle, handle_bytes, uint),
           M(struct file_handle, handle_type, int));
#define HANDLE_HAS_LONG_MOUNT_ID 1

static struct value decode_names(struct call_decoder *decoder, const struct shape *shape,
                                 const uint8_t *bytes, size_t size)
{
    struct value list = value_items(decoder->values + decoder->value_count, 0);
    for (size_t at = 0; at < size; list.length++) {
        struct value *name = decoder_values(decoder, 1);
        if (!name)
            return value_missing(VALUE_UNKNOWN);
        *name = decode_bytes(decoder, shape->members->shape, bytes + at, size - at);
        at += name->length + 1;
        name->state = at > size ? VALUE_TRUNCATED : VALUE_PRESENT;
    }
    return list;
}

static const struct shape shape_names = SEQUENCE(string, 1, CHUNK_SIZE, .decode = decode_names);

/* These are newer than Linux 6.1's headers. */
static const struct shape shape_xattr_args = GROWING_STRUCT(
    char[16], AT(value, pointer, 0, 8), AT(size, uint, 8, 4), AT(flags, xattr_flags, 12, 4));
static const struct shape shape_file_attr = GROWING_STRUCT(
    char[24], AT(fa_xflags, hex, 0, 8), AT(fa_extsize, uint, 8, 4), AT(fa_nextents, uint, 12, 4),
    AT(fa_projid, uint, 16, 4), AT(fa_cowextsize, uint, 20, 4));

static const struct call_row rows[] = {
    CALL(stat, 4, NA, 106, 106, GROUP_FILE, long, IN(filename, string), OUT(statbuf, stat)),
    ALIAS(stat64, 195, 195, OUT(statbuf, stat64)),
    CALL(lstat, 6, NA, 107, 107, GROUP_FILE, long, IN(filename, string), OUT(statbuf, stat)),
    ALIAS(lstat64, 196, 196, OUT(statbuf, stat64)),
    CALL(fstat, 5, 80, 108, 108, GROUP_DESC, long, ARG(fd, fd), OUT(statbuf, stat)),
    ALIAS(fstat64, 197, 197, OUT(statbuf, stat64)),
    CALL(newfstatat, 262, 79, NA, NA, GROUP_FILE | GROUP_DESC, long, ARG(dfd, directory),
         IN(filename, string), OUT(statbuf, stat), ARG(flag, at_flags)),
    ALIAS(fstatat64, 300, 327, OUT(statbuf, stat64)),
    CALL(statx, 332, 291, 383, 397, GROUP_FILE | GROUP_DESC, long, ARG(dfd, directory),
         IN(filename, string), ARG(flags, statx_flags), ARG(mask, statx_mask), OUT(buffer, statx)),
    CALL(statfs, 137, 43, 99, 99, GROUP_FILE, long, IN(pathname, string), OUT(buf, statfs)),
    CALL(fstatfs, 138, 44, 100, 100, GROUP_DESC, long, ARG(fd, fd), OUT(buf, statfs)),
    CALL(statfs64, NA, NA, 268, 266, GROUP_FILE, long, IN(pathname, string), ARG(sz, uint),
         OUT(buf, statfs64)),
    CALL(fstatfs64, NA, NA, 269, 267, GROUP_DESC, long, ARG(fd, fd), ARG(sz, uint),
         OUT(buf, statfs64)),
    CALL(ustat, 136, NA, 62, 62, 0, long, ARG(dev, uint), OUT(ubuf, ustat)),
    CALL(access, 21, NA, 33, 33, GROUP_FILE, long, IN(filename, string), ARG(mode, access)),
    CALL(faccessat, 269, 48, 307, 334, GROUP_FILE | GROUP_DESC, long, ARG(dfd, directory),
         IN(filename, string), ARG(mode, access)),
    CALL(faccessat2, 439, 439, 439, 439, GROUP_FILE | GROUP_DESC, long, ARG(dfd, directory),
         IN(filename, string), ARG(mode, access), ARG(flags, access_flags)),
    CALL(readlink, 89, NA, 85, 85, GROUP_FILE, long, IN(path, string), OUT(buf, text, BY(ret)),
         ARG(bufsiz, int)),
    CALL(readlinkat, 267, 78, 305, 332, GROUP_FILE | GROUP_DESC, long, ARG(dfd, directory),
         IN(pathname, string), OUT(buf, text, BY(ret)), ARG(bufsiz, int)),
    CALL(getcwd, 79, 17, 183, 183, GROUP_FILE, long, OUT(buf, text, BY(ret)), ARG(size, ulong)),
    CALL(chdir, 80, 49, 12, 12, GROUP_FILE, long, IN(filename, string)),
    CALL(fchdir, 81, 50, 133, 133, GROUP_DESC, long, ARG(fd, fd)),
    CALL(chroot, 161, 51, 61, 61, GROUP_FILE, long, IN(filename, string)),
    CALL(fchroot, 472, 472, 472, 472, GROUP_DESC, long, ARG(fd, fd), ARG(flags, hex32)),
    CALL(getdents, 78, NA, 141, 141, GROUP_DESC, long, ARG(fd, fd), OUT(dirent, contents, BY(ret)),
         ARG(count, uint), EXTRA(entries, old_entry_count, PASS_OUT, dirent, BY(ret))),
    CALL(getdents64, 217, 61, 220, 217, GROUP_DESC, long, ARG(fd, fd),
         OUT(dirent, contents, BY(ret)), ARG(count, uint),
         EXTRA(entries, entry_count, PASS_OUT, dirent, BY(ret))),
    CALL(mkdir, 83, NA, 39, 39, GROUP_FILE, long, IN(pathname, string), ARG(mode, mode)),
    CALL(mkdirat, 258, 34, 296, 323, GROUP_FILE | GROUP_DESC, long, ARG(dfd, directory),
         IN(pathname, string), ARG(mode, mode)),
    CALL(rmdir, 84, NA, 40, 40, GROUP_FILE, long, IN(pathname, string)),
    CALL(mknod, 133, NA, 14, 14, GROUP_FILE, long, IN(filename, string), ARG(mode, file_mode),
         ARG(dev, hex32)),
    CALL(mknodat, 259, 33, 297, 324, GROUP_FILE | GROUP_DESC, long, ARG(dfd, directory),
         IN(filename, string), ARG(mode, file_mode), ARG(dev, hex32)),
    CALL(link, 86, NA, 9, 9, GROUP_FILE, long, IN(oldname, string), IN(newname, string)),
    CALL(linkat, 265, 37, 303, 330, GROUP_FILE | GROUP_DESC, long, ARG(olddfd, directory),
         IN(oldname, string), ARG(newdfd, directory), IN(newname, string), ARG(flags, at_flags)),
    CALL(symlink, 88, NA, 83, 83, GROUP_FILE, long, IN(oldname, string), IN(newname, string)),
    CALL(symlinkat, 266, 36, 304, 331, GROUP_FILE | GROUP_DESC, long, IN(oldname, string),
         ARG(newdfd, directory), IN(newname, string)),
    CALL(unlink, 87, NA, 10, 10, GROUP_FILE, long, IN(pathname, string)),
    CALL(unlinkat, 263, 35, 301, 328, GROUP_FILE | GROUP_DESC, long, ARG(dfd, directory),
         IN(pathname, string), ARG(flag, unlink_flags)),
    CALL(rename, 82, NA, 38, 38, GROUP_FILE, long, IN(oldname, string), IN(newname, string)),
    CALL(renameat, 264, 38, 302, 329, GROUP_FILE | GROUP_DESC, long, ARG(olddfd, directory),
         IN(oldname, string), ARG(newdfd, directory), IN(newname, string)),
    CALL(renameat2, 316, 276, 353, 382, GROUP_FILE | GROUP_DESC, long, ARG(olddfd, directory),
         IN(oldname, string), ARG(newdfd, directory), IN(newname, string),
         ARG(flags, rename_flags)),
    CALL(truncate, 76, 45, 92, 92, GROUP_FILE, long, IN(path, string), ARG(length, long)),
    ALIAS(truncate64, 193, 193, ARG(length, offset)),
    CALL(ftruncate, 77, 46, 93, 93, GROUP_DESC, long, ARG(fd, fd), ARG(length, long)),
    ALIAS(ftruncate64, 194, 194, ARG(length, offset)),
    CALL(umask, 95, 166, 60, 60, 0, mode, ARG(mask, mode)),
    CALL(chmod, 90, NA, 15, 15, GROUP_FILE, long, IN(filename, string), ARG(mode, mode)),
    CALL(fchmod, 91, 52, 94, 94, GROUP_DESC, long, ARG(fd, fd), ARG(mode, mode)),
    CALL(fchmodat, 268, 53, 306, 333, GROUP_FILE | GROUP_DESC, long, ARG(dfd, directory),
         IN(filename, string), ARG(mode, mode)),
    CALL(fchmodat2, 452, 452, 452, 452, GROUP_FILE | GROUP_DESC, long, ARG(dfd, directory),
         IN(filename, string), ARG(mode, mode), ARG(flags, at_flags)),
    CALL(chown, 92, NA, 182, 182, GROUP_FILE, long, IN(filename, string), ARG(user, id),
         ARG(group, id)),
    ALIAS(chown32, 212, 212),
    CALL(lchown, 94, NA, 16, 16, GROUP_FILE, long, IN(filename, string), ARG(user, id),
         ARG(group, id)),
    ALIAS(lchown32, 198, 198),
    CALL(fchown, 93, 55, 95, 95, GROUP_DESC, long, ARG(fd, fd), ARG(user, id), ARG(group, id)),
    ALIAS(fchown32, 207, 207),
    CALL(fchownat, 260, 54, 298, 325, GROUP_FILE | GROUP_DESC, long, ARG(dfd, directory),
         IN(filename, string), ARG(user, id), ARG(group, id), ARG(flag, at_flags)),
    CALL(utime, 132, NA, 30, NA, GROUP_FILE, long, IN(filename, string), IN(times, utimbuf)),
    CALL(utimes, 235, NA, 271, 269, GROUP_FILE, long, IN(filename, string), IN(utimes, timevals)),
    CALL(futimesat, 261, NA, 299, 326, GROUP_FILE | GROUP_DESC, long, ARG(dfd, directory),
         IN(filename, string), IN(utimes, timevals)),
    CALL(utimensat, 280, 88, 320, 348, GROUP_FILE | GROUP_DESC, long, ARG(dfd, directory),
         IN(filename, string), IN(utimes, file_times), ARG(flags, at_flags)),
    ALIAS(utimensat_time64, 412, 412),
    CALL(setxattr, 188, 5, 226, 226, GROUP_FILE, long, IN(pathname, string), IN(name, string),
         IN(value, contents, BY(size)), ARG(size, ulong), ARG(flags, xattr_flags)),
    CALL(lsetxattr, 189, 6, 227, 227, GROUP_FILE, long, IN(pathname, string), IN(name, string),
         IN(value, contents, BY(size)), ARG(size, ulong), ARG(flags, xattr_flags)),
    CALL(fsetxattr, 190, 7, 228, 228, GROUP_DESC, long, ARG(fd, fd), IN(name, string),
         IN(value, contents, BY(size)), ARG(size, ulong), ARG(flags, xattr_flags)),
    CALL(setxattrat, 463, 463, 463, 463, GROUP_FILE | GROUP_DESC, long, ARG(dfd, directory),
         IN(pathname, string), ARG(at_flags, at_flags), IN(name, string),
         IN(uargs, xattr_args, BY(usize)), ARG(usize, ulong)),
    CALL(getxattr, 191, 8, 229, 229, GROUP_FILE, long, IN(pathname, string), IN(name, string),
         OUT(value, contents, BY(ret)), ARG(size, ulong)),
    VARIANT(size, ALL_BITS, (0), long, ARG(value, pointer)),
    CALL(lgetxattr, 192, 9, 230, 230, GROUP_FILE, long, IN(pathname, string), IN(name, string),
         OUT(value, contents, BY(ret)), ARG(size, ulong)),
    VARIANT(size, ALL_BITS, (0), long, ARG(value, pointer)),
    CALL(fgetxattr, 193, 10, 231, 231, GROUP_DESC, long, ARG(fd, fd), IN(name, string),
         OUT(value, contents, BY(ret)), ARG(size, ulong)),
    VARIANT(size, ALL_BITS, (0), long, ARG(value, pointer)),
    CALL(getxattrat, 464, 464, 464, 464, GROUP_FILE | GROUP_DESC, long, ARG(dfd, directory),
         IN(pathname, string), ARG(at_flags, at_flags), IN(name, string),
         IN(uargs, xattr_args, BY(usize)), ARG(usize, ulong)),
    CALL(listxattr, 194, 11, 232, 232, GROUP_FILE, long, IN(pathname, string),
         OUT(list, names, BY(ret)), ARG(size, ulong)),
    VARIANT(size, ALL_BITS, (0), long, ARG(list, pointer)),
    CALL(llistxattr, 195, 12, 233, 233, GROUP_FILE, long, IN(pathname, string),
         OUT(list, names, BY(ret)), ARG(size, ulong)),
    VARIANT(size, ALL_BITS, (0), long, ARG(list, pointer)),
    CALL(flistxattr, 196, 13, 234, 234, GROUP_DESC, long, ARG(fd, fd), OUT(list, names, BY(ret)),
         ARG(size, ulong)),
    VARIANT(size, ALL_BITS, (0), long, ARG(list, pointer)),
    CALL(listxattrat, 465, 465, 465, 465, GROUP_FILE | GROUP_DESC, long, ARG(dfd, directory),
         IN(pathname, string), ARG(at_flags, at_flags), OUT(list, names, BY(ret)),
         ARG(size, ulong)),
    VARIANT(size, ALL_BITS, (0), long, ARG(list, pointer)),
    CALL(removexattr, 197, 14, 235, 235, GROUP_FILE, long, IN(pathname, string), IN(name, string)),
    CALL(lremovexattr, 198, 15, 236, 236, GROUP_FILE, long, IN(pathname, string), IN(name, string)),
    CALL(fremovexattr, 199, 16, 237, 237, GROUP_DESC, long, ARG(fd, fd), IN(name, string)),
    CALL(removexattrat, 466, 466, 466, 466, GROUP_FILE | GROUP_DESC, long, ARG(dfd, directory),
         IN(pathname, string), ARG(at_flags, at_flags), IN(name, string)),
    CALL(file_getattr, 468, 468, 468, 468, GROUP_FILE | GROUP_DESC, long, ARG(dfd, directory),
         IN(filename, string), OUT(ufattr, file_attr, BY(usize)), ARG(usize, ulong),
         ARG(at_flags, at_flags)),
    CALL(file_setattr, 469, 469, 469, 469, GROUP_FILE | GROUP_DESC, long, ARG(dfd, directory),
         IN(filename, string), IN(ufattr, file_attr, BY(usize)), ARG(usize, ulong),
         ARG(at_flags, at_flags)),
    CALL(name_to_handle_at, 303, 264, 341, 370, GROUP_FILE | GROUP_DESC, long, ARG(dfd, directory),
         IN(name, string), OUT(handle, file_handle), OUT(mnt_id, int), ARG(flag, at_flags)),
    VARIANT(flag, HANDLE_HAS_LONG_MOUNT_ID, (HANDLE_HAS_LONG_MOUNT_ID), long, OUT(mnt_id, uint64)),
    CALL(inotify_init, 253, NA, 291, 316, GROUP_DESC, fd),
    CALL(inotify_init1, 294, 26, 332, 360, GROUP_DESC, fd, ARG(flags, inotify_flags)),
    CALL(inotify_add_watch, 254, 27, 292, 317, GROUP_FILE | GROUP_DESC, long, ARG(fd, fd),
         IN(pathname, string), ARG(mask, inotify_mask)),
    CALL(inotify_rm_watch, 255, 28, 293, 318, GROUP_DESC, long, ARG(fd, fd), ARG(wd, int)),
    CALL(fanotify_init, 300, 262, 338, 367, GROUP_DESC, fd, ARG(flags, fanotify_flags),
         ARG(event_f_flags, open_flags)),
    CALL(fanotify_mark, 301, 263, 339, 368, GROUP_FILE | GROUP_DESC, long, ARG(fanotify_fd, fd),
         ARG(flags, mark_flags), ARG(mask, wide_mask), ARG(dfd, directory), IN(pathname, string)),
};

FAMILY(file_calls, rows);
