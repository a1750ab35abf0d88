#include "input/merge.h"

#include "base/clock.h"
#include "base/map.h"
#include "input/hosts.h"
#include "input/puller.h"

/* The low bits of a stack's serial say whose it is. */
#define SERIAL_HOST_BITS 8
_Static_assert(HOSTS_MAX <= 1 << SERIAL_HOST_BITS, "every host has serials of its own");

struct merged_trace {
    struct merged *merged;
    struct input *input;
    struct puller puller;
    struct host *host;
    uint64_t shift;
    uint64_t next_time; /* of the event that it holds, on the merged clock */
    uint64_t done, total;
};

/* What the merge knows of one of a member's types. */
struct merged_type {
    struct receiver receiver;
    int counter_name;  /* the index of the field, or -1 */
    bool has_changes;  /* to its values, where hosts are kept apart */
    int32_t strides[]; /* for each field: that of the ids it holds, or 0 */
};

struct merged {
    const struct input_file *file;
    struct arena arena;
    struct merged_trace *members;
    size_t count;
    struct input_summary summary;
    ARRAY(const struct event_type *) types;
    bool keeps_hosts_apart;
    struct map routes;
    ARRAY(struct value) values;
    struct buffer text;
};

static void close_merged(void *state)
{
    struct merged *merged = state;
    for (size_t i = 0; i < merged->count; i++) {
        puller_deinit(&merged->members[i].puller);
        input_destroy(merged->members[i].input);
    }
    map_deinit_and_free(&merged->routes);
    free(merged->types.items);
    free(merged->values.items);
    buffer_deinit(&merged->text);
    arena_deinit(&merged->arena);
    free(merged->members);
    free(merged);
}
DEFINE_CLEANUP(struct merged, close_merged)

static void pass_on_warning(void *context, const char *message)
{
    input_file_warn(((struct merged_trace *)context)->merged->file, "%s", message);
}

static void pass_on_progress(void *context, uint64_t done, uint64_t total)
{
    struct merged_trace *member = context;
    const struct merged *merged = member->merged;
    member->done = done;
    member->total = total;
    uint64_t thousandths = 0;
    for (const struct merged_trace *each = merged->members; each < merged->members + merged->count;
         each++) {
        if (each->done && !each->total)
            return;
        if (each->total)
            thousandths += (uint64_t)(1000.0 * (double)each->done / (double)each->total);
    }
    input_file_progress(merged->file, thousandths, 1000 * merged->count);
}

static struct error *start_member(struct merged_trace *member)
{
    TRY(puller_init(&member->puller, member->input));
    input_set_listener(member->input,
                       (struct input_listener){member, pass_on_warning, pass_on_progress});
    return input_add_hooks(member->input, &(struct hooks){.context = &member->puller,
                                                          .event = puller_give_event,
                                                          .gap = puller_give_gap});
}

struct error *merged_create(const struct input_file *file, struct input **inputs, size_t count,
                            struct merged **result)
{
    CLEANUP(close_merged_scoped) struct merged *merged = calloc(1, sizeof *merged);
    if (!merged || !(merged->members = calloc(count, sizeof *merged->members))) {
        while (count)
            input_destroy(inputs[--count]);
        return error_no_memory();
    }
    merged->file = file;
    for (; merged->count < count; merged->count++)
        merged->members[merged->count] = (struct merged_trace){merged, inputs[merged->count]};
    struct host *hosts = arena_allocate(&merged->arena, count * sizeof *hosts);
    struct host_clock clocks[HOSTS_MAX];
    if (!hosts)
        return error_no_memory();
    TRY(hosts_describe(file, inputs, count, &merged->arena, hosts, clocks, &merged->summary));
    merged->summary.hosts = hosts;
    merged->summary.host_count = count;
    for (size_t i = 0; i < count; i++) {
        merged->members[i].host = &hosts[i];
        merged->members[i].shift = clocks[i].shift;
        TRY(start_member(&merged->members[i]));
    }
    *result = TAKE(merged);
    return NULL;
}

struct error *merged_use_native_shapes(struct merged *merged)
{
    merged->keeps_hosts_apart = true;
    for (size_t i = 0; i < merged->count; i++)
        TRY(input_use_native_shapes(merged->members[i].input));
    return NULL;
}

struct error *merged_rewind(struct merged *merged)
{
    map_deinit_and_free(&merged->routes);
    merged->routes = (struct map){0};
    for (size_t i = 0; i < merged->count; i++) {
        puller_abandon(&merged->members[i].puller);
        TRY(input_rewind(merged->members[i].input));
        merged->members[i].host->end = TIME_NEVER;
    }
    return NULL;
}

static void summarise(const void *state, struct input_summary *summary)
{
    const struct merged *merged = state;
    *summary = merged->summary;
    summary->complete = summary->can_rewind = true;
    for (size_t i = 0; i < merged->count; i++) {
        const struct input_summary *part = input_summary(merged->members[i].input);
        summary->end = MAX(summary->end, part->end + merged->members[i].shift);
        summary->bytes += part->bytes;
        summary->complete &= part->complete;
        summary->can_rewind &= part->can_rewind;
    }
}

static struct error *list_types(void *state, const struct event_type *const **types, size_t *count)
{
    struct merged *merged = state;
    merged->types.count = 0;
    for (size_t i = 0; i < merged->count; i++) {
        TRY(input_list_types(merged->members[i].input, types, count));
        if (!*count) /* it is a pipe, so the list would not be whole */
            return NULL;
        for (size_t j = 0; j < *count; j++)
            if (!ARRAY_PUSH(&merged->types, (*types)[j]))
                return error_no_memory();
    }
    *types = merged->types.items;
    *count = merged->types.count;
    return NULL;
}

static bool ends_with_word(const char *name, const char *word)
{
    const char *last = strrchr(name, '_');
    return strcmp(last ? last + 1 : name, word) == 0;
}

/* Only Weft's own scheduler events: elsewhere such a field is a value that a program passed. */
static int32_t stride_of(const struct event_type *type, const struct field *field)
{
    bool is_scheduling =
        strncmp(type->name, "sched_", strlen("sched_")) == 0 || strcmp(type->name, "wait") == 0;
    if (!is_scheduling || field->kind > KIND_SIGNED)
        return 0;
    if (ends_with_word(field->name, "pid") || ends_with_word(field->name, "tid"))
        return HOST_ID_STRIDE;
    return ends_with_word(field->name, "cpu") ? HOST_CPU_STRIDE : 0;
}

static int counter_name_of(const struct event_type *type)
{
    int name = strcmp(type->name, "counter") == 0 ? event_type_field(type, "name") : -1;
    return name >= 0 && type->fields[name].kind == KIND_STRING ? name : -1;
}

struct value merged_restore_counter_name(const struct host *host, struct value name)
{
    size_t prefix = MIN(strlen(host->name) + 1, (size_t)name.length);
    return value_bytes(name.data + prefix, name.length - prefix);
}

void merged_restore_values(const struct event *event, struct value *values)
{
    const struct event_type *type = event->type;
    for (uint32_t i = 0; i < type->field_count; i++) {
        int64_t stride = stride_of(type, &type->fields[i]), shift = stride * event->host->index;
        values[i] = event->values[i];
        if (stride && values[i].i >= shift && values[i].i < shift + stride)
            values[i].i -= shift;
    }
    int name = counter_name_of(type);
    if (name >= 0 && value_exists(&values[name]))
        values[name] = merged_restore_counter_name(event->host, values[name]);
}

/* NULL without memory. */
static struct merged_type *add_route(struct merged *merged, const struct event_type *type)
{
    struct merged_type *route = map_get_or_allocate(
        &merged->routes, (uintptr_t)type, sizeof *route + type->field_count * sizeof(int32_t));
    if (!route || !ARRAY_RESERVE(&merged->values, type->field_count))
        return NULL;
    route->counter_name = counter_name_of(type);
    route->has_changes = route->counter_name >= 0;
    for (uint32_t i = 0; i < type->field_count; i++) {
        route->strides[i] = stride_of(type, &type->fields[i]);
        route->has_changes |= route->strides[i] != 0;
    }
    return route;
}

/* Thread 0 is every machine's idle or untraced one, and a negative number is unknown. */
static int64_t set_apart(const struct host *host, int64_t id, int32_t stride)
{
    bool is_real = id >= (stride == HOST_ID_STRIDE) && id < stride;
    return is_real ? id + (int64_t)host->index * stride : id;
}

static struct error *set_values_apart(struct merged *merged, const struct merged_type *route,
                                      struct event *event)
{
    struct value *values = merged->values.items;
    for (uint32_t i = 0; i < event->type->field_count; i++) {
        values[i] = event->values[i];
        if (route->strides[i] && value_exists(&values[i]))
            values[i].i = set_apart(event->host, values[i].i, route->strides[i]);
    }
    event->values = values;
    if (route->counter_name < 0 || !value_exists(&values[route->counter_name]))
        return NULL;
    struct value *name = &values[route->counter_name];
    merged->text.size = 0;
    buffer_append_text(&merged->text, event->host->name);
    buffer_append_text(&merged->text, ":");
    buffer_append(&merged->text, name->data, name->length);
    *name = value_bytes(merged->text.data, merged->text.size);
    return merged->text.failed ? error_no_memory() : NULL;
}

static struct error *deliver(struct merged *merged, const struct consumer *consumer,
                             const struct merged_trace *member)
{
    struct event event = *member->puller.event;
    struct merged_type *route = map_get(&merged->routes, (uintptr_t)event.type);
    if (UNLIKELY(!route)) {
        if (!(route = add_route(merged, event.type)))
            return error_no_memory();
        TRY(consumer->choose(consumer->context, event.type, &route->receiver));
    }
    if (!route->receiver.event)
        return NULL;
    const struct host *host = event.host = member->host;
    event.ts = member->next_time;
    struct task task = event.task ? *event.task : (struct task){0};
    struct stack stack = event.stack ? *event.stack : (struct stack){0};
    task.host = host;
    stack.serial = stack.serial << SERIAL_HOST_BITS | host->index;
    event.task = event.task ? &task : NULL;
    event.stack = event.stack ? &stack : NULL;
    if (merged->keeps_hosts_apart) {
        task.pid = (int32_t)set_apart(host, task.pid, HOST_ID_STRIDE);
        task.tid = (int32_t)set_apart(host, task.tid, HOST_ID_STRIDE);
        event.cpu = (int32_t)set_apart(host, event.cpu, HOST_CPU_STRIDE);
        if (route->has_changes)
            TRY(set_values_apart(merged, route, &event));
    }
    return route->receiver.event(route->receiver.context, &event);
}

/* Afterwards the member holds an event, or has ended. */
static struct error *advance(const struct merged *merged, const struct consumer *consumer,
                             struct merged_trace *member)
{
    struct puller *puller = &member->puller;
    while (puller_next(puller) != PULL_EVENT) {
        if (puller->result == PULL_GAP) {
            TRY(consumer->gap(consumer->context));
        } else if (puller->result == PULL_BLOCKED) {
            TRY(input_file_wait(merged->file, consumer, puller->blocked_on));
        } else {
            member->host->end = input_summary(member->input)->end + member->shift;
            return puller->error && puller->error->kind != ERROR_DAMAGED ? TAKE(puller->error)
                                                                         : NULL;
        }
    }
    member->next_time = puller->event->ts + member->shift;
    return NULL;
}

static struct merged_trace *find_earliest(const struct merged *merged)
{
    struct merged_trace *earliest = NULL;
    for (struct merged_trace *each = merged->members; each < merged->members + merged->count;
         each++)
        if (each->puller.result != PULL_END && (!earliest || each->next_time < earliest->next_time))
            earliest = each;
    return earliest;
}

static struct error *run(void *state, const struct consumer *consumer)
{
    struct merged *merged = state;
    for (struct merged_trace *each = merged->members; each < merged->members + merged->count;
         each++) {
        uint64_t to = consumer->to - MIN(consumer->to, each->shift);
        input_set_range(each->input, consumer->from - MIN(consumer->from, each->shift),
                        consumer->to == TIME_NEVER ? TIME_NEVER : to);
        if (consumer->wants_side_band)
            input_want_side_band(each->input);
        input_set_namer(each->input, consumer->namer);
        input_fold_stacks(each->input, consumer->folding);
        TRY(advance(merged, consumer, each));
    }
    for (struct merged_trace *member; (member = find_earliest(merged));) {
        if (member->next_time <= consumer->to)
            TRY(deliver(merged, consumer, member));
        TRY(advance(merged, consumer, member));
    }
    return NULL;
}

static struct error *damage(void *state)
{
    struct merged *merged = state;
    struct error *all = NULL;
    for (size_t i = 0; i < merged->count; i++) {
        AUTO_ERROR struct error *error = TAKE(merged->members[i].puller.error);
        if (error)
            all = all ? error_hint(all, "%s", error->message) : TAKE(error);
    }
    return all;
}

const struct input_format merged_format = {
    .close = close_merged,
    .summarise = summarise,
    .list_types = list_types,
    .run = run,
    .damage = damage,
};
