#include "record/flight/triggers.h"

#include <fnmatch.h>
#include <signal.h>

#include "base/text.h"

#define BLANKS " \t\n"
#define EXAMPLES "examples: 'shop:checkout if dur > 50ms', 'fsync if dur > 1s', 'shop:timeout'"
#define RETURN_SUFFIX ":return"
#define EXIT_EVENT "sched_process_exit"

enum {
    TRIGGERS_MAX = 64,
};

enum role {
    ROLE_PLAIN,
    ROLE_ENTRY, /* of a system call whose exit is wanted, to which it adds */
    ROLE_EXIT,
    ROLE_THREAD_END,
    ROLE_LOSS,
};

struct interest {
    uint64_t triggers; /* a bit for each */
    enum role role;
    struct timed_types timed; /* of an exit */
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
    timed_calls_deinit(&triggers->calls);
    arena_deinit(&triggers->arena);
}

/* A system call's bare name stands for its exit. */
static bool wants_exit(const struct trigger *trigger, const char *call)
{
    char name[128];
    snprintf(name, sizeof name, SYSCALL_EXIT_PREFIX "%s", call);
    return !fnmatch(trigger->pattern, name, 0) || !fnmatch(trigger->pattern, call, 0);
}

static bool list_type(struct triggers *triggers, const struct interest *interest,
                      const struct event_type *type)
{
    for (uint64_t set = interest->triggers; set; set &= set - 1)
        if (!ARRAY_PUSH(&triggers->list.items[__builtin_ctzll(set)].types, type))
            return false;
    return true;
}

/* As in `weft why`, the provider may be left out. */
static bool is_called(const char *name, const char *pattern)
{
    const char *colon = strchr(name, ':');
    return !fnmatch(pattern, name, 0) || (colon && !fnmatch(pattern, colon + 1, 0));
}

static bool wants(const struct trigger *trigger, const char *name)
{
    const char *exited = after_prefix(name, SYSCALL_EXIT_PREFIX);
    if (exited)
        return wants_exit(trigger, exited);
    /* These have no exit. */
    if (!strcmp(name, SYSCALL_ENTRY_PREFIX "exit") ||
        !strcmp(name, SYSCALL_ENTRY_PREFIX "exit_group"))
        return is_called(name, trigger->pattern) ||
               !strcmp(trigger->pattern, name + strlen(SYSCALL_ENTRY_PREFIX));
    /* It is a function's return that has the `dur`. */
    char function[1024];
    const char *suffix = strrchr(name, ':');
    bool is_return = trigger->filter && suffix && !strcmp(suffix, RETURN_SUFFIX);
    snprintf(function, sizeof function, "%.*s", is_return ? (int)(suffix - name) : 0, name);
    return is_called(name, trigger->pattern) ||
           (is_return && is_called(function, trigger->pattern));
}

static struct interest *study(struct triggers *triggers, const struct event_type *type)
{
    struct interest *interest =
        map_get_or_allocate(&triggers->interests, (uintptr_t)type, sizeof *interest);
    const char *entered = after_prefix(type->name, SYSCALL_ENTRY_PREFIX);
    bool is_exit = starts_with(type->name, SYSCALL_EXIT_PREFIX);
    if (!interest)
        return NULL;
    if (!strcmp(type->name, EXIT_EVENT))
        interest->role = ROLE_THREAD_END;
    if (!strcmp(type->name, EVENT_LOST))
        interest->role = ROLE_LOSS;
    for (size_t i = 0; i < triggers->list.count; i++) {
        const struct trigger *trigger = &triggers->list.items[i];
        if (entered && trigger->filter && wants_exit(trigger, entered))
            interest->role = ROLE_ENTRY;
        if (wants(trigger, type->name))
            interest->triggers |= UINT64_C(1) << i;
    }
    if (is_exit && interest->triggers)
        interest->role = ROLE_EXIT;
    return is_exit || list_type(triggers, interest, type) ? interest : NULL;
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

static const struct trigger *test_exit(struct triggers *triggers, struct interest *interest,
                                       const struct event *event)
{
    struct timed_event timed;
    bool is_new;
    if (!timed_calls_leave(&triggers->calls, &interest->timed, event, &timed, &is_new) ||
        (is_new && !list_type(triggers, interest, timed.event.type))) {
        triggers->has_no_memory = true;
        return NULL;
    }
    return first_match(triggers, interest->triggers, &timed.event);
}

const struct trigger *triggers_test(struct triggers *triggers, const struct event *event)
{
    struct interest *interest = map_get(&triggers->interests, (uintptr_t)event->type);
    if (UNLIKELY(!interest) && !(interest = study(triggers, event->type))) {
        triggers->has_no_memory = true;
        return NULL;
    }
    switch (interest->role) {
    case ROLE_ENTRY:
        triggers->has_no_memory |= !timed_calls_enter(&triggers->calls, event);
        break;
    case ROLE_EXIT:
        return test_exit(triggers, interest, event);
    case ROLE_THREAD_END:
        timed_calls_forget_thread(&triggers->calls, event);
        break;
    case ROLE_LOSS:
        timed_calls_forget_all(&triggers->calls);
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
