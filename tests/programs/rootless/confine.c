/* Runs a command as a container would that refuses some calls. Usage: confine perf,ptrace CMD... */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Of the bpf call. */
#define COMMAND_RAW_TRACEPOINT_OPEN 17
#define COMMAND_LINK_CREATE 28

#define REFUSE(word, number)                                                                       \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, strstr(argv[1], word) ? (number) : 9999, 0, 1),            \
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        REFUSE("perf", SYS_perf_event_open),
        REFUSE("ptrace", SYS_ptrace),
        REFUSE("bpf", SYS_bpf),
        REFUSE("getfd", SYS_pidfd_getfd),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_bpf, 0, 5),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[0])),
        REFUSE("attach", COMMAND_RAW_TRACEPOINT_OPEN),
        REFUSE("attach", COMMAND_LINK_CREATE),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter) == 0)
        execvp(argv[2], argv + 2);
    return 127;
}
