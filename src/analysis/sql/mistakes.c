/* Turns SQLite's complaint about a query into one that says where, and what may have been meant. */
#include <ctype.h>
#include <strings.h>

#include "analysis/sql/database.h"
#include "base/text.h"
#include "probe/suggest.h"

enum {
    CONTEXT_SHOWN = 40,
};

static bool is_word_character(char character)
{
    return isalnum((unsigned char)character) || character == '_';
}

static bool mentions(const char *query, const char *word)
{
    for (const char *found = query; (found = strcasestr(found, word)); found++)
        if ((found == query || !is_word_character(found[-1])) &&
            !is_word_character(found[strlen(word)]))
            return true;
    return false;
}

static struct error *suggest_table(struct error *error, const char *name)
{
    struct suggestion suggestion = {name};
    AUTO_BUFFER struct buffer all = {0};
    for (int id = 0; id < TABLE_COUNT; id++) {
        suggestion_consider(&suggestion, trace_tables[id]->name);
        if (!suggestion.best && strcasestr(name, trace_tables[id]->name))
            suggestion = (struct suggestion){name, trace_tables[id]->name, strlen(name)};
        buffer_printf(&all, "%s%s", id ? ", " : "", trace_tables[id]->name);
    }
    return error_hint(suggestion_add_to(&suggestion, error), "the tables are: %s",
                      buffer_text(&all));
}

/* Among the columns of the tables that the query names. */
static struct error *suggest_column(struct error *error, const char *query, const char *name)
{
    struct suggestion suggestion = {strrchr(name, '.') ? strrchr(name, '.') + 1 : name};
    AUTO_BUFFER struct buffer lists = {0};
    for (int id = 0; id < TABLE_COUNT; id++) {
        const struct trace_table *table = trace_tables[id];
        if (!mentions(query, table->name))
            continue;
        buffer_printf(&lists, "%s%s has: ", lists.size ? "\n" : "", table->name);
        for (size_t i = 0; i < table->column_count; i++) {
            const char *column = table->columns[i].name;
            if (strcasecmp(column, suggestion.wanted) != 0)
                suggestion_consider(&suggestion, column);
            /* A longer form of its name, such as "duration" or "filename". */
            if (!suggestion.best && starts_with(suggestion.wanted, column) &&
                strcmp(column, suggestion.wanted) != 0)
                suggestion = (struct suggestion){suggestion.wanted, column, strlen(name)};
            buffer_printf(&lists, "%s%s", i ? ", " : "", column);
        }
    }
    error = suggestion_add_to(&suggestion, error);
    const char *place = strstr(query, name);
    if (place && place > query && place[-1] == '"')
        error = error_hint(error, "text goes between single quotes: '%s'", name);
    return lists.size ? error_hint(error, "%s", buffer_text(&lists)) : error;
}

static struct error *suggest_function(struct error *error, sqlite3 *connection, const char *name)
{
    struct suggestion suggestion = {name};
    CLEANUP(arena_deinit) struct arena arena = {0};
    sqlite3_stmt *list = NULL;
    sqlite3_set_authorizer(connection, NULL, NULL);
    sqlite3_prepare_v2(connection, "PRAGMA function_list", -1, &list, NULL);
    while (list && sqlite3_step(list) == SQLITE_ROW) {
        const char *known = (const char *)sqlite3_column_text(list, 0);
        suggestion_consider(&suggestion, arena_copy_text(&arena, known ?: "") ?: "");
    }
    sqlite3_finalize(list);
    return suggestion_add_to(&suggestion, error);
}

static struct error *show_place(struct error *error, const char *query, int offset)
{
    if (offset < 0 || (size_t)offset >= strlen(query))
        return error;
    int line = 1;
    for (int i = 0; i < offset; i++)
        line += query[i] == '\n';
    int length = (int)MIN(strcspn(query + offset, "\n"), (size_t)CONTEXT_SHOWN);
    return error_hint(error, "on line %d, at: %.*s", line, length, query + offset);
}

struct error *explain_mistake(const struct database *database, const char *query)
{
    sqlite3 *connection = database->connection;
    AUTO_FREE char *message = strdup(sqlite3_errmsg(connection));
    if (!message || sqlite3_errcode(connection) == SQLITE_NOMEM)
        return error_no_memory();
    struct error *error = error_usage("%s", message);
    const char *name;
    if ((name = after_prefix(message, "no such table: ")))
        return suggest_table(error, name);
    /* From 3.46, SQLite keeps a name's double quotes, and adds a question after them. */
    if ((name = after_prefix(message, "no such column: \""))) {
        message[name - message + (ptrdiff_t)strcspn(name, "\"")] = 0;
        return suggest_column(error, query, name);
    }
    if ((name = after_prefix(message, "no such column: ")))
        return suggest_column(error, query, name);
    if ((name = after_prefix(message, "no such function: ")))
        return suggest_function(error, connection, name);
    return show_place(error, query, sqlite3_error_offset(connection));
}
