/*
 * A program has one BTF, in which each of its functions has a type. So the objects' types are
 * appended to those of our routines. The function that we call gets a new type, which is static:
 * the verifier then checks it with the very pointers that each call passes. Its source lines stay
 * with us, for refusal.h.
 */
#include "record/sources/probes/user_code.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <errno.h>
#include <pthread.h>

#include "record/libbpf_log.h"

DEFINE_CLEANUP(struct btf, btf__free)

struct code_taker {
    struct user_objects *all;
    struct linked_code *library;
    struct btf *types;
    int prototype; /* of five numbers */

    const struct user_object *object;
    int type_shift; /* from the object's ids to those in `types`; -1 until they are added */
    struct error *error;
};

/* libbpf's hook has no argument for the object being loaded. */
static __thread struct code_taker *taking;

/* As the kernel has them, which is after libbpf has made them fit for it. */
static struct btf *read_types(int fd)
{
    struct bpf_btf_info facts = {0};
    uint32_t size = sizeof facts;
    AUTO_FREE void *data =
        bpf_obj_get_info_by_fd(fd, &facts, &size) ? NULL : malloc(facts.btf_size);
    facts = (struct bpf_btf_info){.btf = (uintptr_t)data, .btf_size = facts.btf_size};
    return data && !bpf_obj_get_info_by_fd(fd, &facts, &size) ? btf__new(data, facts.btf_size)
                                                              : NULL;
}

static struct error *add_types(struct code_taker *taker, int fd)
{
    CLEANUP(btf__free_scoped) struct btf *own = read_types(fd);
    int first = own ? btf__add_btf(taker->types, own) : -1;
    taker->type_shift = first - 1;
    return first < 0 ? error_system(errno, "cannot add its types to weft's") : NULL;
}

/* What would change the target, or leave our program while it holds a workspace. */
static const char *forbidden_callee(const struct bpf_insn *instruction)
{
    if (instruction->code != (BPF_JMP | BPF_CALL) || instruction->src_reg)
        return NULL;
    switch (instruction->imm) {
    case BPF_FUNC_probe_write_user:
        return "bpf_probe_write_user";
    case BPF_FUNC_override_return:
        return "bpf_override_return";
    case BPF_FUNC_send_signal:
    case BPF_FUNC_send_signal_thread:
        return "bpf_send_signal";
    case BPF_FUNC_tail_call:
        return "bpf_tail_call";
    default:
        return NULL;
    }
}

static struct error *check_calls(const struct code_taker *taker, const struct bpf_program *program)
{
    static const char *const kernel_functions[] = {"bpf_throw", "bpf_send_signal_task"};
    const struct btf *types = taker->object->types.btf;
    const char *callee = NULL;
    for (size_t i = 0; !callee && i < bpf_program__insn_cnt(program); i++)
        callee = forbidden_callee(&bpf_program__insns(program)[i]);
    for (size_t i = 0; !callee && types && i < COUNT_OF(kernel_functions); i++)
        if (btf__find_by_name_kind(types, kernel_functions[i], BTF_KIND_FUNC) > 0)
            callee = kernel_functions[i];
    return callee ? error_usage("%s() calls %s\na function may not change the traced program, "
                                "and must return to weft",
                                bpf_program__name(program), callee)
                  : NULL;
}

/* Its name in the object, and the type that the verifier is to see. */
static struct error *describe_function(struct code_taker *taker,
                                       const struct bpf_prog_load_opts *options, uint32_t start,
                                       struct linked_function *function)
{
    const struct btf *types = taker->object->types.btf;
    for (size_t i = 0; start && i < options->func_info_cnt; i++) {
        const struct bpf_func_info *info =
            (const void *)((const char *)options->func_info + i * options->func_info_rec_size);
        const struct btf_type *type = btf__type_by_id(types, info->type_id);
        if (info->insn_off != start || !type || !btf_is_func(type))
            continue;
        function->source_name = btf__name_by_offset(types, type->name_off);
        function->type = info->type_id + (uint32_t)taker->type_shift;
        return NULL;
    }
    int type = btf__add_func(taker->types, "weft_user_function", BTF_FUNC_STATIC, taker->prototype);
    function->type = (uint32_t)type;
    return type < 0 ? error_no_memory() : NULL;
}

/* libbpf has put the functions that it calls after it. Without BTF, only the calls tell where. */
static struct error *add_functions(struct code_taker *taker, const struct bpf_program *program,
                                   const struct bpf_prog_load_opts *options, uint32_t base)
{
    const struct bpf_insn *code = bpf_program__insns(program);
    size_t count = bpf_program__insn_cnt(program);
    AUTO_FREE bool *is_start = calloc(count, sizeof *is_start);
    if (!is_start)
        return error_no_memory();
    for (size_t i = 0; i < count; i++) {
        size_t callee = i + 1 + (size_t)code[i].imm;
        if (!refers_to_function(&code[i]))
            continue;
        if (callee >= count)
            return error_usage("it is damaged: a call leads out of its code");
        is_start[callee] = true;
    }
    const struct user_function *user = taker->all->functions.items;
    while (user->name != bpf_program__name(program))
        user++;
    for (uint32_t start = 0; start < count; start++) {
        struct linked_function function = {start ? "" : user->routine, base + start,
                                           .object = taker->object->path,
                                           .source_name = user->name};
        if (start && !is_start[start])
            continue;
        TRY(describe_function(taker, options, start, &function));
        if (!ARRAY_PUSH(&taker->library->functions, function))
            return error_no_memory();
    }
    return NULL;
}

static struct error *add_lines(struct code_taker *taker, const struct bpf_prog_load_opts *options,
                               uint32_t base)
{
    const struct btf *types = taker->object->types.btf;
    for (size_t i = 0; i < options->line_info_cnt; i++) {
        const struct bpf_line_info *info =
            (const void *)((const char *)options->line_info + i * options->line_info_rec_size);
        struct source_line line = {base + info->insn_off, BPF_LINE_INFO_LINE_NUM(info->line_col),
                                   btf__name_by_offset(types, info->file_name_off),
                                   btf__name_by_offset(types, info->line_off)};
        if (line.number && line.file && line.text && !ARRAY_PUSH(&taker->library->lines, line))
            return error_no_memory();
    }
    return NULL;
}

static struct error *take(struct code_taker *taker, const struct bpf_program *program,
                          const struct bpf_prog_load_opts *options)
{
    uint32_t base = (uint32_t)taker->library->instructions.count;
    TRY(check_calls(taker, program));
    if (options->func_info_cnt && taker->type_shift < 0)
        TRY(add_types(taker, (int)options->prog_btf_fd));
    if (!linked_code_append(taker->library, bpf_program__insns(program),
                            bpf_program__insn_cnt(program)))
        return error_no_memory();
    TRY(add_functions(taker, program, options, base));
    return add_lines(taker, options, base);
}

static int take_function(struct bpf_program *program, struct bpf_prog_load_opts *options,
                         long cookie)
{
    (void)cookie;
    if (!taking)
        return 0;
    taking->error = take(taking, program, options);
    return taking->error ? -EINVAL : routines_leave_empty(program, options);
}

/* perf's sections have no common start, so this is the handler of all that libbpf does not know. */
static void register_handler(void)
{
    LIBBPF_OPTS(libbpf_prog_handler_opts, options, .prog_prepare_load_fn = take_function);
    libbpf_register_prog_handler(NULL, BPF_PROG_TYPE_UNSPEC, 0, &options);
}

void user_code_prepare(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_handler);
}

static struct error *load_object(struct code_taker *taker, const struct user_object *object)
{
    struct bpf_program *program;
    bpf_object__for_each_program(program, object->object)
        bpf_program__set_type(program, BPF_PROG_TYPE_KPROBE);
    taker->object = object;
    taker->type_shift = -1;
    libbpf_log_begin();
    taking = taker;
    int code = -bpf_object__load(object->object);
    taking = NULL;
    if (taker->error)
        return error_wrap(TAKE(taker->error), "%s", object->path);
    return code ? user_object_failure(object, code, "cannot load it") : NULL;
}

static int add_prototype(struct btf *types)
{
    static const char *const names[] = {"context", "missing", "a", "b", "c"};
    int word = btf__add_int(types, "long", 8, BTF_INT_SIGNED);
    int prototype = word < 0 ? word : btf__add_func_proto(types, word);
    for (size_t i = 0; prototype >= 0 && i < COUNT_OF(names); i++)
        if (btf__add_func_param(types, names[i], word) < 0)
            return -1;
    return prototype;
}

struct error *user_code_load(struct user_objects *all, struct routines *routines, int *types)
{
    if (!all->objects.count)
        return NULL;
    CLEANUP(btf__free_scoped) struct btf *joined = read_types(routines->types);
    struct code_taker taker = {all, &routines->library, joined,
                               joined ? add_prototype(joined) : -1};
    if (taker.prototype < 0)
        return error_system(errno, "cannot read the types of weft's kernel programs");
    for (size_t i = 0; i < all->objects.count; i++) {
        size_t first = routines->library.functions.count;
        TRY(load_object(&taker, all->objects.items[i]));
        for (size_t j = first; j < routines->library.functions.count; j++)
            routines->library.functions.items[j].license = all->objects.items[i]->license;
    }
    uint32_t size;
    const void *data = btf__raw_data(joined, &size);
    *types = routines->types = data ? bpf_btf_load(data, size, NULL) : -1;
    return *types < 0 ? error_system(errno, "the kernel refuses the types of --bpf") : NULL;
}
