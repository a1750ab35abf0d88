/* Many durations in little memory. Only their percentiles are not exact. */
#pragma once

#include "base/buffer.h"

/* The durations that agree in their seven leading bits. */
struct duration_bucket {
    uint64_t longest;
    uint64_t count;
};

/* Zero is empty. */
struct distribution {
    uint64_t count, total, shortest, longest;
    ARRAY(struct duration_bucket) buckets; /* those in use, in order; there can be 3,776 */
    uint16_t hints[31];                    /* where a bucket was last found, by a hash of it */
};

/* Bin N has the durations of N bits: from 2^(N-1) to 2^N - 1, and bin 0 has only 0. */
enum {
    BIN_COUNT = 65,
};

/* False without memory. */
bool distribution_add(struct distribution *distribution, uint64_t duration);

/* Adds all of the other's. False without memory. */
bool distribution_merge(struct distribution *distribution, const struct distribution *other);
bool distribution_add_many(struct distribution *distribution, uint64_t duration, uint64_t count);

/* The percentiles among these may be up to 1/16 too high. All else stays exact. */
struct request_summary;
bool distribution_add_summary(struct distribution *distribution,
                              const struct request_summary *summary);

/* A duration that occurred: the true percentile by nearest rank, or under 1/64 above it. */
uint64_t distribution_percentile(const struct distribution *distribution, unsigned percent);

void distribution_bins(const struct distribution *distribution, uint64_t bins[BIN_COUNT]);

static inline uint64_t bin_least(unsigned bin)
{
    return bin ? UINT64_C(1) << (bin - 1) : 0;
}

static inline uint64_t bin_most(unsigned bin)
{
    return bin ? 2 * bin_least(bin) - 1 : 0;
}

/* A trace's durations are not trusted to leave room for their sum. */
static inline uint64_t add_saturating(uint64_t left, uint64_t right)
{
    return left + right < left ? UINT64_MAX : left + right;
}
