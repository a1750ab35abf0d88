/* Gives each fact of a replay to the table that sums its kind. */
#include "analysis/report/report.h"

#include <xxhash.h>

#include "model/call_errors.h"
#include "model/fields.h"

struct report_type {
    struct report_tally *tally;
    struct futex_fields futex;
    enum map_part map_part;
};

/* `variant` keeps apart things of one name that cannot be summed. */
static struct report_tally *find_tally(struct report *report, enum report_table which,
                                       struct value name, uint64_t variant)
{
    struct tally_table *table = &report->tables[which];
    uint64_t key = XXH3_64bits_withSeed(name.data, name.length, variant);
    struct report_tally *tally = map_get(&table->by_name, key);
    if (tally)
        return tally;
    tally = arena_allocate(&report->arena, sizeof *tally);
    bool is_added = tally && (tally->name = arena_copy(&report->arena, name.data, name.length)) &&
                    ARRAY_PUSH(&table->rows, tally) && map_put(&table->by_name, key, tally);
    return replay_require(&report->replay, is_added) ? tally : NULL;
}

static void add_time(struct report_tally *tally, uint64_t duration)
{
    tally->timed++;
    tally->time += duration;
    tally->longest = MAX(tally->longest, duration);
}

static bool add_error(struct report_tally *tally, int code)
{
    tally->errors++;
    size_t i = 0;
    while (i < tally->codes.count && tally->codes.items[i].code != code)
        i++;
    if (i == tally->codes.count && !ARRAY_PUSH(&tally->codes, (struct error_tally){code}))
        return false;
    struct error_tally *codes = tally->codes.items;
    struct error_tally raised = {code, codes[i].count + 1};
    for (; i && codes[i - 1].count < raised.count; i--)
        codes[i] = codes[i - 1];
    codes[i] = raised;
    return true;
}

static void study(void *report, struct replay_type *type)
{
    enum event_role role = type->meaning.role;
    bool is_application = role_is_of_application(role);
    struct report_type *studied = type->data;
    studied->map_part = map_part_of(type->type);
    studied->futex = futex_fields_of(type->type);
    type->skips_event_hook = !is_application && !studied->map_part && type->meaning.operation < 0;
    type->skips_call_begin = type->meaning.call_kind != CALL_FUTEX;
    if (role_is_call(role) || role == ROLE_SPAN_END || is_application)
        studied->tally = find_tally(report,
                                    role_is_call(role) ? TABLE_SYSCALLS
                                    : is_application   ? TABLE_APP_EVENTS
                                                       : TABLE_SPANS,
                                    type->meaning.name, 0);
}

static struct report_tally *tally_of(const struct replay_type *type)
{
    return ((const struct report_type *)type->data)->tally;
}

/* The memo of a futex call says whether it waits for a mutex. */
static void begin_call(void *context, const struct replay_step *entry, struct open_call *call)
{
    (void)context;
    const struct report_type *type = entry->type->data;
    call->memo.number = futex_wait_of(entry->event, type->futex).is_lock;
}

static void add_call(void *context, const struct system_call *call)
{
    struct report *report = context;
    struct report_tally *tally = tally_of(call->type);
    tally->count += call->extent != EXTENT_NO_START;
    if (call->extent == EXTENT_WHOLE)
        add_time(tally, call->end - call->start);
    if (call_has_failed(call))
        replay_require(&report->replay, add_error(tally, call->error));
}

static void add_span(void *context, const struct replay_span *span)
{
    struct report *report = context;
    tally_of(span->type)->count++;
    if (span->extent != EXTENT_WHOLE)
        return;
    add_time(tally_of(span->type), span->end - span->start);
    replay_require(&report->replay,
                   waits_add_work(&report->waits, span->thread, span->start, span->end, false));
}

static void add_request(void *context, const struct replay_request *request)
{
    struct report *report = context;
    replay_require(&report->replay,
                   request_totals_add(&report->requests, request) &&
                       waits_add_work(&report->waits, request->thread, request->start, request->end,
                                      request->role == REQUEST_SERVED));
}

static void add_request_summary(void *context, const struct request_summary *summary)
{
    struct report *report = context;
    const struct replay_request *kind = &summary->kind;
    replay_require(&report->replay, request_totals_add_summary(&report->requests, summary) &&
                                        waits_add_work(&report->waits, kind->thread, kind->end,
                                                       kind->end, kind->role == REQUEST_SERVED));
}

static void add_sample(void *context, const struct replay_step *sample)
{
    struct report *report = context;
    replay_require(&report->replay, profile_add(&report->profile, SIDE_MAIN, sample->event, 1));
}

static void add_wait(void *context, const struct long_wait *wait)
{
    struct report *report = context;
    const struct open_call *call = &wait->thread->call;
    bool is_lock = call->type && call->type->meaning.call_kind == CALL_FUTEX && call->memo.number;
    replay_require(&report->replay, waits_add(&report->waits, wait, is_lock));
}

static void add_gap(void *report, const struct replay_gap *gap)
{
    struct report_tally *tally =
        gap->event ? find_tally(report, TABLE_LOSSES, gap->loss.reason, 0) : NULL;
    if (tally) {
        tally->count += gap->loss.count;
        tally->uncounted += !gap->loss.is_counted;
    }
}

static void add_reading(void *report, const struct counter_reading *reading)
{
    const struct event_meaning *meaning = &reading->type->meaning;
    const char *unit = meaning->unit ?: "";
    struct report_tally *tally =
        find_tally(report, TABLE_COUNTERS, reading->name,
                   XXH3_64bits_withSeed(unit, strlen(unit), meaning->is_delta));
    if (!tally)
        return;
    tally->unit = meaning->unit;
    tally->is_delta = meaning->is_delta;
    tally->least = tally->count ? MIN(tally->least, reading->amount) : reading->amount;
    tally->most = tally->count ? MAX(tally->most, reading->amount) : reading->amount;
    tally->sum += reading->amount;
    tally->count++;
}

static void add_thread(void *context, struct replay_thread *thread)
{
    struct report *report = context;
    waits_end_thread(&report->waits, thread);
    if (!thread->is_traced)
        return;
    struct report_thread added = {thread->task, thread->totals,
                                  arena_copy_text(&report->arena, thread_name_of(thread).text)};
    replay_require(&report->replay, added.name && ARRAY_PUSH(&report->threads, added) &&
                                        command_table_add_thread(thread));
}

static void add_process(void *context, struct replay_process *process)
{
    struct report *report = context;
    replay_require(&report->replay,
                   command_table_add_process(&report->commands, process, report->summary->start,
                                             report->replay.now));
}

static void add_operation(struct report *report, const struct event *event,
                          const struct event_meaning *meaning)
{
    const struct value *operation = value_at(event, meaning->operation);
    const struct value *duration = value_at(event, meaning->duration);
    const struct value *result = value_at(event, meaning->value);
    const char *name =
        operation ? field_label(&event->type->fields[meaning->operation], operation->i) : NULL;
    struct report_tally *tally =
        find_tally(report, TABLE_IO_URING, value_text(name ?: "unknown"), 0);
    if (!tally)
        return;
    tally->count++;
    if (duration)
        add_time(tally, duration->u);
    if (result && call_failed(result->i))
        replay_require(&report->replay, add_error(tally, (int)-result->i));
}

static struct error *add_event(void *context, const struct replay_step *step)
{
    struct report *report = context;
    enum event_role role = step->type->meaning.role;
    if (UNLIKELY(role_is_of_application(role)))
        tally_of(step->type)->count += step->is_chosen;
    enum map_part part = ((const struct report_type *)step->type->data)->map_part;
    if (UNLIKELY(part) && !kept_maps_add(&report->maps, part, step->event, step->is_chosen))
        return error_no_memory();
    if (UNLIKELY(step->type->meaning.operation >= 0) && step->is_chosen)
        add_operation(report, step->event, &step->type->meaning);
    return NULL;
}

static int compare_threads(const void *left_pointer, const void *right_pointer)
{
    const struct report_thread *left = left_pointer, *right = right_pointer;
    uint64_t left_time = left->totals.times[THREAD_RUNNING];
    uint64_t right_time = right->totals.times[THREAD_RUNNING];
    if (left_time != right_time)
        return left_time > right_time ? -1 : 1;
    if (left->totals.samples != right->totals.samples)
        return left->totals.samples > right->totals.samples ? -1 : 1;
    return (left->task.tid > right->task.tid) - (left->task.tid < right->task.tid);
}

static int compare_tallies(const void *left_pointer, const void *right_pointer, void *table)
{
    const struct report_tally *left = *(struct report_tally *const *)left_pointer;
    const struct report_tally *right = *(struct report_tally *const *)right_pointer;
    if (left->time != right->time)
        return left->time > right->time ? -1 : 1;
    if (*(enum report_table *)table != TABLE_COUNTERS && left->count != right->count)
        return left->count > right->count ? -1 : 1;
    return strcmp(left->name, right->name);
}

static void finish_table(struct tally_table *table, enum report_table which)
{
    size_t kept = 0;
    for (size_t i = 0; i < table->rows.count; i++) {
        struct report_tally *tally = table->rows.items[i];
        tally->count = MAX(tally->count, tally->errors); /* entries may have been missed */
        if (tally->count || tally->uncounted)
            table->rows.items[kept++] = tally;
    }
    table->rows.count = kept;
    if (kept)
        qsort_r(table->rows.items, kept, sizeof(void *), compare_tallies, &which);
}

static struct error *finish(void *context)
{
    struct report *report = context;
    if (report->threads.count)
        qsort(report->threads.items, report->threads.count, sizeof *report->threads.items,
              compare_threads);
    for (int table = 0; table < TABLE_COUNT; table++)
        finish_table(&report->tables[table], table);
    request_totals_sort(&report->requests);
    kept_maps_sort(&report->maps);
    if (command_table_finish(&report->commands) && profile_finish(&report->profile))
        report->functions = profile_functions(&report->profile, &report->function_count);
    return report->functions && !report->waits.stacks.is_full ? NULL : error_no_memory();
}

struct error *report_attach(struct report *report, struct input *input, struct filter *filter)
{
    report->summary = input_summary(input);
    report->profile.keeps_modules = true;
    report->replay = (struct replay){{.type = study,
                                      .thread_end = add_thread,
                                      .process_end = add_process,
                                      .call_begin = begin_call,
                                      .call = add_call,
                                      .span = add_span,
                                      .request = add_request,
                                      .request_summary = add_request_summary,
                                      .sample = add_sample,
                                      .wait = add_wait,
                                      .reading = add_reading,
                                      .gap = add_gap,
                                      .event = add_event,
                                      .end = finish},
                                     report,
                                     REPLAY_STATES,
                                     sizeof(struct report_type),
                                     filter};
    return replay_attach(&report->replay, input);
}

void report_deinit(struct report *report)
{
    replay_deinit(&report->replay);
    for (struct tally_table *table = report->tables; table < report->tables + TABLE_COUNT;
         table++) {
        for (size_t i = 0; i < table->rows.count; i++)
            free(table->rows.items[i]->codes.items);
        free(table->rows.items);
        map_deinit(&table->by_name);
    }
    free(report->threads.items);
    profile_deinit(&report->profile);
    free(report->functions);
    waits_deinit(&report->waits);
    request_totals_deinit(&report->requests);
    kept_maps_deinit(&report->maps);
    command_table_deinit(&report->commands);
    arena_deinit(&report->arena);
}
