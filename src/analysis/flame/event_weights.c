#include "analysis/flame/event_weights.h"

#include <fnmatch.h>

#include "base/text.h"

#define NO_WEIGHT UINT64_MAX

struct weighted_type {
    bool is_named;
    const struct field *field; /* or NULL */
    size_t depth;
    uint32_t path[FIELD_DEPTH_MAX + 1]; /* to it, through structs */
};

static bool is_numeric(const struct field *field)
{
    return field->kind <= KIND_FLOAT;
}

/* A probe's field may itself be called "at.y", so a whole name comes before a member. */
static void find_field(struct weighted_type *type, const struct field *fields, size_t count,
                       const char *name)
{
    int whole = field_index(fields, count, name);
    if (whole >= 0) {
        type->field = is_numeric(&fields[whole]) ? &fields[whole] : NULL;
        type->path[type->depth++] = (uint32_t)whole;
        return;
    }
    for (uint32_t i = 0; i < count && type->depth < FIELD_DEPTH_MAX; i++) {
        const char *rest = after_prefix(name, fields[i].name);
        if (fields[i].kind == KIND_STRUCT && rest && *rest == '.') {
            type->path[type->depth++] = i;
            find_field(type, fields[i].members, fields[i].count, rest + 1);
            return;
        }
    }
}

static bool is_call_duration(const struct event_weights *weights)
{
    return weights->field && strcmp(weights->field, "dur") == 0;
}

static void note_field(struct event_weights *weights, const char *name)
{
    char listed[128];
    snprintf(listed, sizeof listed, " %s", name);
    const char *found = strstr(buffer_text(&weights->numeric_fields), listed);
    if (!found || (found[strlen(listed)] && found[strlen(listed)] != ' '))
        buffer_append_text(&weights->numeric_fields, listed);
}

static bool matches(const struct event_weights *weights, const char *prefix, const char *name)
{
    char whole[256];
    snprintf(whole, sizeof whole, "%s%s", prefix, name);
    return fnmatch(weights->pattern, whole, 0) == 0;
}

static void study_type(void *context, struct replay_type *known)
{
    struct event_weights *weights = context;
    struct weighted_type *type = known->data;
    const struct event_type *own = known->type;
    const char *call = role_is_call(known->meaning.role) ? known->meaning.name.data : NULL;
    type->is_named = call ? matches(weights, "", call) ||
                                matches(weights, SYSCALL_ENTRY_PREFIX, call) ||
                                matches(weights, SYSCALL_EXIT_PREFIX, call)
                          : fnmatch(weights->pattern, own->name, 0) == 0;
    weights->has_events |= type->is_named;
    if (!type->is_named || !weights->field)
        return;
    /* As in a filter, a wait's length is also called dur. */
    bool is_wait_duration = known->meaning.role == ROLE_WAIT && is_call_duration(weights);
    find_field(type, own->fields, own->field_count, is_wait_duration ? "duration" : weights->field);
    bool has_duration = call && is_call_duration(weights);
    weights->has_field |= type->field || has_duration;
    weights->is_time |= has_duration || (type->field && type->field->display == DISPLAY_DURATION);
    for (uint32_t i = 0; i < own->field_count; i++)
        if (is_numeric(&own->fields[i]))
            note_field(weights, own->fields[i].name);
    if (call)
        note_field(weights, "dur");
}

static uint64_t weigh(const struct replay_type *known, const struct event *event)
{
    const struct weighted_type *type = known->data;
    if (!type->field)
        return NO_WEIGHT;
    const struct value *value = &event->values[type->path[0]];
    for (size_t i = 1; i < type->depth && value_exists(value); i++)
        value = &value->items[type->path[i]];
    if (!value_exists(value) || (type->field->kind == KIND_SIGNED && value->i < 0))
        return NO_WEIGHT;
    if (type->field->kind != KIND_FLOAT)
        return value->u;
    return value->f >= 0 && value->f < 0x1p63 ? (uint64_t)__builtin_rint(value->f) : NO_WEIGHT;
}

static void add(struct event_weights *weights, const struct event *event, uint64_t weight)
{
    weights->has_stacks |= event->stack != NULL;
    if (!weights->is_chosen(weights->context, event))
        return;
    weight = weights->field ? weight : 1;
    if (weight == NO_WEIGHT) {
        weights->unweighed++;
        return;
    }
    weights->has_overflowed |= __builtin_add_overflow(weights->total, weight, &weights->total);
    weights->add(weights->context, event, weight);
}

static bool is_named(const struct replay_type *type)
{
    return ((const struct weighted_type *)type->data)->is_named;
}

static struct error *take_event(void *context, const struct replay_step *step)
{
    if (is_named(step->type) && step->is_chosen && !role_is_call(step->type->meaning.role))
        add(context, step->event, weigh(step->type, step->event));
    return NULL;
}

static void begin_call(void *context, const struct replay_step *entry, struct open_call *call)
{
    (void)context;
    call->memo.number = weigh(entry->type, entry->event);
}

static void take_call(void *context, const struct system_call *call)
{
    struct event_weights *weights = context;
    if (!call->entry || !is_named(call->type))
        return;
    uint64_t weight = call->entry->memo.number;
    if (weight == NO_WEIGHT && call->extent == EXTENT_WHOLE)
        weight = is_call_duration(weights) ? call->end - call->start
                                           : weigh(call->exit_type, call->exit);
    /* Its serial is of our own table, and could be taken for one of the input's. */
    const struct stack *kept = stack_table_expand(&weights->stacks, call->entry->stack);
    struct stack stack =
        kept ? (struct stack){kept->frames, kept->count, kept->end} : (struct stack){0};
    static const struct event_type fieldless = {"call"};
    const struct task *task = &call->thread->task;
    add(weights,
        &(struct event){call->start, &fieldless, NULL, task,
                        kept         ? &stack
                        : call->exit ? call->exit->stack
                                     : NULL,
                        .cpu = CPU_UNKNOWN, .host = task->host},
        weight);
}

static void pass_gap(void *context, const struct replay_gap *gap)
{
    const struct event_weights *weights = context;
    weights->gap(weights->context, gap);
}

void event_weights_subscribe(struct event_weights *weights, struct replay *replay)
{
    replay->hooks = (struct replay_hooks){study_type, .call_begin = begin_call, .call = take_call,
                                          .gap = pass_gap, .event = take_event};
    replay->context = weights;
    replay->type_size = sizeof(struct weighted_type);
    replay->stacks = &weights->stacks;
    weights->stacks.detail = FRAMES_BY_FUNCTION;
}

struct error *event_weights_check(struct event_weights *weights, const char *trace)
{
    const char *pattern = weights->pattern, *fields = buffer_text(&weights->numeric_fields);
    if (weights->stacks.is_full)
        return error_no_memory();
    if (!weights->has_events)
        return error_failed("%s has no event called '%s'\nto see those that it has: weft info %s",
                            trace, pattern, trace);
    if (weights->field && !weights->has_field)
        return error_usage("'%s' has no number called '%s'\nits numbers are:%s", pattern,
                           weights->field, *fields ? fields : " none");
    if (weights->has_overflowed)
        return error_failed("the sum of %s does not fit in 64 bits\n"
                            "leave out the largest with --where",
                            weights->field);
    if (weights->total && !weights->has_stacks)
        return error_failed("'%s' has no stacks in %s\nrecord with: --stacks '%s'", pattern, trace,
                            pattern);
    return NULL;
}

void event_weights_deinit(struct event_weights *weights)
{
    buffer_deinit(&weights->numeric_fields);
    stack_table_deinit(&weights->stacks);
}
