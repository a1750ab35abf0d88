/* Runs a command as nobody, with just CAP_BPF and CAP_PERFMON. */
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    __u32 high = CAP_TO_MASK(CAP_BPF) | CAP_TO_MASK(CAP_PERFMON);
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[2] = {{0}, {high, high, high}};
    if (argc > 1 && !prctl(PR_SET_KEEPCAPS, 1) && !setgid(65534) && !setuid(65534) &&
        !syscall(SYS_capset, &header, sets) &&
        !prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_BPF, 0, 0) &&
        !prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_PERFMON, 0, 0))
        execvp(argv[1], argv + 1);
    return 127;
}
