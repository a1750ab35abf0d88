#include "output/top/canvas.h"

#include <limits.h>

bool canvas_reset(struct canvas *canvas, int width, int height)
{
    size_t count = (size_t)width * (size_t)height;
    if (!ARRAY_RESERVE(&canvas->cells, count))
        return false;
    canvas->width = width;
    canvas->height = height;
    for (size_t i = 0; i < count; i++)
        canvas->cells.items[i] = (struct canvas_cell){L' '};
    return true;
}

void canvas_deinit(struct canvas *canvas)
{
    free(canvas->cells.items);
}

static void set_cell(struct canvas *canvas, int x, int y, struct canvas_cell cell)
{
    if (x >= 0 && x < canvas->width && y >= 0 && y < canvas->height)
        canvas->cells.items[y * canvas->width + x] = cell;
}

/* Takes one character from the text, and returns its columns: 1 or 2. */
static int take_character(const char **text, wchar_t *character)
{
    size_t size = mbrtowc(character, *text, strnlen(*text, MB_LEN_MAX), &(mbstate_t){0});
    bool is_valid = size <= MB_LEN_MAX;
    *text += is_valid ? size : 1;
    int width = is_valid ? wcwidth(*character) : -1;
    if (width < 1)
        *character = L'?';
    return MAX(width, 1);
}

int canvas_measure(const char *text)
{
    int width = 0;
    for (wchar_t character; *text;)
        width += take_character(&text, &character);
    return width;
}

void canvas_fill(struct canvas *canvas, int x, int y, int width, enum cell_style style,
                 char character)
{
    for (int i = 0; i < width; i++)
        set_cell(canvas, x + i, y, (struct canvas_cell){(wchar_t)character, style});
}

int canvas_put(struct canvas *canvas, int x, int y, int width, enum cell_style style,
               const char *text)
{
    int length = canvas_measure(text);
    if (width < 0)
        x += MAX(-width - length, 0);
    width = MIN(abs(width), canvas->width - x);
    int room = length > width ? width - 2 : width;
    int used = 0;
    while (*text) {
        wchar_t character;
        int columns = take_character(&text, &character);
        if (used + columns > room)
            break;
        set_cell(canvas, x + used++, y, (struct canvas_cell){character, style});
        if (columns > 1)
            set_cell(canvas, x + used++, y, (struct canvas_cell){0, style});
    }
    if (length <= width)
        return used;
    canvas_fill(canvas, x + used, y, width - used, style, '.');
    return MAX(width, 0);
}

void canvas_write(const struct canvas *canvas, struct buffer *out)
{
    size_t text_end = out->size;
    for (int y = 0; y < canvas->height; y++) {
        const struct canvas_cell *line = &canvas->cells.items[(size_t)y * (size_t)canvas->width];
        int length = canvas->width;
        while (length && line[length - 1].character == L' ')
            length--;
        for (int x = 0; x < length; x++)
            if (line[x].character)
                buffer_printf(out, "%lc", (wint_t)line[x].character);
        buffer_append_text(out, "\n");
        text_end = length ? out->size : text_end;
    }
    out->size = text_end;
}
