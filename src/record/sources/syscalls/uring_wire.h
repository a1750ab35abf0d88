/* What the io_uring programs and the recorder share. */
#pragma once

#include "record/sources/syscalls/wire.h"

/* Which members of a submission mean, for an operation, what their names say. */
enum uring_traits {
    URING_FILE = 1 << 0,
    URING_OFFSET = 1 << 1,
    URING_LENGTH = 1 << 2,
    URING_VECTOR = 1 << 3, /* the length counts buffers */
    URING_PATH = 1 << 4,   /* the address is a path's, and the file is its directory */
};

// clang-format off
#define EACH_URING_OPERATION(X) \
    X(nop, 0, 0) X(readv, 1, URING_FILE | URING_OFFSET | URING_VECTOR) \
    X(writev, 2, URING_FILE | URING_OFFSET | URING_VECTOR) X(fsync, 3, URING_FILE) \
    X(read_fixed, 4, URING_FILE | URING_OFFSET | URING_LENGTH) \
    X(write_fixed, 5, URING_FILE | URING_OFFSET | URING_LENGTH) X(poll_add, 6, URING_FILE) \
    X(poll_remove, 7, 0) X(sync_file_range, 8, URING_FILE | URING_OFFSET | URING_LENGTH) \
    X(sendmsg, 9, URING_FILE) X(recvmsg, 10, URING_FILE) X(timeout, 11, 0) \
    X(timeout_remove, 12, 0) X(accept, 13, URING_FILE) X(async_cancel, 14, 0) \
    X(link_timeout, 15, 0) X(connect, 16, URING_FILE) X(fallocate, 17, URING_FILE | URING_OFFSET) \
    X(openat, 18, URING_FILE | URING_PATH) X(close, 19, URING_FILE) X(files_update, 20, 0) \
    X(statx, 21, URING_FILE | URING_PATH) X(read, 22, URING_FILE | URING_OFFSET | URING_LENGTH) \
    X(write, 23, URING_FILE | URING_OFFSET | URING_LENGTH) \
    X(fadvise, 24, URING_FILE | URING_OFFSET) X(madvise, 25, 0) \
    X(send, 26, URING_FILE | URING_LENGTH) X(recv, 27, URING_FILE | URING_LENGTH) \
    X(openat2, 28, URING_FILE | URING_PATH) X(epoll_ctl, 29, URING_FILE) \
    X(splice, 30, URING_FILE | URING_LENGTH) X(provide_buffers, 31, 0) X(remove_buffers, 32, 0) \
    X(tee, 33, URING_FILE | URING_LENGTH) X(shutdown, 34, URING_FILE) \
    X(renameat, 35, URING_FILE | URING_PATH) X(unlinkat, 36, URING_FILE | URING_PATH) \
    X(mkdirat, 37, URING_FILE | URING_PATH) X(symlinkat, 38, URING_PATH) \
    X(linkat, 39, URING_FILE | URING_PATH) X(msg_ring, 40, URING_FILE) \
    X(fsetxattr, 41, URING_FILE) X(setxattr, 42, 0) X(fgetxattr, 43, URING_FILE) \
    X(getxattr, 44, 0) X(socket, 45, 0) X(uring_cmd, 46, URING_FILE) \
    X(send_zc, 47, URING_FILE | URING_LENGTH) X(sendmsg_zc, 48, URING_FILE) \
    X(read_multishot, 49, URING_FILE | URING_OFFSET | URING_LENGTH) X(waitid, 50, 0) \
    X(futex_wait, 51, 0) X(futex_wake, 52, 0) X(futex_waitv, 53, 0) \
    X(fixed_fd_install, 54, URING_FILE) X(ftruncate, 55, URING_FILE) X(bind, 56, URING_FILE) \
    X(listen, 57, URING_FILE) X(recv_zc, 58, URING_FILE) X(epoll_wait, 59, URING_FILE) \
    X(readv_fixed, 60, URING_FILE | URING_OFFSET | URING_VECTOR) \
    X(writev_fixed, 61, URING_FILE | URING_OFFSET | URING_VECTOR) X(pipe, 62, 0) X(nop128, 63, 0) \
    X(uring_cmd128, 64, 0)
// clang-format on

#define URING_CLOSE 19
#define URING_FIXED_FILE 1 /* IOSQE_FIXED_FILE */

enum {
    RECORD_SUBMISSION = RECORD_SIGNAL + 1,
    RECORD_COMPLETION,
};

/* The kernel's struct io_uring_sqe. */
struct uring_entry {
    __u8 operation;
    __u8 flags;
    __u16 priority;
    __s32 fd;
    __u64 offset;
    __u64 address;
    __u32 length;
    __u32 operation_flags;
    __u64 user_data;
    __u32 buffer_and_personality;
    __u32 slot; /* of a registered file to open or close, plus one */
    __u64 rest[2];
};

/* Addresses in the kernel serve only to match the two records, and never reach a trace. */
struct uring_identity {
    __u64 ring;
    __u64 request; /* 0 in a completion that comes without one */
    __u64 file;
    __u64 user_data;
};

/* The detail is the operation. Pieces may follow that name the file, and one with the path. */
struct submission_record {
    struct record_header header;
    struct uring_identity identity;
    struct uring_entry entry; /* unless the record ends before it */
};

/* The detail is the operation, if there is a request. */
struct completion_record {
    struct record_header header;
    struct uring_identity identity;
    __s32 result;
    __u32 flags;
};
