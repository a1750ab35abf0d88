/*
 * libbpf reads and parses all 6 MB of the kernel's types anew for each object that attaches by BTF
 * or calls a function of the kernel, and a recording has ten. It offers no way to share them. So
 * scripts/compile-bpf puts "weft/" before the sections tp_btf/, raw_tp/ and iter/, and libbpf then
 * leaves those programs to the handler here. That is called with the relocated code, just before
 * it is loaded. It fills in the ids from the session's one index, and drops the code that is
 * switched off.
 */
#include "record/sections.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <pthread.h>

#include "base/buffer.h"
#include "kernel/bpf/pruner.h"
#include "kernel/ring_wire.h"

#define PREFIX "weft/"

static const struct hook_kind {
    const char *section;
    enum bpf_prog_type program_type;
    enum bpf_attach_type attach_type;
    /* How the kernel's types name such a hook. */
    unsigned kind;
    const char *prefix;
} hook_kinds[] = {
    {PREFIX "tp_btf/", BPF_PROG_TYPE_TRACING, BPF_TRACE_RAW_TP, BTF_KIND_TYPEDEF, "btf_trace_"},
    {PREFIX "iter/", BPF_PROG_TYPE_TRACING, BPF_TRACE_ITER, BTF_KIND_FUNC, "bpf_iter_"},
    {PREFIX "raw_tp/", BPF_PROG_TYPE_RAW_TRACEPOINT},
};

/* libbpf's hook has no argument for the object being loaded. */
static __thread struct {
    const struct bpf_object *object;
    const struct type_index *types;
} loading;

static const struct hook_kind *find_hook(const struct bpf_program *program, const char **name)
{
    const char *section = bpf_program__section_name(program);
    for (size_t i = 0; i < COUNT_OF(hook_kinds); i++) {
        size_t length = strlen(hook_kinds[i].section);
        *name = section + MIN(length, strlen(section));
        if (strncmp(section, hook_kinds[i].section, length) == 0)
            return &hook_kinds[i];
    }
    return NULL;
}

static void link_casts(struct bpf_insn *code, size_t count)
{
    uint32_t cast = type_index_find(loading.types, BTF_KIND_FUNC, "", "bpf_rdonly_cast", 0);
    for (size_t i = 0; cast && i < count; i++)
        if (code[i].code == (BPF_JMP | BPF_CALL) && !code[i].src_reg &&
            code[i].imm == HELPER_FOR_CAST)
            code[i] = (struct bpf_insn){BPF_JMP | BPF_CALL, .src_reg = BPF_PSEUDO_KFUNC_CALL,
                                        .imm = (int32_t)cast};
}

/* For the records of functions and of lines, which both begin with an instruction's index. */
static uint32_t move_records(const void *records, uint32_t count, uint32_t size,
                             const uint32_t *places)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < count; i++) {
        const uint32_t *from = (const void *)((const char *)records + (size_t)i * size);
        uint32_t place = places[*from];
        if (place != INSTRUCTION_REMOVED)
            *(uint32_t *)memmove((char *)records + (size_t)kept++ * size, from, size) = place;
    }
    return kept;
}

static int rewrite_code(struct bpf_program *program, struct bpf_prog_load_opts *options)
{
    size_t count = bpf_program__insn_cnt(program), map_count = 0;
    AUTO_FREE struct bpf_insn *code = malloc(count * sizeof *code);
    AUTO_FREE uint32_t *places = malloc(count * sizeof *places);
    if (!code || !places)
        return -ENOMEM;
    memcpy(code, bpf_program__insns(program), count * sizeof *code);
    struct constant_map maps[16];
    for (struct bpf_map *map = NULL;
         map_count < COUNT_OF(maps) && (map = bpf_object__next_map(loading.object, map));) {
        if (!bpf_map__is_internal(map) || !(bpf_map__map_flags(map) & BPF_F_RDONLY_PROG))
            continue;
        struct constant_map *constants = &maps[map_count];
        constants->fd = bpf_map__fd(map);
        constants->bytes = bpf_map__initial_value(map, &constants->size);
        map_count += constants->bytes != NULL;
    }
    count = prune_program(code, count, maps, map_count, places);
    link_casts(code, count);
    options->func_info_cnt = move_records(options->func_info, options->func_info_cnt,
                                          options->func_info_rec_size, places);
    options->line_info_cnt = move_records(options->line_info, options->line_info_cnt,
                                          options->line_info_rec_size, places);
    return bpf_program__set_insns(program, code, count);
}

static int prepare_program(struct bpf_program *program, struct bpf_prog_load_opts *options,
                           long cookie)
{
    (void)cookie;
    const char *name;
    const struct hook_kind *hook = find_hook(program, &name);
    if (!hook || !loading.object)
        return -EINVAL;
    if (hook->prefix) {
        options->expected_attach_type = hook->attach_type;
        bpf_program__set_expected_attach_type(program, hook->attach_type);
        options->attach_btf_id = type_index_find(loading.types, hook->kind, hook->prefix, name, 0);
        if (!options->attach_btf_id)
            return -ESRCH;
    }
    return rewrite_code(program, options) ?: bpf_program__set_type(program, hook->program_type);
}

static void register_handler(void)
{
    LIBBPF_OPTS(libbpf_prog_handler_opts, options, .prog_prepare_load_fn = prepare_program);
    libbpf_register_prog_handler(PREFIX, BPF_PROG_TYPE_RAW_TRACEPOINT, 0, &options);
}

void sections_prepare(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_handler);
}

int sections_load(struct bpf_object *object, const struct type_index *kernel_types)
{
    loading.object = object;
    loading.types = kernel_types;
    int result = bpf_object__load(object);
    loading.object = NULL;
    return result;
}

const char *sections_name(const struct bpf_program *program)
{
    const char *section = bpf_program__section_name(program);
    return strncmp(section, PREFIX, strlen(PREFIX)) ? section : section + strlen(PREFIX);
}

struct bpf_link *sections_attach(const struct bpf_program *program)
{
    const char *name;
    const struct hook_kind *hook = find_hook(program, &name);
    if (!hook)
        return bpf_program__attach(program);
    return hook->prefix ? bpf_program__attach_trace(program)
                        : bpf_program__attach_raw_tracepoint(program, name);
}
