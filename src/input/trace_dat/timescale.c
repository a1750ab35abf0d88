#include "input/trace_dat/timescale.h"

#define FLAG_INTERPOLATE 1U

static int compare_samples(const void *left, const void *right)
{
    const struct clock_sample *a = left, *b = right;
    return (a->time > b->time) - (a->time < b->time);
}

/* Each member is stored as an array of its own. */
static struct clock_samples read_cpu(struct ftrace_stream *option, struct arena *arena)
{
    size_t count = stream_number(option, 4);
    struct clock_sample *items =
        stream_has(option, count * 3 * 8) ? arena_allocate(arena, count * sizeof *items + 1) : NULL;
    option->failed |= !items;
    if (!items)
        return (struct clock_samples){0};
    for (size_t i = 0; i < count; i++)
        items[i].time = stream_number(option, 8);
    for (size_t i = 0; i < count; i++)
        items[i].offset = stream_number(option, 8);
    for (size_t i = 0; i < count; i++)
        items[i].scaling = stream_number(option, 8);
    return (struct clock_samples){items, count};
}

void timescale_read_samples(struct trace_dat_timescale *scale, struct ftrace_stream *option,
                            struct arena *arena)
{
    stream_number(option, 8); /* the id of the host's trace */
    scale->interpolates = stream_number(option, 4) & FLAG_INTERPOLATE;
    size_t count = stream_number(option, 4);
    struct clock_samples *cpus =
        stream_has(option, count * 4) ? arena_allocate(arena, count * sizeof *cpus + 1) : NULL;
    option->failed |= !cpus;
    for (size_t cpu = 0; cpu < count && !option->failed; cpu++)
        cpus[cpu] = read_cpu(option, arena);
    bool has_fractions = option->position < option->end;
    for (size_t cpu = 0; cpu < count && !option->failed; cpu++) {
        for (size_t i = 0; has_fractions && i < cpus[cpu].count; i++)
            cpus[cpu].items[i].fraction = stream_number(option, 8) % 64;
        qsort(cpus[cpu].items, cpus[cpu].count, sizeof(struct clock_sample), compare_samples);
    }
    scale->cpus = cpus;
    scale->cpu_count = option->failed ? 0 : count;
}

static uint64_t to_host(const struct clock_samples *samples, bool interpolates, uint64_t stamp)
{
    if (samples->count < 2)
        return stamp + (samples->count ? samples->items[0].offset : 0);
    size_t low = COUNT_WHILE(samples->count - 2, place, samples->items[place + 1].time <= stamp);
    const struct clock_sample *before = &samples->items[low], *after = before + 1;
    uint64_t offset = before->offset;
    int64_t span = (int64_t)(after->time - before->time);
    if (interpolates && span > 0)
        offset += (uint64_t)((int64_t)((stamp - before->time) * (after->offset - before->offset) +
                                       (uint64_t)span / 2) /
                             span);
    return (stamp * before->scaling >> before->fraction) + offset;
}

uint64_t timescale_apply(const struct trace_dat_timescale *scale, int32_t cpu, uint64_t stamp)
{
    if (UNLIKELY((size_t)cpu < scale->cpu_count))
        stamp = to_host(&scale->cpus[cpu], scale->interpolates, stamp);
    if (UNLIKELY(scale->multiplier))
        stamp = (uint64_t)((unsigned __int128)stamp * scale->multiplier >> scale->shift % 64);
    return stamp + scale->offset;
}
