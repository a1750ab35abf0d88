/* The public functions of values. A handle holds a field and its value, or two null pointers. */
#include "libweft/handles.h"

_Static_assert((int)WEFT_KIND_SEQUENCE == KIND_SEQUENCE && (int)WEFT_STATE_UNKNOWN == VALUE_UNKNOWN,
               "public kinds and states have the numbers that traces store");

static const struct weft_value nothing;

static const struct field *field_of(struct weft_value value)
{
    return value.opaque[0];
}

static const struct value *contents_of(struct weft_value value)
{
    return value.opaque[1];
}

/* Its kind, if there is a value. */
static enum weft_kind existing_kind(struct weft_value value)
{
    return weft_value_state(value) < WEFT_STATE_ABSENT ? weft_value_kind(value) : WEFT_KIND_NONE;
}

size_t weft_event_field_count(const struct weft_event *event)
{
    return event_from_handle(event)->type->field_count;
}

struct weft_value weft_event_field_at(const struct weft_event *event, size_t index)
{
    const struct event *inner = event_from_handle(event);
    if (index >= inner->type->field_count)
        return nothing;
    return (struct weft_value){{&inner->type->fields[index], &inner->values[index]}};
}

struct weft_value weft_event_field(const struct weft_event *event, const char *name)
{
    int index = event_type_field(event_from_handle(event)->type, name);
    return index < 0 ? nothing : weft_event_field_at(event, (size_t)index);
}

const char *weft_value_name(struct weft_value value)
{
    return field_of(value) ? field_of(value)->name : "";
}

enum weft_kind weft_value_kind(struct weft_value value)
{
    return field_of(value) ? (enum weft_kind)field_of(value)->kind : WEFT_KIND_NONE;
}

enum weft_state weft_value_state(struct weft_value value)
{
    if (!contents_of(value))
        return WEFT_STATE_ABSENT;
    /* The public header names no finer reasons than this one. */
    return (enum weft_state)MIN(contents_of(value)->state, (uint32_t)VALUE_UNKNOWN);
}

/* Whether it is an integer that a signed or an unsigned result can hold. */
static bool fits(struct weft_value value, bool signed_result)
{
    enum weft_kind kind = existing_kind(value);
    bool is_signed = kind == WEFT_KIND_SIGNED || kind == WEFT_KIND_ENUM;
    if (!is_signed && kind != WEFT_KIND_UNSIGNED && kind != WEFT_KIND_BOOL &&
        kind != WEFT_KIND_FLAGS)
        return false;
    return is_signed == signed_result || contents_of(value)->i >= 0;
}

bool weft_value_signed(struct weft_value value, int64_t *result)
{
    if (!fits(value, true))
        return false;
    *result = contents_of(value)->i;
    return true;
}

bool weft_value_unsigned(struct weft_value value, uint64_t *result)
{
    if (!fits(value, false))
        return false;
    *result = contents_of(value)->u;
    return true;
}

bool weft_value_float(struct weft_value value, double *result)
{
    if (existing_kind(value) != WEFT_KIND_FLOAT)
        return false;
    *result = contents_of(value)->f;
    return true;
}

const char *weft_value_bytes(struct weft_value value, size_t *length)
{
    enum weft_kind kind = existing_kind(value);
    bool has_bytes = kind == WEFT_KIND_STRING || kind == WEFT_KIND_BYTES;
    *length = has_bytes ? contents_of(value)->length : 0;
    return has_bytes ? contents_of(value)->data : NULL;
}

const char *weft_value_label(struct weft_value value)
{
    if (existing_kind(value) != WEFT_KIND_ENUM)
        return NULL;
    return field_label(field_of(value), contents_of(value)->i);
}

size_t weft_value_count(struct weft_value value)
{
    enum weft_kind kind = existing_kind(value);
    return kind == WEFT_KIND_STRUCT || kind == WEFT_KIND_SEQUENCE ? contents_of(value)->length : 0;
}

struct weft_value weft_value_at(struct weft_value value, size_t index)
{
    if (index >= weft_value_count(value))
        return nothing;
    const struct field *field = field_of(value);
    const struct field *item = &field->members[field->kind == KIND_STRUCT ? index : 0];
    return (struct weft_value){{item, &contents_of(value)->items[index]}};
}

struct weft_value weft_value_member(struct weft_value value, const char *name)
{
    if (existing_kind(value) != WEFT_KIND_STRUCT)
        return nothing;
    int index = field_index(field_of(value)->members, field_of(value)->count, name);
    return index < 0 ? nothing : weft_value_at(value, (size_t)index);
}
