/* Run by the recorder, a step at a time, to walk the kernel's tree of one file's mappings. */
#include "record/sources/common/target.bpf.h"

struct rb_node {
    struct rb_node *rb_right, *rb_left;
} KERNEL_TYPE;

struct address_space {
    struct {
        struct {
            struct rb_node *rb_node;
        } rb_root;
    } i_mmap;
} KERNEL_TYPE;

struct file {
    struct address_space *f_mapping;
} KERNEL_TYPE;

struct mm_struct {
    struct task_struct *owner;
} KERNEL_TYPE;

struct vm_area_struct {
    struct mm_struct *vm_mm;
    struct file *vm_file;
    struct {
        struct rb_node rb;
    } shared;
} KERNEL_TYPE;

/* What a step finds. A process outside the recorder's namespace has the id 0. */
__u64 branches[2];
__u32 mapper;
bool has_mapper;

static long take_root(struct task_struct *task, struct vm_area_struct *area, void *unused)
{
    branches[0] = (__u64)BPF_CORE_READ(area, vm_file, f_mapping, i_mmap.rb_root.rb_node);
    return 0;
}

/* From an address at which the recorder maps the file: on overlayfs a descriptor has another. */
SEC("raw_tp")
int weft_first_area(__u64 *address)
{
    bpf_find_vma(current_task(), *address, take_root, NULL, 0);
    return 0;
}

SEC("raw_tp")
int weft_next_area(__u64 *address)
{
    const struct rb_node *node = (void *)*address;
    const struct vm_area_struct *area =
        (void *)node - bpf_core_field_offset(((struct vm_area_struct *)0)->shared.rb);
    const struct task_struct *owner = BPF_CORE_READ(area, vm_mm, owner);
    branches[0] = (__u64)BPF_CORE_READ(node, rb_left);
    branches[1] = (__u64)BPF_CORE_READ(node, rb_right);
    has_mapper = owner;
    mapper = constants.pid_namespace
                 ? id_in_namespace(BPF_CORE_READ(owner, group_leader, thread_pid))
                 : BPF_CORE_READ(owner, tgid);
    return 0;
}
