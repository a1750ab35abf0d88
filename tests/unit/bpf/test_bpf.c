/* The assembler; and filters as BPF, with user space's filter_matches as the oracle. */
#include <math.h>

#include "../unit.h"
#include "kernel/bpf/filter.h"
#include "kernel/bpf/linker.h"
#include "machine.h"

#define PICK(array) ((array)[random_next(&seed) % COUNT_OF(array)])
#define TEXT_SIZE 24

static uint64_t seed = 1;

static void the_assembler_drops_what_is_never_run(void **state)
{
    (void)state;
    CLEANUP(assembler_deinit) struct assembler code = {0};
    jump_label again = label_create(&code), end = label_create(&code);
    emit_note(&code, "count down from %d", 3);
    emit_set(&code, R1, 1ULL << 40);
    label_place(&code, again);
    emit_compute(&code, BPF_RSH, R1, 20);
    emit_jump_if(&code, BPF_JNE, R1, 0, again);
    emit_jump(&code, end);
    emit_call(&code, "never");
    label_place(&code, end);
    emit_store(&code, 4, FRAME, -8, R1);
    emit_helper(&code, BPF_FUNC_ktime_get_ns);
    emit_call(&code, "later");
    emit_return(&code, 7);
    assert_null(assembler_finish(&code));
    AUTO_BUFFER struct buffer text = {0};
    disassemble(&code, "", &text);
    assert_string_equal(buffer_text(&text), "; count down from 3\n"
                                            "    0: r1 = 0x10000000000\n"
                                            "    2: r1 >>= 20\n"
                                            "    3: if r1 != 0 goto 2\n"
                                            "    4: *(u32 *)(r10 - 8) = r1\n"
                                            "    5: call bpf_ktime_get_ns\n"
                                            "    6: call later\n"
                                            "    7: r0 = 7\n"
                                            "    8: exit\n");
}

static void a_program_that_is_too_large_is_refused_without_being_stored(void **state)
{
    (void)state;
    CLEANUP(assembler_deinit) struct assembler code = {0};
    for (int i = 0; i < 100000; i++)
        emit_jump(&code, label_create(&code));
    assert_true(code.instructions.count <= ASSEMBLER_SIZE_MAX);
    AUTO_ERROR struct error *error = assembler_finish(&code);
    assert_string_equal(error->message, "it takes 100000 BPF instructions, and the limit is 16384");
}

static void the_linker_takes_only_what_is_called(void **state)
{
    (void)state;
    struct bpf_insn end = {BPF_JMP | BPF_EXIT};
    struct bpf_insn instructions[] = {
        end, end, end, {BPF_JMP | BPF_CALL, 0, BPF_PSEUDO_CALL, 0, -3}, end};
    struct linked_function functions[] = {{"main", 0}, {"inner", 1}, {"unused", 2}, {"outer", 3}};
    struct linked_code library = {{instructions, 5}, {functions, 4}};
    CLEANUP(assembler_deinit) struct assembler code = {0};
    emit_call(&code, "outer");
    emit_return(&code, 0);
    assert_null(assembler_finish(&code));
    CLEANUP(linked_code_deinit) struct linked_code program = {0};
    assert_null(link_program(&code, &library, &program));
    assert_int_equal(program.instructions.count, 6);
    assert_int_equal(program.instructions.items[0].imm, 2);
    assert_int_equal(program.instructions.items[3].imm, 1);
    assert_string_equal(program.functions.items[2].name, "inner");
}

static const struct label colours[] = {{"red", (uint64_t)-1}, {"green", 1}, {"grey", 2}};
static const struct label modes[] = {{"READ", 0, 3}, {"WRITE", 1, 3}, {"BIG", 1ULL << 63}};
static const struct field element = {"element", KIND_SIGNED};
static const struct field point_members[] = {{"x", KIND_SIGNED}};
static const struct field fields[] = {
    {"s8", KIND_SIGNED},
    {"s32", KIND_SIGNED},
    {"s64", KIND_SIGNED},
    {"u16", KIND_UNSIGNED},
    {"u64", KIND_UNSIGNED},
    {"bits", KIND_SIGNED},
    {"colour", KIND_ENUM, LABELS(colours)},
    {"mode", KIND_FLAGS, LABELS(modes)},
    {"single", KIND_FLOAT, DISPLAY_SINGLE},
    {"real", KIND_FLOAT},
    {"text", KIND_STRING},
    {"brief", KIND_STRING},
    {"raw", KIND_BYTES},
    {"point", KIND_STRUCT, MEMBERS(point_members)},
    {"list", KIND_SEQUENCE, ELEMENT(element)},
};
enum {
    COUNT = COUNT_OF(fields),
    STATES = COUNT * 32,
};
static const struct event_type type = {"test:event", FIELDS(fields)};
static const struct task task = {41, 43, "ab"};

struct sample {
    uint8_t memory[STATES + COUNT];
    struct value values[COUNT], items[2][3];
};

static void place_fields(struct field_place places[COUNT])
{
    static const uint8_t sizes[COUNT] = {1, 4, 8, 2, 8, 2, 4, 8, 4, 8, TEXT_SIZE, 3, 2, 0, 2};
    static const struct field_place member = {true, .size = 2};
    for (int i = 0; i < COUNT; i++)
        places[i] = (struct field_place){
            true, R6, i * 32, sizes[i], 3, .has_state = true, .state_offset = STATES + i, &member};
    places[5].bit_offset = 3;
    places[5].bit_width = 5;
}

static struct value random_number(const struct field *field, const struct field_place *place,
                                  uint8_t *at)
{
    static const int64_t integers[] = {
        0, 1, 2, -1, -2, 5, 127, 128, INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN, 1L << 32};
    static const double reals[] = {0, -0.0, 0.1, -0.1, 1, 2.5, -2, 1e30, NAN, INFINITY, -INFINITY};
    if (field->kind == KIND_FLOAT) {
        double real = PICK(reals);
        float single = (float)real;
        memcpy(at, place->size == 4 ? (void *)&single : &real, place->size);
        return value_float(place->size == 4 ? single : real);
    }
    uint64_t number = (uint64_t)PICK(integers);
    uint64_t stored = place->bit_width ? number << place->bit_offset | 5 : number;
    memcpy(at, &stored, place->size);
    unsigned spare = 64 - (place->bit_width ? place->bit_width : place->size * 8);
    return field->kind == KIND_SIGNED || field->kind == KIND_ENUM
               ? value_signed((int64_t)(number << spare) >> spare)
               : value_unsigned(number << spare >> spare);
}

static void fill(struct sample *sample, const struct field_place *places)
{
    static const uint8_t states[] = {0, 0, 0, 0, 0, 0, VALUE_NULL, VALUE_UNREADABLE, VALUE_ABSENT};
    for (int i = 0; i < COUNT; i++) {
        uint8_t *at = sample->memory + places[i].offset;
        struct value *value = &sample->values[i];
        uint8_t state = PICK(states);
        if (fields[i].kind == KIND_STRING || fields[i].kind == KIND_BYTES) {
            for (uint32_t j = 0; j < places[i].size; j++)
                at[j] = (uint8_t)PICK("aab\xff");
            *value =
                value_bytes(at, fields[i].kind == KIND_BYTES ? places[i].size
                                                             : strnlen((char *)at, places[i].size));
            state = state ? state : random_next(&seed) % 4 == 0;
        } else if (fields[i].members) {
            struct value *items = sample->items[fields[i].kind == KIND_STRUCT];
            for (size_t j = 0; j < 3; j++)
                items[j] = random_number(&element, places[i].members, at + 2 * j);
            *value = value_items(items, 3);
        } else {
            *value = random_number(&fields[i], &places[i], at);
        }
        value->state = sample->memory[STATES + i] = state;
    }
}

static void add_operand(struct buffer *text, int depth)
{
    static const char *const others[] = {"point.x", "list[1]", "list[7]", "pid", "tid",
                                         "cpu",     "comm",    "event",   "ts",  "nothing"};
    static const char *const constants[] = {
        "0",    "1",     "-1",   "2",    "127",  "43",    "0x80000000", "0xffffffffffffffff",
        "0.1",  "-0.1",  "2.5",  "1e30", "NULL", "true",  "green",      "0x8000000000000000",
        "READ", "WRITE", "BIG",  "red",  "''",   "'a'",   "'ab'",       "-0x8000000000000000",
        "'a*'", "'*b'",  "'g*'", "'?'",  "'*'",  "'aab'", "'a\\0'",     "'[!a]*[a-b]?*'",
    };
    uint64_t choice = random_next(&seed) % (depth ? 13 : 10);
    if (choice < 10) {
        buffer_append_text(text, choice < 5   ? PICK(fields).name
                                 : choice < 9 ? PICK(constants)
                                              : PICK(others));
        return;
    }
    buffer_append_text(text, choice == 10 ? "-(" : "(");
    add_operand(text, depth - 1);
    if (choice > 10) {
        buffer_append_text(text, choice == 11 ? " & " : " | ");
        add_operand(text, depth - 1);
    }
    buffer_append_text(text, ")");
}

static void add_condition(struct buffer *text, int depth)
{
    static const char *const tests[] = {"==", "==", "!=", "<", "<=", ">", ">=", "~", "~", "!~"};
    uint64_t choice = random_next(&seed) % (depth ? 10 : 7);
    if (choice < 7) {
        add_operand(text, 2);
        if (choice) {
            buffer_printf(text, " %s ", PICK(tests));
            add_operand(text, 1);
        }
        return;
    }
    buffer_append_text(text, choice == 7 ? "!(" : "(");
    add_condition(text, depth - 1);
    if (choice > 7) {
        buffer_append_text(text, choice == 8 ? " && " : " || ");
        add_condition(text, depth - 1);
    }
    buffer_append_text(text, ")");
}

static uint64_t serve(int helper, const char *routine, const uint64_t *arguments)
{
    if (routine)
        return (uint64_t)(strcmp(routine, ROUTINE_PID) ? task.tid : task.pid);
    if (helper == BPF_FUNC_get_current_comm && arguments[0])
        memcpy((void *)arguments[0], task.comm, COMM_SIZE);
    return 1;
}

static bool compile(struct assembler *code, const struct filter *filter,
                    const struct field_place *places)
{
    jump_label rejected = label_create(code);
    bool is_exact = emit_filter(code, filter, &type, places, rejected);
    emit_return(code, 1);
    label_place(code, rejected);
    emit_return(code, 0);
    return is_exact;
}

/* Returns whether the kernel decides it alone. */
static bool check_filter(const char *text, int samples)
{
    CLEANUP(filter_destroy_scoped) struct filter *filter = NULL;
    assert_null(filter_create(text, &filter));
    struct field_place places[COUNT];
    place_fields(places);
    struct assembler sizing = {.is_sizing = true};
    CLEANUP(assembler_deinit) struct assembler code = {0};
    compile(&sizing, filter, places);
    bool is_exact = compile(&code, filter, places);
    assert_int_equal(sizing.size, code.size);
    assert_null(assembler_finish(&code));
    while (samples--) {
        struct sample sample;
        fill(&sample, places);
        bool holds =
            filter_matches(filter, &(struct event){5, &type, sample.values, &task, .cpu = 1});
        bool passes = machine_run(&code, (uint64_t[11]){[R6] = (uintptr_t)sample.memory}, serve);
        if (passes != holds && (is_exact || holds))
            fail_msg("%s: %d in BPF, and %d in user space", text, passes, holds);
    }
    return is_exact;
}

static void the_usual_filters_are_decided_in_the_kernel(void **state)
{
    (void)state;
    static const char *const filters[] = {
        "s32 > 1 && u64 >= 0x8000000000000000",
        "s64 < 2.5 || !bits",
        "-1 < u16",
        "mode & READ",
        "mode & (WRITE | BIG)",
        "(u64 & 6) == 2",
        "colour == red",
        "colour ~ 'gr*'",
        "single == 0.1",
        "real <= -0.1",
        "real != 1",
        "text == 'aab'",
        "text > 'a'",
        "text ~ '*a?b*'",
        "brief !~ '[ab]*'",
        "raw == 'a\\0'",
        "text == NULL",
        "point.x == 5",
        "list == 127",
        "!(list[*] < 0)",
        "comm == 'ab' && pid == 41 && tid != 41 && cpu",
    };
    for (size_t i = 0; i < COUNT_OF(filters); i++)
        if (!check_filter(filters[i], 1000))
            fail_msg("%s is left to user space", filters[i]);
    assert_false(check_filter("ts > 3 && s8 == 1", 100));
}

static void random_filters_mean_the_same_as_in_user_space(void **state)
{
    (void)state;
    for (int round = 0; round < 12000; round++) {
        AUTO_BUFFER struct buffer text = {0};
        add_condition(&text, round % 3);
        check_filter(buffer_text(&text), 30);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_assembler_drops_what_is_never_run),
        cmocka_unit_test(a_program_that_is_too_large_is_refused_without_being_stored),
        cmocka_unit_test(the_linker_takes_only_what_is_called),
        cmocka_unit_test(the_usual_filters_are_decided_in_the_kernel),
        cmocka_unit_test(random_filters_mean_the_same_as_in_user_space),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
