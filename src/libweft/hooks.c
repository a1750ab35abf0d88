/* The public hooks, and an event's way to them. */
#include <fnmatch.h>

#include "libweft/inputs.h"

struct error *api_take_hooks(struct weft_hooks *ours, const struct weft_hooks *theirs)
{
    TRY(TAKE_SIZED(ours, theirs, weft_hooks, finish));
    ours->size = sizeof *ours;
    return NULL;
}

static struct error *set_hooks(struct weft_input *input, const struct weft_hooks *given)
{
    struct weft_hooks hooks = {sizeof hooks};
    if (given)
        TRY(api_take_hooks(&hooks, given));
    const char *before = input->hooks.pattern;
    if (input->is_attached && given && strcmp(hooks.pattern ?: "*", before ?: "*") != 0)
        return error_usage("the hooks' pattern cannot change once events have begun\n"
                           "narrow them with weft_input_set_filter instead");
    if (input->is_attached)
        hooks.pattern = before;
    else if (hooks.pattern && !(hooks.pattern = arena_copy_text(&input->arena, hooks.pattern)))
        return error_no_memory();
    input->hooks = hooks;
    api_choose_path(input);
    return NULL;
}

struct weft_error *weft_input_set_hooks(struct weft_input *input, const struct weft_hooks *hooks)
{
    return error_to_handle(set_hooks(input, hooks));
}

void weft_input_get_hooks(const struct weft_input *input, struct weft_hooks *hooks)
{
    size_t size = hooks->size;
    memset(hooks, 0, size);
    memcpy(hooks, &input->hooks, MIN(size, sizeof *hooks));
    hooks->size = size;
}

void api_choose_path(struct weft_input *input)
{
    input->is_plain = input->hooks.event && !input->chooser.filter &&
                      !input->command_chooser.filter && !input->skip_until &&
                      !input->display.is_active && !input->puller.fiber;
}

static struct error *take_failure(struct weft_input *input, const char *hook, int result)
{
    return input->failure ? TAKE(input->failure)
                          : error_failed("the %s hook failed, returning %d", hook, result);
}

/* For an `event` that has returned something other than 0. */
static struct error *halt(struct weft_input *input, int result)
{
    if (result < 0)
        return take_failure(input, "event", result);
    input_stop(input->input);
    return input_stop_error();
}

static __attribute__((noinline)) struct error *give_with_care(struct weft_input *input,
                                                              const struct event *event)
{
    const struct weft_event *handle = event_to_handle(event);
    input->display.has_shown = false;
    if (input->is_stopped)
        return halt(input, 1);
    if (api_filter_matches(input, event)) {
        int result = 0;
        if (input->hooks.event)
            result = input->hooks.event(handle, input->hooks.context);
        else if (input->display.is_default)
            result = weft_input_display(input, handle);
        if (result)
            return halt(input, result);
        input->passed = event->ts + 1;
        if (input->puller.fiber)
            TRY(puller_give_event(&input->puller, event));
    }
    return input->display.has_shown ? NULL : display_observe(input, event);
}

static struct error *give_event(void *context, const struct event *event)
{
    struct weft_input *input = context;
    if (UNLIKELY(!input->is_plain ||
                 atomic_load_explicit(&input->is_stopped, memory_order_relaxed)))
        return give_with_care(input, event);
    int result = input->hooks.event(event_to_handle(event), input->hooks.context);
    return UNLIKELY(result) ? halt(input, result) : NULL;
}

static struct error *observe(void *context, const struct event *event)
{
    api_filter_matches(context, event);
    return type_is_loss(event->type) ? display_observe(context, event) : NULL;
}

/* The display and the filters join a call's two halves, also from events that the hooks do not
 * want. */
static struct error *choose_observed(void *context, const struct event_type *type,
                                     struct receiver *receiver)
{
    struct weft_input *input = context;
    enum event_role role = meaning_of(type).role;
    bool is_filtered = input->chooser.filter || input->command_chooser.filter;
    if (fnmatch(input->hooks.pattern, type->name, 0) != 0 &&
        (role == ROLE_LOSS || (is_filtered && (role_is_call(role) || role_is_of_life_cycle(role)))))
        *receiver = (struct receiver){observe, input};
    return NULL;
}

static struct error *call(const struct weft_input *input, struct weft_error *(*hook)(void *state))
{
    return hook ? error_from_handle(hook(input->hooks.context)) : NULL;
}

static struct error *give_idle(void *context)
{
    struct weft_input *input = context;
    TRY(call(input, input->hooks.idle));
    return display_flush(&input->display);
}

static struct error *give_gap(void *context)
{
    struct weft_input *input = context;
    chooser_add_damage(&input->chooser);
    chooser_add_damage(&input->command_chooser);
    TRY(display_gap(&input->display));
    return call(input, input->hooks.gap);
}

static struct error *give_end(void *context)
{
    struct weft_input *input = context;
    TRY(display_flush(&input->display));
    return call(input, input->hooks.end);
}

static struct error *attach(struct weft_input *input)
{
    if (input->is_attached)
        return NULL;
    input->is_attached = true;
    const char *pattern = input->hooks.pattern;
    TRY(input_add_hooks(
        input->input, &(struct hooks){pattern, input, give_event, give_idle, give_gap, give_end}));
    return pattern ? input_add_hooks(input->input,
                                     &(struct hooks){.context = input, .choose = choose_observed})
                   : NULL;
}

struct error *api_begin(struct weft_input *input)
{
    if (input->has_begun)
        return NULL;
    void *state = input->first_context = input->hooks.context;
    int result = input->hooks.init ? input->hooks.init(input, &state) : 0;
    if (result)
        return take_failure(input, "init", result);
    if (state != input->first_context)
        input->hooks.context = state;
    input->has_begun = true;
    return attach(input);
}

struct error *api_finish(struct weft_input *input, struct error *error)
{
    if (!input->has_ended && input->recording)
        error = recording_end(input, error);
    if (!input->has_ended && !error)
        error = api_filter_check_late(input);
    input->has_ended = true;
    if (!input->has_begun)
        return error;
    input->has_begun = false;
    AUTO_ERROR struct error *unwritten = display_flush(&input->display);
    if (input->hooks.finish)
        input->hooks.finish(input->hooks.context);
    input->hooks.context = input->first_context;
    return error ? error : TAKE(unwritten);
}
