/* The requests source: finds requests in what traced processes send and receive. */
#include <bpf/bpf.h>
#include <errno.h>

#include "record/sources/common/kernel_fields.h"
#include "record/sources/common/rootless.h"
#include "record/sources/common/socket_calls.h"
#include "record/sources/common/tasks.h"
#include "record/sources/requests/light.h"
#include "record/sources/requests/shards.h"
#include "record/sources/source.h"

#include "record/sources/requests/requests.bpf.skel.h"
#include "record/sources/requests/requests_direct.bpf.skel.h"

struct request_source {
    struct session *session;
    struct bpf_object *object;
    struct connection_shards shards;
};

static struct error *load(struct request_source *source, bool is_direct,
                          const struct kernel_layout *kernel)
{
    struct session *session = source->session;
    struct request_constants constants = {
        .hears_unix_arrivals = kernel_has_tracepoint(session, "sk_data_ready"),
        .has_file_count = kernel->offsets.file_f_count || !kernel->offsets.file_f_ref,
    };
    memcpy(constants.shapes, socket_call_shapes, sizeof constants.shapes);
    size_t size;
    bool is_light = session_settings(session)->light;
    const void *image = is_light    ? light_programs_image(is_direct, &size)
                        : is_direct ? requests_direct_bpf__elf_bytes(&size)
                                    : requests_bpf__elf_bytes(&size);
    LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "weft_requests",
                .btf_custom_path = kernel_open_options(session)->btf_custom_path);
    bpf_object__close(source->object);
    struct bpf_object *object = source->object = bpf_object__open_mem(image, size, &options);
    if (!object ||
        bpf_map__set_initial_value(bpf_object__find_map_by_name(object, ".rodata.layout"), kernel,
                                   sizeof *kernel) ||
        bpf_map__set_initial_value(bpf_object__find_map_by_name(object, ".rodata.requests"),
                                   &constants, sizeof constants))
        return error_system(errno, "cannot open the programs for requests");
    bpf_program__set_autoload(bpf_object__find_program_by_name(object, "weft_data_ready"),
                              constants.hears_unix_arrivals);
    /* Before Linux 6.0 it has other arguments. */
    bpf_program__set_autoload(bpf_object__find_program_by_name(object, "weft_io_uring"),
                              kernel_tracepoint_arguments(session, "io_uring_file_get") == 2 &&
                                  kernel->offsets.io_kiocb_cqe);
    if (is_light)
        light_programs_choose(session, object);
    return kernel_load(session, object);
}

/* Has the syscalls source run the program, if it can: see syscalls/followers.bpf.h. */
static void follow_syscalls(struct request_source *source, const char *name, const char *map_name)
{
    struct bpf_program *program = bpf_object__find_program_by_name(source->object, name);
    int map = kernel_shared_map(source->session, map_name), fd = bpf_program__fd(program);
    if (map >= 0 && bpf_map_update_elem(map, &(uint32_t){0}, &fd, BPF_ANY) == 0)
        bpf_program__set_autoattach(program, false);
}

static struct error *start_programs(struct request_source *source)
{
    struct kernel_layout kernel = {0};
    TRY(kernel_fields_learn(source->session, &kernel));
    /* A kernel that is new enough may still lack the means, as when its JIT is turned off. */
    AUTO_ERROR struct error *refusal = kernel.word_type ? load(source, true, &kernel) : NULL;
    if (!kernel.word_type || refusal)
        TRY(load(source, false, &kernel));
    if (refusal)
        session_warn(source->session, SLOWER_PROGRAMS("requests"));
    follow_syscalls(source, "weft_socket_entry", "weft_after_entry");
    follow_syscalls(source, "weft_socket_exit", "weft_after_exit");
    return kernel_attach(source->session, source->object);
}

static struct error *start(void *state)
{
    const struct connection_shards *shards = &((struct request_source *)state)->shards;
    for (unsigned i = 0; i < shards->count; i++)
        connections_start(shards->tables[i]);
    return NULL;
}

static void process_changed(void *state, const struct process_change *change)
{
    connection_shards_process_changed(&((struct request_source *)state)->shards, change);
}

static void records_lost(void *state, uint64_t from, uint64_t until)
{
    (void)from;
    connection_shards_records_lost(&((struct request_source *)state)->shards, until);
}

/* Has the kernel report the sockets that hold unread bytes. */
static void stopping(void *state)
{
    struct request_source *source = state;
    if (session_settings(source->session)->light)
        light_programs_end(source->session, source->object);
    if (!source->object || !session_tasks(source->session)->processes.count)
        return;
    struct bpf_link *link = bpf_program__attach_iter(
        bpf_object__find_program_by_name(source->object, "weft_unread"), NULL);
    AUTO_CLOSE int fd = link ? bpf_iter_create(bpf_link__fd(link)) : -1;
    ssize_t result;
    /* The kernel pauses after a million files. */
    while ((result = read(fd, &(char){0}, 1)) < 0 && errno == EAGAIN)
        ;
    if (result < 0)
        session_warn(source->session, "cannot look for requests that are still unread: %m");
    bpf_link__destroy(link);
}

static void finish(void *state, uint64_t end)
{
    connection_shards_finish(&((struct request_source *)state)->shards, end);
}

static void destroy(void *state)
{
    struct request_source *source = state;
    bpf_object__close(source->object);
    connection_shards_deinit(&source->shards);
    free(source);
}
DEFINE_CLEANUP(struct request_source, destroy)

static struct error *create(struct session *session, void **state)
{
    CLEANUP(destroy_scoped) struct request_source *source = calloc(1, sizeof *source);
    if (!source)
        return error_no_memory();
    source->session = session;
    TRY(connection_shards_init(&source->shards, session));
    struct rootless_wishes *wishes = session_wishes(session);
    if (wishes)
        wishes->requests = true;
    else if (session_settings(session)->light)
        TRY(light_programs_explain(session, start_programs(source)));
    else
        TRY(start_programs(source));
    *state = TAKE(source);
    return NULL;
}

const struct source_class requests_source = {
    .name = "requests",
    .needs_kernel = true,
    .stand_ins = MEANS_PTRACE,
    .shares_ptrace = true,
    .create = create,
    .start = start,
    .process_changed = process_changed,
    .records_lost = records_lost,
    .stopping = stopping,
    .finish = finish,
    .destroy = destroy,
};
