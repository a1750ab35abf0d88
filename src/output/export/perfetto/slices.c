/*
 * A slice is written when it ends, since only then is it known to be whole. Perfetto sorts a file's
 * packets by time, so its begin may follow later events.
 */
#include "model/fields.h"
#include "output/export/perfetto/perfetto.h"

static void put_values(struct perfetto_writer *perfetto, struct buffer *out)
{
    const struct perfetto_type *type = perfetto->replay.step.type->data;
    const struct event *event = perfetto->replay.step.event;
    packets_put_annotations(&perfetto->packets, out, event, type->field_names);
    if (type->location)
        proto_unsigned(out, EVENT_SOURCE_LOCATION_IID, type->location);
    if (event->stack)
        proto_unsigned(out, EVENT_CALLSTACK_IID,
                       packets_intern_stack(&perfetto->packets, event->stack));
    perfetto->is_written = true;
}

void details_put(struct perfetto_writer *perfetto, struct buffer *out)
{
    const struct replay_step *step = &perfetto->replay.step;
    const struct perfetto_type *type = step->type->data;
    const struct event_meaning *meaning = &step->type->meaning;
    const struct value *text = meaning->role == ROLE_MARK || meaning->channel >= 0
                                   ? value_at(step->event, meaning->text)
                                   : NULL;
    out->size = 0;
    if (text && text->length)
        proto_string(out, EVENT_NAME, text->data, text->length);
    else
        proto_unsigned(out, EVENT_NAME_IID, type->name);
    proto_unsigned(out, EVENT_CATEGORY_IID, type->category);
    put_values(perfetto, out);
}

void details_set(struct perfetto_writer *perfetto)
{
    perfetto->details.size = 0;
    put_values(perfetto, &perfetto->details);
}

void put_track_event(struct perfetto_writer *perfetto, enum track_event_type type, uint64_t ts,
                     uint64_t track, const struct buffer *details)
{
    struct open_packet packet = packet_open_event(&perfetto->packets, type, ts, track);
    if (details) {
        buffer_append(&perfetto->packets.out, details->data, details->size);
        perfetto->packets.out.failed |= details->failed;
    }
    packet_close(&perfetto->packets, packet);
}

uint64_t perfetto_put_slice(struct perfetto_writer *perfetto, struct perfetto_track *track,
                            struct perfetto_slice slice)
{
    uint64_t lane = tracks_place(&perfetto->tracks, track, slice);
    put_track_event(perfetto, lane ? TYPE_SLICE_BEGIN : TYPE_INSTANT, slice.begin,
                    lane ? lane : track->uuid, slice.at_begin);
    if (lane || slice.at_end)
        put_track_event(perfetto, lane ? TYPE_SLICE_END : TYPE_INSTANT, slice.end,
                        lane ? lane : track->uuid, slice.at_end);
    return lane;
}

static struct perfetto_track *machine_track(struct perfetto_writer *perfetto, const char *name)
{
    return tracks_named(&perfetto->tracks, 0, name, strlen(name), NULL);
}

struct perfetto_track *perfetto_track_of(struct perfetto_writer *perfetto,
                                         const struct event *event)
{
    struct perfetto_thread *thread = tracks_thread(&perfetto->tracks, event->task);
    return thread ? &thread->track : machine_track(perfetto, "Other events");
}

void perfetto_add_instant(struct perfetto_writer *perfetto)
{
    const struct event *event = perfetto->replay.step.event;
    const struct perfetto_track *track = perfetto_track_of(perfetto, event);
    details_put(perfetto, &perfetto->details);
    if (track)
        put_track_event(perfetto, TYPE_INSTANT, event->ts, track->uuid, &perfetto->details);
}

void perfetto_begin_call(void *perfetto, const struct replay_step *entry, struct open_call *call)
{
    if (entry->thread->task.tid > 0)
        details_put(perfetto, &call->memo.text);
}

/* A call that will have no exit is an instant; at the trace's end, a slice that does not end. */
void perfetto_add_call(void *context, const struct system_call *call)
{
    struct perfetto_writer *perfetto = context;
    struct perfetto_thread *thread =
        call->entry ? tracks_thread(&perfetto->tracks, &call->thread->task) : NULL;
    if (!thread)
        return;
    const struct buffer *entry = &call->entry->memo.text;
    if (!call->exit)
        return put_track_event(perfetto, perfetto->is_finishing ? TYPE_SLICE_BEGIN : TYPE_INSTANT,
                               call->start, thread->track.uuid, entry);
    details_set(perfetto);
    perfetto_put_slice(perfetto, &thread->track,
                       (struct perfetto_slice){call->start, call->end, entry, &perfetto->details});
}

void perfetto_add_wait(void *context, const struct long_wait *wait)
{
    struct perfetto_writer *perfetto = context;
    struct perfetto_thread *thread = tracks_thread(&perfetto->tracks, wait->event->task);
    if (!thread)
        return;
    details_put(perfetto, &perfetto->details);
    perfetto_put_slice(perfetto, &thread->track,
                       (struct perfetto_slice){wait->start, wait->end, &perfetto->details});
}

void perfetto_add_throttling(void *context, const struct throttling *throttling)
{
    struct perfetto_writer *perfetto = context;
    struct perfetto_thread *thread = tracks_thread(&perfetto->tracks, &throttling->thread->task);
    if (!thread)
        return;
    details_put(perfetto, &perfetto->details);
    perfetto_put_slice(
        perfetto, &thread->track,
        (struct perfetto_slice){throttling->start, throttling->end, &perfetto->details});
}

/* Damage reaches an export as a loss. */
void perfetto_add_gap(void *context, const struct replay_gap *gap)
{
    struct perfetto_writer *perfetto = context;
    if (gap->loss.scope == LOSS_OF_ANY)
        lose_switches(perfetto, gap->event);
    struct perfetto_track *track = machine_track(perfetto, "Lost events");
    details_put(perfetto, &perfetto->details);
    if (track)
        perfetto_put_slice(
            perfetto, track,
            (struct perfetto_slice){gap->loss.from, gap->loss.until, &perfetto->details});
}
