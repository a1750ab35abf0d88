#include "record/sources/app/selection.h"

#include "binary/app_definition.h"
#include "model/lttng_wire.h"
#include "record/sources/app/lttng_layout.h"

#define BLANKS " \t\n"
#define EXAMPLES "examples: 'shop:*', 'shop:*@warning', '!shop:tick', 'shop:order if total > 100'"

static const char *option_of(bool is_for_lttng)
{
    return is_for_lttng ? "--lttng" : "--app";
}

static struct error *add_rule(struct app_selection *selection, char *item, bool is_for_lttng,
                              struct selection_condition *condition)
{
    struct selection_rule rule = {
        .excludes = *item == '!', .is_for_lttng = is_for_lttng, .condition = condition};
    item += rule.excludes;
    char *level = strchr(item, '@');
    if (level) {
        *level++ = '\0';
        int number = level_from_name(level);
        if (number < 0 && is_for_lttng)
            number = lttng_level_from_name(level);
        if (number < 0)
            return error_usage(
                "there is no level '%s'\nthe levels are debug, info, warning and error%s", level,
                is_for_lttng ? ", and LTTng's own, such as notice and debug_line" : "");
        rule.level = (unsigned)number;
    }
    if (rule.excludes && (level || condition))
        return error_usage("an exclusion takes neither a level nor a filter\n" EXAMPLES);
    if (strpbrk(item, "[;") || (!*item && !level))
        return error_usage("'%s' is not a name, or a glob made with * and ?\n" EXAMPLES, item);
    AUTO_BUFFER struct buffer glob = {0};
    buffer_printf(&glob, "%s%s", *item ? item : "*", strpbrk(item, ":*") || !*item ? "" : ":*");
    rule.glob = arena_copy_text(&selection->arena, buffer_text(&glob));
    return rule.glob && ARRAY_PUSH(&selection->rules, rule) ? NULL : error_no_memory();
}

static struct error *add_condition(struct app_selection *selection, const char *argument,
                                   const char *rest, struct selection_condition **condition)
{
    if (strncmp(rest, "if", 2) != 0 || !rest[2] || !strchr(BLANKS "(", rest[2]))
        return error_usage("expected 'if' and a filter, not '%s'\n" EXAMPLES, rest);
    *condition = arena_allocate(&selection->arena, sizeof(**condition));
    if (!*condition || !ARRAY_PUSH(&selection->conditions, *condition))
        return error_no_memory();
    (*condition)->argument = argument;
    return filter_create(rest + 2 + strspn(rest + 2, BLANKS), &(*condition)->filter);
}

static struct error *add_argument(struct app_selection *selection, const char *argument,
                                  bool is_for_lttng)
{
    const char *start = argument + strspn(argument, BLANKS);
    size_t length = strcspn(start, BLANKS);
    const char *rest = start + length + strspn(start + length, BLANKS);
    struct selection_condition *condition = NULL;
    if (*rest)
        TRY(add_condition(selection, argument, rest, &condition));
    if (condition)
        condition->option = option_of(is_for_lttng);
    char *items = arena_copy(&selection->arena, start, length);
    if (!items)
        return error_no_memory();
    while (items)
        TRY(add_rule(selection, strsep(&items, ","), is_for_lttng, condition));
    return NULL;
}

/* A span's stack is taken at its begin as well as its end, under either name. */
static struct error *add_stacks(struct app_selection *selection, const char *argument)
{
    char *items = arena_copy_text(&selection->arena, argument);
    if (!items)
        return error_no_memory();
    while (items) {
        char *glob = strsep(&items, ",");
        char *suffix = strrchr(glob, ':');
        if (suffix && suffix != strchr(glob, ':') && strcmp(suffix, ":begin") == 0)
            *suffix = '\0';
        if ((suffix || strcmp(glob, "*") == 0) && !strpbrk(glob, BLANKS ";@") &&
            !ARRAY_PUSH(&selection->stacks,
                        (struct selection_rule){.glob = glob, .matched = !suffix}))
            return error_no_memory();
    }
    return NULL;
}

/* Where nothing is named but exclusions, all else is wanted. */
static struct error *add_arguments(struct app_selection *selection, const struct text_list *list,
                                   bool is_for_lttng)
{
    size_t first = selection->rules.count;
    for (size_t i = 0; i < list->count; i++) {
        struct error *error = add_argument(selection, list->items[i], is_for_lttng);
        if (error)
            return error_wrap(error, "%s", option_of(is_for_lttng));
    }
    for (size_t i = first; i < selection->rules.count; i++)
        if (!selection->rules.items[i].excludes)
            return NULL;
    struct selection_rule all = {.glob = "*", .is_for_lttng = is_for_lttng, .matched = true};
    return ARRAY_PUSH(&selection->rules, all) ? NULL : error_no_memory();
}

struct error *selection_init(struct app_selection *selection, const struct settings *settings)
{
    TRY(add_arguments(selection, &settings->app, false));
    if (settings->lttng.count)
        TRY(add_arguments(selection, &settings->lttng, true));
    for (size_t i = 0; i < settings->stacks.count; i++)
        TRY(add_stacks(selection, settings->stacks.items[i]));
    /* The names of these have colons too, so a glob that matches nothing here may be for them. */
    if (settings->probes.count || settings->bpf_objects.count || settings->tracepoints.count)
        for (size_t i = 0; i < selection->stacks.count; i++)
            selection->stacks.items[i].matched = true;
    return NULL;
}

void selection_deinit(struct app_selection *selection)
{
    for (size_t i = 0; i < selection->conditions.count; i++) {
        struct selection_condition *condition = selection->conditions.items[i];
        filter_destroy_scoped(&condition->filter);
        free(condition->types.items);
    }
    free(selection->conditions.items);
    free(selection->rules.items);
    free(selection->stacks.items);
    arena_deinit(&selection->arena);
}

void selection_describe(const struct app_selection *selection, struct buffer *out, size_t room)
{
    size_t start = out->size;
    for (size_t i = 0; i < selection->stacks.count; i++)
        buffer_printf(out, " stack=%s", selection->stacks.items[i].glob);
    if (out->size - start > room / 2) {
        out->size = start;
        buffer_append_text(out, " stack=*");
    }
    size_t middle = out->size;
    bool has_lttng = false;
    for (size_t i = 0; i < selection->rules.count; i++) {
        const struct selection_rule *rule = &selection->rules.items[i];
        buffer_printf(out, " %s%s=%s", rule->is_for_lttng ? LTTNG_KEY_PREFIX : "",
                      rule->excludes ? "off" : "on", rule->glob);
        has_lttng |= rule->is_for_lttng;
        if (rule->level)
            buffer_printf(out, "@%u", rule->level);
    }
    if (out->size - start > room) {
        out->size = middle;
        buffer_append_text(out, has_lttng ? " on=* " LTTNG_KEY_PREFIX "on=*" : " on=*");
    }
}

static bool rule_matches(struct selection_rule *rule, const char *name, unsigned level)
{
    bool matches = level >= rule->level && app_glob_matches(rule->glob, strlen(rule->glob), name);
    rule->matched |= matches;
    return matches;
}

bool selection_judge(struct app_selection *selection, const char *name, unsigned level,
                     bool is_lttng, const struct event_type *type, bool is_end,
                     struct selection_verdict *verdict)
{
    *verdict = (struct selection_verdict){0};
    for (size_t i = 0; i < selection->stacks.count; i++)
        rule_matches(&selection->stacks.items[i], name, level);
    for (size_t i = 0; i < selection->rules.count; i++)
        if (selection->rules.items[i].excludes &&
            selection->rules.items[i].is_for_lttng == is_lttng &&
            rule_matches(&selection->rules.items[i], name, level))
            return true;
    if (selection->conditions.count &&
        !(verdict->filters =
              arena_allocate(&selection->arena, selection->rules.count * sizeof(void *))))
        return false;
    for (size_t i = 0; i < selection->rules.count; i++) {
        struct selection_rule *rule = &selection->rules.items[i];
        if (rule->excludes || rule->is_for_lttng != is_lttng || !rule_matches(rule, name, level))
            continue;
        verdict->all |= !rule->condition;
        if (!rule->condition)
            continue;
        if (!ARRAY_PUSH(&rule->condition->types, type))
            return false;
        /* A filter on the fields of a begin decides for its end too, and is not asked again. */
        AUTO_ERROR struct error *foreign =
            is_end ? filter_check(rule->condition->filter, &type, 1) : NULL;
        if (!foreign)
            verdict->filters[verdict->filter_count++] = rule->condition->filter;
    }
    return true;
}

struct error *selection_check_filters(const struct app_selection *selection)
{
    for (size_t i = 0; i < selection->conditions.count; i++) {
        const struct selection_condition *condition = selection->conditions.items[i];
        if (!condition->types.count)
            continue;
        struct error *error =
            filter_check(condition->filter, condition->types.items, condition->types.count);
        if (error)
            return error_wrap(error, "%s '%s'", condition->option, condition->argument);
    }
    return NULL;
}

void selection_warn_of_unmatched(const struct app_selection *selection, struct session *session)
{
    static const char advice[] = "see what a program has with: weft list events BINARY";
    for (size_t i = 0; i < selection->rules.count; i++) {
        const struct selection_rule *rule = &selection->rules.items[i];
        if (rule->matched || rule->excludes)
            continue;
        if (rule->is_for_lttng)
            session_warn(session,
                         "--lttng: no provider with an event that matches '%s' was loaded\n"
                         "Weft cannot reach one in a static, setuid or 32-bit program",
                         rule->glob);
        else
            session_warn(session, "--app: no event that matches '%s' was fired\n%s", rule->glob,
                         advice);
    }
    for (size_t i = 0; i < selection->stacks.count; i++)
        if (!selection->stacks.items[i].matched)
            session_warn(session, "--stacks: no application event that matches '%s' was fired\n%s",
                         selection->stacks.items[i].glob, advice);
}
