/* Makes segments of the steps, and sums those that are alike. */
#include <xxhash.h>

#include "analysis/why/walk.h"

/* What has the most of some weight. Zero is empty. */
struct weight_tally {
    struct map weights; /* of struct weight */
};

struct weight {
    const void *thing;
    uint64_t amount;
    size_t order; /* settles ties, which the map's order would settle by chance */
};

struct share_sum {
    struct path_share shown;
    struct path_step step; /* of the longest segment, whose hops are in `route` */
    uint64_t longest;
    struct buffer route;
    struct weight_tally stacks;  /* of samples: its own, or those of the threads that had the CPU */
    struct weight_tally holders; /* of the CPU; NULL for idle */
    uint64_t doubtful;           /* time for which that is not certain */
    bool has_rivals;             /* the holder that is named had only some of the time */
};

static void tally_add(struct path_walk *walk, struct weight_tally *tally, uint64_t key,
                      const void *thing, uint64_t amount)
{
    struct weight *weight = map_get_or_allocate(&tally->weights, key, sizeof *weight);
    walk->has_no_memory |= !weight;
    if (weight && !weight->order)
        *weight = (struct weight){thing, 0, tally->weights.count};
    if (weight)
        weight->amount += amount;
}

/* Takes out the heaviest; its amount is 0 if there is none. */
static struct weight tally_take(struct weight_tally *tally)
{
    struct weight *best = NULL;
    MAP_FOR_EACH (entry, &tally->weights) {
        struct weight *weight = entry->value;
        if (!best || weight->amount > best->amount ||
            (weight->amount == best->amount && weight->order < best->order))
            best = weight;
    }
    struct weight taken = best ? *best : (struct weight){0};
    if (best)
        best->amount = 0;
    return taken;
}

/* Returns the stack that most of them have, if one has a majority; otherwise any, or NULL. */
static const struct stack *tally_samples(struct path_walk *walk, struct share_sum *share,
                                         const struct timeline_thread *thread, uint64_t from,
                                         uint64_t to)
{
    const struct stack *leader = NULL;
    uint64_t leading = 0;
    size_t lead = 0;
    for (size_t i = FIRST_AFTER(thread->samples, from); i < thread->samples.count; i++) {
        const struct timeline_sample *sample = &thread->samples.items[i];
        if (sample->time.start >= to)
            break;
        uint64_t functions = stack_functions(sample->stack);
        tally_add(walk, &share->stacks, functions, sample->stack, 1);
        share->shown.samples++;
        if (!lead) {
            leader = sample->stack;
            leading = functions;
        }
        lead = leading == functions ? lead + 1 : lead - 1;
    }
    return leader;
}

static void tally_holders(struct path_walk *walk, struct share_sum *share, int32_t cpu,
                          uint64_t from, uint64_t to)
{
    const struct timeline_cpu *processor = map_get(&walk->timeline->cpus, (uint32_t)cpu);
    for (size_t i = processor ? FIRST_AFTER(processor->turns, from) : 0;
         processor && i < processor->turns.count && processor->turns.items[i].time.start < to;
         i++) {
        const struct timeline_turn *turn = &processor->turns.items[i];
        uint64_t start = MAX(from, turn->time.start), end = MIN(to, turn->time.end);
        tally_add(walk, &share->holders, (uintptr_t)turn->thread, turn->thread, end - start);
        share->doubtful += turn->is_certain ? 0 : end - start;
    }
}

static uint64_t futex_of(const struct path_step *step)
{
    struct futex_wait futex = step->call->futex;
    return step->use == FUTEX_IS_CONDITION ? condition_of(futex) : futex.address;
}

static uint64_t key_of(const struct path_walk *walk, const struct path_step *step)
{
    const struct timeline_call *first = walk->depth ? walk->hops[0].call : NULL;
    const struct timeline_call *call = step->call;
    bool by_place = step->slice && step->state != PATH_RUNNABLE;
    uint64_t parts[] = {
        (uintptr_t)step->thread,
        step->state,
        by_place ? stack_place(step->slice->stack) : 0,
        step->state == PATH_OUTSIDE ? (uintptr_t)step->waker : 0,
        call ? (uintptr_t)call->name : 0,
        call ? (uintptr_t)step_file(step) ^ futex_of(step) : 0,
        first ? (uintptr_t)first->name : 0,
        first ? (uintptr_t)first->file ^ futex_of(&walk->hops[0]) : 0,
    };
    return XXH3_64bits(parts, sizeof parts);
}

static void adopt_step(struct path_walk *walk, struct share_sum *share,
                       const struct path_step *step)
{
    share->step = *step;
    share->route.size = 0;
    describe_hops(walk, step, &share->route);
    share->shown.lock = describe_lock(walk, walk->depth ? &walk->hops[0] : step);
}

static void append_segment(struct path_walk *walk, struct path_segment segment)
{
    struct critical_path *path = walk->path;
    if (path->segments.count) {
        struct path_segment *later = &path->segments.items[path->segments.count - 1];
        if (later->share == segment.share && later->stack == segment.stack) {
            later->ts = segment.ts;
            later->dur += segment.dur;
            return;
        }
    }
    walk->has_no_memory |= !ARRAY_PUSH(&path->segments, segment);
}

void shares_add(struct path_walk *walk, const struct path_step *step, uint64_t from, uint64_t to)
{
    struct critical_path *path = walk->path;
    if (from >= to)
        return;
    uint64_t key = key_of(walk, step);
    struct share_sum *share = map_get(&walk->shares, key);
    if (!share &&
        !((share = arena_allocate(&path->arena, sizeof *share)) &&
          map_put(&walk->shares, key, share) && ARRAY_PUSH(&path->shares, &share->shown))) {
        walk->has_no_memory = true;
        return;
    }
    struct path_segment segment = {from,
                                   to - from,
                                   *(step->slice ? step->slice->task : step->thread->task),
                                   step->state,
                                   step->slice ? step->slice->stack : NULL,
                                   &share->shown};
    segment.task.pid = step->thread->task->pid;
    if (step->state == PATH_RUNNING || step->state == PATH_UNKNOWN)
        segment.stack = tally_samples(walk, share, step->thread, from, to);
    if (step->state == PATH_RUNNABLE)
        tally_holders(walk, share, step->slice->cpu, from, to);
    share->shown.ts = from;
    share->shown.dur += segment.dur;
    if (segment.dur > share->longest) {
        share->longest = segment.dur;
        share->shown.task = segment.task;
        share->shown.state = segment.state;
        share->shown.stack = segment.stack;
        adopt_step(walk, share, step);
    }
    append_segment(walk, segment);
}

static void choose_holder(struct path_walk *walk, struct share_sum *share)
{
    struct weight holder = tally_take(&share->holders);
    const struct timeline_thread *thread = holder.thing;
    if (!holder.amount)
        return;
    share->shown.cpu_holder = thread ? *thread->task : (struct task){0};
    share->has_rivals = holder.amount < share->shown.dur / 4 * 3;
    const struct critical_path *path = walk->path;
    for (size_t i = 0; thread && thread->samples.count && i < path->segments.count; i++) {
        const struct path_segment *segment = &path->segments.items[i];
        if (segment->share == &share->shown)
            tally_samples(walk, share, thread, segment->ts, segment->ts + segment->dur);
    }
    share->shown.samples = 0;
    share->shown.cpu_holder_stack = tally_take(&share->stacks).thing;
}

static void finish_share(struct path_walk *walk, struct share_sum *share, size_t rank)
{
    /* Finding a holder's stack goes through every segment, so only the shares that show get one. */
    enum {
        RANK_WITH_HOLDER_MAX = 64
    };
    struct path_share *shown = &share->shown;
    shown->cpu_holder.tid = -1;
    if (shown->state == PATH_RUNNABLE && rank < RANK_WITH_HOLDER_MAX)
        choose_holder(walk, share);
    for (size_t i = 0; shown->samples && i < COUNT_OF(shown->hottest); i++) {
        struct weight hot = tally_take(&share->stacks);
        shown->hottest[i] = (struct hot_stack){hot.amount ? hot.thing : NULL, (uint32_t)hot.amount};
    }
    if (shown->samples)
        shown->stack = shown->hottest[0].stack;
    shown->call = share->step.call ? share->step.call->name : NULL;
    shown->file = step_file(&share->step);
    enum holding holding = share->doubtful >= shown->dur / 2 ? HELD_BY_UNTRACED
                           : share->has_rivals               ? HELD_BY_SEVERAL
                                                             : HELD_BY_ONE;
    describe_share(walk, &share->step, shown, holding, &share->route);
    shown->sentence = arena_copy_text(&walk->path->arena, buffer_text(&share->route));
    walk->has_no_memory |= !shown->sentence || share->route.failed;
}

static int compare_shares(const void *left, const void *right)
{
    const struct path_share *a = *(struct path_share *const *)left;
    const struct path_share *b = *(struct path_share *const *)right;
    if (a->dur != b->dur)
        return a->dur < b->dur ? 1 : -1;
    return (a->ts > b->ts) - (a->ts < b->ts);
}

void shares_finish(struct path_walk *walk)
{
    struct critical_path *path = walk->path;
    for (size_t i = 0, count = path->segments.count; i < count / 2; i++) {
        struct path_segment swapped = path->segments.items[i];
        path->segments.items[i] = path->segments.items[count - 1 - i];
        path->segments.items[count - 1 - i] = swapped;
    }
    if (path->shares.count)
        qsort(path->shares.items, path->shares.count, sizeof(struct path_share *), compare_shares);
    for (size_t i = 0; i < path->shares.count; i++)
        finish_share(walk, CONTAINER_OF(path->shares.items[i], struct share_sum, shown), i);
}

void shares_deinit(struct path_walk *walk)
{
    MAP_FOR_EACH (entry, &walk->shares) {
        struct share_sum *share = entry->value;
        buffer_deinit(&share->route);
        map_deinit_and_free(&share->stacks.weights);
        map_deinit_and_free(&share->holders.weights);
    }
    map_deinit(&walk->shares);
    buffer_deinit(&walk->text);
}
