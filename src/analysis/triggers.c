/*
 * A trigger names events, and may have a filter for them. Which triggers want a type of event is
 * worked out once, so most events cost one look-up. A request's name differs from event to event,
 * so those are matched as they come.
 */
#include "analysis/triggers.h"

#include <fnmatch.h>
#include <signal.h>

#include "base/text.h"
#include "model/fields.h"

#define BLANKS " \t\n"
#define EXAMPLES                                                                                   \
    "examples: 'shop:checkout if dur > 50ms', 'fsync if dur > 1s', 'GET /cart if failed'"

enum {
    TRIGGERS_MAX = 64,
};

static bool is_at_if(const char *text)
{
    return strncmp(text, "if", 2) == 0 && text[2] && strchr(BLANKS "(", text[2]);
}

/* A request's name has blanks. It is known by its first word, which is in capitals: GET, SELECT. */
static size_t measure_request_name(const char *start)
{
    size_t length = strcspn(start, BLANKS);
    if (strspn(start, "ABCDEFGHIJKLMNOPQRSTUVWXYZ*") != length || *start == '*')
        return 0;
    for (const char *word;
         *(word = start + length + strspn(start + length, BLANKS)) && !is_at_if(word);)
        length = (size_t)(word - start) + strcspn(word, BLANKS);
    return length;
}

static struct error *parse(struct triggers *triggers, struct trigger *trigger)
{
    const char *start = trigger->text + strspn(trigger->text, BLANKS);
    bool is_quoted = *start == '"';
    start += is_quoted;
    size_t length = is_quoted ? strcspn(start, "\"") : measure_request_name(start);
    if (is_quoted && !start[length])
        return error_usage("the name in '%s' has no closing quote", trigger->text);
    trigger->may_name_request = length;
    length = length || is_quoted ? length : strcspn(start, BLANKS);
    const char *rest = start + length + is_quoted;
    rest += strspn(rest, BLANKS);
    if (!length)
        return error_usage("it names no event\n" EXAMPLES);
    if (!(trigger->pattern = arena_copy(&triggers->arena, start, length)))
        return error_no_memory();
    if (!*rest)
        return NULL;
    if (!is_at_if(rest))
        return error_usage("expected 'if' and a filter, not '%s'\n" EXAMPLES, rest);
    return filter_create(rest + 2 + strspn(rest + 2, BLANKS), &trigger->filter);
}

/* A system call's bare name stands for its exit. */
static bool wants_exit(const struct trigger *trigger, const char *call)
{
    char name[128];
    snprintf(name, sizeof name, SYSCALL_EXIT_PREFIX "%s", call);
    return !fnmatch(trigger->pattern, name, 0) || !fnmatch(trigger->pattern, call, 0);
}

/* As in `weft why`, the provider may be left out. */
static bool is_called(const char *name, const char *pattern)
{
    const char *colon = strchr(name, ':');
    return !fnmatch(pattern, name, 0) || (colon && !fnmatch(pattern, colon + 1, 0));
}

static bool wants(const struct trigger *trigger, const struct replay_type *type)
{
    const struct event_meaning *meaning = &type->meaning;
    char name[1024];
    snprintf(name, sizeof name, "%.*s", (int)meaning->name.length, meaning->name.data);
    if (meaning->role == ROLE_CALL_EXIT)
        return wants_exit(trigger, name);
    /* These have no exit. */
    if (meaning->role == ROLE_CALL_ENTRY && starts_with(name, "exit") &&
        !strcmp(trigger->pattern, name))
        return true;
    /* It is a function's return that has the `dur`. */
    return is_called(type->type->name, trigger->pattern) ||
           (meaning->role == ROLE_SPAN_END && trigger->filter && is_called(name, trigger->pattern));
}

/* A type's data has a bit for each trigger that wants it. */
static void study(void *context, struct replay_type *type)
{
    struct triggers *triggers = context;
    for (size_t i = 0; i < triggers->list.count; i++) {
        struct trigger *trigger = &triggers->list.items[i];
        bool is_wanted = wants(trigger, type);
        bool adds_arguments = type->meaning.role == ROLE_CALL_ENTRY && trigger->filter &&
                              wants_exit(trigger, type->meaning.name.data);
        *(uint64_t *)type->data |= (uint64_t)is_wanted << i;
        type->keeps_arguments |= adds_arguments;
        trigger->has_matched |= is_wanted;
        if (is_wanted || adds_arguments ||
            (trigger->may_name_request && type->meaning.role == ROLE_REQUEST))
            replay_require(&triggers->replay, ARRAY_PUSH(&trigger->types, type->type));
    }
}

bool triggers_need(const struct triggers *triggers, const struct event_type *type)
{
    struct replay_type studied = {.type = type, .meaning = meaning_of(type)};
    enum event_role role = studied.meaning.role;
    /* Only the kinds that come in floods are worth leaving out. */
    bool is_needed = !role_is_call(role) && !role_is_of_scheduler(role) && role != ROLE_REQUEST &&
                     role != ROLE_SAMPLE;
    for (size_t i = 0; i < triggers->list.count && !is_needed; i++) {
        const struct trigger *trigger = &triggers->list.items[i];
        is_needed = wants(trigger, &studied) ||
                    (role == ROLE_REQUEST && trigger->may_name_request) ||
                    (role == ROLE_CALL_ENTRY && wants_exit(trigger, studied.meaning.name.data));
    }
    return is_needed;
}

static void test_step(struct triggers *triggers)
{
    uint64_t set = *(const uint64_t *)triggers->replay.step.type->data;
    for (; set && !triggers->fired; set &= set - 1) {
        const struct trigger *trigger = &triggers->list.items[__builtin_ctzll(set)];
        if (!trigger->filter || replay_matches(&triggers->replay, trigger->filter))
            triggers->fired = trigger;
    }
}

/* An exit is tested here, while its entry is still at hand. */
static void test_call(void *triggers, const struct system_call *call)
{
    if (call->exit)
        test_step(triggers);
}

static void test_request(void *context, const struct replay_request *request)
{
    struct triggers *triggers = context;
    char name[1024];
    snprintf(name, sizeof name, "%.*s", (int)request->name.length, request->name.data);
    for (size_t i = 0; i < triggers->list.count && !triggers->fired; i++) {
        struct trigger *trigger = &triggers->list.items[i];
        if (!trigger->may_name_request || fnmatch(trigger->pattern, name, 0) != 0)
            continue;
        trigger->has_matched = true;
        if (!trigger->filter || replay_matches(&triggers->replay, trigger->filter))
            triggers->fired = trigger;
    }
}

/* That all its requests were quick is no sign of a mistake in a trigger's name. */
static void match_summary(void *context, const struct request_summary *summary)
{
    struct triggers *triggers = context;
    char name[1024];
    snprintf(name, sizeof name, "%.*s", (int)summary->kind.name.length, summary->kind.name.data);
    for (size_t i = 0; i < triggers->list.count; i++) {
        struct trigger *trigger = &triggers->list.items[i];
        if (!trigger->has_matched &&
            (!strcmp(trigger->pattern, request_type.name) ||
             (trigger->may_name_request && fnmatch(trigger->pattern, name, 0) == 0)))
            trigger->has_matched =
                replay_require(&triggers->replay, ARRAY_PUSH(&trigger->types, &request_type));
    }
}

struct error *triggers_init(struct triggers *triggers, const char *const *texts, size_t count)
{
    if (count > TRIGGERS_MAX)
        return error_usage("--trigger is given more than %d times", TRIGGERS_MAX);
    triggers->replay = (struct replay){{.type = study}, triggers, .type_size = sizeof(uint64_t)};
    for (size_t i = 0; i < count; i++) {
        if (!ARRAY_PUSH(&triggers->list, (struct trigger){texts[i]}))
            return error_no_memory();
        struct trigger *trigger = &triggers->list.items[i];
        struct error *error = parse(triggers, trigger);
        if (error)
            return error_wrap(error, "--trigger");
        if (trigger->may_name_request || !strcmp(trigger->pattern, request_type.name))
            triggers->replay.hooks.request_summary = match_summary;
        if (trigger->may_name_request)
            triggers->replay.hooks.request = test_request;
        if (trigger->filter)
            triggers->replay.hooks.call = test_call;
        if (trigger->filter && filter_names(trigger->filter, "file"))
            triggers->replay.needs |= REPLAY_FILES;
    }
    replay_start(&triggers->replay, NULL);
    return NULL;
}

void triggers_deinit(struct triggers *triggers)
{
    replay_deinit(&triggers->replay);
    for (size_t i = 0; i < triggers->list.count; i++) {
        filter_destroy_scoped(&triggers->list.items[i].filter);
        free(triggers->list.items[i].types.items);
    }
    free(triggers->list.items);
    error_destroy(triggers->failure);
    arena_deinit(&triggers->arena);
}

/* The name of the signal, if this exit is that of a process that has crashed; otherwise NULL. */
static const char *crash_signal(const struct event *exit)
{
    /* Those that dump core, and the one with which the kernel ends a process that is too large. */
    static const int fatal[] = {SIGQUIT, SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE,
                                SIGSEGV, SIGSYS, SIGXCPU, SIGXFSZ, SIGKILL};
    int field = integer_field(exit->type, "signal");
    if (!exit->task || exit->task->pid != exit->task->tid || !value_at(exit, field))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(fatal); i++)
        if (exit->values[field].i == fatal[i])
            return field_label(&exit->type->fields[field], fatal[i]);
    return NULL;
}

const char *triggers_test(struct triggers *triggers, const struct event *event, bool *is_crash)
{
    triggers->fired = NULL;
    if (triggers->failure || (triggers->failure = replay_add(&triggers->replay, event)))
        return NULL;
    enum event_role role = triggers->replay.step.type->meaning.role;
    if (role != ROLE_CALL_EXIT || !triggers->replay.hooks.call)
        test_step(triggers);
    const char *signal = role == ROLE_EXIT && !triggers->fired ? crash_signal(event) : NULL;
    *is_crash = signal;
    if (LIKELY(!signal))
        return triggers->fired ? triggers->fired->text : NULL;
    snprintf(triggers->crash, sizeof triggers->crash, "%s (%d) died of %s", event->task->comm,
             event->task->pid, signal);
    return triggers->crash;
}

struct error *triggers_check(struct triggers *triggers)
{
    if (triggers->failure)
        return error_no_memory();
    for (size_t i = 0; i < triggers->list.count; i++) {
        const struct trigger *trigger = &triggers->list.items[i];
        struct error *error =
            trigger->filter && trigger->has_matched
                ? replay_check_filter(trigger->filter, trigger->types.items, trigger->types.count)
                : NULL;
        if (error)
            return error_wrap(error, "--trigger '%s'", trigger->text);
    }
    return NULL;
}

const char *triggers_next_unmatched(const struct triggers *triggers, size_t *position)
{
    while (*position < triggers->list.count)
        if (!triggers->list.items[(*position)++].has_matched)
            return triggers->list.items[*position - 1].pattern;
    return NULL;
}
