#include "output/export/cut.h"

#include "analysis/profile/coverage.h"
#include "base/clock.h"
#include "input/import.h"
#include "model/fields.h"
#include "replay/calls.h"

struct selected_type {
    struct carried_type carried;
    enum call_role role;
    bool is_context; /* it passes every filter */
    bool is_lasting; /* it is moved to the start of the cut */
};

static struct error *add_uncounted_loss(struct cut *cut, uint64_t from, uint64_t until,
                                        const char *reason)
{
    from = MAX(from, export_start(cut->request));
    struct value values[] = {value_missing(VALUE_UNKNOWN), value_text(reason),
                             value_unsigned(until - MIN(from, until)), value_signed(LOSS_OF_ANY)};
    return cut->sink.add(cut->sink.context,
                         &(struct event){from, &lost_type, values, .cpu = CPU_UNKNOWN});
}

static const struct selected_type *find_type(struct cut *cut, const struct event_type *type)
{
    struct selected_type *found = map_get(&cut->types, (uintptr_t)type);
    if (found || !(found = map_get_or_allocate(&cut->types, (uintptr_t)type, sizeof *found)))
        return found;
    *found = (struct selected_type){carried_type_describe(type), call_type_describe(type).role};
    const char *side_band = type_attribute(type, ATTRIBUTE_SIDE_BAND);
    found->is_lasting = side_band && strcmp(side_band, SIDE_BAND_LASTING) == 0;
    found->is_context = found->role == CALL_LOSS || found->carried.space != SPACE_UNCHANGED ||
                        found->carried.thread.change >= CHANGE_ATTACH || side_band;
    return found;
}

static struct error *skip(struct cut *cut, const struct event *event)
{
    const struct selected_type *type = find_type(cut, event->type);
    if (type && type->is_lasting) {
        struct event moved = *event;
        moved.ts = cut->request->from;
        return cut->sink.add(cut->sink.context, &moved);
    }
    if (type && type->role == CALL_LOSS && loss_of(event).scope == LOSS_OF_ANY)
        cut->loss_end = MAX(cut->loss_end, event->ts + event_integer(event, "duration", 0));
    if (cut->has_gap || event->ts <= cut->loss_end)
        carry_lose(&cut->carry);
    cut->has_gap = false;
    if (type && (cut->request->is_verbatim || carry_add(&cut->carry, &type->carried, event)))
        return NULL;
    return error_no_memory();
}

static struct error *begin(struct cut *cut)
{
    uint64_t from = cut->request->from;
    cut->has_begun = true;
    if (cut->has_gap || cut->loss_end > from)
        carry_lose(&cut->carry);
    TRY(carry_replay(&cut->carry, from, cut->sink));
    if (cut->loss_end > from)
        return add_uncounted_loss(cut, from, cut->loss_end, "begun before the cut");
    return NULL;
}

/* An entry keeps its exit, or else a reader would pair it with that of a later call. */
static struct error *filter_event(struct cut *cut, const struct event *event)
{
    const struct selected_type *type = find_type(cut, event->type);
    if (!type)
        return error_no_memory();
    bool is_chosen = type->is_context || filter_matches(cut->request->filter, event);
    if (event->task && type->role != CALL_UNRELATED) {
        uint32_t tid = (uint32_t)event->task->tid;
        if (type->role == CALL_ENTRY || type->role == CALL_EXIT || type->role == CALL_THREAD_END)
            is_chosen |= map_remove(&cut->open_calls, tid) && type->role == CALL_EXIT;
        if (type->role == CALL_ENTRY && is_chosen && !map_put(&cut->open_calls, tid, cut))
            return error_no_memory();
    }
    return is_chosen ? cut->sink.add(cut->sink.context, event) : NULL;
}

static struct error *add_event(void *context, const struct event *event)
{
    struct cut *cut = context;
    if (UNLIKELY(!cut->has_begun)) {
        if (event->ts < cut->request->from)
            return skip(cut, event);
        TRY(begin(cut));
    }
    if (UNLIKELY(cut->has_gap)) {
        cut->has_gap = false;
        TRY(add_uncounted_loss(cut, cut->latest, event->ts, "damaged input"));
    }
    cut->latest = event->ts;
    return cut->request->filter ? filter_event(cut, event)
                                : cut->sink.add(cut->sink.context, event);
}

static struct error *add_gap(void *context)
{
    ((struct cut *)context)->has_gap = true;
    return NULL;
}

struct error *cut_attach(struct cut *cut, const struct export_request *request,
                         struct event_sink sink)
{
    *cut = (struct cut){request, sink};
    cut->carry.has_switches = switch_coverage_of(input_summary(request->input)) != SWITCHES_NONE;
    /* What is carried may be anywhere before the cut. A wait is recorded only at its end. */
    input_set_range(request->input, 0, request->off_cpu ? TIME_NEVER : request->to);
    return input_add_hooks(request->input,
                           &(struct hooks){.context = cut, .event = add_event, .gap = add_gap});
}

struct error *cut_finish(struct cut *cut, bool was_damaged)
{
    if (!cut->has_begun)
        TRY(begin(cut));
    const struct export_request *request = cut->request;
    bool is_cut_short = was_damaged && input_summary(request->input)->end <= request->to;
    if (!cut->has_gap && !is_cut_short)
        return NULL;
    return add_uncounted_loss(cut, cut->latest, export_end(request), "damaged input");
}

void cut_deinit(struct cut *cut)
{
    map_deinit_and_free(&cut->types);
    map_deinit(&cut->open_calls);
    carry_deinit(&cut->carry);
}
