#include "input/trace_dat/silent_cpus.h"

#include "base/clock.h"
#include "model/fields.h"
#include "model/task_state.h"

/* In a shorter trace, an idle CPU is silent as a rule, and that alone raises no doubt. */
#define SILENCE_MIN (10 * MILLISECOND)

enum {
    FIRST_RECORDS = 100000,
};

/* sched_wakeup may fire on the CPU of the thread that it wakes, so sched_waking is better proof. */
enum wakeup_kind {
    BY_WAKING,
    BY_WAKEUP,
    WAKEUP_KINDS,
};

struct sleeper {
    bool has_slept;
    bool was_woken[WAKEUP_KINDS]; /* since it last came to a CPU */
};

struct wakeup_survey {
    struct map busy_cpus;                                /* a set */
    struct map sleepers;                                 /* by tid */
    uint64_t woken[WAKEUP_KINDS], unwoken[WAKEUP_KINDS]; /* returns from a sleep */
    bool has_switches, has_wakeups, has_waking, has_silent_target, failed;
};

static void survey_deinit(struct wakeup_survey *survey)
{
    map_deinit(&survey->busy_cpus);
    map_deinit_and_free(&survey->sleepers);
}

static struct sleeper *find_sleeper(struct wakeup_survey *survey, uint64_t tid)
{
    if (!tid || tid > TID_LIMIT)
        return NULL;
    struct sleeper *sleeper = map_get_or_allocate(&survey->sleepers, tid, sizeof *sleeper);
    survey->failed |= !sleeper;
    return sleeper;
}

static void see_switch(struct wakeup_survey *survey, const struct event *event)
{
    survey->has_switches = true;
    struct sleeper *leaving = find_sleeper(survey, event_integer(event, "prev_pid", 0));
    if (leaving)
        leaving->has_slept =
            event_integer(event, "prev_state", 0) & (STATE_SLEEPING | STATE_UNINTERRUPTIBLE);
    struct sleeper *coming = find_sleeper(survey, event_integer(event, "next_pid", 0));
    if (!coming)
        return;
    for (int kind = 0; coming->has_slept && kind < WAKEUP_KINDS; kind++)
        (coming->was_woken[kind] ? survey->woken : survey->unwoken)[kind]++;
    *coming = (struct sleeper){0};
}

static void see_wakeup(struct wakeup_survey *survey, const struct event *event, bool is_waking)
{
    survey->has_wakeups = true;
    survey->has_waking |= is_waking;
    struct sleeper *sleeper = find_sleeper(survey, event_integer(event, "pid", 0));
    if (sleeper)
        sleeper->was_woken[is_waking ? BY_WAKING : BY_WAKEUP] = true;
    uint64_t target = event_integer(event, "target_cpu", (uint64_t)event->cpu);
    survey->has_silent_target |= !map_get(&survey->busy_cpus, target);
}

static void see(struct wakeup_survey *survey, struct event_maker *maker,
                const struct track_cursor *record)
{
    const struct event_kind *kind = event_maker_kind(maker, record);
    if (!kind || !kind->format) { /* a wake-up may be among what is missing */
        map_deinit_and_free(&survey->sleepers);
        survey->sleepers = (struct map){0};
        return;
    }
    if (!kind->names_tasks && !kind->is_wakeup)
        return;
    struct event event = {
        .type = &kind->format->type,
        .values = ftrace_decode(kind->format, record->data, record->size, &maker->values),
        .cpu = record->track->cpu,
    };
    if (kind->names_tasks)
        see_switch(survey, &event);
    else
        see_wakeup(survey, &event, strcmp(kind->format->name, "sched_waking") == 0);
}

struct error *silent_cpus_may_have_run(struct event_maker *maker, struct track_records *records,
                                       bool *result)
{
    const struct trace_dat_layout *layout = maker->layout;
    CLEANUP(survey_deinit) struct wakeup_survey survey = {0};
    *result = false;
    if (!layout_list_track_cpus(layout, &survey.busy_cpus))
        return error_no_memory();
    if (survey.busy_cpus.count >= layout->cpu_count)
        return NULL;
    const struct track_cursor *record = records_current(records);
    uint64_t start = record ? record->ts : 0, end = start;
    for (int left = FIRST_RECORDS; left-- && (record = records_current(records));
         records_advance(records)) {
        see(&survey, maker, record);
        end = MAX(end, record->ts);
    }
    enum wakeup_kind proof = survey.has_waking ? BY_WAKING : BY_WAKEUP;
    bool is_unproven =
        !survey.woken[proof] && (end - start >= SILENCE_MIN || records_current(records));
    *result = survey.has_switches && (survey.has_silent_target ||
                                      (survey.has_wakeups && survey.unwoken[proof]) || is_unproven);
    return survey.failed ? error_no_memory() : NULL;
}
