/*
 * A thread of a Go program runs one goroutine after another, so its waits say little about any of
 * them. With --goroutines the trace has each goroutine's turns on threads, and its own waits. The
 * walk then goes back through the turns of one goroutine, whatever threads they were on, and from
 * each wait into the goroutine that ended it. Within a turn it walks the thread as usual.
 */
#include "analysis/why/goroutines.h"

#include "analysis/why/walk.h"
#include "base/clock.h"
#include "model/goroutines.h"

enum {
    MAIN_GOROUTINE = 1,
};

void goroutine_table_deinit(struct goroutine_table *table)
{
    map_deinit_and_free(&table->wakeups);
    map_deinit(&table->main_runs);
    map_deinit(&table->parked_mains);
    free(table->lock_waits.items);
}

static uint64_t number_in(const struct event *event, unsigned field)
{
    return event->values[field].state == VALUE_PRESENT ? event->values[field].u : 0;
}

static uint64_t goroutine_key(const struct timeline_thread *thread, uint64_t id)
{
    return id ^ (uint64_t)thread->task->pid << 36;
}

static void end_turn(struct timeline *timeline, struct goroutine_turns *turns, uint64_t ts)
{
    turns->current.time.end = ts;
    if (turns->current.id && timeline_keeps(timeline, turns->current.parked_at))
        TIMELINE_PUSH(timeline, &turns->runs, turns->current);
}

static void add_switch(struct timeline *timeline, struct timeline_thread *thread,
                       const struct event *event)
{
    struct goroutine_turns *turns = &thread->goroutines;
    uint64_t now = timeline->replay.now, id = number_in(event, GOROUTINE_SWITCH_GOROUTINE);
    end_turn(timeline, turns, now);
    struct goroutine_run run =
        turns->next.id == id ? turns->next : (struct goroutine_run){.id = id};
    run.time.start = now;
    run.thread = thread;
    run.parked_at = now - MIN(now, number_in(event, GOROUTINE_SWITCH_PARKED));
    AUTO_FREE struct goroutine_wakeup *wakeup =
        map_remove(&timeline->goroutines.wakeups, goroutine_key(thread, id));
    if (wakeup && wakeup->ts > run.parked_at)
        run.wakeup = *wakeup;
    turns->current = run;
    turns->next.id = 0;
}

static void add_wait(struct timeline *timeline, struct timeline_thread *thread,
                     const struct event *event)
{
    uint64_t now = timeline->replay.now, id = number_in(event, GOROUTINE_WAIT_GOROUTINE);
    if (!number_in(event, GOROUTINE_WAIT_OPEN)) {
        if (timeline_keeps(timeline, now - MIN(now, number_in(event, GOROUTINE_WAIT_DURATION))))
            thread->goroutines.next =
                (struct goroutine_run){.id = id,
                                       .stack = timeline_keep_stack(timeline, event->stack),
                                       .lock = number_in(event, GOROUTINE_WAIT_LOCK)};
    } else if (id == MAIN_GOROUTINE) {
        replay_require(&timeline->replay, map_put(&timeline->goroutines.parked_mains,
                                                  (uint32_t)thread->task->pid, thread));
    }
}

/* Its wait may have begun at any time, but the waker's stack is kept only once a window has. */
static void add_wakeup(struct timeline *timeline, struct timeline_thread *thread,
                       const struct event *event)
{
    struct goroutine_wakeup *wakeup = map_get_or_allocate(
        &timeline->goroutines.wakeups,
        goroutine_key(thread, number_in(event, GOROUTINE_WAKEUP_GOROUTINE)), sizeof *wakeup);
    if (replay_require(&timeline->replay, wakeup))
        *wakeup = (struct goroutine_wakeup){
            timeline->replay.now, thread,
            timeline_keeps(timeline, 0) ? timeline_keep_stack(timeline, event->stack) : NULL,
            number_in(event, GOROUTINE_WAKEUP_BY_SCHEDULER)};
}

void timeline_add_goroutine_event(struct timeline *timeline, const struct replay_step *step)
{
    struct timeline_thread *thread = timeline_thread_of(timeline, step->thread);
    enum event_role role = step->type->meaning.role;
    if (!thread)
        return;
    if (role == ROLE_GOROUTINE_SWITCH)
        add_switch(timeline, thread, step->event);
    else if (role == ROLE_GOROUTINE_WAIT)
        add_wait(timeline, thread, step->event);
    else
        add_wakeup(timeline, thread, step->event);
}

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_turns(const void *left, const void *right)
{
    const struct goroutine_run *a = *(struct goroutine_run *const *)left;
    const struct goroutine_run *b = *(struct goroutine_run *const *)right;
    return ORDER(a->thread->task->pid, b->thread->task->pid) ?: ORDER(a->id, b->id) ?: ORDER(a->time.start, b->time.start);
}

static int compare_lock_waits(const void *left, const void *right)
{
    const struct goroutine_run *a = *(struct goroutine_run *const *)left;
    const struct goroutine_run *b = *(struct goroutine_run *const *)right;
    return ORDER(a->thread->task->pid, b->thread->task->pid) ?: ORDER(a->lock, b->lock) ?: ORDER(a->wakeup.ts, b->wakeup.ts);
}

void timeline_link_goroutines(struct timeline *timeline)
{
    struct goroutine_table *table = &timeline->goroutines;
    ARRAY(struct goroutine_run *) all = {0};
    bool has_memory = true;
    for (size_t i = 0; i < timeline->all_threads.count; i++) {
        struct goroutine_turns *turns = &timeline->all_threads.items[i]->goroutines;
        end_turn(timeline, turns, TIME_NEVER);
        for (size_t j = 0; j < turns->runs.count; j++)
            has_memory &= ARRAY_PUSH(&all, &turns->runs.items[j]);
    }
    if (all.count)
        qsort(all.items, all.count, sizeof(void *), compare_turns);
    for (size_t i = 0; i < all.count; i++) {
        struct goroutine_run *run = all.items[i], *before = i ? all.items[i - 1] : NULL;
        int32_t pid = run->thread->task->pid;
        if (before && before->id == run->id && before->thread->task->pid == pid)
            run->earlier = before;
        if (run->id == MAIN_GOROUTINE)
            has_memory &= map_put(&table->main_runs, (uint32_t)pid, run);
        if (run->lock && run->wakeup.thread)
            has_memory &= ARRAY_PUSH(&table->lock_waits, run);
    }
    if (table->lock_waits.count)
        qsort(table->lock_waits.items, table->lock_waits.count, sizeof(void *), compare_lock_waits);
    free(all.items);
    replay_require(&timeline->replay, has_memory);
}

const struct goroutine_run *goroutine_at(const struct timeline *timeline,
                                         const struct timeline_thread *thread, uint64_t ts)
{
    size_t index = FIRST_AFTER(thread->goroutines.runs, ts);
    const struct goroutine_run *run =
        index < thread->goroutines.runs.count ? &thread->goroutines.runs.items[index] : NULL;
    return run && run->time.start <= ts && !timeline->goroutines.has_losses ? run : NULL;
}

const struct goroutine_run *main_goroutine(const struct timeline *timeline,
                                           const struct timeline_thread *thread)
{
    const struct goroutine_table *table = &timeline->goroutines;
    uint32_t pid = (uint32_t)thread->task->pid;
    return thread->task->tid == thread->task->pid && thread->death != TIME_NEVER &&
                   !table->has_losses && !map_get(&table->parked_mains, pid)
               ? map_get(&table->main_runs, pid)
               : NULL;
}

bool goroutine_awaits_mutex(const struct goroutine_run *run)
{
    return stack_mentions(run->stack, false, WORDS("Mutex).Lock", "Mutex).RLock"));
}

static bool is_asleep(const struct goroutine_run *run)
{
    return stack_mentions(run->stack, false, WORDS("time.Sleep"));
}

static bool awaits_network(const struct goroutine_run *run)
{
    return stack_mentions(run->stack, false, WORDS("net.(*netFD)"));
}

const char *goroutine_wait_text(const struct goroutine_run *run)
{
    static const char *const texts[][2] = {
        {"time.Sleep", "asleep in time.Sleep()"},
        {"sync.(*RWMutex)", "waiting on a sync.RWMutex"},
        {"sync.(*Mutex)", "waiting on a sync.Mutex"},
        {"sync.(*WaitGroup)", "waiting on a sync.WaitGroup"},
        {"sync.(*Cond)", "waiting on a sync.Cond"},
        {"runtime.chanrecv", "receiving from a channel"},
        {"runtime.chansend", "sending on a channel"},
        {"runtime.selectgo", "in a select"},
        {"net.(*netFD)", "waiting for the network"},
        {"runtime.netpollblock", "waiting for a pipe or a device"},
        {"runtime.gc", "waiting for the garbage collector"},
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (stack_mentions(run->stack, false, WORDS(texts[i][0])))
            return texts[i][1];
    return "parked";
}

/* Gives the time to whoever made `wakeup`, which is the step's own or another on the same lock. */
static void walk_waker(struct path_walk *walk, struct path_step step,
                       const struct goroutine_wakeup *wakeup, uint64_t from, uint64_t to)
{
    const struct goroutine_run *waker = goroutine_at(walk->timeline, wakeup->thread, wakeup->ts);
    step.wakeup = wakeup;
    step.waker_goroutine = waker ? waker->id : 0;
    if (from >= to)
        return;
    if (!push_hop(walk, step)) {
        shares_add(walk, &step, from, to);
        return;
    }
    const struct timeline_request *served = TAKE(walk->served);
    /* A writer is woken by the last of the readers, who need not be the one that held it up. */
    WITH_DOUBT (walk, DOUBT_READERS,
                stack_mentions(wakeup->stack, false, WORDS("RWMutex).RUnlock"))) {
        if (waker)
            walk_goroutine(walk, waker, from, to);
        else /* it has had its thread since before the recording */
            walk_slices(walk, wakeup->thread, from, to);
    }
    walk->served = served;
    walk->depth--;
}

/* As for a thread's lock: each stretch between two releases goes to the goroutine that ended it. */
static void walk_mutex(struct path_walk *walk, struct path_step step, uint64_t from, uint64_t to)
{
    const struct goroutine_run *run = step.parked,
                               **waits = walk->timeline->goroutines.lock_waits.items;
    const struct goroutine_wakeup *wakeup = &run->wakeup;
    size_t index = COUNT_WHILE(walk->timeline->goroutines.lock_waits.count, i,
                               compare_lock_waits(&waits[i], &run) < 0);
    for (; index && from < to; index--) {
        const struct goroutine_run *other = waits[index - 1];
        if (other->lock != run->lock || other->thread->task->pid != run->thread->task->pid ||
            other->wakeup.ts <= run->parked_at)
            break;
        if (other->wakeup.ts < to) {
            walk_waker(walk, step, wakeup, MAX(from, other->wakeup.ts), to);
            to = MAX(from, other->wakeup.ts);
        }
        wakeup = &other->wakeup;
    }
    step.names_holder = true;
    walk_waker(walk, step, wakeup, from, to);
}

static void add_plain(struct path_walk *walk, struct timeline_thread *thread, enum path_state state,
                      const char *text, uint64_t from, uint64_t to)
{
    shares_add(walk, &(struct path_step){thread, .state = state, .text = text}, from, to);
}

#define READY "ready to run, and waiting for Go's scheduler"

static void walk_parked(struct path_walk *walk, const struct goroutine_run *run, uint64_t from,
                        uint64_t to)
{
    const struct goroutine_wakeup *wakeup = &run->wakeup;
    if (!run->stack) {
        add_plain(walk, run->thread, PATH_BLOCKED, "parked, for moments too short to be recorded",
                  from, to);
        return;
    }
    if (wakeup->thread && wakeup->ts < to) {
        add_plain(walk, run->thread, PATH_QUEUED, READY, MAX(from, wakeup->ts), to);
        to = MAX(from, wakeup->ts);
    }
    struct path_step step = {run->thread, .state = PATH_BLOCKED, .parked = run,
                             .text = goroutine_wait_text(run)};
    bool is_by_timer = wakeup->thread && stack_mentions(wakeup->stack, false,
                                                        WORDS("runtime.runOneTimer",
                                                              "runtime.(*timer).unlockAndRun"));
    if (is_by_timer || is_asleep(run)) {
        step.state = PATH_TIMER;
    } else if (wakeup->thread && !wakeup->is_by_scheduler) {
        if (run->lock && goroutine_awaits_mutex(run))
            walk_mutex(walk, step, from, to);
        else
            walk_waker(walk, step, wakeup, from, to);
        return;
    } else if (awaits_network(run)) {
        step.state = PATH_NETWORK;
    }
    shares_add(walk, &step, from, to);
}

void walk_goroutine(struct path_walk *walk, const struct goroutine_run *run, uint64_t from,
                    uint64_t to)
{
    struct timeline_thread *thread = run->thread;
    for (; run && from < to; run = run->earlier) {
        thread = run->thread;
        if (run->time.start < to) {
            uint64_t start = MAX(from, run->time.start), end = MAX(start, MIN(run->time.end, to));
            add_plain(walk, thread, PATH_QUEUED, READY, end, to); /* it was preempted */
            walk_slices(walk, thread, start, end);
            to = start;
        }
        if (run->parked_at < to) {
            walk_parked(walk, run, MAX(from, run->parked_at), to);
            to = MAX(from, run->parked_at);
        }
        /* Before the first goroutine, its thread starts the runtime. */
        if (!run->earlier && run->id == MAIN_GOROUTINE && run->parked_at == run->time.start &&
            run == thread->goroutines.runs.items && thread->task->tid == thread->task->pid &&
            !walk->depth && !walk->served) {
            walk_slices(walk, thread, from, to);
            return;
        }
    }
    add_plain(walk, thread, PATH_UNKNOWN,
              "in a goroutine that had not yet started, or not yet been seen", from, to);
}
