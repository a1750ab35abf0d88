#include "binary/code.h"

#if defined(__aarch64__)

#include <signal.h>
#include <sys/syscall.h>
#include <sys/ucontext.h>

#include "base/cursor.h"

#define MOV_TO_X8(number) (0xd2800008U | (number) << 5)
#define SVC 0xd4000001U
#define RET 0xd65f03c0U
#define PACIASP 0xd503233fU
#define AUTIASP 0xd50323bfU
#define BTI_C 0xd503245fU
#define CLEAR_FRAME_POINTER 0xd280001dU
#define MOV_SP_TO_X0 0x910003e0U

/* The instruction at this index from the address; 0, which is none, outside the code. */
static uint32_t instruction(const struct code_window *code, ptrdiff_t index)
{
    uint32_t word = 0;
    if (4 * index >= -(ptrdiff_t)code->before && 4 * index + 4 <= (ptrdiff_t)code->after)
        memcpy(&word, code->at + 4 * index, sizeof word);
    return word;
}

static bool is_system_call(const struct code_window *code, ptrdiff_t index, uint32_t number)
{
    return instruction(code, index - 1) == MOV_TO_X8(number) && instruction(code, index) == SVC;
}

/* As at the first instruction of any function. */
static void entry_rule(struct rule_draft *rule)
{
    rule_start(rule, UNWIND_LR, 0);
}

/* The stack pointer is at a siginfo and a ucontext, in which sp and pc follow x0 to x30. */
static void signal_rule(struct rule_draft *rule)
{
    rule_start(rule, COLUMN_IP, sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.regs));
    rule->head.is_signal_frame = true;
    for (unsigned column = 0; column < COLUMN_COUNT; column++)
        rule_add_saved(rule, column, 8 * (int32_t)column);
}

bool code_special_rule(const struct code_window *code, bool is_return, struct rule_draft *rule)
{
    if (is_system_call(code, 1, SYS_rt_sigreturn) || is_system_call(code, 0, SYS_rt_sigreturn)) {
        signal_rule(rule);
        return true;
    }
    /* glibc's lazy binding starts with two words pushed, which its CFI does not say. */
    if (!is_return && instruction(code, 1) == 0xa9b327e8U) { /* stp x8, x9, [sp, #-208]! */
        rule_start(rule, UNWIND_LR, 16);
        return true;
    }
    /* Until its branch away, a new thread has the CFI and the link register of its parent. */
    for (ptrdiff_t index = -2; index < 0 && !is_return; index++) {
        bool compares = instruction(code, index + 1) == 0xf100001fU; /* cmp x0, #0 */
        if (compares &&
            (is_system_call(code, index, SYS_clone) || is_system_call(code, index, SYS_clone3)) &&
            instruction(code, index + 2) >> 24 == 0x54 &&
            (instruction(code, index + 2) & 0x1f) == 0) {
            entry_rule(rule);
            rule->head.kind = RULE_AFTER_CLONE;
            return true;
        }
    }
    return false;
}

/* Only the first entry moves the stack pointer: stp x16, x30, [sp, #-16]! */
void code_plt_rule(const struct code_window *code, uint64_t offset, struct rule_draft *rule)
{
    entry_rule(rule);
    for (ptrdiff_t back = 1; offset < 32 && back <= (ptrdiff_t)offset / 4; back++)
        if (instruction(code, -back) == 0xa9bf7bf0U)
            rule->head.cfa.offset = 16;
}

/* They keep a frame record. */
bool code_init_rule(const struct code_window *code, uint64_t offset, struct rule_draft *rule)
{
    (void)code, (void)offset, (void)rule;
    return false;
}

/* stp x29, x30, [sp, #offset]! */
static bool pushes_frame_record(uint32_t word)
{
    return (word & 0xffc07fffU) == 0xa9807bfdU;
}

bool code_edge_rule(const struct code_window *code, struct rule_draft *rule)
{
    uint32_t word = instruction(code, 0), previous = instruction(code, -1);
    entry_rule(rule);
    if (pushes_frame_record(previous)) {
        rule->head.cfa.offset = -8 * (int32_t)sign_extend(previous >> 15, 7);
        return true;
    }
    return pushes_frame_record(word) || word == RET || word == PACIASP || word == AUTIASP ||
           word == BTI_C;
}

bool code_is_process_start(const struct code_window *code)
{
    for (ptrdiff_t index = 0; index < 2; index++)
        if (instruction(code, index) == CLEAR_FRAME_POINTER ||
            instruction(code, index) == MOV_SP_TO_X0)
            return true;
    return false;
}

bool code_sets_frame_pointer(const struct code_window *code)
{
    /* add x29, sp, #offset */
    for (ptrdiff_t back = 1; back <= (ptrdiff_t)code->before / 4; back++)
        if ((instruction(code, -back) & 0xffc003ffU) == 0x910003fdU)
            return true;
    return false;
}

bool code_follows_call(const struct code_window *code, int64_t *distance)
{
    uint32_t word = instruction(code, -1);
    bool is_direct = word >> 26 == 0x25;
    *distance = is_direct ? 4 * sign_extend(word, 26) - 4 : 0;
    /* bl, or blr and its authenticating forms */
    return is_direct || (word & 0xfefff000U) == 0xd63f0000U;
}

#endif
