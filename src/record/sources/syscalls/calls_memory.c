/* The address space, and System V and POSIX IPC. */
#include <linux/membarrier.h>
#include <linux/mempolicy.h>
#include <mqueue.h>
#include <sys/mman.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/uio.h>

#include "record/sources/syscalls/rows.h"

#if defined(__x86_64__)
#define OWN_PROTECTIONS L(PROT_GROWSDOWN), L(PROT_GROWSUP)
#define OWN_MAP_FLAGS L(MAP_GROWSDOWN), L(MAP_32BIT)
#else
#define OWN_PROTECTIONS L(PROT_GROWSDOWN), L(PROT_GROWSUP), L(PROT_BTI), L(PROT_MTE)
#define OWN_MAP_FLAGS L(MAP_GROWSDOWN)
#endif

static const struct shape shape_protection =
    LONG_FLAGS(L(PROT_NONE), L(PROT_READ), L(PROT_WRITE), L(PROT_EXEC), OWN_PROTECTIONS);
static const struct shape shape_map_flags = LONG_FLAGS(
    PART(MAP_SHARED, MAP_TYPE), PART(MAP_PRIVATE, MAP_TYPE), PART(MAP_SHARED_VALIDATE, MAP_TYPE),
    {"MAP_DROPPABLE", 8, MAP_TYPE}, L(MAP_FIXED), L(MAP_ANONYMOUS), L(MAP_NORESERVE),
    L(MAP_POPULATE), L(MAP_NONBLOCK), OWN_MAP_FLAGS, L(MAP_DENYWRITE), L(MAP_EXECUTABLE),
    L(MAP_LOCKED), L(MAP_STACK), L(MAP_HUGETLB), L(MAP_SYNC), L(MAP_FIXED_NOREPLACE));
static const struct shape shape_remap_flags =
    LONG_FLAGS(L(MREMAP_MAYMOVE), L(MREMAP_FIXED), L(MREMAP_DONTUNMAP));
static const struct shape shape_sync_flags = FLAGS(L(MS_ASYNC), L(MS_INVALIDATE), L(MS_SYNC));
static const struct shape shape_lock_flags = FLAGS(L(MLOCK_ONFAULT));
static const struct shape shape_lock_all_flags =
    FLAGS(L(MCL_CURRENT), L(MCL_FUTURE), L(MCL_ONFAULT));
static const struct shape shape_advice = ENUM(
    L(MADV_NORMAL), L(MADV_RANDOM), L(MADV_SEQUENTIAL), L(MADV_WILLNEED), L(MADV_DONTNEED),
    L(MADV_FREE), L(MADV_REMOVE), L(MADV_DONTFORK), L(MADV_DOFORK), L(MADV_MERGEABLE),
    L(MADV_UNMERGEABLE), L(MADV_HUGEPAGE), L(MADV_NOHUGEPAGE), L(MADV_DONTDUMP), L(MADV_DODUMP),
    L(MADV_WIPEONFORK), L(MADV_KEEPONFORK), L(MADV_COLD), L(MADV_PAGEOUT), L(MADV_POPULATE_READ),
    L(MADV_POPULATE_WRITE), {"MADV_DONTNEED_LOCKED", 24}, {"MADV_COLLAPSE", 25}, L(MADV_HWPOISON),
    {"MADV_GUARD_INSTALL", 102}, {"MADV_GUARD_REMOVE", 103});
static const struct shape shape_memfd_flags =
    FLAGS(L(MFD_CLOEXEC), L(MFD_ALLOW_SEALING), L(MFD_HUGETLB), {"MFD_NOEXEC_SEAL", 8},
          {"MFD_EXEC", 0x10});
static const struct shape shape_key_rights =
    LONG_FLAGS(L(PKEY_DISABLE_ACCESS), L(PKEY_DISABLE_WRITE));
static const struct shape shape_barrier = ENUM(
    L(MEMBARRIER_CMD_QUERY), L(MEMBARRIER_CMD_GLOBAL), L(MEMBARRIER_CMD_GLOBAL_EXPEDITED),
    L(MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED), L(MEMBARRIER_CMD_PRIVATE_EXPEDITED),
    L(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED), L(MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE),
    L(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE),
    L(MEMBARRIER_CMD_PRIVATE_EXPEDITED_RSEQ), L(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_RSEQ));
static const struct shape shape_policy =
    FLAGS(PART(MPOL_DEFAULT, 0xff), PART(MPOL_PREFERRED, 0xff), PART(MPOL_BIND, 0xff),
          PART(MPOL_INTERLEAVE, 0xff), PART(MPOL_LOCAL, 0xff), PART(MPOL_PREFERRED_MANY, 0xff),
          L(MPOL_F_STATIC_NODES), L(MPOL_F_RELATIVE_NODES), L(MPOL_F_NUMA_BALANCING));
static const struct shape shape_move_flags =
    FLAGS(L(MPOL_MF_STRICT), L(MPOL_MF_MOVE), L(MPOL_MF_MOVE_ALL));

/* Ranges whose contents are not the caller's to show. */
static const struct shape shape_range =
    WORD_STRUCT(struct iovec, M(struct iovec, iov_base, pointer), M(struct iovec, iov_len, ulong));
const struct shape shape_ranges = SEQUENCE(
    range, sizeof(struct iovec), CHUNK_SIZE / sizeof(struct iovec), .halves = NARROW_WORDS);

static const struct shape shape_ipc_key = FLAGS(L(IPC_PRIVATE));
static const struct shape shape_ipc_flags = {KIND_FLAGS, DISPLAY_OCTAL, .size = 4,
                                             WITH_LABELS(L(IPC_CREAT), L(IPC_EXCL))};
static const struct shape shape_attach_flags =
    FLAGS(L(SHM_RDONLY), L(SHM_RND), L(SHM_REMAP), L(SHM_EXEC));
static const struct shape shape_queue_flags =
    FLAGS(L(IPC_NOWAIT), L(MSG_NOERROR), L(MSG_EXCEPT), L(MSG_COPY));
#define IPC_COMMANDS L(IPC_RMID), L(IPC_SET), L(IPC_STAT), L(IPC_INFO)
static const struct shape shape_shm_command =
    ENUM(IPC_COMMANDS, L(SHM_LOCK), L(SHM_UNLOCK), L(SHM_STAT), L(SHM_INFO));
static const struct shape shape_msg_command = ENUM(IPC_COMMANDS, L(MSG_STAT), L(MSG_INFO));
static const struct shape shape_sem_command =
    ENUM(IPC_COMMANDS, L(GETPID), L(GETVAL), L(GETALL), L(GETNCNT), L(GETZCNT), L(SETVAL),
         L(SETALL), L(SEM_STAT), L(SEM_INFO));
static const struct shape shape_sem_flags = FLAGS(L(IPC_NOWAIT), L(SEM_UNDO));
static const struct shape shape_sembuf =
    STRUCT(struct sembuf, M(struct sembuf, sem_num, uint), M(struct sembuf, sem_op, int),
           M(struct sembuf, sem_flg, sem_flags));
static const struct shape shape_sembufs =
    SEQUENCE(sembuf, sizeof(struct sembuf), CHUNK_SIZE / sizeof(struct sembuf));

static const struct shape shape_permissions =
    STRUCT(struct ipc_perm, M(struct ipc_perm, uid, id), M(struct ipc_perm, gid, id),
           M(struct ipc_perm, mode, mode));
static const struct shape shape_segment =
    STRUCT(struct shmid_ds, M(struct shmid_ds, shm_perm, permissions),
           M(struct shmid_ds, shm_segsz, ulong), M(struct shmid_ds, shm_cpid, int),
           M(struct shmid_ds, shm_lpid, int), M(struct shmid_ds, shm_nattch, ulong));
static const struct shape shape_semaphores =
    STRUCT(struct semid_ds, M(struct semid_ds, sem_perm, permissions),
           M(struct semid_ds, sem_nsems, ulong));
static const struct shape shape_queue =
    STRUCT(struct msqid_ds, M(struct msqid_ds, msg_perm, permissions),
           M(struct msqid_ds, msg_qnum, ulong), M(struct msqid_ds, msg_qbytes, ulong),
           M(struct msqid_ds, msg_lspid, int), M(struct msqid_ds, msg_lrpid, int));
static const struct shape shape_queued = WORD_STRUCT(long, AT(mtype, long, 0, sizeof(long)));
static const struct shape shape_queue_attributes = WORD_STRUCT(
    struct mq_attr, M(struct mq_attr, mq_flags, open_flags), M(struct mq_attr, mq_maxmsg, long),
    M(struct mq_attr, mq_msgsize, long), M(struct mq_attr, mq_curmsgs, long));

static shape_decoder decode_nodes;
static const struct shape shape_migrated_nodes =
    SEQUENCE(uint, sizeof(long), 1, .halves = NARROW_WORDS, .decode = decode_nodes);

/* A mask of nodes is as long as an argument says in bits, plus one. Only its first word is kept. */
static struct value decode_nodes(struct call_decoder *decoder, const struct shape *shape,
                                 const uint8_t *bytes, size_t size)
{
    /* migrate_pages has that argument before its two masks, and the others just after theirs. */
    bool has_two = shape == &shape_migrated_nodes;
    uint64_t bits = MAX(decoder->arguments[has_two ? 1 : decoder->operand + 1], 1U) - 1;
    struct value list = decode_bit_list(decoder, bytes, MIN(bits, size * 8));
    if (value_exists(&list) && bits > size * 8)
        list.state = VALUE_TRUNCATED;
    return list;
}

static const struct shape shape_nodes =
    SEQUENCE(uint, sizeof(long), 1, .halves = NARROW_WORDS, .decode = decode_nodes);
static const struct shape shape_ints = SEQUENCE(int, sizeof(int), CHUNK_SIZE / sizeof(int));

/* mmap2 counts in units of 4,096 bytes, whatever the size of a page. */
static struct value decode_page_offset(struct call_decoder *decoder, const struct shape *shape,
                                       const uint8_t *bytes, size_t size)
{
    (void)decoder, (void)shape;
    return value_unsigned(load_unsigned(bytes, size) << 12);
}

static const struct shape shape_page_offset = {KIND_UNSIGNED, DISPLAY_HEX, .size = 4,
                                               .decode = decode_page_offset};

static const struct call_row rows[] = {
    CALL(brk, 12, 214, 45, 45, GROUP_MEMORY, pointer, ARG(brk, pointer)),
    CALL(mmap, 9, 222, 90, NA, GROUP_MEMORY | GROUP_DESC, pointer, ARG(addr, pointer),
         ARG(len, ulong), ARG(prot, protection), ARG(flags, map_flags), ARG(fd, fd), ARG(off, hex)),
    VARIANT(flags, MAP_ANONYMOUS, (MAP_ANONYMOUS), pointer, ARG(fd, int)),
    ALIAS(mmap2, 192, 192, ARG(off, page_offset)),
    CALL(munmap, 11, 215, 91, 91, GROUP_MEMORY, long, ARG(addr, pointer), ARG(len, ulong)),
    CALL(mremap, 25, 216, 163, 163, GROUP_MEMORY, pointer, ARG(addr, pointer), ARG(old_len, ulong),
         ARG(new_len, ulong), ARG(flags, remap_flags), ARG(new_addr, pointer)),
    VARIANT(flags, MREMAP_FIXED | MREMAP_DONTUNMAP, (0), pointer, UNUSED(new_addr)),
    CALL(mprotect, 10, 226, 125, 125, GROUP_MEMORY, long, ARG(start, pointer), ARG(len, ulong),
         ARG(prot, protection)),
    CALL(pkey_mprotect, 329, 288, 380, 394, GROUP_MEMORY, long, ARG(start, pointer),
         ARG(len, ulong), ARG(prot, protection), ARG(pkey, int)),
    CALL(pkey_alloc, 330, 289, 381, 395, 0, long, ARG(flags, hex), ARG(init_val, key_rights)),
    CALL(pkey_free, 331, 290, 382, 396, 0, long, ARG(pkey, int)),
    CALL(mseal, 462, 462, 462, 462, GROUP_MEMORY, long, ARG(start, pointer), ARG(len, ulong),
         ARG(flags, hex)),
    CALL(msync, 26, 227, 144, 144, GROUP_MEMORY, long, ARG(start, pointer), ARG(len, ulong),
         ARG(flags, sync_flags)),
    CALL(mincore, 27, 232, 218, 219, GROUP_MEMORY, long, ARG(start, pointer), ARG(len, ulong),
         ARG(vec, pointer)),
    CALL(madvise, 28, 233, 219, 220, GROUP_MEMORY, long, ARG(start, pointer), ARG(len_in, ulong),
         ARG(behavior, advice)),
    CALL(mlock, 149, 228, 150, 150, GROUP_MEMORY, long, ARG(start, pointer), ARG(len, ulong)),
    CALL(mlock2, 325, 284, 376, 390, GROUP_MEMORY, long, ARG(start, pointer), ARG(len, ulong),
         ARG(flags, lock_flags)),
    CALL(munlock, 150, 229, 151, 151, GROUP_MEMORY, long, ARG(start, pointer), ARG(len, ulong)),
    CALL(mlockall, 151, 230, 152, 152, GROUP_MEMORY, long, ARG(flags, lock_all_flags)),
    CALL(munlockall, 152, 231, 153, 153, GROUP_MEMORY, long),
    CALL(remap_file_pages, 216, 234, 257, 253, GROUP_MEMORY, long, ARG(start, pointer),
         ARG(size, ulong), ARG(prot, protection), ARG(pgoff, ulong), ARG(flags, map_flags)),
    CALL(map_shadow_stack, 453, 453, 453, 453, GROUP_MEMORY, pointer, ARG(addr, pointer),
         ARG(size, ulong), ARG(flags, hex32)),
    CALL(memfd_create, 319, 279, 356, 385, GROUP_DESC, fd, IN(uname, string),
         ARG(flags, memfd_flags)),
    CALL(memfd_secret, 447, 447, 447, NA, GROUP_DESC, fd, ARG(flags, cloexec_flags)),
    CALL(userfaultfd, 323, 282, 374, 388, GROUP_DESC, fd, ARG(flags, descriptor_flags)),
    CALL(membarrier, 324, 283, 375, 389, 0, long, ARG(cmd, barrier), ARG(flags, hex32),
         ARG(cpu_id, int)),
    CALL(mbind, 237, 235, 274, 319, GROUP_MEMORY, long, ARG(start, pointer), ARG(len, ulong),
         ARG(mode, policy), IN(nmask, nodes), ARG(maxnode, ulong), ARG(flags, move_flags)),
    CALL(set_mempolicy, 238, 237, 276, 321, GROUP_MEMORY, long, ARG(mode, policy), IN(nmask, nodes),
         ARG(maxnode, ulong)),
    CALL(get_mempolicy, 239, 236, 275, 320, GROUP_MEMORY, long, OUT(policy, policy),
         OUT(nmask, nodes), ARG(maxnode, ulong), ARG(addr, pointer), ARG(flags, hex)),
    CALL(set_mempolicy_home_node, 450, 450, 450, 450, GROUP_MEMORY, long, ARG(start, pointer),
         ARG(len, ulong), ARG(home_node, ulong), ARG(flags, hex)),
    CALL(migrate_pages, 256, 238, 294, 400, GROUP_MEMORY, long, ARG(pid, int), ARG(maxnode, ulong),
         IN(old_nodes, migrated_nodes), IN(new_nodes, migrated_nodes)),
    CALL(move_pages, 279, 239, 317, 344, GROUP_MEMORY, long, ARG(pid, int), ARG(nr_pages, ulong),
         IN(pages, pointers, BY(nr_pages)), IN(nodes, ints, BY(nr_pages)),
         OUT(status, ints, BY(nr_pages), WHEN(IF_ZERO)), ARG(flags, move_flags)),
    CALL(process_madvise, 440, 440, 440, 440, GROUP_DESC, long, ARG(pidfd, fd),
         IN(vec, ranges, BY(vlen)), ARG(vlen, ulong), ARG(behavior, advice), ARG(flags, hex32)),
    CALL(process_vm_readv, 310, 270, 347, 376, 0, long, ARG(pid, int),
         OUT(lvec, vector, BY(liovcnt)), ARG(liovcnt, ulong), IN(rvec, ranges, BY(riovcnt)),
         ARG(riovcnt, ulong), ARG(flags, hex)),
    CALL(process_vm_writev, 311, 271, 348, 377, 0, long, ARG(pid, int),
         IN(lvec, vector, BY(liovcnt)), ARG(liovcnt, ulong), IN(rvec, ranges, BY(riovcnt)),
         ARG(riovcnt, ulong), ARG(flags, hex)),
    CALL(shmget, 29, 194, 395, 307, GROUP_IPC, long, ARG(key, ipc_key), ARG(size, ulong),
         ARG(shmflg, ipc_flags)),
    CALL(shmat, 30, 196, 397, 305, GROUP_MEMORY | GROUP_IPC, pointer, ARG(shmid, int),
         ARG(shmaddr, pointer), ARG(shmflg, attach_flags)),
    CALL(shmdt, 67, 197, 398, 306, GROUP_MEMORY | GROUP_IPC, long, ARG(shmaddr, pointer)),
    CALL(shmctl, 31, 195, NA, NA, GROUP_IPC, long, ARG(shmid, int), ARG(cmd, shm_command),
         ARG(buf, pointer)),
    VARIANT(cmd, ALL_BITS, (IPC_STAT, SHM_STAT), long, OUT(buf, segment)),
    VARIANT(cmd, ALL_BITS, (IPC_SET), long, IN(buf, segment)),
    CALL(semget, 64, 190, 393, 299, GROUP_IPC, long, ARG(key, ipc_key), ARG(nsems, int),
         ARG(semflg, ipc_flags)),
    CALL(semop, 65, 193, NA, 298, GROUP_IPC, long, ARG(semid, int), IN(tsops, sembufs, BY(nsops)),
         ARG(nsops, uint)),
    CALL(semtimedop, 220, 192, NA, 312, GROUP_IPC, long, ARG(semid, int),
         IN(tsops, sembufs, BY(nsops)), ARG(nsops, uint), IN(timeout, timespec)),
    ALIAS(semtimedop_time64, 420, 420),
    CALL(semctl, 66, 191, NA, NA, GROUP_IPC, long, ARG(semid, int), ARG(semnum, int),
         ARG(cmd, sem_command), ARG(arg, hex)),
    VARIANT(cmd, ALL_BITS, (IPC_STAT, SEM_STAT), long, OUT(arg, semaphores)),
    VARIANT(cmd, ALL_BITS, (IPC_SET), long, IN(arg, semaphores)),
    VARIANT(cmd, ALL_BITS, (SETVAL), long, ARG(arg, int)),
    CALL(msgget, 68, 186, 399, 303, GROUP_IPC, long, ARG(key, ipc_key), ARG(msgflg, ipc_flags)),
    CALL(msgsnd, 69, 189, 400, 301, GROUP_IPC, long, ARG(msqid, int), IN(msgp, queued),
         ARG(msgsz, ulong), ARG(msgflg, queue_flags)),
    CALL(msgrcv, 70, 188, 401, 302, GROUP_IPC, long, ARG(msqid, int), OUT(msgp, queued),
         ARG(msgsz, ulong), ARG(msgtyp, long), ARG(msgflg, queue_flags)),
    CALL(msgctl, 71, 187, NA, NA, GROUP_IPC, long, ARG(msqid, int), ARG(cmd, msg_command),
         ARG(buf, pointer)),
    VARIANT(cmd, ALL_BITS, (IPC_STAT, MSG_STAT), long, OUT(buf, queue)),
    VARIANT(cmd, ALL_BITS, (IPC_SET), long, IN(buf, queue)),
    CALL(mq_open, 240, 180, 277, 274, GROUP_DESC, fd, IN(u_name, string), ARG(oflag, open_flags),
         ARG(mode, mode), IN(u_attr, queue_attributes)),
    VARIANT(oflag, O_CREAT, (0), fd, UNUSED(mode), UNUSED(u_attr)),
    CALL(mq_unlink, 241, 181, 278, 275, 0, long, IN(u_name, string)),
    CALL(mq_timedsend, 242, 182, 279, 276, GROUP_DESC, long, ARG(mqdes, fd),
         IN(u_msg_ptr, contents, BY(msg_len)), ARG(msg_len, ulong), ARG(msg_prio, uint),
         IN(u_abs_timeout, timespec)),
    ALIAS(mq_timedsend_time64, 418, 418),
    CALL(mq_timedreceive, 243, 183, 280, 277, GROUP_DESC, long, ARG(mqdes, fd),
         OUT(u_msg_ptr, contents, BY(ret)), ARG(msg_len, ulong), OUT(u_msg_prio, uint),
         IN(u_abs_timeout, timespec)),
    ALIAS(mq_timedreceive_time64, 419, 419),
    CALL(mq_notify, 244, 184, 281, 278, GROUP_DESC, long, ARG(mqdes, fd),
         IN(u_notification, notification)),
    CALL(mq_getsetattr, 245, 185, 282, 279, GROUP_DESC, long, ARG(mqdes, fd),
         IN(u_mqstat, queue_attributes), OUT(u_omqstat, queue_attributes)),
};

FAMILY(memory_calls, rows);
