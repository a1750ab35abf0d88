/* The table of sources, and which of them --only and --without select. */
#include <errno.h>

#include "record/session.h"

/* In the order of creation, which is also the order in which they hear of a process. */
// clang-format off
#define SOURCES(X) \
    X(process) X(mappings) X(syscalls) X(sched) X(samples) X(waits) X(counters) X(app) \
    X(requests) X(light) X(tracepoints) X(probes) X(streamline)
// clang-format on

#define DECLARE(name) extern const struct source_class name##_source;
#define ADDRESS(name) &name##_source,

SOURCES(DECLARE)
static const struct source_class *const classes[] = {SOURCES(ADDRESS)};

struct error *split_lists(const struct text_list *lists, struct arena *arena,
                          struct text_list *words)
{
    for (size_t i = 0; i < lists->count; i++) {
        char *rest = arena_copy_text(arena, lists->items[i]);
        if (!rest)
            return error_no_memory();
        size_t before = words->count;
        for (char *word; (word = strsep(&rest, ", \n"));)
            if (*word && !ARRAY_PUSH(words, word))
                return error_no_memory();
        if (words->count == before)
            return error_usage("'%s' is an empty list", lists->items[i]);
    }
    return NULL;
}

static const char *join_names(struct buffer *text, unsigned set)
{
    for (size_t i = 0; i < COUNT_OF(classes); i++)
        if (set >> i & 1 && !classes[i]->always)
            buffer_printf(text, "%s%s", text->size ? ", " : "", classes[i]->name);
    return buffer_text(text);
}

/* The sources that have an option of their own; with settings, those for which it is given. */
static unsigned own_option_sources(const struct settings *settings)
{
    unsigned set = 0;
    for (size_t i = 0; i < COUNT_OF(classes); i++)
        if (classes[i]->is_asked_for && (!settings || classes[i]->is_asked_for(settings)))
            set |= 1U << i;
    return set;
}

static struct error *add_name(const char *name, unsigned *set)
{
    for (size_t i = 0; i < COUNT_OF(classes); i++) {
        if (!classes[i]->always && !classes[i]->is_asked_for &&
            strcmp(classes[i]->name, name) == 0) {
            *set |= 1U << i;
            return NULL;
        }
    }
    if (strcmp(name, "none") == 0)
        return NULL;
    AUTO_BUFFER struct buffer known = {0};
    return error_usage("there is no source called '%s'\nthe sources are: %s", name,
                       join_names(&known, ~own_option_sources(NULL)));
}

/* A set has a bit for each entry of the table. */
static struct error *parse_set(struct session *session, const struct text_list *lists,
                               unsigned *set)
{
    struct text_list names = {0};
    struct error *error = split_lists(lists, &session->texts, &names);
    for (size_t i = 0; !error && i < names.count; i++)
        error = add_name(names.items[i], set);
    free(names.items);
    return error;
}

/* An option for a source that is off would otherwise be ignored in silence. */
static struct error *check_options(const struct settings *settings, unsigned chosen,
                                   unsigned *implied)
{
    const struct {
        bool given;
        const char *option;
        const char *source;
    } uses[] = {
        {settings->syscalls.count, "-s", "syscalls"},
        {settings->frequency, "-F", "samples"},
        {settings->wait_threshold, "--wait-threshold", "waits"},
        {settings->counters.count, "--counters", "counters"},
        {settings->interval, "--interval", "counters"},
        {settings->app.count, "--app", "app"},
        {settings->lttng.count, "--lttng", "app"},
        {settings->block, "--block", "app"},
        {settings->tls, "--tls", "requests"},
    };
    for (size_t i = 0; i < COUNT_OF(uses); i++) {
        unsigned needed = 0;
        if (uses[i].given)
            TRY(add_name(uses[i].source, &needed));
        if (needed & ~chosen)
            return error_usage("%s is for the source '%s', which --only or --without leaves out",
                               uses[i].option, uses[i].source);
        *implied |= needed;
    }
    return NULL;
}

static bool is_chosen(const char *name, unsigned chosen)
{
    for (size_t i = 0; i < COUNT_OF(classes); i++)
        if (strcmp(classes[i]->name, name) == 0)
            return chosen >> i & 1;
    return false;
}

/* Both the trace and the user are told. */
static struct error *tell_what_is_missing(struct session *session, const struct error *refusal,
                                          unsigned chosen, unsigned refused)
{
    unsigned means = session->rootless.means;
    AUTO_BUFFER struct buffer missing = {0};
    join_names(&missing, refused);
    if (is_chosen("sched", chosen))
        buffer_printf(&missing, "%swake-ups", missing.size ? ", " : "");
    if (is_chosen("samples", chosen) || session->settings->stacks.count)
        buffer_printf(&missing, "%skernel stacks", missing.size ? ", " : "");
    const char *slowness = means & MEANS_PTRACE ? "system calls are slower through ptrace" : "";
    int cause = (int)strcspn(refusal->message, "\n");
    if (missing.size || *slowness)
        session_warn(session, "%s%s%s%s\nBPF has no such limits, but %.*s; %s",
                     missing.size ? "recording without " : "", buffer_text(&missing),
                     missing.size && *slowness ? "; " : "", slowness, cause, refusal->message,
                     refusal->message + cause + (refusal->message[cause] != '\0'));
    if (!means)
        buffer_printf(&missing, "%slife-cycle events", missing.size ? ", " : "");
    static const char *const names[] = {"/proc", "ptrace", "perf events", "ptrace, perf events"};
    TRY(session_set_attribute(session, "rootless", names[means]));
    return missing.size ? session_set_attribute(session, "left_out", buffer_text(&missing)) : NULL;
}

static struct error *refuse(const char *what, const struct error *refusal,
                            const struct error *stand_in_refusal)
{
    struct error *error = error_failed("cannot record %s: %s", what, refusal->message);
    if (stand_in_refusal)
        error = error_hint(error, "or, to do without: %s", stand_in_refusal->message);
    /* Tells the want of a means from a failure of one. */
    error->system_code = ENOTSUP;
    return error;
}

/* Takes out of `chosen` what cannot be had. ptrace disturbs a program, so it is the last resort. */
static const struct error *obstacle_to(unsigned stand_ins, const struct error *no_perf,
                                       const struct error *no_ptrace)
{
    return stand_ins & MEANS_PERF ? no_perf : stand_ins ? no_ptrace : NULL;
}

static struct error *do_without_kernel(struct session *session, const struct error *refusal,
                                       unsigned asked, unsigned *chosen)
{
    enum target_kind target = session->settings->target;
    if (target == TARGET_SYSTEM || target == TARGET_CGROUP)
        return refuse(target == TARGET_SYSTEM ? "the whole system" : "a cgroup", refusal, NULL);
    AUTO_ERROR struct error *no_perf = rootless_check(MEANS_PERF, session->targets);
    AUTO_ERROR struct error *no_ptrace = NULL;
    unsigned *means = &session->rootless.means;
    unsigned refused = 0;
    for (size_t i = 0; i < COUNT_OF(classes); i++) {
        unsigned stand_ins = classes[i]->stand_ins;
        if (classes[i]->always || !(*chosen >> i & 1) || !classes[i]->needs_kernel)
            continue;
        if (classes[i]->shares_ptrace && !(asked >> i & 1) && !(*means & MEANS_PTRACE))
            stand_ins &= ~(unsigned)MEANS_PTRACE;
        if (stand_ins & MEANS_PERF && !no_perf) {
            *means |= MEANS_PERF;
            continue;
        }
        if (stand_ins & MEANS_PTRACE && !no_ptrace && !(*means & MEANS_PTRACE))
            no_ptrace = rootless_check(MEANS_PTRACE, session->targets);
        if (stand_ins & MEANS_PTRACE && !no_ptrace)
            *means |= MEANS_PTRACE;
        else if (asked >> i & 1)
            return refuse(classes[i]->name, refusal, obstacle_to(stand_ins, no_perf, no_ptrace));
        else
            refused |= 1U << i;
    }
    if (!*means && !no_perf)
        *means = MEANS_PERF;
    *chosen &= ~refused;
    return tell_what_is_missing(session, refusal, *chosen, refused);
}

struct error *session_choose_sources(struct session *session, const struct error *refusal,
                                     const struct text_list *unavailable)
{
    const struct settings *settings = session->settings;
    unsigned asked = 0;
    unsigned unwanted = 0;
    TRY(parse_set(session, &settings->only, &asked));
    TRY(parse_set(session, &settings->without, &unwanted));
    unsigned chosen = (settings->only.count ? asked : ~0U) & ~unwanted;
    TRY(check_options(settings, chosen, &asked));
    unsigned added = own_option_sources(settings);
    if (settings->default_source && !settings->only.count) {
        if (!added)
            TRY(add_name(settings->default_source, &asked));
        chosen &= asked;
    }
    chosen = (chosen & ~own_option_sources(NULL)) | added;
    for (size_t i = 0; i < COUNT_OF(classes); i++)
        if (!classes[i]->is_optional || !classes[i]->is_optional(settings))
            asked |= added & 1U << i;

    for (size_t i = 0; i < COUNT_OF(classes); i++)
        for (size_t n = 0; n < unavailable->count; n++)
            if (strcmp(classes[i]->name, unavailable->items[n]) == 0)
                chosen &= ~(1U << i);
    if (refusal)
        TRY(do_without_kernel(session, refusal, asked, &chosen));
    for (size_t i = 0; i < COUNT_OF(classes); i++) {
        bool can_be_had = !refusal || !classes[i]->needs_kernel || session->rootless.means;
        if ((classes[i]->always ? can_be_had : chosen >> i & 1) &&
            !ARRAY_PUSH(&session->sources,
                        (struct active_source){classes[i], .is_asked_for = asked >> i & 1}))
            return error_no_memory();
    }
    if (session->rootless.means &&
        !ARRAY_PUSH(&session->sources, (struct active_source){&rootless_source}))
        return error_no_memory();
    AUTO_BUFFER struct buffer names = {0};
    return session_set_attribute(session, "sources", join_names(&names, chosen));
}
