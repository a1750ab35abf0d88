/* The syscalls source: gives its plans to the kernel programs or the tracer, and emits events. */
#include <bpf/bpf.h>
#include <errno.h>

#include "base/buffer.h"
#include "base/units.h"
#include "record/sources/common/kernel_fields.h"
#include "record/sources/common/rootless.h"
#include "record/sources/common/socket_calls.h"
#include "record/sources/common/spreading.h"
#include "record/sources/source.h"
#include "record/sources/syscalls/earlier_calls.h"
#include "record/sources/syscalls/plans.h"
#include "record/sources/syscalls/signals.h"
#include "record/sources/syscalls/syscalls.bpf.skel.h"
#include "record/sources/syscalls/syscalls_direct.bpf.skel.h"
#include "record/sources/syscalls/uring.h"

struct syscall_source {
    struct session *session;
    struct bpf_object *object;
    struct kernel_layout kernel;
    struct arena arena;
    struct call_plans plans;
    struct signal_types signal_types;
    struct earlier_calls earlier_calls;
    struct uring_work uring;
    struct map earlier_types;                         /* by the address of the usual type */
    struct call_decoder *other_decoders[THREADS_MAX]; /* each is made by its thread */
    struct call_decoder decoder;
};

/* NULL without memory. */
static struct call_decoder *other_decoder(struct syscall_source *source, uint32_t thread)
{
    struct call_decoder **decoder = &source->other_decoders[thread - 1];
    if (UNLIKELY(!*decoder) && (*decoder = calloc(1, sizeof **decoder))) {
        (*decoder)->late_memory = source->decoder.late_memory;
        (*decoder)->keeps_secrets = source->decoder.keeps_secrets;
        file_names_share(&(*decoder)->names, &source->decoder.names);
    }
    return *decoder;
}

/* The type with an attribute by which a reader knows that the time is not the call's start. */
static const struct event_type *in_progress(struct syscall_source *source,
                                            const struct event_type *usual)
{
    struct event_type *type = map_get(&source->earlier_types, (uintptr_t)usual);
    if (type)
        return type;
    struct attribute *attributes =
        arena_allocate(&source->arena, (usual->attribute_count + 1) * sizeof *attributes);
    type = arena_copy(&source->arena, usual, sizeof *usual);
    if (!attributes || !type || !map_put(&source->earlier_types, (uintptr_t)usual, type))
        return NULL;
    for (uint32_t i = 0; i < usual->attribute_count; i++)
        attributes[i] = usual->attributes[i];
    attributes[type->attribute_count++] = (struct attribute){ATTRIBUTE_IN_PROGRESS, "true"};
    type->attributes = attributes;
    return type;
}

static inline void emit_call(struct syscall_source *source, const struct kernel_record *record,
                             bool is_earlier)
{
    const struct piece_header *head = &record->header->piece;
    enum side side = head->kind - RECORD_ENTRY;
    const struct call_layout *layout = call_plans_layout(&source->plans, head->detail & CALL_PLAN);
    struct value values[CALL_FIELDS_MAX];
    struct call_decoder *decoder = &source->decoder;
    if (record->thread && !(decoder = other_decoder(source, record->thread)))
        return session_fail(source->session, error_no_memory());
    const struct event_type *type =
        layout ? call_decode(decoder, &layout->sides[side], record, side, values) : NULL;
    if (type && is_earlier)
        type = in_progress(source, type);
    if (UNLIKELY(!type))
        return session_fail(source->session, error_no_memory());
    struct event event = kernel_event(source->session, record, type, values);
    event.files = decoder->names.files;
    event.file_count = decoder->names.count;
    session_emit(source->session, &event);
}

static void on_call(void *state, const struct kernel_record *record)
{
    struct syscall_source *source = state;
    earlier_calls_notice(&source->earlier_calls, record->header->tid);
    emit_call(source, record, false);
}

static void on_earlier_call(void *state, const struct kernel_record *record)
{
    emit_call(state, record, true);
}

/* Under ptrace, attaching makes each blocked call start again, and so it is seen anyway. */
static void process_changed(void *state, const struct process_change *change)
{
    struct syscall_source *source = state;
    const struct settings *settings = session_settings(source->session);
    struct error *error = change->kind == PROCESS_ATTACHED && settings->shows_earlier_calls &&
                                  settings->target == TARGET_PIDS && source->object
                              ? earlier_calls_read(&source->earlier_calls, change->task->pid)
                              : NULL;
    if (error)
        session_fail(source->session, error);
    if (change->kind == PROCESS_EXITED || change->kind == PROCESS_EXECED)
        uring_give_up(&source->uring, change->task->pid, change->ts);
}

static void records_lost(void *state, uint64_t from, uint64_t until)
{
    (void)from;
    struct syscall_source *source = state;
    source->uring.doubted_until = MAX(source->uring.doubted_until, until);
}

static void finish(void *state, uint64_t end)
{
    struct syscall_source *source = state;
    uring_give_up(&source->uring, 0, end);
}

/* While earlier calls are held back, any record may change what is held. */
static void allow_spreading(void *state, uint64_t now)
{
    (void)now;
    struct syscall_source *source = state;
    bool is_allowed = !source->earlier_calls.by_tid.count;
    session_spread_by_ring(source->session, RECORD_ENTRY, is_allowed);
    session_spread_by_ring(source->session, RECORD_EXIT, is_allowed);
}

static void on_signal(void *state, const struct kernel_record *record)
{
    struct syscall_source *source = state;
    struct value values[SIGNAL_FIELDS];
    const struct event_type *type = signal_decode(&source->signal_types, record->header, values);
    struct event event = kernel_event(source->session, record, type, values);
    session_emit(source->session, &event);
}

static bool wants_stack(struct syscall_source *source, const char *prefix, const char *call)
{
    char name[64];
    snprintf(name, sizeof name, "%s%s", prefix, call);
    return session_wants_stack(source->session, name);
}

static void ask_for_stacks(struct syscall_source *source, struct syscall_constants *constants)
{
    bool wants_any = session_settings(source->session)->stacks.count;
    for (uint32_t i = 0; wants_any && i < source->plans.count; i++) {
        const char *name = call_plans_name(&source->plans, i);
        struct plan *plan = &source->plans.plans[i];
        if (!(plan->flags & PLAN_SELECTED))
            continue;
        if (wants_stack(source, SYSCALL_ENTRY_PREFIX, name)) {
            plan->flags |= PLAN_ENTRY_STACK;
            constants->entry_stack = true;
        }
        if (wants_stack(source, SYSCALL_EXIT_PREFIX, name)) {
            plan->flags |= PLAN_EXIT_STACK;
            constants->exit_stack = true;
        }
    }
    constants->signal_stack = session_wants_stack(source->session, EVENT_SIGNAL);
}

static void mark_followed_calls(struct syscall_constants *constants)
{
    for (size_t number = 0; number < PLAN_UNKNOWN; number++) {
        uint64_t bit = UINT64_C(1) << number % 64;
        if (socket_call_matters_at_entry(socket_call_shapes[number]))
            constants->followed[SIDE_ENTRY][number / 64] |= bit;
        if (socket_call_matters_at_exit(socket_call_shapes[number]))
            constants->followed[SIDE_EXIT][number / 64] |= bit;
    }
}

static struct error *load(struct syscall_source *source, bool is_direct,
                          const struct syscall_constants *constants, uint32_t ring_count)
{
    size_t size;
    const void *image =
        is_direct ? syscalls_direct_bpf__elf_bytes(&size) : syscalls_bpf__elf_bytes(&size);
    LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "weft_calls",
                .btf_custom_path = kernel_open_options(source->session)->btf_custom_path);
    bpf_object__close(source->object);
    source->object = bpf_object__open_mem(image, size, &options);
    if (!source->object)
        return error_system(errno, "cannot open the system call programs");
    struct bpf_map *settings = bpf_object__find_map_by_name(source->object, ".rodata.calls");
    struct bpf_map *layout = bpf_object__find_map_by_name(source->object, ".rodata.layout");
    struct bpf_map *captures = bpf_object__find_map_by_name(source->object, "captures");
    if (bpf_map__set_initial_value(settings, constants, sizeof *constants) ||
        bpf_map__set_initial_value(layout, &source->kernel, sizeof source->kernel) ||
        bpf_map__set_max_entries(captures, ring_count))
        return error_system(errno, "cannot set up the system call programs");
    uring_choose_programs(&source->uring, source->object, &source->kernel,
                          source->plans.has_io_uring);
    return kernel_load(source->session, source->object);
}

static struct error *send_plans(struct syscall_source *source)
{
    uint32_t indexes[PLANS], count = source->plans.count;
    for (uint32_t i = 0; i < count; i++)
        indexes[i] = i;
    int map = bpf_object__find_map_fd_by_name(source->object, "plans");
    if (bpf_map_update_batch(map, indexes, source->plans.plans, &count, NULL))
        return error_system(errno, "cannot tell the kernel which system calls to record");
    return NULL;
}

static struct error *start_programs(struct syscall_source *source,
                                    struct syscall_constants *constants)
{
    TRY(kernel_fields_learn(source->session, &source->kernel));
    mark_followed_calls(constants);
    uint32_t ring_count = session_cpu_count(source->session) * RING_LANES;
    if (!file_names_init(&source->decoder.names, ring_count))
        return error_no_memory();
    /* A kernel that is new enough may still lack the means, as when its JIT is turned off. */
    bool is_direct = source->kernel.word_type;
    AUTO_ERROR struct error *refusal = is_direct ? load(source, true, constants, ring_count) : NULL;
    if (!is_direct || refusal)
        TRY(load(source, false, constants, ring_count));
    if (refusal)
        session_warn(source->session, SLOWER_PROGRAMS("syscalls"));
    TRY(send_plans(source));
    source->decoder.late_memory = bpf_object__find_map_fd_by_name(source->object, "late_memory");
    TRY(uring_attach(&source->uring, source->object));
    return kernel_attach(source->session, source->object);
}

static struct error *note_selection(struct session *session, const struct text_list *lists)
{
    AUTO_BUFFER struct buffer text = {0};
    for (size_t i = 0; i < lists->count; i++)
        buffer_printf(&text, "%s%s", i ? "," : "", lists->items[i]);
    return session_set_attribute(session, "syscalls", lists->count ? buffer_text(&text) : "all");
}

static void syscalls_destroy(void *state)
{
    struct syscall_source *source = state;
    bpf_object__close(source->object);
    earlier_calls_deinit(&source->earlier_calls);
    map_deinit(&source->earlier_types);
    uring_deinit(&source->uring);
    for (size_t i = 0; i < THREADS_MAX; i++) {
        if (source->other_decoders[i])
            arena_deinit(&source->other_decoders[i]->masked_words);
        free(source->other_decoders[i]);
    }
    file_names_deinit(&source->decoder.names);
    arena_deinit(&source->decoder.masked_words);
    arena_deinit(&source->arena);
    free(source);
}
DEFINE_CLEANUP(struct syscall_source, syscalls_destroy)

static struct error *syscalls_create(struct session *session, void **state)
{
    CLEANUP(syscalls_destroy_scoped) struct syscall_source *source = calloc(1, sizeof *source);
    if (source)
        uring_init(&source->uring, session);
    if (!source || !signal_types_init(&source->signal_types, &source->arena))
        return error_no_memory();
    source->session = session;
    const struct settings *settings = session_settings(session);
    source->decoder.keeps_secrets = settings->keeps_secrets;
    TRY(call_plans_init(&source->plans, &source->arena, &settings->syscalls, settings->data_bytes));
    TRY(note_selection(session, &settings->syscalls));
    if (settings->data_bytes > CONTENTS_MAX)
        session_warn(session, "--data keeps at most %s of a call's buffers",
                     format_size(CONTENTS_MAX).text);
    struct syscall_constants constants = {.data_bytes = MIN(settings->data_bytes, CONTENTS_MAX)};
    ask_for_stacks(source, &constants);
    source->earlier_calls = (struct earlier_calls){
        session, {source->plans.plans, constants.data_bytes}, on_earlier_call, source};
    session_on_record(session, RECORD_ENTRY, on_call, source);
    session_on_record(session, RECORD_EXIT, on_call, source);
    session_on_record(session, RECORD_SIGNAL, on_signal, source);
    struct rootless_wishes *wishes = session_wishes(session);
    if (wishes) {
        wishes->plans = source->plans.plans;
        wishes->data_bytes = constants.data_bytes;
        wishes->stack_on[RECORD_SIGNAL] = constants.signal_stack;
        source->decoder.late_memory = -1;
    } else {
        TRY(start_programs(source, &constants));
    }
    *state = TAKE(source);
    return NULL;
}

const struct source_class syscalls_source = {
    .name = "syscalls",
    .needs_kernel = true,
    .stand_ins = MEANS_PTRACE,
    .create = syscalls_create,
    .poll = allow_spreading,
    .process_changed = process_changed,
    .records_lost = records_lost,
    .finish = finish,
    .destroy = syscalls_destroy,
};
