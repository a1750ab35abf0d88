#include "unit.h"

#include <dwarf.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/io.h"
#include "binary/binary_private.h"
#include "binary/debug_image.h"
#include "binary/demangle.h"
#include "binary/kallsyms.h"
#include "binary/kernel_extents.h"
#include "binary/symbolizer.h"
#include "binary/unwind.h"

static struct binary_set *set;
static struct symbolizer *symbolizer;
static char map_path[64];

static int set_up(void **state)
{
    (void)state;
    snprintf(map_path, sizeof map_path, "/tmp/perf-%d.map", getpid());
    return binary_set_create(&set) || symbolizer_create(set, &symbolizer);
}

static int tear_down(void **state)
{
    (void)state;
    unlink(map_path);
    symbolizer_destroy(symbolizer);
    binary_set_destroy(set);
    return 0;
}

static const char *or_none(const char *name)
{
    return name ? name : "none";
}

static const char *name_of(const struct module *module, uint64_t address)
{
    struct frame_namer namer = symbolizer_namer(symbolizer);
    struct frame named[INLINE_DEPTH_MAX];
    size_t count = namer.name(namer.context, &(struct frame){module, address}, named);
    return or_none(named[count - 1].function);
}

TEST(symbols_become_bare_names)
{
    static const char *const cases[][2] = {
        {"main.cold", "main"},
        {"parse.isra.0.cold", "parse"},
        {"memcpy@@GLIBC_2.14", "memcpy"},
        {"main.part.func1", "main.part.func1"},
        {"_ZNK4shop4CartIlE5totalEPKc.constprop.3", "shop::Cart<long>::total"},
        {"_Z3maxIiET_S0_S0_", "max<int>"},
        {"_ZN4core3fmt5write17h0123456789abcdefE.llvm.8A31", "core::fmt::write"},
        {"_RNvNtCs1234_5crate4shop3add", "crate::shop::add"},
        {"_Znonsense", "_Znonsense"},
    };
    CLEANUP(arena_deinit) struct arena arena = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(demangle(cases[i][0], &arena), cases[i][1]);
}

TEST(a_name_of_exponential_length_stays_mangled)
{
    AUTO_BUFFER struct buffer symbol = {0};
    buffer_append_text(&symbol, "_Z1fI1AIiiE");
    for (const char *digit = "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *digit; digit++)
        buffer_printf(&symbol, "S0_IS%c_S%c_E", *digit, *digit);
    buffer_append_text(&symbol, "Evv");
    CLEANUP(arena_deinit) struct arena arena = {0};
    assert_string_equal(demangle(buffer_text(&symbol), &arena), buffer_text(&symbol));
}

static void parse_kallsyms(struct kallsyms *kallsyms, const char *text)
{
    AUTO_FCLOSE FILE *stream = fmemopen((void *)text, strlen(text), "r");
    kallsyms_parse(kallsyms, stream);
}

TEST(kernel_code_never_takes_a_neighbours_name)
{
    CLEANUP(kallsyms_deinit) struct kallsyms kallsyms = {0};
    parse_kallsyms(&kallsyms, "1000 T _stext\n1100 T __sched_text_start\n1100 t __schedule\n"
                              "1200 T __ia32_sys_sync\n1200 T __x64_sys_sync\n1300 T _etext\n"
                              "1400 t freed_at_boot\n"
                              "5100 t disk_write\t[disk]\n5000 t disk_read\t[disk]\n"
                              "5200 d disk_table\t[disk]\n6010 t net_send\t[net]\n"
                              "7000 t bpf_prog_1_count\t[bpf]\n");
    char modules[] = "disk 1024 0 - Live 0x5000\nnet 256 1 disk, Live 0x6000 (OE)\n";
    kernel_extents_add_modules(&kallsyms.extents, modules);
    ranges_add(&kallsyms.extents, 0x7000, 0x40, EXTENT_IS_PROGRAM);
    ranges_add(&kallsyms.extents, 0x7080, 0x40, EXTENT_IS_PROGRAM);
    ranges_sort(&kallsyms.extents);
    static const struct {
        uint64_t address;
        const char *name;
    } cases[] = {
        {0xfff, "none"},
        {0x1010, "none"},
        {0x1100, "__schedule"},
        {0x12ff, "__x64_sys_sync"},
        {0x1300, "none"},
        {0x1400, "none"},
        {0x50ff, "disk_read"},
        {0x5100, "disk_write"},
        {0x5210, "none"},
        {0x6008, "none"},
        {0x60ff, "net_send"},
        {0x6100, "none"},
        {0x703f, "bpf_prog_1_count"},
        {0x7040, "none"},
        {0x7090, "none"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(or_none(kallsyms_find(&kallsyms, cases[i].address)), cases[i].name);
}

TEST(hidden_kernel_addresses_give_no_names)
{
    CLEANUP(kallsyms_deinit) struct kallsyms kallsyms = {0};
    parse_kallsyms(&kallsyms, "0000 T first\n0000 T _stext\n0000 T schedule\n0000 T _etext\n");
    assert_null(kallsyms_find(&kallsyms, 0));
    assert_null(kallsyms_find(&kallsyms, 0x100));
}

static void write_map(const char *path, const char *mode, const char *text)
{
    AUTO_FCLOSE FILE *file = fopen(path, mode);
    assert_true(file && fputs(text, file) >= 0);
}

TEST(a_perf_map_is_followed_as_it_grows)
{
    const struct module *jit = binary_set_add_jit(set, getpid());
    assert_string_equal(name_of(jit, 0x1000), "none");
    write_map(map_path, "w",
              "1000 100 JS:*first a.js:1\nnonsense\n0x2000 0x10 second\n3000 10 thi");
    assert_string_equal(name_of(jit, 0x10ff), "JS:*first a.js:1");
    assert_string_equal(name_of(jit, 0x1100), "none");
    assert_string_equal(name_of(jit, 0x2000), "second");
    assert_string_equal(name_of(jit, 0x3000), "none");
    write_map(map_path, "a", "rd\n1080 10 later\n");
    assert_string_equal(name_of(jit, 0x3000), "third");
    assert_string_equal(name_of(jit, 0x1080), "later");
    assert_string_equal(name_of(jit, 0x1000), "none");
    write_map(map_path, "w",
              "4000 10 the whole file is written again, and is longer than it was "
              "before, as when Java dumps its map\n5000 10 fresh\n");
    assert_string_equal(name_of(jit, 0x2000), "none");
    assert_string_equal(name_of(jit, 0x5000), "fresh");
}

static const char *name_in_new_map(void)
{
    return name_of(binary_set_add_jit(set, getpid()), 0x1000);
}

TEST(a_perf_map_that_is_not_the_processs_own_is_ignored)
{
    write_map(map_path, "w", "1000 10 name\n");
    assert_string_equal(name_in_new_map(), "name");
    if (!chown(map_path, 12345, 12345))
        assert_string_equal(name_in_new_map(), "none");
    unlink(map_path);

    write_map(map_path, "w", "1000 10 name\n");
    assert_int_equal(utimensat(AT_FDCWD, map_path, (struct timespec[]){{1}, {1}}, 0), 0);
    assert_string_equal(name_in_new_map(), "none");
    unlink(map_path);

    char other[80];
    snprintf(other, sizeof other, "%s.other", map_path);
    write_map(other, "w", "1000 10 name\n");
    int (*const make_link[])(const char *, const char *) = {symlink, link};
    for (size_t i = 0; i < COUNT_OF(make_link); i++) {
        assert_int_equal(make_link[i](other, map_path), 0);
        assert_string_equal(name_in_new_map(), "none");
        unlink(map_path);
    }
    unlink(other);

    assert_int_equal(mkfifo(map_path, 0600), 0);
    assert_string_equal(name_in_new_map(), "none");
}

static struct binary *open_path(struct binary_set *in, const char *path, const char *shown)
{
    AUTO_CLOSE int fd = open(path, O_PATH);
    return binary_set_open(in, fd, shown, 0);
}

TEST(one_file_is_one_binary)
{
    struct binary *self = open_path(set, "/proc/self/exe", "self");
    assert_true(self->is_elf);
    assert_ptr_equal(open_path(set, "/proc/self/exe", "self"), self);
    assert_ptr_not_equal(open_path(set, "/bin/sh", "self"), self);
    assert_true(binary_set_vdso(set)->is_elf);
    assert_int_equal(mkfifo(map_path, 0600), 0);
    const char *const others[] = {map_path, "/dev/zero", "/proc/self/status", "/", "/absent"};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_false(open_path(set, others[i], others[i])->is_elf);
}

TEST(an_evicted_file_is_opened_again_only_if_it_is_the_same)
{
    struct rlimit usual, low;
    getrlimit(RLIMIT_NOFILE, &usual);
    low = (struct rlimit){32, usual.rlim_max};
    setrlimit(RLIMIT_NOFILE, &low);
    CLEANUP(binary_set_destroy_scoped) struct binary_set *small = NULL;
    assert_ok(binary_set_create(&small));
    struct binary *same = open_path(small, "/bin/sh", "/bin/sh");
    struct binary *replaced = open_path(small, "/bin/sh", "/bin/ls");
    for (int i = 0; i < 100; i++) {
        char shown[32];
        snprintf(shown, sizeof shown, "/usr/bin/%d", i);
        assert_true(open_path(small, "/bin/sh", shown)->is_elf);
    }
    setrlimit(RLIMIT_NOFILE, &usual);
    struct elf_file elf;
    assert_false(binary_open_elf(CONTAINER_OF(replaced, struct binary_record, binary), &elf));
    assert_true(binary_open_elf(CONTAINER_OF(same, struct binary_record, binary), &elf));
    elf_file_deinit(&elf);
}

TEST(an_entry_is_loaded_with_the_first_of_its_unit)
{
    CLEANUP(elf_file_deinit) struct elf_file elf = {0};
    assert_true(elf_file_init(&elf, file_open_path(-1, "/proc/self/exe")));
    CLEANUP(debug_image_close_scoped) struct debug_image *image = debug_image_open(&elf, 1 << 30);
    if (!image) {
        print_message("this test was built without debug information\n");
        skip();
    }
    uint64_t end = 0;
    Dwarf_Die root, last;
    assert_true(debug_image_next_unit(image, &end, &root));
    assert_true(debug_image_load_entry(image, &root, end));
    assert_int_equal(dwarf_child(&root, &last), 0);
    for (Dwarf_Die next = last; dwarf_siblingof(&next, &next) == 0;)
        last = next;
    debug_image_trim(image, 0);
    assert_true(debug_image_load_entry(image, &last, 0));
    assert_int_equal(dwarf_tag(dwarf_diecu(&last, &root, NULL, NULL)), DW_TAG_compile_unit);
}

enum {
    JIT_START = 0x10000,
    JIT_END = 0x20000,
    STACK = 0x70000
};

static bool find_jit(void *context, uint64_t address, struct code_range *range)
{
    (void)context;
    *range = (struct code_range){JIT_START, JIT_END};
    return address >= JIT_START && address < JIT_END;
}

static void assert_walk(const uint64_t *words, size_t word_count, size_t capacity,
                        size_t wanted_count, enum stack_end wanted_end)
{
    CLEANUP(unwinder_destroy_scoped) struct unwinder *unwinder = NULL;
    assert_ok(unwinder_create(&unwinder));
    struct stack_piece piece = {STACK, word_count * sizeof *words, words};
    struct unwind_request request = {
        {JIT_START, {[UNWIND_SP] = STACK, [UNWIND_FP] = STACK}, 1U << UNWIND_SP | 1U << UNWIND_FP},
        &piece,
        1,
        find_jit};
    struct frame frames[8];
    enum stack_end end;
    assert_int_equal(unwind(unwinder, &request, frames, capacity, &end), wanted_count);
    assert_int_equal(end, wanted_end);
    for (size_t i = 1; i < wanted_count; i++)
        assert_int_equal(frames[i].address, words[2 * i - 1]);
}

TEST(a_chain_of_frame_pointers_never_proves_the_root)
{
    const uint64_t ends[] = {STACK + 16, JIT_START + 5, 0, JIT_START + 9};
    assert_walk(ends, 4, 8, 3, STACK_NO_RULE);
    assert_walk(ends, 2, 8, 2, STACK_NO_MEMORY);
    assert_walk(ends, 4, 2, 2, STACK_TOO_DEEP);
    const uint64_t loops[] = {STACK, JIT_START + 5};
    assert_walk(loops, 2, 8, 2, STACK_NO_RULE);
    const uint64_t leaves_the_code[] = {STACK + 16, 42};
    assert_walk(leaves_the_code, 2, 8, 1, STACK_NO_RULE);
}

#define WITH_SET(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(symbols_become_bare_names),
        cmocka_unit_test(a_name_of_exponential_length_stays_mangled),
        cmocka_unit_test(kernel_code_never_takes_a_neighbours_name),
        cmocka_unit_test(hidden_kernel_addresses_give_no_names),
        WITH_SET(a_perf_map_is_followed_as_it_grows),
        WITH_SET(a_perf_map_that_is_not_the_processs_own_is_ignored),
        WITH_SET(one_file_is_one_binary),
        cmocka_unit_test(an_evicted_file_is_opened_again_only_if_it_is_the_same),
        cmocka_unit_test(an_entry_is_loaded_with_the_first_of_its_unit),
        cmocka_unit_test(a_chain_of_frame_pointers_never_proves_the_root),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
