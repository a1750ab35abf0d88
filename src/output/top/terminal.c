#include "output/top/terminal.h"

#include <errno.h>

#define NCURSES_WIDECHAR 1
#include <curses.h>
#include <term.h>

#define ESCAPE_KEY 27
#define ESCAPE_MILLISECONDS 50

static const struct look {
    attr_t without_colour, with_colour;
    short foreground, background; /* -1 is the terminal's own */
} looks[STYLE_COUNT] = {
    [STYLE_PLAIN] = {A_NORMAL, A_NORMAL, -1, -1},
    [STYLE_STRONG] = {A_BOLD, A_BOLD, -1, -1},
    [STYLE_FAINT] = {A_DIM, A_DIM, -1, -1},
    [STYLE_HEADING] = {A_UNDERLINE, A_REVERSE, -1, -1},
    [STYLE_SORTED] = {A_UNDERLINE | A_BOLD, A_REVERSE | A_BOLD, -1, -1},
    [STYLE_FOCUSED] = {A_REVERSE, A_NORMAL, COLOR_BLACK, COLOR_CYAN},
    [STYLE_FOCUSED_SORTED] = {A_REVERSE | A_BOLD, A_UNDERLINE, COLOR_BLACK, COLOR_CYAN},
    [STYLE_ALARM] = {A_BOLD, A_BOLD, COLOR_RED, -1},
    [STYLE_USER] = {A_NORMAL, A_NORMAL, COLOR_GREEN, -1},
    [STYLE_SYSTEM] = {A_NORMAL, A_NORMAL, COLOR_RED, -1},
};

static const struct {
    int key;
    enum key_action action;
} bindings[] = {
    {'q', ACTION_QUIT},
    {'Q', ACTION_QUIT},
    {'?', ACTION_HELP},
    {'h', ACTION_HELP},
    {ESCAPE_KEY, ACTION_BACK},
    {'\t', ACTION_NEXT_TABLE},
    {KEY_BTAB, ACTION_PREVIOUS_TABLE},
    {'\n', ACTION_ZOOM},
    {KEY_ENTER, ACTION_ZOOM},
    {'s', ACTION_NEXT_COLUMN},
    {'>', ACTION_NEXT_COLUMN},
    {'S', ACTION_PREVIOUS_COLUMN},
    {'<', ACTION_PREVIOUS_COLUMN},
    {'r', ACTION_REVERSE},
    {KEY_UP, ACTION_UP},
    {'k', ACTION_UP},
    {KEY_DOWN, ACTION_DOWN},
    {'j', ACTION_DOWN},
    {KEY_PPAGE, ACTION_PAGE_UP},
    {KEY_NPAGE, ACTION_PAGE_DOWN},
    {KEY_LEFT, ACTION_EARLIER},
    {KEY_RIGHT, ACTION_LATER},
    {' ', ACTION_PAUSE},
    {'t', ACTION_TOTALS},
};

static struct error *cannot_draw(void)
{
    return error_failed("cannot draw on a terminal of the type '%s'\n"
                        "set TERM, as to xterm, or get the totals as text with: weft top ... | cat",
                        getenv("TERM") ?: "");
}

struct error *terminal_check(void)
{
    int outcome;
    if (setupterm(NULL, STDOUT_FILENO, &outcome) != OK)
        return cannot_draw();
    bool can_move = cursor_address != NULL;
    del_curterm(cur_term);
    return can_move ? NULL : cannot_draw();
}

struct error *terminal_open(struct terminal *terminal, bool has_colour)
{
    terminal->keyboard = fopen("/dev/tty", "re") ?: fopen("/proc/self/fd/1", "re");
    if (!terminal->keyboard)
        return error_system(errno, "cannot read keys from the terminal");
    /* These would override the window's own size for good. A command has its copy by now. */
    unsetenv("LINES");
    unsetenv("COLUMNS");
    terminal->screen = newterm(NULL, stdout, terminal->keyboard);
    if (!terminal->screen)
        return cannot_draw();
    cbreak();
    noecho();
    curs_set(0);
    keypad(stdscr, true);
    nodelay(stdscr, true);
    set_escdelay(ESCAPE_MILLISECONDS);
    terminal->has_colour =
        has_colour && has_colors() && start_color() == OK && use_default_colors() == OK;
    for (short style = 1; terminal->has_colour && style < STYLE_COUNT; style++)
        init_pair(style, looks[style].foreground, looks[style].background);
    return NULL;
}

void terminal_close(struct terminal *terminal)
{
    if (terminal->screen) {
        endwin();
        delscreen(terminal->screen);
    }
    fclose_scoped(&terminal->keyboard);
    *terminal = (struct terminal){0};
}

bool terminal_fit(struct canvas *canvas)
{
    return canvas_reset(canvas, MAX(COLS, 1), MAX(LINES, 1));
}

void terminal_distrust(void)
{
    /* Unlike clearing the screen, this does not flicker. */
    mvcur(-1, -1, 0, 0);
    fflush(stdout);
    redrawwin(stdscr);
}

void terminal_show(const struct terminal *terminal, const struct canvas *canvas)
{
    const struct canvas_cell *cell = canvas->cells.items;
    for (int y = 0; y < canvas->height; y++) {
        for (int x = 0; x < canvas->width; x++, cell++) {
            const struct look *look = &looks[cell->style];
            cchar_t drawn;
            setcchar(&drawn, (wchar_t[]){cell->character, 0},
                     terminal->has_colour ? look->with_colour : look->without_colour,
                     terminal->has_colour ? (short)cell->style : 0, NULL);
            if (cell->character)
                mvadd_wch(y, x, &drawn);
        }
    }
    /* Where terminal_distrust puts it too; and from here a stray line scrolls nothing. */
    move(0, 0);
    refresh();
}

bool terminal_take_key(enum key_action *action)
{
    int key = getch();
    *action = ACTION_NONE;
    for (size_t i = 0; i < COUNT_OF(bindings); i++)
        if (bindings[i].key == key)
            *action = bindings[i].action;
    if (key == ('L' & 0x1f) || key == KEY_RESIZE)
        clearok(curscr, true);
    return key != ERR;
}
