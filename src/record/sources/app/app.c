/* The events that programs fire through libweft-trace. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/time_namespace.h"
#include "record/sources/app/preload.h"
#include "record/sources/app/program.h"
#include "record/sources/app/records.h"
#include "record/sources/app/rendezvous.h"
#include "record/sources/common/kernel.h"

#include "record/sources/app/doors.bpf.skel.h"

/* Both are limits: a program uses only as much memory as it has events waiting. */
#define RING_SIZE_DEFAULT (UINT64_C(32) << 20)
#define POOL_SIZE_DEFAULT (UINT64_C(128) << 20)
#define POOL_SIZE_TIGHTEST (UINT64_C(2) << 20)
#define STOCK_BUDGET (UINT64_C(256) << 20)
#define RING_SIZE_MOST (UINT64_C(8) << 30)

struct app_source {
    struct app_collector collector;
    struct app_selection selection;
    struct rendezvous *rendezvous;
    struct doors_bpf *doors; /* NULL without the kernel */
    ARRAY(struct joined_program *) programs;
    uint64_t next_review;
    bool told_of_filter;
};

static struct error *add_program(void *state, int32_t pid, const struct app_hello *hello, int fd)
{
    struct app_source *source = state;
    if (!ARRAY_RESERVE(&source->programs, source->programs.count + 1)) {
        close(fd);
        return error_no_memory();
    }
    TRY(program_create(&source->collector, pid, hello, fd,
                       &source->programs.items[source->programs.count]));
    source->programs.count++;
    return NULL;
}

static void set_control(struct app_source *source, uint32_t control)
{
    source->collector.control = control;
    for (size_t i = 0; i < source->programs.count; i++)
        program_update_control(source->programs.items[i]);
}

static void review(struct app_source *source)
{
    struct app_collector *collector = &source->collector;
    /* The kernel gives up the counter if it catches the CPUs disagreeing. */
    if (collector->control & APP_USE_COUNTER && !counter_is_clocksource())
        set_control(source, collector->control & ~APP_USE_COUNTER);
    AUTO_ERROR struct error *error =
        source->told_of_filter ? NULL : selection_check_filters(&source->selection);
    if (error)
        session_warn(collector->session, "so far, %s", error->message);
    source->told_of_filter |= error != NULL;
}

static void take_time(struct app_collector *collector)
{
    struct clock_anchor anchor = anchor_measure();
    timebase_add(&collector->timebase, anchor);
    collector->now = anchor.ns;
    collector->generation++;
}

static void poll_programs(void *state, uint64_t now)
{
    struct app_source *source = state;
    rendezvous_poll(source->rendezvous, now);
    for (size_t i = source->programs.count; i-- > 0;) {
        if (program_note(source->programs.items[i], now))
            continue;
        program_destroy(source->programs.items[i]);
        source->programs.items[i] = source->programs.items[--source->programs.count];
    }
    take_time(&source->collector);
    if (now >= source->next_review) {
        review(source);
        source->next_review = now + SECOND;
    }
}

static void process_changed(void *state, const struct process_change *change)
{
    struct app_source *source = state;
    source->collector.generation++;
    thread_ids_follow(&source->collector.threads, change);
    rendezvous_follow(source->rendezvous, change);
}

static struct error *start(void *state)
{
    struct app_source *source = state;
    take_time(&source->collector);
    source->next_review = source->collector.now + SECOND;
    return rendezvous_start(source->rendezvous);
}

/* Refusing comes first, or a program would take its closed region for damaged, and join again. */
static void stop(void *state)
{
    struct app_source *source = state;
    rendezvous_stop(source->rendezvous);
    set_control(source, source->collector.control | APP_CLOSED);
}

static void finish(void *state, uint64_t end)
{
    struct app_source *source = state;
    struct app_collector *collector = &source->collector;
    for (size_t i = 0; i < source->programs.count; i++)
        program_drain(source->programs.items[i], end);
    rendezvous_finish(source->rendezvous, end);
    selection_warn_of_unmatched(&source->selection, collector->session);
    struct error *error = selection_check_filters(&source->selection);
    if (error)
        session_fail(collector->session, error);
}

static void destroy(void *state)
{
    struct app_source *source = state;
    if (source->rendezvous) {
        stop(source);
        rendezvous_destroy(source->rendezvous);
    }
    for (size_t i = 0; i < source->programs.count; i++)
        program_destroy(source->programs.items[i]);
    free(source->programs.items);
    doors_bpf__destroy(source->doors);
    payload_deinit(&source->collector.payload);
    thread_ids_deinit(&source->collector.threads);
    type_table_deinit(&source->collector.types);
    selection_deinit(&source->selection);
    free(source);
}
DEFINE_CLEANUP(struct app_source, destroy)

static void on_door(void *state, const struct kernel_record *record)
{
    struct app_source *source = state;
    rendezvous_see_door(source->rendezvous, (int32_t)record->header->pid, record->header->ts);
}

static struct error *watch_doors(struct app_source *source, struct session *session)
{
    if (!session_has_kernel(session) || !kernel_has_tracepoint(session, "vm_unmapped_area"))
        return NULL;
    source->doors = doors_bpf__open_opts(kernel_open_options(session));
    if (!source->doors)
        return error_system(errno, "cannot open the kernel program");
    TRY(kernel_load(session, source->doors->obj));
    kernel_on_record(session, RECORD_DOOR, on_door, source);
    return kernel_attach(session, source->doors->obj);
}

static struct error *create(struct session *session, void **state)
{
    CLEANUP(destroy_scoped) struct app_source *source = calloc(1, sizeof(*source));
    if (!source)
        return error_no_memory();
    const struct settings *settings = session_settings(session);
    TRY(selection_init(&source->selection, settings));
    if (settings->lttng.count)
        TRY(preload_lttng(session));

    uint64_t ring =
        settings->buffer_size ? MIN(settings->buffer_size, RING_SIZE_MOST) : RING_SIZE_DEFAULT;
    /* The program pays for the pages that it fills, under its own limit. */
    uint64_t room = session_target_memory(session);
    uint64_t pool = MIN(MAX(2 * ring, POOL_SIZE_DEFAULT), MAX(room / 8, POOL_SIZE_TIGHTEST));
    ring = MIN(ring, pool / 2);
    struct app_collector *collector = &source->collector;
    collector->session = session;
    collector->region_size_max = 2 * pool;
    collector->stock_budget = memory_fit(STOCK_BUDGET);
    collector->control =
        (counter_is_clocksource() ? APP_USE_COUNTER : 0) | (settings->block ? APP_BLOCK : 0);
    collector->types = (struct type_table){session, &source->selection};
    thread_ids_init(&collector->threads, session);
    collector->clock_offset = time_namespace_offset();

    AUTO_BUFFER struct buffer text = {0};
    buffer_printf(&text, "control=%u ring=%" PRIu64 " pool=%" PRIu64, collector->control, ring,
                  pool);
    selection_describe(&source->selection, &text, TERMS_SIZE_MAX - text.size);
    if (text.failed)
        return error_no_memory();
    TRY(rendezvous_create(session, buffer_text(&text),
                          (struct rendezvous_hooks){source, add_program}, &source->rendezvous));
    TRY(watch_doors(source, session));
    *state = TAKE(source);
    return NULL;
}

const struct source_class app_source = {
    .name = "app",
    .create = create,
    .start = start,
    .poll = poll_programs,
    .process_changed = process_changed,
    .stop = stop,
    .finish = finish,
    .destroy = destroy,
};
