/* The hooks of release 0.1, whose `event` has another type and whose struct had another layout. */
#include <link.h>

#include "libweft/inputs.h"

typedef struct weft_error *first_event_hook(void *context, const struct weft_event *event);

struct first_hooks {
    size_t size;
    const char *pattern;
    void *context;
    first_event_hook *event;
    struct weft_error *(*idle)(void *context);
    struct weft_error *(*gap)(void *context);
    struct weft_error *(*end)(void *context);
};

_Static_assert(sizeof(struct first_hooks) == FIRST_HOOKS_SIZE, "the released layout");

struct added_hooks {
    struct first_hooks hooks;
    struct weft_input *input;
};

static struct error *call_event(void *context, const struct event *event)
{
    const struct added_hooks *added = context;
    if (UNLIKELY(added->input->is_stopped))
        return input_stop_error();
    if (!api_filter_matches(added->input, event))
        return NULL;
    return error_from_handle(added->hooks.event(added->hooks.context, event_to_handle(event)));
}

#define DEFINE_CALL(member)                                                                        \
    static struct error *call_##member(void *context)                                              \
    {                                                                                              \
        const struct first_hooks *hooks = context;                                                 \
        return hooks->member ? error_from_handle(hooks->member(hooks->context)) : NULL;            \
    }

DEFINE_CALL(idle)
DEFINE_CALL(gap)
DEFINE_CALL(end)

static int holds_code(struct dl_phdr_info *object, size_t size, void *address)
{
    (void)size;
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X &&
            (uintptr_t)address - object->dlpi_addr - segment->p_vaddr < segment->p_memsz)
            return 1;
    }
    return 0;
}

/*
 * A list of the first members fills the present struct just as it did the first: its pattern is in
 * `init`, its context in `event`, and its event hook in `finish`.
 */
static bool is_listed_by_position(const struct weft_hooks *hooks)
{
    return !hooks->pattern && !hooks->context && !dl_iterate_phdr(holds_code, (void *)hooks->event);
}

/* The size tells an old binary from old source that was built with the present header. */
static struct error *take_hooks(struct first_hooks *ours, const struct weft_hooks *theirs)
{
    if (theirs->size < sizeof *theirs || is_listed_by_position(theirs))
        return take_sized(ours, sizeof *ours, theirs, sizeof *ours, "weft_hooks");
    struct weft_hooks hooks = {0};
    TRY(api_take_hooks(&hooks, theirs));
    if (hooks.init || hooks.finish)
        return error_usage("weft_input_add_hooks takes the hooks of release 0.1\n"
                           "use weft_input_set_hooks, or build with -DWEFT_API_VERSION=1");
    first_event_hook *event = (first_event_hook *)(void (*)(void))hooks.event;
    *ours = (struct first_hooks){sizeof *ours, hooks.pattern, hooks.context, event,
                                 hooks.idle,   hooks.gap,     hooks.end};
    return NULL;
}

static struct error *add_hooks(struct weft_input *input, const struct weft_hooks *hooks)
{
    struct added_hooks *added = arena_allocate(&input->arena, sizeof *added);
    if (!added)
        return error_no_memory();
    added->input = input;
    TRY(take_hooks(&added->hooks, hooks));
    return input_add_hooks(input->input, &(struct hooks){
                                             .pattern = added->hooks.pattern,
                                             .context = added,
                                             .event = added->hooks.event ? call_event : NULL,
                                             .idle = call_idle,
                                             .gap = call_gap,
                                             .end = call_end,
                                         });
}

struct weft_error *weft_input_add_hooks(struct weft_input *input, const struct weft_hooks *hooks)
{
    return error_to_handle(add_hooks(input, hooks));
}
