/* Gathers the durations of everything that has a name, and the slowest instances of each. */
#include <fnmatch.h>
#include <xxhash.h>

#include "analysis/why/finder.h"
#include "analysis/why/idle.h"
#include "base/clock.h"
#include "base/escape.h"
#include "base/text.h"
#include "base/units.h"
#include "model/fields.h"
#include "replay/names.h"

#define RETURN_SUFFIX ":return"
#define OTHER_REQUESTS "(other requests)"

enum {
    DURATIONS_MAX = 1 << 20,
    SERIES_MAX = 20000,
    TAIL_SIZE_MAX = 6000000,
    NAMES_LISTED = 12,
};

struct finder_type {
    struct span_series *series; /* NULL for an event that is no part of one */
    struct futex_fields futex;
    bool takes_input;
};

static bool is_called(const char *name, enum instance_kind kind, const char *pattern)
{
    if (!pattern || !strcmp(pattern, name) || fnmatch(pattern, name, 0) == 0)
        return true;
    if (kind == SPAN_IS_SERVED || kind == SPAN_IS_MADE)
        return false;
    if (kind == SPAN_IS_CALL) {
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

/* Past a limit, requests with new names are counted together. */
static struct span_series *find_series(struct span_finder *finder, struct value name,
                                       const char *program, enum instance_kind kind)
{
    uint64_t family = (uintptr_t)program + kind;
    uint64_t key = XXH3_64bits_withSeed(name.data, name.length, family);
    struct span_series *series = map_get(&finder->series, key);
    if (LIKELY(series))
        return series;
    if (program && finder->series.count >= SERIES_MAX && !finder->query.name)
        key = family;
    series = map_get_or_allocate(&finder->series, key, sizeof *series);
    if (!replay_require(&finder->replay, series) || series->name)
        return series;
    name = key == family ? value_text(OTHER_REQUESTS) : name;
    const char *kept = stack_table_keep_text(&finder->names, name.data, name.length);
    *series = (struct span_series){kept ?: "", program, kind};
    series->is_wanted = is_called(series->name, kind, finder->query.name);
    series->whole = program ? map_get_or_allocate(&finder->wholes, family, sizeof *series) : NULL;
    return replay_require(&finder->replay, kept && (series->whole || !program)) ? series : NULL;
}

static void study(void *context, struct replay_type *type)
{
    struct finder_type *studied = type->data;
    const struct event_meaning *meaning = &type->meaning;
    bool is_call = role_is_call(meaning->role);
    if (!is_call && meaning->role != ROLE_SPAN_END)
        return;
    type->skips_event_hook = is_call;
    /* A command's run begins with its exec. */
    type->is_left_out = is_call && ((struct span_finder *)context)->skips_calls &&
                        !starts_with(meaning->name.data, "execve");
    studied->futex = futex_fields_of(type->type);
    studied->takes_input = is_call && call_takes_input(meaning->name.data);
    studied->series =
        find_series(context, meaning->name, NULL, is_call ? SPAN_IS_CALL : SPAN_IS_PLAIN);
}

static inline bool note_duration(struct duration_sample *sample, uint64_t duration)
{
    if (sample->count++ & ((1ULL << sample->halvings) - 1))
        return true;
    if (sample->kept.count == DURATIONS_MAX) {
        for (size_t i = 0; i < DURATIONS_MAX / 2; i++)
            sample->kept.items[i] = sample->kept.items[2 * i];
        sample->kept.count /= 2;
        sample->halvings++;
    }
    return ARRAY_PUSH(&sample->kept, duration);
}

static void keep_for_tail(struct span_finder *finder, struct span_series *series,
                          struct brief_instance instance)
{
    if (finder->tail_size++ == TAIL_SIZE_MAX)
        replay_fail(&finder->replay,
                    error_failed("--tail takes at most %d instances\n"
                                 "choose some with --span, --where, --from or --to",
                                 TAIL_SIZE_MAX));
    replay_require(&finder->replay, ARRAY_PUSH(&series->all, instance));
}

static struct span_instance *keep_among_slowest(struct span_series *series, const struct task *task,
                                                uint64_t start, uint64_t duration)
{
    size_t place = series->slowest_count;
    while (place && series->slowest[place - 1].dur < duration)
        place--;
    struct span_instance *kept = &series->slowest[place];
    memmove(kept + 1, kept, (SLOWEST_KEPT - 1 - place) * sizeof *kept);
    series->slowest_count = MIN(series->slowest_count + 1, (size_t)SLOWEST_KEPT);
    *kept = (struct span_instance){series->name, start, duration, *task, .kind = series->kind};
    return kept;
}

/* Returns where it is kept, if it is among the slowest. */
static inline struct span_instance *add_instance(struct span_finder *finder,
                                                 struct span_series *series,
                                                 const struct task *task, uint64_t start,
                                                 uint64_t end, bool may_be_chosen)
{
    uint64_t duration = end - start;
    series->seen++;
    if (!series->is_wanted || !may_be_chosen || end < finder->query.from ||
        start > finder->query.to)
        return NULL;
    if (finder->query.tail_percent > 0 && (finder->query.name || series->kind != SPAN_IS_CALL))
        keep_for_tail(finder, series,
                      (struct brief_instance){start, duration, task->pid, task->tid});
    if (LIKELY(series->slowest_count == SLOWEST_KEPT &&
               series->slowest[SLOWEST_KEPT - 1].dur >= duration))
        return NULL;
    return keep_among_slowest(series, task, start, duration);
}

static inline void add_named(struct span_finder *finder, const struct replay_type *type,
                             const struct event *end, uint64_t start, bool may_be_chosen)
{
    struct span_series *series = ((const struct finder_type *)type->data)->series;
    if (!end->task || !series)
        return;
    add_instance(finder, series, end->task, start, end->ts, may_be_chosen);
    if (series->is_wanted)
        replay_require(&finder->replay, note_duration(&series->durations, end->ts - start));
}

static inline void follow_first_process(struct span_finder *finder, const struct replay_step *step)
{
    struct span_instance *whole = &finder->first_process;
    const struct event *event = step->event;
    enum event_role role = step->type->meaning.role;
    if (UNLIKELY(!whole->task.tid) && step->thread && step->thread->is_traced) {
        *whole = (struct span_instance){.ts = event->ts, .task = *event->task};
        finder->is_command = coverage_is_of_command(&finder->replay.coverage, role);
    }
    if (event->task && event->task->tid == whole->task.tid) {
        whole->dur = event->ts - whole->ts;
        whole->task = *event->task;
        if (UNLIKELY(role == ROLE_EXIT))
            finder->has_run_to_end = finder->is_command && !event_integer(event, "signal", 0);
    }
}

/* The memo says whether the call waits by design. */
static void begin_call(void *finder, const struct replay_step *entry, struct open_call *call)
{
    follow_first_process(finder, entry);
    const struct finder_type *type = entry->type->data;
    enum call_kind kind = entry->type->meaning.call_kind;
    call->memo.number = type->takes_input    ? call_awaits_others(entry->event, type->series->name)
                        : kind == CALL_FUTEX ? !futex_wait_of(entry->event, type->futex).is_lock
                                             : kind != CALL_OTHER && kind != CALL_SYNC;
}

static void add_call(void *context, const struct system_call *call)
{
    struct span_finder *finder = context;
    if (!call->exit)
        return;
    follow_first_process(finder, &finder->replay.step);
    if (call->extent == EXTENT_WHOLE)
        add_named(finder, call->type, call->exit, call->start,
                  call->is_chosen && (finder->query.name || !call->entry->memo.number));
}

static void add_span(void *finder, const struct replay_span *span)
{
    if (span->extent == EXTENT_WHOLE)
        add_named(finder, span->type, span->event, span->start, span->is_chosen);
}

/* A process keeps its name from its first request on; a server may change its title at each. */
static const char *program_of(struct span_finder *finder, const struct replay_thread *thread)
{
    struct replay_process *process = thread->process;
    if (process && process->data)
        return process->data;
    struct process_name name = thread_name_of(
        replay_find_thread(&finder->replay, thread->task.host, thread->task.pid) ?: thread);
    const char *program = stack_table_keep_text(&finder->names, name.program, strlen(name.program));
    if (process)
        process->data = (void *)program;
    return replay_require(&finder->replay, program) ? program : "";
}

static struct span_series *series_of_request(struct span_finder *finder,
                                             const struct replay_request *request)
{
    struct span_series *series =
        request->thread ? find_series(finder, request->name, program_of(finder, request->thread),
                                      request->role == REQUEST_MADE ? SPAN_IS_MADE : SPAN_IS_SERVED)
                        : NULL;
    if (series && !series->seen) {
        series->is_nameless = !request->has_name;
        series->is_idle = request_waits_by_design(request->protocol, series->name);
    }
    return series;
}

static void add_request_summary(void *context, const struct request_summary *summary)
{
    struct span_finder *finder = context;
    struct span_series *series = series_of_request(finder, &summary->kind);
    if (!series)
        return;
    finder->has_summaries |= summary->kind.role == REQUEST_SERVED;
    for (size_t i = 0; i < summary->bucket_count; i++)
        series->seen += summary_bucket(summary, i).count;
    if (series->is_wanted)
        replay_require(
            &finder->replay,
            distribution_add_summary(&series->counted, summary) &&
                (series->is_idle || distribution_add_summary(&series->whole->counted, summary)));
}

static void add_request(void *context, const struct replay_request *request)
{
    struct span_finder *finder = context;
    struct span_series *series = series_of_request(finder, request);
    if (!series)
        return;
    bool is_whole = request->extent == EXTENT_WHOLE;
    /* One that has no name may need no reply, and one whose reply has begun may be a stream. */
    bool may_be_idle =
        series->is_idle ||
        (!is_whole && (!request->has_name || event_integer(request->event, "reply_bytes", 0)));
    struct span_instance *kept =
        add_instance(finder, series, &request->thread->task, request->start, request->end,
                     request->is_chosen && (finder->query.name || !may_be_idle));
    if (kept) {
        kept->is_unanswered = !is_whole;
        kept->name =
            stack_table_keep_text(&finder->names, request->name.data, request->name.length);
        replay_require(&finder->replay, kept->name);
    }
    uint64_t duration = request->end - request->start;
    if (is_whole && series->is_wanted)
        replay_require(&finder->replay,
                       note_duration(&series->durations, duration) &&
                           (may_be_idle || note_duration(&series->whole->durations, duration)));
}

static void add_effort(struct span_finder *finder, const struct replay_thread *thread,
                       uint64_t amount)
{
    if (!thread || finder->replay.coverage.is_whole_system)
        return;
    struct thread_effort *effort =
        map_get_or_allocate(&finder->efforts, (uint32_t)thread->task.tid, sizeof *effort);
    if (!replay_require(&finder->replay, effort))
        return;
    uint64_t start = MAX(thread->birth, finder->first_process.ts);
    effort->life = (struct span_instance){NULL, start, finder->replay.now - start, thread->task};
    effort->amount += amount;
}

static void add_sample(void *finder, const struct replay_step *sample)
{
    add_effort(finder, sample->thread, event_integer(sample->event, "period", MILLISECOND));
}

static void add_throttling(void *finder, const struct throttling *throttling)
{
    add_effort(finder, throttling->thread, throttling->end - throttling->start);
}

static void add_wait(void *context, const struct long_wait *wait)
{
    struct span_finder *finder = context;
    struct span_instance span = {NULL, wait->start, wait->end - wait->start, *wait->event->task};
    if (wait->is_open && wait->owner_tid) {
        struct stuck_thread *stuck =
            map_get_or_allocate(&finder->stuck, (uint32_t)span.task.tid, sizeof *stuck);
        if (replay_require(&finder->replay, stuck))
            *stuck = (struct stuck_thread){span, wait->owner_tid};
    }
    if (wait->sleep != STATE_RUNNABLE && wait->sleep != STATE_UNINTERRUPTIBLE && !wait->owner_tid)
        return;
    add_effort(finder, wait->thread, span.dur);
    if (finder->replay.coverage.is_whole_system && span.dur > finder->longest_stall.dur &&
        !wait->is_open)
        finder->longest_stall = span;
}

static void add_gap(void *context, const struct replay_gap *gap)
{
    enum loss_scope scope = gap->loss.scope;
    ((struct span_finder *)context)->has_losses |=
        gap->event &&
        (scope == LOSS_OF_ANY || scope == LOSS_OF_THREAD || scope == LOSS_OF_APPLICATION ||
         scope == LOSS_OF_PROBES || scope == LOSS_OF_REQUESTS);
}

static struct error *add_event(void *finder, const struct replay_step *step)
{
    follow_first_process(finder, step);
    return NULL;
}

/* By its types: whether Weft started the program, or the trace has requests or spans. */
static struct error *expect_more_than_calls(struct input *input, bool *does)
{
    struct coverage coverage = coverage_of(input_summary(input));
    const struct event_type *const *types;
    size_t count = 0;
    if (coverage.sources)
        TRY(input_list_types(input, &types, &count));
    bool is_command = count && !coverage.is_whole_system;
    for (size_t i = 0; i < count; i++) {
        enum event_role role = meaning_of(types[i]).role;
        is_command &= role != ROLE_ATTACH;
        *does |= role == ROLE_REQUEST || role == ROLE_SPAN_END;
    }
    *does |= is_command;
    return NULL;
}

struct error *span_finder_create(struct input *input, const struct span_query *query,
                                 struct span_finder **result)
{
    CLEANUP(span_finder_destroy_scoped) struct span_finder *finder = calloc(1, sizeof *finder);
    if (!finder)
        return error_no_memory();
    finder->query = *query;
    if (query->may_skip_calls)
        TRY(expect_more_than_calls(input, &finder->skips_calls));
    finder->replay = (struct replay){{.type = study,
                                      .call_begin = begin_call,
                                      .call = add_call,
                                      .span = add_span,
                                      .request = add_request,
                                      .request_summary = add_request_summary,
                                      .sample = add_sample,
                                      .wait = add_wait,
                                      .throttling = add_throttling,
                                      .gap = add_gap,
                                      .event = add_event,
                                      .end = span_finder_rank},
                                     finder,
                                     .type_size = sizeof(struct finder_type),
                                     query->filter,
                                     .tells_of_unchosen = true};
    TRY(replay_attach(&finder->replay, input));
    *result = TAKE(finder);
    return NULL;
}

static void destroy_series(struct map *all)
{
    MAP_FOR_EACH (entry, all) {
        struct span_series *series = entry->value;
        free(series->durations.kept.items);
        free(series->counted.buckets.items);
        free(series->all.items);
    }
    map_deinit_and_free(all);
}

void span_finder_destroy(struct span_finder *finder)
{
    destroy_series(&finder->series);
    destroy_series(&finder->wholes);
    map_deinit_and_free(&finder->stuck);
    map_deinit_and_free(&finder->efforts);
    replay_deinit(&finder->replay);
    stack_table_deinit(&finder->names);
    free(finder->ranked.items);
    free(finder->results.items);
    free(finder->tail.items);
    free(finder);
}

static int compare_series(const void *left, const void *right)
{
    const struct span_series *a = *(struct span_series *const *)left,
                             *b = *(struct span_series *const *)right;
    if (a->kind != b->kind)
        return a->kind < b->kind ? -1 : 1;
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
        if (series->counted.count && !series->durations.count &&
            (finder->query.name || finder->query.tail_percent > 0))
            return error_failed("every '%s' was quicker than %s, so this light recording has only "
                                "counted them\nto keep quicker ones, record with a lower --slow",
                                series->name, format_duration(finder->replay.coverage.slow).text);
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
        return error_failed(
            "the trace has no requests, spans, probed returns or whole system calls\n"
            "ask about a thread instead, with --tid, --from and --to");
    qsort(all, count, sizeof(struct span_series *), compare_series);
    AUTO_BUFFER struct buffer names = {0};
    for (size_t i = 0; i < MIN(count, (size_t)NAMES_LISTED); i++) {
        size_t first = 0;
        while (all[first]->name != all[i]->name)
            first++;
        if (first < i)
            continue;
        buffer_append_text(&names, i ? ", " : "");
        escape_terminal_text(&names, all[i]->name);
    }
    const char *more = count > NAMES_LISTED ? ", ..." : "";
    if (!finder->query.name)
        return error_failed("nothing stands out there\nname one with --span: %s%s",
                            buffer_text(&names), more);
    return error_failed("no request, span, probed function or system call is called '%s'\n"
                        "the trace has: %s%s",
                        finder->query.name, buffer_text(&names), more);
}
