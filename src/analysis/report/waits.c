#include "analysis/report/waits.h"

#include "model/fields.h"

/* True for a text that is NULL. */
static bool keep_text(struct arena *arena, const char **text)
{
    return !*text || (*text = arena_copy_text(arena, *text));
}

/* Modules outlive the events, so they are not copied. */
static bool keep_stack(struct wait *wait, const struct stack *stack)
{
    struct stack *copy = arena_copy(&wait->arena, stack, sizeof *stack);
    struct frame *frames = arena_allocate(&wait->arena, (stack->count + 1) * sizeof *frames);
    if (!copy || !frames)
        return false;
    for (uint32_t i = 0; i < stack->count; i++) {
        frames[i] = stack->frames[i];
        if (!keep_text(&wait->arena, &frames[i].function) ||
            !keep_text(&wait->arena, &frames[i].file))
            return false;
    }
    copy->frames = frames;
    wait->stack = copy;
    return true;
}

static bool keep_facts(struct wait *wait, const struct event *event)
{
    const struct event_type *type = event->type;
    int state = integer_field(type, "state");
    if (state >= 0 && type->fields[state].kind == KIND_ENUM && value_exists(&event->values[state]))
        wait->state = field_label(&type->fields[state], event->values[state].i);
    wait->waker_tid = (int32_t)event_integer(event, "waker_tid", UINT64_MAX);
    wait->is_open = event_integer(event, "open", false);
    int comm = string_field(type, "waker_comm");
    if (comm < 0 || !value_exists(&event->values[comm]) || !event->values[comm].length)
        return true;
    wait->waker_comm =
        arena_copy(&wait->arena, event->values[comm].data, event->values[comm].length);
    return wait->waker_comm != NULL;
}

bool waits_add(struct waits *waits, const struct event *event)
{
    uint64_t duration = event_integer(event, "duration", 0);
    size_t place = waits->kept;
    while (place && waits->longest[place - 1].duration < duration)
        place--;
    waits->count++;
    if (place == WAITS_KEPT)
        return true;
    waits->kept += waits->kept < WAITS_KEPT;
    struct arena arena = waits->longest[waits->kept - 1].arena;
    arena_reset(&arena);
    struct wait *wait = &waits->longest[place];
    memmove(wait + 1, wait, (waits->kept - 1 - place) * sizeof *wait);
    *wait = (struct wait){event->ts, duration, *event->task, .arena = arena};
    return keep_facts(wait, event) && (!event->stack || keep_stack(wait, event->stack));
}

void waits_deinit(struct waits *waits)
{
    for (size_t i = 0; i < waits->kept; i++)
        arena_deinit(&waits->longest[i].arena);
}

bool wait_repeats(const struct wait *wait, const struct wait *other)
{
    if (wait->task.tid != other->task.tid || !wait->stack || !other->stack ||
        wait->stack->count != other->stack->count)
        return false;
    for (uint32_t i = 0; i < wait->stack->count; i++)
        if (wait->stack->frames[i].address != other->stack->frames[i].address)
            return false;
    return true;
}
