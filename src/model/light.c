#include "model/light.h"

#include "model/request.h"
#include "model/task_state.h"

#define DURATION(name)                                                                             \
    {                                                                                              \
        name, KIND_UNSIGNED, DISPLAY_DURATION                                                      \
    }

static const struct field bucket_members[] = {DURATION("up_to"), {"count", KIND_UNSIGNED}};
static const struct field bucket = {"bucket", KIND_STRUCT, MEMBERS(bucket_members)};
static const struct field summary_fields[SUMMARY_FIELD_COUNT] = {
    {"protocol", KIND_ENUM, LABELS(request_protocol_labels)},
    {"role", KIND_ENUM, LABELS(request_role_labels)},
    {"name", KIND_STRING},
    {"count", KIND_UNSIGNED},
    DURATION("total"),
    DURATION("shortest"),
    DURATION("longest"),
    DURATION("queued"),
    DURATION("period"),
    {"histogram", KIND_SEQUENCE, DISPLAY_HIDDEN, ELEMENT(bucket)},
};
static const struct field detail_fields[] = {DURATION("dur"), DURATION("late")};
static const struct field counted_fields[COUNTED_FIELD_COUNT] = {
    {"protocol", KIND_ENUM, LABELS(request_protocol_labels)},
    {"role", KIND_ENUM, LABELS(request_role_labels)},
    {"name", KIND_STRING},
    DURATION("dur"),
    DURATION("queued"),
    {"first_tid", KIND_SIGNED, DISPLAY_HIDDEN},
    DURATION("late"),
};
static const struct label waking_labels[] = {
    {"thread", STINT_WOKEN_BY_THREAD},
    {"packet", STINT_WOKEN_BY_PACKET},
    {"interrupt", STINT_WOKEN_BY_INTERRUPT},
    {"timeout", STINT_WOKEN_BY_TIMEOUT},
};
static const struct field stint_fields[STINT_FIELD_COUNT] = {
    DURATION("ran"),
    DURATION("preempted"),
    DURATION("blocked"),
    DURATION("runnable"),
    DURATION("late"),
    {"state", KIND_ENUM, LABELS(task_state_labels)},
    {"open", KIND_BOOL},
    {"woken_by", KIND_ENUM, LABELS(waking_labels)},
    {"waker_tid", KIND_SIGNED},
    {"waker_comm", KIND_STRING},
    {"signalled", KIND_BOOL},
    {"io", KIND_BOOL},
    {"call", KIND_STRING},
    {"timeout", KIND_SIGNED},
    {"uaddr", KIND_UNSIGNED, DISPLAY_POINTER},
    {"op", KIND_UNSIGNED, DISPLAY_HEX},
    {"val", KIND_UNSIGNED},
    {"holder_tid", KIND_SIGNED},
    {"holder_comm", KIND_STRING},
    DURATION("held"),
};

const struct event_type request_summary_type = {"request_summary", FIELDS(summary_fields)};
const struct event_type detail_type = {"request_detail", FIELDS(detail_fields)};
const struct event_type counted_request_type = {"counted_request", FIELDS(counted_fields)};
const struct event_type stint_type = {"stint", FIELDS(stint_fields)};
