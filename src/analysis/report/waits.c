/*
 * In a server the longest waits are those of threads that have nothing to do, and they would bury
 * the wait that held something up. But a worker that waits for a job and one that waits for an
 * answer make the same system call. What tells them apart is whether a request or a span was open,
 * and that shows only when it ends.
 *
 * So a sleep is not judged at once. Each thread keeps its latest few, and the end of a request or a
 * span claims those that lie within it. A sleep that nothing claims is idle if its thread serves
 * requests, or if it is in a call in which threads wait for work.
 */
#include "analysis/report/waits.h"

#include <fnmatch.h>

enum {
    STACKS_SIZE_LEAST = 4 << 20,
    UNJUDGED_MAX = 4,
};

struct waiting_thread {
    bool serves;
    size_t count;
    /* Each is later and shorter than the one before, so the longest since any time is among them.
     */
    struct kept_wait unjudged[UNJUDGED_MAX];
};

static void move_stacks(struct stack_table *to, struct kept_wait *waits, size_t count)
{
    for (struct kept_wait *wait = waits; wait < waits + count; wait++)
        wait->stack = stack_table_expand(to, stack_table_add(to, wait->stack));
}

/* Waits that were once among the longest leave their stacks behind, so those are cleared out. */
static void compact(struct longest_waits *waits)
{
    struct stack_table kept = {0};
    move_stacks(&kept, waits->held_up.longest, waits->held_up.kept);
    move_stacks(&kept, waits->idle.longest, waits->idle.kept);
    MAP_FOR_EACH (entry, &waits->threads) {
        struct waiting_thread *thread = entry->value;
        move_stacks(&kept, thread->unjudged, thread->count);
    }
    stack_table_forget_input(&kept);
    kept.is_full |= waits->stacks.is_full;
    stack_table_deinit(&waits->stacks);
    waits->stacks = kept;
    waits->size_when_compacted = stack_table_size(&kept);
}

static bool is_too_short(const struct wait_list *list, uint64_t duration)
{
    return list->kept == WAITS_KEPT && list->longest[WAITS_KEPT - 1].duration >= duration;
}

static void list_add(struct wait_list *list, const struct kept_wait *wait)
{
    list->count++;
    if (is_too_short(list, wait->duration))
        return;
    size_t place = COUNT_WHILE(list->kept, i, list->longest[i].duration >= wait->duration);
    list->kept += list->kept < WAITS_KEPT;
    struct kept_wait *kept = &list->longest[place];
    memmove(kept + 1, kept, (list->kept - 1 - place) * sizeof *kept);
    *kept = *wait;
}

static void judge_latest(struct longest_waits *waits, struct waiting_thread *thread)
{
    const struct kept_wait *wait = &thread->unjudged[--thread->count];
    list_add(wait->looks_idle || thread->serves ? &waits->idle : &waits->held_up, wait);
}

/* The kernel's frames name a call whose entry was not recorded: `__x64_sys_epoll_wait`. */
static enum call_kind kind_of_call(const struct long_wait *wait)
{
    if (wait->thread->call.type)
        return wait->thread->call.type->meaning.call_kind;
    const struct stack *stack = wait->event->stack;
    for (uint32_t i = stack ? stack->count : 0; i--;) {
        const struct frame *frame = &stack->frames[i];
        const char *name = frame->function && frame->module->kind == MODULE_KERNEL
                               ? strstr(frame->function, "_sys_")
                               : NULL;
        enum call_kind kind = name ? call_kind_of(name + strlen("_sys_")) : CALL_OTHER;
        if (kind != CALL_OTHER)
            return kind;
    }
    return CALL_OTHER;
}

/* A process's first thread is no pool's: on a futex it mostly waits for what the others do. */
static bool looks_idle(const struct long_wait *wait)
{
    const struct replay_thread *thread = wait->thread;
    enum call_kind kind = kind_of_call(wait);
    bool has_never_run = wait->is_open && !thread->birth && !thread->totals.times[THREAD_RUNNING];
    return kind == CALL_POLL || kind == CALL_IDLE || has_never_run ||
           (kind == CALL_FUTEX && (thread->task.tid != thread->task.pid || wait->is_open));
}

/* A join is recorded as a lock that the other thread owns, but it holds nothing up. */
static bool is_lock(const struct long_wait *wait)
{
    const struct stack *stack = wait->event->stack;
    for (uint32_t i = 0; wait->owner_tid && stack && i < stack->count; i++)
        if (stack->frames[i].function &&
            fnmatch("*pthread_*join*", stack->frames[i].function, 0) == 0)
            return false;
    return wait->lock || wait->lock_file.length || wait->owner_tid;
}

static struct waiting_thread *find_thread(struct longest_waits *waits,
                                          const struct replay_thread *thread)
{
    return map_get_or_allocate(&waits->threads, (uintptr_t)thread, sizeof(struct waiting_thread));
}

bool waits_add(struct longest_waits *waits, const struct long_wait *wait, bool is_on_mutex)
{
    if (stack_table_size(&waits->stacks) > STACKS_SIZE_LEAST + 2 * waits->size_when_compacted)
        compact(waits);
    struct kept_wait kept = {wait->end,          wait->end - wait->start,
                             *wait->event->task, wait->waker,
                             wait->state,        wait->is_open};
    bool may_be_idle = wait->sleep == STATE_SLEEPING && !is_on_mutex && !is_lock(wait);
    if (!is_too_short(&waits->held_up, kept.duration) ||
        (may_be_idle && !is_too_short(&waits->idle, kept.duration)))
        kept.stack =
            stack_table_expand(&waits->stacks, stack_table_add(&waits->stacks, wait->event->stack));
    if (!may_be_idle) {
        list_add(&waits->held_up, &kept);
        return true;
    }
    struct waiting_thread *thread = find_thread(waits, wait->thread);
    if (!thread)
        return false;
    while (thread->count == UNJUDGED_MAX ||
           (thread->count && thread->unjudged[thread->count - 1].duration < kept.duration))
        judge_latest(waits, thread);
    kept.looks_idle = looks_idle(wait);
    thread->unjudged[thread->count++] = kept;
    return true;
}

bool waits_add_work(struct longest_waits *waits, const struct replay_thread *worker, uint64_t start,
                    uint64_t end, bool is_served)
{
    struct waiting_thread *thread = worker ? find_thread(waits, worker) : NULL;
    if (!thread)
        return !worker;
    thread->serves |= is_served;
    size_t left = 0;
    for (size_t i = 0; i < thread->count; i++) {
        const struct kept_wait *wait = &thread->unjudged[i];
        if (wait->end - wait->duration >= start && wait->end <= end)
            list_add(&waits->held_up, wait);
        else
            thread->unjudged[left++] = *wait;
    }
    thread->count = left;
    return true;
}

void waits_end_thread(struct longest_waits *waits, const struct replay_thread *ended)
{
    AUTO_FREE struct waiting_thread *thread = map_remove(&waits->threads, (uintptr_t)ended);
    while (thread && thread->count)
        judge_latest(waits, thread);
}

void waits_deinit(struct longest_waits *waits)
{
    map_deinit_and_free(&waits->threads);
    stack_table_deinit(&waits->stacks);
}
