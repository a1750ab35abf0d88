/* Arguments and the memory behind them. It is traced with --data 8. */
#include <linux/futex.h>
#include <linux/openat2.h>
#include <linux/sched.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <time.h>

#include "expect.h"

#define TEXT(literal) untouched(literal, sizeof(literal))

static void scalars(void)
{
    syscall(SYS_close, 0xdeadbeeffffffffeUL);
    EXPECT("'close', {'fd': -2, 'files': {}}, {'ret': %d}", -EBADF);
    syscall(SYS_fchown, -1, -1, 4294967294U);
    EXPECT("'fchown', {'user': -1, 'group': 4294967294}, {}");
    syscall(SYS_ftruncate, -1, -5000000000L);
    EXPECT("'ftruncate', {'length': -5000000000}, {}");
    syscall(SYS_ioctl, -1, 0xffffffff80086601UL, 5);
    EXPECT("'ioctl', {'cmd': 'FS_IOC_GETFLAGS', 'arg': 5}, {}");
    void *memory = mmap(NULL, 8192, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, 0, 0);
    EXPECT("'mmap', {'len': 8192, 'prot': 1, 'flags': 0x22, 'files': {}}, {'ret': %lu}",
           (unsigned long)memory);
    syscall(4000, 1, 2, 3, 4, 5, -1L);
    EXPECT("'unknown', {'id': 4000, 'abi': 'native', 'args': [1, 2, 3, 4, 5, %lu]}, {'ret': %d, "
           "'id': 4000}",
           -1UL, -ENOSYS);
    syscall(400, 0, 0, 0, 0, 0, 0);
    EXPECT("'unknown', {'id': 400, 'abi': 'native'}, {'ret': %d}", -ENOSYS);
}

static void paths(void)
{
    int fd = openat(AT_FDCWD, "file", O_RDWR | O_CREAT, 0640);
    EXPECT("'openat', {'dfd': 'AT_FDCWD', 'filename': 'file', 'flags': %d, 'mode': 0o640, 'files': "
           "{'-100': '%s'}}, {'ret': %d, 'filename': ...}",
           O_RDWR | O_CREAT, here, fd);
    openat(AT_FDCWD, "/no/such", O_RDONLY);
    EXPECT("'openat', {'mode': ..., 'files': {}}, {'ret': %d, 'files': {}}", -ENOENT);
    struct open_how how = {.flags = O_RDONLY, .resolve = RESOLVE_BENEATH};
    syscall(SYS_openat2, AT_FDCWD, "file", &how, sizeof how);
    EXPECT("'openat2', {'how': {'flags': 0, 'resolve': %d}}, {}", RESOLVE_BENEATH);
    syscall(SYS_chdir, BAD_POINTER);
    EXPECT("'chdir', {'filename': None}, {'ret': %d}", -EFAULT);
    char name[5000] = {0};
    memset(name, 'x', sizeof name - 1);
    syscall(SYS_chdir, name);
    EXPECT("'chdir', {'filename': '%.4096s', 'notes': {'filename': 'truncated'}}, {}", name);
    MUST(symlinkat("file", AT_FDCWD, "link") == 0);
    EXPECT("'symlinkat', {'oldname': 'file', 'newname': 'link'}, {}");
    MUST(readlinkat(AT_FDCWD, "link", name, sizeof name) == 4);
    EXPECT("'readlinkat', {'buf': %lu}, {'buf': 'file'}", (unsigned long)name);
    MUST(getcwd(name, sizeof name));
    EXPECT("'getcwd', {}, {'buf': '%s'}", here);

    struct stat status;
    MUST(ftruncate(fd, 5000000000) == 0 && fstatat(AT_FDCWD, "file", &status, 0) == 0);
    EXPECT("'newfstatat', {}, {'statbuf': {'st_size': 5000000000, 'st_mode': %u, 'st_ino': %lu, "
           "'st_nlink': 1, 'st_mtim': {'tv_sec': %ld, 'tv_nsec': %ld}}}",
           status.st_mode, status.st_ino, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
    fstatat(AT_FDCWD, "missing", &status, 0);
    EXPECT("'newfstatat', {}, {'statbuf': ...}");
    struct statx more;
    MUST(statx(AT_FDCWD, "link", AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS, &more) == 0);
    EXPECT("'statx', {}, {'buffer': {'stx_size': 4, 'stx_mode': 0o120777, 'stx_ino': %llu}}",
           more.stx_ino);
}

static void untouched_pages(void)
{
    syscall(SYS_faccessat, AT_FDCWD, TEXT("/never/touched"), F_OK);
    EXPECT("'faccessat', {'untouched': 1}, {'filename': '/never/touched'}");
    renameat2(AT_FDCWD, TEXT("/from"), AT_FDCWD, TEXT("/to"), RENAME_NOREPLACE);
    EXPECT("'renameat2', {'untouched': 1}, {'oldname': '/from', 'newname': '/to'}");
    struct timespec brief = {0, 1234};
    syscall(SYS_nanosleep, untouched(&brief, sizeof brief), NULL);
    EXPECT("'nanosleep', {'untouched': 1}, {'rqtp': {'tv_sec': 0, 'tv_nsec': 1234}}");
    int fd = memfd_create("sink", 0);
    MUST(write(fd, TEXT("fresh"), 5) == 5);
    EXPECT("'write', {'untouched': 1}, {'buf': 'fresh'}");
}

static void buffers(void)
{
    int ends[2];
    char first[3], second[64];
    MUST(pipe2(ends, O_CLOEXEC) == 0);
    EXPECT("'pipe2', {}, {'fildes': [%d, %d], 'files': {'%d': 'pipe:[%lu]', '%d': 'pipe:[%lu]'}}",
           ends[0], ends[1], ends[0], inode_of(ends[0]), ends[1], inode_of(ends[0]));
    MUST(write(ends[1], "a\0b\"0123456", 11) == 11);
    EXPECT("'write', {'buf': 'a\\0b\"0123', 'count': 11, 'notes': {'buf': 'truncated'}}, {'buf': "
           "...}");
    int waiting;
    MUST(ioctl(ends[0], FIONREAD, &waiting) == 0);
    EXPECT("'ioctl', {'cmd': 'FIONREAD'}, {'arg': 11}");
    MUST(read(ends[0], second, 9) == 9 && read(ends[0], second, sizeof second) == 2);
    EXPECT("'read', {'count': 64}, {'ret': 2, 'buf': '56'}");
    struct iovec out[] = {{"ab", 2}, {NULL, 0}, {"cde", 3}};
    MUST(writev(ends[1], out, 3) == 5);
    EXPECT("'writev', {'vec': [{'iov_len': 2, 'data': 'ab'}, {'iov_base': 0, 'data': ''}, "
           "{'iov_len': 3, 'data': 'cde'}]}, {}");
    struct iovec in[] = {{first, sizeof first}, {second, sizeof second}};
    MUST(readv(ends[0], in, 2) == 5);
    EXPECT("'readv', {}, {'vec': [{'iov_len': 3, 'data': 'abc'}, {'iov_len': 64, 'data': 'de'}]}");
    int copy = fcntl(ends[0], F_DUPFD_CLOEXEC, 50);
    EXPECT("'fcntl', {'cmd': 'F_DUPFD_CLOEXEC', 'arg': 50}, {'files': {'%d': 'pipe:[%lu]'}}", copy,
           inode_of(copy));
    fcntl(ends[0], F_GETFD);
    EXPECT("'fcntl', {'cmd': 'F_GETFD', 'arg': ...}, {'ret': 1, 'files': {}}");
}

static void polling(void)
{
    int ends[2];
    MUST(pipe(ends) == 0);
    unsigned long inode = inode_of(ends[0]);
    int idle = ends[0], ready = dup2(ends[1], 130);
    struct pollfd fds[] = {{idle, POLLIN}, {-1, POLLIN}, {ready, POLLOUT}};
    struct timespec second = {1, 0};
    MUST(ppoll(fds, 3, &second, NULL) == 1);
    EXPECT("'ppoll', {'ufds': [{'fd': %d, 'events': 1}, {'fd': -1}, {'fd': 130, 'events': 4}], "
           "'tsp': {'tv_sec': 1}, 'sigmask': None, 'files': {'%d': 'pipe:[%lu]', '130': "
           "'pipe:[%lu]'}}, {'fds': [{'fd': 130, 'revents': 4}], 'files': {'130': 'pipe:[%lu]'}}",
           idle, idle, inode, inode, inode);
    fd_set readable, writable;
    FD_ZERO(&readable);
    FD_SET(idle, &readable);
    FD_SET(131, &readable);
    FD_ZERO(&writable);
    FD_SET(ready, &writable);
    sigset_t mask;
    sigemptyset(&mask);
    sigaddset(&mask, SIGINT);
    MUST(pselect(131, &readable, &writable, NULL, &second, &mask) == 1);
    EXPECT("'pselect6', {'inp': [%d], 'outp': [130], 'exp': None, 'sig': 2, 'files': {'%d': "
           "'pipe:[%lu]', '130': 'pipe:[%lu]'}}, {'readfds': [], 'writefds': [130], 'exceptfds': "
           "..., 'files': {'130': 'pipe:[%lu]'}}",
           idle, idle, inode, inode, inode);
#ifdef SYS_select
    syscall(SYS_poll, fds, 1, 0);
    EXPECT("'poll', {'ufds': [{'fd': %d}], 'timeout_msecs': 0}, {'ret': 0, 'fds': ...}", idle);
    syscall(SYS_select, 131, NULL, &writable, NULL, &(struct timeval){2, 3});
    EXPECT("'select', {'outp': [130], 'tvp': {'tv_sec': 2, 'tv_usec': 3}}, {'writefds': [130]}");
#endif
}

static void waiting(void)
{
    unsigned word = 7;
    syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 7, &(struct timespec){0, 1000}, 1, 2);
    EXPECT("'futex', {'op': 128, 'val': 7, 'utime': {'tv_nsec': 1000}, 'uaddr2': ...}, {'ret': %d}",
           -ETIMEDOUT);
    syscall(SYS_futex, &word, FUTEX_WAKE, 1, BAD_POINTER, 0, 0);
    EXPECT("'futex', {'val': 1, 'utime': ...}, {'ret': 0}");
    syscall(SYS_futex, &word, FUTEX_CMP_REQUEUE, 1, 5, &word, 7);
    EXPECT("'futex', {'utime': 5, 'val3': 7}, {}");
    struct timespec left;
    clock_nanosleep(CLOCK_MONOTONIC, 0, &(struct timespec){0, 10}, &left);
    EXPECT("'clock_nanosleep', {'which_clock': 'CLOCK_MONOTONIC', 'rqtp': {'tv_nsec': 10}}, "
           "{'rmtp': ...}");
}

static void processes(void)
{
    struct clone_args arguments = {.exit_signal = SIGCHLD};
    pid_t child = (pid_t)syscall(SYS_clone3, &arguments, CLONE_ARGS_SIZE_VER0);
    if (!child)
        _exit(3);
    EXPECT(
        "'clone3', {'uargs': {'flags': 0, 'exit_signal': 'SIGCHLD', 'cgroup': ...}}, {'ret': %d}",
        child);
    int status;
    waitpid(child, &status, 0);
    EXPECT("'wait4', {'upid': %d}, {'stat_addr': {'exit_code': 3, 'signal': ...}}", child);
    child = fork();
    if (!child)
        raise(SIGKILL);
    siginfo_t info;
    waitid(P_PID, (id_t)child, &info, WEXITED | WNOWAIT);
    EXPECT("'waitid', {}, {'infop': {'child_code': 'CLD_KILLED', 'si_pid': %d, 'si_status': 9}}",
           child);
    waitpid(child, &status, 0);
    EXPECT("'wait4', {}, {'stat_addr': {'signal': 'SIGKILL', 'core_dumped': False}}");

    struct rlimit old, limit = {0, 4096};
    MUST(getrlimit(RLIMIT_CORE, &old) == 0);
    limit.rlim_max = old.rlim_max ? limit.rlim_max : 0;
    MUST(setrlimit(RLIMIT_CORE, &limit) == 0);
    EXPECT("'prlimit64', {'resource': 'RLIMIT_CORE', 'new_rlim': {'rlim_cur': 0, 'rlim_max': "
           "%lu}}, {}",
           limit.rlim_max);
    MUST(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    EXPECT("'prlimit64', {'new_rlim': None}, {'old_rlim': {'rlim_cur': %lu}}", limit.rlim_cur);

    sigset_t set;
    sigemptyset(&set);
    sigprocmask(SIG_SETMASK, &set, NULL);
    sigaddset(&set, SIGUSR2);
    sigaddset(&set, 64);
    sigprocmask(SIG_BLOCK, &set, &set);
    EXPECT("'rt_sigprocmask', {'how': 'SIG_BLOCK', 'nset': 0x8000000000000800}, {'oset': 0}");
    struct sigaction action = {.sa_handler = SIG_IGN, .sa_flags = SA_RESTART};
    sigaddset(&action.sa_mask, SIGHUP);
    sigaction(SIGPIPE, &action, NULL);
    EXPECT(
        "'rt_sigaction', {'sig': 'SIGPIPE', 'act': {'sa_handler': 'SIG_IGN', 'sa_mask': 1}}, {}");
}

int main(void)
{
    expect_begin();
    scalars();
    paths();
    untouched_pages();
    buffers();
    polling();
    waiting();
    processes();
    return 0;
}
