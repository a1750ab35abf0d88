/* The instruction decoders, with objdump as the oracle; and the fetching of values as BPF. */

#include "../unit.h"
#include "machine.h"
#include "probe/code/instruction.h"
#include "probe/program/emitter.h"

DEFINE_CLEANUP(FILE, pclose)

typedef bool decoder(const uint8_t *, size_t, uint64_t, struct instruction *);

static enum instruction_flow flow_in_text(const char *text, bool is_x86)
{
    char word[32] = "";
    int used = 0;
    while (sscanf(text += used, "%31s%n", word, &used) == 1 &&
           (!strcmp(word, "bnd") || !strcmp(word, "repz")))
        continue;
    if (!strncmp(word, "ret", 3))
        return FLOW_RETURN;
    if (is_x86 ? word[0] == 'j' && strstr(text, " *") : !strcmp(word, "br"))
        return FLOW_INDIRECT_JUMP;
    bool is_jump = is_x86
                       ? word[0] == 'j' || !strncmp(word, "loop", 4)
                       : !strcmp(word, "b") || !strncmp(word, "b.", 2) || !strncmp(word, "cb", 2) ||
                             !strncmp(word, "tbz", 3) || !strncmp(word, "tbn", 3);
    return is_jump ? FLOW_JUMP : FLOW_ONWARD;
}

static void compare_with_objdump(const char *command, decoder *decode)
{
    // NOLINTNEXTLINE(cert-env33-c): the command is ours
    CLEANUP(pclose_scoped) FILE *listing = popen(command, "r");
    size_t count = 0;
    for (char line[512]; fgets(line, sizeof line, listing);) {
        char *next;
        uint64_t address = strtoull(line, &next, 16);
        char *text = *next == ':' ? strchr(next + 2, '\t') : NULL;
        if (!text)
            continue;
        uint8_t bytes[32] = {0};
        size_t size = 0;
        for (next += 2; *next != ' ' && *next != '\t'; next++) {
            const char *start = next;
            uint32_t part = (uint32_t)strtoul(start, &next, 16);
            memcpy(bytes + size, &part, sizeof part);
            size += (size_t)(next - start) / 2;
        }
        /* objdump joins a wait to the instruction after it. */
        size_t wait = size > 1 && bytes[0] == 0x9b && decode == decode_x86_64;
        struct instruction instruction;
        char target[32];
        if (!decode(bytes + wait, sizeof bytes - wait, address, &instruction) ||
            instruction.size != size - wait ||
            instruction.flow != flow_in_text(text, decode == decode_x86_64))
            fail_msg("%s", line);
        snprintf(target, sizeof target, "%lx <", instruction.target);
        if (instruction.flow == FLOW_JUMP && !strstr(text, target))
            fail_msg("%s", line);
        count++;
    }
    assert_true(count > 50000);
}

/* It has hand-written code for SSE, AVX2 and AVX-512. */
static void x86_instructions_are_those_that_objdump_finds(void **state)
{
    (void)state;
    compare_with_objdump("objdump -d -j .text --insn-width=16 /lib/x86_64-linux-gnu/libc.so.6",
                         decode_x86_64);
}

static void arm64_branches_are_those_that_objdump_finds(void **state)
{
    (void)state;
    compare_with_objdump("aarch64-linux-gnu-objdump -d -j .text --stop-address=0x70000 "
                         "/usr/aarch64-linux-gnu/lib/libc.so.6",
                         decode_arm64);
}

static uint64_t read_memory(int helper, const char *routine, const uint64_t *arguments)
{
    assert_true(helper == BPF_FUNC_probe_read_user && !routine);
    if (arguments[2] >= 4096)
        memcpy((void *)arguments[0], (void *)arguments[2], arguments[1]);
    return arguments[2] < 4096;
}

/* Runs a slot's operations, with a bias of 0x1000. Returns the slot's state. */
static uint8_t fetch(struct operations operations, int64_t *result)
{
    struct probe_event event = {.slots = &(struct slot){8}, .slot_count = 1};
    struct payload_layout layout = {.event = &event, .offsets = (uint32_t[]){8}};
    struct probe_site site = {&layout, &(struct site){.fetches = &(struct fetch){operations}}};
    CLEANUP(assembler_deinit) struct assembler code = {0};
    emit_fetch(&(struct point_emitter){&code, &(struct probe_set){0}, HOOK_UPROBE, &site}, 0);
    emit_return(&code, 0);
    assert_null(assembler_finish(&code));
    uint8_t workspace[sizeof(struct workspace) + 16] = {0};
    machine_run(&code, (uint64_t[11]){[WORKSPACE] = (uintptr_t)workspace, [BIAS] = 0x1000},
                read_memory);
    memcpy(result, workspace + IN_WORKSPACE(payload) + 8, sizeof *result);
    return workspace[IN_WORKSPACE(payload)];
}

#define FETCH(result, ...)                                                                         \
    fetch((struct operations){(struct operation[]){__VA_ARGS__},                                   \
                              COUNT_OF(((struct operation[]){__VA_ARGS__}))},                      \
          result)
#define NUMBER(number)                                                                             \
    {                                                                                              \
        OP_CONSTANT, .value = (number)                                                             \
    }

static void arithmetic_is_that_of_c(void **state)
{
    (void)state;
    static const int64_t numbers[] = {1, -1, 7, -7, 2, 65, 1L << 31, -(1L << 30)};
    for (size_t i = 0; i < COUNT_OF(numbers) * COUNT_OF(numbers); i++) {
        int64_t a = numbers[i / COUNT_OF(numbers)], b = numbers[i % COUNT_OF(numbers)], result;
        uint64_t bits = (uint64_t)a;
        const int64_t expected[] = {
            a + b,
            a - b,
            a * b,
            a / b,
            (int64_t)(bits % (uint64_t)b),
            a & b,
            a | b,
            a ^ b,
            (int64_t)(bits << (b & 63)),
            (int64_t)(bits >> (b & 63)),
            a >> (b & 63),
            a == b,
            a != b,
            (a < b),
            a <= b,
            (a > b),
            a >= b,
        };
        for (size_t j = 0; j < COUNT_OF(expected); j++) {
            assert_int_equal(FETCH(&result, NUMBER(a), NUMBER(b), {OP_ADD + j}, {OP_STORE, 8}), 0);
            assert_int_equal(result, expected[j]);
        }
    }
}

static void the_stack_and_memory_are_reached(void **state)
{
    (void)state;
    int64_t result, memory = 0x1122334455667788;
    FETCH(&result, NUMBER(10), NUMBER(3), {OP_PICK, .value = 1}, {OP_SWAP}, {OP_SUBTRACT},
          NUMBER(0), {OP_DROP}, {OP_MULTIPLY}, {OP_NEGATE}, {OP_ABSOLUTE}, {OP_NOT}, {OP_STORE, 8});
    assert_int_equal(result, ~70);
    FETCH(&result, {OP_ADDRESS, .value = (intptr_t)&memory - 0x1000}, {OP_PICK}, {OP_COPY, 2, 6},
          {OP_OFFSET, .value = 1}, {OP_LOAD, 3}, {OP_STORE, 3, 1});
    assert_int_equal(result, 0x7788000055667700);
    FETCH(&result, NUMBER(0x1f0), {OP_SIGN_EXTEND, 8}, {OP_ZERO_EXTEND, 12}, {OP_STORE, 8});
    assert_int_equal(result, 0xff0);
    assert_int_equal(FETCH(&result, NUMBER(0), {OP_NOT_NULL}, {OP_COPY, 8}), VALUE_NULL);
    assert_int_equal(FETCH(&result, NUMBER(8), {OP_NOT_NULL}, {OP_COPY, 8}), VALUE_UNREADABLE);
    assert_int_equal(FETCH(&result, NUMBER(8), NUMBER(0), {OP_DIVIDE}, {OP_DROP}), VALUE_UNKNOWN);
    assert_int_equal(FETCH(&result, {OP_ENTRY_REGISTER}, {OP_STORE, 8}), VALUE_UNKNOWN);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(x86_instructions_are_those_that_objdump_finds),
        cmocka_unit_test(arm64_branches_are_those_that_objdump_finds),
        cmocka_unit_test(arithmetic_is_that_of_c),
        cmocka_unit_test(the_stack_and_memory_are_reached),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
