#include "record/sources/common/routines.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <errno.h>
#include <pthread.h>

#include "kernel/bpf/refusal.h"

#define LOG_SIZE (16U << 20)

/* libbpf's hook has no argument for the object being loaded. */
static __thread struct {
    struct routines *routines;
    const struct btf *types;
} loading;

int routines_leave_empty(struct bpf_program *program, struct bpf_prog_load_opts *options)
{
    options->func_info = options->line_info = NULL;
    options->func_info_cnt = options->line_info_cnt = 0;
    struct bpf_insn empty[] = {{BPF_ALU64 | BPF_MOV | BPF_K}, {BPF_JMP | BPF_EXIT}};
    return bpf_program__set_insns(program, empty, COUNT_OF(empty));
}

/* Takes the relocated code that libbpf is about to load, and leaves it a program that is empty. */
static int take_library(struct bpf_program *program, struct bpf_prog_load_opts *options,
                        long cookie)
{
    (void)cookie;
    struct linked_code *library = &loading.routines->library;
    if (!options->func_info_cnt)
        return -ENOTSUP;
    if (!linked_code_append(library, bpf_program__insns(program), bpf_program__insn_cnt(program)))
        return -ENOMEM;
    for (size_t i = 0; i < options->func_info_cnt; i++) {
        const struct bpf_func_info *info =
            (const void *)((const char *)options->func_info + i * options->func_info_rec_size);
        const char *name = btf__name_by_offset(
            loading.types, btf__type_by_id(loading.types, info->type_id)->name_off);
        if (!ARRAY_PUSH(&library->functions,
                        (struct linked_function){name, info->insn_off, info->type_id}))
            return -ENOMEM;
    }
    loading.routines->types = (int)options->prog_btf_fd;
    return routines_leave_empty(program, options);
}

static void register_section(void)
{
    LIBBPF_OPTS(libbpf_prog_handler_opts, options, .prog_prepare_load_fn = take_library);
    libbpf_register_prog_handler("weft_routines", BPF_PROG_TYPE_RAW_TRACEPOINT, 0, &options);
}

void routines_prepare(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_section);
}

struct error *routines_load(struct session *session, struct bpf_object *object,
                            struct routines *routines)
{
    loading.routines = routines;
    loading.types = bpf_object__btf(object);
    return kernel_load(session, object);
}

void routines_deinit(struct routines *routines)
{
    linked_code_deinit(&routines->library);
}

static int load(const struct linked_code *program, const struct program_kind *kind,
                const struct bpf_prog_load_opts *options)
{
    const struct linked_function *user = first_user_function(program);
    const char *license = user && user->license ? user->license : "Dual MIT/GPL";
    return bpf_prog_load(kind->type, kind->name, license, program->instructions.items,
                         program->instructions.count, (struct bpf_prog_load_opts *)options);
}

/* Loads it again for the verifier's log, and saves that where WEFT_VERIFIER_LOG asks. Or NULL. */
static char *fetch_log(const struct linked_code *program, const struct program_kind *kind,
                       struct bpf_prog_load_opts options)
{
    const char *path = secure_getenv("WEFT_VERIFIER_LOG");
    AUTO_FCLOSE FILE *file = path ? fopen(path, "we") : NULL;
    char *log = file || first_user_function(program) ? calloc(1, LOG_SIZE) : NULL;
    if (!log)
        return NULL;
    options.log_buf = log;
    options.log_size = LOG_SIZE;
    options.log_level = 1;
    AUTO_CLOSE int fd = load(program, kind, &options);
    if (file)
        fputs(log, file);
    return log;
}

static struct error *describe_refusal(int code)
{
    struct error *error =
        code == E2BIG    ? error_failed("its program is too complex for this kernel to check\n"
                                           "ask for fewer values, or use a simpler filter")
        : code == EPERM  ? error_failed("this kernel does not permit its program\nkernel lockdown, "
                                         "a security module or a seccomp profile may forbid it")
        : code == ENOMEM ? error_failed("the kernel has no memory for its program")
                         : error_failed("this kernel does not accept the program made for it\n"
                                        "that is a fault in weft: please report it, with the file "
                                        "that WEFT_VERIFIER_LOG=FILE writes");
    error->system_code = code;
    return error;
}

struct error *routines_load_program(const struct routines *routines, const struct assembler *code,
                                    const struct program_kind *kind, int *fd)
{
    CLEANUP(linked_code_deinit) struct linked_code program = {0};
    TRY(link_program(code, &routines->library, &program));
    AUTO_FREE struct bpf_func_info *functions = calloc(program.functions.count, sizeof *functions);
    if (!functions)
        return error_no_memory();
    for (size_t i = 0; i < program.functions.count; i++)
        functions[i] = (struct bpf_func_info){program.functions.items[i].start,
                                              program.functions.items[i].type};
    LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = kind->attach_type,
                .attach_btf_id = kind->attach_btf_id, .prog_flags = kind->flags,
                .prog_btf_fd = (uint32_t)routines->types, .func_info = functions,
                .func_info_cnt = (uint32_t)program.functions.count,
                .func_info_rec_size = sizeof *functions);
    *fd = load(&program, kind, &options);
    if (*fd >= 0)
        return NULL;
    int refusal = errno;
    AUTO_FREE char *log = fetch_log(&program, kind, options);
    if (log && *log && refusal != ENOMEM && first_user_function(&program))
        return refusal_explain(&program, &routines->library, log);
    return describe_refusal(refusal);
}
