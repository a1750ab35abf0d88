#include "output/sql/result.h"

#include <locale.h>
#include <wchar.h>

#include "base/escape.h"
#include "base/json.h"
#include "base/put.h"

enum {
    FLUSH_SIZE = 60 << 10,
    /* A table's columns are made to fit so much of it. Later rows widen them as they come. */
    HELD_SIZE = 1 << 20,
    /* One long text must not pad every row. */
    PADDED_WIDTH_MAX = 120,
    LISTING_WIDTH = 100,
};

struct result_column {
    struct buffer key; /* for JSON */
    size_t width;
    bool has_text;
};

struct held_cell {
    size_t size, width;
};

struct result {
    struct query *query;
    size_t count;
    struct result_column *columns;
    struct buffer out, scratch;
    struct buffer held; /* the texts of a table's cells, end to end */
    ARRAY(struct held_cell) cells;
    locale_t utf8;
};

static void result_deinit(struct result *result)
{
    for (size_t i = 0; result->columns && i < result->count; i++)
        buffer_deinit(&result->columns[i].key);
    free(result->columns);
    free(result->cells.items);
    buffer_deinit(&result->out);
    buffer_deinit(&result->scratch);
    buffer_deinit(&result->held);
    if (result->utf8) {
        uselocale(LC_GLOBAL_LOCALE);
        freelocale(result->utf8);
    }
}

/* A cell that is neither NULL nor text. */
static void put_plain(struct buffer *out, const struct query_cell *cell)
{
    if (cell->kind == KIND_SIGNED)
        put_signed(out, cell->value.i);
    else if (cell->kind == KIND_FLOAT)
        put_float(out, cell->value.f, false);
    else
        put_hex_bytes(out, cell->value.data, cell->value.length);
}

/* A reader of JSON keeps only one of two members with the same key, so a repeat gets a number. */
static void choose_keys(struct result *result)
{
    for (size_t i = 0; i < result->count; i++) {
        struct buffer *key = &result->columns[i].key;
        const char *name = query_column_name(result->query, i);
        buffer_append_text(key, name);
        for (size_t other = 0, number = 1; other < i && !key->failed; other++) {
            if (strcmp(buffer_text(key), buffer_text(&result->columns[other].key)) != 0)
                continue;
            key->size = 0;
            buffer_printf(key, "%s_%zu", name, ++number);
            other = SIZE_MAX;
        }
        result->out.failed |= key->failed;
    }
}

static void add_json_row(struct result *result, const struct query_cell *row)
{
    struct json json = {&result->out};
    json_open_object(&json, NULL);
    for (size_t i = 0; i < result->count; i++) {
        const struct value *value = &row[i].value;
        json_key(&json, result->columns[i].key.data, result->columns[i].key.size);
        if (!value_exists(value)) {
            json_null(&json, NULL);
        } else if (row[i].kind == KIND_SIGNED) {
            json_signed(&json, NULL, value->i);
        } else if (row[i].kind == KIND_FLOAT) {
            json_real(&json, NULL, value->f);
        } else if (row[i].kind == KIND_STRING) {
            json_string(&json, NULL, value->data, value->length);
        } else {
            put_char(json_raw(&json, NULL), '"');
            put_plain(&result->out, &row[i]);
            put_char(&result->out, '"');
        }
    }
    json_close_object(&json);
    json_end_line(&json);
}

static bool is_among(char character, const char *set)
{
    return character && strchr(set, character);
}

/*
 * A spreadsheet runs a cell that starts with one of = + - @, even in quotes or after blanks, unless
 * an apostrophe comes first. It may also split a line at semicolons or tabs, and then heeds no
 * quotes but those at the start of a cell. So the same goes for what follows one of those.
 */
static void put_csv_text(struct result *result, const char *text, size_t size)
{
    struct buffer *safe = &result->scratch;
    bool needs_quotes = !size, may_start_cell = true;
    size_t done = 0;
    safe->size = 0;
    for (size_t i = 0; i < size; i++) {
        bool is_formula = may_start_cell && is_among(text[i], "=+-@");
        may_start_cell = is_among(text[i], ";\t\n") || (may_start_cell && is_among(text[i], " \""));
        needs_quotes |= is_among(text[i], ",;\"\t\n");
        if (!is_formula && !is_among(text[i], "\"\\\t\n"))
            continue;
        escape_terminal(safe, text + done, i - done);
        buffer_append_text(safe, is_formula ? "'" : text[i] == '"' ? "\"" : "");
        put_char(safe, text[i]);
        done = i + 1;
    }
    escape_terminal(safe, text + done, size - done);
    buffer_append_text(&result->out, needs_quotes ? "\"" : "");
    buffer_append(&result->out, safe->data, safe->size);
    buffer_append_text(&result->out, needs_quotes ? "\"" : "");
}

static void add_csv_row(struct result *result, const struct query_cell *row)
{
    for (size_t i = 0; i < result->count; i++) {
        if (row[i].kind == KIND_STRING)
            put_csv_text(result, row[i].value.data, row[i].value.length);
        else if (value_exists(&row[i].value))
            put_plain(&result->out, &row[i]);
        else if (result->count == 1) /* readers skip an empty line */
            PUT_LITERAL(&result->out, "\"\"");
        put_char(&result->out, i + 1 < result->count ? ',' : '\n');
    }
}

static size_t width_of(const uint8_t *text, size_t size)
{
    size_t width = 0;
    for (size_t i = 0, length; i < size; i += length) {
        wchar_t character;
        length = text[i] < 0x80 ? 0 : mbrtowc(&character, (const char *)text + i, size - i, NULL);
        bool is_decoded = length && length <= size - i;
        int columns = is_decoded ? wcwidth(character) : (text[i] & 0xc0) != 0x80;
        width += columns < 0 ? 1 : (size_t)columns;
        length = is_decoded ? length : 1;
    }
    return width;
}

/* Numbers stand on the right of their column, and so do amounts such as "1.5 ms". */
static bool is_amount(const struct value *text)
{
    const char *blank = memchr(text->data, ' ', text->length);
    return blank && text->data + text->length - blank <= (ptrdiff_t)sizeof "GiB" &&
           is_among(text->data[0], "-0123456789");
}

static void hold_row(struct result *result, const struct query_cell *row, bool is_heading)
{
    struct buffer *held = &result->held;
    for (size_t i = 0; i < result->count; i++) {
        struct result_column *column = &result->columns[i];
        size_t start = held->size;
        if (row[i].kind == KIND_STRING)
            escape_terminal(held, row[i].value.data, row[i].value.length);
        else if (value_exists(&row[i].value))
            put_plain(held, &row[i]);
        else
            PUT_LITERAL(held, "NULL");
        struct held_cell cell = {held->size - start};
        cell.width = cell.size ? width_of(held->data + start, cell.size) : 0;
        column->width = MAX(column->width, MIN(cell.width, (size_t)PADDED_WIDTH_MAX));
        column->has_text |= !is_heading && row[i].kind == KIND_STRING && !is_amount(&row[i].value);
        held->failed |= !ARRAY_PUSH(&result->cells, cell);
    }
}

static void put_blanks(struct buffer *out, size_t count)
{
    uint8_t *room = buffer_room(out, count);
    if (room)
        memset(room, ' ', count);
    out->size += room ? count : 0;
}

static void release_rows(struct result *result)
{
    struct buffer *out = &result->out;
    for (size_t i = 0, place = 0; i < result->cells.count && !result->held.failed; i++) {
        const struct held_cell *cell = &result->cells.items[i];
        const struct result_column *column = &result->columns[i % result->count];
        size_t padding = column->width - MIN(cell->width, column->width);
        put_blanks(out, column->has_text ? 0 : padding);
        if (cell->size)
            buffer_append(out, result->held.data + place, cell->size);
        place += cell->size;
        if ((i + 1) % result->count)
            put_blanks(out, (column->has_text ? padding : 0) + 2);
        else
            put_char(out, '\n');
    }
    result->cells.count = result->held.size = 0;
}

static void add_table_row(struct result *result, const struct query_cell *row)
{
    hold_row(result, row, false);
    if (result->held.size + result->cells.count * sizeof(struct held_cell) > HELD_SIZE)
        release_rows(result);
}

static struct error *add_heading(struct result *result, enum result_format format)
{
    AUTO_FREE struct query_cell *names = calloc(result->count + 1, sizeof *names);
    if (!names || !(result->columns = calloc(result->count + 1, sizeof *result->columns)))
        return error_no_memory();
    for (size_t i = 0; i < result->count; i++)
        names[i] =
            (struct query_cell){KIND_STRING, value_text(query_column_name(result->query, i))};
    if (format == RESULT_JSON) {
        choose_keys(result);
    } else if (format == RESULT_CSV) {
        add_csv_row(result, names);
    } else {
        if ((result->utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL)))
            uselocale(result->utf8);
        hold_row(result, names, true);
    }
    return NULL;
}

struct error *result_write(struct query *query, enum result_format format,
                           struct error *(*write)(const void *data, size_t size))
{
    static void (*const add_row[])(struct result *, const struct query_cell *) = {
        [RESULT_TABLE] = add_table_row, [RESULT_JSON] = add_json_row, [RESULT_CSV] = add_csv_row};
    CLEANUP(result_deinit) struct result result = {query, query_column_count(query)};
    TRY(add_heading(&result, format));
    const struct query_cell *row;
    do {
        TRY(query_next(query, &row));
        if (row)
            add_row[format](&result, row);
        else
            release_rows(&result);
        if (result.out.failed || result.held.failed || result.scratch.failed)
            return error_no_memory();
        if (result.out.size >= (row ? FLUSH_SIZE : 1)) {
            TRY(write(result.out.data, result.out.size));
            result.out.size = 0;
        }
    } while (row);
    return NULL;
}

static void put_table_text(struct buffer *out, const struct trace_table *table)
{
    buffer_printf(out, "%s: %s", table->name, table->row);
    for (size_t i = 0, width = LISTING_WIDTH; i < table->column_count; i++) {
        const char *name = table->columns[i].name;
        bool starts_line = width + strlen(name) + 3 > LISTING_WIDTH;
        buffer_printf(out, "%s%s%s", i ? "," : "", starts_line ? "\n    " : " ", name);
        width = (starts_line ? 4 : width + 2) + strlen(name);
    }
    put_char(out, '\n');
}

void result_put_tables(struct buffer *out, enum result_format format)
{
    buffer_append_text(out, format == RESULT_CSV ? "table,column\n" : "");
    for (int id = 0; id < TABLE_COUNT; id++) {
        const struct trace_table *table = trace_tables[id];
        if (format == RESULT_TABLE)
            put_table_text(out, table);
        for (size_t i = 0; format != RESULT_TABLE && i < table->column_count; i++)
            buffer_printf(
                out, format == RESULT_CSV ? "%s,%s\n" : "{\"table\": \"%s\", \"column\": \"%s\"}\n",
                table->name, table->columns[i].name);
    }
    if (format == RESULT_TABLE)
        buffer_append_text(out,
                           "\nTimes are in nanoseconds. Besides SQLite's functions, there are:\n"
                           "    percentile(dur, 99)   duration(dur)   size(ret)\n"
                           "    nanoseconds('5ms')    moment('1.5s')  field(fields, '$retval')\n"
                           "    stack_text(stack)     stack_has(stack, 'malloc*')\n");
}
