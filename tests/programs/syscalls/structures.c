/* The paths and structures of the less common calls. Some of these may fail; their input is kept.
 */
#include <linux/aio_abi.h>
#include <linux/bpf.h>
#include <linux/capability.h>
#include <linux/io_uring.h>
#include <linux/mempolicy.h>
#include <linux/perf_event.h>
#include <mqueue.h>
#include <signal.h>
#include <stdint.h>
#include <sys/msg.h>
#include <sys/resource.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/time.h>
#include <sys/times.h>
#include <sys/timex.h>
#include <sys/uio.h>
#include <sys/xattr.h>
#include <time.h>

#include "expect.h"

static void files(void)
{
    char name[] = "structures.tmp", list[256];
    int fd = open(name, O_RDWR | O_CREAT, 0600), ends[2];
#ifdef SYS_utime
    syscall(SYS_utime, name, NULL);
    EXPECT("'utime', {'filename': 'structures.tmp', 'times': None}, {'ret': 0}");
    syscall(SYS_utimes, name, NULL);
    EXPECT("'utimes', {'filename': 'structures.tmp'}, {'ret': 0}");
#endif
    if (fsetxattr(fd, "user.a", "", 0, 0) == 0 && flistxattr(fd, list, sizeof list) == 7)
        EXPECT("'flistxattr', {}, {'list': ['user.a']}");
    flistxattr(fd, list, 0);
    EXPECT("'flistxattr', {}, {'list': ...}");
    MUST(unlink(name) == 0 && pipe(ends) == 0);
    MUST(vmsplice(ends[1], &(struct iovec){name, 3}, 1, 0) == 3);
    EXPECT("'vmsplice', {'uiov': [{'iov_base': %lu, 'iov_len': 3}]}, {}", (uintptr_t)name);
    syscall(SYS_fsconfig, -1, 3, "source", name, AT_FDCWD);
    EXPECT("'fsconfig', {'cmd': 'FSCONFIG_SET_PATH', '_value': 'structures.tmp'}, {}");
    syscall(472, fd, 1);
    EXPECT("'fchroot', {'fd': %d, 'flags': 1}, {}", fd);

    aio_context_t context = 0;
    struct iocb request = {.aio_data = 5,
                           .aio_lio_opcode = IOCB_CMD_PWRITE,
                           .aio_fildes = fd,
                           .aio_buf = (uintptr_t)name,
                           .aio_nbytes = 4};
    struct io_event events[2];
    MUST(syscall(SYS_io_setup, 2, &context) == 0);
    MUST(syscall(SYS_io_submit, context, 1, (struct iocb *[]){&request}) == 1);
    EXPECT("'io_submit', {'iocbpp': [%lu]}, {}", (uintptr_t)&request);
    MUST(syscall(SYS_io_getevents, context, 1, 2, events, NULL) == 1);
    EXPECT("'io_getevents', {}, {'events': [{'data': 5, 'res': 4}]}");
    struct io_uring_params ring = {0};
    if (syscall(SYS_io_uring_setup, 3, &ring) >= 0)
        EXPECT("'io_uring_setup', {'params': {'sq_entries': 0}}, {'granted': {'sq_entries': 4, "
               "'features': %u}}",
               ring.features);
}

static void processes(void)
{
    struct tms used;
    times(&used);
    EXPECT("'times', {}, {'tbuf': {'tms_utime': %ld, 'tms_cstime': 0}}", used.tms_utime);
    pid_t child = fork();
    if (!child)
        _exit(0);
    struct rusage usage;
    MUST(syscall(SYS_waitid, P_PID, child, &(siginfo_t){0}, WEXITED, &usage) == 0);
    EXPECT("'waitid', {}, {'ru': {'ru_maxrss': %ld}}", usage.ru_maxrss);
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[2];
    MUST(syscall(SYS_capget, &header, sets) == 0);
    EXPECT("'capget', {'header': {'version': %u}}, {'dataptr': {'permitted': %lu}}", header.version,
           sets[0].permitted | (uint64_t)sets[1].permitted << 32);
    header.version = _LINUX_CAPABILITY_VERSION_1;
    MUST(syscall(SYS_capget, &header, sets) == 0);
    EXPECT("'capget', {}, {'dataptr': {'permitted': %u}}", sets[0].permitted);
    int nice = getpriority(PRIO_PROCESS, 0);
    MUST(syscall(SYS_sched_getattr, 0, (uint64_t[8]){0}, 64, 0) == 0);
    EXPECT("'sched_getattr', {}, {'uattr': {'sched_nice': %d}}", nice);
    syscall(SYS_mbind, 1, 0, MPOL_BIND, &(long){0x15}, 4, 0);
    EXPECT("'mbind', {'nmask': [0, 2], 'notes': {}}, {}");
    syscall(SYS_migrate_pages, -1, 3, &(long){5}, &(long){6});
    EXPECT("'migrate_pages', {'old_nodes': [0], 'new_nodes': [1]}, {}");
}

static void communication(void)
{
    struct shmid_ds segment;
    int id = shmget(IPC_PRIVATE, 5000, 0640);
    MUST(shmctl(id, IPC_STAT, &segment) == 0);
    EXPECT("'shmctl', {}, {'buf': {'shm_perm': {'mode': %d}, 'shm_segsz': 5000, 'shm_cpid': %d}}",
           0640, segment.shm_cpid);
    shmctl(id, IPC_RMID, NULL);
    id = semget(IPC_PRIVATE, 3, 0600);
    MUST(semctl(id, 0, IPC_STAT, &(struct semid_ds){0}) == 0);
    EXPECT("'semctl', {}, {'arg': {'sem_nsems': 3}}");
    semctl(id, 0, IPC_RMID);
    id = msgget(IPC_PRIVATE, 0600);
    MUST(msgsnd(id, (long[]){9, 0}, 1, 0) == 0);
    EXPECT("'msgsnd', {'msgp': {'mtype': 9}}, {}");
    MUST(msgctl(id, IPC_STAT, &(struct msqid_ds){0}) == 0);
    EXPECT("'msgctl', {}, {'buf': {'msg_qnum': 1}}");
    msgctl(id, IPC_RMID, NULL);
    syscall(SYS_mq_open, "", O_CREAT, 0600, &(struct mq_attr){.mq_maxmsg = 2, .mq_msgsize = 7});
    EXPECT("'mq_open', {'u_attr': {'mq_maxmsg': 2, 'mq_msgsize': 7}}, {}");
}

static void the_machine(void)
{
    struct timex clock = {0};
    MUST(syscall(SYS_adjtimex, &clock) >= 0);
    EXPECT("'adjtimex', {'txc_p': {'modes': 0}}, {'now': {'tick': %ld}}", clock.tick);
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1};
    MUST(syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &(int){0}) == 0);
    EXPECT("'timer_create', {'timer_event_spec': {'sigev_signo': 'SIGUSR1', 'sigev_notify': "
           "'SIGEV_SIGNAL'}}, {}");
    struct perf_event_attr counter = {PERF_TYPE_SOFTWARE, sizeof counter, 2, .read_format = 4};
    syscall(SYS_perf_event_open, &counter, 0, -1, -1, -1);
    EXPECT("'perf_event_open', {'attr_uptr': {'type': 1, 'config': 2, 'read_format': 4}}, {}");
    union bpf_attr map = {.key_size = 4, .max_entries = 6, .map_name = "cache"};
    syscall(SYS_bpf, BPF_MAP_CREATE, &map, sizeof map);
    EXPECT("'bpf', {'uattr': {'key_size': 4, 'max_entries': 6, 'map_name': 'cache'}, "
           "'size_common': ...}, {}");
}

int main(void)
{
    expect_begin();
    files();
    processes();
    communication();
    the_machine();
    return 0;
}
