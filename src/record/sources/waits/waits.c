/* A `wait` event for each long time that a traced thread is off the CPU. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/map.h"
#include "model/own_types.h"
#include "model/task_state.h"
#include "record/sources/common/code_path.h"
#include "record/sources/common/interrupts.h"
#include "record/sources/source.h"
#include "record/sources/waits/locks.h"
#include "record/sources/waits/open_waits.h"
#include "record/sources/waits/stints.h"

#include "record/sources/waits/waits.bpf.skel.h"

#define KPROBE_SUPPORT "/sys/bus/event_source/devices/kprobe"
#define SPARE_THREADS 1024
#define SPARE_THREADS_OF_CGROUP 16384

/* What was learnt of a wait's lock before the wait's own record came. */
struct lock_note {
    struct wait_record record;
    int32_t file_owner;
};

struct waits {
    struct session *session;
    struct waits_bpf *programs;
    uint64_t threshold;
    struct map traced_since; /* by pid, for the processes that ran before they were traced */
    struct owner_table owners;
    struct map lock_notes;          /* by tid, of its latest such wait */
    struct buffer first_lock_waits; /* struct wait_record, until the targets are known */
    struct heir_search heir_search;
    struct open_waits open;
    struct stream open_stream;
    struct light *light; /* or NULL */
    uint64_t started;
    struct buffer open_stints; /* struct stint_record */
    uint64_t end; /* of the open waits; TIME_NEVER unless they are still to be emitted */
};

static struct value name_futex(const struct waits *waits, const struct wait_record *record)
{
    const struct stack_service *service = session_stack_service(waits->session);
    const char *name = service && record->futex && record->wait.state == STATE_SLEEPING
                           ? service->name_variable(service->variables, (int32_t)record->header.pid,
                                                    record->header.ts, record->futex)
                           : NULL;
    return name ? value_text(name) : value_missing(VALUE_ABSENT);
}

static void note_lock(struct waits *waits, const struct wait_record *record)
{
    struct lock_note *note =
        map_get_or_allocate(&waits->lock_notes, record->header.tid, sizeof *note);
    if (!note)
        return;
    *note = (struct lock_note){*record};
    if (is_file_lock(&record->wait.lock))
        note->file_owner = file_lock_owner(record, waits->session, &waits->heir_search);
}

static void on_file_lock_wait(void *waits, const struct kernel_record *record)
{
    note_lock(waits, (const void *)record->header);
}

/* A wait that began before we came has nothing but a note of what its lock was like then. */
static const struct lock_note *find_note(const struct waits *waits,
                                         const struct wait_record *record)
{
    const struct lock_note *note = map_get(&waits->lock_notes, record->header.tid);
    return note && note->record.wait.since == record->wait.since ? note : NULL;
}

static struct value name_lock_file(const struct kernel_record *record, struct path_room *room)
{
    uint64_t position = record->pieces_start;
    for (const struct piece_header *piece; (piece = kernel_next_piece(record, &position));)
        if (piece->part == PART_PIECE)
            return value_text(code_piece_path((const void *)piece, room, &(const char *){0}));
    return value_missing(VALUE_ABSENT);
}

/* Sets the values of `lock` and `owner_tid`, if they are known. */
static void describe_lock(struct waits *waits, const struct wait_record *record, uint64_t since,
                          bool is_open, struct value values[2])
{
    const struct lock_note *note = is_open ? NULL : find_note(waits, record);
    if (note)
        record = &note->record;
    int32_t owner = 0;
    if (record->wait.lock.kind == LOCK_FUTEX) {
        owner = futex_owner(record, &waits->owners, is_open ? record->header.ts : since);
        if (owner)
            values[0] = value_unsigned(record->wait.lock.address);
    } else if (record->wait.lock.kind == LOCK_GIL) {
        owner = owner_table_find(&waits->owners, (int32_t)record->header.pid,
                                 (int32_t)record->wait.lock.locker, since);
    } else if (is_open && is_file_lock(&record->wait.lock)) {
        owner = file_lock_owner(record, waits->session, &waits->heir_search);
    } else if (note) {
        owner = note->file_owner;
    }
    if (owner)
        values[1] = value_signed(owner);
}

static void emit_wait(struct waits *waits, const struct kernel_record *record, bool is_open)
{
    const struct record_header *header = record->header;
    const struct wait *wait = &((const struct wait_record *)header)->wait;
    const uint64_t *traced_since = map_get(&waits->traced_since, header->pid);
    uint64_t since = MAX(wait->since, traced_since ? *traced_since : 0);
    if (since == WAIT_BEFORE_TRACING || header->ts <= since ||
        header->ts - since <= waits->threshold)
        return;
    bool has_waker = wait->waker_tid && wait->state != STATE_RUNNABLE;
    struct value absent = value_missing(VALUE_ABSENT);
    struct path_room room;
    struct value values[] = {
        value_unsigned(header->ts - since),
        value_signed(wait->state),
        has_waker ? value_signed(wait->waker_tid) : absent,
        has_waker ? value_bytes(wait->waker_comm, strnlen(wait->waker_comm, COMM_SIZE - 1))
                  : absent,
        value_unsigned(is_open),
        name_futex(waits, (const void *)header),
        absent,
        absent,
        name_lock_file(record, &room),
    };
    describe_lock(waits, (const void *)header, since, is_open, values + COUNT_OF(values) - 3);
    struct event event = kernel_event(waits->session, record, &own_types[OWN_WAIT], values);
    session_emit(waits->session, &event);
}

static void on_wait(void *waits, const struct kernel_record *record)
{
    emit_wait(waits, record, false);
}

static void emit_open_waits(struct waits *waits, const struct open_waits *open)
{
    for (size_t index = 0; index < open->waits.count; index++) {
        struct kernel_record record = open_waits_record(open, index);
        emit_wait(waits, &record, true);
    }
}

static void add_stint(struct waits *waits, const struct stint_record *record, int32_t cpu,
                      bool is_open)
{
    const uint64_t *traced_since = map_get(&waits->traced_since, record->header.pid);
    struct stint stint;
    if (!stint_from_record(&stint, record, traced_since ? *traced_since : waits->started,
                           waits->threshold))
        return;
    stint.cpu = cpu;
    stint.is_open = is_open;
    light_add_stint(waits->light, &stint);
}

static void on_stint(void *waits, const struct kernel_record *record)
{
    add_stint(waits, (const void *)record->header, record->cpu, false);
}

static struct error *collect_open_stints(struct waits *waits)
{
    return waits->light
               ? read_thread_reports(waits->programs->links.weft_stint_open, &waits->open_stints)
               : NULL;
}

static void add_open_stints(struct waits *waits, uint64_t end)
{
    for (size_t at = 0; at < waits->open_stints.size; at += sizeof(struct stint_record)) {
        struct stint_record *record = (void *)(waits->open_stints.data + at);
        record->end = end;
        add_stint(waits, record, CPU_UNKNOWN, true);
    }
    buffer_deinit(&waits->open_stints);
}

static uint64_t refresh_open(struct stream *stream, unsigned *pressure)
{
    (void)pressure;
    return CONTAINER_OF(stream, struct waits, open_stream)->end;
}

static uint64_t deliver_open(struct stream *stream, uint64_t until)
{
    struct waits *waits = CONTAINER_OF(stream, struct waits, open_stream);
    if (waits->end > until)
        return waits->end;
    emit_open_waits(waits, &waits->open);
    add_open_stints(waits, waits->end);
    waits->end = TIME_NEVER;
    return TIME_NEVER;
}

static void process_changed(void *state, const struct process_change *change)
{
    struct waits *waits = state;
    uint32_t pid = (uint32_t)change->task->pid;
    owner_table_follow(&waits->owners, change);
    if (change->kind == THREAD_EXITED) {
        free(map_remove(&waits->lock_notes, (uint32_t)change->task->tid));
    } else if (change->kind == PROCESS_EXITED) {
        free(map_remove(&waits->traced_since, pid));
    } else if (change->kind == PROCESS_ATTACHED) {
        uint64_t *since = map_get_or_allocate(&waits->traced_since, pid, sizeof *since);
        if (since)
            *since = change->ts;
        else
            session_fail(waits->session, error_no_memory());
    }
}

/* Compilers give the function a suffix when they change its parameters. */
static struct bpf_link *attach_probe(const struct bpf_program *probe)
{
    static const char *const names[] = {"finish_task_switch.isra.0", "finish_task_switch"};
    struct bpf_link *link = NULL;
    for (size_t i = 0; i < COUNT_OF(names) && !link && bpf_program__autoload(probe); i++)
        link = bpf_program__attach_kprobe(probe, false, names[i]);
    return link;
}

/* The most threads that may be traced without having been born so. A cgroup can always gain some.
 */
static uint32_t count_adoptable_threads(enum target_kind target)
{
    AUTO_BUFFER struct buffer load = {0};
    /* "0.20 0.18 0.12 RUNNABLE/ALL 11206" */
    const char *all = target == TARGET_COMMAND || read_file(&load, "/proc/loadavg")
                          ? NULL
                          : strchr(buffer_text(&load), '/');
    uint32_t count = all ? (uint32_t)strtoul(all + 1, NULL, 10) : 0;
    return count + count / 4 + (target == TARGET_CGROUP ? SPARE_THREADS_OF_CGROUP : SPARE_THREADS);
}

static struct error *load(struct waits *waits)
{
    struct session *session = waits->session;
    struct waits_bpf *programs = waits->programs =
        waits_bpf__open_opts(kernel_open_options(session));
    if (!programs)
        return error_system(errno, "cannot open the kernel programs");
    bool has_tracepoint = kernel_has_tracepoint(session, "sched_exit_tp");
    programs->rodata->threshold = waits->threshold;
    programs->rodata->switch_gives_state = kernel_switch_gives_state(session);
    programs->rodata->has_resume_tracepoint = has_tracepoint;
    programs->rodata->interrupts = interrupt_layout_find(session);
    bpf_map__set_max_entries(programs->maps.adopted_threads,
                             count_adoptable_threads(session_settings(session)->target));
    bpf_program__set_autoload(programs->progs.weft_wait_end, has_tracepoint);
    bpf_program__set_autoload(programs->progs.weft_wait_probe,
                              !has_tracepoint && !access(KPROBE_SUPPORT, F_OK));
    bool is_light = session_settings(session)->light;
    if (is_light)
        programs->rodata->stint_settings = stint_constants();
    bpf_program__set_autoload(programs->progs.weft_stint_exit, is_light);
    bpf_program__set_autoload(programs->progs.weft_stint_open, is_light);
    TRY(kernel_load(session, programs->obj));
    if (is_light)
        programs->links.weft_stint_open =
            bpf_program__attach_iter(programs->progs.weft_stint_open, NULL);
    programs->links.weft_wait_open = bpf_program__attach_iter(programs->progs.weft_wait_open, NULL);
    if (!programs->links.weft_wait_open || (is_light && !programs->links.weft_stint_open))
        return error_system(errno, "cannot make an iterator over the threads");
    struct bpf_link *probe = attach_probe(programs->progs.weft_wait_probe);
    if (probe) {
        TRY(kernel_keep_link(session, probe));
    } else if (!has_tracepoint) {
        programs->bss->ends_at_switch = true;
        session_warn(session, "waits will have no user stacks: that takes %s, or Linux 6.15",
                     bpf_program__autoload(programs->progs.weft_wait_probe)
                         ? "a kprobe, which was refused"
                         : "kprobes");
    }
    return kernel_attach(session, programs->obj);
}

static void destroy(void *state)
{
    struct waits *waits = state;
    waits_bpf__destroy(waits->programs);
    map_deinit_and_free(&waits->traced_since);
    map_deinit_and_free(&waits->lock_notes);
    owner_table_deinit(&waits->owners);
    buffer_deinit(&waits->first_lock_waits);
    buffer_deinit(&waits->open_stints);
    open_waits_deinit(&waits->open);
    free(waits);
}
DEFINE_CLEANUP(struct waits, destroy)

static struct error *create(struct session *session, void **state)
{
    CLEANUP(destroy_scoped) struct waits *waits = calloc(1, sizeof *waits);
    if (!waits)
        return error_no_memory();
    const struct settings *settings = session_settings(session);
    uint64_t usual = settings->light ? LIGHT_WAIT_THRESHOLD_DEFAULT : WAIT_THRESHOLD_DEFAULT;
    *waits = (struct waits){
        .session = session,
        .threshold = settings->wait_threshold ?: usual,
        .open_stream = {refresh_open, deliver_open},
        .end = TIME_NEVER,
    };
    TRY(load(waits));
    kernel_on_record(session, RECORD_WAIT, on_wait, waits);
    kernel_on_record(session, RECORD_FILE_LOCK_WAIT, on_file_lock_wait, waits);
    kernel_on_record(session, RECORD_STINT, on_stint, waits);
    /* Waits always have stacks, and --stacks may say so too. */
    session_wants_stack(session, own_types[OWN_WAIT].name);
    char text[24];
    snprintf(text, sizeof text, "%" PRIu64, waits->threshold);
    TRY(session_set_attribute(session, "wait_threshold", text));
    TRY(session_add_stream(session, &waits->open_stream));
    *state = TAKE(waits);
    return NULL;
}

static struct error *start(void *state)
{
    struct waits *waits = state;
    enum target_kind target = session_settings(waits->session)->target;
    waits->light = session_light(waits->session);
    waits->started = session_latest(waits->session);
    if (target != TARGET_CGROUP)
        waits->programs->bss->adoptions_end = clock_now();
    if (target == TARGET_COMMAND)
        owner_table_add_process(&waits->owners, session_command_pid(waits->session));
    else
        TRY(open_waits_note(waits->programs->links.weft_wait_open, &waits->first_lock_waits));
    waits->programs->bss->lists_all = true;
    return NULL;
}

static void note_first_locks(void *state, uint64_t now)
{
    (void)now;
    struct waits *waits = state;
    const struct buffer *records = &waits->first_lock_waits;
    for (size_t at = 0; at < records->size; at += sizeof(struct wait_record)) {
        const struct wait_record *record = (const void *)(records->data + at);
        if (record->wait.since == WAIT_BEFORE_TRACING)
            note_lock(waits, record);
    }
    buffer_deinit(&waits->first_lock_waits);
}

static void snapshot(void *state, uint64_t ts)
{
    struct waits *waits = state;
    CLEANUP(open_waits_deinit) struct open_waits open = {0};
    AUTO_ERROR struct error *error =
        open_waits_collect(&open, waits->programs->links.weft_wait_open, ts)
            ?: collect_open_stints(waits);
    if (error)
        session_emit_uncounted(waits->session, ts, NULL, LOSS_OF_WAITS, error->message);
    else
        emit_open_waits(waits, &open);
    add_open_stints(waits, ts);
}

static void stopping(void *state)
{
    struct waits *waits = state;
    __atomic_store_n(&waits->programs->bss->frozen, true, __ATOMIC_SEQ_CST);
    uint64_t end = clock_now();
    struct error *error =
        open_waits_collect(&waits->open, waits->programs->links.weft_wait_open, end)
            ?: collect_open_stints(waits);
    if (error)
        session_fail(waits->session, error);
    else
        waits->end = end;
}

static void finish(void *state, uint64_t end)
{
    const struct waits *waits = state;
    session_emit_lost(waits->session, end, CPU_UNKNOWN, NULL, LOSS_OF_WAITS,
                      waits->programs->bss->missed,
                      "the kernel did not report both ends of a wait");
}

const struct source_class waits_source = {
    .name = "waits",
    .needs_kernel = true,
    .create = create,
    .start = start,
    .poll = note_first_locks,
    .process_changed = process_changed,
    .snapshot = snapshot,
    .stopping = stopping,
    .finish = finish,
    .destroy = destroy,
};
