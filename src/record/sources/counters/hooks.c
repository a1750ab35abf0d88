#include "record/sources/counters/hooks.h"

#include <errno.h>
#include <sys/mman.h>

#include "record/sources/common/kernel.h"
#include "record/sources/counters/readers.h"
#include "record/sources/counters/records.h"
#include "record/sources/counters/scan.h"

#include "record/sources/counters/counters.bpf.skel.h"

struct switch_reader {
    struct counter_reader reader;
    struct counter *counter;
    struct cpu_tally *tallies;
    int32_t cpu_count;
};

static void read_switches(struct counter_reader *reader, struct reading_sink *sink)
{
    struct switch_reader *self = (struct switch_reader *)reader;
    for (int32_t cpu = 0; cpu < self->cpu_count; cpu++) {
        uint64_t switches = __atomic_load_n(&self->tallies[cpu].switches, __ATOMIC_RELAXED);
        sink_add_cpu(sink, self->counter, cpu, (double)switches);
    }
}

static void deinit_switches(struct counter_reader *reader)
{
    struct switch_reader *self = (struct switch_reader *)reader;
    if (self->tallies)
        munmap(self->tallies, (size_t)self->cpu_count * sizeof *self->tallies);
}

void find_hook_counters(struct counter_catalog *catalog)
{
    static const struct reader_class switch_class = {.read = read_switches,
                                                     .deinit = deinit_switches};
    static const struct reader_class idle_class = {0};
    struct switch_reader *switches =
        catalog_add_reader(catalog, &switch_class, sizeof *switches, "the count of switches");
    struct counter_reader *idle = catalog_add_reader(catalog, &idle_class, sizeof *idle, "");
    if (!switches || !idle)
        return;
    const char *missing = catalog->circumstances.has_kernel ? NULL : NEEDS_ROOT;
    catalog->context_switches = switches->counter = catalog_add_counter(
        catalog, &switches->reader,
        (struct counter){"cpu.context_switches", "context switches", "count", COUNTER_DELTA,
                         SCOPE_CPU, .is_default = true, .missing = missing});
    catalog->idle = catalog_add_counter(
        catalog, idle,
        (struct counter){"cpu.idle", "cpu_idle_entry and cpu_idle_exit, with the state", NULL,
                         COUNTER_EVENTS, SCOPE_CPU, .missing = missing});
}

static const struct field idle_fields[] = {{"state", KIND_UNSIGNED}, {"state_name", KIND_STRING}};
static const struct event_type idle_entry_type = {"cpu_idle_entry", FIELDS(idle_fields)};
static const struct event_type idle_exit_type = {"cpu_idle_exit", FIELDS(idle_fields)};

static uint64_t idle_key(uint64_t cpu, uint64_t state)
{
    return cpu << 32 | state;
}

/* Without a cpuidle driver there is one state, which has no name. */
static struct error *read_idle_names(struct counter_hooks *hooks)
{
    AUTO_BUFFER struct buffer text = {0};
    CLEANUP(globfree) glob_t folders;
    find_paths(&folders, CPU_FOLDER "/cpu[0-9]*/cpuidle/state*");
    for (size_t i = 0; i < folders.gl_pathc; i++) {
        const char *rest = folders.gl_pathv[i] + strlen(CPU_FOLDER "/cpu");
        const char *name = read_line(&text, folders.gl_pathv[i], "name");
        uint64_t cpu;
        uint64_t state;
        if (!name || !scan_number(&rest, &cpu) || !scan_prefix(&rest, "/cpuidle/state") ||
            !scan_number(&rest, &state) || *rest)
            continue;
        char *copy = map_get_or_allocate(&hooks->idle_names, idle_key(cpu, state), text.size + 1);
        if (!copy)
            return error_no_memory();
        memcpy(copy, name, text.size);
    }
    return NULL;
}

static void on_idle(void *state, const struct kernel_record *record)
{
    struct counter_hooks *hooks = state;
    const struct piece_header *piece = &record->header->piece;
    const char *name = map_get(&hooks->idle_names, idle_key((uint64_t)record->cpu, piece->detail));
    struct value values[] = {
        piece->detail == IDLE_STATE_UNKNOWN ? value_missing(VALUE_UNKNOWN)
                                            : value_unsigned(piece->detail),
        name ? value_text(name) : value_missing(VALUE_ABSENT),
    };
    struct event event = {
        .ts = record->header->ts,
        .type = piece->kind == RECORD_IDLE_ENTRY ? &idle_entry_type : &idle_exit_type,
        .values = values,
        .cpu = record->cpu,
    };
    session_emit(hooks->series->session, &event);
}

static void on_faults(void *state, const struct kernel_record *record)
{
    struct series_table *series = ((struct counter_hooks *)state)->series;
    const struct faults_record *faults = (const void *)record->header;
    struct reading reading = {faults->header.ts, series->catalog->minor_faults,
                              (double)faults->minor, CPU_UNKNOWN, (int32_t)faults->header.pid};
    series_add_final(series, &reading);
    reading.counter = series->catalog->major_faults;
    reading.value = (double)faults->major;
    series_add_final(series, &reading);
}

static struct error *map_tallies(struct switch_reader *reader, const struct bpf_map *map)
{
    /* CPUs that are merely possible would only add zeros. */
    struct cpu_set present;
    int32_t count = (int32_t)bpf_map__max_entries(map);
    if (read_cpu_set(CPU_FOLDER, "present", &present) && present.end)
        count = MIN(count, present.end);
    void *tallies = mmap(NULL, (size_t)count * sizeof(struct cpu_tally), PROT_READ, MAP_SHARED,
                         bpf_map__fd(map), 0);
    if (tallies == MAP_FAILED)
        return error_system(errno, "cannot map the counts of context switches");
    reader->tallies = tallies;
    reader->cpu_count = count;
    return NULL;
}

struct error *hooks_init(struct counter_hooks *hooks, struct series_table *series)
{
    *hooks = (struct counter_hooks){series};
    struct session *session = series->session;
    const struct counter_catalog *catalog = series->catalog;
    bool switches = counter_is_wanted(catalog->context_switches);
    bool idle = counter_is_wanted(catalog->idle);
    bool faults =
        counter_is_wanted(catalog->minor_faults) || counter_is_wanted(catalog->major_faults);
    if (!session_has_kernel(session) || !(switches || idle || faults))
        return NULL;

    int cpu_count = libbpf_num_possible_cpus();
    if (cpu_count < 0)
        return error_system(-cpu_count, "cannot count the CPUs");
    struct counters_bpf *programs = hooks->programs =
        counters_bpf__open_opts(kernel_open_options(session));
    if (!programs)
        return error_system(errno, "cannot open the kernel programs");
    bpf_map__set_max_entries(programs->maps.weft_tallies, (uint32_t)cpu_count);
    bpf_program__set_autoload(programs->progs.weft_tally, switches);
    bpf_program__set_autoload(programs->progs.weft_idle, idle);
    bpf_program__set_autoload(programs->progs.weft_faults, faults);
    if (idle)
        TRY(read_idle_names(hooks));
    TRY(kernel_load(session, programs->obj));
    kernel_on_record(session, RECORD_IDLE_ENTRY, on_idle, hooks);
    kernel_on_record(session, RECORD_IDLE_EXIT, on_idle, hooks);
    kernel_on_record(session, RECORD_FAULTS, on_faults, hooks);
    if (switches)
        TRY(map_tallies((struct switch_reader *)catalog->context_switches->reader,
                        programs->maps.weft_tallies));
    return kernel_attach(session, programs->obj);
}

void hooks_deinit(struct counter_hooks *hooks)
{
    counters_bpf__destroy(hooks->programs);
    map_deinit_and_free(&hooks->idle_names);
}
