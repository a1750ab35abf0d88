/* The terminal on standard output, taken over for a full screen. */
#pragma once

#include "base/error.h"
#include "output/top/layout.h"

/* Zero is safe to close. */
struct terminal {
    FILE *keyboard; /* not standard input, which may be the trace */
    struct screen *screen;
    bool has_colour;
};

/* Whether terminal_open would succeed. It does not touch the terminal. */
struct error *terminal_check(void);

struct error *terminal_open(struct terminal *terminal, bool has_colour);

/* Leaves the terminal as it was found. */
void terminal_close(struct terminal *terminal);

/* Makes the canvas blank, and of the terminal's size. False without memory. */
bool terminal_fit(struct canvas *canvas);
/* Others may have written to the terminal, so the next terminal_show sends every cell. */
void terminal_distrust(void);

void terminal_show(const struct terminal *terminal, const struct canvas *canvas);

/* False if no key is waiting. A new size counts as a key. */
bool terminal_take_key(enum key_action *action);
