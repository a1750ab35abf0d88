/*
 * Reports each traced program in which libweft-trace starts, so that one that cannot call the
 * recorder is known to have been missed, however soon it ends. The library shows itself by mapping
 * one byte of its door's sign. This hook runs only for mappings, and costs other calls nothing.
 */
#include "record/sources/app/records.h"
#include "record/sources/common/ring.bpf.h"
#include "record/sources/common/target.bpf.h"

#define MMAP_CALL_X86 9
#define MMAP_CALL_ARM64 222

struct qstr___app {
    const unsigned char *name;
} KERNEL_TYPE;

struct dentry___app {
    struct qstr___app d_name;
} KERNEL_TYPE;

struct path___app {
    struct dentry___app *dentry;
} KERNEL_TYPE;

struct file___app {
    struct path___app f_path;
} KERNEL_TYPE;

struct fdtable___app {
    unsigned int max_fds;
    struct file___app **fd;
} KERNEL_TYPE;

struct files_struct___app {
    struct fdtable___app *fdt;
} KERNEL_TYPE;

struct task_struct___app {
    struct files_struct___app *files;
} KERNEL_TYPE;

static __always_inline bool is_sign(const struct task_struct *task, __u32 fd)
{
    const struct task_struct___app *owner = (const void *)task;
    const struct fdtable___app *table = BPF_CORE_READ(owner, files, fdt);
    const struct file___app *file = NULL;
    if (fd >= BPF_CORE_READ(table, max_fds))
        return false;
    bpf_probe_read_kernel(&file, sizeof(void *), BPF_CORE_READ(table, fd) + fd);
    char name[sizeof DOOR_SIGN_NAME] = "";
    bpf_probe_read_kernel_str(name, sizeof name, BPF_CORE_READ(file, f_path.dentry, d_name.name));
    for (unsigned i = 0; i < sizeof name; i++)
        if (name[i] != DOOR_SIGN_NAME[i])
            return false;
    return true;
}

SEC("tp_btf/vm_unmapped_area")
int weft_door(void)
{
    struct task_struct *task = current_task();
    __u32 pid = task_pid(task);
    if (!is_traced(pid))
        return 0;
    const struct pt_regs *regs = (const void *)bpf_task_pt_regs(task);
#if defined(__TARGET_ARCH_x86)
    bool maps_a_byte = regs->orig_ax == MMAP_CALL_X86 && regs->si == 1;
    __u32 fd = regs->r8;
#else
    bool maps_a_byte = regs->syscallno == MMAP_CALL_ARM64 && regs->regs[1] == 1;
    __u32 fd = regs->regs[4];
#endif
    struct ring *ring = maps_a_byte && is_sign(task, fd) ? ring_begin(RING_VITAL, 0) : NULL;
    if (!ring)
        return 0;
    struct record_header *record = ring_reserve(ring, sizeof *record);
    if (!record)
        return ring_abandon(ring, 0);
    ring_add_head(ring, record, RECORD_DOOR, sizeof *record, pid, task_tid(task));
    return ring_commit(ring);
}
