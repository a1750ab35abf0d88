#include "record/sources/counters/cores.h"

#include "base/io.h"
#include "record/sources/counters/readers.h"
#include "record/sources/counters/scan.h"

#define UNKNOWN (-1)

struct cpu_core {
    int32_t cpu;
    char name[64];            /* empty if unknown, as for an offline CPU */
    const char *cluster_name; /* NULL where all cores are alike */
    int64_t cluster, capacity, max_kilohertz, package, core;
};

/* The implementer and the part, from the register MIDR_EL1. */
static const struct {
    uint32_t id;
    const char *name;
} arm_cores[] = {
    {0x41d03, "Cortex-A53"},    {0x41d04, "Cortex-A35"},      {0x41d05, "Cortex-A55"},
    {0x41d07, "Cortex-A57"},    {0x41d08, "Cortex-A72"},      {0x41d09, "Cortex-A73"},
    {0x41d0a, "Cortex-A75"},    {0x41d0b, "Cortex-A76"},      {0x41d0c, "Neoverse-N1"},
    {0x41d0d, "Cortex-A77"},    {0x41d40, "Neoverse-V1"},     {0x41d41, "Cortex-A78"},
    {0x41d42, "Cortex-A78AE"},  {0x41d44, "Cortex-X1"},       {0x41d46, "Cortex-A510"},
    {0x41d47, "Cortex-A710"},   {0x41d48, "Cortex-X2"},       {0x41d49, "Neoverse-N2"},
    {0x41d4b, "Cortex-A78C"},   {0x41d4c, "Cortex-X1C"},      {0x41d4d, "Cortex-A715"},
    {0x41d4e, "Cortex-X3"},     {0x41d4f, "Neoverse-V2"},     {0x41d80, "Cortex-A520"},
    {0x41d81, "Cortex-A720"},   {0x41d82, "Cortex-X4"},       {0x41d84, "Neoverse-V3"},
    {0x41d85, "Cortex-X925"},   {0x41d87, "Cortex-A725"},     {0x41d8e, "Neoverse-N3"},
    {0x430af, "ThunderX2"},     {0x46001, "A64FX"},           {0x48d01, "TaiShan-v110"},
    {0x4e004, "Carmel"},        {0x51800, "Kryo-2xx-Gold"},   {0x51801, "Kryo-2xx-Silver"},
    {0x51804, "Kryo-4xx-Gold"}, {0x51805, "Kryo-4xx-Silver"}, {0x61022, "M1-Icestorm"},
    {0x61023, "M1-Firestorm"},  {0x61032, "M2-Blizzard"},     {0x61033, "M2-Avalanche"},
    {0x6dd49, "Cobalt-100"},    {0xc0ac3, "AmpereOne"},
};

/* Hybrid x86 has a PMU for each kind of core, and gives them all the same name. */
static const struct {
    const char *folder;
    const char *cluster_name;
} hybrid_pmus[] = {
    {PMU_FOLDER "/cpu_core", "performance"},
    {PMU_FOLDER "/cpu_atom", "efficiency"},
    {PMU_FOLDER "/cpu_lowpower", "low-power"},
};

static void name_arm_core(struct cpu_core *core, unsigned implementer, unsigned part)
{
    snprintf(core->name, sizeof core->name, "implementer 0x%02x part 0x%03x", implementer, part);
    for (size_t i = 0; i < COUNT_OF(arm_cores); i++)
        if (arm_cores[i].id == (implementer << 12 | part))
            snprintf(core->name, sizeof core->name, "%s", arm_cores[i].name);
}

static struct cpu_core *find_core(const struct core_table *table, long cpu)
{
    for (size_t i = 0; i < table->cores.count; i++)
        if (table->cores.items[i].cpu == cpu)
            return &table->cores.items[i];
    return NULL;
}

static void read_names(struct core_table *table)
{
    AUTO_BUFFER struct buffer text = {0};
    read_file(&text, "/proc/cpuinfo");
    struct cpu_core *core = NULL;
    unsigned implementer = 0;
    for (const char *line = buffer_text(&text); *line; line = next_line(line)) {
        const char *value = line + strcspn(line, ":\n");
        if (!scan_prefix(&value, ": "))
            continue;
        if (scan_prefix(&line, "processor\t"))
            core = find_core(table, strtol(value, NULL, 10));
        else if (core && scan_prefix(&line, "model name"))
            snprintf(core->name, sizeof core->name, "%.*s", (int)strcspn(value, "\n"), value);
        else if (scan_prefix(&line, "CPU implementer"))
            implementer = (unsigned)strtoul(value, NULL, 0);
        else if (core && scan_prefix(&line, "CPU part"))
            name_arm_core(core, implementer, (unsigned)strtoul(value, NULL, 0));
    }
}

static int64_t read_property(int32_t cpu, const char *name)
{
    char folder[64];
    snprintf(folder, sizeof folder, CPU_FOLDER "/cpu%d", cpu);
    int64_t number;
    return read_integer(folder, name, &number) ? number : UNKNOWN;
}

static bool mark_hybrid_cores(struct core_table *table)
{
    bool is_hybrid = false;
    for (size_t pmu = 0; pmu < COUNT_OF(hybrid_pmus); pmu++) {
        struct cpu_set cpus;
        is_hybrid |= read_cpu_set(hybrid_pmus[pmu].folder, "cpus", &cpus);
        for (size_t i = 0; i < table->cores.count; i++)
            if (cpu_set_has(&cpus, table->cores.items[i].cpu))
                table->cores.items[i].cluster_name = hybrid_pmus[pmu].cluster_name;
    }
    return is_hybrid;
}

static void mark_big_and_little_cores(struct core_table *table)
{
    int64_t least = INT64_MAX;
    int64_t most = UNKNOWN;
    for (size_t i = 0; i < table->cores.count; i++) {
        int64_t capacity = table->cores.items[i].capacity;
        least = capacity == UNKNOWN ? least : MIN(least, capacity);
        most = MAX(most, capacity);
    }
    for (size_t i = 0; least < most && i < table->cores.count; i++) {
        struct cpu_core *core = &table->cores.items[i];
        if (core->capacity == least)
            core->cluster_name = "little";
        else if (core->capacity != UNKNOWN)
            core->cluster_name = core->capacity == most ? "big" : "medium";
    }
}

/* On hybrid x86 the capacity also differs within a kind, with the quality of the silicon. */
static void number_clusters(struct core_table *table, bool is_hybrid)
{
    int64_t count = 0;
    for (size_t i = 0; i < table->cores.count; i++) {
        struct cpu_core *core = &table->cores.items[i];
        if (!*core->name)
            continue;
        for (const struct cpu_core *other = table->cores.items; other < core; other++) {
            if (strcmp(other->name, core->name) == 0 && other->cluster_name == core->cluster_name &&
                (is_hybrid || other->capacity == core->capacity)) {
                core->cluster = other->cluster;
                break;
            }
        }
        if (core->cluster == UNKNOWN)
            core->cluster = count++;
    }
}

struct error *core_table_init(struct core_table *table)
{
    *table = (struct core_table){0};
    struct cpu_set present;
    read_cpu_set(CPU_FOLDER, "present", &present);
    for (int32_t cpu = 0; cpu < present.end; cpu++) {
        if (!cpu_set_has(&present, cpu))
            continue;
        struct cpu_core core = {
            .cpu = cpu,
            .cluster = UNKNOWN,
            .capacity = read_property(cpu, "cpu_capacity"),
            .max_kilohertz = read_property(cpu, "cpufreq/cpuinfo_max_freq"),
            .package = read_property(cpu, "topology/physical_package_id"),
            .core = read_property(cpu, "topology/core_id"),
        };
        if (!ARRAY_PUSH(&table->cores, core))
            return error_no_memory();
    }
    read_names(table);
    bool is_hybrid = mark_hybrid_cores(table);
    if (!is_hybrid)
        mark_big_and_little_cores(table);
    number_clusters(table, is_hybrid);
    return NULL;
}

void core_table_deinit(struct core_table *table)
{
    free(table->cores.items);
    *table = (struct core_table){0};
}

static struct value number_or(int64_t number, enum value_state otherwise)
{
    return number < 0 ? value_missing(otherwise) : value_unsigned((uint64_t)number);
}

void core_table_emit(const struct core_table *table, struct session *session, uint64_t ts)
{
    static const struct field fields[] = {
        {"name", KIND_STRING},
        {"cluster", KIND_UNSIGNED},
        {"cluster_name", KIND_STRING},
        {"package", KIND_UNSIGNED},
        {"core", KIND_UNSIGNED},
        {"capacity", KIND_UNSIGNED},
        {"max_frequency", KIND_UNSIGNED},
    };
    static const struct event_type type = {"cpu_info", FIELDS(fields)};
    for (size_t i = 0; i < table->cores.count; i++) {
        const struct cpu_core *core = &table->cores.items[i];
        struct value values[] = {
            *core->name ? value_text(core->name) : value_missing(VALUE_UNKNOWN),
            number_or(core->cluster, VALUE_UNKNOWN),
            core->cluster_name ? value_text(core->cluster_name) : value_missing(VALUE_ABSENT),
            number_or(core->package, VALUE_UNKNOWN),
            number_or(core->core, VALUE_UNKNOWN),
            number_or(core->capacity, VALUE_ABSENT),
            number_or(core->max_kilohertz * 1000, VALUE_ABSENT),
        };
        session_emit(session, &(struct event){ts, &type, values, .cpu = core->cpu});
    }
}
