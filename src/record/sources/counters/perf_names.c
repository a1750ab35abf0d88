/* The names of hardware and software events, which are perf's. */
#include <linux/perf_event.h>

#include "record/sources/counters/perf.h"
#include "record/sources/counters/readers.h"

#define HARDWARE(name) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name
#define SOFTWARE(name) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##name
#define CACHE_READ(cache, result)                                                                  \
    PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_OP_READ << 8 |           \
                            PERF_COUNT_HW_CACHE_RESULT_##result << 16

static const struct generic_event {
    const char *name;
    const char *description;
    uint32_t type;
    uint64_t config;
    bool needs_kernel;
} generic_events[] = {
    {"task-clock", "time on a CPU", SOFTWARE(TASK_CLOCK)},
    {"page-faults", "page faults", SOFTWARE(PAGE_FAULTS)},
    {"context-switches", "times that a thread left a CPU", SOFTWARE(CONTEXT_SWITCHES), true},
    {"cpu-migrations", "moves to another CPU", SOFTWARE(CPU_MIGRATIONS), true},
    {"cycles", "CPU cycles", HARDWARE(CPU_CYCLES)},
    {"ref-cycles", "cycles at a fixed frequency", HARDWARE(REF_CPU_CYCLES)},
    {"bus-cycles", "bus cycles", HARDWARE(BUS_CYCLES)},
    {"instructions", "instructions retired", HARDWARE(INSTRUCTIONS)},
    {"branches", "branches retired", HARDWARE(BRANCH_INSTRUCTIONS)},
    {"branch-misses", "branches mispredicted", HARDWARE(BRANCH_MISSES)},
    {"cache-references", "cache accesses, as the CPU defines them", HARDWARE(CACHE_REFERENCES)},
    {"cache-misses", "of those, misses", HARDWARE(CACHE_MISSES)},
    {"stalled-cycles-frontend", "cycles stalled in fetching", HARDWARE(STALLED_CYCLES_FRONTEND)},
    {"stalled-cycles-backend", "cycles stalled in executing", HARDWARE(STALLED_CYCLES_BACKEND)},
    {"L1-dcache-loads", "loads from the first data cache", CACHE_READ(L1D, ACCESS)},
    {"L1-dcache-load-misses", "of those, misses", CACHE_READ(L1D, MISS)},
    {"L1-icache-load-misses", "misses in the first instruction cache", CACHE_READ(L1I, MISS)},
    {"LLC-loads", "loads from the last cache", CACHE_READ(LL, ACCESS)},
    {"LLC-load-misses", "of those, misses", CACHE_READ(LL, MISS)},
    {"dTLB-loads", "look-ups in the data TLB", CACHE_READ(DTLB, ACCESS)},
    {"dTLB-load-misses", "of those, misses", CACHE_READ(DTLB, MISS)},
    {"iTLB-load-misses", "misses in the instruction TLB", CACHE_READ(ITLB, MISS)},
};

struct pmus {
    struct perf_event raw; /* with no config */
    const char *folders[PMUS_MAX];
};

/* The PMUs of cores, unlike those of memory controllers and the like, list their CPUs. */
static struct pmus find_pmus(struct counter_catalog *catalog)
{
    struct pmus pmus = {0};
    CLEANUP(globfree) glob_t folders;
    find_paths(&folders, PMU_FOLDER "/*");
    for (size_t i = 0; i < folders.gl_pathc && pmus.raw.count < PMUS_MAX; i++) {
        const char *folder = folders.gl_pathv[i];
        struct cpu_set cpus;
        int64_t type;
        bool has_cpus = read_cpu_set(folder, "cpus", &cpus);
        if ((!has_cpus && strcmp(folder, PMU_FOLDER "/cpu") != 0) ||
            !read_integer(folder, "type", &type))
            continue;
        pmus.folders[pmus.raw.count] = catalog_text(catalog, "%s", folder);
        struct perf_variant *variant = &pmus.raw.variants[pmus.raw.count++];
        variant->type = (uint32_t)type;
        if (has_cpus && !(variant->cpus = arena_copy(&catalog->arena, &cpus, sizeof cpus)))
            catalog->failed = true;
    }
    return pmus;
}

static struct counter hardware_model(const char *name, const char *description)
{
    return (struct counter){name,          description,  "count",
                            COUNTER_DELTA, SCOPE_TARGET, .group = "hardware"};
}

static void add_generic(struct counter_catalog *catalog, const struct pmus *pmus,
                        const struct generic_event *generic)
{
    struct counter model = hardware_model(generic->name, generic->description);
    struct perf_event event = {{{generic->type, generic->config}}, 1, generic->needs_kernel};
    if (generic->type == PERF_TYPE_SOFTWARE) {
        model.group = "software";
        if (generic->config == PERF_COUNT_SW_TASK_CLOCK)
            model.unit = "nanoseconds";
    } else if (pmus->raw.count > 1) {
        /* Without a PMU in its upper half, the event would count on one kind of core only. */
        event = pmus->raw;
        for (size_t i = 0; i < event.count; i++) {
            struct perf_variant *variant = &event.variants[i];
            variant->config = generic->config | (uint64_t)variant->type << PERF_PMU_TYPE_SHIFT;
            variant->type = generic->type;
        }
    }
    add_perf_counter(catalog, model, &event);
}

/* Only for an event that is a plain number, in the low bits of the config, as Arm's all are. */
static bool read_event_number(const char *folder, const char *file, uint64_t *config)
{
    AUTO_BUFFER struct buffer text = {0};
    uint64_t top_bit;
    const char *line = read_line(&text, folder, "format/event");
    if (!line || !scan_prefix(&line, "config:0-") || !scan_number(&line, &top_bit) || top_bit > 62)
        return false;
    line = read_line(&text, folder, file);
    if (!line || !scan_prefix(&line, "event="))
        return false;
    char *end;
    *config = strtoull(line, &end, 0);
    return !*end && *config >> (top_bit + 1) == 0;
}

/* Those that every kind of core has: a count from only some would be misleading. */
static void add_own_events(struct counter_catalog *catalog, const struct pmus *pmus)
{
    CLEANUP(globfree) glob_t files;
    find_paths(&files, "%s/events/*", pmus->folders[0]);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        const char *file = files.gl_pathv[i] + strlen(pmus->folders[0]) + 1;
        const char *name = strchr(file, '/') + 1;
        struct perf_event event = pmus->raw;
        bool usable = !catalog_find(catalog, name);
        for (size_t pmu = 0; usable && pmu < event.count; pmu++)
            usable = read_event_number(pmus->folders[pmu], file, &event.variants[pmu].config);
        if (usable)
            add_perf_counter(catalog,
                             hardware_model(catalog_text(catalog, "%s", name),
                                            "an event of this CPU; see its manual"),
                             &event);
    }
}

void find_perf_counters(struct counter_catalog *catalog)
{
    struct pmus pmus = find_pmus(catalog);
    for (size_t i = 0; i < COUNT_OF(generic_events); i++)
        add_generic(catalog, &pmus, &generic_events[i]);
    if (pmus.raw.count)
        add_own_events(catalog, &pmus);
}

void add_raw_perf_counter(struct counter_catalog *catalog, const char *name)
{
    size_t digits = *name == 'r' ? strspn(name + 1, "0123456789abcdefABCDEF") : 0;
    if (digits < 2 || digits > 16 || name[1 + digits] || catalog_find(catalog, name))
        return;
    struct perf_event event = find_pmus(catalog).raw;
    if (!event.count)
        event = (struct perf_event){{{PERF_TYPE_RAW}}, 1};
    for (size_t i = 0; i < event.count; i++)
        event.variants[i].config = strtoull(name + 1, NULL, 16);
    add_perf_counter(catalog,
                     hardware_model(catalog_text(catalog, "%s", name), "a raw event of this CPU"),
                     &event);
}
