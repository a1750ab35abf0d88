/* A screen's worth of characters, to be sent to a terminal or written as text. */
#pragma once

#include <wchar.h>

#include "base/buffer.h"

enum cell_style {
    STYLE_PLAIN,
    STYLE_STRONG,
    STYLE_FAINT,
    STYLE_HEADING,
    STYLE_SORTED,  /* the heading of the column that is sorted by */
    STYLE_FOCUSED, /* the headings of the table that the keys act on */
    STYLE_FOCUSED_SORTED,
    STYLE_ALARM,
    STYLE_USER,
    STYLE_SYSTEM,
    STYLE_COUNT,
};

struct canvas_cell {
    wchar_t character; /* 0 for the right half of a wide one */
    enum cell_style style;
};

struct screen_area {
    int x, y, width, height;
};

/* Zero is an empty canvas. */
struct canvas {
    int width, height;
    ARRAY(struct canvas_cell) cells;
};

/* Makes it blank, and of this size. False without memory. */
bool canvas_reset(struct canvas *canvas, int width, int height);
void canvas_deinit(struct canvas *canvas);

/*
 * Writes text at the start of the area's first line, or if `width` is negative at the end of one
 * that wide. Longer text ends in "..". Returns the columns used. What the locale lacks shows as
 * '?'.
 */
int canvas_put(struct canvas *canvas, int x, int y, int width, enum cell_style style,
               const char *text);
void canvas_fill(struct canvas *canvas, int x, int y, int width, enum cell_style style,
                 char character);

/* The columns that the text would take. */
int canvas_measure(const char *text);

/* As lines, without styles or blank ends. */
void canvas_write(const struct canvas *canvas, struct buffer *out);
