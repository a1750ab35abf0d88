/*
 * Two runs differ most in how long their threads had nothing to do, and in how long they stood in
 * line for a CPU. Neither says what changed in the program, so neither is summed here. A call that
 * waits for work is only counted, and a wait for work has a row only if a request or a span was
 * open across it. That shows when the request ends, so each thread keeps its latest few.
 */
#include "analysis/diff/usage.h"

#include <ctype.h>
#include <xxhash.h>

#include "analysis/why/frames.h"
#include "analysis/why/idle.h"
#include "base/clock.h"
#include "base/put.h"
#include "model/fields.h"

enum {
    NAMES_MAX = 1 << 16, /* of a kind; later names share one row */
    CACHED_STACKS_MAX = 1 << 16,
    UNCLAIMED_MAX = 8,
    NUMBER_DIGITS = 3, /* so many in a path are taken for an id that differs in each run */
};

const char *const usage_kind_names[USAGE_KIND_COUNT] = {
    "process", "function", "call", "wait", "file", "peer", "request", "span",
};

struct usage_type {
    struct usage_row *row;
    struct futex_fields futex;
    bool takes_input;
};

struct usage_thread {
    bool is_call_idle;
    uint64_t woken_at; /* last */
    size_t unclaimed_count;
    struct {
        struct usage_row *row;
        uint64_t start, duration;
    } unclaimed[UNCLAIMED_MAX];
};

struct usage_process {
    uint64_t running, runnable;
    char comm[COMM_SIZE];
};

/* Where a server takes requests. */
struct endpoint {
    uint64_t served, made;
};

static struct usage_row *find_row(struct run_usage *usage, enum usage_kind kind, struct value name,
                                  const char *detail)
{
    /* Only a trace with system calls has the detail of a wait. */
    size_t detail_size = kind == USAGE_WAIT ? 0 : strlen(detail);
    uint64_t key = XXH3_64bits_withSeed(name.data, name.length,
                                        XXH3_64bits_withSeed(detail, detail_size, kind));
    struct usage_row *row = map_get(&usage->by_key, key);
    if (row)
        return row;
    if (usage->counts[kind] >= NAMES_MAX) {
        name = value_text("(others)");
        detail = "";
        if ((row = map_get(&usage->by_key, key = kind)))
            return row;
    }
    usage->counts[kind]++;
    struct usage_row added = {key, kind, arena_copy(&usage->arena, name.data, name.length),
                              arena_copy_text(&usage->arena, detail)};
    row = arena_copy(&usage->arena, &added, sizeof added);
    bool is_added = row && row->name && row->detail && ARRAY_PUSH(&usage->rows, row) &&
                    map_put(&usage->by_key, key, row);
    return replay_require(&usage->replay, is_added) ? row : NULL;
}

/* By the name in the scratch buffer, which this empties. */
static struct usage_row *find_scratch_row(struct run_usage *usage, enum usage_kind kind,
                                          const char *detail)
{
    struct value name = value_text(buffer_text(&usage->scratch));
    usage->scratch.size = 0;
    return replay_require(&usage->replay, !usage->scratch.failed)
               ? find_row(usage, kind, name, detail)
               : NULL;
}

static void add_to_row(struct usage_row *row, uint64_t time, bool has_failed)
{
    if (!row)
        return;
    row->count++;
    row->errors += has_failed;
    row->time = add_saturating(row->time, time);
    row->squares += (double)time * (double)time;
}

static struct usage_thread *data_of(struct run_usage *usage, struct replay_thread *thread)
{
    thread->data = thread->data ?: calloc(1, sizeof(struct usage_thread));
    replay_require(&usage->replay, thread->data);
    return thread->data;
}

/* ---- Calls and files ---- */

static void study(void *usage, struct replay_type *type)
{
    const struct event_meaning *meaning = &type->meaning;
    struct usage_type *studied = type->data;
    if (meaning->role == ROLE_SPAN_END)
        studied->row = find_row(usage, USAGE_SPAN, meaning->name, "");
    if (!role_is_call(meaning->role) ||
        !(studied->row = find_row(usage, USAGE_CALL, meaning->name, "")))
        return;
    enum call_kind kind = call_kind_of(studied->row->name);
    studied->futex = futex_fields_of(type->type);
    studied->takes_input = call_takes_input(studied->row->name);
    studied->row->is_timer = kind == CALL_SLEEP;
    studied->row->is_sync = kind == CALL_SYNC;
    studied->row->is_idle = kind == CALL_POLL || kind == CALL_IDLE || kind == CALL_CHILD ||
                            kind == CALL_FUTEX || !strcmp(studied->row->name, "sched_yield");
}

/* The memo holds how long the thread had waited for a CPU by then. */
static void begin_call(void *usage, const struct replay_step *entry, struct open_call *call)
{
    const struct usage_type *type = entry->type->data;
    struct usage_thread *thread = data_of(usage, entry->thread);
    if (!thread || !type->row)
        return;
    call->memo.number = replay_time_until(entry->thread, THREAD_RUNNABLE, entry->event->ts);
    thread->is_call_idle =
        entry->type->meaning.call_kind == CALL_FUTEX
            ? !futex_wait_of(entry->event, type->futex).is_lock
            : type->row->is_idle ||
                  (type->takes_input && call_awaits_others(entry->event, type->row->name));
}

static struct usage_row *find_file_row(struct run_usage *usage, const struct buffer *path)
{
    for (size_t at = 0; at < path->size;) {
        size_t digits = 0;
        while (at + digits < path->size && isdigit(path->data[at + digits]))
            digits++;
        if (digits >= NUMBER_DIGITS)
            put_char(&usage->scratch, '*');
        else
            buffer_append(&usage->scratch, path->data + at, digits ?: 1);
        at += digits ?: 1;
    }
    return find_scratch_row(usage, USAGE_FILE, "");
}

static void add_call(void *usage, const struct system_call *call)
{
    const struct open_call *entry = call->entry;
    const struct usage_thread *thread = call->thread ? call->thread->data : NULL;
    if (!entry || !thread)
        return;
    uint64_t time = 0;
    if (call->extent == EXTENT_WHOLE && !thread->is_call_idle) {
        time = call->end - call->start;
        time -= MIN(time, replay_time_until(call->thread, THREAD_RUNNABLE, call->end) -
                              entry->memo.number);
    }
    /* The others say only that the call came too early, or was interrupted. */
    bool has_failed = call_has_failed(call) && !thread->is_call_idle;
    add_to_row(((const struct usage_type *)call->type->data)->row, time, has_failed);
    if (entry->file.size &&
        (call->type->meaning.path >= 0 || entry->descriptor.kind == DESCRIPTOR_FILE))
        add_to_row(find_file_row(usage, &entry->file), time, has_failed);
}

/* ---- Functions and waits ---- */

/* The program's own function, which so answers for the time in the libraries that it calls. */
static void put_place(struct buffer *out, const struct stack *stack)
{
    const struct frame *frame = stack_own_frame(stack) ?: stack_user_frame(stack);
    if (frame || (stack && stack->count))
        frame_put_name(out, frame ?: stack->frames);
    else
        PUT_LITERAL(out, "[unknown]");
}

static struct usage_row *find_function_row(struct run_usage *usage, const struct stack *stack)
{
    uint64_t serial = stack ? stack->serial : 0;
    struct usage_row *row = serial ? map_get(&usage->row_by_stack, serial) : NULL;
    if (row)
        return row;
    put_place(&usage->scratch, stack);
    row = find_scratch_row(usage, USAGE_FUNCTION, "");
    if (usage->row_by_stack.count >= CACHED_STACKS_MAX)
        map_clear(&usage->row_by_stack);
    if (row && serial)
        replay_require(&usage->replay, map_put(&usage->row_by_stack, serial, row));
    return row;
}

/* A sample within a system call is part of that call's time. */
static void add_sample(void *context, const struct replay_step *sample)
{
    struct run_usage *usage = context;
    usage->has_kind[USAGE_FUNCTION] = true;
    if (sample->thread && sample->thread->call.type)
        return;
    add_to_row(find_function_row(usage, sample->event->stack),
               usage->sample_time ?: (uint64_t)event_integer(sample->event, "period", 0), false);
}

static void note_state(void *usage, const struct state_interval *interval)
{
    struct usage_thread *thread =
        interval->state == THREAD_BLOCKED ? data_of(usage, interval->thread) : NULL;
    if (thread)
        thread->woken_at = interval->end;
}

static void add_wait(void *context, const struct long_wait *wait)
{
    struct run_usage *usage = context;
    const struct replay_type *call = wait->thread->call.type;
    const struct usage_row *call_row = call ? ((const struct usage_type *)call->data)->row : NULL;
    struct usage_thread *thread = data_of(usage, wait->thread);
    const struct stack *stack = wait->event->stack;
    if (!thread || wait->is_open || wait->sleep == STATE_RUNNABLE)
        return;
    char detail[64] = "";
    if (call_row)
        snprintf(detail, sizeof detail, "in %s", call_row->name);
    put_place(&usage->scratch, stack);
    struct usage_row *row = find_scratch_row(usage, USAGE_WAIT, detail);
    if (!row)
        return;
    if (strcmp(row->detail, detail) != 0)
        row->detail = "";
    bool is_sleep = call_row ? call_row->is_timer : stack_mentions(stack, true, WORDS("nanosleep"));
    /* Other threads than the first time out all the while, as a runtime's timers do. */
    bool times_out = call_row && call_row->is_idle && wait->waker.tid < 0 &&
                     wait->thread->process && wait->thread->process == usage->command &&
                     wait->thread->task.tid == wait->thread->task.pid;
    bool is_lock =
        (wait->lock || wait->lock_file.length) && stack_futex_use(stack) != FUTEX_IS_JOIN;
    bool may_be_idle = call_row ? thread->is_call_idle : wait->sleep == STATE_SLEEPING;
    uint64_t end = thread->woken_at > wait->start ? MIN(thread->woken_at, wait->end) : wait->end;
    row->is_timer |= is_sleep || times_out;
    if (!may_be_idle || is_sleep || times_out || is_lock) {
        add_to_row(row, end - wait->start, false);
        return;
    }
    __auto_type kept = &thread->unclaimed[thread->unclaimed_count++ % UNCLAIMED_MAX];
    kept->row = row;
    kept->start = wait->start;
    kept->duration = end - wait->start;
}

static void claim_waits(const struct replay_thread *worker, uint64_t start)
{
    struct usage_thread *thread = worker ? worker->data : NULL;
    for (size_t i = 0; thread && i < MIN(thread->unclaimed_count, (size_t)UNCLAIMED_MAX); i++)
        if (thread->unclaimed[i].start >= start)
            add_to_row(TAKE(thread->unclaimed[i].row), thread->unclaimed[i].duration, false);
}

/* ---- Spans, requests and peers ---- */

static void add_span(void *context, const struct replay_span *span)
{
    struct run_usage *usage = context;
    struct usage_row *row = ((const struct usage_type *)span->type->data)->row;
    if (span->extent != EXTENT_WHOLE || !row)
        return;
    add_to_row(row, span->end - span->start, false);
    replay_require(&usage->replay, distribution_add(&row->durations, span->end - span->start));
    claim_waits(span->thread, span->start);
}

/* The server's port. Where there is none, all the servers of a protocol count as one. */
static uint64_t endpoint_of(const struct run_usage *usage, const struct replay_request *request)
{
    const struct descriptor *connection = request->connection;
    uint16_t port =
        request->role == REQUEST_SERVED ? connection->local.port : connection->remote.port;
    /* The summaries of a light recording have no ports. */
    return port && !usage->replay.coverage.slow ? port : ((uint64_t)request->protocol + 1) << 16;
}

static void add_request(void *context, const struct replay_request *request)
{
    struct run_usage *usage = context;
    struct endpoint *endpoint =
        map_get_or_allocate(&usage->endpoints, endpoint_of(usage, request), sizeof *endpoint);
    if (!replay_require(&usage->replay,
                        endpoint && request_totals_add(&usage->request_totals, request)) ||
        request->extent != EXTENT_WHOLE)
        return;
    if (request->role == REQUEST_SERVED) {
        endpoint->served++;
        claim_waits(request->thread, request->start);
        return;
    }
    endpoint->made++;
    const struct value *peer = &request->event->values[REQUEST_PEER];
    struct usage_row *row = value_exists(peer) && !usage->replay.coverage.slow
                                ? find_row(usage, USAGE_PEER, *peer, "")
                                : NULL;
    if (!row)
        return;
    add_to_row(row, request->end - request->start, request->has_failed);
    replay_require(&usage->replay,
                   distribution_add(&row->durations, request->end - request->start));
    row->endpoint = endpoint_of(usage, request);
}

static void add_request_summary(void *context, const struct request_summary *summary)
{
    struct run_usage *usage = context;
    struct endpoint *endpoint = map_get_or_allocate(
        &usage->endpoints, endpoint_of(usage, &summary->kind), sizeof *endpoint);
    if (!replay_require(&usage->replay,
                        endpoint && request_totals_add_summary(&usage->request_totals, summary)))
        return;
    uint64_t *count = summary->kind.role == REQUEST_SERVED ? &endpoint->served : &endpoint->made;
    for (size_t i = 0; i < summary->bucket_count; i++)
        *count += summary_bucket(summary, i).count;
}

/* Those of one name on several hosts or protocols become one row. */
static void take_requests(struct run_usage *usage)
{
    for (size_t i = 0; i < usage->request_totals.rows.count; i++) {
        const struct request_row *total = usage->request_totals.rows.items[i];
        char detail[128];
        snprintf(detail, sizeof detail, "%s by %s", request_role_verb(total->role), total->program);
        struct usage_row *row = find_row(usage, USAGE_REQUEST, total->name, detail);
        if (!row)
            return;
        row->count += total->durations.count;
        row->errors += total->errors;
        row->time = add_saturating(row->time, total->durations.total);
        replay_require(&usage->replay, distribution_merge(&row->durations, &total->durations));
    }
}

/* If the clients were traced too, the least used server is taken for the front one. */
static void count_outside_requests(struct run_usage *usage)
{
    uint64_t most = 0, least = 0;
    MAP_FOR_EACH (entry, &usage->endpoints)
        most = MAX(most, ((const struct endpoint *)entry->value)->served);
    MAP_FOR_EACH (entry, &usage->endpoints) {
        const struct endpoint *endpoint = entry->value;
        if (endpoint->made * 2 < endpoint->served)
            usage->requests += endpoint->served - endpoint->made;
        else if (endpoint->served * 100 > most)
            least = least ? MIN(least, endpoint->served) : endpoint->served;
    }
    /* A few health checks are not what the run was about. */
    if (usage->requests * 100 < least)
        usage->requests = least;
    for (size_t i = 0; i < usage->rows.count; i++) {
        struct usage_row *row = usage->rows.items[i];
        const struct endpoint *endpoint =
            row->kind == USAGE_PEER ? map_get(&usage->endpoints, row->endpoint) : NULL;
        row->is_traced = endpoint && endpoint->served;
    }
}

/* ---- Processes ---- */

static void end_thread(void *context, struct replay_thread *thread)
{
    struct run_usage *usage = context;
    struct replay_process *process = thread->process;
    free(TAKE(thread->data));
    if (!process)
        return;
    struct usage_process *sum = process->data = process->data ?: calloc(1, sizeof *sum);
    if (!replay_require(&usage->replay, sum))
        return;
    sum->running += thread->totals.times[THREAD_RUNNING];
    usage->running += thread->totals.times[THREAD_RUNNING];
    usage->runnable += thread->totals.times[THREAD_RUNNABLE];
    if (!*sum->comm || thread->task.tid == process->pid) {
        sum->runnable = thread->totals.times[THREAD_RUNNABLE];
        memcpy(sum->comm, thread->task.comm, COMM_SIZE);
    }
}

/* The command has a name of its own, so that two builds of it may have different file names. */
static void end_process(void *context, struct replay_process *process)
{
    struct run_usage *usage = context;
    AUTO_FREE struct usage_process *sum = TAKE(process->data);
    bool is_command = process == usage->command;
    if (is_command) {
        usage->is_whole_command = process->end != TIME_NEVER;
        if (usage->is_whole_command && sum)
            usage->length = process->end - MIN(process->end, usage->command_start + sum->runnable);
        usage->command = NULL;
    }
    struct process_name name = process_name_of(process);
    struct usage_row *row = !sum ? NULL
                                 : find_row(usage, USAGE_PROCESS,
                                            value_text(is_command      ? "(the command)"
                                                       : *name.program ? name.program
                                                                       : sum->comm),
                                            "");
    if (!row)
        return;
    row->time += sum->running;
    row->squares += (double)sum->running * (double)sum->running;
    if (!process->start || is_command)
        return;
    uint64_t end = MIN(process->end, usage->replay.now), lifetime = end - MIN(process->start, end);
    row->count++;
    row->lifetime += MAX(sum->running, lifetime - MIN(sum->runnable, lifetime));
}

static struct error *add_event(void *context, const struct replay_step *step)
{
    struct run_usage *usage = context;
    if (LIKELY(usage->has_first_thread) || !step->thread || !step->thread->is_traced)
        return NULL;
    usage->has_first_thread = true;
    usage->command_start = step->event->ts;
    if (coverage_is_of_command(&usage->replay.coverage, step->type->meaning.role))
        usage->command = step->thread->process;
    return NULL;
}

static void add_gap(void *usage, const struct replay_gap *gap)
{
    (void)gap;
    ((struct run_usage *)usage)->has_gaps = true;
}

static struct error *finish(void *context)
{
    static const char *const sources[USAGE_KIND_COUNT] = {
        [USAGE_FUNCTION] = "samples", [USAGE_CALL] = "syscalls", [USAGE_WAIT] = "waits",
        [USAGE_FILE] = "syscalls",    [USAGE_PEER] = "requests", [USAGE_REQUEST] = "requests",
    };
    struct run_usage *usage = context;
    usage->duration = usage->summary->end - MIN(usage->summary->start, usage->summary->end);
    usage->length = usage->length ?: MAX(usage->duration, (uint64_t)1);
    take_requests(usage);
    count_outside_requests(usage);
    usage->has_untimed_samples &= usage->has_kind[USAGE_FUNCTION];
    for (size_t kind = 0; kind < USAGE_KIND_COUNT; kind++)
        usage->has_kind[kind] |= !sources[kind] || usage->counts[kind] ||
                                 coverage_lists(&usage->replay.coverage, sources[kind]);
    return TAKE(usage->replay.failure);
}

static void choose_sample_time(struct run_usage *usage)
{
    const struct attribute *attributes = usage->summary->attributes;
    size_t count = usage->summary->attribute_count;
    const char *event = attribute_find(attributes, count, "sample_event");
    const char *text = attribute_find(attributes, count, "sample_frequency");
    uint64_t frequency = text ? strtoull(text, NULL, 10) : 0;
    if (matches_any(event, WORDS("cpu-clock*", "task-clock*"), 0))
        return;
    usage->sample_time = frequency ? MAX(SECOND / frequency, (uint64_t)1) : MILLISECOND;
    usage->has_untimed_samples = !frequency;
}

struct error *usage_attach(struct run_usage *usage, struct input *input, struct filter *filter)
{
    usage->summary = input_summary(input);
    choose_sample_time(usage);
    usage->replay = (struct replay){{.type = study,
                                     .thread_end = end_thread,
                                     .process_end = end_process,
                                     .state = note_state,
                                     .call_begin = begin_call,
                                     .call = add_call,
                                     .span = add_span,
                                     .request = add_request,
                                     .request_summary = add_request_summary,
                                     .sample = add_sample,
                                     .wait = add_wait,
                                     .gap = add_gap,
                                     .event = add_event,
                                     .end = finish},
                                    usage,
                                    REPLAY_STATES | REPLAY_FILES,
                                    sizeof(struct usage_type),
                                    filter};
    return replay_attach(&usage->replay, input);
}

void usage_deinit(struct run_usage *usage)
{
    replay_deinit(&usage->replay);
    for (size_t i = 0; i < usage->rows.count; i++)
        free(usage->rows.items[i]->durations.buckets.items);
    free(usage->rows.items);
    map_deinit(&usage->by_key);
    map_deinit(&usage->row_by_stack);
    map_deinit_and_free(&usage->endpoints);
    request_totals_deinit(&usage->request_totals);
    buffer_deinit(&usage->scratch);
    arena_deinit(&usage->arena);
}
