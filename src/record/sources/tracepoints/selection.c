#include "record/sources/tracepoints/selection.h"

#include <ctype.h>

#define SEPARATORS ", \t\n"

/* What the requests so far make of one of the kernel's tracepoints. */
struct choice {
    struct ftrace_format *format;
    const char *condition; /* NULL for none */
    enum demand demand;
};

/* Ends the patterns at the word "if", and returns what follows it; or NULL. */
static const char *cut_condition(char *request)
{
    for (char *word = request; (word = strstr(word, "if")); word++) {
        if (word > request && isspace((unsigned char)word[-1]) &&
            !isalnum((unsigned char)word[2]) && word[2] != '_') {
            *word = 0;
            return word + 2 + strspn(word + 2, " \t");
        }
    }
    return NULL;
}

/* A tracepoint that is asked for twice is recorded once, where either filter holds. */
static struct error *add_condition(struct arena *arena, struct choice *choice,
                                   const char *condition)
{
    if (!choice->demand || !condition) {
        choice->condition = condition;
    } else if (choice->condition && choice->condition != condition) {
        AUTO_BUFFER struct buffer either = {0};
        buffer_printf(&either, "(%s) || (%s)", choice->condition, condition);
        choice->condition = arena_copy_text(arena, buffer_text(&either));
        if (!choice->condition || either.failed)
            return error_no_memory();
    }
    return NULL;
}

typedef ARRAY(const struct event_type *) type_list;

static struct error *add_pattern(struct tracefs *tracefs, struct choice *choices,
                                 const char *pattern, const char *condition, type_list *types)
{
    bool is_optional = *pattern == '?' && pattern[1];
    pattern = strcmp(pattern, "all") == 0 ? "*" : pattern + is_optional;
    if (!is_optional)
        TRY(tracefs_check_pattern(tracefs, pattern));
    const char *name = strpbrk(pattern, ":/");
    for (size_t i = 0; i < tracefs->events.count; i++) {
        struct tracefs_event event = tracefs->events.items[i];
        struct choice *choice = &choices[i];
        if (!tracefs_event_matches(event, pattern))
            continue;
        if (!choice->format)
            TRY(tracefs_read_format(tracefs, event, &choice->format));
        TRY(add_condition(&tracefs->arena, choice, condition));
        bool is_named = strcmp(name ? name + 1 : pattern, event.name) == 0;
        enum demand demand = is_optional ? DEMAND_OPTIONAL : is_named ? DEMAND_NAME : DEMAND_GLOB;
        choice->demand = MAX(choice->demand, demand);
        if (!ARRAY_PUSH(types, &choice->format->type))
            return error_no_memory();
    }
    return NULL;
}

static struct error *add_request(struct tracefs *tracefs, struct choice *choices,
                                 const char *request, type_list *types)
{
    char *patterns = arena_copy_text(&tracefs->arena, request);
    if (!patterns)
        return error_no_memory();
    const char *condition = cut_condition(patterns);
    CLEANUP(filter_destroy_scoped) struct filter *filter = NULL;
    if (condition)
        TRY(filter_create(condition, &filter));
    if (!patterns[strspn(patterns, SEPARATORS)])
        return error_usage("-e '%s' names no tracepoint\nsee them all with: weft list tracepoints",
                           request);
    types->count = 0;
    for (const char *pattern; (pattern = strsep(&patterns, SEPARATORS));)
        if (*pattern)
            TRY(add_pattern(tracefs, choices, pattern, condition, types));
    return filter && types->count ? filter_check(filter, types->items, types->count) : NULL;
}

struct error *tracepoint_selection_parse(struct tracepoint_selection *selection,
                                         struct tracefs *tracefs, const struct text_list *requests)
{
    AUTO_FREE struct choice *choices = calloc(tracefs->events.count + 1, sizeof *choices);
    if (!choices)
        return error_no_memory();
    type_list types = {0};
    struct error *error = NULL;
    for (size_t i = 0; !error && i < requests->count; i++)
        error = add_request(tracefs, choices, requests->items[i], &types);
    free(types.items);
    TRY(error);
    for (const struct choice *choice = choices; choice < choices + tracefs->events.count;
         choice++) {
        if (!choice->demand)
            continue;
        if (!ARRAY_PUSH(selection, (struct tracepoint){choice->format, .demand = choice->demand}))
            return error_no_memory();
        if (choice->condition)
            TRY(filter_create(choice->condition, &selection->items[selection->count - 1].filter));
    }
    return NULL;
}

bool tracepoint_selection_is_optional(const struct text_list *requests)
{
    for (size_t i = 0; i < requests->count; i++) {
        const char *pattern = requests->items[i];
        for (; *pattern == '?'; pattern += strspn(pattern, SEPARATORS))
            pattern += strcspn(pattern, SEPARATORS);
        if (*pattern || pattern == requests->items[i])
            return false;
    }
    return true;
}

void tracepoint_selection_deinit(struct tracepoint_selection *selection)
{
    for (size_t i = 0; i < selection->count; i++)
        filter_destroy_scoped(&selection->items[i].filter);
    free(selection->items);
}
