/* System calls, under the names that each tool and its older releases gave them. */
#include <inttypes.h>

#include "input/native/adapter.h"
#include "model/fields.h"
#include "record/sources/syscalls/table.h"

/* ftrace has one pair of events for all calls and one for each; a trace may have both. */
enum family {
    FAMILY_NAMED = 1,
    FAMILY_NUMBERED,
};

enum {
    NUMBER,
    CALL_TYPES_MAX = 4096, /* for one foreign type; numbers beyond these pass as they are */
};

/* The kernel's functions for these calls have other names than the calls. */
static const char *usual_name(const char *name)
{
    static const char *const names[][2] = {
        {"newstat", "stat"},   {"newfstat", "fstat"}, {"newlstat", "lstat"},
        {"newuname", "uname"}, {"umount", "umount2"}, {"sendfile64", "sendfile"},
    };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(name, names[i][0]) == 0)
            return names[i][1];
    return name;
}

static struct error *load_names(struct native *native)
{
    const struct input_summary *summary = native->summary;
    const char *machine =
        attribute_find(summary->attributes, summary->attribute_count, "architecture");
    bool is_x86 = machine && !strcmp(machine, "x86_64");
    bool is_arm = machine && (!strcmp(machine, "aarch64") || !strcmp(machine, "arm64"));
    AUTO_FREE struct call_table *table = malloc(sizeof *table);
    native->call_names = arena_allocate(&native->arena, PLAN_UNKNOWN * sizeof(char *));
    if (!table || !native->call_names)
        return error_no_memory();
    call_table_init(table);
    /* A call that has a row for each architecture is found by the one for 32-bit programs. */
    for (size_t i = 0; i < COUNT_OF(table->calls) && (is_x86 || is_arm); i++) {
        const struct call_row *row = table->calls[i].row;
        int number = !row ? NO_NUMBER : is_x86 ? row->x86_64 : row->arm64;
        if (number >= 0 && number < PLAN_UNKNOWN)
            native->call_names[number] = row->name;
    }
    return NULL;
}

static struct error *add_outlet(struct native_route *route, uint64_t key, const char *name,
                                struct native_outlet **result)
{
    struct arena *arena = &route->native->arena;
    AUTO_BUFFER struct buffer whole = {0};
    buffer_printf(&whole, "%s%s", route->variant ? SYSCALL_EXIT_PREFIX : SYSCALL_ENTRY_PREFIX,
                  name);
    struct event_type *type = arena_copy(arena, route->renamed.type, sizeof *type);
    *result = arena_allocate(arena, sizeof **result);
    if (!type || !*result || !(type->name = arena_copy_text(arena, buffer_text(&whole))) ||
        whole.failed || !map_put(&route->by_call, key, *result))
        return error_no_memory();
    (*result)->type = type;
    return NULL;
}

static struct error *add_numbered_outlet(struct native_route *route, int64_t number,
                                         struct native_outlet **result)
{
    if (!route->native->call_names)
        TRY(load_names(route->native));
    char digits[32];
    snprintf(digits, sizeof digits, "%" PRId64, number);
    const char *name = (uint64_t)number < PLAN_UNKNOWN ? route->native->call_names[number] : NULL;
    return add_outlet(route, (uint64_t)number, name ? name : digits, result);
}

/* Notes the entry or exit. False if the other family has told of it, or will. */
static bool is_news(const struct native_route *route, const struct event *event,
                    struct native_thread *thread, enum family family)
{
    if (!thread)
        return true;
    thread->left_at = 0; /* it came back unseen, so how long it waited is not known */
    struct value number = route_value(route, event, NUMBER);
    bool is_exit = route->variant;
    if (value_exists(&number) && thread->call_number == number.i && thread->call_family &&
        thread->call_family != (int)family && (is_exit || thread->is_in_call))
        return false;
    thread->call_number = number.i;
    thread->call_family = family;
    thread->is_in_call = !is_exit;
    return true;
}

static struct error *on_named(struct native_route *route, struct event *event,
                              struct native_thread *thread)
{
    if (!is_news(route, event, thread, FAMILY_NAMED))
        return route_pass(route, event, thread);
    if (thread && !route->variant) {
        thread->call_name = route->renamed.type->name + strlen(SYSCALL_ENTRY_PREFIX);
        thread->call_began = event->ts;
    }
    return route_send_renamed(route, &route->renamed, event);
}

static struct error *on_numbered(struct native_route *route, struct event *event,
                                 struct native_thread *thread)
{
    int64_t number = route_value(route, event, NUMBER).i;
    /* After rt_sigreturn the kernel gives -1 for the number. */
    if (number == -1 && thread && thread->is_in_call && route->variant)
        number = thread->call_number;
    struct native_outlet *outlet = map_get(&route->by_call, (uint64_t)number);
    if (!is_news(route, event, thread, FAMILY_NUMBERED) ||
        (!outlet && route->by_call.count >= CALL_TYPES_MAX))
        return route_pass(route, event, thread);
    if (UNLIKELY(!outlet))
        TRY(add_numbered_outlet(route, number, &outlet));
    return route_send_renamed(route, outlet, event);
}

/* Before 2.6, LTTng had one event for the end of every call, with no word of which. */
static struct error *on_nameless_exit(struct native_route *route, struct event *event,
                                      struct native_thread *thread)
{
    if (!thread || !thread->is_in_call || !thread->call_name ||
        thread->call_began < route->native->trusted_from)
        return route_send_renamed(route, &route->renamed, event);
    thread->is_in_call = false;
    struct native_outlet *outlet = map_get(&route->by_call, (uintptr_t)thread->call_name);
    if (UNLIKELY(!outlet))
        TRY(add_outlet(route, (uintptr_t)thread->call_name, thread->call_name, &outlet));
    return route_send_renamed(route, outlet, event);
}

struct error *syscall_route(struct native_route *route, const char *name)
{
    static const struct {
        const char *name; /* only the start of it, for on_named */
        translator *translate;
        bool is_exit, is_ftrace;
    } kinds[] = {
        {"sys_enter", on_numbered, false, true},
        {"sys_exit", on_numbered, true, true},
        {"sys_enter_", on_named, false, true},
        {"sys_exit_", on_named, true, true},
        {"syscall_entry_", on_named, false},
        {"syscall_exit_", on_named, true},
        {"compat_syscall_entry_", on_named, false},
        {"compat_syscall_exit_", on_named, true},
        {"sys_", on_named, false},
        {"compat_sys_", on_named, false},
        {"exit_syscall", on_nameless_exit, true},
    };
    const struct event_type *type = route->unchanged.type;
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        size_t length = strlen(kinds[i].name);
        if (kinds[i].is_ftrace != route->is_ftrace || strncmp(name, kinds[i].name, length) != 0 ||
            (name[length] != 0) != (kinds[i].translate == on_named))
            continue;
        route->translate = kinds[i].translate;
        route->variant = kinds[i].is_exit;
        route->fields[NUMBER] = integer_field(type, name[length] ? "__syscall_nr" : "id");
        return route_rename(route, kinds[i].is_exit ? SYSCALL_EXIT_PREFIX : SYSCALL_ENTRY_PREFIX,
                            name[length] ? usual_name(name + length) : "unknown");
    }
    return NULL;
}
