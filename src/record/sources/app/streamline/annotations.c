#include "record/sources/app/streamline/annotations.h"

#include <xxhash.h>

#define MEMORY_MAX (UINT64_C(64) << 20)
#define TYPES_MAX 16384U
#define NAME_SIZE_MAX 256U
#define DEPTH_MAX 16

// clang-format off
#define DURATION {"dur", KIND_UNSIGNED, DISPLAY_DURATION}
#define COLOUR {"colour", KIND_UNSIGNED, DISPLAY_HEX}
#define TEXT {"text", KIND_STRING}
#define PLACE {"group", KIND_STRING}, {"channel", KIND_STRING}
/* Every type ends with it, and it is absent from an event that is at its own time. */
#define OFFSET {"time_offset", KIND_SIGNED, DISPLAY_DURATION}
#define TYPE(variable, type_name, annotation, ...)                                                 \
    static const struct field variable##_fields[] = {__VA_ARGS__, OFFSET};                         \
    static const struct attribute variable##_attributes[] = {                                      \
        {"level", "info"}, {"annotation", annotation}};                                            \
    static const struct event_type variable = {                                                    \
        type_name, FIELDS(variable##_fields), 2, variable##_attributes}

TYPE(channel_begin, "streamline:channel:begin", "begin", PLACE, COLOUR, TEXT, {"thread", KIND_SIGNED});
TYPE(channel_end, "streamline:channel", "end", DURATION, PLACE);
TYPE(mark, "streamline:mark", "mark", COLOUR, TEXT);
TYPE(image, "streamline:image", "image", {"data", KIND_BYTES}, TEXT);
TYPE(dependency, "streamline:dependency", "flow", {"from", KIND_UNSIGNED}, {"to", KIND_UNSIGNED});
/* Patterns for the types that the program names. */
TYPE(job_begin, "", "begin", {"span_id", KIND_UNSIGNED}, COLOUR, TEXT);
TYPE(job_end, "", "end", DURATION, {"span_id", KIND_UNSIGNED});
TYPE(whole_counter, "", "counter", {"value", KIND_SIGNED});
TYPE(scaled_counter, "", "counter", {"value", KIND_FLOAT});
// clang-format on

#define VALUES_MAX COUNT_OF(channel_begin_fields)

/* A name that a thread gave, or a span that is open. */
struct remembered {
    size_t size;
    uint64_t began;
    uint32_t group;               /* of a named channel */
    const struct event_type *end; /* of a job */
    char text[];                  /* a name; or an open channel's group, and then its name */
};

static uint64_t key_of(int32_t pid, uint8_t kind, uint32_t within, uint32_t id)
{
    uint32_t parts[] = {(uint32_t)pid, kind, within, id};
    return XXH3_64bits(parts, sizeof(parts));
}

static bool has_room(const struct annotation_translator *translator, size_t size)
{
    return translator->arena.total + translator->held + size < MEMORY_MAX;
}

static void forget(struct annotation_translator *translator, struct remembered *item)
{
    translator->held -= item ? item->size : 0;
    free(item);
}

static struct remembered *remember(struct annotation_translator *translator, struct map *map,
                                   uint64_t key, const void *text, size_t length)
{
    forget(translator, map_remove(map, key));
    size_t size = sizeof(struct remembered) + length + 1;
    struct remembered *item =
        has_room(translator, size) ? map_get_or_allocate(map, key, size) : NULL;
    if (!item)
        return NULL;
    translator->held += item->size = size + 4 * sizeof(struct map_entry);
    memcpy(item->text, text, length);
    return item;
}

static void forget_all(struct annotation_translator *translator, struct map *map)
{
    MAP_FOR_EACH (entry, map)
        forget(translator, entry->value);
    map_deinit(map);
}

static void emit(struct annotation_translator *translator, struct annotation_moment moment,
                 const struct event_type *type, struct value values[static VALUES_MAX])
{
    values[type->field_count - 1] = moment.time == moment.ts
                                        ? value_missing(VALUE_ABSENT)
                                        : value_unsigned(moment.time - moment.ts);
    translator->emit(translator->context,
                     &(struct event){moment.ts, type, values, moment.task, .cpu = CPU_UNKNOWN});
}
#define EMIT(type, ...) emit(translator, moment, type, (struct value[VALUES_MAX]){__VA_ARGS__})

static struct value colour_value(uint32_t colour)
{
    return colour == NO_COLOUR ? value_missing(VALUE_ABSENT) : value_unsigned(colour);
}

static struct value duration_of(const struct remembered *span,
                                const struct annotating_thread *thread,
                                struct annotation_moment moment)
{
    return span->began > thread->last_loss && span->began <= moment.time
               ? value_unsigned(moment.time - span->began)
               : value_missing(VALUE_UNKNOWN);
}

/* Counters, views and tracks. */

static const struct annotation_message *
find_definition(const struct annotation_translator *translator, int32_t pid, uint8_t kind,
                uint32_t within, uint32_t id)
{
    const struct annotation_message *found = NULL;
    for (int depth = 0; pid && !found && depth < DEPTH_MAX; depth++) {
        found = map_get(&translator->definitions, key_of(pid, kind, within, id));
        pid = (int32_t)(intptr_t)map_get(&translator->parents, (uint32_t)pid);
    }
    return found;
}

bool translator_define(struct annotation_translator *translator, int32_t pid,
                       const struct annotation_message *message)
{
    struct arena *arena = &translator->arena;
    struct annotation_message *kept =
        has_room(translator, message->items.left + message->text.length)
            ? arena_copy(arena, message, sizeof(*message))
            : NULL;
    if (!kept)
        return false;
    if (message->kind == MESSAGE_COUNTER) {
        /* The names follow the activities. */
        const char *old = (const char *)message->items.next;
        const char *copy = arena_copy(arena, old, message->items.left);
        if (!copy)
            return false;
        kept->items.next = (const uint8_t *)copy;
        kept->counter.title = copy + (message->counter.title - old);
        kept->counter.name = copy + (message->counter.name - old);
        kept->counter.unit = copy + (message->counter.unit - old);
        kept->text = value_text("");
    } else if (!(kept->text.data = arena_copy(arena, message->text.data, message->text.length))) {
        return false;
    }
    return map_put(&translator->definitions,
                   key_of(pid, message->kind, message->within, message->id), kept);
}

void translator_note_fork(struct annotation_translator *translator, int32_t parent, int32_t child)
{
    if (parent > 0)
        map_put(&translator->parents, (uint32_t)child, (void *)(intptr_t)parent);
}

/* A colon could make a name read as another kind of event, such as the begin of a span. */
static void add_name(struct buffer *name, const char *text)
{
    for (size_t i = 0; text[i] && i < NAME_SIZE_MAX; i++)
        buffer_append(name, text[i] == ':' || (uint8_t)text[i] < ' ' ? "_" : text + i, 1);
}

static void add_counter_name(struct buffer *name, const struct annotation_message *counter,
                             uint32_t id)
{
    if (!counter)
        return buffer_printf(name, "counter/%u", id);
    add_name(name, counter->counter.title);
    buffer_append_text(name, "/");
    add_name(name, counter->counter.name);
}

/* Of the name that is in the translator's buffer. `kind` is for a counter, and `unit` with it. */
static const struct event_type *find_type(struct annotation_translator *translator,
                                          const struct event_type *pattern, const char *kind,
                                          const char *unit)
{
    const char *name = buffer_text(&translator->name);
    uint64_t key =
        XXH3_64bits_withSeed(unit, strlen(unit), (uintptr_t)pattern + (kind ? *kind : 0));
    key = XXH3_64bits_withSeed(name, strlen(name), key);
    struct event_type *type = map_get(&translator->types, key);
    if (type || translator->types.count >= TYPES_MAX || translator->name.failed ||
        !has_room(translator, strlen(unit)))
        return type;
    struct arena *arena = &translator->arena;
    struct attribute attributes[] = {pattern->attributes[0],
                                     pattern->attributes[1],
                                     {"kind", kind},
                                     {"unit", arena_copy_text(arena, unit)}};
    struct event_type made = {arena_copy_text(arena, name), pattern->field_count, pattern->fields,
                              2 + (kind != NULL) + (*unit != '\0'),
                              arena_copy(arena, attributes, sizeof(attributes))};
    type = arena_copy(arena, &made, sizeof(made));
    return type && made.name && made.attributes && attributes[3].value &&
                   map_put(&translator->types, key, type)
               ? type
               : NULL;
}

static bool emit_counter(struct annotation_translator *translator, int32_t pid,
                         const struct annotation_message *message, struct annotation_moment moment)
{
    const struct annotation_message *counter =
        find_definition(translator, pid, MESSAGE_COUNTER, 0, message->id);
    buffer_append_text(&translator->name, "streamline:");
    add_counter_name(&translator->name, counter, message->id);
    if (counter && counter->counter.is_per_core)
        buffer_printf(&translator->name, "/core%u", message->within);
    uint32_t scale = counter ? counter->counter.scale : 1;
    const struct event_type *type =
        find_type(translator, scale > 1 ? &scaled_counter : &whole_counter,
                  counter && counter->counter.is_delta ? "delta" : "absolute",
                  counter ? counter->counter.unit : "");
    if (type)
        EMIT(type, scale > 1 ? value_float((double)message->value / scale)
                             : value_signed(message->value));
    return type != NULL;
}

/* Channels and activities, which show one text at a time. */

static void end_channel(struct annotation_translator *translator, struct map *open, uint64_t key,
                        const struct annotating_thread *thread, struct annotation_moment moment)
{
    struct remembered *span = map_remove(open, key);
    if (span)
        EMIT(&channel_end, duration_of(span, thread, moment), value_text(span->text),
             value_text(span->text + strlen(span->text) + 1));
    forget(translator, span);
}

/* The translator's buffer has the group, a zero and the channel. */
static bool begin_channel(struct annotation_translator *translator, struct map *open, uint64_t key,
                          const struct annotation_message *message, struct annotation_moment moment)
{
    const struct buffer *name = &translator->name;
    struct remembered *span =
        name->failed ? NULL : remember(translator, open, key, name->data, name->size);
    if (!span)
        return false;
    span->began = moment.time;
    EMIT(&channel_begin, value_text(span->text), value_text(span->text + strlen(span->text) + 1),
         colour_value(message->colour), message->text,
         message->thread ? value_signed((int32_t)message->thread) : value_missing(VALUE_ABSENT));
    return true;
}

static bool emit_text(struct annotation_translator *translator, struct annotating_thread *thread,
                      const struct annotation_message *message, struct annotation_moment moment)
{
    end_channel(translator, &thread->open, message->id, thread, moment);
    if (!message->text.length)
        return true;
    const struct remembered *channel =
        map_get(&thread->names, key_of(0, MESSAGE_CHANNEL_NAME, 0, message->id));
    uint32_t group_id = channel ? channel->group : 0;
    const struct remembered *group =
        map_get(&thread->names, key_of(0, MESSAGE_GROUP_NAME, 0, group_id));
    struct buffer *name = &translator->name;
    if (group && *group->text)
        buffer_append_text(name, group->text);
    else
        buffer_printf(name, "group %u", group_id);
    buffer_append(name, "", 1);
    if (channel && *channel->text)
        buffer_append_text(name, channel->text);
    else
        buffer_printf(name, "channel %u", message->id);
    /* Weft's channels belong to a process, so those of two threads need different names. */
    if (moment.task->tid != thread->pid)
        buffer_printf(name, " [%d]", moment.task->tid);
    return begin_channel(translator, &thread->open, message->id, message, moment);
}

/* Activities are numbered from 1, and 0 is none. */
static bool emit_activity(struct annotation_translator *translator,
                          const struct annotating_thread *thread,
                          const struct annotation_message *message, struct annotation_moment moment)
{
    uint64_t key = key_of(thread->pid, MESSAGE_ACTIVITY, message->within, message->id);
    end_channel(translator, &translator->open, key, thread, moment);
    if (!message->value)
        return true;
    const struct annotation_message *counter =
        find_definition(translator, thread->pid, MESSAGE_COUNTER, 0, message->id);
    char unnamed[32];
    snprintf(unnamed, sizeof(unnamed), "activity %u", (uint32_t)message->value);
    struct annotation_message shown = *message;
    shown.text = value_text(unnamed);
    if (counter && message->value <= counter->count) {
        struct cursor activities = counter->items;
        for (int64_t i = 0; i < message->value; i++) {
            shown.text = value_text(cursor_string(&activities));
            shown.colour = message_take_colour(&activities);
        }
    }
    add_counter_name(&translator->name, counter, message->id);
    buffer_append(&translator->name, "", 1);
    buffer_printf(&translator->name, "core %u", message->within);
    return begin_channel(translator, &translator->open, key, &shown, moment);
}

/* Activity maps. A job's type is named after its view and its track, so viewers keep them apart. */

static uint64_t job_id(uint32_t view, uint32_t job)
{
    return (uint64_t)view << 32 | job;
}

static void add_track_name(struct annotation_translator *translator, int32_t pid, uint32_t view,
                           uint32_t id, int depth)
{
    const struct annotation_message *track =
        find_definition(translator, pid, MESSAGE_TRACK, view, id);
    if (track && track->track != id && depth < DEPTH_MAX &&
        find_definition(translator, pid, MESSAGE_TRACK, view, track->track))
        add_track_name(translator, pid, view, track->track, depth + 1);
    buffer_append_text(&translator->name, "/");
    if (track && *track->text.data)
        add_name(&translator->name, track->text.data);
    else
        buffer_printf(&translator->name, "track %u", id);
}

static void emit_dependencies(struct annotation_translator *translator,
                              const struct annotation_message *message,
                              struct annotation_moment moment)
{
    struct value job = value_unsigned(job_id(message->within, message->id));
    if (message->primary != NO_ID)
        EMIT(&dependency, value_unsigned(job_id(message->within, message->primary)), job);
    struct cursor items = message->items;
    for (uint32_t i = 0; i < message->count; i++) {
        uint32_t other = (uint32_t)cursor_sleb(&items);
        if (other != message->primary)
            EMIT(&dependency, value_unsigned(job_id(message->within, other)), job);
    }
}

static bool begin_job(struct annotation_translator *translator, int32_t pid,
                      const struct annotation_message *message, struct annotation_moment moment)
{
    const struct annotation_message *view =
        find_definition(translator, pid, MESSAGE_VIEW_NAME, message->within, 0);
    buffer_append_text(&translator->name, "streamline:");
    if (view && *view->text.data)
        add_name(&translator->name, view->text.data);
    else
        buffer_printf(&translator->name, "view %u", message->within);
    add_track_name(translator, pid, message->within, message->track, 0);
    const struct event_type *end = find_type(translator, &job_end, NULL, "");
    buffer_append_text(&translator->name, ":begin");
    const struct event_type *begin = find_type(translator, &job_begin, NULL, "");
    uint64_t key = key_of(pid, MESSAGE_JOB, message->within, message->id);
    struct remembered *span =
        begin && end ? remember(translator, &translator->open, key, "", 0) : NULL;
    if (!span)
        return false;
    span->began = moment.time;
    span->end = end;
    EMIT(begin, value_unsigned(job_id(message->within, message->id)), colour_value(message->colour),
         message->text);
    emit_dependencies(translator, message, moment);
    return true;
}

/* A job that began before the recording has no track, and is shown on one for all such. */
static bool end_job(struct annotation_translator *translator,
                    const struct annotating_thread *thread,
                    const struct annotation_message *message, struct annotation_moment moment)
{
    struct remembered *span = map_remove(
        &translator->open, key_of(thread->pid, MESSAGE_JOB, message->within, message->id));
    buffer_append_text(&translator->name, "streamline:job");
    const struct event_type *type = span ? span->end : find_type(translator, &job_end, NULL, "");
    if (type)
        EMIT(type,
             message->value ? value_signed(message->value)
             : span         ? duration_of(span, thread, moment)
                            : value_missing(VALUE_UNKNOWN),
             value_unsigned(job_id(message->within, message->id)));
    forget(translator, span);
    return type != NULL;
}

bool translator_emit(struct annotation_translator *translator, struct annotating_thread *thread,
                     const struct annotation_message *message, struct annotation_moment moment)
{
    translator->name.size = 0;
    switch (message->kind) {
    case MESSAGE_TEXT:
    case MESSAGE_COLOURED_TEXT:
        return emit_text(translator, thread, message, moment);
    case MESSAGE_CHANNEL_NAME:
    case MESSAGE_GROUP_NAME: {
        struct remembered *name =
            remember(translator, &thread->names, key_of(0, message->kind, 0, message->id),
                     message->text.data, MIN(message->text.length, NAME_SIZE_MAX));
        if (name)
            name->group = message->within;
        return name != NULL;
    }
    case MESSAGE_IMAGE:
        EMIT(&image, value_bytes(message->items.next, message->items.left), message->text);
        return true;
    case MESSAGE_COUNTER_VALUE:
        return emit_counter(translator, thread->pid, message, moment);
    case MESSAGE_ACTIVITY:
        return emit_activity(translator, thread, message, moment);
    case MESSAGE_JOB:
    case MESSAGE_JOB_START:
        return begin_job(translator, thread->pid, message, moment);
    case MESSAGE_JOB_DEPENDENCIES:
        emit_dependencies(translator, message, moment);
        return true;
    case MESSAGE_JOB_STOP:
        return end_job(translator, thread, message, moment);
    default:
        EMIT(&mark, colour_value(message->colour), message->text);
        return true;
    }
}

void translator_end_thread(struct annotation_translator *translator,
                           struct annotating_thread *thread)
{
    forget_all(translator, &thread->names);
    forget_all(translator, &thread->open);
}

void translator_deinit(struct annotation_translator *translator)
{
    forget_all(translator, &translator->open);
    map_deinit(&translator->definitions);
    map_deinit(&translator->types);
    map_deinit(&translator->parents);
    buffer_deinit(&translator->name);
    arena_deinit(&translator->arena);
}
