/* Names for the counters of files that give none: old pipes, and files whose end is missing. */
#include <inttypes.h>
#include <linux/perf_event.h>

#include "input/perf_data/counters.h"

static const char *const hardware_names[] = {
    "cycles",
    "instructions",
    "cache-references",
    "cache-misses",
    "branches",
    "branch-misses",
    "bus-cycles",
    "stalled-cycles-frontend",
    "stalled-cycles-backend",
    "ref-cycles",
};

static const char *const software_names[] = {
    "cpu-clock",        "task-clock",   "page-faults",  "context-switches",
    "cpu-migrations",   "minor-faults", "major-faults", "alignment-faults",
    "emulation-faults", "dummy",        "bpf-output",   "cgroup-switches",
};

static bool put_cache_name(struct buffer *out, uint64_t config)
{
    static const char *const caches[] = {"L1-dcache", "L1-icache", "LLC", "dTLB",
                                         "iTLB",      "branch",    "node"};
    static const char *const accesses[][2] = {
        {"loads", "load-misses"}, {"stores", "store-misses"}, {"prefetches", "prefetch-misses"}};
    uint8_t cache = config & 0xff, operation = config >> 8 & 0xff, result = config >> 16 & 0xff;
    if (cache >= COUNT_OF(caches) || operation >= COUNT_OF(accesses) || result > 1)
        return false;
    buffer_printf(out, "%s-%s", caches[cache], accesses[operation][result]);
    return true;
}

static void put_modifiers(struct buffer *out, const struct perf_counter *counter)
{
    bool no_kernel = counter_has(counter, COUNTER_EXCLUDE_KERNEL);
    bool no_user = counter_has(counter, COUNTER_EXCLUDE_USER);
    bool no_hypervisor = counter_has(counter, COUNTER_EXCLUDE_HV);
    bool no_host = counter_has(counter, COUNTER_EXCLUDE_HOST);
    bool no_guest = counter_has(counter, COUNTER_EXCLUDE_GUEST);
    bool shows_levels = no_kernel || no_user || no_hypervisor;
    bool shows_machines = no_host || no_guest == (shows_levels || counter->precision);
    char letters[16];
    snprintf(letters, sizeof letters, "%s%s%s%.*s%s%s", shows_levels && !no_kernel ? "k" : "",
             shows_levels && !no_user ? "u" : "", shows_levels && !no_hypervisor ? "h" : "",
             (int)(counter->precision & 3), "ppp", shows_machines && !no_host ? "H" : "",
             shows_machines && !no_guest ? "G" : "");
    buffer_printf(out, "%s%s", letters[0] ? ":" : "", letters);
}

void counter_put_name(struct buffer *out, const struct perf_counter *counter)
{
    uint32_t number = (uint32_t)counter->config; /* a hybrid CPU's PMU is named above it */
    if (counter->kind == PERF_TYPE_TRACEPOINT) {
        buffer_printf(out, "tracepoint:%" PRIu64, counter->config);
        return;
    }
    if (counter->kind == PERF_TYPE_HARDWARE && number < COUNT_OF(hardware_names))
        buffer_append_text(out, hardware_names[number]);
    else if (counter->kind == PERF_TYPE_SOFTWARE && number < COUNT_OF(software_names))
        buffer_append_text(out, software_names[number]);
    else if (counter->kind == PERF_TYPE_RAW)
        buffer_printf(out, "raw 0x%" PRIx64, counter->config);
    else if (counter->kind != PERF_TYPE_HW_CACHE || !put_cache_name(out, number))
        buffer_printf(out, "%" PRIu32 "/0x%" PRIx64 "/", counter->kind, counter->config);
    put_modifiers(out, counter);
}
