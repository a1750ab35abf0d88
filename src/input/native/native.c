#include "input/native/adapter.h"
#include "model/fields.h"

static const char *fact(const struct input_summary *summary, const char *key)
{
    const char *value = attribute_find(summary->attributes, summary->attribute_count, key);
    return value ? value : "";
}

static unsigned parse_release(const char *text)
{
    char *rest;
    unsigned long major = strtoul(text, &rest, 10);
    return *rest == '.' ? KERNEL_RELEASE(major, strtoul(rest + 1, NULL, 10)) : 0;
}

static void derive(struct derived_outlet *derived, const struct event_type *type)
{
    static const struct attribute mark = {ATTRIBUTE_DERIVED, "true"};
    derived->type = *type;
    derived->type.attributes = &mark;
    derived->type.attribute_count = 1;
    derived->outlet.type = &derived->type;
}

struct error *native_create(const struct input_summary *summary, struct native **result)
{
    struct native *native = calloc(1, sizeof *native);
    if (!native)
        return error_no_memory();
    native->summary = summary;
    native->kernel = parse_release(fact(summary, "kernel"));
    native->names_are_final = strcmp(fact(summary, "format"), "trace.dat") == 0;
    native->sees_bystanders = strcmp(fact(summary, "scope"), "listed threads") == 0;
    native->follows_some =
        native->sees_bystanders || strcmp(fact(summary, "scope"), "threads") == 0;
    native->is_filtered = strcmp(fact(summary, "scope"), SCOPE_FILTERED) == 0;
    native->lacks_cpus = *fact(summary, ATTRIBUTE_MISSING_CPUS);
    native->sample_event = fact(summary, "sample_event");
    for (int type = 0; type < OWN_TYPE_COUNT; type++) {
        native->own[type].type = &own_types[type];
        derive(&native->derived[type], &own_types[type]);
    }
    derive(&native->derived_loss, &lost_type);
    *result = native;
    return NULL;
}

void native_destroy(struct native *native)
{
    if (!native)
        return;
    MAP_FOR_EACH (entry, &native->routes)
        map_deinit(&((struct native_route *)entry->value)->by_call);
    map_deinit(&native->routes);
    map_deinit(&native->followed);
    native_threads_deinit(native);
    free(native->listed.items);
    free(native->values.items);
    arena_deinit(&native->arena);
    free(native);
}

struct error *native_list_types(struct native *native, const struct event_type *const **types,
                                size_t *count)
{
    if (!*count)
        return NULL;
    native->listed.count = 0;
    if (!ARRAY_RESERVE(&native->listed, 2 * *count + OWN_TYPE_COUNT))
        return error_no_memory();
    const struct event_type **listed = native->listed.items;
    for (size_t i = 0; i < *count; i++) {
        struct native_route *route;
        TRY(route_find(native, (*types)[i], &route));
        *listed++ = route->unchanged.type;
        if (route->renamed.type)
            *listed++ = route->renamed.type;
    }
    for (int type = 0; type < OWN_TYPE_COUNT; type++)
        *listed++ = &own_types[type];
    *types = native->listed.items;
    *count = native->listed.count = (size_t)(listed - native->listed.items);
    return NULL;
}

static struct error *take_event(void *context, const struct event *foreign)
{
    struct native_route *route = context;
    struct event event = *foreign;
    struct native_thread *thread;
    route->native->is_side_band = route->is_side_band;
    bool may_add = !(route->native->sees_bystanders && route->is_between_threads);
    TRY(native_thread_attribute(route->native, &event, may_add, &thread));
    if (route->native->is_filtered && !thread && route->own != OWN_WAKING)
        event.task = NULL;
    if (thread && route->translate != native_thread_take_stack)
        thread->has_just_left = false;
    return route->translate(route, &event, thread);
}

/* A loss is not given to the thread that was on its CPU. */
static struct error *take_loss(void *context, const struct event *foreign)
{
    struct native_route *route = context;
    struct event event = *foreign;
    struct loss loss = loss_of(&event);
    if (loss.scope == LOSS_OF_ANY)
        TRY(native_threads_lose(route->native, event.cpu, loss.until));
    if (!route->is_side_band)
        return route_pass(route, &event, NULL);
    struct value values[] = {value_missing(VALUE_UNKNOWN), value_text("overwritten"),
                             value_unsigned(loss.until - loss.from), value_signed(LOSS_OF_ANY)};
    event.values = values;
    return outlet_send(route->native, &route->native->derived_loss.outlet, &event);
}

static struct error *take_followed(void *context, const struct event *event)
{
    struct native *native = context;
    return map_put(&native->followed, event_integer(event, "tid", 0), native) ? NULL
                                                                              : error_no_memory();
}

static struct error *choose(void *context, const struct event_type *type, struct receiver *receiver)
{
    struct native_route *route;
    TRY(route_find(context, type, &route));
    *receiver = (struct receiver){strcmp(type->name, EVENT_LOST) ? take_event : take_loss, route};
    if (route->is_side_band && strcmp(type->name, EVENT_FOLLOWED) == 0)
        *receiver = (struct receiver){take_followed, context};
    return NULL;
}

static struct error *pass_idle(void *context)
{
    const struct consumer *consumer = ((struct native *)context)->consumer;
    return consumer->idle ? consumer->idle(consumer->context) : NULL;
}

static struct error *pass_gap(void *context)
{
    const struct consumer *consumer = ((struct native *)context)->consumer;
    TRY(native_threads_lose(context, CPU_UNKNOWN, 0));
    return consumer->gap ? consumer->gap(consumer->context) : NULL;
}

const struct consumer *native_consumer(struct native *native, const struct consumer *consumer)
{
    native->consumer = consumer;
    /* Who runs where, and under what name, is known only to one who has read from the start. */
    native->upstream = (struct consumer){
        .context = native,
        .choose = choose,
        .idle = pass_idle,
        .gap = pass_gap,
        .namer = consumer->namer,
        .folding = consumer->folding,
        .to = UINT64_MAX,
        .wants_side_band = true,
    };
    return &native->upstream;
}

struct error *native_finish(struct native *native)
{
    struct event end = {.ts = MAX(native->summary->end, native->latest), .cpu = CPU_UNKNOWN};
    /* Where only switches off the CPU are recorded, a thread may be back on it unseen. */
    if (!native->sees_arrivals)
        return NULL;
    MAP_FOR_EACH (entry, &native->threads)
        TRY(native_thread_end_wait(native, entry->value, &end, true));
    return NULL;
}
