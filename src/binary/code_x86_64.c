#include "binary/code.h"

#if defined(__x86_64__)

#include <sys/ucontext.h>

#include "binary/code_32.h"

#define HAS(code, distance, bytes) code_has(code, distance, bytes, sizeof(bytes) - 1)

#define ENDBR64 "\xf3\x0f\x1e\xfa"
#define PUSH_RBP "\x55"
#define MOV_RSP_TO_RBP "\x48\x89\xe5"
#define MOV_RSP_TO_RBP_OTHER_FORM "\x48\x8b\xec"
#define RET "\xc3"
#define SYSCALL "\x0f\x05"
#define SIGRETURN "\x48\xc7\xc0\x0f\x00\x00\x00" SYSCALL

/* With this many words on the stack after the return address. */
static void pushed_rule(struct rule_draft *rule, int words)
{
    rule_start(rule, COLUMN_IP, 8 + 8 * words);
    rule_add_saved(rule, COLUMN_IP, -8);
}

/* The stack pointer is at the ucontext that the kernel saved. */
static void signal_rule(struct rule_draft *rule)
{
    static const uint8_t slots[COLUMN_COUNT] = {
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
        REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP,
    };
    rule_start(rule, COLUMN_IP, offsetof(ucontext_t, uc_mcontext.gregs));
    rule->head.is_signal_frame = true;
    for (unsigned column = 0; column < COLUMN_COUNT; column++)
        rule_add_saved(rule, column, 8 * slots[column]);
}

/* glibc's clone and clone3 have no CFI in: syscall; test %rax,%rax; jl error; je child; ret */
static bool clone_rule(const struct code_window *code, struct rule_draft *rule)
{
    static const int boundaries[] = {0, 2, 5, 7, 9};
    for (size_t i = 0; i < COUNT_OF(boundaries); i++) {
        if (HAS(code, -boundaries[i], SYSCALL "\x48\x85\xc0\x7c") &&
            HAS(code, 7 - boundaries[i], "\x74\x01" RET)) {
            pushed_rule(rule, 0);
            rule->head.kind = i ? RULE_AFTER_CLONE : RULE_STEPS;
            return true;
        }
    }
    return false;
}

/* musl's goes on in the new thread with: xor %ebp,%ebp; pop %rdi; call *%r9; and then exits. */
static bool musl_clone_rule(const struct code_window *code, struct rule_draft *rule)
{
    enum {
        BRANCHED = 6,
        END = 21
    };
    for (int into = 2; into < END; into++) {
        if (HAS(code, -into, SYSCALL "\x85\xc0\x75\x0f\x31\xed\x5f\x41\xff\xd1")) {
            pushed_rule(rule, 0);
            rule->head.kind = into < BRANCHED ? RULE_AFTER_CLONE : RULE_ROOT;
            return true;
        }
    }
    return false;
}

/* Boost's make_fcontext has push %rbp; jmp *%rbx, and the fiber returns to: xor %rdi,%rdi */
static bool is_below_fiber(const struct code_window *code)
{
    return HAS(code, -3, PUSH_RBP "\xff\xe3") &&
           HAS(code, HAS(code, 0, ENDBR64) ? 4 : 0, "\x48\x31\xff\xe8");
}

bool code_special_rule(const struct code_window *code, bool is_return, struct rule_draft *rule)
{
    /* A thread that is in the system call has its instruction pointer after it. */
    if (HAS(code, 0, SIGRETURN) || (!is_return && HAS(code, -7, SIGRETURN))) {
        signal_rule(rule);
        return true;
    }
    /* makecontext has a function return to __start_context: mov %rbx,%rsp; mov (%rsp),%rdi */
    if (is_return && (HAS(code, 0, "\x48\x89\xdc\x48\x8b\x3c\x24") || is_below_fiber(code))) {
        rule->head = (struct rule_head){.kind = RULE_ROOT, .is_signal_frame = true};
        return true;
    }
    return musl_clone_rule(code, rule) || (!is_return && clone_rule(code, rule));
}

/* An entry pushes its index and jumps to the first entry, which pushes once more. */
void code_plt_rule(const struct code_window *code, uint64_t offset, struct rule_draft *rule)
{
    if (offset < 16 && HAS(code, -(ptrdiff_t)offset, "\xff\x35"))
        pushed_rule(rule, offset < 6 ? 1 : 2);
    else
        pushed_rule(rule,
                    HAS(code, -5, "\x68") && (HAS(code, 0, "\xe9") || HAS(code, 0, "\xf2\xe9")));
}

bool code_init_rule(const struct code_window *code, uint64_t offset, struct rule_draft *rule)
{
    ptrdiff_t first = -(ptrdiff_t)offset + (HAS(code, -(ptrdiff_t)offset, ENDBR64) ? 4 : 0);
    if (!HAS(code, first, "\x48\x83\xec\x08")) /* sub $8,%rsp */
        return false;
    pushed_rule(rule, first < 0 && !HAS(code, 0, RET));
    return true;
}

static bool at_frame_setup(const struct code_window *code, ptrdiff_t distance)
{
    return HAS(code, distance, PUSH_RBP MOV_RSP_TO_RBP) ||
           HAS(code, distance, PUSH_RBP MOV_RSP_TO_RBP_OTHER_FORM);
}

bool code_edge_rule(const struct code_window *code, struct rule_draft *rule)
{
    bool at_tail_call = HAS(code, -1, "\x5d\xe9") || HAS(code, 0, "\xff\x25");
    if (at_frame_setup(code, -1))
        pushed_rule(rule, 1);
    else if (at_frame_setup(code, 0) || HAS(code, 0, ENDBR64 PUSH_RBP) || HAS(code, 0, RET) ||
             at_tail_call)
        pushed_rule(rule, 0);
    else
        return false;
    return true;
}

bool code_is_process_start(const struct code_window *code)
{
    ptrdiff_t first = HAS(code, 0, ENDBR64) ? 4 : 0;
    /* mov %rsp,%rdi, or the clearing of the frame pointer that the ABI asks for */
    return HAS(code, first, "\x48\x89\xe7") || HAS(code, first, "\x31\xed") ||
           HAS(code, first, "\x48\x31\xed");
}

bool code_sets_frame_pointer(const struct code_window *code)
{
    const uint8_t *start = code->at - code->before;
    return memmem(start, code->before, MOV_RSP_TO_RBP, 3) ||
           memmem(start, code->before, MOV_RSP_TO_RBP_OTHER_FORM, 3);
}

bool code_follows_call(const struct code_window *code, int64_t *distance)
{
    return x86_follows_call(code, distance);
}

#endif
