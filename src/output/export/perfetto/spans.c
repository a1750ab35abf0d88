/* An application's spans, jobs and channels, the arrows between jobs, probed calls and requests. */
#include "model/fields.h"
#include "output/export/perfetto/perfetto.h"

enum {
    JOBS_SIZE_MAX = 8 << 20,
};

struct job_flow {
    struct drawn_job *from, *to;
    uint64_t name;
    struct job_flow *next; /* that waits for the same job to end */
};

struct drawn_job {
    uint64_t lane; /* 0 until it has ended */
    uint64_t begin, end;
    struct job_flow *waiting;
};

static int32_t pid_of(const struct event *event)
{
    return event->task ? event->task->pid : 0;
}

/* A begin has the span's arguments, so they wait in the memo, with the track. */
void perfetto_begin_span(void *context, const struct replay_step *begin, struct memo *memo)
{
    struct perfetto_writer *perfetto = context;
    struct perfetto_track *track = perfetto_track_of(perfetto, begin->event);
    if (track && !span_may_move(&begin->type->meaning))
        track_expect_slice(track);
    memo->number = track ? track->uuid : 0;
    details_put(perfetto, &memo->text);
}

static void put_flow_end(struct perfetto_writer *perfetto, const struct job_flow *flow,
                         uint32_t field, uint64_t lane, uint64_t ts)
{
    struct open_packet packet = packet_open_event(&perfetto->packets, TYPE_INSTANT, ts, lane);
    proto_unsigned(&perfetto->packets.out, EVENT_NAME_IID, flow->name);
    proto_fixed(&perfetto->packets.out, field, perfetto->jobs.last_flow);
    packet_close(&perfetto->packets, packet);
}

/*
 * A job may be written before it is known what depends on it, so an arrow joins two instants of its
 * own, one on each job. Perfetto's arrows cannot point back in time.
 */
static void draw_or_wait(struct perfetto_writer *perfetto, struct job_flow *flow)
{
    struct drawn_job *from = flow->from, *to = flow->to;
    struct drawn_job *unfinished = !from->lane ? from : !to->lane ? to : NULL;
    if (unfinished) {
        flow->next = unfinished->waiting;
        unfinished->waiting = flow;
        return;
    }
    uint64_t departure = MIN(from->end, MAX(from->begin, to->begin));
    if (departure > to->end)
        return;
    perfetto->jobs.last_flow++;
    put_flow_end(perfetto, flow, EVENT_FLOW, from->lane, departure);
    put_flow_end(perfetto, flow, EVENT_TERMINATING_FLOW, to->lane, MAX(departure, to->begin));
}

static void make_room_for_jobs(struct known_jobs *jobs)
{
    if (jobs->arena.total <= JOBS_SIZE_MAX)
        return;
    map_clear(&jobs->by_id);
    arena_deinit(&jobs->arena);
}

static struct drawn_job *find_job(struct perfetto_writer *perfetto, const struct event *event,
                                  uint64_t id)
{
    struct known_jobs *jobs = &perfetto->jobs;
    uint64_t key = hash_number(id, (uint64_t)pid_of(event));
    struct drawn_job *job = map_get(&jobs->by_id, key);
    if (job ||
        ((job = arena_allocate(&jobs->arena, sizeof *job)) && map_put(&jobs->by_id, key, job)))
        return job;
    perfetto->packets.out.failed = true;
    return NULL;
}

static void end_job(struct perfetto_writer *perfetto, const struct event *event, uint64_t id,
                    struct drawn_job ended)
{
    make_room_for_jobs(&perfetto->jobs);
    struct drawn_job *job = find_job(perfetto, event, id);
    if (!job)
        return;
    struct job_flow *waiting = job->waiting;
    *job = ended;
    while (waiting) {
        struct job_flow *flow = waiting;
        waiting = flow->next;
        draw_or_wait(perfetto, flow);
    }
}

void perfetto_add_flow(struct perfetto_writer *perfetto, const struct replay_step *step)
{
    const struct perfetto_type *type = step->type->data;
    const struct event *event = step->event;
    const struct value *from = value_at(event, integer_field(event->type, "from"));
    const struct value *to = value_at(event, integer_field(event->type, "to"));
    if (!from || !to)
        return;
    make_room_for_jobs(&perfetto->jobs);
    struct job_flow made = {find_job(perfetto, event, from->u), find_job(perfetto, event, to->u),
                            type->name};
    struct job_flow *flow = arena_copy(&perfetto->jobs.arena, &made, sizeof made);
    if (flow && made.from && made.to)
        draw_or_wait(perfetto, flow);
    else
        perfetto->packets.out.failed = true;
}

static struct perfetto_track *track_of_span(struct perfetto_writer *perfetto,
                                            const struct event_meaning *span,
                                            const struct event *event)
{
    const struct value *group = value_at(event, span->group);
    const struct value *channel = value_at(event, span->channel);
    if (span->span_id < 0 && !(group && channel))
        return perfetto_track_of(perfetto, event);
    struct perfetto_tracks *tracks = &perfetto->tracks;
    uint64_t process = tracks_process(tracks, event->task);
    if (!group || !channel)
        return tracks_named(tracks, process, span->name.data, span->name.length, NULL);
    const struct perfetto_track *parent =
        tracks_named(tracks, process, group->data, group->length, NULL);
    return parent ? tracks_named(tracks, parent->uuid, channel->data, channel->length, NULL) : NULL;
}

void perfetto_add_span(void *context, const struct replay_span *span)
{
    struct perfetto_writer *perfetto = context;
    if (span->extent == EXTENT_UNFINISHED)
        put_track_event(perfetto, TYPE_INSTANT, span->start, span->memo->number, &span->memo->text);
    struct perfetto_track *track = span->extent == EXTENT_WHOLE
                                       ? track_of_span(perfetto, &span->type->meaning, span->event)
                                       : NULL;
    if (!track)
        return;
    struct perfetto_slice slice = {span->start, span->end, &perfetto->details};
    if (span->memo) {
        details_set(perfetto);
        slice = (struct perfetto_slice){span->start, span->end, &span->memo->text,
                                        &perfetto->details, true};
    } else {
        details_put(perfetto, &perfetto->details);
    }
    uint64_t lane = perfetto_put_slice(perfetto, track, slice);
    const struct value *id = value_at(span->event, span->type->meaning.span_id);
    if (id && lane)
        end_job(perfetto, span->event, id->u, (struct drawn_job){lane, slice.begin, slice.end});
}

/* Requests overlap, so they lie beside their process's threads, in as many lanes as that takes. */
void perfetto_add_request(void *context, const struct replay_request *request)
{
    static const char *const names[][2] = {
        [REQUEST_SERVED] = {"requests served", "requests served, unanswered"},
        [REQUEST_MADE] = {"requests made", "requests made, unanswered"},
    };
    struct perfetto_writer *perfetto = context;
    struct perfetto_tracks *tracks = &perfetto->tracks;
    const struct perfetto_type *type = perfetto->replay.step.type->data;
    const char *name = names[request->role][request->extent != EXTENT_WHOLE];
    struct perfetto_track *track = tracks_named(
        tracks, tracks_process(tracks, request->event->task), name, strlen(name), NULL);
    if (!track)
        return;
    details_set(perfetto);
    proto_string(&perfetto->details, EVENT_NAME, request->name.data, request->name.length);
    proto_unsigned(&perfetto->details, EVENT_CATEGORY_IID, type->category);
    perfetto_put_slice(perfetto, track,
                       (struct perfetto_slice){request->start, request->end, &perfetto->details});
}
