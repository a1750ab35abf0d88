/* Picks the slowest part of a population, and as many typical instances from around its median. */
#include <math.h>

#include "analysis/why/finder.h"

enum {
    TYPICAL_LEAST = 20,
    TYPICAL_MAX = 2000,
    SLOW_MAX = 100000,
};

/* For requests, all that one program has in one role; a glob may also take in several spans. */
static bool is_member(const struct span_finder *finder, const struct span_series *series)
{
    const struct span_series *first = finder->tail_kind->series;
    return series == first || (series->kind == first->kind && series->program == first->program &&
                               (first->program || finder->query.name));
}

static int compare_longest_first(const void *left, const void *right)
{
    const struct span_instance *a = left, *b = right;
    if (a->dur != b->dur)
        return a->dur < b->dur ? 1 : -1;
    return (a->ts > b->ts) - (a->ts < b->ts);
}

/* Adds up to `count` of those whose durations are in that range. */
static bool add_between(struct span_finder *finder, uint64_t least, uint64_t most, size_t count)
{
    MAP_FOR_EACH (entry, &finder->series) {
        const struct span_series *series = entry->value;
        for (size_t i = 0; is_member(finder, series) && i < series->all.count && count; i++) {
            const struct brief_instance *brief = &series->all.items[i];
            if (brief->dur < least || brief->dur > most)
                continue;
            struct span_instance span = finder->tail_kind->span;
            span.name = series->name;
            span.ts = brief->ts;
            span.dur = brief->dur;
            span.task.pid = brief->pid;
            span.task.tid = brief->tid;
            count--;
            if (!ARRAY_PUSH(&finder->tail, span))
                return false;
        }
    }
    return true;
}

/* Of the servers that felt the worst stall, the one in front takes longest as a rule. */
static const struct ranked_instance *choose_kind(const struct span_finder *finder)
{
    const struct ranked_instance *ranked = finder->ranked.items, *best = ranked;
    for (size_t i = 1; i < finder->ranked.count && ranked[i].score >= ranked->score / 4 * 3; i++)
        if (best->span.kind == SPAN_IS_SERVED && ranked[i].span.kind == SPAN_IS_SERVED &&
            ranked[i].series->whole->median > best->series->whole->median)
            best = &ranked[i];
    return best;
}

/* Of a light recording's tail only the slow requests can be explained, and no typical ones. */
static bool count_summaries(const struct span_finder *finder, struct span_tail *tail)
{
    struct distribution all = {0};
    bool has_memory = true;
    MAP_FOR_EACH (entry, &finder->series)
        has_memory &= !is_member(finder, entry->value) || series_add_to(&all, entry->value);
    tail->count = MAX(all.count, tail->count);
    tail->median = distribution_percentile(&all, 50);
    free(all.buckets.items);
    return has_memory;
}

struct error *span_finder_tail(struct span_finder *finder, struct span_tail *tail)
{
    finder->tail_kind = choose_kind(finder);
    const struct span_series *first = finder->tail_kind->series;
    AUTO_FREE uint64_t *durations = calloc(finder->tail_size + 1, sizeof *durations);
    if (!durations)
        return error_no_memory();
    *tail = (struct span_tail){finder->query.tail_percent, .name = first->name,
                               .program = first->program};
    size_t count = 0, kept_as_slow = 0;
    bool is_partly_counted = false;
    MAP_FOR_EACH (entry, &finder->series) {
        const struct span_series *series = entry->value;
        for (size_t i = 0; is_member(finder, series) && i < series->all.count; i++) {
            durations[count++] = series->all.items[i].dur;
            kept_as_slow += series->all.items[i].dur >= finder->replay.coverage.slow;
            tail->name = series == first ? tail->name : NULL;
        }
        if (is_member(finder, series) && series->counted.count) {
            is_partly_counted = true;
            tail->name = series == first ? tail->name : NULL;
        }
    }
    if (!count)
        return error_failed("the trace has no requests or spans\n"
                            "for the tail of a system call, name it with --span");
    tail->count = count;
    tail->median = select_rank(durations, count, (count - 1) / 2);
    if (is_partly_counted && !count_summaries(finder, tail))
        return error_no_memory();
    size_t slow = (size_t)ceil((double)tail->count * tail->percent / 100 - 1e-9);
    slow = is_partly_counted ? MIN(slow, kept_as_slow) : slow;
    slow = MAX(slow, (size_t)1);
    if (slow > SLOW_MAX)
        return error_failed("that is %zu instances, and --tail explains at most %d\n"
                            "give a smaller percentage",
                            slow, SLOW_MAX);
    size_t rest = count - slow;
    size_t typical =
        is_partly_counted
            ? 0
            : MIN(MIN(MAX(slow, (size_t)TYPICAL_LEAST), (size_t)TYPICAL_MAX), (rest + 1) / 2);
    size_t lowest = MIN((count - typical) / 2, rest - typical);
    uint64_t threshold = select_rank(durations, count, rest);
    bool has_memory = add_between(finder, threshold + 1, UINT64_MAX, slow) &&
                      add_between(finder, threshold, threshold, slow - finder->tail.count);
    if (has_memory)
        qsort(finder->tail.items, slow, sizeof *finder->tail.items, compare_longest_first);
    if (has_memory && typical)
        has_memory = add_between(finder, select_rank(durations, count, lowest),
                                 select_rank(durations, count, lowest + typical - 1), typical);
    tail->instances = finder->tail.items;
    tail->slow = slow;
    tail->typical = finder->tail.count - slow;
    return has_memory ? NULL : error_no_memory();
}
