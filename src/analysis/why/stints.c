/*
 * A light recording has no switches and no system calls. It has long waits, and around slow
 * requests the threads' stints, which come late and in any order. This gathers them, and at the end
 * turns them into the slices, calls, turns and releases that a full recording would have given. The
 * walk then need not know the difference. Time that neither covers has no slice, and so is unknown.
 */
#include "analysis/why/stints.h"

#include "analysis/why/timeline.h"
#include "base/clock.h"
#include "base/text.h"

struct kept_stint {
    struct replay_stint told; /* its event is gone, and its call is in the pool */
    struct task task;
    int32_t cpu;
    struct timeline_thread *thread;
    const struct task *named; /* within a struct timeline_name */
    const struct timeline_wait *wait;
    const char *symbol;
    bool is_only_wait;
    bool has_acted; /* in its run, it woke a thread or sent a reply */
};

struct kept_request {
    struct timeline_request request;
    struct task task;
    int32_t first_tid;
};

struct kept_detail {
    struct time_span time;
    int32_t pid;
};

static struct task keep_task(struct timeline *timeline, struct task task)
{
    if (task.host)
        replay_require(&timeline->replay,
                       (task.host = stack_table_keep_host(&timeline->pool, task.host)));
    return task;
}

static void keep(struct timeline *timeline, struct kept_stint kept, const struct event *event)
{
    const struct timeline_thread *known =
        timeline_thread_at(timeline, event->task->tid, kept.told.end);
    /* A thread's name is brought up to date only when it is looked up so. */
    if (known && strcmp(known->task->comm, event->task->comm) != 0)
        timeline_thread_by_id(timeline, event->task->tid);
    kept.task = keep_task(timeline, *event->task);
    kept.told.waker.host = kept.told.holder.host = kept.task.host;
    kept.cpu = event->cpu;
    kept.named = known ? known->task : NULL;
    TIMELINE_PUSH(timeline, &timeline->light.stints, kept);
}

void timeline_add_stint(void *context, const struct replay_stint *stint)
{
    struct timeline *timeline = context;
    if (!timeline_keeps(timeline, stint->start))
        return;
    struct kept_stint kept = {*stint};
    kept.told.call.data = stint->call.length
                              ? timeline_keep_text(timeline, stint->call.data, stint->call.length)
                              : NULL;
    keep(timeline, kept, stint->event);
}

void timeline_add_light_wait(struct timeline *timeline, const struct long_wait *wait,
                             const struct timeline_wait *kept)
{
    const struct value *name = &wait->lock_name;
    struct kept_stint stint = {
        {.start = wait->start,
         .left = wait->start,
         .woken = wait->sleep == STATE_RUNNABLE ? wait->start : wait->end,
         .end = wait->end,
         .sleep = wait->sleep,
         .waking = wait->waker.tid > 0 ? WOKEN_BY_THREAD : WOKEN_UNSEEN,
         .waker = wait->waker,
         .futex = {wait->lock, .is_lock = wait->lock != 0},
         .is_open = wait->is_open},
        .wait = kept,
        .symbol = name->length ? timeline_keep_text(timeline, name->data, name->length) : NULL,
        .is_only_wait = true,
    };
    if (stint.symbol || wait->lock)
        stint.told.call.data = timeline_keep_text(timeline, "futex", strlen("futex"));
    keep(timeline, stint, wait->event);
}

void timeline_add_counted_request(void *context, const struct replay_request *request)
{
    struct timeline *timeline = context;
    struct kept_request kept = {.first_tid = request->first_tid};
    if (!timeline_keeps(timeline, request->start) ||
        !timeline_keep_request(timeline, request, &kept.request))
        return;
    kept.task = keep_task(timeline, *request->event->task);
    TIMELINE_PUSH(timeline, &timeline->light.requests, kept);
}

void timeline_add_detail(void *context, const struct task *task, uint64_t start, uint64_t end)
{
    struct timeline *timeline = context;
    if (timeline_keeps(timeline, start))
        TIMELINE_PUSH(timeline, &timeline->light.details,
                      (struct kept_detail){{start, end}, task->pid});
}

bool timeline_has_detail(const struct timeline *timeline, int32_t pid, uint64_t start, uint64_t end)
{
    uint64_t slack = (end - start) / 4;
    for (size_t i = 0; i < timeline->light.details.count; i++) {
        const struct kept_detail *detail = &timeline->light.details.items[i];
        if (detail->pid == pid && detail->time.start <= start + slack &&
            detail->time.end + slack >= end)
            return true;
    }
    return false;
}

/* A thread may be known from nothing else, as when its birth has dropped out of a ring. */
static struct timeline_thread *find_thread(struct timeline *timeline, struct task task, uint64_t ts)
{
    if (task.tid <= 0)
        return NULL;
    struct timeline_thread *thread = timeline_thread_at(timeline, task.tid, ts);
    if (!thread)
        replay_require(&timeline->replay, (thread = timeline_new_thread(timeline, task)));
    return thread;
}

static int compare_stints(const void *left, const void *right)
{
    const struct kept_stint *a = left, *b = right;
    if (a->task.tid != b->task.tid)
        return a->task.tid < b->task.tid ? -1 : 1;
    if (a->told.end != b->told.end)
        return a->told.end < b->told.end ? -1 : 1;
    return a->is_only_wait - b->is_only_wait;
}

/* A long wait and the stint that it is the pause of end together, so they are neighbours. */
static bool give_wait_to(struct kept_stint *stint, const struct kept_stint *wait)
{
    uint64_t middle = wait->told.left + (wait->told.end - wait->told.left) / 2;
    if (stint->is_only_wait || stint->thread != wait->thread || middle < stint->told.left ||
        middle > stint->told.end)
        return false;
    stint->wait = wait->wait;
    stint->symbol = wait->symbol;
    return true;
}

static struct timeline_slice *add_slice(struct timeline *timeline, const struct kept_stint *stint,
                                        enum thread_state state, uint64_t start, uint64_t end)
{
    struct timeline_thread *thread = stint->thread;
    size_t count = thread->slices.count;
    start = MAX(start, count ? thread->slices.items[count - 1].time.end : thread->birth);
    struct timeline_slice slice = {{start, end},
                                   stint->named ?: thread->task,
                                   start >= stint->told.left ? stint->wait : NULL,
                                   .sleep = (int16_t)stint->told.sleep,
                                   .state = state,
                                   .is_open = stint->told.is_open && end == stint->told.end,
                                   .cpu = start >= stint->told.left ? stint->cpu : CPU_UNKNOWN};
    return start < end && TIMELINE_PUSH(timeline, &thread->slices, slice)
               ? &thread->slices.items[count]
               : NULL;
}

/* Marks the run that the thread was in at that moment. The stints are sorted. */
static void mark_act(struct stint_table *table, struct task task, uint64_t ts)
{
    struct kept_stint *stints = table->stints.items, key = {{.end = ts}, task};
    size_t count = table->stints.count;
    size_t first = COUNT_WHILE(count, place, compare_stints(&stints[place], &key) < 0);
    for (size_t i = first; i < count && stints[i].task.tid == task.tid; i++) {
        if (stints[i].is_only_wait)
            continue;
        stints[i].has_acted |= stints[i].told.start <= ts && ts <= stints[i].told.left;
        return;
    }
}

static void mark_acts(struct timeline *timeline)
{
    struct stint_table *table = &timeline->light;
    for (size_t i = 0; i < table->stints.count; i++) {
        const struct kept_stint *stint = &table->stints.items[i];
        if (!stint->is_only_wait && stint->told.waker.tid > 0)
            mark_act(table, stint->told.waker, stint->told.woken);
    }
    const request_list *served = &timeline->requests.served;
    for (size_t i = 0; i < served->count; i++)
        mark_act(table, *served->items[i].last->task, served->items[i].time.end);
}

/*
 * What a thread did between two waits is not known. Only a short while in which it was not seen to
 * act is taken for nothing.
 */
static void count_acts(const struct kept_stint *kept)
{
    struct timeline_thread *thread = kept->thread;
    const struct replay_stint *stint = &kept->told;
    const struct timeline_call *last =
        thread->calls.count ? &thread->calls.items[thread->calls.count - 1] : NULL;
    bool is_same_wait = last && last->ending != ENDED_WELL && last->time.end == stint->start &&
                        stint->left - stint->start - stint->preempted < MILLISECOND &&
                        !kept->has_acted;
    thread->acts += !is_same_wait;
    thread->sends += !is_same_wait;
}

/* A child's exit ends a wait for it, though it also leaves a SIGCHLD pending. */
static bool is_ended_by_signal(const struct kept_stint *stint, enum call_kind kind,
                               const struct timeline_thread *waker)
{
    const struct replay_stint *told = &stint->told;
    return told->is_signalled && told->sleep == STATE_SLEEPING &&
           !(kind == CALL_CHILD && waker && waker->death <= told->end);
}

static void add_call(struct timeline *timeline, const struct kept_stint *stint,
                     const struct timeline_slice *slice)
{
    static const struct descriptor unknown, connection = {DESCRIPTOR_TCP};
    const struct replay_stint *told = &stint->told;
    struct timeline_thread *thread = stint->thread;
    const char *name = told->call.data;
    count_acts(stint);
    struct timeline_call call = {
        {slice->time.start, told->end},
        name,
        .awaited = {NULL, told->waking == WOKEN_BY_PACKET ? &connection : &unknown},
        stint->symbol,
        told->futex,
        .deadline = told->deadline,
        thread->acts,
        thread->sends,
        starts_with(name, "epoll"),
        call_kind_of(name),
    };
    call.ending = told->is_open || stint->is_only_wait                 ? ENDED_UNSEEN
                  : is_ended_by_signal(stint, call.kind, slice->waker) ? ENDED_BY_SIGNAL
                  : told->has_timed_out || call.kind == CALL_SLEEP     ? ENDED_BY_TIMEOUT
                                                                       : ENDED_WELL;
    TIMELINE_PUSH(timeline, &thread->calls, call);
}

static void add_blocked(struct timeline *timeline, const struct kept_stint *stint)
{
    const struct replay_stint *told = &stint->told;
    struct timeline_slice *slice =
        add_slice(timeline, stint, THREAD_BLOCKED, told->left, told->woken);
    if (!slice)
        return;
    slice->waker = find_thread(timeline, told->waker, told->woken);
    slice->waking = told->waking;
    slice->is_for_io = told->is_for_io;
    if (told->call.data)
        add_call(timeline, stint, slice);
    if (!slice->waker || told->waking != WOKEN_BY_THREAD || !told->futex.address ||
        told->is_signalled)
        return;
    stint->thread->call.futex = told->futex;
    timeline_note_release(timeline, stint->thread, slice->waker, told->woken);
}

static void add_turn(struct timeline *timeline, const struct kept_stint *stint)
{
    const struct replay_stint *told = &stint->told;
    struct timeline_turn turn = {
        {told->end - told->held, told->end}, find_thread(timeline, told->holder, told->end), true};
    struct timeline_cpu *cpu =
        map_get_or_allocate(&timeline->cpus, (uint32_t)stint->cpu, sizeof *cpu);
    if (replay_require(&timeline->replay, cpu) && turn.thread)
        TIMELINE_PUSH(timeline, &cpu->turns, turn);
}

static void unfold(struct timeline *timeline, const struct kept_stint *stint)
{
    const struct replay_stint *told = &stint->told;
    stint->thread->shows_calls = true;
    add_slice(timeline, stint, THREAD_RUNNABLE, told->start, told->start + told->preempted);
    add_slice(timeline, stint, THREAD_RUNNING, told->start, told->left);
    add_blocked(timeline, stint);
    add_slice(timeline, stint, THREAD_RUNNABLE, told->woken, told->end);
    if (told->held)
        add_turn(timeline, stint);
}

static int compare_ends(const void *left, const void *right)
{
    const struct time_span *a = left, *b = right;
    return (a->end > b->end) - (a->end < b->end);
}

static void put_in_order(struct timeline *timeline)
{
    MAP_FOR_EACH (entry, &timeline->locks) {
        struct timeline_lock *lock = entry->value;
        if (lock->releases.count)
            qsort(lock->releases.items, lock->releases.count, sizeof(struct lock_release),
                  compare_ends);
    }
    MAP_FOR_EACH (entry, &timeline->cpus) {
        struct timeline_cpu *cpu = entry->value;
        struct timeline_turn *turns = cpu->turns.items;
        if (cpu->turns.count)
            qsort(turns, cpu->turns.count, sizeof *turns, compare_ends);
        /* A holder's several turns are told of as one, which may then overlap others'. */
        for (size_t i = 1; i < cpu->turns.count; i++)
            turns[i].time.start = MAX(turns[i].time.start, turns[i - 1].time.end);
    }
}

static void add_requests(struct timeline *timeline)
{
    for (size_t i = 0; i < timeline->light.requests.count; i++) {
        struct kept_request *kept = &timeline->light.requests.items[i];
        struct timeline_request *request = &kept->request;
        request->last = find_thread(timeline, kept->task, request->time.end);
        request->first =
            timeline_thread_at(timeline, kept->first_tid, request->time.end) ?: request->last;
        if (request->last)
            timeline_list_request(timeline, request);
    }
}

void timeline_unfold_stints(struct timeline *timeline)
{
    struct kept_stint *stints = timeline->light.stints.items;
    size_t count = timeline->light.stints.count;
    if (count)
        qsort(stints, count, sizeof *stints, compare_stints);
    for (size_t i = 0; i < count; i++)
        if ((stints[i].thread = find_thread(timeline, stints[i].task, stints[i].told.end)))
            stints[i].thread->is_traced = true;
    add_requests(timeline);
    mark_acts(timeline);
    for (size_t i = 0; i < count; i++)
        if (stints[i].is_only_wait && ((i && give_wait_to(&stints[i - 1], &stints[i])) ||
                                       (i + 1 < count && give_wait_to(&stints[i + 1], &stints[i]))))
            stints[i].thread = NULL;
    for (size_t i = 0; i < count; i++)
        if (stints[i].thread)
            unfold(timeline, &stints[i]);
    put_in_order(timeline);
}

void stint_table_deinit(struct stint_table *table)
{
    free(table->stints.items);
    free(table->requests.items);
    free(table->details.items);
}
