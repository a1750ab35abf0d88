/*
 * libbpf reads and parses all 6 MB of the kernel's types anew for each object that attaches by BTF
 * or calls a function of the kernel, and a recording has ten. It offers no way to share them. So
 * scripts/compile-bpf puts "weft/" before the sections tp_btf/, raw_tp/ and iter/, and libbpf then
 * leaves those programs to the handler here. That is called with the relocated code, just before
 * it is loaded. It fills in the ids from the session's one index, and drops the code that is
 * switched off.
 *
 * The verifier takes most of what time is left, and libbpf would wait for it one program after
 * another. So the handler keeps the code, and leaves libbpf an empty program. The real ones are
 * then loaded side by side, and each takes the descriptor of its stand-in.
 */
#include "record/sections.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>

#include "base/buffer.h"
#include "base/thread.h"
#include "kernel/bpf/pruner.h"
#include "kernel/ring_wire.h"
#include "record/libbpf_log.h"
#include "record/sources/common/kernel_fields.h"

#define PREFIX "weft/"
#define HELPERS_MAX 3
#define LOG_SIZE (16U << 20)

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

struct kept_program {
    const struct bpf_program *program;
    enum bpf_prog_type type;
    struct bpf_insn *code;
    size_t count;
    struct bpf_prog_load_opts options; /* with copies of the records of functions and lines */
    int result;                        /* 0 or a negative errno value */
};

struct object_load {
    const struct bpf_object *object;
    const struct type_index *types;
    ARRAY(struct kept_program) programs;
    _Atomic size_t next; /* to be loaded */
};

/* libbpf's hook has no argument for the object being loaded. */
static __thread struct object_load *loading;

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
    uint32_t cast = type_index_find(loading->types, BTF_KIND_FUNC, "", "bpf_rdonly_cast", 0);
    for (size_t i = 0; cast && i < count; i++)
        if (code[i].code == (BPF_JMP | BPF_CALL) && !code[i].src_reg &&
            code[i].imm == HELPER_FOR_CAST)
            code[i] = (struct bpf_insn){BPF_JMP | BPF_CALL, .src_reg = BPF_PSEUDO_KFUNC_CALL,
                                        .imm = (int32_t)cast};
}

static void fill_in_layout(struct bpf_insn *code, size_t count)
{
    struct bpf_map *map = bpf_object__find_map_by_name(loading->object, ".rodata.layout");
    size_t size;
    const uint32_t *layout = map ? bpf_map__initial_value(map, &size) : NULL;
    for (size_t i = 0; layout && i < count; i++) {
        uint32_t offset = (uint32_t)code[i].imm - LAYOUT_STAND_IN;
        if (code[i].code == (BPF_ALU64 | BPF_MOV | BPF_K) && offset < size)
            code[i].imm = (int32_t)layout[offset / sizeof *layout];
    }
}

/* For the records of functions and of lines, which both begin with an instruction's index. */
static void *copy_records(const void *records, uint32_t *count, uint32_t size,
                          const uint32_t *places)
{
    char *copy = malloc((size_t)*count * size + 1);
    uint32_t kept = 0;
    for (uint32_t i = 0; copy && i < *count; i++) {
        const uint32_t *from = (const void *)((const char *)records + (size_t)i * size);
        if (places[*from] != INSTRUCTION_REMOVED)
            *(uint32_t *)memcpy(copy + (size_t)kept++ * size, from, size) = places[*from];
    }
    *count = kept;
    return copy;
}

static bool keep_code(struct kept_program *kept)
{
    size_t count = bpf_program__insn_cnt(kept->program), map_count = 0;
    kept->code = malloc(count * sizeof *kept->code);
    AUTO_FREE uint32_t *places = malloc(count * sizeof *places);
    struct bpf_prog_load_opts *options = &kept->options;
    const void *functions = TAKE(options->func_info), *lines = TAKE(options->line_info);
    if (!kept->code || !places)
        return false;
    memcpy(kept->code, bpf_program__insns(kept->program), count * sizeof *kept->code);
    struct constant_map maps[16];
    for (struct bpf_map *map = NULL;
         map_count < COUNT_OF(maps) && (map = bpf_object__next_map(loading->object, map));) {
        if (!bpf_map__is_internal(map) || !(bpf_map__map_flags(map) & BPF_F_RDONLY_PROG))
            continue;
        struct constant_map *constants = &maps[map_count];
        constants->fd = bpf_map__fd(map);
        constants->bytes = bpf_map__initial_value(map, &constants->size);
        map_count += constants->bytes != NULL;
    }
    fill_in_layout(kept->code, count);
    kept->count = prune_program(kept->code, count, maps, map_count, places);
    link_casts(kept->code, kept->count);
    options->func_info =
        copy_records(functions, &options->func_info_cnt, options->func_info_rec_size, places);
    options->line_info =
        copy_records(lines, &options->line_info_cnt, options->line_info_rec_size, places);
    return options->func_info && options->line_info;
}

static int prepare_program(struct bpf_program *program, struct bpf_prog_load_opts *options,
                           long cookie)
{
    (void)cookie;
    const char *name;
    const struct hook_kind *hook = find_hook(program, &name);
    if (!hook || !loading)
        return -EINVAL;
    /* libbpf's own struct may be of another size than the one that was compiled here. */
    struct kept_program wanted;
    memset(&wanted, 0, sizeof wanted);
    memcpy(&wanted.options, options, MIN(options->sz, sizeof wanted.options));
    wanted.options.sz = sizeof wanted.options;
    wanted.program = program;
    wanted.type = hook->program_type;
    if (hook->prefix) {
        wanted.options.expected_attach_type = hook->attach_type;
        bpf_program__set_expected_attach_type(program, hook->attach_type);
        wanted.options.attach_btf_id =
            type_index_find(loading->types, hook->kind, hook->prefix, name, 0);
        if (!wanted.options.attach_btf_id)
            return -ESRCH;
    }
    if (!ARRAY_PUSH(&loading->programs, wanted) ||
        !keep_code(&loading->programs.items[loading->programs.count - 1]))
        return -ENOMEM;
    options->func_info = options->line_info = NULL;
    options->func_info_cnt = options->line_info_cnt = 0;
    struct bpf_insn empty[] = {{BPF_ALU64 | BPF_MOV | BPF_K}, {BPF_JMP | BPF_EXIT}};
    return bpf_program__set_insns(program, empty, COUNT_OF(empty));
}

static int load_program(struct kept_program *kept)
{
    AUTO_CLOSE int fd = bpf_prog_load(kept->type, bpf_program__name(kept->program), "Dual MIT/GPL",
                                      kept->code, kept->count, &kept->options);
    return fd < 0 || dup3(fd, bpf_program__fd(kept->program), O_CLOEXEC) < 0 ? -errno : 0;
}

static void *load_programs(void *context)
{
    struct object_load *load = context;
    for (size_t i; (i = load->next++) < load->programs.count;)
        load->programs.items[i].result = load_program(&load->programs.items[i]);
    return NULL;
}

static int compare_longest_first(const void *left, const void *right)
{
    return (int)((const struct kept_program *)right)->count -
           (int)((const struct kept_program *)left)->count;
}

static void log_refusal(struct kept_program *kept)
{
    AUTO_FREE char *log = kept->options.log_buf = calloc(1, LOG_SIZE);
    kept->options.log_size = LOG_SIZE;
    kept->options.log_level = 1;
    if (log)
        load_program(kept);
    libbpf_log_add("%sprogram '%s': %s\n", log ?: "", bpf_program__name(kept->program),
                   strerror(-kept->result));
}

static int load_side_by_side(struct object_load *load)
{
    if (!load->programs.count)
        return 0;
    qsort(load->programs.items, load->programs.count, sizeof *load->programs.items,
          compare_longest_first);
    cpu_set_t cpus;
    size_t wanted = sched_getaffinity(0, sizeof cpus, &cpus) ? SIZE_MAX : (size_t)CPU_COUNT(&cpus);
    wanted = MIN(MIN(wanted, load->programs.count) - 1, (size_t)HELPERS_MAX);
    pthread_t helpers[HELPERS_MAX];
    size_t started = 0;
    while (started < wanted && !thread_start_quietly(&helpers[started], load_programs, load))
        started++;
    load_programs(load);
    while (started)
        pthread_join(helpers[--started], NULL);
    for (size_t i = 0; i < load->programs.count; i++) {
        struct kept_program *kept = &load->programs.items[i];
        if (kept->result) {
            log_refusal(kept);
            return kept->result;
        }
    }
    return 0;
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
    struct object_load load = {object, kernel_types};
    loading = &load;
    int result = bpf_object__load(object) ?: load_side_by_side(&load);
    loading = NULL;
    for (size_t i = 0; i < load.programs.count; i++) {
        struct kept_program *kept = &load.programs.items[i];
        free(kept->code);
        free((void *)kept->options.func_info);
        free((void *)kept->options.line_info);
    }
    free(load.programs.items);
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
