/* The calls that only 32-bit programs have, other than aliases, which stand beside their calls. */
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>

#include "record/sources/syscalls/rows.h"

/* _llseek has the high half first. */
static struct value decode_seek_offset(struct call_decoder *decoder, const struct shape *shape,
                                       const uint8_t *bytes, size_t size)
{
    (void)decoder, (void)shape;
    return value_unsigned(load_unsigned(bytes, size) << 32 |
                          load_unsigned(bytes + sizeof(uint64_t), size));
}

static const struct shape shape_seek_offset = {KIND_SIGNED, .size = 4,
                                               .decode = decode_seek_offset};

static const struct shape shape_old_set = FLAGS(EACH_SIGNAL(SIGNAL_BIT));
static const struct shape shape_old_action =
    STRUCT(uint32_t[4], AT(sa_handler, handler, 0, 4), AT(sa_mask, old_set, 4, 4),
           AT(sa_flags, action_flags, 8, 4), AT(sa_restorer, pointer, 12, 4));

/* With this flag in a command, its structure has the layout below. Without it, it may not. */
#define IPC_64 0x100
#define COMMANDS(...)                                                                              \
    FLAGS({"IPC_64", IPC_64}, C(IPC_RMID), C(IPC_SET), C(IPC_STAT), C(IPC_INFO), __VA_ARGS__)
#define C(name)                                                                                    \
    {                                                                                              \
#name, name, 0xff                                                                          \
    }
static const struct shape shape_shm_command =
    COMMANDS(C(SHM_LOCK), C(SHM_UNLOCK), C(SHM_STAT), C(SHM_INFO));
static const struct shape shape_msg_command = COMMANDS(C(MSG_STAT), C(MSG_INFO));
static const struct shape shape_sem_command =
    COMMANDS(C(GETPID), C(GETVAL), C(GETALL), C(GETNCNT), C(GETZCNT), C(SETVAL), C(SETALL),
             C(SEM_STAT), C(SEM_INFO));
#undef C

static const struct shape shape_permissions =
    STRUCT(char[36], AT(uid, id, 4, 4), AT(gid, id, 8, 4), AT(mode, mode, 20, 2));
static const struct shape shape_segment =
    STRUCT(char[76], AT(shm_perm, permissions, 0, 36), AT(shm_segsz, uint, 36, 4),
           AT(shm_cpid, int, 64, 4), AT(shm_lpid, int, 68, 4), AT(shm_nattch, uint, 72, 4));
static const struct shape shape_semaphores =
    STRUCT(char[56], AT(sem_perm, permissions, 0, 36), AT(sem_nsems, uint, 52, 4));
static const struct shape shape_queue =
    STRUCT(char[80], AT(msg_perm, permissions, 0, 36), AT(msg_qnum, uint, 64, 4),
           AT(msg_qbytes, uint, 68, 4), AT(msg_lspid, int, 72, 4), AT(msg_lrpid, int, 76, 4));

#define NARROW_CALL(call, x86_32, arm, ...) CALL(call, NA, NA, x86_32, arm, __VA_ARGS__)
#define ARM_PRIVATE(number) (SLOT_ARM_PRIVATE + (number))

static const struct call_row rows[] = {
    NARROW_CALL(_llseek, 140, 140, GROUP_DESC, long, ARG(fd, fd), ARG(offset, seek_offset),
                UNUSED(offset_low), OUT(result, int64), ARG(whence, whence)),
    NARROW_CALL(waitpid, 7, NA, GROUP_PROCESS, long, ARG(pid, int),
                OUT(stat_addr, status, WHEN(IF_POSITIVE)), ARG(options, wait_options)),
    NARROW_CALL(nice, 34, 34, 0, long, ARG(increment, int)),
    NARROW_CALL(stime, 25, NA, 0, long, IN(tptr, int)),
    NARROW_CALL(umount, 22, NA, GROUP_FILE, long, IN(name, string)),
    NARROW_CALL(readdir, 89, NA, GROUP_DESC, long, ARG(fd, fd), ARG(dirent, pointer),
                ARG(count, uint)),
    NARROW_CALL(oldstat, 18, NA, GROUP_FILE, long, IN(filename, string), ARG(statbuf, pointer)),
    NARROW_CALL(oldlstat, 84, NA, GROUP_FILE, long, IN(filename, string), ARG(statbuf, pointer)),
    NARROW_CALL(oldfstat, 28, NA, GROUP_DESC, long, ARG(fd, fd), ARG(statbuf, pointer)),
    NARROW_CALL(olduname, 109, NA, 0, long, ARG(name, pointer)),
    NARROW_CALL(oldolduname, 59, NA, 0, long, ARG(name, pointer)),
    NARROW_CALL(signal, 48, NA, GROUP_SIGNAL, hex, ARG(sig, signal), ARG(handler, handler)),
    NARROW_CALL(sigaction, 67, 67, GROUP_SIGNAL, long, ARG(sig, signal), IN(act, old_action),
                OUT(oact, old_action)),
    NARROW_CALL(sigprocmask, 126, 126, GROUP_SIGNAL, long, ARG(how, how), IN(nset, old_set),
                OUT(oset, old_set)),
    NARROW_CALL(sigpending, 73, 73, GROUP_SIGNAL, long, OUT(uset, old_set)),
    NARROW_CALL(sigsuspend, 72, 72, GROUP_SIGNAL, long, UNUSED(unused1), UNUSED(unused2),
                ARG(mask, old_set)),
    NARROW_CALL(sgetmask, 68, NA, GROUP_SIGNAL, hex),
    NARROW_CALL(ssetmask, 69, NA, GROUP_SIGNAL, hex, ARG(newmask, old_set)),
    NARROW_CALL(shmctl, 396, 308, GROUP_IPC, long, ARG(shmid, int), ARG(cmd, shm_command),
                ARG(buf, pointer)),
    VARIANT(cmd, ALL_BITS, (IPC_64 | IPC_STAT, IPC_64 | SHM_STAT), long, OUT(buf, segment)),
    VARIANT(cmd, ALL_BITS, (IPC_64 | IPC_SET), long, IN(buf, segment)),
    NARROW_CALL(semctl, 394, 300, GROUP_IPC, long, ARG(semid, int), ARG(semnum, int),
                ARG(cmd, sem_command), ARG(arg, hex)),
    VARIANT(cmd, ALL_BITS, (IPC_64 | IPC_STAT, IPC_64 | SEM_STAT), long, OUT(arg, semaphores)),
    VARIANT(cmd, ALL_BITS, (IPC_64 | IPC_SET), long, IN(arg, semaphores)),
    NARROW_CALL(msgctl, 402, 304, GROUP_IPC, long, ARG(msqid, int), ARG(cmd, msg_command),
                ARG(buf, pointer)),
    VARIANT(cmd, ALL_BITS, (IPC_64 | IPC_STAT, IPC_64 | MSG_STAT), long, OUT(buf, queue)),
    VARIANT(cmd, ALL_BITS, (IPC_64 | IPC_SET), long, IN(buf, queue)),
    /* These two appear only where the call within is unknown, or its arguments are unreadable. */
    NARROW_CALL(socketcall, 102, NA, GROUP_DESC, long, ARG(call, int), ARG(args, pointer)),
    NARROW_CALL(ipc, 117, NA, GROUP_IPC, long, ARG(call, uint), ARG(first, int), ARG(second, hex),
                ARG(third, hex), ARG(ptr, pointer), ARG(fifth, hex)),
    NARROW_CALL(breakpoint, NA, ARM_PRIVATE(1), 0, long),
    NARROW_CALL(cacheflush, NA, ARM_PRIVATE(2), GROUP_MEMORY, long, ARG(start, pointer),
                ARG(end, pointer), ARG(flags, hex32)),
    NARROW_CALL(set_tls, NA, ARM_PRIVATE(5), 0, long, ARG(value, pointer)),
    /* A 64-bit kernel has none of the rest. */
    NARROW_CALL(break, 17, NA, 0, long),
    NARROW_CALL(stty, 31, NA, 0, long),
    NARROW_CALL(gtty, 32, NA, 0, long),
    NARROW_CALL(ftime, 35, NA, 0, long),
    NARROW_CALL(prof, 44, NA, 0, long),
    NARROW_CALL(lock, 53, NA, 0, long),
    NARROW_CALL(mpx, 56, NA, 0, long),
    NARROW_CALL(ulimit, 58, NA, 0, long),
    NARROW_CALL(profil, 98, NA, 0, long),
    NARROW_CALL(idle, 112, NA, 0, long),
    NARROW_CALL(vm86old, 113, NA, 0, long),
    NARROW_CALL(bdflush, 134, 134, 0, long),
    NARROW_CALL(vm86, 166, NA, 0, long),
    NARROW_CALL(pciconfig_iobase, NA, 271, 0, long),
    NARROW_CALL(pciconfig_read, NA, 272, 0, long),
    NARROW_CALL(pciconfig_write, NA, 273, 0, long),
};

FAMILY(narrow_calls, rows);
