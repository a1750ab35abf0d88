/* The table of sources, and which of them --only and --without select. */
#include "record/session.h"

/* In the order of creation, which is also the order in which they hear of a process. */
// clang-format off
#define SOURCES(X) \
    X(process) X(mappings) X(syscalls) X(sched) X(samples) X(waits) X(counters) X(app) \
    X(tracepoints) X(probes)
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
        {settings->block, "--block", "app"},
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

struct error *session_choose_sources(struct session *session, const struct error *refusal)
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
    asked |= added;

    unsigned refused = 0;
    for (size_t i = 0; i < COUNT_OF(classes); i++) {
        if (!classes[i]->always && !(chosen >> i & 1))
            continue;
        if (refusal && classes[i]->needs_kernel)
            refused |= (unsigned)!classes[i]->always << i;
        else if (!ARRAY_PUSH(&session->sources, (struct active_source){classes[i]}))
            return error_no_memory();
    }
    AUTO_BUFFER struct buffer names = {0};
    if (refusal && (settings->target == TARGET_SYSTEM || settings->target == TARGET_CGROUP))
        return error_failed("cannot record %s: %s",
                            settings->target == TARGET_SYSTEM ? "the whole system" : "a cgroup",
                            refusal->message);
    if (refusal && refused & asked)
        return error_failed("cannot record %s: %s", join_names(&names, refused & asked),
                            refusal->message);
    if (refusal && refused)
        session_warn(session, "recording without %s: %s", join_names(&names, refused),
                     refusal->message);
    names.size = 0;
    return session_set_attribute(session, "sources", join_names(&names, chosen & ~refused));
}
