/* The source that follows the targets' code: it gives the state dump, and stacks to the others. */
#include <bpf/bpf.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/text.h"
#include "binary/symbolizer.h"
#include "record/sources/common/rootless.h"
#include "record/sources/mappings/stacks.h"
#include "record/sources/mappings/variables.h"
#include "runtimes/cpython/items.h"

#include "record/sources/mappings/mappings.bpf.skel.h"

/* How often /proc is looked at, where nothing tells of changes. */
#define SCAN_INTERVAL (100 * MILLISECOND)

struct mappings {
    struct mappings_bpf *skeleton;
    struct mapped_processes processes;
    struct stack_maker maker;
    struct symbolizer *symbolizer;
    struct variable_names variables;
    struct stream scans;
    uint64_t next_scan;
};

static uint64_t refresh_scans(struct stream *stream, unsigned *pressure)
{
    (void)pressure;
    const struct mappings *mappings = CONTAINER_OF(stream, struct mappings, scans);
    return mappings->next_scan <= clock_now() ? mappings->next_scan : TIME_NEVER;
}

static uint64_t deliver_scans(struct stream *stream, uint64_t until)
{
    struct mappings *mappings = CONTAINER_OF(stream, struct mappings, scans);
    if (mappings->next_scan > until)
        return mappings->next_scan;
    processes_rescan_all(&mappings->processes, until);
    mappings->next_scan = clock_now() + SCAN_INTERVAL;
    return TIME_NEVER;
}

static char *ask_kernel(void *context, uint64_t offset)
{
    struct mappings *mappings = context;
    uint64_t arguments[] = {mappings->maker.kernel_text + offset, true};
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = arguments, .ctx_size_in = sizeof arguments);
    return bpf_prog_test_run_opts(mappings->maker.naming_program, &run)
               ? NULL
               : mappings->skeleton->bss->frame_name;
}

static struct error *follow_in_kernel(struct mappings *mappings, struct session *session)
{
    struct mappings_bpf *skeleton = mappings->skeleton =
        mappings_bpf__open_opts(kernel_open_options(session));
    if (!skeleton)
        return error_system(errno, "cannot open the kernel program for mappings");
    bool needs_hook = !session_has_source(session, "syscalls");
    /* With a third argument, the tracepoint spells out a cgroup's path at each page fault. */
    int arguments = kernel_tracepoint_arguments(session, "mmap_lock_released");
    bool on_lock = needs_hook &&
                   (arguments == 2 || (arguments == 3 && session_settings(session)->light)) &&
                   kernel_has_tracepoint(session, "vm_unmapped_area");
    bpf_program__set_autoload(skeleton->progs.weft_code_call, needs_hook && !on_lock);
    bpf_program__set_autoload(skeleton->progs.weft_code_room, on_lock);
    bpf_program__set_autoload(skeleton->progs.weft_code_lock, on_lock);
    TRY(kernel_load(session, skeleton->obj));
    void *known = mmap(NULL, sizeof(struct python_known_texts), PROT_READ | PROT_WRITE, MAP_SHARED,
                       bpf_map__fd(skeleton->maps.weft_py_known), 0);
    if (known == MAP_FAILED)
        return error_system(errno, "cannot map the kernel program's table of Python names");
    mappings->processes.runtime_finder.kernel_table = known;
    mappings->maker.naming_program = bpf_program__fd(skeleton->progs.weft_name);
    mappings->maker.kernel_name = skeleton->bss->kernel_name;
    symbolizer_ask_kernel(mappings->symbolizer, (struct kernel_oracle){ask_kernel, mappings});
    TRY(opener_create(bpf_map__fd(skeleton->maps.weft_new_files),
                      &mappings->processes.loader.opener));
    return kernel_attach(session, skeleton->obj);
}

static bool is_c_runtime(const struct module *module)
{
    const char *name = basename(module->path);
    return starts_with(name, "libc.so") || starts_with(name, "libc-") || starts_with(name, "ld-");
}

static void read_symbols(struct mappings *mappings, const struct module *module, uint64_t address)
{
    struct frame_namer namer = symbolizer_namer(mappings->symbolizer);
    struct frame named[INLINE_DEPTH_MAX];
    namer.name(namer.context, &(struct frame){module, address}, named);
}

static void read_ahead(void *maker, int32_t pid)
{
    struct mappings *mappings = CONTAINER_OF(maker, struct mappings, maker);
    /* The start must not wait for a download. */
    if (*(getenv("DEBUGINFOD_URLS") ?: ""))
        return;
    code_range_list *list = &mappings->processes.news;
    loader_read_proc(&mappings->processes.loader, pid, &(uint64_t){0}, list);
    for (size_t i = 0; i < list->count; i++) {
        const struct code_range *range = &list->items[i];
        if (range->binary && is_c_runtime(&range->binary->module))
            read_symbols(mappings, &range->binary->module,
                         range->start + (range->end - range->start) / 2 - range->bias);
    }
}

static struct error *set_up(struct mappings *mappings, struct session *session)
{
    TRY(processes_init(&mappings->processes, session));
    TRY(stack_maker_init(&mappings->maker, &mappings->processes));
    TRY(symbolizer_create(mappings->processes.loader.binaries, &mappings->symbolizer));
    mappings->maker.symbolizer = mappings->symbolizer;
    mappings->variables.processes = &mappings->processes;
    session_set_stack_service(session, &(struct stack_service){
                                           .context = &mappings->maker,
                                           .from_record = stack_from_record,
                                           .from_memory = stack_from_memory,
                                           .namer = symbolizer_namer(mappings->symbolizer),
                                           .read_ahead = read_ahead,
                                           .name_variable = variable_names_find,
                                           .variables = &mappings->variables,
                                           .begin = stack_begin,
                                           .finish = stack_finish,
                                           .let_go = stacks_let_go,
                                       });
    session_on_record(session, RECORD_CODE_RANGE, processes_on_record, &mappings->processes);
    if (session_has_kernel(session))
        return follow_in_kernel(mappings, session);
    if (session_follows_processes(session))
        return NULL;
    mappings->scans = (struct stream){refresh_scans, deliver_scans};
    mappings->next_scan = clock_now();
    return session_add_stream(session, &mappings->scans);
}

static void destroy(void *state)
{
    struct mappings *mappings = state;
    symbolizer_destroy_scoped(&mappings->symbolizer);
    variable_names_deinit(&mappings->variables);
    stack_maker_deinit(&mappings->maker);
    processes_deinit(&mappings->processes);
    if (mappings->processes.runtime_finder.kernel_table)
        munmap(mappings->processes.runtime_finder.kernel_table, sizeof(struct python_known_texts));
    mappings_bpf__destroy(mappings->skeleton);
    free(mappings);
}

static struct error *create(struct session *session, void **state)
{
    struct mappings *mappings = calloc(1, sizeof *mappings);
    if (!mappings)
        return error_no_memory();
    struct error *error = set_up(mappings, session);
    if (error)
        destroy(mappings);
    else
        *state = mappings;
    return error;
}

static void process_changed(void *state, const struct process_change *change)
{
    struct mappings *mappings = state;
    processes_on_change(&mappings->processes, change);
}

/* These records have room kept for them, so they are seldom among the lost. */
static void records_lost(void *state, uint64_t from, uint64_t until)
{
    (void)until;
    struct mappings *mappings = state;
    uint32_t first = 0;
    uint64_t latest = 0;
    if (!mappings->skeleton ||
        bpf_map__lookup_elem(mappings->skeleton->maps.weft_code_loss, &first, sizeof first, &latest,
                             sizeof latest, 0) ||
        latest >= from)
        processes_rescan_all(&mappings->processes, from);
}

static void restate(void *state, uint64_t ts)
{
    struct mappings *mappings = state;
    processes_dump_all(&mappings->processes, ts);
}

const struct source_class mappings_source = {
    .name = "mappings",
    .always = true,
    .create = create,
    .process_changed = process_changed,
    .records_lost = records_lost,
    .restate = restate,
    .destroy = destroy,
};
