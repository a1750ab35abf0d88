#include "../unit.h"
#include "base/macros.h"
#include "kernel/bpf/pruner.h"

enum {
    CONSTANTS = 7,
    VARIABLES = 8
};

#define ADDRESS(to, map, offset)                                                                   \
    {BPF_LD | BPF_IMM | BPF_DW, to, BPF_PSEUDO_MAP_VALUE, .imm = (map)},                           \
    {                                                                                              \
        .imm = (offset)                                                                            \
    }
#define LOAD(size, to, from, offset)                                                               \
    {                                                                                              \
        BPF_LDX | BPF_MEM | (size), to, from, offset                                               \
    }
#define IF(class, test, left, right, distance)                                                     \
    {                                                                                              \
        (class) | (test) | BPF_K, left, 0, distance, right                                         \
    }
#define GO(distance)                                                                               \
    {                                                                                              \
        BPF_JMP | BPF_JA, .off = (distance)                                                        \
    }
#define SET(to, value)                                                                             \
    {                                                                                              \
        BPF_ALU64 | BPF_MOV | BPF_K, to, .imm = (value)                                            \
    }
#define CALL(distance)                                                                             \
    {                                                                                              \
        BPF_JMP | BPF_CALL, .src_reg = BPF_PSEUDO_CALL, .imm = (distance)                          \
    }
#define HELPER                                                                                     \
    {                                                                                              \
        BPF_JMP | BPF_CALL, .imm = 5                                                               \
    }
#define CALLBACK(distance)                                                                         \
    {BPF_LD | BPF_IMM | BPF_DW, 2, BPF_PSEUDO_FUNC, .imm = (distance)},                            \
    {                                                                                              \
        0                                                                                          \
    }
#define EXIT                                                                                       \
    {                                                                                              \
        BPF_JMP | BPF_EXIT                                                                         \
    }

static const uint8_t bytes[16] = {[1] = 1, [12] = 1};

static void check(const struct bpf_insn *given, size_t count, const struct bpf_insn *wanted,
                  size_t wanted_count)
{
    struct bpf_insn code[32];
    uint32_t places[32];
    memcpy(code, given, count * sizeof *code);
    struct constant_map map = {CONSTANTS, bytes, sizeof bytes};
    assert_int_equal(prune_program(code, count, &map, 1, places), wanted_count);
    assert_memory_equal(code, wanted, wanted_count * sizeof *code);
}

#define CHECK(given, wanted) check(given, COUNT_OF(given), wanted, COUNT_OF(wanted))

TEST(code_that_is_off_goes_with_its_functions)
{
    struct bpf_insn given[] = {ADDRESS(1, CONSTANTS, 0),
                               LOAD(BPF_B, 1, 1, 0),
                               IF(BPF_JMP32, BPF_JEQ, 1, 0, 1),
                               CALL(4),
                               CALL(5),
                               CALLBACK(6),
                               EXIT,
                               SET(0, 1),
                               EXIT,
                               SET(0, 2),
                               EXIT,
                               SET(0, 3),
                               EXIT};
    struct bpf_insn wanted[] = {ADDRESS(1, CONSTANTS, 0),
                                LOAD(BPF_B, 1, 1, 0),
                                GO(0),
                                CALL(3),
                                CALLBACK(4),
                                EXIT,
                                SET(0, 2),
                                EXIT,
                                SET(0, 3),
                                EXIT};
    CHECK(given, wanted);
}

TEST(code_that_is_on_stays_and_its_alternative_goes)
{
    struct bpf_insn given[] = {ADDRESS(1, CONSTANTS, 1),
                               LOAD(BPF_B, 1, 1, 0),
                               IF(BPF_JMP, BPF_JEQ, 1, 0, 1),
                               EXIT,
                               SET(0, 1),
                               EXIT};
    struct bpf_insn wanted[] = {ADDRESS(1, CONSTANTS, 1), LOAD(BPF_B, 1, 1, 0), GO(0), EXIT};
    CHECK(given, wanted);
}

TEST(a_narrow_test_sees_half_of_a_word)
{
    struct bpf_insn given[] = {ADDRESS(1, CONSTANTS, 4),
                               LOAD(BPF_DW, 1, 1, 4),
                               IF(BPF_JMP32, BPF_JNE, 1, 0, 2),
                               IF(BPF_JMP, BPF_JNE, 1, 0, 3),
                               EXIT,
                               SET(0, 1),
                               EXIT,
                               SET(0, 2),
                               EXIT};
    struct bpf_insn wanted[] = {
        ADDRESS(1, CONSTANTS, 4), LOAD(BPF_DW, 1, 1, 4), GO(0), GO(0), SET(0, 2), EXIT};
    CHECK(given, wanted);
}

TEST(code_that_only_a_jump_backwards_reaches_stays)
{
    struct bpf_insn given[] = {GO(3), SET(0, 1), EXIT, SET(0, 2), GO(-4)};
    struct bpf_insn wanted[] = {GO(2), SET(0, 1), EXIT, GO(-3)};
    CHECK(given, wanted);
}

#define TEST_OF_1 IF(BPF_JMP, BPF_JEQ, 1, 0, 1), SET(0, 1), EXIT

TEST(what_may_vary_is_not_decided)
{
    struct bpf_insn variable[] = {ADDRESS(1, VARIABLES, 0), LOAD(BPF_B, 1, 1, 0), TEST_OF_1};
    struct bpf_insn outside[] = {ADDRESS(1, CONSTANTS, 12), LOAD(BPF_DW, 1, 1, 0), TEST_OF_1};
    struct bpf_insn joined[] = {IF(BPF_JMP, BPF_JGT, 2, 0, 1), SET(1, 0), TEST_OF_1};
    struct bpf_insn called[] = {SET(1, 0), HELPER, TEST_OF_1};
    struct bpf_insn added[] = {SET(1, 0), {BPF_ALU64 | BPF_ADD | BPF_X, 1, 2}, TEST_OF_1};
    struct bpf_insn exchanged[] = {
        SET(1, 0), {BPF_STX | BPF_ATOMIC | BPF_DW, 2, 1, 0, BPF_XCHG}, TEST_OF_1};
    CHECK(variable, variable);
    CHECK(outside, outside);
    CHECK(joined, joined);
    CHECK(called, called);
    CHECK(added, added);
    CHECK(exchanged, exchanged);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(code_that_is_off_goes_with_its_functions),
        cmocka_unit_test(code_that_is_on_stays_and_its_alternative_goes),
        cmocka_unit_test(a_narrow_test_sees_half_of_a_word),
        cmocka_unit_test(code_that_only_a_jump_backwards_reaches_stays),
        cmocka_unit_test(what_may_vary_is_not_decided),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
