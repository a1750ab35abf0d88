#include "output/export/ctf/lttng.h"

#include <fnmatch.h>

#include "model/fields.h"
#include "model/task_state.h"
#include "output/export/spaces.h"

enum lttng_thread_status {
    STATUS_UNNAMED = 0,
    STATUS_WAIT_CPU = 2,
    STATUS_WAIT = 5,
};

static bool is_about_binaries(const struct event_type *type)
{
    enum space_change change = space_change_of(type);
    return change != SPACE_UNCHANGED && change != SPACE_EXIT;
}

enum ctf_domain lttng_domain(const struct event_type *type)
{
    return type_attribute(type, "annotation") || is_about_binaries(type) ? DOMAIN_USER
                                                                         : DOMAIN_KERNEL;
}

/*
 * LTTng starts the name of a kernel tracepoint with its subsystem, once. The scheduler's and the
 * system calls' are left as they are: under LTTng's names, readers would expect LTTng's fields.
 */
static bool put_tracepoint_name(struct buffer *out, const struct event_type *type)
{
    const char *system = type_attribute(type, "system");
    const char *colon = strchr(type->name, ':');
    if (!system && strncmp(type->name, "irq:", strlen("irq:")) == 0 &&
        !type_attribute(type, "annotation"))
        system = "irq";
    if (!system || !colon || strcmp(system, "sched") == 0 || strstr(system, "syscalls"))
        return false;
    size_t length = strlen(system);
    if (strncmp(colon + 1, system, length) != 0 || colon[1 + length] != '_')
        buffer_printf(out, "%s_", system);
    buffer_append_text(out, colon + 1);
    return true;
}

void lttng_put_name(struct buffer *out, const struct event_type *type)
{
    if (is_about_binaries(type))
        buffer_printf(out, "lttng_ust_%s", type->name);
    else if (!put_tracepoint_name(out, type))
        buffer_append_text(out, type->name);
}

static bool is_epoll_event(const struct plan_node *parent)
{
    const struct plan_node *members = parent->children;
    return parent->child_count >= 2 && strcmp(members[0].name, "raw_events") == 0 &&
           members[0].kind == KIND_FLAGS && strcmp(members[1].name, "data_union") == 0;
}

void lttng_reshape(const struct event_type *type, struct plan_node *parent)
{
    struct plan_node *members = parent->children;
    if (fnmatch("syscall_*_epoll_*", type->name, 0) == 0 && is_epoll_event(parent)) {
        struct plan_node raw = members[0];
        memmove(members + 3, members + 2, (parent->child_count++ - 2) * sizeof *members);
        members[0] = members[1];
        members[1] = members[2] = raw;
        members[2].name = "events";
        members[2].form = FORM_EPOLL_BITS;
    }
    for (uint32_t i = 0; strcmp(type->name, "sched_switch") == 0 && i < parent->child_count; i++)
        if (members[i].kind == KIND_ENUM)
            members[i].form = FORM_INTEGER;
}

struct event lttng_thread_state(const struct event *attach,
                                struct value values[LTTNG_THREAD_FIELDS])
{
    static const struct field fields[LTTNG_THREAD_FIELDS] = {
        {"tid", KIND_SIGNED},  {"pid", KIND_SIGNED},    {"ppid", KIND_SIGNED},
        {"name", KIND_STRING}, {"status", KIND_SIGNED},
    };
    static const struct event_type type = {"lttng_statedump_process_state", FIELDS(fields)};
    const struct value *state = value_at(attach, integer_field(attach->type, "state"));
    values[0] = value_signed(attach->task->tid);
    values[1] = value_signed(attach->task->pid);
    values[2] = value_signed(-1); /* not recorded, but readers require the field */
    values[3] = value_text(attach->task->comm);
    values[4] = value_signed(!state                       ? STATUS_UNNAMED
                             : state->i == STATE_RUNNABLE ? STATUS_WAIT_CPU
                                                          : STATUS_WAIT);
    struct event event = *attach;
    event.type = &type;
    event.values = values;
    return event;
}

int lttng_log_level(const struct event_type *type)
{
    static const struct {
        const char *name;
        int number;
    } levels[] = {{"error", 3}, {"warning", 4}, {"info", 6}, {"debug", 14}};
    const char *level = type_attribute(type, "level");
    for (size_t i = 0; level && i < COUNT_OF(levels); i++)
        if (strcmp(level, levels[i].name) == 0)
            return levels[i].number;
    return -1;
}
