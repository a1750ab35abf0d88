/* Decides what becomes of each foreign type, and sends events on. */
#include "input/native/adapter.h"
#include "model/fields.h"

struct error *outlet_send(struct native *native, struct native_outlet *outlet, struct event *event)
{
    const struct consumer *consumer = native->consumer;
    if (UNLIKELY(!outlet->is_chosen)) {
        outlet->is_chosen = true;
        TRY(consumer->choose(consumer->context, outlet->type, &outlet->receiver));
    }
    if (!outlet->receiver.event || event->ts < consumer->from || event->ts > consumer->to)
        return NULL;
    event->type = outlet->type;
    return outlet->receiver.event(outlet->receiver.context, event);
}

struct error *route_pass(struct native_route *route, struct event *event,
                         struct native_thread *thread)
{
    (void)thread;
    return outlet_send(route->native, &route->unchanged, event);
}

static bool is_bookkeeping(const struct native_route *route, const char *name)
{
    return route->is_ftrace && (!strncmp(name, "perf_", 5) || !strncmp(name, "common_", 7) ||
                                !strcmp(name, "__syscall_nr") || !strcmp(name, "_syscall_nr"));
}

struct error *route_rename(struct native_route *route, const char *prefix, const char *name)
{
    struct native *native = route->native;
    const struct event_type *foreign = route->unchanged.type;
    size_t name_size = strlen(prefix) + strlen(name) + 1;
    struct event_type *type = arena_allocate(&native->arena, sizeof *type);
    char *whole_name = arena_allocate(&native->arena, name_size);
    size_t room = foreign->field_count + 1;
    struct field *fields = arena_allocate(&native->arena, room * sizeof *fields);
    route->kept = arena_allocate(&native->arena, room * sizeof *route->kept);
    if (!type || !whole_name || !fields || !route->kept || !ARRAY_RESERVE(&native->values, room))
        return error_no_memory();
    snprintf(whole_name, name_size, "%s%s", prefix, name);
    *type = (struct event_type){whole_name, .fields = fields};
    for (uint32_t i = 0; i < foreign->field_count; i++) {
        if (is_bookkeeping(route, foreign->fields[i].name))
            continue;
        route->kept[type->field_count] = i;
        fields[type->field_count++] = foreign->fields[i];
    }
    route->renamed.type = type;
    return NULL;
}

struct error *route_send_renamed(struct native_route *route, struct native_outlet *outlet,
                                 struct event *event)
{
    struct value *values = route->native->values.items;
    for (uint32_t i = 0; i < outlet->type->field_count; i++)
        values[i] = event->values[route->kept[i]];
    event->values = values;
    return outlet_send(route->native, outlet, event);
}

/* perf puts the subsystem before a tracepoint's name; in LTTng's traces that is a provider. */
static const char *bare_name(const struct event_type *type, bool is_ftrace)
{
    const char *colon = strchr(type->name, ':');
    return colon && is_ftrace ? colon + 1 : type->name;
}

static struct error *plan(struct native_route *route, const struct event_type *type)
{
    route->is_ftrace = type_attribute(type, "system") || integer_field(type, "common_type") >= 0;
    route->is_side_band = type_attribute(type, ATTRIBUTE_SIDE_BAND);
    route->flags_field = integer_field(type, "common_flags");
    const char *name = bare_name(type, route->is_ftrace);
    route->native->has_waits |= !strcmp(name, "wait") && integer_field(type, "duration") >= 0;
    sched_route(route, name);
    if (!route->translate && !strchr(name, ':'))
        TRY(syscall_route(route, name));
    if (!route->translate)
        TRY(interrupt_route(route, name));
    if (!route->translate && !route->is_ftrace)
        sample_route(route);
    if (route->is_ftrace && strcmp(name, "kernel_stack") == 0)
        route->translate = native_thread_take_stack;
    if (!route->translate)
        route->translate = route_pass;
    return NULL;
}

struct error *route_find(struct native *native, const struct event_type *type,
                         struct native_route **result)
{
    *result = map_get(&native->routes, (uintptr_t)type);
    if (*result)
        return NULL;
    struct native_route *route = *result = arena_allocate(&native->arena, sizeof *route);
    if (!route || !map_put(&native->routes, (uintptr_t)type, route))
        return error_no_memory();
    *route = (struct native_route){native, .unchanged.type = type};
    return plan(route, type);
}
