#include "analysis/why/spans.h"

#include <fnmatch.h>

#include "analysis/profile/coverage.h"
#include "analysis/why/call_kinds.h"
#include "base/clock.h"
#include "base/text.h"
#include "model/fields.h"
#include "model/task_state.h"
#include "replay/stacks.h"

#define RETURN_SUFFIX ":return"
/* Less than this over the median is the machine's noise. */
#define OUTLIER_EXCESS_LEAST MILLISECOND

enum {
    SLOWEST_KEPT = 5,
    DURATIONS_MAX = 1 << 20,
    NAMES_LISTED = 12,
};

struct series {
    const char *name;
    bool is_call, is_wanted;
    enum call_kind kind;
    uint64_t count, seen;
    uint64_t stride; /* `durations` has every so many-th */
    ARRAY(uint64_t) durations;
    struct span_instance slowest[SLOWEST_KEPT]; /* the longest first */
};

struct source {
    struct series *series; /* NULL for an event that neither begins nor ends one */
    bool is_entry, is_loss, is_wait;
    int duration;
    struct futex_fields futex;
};

struct open_call {
    const struct series *series;
    uint64_t since;
    bool is_idle;
};

struct span_finder {
    struct span_query query;
    struct map sources, series, calls;
    struct stack_store names;
    bool is_whole_system, has_losses;
    struct span_instance first_process, longest_stall;
    ARRAY(struct span_instance) results;
};

static bool is_called(const char *name, bool is_call, const char *pattern)
{
    if (!pattern || fnmatch(pattern, name, 0) == 0)
        return true;
    if (is_call) {
        const char *prefixes[] = {SYSCALL_ENTRY_PREFIX, SYSCALL_EXIT_PREFIX};
        for (size_t i = 0; i < COUNT_OF(prefixes); i++)
            if (starts_with(pattern, prefixes[i]))
                return fnmatch(pattern + strlen(prefixes[i]), name, 0) == 0;
        return false;
    }
    /* Without its provider, and without a function's namespaces. */
    for (const char *colon = name; (colon = strchr(colon, ':'));)
        if (fnmatch(pattern, ++colon, 0) == 0)
            return true;
    size_t length = strlen(name);
    return !strncmp(pattern, name, length) && !strcmp(pattern + length, RETURN_SUFFIX);
}

static struct series *find_series(struct span_finder *finder, const char *text, size_t length,
                                  bool is_call)
{
    const char *name = stack_store_keep_text(&finder->names, text, length);
    struct series *series =
        name ? map_get_or_allocate(&finder->series, (uintptr_t)name + is_call, sizeof *series)
             : NULL;
    if (series && !series->name)
        *series = (struct series){name, is_call, is_called(name, is_call, finder->query.name),
                                  is_call ? call_kind_of(name) : CALL_OTHER, .stride = 1};
    return series;
}

static const struct source *study(struct span_finder *finder, const struct event_type *type)
{
    struct source *source = map_get_or_allocate(&finder->sources, (uintptr_t)type, sizeof *source);
    if (!source)
        return NULL;
    const char *name = type->name;
    size_t length = strlen(name), suffix = strlen(RETURN_SUFFIX);
    const char *annotation = type_attribute(type, "annotation");
    bool is_return = length > suffix && strcmp(name + length - suffix, RETURN_SUFFIX) == 0;
    bool is_exit = starts_with(name, SYSCALL_EXIT_PREFIX);
    source->is_entry = starts_with(name, SYSCALL_ENTRY_PREFIX);
    source->is_loss = strcmp(name, EVENT_LOST) == 0;
    source->is_wait = finder->is_whole_system && strcmp(name, "wait") == 0;
    source->duration = integer_field(type, "dur");
    source->futex = futex_fields_of(type);
    if (source->is_entry || is_exit) {
        size_t prefix = strlen(is_exit ? SYSCALL_EXIT_PREFIX : SYSCALL_ENTRY_PREFIX);
        source->series = find_series(finder, name + prefix, length - prefix, true);
    } else if (source->duration >= 0 && (is_return || (annotation && !strcmp(annotation, "end")))) {
        source->series = find_series(finder, name, length - (is_return ? suffix : 0), false);
    } else {
        return source;
    }
    return source->series ? source : NULL;
}

static bool note_duration(struct series *series, uint64_t duration)
{
    if (series->count++ & (series->stride - 1))
        return true;
    if (series->durations.count == DURATIONS_MAX) {
        for (size_t i = 0; i < DURATIONS_MAX / 2; i++)
            series->durations.items[i] = series->durations.items[2 * i];
        series->durations.count /= 2;
        series->stride *= 2;
    }
    return ARRAY_PUSH(&series->durations, duration);
}

static bool add_instance(struct span_finder *finder, struct series *series,
                         const struct event *event, uint64_t duration, bool may_be_chosen)
{
    const struct span_query *query = &finder->query;
    series->seen++;
    if (!series->is_wanted || duration > event->ts)
        return true;
    uint64_t start = event->ts - duration;
    size_t place = SLOWEST_KEPT;
    while (place && (!series->slowest[place - 1].name || series->slowest[place - 1].dur < duration))
        place--;
    if (place < SLOWEST_KEPT && may_be_chosen && event->ts >= query->from && start <= query->to &&
        (!query->filter || filter_matches(query->filter, event))) {
        struct span_instance *kept = &series->slowest[place];
        memmove(kept + 1, kept, (SLOWEST_KEPT - 1 - place) * sizeof *kept);
        *kept = (struct span_instance){series->name, start, duration, *event->task,
                                       .is_call = series->is_call};
    }
    return note_duration(series, duration);
}

static bool follow_call(struct span_finder *finder, const struct source *source,
                        const struct event *event)
{
    struct series *series = source->series;
    struct open_call *call =
        map_get_or_allocate(&finder->calls, (uint32_t)event->task->tid, sizeof *call);
    if (!call)
        return false;
    struct open_call open = *call;
    *call = (struct open_call){0};
    if (source->is_entry) {
        bool is_idle = series->kind == CALL_FUTEX ? !futex_wait_of(event, source->futex).is_lock
                                                  : series->kind && series->kind != CALL_SYNC;
        *call = (struct open_call){series, event->ts, is_idle};
        return true;
    }
    return open.series != series || add_instance(finder, series, event, event->ts - open.since,
                                                 finder->query.name || !open.is_idle);
}

static bool loss_mentions(const struct event *lost, const char *words)
{
    const struct value *reason = value_at(lost, string_field(lost->type, "reason"));
    return reason && memmem(reason->data, reason->length, words, strlen(words));
}

static struct error *forget_calls(void *context)
{
    struct span_finder *finder = context;
    MAP_FOR_EACH (entry, &finder->calls)
        *(struct open_call *)entry->value = (struct open_call){0};
    return NULL;
}

static void note_wait(struct span_finder *finder, const struct event *event)
{
    uint64_t duration = MIN(event_integer(event, "duration", 0), event->ts);
    uint64_t state = event_integer(event, "state", STATE_SLEEPING);
    if (duration > finder->longest_stall.dur && !event_integer(event, "open", false) &&
        (state == STATE_RUNNABLE || state == STATE_UNINTERRUPTIBLE))
        finder->longest_stall =
            (struct span_instance){NULL, event->ts - duration, duration, *event->task};
}

static struct error *on_event(void *context, const struct event *event)
{
    struct span_finder *finder = context;
    const struct source *source = map_get(&finder->sources, (uintptr_t)event->type);
    if (UNLIKELY(!source) && !(source = study(finder, event->type)))
        return error_no_memory();
    if (UNLIKELY(source->is_loss)) {
        finder->has_losses |= loss_breaks_timeline(event) || loss_mentions(event, "application");
        return loss_breaks_timeline(event) ? forget_calls(finder) : NULL;
    }
    struct span_instance *whole = &finder->first_process;
    const struct task *task = event->task;
    if (!task)
        return NULL;
    if (UNLIKELY(!whole->task.tid) &&
        (source->series || !strncmp(event->type->name, "sched_process_", strlen("sched_process_"))))
        *whole = (struct span_instance){.ts = event->ts, .task = *task};
    if (task->tid == whole->task.tid) {
        whole->dur = event->ts - whole->ts;
        whole->task = *task;
    }
    if (UNLIKELY(source->is_wait))
        note_wait(finder, event);
    if (!source->series)
        return NULL;
    const struct value *duration = value_at(event, source->duration);
    bool has_room = source->series->is_call ? follow_call(finder, source, event)
                                            : !duration || add_instance(finder, source->series,
                                                                        event, duration->u, true);
    return has_room ? NULL : error_no_memory();
}

/* Hoare's selection; it reorders them. */
static uint64_t median_of(uint64_t *items, size_t count)
{
    ptrdiff_t middle = (ptrdiff_t)(count - 1) / 2;
    for (ptrdiff_t low = 0, high = (ptrdiff_t)count - 1; low < high;) {
        uint64_t pivot = items[middle];
        ptrdiff_t left = low, right = high;
        while (left <= right) {
            while (items[left] < pivot)
                left++;
            while (items[right] > pivot)
                right--;
            if (left > right)
                break;
            uint64_t swapped = items[left];
            items[left++] = items[right];
            items[right--] = swapped;
        }
        low = right < middle ? left : low;
        high = middle < left ? right : high;
    }
    return items[middle];
}

static uint64_t excess(const struct span_instance *span)
{
    uint64_t over = span->dur - MIN(span->dur, span->median);
    return over >= span->median && over >= OUTLIER_EXCESS_LEAST ? over : 0;
}

static int compare_lengths(const void *left, const void *right)
{
    const struct span_instance *a = left, *b = right;
    if (a->dur != b->dur)
        return a->dur < b->dur ? 1 : -1;
    return a->ts != b->ts ? (a->ts < b->ts ? -1 : 1) : strcmp(a->name, b->name);
}

static int compare_outliers(const void *left, const void *right)
{
    const struct span_instance *a = left, *b = right;
    if (a->is_call != b->is_call)
        return a->is_call - b->is_call;
    if (excess(a) != excess(b))
        return excess(a) < excess(b) ? 1 : -1;
    return compare_lengths(a, b);
}

/* The results outlast the input. */
static bool keep_host(struct span_finder *finder, struct task *task)
{
    return !task->host || (task->host = stack_store_keep_host(&finder->names, task->host));
}

static struct error *rank(void *context)
{
    struct span_finder *finder = context;
    MAP_FOR_EACH (entry, &finder->series) {
        struct series *series = entry->value;
        size_t count = series->durations.count;
        uint64_t median = count ? median_of(series->durations.items, count) : 0;
        for (size_t i = 0; i < SLOWEST_KEPT && series->slowest[i].name; i++) {
            struct span_instance span = series->slowest[i];
            span.count = series->count;
            span.median = median;
            span.may_be_outdone = finder->has_losses;
            if ((finder->query.name || !span.is_call || excess(&span)) &&
                !(keep_host(finder, &span.task) && ARRAY_PUSH(&finder->results, span)))
                return error_no_memory();
        }
    }
    if (!keep_host(finder, &finder->first_process.task) ||
        !keep_host(finder, &finder->longest_stall.task))
        return error_no_memory();
    if (finder->results.count)
        qsort(finder->results.items, finder->results.count, sizeof(struct span_instance),
              finder->query.name ? compare_lengths : compare_outliers);
    return NULL;
}

struct error *span_finder_create(struct input *input, const struct span_query *query,
                                 struct span_finder **result)
{
    CLEANUP(span_finder_destroy_scoped) struct span_finder *finder = calloc(1, sizeof *finder);
    if (!finder)
        return error_no_memory();
    finder->query = *query;
    finder->is_whole_system = trace_is_of_whole_system(input_summary(input));
    TRY(input_add_hooks(
        input,
        &(struct hooks){.context = finder, .event = on_event, .gap = forget_calls, .end = rank}));
    *result = TAKE(finder);
    return NULL;
}

void span_finder_destroy(struct span_finder *finder)
{
    MAP_FOR_EACH (entry, &finder->series)
        free(((struct series *)entry->value)->durations.items);
    map_deinit_and_free(&finder->series);
    map_deinit_and_free(&finder->sources);
    map_deinit_and_free(&finder->calls);
    stack_store_deinit(&finder->names);
    free(finder->results.items);
    free(finder);
}

const struct span_instance *span_finder_results(const struct span_finder *finder, size_t *count)
{
    *count = finder->results.count;
    return finder->results.items;
}

bool span_finder_last_resort(const struct span_finder *finder, struct span_instance *whole)
{
    *whole = finder->longest_stall.dur ? finder->longest_stall : finder->first_process;
    return whole->dur != 0;
}

static int compare_series(const void *left, const void *right)
{
    const struct series *a = *(struct series *const *)left, *b = *(struct series *const *)right;
    if (a->is_call != b->is_call)
        return a->is_call - b->is_call;
    return a->seen != b->seen ? (a->seen < b->seen ? 1 : -1) : strcmp(a->name, b->name);
}

struct error *span_finder_explain_nothing(const struct span_finder *finder)
{
    AUTO_FREE const struct series **all = calloc(finder->series.count + 1, sizeof(struct series *));
    if (!all)
        return error_no_memory();
    size_t count = 0;
    MAP_FOR_EACH (entry, &finder->series) {
        const struct series *series = entry->value;
        if (series->is_wanted && finder->query.name)
            return error_failed(
                series->seen         ? "no instance of '%s' matches --where, --from and --to"
                : finder->has_losses ? "no instance of '%s' is whole: events were lost\nrecord "
                                       "with a larger --buffer"
                                     : "no instance of '%s' has both ends in the trace",
                series->name);
        if (series->seen)
            all[count++] = series;
    }
    if (!count)
        return error_failed("the trace has no spans, probed returns or whole system calls\n"
                            "ask about a thread instead, with --tid, --from and --to");
    qsort(all, count, sizeof(struct series *), compare_series);
    AUTO_BUFFER struct buffer names = {0};
    for (size_t i = 0; i < MIN(count, (size_t)NAMES_LISTED); i++)
        buffer_printf(&names, "%s%s", i ? ", " : "", all[i]->name);
    const char *more = count > NAMES_LISTED ? ", ..." : "";
    if (!finder->query.name)
        return error_failed("nothing stands out there\nname one with --span: %s%s",
                            buffer_text(&names), more);
    return error_failed("no span, probed function or system call is called '%s'\n"
                        "the trace has: %s%s",
                        finder->query.name, buffer_text(&names), more);
}

bool loss_breaks_timeline(const struct event *lost)
{
    /* These are not scheduler or system call events, or have no place in time. */
    static const char *const others[] = {"application", "the kernel did not report", "skipped by",
                                         "tracepoint "};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (loss_mentions(lost, others[i]))
            return false;
    return true;
}

bool trace_is_of_whole_system(const struct input_summary *summary)
{
    const char *target = attribute_find(summary->attributes, summary->attribute_count, "target");
    return (target && strcmp(target, "-a") == 0) || switch_coverage_of(summary) == SWITCHES_OF_ALL;
}
