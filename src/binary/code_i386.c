/* Well-known places in i386 code where CFI is absent. */
#include "binary/code_32.h"

#include "base/macros.h"

#define SIGRETURN "\x58\xb8\x77\x00\x00\x00\xcd\x80"
#define SIGRETURN_WITH_INFO "\xb8\xad\x00\x00\x00\xcd\x80"

/* With this many words on the stack after the return address. */
static void pushed_rule(struct rule_draft *rule, int words)
{
    rule_start(rule, I386_EIP, 4 + 4 * words);
    rule->head.cfa.source = I386_ESP;
    rule_add_saved(rule, I386_EIP, -4);
}

/* The kernel's sigcontext lies this far above the stack pointer. */
static bool signal_rule(struct rule_draft *rule, int32_t distance)
{
    rule_start(rule, I386_EIP, distance);
    rule->head.cfa.source = I386_ESP;
    rule->head.is_signal_frame = true;
    /* After four segments come edi down to eax, two words about the trap, and eip. */
    for (int number = I386_EAX; number <= I386_EDI; number++)
        rule_add_saved(rule, (unsigned)number, 4 * (11 - number));
    rule_add_saved(rule, I386_EIP, 4 * 14);
    return true;
}

bool i386_special_rule(const struct elf_layout *layout, uint64_t address,
                       const struct code_window *code, bool is_return, struct rule_draft *rule)
{
    for (int into = 0; into <= (is_return ? 0 : 8); into++) {
        if (CODE_HAS(code, -into, SIGRETURN))
            return signal_rule(rule, into ? 0 : 4);
        /* Three arguments, the siginfo and the start of the ucontext */
        if (into < 8 && CODE_HAS(code, -into, SIGRETURN_WITH_INFO))
            return signal_rule(rule, 12 + 128 + 20);
    }
    /* An entry pushes its index and jumps to the first entry, which pushes once more. */
    for (int name = SECTION_PLT; name <= SECTION_IPLT && !is_return; name++) {
        uint64_t offset = address - layout->sections[name].address;
        if (offset >= layout->sections[name].size)
            continue;
        if (offset < 16 && (CODE_HAS(code, -(ptrdiff_t)offset, "\xff\x35") ||
                            CODE_HAS(code, -(ptrdiff_t)offset, "\xff\xb3")))
            pushed_rule(rule, offset < 6 ? 1 : 2);
        else
            pushed_rule(rule, CODE_HAS(code, -5, "\x68") && CODE_HAS(code, 0, "\xe9"));
        return true;
    }
    return false;
}

/* This covers the thunks that read eip, and what glibc's clone does after its system call. */
bool i386_edge_rule(const struct code_window *code, struct rule_draft *rule)
{
    uint8_t popped[I386_EIP];
    int count = 0;
    bool tests_result = false;
    for (size_t at = 0; at < code->after && count < I386_EIP;) {
        uint8_t opcode = code->at[at];
        if (opcode == 0xc3) {
            pushed_rule(rule, count);
            for (int i = 0; i < count; i++)
                rule_add_saved(rule, popped[i], 4 * (i - count - 1));
            rule->head.kind = tests_result ? RULE_AFTER_CLONE : RULE_STEPS;
            return true;
        }
        if (opcode >> 3 == 0x58 >> 3) {
            popped[count++] = opcode & 7;
            at++;
        } else if (CODE_HAS(code, (ptrdiff_t)at, "\x85\xc0") || opcode == 0x7c) { /* test, jl */
            at += 2;
        } else if (CODE_HAS(code, (ptrdiff_t)at, "\x0f\x8c")) {
            at += 6;
        } else if (CODE_HAS(code, (ptrdiff_t)at, "\x74\x01\xc3") ||
                   CODE_HAS(code, (ptrdiff_t)at - 4, "\xcd\x80\x85\xc0\x74")) { /* je child */
            tests_result = true;
            at += 2;
        } else if (opcode == 0x8b && CODE_HAS(code, (ptrdiff_t)at + 2, "\x24\xc3")) {
            at += 3;
        } else {
            break;
        }
    }
    return false;
}

bool i386_is_process_start(const struct code_window *code)
{
    ptrdiff_t first = CODE_HAS(code, 0, "\xf3\x0f\x1e\xfb") ? 4 : 0;
    /* mov %esp,%eax, or the clearing of the frame pointer that the ABI asks for */
    return CODE_HAS(code, first, "\x89\xe0") || CODE_HAS(code, first, "\x31\xed");
}

/* The length of `call *operand` from its opcode, given the two bytes after that. */
static size_t indirect_call_length(uint8_t modrm, uint8_t sib)
{
    unsigned mode = modrm >> 6, operand = modrm & 7;
    if (mode == 3)
        return 2;
    size_t length = operand == 4 ? 3 : 2;
    if (mode == 0)
        return (operand == 4 ? sib & 7U : operand) == 5 ? length + 4 : length;
    return length + (mode == 1 ? 1 : 4);
}

bool x86_follows_call(const struct code_window *code, int64_t *distance)
{
    *distance = 0;
    if (CODE_HAS(code, -5, "\xe8")) {
        struct cursor operand = cursor_over(code->at - 4, 4);
        *distance = cursor_signed(&operand, 4);
        return true;
    }
    for (size_t length = 2; length <= MIN(code->before, (size_t)7); length++) {
        const uint8_t *start = code->at - length;
        if (start[0] == 0xff && (start[1] >> 3 & 7) == 2 &&
            indirect_call_length(start[1], length > 2 ? start[2] : 0) == length)
            return true;
    }
    return false;
}
