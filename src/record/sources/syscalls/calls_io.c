/* Opening, reading, writing and controlling descriptors. */
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/close_range.h>
#include <linux/falloc.h>
#include <linux/openat2.h>
#include <sys/file.h>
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
const struct shape shape_whence =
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
    CALL(open, 2, NA, 5, 5, GROUP_FILE | GROUP_DESC, fd, IN(filename, string),
         ARG(flags, open_flags), ARG(mode, mode)),
    VARIANT(flags, CREATING, (0), fd, UNUSED(mode)),
    CALL(openat, 257, 56, 295, 322, GROUP_FILE | GROUP_DESC, fd, ARG(dfd, directory),
         IN(filename, string), ARG(flags, open_flags), ARG(mode, mode)),
    VARIANT(flags, CREATING, (0), fd, UNUSED(mode)),
    CALL(openat2, 437, 437, 437, 437, GROUP_FILE | GROUP_DESC, fd, ARG(dfd, directory),
         IN(filename, string), IN(how, open_how, BY(usize)), ARG(usize, ulong)),
    CALL(creat, 85, NA, 8, 8, GROUP_FILE | GROUP_DESC, fd, IN(pathname, string), ARG(mode, mode)),
    CALL(open_by_handle_at, 304, 265, 342, 371, GROUP_DESC, fd, ARG(mountdirfd, fd),
         IN(handle, file_handle), ARG(flags, open_flags)),
    CALL(close, 3, 57, 6, 6, GROUP_DESC, long, ARG(fd, fd)),
    CALL(close_range, 436, 436, 436, 436, 0, long, ARG(fd, uint), ARG(max_fd, uint),
         ARG(flags, close_flags)),
    CALL(dup, 32, 23, 41, 41, GROUP_DESC, fd, ARG(fildes, fd)),
    CALL(dup2, 33, NA, 63, 63, GROUP_DESC, fd, ARG(oldfd, fd), ARG(newfd, fd)),
    CALL(dup3, 292, 24, 330, 358, GROUP_DESC, fd, ARG(oldfd, fd), ARG(newfd, fd),
         ARG(flags, cloexec_flags)),
    CALL(pipe, 22, NA, 42, 42, GROUP_DESC, long, OUT(fildes, fd_pair)),
    CALL(pipe2, 293, 59, 331, 359, GROUP_DESC, long, OUT(fildes, fd_pair),
         ARG(flags, descriptor_flags)),
    CALL(read, 0, 63, 3, 3, GROUP_DESC, long, ARG(fd, fd), OUT(buf, contents, BY(ret)),
         ARG(count, ulong)),
    CALL(write, 1, 64, 4, 4, GROUP_DESC, long, ARG(fd, fd), IN(buf, contents, BY(count)),
         ARG(count, ulong)),
    CALL(pread64, 17, 67, 180, 180, GROUP_DESC, long, ARG(fd, fd), OUT(buf, contents, BY(ret)),
         ARG(count, ulong), ARG(pos, offset)),
    CALL(pwrite64, 18, 68, 181, 181, GROUP_DESC, long, ARG(fd, fd), IN(buf, contents, BY(count)),
         ARG(count, ulong), ARG(pos, offset)),
    CALL(readv, 19, 65, 145, 145, GROUP_DESC, long, ARG(fd, fd), OUT(vec, vector, BY(vlen)),
         ARG(vlen, ulong)),
    CALL(writev, 20, 66, 146, 146, GROUP_DESC, long, ARG(fd, fd), IN(vec, vector, BY(vlen)),
         ARG(vlen, ulong)),
    CALL(preadv, 295, 69, 333, 361, GROUP_DESC, long, ARG(fd, fd), OUT(vec, vector, BY(vlen)),
         ARG(vlen, ulong), ARG(pos_l, position), ARG(pos_h, ulong)),
    CALL(pwritev, 296, 70, 334, 362, GROUP_DESC, long, ARG(fd, fd), IN(vec, vector, BY(vlen)),
         ARG(vlen, ulong), ARG(pos_l, position), ARG(pos_h, ulong)),
    CALL(preadv2, 327, 286, 378, 392, GROUP_DESC, long, ARG(fd, fd), OUT(vec, vector, BY(vlen)),
         ARG(vlen, ulong), ARG(pos_l, position), ARG(pos_h, ulong), ARG(flags, io_flags)),
    CALL(pwritev2, 328, 287, 379, 393, GROUP_DESC, long, ARG(fd, fd), IN(vec, vector, BY(vlen)),
         ARG(vlen, ulong), ARG(pos_l, position), ARG(pos_h, ulong), ARG(flags, io_flags)),
    CALL(lseek, 8, 62, 19, 19, GROUP_DESC, long, ARG(fd, fd), ARG(offset, long),
         ARG(whence, whence)),
    CALL(sendfile, 40, 71, 187, 187, GROUP_NET | GROUP_DESC, long, ARG(out_fd, fd), ARG(in_fd, fd),
         BOTH(offset, long, AS(new_offset)), ARG(count, ulong)),
    ALIAS(sendfile64, 239, 239, BOTH(offset, int64, AS(new_offset))),
    CALL(splice, 275, 76, 313, 340, GROUP_DESC, long, ARG(fd_in, fd),
         BOTH(off_in, int64, AS(new_off_in)), ARG(fd_out, fd),
         BOTH(off_out, int64, AS(new_off_out)), ARG(len, ulong), ARG(flags, splice_flags)),
    CALL(tee, 276, 77, 315, 342, GROUP_DESC, long, ARG(fdin, fd), ARG(fdout, fd), ARG(len, ulong),
         ARG(flags, splice_flags)),
    CALL(vmsplice, 278, 75, 316, 343, GROUP_DESC, long, ARG(fd, fd), IN(uiov, ranges, BY(nr_segs)),
         ARG(nr_segs, ulong), ARG(flags, splice_flags)),
    CALL(copy_file_range, 326, 285, 377, 391, GROUP_DESC, long, ARG(fd_in, fd),
         BOTH(off_in, int64, AS(new_off_in)), ARG(fd_out, fd),
         BOTH(off_out, int64, AS(new_off_out)), ARG(len, ulong), ARG(flags, hex32)),
    CALL(sync, 162, 81, 36, 36, 0, long),
    CALL(syncfs, 306, 267, 344, 373, GROUP_DESC, long, ARG(fd, fd)),
    CALL(fsync, 74, 82, 118, 118, GROUP_DESC, long, ARG(fd, fd)),
    CALL(fdatasync, 75, 83, 148, 148, GROUP_DESC, long, ARG(fd, fd)),
    CALL(sync_file_range, 277, 84, 314, NA, GROUP_DESC, long, ARG(fd, fd), ARG(offset, offset),
         ARG(nbytes, offset), ARG(flags, sync_flags)),
    CALL(sync_file_range2, NA, NA, NA, 341, GROUP_DESC, long, ARG(fd, fd), ARG(flags, sync_flags),
         ARG(offset, offset), ARG(nbytes, offset)),
    CALL(fallocate, 285, 47, 324, 352, GROUP_DESC, long, ARG(fd, fd), ARG(mode, allocation),
         ARG(offset, offset), ARG(len, offset)),
    CALL(fadvise64, 221, 223, 250, NA, GROUP_DESC, long, ARG(fd, fd), ARG(offset, offset),
         ARG(len, ulong), ARG(advice, advice)),
    ALIAS(fadvise64_64, 272, NA, ARG(len, offset)),
    CALL(arm_fadvise64_64, NA, NA, NA, 270, GROUP_DESC, long, ARG(fd, fd), ARG(advice, advice),
         ARG(offset, offset), ARG(len, offset)),
    CALL(readahead, 187, 213, 225, 225, GROUP_DESC, long, ARG(fd, fd), ARG(offset, offset),
         ARG(count, ulong)),
    CALL(cachestat, 451, 451, 451, 451, GROUP_DESC, long, ARG(fd, fd), IN(cstat_range, cache_range),
         OUT(cstat, cache_status), ARG(flags, hex32)),
    CALL(flock, 73, 32, 143, 143, GROUP_DESC, long, ARG(fd, fd), ARG(cmd, flock_operation)),
    CALL(io_setup, 206, 0, 245, 243, GROUP_MEMORY, long, ARG(nr_events, uint), OUT(ctxp, hex)),
    CALL(io_destroy, 207, 1, 246, 244, GROUP_MEMORY, long, ARG(ctx, hex)),
    CALL(io_submit, 209, 2, 248, 246, 0, long, ARG(ctx_id, hex), ARG(nr, long),
         IN(iocbpp, pointers, BY(nr))),
    CALL(io_cancel, 210, 3, 249, 247, 0, long, ARG(ctx_id, hex), IN(iocb, iocb),
         ARG(result, pointer)),
    CALL(io_getevents, 208, 4, 247, 245, 0, long, ARG(ctx_id, hex), ARG(min_nr, long),
         ARG(nr, long), OUT(events, io_events, BY(ret)), IN(timeout, timespec)),
    CALL(io_pgetevents, 333, 292, 385, 399, 0, long, ARG(ctx_id, hex), ARG(min_nr, long),
         ARG(nr, long), OUT(events, io_events, BY(ret)), IN(timeout, timespec),
         IN(usig, mask_argument)),
    ALIAS(io_pgetevents_time64, 416, 416),
};

FAMILY(io_calls, rows);
