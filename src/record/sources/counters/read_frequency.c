/* Each CPU's clock, from cpufreq. A policy governs the CPUs that share a clock. */
#include "record/sources/counters/readers.h"
#include "record/sources/counters/scan.h"

/* Past these, files are opened for each reading, to leave descriptors for the recorder. */
#define KEPT_POLICIES_MAX 64

struct frequency_policy {
    const char *path;
    struct kept_file file;
    struct cpu_set cpus;
};

struct frequency_reader {
    struct counter_reader reader;
    struct counter *counter;
    ARRAY(struct frequency_policy) policies;
    struct buffer text;
};

static void read_frequencies(struct counter_reader *reader, struct reading_sink *sink)
{
    struct frequency_reader *self = (struct frequency_reader *)reader;
    for (size_t i = 0; i < self->policies.count; i++) {
        struct frequency_policy *policy = &self->policies.items[i];
        /* It fails while all of the policy's CPUs are offline. */
        if (kept_file_read(&policy->file, policy->path, &self->text) != 0)
            continue;
        if (i >= KEPT_POLICIES_MAX)
            kept_file_close(&policy->file);
        const char *text = (const char *)self->text.data;
        uint64_t kilohertz;
        if (!scan_number(&text, &kilohertz) || !kilohertz)
            continue;
        for (int32_t cpu = 0; cpu < policy->cpus.end; cpu++)
            if (cpu_set_has(&policy->cpus, cpu))
                sink_add_cpu(sink, self->counter, cpu, (double)kilohertz * 1000);
    }
}

static void deinit_frequencies(struct counter_reader *reader)
{
    struct frequency_reader *self = (struct frequency_reader *)reader;
    for (size_t i = 0; i < self->policies.count; i++)
        kept_file_close(&self->policies.items[i].file);
    free(self->policies.items);
    buffer_deinit(&self->text);
}

void find_frequency_counters(struct counter_catalog *catalog)
{
    /* Some drivers ask the firmware, or wait for the CPU in question. */
    static const struct reader_class class = {
        .is_dear = true, .may_block = true, .read = read_frequencies, .deinit = deinit_frequencies};
    struct frequency_reader *self =
        catalog_add_reader(catalog, &class, sizeof *self, CPU_FOLDER "/cpufreq");
    if (!self)
        return;
    CLEANUP(globfree) glob_t folders;
    find_paths(&folders, CPU_FOLDER "/cpufreq/policy*");
    for (size_t i = 0; i < folders.gl_pathc; i++) {
        struct frequency_policy policy = {
            catalog_text(catalog, "%s/scaling_cur_freq", folders.gl_pathv[i])};
        if (read_cpu_set(folders.gl_pathv[i], "related_cpus", &policy.cpus))
            catalog->failed |= !ARRAY_PUSH(&self->policies, policy);
    }
    struct counter model = {"cpu.frequency", "clock speed", "hertz", COUNTER_ABSOLUTE, SCOPE_CPU};
    model.is_default = true;
    model.missing = self->policies.count ? NULL : "this machine has no cpufreq driver";
    self->counter = catalog_add_counter(catalog, &self->reader, model);
}
