#include "analysis/why/spans.h"

#include <fnmatch.h>

#include "base/clock.h"
#include "base/text.h"
#include "replay/replay.h"

#define RETURN_SUFFIX ":return"
/* Less than this over the median is the machine's noise. */
#define OUTLIER_EXCESS_LEAST MILLISECOND

enum {
    SLOWEST_KEPT = 5,
    DURATIONS_MAX = 1 << 20,
    NAMES_LISTED = 12,
};

struct span_series {
    const char *name;
    bool is_call, is_wanted;
    enum call_kind kind;
    uint64_t count, seen;
    uint64_t stride; /* `durations` has every so many-th */
    ARRAY(uint64_t) durations;
    struct span_instance slowest[SLOWEST_KEPT]; /* the longest first */
};

struct finder_type {
    struct span_series *series; /* NULL for an event that is no part of one */
    struct futex_fields futex;
};

struct span_finder {
    struct span_query query;
    struct replay replay;
    struct map series;
    struct stack_table names;
    bool has_losses;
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

static struct span_series *find_series(struct span_finder *finder, const char *text, size_t length,
                                       bool is_call)
{
    const char *name = stack_table_keep_text(&finder->names, text, length);
    struct span_series *series =
        name ? map_get_or_allocate(&finder->series, (uintptr_t)name + is_call, sizeof *series)
             : NULL;
    if (series && !series->name)
        *series = (struct span_series){name, is_call, is_called(name, is_call, finder->query.name),
                                       is_call ? call_kind_of(name) : CALL_OTHER, .stride = 1};
    return series;
}

static void study(void *context, struct replay_type *type)
{
    struct span_finder *finder = context;
    struct finder_type *studied = type->data;
    const struct event_meaning *meaning = &type->meaning;
    if (!role_is_call(meaning->role) && meaning->role != ROLE_SPAN_END)
        return;
    studied->futex = futex_fields_of(type->type);
    studied->series =
        find_series(finder, meaning->name.data, meaning->name.length, role_is_call(meaning->role));
    replay_require(&finder->replay, studied->series);
}

static bool note_duration(struct span_series *series, uint64_t duration)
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

static void add_instance(struct span_finder *finder, const struct replay_type *type,
                         const struct event *end, uint64_t start, bool may_be_chosen)
{
    struct span_series *series = ((const struct finder_type *)type->data)->series;
    uint64_t duration = end->ts - start;
    if (!end->task)
        return;
    series->seen++;
    if (!series->is_wanted)
        return;
    size_t place = SLOWEST_KEPT;
    while (place && (!series->slowest[place - 1].name || series->slowest[place - 1].dur < duration))
        place--;
    if (place < SLOWEST_KEPT && may_be_chosen && end->ts >= finder->query.from &&
        start <= finder->query.to) {
        struct span_instance *kept = &series->slowest[place];
        memmove(kept + 1, kept, (SLOWEST_KEPT - 1 - place) * sizeof *kept);
        *kept = (struct span_instance){series->name, start, duration, *end->task,
                                       .is_call = series->is_call};
    }
    replay_require(&finder->replay, note_duration(series, duration));
}

/* The memo says whether the call waits by design. */
static void begin_call(void *context, const struct replay_step *entry, struct open_call *call)
{
    (void)context;
    const struct finder_type *type = entry->type->data;
    enum call_kind kind = entry->type->meaning.call_kind;
    call->memo.number = kind == CALL_FUTEX ? !futex_wait_of(entry->event, type->futex).is_lock
                                           : kind != CALL_OTHER && kind != CALL_SYNC;
}

static void add_call(void *context, const struct system_call *call)
{
    struct span_finder *finder = context;
    if (call->extent == EXTENT_WHOLE)
        add_instance(finder, call->type, call->exit, call->start,
                     call->is_chosen && (finder->query.name || !call->entry->memo.number));
}

static void add_span(void *finder, const struct replay_span *span)
{
    if (span->extent == EXTENT_WHOLE)
        add_instance(finder, span->type, span->event, span->start, span->is_chosen);
}

static void add_wait(void *context, const struct long_wait *wait)
{
    struct span_finder *finder = context;
    uint64_t duration = wait->end - wait->start;
    if (finder->replay.coverage.is_whole_system && duration > finder->longest_stall.dur &&
        !wait->is_open && (wait->sleep == STATE_RUNNABLE || wait->sleep == STATE_UNINTERRUPTIBLE))
        finder->longest_stall =
            (struct span_instance){NULL, wait->start, duration, *wait->event->task};
}

static void add_gap(void *context, const struct replay_gap *gap)
{
    enum loss_scope scope = gap->loss.scope;
    ((struct span_finder *)context)->has_losses |=
        gap->event && (scope == LOSS_OF_ANY || scope == LOSS_OF_THREAD ||
                       scope == LOSS_OF_APPLICATION || scope == LOSS_OF_PROBES);
}

static struct error *add_event(void *context, const struct replay_step *step)
{
    struct span_instance *whole = &((struct span_finder *)context)->first_process;
    const struct event *event = step->event;
    if (UNLIKELY(!whole->task.tid) && step->thread && step->thread->is_traced)
        *whole = (struct span_instance){.ts = event->ts, .task = *event->task};
    if (event->task && event->task->tid == whole->task.tid) {
        whole->dur = event->ts - whole->ts;
        whole->task = *event->task;
    }
    return NULL;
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
    return !task->host || (task->host = stack_table_keep_host(&finder->names, task->host));
}

static struct error *rank(void *context)
{
    struct span_finder *finder = context;
    MAP_FOR_EACH (entry, &finder->series) {
        struct span_series *series = entry->value;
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
    finder->replay = (struct replay){{.type = study,
                                      .call_begin = begin_call,
                                      .call = add_call,
                                      .span = add_span,
                                      .wait = add_wait,
                                      .gap = add_gap,
                                      .event = add_event,
                                      .end = rank},
                                     finder,
                                     .type_size = sizeof(struct finder_type),
                                     query->filter,
                                     .tells_of_unchosen = true};
    TRY(replay_attach(&finder->replay, input));
    *result = TAKE(finder);
    return NULL;
}

void span_finder_destroy(struct span_finder *finder)
{
    MAP_FOR_EACH (entry, &finder->series)
        free(((struct span_series *)entry->value)->durations.items);
    map_deinit_and_free(&finder->series);
    replay_deinit(&finder->replay);
    stack_table_deinit(&finder->names);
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
    const struct span_series *a = *(struct span_series *const *)left,
                             *b = *(struct span_series *const *)right;
    if (a->is_call != b->is_call)
        return a->is_call - b->is_call;
    return a->seen != b->seen ? (a->seen < b->seen ? 1 : -1) : strcmp(a->name, b->name);
}

struct error *span_finder_explain_nothing(const struct span_finder *finder)
{
    AUTO_FREE const struct span_series **all =
        calloc(finder->series.count + 1, sizeof(struct span_series *));
    if (!all)
        return error_no_memory();
    size_t count = 0;
    MAP_FOR_EACH (entry, &finder->series) {
        const struct span_series *series = entry->value;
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
    qsort(all, count, sizeof(struct span_series *), compare_series);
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
