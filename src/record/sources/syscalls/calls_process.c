/* Processes, threads, their limits, scheduling and credentials. */
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/times.h>
#include <sys/wait.h>

#include "record/sources/syscalls/rows.h"

#define CLONE_LABELS                                                                               \
    L(CLONE_VM), L(CLONE_FS), L(CLONE_FILES), L(CLONE_SIGHAND), L(CLONE_PIDFD), L(CLONE_PTRACE),   \
        L(CLONE_VFORK), L(CLONE_PARENT), L(CLONE_THREAD), L(CLONE_NEWNS), L(CLONE_SYSVSEM),        \
        L(CLONE_SETTLS), L(CLONE_PARENT_SETTID), L(CLONE_CHILD_CLEARTID), L(CLONE_UNTRACED),       \
        L(CLONE_CHILD_SETTID), L(CLONE_NEWCGROUP), L(CLONE_NEWUTS), L(CLONE_NEWIPC),               \
        L(CLONE_NEWUSER), L(CLONE_NEWPID), L(CLONE_NEWNET), L(CLONE_IO)
static const struct shape shape_clone_flags = LONG_FLAGS(CLONE_LABELS, PART(SIGCHLD, CSIGNAL));
static const struct shape shape_task_flags =
    LONG_FLAGS(CLONE_LABELS, L(CLONE_NEWTIME), L(CLONE_CLEAR_SIGHAND), L(CLONE_INTO_CGROUP));
static const struct shape shape_namespace_flags = FLAGS(CLONE_LABELS, L(CLONE_NEWTIME));

#define C(name, shape) M(struct clone_args, name, shape)
static const struct shape shape_clone_args = GROWING_STRUCT(
    struct clone_args, C(flags, task_flags), C(pidfd, pointer), C(child_tid, pointer),
    C(parent_tid, pointer), C(exit_signal, signal), C(stack, pointer), C(stack_size, ulong),
    C(tls, pointer), C(set_tid, pointer), C(set_tid_size, ulong), C(cgroup, ulong));
#undef C

static const struct shape shape_strings = SEQUENCE(string, 0, 0, .action = ACTION_STRINGS);
static const struct shape shape_environment = {KIND_STRUCT, .action = ACTION_COUNT_STRINGS,
                                               WITH_MEMBERS(MADE(count, uint))};

const struct shape shape_wait_options = FLAGS(L(WNOHANG), L(WSTOPPED), L(WEXITED), L(WCONTINUED),
                                              L(WNOWAIT), L(__WNOTHREAD), L(__WALL), L(__WCLONE));
static const struct shape shape_wait_kind = ENUM(L(P_ALL), L(P_PID), L(P_PGID), L(P_PIDFD));
static const struct shape shape_raw_status = {KIND_UNSIGNED, DISPLAY_HIDDEN, .size = 4};

enum {
    STATUS_EXIT_CODE = 1,
    STATUS_SIGNAL,
    STATUS_CORE_DUMPED,
    STATUS_STOP_SIGNAL,
    STATUS_CONTINUED,
};

static struct value decode_status(struct call_decoder *decoder, const struct shape *shape,
                                  const uint8_t *bytes, size_t size)
{
    int status = (int)load_unsigned(bytes, size);
    struct value *members = decode_members(decoder, shape, bytes, size);
    if (!members)
        return value_missing(VALUE_UNKNOWN);
    if (WIFEXITED(status)) {
        members[STATUS_EXIT_CODE] = value_signed(WEXITSTATUS(status));
    } else if (WIFCONTINUED(status)) {
        members[STATUS_CONTINUED] = value_unsigned(true);
    } else if (WIFSTOPPED(status)) {
        members[STATUS_STOP_SIGNAL] = value_signed(WSTOPSIG(status));
    } else {
        members[STATUS_SIGNAL] = value_signed(WTERMSIG(status));
        members[STATUS_CORE_DUMPED] = value_unsigned(WCOREDUMP(status) != 0);
    }
    return value_struct(shape, members);
}

const struct shape shape_status = {
    KIND_STRUCT, .size = sizeof(int), .decode = decode_status,
    WITH_MEMBERS(AT(raw, raw_status, 0, sizeof(int)), MADE(exit_code, int), MADE(signal, signal),
                 MADE(core_dumped, bool), MADE(stop_signal, signal), MADE(continued, bool))};

#define R(name, shape) M(struct rusage, name, shape)
static const struct shape shape_usage =
    WORD_STRUCT(struct rusage, R(ru_utime, timeval), R(ru_stime, timeval), R(ru_maxrss, long),
                R(ru_minflt, long), R(ru_majflt, long), R(ru_inblock, long), R(ru_oublock, long),
                R(ru_nvcsw, long), R(ru_nivcsw, long));
#undef R
static const struct shape shape_usage_of =
    ENUM(L(RUSAGE_SELF), L(RUSAGE_CHILDREN), L(RUSAGE_THREAD));

static const struct shape shape_resource = ENUM(
    L(RLIMIT_CPU), L(RLIMIT_FSIZE), L(RLIMIT_DATA), L(RLIMIT_STACK), L(RLIMIT_CORE), L(RLIMIT_RSS),
    L(RLIMIT_NPROC), L(RLIMIT_NOFILE), L(RLIMIT_MEMLOCK), L(RLIMIT_AS), L(RLIMIT_LOCKS),
    L(RLIMIT_SIGPENDING), L(RLIMIT_MSGQUEUE), L(RLIMIT_NICE), L(RLIMIT_RTPRIO), L(RLIMIT_RTTIME));

static struct value decode_bound(struct call_decoder *decoder, const struct shape *shape,
                                 const uint8_t *bytes, size_t size)
{
    (void)decoder, (void)shape;
    uint64_t bound = load_unsigned(bytes, size);
    return value_unsigned(size < sizeof bound && bound == UINT32_MAX ? RLIM_INFINITY : bound);
}

static const struct shape shape_bound = {KIND_ENUM, .size = 8, .decode = decode_bound,
                                         WITH_LABELS(L(RLIM_INFINITY))};
#define LIMIT_MEMBERS M(struct rlimit, rlim_cur, bound), M(struct rlimit, rlim_max, bound)
static const struct shape shape_limit = WORD_STRUCT(struct rlimit, LIMIT_MEMBERS);
static const struct shape shape_wide_limit = STRUCT(struct rlimit, LIMIT_MEMBERS);

static const struct shape shape_futex_operation =
    FLAGS(PART(FUTEX_WAIT, 0x7f), PART(FUTEX_WAKE, 0x7f), PART(FUTEX_REQUEUE, 0x7f),
          PART(FUTEX_CMP_REQUEUE, 0x7f), PART(FUTEX_WAKE_OP, 0x7f), PART(FUTEX_LOCK_PI, 0x7f),
          PART(FUTEX_UNLOCK_PI, 0x7f), PART(FUTEX_TRYLOCK_PI, 0x7f), PART(FUTEX_WAIT_BITSET, 0x7f),
          PART(FUTEX_WAKE_BITSET, 0x7f), PART(FUTEX_WAIT_REQUEUE_PI, 0x7f),
          PART(FUTEX_CMP_REQUEUE_PI, 0x7f), PART(FUTEX_LOCK_PI2, 0x7f), L(FUTEX_PRIVATE_FLAG),
          L(FUTEX_CLOCK_REALTIME));
static const struct shape shape_futex_bits = FLAGS(L(FUTEX_BITSET_MATCH_ANY));
static const struct shape shape_futex_flags =
    FLAGS({"FUTEX2_SIZE_U8", 0, 3}, {"FUTEX2_SIZE_U16", 1, 3}, {"FUTEX2_SIZE_U32", 2, 3},
          {"FUTEX2_SIZE_U64", 3, 3}, {"FUTEX2_NUMA", 4}, {"FUTEX2_PRIVATE", 128});
static const struct shape shape_waiter =
    STRUCT(struct futex_waitv, M(struct futex_waitv, val, ulong),
           M(struct futex_waitv, uaddr, pointer), M(struct futex_waitv, flags, futex_flags));
static const struct shape shape_waiters =
    SEQUENCE(waiter, sizeof(struct futex_waitv), FUTEX_WAITV_MAX);
static const struct shape shape_waiter_pair = SEQUENCE(waiter, sizeof(struct futex_waitv), 2);
#define FUTEX_OPERATION ((uint32_t)FUTEX_CMD_MASK)

static const struct shape shape_policy =
    FLAGS({"SCHED_OTHER", SCHED_NORMAL, 0xff}, PART(SCHED_FIFO, 0xff), PART(SCHED_RR, 0xff),
          PART(SCHED_BATCH, 0xff), PART(SCHED_IDLE, 0xff), PART(SCHED_DEADLINE, 0xff),
          {"SCHED_EXT", 7, 0xff}, L(SCHED_RESET_ON_FORK));
static const struct shape shape_priority = STRUCT(int, AT(sched_priority, int, 0, sizeof(int)));
static const struct shape shape_priority_of = ENUM(L(PRIO_PROCESS), L(PRIO_PGRP), L(PRIO_USER));
static const struct shape shape_io_priority_of =
    ENUM({"IOPRIO_WHO_PROCESS", 1}, {"IOPRIO_WHO_PGRP", 2}, {"IOPRIO_WHO_USER", 3});

static struct value decode_cpus(struct call_decoder *decoder, const struct shape *shape,
                                const uint8_t *bytes, size_t size)
{
    (void)shape;
    return decode_bit_list(decoder, bytes, size * 8);
}

static const struct shape shape_cpus = SEQUENCE(uint, 1, 1024, .decode = decode_cpus);
static const struct shape shape_groups =
    SEQUENCE(id, sizeof(gid_t), CHUNK_SIZE / sizeof(gid_t), .halves = NARROW_IDS);

static const struct shape shape_arch_option = {
    KIND_ENUM, DISPLAY_HEX, .size = 4,
    WITH_LABELS({"ARCH_SET_GS", 0x1001}, {"ARCH_SET_FS", 0x1002}, {"ARCH_GET_FS", 0x1003},
                {"ARCH_GET_GS", 0x1004}, {"ARCH_GET_CPUID", 0x1011}, {"ARCH_SET_CPUID", 0x1012},
                {"ARCH_GET_XCOMP_SUPP", 0x1021}, {"ARCH_GET_XCOMP_PERM", 0x1022},
                {"ARCH_REQ_XCOMP_PERM", 0x1023})};
static const struct shape shape_ptrace_request =
    ENUM(L(PTRACE_TRACEME), L(PTRACE_PEEKTEXT), L(PTRACE_PEEKDATA), L(PTRACE_PEEKUSER),
         L(PTRACE_POKETEXT), L(PTRACE_POKEDATA), L(PTRACE_POKEUSER), L(PTRACE_CONT), L(PTRACE_KILL),
         L(PTRACE_SINGLESTEP), L(PTRACE_ATTACH), L(PTRACE_DETACH), L(PTRACE_SYSCALL),
         L(PTRACE_SETOPTIONS), L(PTRACE_GETEVENTMSG), L(PTRACE_GETSIGINFO), L(PTRACE_SETSIGINFO),
         L(PTRACE_GETREGSET), L(PTRACE_SETREGSET), L(PTRACE_SEIZE), L(PTRACE_INTERRUPT),
         L(PTRACE_LISTEN), L(PTRACE_GET_SYSCALL_INFO));
static const struct shape shape_seccomp_operation =
    ENUM(L(SECCOMP_SET_MODE_STRICT), L(SECCOMP_SET_MODE_FILTER), L(SECCOMP_GET_ACTION_AVAIL),
         L(SECCOMP_GET_NOTIF_SIZES));
static const struct shape shape_seccomp_flags = FLAGS(
    L(SECCOMP_FILTER_FLAG_TSYNC), L(SECCOMP_FILTER_FLAG_LOG), L(SECCOMP_FILTER_FLAG_SPEC_ALLOW),
    L(SECCOMP_FILTER_FLAG_NEW_LISTENER), L(SECCOMP_FILTER_FLAG_TSYNC_ESRCH));

#define CLONE_FIRST_THREE                                                                          \
    ARG(clone_flags, clone_flags), ARG(newsp, pointer), ARG(parent_tidptr, pointer)
#define EXECS (PLAN_EXEC | PLAN_RENUMBERED)

static const struct shape shape_times =
    WORD_STRUCT(struct tms, M(struct tms, tms_utime, long), M(struct tms, tms_stime, long),
                M(struct tms, tms_cutime, long), M(struct tms, tms_cstime, long));
/* The kernel's header for it clashes with the C library's. This is its first version. */
static const struct shape shape_scheduling = STRUCT(
    char[48], AT(size, uint, 0, 4), AT(sched_policy, policy, 4, 4), AT(sched_flags, hex, 8, 8),
    AT(sched_nice, int, 16, 4), AT(sched_priority, uint, 20, 4), AT(sched_runtime, ulong, 24, 8),
    AT(sched_deadline, ulong, 32, 8), AT(sched_period, ulong, 40, 8));
static const struct shape shape_filter =
    WORD_STRUCT(struct sock_fprog, M(struct sock_fprog, len, uint),
                AT(filter, pointer, offsetof(struct sock_fprog, filter), sizeof(void *)));
static const struct shape shape_capability_version = FLAGS(
    PART(_LINUX_CAPABILITY_VERSION_1, UINT32_MAX), PART(_LINUX_CAPABILITY_VERSION_2, UINT32_MAX),
    PART(_LINUX_CAPABILITY_VERSION_3, UINT32_MAX));
static const struct shape shape_capability_header =
    STRUCT(struct __user_cap_header_struct,
           M(struct __user_cap_header_struct, version, capability_version),
           M(struct __user_cap_header_struct, pid, int));

/* Each set comes in two halves, unless the header, which is the first argument, has version 1. */
static struct value decode_capabilities(struct call_decoder *decoder, const struct shape *shape,
                                        const uint8_t *bytes, size_t size)
{
    struct value header = decode_operand(decoder, 0, &shape_capability_header);
    struct value *sets = decode_members(decoder, shape, bytes, size);
    if (!sets || !value_exists(&header))
        return value_missing(VALUE_UNKNOWN);
    for (size_t i = 0; header.items[0].u != _LINUX_CAPABILITY_VERSION_1 && i < shape->count; i++)
        sets[i].u |= load_unsigned(bytes + size / 2 + shape->members[i].offset, sizeof(uint32_t))
                     << 32;
    return value_struct(shape, sets);
}

#define CAPABILITY_BIT(name) {#name, UINT64_C(1) << (name)},
static const struct shape shape_capability_set = LONG_FLAGS(EACH_CAPABILITY(CAPABILITY_BIT));
#define C(name) M(struct __user_cap_data_struct, name, capability_set)
static const struct shape shape_capabilities = {
    KIND_STRUCT, .size = 2 * sizeof(struct __user_cap_data_struct), .decode = decode_capabilities,
    WITH_MEMBERS(C(effective), C(permitted), C(inheritable))};
#undef C

static const struct call_row rows[] = {
    SPECIAL_CALL(fork, 57, NA, 2, 2, GROUP_PROCESS, PLAN_FORKS, long),
    SPECIAL_CALL(vfork, 58, NA, 190, 190, GROUP_PROCESS, PLAN_FORKS, long),
    SPECIAL_CALL(clone, 56, NA, NA, NA, GROUP_PROCESS, PLAN_FORKS, long, CLONE_FIRST_THREE,
                 ARG(child_tidptr, pointer), ARG(tls, pointer)),
    SPECIAL_CALL(clone, NA, 220, 120, 120, GROUP_PROCESS, PLAN_FORKS, long, CLONE_FIRST_THREE,
                 ARG(tls, pointer), ARG(child_tidptr, pointer)),
    SPECIAL_CALL(clone3, 435, 435, 435, 435, GROUP_PROCESS, PLAN_FORKS, long,
                 IN(uargs, clone_args, BY(size)), ARG(size, ulong)),
    SPECIAL_CALL(execve, 59, 221, 11, 11, GROUP_FILE | GROUP_PROCESS, EXECS, long,
                 IN(filename, string), IN(argv, strings), IN(envp, environment)),
    SPECIAL_CALL(execveat, 322, 281, 358, 387, GROUP_FILE | GROUP_PROCESS | GROUP_DESC, EXECS, long,
                 ARG(fd, directory), IN(filename, string), IN(argv, strings), IN(envp, environment),
                 ARG(flags, at_flags)),
    LAST_CALL(exit, 60, 93, 1, 1, GROUP_PROCESS, ARG(error_code, int)),
    LAST_CALL(exit_group, 231, 94, 252, 248, GROUP_PROCESS, ARG(error_code, int)),
    CALL(wait4, 61, 260, 114, 114, GROUP_PROCESS, long, ARG(upid, int),
         OUT(stat_addr, status, WHEN(IF_POSITIVE)), ARG(options, wait_options),
         OUT(ru, usage, WHEN(IF_POSITIVE))),
    CALL(waitid, 247, 95, 284, 280, GROUP_PROCESS, long, ARG(which, wait_kind), ARG(upid, int),
         OUT(infop, siginfo), ARG(options, wait_options), OUT(ru, usage)),
    /* It may then succeed with no child, and write nothing. */
    VARIANT(options, WNOHANG, (WNOHANG), long, ARG(ru, pointer)),
    CALL(pidfd_open, 434, 434, 434, 434, GROUP_DESC, fd, ARG(pid, int),
         ARG(flags, descriptor_flags)),
    CALL(pidfd_getfd, 438, 438, 438, 438, GROUP_DESC, fd, ARG(pidfd, fd), ARG(fd, int),
         ARG(flags, hex32)),
    CALL(process_mrelease, 448, 448, 448, 448, GROUP_DESC, long, ARG(pidfd, fd), ARG(flags, hex32)),
    CALL(unshare, 272, 97, 310, 337, 0, long, ARG(unshare_flags, task_flags)),
    CALL(setns, 308, 268, 346, 375, GROUP_DESC, long, ARG(fd, fd), ARG(flags, namespace_flags)),
    CALL(getpid, 39, 172, 20, 20, GROUP_PURE, long),
    CALL(getppid, 110, 173, 64, 64, GROUP_PURE, long),
    CALL(gettid, 186, 178, 224, 224, GROUP_PURE, long),
    CALL(getpgrp, 111, NA, 65, 65, GROUP_PURE, long),
    CALL(getpgid, 121, 155, 132, 132, 0, long, ARG(pid, int)),
    CALL(setpgid, 109, 154, 57, 57, 0, long, ARG(pid, int), ARG(pgid, int)),
    CALL(getsid, 124, 156, 147, 147, 0, long, ARG(pid, int)),
    CALL(setsid, 112, 157, 66, 66, 0, long),
    CALL(set_tid_address, 218, 96, 258, 256, 0, long, ARG(tidptr, pointer)),
    CALL(set_robust_list, 273, 99, 311, 338, 0, long, ARG(head, pointer), ARG(len, ulong)),
    CALL(get_robust_list, 274, 100, 312, 339, 0, long, ARG(pid, int), OUT(head_ptr, pointer),
         OUT(len_ptr, ulong)),
    CALL(rseq, 334, 293, 386, 398, 0, long, ARG(rseq, pointer), ARG(rseq_len, uint),
         ARG(flags, hex32), ARG(sig, hex32)),
    CALL(rseq_slice_yield, 471, 471, 471, 471, 0, long),
    CALL(futex, 202, 98, 240, 240, 0, long, ARG(uaddr, pointer), ARG(op, futex_operation),
         ARG(val, uint), ARG(utime, pointer), ARG(uaddr2, pointer), ARG(val3, hex32)),
    VARIANT(op, FUTEX_OPERATION, (FUTEX_WAIT), long, IN(utime, timespec), UNUSED(uaddr2),
            UNUSED(val3)),
    VARIANT(op, FUTEX_OPERATION, (FUTEX_WAKE), long, UNUSED(utime), UNUSED(uaddr2), UNUSED(val3)),
    VARIANT(op, FUTEX_OPERATION, (FUTEX_WAIT_BITSET), long, IN(utime, timespec), UNUSED(uaddr2),
            ARG(val3, futex_bits)),
    VARIANT(op, FUTEX_OPERATION, (FUTEX_WAKE_BITSET), long, UNUSED(utime), UNUSED(uaddr2),
            ARG(val3, futex_bits)),
    VARIANT(op, FUTEX_OPERATION, (FUTEX_REQUEUE), long, ARG(utime, uint), UNUSED(val3)),
    VARIANT(op, FUTEX_OPERATION, (FUTEX_CMP_REQUEUE, FUTEX_CMP_REQUEUE_PI, FUTEX_WAKE_OP), long,
            ARG(utime, uint)),
    VARIANT(op, FUTEX_OPERATION, (FUTEX_LOCK_PI, FUTEX_LOCK_PI2), long, UNUSED(val),
            IN(utime, timespec), UNUSED(uaddr2), UNUSED(val3)),
    VARIANT(op, FUTEX_OPERATION, (FUTEX_UNLOCK_PI, FUTEX_TRYLOCK_PI), long, UNUSED(val),
            UNUSED(utime), UNUSED(uaddr2), UNUSED(val3)),
    VARIANT(op, FUTEX_OPERATION, (FUTEX_WAIT_REQUEUE_PI), long, IN(utime, timespec), UNUSED(val3)),
    ALIAS(futex_time64, 422, 422),
    CALL(futex_waitv, 449, 449, 449, 449, 0, long, IN(waiters, waiters, BY(nr_futexes)),
         ARG(nr_futexes, uint), ARG(flags, hex32), IN(timeout, timespec), ARG(clockid, clock)),
    CALL(futex_wait, 455, 455, 455, 455, 0, long, ARG(uaddr, pointer), ARG(val, ulong),
         ARG(mask, hex), ARG(flags, futex_flags), IN(timeout, timespec), ARG(clockid, clock)),
    CALL(futex_wake, 454, 454, 454, 454, 0, long, ARG(uaddr, pointer), ARG(mask, hex), ARG(nr, int),
         ARG(flags, futex_flags)),
    CALL(futex_requeue, 456, 456, 456, 456, 0, long, IN(waiters, waiter_pair), ARG(flags, hex32),
         ARG(nr_wake, int), ARG(nr_requeue, int)),
    CALL(getrlimit, 97, 163, 76, NA, 0, long, ARG(resource, resource), OUT(rlim, limit)),
    ALIAS(ugetrlimit, 191, 191),
    CALL(setrlimit, 160, 164, 75, 75, 0, long, ARG(resource, resource), IN(rlim, limit)),
    CALL(prlimit64, 302, 261, 340, 369, 0, long, ARG(pid, int), ARG(resource, resource),
         IN(new_rlim, wide_limit), OUT(old_rlim, wide_limit)),
    CALL(getrusage, 98, 165, 77, 77, 0, long, ARG(who, usage_of), OUT(ru, usage)),
    CALL(times, 100, 153, 43, 43, 0, long, OUT(tbuf, times)),
    CALL(sched_yield, 24, 124, 158, 158, 0, long),
    CALL(getpriority, 140, 141, 96, 96, 0, long, ARG(which, priority_of), ARG(who, int)),
    CALL(setpriority, 141, 140, 97, 97, 0, long, ARG(which, priority_of), ARG(who, int),
         ARG(niceval, int)),
    CALL(ioprio_get, 252, 31, 290, 315, 0, long, ARG(which, io_priority_of), ARG(who, int)),
    CALL(ioprio_set, 251, 30, 289, 314, 0, long, ARG(which, io_priority_of), ARG(who, int),
         ARG(ioprio, int)),
    CALL(sched_getparam, 143, 121, 155, 155, 0, long, ARG(pid, int), OUT(param, priority)),
    CALL(sched_setparam, 142, 118, 154, 154, 0, long, ARG(pid, int), IN(param, priority)),
    CALL(sched_getscheduler, 145, 120, 157, 157, 0, long, ARG(pid, int)),
    CALL(sched_setscheduler, 144, 119, 156, 156, 0, long, ARG(pid, int), ARG(policy, policy),
         IN(param, priority)),
    CALL(sched_getattr, 315, 275, 352, 381, 0, long, ARG(pid, int), OUT(uattr, scheduling),
         ARG(usize, uint), ARG(flags, hex32)),
    CALL(sched_setattr, 314, 274, 351, 380, 0, long, ARG(pid, int), IN(uattr, scheduling),
         ARG(flags, hex32)),
    CALL(sched_get_priority_max, 146, 125, 159, 159, 0, long, ARG(policy, policy)),
    CALL(sched_get_priority_min, 147, 126, 160, 160, 0, long, ARG(policy, policy)),
    CALL(sched_rr_get_interval, 148, 127, 161, 161, 0, long, ARG(pid, int),
         OUT(interval, timespec)),
    ALIAS(sched_rr_get_interval_time64, 423, 423),
    CALL(sched_getaffinity, 204, 123, 242, 242, 0, long, ARG(pid, int), ARG(len, uint),
         OUT(user_mask_ptr, cpus, BY(ret))),
    CALL(sched_setaffinity, 203, 122, 241, 241, 0, long, ARG(pid, int), ARG(len, uint),
         IN(user_mask_ptr, cpus, BY(len))),
    CALL(getcpu, 309, 168, 318, 345, 0, long, OUT(cpup, uint), OUT(nodep, uint),
         ARG(unused, pointer)),
    CALL(getuid, 102, 174, 24, 24, GROUP_CREDS | GROUP_PURE, long),
    ALIAS(getuid32, 199, 199),
    CALL(geteuid, 107, 175, 49, 49, GROUP_CREDS | GROUP_PURE, long),
    ALIAS(geteuid32, 201, 201),
    CALL(getgid, 104, 176, 47, 47, GROUP_CREDS | GROUP_PURE, long),
    ALIAS(getgid32, 200, 200),
    CALL(getegid, 108, 177, 50, 50, GROUP_CREDS | GROUP_PURE, long),
    ALIAS(getegid32, 202, 202),
    CALL(getresuid, 118, 148, 165, 165, GROUP_CREDS, long, OUT(ruidp, id), OUT(euidp, id),
         OUT(suidp, id)),
    ALIAS(getresuid32, 209, 209),
    CALL(getresgid, 120, 150, 171, 171, GROUP_CREDS, long, OUT(rgidp, id), OUT(egidp, id),
         OUT(sgidp, id)),
    ALIAS(getresgid32, 211, 211),
    CALL(getgroups, 115, 158, 80, 80, GROUP_CREDS, long, ARG(gidsetsize, int),
         OUT(grouplist, groups, BY(ret))),
    VARIANT(gidsetsize, ALL_BITS, (0), long, ARG(grouplist, pointer)),
    ALIAS(getgroups32, 205, 205),
    CALL(setuid, 105, 146, 23, 23, GROUP_CREDS, long, ARG(uid, id)),
    ALIAS(setuid32, 213, 213),
    CALL(setgid, 106, 144, 46, 46, GROUP_CREDS, long, ARG(gid, id)),
    ALIAS(setgid32, 214, 214),
    CALL(setreuid, 113, 145, 70, 70, GROUP_CREDS, long, ARG(ruid, id), ARG(euid, id)),
    ALIAS(setreuid32, 203, 203),
    CALL(setregid, 114, 143, 71, 71, GROUP_CREDS, long, ARG(rgid, id), ARG(egid, id)),
    ALIAS(setregid32, 204, 204),
    CALL(setresuid, 117, 147, 164, 164, GROUP_CREDS, long, ARG(ruid, id), ARG(euid, id),
         ARG(suid, id)),
    ALIAS(setresuid32, 208, 208),
    CALL(setresgid, 119, 149, 170, 170, GROUP_CREDS, long, ARG(rgid, id), ARG(egid, id),
         ARG(sgid, id)),
    ALIAS(setresgid32, 210, 210),
    CALL(setfsuid, 122, 151, 138, 138, GROUP_CREDS, long, ARG(uid, id)),
    ALIAS(setfsuid32, 215, 215),
    CALL(setfsgid, 123, 152, 139, 139, GROUP_CREDS, long, ARG(gid, id)),
    ALIAS(setfsgid32, 216, 216),
    CALL(setgroups, 116, 159, 81, 81, GROUP_CREDS, long, ARG(gidsetsize, int),
         IN(grouplist, groups, BY(gidsetsize))),
    ALIAS(setgroups32, 206, 206),
    CALL(capget, 125, 90, 184, 184, GROUP_CREDS, long, BOTH(header, capability_header, AS(used)),
         OUT(dataptr, capabilities)),
    CALL(capset, 126, 91, 185, 185, GROUP_CREDS, long, IN(header, capability_header),
         IN(data, capabilities)),
    CALL(arch_prctl, 158, NA, 384, NA, 0, long, ARG(option, arch_option), ARG(arg2, hex)),
    VARIANT(option, ALL_BITS, (0x1003, 0x1004, 0x1021, 0x1022), long, OUT(arg2, hex)),
    CALL(personality, 135, 92, 136, 136, 0, long, ARG(personality, hex32)),
    CALL(ptrace, 101, 117, 26, 26, 0, long, ARG(request, ptrace_request), ARG(pid, long),
         ARG(addr, hex), ARG(data, hex)),
    CALL(seccomp, 317, 277, 354, 383, 0, long, ARG(op, seccomp_operation),
         ARG(flags, seccomp_flags), ARG(uargs, pointer)),
    VARIANT(op, ALL_BITS, (SECCOMP_SET_MODE_FILTER), long, IN(uargs, filter)),
    VARIANT(op, ALL_BITS, (SECCOMP_GET_ACTION_AVAIL), long, IN(uargs, hex32)),
    CALL(kcmp, 312, 272, 349, 378, 0, long, ARG(pid1, int), ARG(pid2, int), ARG(type, int),
         ARG(idx1, ulong), ARG(idx2, ulong)),
};

FAMILY(process_calls, rows);
