/* What the keys do to the state of the screen. */
#include "output/top/layout.h"

struct screen_state screen_first_state(bool is_interactive)
{
    struct screen_state state = {.focus = TOP_THREADS, .is_interactive = is_interactive};
    for (int table = 0; table < TOP_TABLE_COUNT; table++)
        state.tables[table] = table_first_state(table);
    return state;
}

/* Where in what is kept; the history must not be empty. */
static size_t place_in(const struct screen_state *state, const struct top_history *history)
{
    size_t last = history->kept.count - 1;
    if (state->showing != SHOW_CHOSEN)
        return last;
    return MIN(state->chosen - MIN(state->chosen, history->forgotten), last);
}

struct top_snapshot *screen_period(const struct screen_state *state,
                                   const struct top_history *history)
{
    if (state->showing == SHOW_TOTALS || !history->kept.count)
        return NULL;
    return history->kept.items[place_in(state, history)];
}

static void move_in_time(struct screen_state *state, enum key_action action,
                         const struct top_history *history)
{
    if (!history->kept.count)
        return;
    size_t place = place_in(state, history);
    bool resumes = state->showing == SHOW_CHOSEN && action == ACTION_PAUSE;
    if (state->showing == SHOW_TOTALS)
        place = action == ACTION_LATER ? 0 : place;
    else if (action == ACTION_EARLIER && place)
        place--;
    else if (action == ACTION_LATER && place + 1 < history->kept.count)
        place++;
    state->chosen = history->forgotten + place;
    state->showing = resumes ? SHOW_LATEST : SHOW_CHOSEN;
}

static void move_focus(struct screen_state *state, int step, const struct top_snapshot *shown)
{
    do
        state->focus = (state->focus + TOP_TABLE_COUNT + step) % TOP_TABLE_COUNT;
    while (!snapshot_shows(shown, state->focus));
}

void screen_act(struct screen_state *state, enum key_action action,
                const struct top_history *history, const struct top_snapshot *shown)
{
    struct table_state *table = &state->tables[state->focus];
    if (state->shows_help && action != ACTION_NONE) {
        state->shows_help = false;
        return;
    }
    switch (action) {
    case ACTION_HELP:
        state->shows_help = true;
        break;
    case ACTION_NEXT_TABLE:
    case ACTION_PREVIOUS_TABLE:
        move_focus(state, action == ACTION_NEXT_TABLE ? 1 : -1, shown);
        break;
    case ACTION_ZOOM:
    case ACTION_BACK:
        state->is_zoomed = action == ACTION_ZOOM && !state->is_zoomed;
        break;
    case ACTION_NEXT_COLUMN:
    case ACTION_PREVIOUS_COLUMN:
        *table = (struct table_state){table_next_column(shown, state->focus, table->column,
                                                        action == ACTION_NEXT_COLUMN ? 1 : -1)};
        break;
    case ACTION_REVERSE:
        *table = (struct table_state){table->column, !table->is_reversed};
        break;
    case ACTION_UP:
    case ACTION_DOWN:
        table->first_row += action == ACTION_DOWN ? 1 : -1;
        break;
    case ACTION_PAGE_UP:
    case ACTION_PAGE_DOWN:
        table->first_row += action == ACTION_PAGE_DOWN ? table->page : -table->page;
        break;
    case ACTION_EARLIER:
    case ACTION_LATER:
    case ACTION_PAUSE:
        move_in_time(state, action, history);
        break;
    case ACTION_TOTALS:
        state->showing = state->showing == SHOW_TOTALS ? SHOW_LATEST : SHOW_TOTALS;
        break;
    case ACTION_NONE:
    case ACTION_QUIT:
        break;
    }
}
