/* The kinds of reader. Each function adds its counters to the catalog, missing ones included. */
#pragma once

#include "record/sources/counters/catalog.h"

#define CPU_FOLDER "/sys/devices/system/cpu"
#define PMU_FOLDER "/sys/bus/event_source/devices"

void find_cpu_counters(struct counter_catalog *catalog);
void find_frequency_counters(struct counter_catalog *catalog);
void find_hook_counters(struct counter_catalog *catalog);
void find_process_counters(struct counter_catalog *catalog);
void find_memory_counters(struct counter_catalog *catalog);
void find_device_counters(struct counter_catalog *catalog);
void find_hwmon_counters(struct counter_catalog *catalog);
void find_perf_counters(struct counter_catalog *catalog);

/* These exist only once they are named. For "file:PATH[:PATTERN]" and "file-delta:...": */
bool names_file_counter(const char *name);
struct error *add_file_counter(struct counter_catalog *catalog, const char *name);

/* Does nothing unless the name is that of a raw hardware event, such as "r01c2". */
void add_raw_perf_counter(struct counter_catalog *catalog, const char *name);
