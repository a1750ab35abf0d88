/* Makes segments of the steps, and sums those that are alike. */
#include <xxhash.h>

#include "analysis/why/sentences.h"
#include "analysis/why/share_sum.h"
#include "base/clock.h"

enum {
    SHORT_IS_ONE_IN = 20, /* of the span */
    MINOR_IS_ONE_IN = 1000,
    SHARES_BEFORE_MINOR = 64,
};

static const char many_files[] = "many files";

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
        /* Reclaim is told apart, though the rest of the kernel is not. */
        uint64_t functions = stack_functions(sample->stack) + (sample->is_reclaiming ? 1 : 0);
        walk->has_no_memory |= !tally_add(&share->stacks, functions, sample->stack, 1);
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
        const struct timeline_thread *thread = turn->thread;
        uint64_t time = MIN(to, turn->time.end) - MAX(from, turn->time.start);
        if (turn->is_certain)
            walk->has_no_memory |= !tally_add(&share->holders, (uintptr_t)thread, thread, time);
        if (thread && (turn->is_certain || turn->is_by_namesakes))
            walk->has_no_memory |= !tally_add(
                &share->namesakes, (uintptr_t)name_of_task(thread->task)->program, thread, time);
    }
}

static uint64_t futex_of(const struct path_step *step)
{
    struct futex_wait futex = step->call->futex;
    return step->use == FUTEX_IS_CONDITION ? condition_of(futex) : futex.address;
}

/* Many short processes count as one, and in a tail so do all threads of one name. */
static bool is_summed(const struct path_walk *walk, const struct timeline_thread *thread)
{
    return walk->path->tail || walk->sums_threads ||
           (thread->task->tid == thread->task->pid && thread->birth > walk->span->ts &&
            thread->death != TIME_NEVER &&
            thread->death - thread->birth < walk->span->dur / SHORT_IS_ONE_IN);
}

static const struct path_step *last_hop(const struct path_step *hops, size_t count,
                                        enum hop_kind kind)
{
    while (count-- > 0)
        if (hops[count].hop == kind)
            return &hops[count];
    return NULL;
}

static const char *request_name(const struct path_step *step)
{
    return step && step->request ? step->request->name : NULL;
}

/* What holds a thread up from outside its process, or hides it, is the cause even of a queue. */
static enum path_state shown_state(const struct path_walk *walk, const struct path_step *step)
{
    const struct path_step *queue = last_hop(walk->hops, walk->depth, HOP_QUEUE);
    if (!queue || queue->thread->task->pid != step->thread->task->pid)
        return step->state;
    switch (step->state) {
    case PATH_RUNNABLE:
    case PATH_THROTTLED:
    case PATH_DEADLOCK:
    case PATH_STOPPED:
    case PATH_LOST:
    case PATH_UNKNOWN:
        return step->state;
    default:
        return PATH_QUEUED;
    }
}

/* The request that another thread was serving all through a step for which it was waited for. */
static const struct timeline_request *request_of_awaited(const struct path_walk *walk,
                                                         const struct path_step *step,
                                                         const struct path_step *hops, size_t depth)
{
    if (!depth || hops[depth - 1].hop != HOP_WAIT || !step->slice || step->request ||
        step->state == PATH_RUNNABLE || step->state == PATH_THROTTLED ||
        step->state == PATH_DEADLOCK)
        return NULL;
    const struct timeline_request *request = request_enclosing(
        &walk->timeline->requests, step->thread, step->slice->time.start, step->slice->time.end);
    return request && request->has_name && request->is_alone ? request : NULL;
}

static uint64_t key_of(const struct path_walk *walk, const struct path_step *step,
                       const struct stack *stack)
{
    const struct timeline_call *first = walk->depth ? walk->hops[0].call : NULL;
    const struct timeline_call *call = step->call;
    enum path_state state = shown_state(walk, step);
    bool is_summed_up = is_summed(walk, step->thread);
    /* A thread that cannot run is held up alike wherever it is, and whatever it works for. */
    bool is_anywhere = state == PATH_RUNNABLE || state == PATH_THROTTLED;
    const char *file =
        step_descriptor(step)->kind == DESCRIPTOR_FILE || !is_summed_up ? step_file(step) : NULL;
    const struct timeline_request *served = request_of_awaited(walk, step, walk->hops, walk->depth);
    uint64_t parts[] = {
        served ? (uintptr_t)served->name : 0,
        is_summed_up ? (uintptr_t)name_of_task(step->thread->task)->program
                     : (uintptr_t)step->thread,
        state << 8 | step->state,
        is_anywhere || is_summed_up ? 0 : stack_place(stack),
        is_summed_up && !is_anywhere ? stack_functions(stack) : 0,
        step->state == PATH_OUTSIDE && !is_summed_up ? (uintptr_t)step->waker : 0,
        call && !is_anywhere ? (uintptr_t)call->name : 0,
        call && !is_anywhere ? (uintptr_t)file ^ futex_of(step) : 0,
        first && !is_anywhere ? (uintptr_t)first->name : 0,
        walk->depth && walk->hops[0].parked && !is_anywhere ? stack_place(step_stack(walk->hops))
                                                            : 0,
        first && !is_anywhere && !is_summed_up ? (uintptr_t)first->file ^ futex_of(&walk->hops[0])
                                               : 0,
        (uintptr_t)step->text ^ (uintptr_t)step->cgroup ^ (uintptr_t)request_name(step),
        is_anywhere ? 0 : (uintptr_t)request_name(last_hop(walk->hops, walk->depth, HOP_REQUEST)),
        is_anywhere ? 0 : (uintptr_t)request_name(last_hop(walk->hops, walk->depth, HOP_QUEUE)),
    };
    return XXH3_64bits(parts, sizeof parts);
}

static void adopt_step(struct path_walk *walk, struct share_sum *share,
                       const struct path_step *step, const struct path_segment *segment)
{
    share->longest = segment->dur;
    share->shown.task = segment->task;
    share->shown.state = segment->state;
    share->shown.stack = segment->stack;
    share->step = *step;
    if (step->call && step->call->awaited.name == many_files) {
        share->call = *step->call;
        share->step.call = &share->call;
    }
    share->is_own_thread = step->thread == walk->thread;
    share->hops.count = 0;
    for (size_t i = 0; i < walk->depth; i++)
        walk->has_no_memory |= !ARRAY_PUSH(&share->hops, walk->hops[i]);
}

static struct share_sum *find_share(struct path_walk *walk, const struct path_step *step)
{
    struct critical_path *path = walk->path;
    uint64_t key = key_of(walk, step, step_stack(step));
    struct share_sum *share = map_get(&walk->shares, key);
    if (share || walk->is_of_typical)
        return share;
    if (!(share = arena_allocate(&path->arena, sizeof *share)) ||
        !map_put(&walk->shares, key, share) || !ARRAY_PUSH(&path->shares, &share->shown)) {
        walk->has_no_memory = true;
        return NULL;
    }
    if (step->state == PATH_DISK && step->call)
        share->disk_call = key_of(walk, step, NULL);
    share->threads = &share->own_threads;
    if (!path->tail && !walk->sums_threads && is_summed(walk, step->thread)) {
        uint64_t program = (uintptr_t)name_of_task(step->thread->task)->program;
        share->threads = map_get(&walk->short_processes, program) ?: share->threads;
        walk->has_no_memory |= !map_put(&walk->short_processes, program, share->threads);
    }
    return share;
}

static void add_details(struct path_walk *walk, struct share_sum *share,
                        const struct path_step *step, struct path_segment *segment)
{
    uint64_t from = segment->ts, to = from + segment->dur;
    const struct descriptor *connection =
        step->request ? step->request->connection : step_descriptor(step);
    if (step->state == PATH_RUNNING || (step->state == PATH_UNKNOWN && !step->text))
        segment->stack = tally_samples(walk, share, step->thread, from, to);
    if (step->state == PATH_RUNNABLE)
        tally_holders(walk, share, step->slice->cpu, from, to);
    if (step->state == PATH_NETWORK)
        share->shown.retransmissions +=
            count_retransmissions(&walk->timeline->requests, connection, from, to);
    for (size_t i = 0; walk->doubts && i < DOUBT_COUNT; i++)
        walk->doubtful[i] += walk->doubts >> i & 1 ? segment->dur : 0;
    share->doubtful += walk->doubts ? segment->dur : 0;
    walk->has_no_memory |= !tally_add(share->threads, (uintptr_t)step->thread, step->thread, 1);
}

static void add_segment(struct path_walk *walk, const struct path_segment *segment)
{
    __auto_type segments = &walk->path->segments;
    if (segments->count) {
        struct path_segment *later = &segments->items[segments->count - 1];
        if (later->share == segment->share && later->stack == segment->stack &&
            later->task.tid == segment->task.tid) {
            later->ts = segment->ts;
            later->dur += segment->dur;
            return;
        }
    }
    walk->has_no_memory |= !ARRAY_PUSH(segments, *segment);
}

/*
 * A program that reads ten thousand files would have as many shares, and none would be its cause.
 * So once there are many shares, a file gets its own only when its time has added up to something.
 */
static bool is_on_minor_file(struct path_walk *walk, const struct path_step *step, uint64_t time)
{
    enum descriptor_kind kind = step_descriptor(step)->kind;
    if (walk->shares.count < SHARES_BEFORE_MINOR || !step_file(step) ||
        (kind != DESCRIPTOR_FILE && kind != DESCRIPTOR_UNKNOWN))
        return false;
    uint64_t key = key_of(walk, step, step_stack(step));
    if (map_get(&walk->shares, key))
        return false;
    uint64_t *sum = map_get_or_allocate(&walk->minor_files, key, sizeof *sum);
    walk->has_no_memory |= !sum;
    return sum && (walk->is_of_typical || (*sum += time) < walk->span->dur / MINOR_IS_ONE_IN);
}

void shares_add(struct path_walk *walk, const struct path_step *step, uint64_t from, uint64_t to)
{
    struct critical_path *path = walk->path;
    struct timeline_call general_call;
    struct path_step general_step;
    if (from < to && is_on_minor_file(walk, step, to - from)) {
        general_call = *step->call;
        general_call.file = general_call.awaited.name = many_files;
        general_step = *step;
        general_step.call = &general_call;
        step = &general_step;
    }
    struct share_sum *share = from < to ? find_share(walk, step) : NULL;
    if (!share)
        return;
    if (walk->is_of_typical) {
        share->shown.usual += to - from;
        return;
    }
    struct path_segment segment = {from,
                                   to - from,
                                   *(step->slice ? step->slice->task : step->thread->task),
                                   shown_state(walk, step),
                                   step_stack(step),
                                   &share->shown};
    segment.task.pid = step->thread->task->pid;
    add_details(walk, share, step, &segment);
    share->shown.ts = share->shown.dur ? MIN(share->shown.ts, from) : from;
    share->shown.dur += segment.dur;
    if (segment.dur > share->longest)
        adopt_step(walk, share, step, &segment);
    if (!path->tail)
        add_segment(walk, &segment);
}

/* Only a thread, or threads of one name, that had at least half of the time is named. */
static enum holding choose_holder(struct path_walk *walk, struct share_sum *share)
{
    struct weight holder = tally_take(&share->holders), name = tally_take(&share->namesakes);
    uint64_t half = (share->shown.dur + 1) / 2;
    if (holder.amount < half && name.amount < half)
        return holder.amount || name.amount ? HELD_BY_MANY : HELD_UNSEEN;
    const struct timeline_thread *thread = holder.thing;
    if (holder.amount >= half && !thread)
        return HELD_BY_NONE;
    if (holder.amount < half &&
        (!thread || name_of_task(thread->task)->program !=
                        name_of_task(((const struct timeline_thread *)name.thing)->task)->program))
        thread = name.thing;
    share->shown.cpu_holder = *thread->task;
    share->step.waker = (struct timeline_thread *)thread;
    const struct critical_path *path = walk->path;
    for (size_t i = 0; thread->samples.count && i < path->segments.count; i++) {
        const struct path_segment *segment = &path->segments.items[i];
        if (segment->share == &share->shown)
            tally_samples(walk, share, thread, segment->ts, segment->ts + segment->dur);
    }
    share->shown.samples = 0;
    share->shown.cpu_holder_stack = tally_take(&share->stacks).thing;
    return holder.amount < half                       ? HELD_BY_NAMESAKES
           : holder.amount < share->shown.dur / 4 * 3 ? HELD_MOSTLY_BY_ONE
                                                      : HELD_BY_ONE;
}

/* Once the hottest have been taken out of the tally. */
static uint64_t samples_in(const struct share_sum *share, const char *function)
{
    uint64_t count = 0;
    MAP_FOR_EACH (entry, &share->stacks.weights) {
        const struct weight *weight = entry->value;
        count += stack_has_function(weight->thing, function) ? weight->amount : 0;
    }
    for (size_t i = 0; i < COUNT_OF(share->shown.hottest); i++) {
        const struct hot_stack *hot = &share->shown.hottest[i];
        count += hot->stack && stack_has_function(hot->stack, function) ? hot->samples : 0;
    }
    return count;
}

static const struct frame *find_common_frame(const struct share_sum *share)
{
    const struct stack *stack = share->shown.stack;
    for (uint32_t i = stack_first_own(stack); i < stack->count; i++) {
        const struct frame *frame = &stack->frames[i];
        if (frame->function && !frame_is_foreign(frame) &&
            samples_in(share, frame->function) * 2 >= share->shown.samples)
            return frame;
    }
    return NULL;
}

static void choose_stacks(struct share_sum *share)
{
    struct path_share *shown = &share->shown;
    uint64_t reclaiming = 0, collecting = 0;
    MAP_FOR_EACH (entry, &share->stacks.weights) {
        const struct weight *weight = entry->value;
        reclaiming += stack_reclaims_memory(weight->thing) ? weight->amount : 0;
        collecting += stack_collects_garbage(weight->thing) ? weight->amount : 0;
    }
    for (size_t i = 0; shown->samples && i < COUNT_OF(shown->hottest); i++) {
        struct weight hot = tally_take(&share->stacks);
        shown->hottest[i] = (struct hot_stack){hot.amount ? hot.thing : NULL, (uint32_t)hot.amount};
    }
    if (shown->samples)
        shown->stack = shown->hottest[0].stack;
    if (shown->samples)
        shown->reclaim = (double)reclaiming / shown->samples;
    else if (share->step.slice && share->step.slice->state == THREAD_BLOCKED)
        shown->reclaim = stack_reclaims_memory(shown->stack);
    shown->garbage_collection =
        shown->samples ? (double)collecting / shown->samples : stack_collects_garbage(shown->stack);
}

static bool is_one_process(const struct share_sum *share)
{
    MAP_FOR_EACH (entry, &share->threads->weights) {
        const struct timeline_thread *thread = ((const struct weight *)entry->value)->thing;
        if (thread->task->pid != share->shown.task.pid)
            return false;
    }
    return true;
}

static void finish_share(struct path_walk *walk, struct share_sum *share, size_t rank)
{
    /* Some details take a search of all segments or stacks, so only the shares that show get them.
     */
    enum {
        RANK_IN_DETAIL_MAX = 64
    };
    struct path_share *shown = &share->shown;
    const struct path_step *step = &share->step, *hops = share->hops.items;
    struct share_story story = {shown,
                                step,
                                hops,
                                share->hops.count,
                                .is_own_thread = share->is_own_thread,
                                .is_one_process = is_one_process(share)};
    shown->cpu_holder.tid = -1;
    if (step->state == PATH_RUNNABLE && rank < RANK_IN_DETAIL_MAX)
        story.holding = choose_holder(walk, share);
    if (step->state == PATH_DEADLOCK)
        deadlock_list_members(walk, step, shown);
    choose_stacks(share);
    if (shown->samples && rank < RANK_IN_DETAIL_MAX)
        shown->common_frame = find_common_frame(share);
    shown->threads = (uint32_t)share->threads->weights.count;
    shown->process =
        shown->threads > 1 ? name_of_task(step->thread->task)->program : name_of_step(step)->text;
    shown->instead = step->state;
    shown->call = step->call ? step->call->name : NULL;
    shown->file = step_file(step) == many_files ? NULL : step_file(step);
    shown->cgroup = step->cgroup;
    shown->lock =
        describe_lock(walk, last_hop(hops, MIN(story.depth, (size_t)1), HOP_WAIT) ?: step);
    for (size_t i = 0; i < story.depth && hops[0].hop != HOP_WAIT && !shown->lock; i++)
        shown->lock = describe_lock(walk, &hops[i]);
    shown->request = request_name(step) ?: request_name(last_hop(hops, story.depth, HOP_REQUEST));
    shown->behind = request_name(last_hop(hops, story.depth, HOP_QUEUE));
    shown->is_unsure = share->doubtful * 2 >= shown->dur;
    walk->text.size = 0;
    describe_share(walk, &story, &walk->text);
    const struct timeline_request *served = request_of_awaited(walk, step, hops, story.depth);
    if (served) {
        buffer_append_text(&walk->text, ", while it served ");
        describe_request(served, &walk->text);
    }
    shown->sentence = arena_copy_text(&walk->path->arena, buffer_text(&walk->text));
    walk->has_no_memory |= !shown->sentence;
}

static int compare_shares(const void *left, const void *right)
{
    const struct path_share *a = *(struct path_share *const *)left;
    const struct path_share *b = *(struct path_share *const *)right;
    if (share_cost(a) != share_cost(b))
        return share_cost(a) < share_cost(b) ? 1 : -1;
    return (a->ts > b->ts) - (a->ts < b->ts);
}

static void sort_shares(struct critical_path *path)
{
    if (path->shares.count)
        qsort(path->shares.items, path->shares.count, sizeof(struct path_share *), compare_shares);
}

void shares_finish(struct path_walk *walk)
{
    struct critical_path *path = walk->path;
    for (size_t i = 0, count = path->segments.count; i < count / 2; i++) {
        struct path_segment swapped = path->segments.items[i];
        path->segments.items[i] = path->segments.items[count - 1 - i];
        path->segments.items[count - 1 - i] = swapped;
    }
    for (size_t i = 0; path->tail && path->tail->typical && i < path->shares.count; i++) {
        uint64_t *usual = &path->shares.items[i]->usual;
        *usual =
            (uint64_t)((double)*usual * (double)path->tail->slow / (double)path->tail->typical);
    }
    sort_shares(path);
    for (size_t i = 0; i < path->shares.count; i++)
        finish_share(walk, sum_of(path->shares.items[i]), i);
    shares_merge_twins(walk);
    sort_shares(path);
}

void shares_deinit(struct path_walk *walk)
{
    MAP_FOR_EACH (entry, &walk->shares) {
        struct share_sum *share = entry->value;
        free(share->hops.items);
        tally_deinit(&share->own_threads);
        tally_deinit(&share->stacks);
        tally_deinit(&share->holders);
        tally_deinit(&share->namesakes);
    }
    map_deinit(&walk->shares);
    map_deinit(&walk->short_processes);
    map_deinit_and_free(&walk->minor_files);
    buffer_deinit(&walk->text);
}
