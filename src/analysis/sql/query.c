#include "analysis/sql/query.h"

#include <strings.h>

#include "analysis/sql/table_reader.h"
#include "base/put.h"
#include "base/text.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct query {
    struct database database;
    sqlite3_stmt *statement;
    bool would_write;
    struct query_cell *row;
};

DEFINE_CLEANUP(sqlite3_stmt, sqlite3_finalize)

/* As if it had been saved with neither a byte order mark nor carriage returns. */
static struct error *clean_text(const char *text, size_t size, struct buffer *clean)
{
    if (memchr(text, 0, size))
        return error_usage("the query has NUL bytes, as UTF-16 or a trace would\n"
                           "save it as UTF-8; the query comes before the trace");
    size_t mark = strlen(BYTE_ORDER_MARK);
    for (size_t i = size >= mark && !memcmp(text, BYTE_ORDER_MARK, mark) ? mark : 0; i < size; i++)
        if (text[i] != '\r' || i + 1 == size || text[i + 1] != '\n')
            put_char(clean, text[i] == '\r' ? '\n' : text[i]);
    buffer_text(clean);
    return clean->failed ? error_no_memory() : NULL;
}

/*
 * A pragma acts while it is prepared, and these two functions run code at an address or in a file.
 * SQLite updates its own list of tables when it first meets one of ours.
 */
static int authorize(void *context, int action, const char *first, const char *second,
                     const char *database, const char *view)
{
    (void)database, (void)view;
    struct query *query = context;
    if (action == SQLITE_FUNCTION)
        return !strcasecmp(second, "fts3_tokenizer") || !strcasecmp(second, "load_extension")
                   ? SQLITE_DENY
                   : SQLITE_OK;
    if (action == SQLITE_SELECT || action == SQLITE_READ || action == SQLITE_RECURSIVE ||
        (action == SQLITE_UPDATE && starts_with(first, "sqlite_")))
        return SQLITE_OK;
    query->would_write = true;
    return SQLITE_DENY;
}

static struct error *connect_database(struct query *query)
{
    struct database *database = &query->database;
    sqlite3_config(SQLITE_CONFIG_SINGLETHREAD);
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, false);
    int status = sqlite3_open(":memory:", &database->connection);
    /* Otherwise a misspelt "name" in double quotes would be taken as text. */
    status = status ?: sqlite3_db_config(database->connection, SQLITE_DBCONFIG_DQS_DML, 0, NULL);
    status = status ?: virtual_tables_add(database);
    status = status ?: functions_add(database);
    status = status ?: sqlite3_set_authorizer(database->connection, authorize, query);
    return status ? error_failed("cannot start SQLite: %s", sqlite3_errstr(status)) : NULL;
}

/*
 * SQLite asks for the numbers of rows in a RIGHT JOIN, to merge the sides of an OR, and for
 * `rowid`. It does not tell a virtual table beforehand, but its program shows it.
 */
static bool uses_row_numbers(const struct query *query)
{
    CLEANUP(sqlite3_finalize_scoped) sqlite3_stmt *listing = NULL;
    CLEANUP(map_deinit) struct map virtual_cursors = {0};
    AUTO_BUFFER struct buffer text = {0};
    if (sqlite3_stmt_isexplain(query->statement))
        return false;
    buffer_printf(&text, "EXPLAIN %s", sqlite3_sql(query->statement));
    sqlite3_prepare_v2(query->database.connection, buffer_text(&text), -1, &listing, NULL);
    while (listing && sqlite3_step(listing) == SQLITE_ROW) {
        const char *operation = (const char *)sqlite3_column_text(listing, 1) ?: "";
        uint64_t cursor = (uint64_t)sqlite3_column_int(listing, 2);
        if ((!strcmp(operation, "VOpen") && !map_put(&virtual_cursors, cursor, listing)) ||
            (!strcmp(operation, "Rowid") && map_get(&virtual_cursors, cursor)))
            return true;
    }
    return !listing;
}

static struct error *prepare(struct query *query, const char *text)
{
    sqlite3 *connection = query->database.connection;
    const char *rest;
    int status = sqlite3_prepare_v2(connection, text, -1, &query->statement, &rest);
    if (query->would_write || (status && strstr(sqlite3_errmsg(connection), "may not be")) ||
        (query->statement && !sqlite3_stmt_readonly(query->statement)))
        return error_usage("a query can only read\ngive one SELECT; WITH can name its parts");
    if (status)
        return explain_mistake(&query->database, text);
    if (!query->statement)
        return error_usage("the query is empty\nto list the tables: weft sql");
    CLEANUP(sqlite3_finalize_scoped) sqlite3_stmt *second = NULL;
    if (sqlite3_prepare_v2(connection, rest, -1, &second, NULL) != SQLITE_OK || second)
        return error_usage("more follows the query's semicolon\n"
                           "give one SELECT; WITH can name its parts");
    return NULL;
}

struct error *query_create(struct table_source *source, const char *text, size_t size,
                           struct query **result)
{
    AUTO_BUFFER struct buffer clean = {0};
    CLEANUP(query_destroy_scoped) struct query *query = calloc(1, sizeof *query);
    if (!query)
        return error_no_memory();
    query->database.source = source;
    TRY(clean_text(text, size, &clean));
    TRY(connect_database(query));
    TRY(prepare(query, buffer_text(&clean)));
    if ((query->database.numbers_rows = uses_row_numbers(query))) {
        sqlite3_finalize(TAKE(query->statement));
        TRY(prepare(query, buffer_text(&clean)));
    }
    if (!(query->row = calloc(query_column_count(query) + 1, sizeof *query->row)))
        return error_no_memory();
    *result = TAKE(query);
    return NULL;
}

void query_destroy(struct query *query)
{
    struct database *database = &query->database;
    sqlite3_finalize(query->statement);
    functions_deinit(database);
    sqlite3_close(database->connection);
    for (size_t i = 0; i < database->plans.count; i++)
        reading_plan_destroy(database->plans.items[i]);
    free((void *)database->plans.items);
    error_destroy(database->failure);
    free(query->row);
    free(query);
}

size_t query_column_count(const struct query *query)
{
    return (size_t)sqlite3_column_count(query->statement);
}

const char *query_column_name(const struct query *query, size_t column)
{
    return sqlite3_column_name(query->statement, (int)column) ?: "";
}

static struct query_cell take_cell(sqlite3_stmt *statement, int column)
{
    int type = sqlite3_column_type(statement, column);
    if (type == SQLITE_NULL)
        return (struct query_cell){KIND_SIGNED, NO_CELL};
    if (type == SQLITE_INTEGER)
        return (struct query_cell){KIND_SIGNED,
                                   value_signed(sqlite3_column_int64(statement, column))};
    if (type == SQLITE_FLOAT)
        return (struct query_cell){KIND_FLOAT,
                                   value_float(sqlite3_column_double(statement, column))};
    const void *data = sqlite3_column_blob(statement, column);
    size_t size = data ? (size_t)sqlite3_column_bytes(statement, column) : 0;
    return (struct query_cell){type == SQLITE_TEXT ? KIND_STRING : KIND_BYTES,
                               value_bytes(data ?: "", size)};
}

struct error *query_next(struct query *query, const struct query_cell **row)
{
    int status = sqlite3_step(query->statement);
    *row = NULL;
    if (query->database.failure)
        return TAKE(query->database.failure);
    if (status == SQLITE_DONE)
        return NULL;
    if (status != SQLITE_ROW) {
        struct error *error =
            error_failed("the query failed: %s", sqlite3_errmsg(query->database.connection));
        bool lacks_room = status == SQLITE_FULL || status == SQLITE_IOERR;
        return lacks_room ? error_hint(error, "name a folder with room in TMPDIR") : error;
    }
    for (size_t i = 0, count = query_column_count(query); i < count; i++)
        query->row[i] = take_cell(query->statement, (int)i);
    *row = query->row;
    return NULL;
}

bool query_has_read(const struct query *query, enum table_id table)
{
    return query->database.tables_read >> table & 1;
}
