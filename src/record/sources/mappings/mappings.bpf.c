/* Reports the code of each new program, and later changes where the syscalls source is off. */
#include "record/sources/common/python_known.bpf.h"
#include "record/sources/common/stack_mappings.bpf.h"

#include <bpf/bpf_tracing.h>

SEC("tp_btf/sched_process_exec")
int BPF_PROG(weft_code_exec, struct task_struct *task)
{
    if (is_traced_at_exec(task_pid(task)))
        weft_mappings_report(0, ~0ULL, RANGE_NEW_PROGRAM);
    return 0;
}

/* -1 outside a system call. */
static __always_inline __u32 call_number(const struct pt_regs *regs)
{
#if defined(__TARGET_ARCH_x86)
    return regs->orig_ax;
#else
    return regs->syscallno;
#endif
}

static __always_inline bool is_traced_mapping_call(__u32 number)
{
    return mappings_may_change(number) && is_traced(task_pid(current_task()));
}

/* For older kernels. It costs every system call on the machine a little. */
SEC("tp_btf/sys_exit")
int BPF_PROG(weft_code_call, struct pt_regs *regs, long result)
{
    __u32 number = call_number(regs);
    if (is_traced_mapping_call(number))
        weft_mappings_check(number, result);
    return 0;
}

/*
 * The next two stand in for it, and cost other system calls nothing. The call's result is not yet
 * known when it gives up the lock; but a mapping goes either where the call asked or where the
 * kernel found room, and a report on a range that has not changed does no harm.
 */
struct vm_unmapped_area_info {
    unsigned long length;
} KERNEL_TYPE;

struct room {
    __u64 start, size;
};

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct room);
} rooms_found SEC(".maps");

SEC("tp_btf/vm_unmapped_area")
int BPF_PROG(weft_code_room, unsigned long start, const struct vm_unmapped_area_info *wanted)
{
    __u32 number = call_number((const void *)bpf_task_pt_regs(current_task()));
    if (!is_traced_mapping_call(number) || start >= MAPPING_FIRST_ERROR)
        return 0;
    struct mapping_call call = mapping_call_of(number);
    if (call.number != CALL_MREMAP && !(call.third & MAPPING_EXECUTABLE))
        return 0;
    struct room *room =
        bpf_task_storage_get(&rooms_found, current_task(), NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
    if (room)
        *room = (struct room){start, wanted->length};
    return 0;
}

SEC("tp_btf/mmap_lock_released")
int BPF_PROG(weft_code_lock)
{
    __u32 number = call_number((const void *)bpf_task_pt_regs(current_task()));
    if (!is_traced_mapping_call(number))
        return 0;
    struct room *room = bpf_task_storage_get(&rooms_found, current_task(), NULL, 0);
    if (room && room->size) {
        weft_mappings_report(room->start, room->start + room->size, 0);
        room->size = 0;
    }
    struct mapping_call call = mapping_call_of(number);
    bool moves_to_fifth = call.number == CALL_MREMAP && call.fourth & REMAPPING_FIXED;
    if (call.address)
        weft_mappings_check(number, moves_to_fifth ? call.fifth : call.address);
    return 0;
}

/* For the recorder's main thread, and for the one that names frames. */
char kernel_name[64], frame_name[576];

/* Run by the recorder. Asking for a few names is far cheaper than reading /proc/kallsyms. */
SEC("raw_tp")
int weft_name(struct bpf_raw_tracepoint_args *context)
{
    static const char format[] = "%ps";
    __u64 address = context->args[0];
    if (context->args[1])
        bpf_snprintf(frame_name, sizeof frame_name, format, &address, sizeof address);
    else
        bpf_snprintf(kernel_name, sizeof kernel_name, format, &address, sizeof address);
    return 0;
}
