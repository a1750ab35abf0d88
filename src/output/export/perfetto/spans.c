/* An application's spans, jobs and channels, the arrows between jobs, and probed calls. */
#include "model/fields.h"
#include "output/export/perfetto/perfetto.h"

enum {
    BEGINS_SIZE_MAX = 16 << 20,
    JOBS_SIZE_MAX = 8 << 20,
};

/* A begin has the span's arguments, so it is held until its end names it by its time. */
struct span_begin {
    uint64_t ts, track;
    struct buffer details;
    struct span_begin *next_spare;
};

struct flow {
    struct job *from, *to;
    uint64_t name;
    struct flow *next; /* that waits for the same job to end */
};

struct job {
    uint64_t lane; /* 0 until it has ended */
    uint64_t begin, end;
    struct flow *waiting;
};

static int32_t pid_of(const struct event *event)
{
    return event->task ? event->task->pid : 0;
}

/* Threads are told apart only where a span cannot move between them. */
static uint64_t begin_key(const struct perfetto_type *type, const struct event *event, uint64_t ts)
{
    const struct span_type *span = &type->span;
    const struct value *id = value_at(event, span->id);
    const struct value *channel = value_at(event, span->channel);
    uint64_t parts[] = {ts, (uint64_t)pid_of(event), event->task ? (uint64_t)event->task->tid : 0,
                        XXH3_64bits(span->name, span->name_length)};
    if (id || channel)
        parts[2] = id ? id->u : XXH3_64bits(channel->data, channel->length);
    return XXH3_64bits(parts, sizeof parts);
}

static void release(struct open_spans *spans, struct span_begin *begin)
{
    begin->next_spare = spans->spare;
    spans->spare = begin;
}

static void destroy_begin(struct span_begin *begin)
{
    buffer_deinit(&begin->details);
    free(begin);
}

static void forget_begins(struct open_spans *spans)
{
    MAP_FOR_EACH (entry, &spans->begins)
        destroy_begin(entry->value);
    map_clear(&spans->begins);
    while (spans->spare) {
        struct span_begin *spare = spans->spare;
        spans->spare = spare->next_spare;
        destroy_begin(spare);
    }
    spans->size = 0;
}

void abandon_begins(struct perfetto *perfetto)
{
    MAP_FOR_EACH (entry, &perfetto->spans.begins) {
        const struct span_begin *begin = entry->value;
        put_track_event(perfetto, TYPE_INSTANT, begin->ts, begin->track, &begin->details);
    }
    forget_begins(&perfetto->spans);
}

void perfetto_add_span_begin(struct perfetto *perfetto, const struct perfetto_type *type,
                             const struct event *event)
{
    struct open_spans *spans = &perfetto->spans;
    if (spans->size > BEGINS_SIZE_MAX)
        abandon_begins(perfetto);
    uint64_t key = begin_key(type, event, event->ts);
    struct track *track = perfetto_track_of(perfetto, event);
    if (!spans->spare && (spans->spare = calloc(1, sizeof *spans->spare)))
        spans->size += sizeof *spans->spare;
    struct span_begin *begin = spans->spare;
    if (!track || !begin || map_get(&spans->begins, key) || !map_put(&spans->begins, key, begin))
        return perfetto_add_instant(perfetto, type, event);
    spans->spare = begin->next_spare;
    if (type->span.id < 0 && type->span.channel < 0)
        track_expect_slice(track);
    details_begin(perfetto, type, event);
    size_t capacity = begin->details.capacity;
    begin->ts = event->ts;
    begin->track = track->uuid;
    begin->details.size = 0;
    buffer_append(&begin->details, perfetto->details.data, perfetto->details.size);
    spans->size += begin->details.capacity - capacity;
}

static void put_flow_end(struct perfetto *perfetto, const struct flow *flow, uint32_t field,
                         uint64_t lane, uint64_t ts)
{
    struct packet packet = packet_open_event(&perfetto->packets, TYPE_INSTANT, ts, lane);
    proto_unsigned(&perfetto->packets.out, EVENT_NAME_IID, flow->name);
    proto_fixed(&perfetto->packets.out, field, perfetto->spans.last_flow);
    packet_close(&perfetto->packets, packet);
}

/*
 * A job may be written before it is known what depends on it, so an arrow joins two instants of its
 * own, one on each job. Perfetto's arrows cannot point back in time.
 */
static void draw_or_wait(struct perfetto *perfetto, struct flow *flow)
{
    struct job *from = flow->from, *to = flow->to;
    struct job *unfinished = !from->lane ? from : !to->lane ? to : NULL;
    if (unfinished) {
        flow->next = unfinished->waiting;
        unfinished->waiting = flow;
        return;
    }
    uint64_t departure = MIN(from->end, MAX(from->begin, to->begin));
    if (departure > to->end)
        return;
    perfetto->spans.last_flow++;
    put_flow_end(perfetto, flow, EVENT_FLOW, from->lane, departure);
    put_flow_end(perfetto, flow, EVENT_TERMINATING_FLOW, to->lane, MAX(departure, to->begin));
}

static void make_room_for_jobs(struct open_spans *spans)
{
    if (spans->job_arena.total <= JOBS_SIZE_MAX)
        return;
    map_clear(&spans->jobs);
    arena_deinit(&spans->job_arena);
}

static struct job *find_job(struct perfetto *perfetto, const struct event *event, uint64_t id)
{
    struct open_spans *spans = &perfetto->spans;
    uint64_t key = hash_number(id, (uint64_t)pid_of(event));
    struct job *job = map_get(&spans->jobs, key);
    if (job ||
        ((job = arena_allocate(&spans->job_arena, sizeof *job)) && map_put(&spans->jobs, key, job)))
        return job;
    perfetto->packets.out.failed = true;
    return NULL;
}

static void end_job(struct perfetto *perfetto, const struct event *event, uint64_t id,
                    struct job ended)
{
    make_room_for_jobs(&perfetto->spans);
    struct job *job = find_job(perfetto, event, id);
    if (!job)
        return;
    struct flow *waiting = job->waiting;
    *job = ended;
    while (waiting) {
        struct flow *flow = waiting;
        waiting = flow->next;
        draw_or_wait(perfetto, flow);
    }
}

void perfetto_add_flow(struct perfetto *perfetto, const struct perfetto_type *type,
                       const struct event *event)
{
    perfetto_add_instant(perfetto, type, event);
    const struct value *from = value_at(event, type->value);
    const struct value *to = value_at(event, type->detail);
    if (!from || !to)
        return;
    make_room_for_jobs(&perfetto->spans);
    struct flow made = {find_job(perfetto, event, from->u), find_job(perfetto, event, to->u),
                        type->name};
    struct flow *flow = arena_copy(&perfetto->spans.job_arena, &made, sizeof made);
    if (flow && made.from && made.to)
        draw_or_wait(perfetto, flow);
    else
        perfetto->packets.out.failed = true;
}

static struct track *track_of_span(struct perfetto *perfetto, const struct span_type *span,
                                   const struct event *event)
{
    const struct value *group = value_at(event, span->group);
    const struct value *channel = value_at(event, span->channel);
    if (span->id < 0 && !(group && channel))
        return perfetto_track_of(perfetto, event);
    struct tracks *tracks = &perfetto->tracks;
    uint64_t process = tracks_process(tracks, event->task);
    if (!group || !channel)
        return tracks_named(tracks, process, span->name, span->name_length, NULL);
    const struct track *parent = tracks_named(tracks, process, group->data, group->length, NULL);
    return parent ? tracks_named(tracks, parent->uuid, channel->data, channel->length, NULL) : NULL;
}

void perfetto_add_span_end(struct perfetto *perfetto, const struct perfetto_type *type,
                           const struct event *event)
{
    const struct value *duration = value_at(event, type->span.duration);
    if (!duration)
        return perfetto_add_instant(perfetto, type, event);
    struct track *track = track_of_span(perfetto, &type->span, event);
    if (!track)
        return;
    struct slice slice = {event->ts - MIN(duration->u, event->ts), event->ts, &perfetto->details};
    struct span_begin *begin =
        map_remove(&perfetto->spans.begins, begin_key(type, event, slice.begin));
    if (begin) {
        details_set(perfetto, type, event);
        slice.at_begin = &begin->details;
        slice.was_expected = true;
        slice.at_end = &perfetto->details;
        release(&perfetto->spans, begin);
    } else {
        details_begin(perfetto, type, event);
    }
    uint64_t lane = perfetto_put_slice(perfetto, track, slice);
    const struct value *id = value_at(event, type->span.id);
    if (id && lane)
        end_job(perfetto, event, id->u, (struct job){lane, slice.begin, slice.end});
}

void open_spans_deinit(struct open_spans *spans)
{
    forget_begins(spans);
    map_deinit(&spans->begins);
    map_deinit(&spans->jobs);
    arena_deinit(&spans->job_arena);
}
