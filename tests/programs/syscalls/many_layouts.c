/*
 * Calls whose arguments are laid out differently in a 32-bit program. The expectations hold for any
 * width, but for the calls' names, which are alternatives between bars.
 */
#include <dirent.h>
#include <linux/io_uring.h>
#include <net/if.h>
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/msg.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/sem.h>
#include <sys/sendfile.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/statfs.h>
#include <sys/sysinfo.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <time.h>

#include "expect.h"

#define FAR 0x180000005LL
#define FAR_TEXT "6442450949"

static void files(void)
{
    char name[] = "layouts.tmp", text[8];
    int fd = open64(name, O_RDWR | O_CREAT, 0640);
    EXPECT("'openat', {'filename': 'layouts.tmp', 'mode': 0o640}, {'files': {'%d': '%s/%s'}}", fd,
           here, name);
    MUST(ftruncate64(fd, FAR) == 0);
    EXPECT("'ftruncate|ftruncate64', {'length': " FAR_TEXT "}, {'ret': 0}");
    MUST(pread64(fd, text, 2, FAR - 2) == 2);
    EXPECT("'pread64', {'count': 2, 'pos': %lld}, {'ret': 2}", FAR - 2);
    MUST(pwritev64(fd, (struct iovec[]){{name, 3}, {name + 3, 2}}, 2, FAR) == 5);
    EXPECT("'pwritev', {'pos_l': " FAR_TEXT ", 'vec': [{'iov_base': %lu, 'iov_len': 3, "
           "'data': 'lay'}, {'data': 'ou'}]}, {}",
           (unsigned long)name);
    MUST(lseek64(fd, FAR, SEEK_SET) == FAR);
    EXPECT("'lseek|_llseek', {'offset': " FAR_TEXT ", 'whence': 'SEEK_SET'}, {}");
    MUST(posix_fadvise64(fd, FAR, 7, POSIX_FADV_RANDOM) == 0);
    EXPECT("'fadvise64|fadvise64_64|arm_fadvise64_64', {'offset': " FAR_TEXT ", 'len': 7, "
           "'advice': 'POSIX_FADV_RANDOM'}, {}");
    sync_file_range(fd, FAR, 9, SYNC_FILE_RANGE_WRITE);
    EXPECT("'sync_file_range|sync_file_range2', {'offset': " FAR_TEXT
           ", 'nbytes': 9, 'flags': 2}, {}");
    MUST(fcntl64(fd, F_OFD_SETLK, &(struct flock64){F_WRLCK, SEEK_SET, FAR, 3}) == 0);
    EXPECT("'fcntl|fcntl64', {'arg': {'l_type': 'F_WRLCK', 'l_start': " FAR_TEXT
           ", 'l_len': 3}}, {}");
    int flags = fcntl(fd, F_GETFL);
    EXPECT("'fcntl|fcntl64', {'arg': ...}, {'flags': %d}", flags);
    void *page = mmap64(NULL, 1, PROT_READ, MAP_SHARED, fd, FAR - 5);
    EXPECT("'mmap|mmap2', {'off': %lld}, {'ret': %lu}", FAR - 5, (unsigned long)page);
    struct stat64 status;
    MUST(fstat64(fd, &status) == 0);
#ifdef SYS_fstat64
    MUST(syscall(SYS_fstat64, fd, (long long[16]){0}) == 0);
    EXPECT("'fstat64', {}, {'statbuf': {'st_size': %lld, 'st_ino': %lld, 'st_mode': %d, 'st_mtim': "
           "{'tv_sec': %ld}}}",
           FAR + 5, (long long)status.st_ino, status.st_mode, (long)status.st_mtime);
#endif
    struct statfs64 system;
    MUST(fstatfs64(fd, &system) == 0);
    EXPECT("'fstatfs|fstatfs64', {}, {'buf': {'f_blocks': %lld, 'f_namelen': %ld}}",
           (long long)system.f_blocks, (long)system.f_namelen);
    MUST(fchown(fd, (uid_t)-1, getgid()) == 0);
    EXPECT("'fchown|fchown32', {'user': -1}, {}");
    MUST(futimens(fd, (struct timespec[]){{5, 6}, {0, UTIME_OMIT}}) == 0);
    EXPECT("'utimensat|utimensat_time64', {'utimes': [{'tv_sec': 5, 'tv_nsec': 6}, {'tv_nsec': "
           "'UTIME_OMIT'}]}, {}");
    MUST(unlink(name) == 0 && mkdir(name, 0700) == 0 && (fd = open(name, O_RDONLY)) >= 0);
    MUST(getdents64(fd, (long long[64]){0}, 512) > 0);
    EXPECT("'getdents64', {}, {'entries': 2}");
    MUST(rmdir(name) == 0 && open(name, O_RDONLY) < 0);
    EXPECT("'openat', {}, {'ret': -2}");
}

static void sockets(void)
{
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM, 0), ends[2];
    EXPECT("'socket', {'family': 'AF_INET', 'type': 1}, {'ret': %d}", fd);
    MUST(bind(fd, &address, size) == 0 && getsockname(fd, &address, &size) == 0);
    EXPECT("'getsockname', {}, {'usockaddr': {'addr': '127.0.0.1', 'port': %d}}",
           ntohs(address.sin_port));
    MUST(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){3, 4}, sizeof(struct timeval)) ==
         0);
    EXPECT("'setsockopt', {'optval': {'tv_sec': 3, 'tv_usec': 4}}, {}");
    struct ifreq interface = {.ifr_name = "lo"};
    MUST(ioctl(fd, SIOCGIFMTU, &interface) == 0);
    EXPECT("'ioctl', {'arg': {'ifr_name': 'lo'}}, {'arg': {'ifr_mtu': %d}}", interface.ifr_mtu);

    MUST(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0);
    EXPECT("'socketpair', {}, {'usockvec': [%d, %d]}", ends[0], ends[1]);
    struct ucred peer;
    MUST(getsockopt(ends[0], SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0);
    EXPECT("'getsockopt', {}, {'optval': {'pid': %d, 'uid': %d}}", peer.pid, peer.uid);
    char text[] = "hello";
    _Alignas(long) char control[CMSG_SPACE(sizeof fd)];
    struct msghdr message = {.msg_iov = &(struct iovec){text, 5},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    *CMSG_FIRSTHDR(&message) = (struct cmsghdr){CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(CMSG_FIRSTHDR(&message)), &fd, sizeof fd);
    MUST(sendmsg(ends[0], &message, 0) == 5);
    EXPECT("'sendmsg', {'msg': {'msg_iov': [{'data': 'hello'}], 'msg_control': [{'kind': "
           "'SCM_RIGHTS', 'fds': [%d]}]}}, {}",
           fd);
    MUST(recvmsg(ends[1], &message, 0) == 5);
    memcpy(&fd, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof fd);
    EXPECT(
        "'recvmsg', {}, {'msg': {'msg_iov': [{'data': 'hello'}], 'msg_control': [{'fds': [%d]}]}, "
        "'files': {'%d': 'tcp:127.0.0.1:%d'}}",
        fd, fd, ntohs(address.sin_port));
    struct mmsghdr many[] = {{{.msg_iov = &(struct iovec){text, 2}, .msg_iovlen = 1}},
                             {{.msg_iov = &(struct iovec){text, 4}, .msg_iovlen = 1}}};
    MUST(sendmmsg(ends[0], many, 2, 0) == 2);
    EXPECT(
        "'sendmmsg', {'mmsg': [{'msg_iov': [{'data': 'he'}]}, {'msg_iov': [{'data': 'hell'}]}]}, "
        "{'sent': [{'msg_len': 2}, {'msg_len': 4}]}");
    MUST(recv(ends[1], text, 5, 0) == 2);
    EXPECT("'recv|recvfrom', {'size': 5}, {'ubuf': 'he'}");

    int set = epoll_create1(0);
    struct epoll_event event = {EPOLLIN, {.u64 = FAR}};
    MUST(epoll_ctl(set, EPOLL_CTL_ADD, ends[1], &event) == 0 &&
         epoll_pwait(set, &event, 1, -1, NULL) == 1);
    EXPECT(
        "'epoll_pwait', {'timeout': -1}, {'fds': [{'raw_events': 1, 'data_union': {'u64': " FAR_TEXT
        "}, 'registered_fd': %d}]}",
        ends[1]);
    fd_set readable;
    sigset_t mask;
    FD_ZERO(&readable);
    FD_SET(ends[1], &readable);
    MUST(sigemptyset(&mask) == 0 && sigaddset(&mask, 40) == 0);
    MUST(pselect(ends[1] + 1, &readable, NULL, NULL, &(struct timespec){7, 8}, &mask) == 1);
    EXPECT("'pselect6|pselect6_time64', {'tsp': {'tv_sec': 7, 'tv_nsec': 8}, 'sig': %lld}, "
           "{'readfds': [%d]}",
           1LL << 39, ends[1]);
    if_freenameindex(if_nameindex());
}

static void system_v(void)
{
    int id = shmget(IPC_PRIVATE, 5000, 0600);
    EXPECT("'shmget', {'size': 5000, 'shmflg': 0o600}, {'ret': %d}", id);
    void *place = shmat(id, NULL, SHM_RDONLY);
    EXPECT("'shmat', {'shmid': %d, 'shmflg': %d}, {'ret': %lu}", id, SHM_RDONLY,
           (unsigned long)place);
    MUST(shmctl(id, IPC_STAT, &(struct shmid_ds){0}) == 0);
    EXPECT("'shmctl', {}, {'buf': {'shm_perm': {'mode': 0o600}, 'shm_segsz': 5000, 'shm_cpid': %d, "
           "'shm_nattch': 1}}",
           getpid());
    MUST(shmctl(id, IPC_RMID, NULL) == 0 && shmdt(place) == 0);
    EXPECT("'shmdt', {'shmaddr': %lu}, {}", (unsigned long)place);

    id = semget(IPC_PRIVATE, 3, 0600);
    MUST(semtimedop(id, &(struct sembuf){1, 2, 0}, 1, &(struct timespec){3, 4}) == 0);
    EXPECT("'semtimedop|semtimedop_time64', {'tsops': [{'sem_num': 1, 'sem_op': 2}], 'timeout': "
           "{'tv_sec': 3, 'tv_nsec': 4}}, {}");
    MUST(semctl(id, 0, IPC_STAT, &(struct semid_ds){0}) == 0);
    EXPECT("'semctl', {}, {'arg': {'sem_nsems': 3}}");
    MUST(semctl(id, 0, IPC_RMID) == 0);

    id = msgget(IPC_PRIVATE, 0600);
    long message[2] = {9};
    MUST(msgsnd(id, message, 2, IPC_NOWAIT) == 0);
    EXPECT("'msgsnd', {'msgp': {'mtype': 9}, 'msgsz': 2, 'msgflg': %d}, {}", IPC_NOWAIT);
    MUST(msgctl(id, IPC_STAT, &(struct msqid_ds){0}) == 0);
    EXPECT("'msgctl', {}, {'buf': {'msg_qnum': 1, 'msg_lspid': %d}}", getpid());
    MUST(msgrcv(id, message, 3, -10, IPC_NOWAIT) == 2);
    EXPECT("'msgrcv', {'msgsz': 3, 'msgtyp': -10, 'msgflg': %d}, {'msgp': {'mtype': 9}}",
           IPC_NOWAIT);
    MUST(msgctl(id, IPC_RMID, NULL) == 0);
}

static void ignore(int signal)
{
    (void)signal;
}

static void processes(char *self)
{
    struct sigaction action = {.sa_handler = ignore, .sa_flags = SA_RESTART};
    MUST(sigaddset(&action.sa_mask, 40) == 0 && sigaction(SIGUSR1, &action, NULL) == 0);
    EXPECT("'rt_sigaction', {'act': {'sa_handler': %lu, 'sa_mask': %lld}}, {}",
           (unsigned long)ignore, 1LL << 39);
    MUST(raise(SIGUSR1) == 0 && nanosleep(&(struct timespec){0, 12}, NULL) == 0);
    EXPECT("'clock_nanosleep|clock_nanosleep_time64', {'rqtp': {'tv_sec': 0, 'tv_nsec': 12}}, {}");
#ifdef SYS_clock_nanosleep_time64
    MUST(syscall(SYS_clock_nanosleep_time64, 0, 0, (int32_t[]){0, 0, 13, -1}, NULL) == 0);
    EXPECT("'clock_nanosleep_time64', {'rqtp': {'tv_sec': 0, 'tv_nsec': 13}}, {}");
    MUST(syscall(SYS_setresuid, -1, -1, -1) == 0);
    EXPECT("'setresuid', {'ruid': -1}, {}");
#endif
    struct rlimit64 limit;
    MUST(prlimit64(0, RLIMIT_NOFILE, NULL, &limit) == 0);
    EXPECT("'prlimit64', {}, {'old_rlim': {'rlim_max': %lld}}", (long long)limit.rlim_max);
    struct rusage usage;
    MUST(getrusage(RUSAGE_SELF, &usage) == 0);
    EXPECT("'getrusage', {}, {'ru': {'ru_utime': {'tv_usec': %ld}, 'ru_minflt': %ld}}",
           (long)usage.ru_utime.tv_usec, usage.ru_minflt);
    struct sysinfo machine;
    MUST(sysinfo(&machine) == 0);
    EXPECT("'sysinfo', {}, {'info': {'totalram': %lu, 'procs': %d, 'mem_unit': %d}}",
           machine.totalram, machine.procs, machine.mem_unit);
    MUST(prctl(PR_GET_DUMPABLE, 1, 2, 3, 4) >= 0);
    EXPECT("'prctl', {'option': 'PR_GET_DUMPABLE', 'arg2': ..., 'arg5': ...}, {}");
    struct io_uring_params ring = {.flags = IORING_SETUP_CLAMP};
    if (syscall(SYS_io_uring_setup, 4, &ring) >= 0)
        EXPECT("'io_uring_setup', {}, {'granted': {'features': %u, 'cq_off': {'cqes': %u}}}",
               ring.features, ring.cq_off.cqes);

    pid_t child = fork();
    if (!child)
        _exit(execv("/proc/self/exe", (char *[]){self, "two words", NULL}));
    siginfo_t info;
    MUST(waitid(P_PID, child, &info, WEXITED) == 0);
    EXPECT("'waitid', {}, {'infop': {'si_pid': %d, 'si_status': 7}}", child);
}

int main(int argc, char **argv)
{
    int ends[2];
    if (argc > 1 && strcmp(argv[1], "wait") == 0 && socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0)
        return (int)recv(ends[0], here, 77, MSG_PEEK);
    if (argc > 1)
        return 7;
    expect_begin();
    files();
    sockets();
    system_v();
    processes(argv[0]);
    return 0;
}
