#include "record/flight/triggers.h"

#include <fnmatch.h>
#include <signal.h>

#include "base/text.h"

#define BLANKS " \t\n"
#define EXAMPLES "examples: 'shop:checkout if dur > 50ms', 'fsync if dur > 1s', 'shop:timeout'"
#define EXIT_EVENT "sched_process_exit"

enum {
    TRIGGERS_MAX = 64,
    CALL_FIELDS_MAX = 32,
};

enum role {
    ROLE_PLAIN,
    ROLE_ENTRY, /* of a system call whose exit is wanted, which is then given a `dur` */
    ROLE_EXIT,
    ROLE_THREAD_END,
    ROLE_LOSS,
};

struct interest {
    uint64_t triggers; /* a bit for each */
    enum role role;
    struct event_type timed; /* an exit's type, with `dur` after its fields */
};

struct open_call {
    const char *name; /* or NULL */
    uint64_t since;
};

static struct error *parse(struct triggers *triggers, struct trigger *trigger)
{
    const char *start = trigger->text + strspn(trigger->text, BLANKS);
    size_t length = strcspn(start, BLANKS);
    const char *rest = start + length + strspn(start + length, BLANKS);
    if (!length)
        return error_usage("it names no event\n" EXAMPLES);
    if (!(trigger->pattern = arena_copy(&triggers->arena, start, length)))
        return error_no_memory();
    if (!*rest)
        return NULL;
    if (strncmp(rest, "if", 2) != 0 || !rest[2] || !strchr(BLANKS "(", rest[2]))
        return error_usage("expected 'if' and a filter, not '%s'\n" EXAMPLES, rest);
    return filter_create(rest + 2 + strspn(rest + 2, BLANKS), &trigger->filter);
}

struct error *triggers_init(struct triggers *triggers, const struct text_list *texts)
{
    if (texts->count > TRIGGERS_MAX)
        return error_usage("--trigger is given more than %d times", TRIGGERS_MAX);
    for (size_t i = 0; i < texts->count; i++) {
        if (!ARRAY_PUSH(&triggers->list, (struct trigger){texts->items[i]}))
            return error_no_memory();
        struct error *error = parse(triggers, &triggers->list.items[i]);
        if (error)
            return error_wrap(error, "--trigger");
    }
    return NULL;
}

void triggers_deinit(struct triggers *triggers)
{
    for (size_t i = 0; i < triggers->list.count; i++) {
        filter_destroy_scoped(&triggers->list.items[i].filter);
        free(triggers->list.items[i].types.items);
    }
    free(triggers->list.items);
    map_deinit_and_free(&triggers->interests);
    map_deinit_and_free(&triggers->calls);
    arena_deinit(&triggers->arena);
}

/* A system call's bare name stands for its exit. */
static bool wants_exit(const struct trigger *trigger, const char *call)
{
    char name[128];
    snprintf(name, sizeof name, SYSCALL_EXIT_PREFIX "%s", call);
    return !fnmatch(trigger->pattern, name, 0) || !fnmatch(trigger->pattern, call, 0);
}

static bool add_duration(struct triggers *triggers, const struct event_type *type,
                         struct event_type *timed)
{
    uint32_t count = MIN(type->field_count, (uint32_t)CALL_FIELDS_MAX);
    struct field *fields = arena_allocate(&triggers->arena, (count + 1) * sizeof *fields);
    if (!fields)
        return false;
    memcpy(fields, type->fields, count * sizeof *fields);
    fields[count] = (struct field){"dur", KIND_UNSIGNED, DISPLAY_DURATION};
    *timed = (struct event_type){type->name, count + 1, fields};
    return true;
}

static const struct interest *study(struct triggers *triggers, const struct event_type *type)
{
    struct interest *interest =
        map_get_or_allocate(&triggers->interests, (uintptr_t)type, sizeof *interest);
    const char *entered = after_prefix(type->name, SYSCALL_ENTRY_PREFIX);
    const char *exited = after_prefix(type->name, SYSCALL_EXIT_PREFIX);
    if (!interest || (exited && !add_duration(triggers, type, &interest->timed)))
        return NULL;
    if (!strcmp(type->name, EXIT_EVENT))
        interest->role = ROLE_THREAD_END;
    if (!strcmp(type->name, EVENT_LOST))
        interest->role = ROLE_LOSS;
    for (size_t i = 0; i < triggers->list.count; i++) {
        struct trigger *trigger = &triggers->list.items[i];
        if (entered && wants_exit(trigger, entered))
            interest->role = ROLE_ENTRY;
        if (exited ? !wants_exit(trigger, exited) : fnmatch(trigger->pattern, type->name, 0) != 0)
            continue;
        if (exited)
            interest->role = ROLE_EXIT;
        interest->triggers |= UINT64_C(1) << i;
        if (!ARRAY_PUSH(&trigger->types, exited ? &interest->timed : type))
            return NULL;
    }
    return interest;
}

static const struct trigger *first_match(const struct triggers *triggers, uint64_t set,
                                         const struct event *event)
{
    for (; set; set &= set - 1) {
        const struct trigger *trigger = &triggers->list.items[__builtin_ctzll(set)];
        if (!trigger->filter || filter_matches(trigger->filter, event))
            return trigger;
    }
    return NULL;
}

static const struct trigger *test_exit(struct triggers *triggers, const struct interest *interest,
                                       const struct event *event, uint32_t tid)
{
    struct value values[CALL_FIELDS_MAX + 1];
    size_t count = interest->timed.field_count - 1;
    memcpy(values, event->values, count * sizeof *values);
    struct open_call *call = map_get(&triggers->calls, tid);
    values[count] = value_missing(VALUE_UNKNOWN);
    if (call && call->name && !strcmp(call->name, event->type->name + strlen(SYSCALL_EXIT_PREFIX)))
        values[count] = value_unsigned(event->ts - call->since);
    if (call)
        call->name = NULL;
    struct event timed = *event;
    timed.type = &interest->timed;
    timed.values = values;
    return first_match(triggers, interest->triggers, &timed);
}

const struct trigger *triggers_test(struct triggers *triggers, const struct event *event)
{
    const struct interest *interest = map_get(&triggers->interests, (uintptr_t)event->type);
    if (UNLIKELY(!interest) && !(interest = study(triggers, event->type))) {
        triggers->has_no_memory = true;
        return NULL;
    }
    uint32_t tid = event->task ? (uint32_t)event->task->tid : 0;
    switch (interest->role) {
    case ROLE_ENTRY: {
        struct open_call *call = map_get_or_allocate(&triggers->calls, tid, sizeof *call);
        if (call)
            *call = (struct open_call){event->type->name + strlen(SYSCALL_ENTRY_PREFIX), event->ts};
        triggers->has_no_memory |= !call;
        break;
    }
    case ROLE_EXIT:
        return test_exit(triggers, interest, event, tid);
    case ROLE_THREAD_END:
        free(map_remove(&triggers->calls, tid));
        break;
    case ROLE_LOSS:
        MAP_FOR_EACH (entry, &triggers->calls)
            ((struct open_call *)entry->value)->name = NULL;
        break;
    case ROLE_PLAIN:
        break;
    }
    return first_match(triggers, interest->triggers, event);
}

struct error *triggers_check(const struct triggers *triggers)
{
    if (triggers->has_no_memory)
        return error_no_memory();
    for (size_t i = 0; i < triggers->list.count; i++) {
        const struct trigger *trigger = &triggers->list.items[i];
        struct error *error =
            trigger->filter && trigger->types.count
                ? filter_check(trigger->filter, trigger->types.items, trigger->types.count)
                : NULL;
        if (error)
            return error_wrap(error, "--trigger '%s'", trigger->text);
    }
    return NULL;
}

const char *crash_signal(const struct event *event)
{
    /* Those that dump core, and the one with which the kernel ends a process that is too large. */
    static const int fatal[] = {SIGQUIT, SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE,
                                SIGSEGV, SIGSYS, SIGXCPU, SIGXFSZ, SIGKILL};
    const struct event_type *type = event->type;
    if (type->name[1] != EXIT_EVENT[1] || strcmp(type->name, EXIT_EVENT) != 0 || !event->task ||
        event->task->pid != event->task->tid)
        return NULL;
    int field = event_type_field(type, "signal");
    for (size_t i = 0; field >= 0 && value_exists(&event->values[field]) && i < COUNT_OF(fatal);
         i++)
        if (event->values[field].i == fatal[i])
            return field_label(&type->fields[field], fatal[i]);
    return NULL;
}
