#include "model/losses.h"

#include <stdio.h>

#include "model/fields.h"

void losses_add(struct losses *losses, const struct event *lost)
{
    const struct value *count = value_at(lost, integer_field(lost->type, "count"));
    if (!count)
        losses->uncounted++;
    else if (__builtin_add_overflow(losses->events, count->u, &losses->events))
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
