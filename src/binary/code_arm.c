/* Well-known places in the 32-bit Arm code of C libraries. */
#include "binary/code_32.h"

#include "base/macros.h"

enum {
    REGISTERS_IN_CONTEXT = 32,
    SIGNAL_INFO_SIZE = 128,
};

/* Whether the code is within this system call, or `*past` bytes after it but no more than `most`.
 */
static bool is_at_call(const struct code_window *code, char number, int most, int *past)
{
    const struct {
        char bytes[8];
        int size;
    } forms[] = {
        {{number, 0x70, '\xa0', '\xe3', 0, 0, 0, '\xef'}, 8}, /* mov r7, #number; svc 0 */
        {{0x4f, '\xf0', number, 0x07, 0, '\xdf'}, 6},
        {{number, 0x27, 0, '\xdf'}, 4},
    };
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        for (*past = -forms[i].size; *past <= most; *past += 2)
            if (code_has(code, -forms[i].size - *past, forms[i].bytes, (size_t)forms[i].size))
                return true;
    return false;
}

/* The CFA is where the kernel saved r0. The status register follows the other fifteen. */
static bool signal_rule(const struct code_window *code, bool is_return, struct rule_draft *rule)
{
    int past, most = is_return ? -2 : 0;
    bool has_info = is_at_call(code, '\xad', most, &past);
    if (!has_info && !is_at_call(code, '\x77', most, &past))
        return false;
    rule_start(rule, ARM_PC, REGISTERS_IN_CONTEXT + (has_info ? SIGNAL_INFO_SIZE : 0));
    rule->head.cfa.source = ARM_SP;
    rule->head.is_signal_frame = true;
    for (unsigned number = 0; number <= ARM_PC; number++)
        rule_add_saved(rule, number, 4 * (int32_t)number);
    return true;
}

/* In glibc's clone, a new thread runs: ldr r0, [sp, #4]; ldr ip, [sp], #8; blx ip */
static bool is_thread_start(const struct code_window *code)
{
    for (int into = 0; into <= 20; into += 2)
        if (CODE_HAS(code, -into, "\x04\x00\x9d\xe5\x08\xc0\x9d\xe4\x3c\xff\x2f\xe1") ||
            (into <= 14 && CODE_HAS(code, -into, "\x01\x98\x5d\xf8\x08\xcb\xe0\x47")))
            return true;
    return false;
}

bool arm_special_rule(const struct code_window *code, bool is_return, struct rule_draft *rule)
{
    if (!is_thread_start(code))
        return signal_rule(code, is_return, rule);
    rule->head = (struct rule_head){RULE_ROOT};
    return true;
}

bool arm_is_after_clone(const struct code_window *code)
{
    int past;
    return is_at_call(code, '\x78', 4, &past) && past >= 0;
}

bool arm_follows_call(const struct code_window *code, bool is_thumb)
{
    uint32_t bits;
    if (code->before < sizeof bits)
        return false;
    memcpy(&bits, code->at - sizeof bits, sizeof bits);
    if (is_thumb)
        return (bits & 0xc000f800) == 0xc000f000 || (bits & 0xff870000) == 0x47800000;
    return (bits & 0x0f000000) == 0x0b000000 || bits >> 24 == 0xfa ||
           (bits & 0x0ffffff0) == 0x012fff30 ||
           CODE_HAS(code, -8, "\x0f\xe0\xa0\xe1"); /* mov lr, pc */
}
