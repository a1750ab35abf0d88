#include "input/trace_dat/followed.h"

#include "model/fields.h"

enum {
    FIRST_RECORDS = 100000,
    PAIRS_MAX = 1 << 20,
    NOBODY = -1,
};

struct seen_thread {
    bool is_followed; /* for certain */
    bool is_stray;    /* it came to a CPU or left one unseen, so it is a bystander */
    bool has_switched;
    const struct event_kind *woken_by; /* the kind of its first wake-up */
};

struct seen_track {
    int32_t holder, left; /* as the latest switch has them; NOBODY before it and after a loss */
};

struct filter_survey {
    struct event_maker *maker;
    const struct cpu_track *first_track;
    struct seen_track *tracks;
    struct map busy_cpus; /* a set, of those that have events */
    struct map threads;   /* by tid; the idle task is not among them */
    /* Sets of pair_key(). */
    struct map switches; /* of two threads that changed places */
    struct map breaks;   /* of the thread that should have been on a CPU, and the one that was */
    bool has_switches, has_loss, failed;
};

static void survey_deinit(struct filter_survey *survey)
{
    free(survey->tracks);
    map_deinit(&survey->busy_cpus);
    map_deinit_and_free(&survey->threads);
    map_deinit(&survey->switches);
    map_deinit(&survey->breaks);
}

static struct seen_thread *meet(struct filter_survey *survey, int32_t tid)
{
    if (tid <= 0 || tid > TID_LIMIT)
        return NULL;
    struct seen_thread *thread =
        map_get_or_allocate(&survey->threads, (uint32_t)tid, sizeof *thread);
    survey->failed |= !thread;
    return thread;
}

static uint64_t pair_key(int32_t first, int32_t second)
{
    return (uint64_t)first << 32 | (uint32_t)second;
}

static void add_pair(struct filter_survey *survey, struct map *set, int32_t first, int32_t second)
{
    if (set->count < PAIRS_MAX)
        survey->failed |= !map_put(set, pair_key(first, second), survey);
}

static void split_pair(const struct filter_survey *survey, uint64_t key,
                       struct seen_thread *pair[2])
{
    pair[0] = map_get(&survey->threads, key >> 32);
    pair[1] = map_get(&survey->threads, (uint32_t)key);
}

/* No filter is for the idle task, so a switch with it is there for the other's sake. */
static void see_switch(struct filter_survey *survey, struct seen_track *track, int32_t prev,
                       int32_t next)
{
    *track = (struct seen_track){next, prev};
    survey->has_switches = true;
    struct seen_thread *pair[] = {meet(survey, prev), meet(survey, next)};
    for (int side = 0; side < 2; side++) {
        if (!pair[side])
            continue;
        pair[side]->has_switched = true;
        pair[side]->is_followed |= !(side ? prev : next);
    }
    if (pair[0] && pair[1])
        add_pair(survey, &survey->switches, prev, next);
}

/* For the wake-up that was decoded last. */
static bool wakes_on_silent_cpu(const struct filter_survey *survey, const struct event_kind *kind)
{
    struct event event = {.type = &kind->format->type, .values = survey->maker->values.fields};
    const struct value *target = value_at(&event, integer_field(event.type, "target_cpu"));
    return target && !map_get(&survey->busy_cpus, target->u);
}

/*
 * A thread that is woken again has run in between. Only a filter or a loss would hide that, unless
 * its CPU was not recorded.
 */
static void see_wakeup(struct filter_survey *survey, const struct event_kind *kind, int32_t tid)
{
    struct seen_thread *thread = meet(survey, tid);
    if (!thread || thread->has_switched || !survey->has_switches || survey->has_loss ||
        wakes_on_silent_cpu(survey, kind))
        return;
    if (thread->woken_by == kind)
        add_pair(survey, &survey->breaks, 0, tid);
    thread->woken_by = thread->woken_by ? thread->woken_by : kind;
}

static int32_t other_party(struct filter_survey *survey, const struct event_kind *kind,
                           const struct track_cursor *record)
{
    const struct value *tid =
        &ftrace_decode(kind->format, record->data, record->size,
                       &survey->maker->values)[kind->names_tasks ? NEXT_PID_FIELD : WOKEN_FIELD];
    return value_exists(tid) ? (int32_t)tid->i : NOBODY;
}

static void see(struct filter_survey *survey, const struct track_cursor *record)
{
    struct seen_track *track = &survey->tracks[record->track - survey->first_track];
    const struct event_kind *kind = event_maker_kind(survey->maker, record);
    if (!kind || !kind->format) {
        *track = (struct seen_track){NOBODY, NOBODY};
        survey->has_loss = true;
        return;
    }
    int32_t owner = ftrace_record_tid(kind->format, record->data, record->size);
    struct seen_thread *thread = meet(survey, owner);
    /* The filter changes at the switch's event, a little before the CPU changes hands. */
    bool is_in_doubt = track->holder != NOBODY && owner != track->holder;
    if (is_in_doubt && (kind->names_tasks || owner != track->left))
        add_pair(survey, &survey->breaks, track->holder, owner);
    if (kind->names_tasks)
        see_switch(survey, track, owner, other_party(survey, kind, record));
    else if (kind->is_wakeup)
        see_wakeup(survey, kind, other_party(survey, kind, record));
    else if (thread && !is_in_doubt && kind->callers < 0) /* a stack goes with the event before */
        thread->is_followed = true;
}

/* A filter hides only switches between bystanders. Any other break is a loss without a mark. */
static size_t count_strays(const struct filter_survey *survey)
{
    size_t count = 0;
    MAP_FOR_EACH (entry, &survey->threads)
        ((struct seen_thread *)entry->value)->is_stray = false;
    MAP_FOR_EACH (entry, &survey->breaks) {
        struct seen_thread *pair[2];
        split_pair(survey, entry->key, pair);
        if ((pair[0] && pair[0]->is_followed) || (pair[1] && pair[1]->is_followed))
            continue;
        for (int side = 0; side < 2; side++) {
            if (!pair[side])
                continue;
            count += !pair[side]->is_stray;
            pair[side]->is_stray = true;
        }
    }
    return count;
}

static void follow_partners_of_strays(const struct filter_survey *survey)
{
    MAP_FOR_EACH (entry, &survey->switches) {
        struct seen_thread *pair[2];
        split_pair(survey, entry->key, pair);
        for (int side = 0; side < 2; side++)
            pair[side]->is_followed |= pair[!side]->is_stray && !pair[side]->is_stray;
    }
}

/* Under a filter each switch has a followed party, though not always one that is known. */
static size_t count_unexplained_pairs(const struct filter_survey *survey)
{
    size_t count = 0;
    MAP_FOR_EACH (entry, &survey->switches) {
        struct seen_thread *pair[2];
        split_pair(survey, entry->key, pair);
        count += !pair[0]->is_followed && !pair[1]->is_followed;
    }
    return count;
}

static void see_some(struct filter_survey *survey, struct track_records *records, uint64_t limit)
{
    for (const struct track_cursor *record; limit-- && (record = records_current(records));
         records_advance(records))
        see(survey, record);
}

struct error *followed_find(struct followed_threads *followed, struct event_maker *maker,
                            struct track_records *records)
{
    size_t count = maker->layout->tracks.count;
    CLEANUP(survey_deinit)
    struct filter_survey survey = {maker, maker->layout->tracks.items,
                                   calloc(count + 1, sizeof *survey.tracks)};
    if (!survey.tracks || !layout_list_track_cpus(maker->layout, &survey.busy_cpus))
        return error_no_memory();
    for (size_t i = 0; i < count; i++)
        survey.tracks[i] = (struct seen_track){NOBODY, NOBODY};
    see_some(&survey, records, FIRST_RECORDS);
    if (!survey.has_switches || !count_strays(&survey))
        return survey.failed ? error_no_memory() : NULL;
    see_some(&survey, records, UINT64_MAX);
    size_t strays = count_strays(&survey);
    follow_partners_of_strays(&survey);
    /* A rare break has other causes too, such as an exec that changes a thread's id. */
    followed->is_filtered = strays > count_unexplained_pairs(&survey);
    MAP_FOR_EACH (entry, &survey.threads)
        if (followed->is_filtered && ((struct seen_thread *)entry->value)->is_followed)
            survey.failed |= !ARRAY_PUSH(&followed->tids, (int32_t)entry->key);
    return survey.failed ? error_no_memory() : NULL;
}
