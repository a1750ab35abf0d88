/* The calls of io_uring. Its constants are numbers, since each release of Linux adds some. */
#include <linux/io_uring.h>

#include "record/sources/syscalls/rows.h"

static const struct shape shape_setup_flags =
    FLAGS({"IORING_SETUP_IOPOLL", 1U << 0}, {"IORING_SETUP_SQPOLL", 1U << 1},
          {"IORING_SETUP_SQ_AFF", 1U << 2}, {"IORING_SETUP_CQSIZE", 1U << 3},
          {"IORING_SETUP_CLAMP", 1U << 4}, {"IORING_SETUP_ATTACH_WQ", 1U << 5},
          {"IORING_SETUP_R_DISABLED", 1U << 6}, {"IORING_SETUP_SUBMIT_ALL", 1U << 7},
          {"IORING_SETUP_COOP_TASKRUN", 1U << 8}, {"IORING_SETUP_TASKRUN_FLAG", 1U << 9},
          {"IORING_SETUP_SQE128", 1U << 10}, {"IORING_SETUP_CQE32", 1U << 11},
          {"IORING_SETUP_SINGLE_ISSUER", 1U << 12}, {"IORING_SETUP_DEFER_TASKRUN", 1U << 13},
          {"IORING_SETUP_NO_MMAP", 1U << 14}, {"IORING_SETUP_REGISTERED_FD_ONLY", 1U << 15},
          {"IORING_SETUP_NO_SQARRAY", 1U << 16}, {"IORING_SETUP_HYBRID_IOPOLL", 1U << 17});
static const struct shape shape_features =
    FLAGS({"IORING_FEAT_SINGLE_MMAP", 1U << 0}, {"IORING_FEAT_NODROP", 1U << 1},
          {"IORING_FEAT_SUBMIT_STABLE", 1U << 2}, {"IORING_FEAT_RW_CUR_POS", 1U << 3},
          {"IORING_FEAT_CUR_PERSONALITY", 1U << 4}, {"IORING_FEAT_FAST_POLL", 1U << 5},
          {"IORING_FEAT_POLL_32BITS", 1U << 6}, {"IORING_FEAT_SQPOLL_NONFIXED", 1U << 7},
          {"IORING_FEAT_EXT_ARG", 1U << 8}, {"IORING_FEAT_NATIVE_WORKERS", 1U << 9},
          {"IORING_FEAT_RSRC_TAGS", 1U << 10}, {"IORING_FEAT_CQE_SKIP", 1U << 11},
          {"IORING_FEAT_LINKED_FILE", 1U << 12}, {"IORING_FEAT_REG_REG_RING", 1U << 13},
          {"IORING_FEAT_RECVSEND_BUNDLE", 1U << 14}, {"IORING_FEAT_MIN_TIMEOUT", 1U << 15},
          {"IORING_FEAT_RW_ATTR", 1U << 16}, {"IORING_FEAT_NO_IOWAIT", 1U << 17});

#define S(name) M(struct io_sqring_offsets, name, uint)
static const struct shape shape_submission_offsets =
    STRUCT(struct io_sqring_offsets, S(head), S(tail), S(ring_mask), S(ring_entries), S(flags),
           S(dropped), S(array));
#undef S
#define C(name) M(struct io_cqring_offsets, name, uint)
static const struct shape shape_completion_offsets =
    STRUCT(struct io_cqring_offsets, C(head), C(tail), C(ring_mask), C(ring_entries), C(overflow),
           C(cqes), C(flags));
#undef C

#define P(name, shape) M(struct io_uring_params, name, shape)
#define ASKED                                                                                      \
    P(sq_entries, uint), P(cq_entries, uint), P(flags, setup_flags), P(sq_thread_cpu, uint),       \
        P(sq_thread_idle, uint), P(features, features), P(wq_fd, int)
static const struct shape shape_asked = STRUCT(struct io_uring_params, ASKED);
static const struct shape shape_granted = STRUCT(
    struct io_uring_params, ASKED, P(sq_off, submission_offsets), P(cq_off, completion_offsets));
#undef P

static const struct shape shape_ring_flags =
    FLAGS({"IORING_ENTER_GETEVENTS", 1U << 0}, {"IORING_ENTER_SQ_WAKEUP", 1U << 1},
          {"IORING_ENTER_SQ_WAIT", 1U << 2}, {"IORING_ENTER_EXT_ARG", 1U << 3},
          {"IORING_ENTER_REGISTERED_RING", 1U << 4}, {"IORING_ENTER_ABS_TIMER", 1U << 5},
          {"IORING_ENTER_EXT_ARG_REG", 1U << 6}, {"IORING_ENTER_NO_IOWAIT", 1U << 7});
#define ENTER_EXT_ARG 8
#define ENTER_REGISTERED_RING 16
#define ENTER_EXT_ARG_REG 64
#define ENTER_FORMS (ENTER_REGISTERED_RING | ENTER_EXT_ARG | ENTER_EXT_ARG_REG)
static const struct shape shape_ring_wait =
    STRUCT(struct io_uring_getevents_arg, M(struct io_uring_getevents_arg, sigmask, pointer),
           M(struct io_uring_getevents_arg, sigmask_sz, uint),
           M(struct io_uring_getevents_arg, ts, pointer));

#define R(name, number)                                                                            \
    {                                                                                              \
        "IORING_" #name, number, 0xff                                                              \
    }
static const struct shape shape_registration = FLAGS(
    R(REGISTER_BUFFERS, 0), R(UNREGISTER_BUFFERS, 1), R(REGISTER_FILES, 2), R(UNREGISTER_FILES, 3),
    R(REGISTER_EVENTFD, 4), R(UNREGISTER_EVENTFD, 5), R(REGISTER_FILES_UPDATE, 6),
    R(REGISTER_EVENTFD_ASYNC, 7), R(REGISTER_PROBE, 8), R(REGISTER_PERSONALITY, 9),
    R(UNREGISTER_PERSONALITY, 10), R(REGISTER_RESTRICTIONS, 11), R(REGISTER_ENABLE_RINGS, 12),
    R(REGISTER_FILES2, 13), R(REGISTER_FILES_UPDATE2, 14), R(REGISTER_BUFFERS2, 15),
    R(REGISTER_BUFFERS_UPDATE, 16), R(REGISTER_IOWQ_AFF, 17), R(UNREGISTER_IOWQ_AFF, 18),
    R(REGISTER_IOWQ_MAX_WORKERS, 19), R(REGISTER_RING_FDS, 20), R(UNREGISTER_RING_FDS, 21),
    R(REGISTER_PBUF_RING, 22), R(UNREGISTER_PBUF_RING, 23), R(REGISTER_SYNC_CANCEL, 24),
    R(REGISTER_FILE_ALLOC_RANGE, 25), R(REGISTER_PBUF_STATUS, 26), R(REGISTER_NAPI, 27),
    R(UNREGISTER_NAPI, 28), R(REGISTER_CLOCK, 29), R(REGISTER_CLONE_BUFFERS, 30),
    R(REGISTER_SEND_MSG_RING, 31), R(REGISTER_ZCRX_IFQ, 32), R(REGISTER_RESIZE_RINGS, 33),
    R(REGISTER_MEM_REGION, 34), R(REGISTER_QUERY, 35), R(REGISTER_ZCRX_CTRL, 36),
    R(REGISTER_BPF_FILTER, 37), {"IORING_REGISTER_USE_REGISTERED_RING", 1U << 31});
#undef R
static const struct shape shape_files =
    SEQUENCE(fd, sizeof(int), CHUNK_SIZE / sizeof(int), .action = ACTION_DESCRIPTORS);
static const struct shape shape_files_update =
    STRUCT(struct io_uring_files_update, M(struct io_uring_files_update, offset, uint),
           M(struct io_uring_files_update, fds, pointer));
static const struct shape shape_probe =
    STRUCT(char[2], AT(last_op, uint, 0, 1), AT(ops_len, uint, 1, 1));
static const struct shape shape_resources =
    STRUCT(char[32], AT(nr, uint, 0, 4), AT(flags, hex32, 4, 4), AT(data, pointer, 16, 8),
           AT(tags, pointer, 24, 8));
static const struct shape shape_buffer_ring =
    STRUCT(char[16], AT(ring_addr, pointer, 0, 8), AT(ring_entries, uint, 8, 4),
           AT(bgid, uint, 12, 2), AT(flags, hex32, 14, 2));
static const struct shape shape_worker_limits = SEQUENCE(uint, sizeof(int), 2);

static const struct call_row rows[] = {
    CALL(io_uring_setup, 425, 425, 425, 425, GROUP_DESC, fd, ARG(entries, uint),
         BOTH(params, asked, AS(granted), .exit_shape = &shape_granted)),
    CALL(io_uring_enter, 426, 426, 426, 426, GROUP_SIGNAL | GROUP_DESC, long, ARG(fd, fd),
         ARG(to_submit, uint), ARG(min_complete, uint), ARG(flags, ring_flags),
         IN(argp, signal_set), ARG(argsz, ulong)),
    VARIANT(flags, ENTER_FORMS, (ENTER_REGISTERED_RING), long, ARG(fd, uint)),
    VARIANT(flags, ENTER_FORMS, (ENTER_EXT_ARG), long, IN(argp, ring_wait)),
    VARIANT(flags, ENTER_FORMS, (ENTER_EXT_ARG | ENTER_REGISTERED_RING), long, ARG(fd, uint),
            IN(argp, ring_wait)),
    VARIANT(flags, ENTER_FORMS, (ENTER_EXT_ARG | ENTER_EXT_ARG_REG), long, ARG(argp, ulong)),
    VARIANT(flags, ENTER_FORMS, (ENTER_FORMS), long, ARG(fd, uint), ARG(argp, ulong)),
    /* With the highest bit of `opcode`, `fd` is not a descriptor. */
    CALL(io_uring_register, 427, 427, 427, 427, GROUP_MEMORY | GROUP_DESC, long, ARG(fd, int),
         ARG(opcode, registration), ARG(arg, pointer), ARG(nr_args, uint)),
    VARIANT(opcode, ALL_BITS, (0), long, ARG(fd, fd), IN(arg, ranges, BY(nr_args))),
    VARIANT(opcode, ALL_BITS, (2, 4, 7), long, ARG(fd, fd), IN(arg, files, BY(nr_args))),
    VARIANT(opcode, ALL_BITS, (6), long, ARG(fd, fd), IN(arg, files_update)),
    VARIANT(opcode, ALL_BITS, (8), long, ARG(fd, fd), OUT(arg, probe)),
    VARIANT(opcode, ALL_BITS, (13, 15), long, ARG(fd, fd), IN(arg, resources)),
    VARIANT(opcode, ALL_BITS, (19), long, ARG(fd, fd), BOTH(arg, worker_limits, AS(before))),
    VARIANT(opcode, ALL_BITS, (22, 23), long, ARG(fd, fd), IN(arg, buffer_ring)),
    VARIANT(opcode, ALL_BITS, (1, 3, 5, 9, 10, 11, 12, 14, 16, 17, 18, 20), long, ARG(fd, fd)),
    VARIANT(opcode, ALL_BITS, (21, 24, 25, 26, 27, 28, 29, 30, 32, 33, 34), long, ARG(fd, fd)),
};

FAMILY(uring_calls, rows);
