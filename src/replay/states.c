/*
 * Whether each traced thread is running, runnable or blocked, and who has each CPU.
 *
 * An interval is judged when it ends, since only then is it known whether both of its ends were
 * seen. A thread that is found running while it should be blocked got its CPU unseen, so that time
 * is unknown, and so is all from the start of a loss to the thread's first event after it.
 */
#include "replay/engine.h"

const char *const thread_state_names[THREAD_STATE_COUNT] = {"running", "runnable", "blocked",
                                                            "unknown"};

static bool has_states(const struct replay *replay, const struct replay_thread *thread)
{
    /* The idle task, of which there may be samples, is on many CPUs at once. */
    return thread && thread->is_traced && thread->task.tid > 0 && !thread->is_dead &&
           replay->needs & REPLAY_STATES;
}

static void close_interval(struct replay *replay, struct state_interval interval)
{
    struct replay_thread *thread = interval.thread;
    if (interval.end <= thread->since)
        return;
    interval.start = thread->since;
    interval.is_lost = interval.state == THREAD_UNKNOWN && thread->is_lost;
    thread->totals.times[interval.state] += interval.end - interval.start;
    TELL(replay, state, &interval);
    thread->since = interval.end;
}

/* Gives the time up to `ts` to `spent`. Another tool's trace may turn out to have no switches. */
static void move(struct replay *replay, struct replay_thread *thread, uint64_t ts,
                 enum thread_state spent, enum thread_state next)
{
    close_interval(replay, (struct state_interval){thread, .end = ts,
                                                   replay->has_switches ? spent : THREAD_UNKNOWN});
    thread->is_lost = !is_trusted(replay, thread);
    thread->state = thread->is_lost ? THREAD_UNKNOWN : next;
    thread->is_undecided = false;
}

uint64_t replay_time_until(const struct replay_thread *thread, enum thread_state state, uint64_t ts)
{
    bool goes_on = thread->state == state && !thread->has_exited && !thread->is_dead;
    return thread->totals.times[state] +
           (goes_on ? end_for(thread, ts) - MIN(thread->since, end_for(thread, ts)) : 0);
}

static void switch_in(struct replay *replay, struct replay_thread *thread, uint64_t ts, int32_t cpu)
{
    enum thread_state spent = thread->state == THREAD_RUNNING ? THREAD_UNKNOWN : thread->state;
    if (thread->is_undecided || (spent == THREAD_BLOCKED && thread->woken_early))
        spent = THREAD_RUNNABLE;
    if (thread->cpu == CPU_UNKNOWN)
        thread->cpu = cpu;
    move(replay, thread, ts, spent, THREAD_RUNNING);
    if (thread->absence.start != TIME_NEVER || thread->absence.woken_at != TIME_NEVER)
        TELL(replay, resume, thread, &thread->absence, ts);
    thread->absence = (struct absence){TIME_NEVER, TIME_NEVER};
    thread->cpu = cpu;
    thread->woken_early = false;
    thread->resumed_at = 0;
}

/* Ends the time before an event that shows the thread on a CPU. */
static void stop_running(struct replay *replay, struct replay_thread *thread, int32_t cpu,
                         enum thread_state next)
{
    if (thread->resumed_at)
        switch_in(replay, thread, thread->resumed_at, cpu);
    bool has_run = thread->state == THREAD_RUNNING || thread->is_undecided;
    if (cpu != CPU_UNKNOWN)
        thread->cpu = cpu;
    move(replay, thread, replay->now, has_run ? THREAD_RUNNING : THREAD_UNKNOWN, next);
    thread->absence = (struct absence){TIME_NEVER, TIME_NEVER};
}

void states_find_running(struct replay *replay, const struct replay_step *step)
{
    const struct event *event = step->event;
    bool is_by_tracer = replay->coverage.is_rootless && event->cpu == CPU_UNKNOWN;
    if (has_states(replay, step->thread) && replay->coverage.switches && !is_by_tracer)
        stop_running(replay, step->thread, event->cpu, THREAD_RUNNING);
}

static void switch_out(struct replay *replay, const struct replay_step *step)
{
    struct replay_thread *thread = step->thread;
    int32_t sleep = (int32_t)step_number(step, step->type->meaning.state, SLEEP_UNKNOWN);
    wakeups_settle(replay, thread, NULL);
    stop_running(replay, thread, step->event->cpu,
                 sleep == SLEEP_UNKNOWN    ? THREAD_UNKNOWN
                 : sleep == STATE_RUNNABLE ? THREAD_RUNNABLE
                                           : THREAD_BLOCKED);
    thread->totals.switches++;
    thread->sleep = sleep;
    thread->preempter =
        sleep == STATE_RUNNABLE && step->object ? threads_object_task(step) : (struct task){0};
    thread->absence.start = replay->now;
    thread->absence.is_start_sure = !thread->is_lost;
    thread->absence.stack = step_stack(replay, step);
}

/* Where another tool recorded only some switches, a thread can leave its CPU unseen. */
static void pass_turn(struct replay *replay, const struct replay_step *step,
                      struct replay_thread *leaving)
{
    int32_t cpu = step->event->cpu;
    struct cpu_turn *turn = map_get_or_allocate(&replay->cpus, (uint32_t)cpu, sizeof *turn);
    if (!replay_require(replay, turn))
        return;
    struct replay_thread *holder = turn->thread;
    if (holder != leaving && has_states(replay, holder) && holder->cpu == cpu &&
        holder->state == THREAD_RUNNING)
        holder->state = THREAD_UNKNOWN;
    turn->end = replay->now;
    turn->last = leaving;
    turn->is_certain &= holder == leaving;
    /* Without root, a switch tells of only one of its two threads. */
    if (turn->start && !replay->coverage.is_rootless)
        TELL(replay, turn, turn);
    *turn = (struct cpu_turn){thread_hold(step->object), .start = replay->now, .cpu = cpu,
                              .is_certain = !step->object || is_trusted(replay, step->object)};
    thread_release(replay, holder);
}

/* The thread, as one that has an id and lives; traced if the trace has every switch. */
static struct replay_thread *scheduled(struct replay *replay, struct replay_thread *thread)
{
    if (!thread || thread->task.tid <= 0)
        return NULL;
    if (UNLIKELY(thread->is_dead))
        thread = threads_renew(replay, thread);
    if (replay->coverage.switches == SWITCHES_OF_ALL)
        threads_trace(replay, thread);
    return thread;
}

void states_switch(struct replay *replay, struct replay_step *step)
{
    if (!replay->coverage.switches)
        return;
    replay->has_switches = true;
    struct replay_thread *leaving = step->thread = scheduled(replay, step->thread);
    step->object = scheduled(replay, threads_object(replay, step));
    if (step->event->cpu != CPU_UNKNOWN)
        pass_turn(replay, step, leaving);
    if (has_states(replay, leaving))
        switch_out(replay, step);
    if (leaving && step_number(step, step->type->meaning.state, 0) == STATE_DEAD)
        leaving->is_dead = true;
    if (has_states(replay, step->object))
        switch_in(replay, step->object, replay->now, step->event->cpu);
}

void states_wake(struct replay *replay, struct replay_step *step)
{
    struct replay_thread *thread = step->object = scheduled(replay, threads_object(replay, step));
    if (replay->coverage.sources) /* Weft records the wake-ups of traced threads alone */
        threads_trace(replay, thread);
    if (!has_states(replay, thread))
        return;
    int32_t cpu = (int32_t)step_number(step, step->type->meaning.cpu, CPU_UNKNOWN);
    bool is_first = step->type->meaning.role == ROLE_FIRST_WAKING;
    bool is_blocked = thread->state == THREAD_BLOCKED;
    /* A wake-up that comes while it runs may be for its next sleep, or for none. */
    bool has_left = thread->absence.start != TIME_NEVER && thread->sleep != STATE_RUNNABLE;
    if (is_first || is_blocked || (has_left && thread->absence.woken_at == TIME_NEVER)) {
        thread->absence.woken_at = replay->now;
        thread->absence.is_waking_sure = is_trusted(replay, thread);
        thread->absence.waker_stack = step_stack(replay, step);
    }
    if (is_first) {
        thread->cpu = cpu;
        return;
    }
    replay->has_wakings = true;
    thread->woken_early = !is_blocked;
    if (is_blocked) {
        move(replay, thread, replay->now, THREAD_BLOCKED, THREAD_RUNNABLE);
        thread->cpu = cpu;
    } else if (thread->state == THREAD_UNKNOWN && !thread->is_undecided) {
        move(replay, thread, replay->now, THREAD_UNKNOWN, THREAD_UNKNOWN);
        thread->is_undecided = !thread->is_lost;
    }
    wakeups_judge(replay, step);
}

/* The time that it waits for each CPU is an interval of its own. */
void states_migrate(struct replay *replay, struct replay_step *step)
{
    struct replay_thread *thread = step->object = threads_object(replay, step);
    if (!has_states(replay, thread) || thread->state != THREAD_RUNNABLE)
        return;
    move(replay, thread, replay->now, THREAD_RUNNABLE, THREAD_RUNNABLE);
    thread->cpu = (int32_t)step_number(step, step->type->meaning.cpu, CPU_UNKNOWN);
}

void states_attach(struct replay *replay, struct replay_thread *thread, int64_t state)
{
    if (!has_states(replay, thread))
        return;
    move(replay, thread, replay->now, THREAD_UNKNOWN, state > 0 ? THREAD_BLOCKED : THREAD_UNKNOWN);
    thread->sleep = (int32_t)state;
    thread->is_undecided = state == STATE_RUNNABLE && !thread->is_lost;
}

void states_create(struct replay *replay, struct replay_thread *thread)
{
    if (has_states(replay, thread))
        move(replay, thread, replay->now, THREAD_UNKNOWN, THREAD_RUNNABLE);
}

void states_wait(struct replay *replay, const struct long_wait *wait)
{
    struct replay_thread *thread = wait->thread;
    if (!has_states(replay, thread))
        return;
    /* The event comes as the thread resumes, also where the kernel has withheld the switch. */
    if (replay->has_switches) {
        if (!wait->is_open && (thread->state == THREAD_RUNNABLE || thread->state == THREAD_BLOCKED))
            thread->resumed_at = replay->now;
        return;
    }
    /* Without switches, the long waits are all that is known of a thread's states. */
    move(replay, thread, wait->start, THREAD_UNKNOWN, THREAD_UNKNOWN);
    thread->sleep = wait->sleep;
    thread->cpu = wait->event->cpu;
    close_interval(replay, (struct state_interval){thread, .end = wait->end,
                                                   wait->sleep == STATE_RUNNABLE ? THREAD_RUNNABLE
                                                                                 : THREAD_BLOCKED,
                                                   .is_open = wait->is_open});
}

void states_lose(struct replay *replay, struct replay_thread *thread, uint64_t ts)
{
    if (!has_states(replay, thread))
        return;
    if (!thread->has_exited && !thread->is_lost)
        move(replay, thread, ts, thread->state, THREAD_UNKNOWN);
    thread->state = THREAD_UNKNOWN;
    thread->is_lost = true;
    thread->is_undecided = thread->woken_early = false;
    thread->resumed_at = 0;
    thread->absence.is_start_sure = thread->absence.is_waking_sure = false;
}

/* With an `end` of 0 it is the thread that exits, and it may never be seen again. */
void states_finish(struct replay *replay, struct replay_thread *thread, uint64_t end)
{
    if (!has_states(replay, thread) || thread->has_exited)
        return;
    if (thread->resumed_at)
        switch_in(replay, thread, thread->resumed_at, thread->cpu);
    close_interval(replay,
                   (struct state_interval){thread, .end = end ?: replay->now,
                                           replay->has_switches ? thread->state : THREAD_UNKNOWN,
                                           .is_open = end != 0});
}

void turns_lose(struct replay *replay)
{
    MAP_FOR_EACH (entry, &replay->cpus)
        ((struct cpu_turn *)entry->value)->is_certain = false;
}

void turns_finish(struct replay *replay, uint64_t end)
{
    MAP_FOR_EACH (entry, &replay->cpus) {
        struct cpu_turn *turn = entry->value;
        turn->end = end;
        turn->last = turn->thread;
        if (!replay->coverage.is_rootless)
            TELL(replay, turn, turn);
        thread_release(replay, turn->thread);
    }
    map_deinit_and_free(&replay->cpus);
    replay->cpus = (struct map){0};
}
