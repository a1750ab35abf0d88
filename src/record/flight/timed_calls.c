#include "record/flight/timed_calls.h"

#include "base/buffer.h"

struct open_call {
    const struct event_type *type; /* or NULL */
    uint64_t since;
    struct value values[TIMED_FIELDS_MAX];
    struct buffer texts; /* behind the values */
};

struct timed_type {
    struct timed_type *next;
    const struct event_type *entry; /* NULL for an exit whose entry was not seen */
    struct event_type type;
    uint8_t places[TIMED_FIELDS_MAX]; /* of the entry's fields among its own */
    struct field fields[2 * TIMED_FIELDS_MAX + 1];
};

static uint32_t thread_of(const struct event *event)
{
    return event->task ? (uint32_t)event->task->tid : 0;
}

static uint32_t count_of(const struct event_type *type)
{
    return type ? MIN(type->field_count, (uint32_t)TIMED_FIELDS_MAX) : 0;
}

static bool is_text(const struct field *field)
{
    return field->kind == KIND_STRING || field->kind == KIND_BYTES;
}

static bool is_plain(const struct field *field)
{
    return field->kind != KIND_STRUCT && field->kind != KIND_SEQUENCE;
}

bool timed_calls_enter(struct timed_calls *calls, const struct event *entry)
{
    struct open_call *call = map_get_or_allocate(&calls->open, thread_of(entry), sizeof *call);
    if (!call)
        return false;
    const struct field *fields = entry->type->fields;
    uint32_t count = count_of(entry->type);
    call->texts.size = 0;
    for (uint32_t i = 0; i < count; i++) {
        struct value *value = &call->values[i];
        *value = entry->values[i];
        if (is_text(&fields[i]) && value_exists(value)) {
            size_t offset = call->texts.size;
            buffer_append(&call->texts, value->data, value->length);
            value->u = offset;
        }
    }
    for (uint32_t i = 0; i < count; i++)
        if (is_text(&fields[i]) && value_exists(&call->values[i]))
            call->values[i].data =
                call->values[i].length ? (char *)call->texts.data + call->values[i].u : "";
    call->type = call->texts.failed ? NULL : entry->type;
    call->since = entry->ts;
    return call->type;
}

static struct timed_type *join_types(struct arena *arena, const struct event_type *entry,
                                     const struct event_type *exit)
{
    struct timed_type *timed = arena_allocate(arena, sizeof *timed);
    if (!timed)
        return NULL;
    uint32_t count = count_of(exit);
    memcpy(timed->fields, exit->fields, count * sizeof *timed->fields);
    timed->fields[count++] = (struct field){"dur", KIND_UNSIGNED, DISPLAY_DURATION};
    for (uint32_t i = 0; i < count_of(entry); i++) {
        const struct field *field = &entry->fields[i];
        int same = event_type_field(exit, field->name);
        if (!is_plain(field) ||
            (same >= 0 && (same >= TIMED_FIELDS_MAX || exit->fields[same].kind != field->kind)))
            timed->places[i] = UINT8_MAX;
        else if (same >= 0)
            timed->places[i] = (uint8_t)same;
        else
            timed->fields[timed->places[i] = (uint8_t)count++] = *field;
    }
    timed->entry = entry;
    timed->type = (struct event_type){exit->name, count, timed->fields};
    return timed;
}

bool timed_calls_leave(struct timed_calls *calls, struct timed_types *types,
                       const struct event *exit, struct timed_event *result, bool *is_new)
{
    struct open_call *call = map_get(&calls->open, thread_of(exit));
    const struct event_type *entry = call ? TAKE(call->type) : NULL;
    if (entry && strcmp(entry->name + strlen(SYSCALL_ENTRY_PREFIX),
                        exit->type->name + strlen(SYSCALL_EXIT_PREFIX)) != 0)
        entry = NULL;
    struct timed_type *timed = types->first;
    while (timed && timed->entry != entry)
        timed = timed->next;
    if ((*is_new = !timed)) {
        if (!(timed = join_types(&calls->arena, entry, exit->type)))
            return false;
        timed->next = types->first;
        types->first = timed;
    }
    uint32_t count = count_of(exit->type);
    memcpy(result->values, exit->values, count * sizeof *result->values);
    result->values[count] =
        entry ? value_unsigned(exit->ts - call->since) : value_missing(VALUE_UNKNOWN);
    for (uint32_t i = 0; i < count_of(entry); i++) {
        uint8_t place = timed->places[i];
        if (place != UINT8_MAX && (place > count || !value_exists(&result->values[place])))
            result->values[place] = call->values[i];
    }
    result->event = *exit;
    result->event.type = &timed->type;
    result->event.values = result->values;
    return true;
}

void timed_calls_forget_thread(struct timed_calls *calls, const struct event *last)
{
    struct open_call *call = map_remove(&calls->open, thread_of(last));
    if (call)
        buffer_deinit(&call->texts);
    free(call);
}

void timed_calls_forget_all(struct timed_calls *calls)
{
    MAP_FOR_EACH (entry, &calls->open)
        ((struct open_call *)entry->value)->type = NULL;
}

void timed_calls_deinit(struct timed_calls *calls)
{
    MAP_FOR_EACH (entry, &calls->open)
        buffer_deinit(&((struct open_call *)entry->value)->texts);
    map_deinit_and_free(&calls->open);
    arena_deinit(&calls->arena);
}
