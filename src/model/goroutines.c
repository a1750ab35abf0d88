#include "model/goroutines.h"

#include "model/own_types.h"
#include "model/task_state.h"

static const struct field wait_fields[GOROUTINE_WAIT_FIELD_COUNT] = {
    {"duration", KIND_UNSIGNED, DISPLAY_DURATION},
    {"state", KIND_ENUM, LABELS(task_state_labels)},
    {"waker_tid", KIND_SIGNED},
    {"waker_comm", KIND_STRING},
    {"open", KIND_BOOL},
    {"lock", KIND_UNSIGNED, DISPLAY_HEX},
    {"goroutine", KIND_UNSIGNED},
    {"waker_goroutine", KIND_UNSIGNED},
};
static const struct field switch_fields[GOROUTINE_SWITCH_FIELD_COUNT] = {
    {"goroutine", KIND_UNSIGNED},
    {"parked", KIND_UNSIGNED, DISPLAY_DURATION},
};
static const struct field wakeup_fields[GOROUTINE_WAKEUP_FIELD_COUNT] = {
    {"goroutine", KIND_UNSIGNED},
    {"by_scheduler", KIND_BOOL},
};

const struct event_type goroutine_wait_type = {EVENT_WAIT, FIELDS(wait_fields)};
const struct event_type goroutine_switch_type = {"goroutine_switch", FIELDS(switch_fields)};
const struct event_type goroutine_wakeup_type = {"goroutine_wakeup", FIELDS(wakeup_fields)};
