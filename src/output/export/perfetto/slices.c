/*
 * A slice is written when it ends, since only then is it known to be whole. Perfetto sorts a file's
 * packets by time, so its begin may follow later events.
 */
#include "analysis/profile/coverage.h"
#include "model/fields.h"
#include "output/export/perfetto/perfetto.h"

static void put_names(struct buffer *out, const struct perfetto_type *type)
{
    out->size = 0;
    proto_unsigned(out, EVENT_NAME_IID, type->name);
    proto_unsigned(out, EVENT_CATEGORY_IID, type->category);
}

static void put_values(struct perfetto *perfetto, struct buffer *out,
                       const struct perfetto_type *type, const struct event *event)
{
    packets_put_annotations(&perfetto->packets, out, event, type->field_names);
    if (type->location)
        proto_unsigned(out, EVENT_SOURCE_LOCATION_IID, type->location);
    if (event->stack)
        proto_unsigned(out, EVENT_CALLSTACK_IID,
                       packets_intern_stack(&perfetto->packets, event->stack));
}

void details_begin(struct perfetto *perfetto, const struct perfetto_type *type,
                   const struct event *event)
{
    const struct value *text = value_at(event, type->text);
    struct buffer *out = &perfetto->details;
    if (text && text->length) {
        out->size = 0;
        proto_string(out, EVENT_NAME, text->data, text->length);
        proto_unsigned(out, EVENT_CATEGORY_IID, type->category);
    } else {
        put_names(out, type);
    }
    put_values(perfetto, out, type, event);
}

void details_set(struct perfetto *perfetto, const struct perfetto_type *type,
                 const struct event *event)
{
    perfetto->details.size = 0;
    put_values(perfetto, &perfetto->details, type, event);
}

void put_track_event(struct perfetto *perfetto, enum track_event_type type, uint64_t ts,
                     uint64_t track, const struct buffer *details)
{
    struct packet packet = packet_open_event(&perfetto->packets, type, ts, track);
    if (details) {
        buffer_append(&perfetto->packets.out, details->data, details->size);
        perfetto->packets.out.failed |= details->failed;
    }
    packet_close(&perfetto->packets, packet);
}

uint64_t perfetto_put_slice(struct perfetto *perfetto, struct track *track, struct slice slice)
{
    uint64_t lane = tracks_place(&perfetto->tracks, track, slice);
    put_track_event(perfetto, lane ? TYPE_SLICE_BEGIN : TYPE_INSTANT, slice.begin,
                    lane ? lane : track->uuid, slice.at_begin);
    if (lane || slice.at_end)
        put_track_event(perfetto, lane ? TYPE_SLICE_END : TYPE_INSTANT, slice.end,
                        lane ? lane : track->uuid, slice.at_end);
    return lane;
}

static struct track *machine_track(struct perfetto *perfetto, const char *name)
{
    return tracks_named(&perfetto->tracks, 0, name, strlen(name), NULL);
}

struct track *perfetto_track_of(struct perfetto *perfetto, const struct event *event)
{
    struct traced_thread *thread = tracks_thread(&perfetto->tracks, event->task);
    return thread ? &thread->track : machine_track(perfetto, "Other events");
}

void perfetto_add_instant(struct perfetto *perfetto, const struct perfetto_type *type,
                          const struct event *event)
{
    const struct track *track = perfetto_track_of(perfetto, event);
    details_begin(perfetto, type, event);
    if (track)
        put_track_event(perfetto, TYPE_INSTANT, event->ts, track->uuid, &perfetto->details);
}

void abandon_entry(struct perfetto *perfetto, struct traced_thread *thread,
                   enum track_event_type type)
{
    if (thread && thread->entry.size) {
        put_track_event(perfetto, type, thread->entry_ts, thread->track.uuid, &thread->entry);
        thread->entry.size = 0;
    }
}

void perfetto_add_entry(struct perfetto *perfetto, const struct perfetto_type *type,
                        const struct event *event)
{
    struct traced_thread *thread = tracks_thread(&perfetto->tracks, event->task);
    if (!thread)
        return perfetto_add_instant(perfetto, type, event);
    abandon_entry(perfetto, thread, TYPE_INSTANT);
    put_names(&thread->entry, type);
    put_values(perfetto, &thread->entry, type, event);
    thread->entry_ts = event->ts;
    thread->is_followed = true;
    perfetto->packets.out.failed |=
        !calls_enter(&perfetto->calls, &type->call, event) || thread->entry.failed;
}

void perfetto_add_exit(struct perfetto *perfetto, const struct perfetto_type *type,
                       const struct event *event)
{
    struct traced_thread *thread = tracks_thread(&perfetto->tracks, event->task);
    const struct call *call = thread ? calls_exit(&perfetto->calls, &type->call, event) : NULL;
    if (!call || !thread->entry.size || call->ts != thread->entry_ts) {
        abandon_entry(perfetto, thread, TYPE_INSTANT);
        return perfetto_add_instant(perfetto, type, event);
    }
    details_set(perfetto, type, event);
    perfetto_put_slice(perfetto, &thread->track,
                       (struct slice){call->ts, event->ts, &thread->entry, &perfetto->details});
    thread->entry.size = 0;
}

void perfetto_add_wait(struct perfetto *perfetto, const struct perfetto_type *type,
                       const struct event *event)
{
    const struct value *duration = value_at(event, type->value);
    struct traced_thread *thread = tracks_thread(&perfetto->tracks, event->task);
    if (!duration || !thread)
        return perfetto_add_instant(perfetto, type, event);
    details_begin(perfetto, type, event);
    perfetto_put_slice(
        perfetto, &thread->track,
        (struct slice){event->ts - MIN(duration->u, event->ts), event->ts, &perfetto->details});
}

void perfetto_add_loss(struct perfetto *perfetto, const struct perfetto_type *type,
                       const struct event *event)
{
    enum loss_scope scope = loss_of(event).scope;
    if (scope != LOSS_OF_TRACEPOINTS)
        perfetto->packets.out.failed |= !calls_observe(&perfetto->calls, &type->call, event);
    if (event->task) {
        abandon_entry(perfetto, tracks_thread(&perfetto->tracks, event->task), TYPE_INSTANT);
    } else if (scope == LOSS_OF_ANY) {
        MAP_FOR_EACH (entry, &perfetto->tracks.threads)
            abandon_entry(perfetto, entry->value, TYPE_INSTANT);
        lose_switches(perfetto, event);
    }
    struct track *track = machine_track(perfetto, "Lost events");
    details_begin(perfetto, type, event);
    if (track)
        perfetto_put_slice(perfetto, track,
                           (struct slice){event->ts,
                                          event->ts + event_integer(event, "duration", 0),
                                          &perfetto->details});
}
