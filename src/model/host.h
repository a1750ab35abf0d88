/*
 * Where several traces are merged, each has a host. For an analysis, the ids of each are moved to a
 * range of their own, so that tables keyed on them confuse nothing; see input_use_native_shapes.
 */
#pragma once

#include <stdint.h>

#define HOSTS_MAX 200
#define HOST_ID_STRIDE 10000000 /* above any pid, which Linux keeps within 2^22 */
#define HOST_CPU_STRIDE 10000   /* above any CPU's number, which Linux keeps within 8,192 */

struct host {
    const char *name; /* traces of the same boot of one machine share it */
    uint32_t index;   /* of the trace among those merged */
    uint64_t start;   /* of that trace, on the merged clock */
    uint64_t end;     /* TIME_NEVER until its last event has been delivered */
};

/* What to show for a pid, a tid or a CPU: the number that its own machine gave it. */
static inline int32_t host_local_id(const struct host *host, int32_t id)
{
    return host ? id % HOST_ID_STRIDE : id;
}

static inline int32_t host_local_cpu(const struct host *host, int32_t cpu)
{
    return host ? cpu % HOST_CPU_STRIDE : cpu;
}
