/*
 * namer FILE [DEBUG_DIRECTORY]: prints the file's facts, and then for each hexadecimal address on
 * standard input its frames, as "function TAB file TAB line", and an empty line. Each address is
 * unwound from too, over a stack of noise, for the tests of damaged files.
 */
#include <fcntl.h>
#include <inttypes.h>

#include "binary/debug_names.h"
#include "binary/symbolizer.h"
#include "binary/unwind.h"

static bool find_code(void *binary, uint64_t address, struct code_range *range)
{
    (void)address;
    *range = (struct code_range){0, UINT64_MAX, 0, binary};
    return true;
}

static void unwind_noise(struct unwinder *unwinder, struct binary *binary, uint64_t address)
{
    uint64_t words[64];
    for (size_t i = 0; i < COUNT_OF(words); i++)
        words[i] = i % 3 ? address + i : 0x7000 + 8 * (i + 4);
    struct stack_piece piece = {0x7000, sizeof words, words};
    struct unwind_request request = {
        {address, .valid = UNWIND_ALL_REGISTERS}, &piece, 1, find_code, binary};
    for (size_t i = 0; i < UNWIND_REGISTER_COUNT; i++)
        request.registers.values[i] = piece.address;
    struct frame frames[8];
    enum stack_end end;
    unwind(unwinder, &request, frames, COUNT_OF(frames), &end);
}

static void print_facts(const struct binary *binary)
{
    const struct module *module = &binary->module;
    printf("%" PRIu64 " %" PRIu64 " %d ", binary->first_address, binary->memsz, binary->is_pic);
    for (size_t i = 0; i < module->build_id_size; i++)
        printf("%02x", module->build_id[i]);
    printf(" %" PRIu32 " %s\n", module->debug_link_crc,
           module->debug_link ? module->debug_link : "");
}

int main(int argc, char **argv)
{
    CLEANUP(binary_set_destroy_scoped) struct binary_set *set = NULL;
    CLEANUP(unwinder_destroy_scoped) struct unwinder *unwinder = NULL;
    CLEANUP(symbolizer_destroy_scoped) struct symbolizer *symbolizer = NULL;
    CLEANUP(debug_names_destroy_scoped) struct debug_names *offline = NULL;
    if (argc < 2 || binary_set_create(&set) || unwinder_create(&unwinder) ||
        symbolizer_create(set, &symbolizer) ||
        debug_names_create((const char *const *)argv + 2, (size_t)argc - 2, &offline))
        return 1;
    struct frame_namer namer = argc > 2 ? debug_names_namer(offline) : symbolizer_namer(symbolizer);
    AUTO_CLOSE int fd = open(argv[1], O_PATH);
    struct binary *binary = binary_set_open(set, fd, argv[1], 0);
    print_facts(binary);
    fflush(stdout);
    for (uint64_t address; scanf("%" SCNx64, &address) == 1;) {
        unwind_noise(unwinder, binary, address);
        struct frame named[INLINE_DEPTH_MAX];
        size_t count = namer.name(namer.context, &(struct frame){&binary->module, address}, named);
        for (size_t i = 0; i < count; i++)
            printf("%s\t%s\t%" PRIu32 "\n", named[i].function ? named[i].function : "",
                   named[i].file ? named[i].file : "", named[i].line);
        printf("\n");
    }
    return 0;
}
