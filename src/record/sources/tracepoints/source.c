/* Any of the kernel's tracepoints, with the fields that its format describes. */
#include <bpf/bpf.h>
#include <errno.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "record/sources/common/spreading.h"
#include "record/sources/source.h"
#include "record/sources/tracepoints/hooks.h"
#include "record/sources/tracepoints/program.h"
#include "record/sources/tracepoints/witness.h"

#include "record/sources/tracepoints/tracepoints.bpf.skel.h"

#define NAMES_SHOWN 5
#define SLOW_TO_RELEASE 100 /* tracepoints */
#define DESCRIPTORS_EACH 4
#define DESCRIPTORS_SPARE 1024

struct tracepoints_source {
    struct session *session;
    struct tracefs tracefs;
    struct tracepoint_selection selection;
    struct tracepoints_bpf *programs;
    struct routines routines;
    struct hook_set hooks;
    struct witnesses witnesses;
    ARRAY(int) counted_programs; /* emitted ones, kept open for the kernel's count of skips */
    struct ftrace_values values[THREADS_MAX + 1];

    /* Skipped hits are found in `poll`, which may not emit, so they come as a stream. */
    struct stream losses;
    uint64_t skipped;
    uint64_t skipped_since;
    uint64_t checked_at;
};

static void on_record(void *state, const struct kernel_record *record)
{
    struct tracepoints_source *source = state;
    const struct tracepoint_record *hit = (const void *)record->header;
    const struct tracepoint *tracepoint = &source->selection.items[hit->header.piece.detail];
    const struct value *values = ftrace_decode(
        tracepoint->format, (const uint8_t *)hit + sizeof *hit - RAW_COMMON_SIZE,
        hit->header.piece.size - sizeof *hit + RAW_COMMON_SIZE, &source->values[record->thread]);
    struct task task = task_from_record(&hit->header, hit->comm);
    struct event event =
        kernel_event_of(source->session, record, &task, &tracepoint->format->type, values);
    if (!tracepoint->filter || filter_matches(tracepoint->filter, &event))
        session_emit(source->session, &event);
}

static void check_witnesses(struct tracepoints_source *source, uint64_t now, bool thorough)
{
    if (!source->programs->bss->is_recording)
        return;
    if (!source->skipped)
        source->skipped_since = source->checked_at;
    source->skipped += witnesses_take_skipped(&source->witnesses, thorough);
    source->checked_at = now;
}

static uint64_t refresh_losses(struct stream *stream, unsigned *pressure)
{
    (void)pressure;
    const struct tracepoints_source *source =
        CONTAINER_OF(stream, struct tracepoints_source, losses);
    return source->skipped ? source->skipped_since : TIME_NEVER;
}

static uint64_t deliver_losses(struct stream *stream, uint64_t until)
{
    struct tracepoints_source *source = CONTAINER_OF(stream, struct tracepoints_source, losses);
    if (source->skipped && source->skipped_since <= until) {
        session_emit_lost_between(source->session, source->skipped_since, source->checked_at,
                                  LOSS_OF_TRACEPOINTS, source->skipped,
                                  "tracepoint hit within another tracing program");
        source->skipped = 0;
    }
    return refresh_losses(stream, NULL);
}

/* The program for a tracepoint that has no filter. */
static struct bpf_program *shared_program(const struct tracepoints_source *source,
                                          const struct tracepoint *tracepoint)
{
    const struct tracepoints_bpf *programs = source->programs;
    if (is_of_system_calls(tracepoint->format))
        return tracepoint->wants_stack ? programs->progs.weft_unwitnessed_stack
                                       : programs->progs.weft_unwitnessed;
    return tracepoint->wants_stack ? programs->progs.weft_tracepoint_stack
                                   : programs->progs.weft_tracepoint;
}

static struct error *load_programs(struct tracepoints_source *source)
{
    for (size_t i = 0; i < source->selection.count; i++) {
        struct tracepoint *tracepoint = &source->selection.items[i];
        const struct ftrace_format *format = tracepoint->format;
        tracepoint->wants_stack = session_wants_stack(source->session, format->type.name);
        tracepoint->wants_stack |= session_wants_stack(source->session, format->name);
        tracepoint->wants_stack |= session_wants_stack(source->session, format->system);
        tracefs_prepare_names(&source->tracefs, format);
    }
    int cpu_count = libbpf_num_possible_cpus();
    if (cpu_count < 0)
        return error_system(-cpu_count, "cannot count the CPUs");
    routines_prepare();
    struct tracepoints_bpf *programs = source->programs =
        tracepoints_bpf__open_opts(kernel_open_options(source->session));
    if (!programs)
        return error_system(errno, "cannot open the kernel programs");
    bpf_map__set_max_entries(programs->maps.plans, (uint32_t)source->selection.count + 1);
    bpf_map__set_max_entries(programs->maps.tallies, (uint32_t)cpu_count);
    struct bpf_program *unwitnessed[] = {programs->progs.weft_unwitnessed,
                                         programs->progs.weft_unwitnessed_stack};
    bpf_program__set_autoload(programs->progs.weft_tracepoint_stack, false);
    for (size_t i = 0; i < COUNT_OF(unwitnessed); i++)
        bpf_program__set_autoload(unwitnessed[i], false);
    for (size_t i = 0; i < source->selection.count; i++)
        if (!source->selection.items[i].filter)
            bpf_program__set_autoload(shared_program(source, &source->selection.items[i]), true);
    TRY(routines_load(source->session, programs->obj, &source->routines));
    for (size_t i = 0; i < COUNT_OF(unwitnessed); i++)
        if (bpf_program__autoload(unwitnessed[i]))
            TRY(kernel_count_skips(source->session, bpf_program__fd(unwitnessed[i])));
    return witnesses_init(&source->witnesses, programs->maps.tallies);
}

static struct error *store_plan(struct tracepoints_source *source, uint32_t index,
                                const struct tracepoint_plan *plan)
{
    if (bpf_map_update_elem(bpf_map__fd(source->programs->maps.plans), &index, plan, BPF_ANY))
        return error_system(errno, "cannot tell the kernel of it");
    return NULL;
}

static struct error *attach(struct tracepoints_source *source, uint32_t index)
{
    const struct tracepoint *tracepoint = &source->selection.items[index];
    const struct ftrace_format *format = tracepoint->format;
    struct tracepoint_plan plan;
    TRY(plan_make(format, &plan));
    TRY(store_plan(source, index, &plan));
    AUTO_CLOSE int own = -1;
    if (tracepoint->filter)
        TRY(program_load(&source->routines, tracepoint, index, &own));
    int program = own >= 0 ? own : bpf_program__fd(shared_program(source, tracepoint));
    TRY(hook_set_add(&source->hooks, format->id, program, index));
    if (!plan.has_witness && own >= 0) {
        if (!ARRAY_PUSH(&source->counted_programs, own))
            return error_no_memory();
        return kernel_count_skips(source->session, take_fd(&own));
    }
    struct error *error = plan.has_witness
                              ? witnesses_add(&source->witnesses, &source->routines, format->name)
                              : NULL;
    if (!error || error->system_code != ENOENT)
        return error;
    /* An event that is defined at run time has no raw tracepoint. */
    error_destroy(error);
    plan.has_witness = false;
    return store_plan(source, index, &plan);
}

/* All tracepoints need more than the usual hard limit, which root may raise. A command does not
 * inherit that. */
static void make_room_for_descriptors(size_t tracepoint_count)
{
    struct rlimit limit;
    rlim_t needed = DESCRIPTORS_EACH * tracepoint_count + DESCRIPTORS_SPARE;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_max < needed)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){needed, needed});
}

/* A glob also takes in other tracers' kprobes and the like, on which no such program may run. */
static struct error *attach_all(struct tracepoints_source *source)
{
    AUTO_BUFFER struct buffer names = {0};
    size_t refused = 0;
    for (uint32_t index = 0; index < source->selection.count; index++) {
        const struct tracepoint *tracepoint = &source->selection.items[index];
        const char *name = tracepoint->format->type.name;
        struct error *error = attach(source, index);
        if (!error || tracepoint->demand == DEMAND_OPTIONAL) {
            error_destroy(error);
            continue;
        }
        bool is_no_tracepoint = error->system_code == EINVAL;
        if (is_no_tracepoint && tracepoint->demand == DEMAND_GLOB &&
            ++refused < source->selection.count) {
            if (refused <= NAMES_SHOWN)
                buffer_printf(&names, "%s%s", names.size ? ", " : "", name);
            error_destroy(error);
            continue;
        }
        if (is_no_tracepoint)
            error = error_hint(error,
                               "if it is another tracer's kprobe or uprobe, use --probe instead");
        if (error->system_code == EMFILE)
            error = error_hint(
                error, "each tracepoint takes four descriptors; raise the limit with ulimit -n");
        return error_wrap(error, "%s", name);
    }
    if (refused)
        session_warn(source->session,
                     "recording without the events that take no tracepoint program: %s%s",
                     buffer_text(&names), refused > NAMES_SHOWN ? ", ..." : "");
    return NULL;
}

static void destroy(void *state)
{
    struct tracepoints_source *source = state;
    witnesses_deinit(&source->witnesses);
    while (source->counted_programs.count)
        close(source->counted_programs.items[--source->counted_programs.count]);
    free(source->counted_programs.items);
    routines_deinit(&source->routines);
    tracepoints_bpf__destroy(source->programs);
    for (size_t i = 0; i < COUNT_OF(source->values); i++)
        ftrace_values_deinit(&source->values[i]);
    tracepoint_selection_deinit(&source->selection);
    tracefs_deinit(&source->tracefs);
    /* Last, so that its orphan inherits none of the maps. */
    hook_set_deinit(&source->hooks);
    free(source);
}
DEFINE_CLEANUP(struct tracepoints_source, destroy)

static struct error *create(struct session *session, void **state)
{
    CLEANUP(destroy_scoped) struct tracepoints_source *source = calloc(1, sizeof *source);
    if (!source)
        return error_no_memory();
    source->session = session;
    source->losses = (struct stream){refresh_losses, deliver_losses};
    const struct text_list *requests = &session_settings(session)->tracepoints;
    AUTO_ERROR struct error *refusal = tracefs_init(&source->tracefs);
    if (refusal && !tracepoint_selection_is_optional(requests))
        return TAKE(refusal);
    TRY(tracepoint_selection_parse(&source->selection, &source->tracefs, requests));
    TRY(load_programs(source));
    if (!session_settings(session)->keeps_limits)
        make_room_for_descriptors(source->selection.count);
    TRY(attach_all(source));
    TRY(session_add_stream(session, &source->losses));
    kernel_on_record(session, RECORD_TRACEPOINT, on_record, source);
    /* A filter learns as it is used, so it is for one thread. */
    bool has_filter = false;
    for (size_t i = 0; i < source->selection.count; i++)
        has_filter |= source->selection.items[i].filter != NULL;
    session_spread_by_ring(session, RECORD_TRACEPOINT, !has_filter);
    *state = TAKE(source);
    return NULL;
}

static struct error *start(void *state)
{
    struct tracepoints_source *source = state;
    witnesses_start(&source->witnesses);
    source->checked_at = clock_now();
    source->programs->bss->is_recording = true;
    return NULL;
}

static void poll_witnesses(void *state, uint64_t now)
{
    check_witnesses(state, now, false);
}

static void stopping(void *state)
{
    struct tracepoints_source *source = state;
    check_witnesses(source, clock_now(), true);
    source->programs->bss->is_recording = false;
    if (source->hooks.events.count > SLOW_TO_RELEASE)
        session_warn(source->session,
                     "the kernel releases the %zu tracepoints one at a time, which takes a while\n"
                     "a process called weft-unhook waits for that; it records nothing",
                     source->hooks.events.count);
}

static bool is_asked_for(const struct settings *settings)
{
    return settings->tracepoints.count > 0;
}

static bool is_optional(const struct settings *settings)
{
    return tracepoint_selection_is_optional(&settings->tracepoints);
}

const struct source_class tracepoints_source = {
    .name = "tracepoints",
    .is_asked_for = is_asked_for,
    .is_optional = is_optional,
    .needs_kernel = true,
    .create = create,
    .start = start,
    .poll = poll_witnesses,
    .stopping = stopping,
    .destroy = destroy,
};
