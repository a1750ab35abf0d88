/* Lowers a spec's expressions at each site, and judges how they fared over all of them. */
#include <stdarg.h>

#include "binary/file.h"
#include "probe/events.h"

void probe_plan_deinit(struct probe_plan *plan)
{
    for (size_t i = 0; i < plan->events.count; i++)
        free(plan->events.items[i]->sites.items);
    for (size_t i = 0; i < plan->outcomes.count; i++)
        error_destroy(plan->outcomes.items[i].error);
    free(plan->events.items);
    free(plan->notes.items);
    free(plan->outcomes.items);
    file_release(plan->file);
    if (plan->root > 0)
        close(plan->root);
    arena_deinit(&plan->arena);
    *plan = (struct probe_plan){0};
}

struct error *probe_plan_note(struct probe_plan *plan, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *text = NULL;
    if (vasprintf(&text, format, arguments) < 0)
        text = NULL;
    va_end(arguments);
    for (size_t i = 0; text && i < plan->notes.count; i++)
        if (!strcmp(plan->notes.items[i], text))
            return NULL;
    const char *kept = text ? arena_copy_text(&plan->arena, text) : NULL;
    return kept && ARRAY_PUSH(&plan->notes, kept) ? NULL : error_no_memory();
}

static struct field_outcome *outcome_of(struct probe_plan *plan, const char *name)
{
    for (size_t i = 0; i < plan->outcomes.count; i++)
        if (!strcmp(plan->outcomes.items[i].name, name))
            return &plan->outcomes.items[i];
    struct field_outcome outcome = {arena_copy_text(&plan->arena, name)};
    if (!outcome.name || !ARRAY_PUSH(&plan->outcomes, outcome))
        return NULL;
    return &plan->outcomes.items[plan->outcomes.count - 1];
}

/* One site in the making. */
struct site_draft {
    struct probe_plan *plan;
    struct lowering lowering;
    struct site_layout layout;
};

static void draft_destroy(struct site_draft *draft)
{
    arena_deinit(&draft->lowering.scratch);
    free(draft);
}
DEFINE_CLEANUP(struct site_draft, draft_destroy)

static void judge_last_field(struct site_draft *draft, const char *hint, bool is_mistake,
                             struct field_outcome *outcome)
{
    const struct site_layout *layout = &draft->layout;
    struct shape_coverage coverage = {0};
    shape_cover(&layout->shapes[layout->field_count - 1],
                &(struct site){.fetches = layout->fetches}, &coverage);
    outcome->sites++;
    if (!coverage.unknown)
        return;
    outcome->partial += coverage.known != 0;
    outcome->missing += !coverage.known;
    outcome->mistaken += !coverage.known && (is_mistake || coverage.reason == reason_optimised_out);
    if (!outcome->reason) {
        outcome->reason = arena_copy_text(&draft->plan->arena, coverage.reason);
        outcome->hint = hint ? arena_copy_text(&draft->plan->arena, hint) : NULL;
    }
}

/* An expression that makes no sense at this site may at another, so here it is only null. */
static struct error *add_field(struct site_draft *draft, const struct expression *expression,
                               bool was_named)
{
    static struct ctype no_type = {CTYPE_OPAQUE};
    if (field_index(draft->layout.fields, draft->layout.field_count, expression->text) >= 0)
        return NULL;
    struct field_outcome *outcome = outcome_of(draft->plan, expression->text);
    if (!outcome)
        return error_no_memory();
    outcome->was_named |= was_named;
    struct evaluated_object object;
    AUTO_ERROR struct error *error = object_evaluate(&draft->lowering, expression, &object);
    if (error && error->kind != ERROR_USAGE)
        return TAKE(error);
    if (error)
        object = (struct evaluated_object){&no_type};
    TRY(layout_add(&draft->layout, &draft->lowering, expression->text, &object));
    if (error) {
        static const struct slot_gap gap = {0, UINT32_MAX, "it does not exist there"};
        draft->layout.fetches[draft->layout.slot_count - 1].gaps = &gap;
    }
    judge_last_field(draft, object.hint, error != NULL, outcome);
    if (error && !outcome->error)
        outcome->error = TAKE(error);
    return NULL;
}

static struct error *add_class(struct site_draft *draft, enum variable_class class,
                               const char *text)
{
    struct scope *scope = draft->lowering.scope;
    name_list names = {0};
    struct error *error = scope->list(scope, class, &names);
    for (size_t i = 0; !error && i < names.count; i++) {
        struct expression variable = {EXPRESSION_NAME, names.items[i], names.items[i]};
        error = add_field(draft, &variable, false);
    }
    free(names.items);
    if (!error && scope->is_untyped)
        return add_field(draft, &(struct expression){EXPRESSION_NAME, text, text}, true);
    return error;
}

static struct error *add_expression(struct site_draft *draft, const struct expression *expression)
{
    if (!strcmp(expression->text, "$args"))
        return add_class(draft, VARIABLES_ARGUMENTS, expression->text);
    if (!strcmp(expression->text, "$locals"))
        return add_class(draft, VARIABLES_LOCALS, expression->text);
    return add_field(draft, expression, true);
}

/* A name that starts with no variable may be an enum's label. The filter's own check judges it. */
static struct error *add_filter_name(struct site_draft *draft, const char *name)
{
    const struct expression *expression, *root;
    TRY(expression_parse(name, &draft->lowering.scratch, &expression));
    for (root = expression; root->operand;)
        root = root->operand;
    struct evaluated_object object;
    AUTO_ERROR struct error *error = object_evaluate(&draft->lowering, root, &object);
    if (error && root->kind == EXPRESSION_NAME && *root->name != '$')
        return error->kind == ERROR_USAGE ? NULL : TAKE(error);
    return add_field(draft, expression, true);
}

#define STRING_ADDRESS "(void *)&(%s)[0]"

static struct error *add_string_address(struct site_draft *draft, const char *field)
{
    char text[SPEC_LENGTH_MAX + sizeof STRING_ADDRESS];
    const struct expression *expression;
    snprintf(text, sizeof text, STRING_ADDRESS, field);
    TRY(expression_parse(text, &draft->lowering.scratch, &expression));
    return add_field(draft, expression, false);
}

const struct shape *probe_event_string_address(const struct probe_event *event, const char *field)
{
    char text[SPEC_LENGTH_MAX + sizeof STRING_ADDRESS];
    snprintf(text, sizeof text, STRING_ADDRESS, field);
    int index = field_index(event->type.fields, event->all_field_count, text);
    return index < 0 ? NULL : &event->shapes[index];
}

struct error *probe_plan_add_site(struct probe_plan *plan, const char *event_name,
                                  const struct site *site, struct scope *scope)
{
    if (plan->site_count == PLAN_SITES_MAX)
        return error_usage("the probe is too large: '%s' is at more than %d places\n"
                           "give a narrower name",
                           plan->spec->place, PLAN_SITES_MAX);
    CLEANUP(draft_destroy_scoped) struct site_draft *draft = calloc(1, sizeof *draft);
    if (!draft)
        return error_no_memory();
    draft->plan = plan;
    draft->lowering = (struct lowering){plan, scope, site->address};
    for (size_t i = 0; i < plan->spec->expression_count; i++)
        TRY(add_expression(draft, plan->spec->expressions[i]));
    uint32_t shown = draft->layout.field_count;
    for (size_t i = 0; i < plan->filter_name_count; i++) {
        TRY(add_filter_name(draft, plan->filter_names[i]));
    }
    for (size_t i = 0; plan->keeps_string_addresses && i < shown; i++)
        if (draft->layout.shapes[i].kind == SHAPE_STRING)
            TRY(add_string_address(draft, draft->layout.fields[i].name));
    return plan_keep_site(plan, event_name, site, &draft->layout, shown);
}

static struct error *report_mistake(const struct probe_plan *plan, struct field_outcome *outcome)
{
    const char *place = plan->spec->place;
    if (outcome->error)
        return error_wrap(TAKE(outcome->error), "cannot read '%s' at %s", outcome->name, place);
    struct error *error =
        error_usage("cannot read '%s' at %s: %s", outcome->name, place, outcome->reason);
    return outcome->hint ? error_hint(error, "%s", outcome->hint) : error;
}

static struct error *note_outcome(struct probe_plan *plan, const struct field_outcome *outcome)
{
    size_t lacking = outcome->missing + outcome->partial;
    char share[64] = "";
    if (lacking < plan->site_count)
        snprintf(share, sizeof share, "%zu of the %zu places of ", lacking, plan->site_count);
    return probe_plan_note(plan, "%s'%s' will be null at %s%s: %s",
                           outcome->partial ? "parts of " : "", outcome->name, share,
                           plan->spec->place, outcome->reason);
}

struct error *probe_plan_finish(struct probe_plan *plan)
{
    for (size_t i = 0; i < plan->outcomes.count; i++) {
        struct field_outcome *outcome = &plan->outcomes.items[i];
        if (!outcome->missing && !outcome->partial)
            continue;
        if (!outcome->reason)
            return error_no_memory();
        if (outcome->was_named && outcome->mistaken == plan->site_count)
            return report_mistake(plan, outcome);
        TRY(note_outcome(plan, outcome));
    }
    return NULL;
}
