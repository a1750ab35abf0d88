#include "replay/meaning.h"

#include <xxhash.h>

#include "base/text.h"
#include "input/native/native.h"
#include "model/fields.h"
#include "model/goroutines.h"
#include "model/light.h"
#include "model/own_types.h"
#include "model/request.h"

static bool attribute_is(const struct event_type *type, const char *key, const char *value)
{
    return strcmp(type_attribute(type, key) ?: "", value) == 0;
}

static bool cut_suffix(struct value *name, const char *suffix)
{
    size_t length = strlen(suffix);
    if (name->length < length || memcmp(name->data + name->length - length, suffix, length) != 0)
        return false;
    name->length -= length;
    return true;
}

static bool recognise_call(struct event_meaning *meaning, const struct event_type *type)
{
    static const char *const paths[] = {"filename", "pathname", "path", "oldname"};
    const char *entered = after_prefix(type->name, SYSCALL_ENTRY_PREFIX);
    const char *name = entered ?: after_prefix(type->name, SYSCALL_EXIT_PREFIX);
    if (!name)
        return false;
    meaning->role = entered ? ROLE_CALL_ENTRY : ROLE_CALL_EXIT;
    meaning->name = value_text(name);
    meaning->is_in_progress = type_attribute(type, ATTRIBUTE_IN_PROGRESS);
    meaning->call_kind = call_kind_of(name);
    meaning->value = entered ? -1 : integer_field(type, "ret");
    for (size_t i = 0; i < COUNT_OF(paths) && meaning->path < 0; i++)
        meaning->path = string_field(type, paths[i]);
    return true;
}

/* A probe's entry is no begin, since nothing in it says that a return will follow. */
static bool recognise_span(struct event_meaning *meaning, const struct event_type *type)
{
    struct value name = meaning->name;
    if (attribute_is(type, "annotation", "begin") && cut_suffix(&name, ":begin")) {
        meaning->role = ROLE_SPAN_BEGIN;
    } else if (attribute_is(type, "annotation", "end")) {
        meaning->role = ROLE_SPAN_END;
    } else if (starts_with(type->name, PROBE_PREFIX) && cut_suffix(&name, ":return")) {
        meaning->role = ROLE_SPAN_END;
        meaning->span_kind = SPAN_OF_PROBE;
    } else {
        return false;
    }
    meaning->name = name;
    meaning->duration = meaning->role == ROLE_SPAN_END ? integer_field(type, "dur") : -1;
    if (meaning->span_kind != SPAN_OF_APPLICATION)
        return true;
    meaning->span_id = integer_field(type, "span_id");
    if (cut_suffix(&name, ":channel") && string_field(type, "group") >= 0) {
        meaning->group = string_field(type, "group");
        meaning->channel = string_field(type, "channel");
        meaning->text = string_field(type, "text");
    }
    return true;
}

/* A program's own counter is named by its type, and the recorder's by a field. */
static bool recognise_counter(struct event_meaning *meaning, const struct event_type *type)
{
    bool is_own = attribute_is(type, "annotation", "counter");
    if (!is_own && strcmp(type->name, "counter") != 0)
        return false;
    int value = event_type_field(type, "value");
    const char *unit = type_attribute(type, "unit");
    meaning->role = ROLE_COUNTER;
    meaning->value =
        value >= 0 && type->fields[value].kind == KIND_FLOAT ? value : integer_field(type, "value");
    meaning->text = is_own ? -1 : string_field(type, "name");
    meaning->duration = is_own ? -1 : integer_field(type, "period");
    meaning->unit = unit && *unit ? unit : NULL;
    meaning->is_delta = attribute_is(type, "kind", "delta");
    return true;
}

static bool recognise_application(struct event_meaning *meaning, const struct event_type *type)
{
    bool is_lttng = attribute_is(type, "domain", "ust") && !strstr(type->name, "_statedump:");
    if (!is_lttng && !type_attribute(type, "annotation"))
        return false;
    meaning->role = attribute_is(type, "annotation", "flow")   ? ROLE_FLOW
                    : attribute_is(type, "annotation", "mark") ? ROLE_MARK
                                                               : ROLE_APPLICATION;
    meaning->text = meaning->role == ROLE_MARK ? string_field(type, "text") : -1;
    return true;
}

/* Its fields are read by their places, so they must begin as Weft's own do. */
static bool is_like(const struct event_type *type, const struct event_type *own)
{
    bool is_same = strcmp(type->name, own->name) == 0 && type->field_count >= own->field_count;
    for (uint32_t i = 0; is_same && i < own->field_count; i++)
        is_same = type->fields[i].kind == own->fields[i].kind &&
                  strcmp(type->fields[i].name, own->fields[i].name) == 0;
    return is_same;
}

static bool recognise_request(struct event_meaning *meaning, const struct event_type *type)
{
    if (is_like(type, &request_type) || is_like(type, &unanswered_request_type))
        meaning->role = ROLE_REQUEST;
    else if (is_like(type, &throttled_type))
        meaning->role = ROLE_THROTTLED;
    else if (is_like(type, &retransmission_type))
        meaning->role = ROLE_RETRANSMISSION;
    meaning->is_unanswered = is_like(type, &unanswered_request_type);
    return meaning->role != ROLE_OTHER;
}

static bool has_histogram(const struct event_type *type)
{
    const struct field *bucket = type->fields[SUMMARY_HISTOGRAM].members;
    return bucket->kind == KIND_STRUCT && bucket->count == 2 &&
           bucket->members[0].kind == KIND_UNSIGNED && bucket->members[1].kind == KIND_UNSIGNED;
}

static bool recognise_light(struct event_meaning *meaning, const struct event_type *type)
{
    if (is_like(type, &request_summary_type) && has_histogram(type))
        meaning->role = ROLE_REQUEST_SUMMARY;
    else if (is_like(type, &detail_type))
        meaning->role = ROLE_DETAIL;
    else if (is_like(type, &counted_request_type))
        meaning->role = ROLE_COUNTED_REQUEST;
    else if (is_like(type, &stint_type))
        meaning->role = ROLE_STINT;
    return meaning->role != ROLE_OTHER;
}

static bool recognise_goroutine(struct event_meaning *meaning, const struct event_type *type)
{
    if (is_like(type, &goroutine_wait_type))
        meaning->role = ROLE_GOROUTINE_WAIT;
    else if (is_like(type, &goroutine_switch_type))
        meaning->role = ROLE_GOROUTINE_SWITCH;
    else if (is_like(type, &goroutine_wakeup_type))
        meaning->role = ROLE_GOROUTINE_WAKEUP;
    return meaning->role != ROLE_OTHER;
}

static bool recognise_io_uring(struct event_meaning *meaning, const struct event_type *type)
{
    int operation = strcmp(type->name, EVENT_IO_URING) ? -1 : event_type_field(type, "operation");
    if (operation < 0 || type->fields[operation].kind != KIND_ENUM)
        return false;
    meaning->operation = operation;
    meaning->duration = integer_field(type, "dur");
    meaning->value = integer_field(type, "ret");
    return true;
}

static void recognise_own(struct event_meaning *meaning, const struct event_type *type)
{
    static const struct {
        enum event_role role;
        const char *tid, *comm, *state, *cpu;
    } roles[OWN_TYPE_COUNT] = {
        [OWN_SWITCH] = {ROLE_SWITCH, "next_tid", "next_comm", "prev_state"},
        [OWN_WAKING] = {ROLE_WAKING, "tid", "comm", .cpu = "target_cpu"},
        [OWN_WAKEUP_NEW] = {ROLE_FIRST_WAKING, "tid", "comm", .cpu = "target_cpu"},
        [OWN_MIGRATE] = {ROLE_MIGRATION, "tid", "comm", .cpu = "dest_cpu"},
        [OWN_FORK] = {ROLE_FORK, "child_tid", "child_comm"},
        [OWN_EXEC] = {ROLE_EXEC, "old_tid"},
        [OWN_EXIT] = {ROLE_EXIT},
        [OWN_SAMPLE] = {ROLE_SAMPLE},
        [OWN_ATTACH] = {ROLE_ATTACH, .state = "state"},
        [OWN_RENAME] = {ROLE_RENAME, "tid", "new_comm"},
        [OWN_WAIT] = {ROLE_WAIT, "waker_tid", "waker_comm", "state"},
    };
    for (size_t own = 0; own < OWN_TYPE_COUNT; own++) {
        if (strcmp(type->name, own_types[own].name) != 0)
            continue;
        meaning->role = roles[own].role;
        meaning->tid = integer_field(type, roles[own].tid ?: "");
        meaning->comm = string_field(type, roles[own].comm ?: "");
        meaning->state = integer_field(type, roles[own].state ?: "");
        meaning->cpu = integer_field(type, roles[own].cpu ?: "");
        if (own == OWN_ATTACH || own == OWN_EXEC) /* older traces have only the program's path */
            meaning->text = MAX(string_field(type, "command"), string_field(type, "filename"));
        meaning->pid = integer_field(type, "child_pid");
        meaning->context = integer_field(type, "context");
        meaning->duration = integer_field(type, own == OWN_SAMPLE ? "period" : "duration");
    }
}

struct event_meaning meaning_of(const struct event_type *type)
{
    struct event_meaning meaning = {
        .role = type_is_loss(type) ? ROLE_LOSS : ROLE_OTHER,
        .name = value_text(type->name),
        .is_derived = type_attribute(type, ATTRIBUTE_DERIVED),
    };
    meaning.tid = meaning.pid = meaning.comm = meaning.state = meaning.cpu = meaning.context = -1;
    meaning.duration = meaning.text = meaning.value = meaning.path = -1;
    meaning.span_id = meaning.group = meaning.channel = meaning.operation = -1;
    if (meaning.role == ROLE_OTHER && !recognise_call(&meaning, type) &&
        !recognise_span(&meaning, type) && !recognise_counter(&meaning, type) &&
        !recognise_application(&meaning, type) && !recognise_request(&meaning, type) &&
        !recognise_goroutine(&meaning, type) && !recognise_light(&meaning, type) &&
        !recognise_io_uring(&meaning, type))
        recognise_own(&meaning, type);
    meaning.name_hash = XXH3_64bits(meaning.name.data, meaning.name.length);
    return meaning;
}
