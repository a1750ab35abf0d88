/*
 * Sets a session up with as much as can be had. Whether the kernel takes a program, or allows a
 * perf event, shows only on trying, and by then other sources have attached programs that share its
 * maps. So after a failure that can be done without, all is taken down and tried again with less:
 * without that source, if it was only on by default; or without BPF, if the kernel refused a
 * program that is needed. The user hears only of the attempt that succeeds.
 */
#include <errno.h>
#include <sys/epoll.h>

#include "record/kernel.h"
#include "record/session.h"

struct session_setup {
    struct error *refusal;        /* why BPF is not used, or NULL */
    struct text_list unavailable; /* the default sources that have failed */
    struct buffer reasons;        /* for those, a line each */
    struct buffer warnings;       /* of this attempt, each with its NUL */
    const struct active_source *failed;
};

static struct error *start_kernel(struct session *session)
{
    TRY(kernel_create(kernel_ring_size(session), session->settings->buffer_size != 0,
                      session->memory, &session->kernel));
    struct kernel *kernel = session->kernel;
    kernel->constants.cgroup_id = session->targets->cgroup_id;
    kernel->constants.whole_system = session->settings->target == TARGET_SYSTEM;
    for (size_t i = 0; i < kernel->reader_count; i++)
        TRY(merge_add(&session->merge, &kernel->readers[i].stream));
    return NULL;
}

static struct error *read_stack_requests(struct session *session)
{
    struct text_list patterns = {0};
    struct error *error = split_lists(&session->settings->stacks, &session->texts, &patterns);
    for (size_t i = 0; !error && i < patterns.count; i++)
        if (!ARRAY_PUSH(&session->stack_requests, (struct stack_request){patterns.items[i]}))
            error = error_no_memory();
    free(patterns.items);
    return error;
}

static struct error *check_stack_requests(const struct session *session)
{
    for (size_t i = 0; i < session->stack_requests.count; i++) {
        const struct stack_request *request = &session->stack_requests.items[i];
        /* An application's events are not known until it runs. */
        bool may_match_later = strchr(request->pattern, ':') && session_has_source(session, "app");
        if (!request->matched && !may_match_later)
            return error_usage("--stacks: no event of this recording is called '%s'\n"
                               "give event names or globs, system calls' names, or 'syscalls'",
                               request->pattern);
    }
    return NULL;
}

static size_t count_matched_stack_requests(const struct session *session)
{
    size_t count = 0;
    for (size_t i = 0; i < session->stack_requests.count; i++)
        count += session->stack_requests.items[i].matched;
    return count;
}

static void hold_warning(void *setup, const char *message)
{
    buffer_append(&((struct session_setup *)setup)->warnings, message, strlen(message) + 1);
}

static struct error *create_sources(struct session *session, struct session_setup *setup)
{
    session->wakers = epoll_create1(EPOLL_CLOEXEC);
    if (session->wakers < 0)
        return error_system(errno, "cannot create an epoll descriptor");
    TRY(read_stack_requests(session));
    TRY(session_choose_sources(session, setup->refusal, &setup->unavailable));
    if (!setup->refusal)
        TRY(start_kernel(session));
    session_watch_for_gaps(session);
    for (size_t i = 0; i < session->sources.count; i++) {
        struct active_source *source = &session->sources.items[i];
        size_t matched = count_matched_stack_requests(session);
        struct error *error = source->class->create(session, &source->state);
        /* To ask for the stacks of its events is to ask for the source. */
        source->is_asked_for |= count_matched_stack_requests(session) > matched;
        if (error) {
            setup->failed = error->kind == ERROR_USAGE ? NULL : source;
            return error;
        }
        source->created = true;
    }
    if (session->kernel)
        kernel_forget_types(session->kernel);
    return check_stack_requests(session);
}

/* Takes the error, and returns NULL if there is a lesser way to try. */
static struct error *settle_for_less(struct session *session, struct session_setup *setup,
                                     struct error *failure)
{
    const struct source_class *class = setup->failed->class;
    bool is_needed = class->always || setup->failed->is_asked_for;
    bool was_refused = session->kernel && session->kernel->has_refused;
    if (is_needed && !(was_refused && (class->always || class->stand_ins)))
        return error_wrap(failure, "cannot record %s", class->name);
    AUTO_ERROR struct error *error = failure;
    int cause = (int)strcspn(error->message, "\n");
    if (is_needed) {
        setup->refusal =
            error_failed("for '%s', %.*s%s", class->name, cause, error->message,
                         error->message[cause] ? error->message + cause : "\n" KERNEL_NEEDED);
        setup->unavailable.count = setup->reasons.size = 0;
        return NULL;
    }
    buffer_printf(&setup->reasons, "\n%s: %.*s", class->name, cause, error->message);
    return ARRAY_PUSH(&setup->unavailable, class->name) ? NULL : error_no_memory();
}

/* If a source is left out, one message has that and whatever else is amiss. */
static struct error *tell_user(struct session *session, struct session_setup *setup)
{
    AUTO_BUFFER struct buffer names = {0};
    for (size_t i = 0; i < setup->unavailable.count; i++)
        buffer_printf(&names, "%s%s", i ? ", " : "", setup->unavailable.items[i]);
    for (size_t at = 0; at < setup->warnings.size;) {
        const char *warning = (const char *)setup->warnings.data + at;
        if (names.size)
            buffer_printf(&setup->reasons, "\n%s", warning);
        else
            session_warn(session, "%s", warning);
        at += strlen(warning) + 1;
    }
    if (!names.size)
        return NULL;
    session_warn(session, "recording without %s%s", buffer_text(&names),
                 buffer_text(&setup->reasons));
    return session_set_attribute(session, "left_out", buffer_text(&names));
}

static void setup_deinit(struct session_setup *setup)
{
    error_destroy(setup->refusal);
    free(setup->unavailable.items);
    buffer_deinit(&setup->reasons);
    buffer_deinit(&setup->warnings);
}

struct error *session_init(struct session *session, const struct settings *settings,
                           struct recorder_listener listener, struct targets *targets,
                           const struct memory_plan *memory)
{
    CLEANUP(setup_deinit) struct session_setup setup = {rootless_reason()};
    for (;;) {
        *session = (struct session){
            .settings = settings,
            .listener = {&setup, hold_warning},
            .targets = targets,
            .memory = memory,
        };
        setup.warnings.size = 0;
        setup.failed = NULL;
        struct error *error = create_sources(session, &setup);
        if (!error && memory_plan_is_tight(memory))
            session_warn(session, "%s, so rings and caches are smaller than usual",
                         memory_describe(memory->room).text);
        session->listener = listener;
        if (!setup.failed)
            return error ?: tell_user(session, &setup);
        TRY(settle_for_less(session, &setup, error));
        session_deinit(session);
    }
}

struct error *session_start(struct session *session)
{
    SESSION_CALL_SOURCES(session, begin);
    TRY(targets_mark(session->targets, session));
    for (size_t i = 0; i < session->sources.count; i++) {
        const struct active_source *source = &session->sources.items[i];
        if (source->class->start)
            TRY(source->class->start(source->state));
    }
    return NULL;
}

void session_deinit(struct session *session)
{
    if (session->kernel)
        kernel_detach(session->kernel);
    spread_end(session);
    if (session->writer)
        writer_destroy(TAKE(session->writer));
    while (session->sources.count) {
        const struct active_source *source = &session->sources.items[--session->sources.count];
        if (source->created)
            source->class->destroy(source->state);
    }
    if (session->kernel)
        kernel_destroy(session->kernel);
    merge_deinit(&session->merge);
    task_table_deinit(&session->tasks);
    error_destroy(session->failure);
    free(session->sources.items);
    free(session->stack_requests.items);
    free(session->attributes.items);
    free(session->environment.items);
    arena_deinit(&session->texts);
    close_scoped(&session->wakers);
    *session = (struct session){.wakers = -1};
}
