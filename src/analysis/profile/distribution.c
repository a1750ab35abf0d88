#include "analysis/profile/distribution.h"

#include "replay/facts.h"

enum {
    LEADING_BITS = 7,
};

static unsigned bit_length(uint64_t number)
{
    return number ? 64 - (unsigned)__builtin_clzll(number) : 0;
}

static struct duration_bucket *search_buckets(struct distribution *distribution, uint64_t duration,
                                              uint64_t ignored)
{
    size_t count = distribution->buckets.count;
    size_t place =
        COUNT_WHILE(count, i, distribution->buckets.items[i].longest < (duration & ~ignored));
    if (place < count && distribution->buckets.items[place].longest <= (duration | ignored))
        return &distribution->buckets.items[place];
    if (!ARRAY_RESERVE(&distribution->buckets, count + 1))
        return NULL;
    struct duration_bucket *bucket = &distribution->buckets.items[place];
    memmove(bucket + 1, bucket, (count - place) * sizeof *bucket);
    distribution->buckets.count++;
    *bucket = (struct duration_bucket){0};
    return bucket;
}

static inline struct duration_bucket *find_bucket(struct distribution *distribution,
                                                  uint64_t duration)
{
    unsigned shift = MAX(bit_length(duration), (unsigned)LEADING_BITS) - LEADING_BITS;
    uint16_t *hint =
        &distribution->hints[((duration >> shift) + shift) % COUNT_OF(distribution->hints)];
    struct duration_bucket *buckets = distribution->buckets.items;
    if (*hint < distribution->buckets.count && !((buckets[*hint].longest ^ duration) >> shift))
        return &buckets[*hint];
    struct duration_bucket *bucket =
        search_buckets(distribution, duration, (UINT64_C(1) << shift) - 1);
    if (bucket)
        *hint = (uint16_t)(bucket - distribution->buckets.items);
    return bucket;
}

bool distribution_add(struct distribution *distribution, uint64_t duration)
{
    struct duration_bucket *bucket = find_bucket(distribution, duration);
    if (!bucket)
        return false;
    bucket->longest = MAX(bucket->longest, duration);
    bucket->count++;
    distribution->shortest = distribution->count ? MIN(distribution->shortest, duration) : duration;
    distribution->longest = MAX(distribution->longest, duration);
    distribution->total = add_saturating(distribution->total, duration);
    distribution->count++;
    return true;
}

bool distribution_merge(struct distribution *distribution, const struct distribution *other)
{
    for (size_t i = 0; i < other->buckets.count; i++) {
        const struct duration_bucket *added = &other->buckets.items[i];
        struct duration_bucket *bucket = find_bucket(distribution, added->longest);
        if (!bucket)
            return false;
        bucket->longest = MAX(bucket->longest, added->longest);
        bucket->count += added->count;
    }
    if (!distribution->count || (other->count && other->shortest < distribution->shortest))
        distribution->shortest = other->shortest;
    distribution->longest = MAX(distribution->longest, other->longest);
    distribution->total = add_saturating(distribution->total, other->total);
    distribution->count += other->count;
    return true;
}

bool distribution_add_many(struct distribution *distribution, uint64_t duration, uint64_t count)
{
    if (!count || !distribution_add(distribution, duration))
        return !count;
    uint64_t more;
    find_bucket(distribution, duration)->count += count - 1;
    distribution->count += count - 1;
    distribution->total = __builtin_mul_overflow(duration, count - 1, &more)
                              ? UINT64_MAX
                              : add_saturating(distribution->total, more);
    return true;
}

bool distribution_add_summary(struct distribution *distribution,
                              const struct request_summary *summary)
{
    uint64_t total = distribution->total, count = distribution->count;
    for (size_t i = 0; i < summary->bucket_count; i++) {
        struct summary_bucket bucket = summary_bucket(summary, i);
        if (!distribution_add_many(distribution, bucket.up_to, bucket.count))
            return false;
    }
    if (distribution->count != count) {
        distribution->total = add_saturating(total, summary->total);
        distribution->shortest = MIN(distribution->shortest, summary->shortest);
    }
    return true;
}

uint64_t distribution_percentile(const struct distribution *distribution, unsigned percent)
{
    uint64_t rank = (distribution->count * percent + 99) / 100;
    uint64_t passed = 0;
    for (size_t i = 0; i < distribution->buckets.count; i++) {
        passed += distribution->buckets.items[i].count;
        if (passed >= rank)
            return distribution->buckets.items[i].longest;
    }
    return 0;
}

void distribution_bins(const struct distribution *distribution, uint64_t bins[BIN_COUNT])
{
    memset(bins, 0, BIN_COUNT * sizeof *bins);
    for (size_t i = 0; i < distribution->buckets.count; i++) {
        const struct duration_bucket *bucket = &distribution->buckets.items[i];
        bins[bit_length(bucket->longest)] += bucket->count;
    }
}
