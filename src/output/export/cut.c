/*
 * A part of a trace must read as the whole did. So what came before --from is replayed and said
 * again at the start of the cut, and a filter passes the events without which the chosen ones would
 * be misread. A filter on a result or a duration must also keep the entry, which comes before
 * either is known. The input is then read twice: the first pass notes which entries to keep.
 */
#include "output/export/cut.h"

#include "base/clock.h"
#include "input/import.h"
#include "model/fields.h"

struct cut_type {
    enum space_change space;
    bool is_context; /* it passes every filter */
    bool is_lasting; /* it is moved to the start of the cut */
};

struct entry_survey {
    struct replay replay;
    uint64_t entries;
    struct buffer *chosen;
};

static void number_entry(void *context, const struct replay_step *entry, struct open_call *call)
{
    (void)entry;
    call->memo.number = ((struct entry_survey *)context)->entries++;
}

static void mark_entry(void *context, const struct system_call *call)
{
    struct entry_survey *survey = context;
    if (!call->entry)
        return;
    uint64_t number = call->entry->memo.number;
    while (survey->chosen->size <= number / 8 && !survey->chosen->failed)
        buffer_append(survey->chosen, "", 1);
    if (replay_require(&survey->replay, !survey->chosen->failed))
        survey->chosen->data[number / 8] |= 1 << number % 8;
}

struct error *cut_survey(struct input *input, struct filter *filter, struct buffer *chosen_entries)
{
    struct entry_survey survey = {
        {{.call_begin = number_entry, .call = mark_entry}, &survey, .filter = filter},
        .chosen = chosen_entries};
    AUTO_ERROR struct error *error = replay_attach(&survey.replay, input) ?: input_run(input);
    replay_deinit(&survey.replay);
    return error && error->kind != ERROR_DAMAGED ? TAKE(error) : NULL;
}

static struct error *add_uncounted_loss(struct trace_cut *cut, uint64_t from, uint64_t until,
                                        const char *reason)
{
    from = MAX(from, export_start(cut->request));
    struct value values[] = {value_missing(VALUE_UNKNOWN), value_text(reason),
                             value_unsigned(until - MIN(from, until)), value_signed(LOSS_OF_ANY)};
    return cut->sink.add(cut->sink.context,
                         &(struct event){from, &lost_type, values, .cpu = CPU_UNKNOWN});
}

static void study(void *context, struct replay_type *type)
{
    (void)context;
    const char *side_band = type_attribute(type->type, ATTRIBUTE_SIDE_BAND);
    enum space_change space = space_change_of(type->type);
    *(struct cut_type *)type->data =
        (struct cut_type){space,
                          type->meaning.role == ROLE_LOSS ||
                              role_is_of_life_cycle(type->meaning.role) || space || side_band,
                          side_band && strcmp(side_band, SIDE_BAND_LASTING) == 0};
}

/* An entry keeps its exit, or else a reader would pair it with that of a later call. */
static void choose_entry(void *context, const struct replay_step *entry, struct open_call *call)
{
    struct trace_cut *cut = context;
    const struct buffer *chosen = &cut->request->chosen_entries;
    uint64_t number = cut->entries++;
    call->memo.number = cut->is_chosen =
        entry->is_chosen ||
        (number / 8 < chosen->size && chosen->data[number / 8] >> number % 8 & 1);
}

static void choose_exit(void *cut, const struct system_call *call)
{
    if (call->exit)
        ((struct trace_cut *)cut)->is_chosen = call->entry && call->entry->memo.number;
}

static void choose_sample(void *cut, const struct replay_step *sample)
{
    (void)sample;
    ((struct trace_cut *)cut)->is_chosen = true;
}

static void choose_wait(void *cut, const struct long_wait *wait)
{
    (void)wait;
    ((struct trace_cut *)cut)->is_chosen = true;
}

static void note_reading(void *context, const struct counter_reading *reading)
{
    struct trace_cut *cut = context;
    if (!cut->has_begun && !cut->request->is_verbatim)
        carry_add_reading(&cut->carry, reading);
}

static void note_gap(void *context, const struct replay_gap *gap)
{
    struct trace_cut *cut = context;
    if (gap->event && gap->loss.scope == LOSS_OF_ANY)
        cut->loss_end = MAX(cut->loss_end, gap->loss.until);
}

static struct error *skip(struct trace_cut *cut, const struct event *event)
{
    TRY(replay_add(&cut->replay, event));
    const struct cut_type *type = cut->replay.step.type->data;
    cut->has_gap = false;
    if (type->space && !cut->request->is_verbatim)
        spaces_add(&cut->carry.spaces, type->space, event);
    if (!type->is_lasting)
        return NULL;
    struct event moved = *event;
    moved.ts = cut->request->from;
    return cut->sink.add(cut->sink.context, &moved);
}

static struct error *begin(struct trace_cut *cut)
{
    uint64_t from = cut->request->from;
    cut->has_begun = true;
    cut->replay.has_switches &= !cut->has_gap;
    if (!cut->request->is_verbatim)
        TRY(carry_restate(&cut->carry, &cut->replay, from, cut->sink));
    if (cut->loss_end > from)
        return add_uncounted_loss(cut, from, cut->loss_end, "begun before the cut");
    return NULL;
}

static struct error *add_event(void *context, const struct event *event)
{
    struct trace_cut *cut = context;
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
    if (cut->request->filter) {
        const struct replay_step *step = &cut->replay.step;
        cut->is_chosen = false;
        TRY(replay_add(&cut->replay, event));
        if (!cut->is_chosen && !step->is_chosen &&
            !((const struct cut_type *)step->type->data)->is_context)
            return NULL;
    }
    return cut->sink.add(cut->sink.context, event);
}

static struct error *add_gap(void *context)
{
    struct trace_cut *cut = context;
    cut->has_gap = true;
    replay_add_damage(&cut->replay);
    return NULL;
}

struct error *cut_attach(struct trace_cut *cut, const struct export_request *request,
                         struct event_sink sink)
{
    *cut = (struct trace_cut){request, sink};
    cut->replay = (struct replay){{.type = study,
                                   .call_begin = choose_entry,
                                   .call = choose_exit,
                                   .sample = request->is_profile ? choose_sample : NULL,
                                   .wait = request->is_profile ? choose_wait : NULL,
                                   .reading = note_reading,
                                   .gap = note_gap},
                                  cut,
                                  request->from ? REPLAY_STATES : 0,
                                  sizeof(struct cut_type),
                                  request->filter,
                                  true};
    replay_start(&cut->replay, input_summary(request->input));
    /* What is carried may be anywhere before the cut. A wait is recorded only at its end. */
    input_set_range(request->input, 0, request->off_cpu ? TIME_NEVER : request->to);
    return input_add_hooks(request->input,
                           &(struct hooks){.context = cut, .event = add_event, .gap = add_gap});
}

struct error *cut_finish(struct trace_cut *cut, bool was_damaged)
{
    if (!cut->has_begun)
        TRY(begin(cut));
    const struct export_request *request = cut->request;
    bool is_cut_short = was_damaged && input_summary(request->input)->end <= request->to;
    if (!cut->has_gap && !is_cut_short)
        return NULL;
    return add_uncounted_loss(cut, cut->latest, export_end(request), "damaged input");
}

void cut_deinit(struct trace_cut *cut)
{
    replay_deinit(&cut->replay);
    carry_deinit(&cut->carry);
}
