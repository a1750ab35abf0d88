/*
 * Lets a filter see a system call as one thing. A filter works on the fields of one event, but a
 * call's arguments are in its entry, its result in its exit, and its `dur` and `file` in neither.
 * So for the filter alone, an event gets a longer type with all of those.
 */
#include "model/value_copy.h"
#include "replay/engine.h"

enum {
    JOINED_FIELDS_MAX = 96,
    NO_PLACE = UINT8_MAX,
};

struct joined_type {
    struct joined_type *next;       /* for the same event's type with another entry's */
    const struct event_type *entry; /* or NULL */
    struct event_type type;
    uint8_t duration, file;            /* indexes of fields, or NO_PLACE */
    uint8_t places[JOINED_FIELDS_MAX]; /* of the entry's fields */
};

struct joined_event {
    struct event event;
    struct value values[JOINED_FIELDS_MAX];
};

static bool takes_part(enum event_role role)
{
    return role_is_call(role) || role == ROLE_SAMPLE || role == ROLE_WAIT;
}

/* Returns its index. An event's own field of that name and kind serves as well. */
static uint8_t add_field(struct event_type *type, const struct field *field)
{
    int same = event_type_field(type, field->name);
    if (same >= 0)
        return type->fields[same].kind == field->kind ? (uint8_t)same : NO_PLACE;
    if (type->field_count == JOINED_FIELDS_MAX)
        return NO_PLACE;
    ((struct field *)type->fields)[type->field_count] = *field;
    return (uint8_t)type->field_count++;
}

static struct joined_type *join_types(struct arena *arena, const struct event_type *type,
                                      enum event_role role, const struct event_type *entry)
{
    static const struct field duration = {"dur", KIND_UNSIGNED, DISPLAY_DURATION};
    static const struct field file = {"file", KIND_STRING};
    uint32_t arguments = entry ? MIN(entry->field_count, (uint32_t)JOINED_FIELDS_MAX) : 0;
    struct joined_type *joined = arena_allocate(arena, sizeof *joined);
    struct field *fields =
        arena_allocate(arena, (type->field_count + arguments + 2) * sizeof *fields);
    if (!joined || !fields)
        return NULL;
    *joined = (struct joined_type){NULL, entry, {type->name, 0, fields}, NO_PLACE};
    for (; joined->type.field_count < MIN(type->field_count, (uint32_t)JOINED_FIELDS_MAX);
         joined->type.field_count++)
        fields[joined->type.field_count] = type->fields[joined->type.field_count];
    if (role == ROLE_CALL_EXIT || role == ROLE_WAIT)
        joined->duration = add_field(&joined->type, &duration);
    joined->file = add_field(&joined->type, &file);
    memset(joined->places, NO_PLACE, sizeof joined->places);
    for (uint32_t i = 0; i < arguments; i++)
        joined->places[i] = add_field(&joined->type, &entry->fields[i]);
    return joined;
}

/* It takes two names to speak of both an entry and an exit. */
bool filter_needs_replay(const struct filter *filter)
{
    size_t position = 0;
    const char *first = filter_next_name(filter, &position), *name = first;
    while (name && strcmp(name, first) == 0)
        name = filter_next_name(filter, &position);
    return name || filter_names(filter, "dur") || filter_names(filter, "file");
}

void selection_study(struct replay *replay, struct replay_type *type)
{
    if (!replay->filter || type->meaning.role != ROLE_CALL_ENTRY)
        return;
    for (uint32_t i = 0; i < type->type->field_count; i++)
        type->keeps_arguments |= filter_names(replay->filter, type->type->fields[i].name);
}

void selection_keep_arguments(struct replay *replay, const struct replay_step *entry)
{
    struct open_call *call = &entry->thread->call;
    const struct event *event = entry->event;
    arena_reset(&call->arena);
    call->arguments =
        values_copy(&call->arena, event->type->fields, event->values, event->type->field_count);
    replay_require(replay, call->arguments);
}

static const struct joined_type *find_joined(struct replay *replay, const struct event_type *entry)
{
    struct replay_type *type = (struct replay_type *)replay->step.type;
    struct joined_type *joined = type->joined;
    while (joined && joined->entry != entry)
        joined = joined->next;
    if (joined)
        return joined;
    if (!replay->joined)
        replay->joined = arena_allocate(&replay->arena, sizeof *replay->joined);
    joined = join_types(&replay->arena, type->type, type->meaning.role, entry);
    if (!replay_require(replay, joined && replay->joined))
        return NULL;
    joined->next = type->joined;
    return type->joined = joined;
}

static void fill(struct value *values, uint8_t place, struct value value)
{
    if (place != NO_PLACE && !value_exists(&values[place]))
        values[place] = value;
}

/* The event in hand with what its call adds, which may be NULL. It lasts until the next. */
static const struct event *join(struct replay *replay, const struct open_call *call,
                                bool with_arguments)
{
    const struct replay_step *step = &replay->step;
    const struct event *event = step->event;
    const struct event_meaning *meaning = &step->type->meaning;
    bool is_exit = meaning->role == ROLE_CALL_EXIT;
    const struct event_type *entry =
        is_exit && call && with_arguments && call->type->keeps_arguments && call->arguments
            ? call->type->type
            : NULL;
    const struct joined_type *joined =
        takes_part(meaning->role) ? find_joined(replay, entry) : NULL;
    if (!joined)
        return event;
    struct value *values = replay->joined->values;
    for (uint32_t i = 0; i < joined->type.field_count; i++)
        values[i] = i < event->type->field_count ? event->values[i] : value_missing(VALUE_ABSENT);
    if (is_exit && call)
        fill(values, joined->duration, value_unsigned(event->ts - call->start));
    if (meaning->role == ROLE_WAIT && meaning->duration >= 0)
        fill(values, joined->duration, event->values[meaning->duration]);
    if (call && call->file.size)
        fill(values, joined->file, value_bytes(call->file.data, call->file.size));
    for (uint32_t i = 0; entry && i < MIN(entry->field_count, (uint32_t)JOINED_FIELDS_MAX); i++)
        fill(values, joined->places[i], call->arguments[i]);
    replay->joined->event = *event;
    replay->joined->event.type = &joined->type;
    replay->joined->event.values = values;
    return &replay->joined->event;
}

bool replay_matches(struct replay *replay, struct filter *filter)
{
    const struct replay_thread *thread = replay->step.thread;
    const struct open_call *call = thread && thread->call.type ? &thread->call : NULL;
    return filter_matches(filter, join(replay, call, true));
}

bool selection_choose(struct replay *replay, struct replay_step *step)
{
    if (LIKELY(!replay->filter))
        return true;
    if (!replay->filter_names_additions || step->type->meaning.role != ROLE_CALL_ENTRY)
        step->is_chosen = filter_matches(replay->filter, step->event);
    if (!replay->filter_names_additions)
        return step->is_chosen;
    bool matches = replay_matches(replay, replay->filter);
    if (step->type->meaning.role == ROLE_CALL_ENTRY)
        step->is_chosen = matches;
    return matches;
}

/* An entry that matches stands for its call, so the exit is not chosen for the same arguments. */
bool selection_choose_call(struct replay *replay, struct replay_step *exit,
                           const struct open_call *entry)
{
    bool has_arguments = entry && entry->type->keeps_arguments;
    bool matches = exit->is_chosen = has_arguments || replay->filter_names_additions
                                         ? replay_matches(replay, replay->filter)
                                         : filter_matches(replay->filter, exit->event);
    if (matches && has_arguments && entry->is_chosen)
        exit->is_chosen = filter_matches(replay->filter, join(replay, entry, false));
    return matches;
}

struct error *replay_check_filter(const struct filter *filter,
                                  const struct event_type *const *types, size_t count)
{
    CLEANUP(arena_deinit) struct arena arena = {0};
    struct event_meaning *meanings = arena_allocate(&arena, (count + 1) * sizeof *meanings);
    ARRAY(const struct event_type *) all = {0};
    bool has_memory = meanings;
    for (size_t i = 0; has_memory && i < count; i++)
        meanings[i] = meaning_of(types[i]);
    for (size_t i = 0; has_memory && i < count; i++) {
        enum event_role role = meanings[i].role;
        has_memory = ARRAY_PUSH(&all, types[i]);
        /* Last, the event joined with no entry. */
        for (size_t j = role == ROLE_CALL_EXIT ? 0 : count; takes_part(role) && j <= count; j++) {
            if (j < count && (meanings[j].role != ROLE_CALL_ENTRY ||
                              meanings[j].name_hash != meanings[i].name_hash))
                continue;
            struct joined_type *joined =
                join_types(&arena, types[i], role, j < count ? types[j] : NULL);
            has_memory = has_memory && joined && ARRAY_PUSH(&all, &joined->type);
        }
    }
    struct error *error =
        has_memory ? filter_check(filter, all.items, all.count) : error_no_memory();
    free(all.items);
    return error;
}
