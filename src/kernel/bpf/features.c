#include "kernel/bpf/features.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include "base/io.h"

static int load_empty(enum bpf_prog_type type, struct bpf_prog_load_opts options)
{
    static const struct bpf_insn empty[] = {{BPF_ALU64 | BPF_MOV | BPF_K}, {BPF_JMP | BPF_EXIT}};
    options.sz = sizeof options;
    return bpf_prog_load(type, NULL, "Dual MIT/GPL", empty, COUNT_OF(empty), &options);
}

bool uprobes_can_sleep(void)
{
    AUTO_CLOSE int fd = load_empty(BPF_PROG_TYPE_KPROBE,
                                   (struct bpf_prog_load_opts){.prog_flags = BPF_F_SLEEPABLE});
    return fd >= 0 || errno == EPERM;
}

int uprobe_link_create(struct uprobe_link_request request)
{
    request.attach_type = ATTACH_UPROBE_MULTI;
    return (int)syscall(SYS_bpf, BPF_LINK_CREATE, &request, sizeof request);
}

bool uprobes_can_share_link(void)
{
    AUTO_CLOSE int fd =
        load_empty(BPF_PROG_TYPE_KPROBE,
                   (struct bpf_prog_load_opts){.expected_attach_type = ATTACH_UPROBE_MULTI});
    struct uprobe_link_request request = {(uint32_t)fd, .path = "/", .offsets = &(uint64_t){0},
                                          .count = 1};
    if (fd < 0 || uprobe_link_create(request) >= 0 || errno != EBADF)
        return false;
    /* The first such links saw only one thread. The fix also began to refuse a negative pid. */
    request.pid = UINT32_MAX;
    return uprobe_link_create(request) < 0 && errno == EINVAL;
}

bool uprobes_turn_nops_into_calls(void)
{
#if defined(__x86_64__)
    struct utsname system;
    return uname(&system) == 0 && strverscmp(system.release, "6.18") >= 0 &&
           strverscmp(system.release, "7.3") < 0;
#else
    return false;
#endif
}

bool fentry_is_allowed(const uint32_t *functions, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        AUTO_CLOSE int fd =
            load_empty(BPF_PROG_TYPE_TRACING,
                       (struct bpf_prog_load_opts){.expected_attach_type = BPF_TRACE_FENTRY,
                                                   .attach_btf_id = functions[i]});
        /* Some kernels load what they cannot attach. */
        AUTO_CLOSE int link = fd < 0 || i ? -1 : bpf_raw_tracepoint_open(NULL, fd);
        if (fd < 0 || (!i && link < 0))
            return false;
    }
    return true;
}
