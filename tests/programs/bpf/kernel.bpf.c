/* For probing/subject.c's reads: functions of the kernel, in our form and in perf's. */
#include <weft/bpf.h>

#include <bpf/bpf_core_read.h>

struct inode {
    unsigned long i_ino;
} __attribute__((preserve_access_index));

struct file {
    struct inode *f_inode;
} __attribute__((preserve_access_index));

typedef char text[WEFT_STRING_SIZE];

WEFT_COUNTS(asked, text, 64);
WEFT_COUNTS(given, long, 64);

unsigned long inode;

WEFT_PROBE("kernel:vfs_read file count file->f_path.dentry->d_name.name if count < 50")
int enter(void *context, int missing, struct file *file, long count, const char *name)
{
    weft_add(&asked, name, count);
    inode = BPF_CORE_READ(file, f_inode, i_ino);
    return 0;
}

WEFT_PROBE("kernel:vfs_read%return count $retval if count < 50")
int leave(void *context, int missing, long count, long result)
{
    weft_add(&given, &count, result + 100);
    return 0;
}

SEC("func=ksys_read fd count")
int as_in_perf(void *context, int err, unsigned long fd, unsigned long count)
{
    return !err && count == 7;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
