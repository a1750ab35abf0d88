#include "replay/chooser.h"

bool chooser_matches(struct event_chooser *chooser, const struct event *event)
{
    if (UNLIKELY(!chooser->has_begun) && filter_needs_replay(chooser->filter) &&
        (chooser->replay = calloc(1, sizeof *chooser->replay))) {
        chooser->replay->filter = chooser->filter;
        replay_start(chooser->replay, NULL);
    }
    chooser->has_begun = true;
    if (!chooser->replay)
        return filter_matches(chooser->filter, event);
    /* Without memory, too many events are better than events dropped in silence. */
    AUTO_ERROR struct error *error = replay_add(chooser->replay, event);
    return error || chooser->replay->step.is_chosen;
}

void chooser_add_damage(struct event_chooser *chooser)
{
    if (chooser->replay)
        replay_add_damage(chooser->replay);
}

void chooser_deinit(struct event_chooser *chooser)
{
    if (chooser->replay)
        replay_deinit(chooser->replay);
    free(chooser->replay);
    *chooser = (struct event_chooser){chooser->filter};
}
