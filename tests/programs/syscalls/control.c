/* Calls that do not simply return: signals, restarts, exec, seccomp and other ways into the kernel.
 */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <time.h>

#include "expect.h"

#define SELF "/proc/self/exe"
#define TEXT(literal) untouched(literal, sizeof(literal))

static void ignore(int number)
{
    (void)number;
}

static void leave(int number)
{
    (void)number;
    _exit(0);
}

static void in_child(void (*body)(void))
{
    pid_t child = fork();
    if (!child) {
        body();
        _exit(0);
    }
    waitpid(child, NULL, 0);
}

static void interrupt_a_sleep(void)
{
    signal(SIGALRM, ignore);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 50000}, {0, 50000}}, NULL);
    struct timespec left;
    syscall(SYS_nanosleep, &(struct timespec){100, 0}, &left);
}

static void fault(void)
{
    signal(SIGSEGV, leave);
    volatile uintptr_t address = 0x123;
    *(volatile char *)address = 0;
}

static void *sleep_on(void *unused)
{
    pause();
    return unused;
}

static void end_with_threads(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, sleep_on, NULL);
}

static void terminate_with_threads(void)
{
    end_with_threads();
    kill(getpid(), SIGTERM);
    pause();
}

static void exec_at(void)
{
    syscall(SYS_execveat, AT_FDCWD, TEXT(SELF), (char *[]){"at", TEXT(""), "two words", NULL},
            (char *[]){"SECRET=hidden", "B=", NULL}, 0);
}

static void *exec_from_thread(void *unused)
{
    execve(TEXT(SELF), (char *[]){"thread", TEXT("cold"), NULL}, NULL);
    return unused;
}

static void exec_in_thread(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, exec_from_thread, NULL);
    pause();
}

static void exec_script(void)
{
    int fd = creat("script", 0700);
    MUST(dprintf(fd, "#!/bin/sh -e\n") > 0 && close(fd) == 0);
    execve(TEXT("./script"), (char *[]){"zero", TEXT("one"), "two", NULL}, NULL);
}

static void under_seccomp(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mkdirat, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fchdir, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    char name[] = "denied";
    signal(SIGSYS, ignore);
    MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    MUST(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter) == 0);
    mkdirat(AT_FDCWD, name, 0700);
    EXPECT("'mkdirat', {'pathname': 'denied', 'mode': 0o700}, {'ret': %d}", -EPERM);
    syscall(SYS_fchdir, 77);
}

static void other_abis(void)
{
#ifdef __x86_64__

    syscall(0x40000000 | 39);
    EXPECT("'unknown', {'id': 39, 'abi': 'x32'}, {'abi': 'x32'}");
    syscall(1L << 32 | SYS_getppid);
    EXPECT("'getppid', {}, {}");
    long result = 20; /* getpid there, and writev here */
    __asm__ volatile("int $0x80"
                     : "+a"(result)
                     : "b"(1), "c"(2), "d"(3), "S"(4), "D"(5)
                     : "r8", "r9", "r10", "r11", "memory");
    EXPECT("'getpid', {}, {'ret': %ld}", result);
#endif
}

int main(int argc, char **argv)
{
    (void)argv;
    if (argc > 1)
        return 0;
    expect_begin();
    void (*const cases[])(void) = {
        interrupt_a_sleep, fault,          end_with_threads, terminate_with_threads,
        exec_at,           exec_in_thread, exec_script,      under_seccomp,
        other_abis};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        in_child(cases[i]);
    return 0;
}
