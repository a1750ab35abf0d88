/*
 * Prints, for each program of the kprobe type with one of the given ids, whether the kernel keeps
 * a frame of it in memory of the CPU. Without ids, it loads a plain uprobe program to be judged.
 */
#include <linux/bpf.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ATTACH_UPROBE_MULTI 48
/* add r9, gs:[this_cpu_off] */
#define PER_CPU_FRAME "\x65\x4c\x03\x0c\x25"

static int bpf(int command, union bpf_attr *request)
{
    int result = syscall(SYS_bpf, command, request, sizeof *request);
    if (result < 0) {
        perror("bpf");
        exit(1);
    }
    return result;
}

static void judge(int program)
{
    static char code[1 << 20];
    static union bpf_attr request;
    struct bpf_prog_info facts = {.jited_prog_len = sizeof code,
                                  .jited_prog_insns = (uintptr_t)code};
    request.info.bpf_fd = program;
    request.info.info_len = sizeof facts;
    request.info.info = (uintptr_t)&facts;
    bpf(BPF_OBJ_GET_INFO_BY_FD, &request);
    if (facts.type == BPF_PROG_TYPE_KPROBE && facts.jited_prog_insns)
        puts(memmem(code, facts.jited_prog_len, PER_CPU_FRAME, 5) ? "cpu" : "thread");
}

int main(int count, char **words)
{
    static const struct bpf_insn plain[] = {
        {BPF_ST | BPF_MEM | BPF_DW, BPF_REG_10, 0, -80},
        {BPF_LDX | BPF_MEM | BPF_DW, BPF_REG_0, BPF_REG_10, -80},
        {BPF_JMP | BPF_EXIT},
    };
    static union bpf_attr request;
    for (int i = 1; i < count; i++) {
        request.prog_id = atoi(words[i]);
        judge(bpf(BPF_PROG_GET_FD_BY_ID, &request));
    }
    if (count > 1)
        return 0;
    request.prog_type = BPF_PROG_TYPE_KPROBE;
    request.expected_attach_type = ATTACH_UPROBE_MULTI;
    request.prog_flags = BPF_F_SLEEPABLE;
    request.insns = (uintptr_t)plain;
    request.insn_cnt = sizeof plain / sizeof *plain;
    request.license = (uintptr_t) "GPL";
    judge(bpf(BPF_PROG_LOAD, &request));
}
