/* Reports the code of each new program, and later changes where the syscalls source is off. */
#include "sources/common/stack_mappings.bpf.h"

#include <bpf/bpf_tracing.h>

SEC("tp_btf/sched_process_exec")
int BPF_PROG(weft_code_exec, struct task_struct *task)
{
    if (is_traced_at_exec(task_pid(task)))
        weft_mappings_report(0, ~0ULL, RANGE_NEW_PROGRAM);
    return 0;
}

SEC("tp_btf/sys_exit")
int BPF_PROG(weft_code_call, struct pt_regs *regs, long result)
{
#if defined(__TARGET_ARCH_x86)
    __u32 number = regs->orig_ax;
#else
    __u32 number = regs->syscallno;
#endif
    if (mappings_may_change(number) && is_traced(task_pid(current_task())))
        weft_mappings_check(number, result);
    return 0;
}

char kernel_name[64];

/* Run by the recorder. Asking for a few names is far cheaper than reading /proc/kallsyms. */
SEC("raw_tp")
int weft_name(struct bpf_raw_tracepoint_args *context)
{
    static const char format[] = "%ps";
    __u64 address = context->args[0];
    bpf_snprintf(kernel_name, sizeof kernel_name, format, &address, sizeof address);
    return 0;
}
