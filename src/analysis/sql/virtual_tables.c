/* SQLite's interface for virtual tables, in terms of plans and readers. */
#include "analysis/sql/table_reader.h"

struct virtual_table {
    sqlite3_vtab base;
    struct database *database;
    enum table_id id;
};

struct virtual_cursor {
    sqlite3_vtab_cursor base;
    struct table_reader reader;
};

static struct table_reader *reader_of(sqlite3_vtab_cursor *cursor)
{
    return &((struct virtual_cursor *)cursor)->reader;
}

/* Each table is a module of its own, whose name comes first among the arguments. */
static int connect_table(sqlite3 *connection, void *database, int count,
                         const char *const *arguments, sqlite3_vtab **result, char **message)
{
    (void)count, (void)message;
    enum table_id id = 0;
    while (strcmp(trace_tables[id]->name, arguments[0]) != 0)
        id++;
    AUTO_BUFFER struct buffer declaration = {0};
    buffer_append_text(&declaration, "CREATE TABLE x(");
    put_column_declarations(&declaration, trace_tables[id]);
    buffer_append_text(&declaration, ")");
    int status = sqlite3_declare_vtab(connection, buffer_text(&declaration));
    if (status != SQLITE_OK)
        return status;
    struct virtual_table *table = malloc(sizeof *table);
    if (!table)
        return SQLITE_NOMEM;
    *table = (struct virtual_table){.database = database, .id = id};
    *result = &table->base;
    return SQLITE_OK;
}

static int disconnect_table(sqlite3_vtab *table)
{
    free(table);
    return SQLITE_OK;
}

static int choose_plan(sqlite3_vtab *base, sqlite3_index_info *info)
{
    const struct virtual_table *table = (struct virtual_table *)base;
    struct database *database = table->database;
    struct reading_plan *plan = calloc(1, sizeof *plan);
    if (!plan || !ARRAY_PUSH(&database->plans, plan)) {
        free(plan);
        return SQLITE_NOMEM;
    }
    plan_choose(&plan->plan, table->id, info, !database->numbers_rows);
    info->idxNum = (int)database->plans.count - 1;
    return SQLITE_OK;
}

static int open_cursor(sqlite3_vtab *table, sqlite3_vtab_cursor **result)
{
    struct virtual_cursor *cursor = calloc(1, sizeof *cursor);
    if (!cursor)
        return SQLITE_NOMEM;
    cursor->reader.database = ((struct virtual_table *)table)->database;
    *result = &cursor->base;
    return SQLITE_OK;
}

static int close_cursor(sqlite3_vtab_cursor *cursor)
{
    table_reader_deinit(reader_of(cursor));
    free(cursor);
    return SQLITE_OK;
}

static int start_cursor(sqlite3_vtab_cursor *cursor, int plan, const char *plan_text, int count,
                        sqlite3_value **values)
{
    (void)plan_text, (void)count;
    struct table_reader *reader = reader_of(cursor);
    struct database *database = reader->database;
    return database_status(database,
                           table_reader_start(reader, database->plans.items[plan], values));
}

static int advance_cursor(sqlite3_vtab_cursor *cursor)
{
    struct table_reader *reader = reader_of(cursor);
    return database_status(reader->database, reader->advance(reader));
}

static int is_at_end(sqlite3_vtab_cursor *cursor)
{
    return !reader_of(cursor)->row;
}

static int give_cell(sqlite3_vtab_cursor *cursor, sqlite3_context *context, int column)
{
    const struct table_reader *reader = reader_of(cursor);
    const struct value *cell = &reader->row[column];
    enum column_type type = reader->plan->table->columns[column].type;
    if (!value_exists(cell))
        sqlite3_result_null(context);
    else if (is_text_in_sql(type))
        sqlite3_result_text(context, cell->data, (int)cell->length, SQLITE_TRANSIENT);
    else if (type == TYPE_REAL)
        sqlite3_result_double(context, cell->f);
    else
        sqlite3_result_int64(context, cell->i);
    return SQLITE_OK;
}

static int give_number(sqlite3_vtab_cursor *cursor, sqlite3_int64 *number)
{
    *number = reader_of(cursor)->number;
    return SQLITE_OK;
}

int virtual_tables_add(struct database *database)
{
    static const sqlite3_module module = {
        .xConnect = connect_table,
        .xBestIndex = choose_plan,
        .xDisconnect = disconnect_table,
        .xOpen = open_cursor,
        .xClose = close_cursor,
        .xFilter = start_cursor,
        .xNext = advance_cursor,
        .xEof = is_at_end,
        .xColumn = give_cell,
        .xRowid = give_number,
    };
    int status = SQLITE_OK;
    for (int id = 0; id < TABLE_COUNT && status == SQLITE_OK; id++)
        status =
            sqlite3_create_module(database->connection, trace_tables[id]->name, &module, database);
    return status;
}
