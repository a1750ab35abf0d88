#include <xxhash.h>

#include "analysis/sql/rows.h"

enum {
    /* Beyond this, a scan that gives `frames` as it goes forgets the stacks that it has given. */
    STACKS_SIZE_MAX = 32 << 20,
};

void table_source_describe(struct table_source *source, const struct input *input)
{
    const struct input_summary *summary = input_summary(input);
    const struct attribute *attributes = summary->attributes;
    const char *offset = attribute_find(attributes, summary->attribute_count, "realtime_offset");
    const char *host = attribute_find(attributes, summary->attribute_count, "host");
    source->start = summary->start;
    source->has_wall_clock = offset;
    source->wall_offset = offset ? (uint64_t)strtoll(offset, NULL, 10) : 0;
    source->is_foreign = attribute_find(attributes, summary->attribute_count, "format");
    snprintf(source->host, sizeof source->host, "%s",
             host && *host ? host : basename(input_name(input)));
    uint64_t salt = XXH3_64bits_withSeed(source->host, strlen(source->host), summary->start);
    for (size_t i = 0; i < summary->attribute_count; i++)
        salt = XXH3_64bits_withSeed(attributes[i].value, strlen(attributes[i].value), salt);
    source->stacks.salt = salt;
}

void table_source_deinit(struct table_source *source)
{
    stack_ids_deinit(&source->stacks);
    error_destroy(TAKE(source->damage));
}

struct error *table_source_survey(struct table_source *source)
{
    struct table_scan scan = {source, .to = TIME_NEVER};
    return source->is_surveyed ? NULL : table_scan_run(&scan);
}

void table_scan_end(struct table_scan *scan, struct error *error)
{
    if (error)
        replay_fail(&scan->replay, error);
    scan->is_over = true;
    input_stop(scan->input);
}

static void give_new_frames(struct table_scan *scan)
{
    struct stack_ids *ids = &scan->source->stacks;
    for (; scan->stacks_told < ids->all.count; scan->stacks_told++) {
        const struct named_stack *stack = ids->all.items[scan->stacks_told];
        for (uint32_t depth = 0; depth < stack->kept->count; depth++) {
            struct value row[FRAME_COLUMN_COUNT];
            frame_row(&ids->table, stack, depth, row);
            give_row(scan, TABLE_FRAMES, row);
        }
    }
    if (stack_table_size(&ids->table) > STACKS_SIZE_MAX) {
        stack_ids_deinit(ids);
        scan->stacks_told = 0;
    }
}

int64_t scan_add_stack(struct table_scan *scan, const struct event *event)
{
    struct stack_ids *ids = &scan->source->stacks;
    const struct named_stack *stack =
        stack_ids_add(ids, scan->pass, event, host_name(scan, event->host));
    if (!replay_require(&scan->replay, stack))
        return 0;
    int64_t id = stack->id;
    if (scan->tables & 1U << TABLE_FRAMES && scan->stacks_told < ids->all.count)
        give_new_frames(scan);
    return id;
}

static void study_type(void *context, struct replay_type *type)
{
    const struct table_scan *scan = context;
    bool *is_wanted = type->data;
    scan->source->is_light |= strcmp(type->type->name, "request_summary") == 0;
    /* A call's name ends its type's, so it ends with a NUL byte. */
    *is_wanted = !scan->wants_name || !role_is_call(type->meaning.role) ||
                 scan->wants_name(scan->context, type->meaning.name.data);
}

static struct error *choose_events(void *context, const struct event_type *type,
                                   struct receiver *receiver)
{
    const struct table_scan *scan = context;
    if (!meaning_of(type).is_derived &&
        (!scan->wants_name || scan->wants_name(scan->context, type->name)))
        *receiver = scan->events;
    return NULL;
}

static struct error *pass_chosen_event(void *context, const struct replay_step *step)
{
    const struct table_scan *scan = context;
    bool is_row = step->is_chosen && !step->type->meaning.is_derived;
    return is_row ? scan->events.event(scan->events.context, step->event) : NULL;
}

/* Events bypass the replay where they can, so that types which are not wanted are not decoded. */
static struct error *attach_events(struct table_scan *scan)
{
    if (scan->events.event && scan->filter)
        scan->replay.hooks.event = pass_chosen_event;
    else if (scan->events.event)
        return input_add_hooks(scan->input,
                               &(struct hooks){.context = scan, .choose = choose_events});
    return NULL;
}

static struct error *add_to_replay(void *replay, const struct event *event)
{
    return replay_add(replay, event);
}

static struct error *choose_lasting(void *replay, const struct event_type *type,
                                    struct receiver *receiver)
{
    enum event_role role = meaning_of(type).role;
    if (role == ROLE_LOSS || role_is_of_life_cycle(role))
        *receiver = (struct receiver){add_to_replay, replay};
    return NULL;
}

/*
 * Whether a call is whole depends on earlier losses, which may still last, and on which thread an
 * id stands for. Those events are rare, and a chunk that has none is not decoded.
 */
static struct error *catch_up(struct table_scan *scan, struct input **past)
{
    TRY(scan->source->open(scan->source->context, past));
    input_set_range(*past, 0, scan->from - 1);
    TRY(input_add_hooks(*past,
                        &(struct hooks){.context = &scan->replay, .choose = choose_lasting}));
    AUTO_ERROR struct error *error = input_run(*past);
    return error && error->kind != ERROR_DAMAGED ? TAKE(error) : NULL;
}

static enum table_reach subscribe(struct table_scan *scan)
{
    enum table_reach reach = REACH_WITHIN;
    for (int id = 0; id < TABLE_COUNT; id++) {
        const struct trace_table *table = trace_tables[id];
        if (!(scan->tables & 1U << id))
            continue;
        if (table->subscribe)
            table->subscribe(scan);
        reach = scan->columns & table->from_the_past ? REACH_ALL : MIN(reach, table->reach);
    }
    /* Another tool's trace has no index, and is translated from its start. */
    return scan->source->is_foreign || !scan->source->open ? REACH_ALL : reach;
}

static struct error *read_input(struct table_scan *scan, struct input **past)
{
    struct table_source *source = scan->source;
    enum table_reach reach = subscribe(scan);
    uint64_t from = reach == REACH_ALL ? 0 : scan->from;
    uint64_t to = reach == REACH_WITHIN ? scan->to : TIME_NEVER;
    scan->may_end_early = reach == REACH_CALLS;
    input_set_range(scan->input, from, to);
    TRY(attach_events(scan));
    TRY(replay_attach(&scan->replay, scan->input));
    if (reach == REACH_CALLS && from)
        TRY(catch_up(scan, past));
    AUTO_ERROR struct error *error = input_run(scan->input);
    if (error && error->kind != ERROR_DAMAGED)
        return TAKE(error);
    if (scan->replay.failure)
        return TAKE(scan->replay.failure);
    if (!source->is_surveyed && !from && to == TIME_NEVER && !input_is_stopped(scan->input)) {
        source->is_surveyed = true;
        source->lost = scan->replay.lost;
        source->damage = TAKE(error);
    }
    return NULL;
}

struct error *table_scan_run(struct table_scan *scan)
{
    /* The replay points into both. */
    CLEANUP(input_destroy_scoped) struct input *opened = NULL;
    CLEANUP(input_destroy_scoped) struct input *past = NULL;
    if (!scan->input)
        TRY(scan->source->open(scan->source->context, &opened));
    scan->input = scan->input ?: opened;
    scan->pass = ++scan->source->passes;
    scan->replay = (struct replay){
        {.type = study_type}, scan, .type_size = sizeof(bool), .filter = scan->filter};
    struct error *error = read_input(scan, &past);
    scan->is_over = true;
    replay_deinit(&scan->replay);
    buffer_deinit(&scan->scratch);
    free(scan->values.items);
    return error;
}
