#include "binary/kernel_extents.h"

#include <linux/bpf.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "binary/hash.h"

enum {
    PROGRAM_FUNCTIONS_MAX = 256
};

/* "name size users dependents state address" */
void kernel_extents_add_modules(struct ranges *extents, char *text)
{
    for (char *line; (line = strsep(&text, "\n"));) {
        const char *size = strchr(line, ' '), *address = strstr(line, " 0x");
        uint64_t start = address ? strtoull(address, NULL, 16) : 0;
        if (start)
            ranges_add(extents, start, strtoull(size, NULL, 10),
                       hash_bytes(line, (size_t)(size - line), 0) << 1);
    }
}

static int call_bpf(enum bpf_cmd command, union bpf_attr *attributes)
{
    return (int)syscall(SYS_bpf, command, attributes, sizeof *attributes);
}

static void add_program(struct ranges *extents, uint32_t id)
{
    union bpf_attr request;
    memset(&request, 0, sizeof request);
    request.prog_id = id;
    AUTO_CLOSE int fd = call_bpf(BPF_PROG_GET_FD_BY_ID, &request);
    uint64_t starts[PROGRAM_FUNCTIONS_MAX] = {0};
    uint32_t sizes[PROGRAM_FUNCTIONS_MAX] = {0};
    struct bpf_prog_info info = {
        .nr_jited_ksyms = PROGRAM_FUNCTIONS_MAX,
        .nr_jited_func_lens = PROGRAM_FUNCTIONS_MAX,
        .jited_ksyms = (uintptr_t)starts,
        .jited_func_lens = (uintptr_t)sizes,
    };
    request.info.bpf_fd = (uint32_t)fd;
    request.info.info_len = sizeof info;
    request.info.info = (uintptr_t)&info;
    if (fd < 0 || call_bpf(BPF_OBJ_GET_INFO_BY_FD, &request))
        return;
    for (size_t i = 0; i < PROGRAM_FUNCTIONS_MAX && starts[i]; i++)
        ranges_add(extents, starts[i], sizes[i], (uint64_t)id << 1 | EXTENT_IS_PROGRAM);
}

void kernel_extents_read(struct ranges *extents)
{
    extents->count = 0;
    AUTO_BUFFER struct buffer modules = {0};
    if (!read_file(&modules, "/proc/modules") && *buffer_text(&modules))
        kernel_extents_add_modules(extents, (char *)modules.data);
    union bpf_attr request;
    memset(&request, 0, sizeof request);
    for (; !call_bpf(BPF_PROG_GET_NEXT_ID, &request); request.start_id = request.next_id)
        add_program(extents, request.next_id);
    ranges_sort(extents);
}
