#include "model/losses.h"

#include <stdio.h>

#include "model/fields.h"

static const struct label scope_labels[] = {
    {"any", LOSS_OF_ANY},
    {"thread", LOSS_OF_THREAD},
    {"application", LOSS_OF_APPLICATION},
    {"tracepoints", LOSS_OF_TRACEPOINTS},
    {"probes", LOSS_OF_PROBES},
    {"waits", LOSS_OF_WAITS},
    {"samples", LOSS_OF_SAMPLES},
    {"unplaced", LOSS_UNPLACED},
    {"requests", LOSS_OF_REQUESTS},
};
static const struct field lost_fields[LOST_FIELD_COUNT] = {
    {"count", KIND_UNSIGNED},
    {"reason", KIND_STRING},
    {"duration", KIND_UNSIGNED, DISPLAY_DURATION},
    {"scope", KIND_ENUM, LABELS(scope_labels)},
};
const struct event_type lost_type = {EVENT_LOST, FIELDS(lost_fields)};

bool type_is_loss(const struct event_type *type)
{
    return strcmp(type->name, EVENT_LOST) == 0 || strcmp(type->name, EVENT_PROBE_GAP) == 0;
}

/* A scope that is not given, or that a later release has added, may be anything. */
static enum loss_scope scope_of(const struct event *event)
{
    uint64_t scope = event_integer(event, "scope",
                                   event->deduced_scope
                                       ?: event->task ? LOSS_OF_THREAD
                                                      : LOSS_OF_ANY);
    bool is_known = scope < COUNT_OF(scope_labels) && (scope != LOSS_OF_THREAD || event->task);
    return is_known ? (enum loss_scope)scope : LOSS_OF_ANY;
}

struct loss loss_of(const struct event *event)
{
    const struct value *count = value_at(event, integer_field(event->type, "count"));
    const struct value *reason = value_at(event, string_field(event->type, "reason"));
    bool is_probe_gap = strcmp(event->type->name, EVENT_PROBE_GAP) == 0;
    uint64_t duration = event_integer(event, "duration", 0);
    return (struct loss){
        .scope = is_probe_gap ? LOSS_OF_PROBES : scope_of(event),
        .from = event->ts -
                (is_probe_gap ? MIN((uint64_t)event_integer(event, "earlier", 0), event->ts) : 0),
        .until = event->ts + MIN(duration, UINT64_MAX - event->ts),
        .is_counted = count != NULL,
        .count = count ? count->u : 0,
        .reason = is_probe_gap               ? value_text("a process ran without its probes")
                  : reason && reason->length ? *reason
                                             : value_text(""),
    };
}

void losses_add(struct losses *losses, struct loss loss)
{
    if (!loss.is_counted)
        losses->uncounted++;
    else if (__builtin_add_overflow(losses->events, loss.count, &losses->events))
        losses->events = UINT64_MAX;
}

struct short_text format_losses(struct losses losses, const char *none)
{
    struct short_text result;
    if (losses.events)
        snprintf(result.text, sizeof result.text, "%.26s%s", format_count(losses.events).text,
                 losses.uncounted ? " or more" : "");
    else
        snprintf(result.text, sizeof result.text, "%s", losses.uncounted ? "some" : none);
    return result;
}
