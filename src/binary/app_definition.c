#include "binary/app_definition.h"

#include "base/macros.h"

#define ANY_NUMBER 0xff

static const struct {
    const char *annotation;
    uint8_t leading_types[2];
} kinds[] = {
    [WEFT_TRACE_EVENT] = {"event"},
    [WEFT_TRACE_BEGIN] = {"begin"},
    [WEFT_TRACE_END] = {"end"},
    [WEFT_TRACE_BEGIN_ID] = {"begin", {WEFT_TRACE_U64}},
    [WEFT_TRACE_END_ID] = {"end", {WEFT_TRACE_U64}},
    [WEFT_TRACE_SCOPE_BEGIN] = {"begin", {WEFT_TRACE_U64}},
    [WEFT_TRACE_SCOPE_END] = {"end", {WEFT_TRACE_U64}},
    [WEFT_TRACE_CHANNEL_BEGIN] = {"begin", {WEFT_TRACE_STRING, WEFT_TRACE_STRING}},
    [WEFT_TRACE_CHANNEL_END] = {"end", {WEFT_TRACE_STRING, WEFT_TRACE_STRING}},
    [WEFT_TRACE_COUNTER] = {"counter", {ANY_NUMBER}},
    [WEFT_TRACE_DELTA] = {"counter", {ANY_NUMBER}},
    [WEFT_TRACE_MARK] = {"mark"},
    [WEFT_TRACE_IMAGE] = {"image", {WEFT_TRACE_BYTES}},
    [WEFT_TRACE_FLOW] = {"flow", {WEFT_TRACE_U64, WEFT_TRACE_U64}},
};

static const struct {
    const char *name;
    unsigned number;
} levels[] = {
    {"debug", WEFT_LEVEL_DEBUG},
    {"info", WEFT_LEVEL_INFO},
    {"warning", WEFT_LEVEL_WARNING},
    {"error", WEFT_LEVEL_ERROR},
};

static bool fits_its_kind(const struct definition *definition)
{
    if (definition->kind >= COUNT_OF(kinds))
        return false;
    for (size_t i = 0; i < COUNT_OF(kinds->leading_types); i++) {
        uint8_t wanted = kinds[definition->kind].leading_types[i], type = definition->types[i];
        if (wanted == ANY_NUMBER ? !type || type > WEFT_TRACE_F64 : wanted && wanted != type)
            return false;
    }
    return true;
}

static const char *next_word(const char **text, const char *end)
{
    const char *word = *text;
    if (word >= end)
        return NULL;
    *text += strlen(word) + 1;
    return word;
}

size_t definition_parse(const uint8_t *data, size_t size, struct definition *definition)
{
    struct weft_trace_definition_ head;
    if (size <= sizeof(head))
        return 0;
    memcpy(&head, data, sizeof(head));
    const char *types = (const char *)data + sizeof(head);
    size_t count = strnlen(types, MIN(size - sizeof(head), (size_t)APP_FIELDS_MAX + 1));
    size_t total = sizeof(head) + count + 1 + head.text_size;
    if (head.magic[0] != WEFT_MAGIC_0_ || head.magic[1] != WEFT_MAGIC_1_ ||
        count > APP_FIELDS_MAX || total > size || data[total - 1])
        return 0;

    *definition = (struct definition){
        .line = head.line, .kind = head.kind, .level = head.level, .field_count = (uint32_t)count};
    memcpy(definition->types, types, count);
    const char *text = types + count + 1, *end = text + head.text_size;
    definition->provider = next_word(&text, end);
    const char *name = next_word(&text, end);
    definition->file = next_word(&text, end);
    if (!definition->file || !*definition->provider || name[0] != '0' || !name[1])
        return 0;
    definition->name = name + 1;
    for (size_t i = 0; i < count; i++)
        if (!(definition->field_names[i] = next_word(&text, end)))
            return 0;
    definition->rest = text;
    definition->rest_size = (size_t)(end - text);
    if (!fits_its_kind(definition))
        definition->kind = WEFT_TRACE_EVENT;
    return total;
}

bool definition_find(const uint8_t *data, size_t size, size_t *offset,
                     struct definition *definition)
{
    const uint32_t magic = WEFT_MAGIC_0_;
    for (const uint8_t *found;
         (found = memmem(data + *offset, size - *offset, &magic, sizeof(magic)));) {
        size_t start = (size_t)(found - data);
        size_t length = definition_parse(found, size - start, definition);
        *offset = start + (length ? length : 1);
        if (length)
            return true;
    }
    return false;
}

const char *definition_annotation(const struct definition *definition)
{
    return kinds[definition->kind].annotation;
}

bool definition_is_begin(const struct definition *definition)
{
    return strcmp(definition_annotation(definition), "begin") == 0;
}

bool definition_is_end(const struct definition *definition)
{
    return strcmp(definition_annotation(definition), "end") == 0;
}

uint32_t definition_first_field(const struct definition *definition)
{
    return definition->kind == WEFT_TRACE_SCOPE_BEGIN || definition->kind == WEFT_TRACE_SCOPE_END;
}

const char *level_name(unsigned level)
{
    size_t i = COUNT_OF(levels) - 1;
    while (i > 0 && levels[i].number > level)
        i--;
    return levels[i].name;
}

int level_from_name(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(levels); i++)
        if (strcmp(levels[i].name, name) == 0)
            return i ? (int)levels[i].number : 0;
    return -1;
}
