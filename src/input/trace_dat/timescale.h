/* From the ring buffer's stamps to the times that trace-cmd reports. */
#pragma once

#include "kernel/ftrace/stream.h"

/* How a guest's clock stood to its host's from `time` on. */
struct clock_sample {
    uint64_t time;
    uint64_t offset;
    uint64_t scaling;
    uint64_t fraction; /* bits of `scaling` */
};

struct clock_samples {
    struct clock_sample *items;
    size_t count;
};

/* Zero leaves stamps as they are. All arithmetic wraps. */
struct trace_dat_timescale {
    uint64_t offset;
    uint32_t multiplier; /* from cycles to nanoseconds, with `shift`; or 0 */
    uint32_t shift;
    bool interpolates;
    struct clock_samples *cpus;
    size_t cpu_count;
};

/* Reads a TIME_SHIFT option, or fails the stream. */
void timescale_read_samples(struct trace_dat_timescale *scale, struct ftrace_stream *option,
                            struct arena *arena);

uint64_t timescale_apply(const struct trace_dat_timescale *scale, int32_t cpu, uint64_t stamp);
