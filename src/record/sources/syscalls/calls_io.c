/* Opening, reading, writing and controlling descriptors. */
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/close_range.h>
#include <linux/falloc.h>
#include <linux/io_uring.h>
#include <linux/openat2.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/uio.h>

#include "record/sources/syscalls/rows.h"

/* The C library hides the first, which the kernel sets by itself, and merges the second. */
#if defined(__x86_64__)
#define KERNEL_O_LARGEFILE 0100000
#else
#define KERNEL_O_LARGEFILE 0400000
#endif
#define CREATING (O_CREAT | (O_TMPFILE & ~O_DIRECTORY))

const struct shape shape_open_flags =
    FLAGS(PART(O_RDONLY, O_ACCMODE), PART(O_WRONLY, O_ACCMODE), PART(O_RDWR, O_ACCMODE), L(O_CREAT),
          L(O_EXCL), L(O_NOCTTY), L(O_TRUNC), L(O_APPEND), L(O_NONBLOCK), L(O_SYNC), L(O_DSYNC),
          L(O_ASYNC), L(O_DIRECT), {"O_LARGEFILE", KERNEL_O_LARGEFILE}, L(O_NOFOLLOW), L(O_NOATIME),
          L(O_CLOEXEC), L(O_PATH), L(O_TMPFILE), L(O_DIRECTORY));
const struct shape shape_descriptor_flags = FLAGS(L(O_NONBLOCK), L(O_CLOEXEC), L(O_DIRECT));
const struct shape shape_cloexec_flags = FLAGS(L(O_CLOEXEC));

static const struct shape shape_resolve =
    LONG_FLAGS(L(RESOLVE_NO_XDEV), L(RESOLVE_NO_MAGICLINKS), L(RESOLVE_NO_SYMLINKS),
               L(RESOLVE_BENEATH), L(RESOLVE_IN_ROOT), L(RESOLVE_CACHED));
static const struct shape shape_open_how =
    GROWING_STRUCT(struct open_how, M(struct open_how, flags, open_flags),
                   M(struct open_how, mode, mode), M(struct open_how, resolve, resolve));
static const struct shape shape_close_flags = FLAGS(L(CLOSE_RANGE_UNSHARE), L(CLOSE_RANGE_CLOEXEC));
static const struct shape shape_whence =
    ENUM(L(SEEK_SET), L(SEEK_CUR), L(SEEK_END), L(SEEK_DATA), L(SEEK_HOLE));
static const struct shape shape_io_flags =
    FLAGS(L(RWF_HIPRI), L(RWF_DSYNC), L(RWF_SYNC), L(RWF_NOWAIT), L(RWF_APPEND),
          {"RWF_NOAPPEND", 0x20}, {"RWF_ATOMIC", 0x40}, {"RWF_DONTCACHE", 0x80});
static const struct shape shape_splice_flags =
    FLAGS(L(SPLICE_F_MOVE), L(SPLICE_F_NONBLOCK), L(SPLICE_F_MORE), L(SPLICE_F_GIFT));
static const struct shape shape_sync_flags =
    FLAGS(L(SYNC_FILE_RANGE_WAIT_BEFORE), L(SYNC_FILE_RANGE_WRITE), L(SYNC_FILE_RANGE_WAIT_AFTER));
static const struct shape shape_allocation =
    FLAGS(L(FALLOC_FL_KEEP_SIZE), L(FALLOC_FL_PUNCH_HOLE), L(FALLOC_FL_COLLAPSE_RANGE),
          L(FALLOC_FL_ZERO_RANGE), L(FALLOC_FL_INSERT_RANGE), L(FALLOC_FL_UNSHARE_RANGE));
static const struct shape shape_advice =
    ENUM(L(POSIX_FADV_NORMAL), L(POSIX_FADV_RANDOM), L(POSIX_FADV_SEQUENTIAL),
         L(POSIX_FADV_WILLNEED), L(POSIX_FADV_DONTNEED), L(POSIX_FADV_NOREUSE));
static const struct shape shape_flock_operation =
    FLAGS(L(LOCK_SH), L(LOCK_EX), L(LOCK_NB), L(LOCK_UN));

static const struct shape shape_fcntl_command = ENUM(
    L(F_DUPFD), L(F_GETFD), L(F_SETFD), L(F_GETFL), L(F_SETFL), L(F_GETLK), L(F_SETLK), L(F_SETLKW),
    L(F_SETOWN), L(F_GETOWN), L(F_SETSIG), L(F_GETSIG), L(F_SETOWN_EX), L(F_GETOWN_EX),
    L(F_OFD_GETLK), L(F_OFD_SETLK), L(F_OFD_SETLKW), L(F_SETLEASE), L(F_GETLEASE), L(F_NOTIFY),
    {"F_DUPFD_QUERY", 1027}, {"F_CREATED_QUERY", 1028}, L(F_DUPFD_CLOEXEC), L(F_SETPIPE_SZ),
    L(F_GETPIPE_SZ), L(F_ADD_SEALS), L(F_GET_SEALS), L(F_GET_RW_HINT), L(F_SET_RW_HINT));
static const struct shape shape_fd_flags = FLAGS(L(FD_CLOEXEC));
static const struct shape shape_seals =
    FLAGS(L(F_SEAL_SEAL), L(F_SEAL_SHRINK), L(F_SEAL_GROW), L(F_SEAL_WRITE), L(F_SEAL_FUTURE_WRITE),
          {"F_SEAL_EXEC", 0x20});
static const struct shape shape_lock_type = ENUM(L(F_RDLCK), L(F_WRLCK), L(F_UNLCK));
#define LOCK_MEMBERS                                                                               \
    M(struct flock, l_type, lock_type), M(struct flock, l_whence, whence),                         \
        M(struct flock, l_start, long), M(struct flock, l_len, long)
static const struct shape shape_lock = STRUCT(struct flock, LOCK_MEMBERS);
static const struct shape shape_held_lock =
    STRUCT(struct flock, LOCK_MEMBERS, M(struct flock, l_pid, int));

static const struct shape shape_ioctl_command = {
    KIND_ENUM, DISPLAY_HEX, .is_unsigned_enum = true, .size = 4,
    WITH_LABELS(L(TCGETS), L(TCSETS), L(TCSETSW), L(TCSETSF), {"TCGETS2", 0x802c542a},
                {"TCSETS2", 0x402c542b}, {"TCSETSW2", 0x402c542c}, {"TCSETSF2", 0x402c542d},
                L(TCSBRK), L(TCXONC), L(TCFLSH), L(TIOCSCTTY), L(TIOCNOTTY), L(TIOCGPGRP),
                L(TIOCSPGRP), L(TIOCOUTQ), L(TIOCGWINSZ), L(TIOCSWINSZ), L(TIOCGSID), L(TIOCGPTN),
                L(TIOCSPTLCK), L(TIOCGPTPEER), L(FIONREAD), L(FIONBIO), L(FIONCLEX), L(FIOCLEX),
                L(FIOASYNC), {"FICLONE", 0x40049409}, {"FS_IOC_GETFLAGS", 0x80086601},
                {"FS_IOC_SETFLAGS", 0x40086602}, {"FS_IOC_FIEMAP", 0xc020660b},
                {"BLKSSZGET", 0x1268}, {"BLKGETSIZE64", 0x80081272}, L(SIOCGIFNAME), L(SIOCGIFCONF),
                L(SIOCGIFFLAGS), L(SIOCSIFFLAGS), L(SIOCGIFADDR), L(SIOCGIFMTU), L(SIOCGIFHWADDR),
                L(SIOCGIFINDEX))};
static const struct shape shape_window =
    STRUCT(struct winsize, M(struct winsize, ws_row, uint), M(struct winsize, ws_col, uint));

static const struct shape shape_ring_flags =
    FLAGS({"IORING_ENTER_GETEVENTS", 1}, {"IORING_ENTER_SQ_WAKEUP", 2}, {"IORING_ENTER_SQ_WAIT", 4},
          {"IORING_ENTER_EXT_ARG", 8}, {"IORING_ENTER_REGISTERED_RING", 16});
#define ENTER_REGISTERED_RING 16
#define REGISTER_USE_REGISTERED_RING 0x80000000U
#define ENTER_EXT_ARG 8
#define ENTER_EXT_ARG_REG 64
#define ENTER_FORMS (ENTER_REGISTERED_RING | ENTER_EXT_ARG | ENTER_EXT_ARG_REG)
static const struct shape shape_ring_params = STRUCT(
    struct io_uring_params, M(struct io_uring_params, sq_entries, uint),
    M(struct io_uring_params, cq_entries, uint), M(struct io_uring_params, flags, hex32),
    M(struct io_uring_params, sq_thread_cpu, uint), M(struct io_uring_params, sq_thread_idle, uint),
    M(struct io_uring_params, features, hex32), M(struct io_uring_params, wq_fd, int));
static const struct shape shape_ring_wait =
    STRUCT(struct io_uring_getevents_arg, M(struct io_uring_getevents_arg, sigmask, pointer),
           M(struct io_uring_getevents_arg, sigmask_sz, uint),
           M(struct io_uring_getevents_arg, ts, pointer));

static const struct shape shape_iocb =
    STRUCT(struct iocb, M(struct iocb, aio_data, hex), M(struct iocb, aio_lio_opcode, uint),
           M(struct iocb, aio_fildes, int), M(struct iocb, aio_buf, pointer),
           M(struct iocb, aio_nbytes, ulong), M(struct iocb, aio_offset, long));
static const struct shape shape_io_event =
    STRUCT(struct io_event, M(struct io_event, data, hex), M(struct io_event, obj, pointer),
           M(struct io_event, res, long), M(struct io_event, res2, long));
static const struct shape shape_io_events =
    SEQUENCE(io_event, sizeof(struct io_event), CHUNK_SIZE / sizeof(struct io_event));

/* These are newer than Linux 6.1's headers. */
static const struct shape shape_cache_range =
    STRUCT(char[16], AT(off, ulong, 0, 8), AT(len, ulong, 8, 8));
static const struct shape shape_cache_status = STRUCT(
    char[40], AT(nr_cache, ulong, 0, 8), AT(nr_dirty, ulong, 8, 8), AT(nr_writeback, ulong, 16, 8),
    AT(nr_evicted, ulong, 24, 8), AT(nr_recently_evicted, ulong, 32, 8));

static const struct call_row rows[] = {
    CALL(open, 2, NA, GROUP_FILE | GROUP_DESC, fd, IN(filename, string), ARG(flags, open_flags),
         ARG(mode, mode)),
    VARIANT(flags, CREATING, (0), fd, UNUSED(mode)),
    CALL(openat, 257, 56, GROUP_FILE | GROUP_DESC, fd, ARG(dfd, directory), IN(filename, string),
         ARG(flags, open_flags), ARG(mode, mode)),
    VARIANT(flags, CREATING, (0), fd, UNUSED(mode)),
    CALL(openat2, 437, 437, GROUP_FILE | GROUP_DESC, fd, ARG(dfd, directory), IN(filename, string),
         IN(how, open_how, BY(usize)), ARG(usize, ulong)),
    CALL(creat, 85, NA, GROUP_FILE | GROUP_DESC, fd, IN(pathname, string), ARG(mode, mode)),
    CALL(open_by_handle_at, 304, 265, GROUP_DESC, fd, ARG(mountdirfd, fd), IN(handle, file_handle),
         ARG(flags, open_flags)),
    CALL(close, 3, 57, GROUP_DESC, long, ARG(fd, fd)),
    CALL(close_range, 436, 436, 0, long, ARG(fd, uint), ARG(max_fd, uint), ARG(flags, close_flags)),
    CALL(dup, 32, 23, GROUP_DESC, fd, ARG(fildes, fd)),
    CALL(dup2, 33, NA, GROUP_DESC, fd, ARG(oldfd, fd), ARG(newfd, fd)),
    CALL(dup3, 292, 24, GROUP_DESC, fd, ARG(oldfd, fd), ARG(newfd, fd), ARG(flags, cloexec_flags)),
    CALL(pipe, 22, NA, GROUP_DESC, long, OUT(fildes, fd_pair)),
    CALL(pipe2, 293, 59, GROUP_DESC, long, OUT(fildes, fd_pair), ARG(flags, descriptor_flags)),
    CALL(read, 0, 63, GROUP_DESC, long, ARG(fd, fd), OUT(buf, contents, BY(ret)),
         ARG(count, ulong)),
    CALL(write, 1, 64, GROUP_DESC, long, ARG(fd, fd), IN(buf, contents, BY(count)),
         ARG(count, ulong)),
    CALL(pread64, 17, 67, GROUP_DESC, long, ARG(fd, fd), OUT(buf, contents, BY(ret)),
         ARG(count, ulong), ARG(pos, long)),
    CALL(pwrite64, 18, 68, GROUP_DESC, long, ARG(fd, fd), IN(buf, contents, BY(count)),
         ARG(count, ulong), ARG(pos, long)),
    CALL(readv, 19, 65, GROUP_DESC, long, ARG(fd, fd), OUT(vec, vector, BY(vlen)),
         ARG(vlen, ulong)),
    CALL(writev, 20, 66, GROUP_DESC, long, ARG(fd, fd), IN(vec, vector, BY(vlen)),
         ARG(vlen, ulong)),
    CALL(preadv, 295, 69, GROUP_DESC, long, ARG(fd, fd), OUT(vec, vector, BY(vlen)),
         ARG(vlen, ulong), ARG(pos_l, long), ARG(pos_h, ulong)),
    CALL(pwritev, 296, 70, GROUP_DESC, long, ARG(fd, fd), IN(vec, vector, BY(vlen)),
         ARG(vlen, ulong), ARG(pos_l, long), ARG(pos_h, ulong)),
    CALL(preadv2, 327, 286, GROUP_DESC, long, ARG(fd, fd), OUT(vec, vector, BY(vlen)),
         ARG(vlen, ulong), ARG(pos_l, long), ARG(pos_h, ulong), ARG(flags, io_flags)),
    CALL(pwritev2, 328, 287, GROUP_DESC, long, ARG(fd, fd), IN(vec, vector, BY(vlen)),
         ARG(vlen, ulong), ARG(pos_l, long), ARG(pos_h, ulong), ARG(flags, io_flags)),
    CALL(lseek, 8, 62, GROUP_DESC, long, ARG(fd, fd), ARG(offset, long), ARG(whence, whence)),
    CALL(sendfile, 40, 71, GROUP_NET | GROUP_DESC, long, ARG(out_fd, fd), ARG(in_fd, fd),
         BOTH(offset, long, AS(new_offset)), ARG(count, ulong)),
    CALL(splice, 275, 76, GROUP_DESC, long, ARG(fd_in, fd), BOTH(off_in, long, AS(new_off_in)),
         ARG(fd_out, fd), BOTH(off_out, long, AS(new_off_out)), ARG(len, ulong),
         ARG(flags, splice_flags)),
    CALL(tee, 276, 77, GROUP_DESC, long, ARG(fdin, fd), ARG(fdout, fd), ARG(len, ulong),
         ARG(flags, splice_flags)),
    CALL(vmsplice, 278, 75, GROUP_DESC, long, ARG(fd, fd), IN(uiov, ranges, BY(nr_segs)),
         ARG(nr_segs, ulong), ARG(flags, splice_flags)),
    CALL(copy_file_range, 326, 285, GROUP_DESC, long, ARG(fd_in, fd),
         BOTH(off_in, long, AS(new_off_in)), ARG(fd_out, fd), BOTH(off_out, long, AS(new_off_out)),
         ARG(len, ulong), ARG(flags, hex32)),
    CALL(sync, 162, 81, 0, long),
    CALL(syncfs, 306, 267, GROUP_DESC, long, ARG(fd, fd)),
    CALL(fsync, 74, 82, GROUP_DESC, long, ARG(fd, fd)),
    CALL(fdatasync, 75, 83, GROUP_DESC, long, ARG(fd, fd)),
    CALL(sync_file_range, 277, 84, GROUP_DESC, long, ARG(fd, fd), ARG(offset, long),
         ARG(nbytes, long), ARG(flags, sync_flags)),
    CALL(fallocate, 285, 47, GROUP_DESC, long, ARG(fd, fd), ARG(mode, allocation),
         ARG(offset, long), ARG(len, long)),
    CALL(fadvise64, 221, 223, GROUP_DESC, long, ARG(fd, fd), ARG(offset, long), ARG(len, ulong),
         ARG(advice, advice)),
    CALL(readahead, 187, 213, GROUP_DESC, long, ARG(fd, fd), ARG(offset, long), ARG(count, ulong)),
    CALL(cachestat, 451, 451, GROUP_DESC, long, ARG(fd, fd), IN(cstat_range, cache_range),
         OUT(cstat, cache_status), ARG(flags, hex32)),
    CALL(flock, 73, 32, GROUP_DESC, long, ARG(fd, fd), ARG(cmd, flock_operation)),
    CALL(fcntl, 72, 25, GROUP_DESC, long, ARG(fd, fd), ARG(cmd, fcntl_command), ARG(arg, hex)),
    VARIANT(cmd, ALL_BITS, (F_DUPFD, F_DUPFD_CLOEXEC), fd, ARG(arg, int)),
    VARIANT(cmd, ALL_BITS, (F_GETFD, F_GETFL, F_GET_SEALS), hex, UNUSED(arg)),
    VARIANT(cmd, ALL_BITS, (F_GETOWN, F_GETSIG, F_GETLEASE, F_GETPIPE_SZ), long, UNUSED(arg)),
    VARIANT(cmd, ALL_BITS, (F_SETFD), long, ARG(arg, fd_flags)),
    VARIANT(cmd, ALL_BITS, (F_SETFL), long, ARG(arg, open_flags)),
    VARIANT(cmd, ALL_BITS, (F_SETOWN, F_SETPIPE_SZ), long, ARG(arg, int)),
    VARIANT(cmd, ALL_BITS, (F_ADD_SEALS), long, ARG(arg, seals)),
    VARIANT(cmd, ALL_BITS, (F_SETLK, F_SETLKW, F_OFD_SETLK, F_OFD_SETLKW), long, IN(arg, lock)),
    VARIANT(cmd, ALL_BITS, (F_GETLK, F_OFD_GETLK), long,
            BOTH(arg, lock, AS(found), .exit_shape = &shape_held_lock)),
    CALL(ioctl, 16, 29, GROUP_DESC, long, ARG(fd, fd), ARG(cmd, ioctl_command), ARG(arg, hex)),
    VARIANT(cmd, ALL_BITS, (FIONBIO, FIOASYNC, TIOCSPGRP), long, IN(arg, int)),
    VARIANT(cmd, ALL_BITS, (FIONREAD, TIOCOUTQ, TIOCGPGRP), long, OUT(arg, int)),
    VARIANT(cmd, ALL_BITS, (TIOCGWINSZ), long, OUT(arg, window)),
    VARIANT(cmd, ALL_BITS, (TIOCSWINSZ), long, IN(arg, window)),
    VARIANT(cmd, ALL_BITS, (FIOCLEX, FIONCLEX), long, UNUSED(arg)),
    VARIANT(cmd, ALL_BITS, (TIOCGPTPEER), fd, ARG(arg, open_flags)),
    CALL(io_setup, 206, 0, GROUP_MEMORY, long, ARG(nr_events, uint), OUT(ctxp, hex)),
    CALL(io_destroy, 207, 1, GROUP_MEMORY, long, ARG(ctx, hex)),
    CALL(io_submit, 209, 2, 0, long, ARG(ctx_id, hex), ARG(nr, long), IN(iocbpp, pointers, BY(nr))),
    CALL(io_cancel, 210, 3, 0, long, ARG(ctx_id, hex), IN(iocb, iocb), ARG(result, pointer)),
    CALL(io_getevents, 208, 4, 0, long, ARG(ctx_id, hex), ARG(min_nr, long), ARG(nr, long),
         OUT(events, io_events, BY(ret)), IN(timeout, timespec)),
    CALL(io_pgetevents, 333, 292, 0, long, ARG(ctx_id, hex), ARG(min_nr, long), ARG(nr, long),
         OUT(events, io_events, BY(ret)), IN(timeout, timespec), IN(usig, mask_argument)),
    CALL(io_uring_setup, 425, 425, GROUP_DESC, fd, ARG(entries, uint),
         BOTH(params, ring_params, AS(granted))),
    CALL(io_uring_enter, 426, 426, GROUP_SIGNAL | GROUP_DESC, long, ARG(fd, fd),
         ARG(to_submit, uint), ARG(min_complete, uint), ARG(flags, ring_flags),
         IN(argp, signal_set), ARG(argsz, ulong)),
    VARIANT(flags, ENTER_FORMS, (ENTER_REGISTERED_RING), long, ARG(fd, uint)),
    VARIANT(flags, ENTER_FORMS, (ENTER_EXT_ARG), long, IN(argp, ring_wait)),
    VARIANT(flags, ENTER_FORMS, (ENTER_EXT_ARG | ENTER_REGISTERED_RING), long, ARG(fd, uint),
            IN(argp, ring_wait)),
    VARIANT(flags, ENTER_FORMS, (ENTER_EXT_ARG | ENTER_EXT_ARG_REG), long, ARG(argp, ulong)),
    VARIANT(flags, ENTER_FORMS, (ENTER_FORMS), long, ARG(fd, uint), ARG(argp, ulong)),
    CALL(io_uring_register, 427, 427, GROUP_MEMORY | GROUP_DESC, long, ARG(fd, fd),
         ARG(opcode, uint), ARG(arg, pointer), ARG(nr_args, uint)),
    VARIANT(opcode, REGISTER_USE_REGISTERED_RING, (REGISTER_USE_REGISTERED_RING), long,
            ARG(fd, int)),
};

FAMILY(io_calls, rows);
