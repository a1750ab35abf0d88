#include "input/ctf/fragments.h"

#include <inttypes.h>
#include <json-c/json_object_iterator.h>
#include <json-c/json_tokener.h>

#include "base/clock.h"
#include "input/ctf/properties.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum {
    RECORD_SEPARATOR = 0x1e,
    FRAGMENT_SIZE_MAX = 8 << 20, /* parsed, it takes some fifty times as much */
    JSON_DEPTH_MAX = 64,
};

bool ctf_text_is_of_fragments(const char *text, size_t size)
{
    size_t at = size >= 3 && memcmp(text, BYTE_ORDER_MARK, 3) == 0 ? 3 : 0;
    while (at < size && text[at] && strchr(" \t\r\n", text[at]))
        at++;
    return at < size && text[at] == RECORD_SEPARATOR;
}

static void take_preamble(struct ctf_metadata *metadata, struct fragment_reader *reader,
                          struct json_object *fragment)
{
    struct json_object *version = required_property(reader, fragment, "version", json_type_int);
    if (version && json_number(version) != 2)
        fragment_refuse(reader, "the version of CTF", json_object_get_string(version));
    /* An extension may change how anything is decoded. */
    struct json_object *extensions = property(reader, fragment, "extensions", json_type_object);
    if (extensions && json_object_object_length(extensions)) {
        struct json_object_iterator first = json_object_iter_begin(extensions);
        fragment_refuse(reader, "an extension of", json_object_iter_peek_name(&first));
    }
    metadata->uuid = fragment_copy(
        reader, json_object_get_string(property(reader, fragment, "uuid", json_type_array)));
    /* Every field states its own. */
    metadata->order = reader->has_failed ? ORDER_OF_TRACE : ORDER_LITTLE;
}

static void take_alias(struct ctf_metadata *metadata, struct fragment_reader *reader,
                       struct json_object *fragment)
{
    (void)metadata;
    struct json_object *name = required_property(reader, fragment, "name", json_type_string);
    const struct ctf_type *type = field_class_property(reader, fragment, "field-class");
    struct json_object *holder = name && type ? json_object_new_object() : NULL;
    if (!holder)
        return;
    json_object_set_userdata(holder, (void *)type, NULL);
    if (json_object_object_add(reader->aliases, json_object_get_string(name), holder) != 0)
        json_object_put(holder);
}

static const struct ctf_type *take_scope(struct fragment_reader *reader,
                                         struct json_object *fragment, const char *key)
{
    const struct ctf_type *type = field_class_property(reader, fragment, key);
    return !type || type->kind == CTF_STRUCT
               ? type
               : fragment_fail(reader, "no structure is given as", key);
}

static void take_trace(struct ctf_metadata *metadata, struct fragment_reader *reader,
                       struct json_object *fragment)
{
    metadata->packet_header = take_scope(reader, fragment, "packet-header-field-class");
    metadata->uuid = text_property(reader, fragment, "uid") ?: metadata->uuid;
    struct json_object *environment = property(reader, fragment, "environment", json_type_object);
    if (reader->has_failed)
        metadata->order = ORDER_OF_TRACE;
    if (!environment)
        return;
    struct json_object_iterator end = json_object_iter_end(environment);
    for (struct json_object_iterator at = json_object_iter_begin(environment);
         !json_object_iter_equal(&at, &end); json_object_iter_next(&at))
        ctf_metadata_add_setting(
            metadata, reader->faults, fragment_copy(reader, json_object_iter_peek_name(&at)),
            fragment_copy(reader, json_object_get_string(json_object_iter_peek_value(&at))));
}

static void keep(struct fragment_reader *reader, ctf_block_list *list,
                 const struct ctf_block *block)
{
    if (!reader->has_failed)
        ctf_metadata_add_block(list, reader->faults, block);
}

static void take_clock(struct ctf_metadata *metadata, struct fragment_reader *reader,
                       struct json_object *fragment)
{
    struct json_object *offset = property(reader, fragment, "offset-from-origin", json_type_object);
    required_property(reader, fragment, "id", json_type_string);
    keep(reader, &metadata->clocks,
         &(struct ctf_block){
             text_property(reader, fragment, "id"),
             .frequency = number_property(reader, fragment, "frequency", 0),
             .offset_seconds = number_property(reader, offset, "seconds", 0),
             .offset_cycles = number_property(reader, offset, "cycles", 0),
         });
}

static void take_stream(struct ctf_metadata *metadata, struct fragment_reader *reader,
                        struct json_object *fragment)
{
    struct ctf_block stream = {.id = number_property(reader, fragment, "id", 0),
                               .frequency = SECOND};
    stream.clock = text_property(reader, fragment, "default-clock-class-id");
    bool has_clock = !stream.clock;
    for (size_t i = 0; !has_clock && i < metadata->clocks.count; i++)
        has_clock = strcmp(metadata->clocks.items[i].name, stream.clock) == 0;
    if (!has_clock)
        fragment_fail(reader, "no earlier clock class is called", stream.clock);
    stream.scopes[SCOPE_PACKET_CONTEXT] =
        take_scope(reader, fragment, "packet-context-field-class");
    stream.scopes[SCOPE_EVENT_HEADER] =
        take_scope(reader, fragment, "event-record-header-field-class");
    stream.scopes[SCOPE_STREAM_CONTEXT] =
        take_scope(reader, fragment, "event-record-common-context-field-class");
    keep(reader, &metadata->streams, &stream);
}

static void take_event(struct ctf_metadata *metadata, struct fragment_reader *reader,
                       struct json_object *fragment)
{
    struct ctf_block event = {
        text_property(reader, fragment, "name"),
        number_property(reader, fragment, "id", 0),
        number_property(reader, fragment, "data-stream-class-id", 0),
        .has_stream_id = true,
        .frequency = SECOND,
    };
    char name[32];
    snprintf(name, sizeof name, "event:%" PRIu64, event.id);
    event.name = event.name ?: fragment_copy(reader, name);
    event.scopes[SCOPE_EVENT_CONTEXT] =
        take_scope(reader, fragment, "specific-context-field-class");
    event.scopes[SCOPE_FIELDS] = take_scope(reader, fragment, "payload-field-class");
    keep(reader, &metadata->events, &event);
}

static void take_fragment(struct ctf_metadata *metadata, struct fragment_reader *reader,
                          struct json_object *fragment)
{
    static const struct {
        const char *name;
        void (*take)(struct ctf_metadata *metadata, struct fragment_reader *reader,
                     struct json_object *fragment);
    } kinds[] = {
        {"preamble", take_preamble},        {"field-class-alias", take_alias},
        {"trace-class", take_trace},        {"clock-class", take_clock},
        {"data-stream-class", take_stream}, {"event-record-class", take_event},
    };
    const char *name =
        json_object_get_string(required_property(reader, fragment, "type", json_type_string));
    for (size_t i = 0; name && i < COUNT_OF(kinds); i++) {
        if (strcmp(name, kinds[i].name) == 0) {
            kinds[i].take(metadata, reader, fragment);
            return;
        }
    }
    fragment_fail(reader, "no kind of fragment is called", name ?: "");
}

static void parse_fragment(struct ctf_metadata *metadata, struct fragment_reader *reader,
                           struct json_tokener *tokener, const char *text, size_t size)
{
    reader->has_failed = false;
    if (size > FRAGMENT_SIZE_MAX) {
        fragment_refuse(reader, "a fragment of more than", "8 MiB");
        return;
    }
    json_tokener_reset(tokener);
    struct json_object *fragment = json_tokener_parse_ex(tokener, text, (int)size);
    enum json_tokener_error error = json_tokener_get_error(tokener);
    if (fragment)
        take_fragment(metadata, reader, fragment);
    else
        fragment_fail(reader, "a fragment is not JSON:",
                      error == json_tokener_continue ? "it is cut short"
                                                     : json_tokener_error_desc(error));
    json_object_put(fragment);
}

void ctf_fragments_parse(struct ctf_metadata *metadata, struct tsdl_tokens *faults,
                         const char *text, size_t size)
{
    struct fragment_reader reader = {faults, json_object_new_object()};
    struct json_tokener *tokener = json_tokener_new_ex(JSON_DEPTH_MAX);
    const char *end = text + size, *next = memchr(text, RECORD_SEPARATOR, size);
    metadata->is_version_2 = true;
    if (!reader.aliases || !tokener)
        tokens_fail(faults, "there is no memory");
    for (faults->line = 1; next && reader.aliases && tokener;) {
        const char *start = next + 1;
        for (; text < start; text++)
            faults->line += *text == '\n';
        next = memchr(start, RECORD_SEPARATOR, (size_t)(end - start));
        parse_fragment(metadata, &reader, tokener, start, (size_t)((next ?: end) - start));
    }
    if (metadata->order == ORDER_OF_TRACE)
        tokens_fail(faults, "it has no preamble");
    /* CTF 1.8 may leave its one stream undeclared, but here it was lost. */
    if (!metadata->streams.count)
        metadata->events.count = 0;
    if (tokener)
        json_tokener_free(tokener);
    json_object_put(reader.aliases);
}
