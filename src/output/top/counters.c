/* Counters. Those of one name are summed over the CPUs or the processes that own them. */
#include "output/top/monitor.h"

struct owner_level {
    struct top_item *item;
    double level;
};

/* The latest levels of one CPU, one process or the machine. */
struct counter_levels {
    ARRAY(struct owner_level) readings;
};

static uint64_t process_key(int32_t pid)
{
    return UINT64_C(1) << 32 | (uint32_t)pid;
}

static bool set_level(struct top_monitor *monitor, struct top_item *item, uint64_t owner,
                      double level)
{
    struct counter_levels *levels = map_get_or_allocate(&monitor->levels, owner, sizeof *levels);
    if (!levels)
        return false;
    size_t i = 0;
    while (i < levels->readings.count && levels->readings.items[i].item != item)
        i++;
    if (i == levels->readings.count) {
        if (!ARRAY_PUSH(&levels->readings, (struct owner_level){item}))
            return false;
        item->owners++;
    }
    item->level = item->owners > 1 ? item->level - levels->readings.items[i].level + level : level;
    levels->readings.items[i].level = level;
    double shown = item->is_averaged ? item->level / (double)item->owners : item->level;
    for (struct top_sums *sums = item->sums; sums < item->sums + SPAN_COUNT; sums++)
        sums->amount = sums->count++ ? MAX(sums->amount, shown) : shown;
    return true;
}

static void levels_destroy(struct counter_levels *levels)
{
    free(levels->readings.items);
    free(levels);
}

void counters_end_process(struct top_monitor *monitor, int32_t pid)
{
    struct counter_levels *levels = map_remove(&monitor->levels, process_key(pid));
    if (!levels)
        return;
    for (size_t i = 0; i < levels->readings.count; i++) {
        struct top_item *item = levels->readings.items[i].item;
        item->level = --item->owners ? item->level - levels->readings.items[i].level : 0;
    }
    levels_destroy(levels);
}

void counters_deinit(struct top_monitor *monitor)
{
    MAP_FOR_EACH (entry, &monitor->levels)
        levels_destroy(entry->value);
    map_deinit(&monitor->levels);
}

/* Merged traces name their counters HOST:NAME. */
static bool is_called(const struct top_item *item, const char *name)
{
    const char *colon = strrchr(item->name, ':');
    return strcmp(colon ? colon + 1 : item->name, name) == 0;
}

static bool add_cpu_time(struct top_monitor *monitor, const struct top_item *item,
                         const struct event *event, double amount)
{
    struct top_cpu *cpu = monitor_find_cpu(monitor, event->host, event->cpu);
    bool is_user = is_called(item, "cpu.user");
    if (!cpu || !(is_user || is_called(item, "cpu.system")) || amount < 0 || amount >= 0x1p63)
        return cpu != NULL;
    cpu->has_counters = true;
    for (struct cpu_times *times = cpu->times; times < cpu->times + SPAN_COUNT; times++)
        *(is_user ? &times->user : &times->system) += (uint64_t)amount;
    return true;
}

static bool has_ended(const struct top_monitor *monitor)
{
    const struct replay_thread *thread = monitor->replay.step.thread;
    return thread && thread->process && !thread->process->living_threads;
}

bool counters_add(struct top_monitor *monitor, const struct counter_reading *reading)
{
    const struct event *event = reading->event;
    double amount = reading->amount;
    const char *unit = reading->type->meaning.unit ?: "count";
    struct top_item *item = monitor_find_item(monitor, TOP_COUNTERS, reading->name, unit);
    if (!item)
        return false;
    item->host = event->host;
    item->is_delta = reading->type->meaning.is_delta;
    item->is_averaged = strcmp(unit, "bytes") != 0 && strcmp(unit, "count") != 0;
    bool is_of_cpu = !event->task && event->cpu >= 0;
    if (is_of_cpu && !add_cpu_time(monitor, item, event, amount))
        return false;
    if (!item->is_delta && event->task)
        return has_ended(monitor) ||
               set_level(monitor, item, process_key(event->task->pid), amount);
    if (!item->is_delta)
        return set_level(monitor, item, (uint32_t)event->cpu, amount);
    for (struct top_sums *sums = item->sums; sums < item->sums + SPAN_COUNT; sums++) {
        sums->count++;
        sums->amount += amount;
    }
    return true;
}
