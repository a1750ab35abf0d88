/*
 * The source of a light recording. It has no kernel program: the requests and waits sources hand it
 * all that they find, and it decides what is kept.
 *
 * A slow, failed or unanswered request keeps its event, and any other is counted. A slow one also
 * calls for the detail around it. When all requests are slow, that would be a full recording, so
 * detail has a budget. Its second half is only for a request that is the slowest of its name so far
 * in the period, since those are the ones that `weft why` picks.
 */
#include <inttypes.h>
#include <stdio.h>

#include "base/units.h"
#include "record/sources/light/detail.h"
#include "record/sources/source.h"

#define SLOW_MOST (60 * SECOND)
/* For the other end of a request to end too. It is well within --after-trigger's default. */
#define DETAIL_DELAY (20 * MILLISECOND)
#define BUDGET_MOST 40000
#define BUDGET_PER_SECOND 500
#define PENDING_MOST 256

struct light {
    struct session *session;
    uint64_t slow, period;
    struct summary_table summaries;
    struct stream ticks;
    uint64_t next_summary;
    int64_t budget; /* in events */
    uint64_t budget_time;
    uint64_t pending_due;
    size_t pending_count;
    struct pending_detail {
        struct slow_request slow;
        bool is_slowest;
    } pending[PENDING_MOST];
    struct detail detail;
};

static void write_pending(struct light *light, uint64_t now)
{
    uint64_t earned = (now - MIN(now, light->budget_time)) / (SECOND / BUDGET_PER_SECOND);
    light->budget = MIN(light->budget + (int64_t)earned, (int64_t)BUDGET_MOST);
    light->budget_time += earned * (SECOND / BUDGET_PER_SECOND);
    /* The later ones are the slower, and mostly cover the earlier. */
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = light->pending_count; i-- > 0;) {
            const struct pending_detail *pending = &light->pending[i];
            if (pending->is_slowest == !pass && light->budget > pass * BUDGET_MOST / 2)
                light->budget -= (int64_t)detail_write(&light->detail, &pending->slow, now);
        }
    }
    if (!light->detail.is_for_snapshot)
        light->pending_count = 0;
}

static void note_slow(struct light *light, struct slow_request slow, struct summary_row *row)
{
    uint64_t duration = slow.end - slow.start;
    bool is_slowest = duration > row->slowest_kept;
    row->slowest_kept = MAX(row->slowest_kept, duration);
    if (!is_slowest && light->pending_count >= PENDING_MOST / 2)
        return;
    if (light->pending_count == PENDING_MOST)
        write_pending(light, MAX(slow.end, session_latest(light->session)));
    if (!light->pending_count)
        light->pending_due = MAX(slow.end, session_latest(light->session)) + DETAIL_DELAY;
    light->pending[light->pending_count++] = (struct pending_detail){slow, is_slowest};
}

bool light_counts_request(struct light *light, const struct found_request *request, int32_t pid,
                          int32_t tid, const struct descriptor *connection)
{
    uint64_t start = MIN(request->start, request->end), duration = request->end - start;
    bool is_made = request->role == REQUEST_MADE;
    struct summary_row *row = summaries_find(&light->summaries, request, pid, request->end);
    if (UNLIKELY(!row))
        return false;
    struct light_process *process =
        UNLIKELY(!row->count && !is_made) ? detail_process(&light->detail, pid) : NULL;
    if (process)
        process->serves = true;
    if (UNLIKELY(duration >= light->slow)) {
        note_slow(light,
                  (struct slow_request){start, request->end,
                                        *session_task(light->session, pid, tid),
                                        (int32_t)request->first_tid, *connection, is_made},
                  row);
        return false;
    }
    if (UNLIKELY(request->has_failed || !request->is_answered))
        return false;
    summary_count(row, request, duration);
    *detail_add_request(&light->detail) = (struct recent_request){
        .start = start,
        .end = request->end,
        .queued = request->is_queued_known ? request->queued : TIME_NEVER,
        .row = row->key,
        .pid = pid,
        .tid = tid,
        .first_tid = (int32_t)request->first_tid,
        .is_made = is_made,
        .connection = *connection,
    };
    return true;
}

void light_add_stint(struct light *light, const struct stint *stint)
{
    detail_add_stint(&light->detail, stint);
}

static uint64_t next_tick(const struct light *light)
{
    return light->pending_count ? MIN(light->pending_due, light->next_summary)
                                : light->next_summary;
}

static uint64_t refresh_ticks(struct stream *stream, unsigned *pressure)
{
    (void)pressure;
    return next_tick(CONTAINER_OF(stream, struct light, ticks));
}

static uint64_t deliver_ticks(struct stream *stream, uint64_t until)
{
    struct light *light = CONTAINER_OF(stream, struct light, ticks);
    for (uint64_t due; (due = next_tick(light)) <= until;) {
        uint64_t now = MAX(due, session_latest(light->session));
        write_pending(light, now);
        if (due == light->next_summary) {
            summaries_write(&light->summaries, now);
            light->next_summary = MAX(now, until) + light->period;
        }
    }
    return next_tick(light);
}

static void process_changed(void *state, const struct process_change *change)
{
    struct light *light = state;
    int32_t pid = change->task->pid;
    if (change->kind != PROCESS_EXITED)
        return;
    uint64_t now = MAX(change->ts, session_latest(light->session));
    if (light->pending_count && map_get(&light->summaries.by_process, (uint64_t)pid))
        write_pending(light, now);
    summaries_end_process(&light->summaries, pid, now);
    free(map_remove(&light->detail.processes, (uint64_t)pid));
}

static void snapshot(void *state, uint64_t ts)
{
    struct light *light = state;
    light->detail.is_for_snapshot = true;
    write_pending(light, ts);
    light->detail.is_for_snapshot = false;
    summaries_show(&light->summaries, ts);
}

static void finish(void *state, uint64_t end)
{
    struct light *light = state;
    write_pending(light, end);
    summaries_write(&light->summaries, end);
}

static void destroy(void *state)
{
    struct light *light = state;
    session_remove_stream(light->session, &light->ticks);
    summaries_deinit(&light->summaries);
    map_deinit_and_free(&light->detail.processes);
    free(light);
}
DEFINE_CLEANUP(struct light, destroy)

static struct error *create(struct session *session, void **state)
{
    const struct settings *settings = session_settings(session);
    if (session_has_source(session, "syscalls"))
        return error_usage("--light records no system calls\n"
                           "leave out --light, or leave syscalls out of --only");
    if (settings->slow > SLOW_MOST)
        return error_usage("--slow: %s is over a minute", format_duration(settings->slow).text);
    CLEANUP(destroy_scoped) struct light *light = calloc(1, sizeof *light);
    if (!light)
        return error_no_memory();
    /* All of it is taken now, so that the recorder does not seem to grow for days. */
    for (size_t at = 0; at < sizeof *light; at += 4096)
        ((volatile char *)light)[at] = 0;
    light->session = light->summaries.session = session;
    light->detail.summaries = &light->summaries;
    light->slow = settings->slow ?: LIGHT_SLOW_DEFAULT;
    light->period = settings->default_interval ?: LIGHT_PERIOD_DEFAULT;
    light->ticks = (struct stream){refresh_ticks, deliver_ticks};
    light->budget = BUDGET_MOST;
    char text[24];
    snprintf(text, sizeof text, "%" PRIu64, light->slow);
    TRY(session_set_attribute(session, ATTRIBUTE_SLOW, text));
    TRY(session_add_stream(session, &light->ticks));
    *state = TAKE(light);
    return NULL;
}

static struct error *start(void *state)
{
    struct light *light = state;
    light->summaries.period_start = light->budget_time = session_latest(light->session);
    light->next_summary = light->budget_time + light->period;
    return NULL;
}

static bool is_asked_for(const struct settings *settings)
{
    return settings->light;
}

const struct source_class light_source = {
    .name = "light",
    .needs_kernel = true,
    .is_asked_for = is_asked_for,
    .create = create,
    .start = start,
    .process_changed = process_changed,
    .snapshot = snapshot,
    .finish = finish,
    .destroy = destroy,
};
