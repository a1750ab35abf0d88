/* The screen of `weft top`: what is where, and what the keys do. */
#pragma once

#include "output/top/columns.h"

enum shown_period {
    SHOW_LATEST,
    SHOW_CHOSEN, /* one period, which stays */
    SHOW_TOTALS,
};

struct screen_state {
    enum shown_period showing;
    uint64_t chosen; /* its number in the history */
    enum top_table focus;
    bool is_zoomed; /* the table in focus fills the screen */
    bool shows_help;
    bool is_interactive;
    struct table_state tables[TOP_TABLE_COUNT];
};

struct screen_state screen_first_state(bool is_interactive);

/* The period to show, or NULL if the totals are due. */
struct top_snapshot *screen_period(const struct screen_state *state,
                                   const struct top_history *history);

/* All the texts are safe for a terminal. */
struct screen_facts {
    const char *title;
    const char *status;  /* of the input, such as "live" */
    const char *warning; /* or NULL */
    struct losses lost;  /* in all */
    bool is_total;
};

void screen_draw(struct canvas *canvas, struct screen_state *state, struct top_snapshot *snapshot,
                 const struct screen_facts *facts);

enum key_action {
    ACTION_NONE, /* but draw again */
    ACTION_QUIT,
    ACTION_HELP,
    ACTION_BACK,
    ACTION_NEXT_TABLE,
    ACTION_PREVIOUS_TABLE,
    ACTION_ZOOM,
    ACTION_NEXT_COLUMN,
    ACTION_PREVIOUS_COLUMN,
    ACTION_REVERSE,
    ACTION_UP,
    ACTION_DOWN,
    ACTION_PAGE_UP,
    ACTION_PAGE_DOWN,
    ACTION_EARLIER,
    ACTION_LATER,
    ACTION_PAUSE,
    ACTION_TOTALS,
};

/* `shown` is the snapshot that was last drawn. */
void screen_act(struct screen_state *state, enum key_action action,
                const struct top_history *history, const struct top_snapshot *shown);
