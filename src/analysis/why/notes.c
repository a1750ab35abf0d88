/* Says what the trace cannot tell, and whether that leaves the cause in doubt. */
#include "analysis/why/walk.h"
#include "base/units.h"

static void add_note(struct path_walk *walk, const char *format, uint64_t time)
{
    walk->text.size = 0;
    buffer_printf(&walk->text, format, format_duration(time).text);
    const char *note = arena_copy_text(&walk->path->arena, buffer_text(&walk->text));
    walk->has_no_memory |= !note || !ARRAY_PUSH(&walk->path->notes, note);
}

static bool is_wait_without_stack(const struct path_share *share)
{
    return !share->stack && (share->state == PATH_TIMER || share->state == PATH_DISK ||
                             share->state == PATH_NETWORK || share->state == PATH_PAGE_FAULT);
}

/* Many short waits that ran out were for something else, which only their stacks would tell. */
static bool is_polling_unseen(const struct path_share *share)
{
    return !share->stack && share->state == PATH_TIMER && share->call &&
           call_kind_of(share->call) == CALL_FUTEX;
}

static void add_doubts(struct path_walk *walk, const struct path_share *cause)
{
    static const char *const reasons[DOUBT_COUNT] = {
        [DOUBT_WAKER] = "For %s the path follows wakers that may only have been interrupted: this "
                        "trace does not tell them apart.",
        [DOUBT_READERS] = "For %s the path follows the last reader to leave a lock. It may have "
                          "come late, while others held the lock.",
        [DOUBT_UPSTREAM] = "For %s the trace cannot tell for certain which upstream request was "
                           "made for this one.",
        [DOUBT_LOOP] = "For %s the path is in a thread that serves many clients, and the trace "
                       "cannot tell for certain which of its waits was for this one.",
    };
    for (size_t i = 0; i < DOUBT_COUNT; i++)
        if (walk->doubtful[i] >
            (i == DOUBT_WAKER ? 0 : MIN(walk->path->span.dur / 10, cause->dur / 4)))
            add_note(walk, reasons[i], walk->doubtful[i]);
}

/* Returns whether the lack of detail leaves the cause in doubt. */
static bool add_light_notes(struct path_walk *walk, uint64_t unknown)
{
    const struct timeline *timeline = walk->timeline;
    const struct span_instance *span = &walk->path->span;
    bool lacks_detail =
        !walk->path->tail && span_is_request(span) &&
        !timeline_has_detail(timeline, span->task.pid, span->ts, span->ts + span->dur);
    add_note(walk,
             "This is a light recording. It has no system calls or their files, no stacks of short "
             "waits, few samples, and only counts of requests under %s.",
             timeline->replay.coverage.slow);
    if (walk->path->tail && !walk->path->tail->typical)
        add_note(walk,
                 "So the tail has only requests of %s or more, and what typical ones spend is not "
                 "taken away.",
                 timeline->replay.coverage.slow);
    if (lacks_detail)
        add_note(walk, "It kept no detail of these %s, such as whether the thread served others.",
                 span->dur);
    if (unknown > span->dur / 100)
        add_note(walk, "It does not show what happened in %s.", unknown);
    return lacks_detail;
}

void notes_add(struct path_walk *walk, uint64_t unread)
{
    const struct timeline *timeline = walk->timeline;
    uint64_t totals[PATH_UNKNOWN + 1] = {0};
    for (size_t i = 0; i < walk->path->shares.count; i++)
        totals[walk->path->shares.items[i]->state] += walk->path->shares.items[i]->dur;
    if (totals[PATH_LOST])
        add_note(walk, "For %s the path meets lost events. Record with a larger --buffer.",
                 totals[PATH_LOST]);
    if (walk->path->span.may_be_outdone)
        add_note(walk, "Events were lost, and with them perhaps one that took more than %s.",
                 walk->path->span.dur);
    if (totals[PATH_OUTSIDE] > walk->path->span.dur / 100)
        add_note(walk, "For %s the path leaves the traced processes. Add those with -p, or use -a.",
                 totals[PATH_OUTSIDE]);
    if (unread)
        add_note(walk,
                 "The last %s has too many events to follow. Ask about a part of it, with "
                 "--tid, --from and --to.",
                 unread);
    bool is_light = timeline->replay.coverage.slow;
    bool lacks_detail = is_light && add_light_notes(walk, totals[PATH_UNKNOWN]);
    if (!timeline->replay.has_switches && !is_light && totals[PATH_UNKNOWN])
        add_note(walk, "The trace has no scheduler events, so %s is unexplained.",
                 totals[PATH_UNKNOWN]);
    if (timeline->has_resumptions && !timeline->replay.has_wakings && totals[PATH_BLOCKED])
        add_note(walk,
                 "The trace has no wake-ups, so %s of waiting cannot be followed. Those are "
                 "sched_waking events, and recording them takes root.",
                 totals[PATH_BLOCKED]);
    if (!walk->path->shares.count)
        return;
    const struct path_share *cause = walk->path->shares.items[0];
    if (timeline->has_waits && is_wait_without_stack(cause) && cause->call)
        add_note(walk,
                 "The largest share, %s, has no stack. Short waits get one only with a lower "
                 "--wait-threshold.",
                 cause->dur);
    add_doubts(walk, cause);
    if (walk->path->span.is_last_resort)
        add_note(walk,
                 "Nothing in the trace stands out as slow, so this is all of one thread's %s.",
                 walk->path->span.dur);
    walk->path->is_unsure =
        lacks_detail || cause->is_unsure || (timeline->has_waits && is_polling_unseen(cause)) ||
        (cause->state == PATH_BLOCKED && cause->reclaim <= 0) ||
        totals[PATH_LOST] + totals[PATH_UNKNOWN] >= cause->dur || walk->path->span.is_last_resort;
    if (walk->path->is_unsure)
        add_note(walk, "Weft is unsure whether the largest share, %s, is the cause.", cause->dur);
}
