/*
 * Chooses what a person would call slow.
 *
 * An instance is slow by how far it is above the median of its kind. A request that is the only one
 * of its kind is set against all that its program served, but counts half, since it may always take
 * so long. Those that it held up then come first, and their answer names it.
 *
 * A kind that is always slow counts a little, and more if it is rare, so that it wins over noise
 * and loses to any real outlier.
 */
#include "analysis/why/finder.h"
#include "base/clock.h"

/* Less than this over the median is the machine's noise. */
#define OUTLIER_EXCESS_LEAST MILLISECOND
#define ALWAYS_SLOW_SCORE_MAX (50 * MILLISECOND)
#define RARE_SLOW_SCORE_MAX (75 * MILLISECOND)

enum {
    KIND_COUNT_LEAST = 5,
    CYCLE_MAX = 64,
};

/* Hoare's selection. */
uint64_t select_rank(uint64_t *items, size_t count, size_t rank)
{
    if (!count)
        return 0;
    ptrdiff_t middle = (ptrdiff_t)rank;
    for (ptrdiff_t low = 0, high = (ptrdiff_t)count - 1; low < high;) {
        uint64_t pivot = items[middle];
        ptrdiff_t left = low, right = high;
        while (left <= right) {
            while (items[left] < pivot)
                left++;
            while (items[right] > pivot)
                right--;
            if (left > right)
                break;
            uint64_t swapped = items[left];
            items[left++] = items[right];
            items[right--] = swapped;
        }
        low = right < middle ? left : low;
        high = middle < left ? right : high;
    }
    return items[middle];
}

static uint64_t excess(uint64_t duration, uint64_t median)
{
    uint64_t over = duration - MIN(duration, median);
    return over >= median && over >= OUTLIER_EXCESS_LEAST ? over : 0;
}

static uint64_t score_of(const struct span_series *series, const struct span_instance *span)
{
    if (!span_is_request(span))
        return excess(span->dur, span->median);
    uint64_t over_all = excess(span->dur, series->whole->median);
    uint64_t score =
        MAX(excess(span->dur, span->median), MIN(span->dur / 10, ALWAYS_SLOW_SCORE_MAX));
    if (span->count < KIND_COUNT_LEAST)
        score = MAX(score, span->count > 1 ? MIN(over_all / 3, RARE_SLOW_SCORE_MAX) : over_all / 2);
    /* If none of its kind was ever answered, it may be a long poll. */
    if (span->is_unanswered && !span->count)
        score = MIN(score, ALWAYS_SLOW_SCORE_MAX);
    /* Where both ends are traced, the server's is the one to name. */
    return span->kind == SPAN_IS_MADE ? score / 2 : score;
}

static int compare_ranked(const void *left, const void *right)
{
    const struct ranked_instance *x = left, *y = right;
    const struct span_instance *a = &x->span, *b = &y->span;
    if (x->score != y->score)
        return x->score < y->score ? 1 : -1;
    if (a->dur != b->dur)
        return a->dur < b->dur ? 1 : -1;
    return a->ts != b->ts ? (a->ts < b->ts ? -1 : 1) : strcmp(a->name, b->name);
}

static int compare_outliers(const void *left, const void *right)
{
    bool a = ((const struct ranked_instance *)left)->span.kind == SPAN_IS_CALL;
    bool b = ((const struct ranked_instance *)right)->span.kind == SPAN_IS_CALL;
    return a != b ? a - b : compare_ranked(left, right);
}

/* A request that is slow in a server is as slow in the proxy before it, which is what people see.
 */
static void put_outermost_first(struct ranked_instance *ranked, size_t count)
{
    size_t best = 0;
    for (size_t i = 1; i < count && ranked[i].score >= ranked[0].score / 4 * 3; i++) {
        const struct span_instance *outer = &ranked[i].span, *inner = &ranked[best].span;
        if (outer->kind == SPAN_IS_SERVED && inner->kind == SPAN_IS_SERVED &&
            ranked[i].series->program != ranked[best].series->program && outer->ts <= inner->ts &&
            outer->ts + outer->dur >= inner->ts + inner->dur / 4 * 3)
            best = i;
    }
    struct ranked_instance first = ranked[best];
    memmove(ranked + 1, ranked, best * sizeof *ranked);
    ranked[0] = first;
}

/* The results outlast the input. */
static bool keep_host(struct span_finder *finder, struct task *task)
{
    return !task->host || (task->host = stack_table_keep_host(&finder->names, task->host));
}

static bool add_results(struct span_finder *finder, struct span_series *series)
{
    bool is_named = finder->query.name;
    for (size_t i = 0; i < series->slowest_count; i++) {
        struct ranked_instance ranked = {series->slowest[i], series};
        struct span_instance *span = &ranked.span;
        span->count = series->durations.count + series->counted.count;
        span->median = series->median;
        span->may_be_outdone = finder->has_losses;
        ranked.score = !is_named                    ? score_of(series, span)
                       : span->kind == SPAN_IS_MADE ? span->dur / 2
                                                    : span->dur;
        if ((is_named || span->kind != SPAN_IS_CALL || ranked.score) &&
            !(keep_host(finder, &span->task) && ARRAY_PUSH(&finder->ranked, ranked)))
            return false;
    }
    return true;
}

bool series_add_to(struct distribution *all, const struct span_series *series)
{
    const struct duration_sample *sample = &series->durations;
    bool has_memory = true;
    for (size_t i = 0; i < sample->kept.count; i++)
        has_memory &= distribution_add_many(all, sample->kept.items[i], 1ULL << sample->halvings);
    return has_memory && distribution_merge(all, &series->counted);
}

static bool find_medians(const struct map *all)
{
    bool has_memory = true;
    MAP_FOR_EACH (entry, all) {
        struct span_series *series = entry->value;
        size_t count = series->durations.kept.count;
        series->median = select_rank(series->durations.kept.items, count, (count - 1) / 2);
        if (!series->counted.count)
            continue;
        struct distribution both = {0};
        has_memory &= series_add_to(&both, series);
        series->median = distribution_percentile(&both, 50);
        free(both.buckets.items);
    }
    return has_memory;
}

struct error *span_finder_rank(void *context)
{
    struct span_finder *finder = context;
    bool has_memory = keep_host(finder, &finder->first_process.task) &&
                      keep_host(finder, &finder->longest_stall.task);
    has_memory &= find_medians(&finder->wholes) && find_medians(&finder->series);
    MAP_FOR_EACH (entry, &finder->series)
        has_memory &= add_results(finder, entry->value);
    MAP_FOR_EACH (entry, &finder->stuck)
        has_memory &= keep_host(finder, &((struct stuck_thread *)entry->value)->wait.task);
    MAP_FOR_EACH (entry, &finder->efforts)
        has_memory &= keep_host(finder, &((struct thread_effort *)entry->value)->life.task);
    if (finder->ranked.count) {
        qsort(finder->ranked.items, finder->ranked.count, sizeof(struct ranked_instance),
              finder->query.name ? compare_ranked : compare_outliers);
        put_outermost_first(finder->ranked.items, finder->ranked.count);
    }
    for (size_t i = 0; i < finder->ranked.count && has_memory; i++)
        has_memory = ARRAY_PUSH(&finder->results, finder->ranked.items[i].span);
    return has_memory ? NULL : error_no_memory();
}

const struct span_instance *span_finder_results(const struct span_finder *finder, size_t *count)
{
    *count = finder->results.count;
    return finder->results.items;
}

/* The wait of the thread that closed the oldest cycle, or else nothing. */
static struct span_instance find_deadlock(const struct span_finder *finder)
{
    struct span_instance best = {0};
    MAP_FOR_EACH (entry, &finder->stuck) {
        const struct stuck_thread *first = entry->value, *member = first;
        size_t length = 0;
        do
            member = map_get(&finder->stuck, (uint32_t)member->owner_tid);
        while (member && member != first && member->wait.ts <= first->wait.ts &&
               ++length < CYCLE_MAX);
        if (member == first &&
            (first->wait.dur > best.dur ||
             (first->wait.dur == best.dur && first->wait.task.tid < best.task.tid)))
            best = first->wait;
    }
    return best;
}

static struct span_instance find_busiest(const struct span_finder *finder)
{
    struct thread_effort best = {finder->first_process};
    MAP_FOR_EACH (entry, &finder->efforts) {
        const struct thread_effort *effort = entry->value;
        best = effort->amount > best.amount ? *effort : best;
    }
    if (!best.life.dur)
        best.life.dur = finder->replay.now - MIN(best.life.ts, finder->replay.now);
    best.life.is_last_resort = best.amount < best.life.dur / 2 || finder->has_summaries;
    return best.life;
}

/* Whether a command that ran to its end is a server, or says by spans what its units of work are.
 */
static bool outweighs_whole_run(const struct span_finder *finder,
                                const struct ranked_instance *first)
{
    if (first->span.kind == SPAN_IS_SERVED && first->series->is_nameless)
        return first->span.count >= KIND_COUNT_LEAST &&
               excess(first->span.dur, first->span.median) >= finder->first_process.dur / 10;
    return first->span.kind == SPAN_IS_PLAIN || first->span.kind == SPAN_IS_SERVED;
}

bool span_finder_needs_calls(const struct span_finder *finder)
{
    return finder->skips_calls && !finder->has_run_to_end &&
           (!finder->ranked.count || finder->ranked.items->span.kind == SPAN_IS_CALL);
}

bool span_finder_choose(const struct span_finder *finder, struct span_instance *chosen)
{
    const struct ranked_instance *first = finder->ranked.count ? finder->ranked.items : NULL;
    struct span_instance deadlock = find_deadlock(finder);
    if (deadlock.dur &&
        (!first || !span_is_request(&first->span) || first->score < deadlock.dur / 2))
        *chosen = deadlock;
    else if (first && (!finder->has_run_to_end || outweighs_whole_run(finder, first)))
        *chosen = first->span;
    else if (finder->has_run_to_end || !finder->replay.coverage.is_whole_system)
        *chosen = finder->has_run_to_end ? finder->first_process : find_busiest(finder);
    else
        *chosen = finder->longest_stall.dur ? finder->longest_stall : finder->first_process;
    return chosen->dur || chosen->name;
}
