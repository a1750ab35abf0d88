#include "analysis/report/report.h"

#include <math.h>
#include <xxhash.h>

#include "input/native/native.h"
#include "model/call_errors.h"
#include "model/fields.h"

struct report_type;
typedef bool handler(struct report *report, const struct report_type *type,
                     const struct event *event); /* false without memory */

struct report_type {
    handler *handle; /* or NULL */
    struct call_type call;
    struct thread_event_type thread;
    struct tally *tally;
    int name, value; /* indexes of fields, or -1 */
    bool is_counted;
};

/* `variant` keeps apart things of one name that cannot be summed. */
static struct tally *find_tally(struct report *report, enum report_table which, const char *name,
                                size_t length, uint64_t variant)
{
    struct tally_table *table = &report->tables[which];
    name = length ? name : "";
    uint64_t key = XXH64(name, length, variant);
    struct tally *tally = map_get(&table->by_name, key);
    if (tally)
        return tally;
    tally = arena_allocate(&report->arena, sizeof *tally);
    if (!tally || !(tally->name = arena_copy(&report->arena, name, length)))
        return NULL;
    return ARRAY_PUSH(&table->rows, tally) && map_put(&table->by_name, key, tally) ? tally : NULL;
}

static const char *attribute_text(const struct event_type *type, const char *key)
{
    const char *value = type_attribute(type, key);
    return value ? value : "";
}

static void add_time(struct tally *tally, uint64_t duration)
{
    tally->timed++;
    tally->time += duration;
    tally->longest = MAX(tally->longest, duration);
}

static bool add_error(struct tally *tally, int code)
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

static bool add_entry(struct report *report, const struct report_type *type,
                      const struct event *event)
{
    type->tally->count++;
    return !event->task || (thread_times_saw_running(&report->threads, event) &&
                            calls_enter(&report->calls, &type->call, event));
}

static bool add_exit(struct report *report, const struct report_type *type,
                     const struct event *event)
{
    const struct call *call = event->task ? calls_exit(&report->calls, &type->call, event) : NULL;
    if (call)
        add_time(type->tally, event->ts - call->ts);
    const struct value *result = value_at(event, type->call.field);
    return !result || !call_failed(result->i) || add_error(type->tally, (int)-result->i);
}

static bool add_scheduling(struct report *report, const struct report_type *type,
                           const struct event *event)
{
    report->has_times |= type->thread.change == CHANGE_SWITCH;
    thread_times_add(&report->threads, &type->thread, event);
    return !report->threads.failed &&
           (type->call.role == CALL_UNRELATED || calls_observe(&report->calls, &type->call, event));
}

static bool add_sample(struct report *report, const struct report_type *type,
                       const struct event *event)
{
    (void)type;
    if (event->task) {
        struct thread *thread = thread_times_saw_running(&report->threads, event);
        if (!thread)
            return false;
        thread->samples++;
    }
    return profile_add(&report->profile, SIDE_MAIN, event, 1);
}

static bool add_wait(struct report *report, const struct report_type *type,
                     const struct event *event)
{
    (void)type;
    return !event->task || waits_add(&report->waits, event);
}

static bool add_loss(struct report *report, const struct report_type *type,
                     const struct event *event)
{
    const struct value *reason = value_at(event, type->name);
    struct tally *tally = find_tally(report, TABLE_LOSSES, reason ? reason->data : "",
                                     reason ? reason->length : 0, 0);
    if (!tally)
        return false;
    tally->count += event_integer(event, "count", 0);
    losses_add(&report->lost, loss_of(event));
    /* A loss that names its thread is of that thread's own ring, which has no scheduler events. */
    if (!event->task)
        thread_times_lose(&report->threads, event->ts,
                          event->ts + event_integer(event, "duration", 0));
    return calls_observe(&report->calls, &type->call, event);
}

static bool add_application_event(struct report *report, const struct report_type *type,
                                  const struct event *event)
{
    (void)report;
    const struct value *duration = value_at(event, type->value);
    type->tally->count++;
    if (duration)
        add_time(type->tally, duration->u);
    return true;
}

static struct tally *find_counter(struct report *report, const struct event_type *type,
                                  const char *name, size_t length)
{
    const char *unit = attribute_text(type, "unit");
    bool is_delta = strcmp(attribute_text(type, "kind"), "delta") == 0;
    struct tally *tally =
        find_tally(report, TABLE_COUNTERS, name, length, XXH64(unit, strlen(unit), is_delta));
    if (tally) {
        tally->unit = *unit ? unit : NULL;
        tally->is_delta = is_delta;
    }
    return tally;
}

static bool add_reading(struct report *report, const struct report_type *type,
                        const struct event *event)
{
    const struct value *name = value_at(event, type->name);
    const struct value *value = value_at(event, type->value);
    if (!value || (!name && !type->tally))
        return true;
    uint8_t kind = event->type->fields[type->value].kind;
    double number = kind == KIND_FLOAT      ? value->f
                    : kind == KIND_UNSIGNED ? (double)value->u
                                            : (double)value->i;
    struct tally *tally =
        type->tally ? type->tally : find_counter(report, event->type, name->data, name->length);
    if (tally && isfinite(number)) {
        tally->least = tally->count ? MIN(tally->least, number) : number;
        tally->most = tally->count ? MAX(tally->most, number) : number;
        tally->sum += number;
        tally->count++;
    }
    return tally != NULL;
}

static int number_field(const struct event_type *type, const char *name)
{
    int index = event_type_field(type, name);
    return index >= 0 && type->fields[index].kind == KIND_FLOAT ? index : integer_field(type, name);
}

static bool describe_annotation(struct report *report, struct report_type *described,
                                const struct event_type *type, const char *annotation)
{
    bool is_span = strcmp(annotation, "end") == 0;
    if (strcmp(annotation, "counter") == 0) {
        described->handle = add_reading;
        described->value = number_field(type, "value");
        described->tally = find_counter(report, type, type->name, strlen(type->name));
    } else {
        described->handle = add_application_event;
        described->value = is_span ? integer_field(type, "dur") : -1;
        described->tally = find_tally(report, is_span ? TABLE_SPANS : TABLE_APP_EVENTS, type->name,
                                      strlen(type->name), 0);
    }
    return described->tally != NULL;
}

static bool describe(struct report *report, struct report_type *described,
                     const struct event_type *type)
{
    *described = (struct report_type){NULL,
                                      call_type_describe(type),
                                      thread_event_type_describe(type),
                                      NULL,
                                      -1,
                                      -1,
                                      !type_attribute(type, ATTRIBUTE_DERIVED)};
    const struct call_type *call = &described->call;
    const char *annotation = attribute_text(type, "annotation");
    if (call->role == CALL_ENTRY || call->role == CALL_EXIT) {
        described->handle = call->role == CALL_ENTRY ? add_entry : add_exit;
        described->tally = find_tally(report, TABLE_SYSCALLS, call->name, strlen(call->name), 0);
        return described->tally != NULL;
    }
    if (strcmp(attribute_text(type, "domain"), "ust") == 0 && !strstr(type->name, "_statedump:"))
        annotation = "event"; /* an LTTng-UST tracepoint */
    if (*annotation && strcmp(annotation, "begin") != 0)
        return describe_annotation(report, described, type, annotation);
    if (described->thread.change != CHANGE_NONE) {
        described->handle = add_scheduling;
    } else if (call->role == CALL_LOSS) {
        described->handle = add_loss;
        described->name = string_field(type, "reason");
    } else if (strcmp(type->name, "counter") == 0) {
        described->handle = add_reading;
        described->name = string_field(type, "name");
        described->value = number_field(type, "value");
    } else if (strcmp(type->name, EVENT_SAMPLE) == 0) {
        described->handle = add_sample;
    } else if (strcmp(type->name, EVENT_WAIT) == 0) {
        described->handle = add_wait;
    }
    return true;
}

static struct error *add_event(void *context, const struct event *event)
{
    struct report *report = context;
    struct report_type *type = map_get(&report->types, (uintptr_t)event->type);
    if (UNLIKELY(!type)) {
        type = map_get_or_allocate(&report->types, (uintptr_t)event->type, sizeof *type);
        if (!type || !describe(report, type, event->type))
            return error_no_memory();
    }
    report->events += type->is_counted;
    report->latest = event->ts;
    return !type->handle || type->handle(report, type, event) ? NULL : error_no_memory();
}

static struct error *add_gap(void *context)
{
    struct report *report = context;
    calls_forget(&report->calls);
    thread_times_lose(&report->threads, report->latest, report->latest);
    return NULL;
}

static int compare_tallies(const void *left_pointer, const void *right_pointer, void *table)
{
    const struct tally *left = *(struct tally *const *)left_pointer;
    const struct tally *right = *(struct tally *const *)right_pointer;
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
        struct tally *tally = table->rows.items[i];
        tally->count = MAX(tally->count, tally->errors); /* entries may have been missed */
        if (tally->count)
            table->rows.items[kept++] = tally;
    }
    table->rows.count = kept;
    if (kept)
        qsort_r(table->rows.items, kept, sizeof(void *), compare_tallies, &which);
}

static struct error *finish(void *context)
{
    struct report *report = context;
    const struct input_summary *summary = report->summary;
    if (attribute_find(summary->attributes, summary->attribute_count, "sources"))
        report->has_times = report_may_have_source(report, "sched");
    thread_times_finish(&report->threads, summary->end, report->has_times);
    for (int table = 0; table < TABLE_COUNT; table++)
        finish_table(&report->tables[table], table);
    profile_finish(&report->profile);
    report->functions = profile_functions(&report->profile, &report->function_count);
    return report->functions && !report->threads.failed ? NULL : error_no_memory();
}

struct error *report_attach(struct report *report, struct input *input)
{
    report->summary = input_summary(input);
    report->profile.keeps_modules = true;
    return input_add_hooks(
        input,
        &(struct hooks){.context = report, .event = add_event, .gap = add_gap, .end = finish});
}

bool report_may_have_source(const struct report *report, const char *name)
{
    const struct input_summary *summary = report->summary;
    const char *list = attribute_find(summary->attributes, summary->attribute_count, "sources");
    while (list && *list) {
        size_t length = strcspn(list, ", ");
        if (length == strlen(name) && strncmp(list, name, length) == 0)
            return true;
        list += length + (list[length] != 0);
    }
    return !list;
}

void report_deinit(struct report *report)
{
    for (struct tally_table *table = report->tables; table < report->tables + TABLE_COUNT;
         table++) {
        for (size_t i = 0; i < table->rows.count; i++)
            free(table->rows.items[i]->codes.items);
        free(table->rows.items);
        map_deinit(&table->by_name);
    }
    thread_times_deinit(&report->threads);
    profile_deinit(&report->profile);
    free(report->functions);
    waits_deinit(&report->waits);
    calls_deinit(&report->calls);
    map_deinit_and_free(&report->types);
    arena_deinit(&report->arena);
}
