/* The scheduler source: switches, wake-ups, migrations and throttling of the traced threads. */
#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <errno.h>

#include "model/own_types.h"
#include "model/request.h"
#include "model/task_state.h"
#include "record/sources/common/interrupts.h"
#include "record/sources/common/rootless.h"
#include "record/sources/common/spreading.h"
#include "record/sources/sched/records.h"
#include "record/sources/source.h"

#include "record/sources/sched/sched.bpf.skel.h"

static const struct event_type *const types[SCHED_EVENTS] = {
    [SCHED_SWITCH] = &own_types[OWN_SWITCH],
    [SCHED_WAKING] = &own_types[OWN_WAKING],
    [SCHED_WAKEUP_NEW] = &own_types[OWN_WAKEUP_NEW],
    [SCHED_MIGRATE] = &own_types[OWN_MIGRATE],
};

struct sched_source {
    struct session *session;
    struct sched_bpf *programs;
};

static struct value value_comm(const char *comm)
{
    return value_bytes(comm, strnlen(comm, COMM_SIZE - 1));
}

static void on_record(void *state, const struct kernel_record *record)
{
    struct sched_source *source = state;
    const struct sched_record *sched = (const void *)record->header;
    enum sched_event kind = sched->header.piece.kind - RECORD_BASE_SCHED;
    struct task task = task_from_record(&sched->header, sched->comm);
    /* A switch takes the first seven of these, and the other events begin at the fifth. */
    struct value values[] = {
        value_comm(task.comm),
        value_signed(task.tid),
        value_signed(sched->prio),
        value_signed(sched->header.piece.detail),
        value_comm(sched->other_comm),
        value_signed(sched->other_tid),
        value_signed(sched->other_prio),
        value_signed(sched->other_cpu),
        value_signed(sched->destination_cpu),
    };
    uint32_t context = sched->header.piece.detail;
    if (kind == SCHED_WAKING)
        values[COUNT_OF(values) - 1] =
            context == CONTEXT_UNKNOWN ? value_missing(VALUE_UNKNOWN) : value_signed(context);
    struct event event = kernel_event_of(source->session, record, &task, types[kind],
                                         kind == SCHED_SWITCH ? values : values + 4);
    session_emit(source->session, &event);
}

static void on_throttled(void *state, const struct kernel_record *record)
{
    struct sched_source *source = state;
    const struct throttled_record *throttled = (const void *)record->header;
    char room[(GROUP_DEPTH_MAX + 1) * sizeof(struct group_name_piece)], *end = room + sizeof room,
                                                                        *path = end;
    uint64_t position = record->pieces_start;
    for (const struct piece_header *piece; (piece = kernel_next_piece(record, &position));) {
        size_t length = piece->size - sizeof *piece - 1;
        path -= length + 1;
        *path = '/';
        memcpy(path + 1, piece + 1, length);
    }
    struct value values[] = {
        value_unsigned(throttled->duration),
        throttled->header.piece.detail ? value_bytes(path, (size_t)(end - path))
                                       : value_missing(VALUE_ABSENT),
    };
    struct event event = kernel_event(source->session, record, &throttled_type, values);
    session_emit(source->session, &event);
}

static void on_half_switch(void *state, const struct kernel_record *record)
{
    static const struct task stranger;
    struct sched_source *source = state;
    const struct record_header *header = record->header;
    const struct task *task =
        session_task(source->session, (int32_t)header->pid, (int32_t)header->tid);
    bool is_out = header->piece.kind == RECORD_SWITCH_OUT;
    struct value values[SWITCH_FIELD_COUNT];
    for (size_t i = 0; i < COUNT_OF(values); i++)
        values[i] = value_missing(VALUE_UNKNOWN);
    struct value *own = is_out ? values : values + 4;
    own[0] = value_comm(task->comm);
    own[1] = value_signed(task->tid);
    if (is_out)
        values[3] = value_signed(header->piece.detail);
    struct event event = kernel_event_of(source->session, record, is_out ? task : &stranger,
                                         types[SCHED_SWITCH], values);
    session_emit(source->session, &event);
}

static struct error *follow_by_perf(struct sched_source *source, struct rootless_wishes *wishes)
{
    for (unsigned kind = 0; kind < SCHED_EVENTS; kind++)
        if (session_wants_stack(source->session, types[kind]->name))
            return error_failed("stacks on %s take root, or CAP_BPF and CAP_PERFMON\n"
                                "run it with sudo, or leave that out of --stacks",
                                types[kind]->name);
    wishes->switches = true;
    session_on_record(source->session, RECORD_SWITCH_OUT, on_half_switch, source);
    session_on_record(source->session, RECORD_SWITCH_IN, on_half_switch, source);
    return NULL;
}

static bool marks_throttled_threads(struct session *session)
{
    const struct btf *btf = kernel_types(session);
    uint32_t id = kernel_find_type(session, BTF_KIND_STRUCT, "task_struct", 0);
    const struct btf_type *task = id ? btf__type_by_id(btf, id) : NULL;
    for (uint16_t i = 0; task && i < btf_vlen(task); i++)
        if (strcmp(btf__name_by_offset(btf, btf_members(task)[i].name_off), "throttled") == 0)
            return true;
    return false;
}

static struct error *follow_in_kernel(struct sched_source *source, struct session *session)
{
    struct sched_bpf *programs = source->programs =
        sched_bpf__open_opts(kernel_open_options(session));
    if (!programs)
        return error_system(errno, "cannot open the kernel programs");
    programs->rodata->switch_gives_state = kernel_switch_gives_state(session);
    programs->rodata->interrupts = interrupt_layout_find(session);
    bool is_light = programs->rodata->is_light = session_settings(session)->light;
    bpf_program__set_autoload(programs->progs.weft_waking, !is_light);
    for (unsigned kind = 0; kind < SCHED_EVENTS && !is_light; kind++) {
        programs->rodata->wants_stack[kind] = session_wants_stack(session, types[kind]->name);
        kernel_on_record(session, RECORD_BASE_SCHED + kind, on_record, source);
        session_spread_by_ring(session, RECORD_BASE_SCHED + kind, true);
    }
    kernel_on_record(session, RECORD_THROTTLED, on_throttled, source);
    /* Where the kernel marks each thread that it holds, none is woken in that state. */
    bpf_program__set_autoload(programs->progs.weft_woken, !marks_throttled_threads(session));
    TRY(kernel_load(session, programs->obj));
    programs->links.weft_quota_edge =
        bpf_program__attach_iter(programs->progs.weft_quota_edge, NULL);
    if (!programs->links.weft_quota_edge)
        return error_system(errno, "cannot make an iterator over the threads");
    return kernel_attach(session, programs->obj);
}

static struct error *visit_threads(const struct sched_source *source)
{
    AUTO_CLOSE int fd = bpf_iter_create(bpf_link__fd(source->programs->links.weft_quota_edge));
    while (fd < 0 || read(fd, (char[1]){0}, 1) < 0)
        if (fd < 0 || (errno != EAGAIN && errno != EINTR))
            return error_system(errno, "cannot look for throttled threads");
    return NULL;
}

static struct error *start(void *state)
{
    const struct sched_source *source = state;
    return source->programs && !session_command_pid(source->session) ? visit_threads(source) : NULL;
}

static void stopping(void *state)
{
    const struct sched_source *source = state;
    if (!source->programs)
        return;
    source->programs->bss->is_ending = true;
    struct error *error = visit_threads(source);
    if (error)
        session_fail(source->session, error);
}

static void destroy(void *state)
{
    struct sched_source *source = state;
    sched_bpf__destroy(source->programs);
    free(source);
}
DEFINE_CLEANUP(struct sched_source, destroy)

static struct error *create(struct session *session, void **state)
{
    CLEANUP(destroy_scoped) struct sched_source *source = calloc(1, sizeof *source);
    if (!source)
        return error_no_memory();
    source->session = session;
    struct rootless_wishes *wishes = session_wishes(session);
    TRY(wishes ? follow_by_perf(source, wishes) : follow_in_kernel(source, session));
    *state = TAKE(source);
    return NULL;
}

const struct source_class sched_source = {
    .name = "sched",
    .needs_kernel = true,
    .stand_ins = MEANS_PERF,
    .create = create,
    .start = start,
    .stopping = stopping,
    .destroy = destroy,
};
