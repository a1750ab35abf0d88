/* Loads and attaches the programs that --probe comes to, and turns their records into events. */
#include <bpf/bpf.h>
#include <errno.h>
#include <sched.h>

#include "base/clock.h"
#include "base/map.h"
#include "probe/program/wire.h"
#include "record/sources/probes/follower.h"
#include "record/sources/probes/goroutines.h"
#include "record/sources/probes/specs.h"
#include "record/sources/probes/switchers.h"
#include "record/sources/probes/user_code.h"
#include "record/sources/probes/user_maps.h"

#include "record/sources/probes/probes.bpf.skel.h"

/* The room for calls that have begun, in all threads together. */
#define CALLS_BYTES (8U << 20)
#define CALLS_MOST 32768U
#define CALL_OVERHEAD 64

struct probes_source {
    struct session *session;
    struct probe_set set;
    struct probes_bpf *object;
    struct routines routines;
    struct user_objects user_objects;
    struct user_maps user_maps;
    int joined_types; /* those of the routines and of the users' objects, or -1 */
    struct gap_queue gaps;
    struct probed_files files;
    ARRAY(const struct probe_site *) sites; /* of all sets so far */
    size_t later_sets;
    descriptor_list kernel_descriptors;
    struct probe_follower *follower;
    struct switchers *switchers;
    struct goroutine_tracker goroutines;
    ARRAY(struct value) values;
    uint64_t next_sweep;
    uint64_t missed_returns; /* that are yet to be reported */
    bool has_ended_threads, told_of_room;
};

static bool is_asked_for(const struct settings *settings)
{
    return settings->probes.count || settings->bpf_objects.count || settings->tls ||
           settings->goroutines;
}

static struct error *add_sites(struct probes_source *source, const struct probe_set *set)
{
    for (size_t i = 0; i < set->sites.count; i++) {
        const struct probe_site *site = &set->sites.items[i];
        if (!ARRAY_PUSH(&source->sites, site) ||
            !ARRAY_RESERVE(&source->values, probe_event_value_count(site->layout->event) + 1))
            return error_no_memory();
    }
    return NULL;
}

/* A number past the known ones is from a new build of a probed file. */
static struct error *learn_site(struct probes_source *source, uint32_t number)
{
    while (number >= source->sites.count) {
        const struct probe_set *set = probed_files_set(&source->files, source->later_sets++);
        TRY(set ? add_sites(source, set) : error_failed("a hit names a probe that was never set"));
    }
    return NULL;
}

static void on_record(void *state, const struct kernel_record *record)
{
    struct probes_source *source = state;
    struct error *error = learn_site(source, record->header->piece.detail);
    if (error) {
        session_fail(source->session, error);
        return;
    }
    const struct probe_site *site = source->sites.items[record->header->piece.detail];
    const struct payload_layout *layout = site->layout;
    const struct probe_event *plan = layout->event;
    const uint8_t *payload = (const uint8_t *)(record->header + 1);
    struct slot_data slots[EVENT_SLOTS_MAX];
    for (uint32_t i = 0; i < plan->slot_count; i++) {
        slots[i] = (struct slot_data){payload + layout->offsets[i], 0, payload[i]};
        if (plan->slots[i].is_string)
            slots[i].length = (uint32_t)strnlen((const char *)slots[i].bytes, plan->slots[i].size);
    }
    /* The members of structs follow the fields, so the fields are moved to make room for `dur`. */
    struct value *values = source->values.items;
    struct value duration = value_missing(VALUE_UNKNOWN);
    probe_event_decode(plan, site->site, slots, values + 1);
    memmove(values, values + 1, plan->all_field_count * sizeof *values);
    if (layout->probe->goroutine_use) {
        goroutines_on_hit(&source->goroutines, site, record, values);
        return;
    }
    if (layout_is_return(layout) && payload[plan->slot_count] == VALUE_PRESENT)
        duration = value_unsigned(*(const uint64_t *)(payload + layout->offsets[plan->slot_count]));
    values[plan->all_field_count] = duration;

    struct event event = kernel_event(source->session, record, &layout->filter_type, values);
    /* The kernel lets through what it cannot decide. */
    if (layout->is_filter_partial && !filter_matches(layout->probe->filter, &event))
        return;
    values[plan->type.field_count] = duration;
    event.type = &layout->type;
    session_emit(source->session, &event);
}

static bool wants_stack(void *session, const char *event_name)
{
    return session_wants_stack(session, event_name);
}

static struct error *load_routines(struct probes_source *source)
{
    const struct probe_set *set = &source->set;
    routines_prepare();
    struct probes_bpf *object = source->object =
        probes_bpf__open_opts(kernel_open_options(source->session));
    if (!object)
        return error_system(errno, "cannot open the kernel programs");
    uint32_t cpus = (uint32_t)MAX(libbpf_num_possible_cpus(), 1);
    /* A later build may have larger structs. Each call copies all of its room, so that gets less.
     */
    source->files.call_room = set->call_size ? set->call_size + 32 : 0;
    source->files.payload_room = MAX(2 * set->payload_size + 256, source->files.call_room);
    uint32_t call_size =
        sizeof(struct workspace) - offsetof(struct workspace, entry_time) + source->files.call_room;
    /* A filter reads 8 bytes from wherever a number begins. */
    uint32_t workspace_size = sizeof(struct workspace) + source->files.payload_room + 8;
    bpf_map__set_max_entries(object->maps.workspaces,
                             cpus * WORKSPACES_PER_CPU + WORKSPACES_SHARED);
    bpf_map__set_value_size(object->maps.workspaces, ALIGN_UP(workspace_size, 64));
    bpf_map__set_max_entries(
        object->maps.calls,
        set->call_size ? MIN(CALLS_BYTES / (call_size + CALL_OVERHEAD), CALLS_MOST) : 1);
    bpf_map__set_value_size(object->maps.calls, call_size);
    bpf_map__set_max_entries(object->maps.wakeups, cpus);
    bpf_map__set_autocreate(object->maps.wakeups, set->uses_vectors);
    return routines_load(source->session, object->obj, &source->routines);
}

static struct error *load_user_objects(struct probes_source *source)
{
    TRY(user_maps_check_room(&source->user_maps, &source->user_objects));
    TRY(user_code_load(&source->user_objects, &source->routines, &source->joined_types));
    return user_maps_init(&source->user_maps, &source->user_objects);
}

static struct error *load_kernel_programs(struct probes_source *source, bool kretprobes)
{
    const struct probe_set *set = &source->set;
    for (size_t i = 0; i < set->programs.count; i++) {
        struct loaded_program loaded = {&set->programs.items[i], -1};
        enum probe_hook hook = loaded.program->hook;
        if (hook == HOOK_UPROBE || (hook == HOOK_KRETPROBE) != kretprobes)
            continue;
        TRY(probe_program_load(set, &source->routines, &loaded));
        if (!ARRAY_PUSH(&source->kernel_descriptors, loaded.fd)) {
            close(loaded.fd);
            return error_no_memory();
        }
        TRY(attach_kernel_program(set, &loaded, &source->kernel_descriptors));
        TRY(kernel_count_skips(source->session, loaded.fd));
    }
    return NULL;
}

static void destroy(void *state)
{
    struct probes_source *source = state;
    if (source->follower)
        follower_destroy(source->follower);
    if (source->switchers)
        switchers_destroy(source->switchers);
    descriptor_list_close(&source->kernel_descriptors);
    probed_files_deinit(&source->files);
    goroutines_deinit(&source->goroutines);
    gap_queue_deinit(&source->gaps);
    routines_deinit(&source->routines);
    probes_bpf__destroy(source->object);
    probe_set_deinit(&source->set);
    close_scoped(&source->joined_types);
    user_maps_deinit(&source->user_maps);
    user_objects_deinit(&source->user_objects);
    free(source->values.items);
    free(source->sites.items);
    free(source);
}
DEFINE_CLEANUP(struct probes_source, destroy)

static struct error *create(struct session *session, void **state)
{
    CLEANUP(destroy_scoped) struct probes_source *source = calloc(1, sizeof *source);
    if (!source)
        return error_no_memory();
    source->session = source->goroutines.session = source->user_maps.session = session;
    source->joined_types = -1;
    TRY(user_objects_open(&source->user_objects, &session_settings(session)->bpf_objects));
    struct probe_set *set = &source->set;
    *set =
        (struct probe_set){.kernel_types = kernel_types(session), .context = session, wants_stack};
    TRY(probe_set_build_for(set, session_settings(session), &source->user_objects));
    TRY(add_sites(source, set));
    TRY(gap_queue_init(&source->gaps, session));
    source->files =
        (struct probed_files){session_settings(session), set, &source->routines,
                              .gaps = &source->gaps, .sets_lock = PTHREAD_MUTEX_INITIALIZER};
    TRY(load_routines(source));
    TRY(load_user_objects(source));
    /* The newest kprobe at a place runs first. So the others see the true return address. */
    TRY(load_kernel_programs(source, true));
    TRY(load_kernel_programs(source, false));
    source->files.calls = bpf_map__fd(source->object->maps.calls);
    TRY(probed_files_init(&source->files));
    if (source->files.files.count)
        TRY(follower_create(session, &source->files, &source->follower));
    for (size_t i = 0; i < set->notes.count; i++)
        session_warn(session, "%s", set->notes.items[i]);
    kernel_on_record(session, RECORD_PROBE, on_record, source);
    *state = TAKE(source);
    return NULL;
}

static struct error *start(void *state)
{
    struct probes_source *source = state;
    if (source->set.uses_vectors) {
        TRY(switchers_create(bpf_map__fd(source->object->maps.wakeups), &source->switchers));
        if (!switchers_have_priority(source->switchers))
            session_warn(source->session,
                         "floats in registers will often be null: reading them takes a thread of "
                         "real-time priority, which is refused here");
    }
    return source->follower ? follower_start(source->follower) : NULL;
}

/*
 * Frees the room of the calls that cannot be in progress, and counts those that a kretprobe must
 * then have missed: all of a thread that has ended, and at the end all but one of any other.
 */
static void sweep_calls(struct probes_source *source, bool is_end)
{
    CLEANUP(map_deinit) struct map seen = {0};
    int calls = bpf_map__fd(source->object->maps.calls);
    struct call_key key, next;
    for (bool has_next = !bpf_map_get_next_key(calls, NULL, &next); has_next;) {
        key = next;
        has_next = !bpf_map_get_next_key(calls, &key, &next);
        uint64_t pair = (uint64_t)key.tid << 32 | key.site;
        bool is_over = map_get(&seen, pair) ||
                       (key.tid && sched_getscheduler((pid_t)key.tid) < 0 && errno == ESRCH);
        if (is_over && !bpf_map_delete_elem(calls, &key))
            source->missed_returns +=
                key.site < source->set.sites.count &&
                source->set.sites.items[key.site].layout->probe->hook == HOOK_KPROBE;
        if (is_end && key.tid && !map_put(&seen, pair, source))
            return;
    }
}

static void report_missed_returns(struct probes_source *source, uint64_t ts)
{
    if (source->missed_returns)
        session_emit_lost(source->session, ts, CPU_UNKNOWN, NULL, LOSS_OF_PROBES,
                          source->missed_returns, "returns that a kretprobe missed earlier");
    source->missed_returns = 0;
}

static void poll_source(void *state, uint64_t now)
{
    struct probes_source *source = state;
    const volatile struct probes_bpf__bss *shared = source->object->bss;
    if (source->follower)
        follower_poll(source->follower);
    gap_queue_poll(&source->gaps, now);
    if (source->set.call_size && source->has_ended_threads && now >= source->next_sweep) {
        sweep_calls(source, false);
        source->has_ended_threads = false;
        /* A sweep may take a hundredth of the time. */
        source->next_sweep = now + MAX(100 * (clock_now() - now), 100 * MILLISECOND);
    }
    if (shared->calls_refused && !source->told_of_room) {
        source->told_of_room = true;
        session_warn(source->session,
                     "over %u probed calls are in progress: the returns of further ones are "
                     "counted as lost, and values from their entries are null",
                     bpf_map__max_entries(source->object->maps.calls));
    }
}

static void process_changed(void *state, const struct process_change *change)
{
    struct probes_source *source = state;
    source->has_ended_threads |= change->kind == THREAD_EXITED;
    report_missed_returns(source, change->ts);
    goroutines_process_changed(&source->goroutines, change);
    if (source->follower)
        follower_process_changed(source->follower, change);
}

static void records_lost(void *state, uint64_t from, uint64_t until)
{
    struct probes_source *source = state;
    (void)from;
    source->goroutines.trusted_from = MAX(source->goroutines.trusted_from, until);
}

static void snapshot(void *state, uint64_t ts)
{
    struct probes_source *source = state;
    goroutines_emit_open(&source->goroutines, ts);
    user_maps_emit(&source->user_maps, ts, false);
}

static void stop(void *state)
{
    struct probes_source *source = state;
    if (source->follower)
        follower_stop(source->follower);
}

static void finish(void *state, uint64_t end)
{
    struct probes_source *source = state;
    if (source->set.has_kretprobes)
        sweep_calls(source, true);
    report_missed_returns(source, end);
    goroutines_emit_open(&source->goroutines, end);
    if (source->follower)
        follower_finish(source->follower);
    gap_queue_finish(&source->gaps, end);
    user_maps_emit(&source->user_maps, end, true);
}

const struct source_class probes_source = {
    .name = "probes",
    .is_asked_for = is_asked_for,
    .needs_kernel = true,
    .create = create,
    .start = start,
    .poll = poll_source,
    .process_changed = process_changed,
    .records_lost = records_lost,
    .snapshot = snapshot,
    .stop = stop,
    .finish = finish,
    .destroy = destroy,
};
