/* Joins shares that a reader would take for one. */
#include <xxhash.h>

#include "analysis/why/share_sum.h"

/* Makes each share that has a twin part of that. */
static void merge_twins(struct critical_path *path)
{
    size_t kept = 0;
    for (size_t i = 0; i < path->shares.count; i++) {
        struct path_share *share = path->shares.items[i], *twin = sum_of(share)->twin;
        if (twin) {
            twin->ts = MIN(twin->ts, share->ts);
            twin->dur += share->dur;
            twin->usual += share->usual;
        } else {
            path->shares.items[kept++] = share;
        }
    }
    path->shares.count = kept;
    for (size_t i = 0; i < path->segments.count; i++) {
        struct path_segment *segment = &path->segments.items[i];
        segment->share = sum_of(segment->share)->twin ?: segment->share;
    }
}

/* Shares that differ only in what a sentence leaves out, such as an outer frame, become one. */
static void merge_by_sentence(struct path_walk *walk)
{
    struct critical_path *path = walk->path;
    CLEANUP(map_deinit) struct map by_sentence = {0};
    for (size_t i = 0; i < path->shares.count && !walk->has_no_memory; i++) {
        struct path_share *share = path->shares.items[i];
        uint64_t key = XXH3_64bits_withSeed(share->sentence, strlen(share->sentence), share->state);
        if (!(sum_of(share)->twin = map_get(&by_sentence, key)))
            walk->has_no_memory |= !map_put(&by_sentence, key, share);
    }
    merge_twins(path);
}

/*
 * One call waits for the disk many times, and only the longer waits have a stack. The others join
 * them, unless the thread made that call on that file from several places.
 */
static void merge_short_disk_waits(struct path_walk *walk)
{
    static struct path_share several;
    struct critical_path *path = walk->path;
    CLEANUP(map_deinit) struct map placed = {0};
    for (size_t i = 0; i < path->shares.count; i++) {
        struct path_share *share = path->shares.items[i];
        uint64_t key = sum_of(share)->disk_call;
        if (key && share->stack)
            walk->has_no_memory |= !map_put(&placed, key, map_get(&placed, key) ? &several : share);
    }
    for (size_t i = 0; i < path->shares.count; i++) {
        struct share_sum *share = sum_of(path->shares.items[i]);
        struct path_share *twin = share->shown.stack ? NULL : map_get(&placed, share->disk_call);
        share->twin = twin == &several ? NULL : twin;
    }
    merge_twins(path);
}

void shares_merge_twins(struct path_walk *walk)
{
    merge_by_sentence(walk);
    merge_short_disk_waits(walk);
}
