#include "record/sources/requests/light.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>

#include "base/text.h"
#include "record/sections.h"
#include "record/sources/common/kernel_fields.h"
#include "record/sources/common/socket_records.h"

#include "record/sources/requests/light.bpf.skel.h"
#include "record/sources/requests/light_direct.bpf.skel.h"

const void *light_programs_image(bool is_direct, size_t *size)
{
    return is_direct ? light_direct_bpf__elf_bytes(size) : light_bpf__elf_bytes(size);
}

static bool has_transfer_tracepoints(struct session *session)
{
    return kernel_has_tracepoint(session, "sock_send_length");
}

static bool is_wanted(struct session *session, const struct bpf_program *program)
{
    const char *section = sections_name(program), *hook = strchr(section, '/');
    if (!hook)
        return true;
    if (starts_with(hook, "/sys_") || !strcmp(bpf_program__name(program), "weft_data_ready"))
        return false;
    if (!strcmp(hook, "/tcp_probe"))
        return !kernel_has_tracepoint(session, "sk_data_ready");
    /* The functions of IPv6 and of Unix sockets may be in modules. */
    if (starts_with(section, "fexit") || starts_with(section, "fentry"))
        return !has_transfer_tracepoints(session) &&
               btf__find_by_name_kind(kernel_types(session), hook + 1, BTF_KIND_FUNC) > 0;
    return starts_with(section, "iter") || kernel_has_tracepoint(session, hook + 1);
}

void light_programs_choose(struct session *session, struct bpf_object *object)
{
    for (struct bpf_program *program = NULL; (program = bpf_object__next_program(object, program));)
        if (!is_wanted(session, program))
            bpf_program__set_autoload(program, false);
}

void light_programs_end(struct session *session, const struct bpf_object *object)
{
    LIBBPF_OPTS(bpf_test_run_opts, options);
    int program = bpf_program__fd(bpf_object__find_program_by_name(object, "weft_end_exchanges"));
    if (bpf_prog_test_run_opts(program, &options) != 0)
        session_emit_uncounted(session, session_latest(session), NULL, LOSS_OF_REQUESTS,
                               "requests that were still open at the end");
}

struct error *light_programs_explain(struct session *session, struct error *error)
{
    if (!error || has_transfer_tracepoints(session))
        return error;
    return error_wrap(error, "before Linux 6.3, --light needs fexit programs to see them");
}
