#include "analysis/profile/spans.h"

#include "model/fields.h"

#define PROBE_PREFIX "probe:"

static bool cut_suffix(struct span_type *span, const char *suffix)
{
    size_t length = strlen(suffix);
    if (span->name_length < length ||
        memcmp(span->name + span->name_length - length, suffix, length) != 0)
        return false;
    span->name_length -= length;
    return true;
}

struct span_type span_type_describe(const struct event_type *type)
{
    struct span_type span = {SPAN_NONE, false, type->name, strlen(type->name), -1, -1, -1, -1};
    const char *annotation = type_attribute(type, "annotation");
    if (annotation && strcmp(annotation, "begin") == 0 && cut_suffix(&span, ":begin"))
        span.role = SPAN_BEGIN;
    else if (annotation && strcmp(annotation, "end") == 0)
        span.role = SPAN_END;
    if (span.role != SPAN_NONE) {
        span.id = integer_field(type, "span_id");
        struct span_type rest = span;
        if (cut_suffix(&rest, ":channel")) {
            span.group = string_field(type, "group");
            span.channel = string_field(type, "channel");
        }
    } else if (strncmp(span.name, PROBE_PREFIX, strlen(PROBE_PREFIX)) == 0) {
        span.name += strlen(PROBE_PREFIX);
        span.name_length -= strlen(PROBE_PREFIX);
        span.is_probe = true;
        span.role = cut_suffix(&span, ":return") ? SPAN_END : SPAN_NONE;
    }
    if (span.role == SPAN_END)
        span.duration = integer_field(type, "dur");
    return span;
}
