/* Run once by a recorder that is in a PID namespace, to learn how the kernel knows that one. */
#include "record/sources/common/kernel_types.bpf.h"

__u64 pid_namespace;
__u32 pid_level;

SEC("raw_tp")
int weft_namespace(void *context)
{
    const struct task_struct *task = (void *)bpf_get_current_task();
    const struct pid *pid = BPF_CORE_READ(task, thread_pid);
    pid_level = BPF_CORE_READ(pid, level);
    const struct upid *number = pid_number(pid, pid_level);
    pid_namespace = (__u64)BPF_CORE_READ(number, ns);
    return 0;
}
