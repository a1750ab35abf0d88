#include "analysis/sql/lookup.h"

struct lookup {
    const struct plan *plan;
    uint32_t varying;
    int columns[COLUMNS_MAX]; /* those in use */
    int column_count;
    sqlite3 *database;
    sqlite3_stmt *insert, *search;
    uint32_t searched; /* the limits in `search` */
    bool finds_nothing;
    struct value row[COLUMNS_MAX];
};

static struct error *check(const struct lookup *lookup, int status)
{
    if (LIKELY(status == SQLITE_OK || status == SQLITE_DONE || status == SQLITE_ROW))
        return NULL;
    return error_failed("cannot keep the rows of %s for a join: %s\n"
                        "name a folder with room in TMPDIR",
                        lookup->plan->table->name, sqlite3_errmsg(lookup->database));
}

/* Runs the text; or, given a place for a statement, prepares it. */
static struct error *use_text(struct lookup *lookup, struct buffer *text, sqlite3_stmt **statement)
{
    const char *sql = buffer_text(text);
    text->size = 0;
    if (text->failed)
        return error_no_memory();
    return check(lookup, statement ? sqlite3_prepare_v2(lookup->database, sql, -1, statement, NULL)
                                   : sqlite3_exec(lookup->database, sql, NULL, NULL, NULL));
}

struct error *lookup_create(const struct plan *plan, uint32_t varying, struct lookup **result)
{
    CLEANUP(lookup_destroy_scoped) struct lookup *lookup = calloc(1, sizeof *lookup);
    if (!lookup)
        return error_no_memory();
    *lookup = (struct lookup){plan, varying};
    AUTO_BUFFER struct buffer text = {0};
    buffer_append_text(&text, "PRAGMA journal_mode = OFF; PRAGMA cache_size = -16384; BEGIN;"
                              "CREATE TABLE kept(number INTEGER PRIMARY KEY");
    for (int column = 0; column < (int)plan->table->column_count; column++) {
        if (plan->columns & COLUMN_BIT(column)) {
            lookup->columns[lookup->column_count++] = column;
            buffer_printf(&text, ", c%d", column);
        }
    }
    buffer_append_text(&text, ")");
    TRY(check(lookup, sqlite3_open("", &lookup->database)));
    TRY(use_text(lookup, &text, NULL));
    buffer_append_text(&text, "INSERT INTO kept VALUES (?");
    for (int i = 0; i < lookup->column_count; i++)
        buffer_append_text(&text, ", ?");
    buffer_append_text(&text, ")");
    TRY(use_text(lookup, &text, &lookup->insert));
    *result = TAKE(lookup);
    return NULL;
}

void lookup_destroy(struct lookup *lookup)
{
    sqlite3_finalize(lookup->insert);
    sqlite3_finalize(lookup->search);
    sqlite3_close(lookup->database);
    free(lookup);
}

static int bind_cell(const struct lookup *lookup, sqlite3_stmt *statement, int place, int column,
                     const struct value *cell)
{
    if (!value_exists(cell))
        return sqlite3_bind_null(statement, place);
    if (plan_has_text(lookup->plan, column))
        return sqlite3_bind_text64(statement, place, cell->data, cell->length, SQLITE_STATIC,
                                   SQLITE_UTF8);
    return lookup->plan->table->columns[column].type == TYPE_REAL
               ? sqlite3_bind_double(statement, place, cell->f)
               : sqlite3_bind_int64(statement, place, cell->i);
}

struct error *lookup_add(struct lookup *lookup, const struct value *row, int64_t number)
{
    sqlite3_bind_int64(lookup->insert, 1, number);
    for (int i = 0; i < lookup->column_count; i++)
        TRY(check(lookup, bind_cell(lookup, lookup->insert, i + 2, lookup->columns[i],
                                    &row[lookup->columns[i]])));
    sqlite3_step(lookup->insert);
    return check(lookup, sqlite3_reset(lookup->insert));
}

/* The columns that must be equal come first, and then those with a range. */
struct error *lookup_finish(struct lookup *lookup)
{
    const struct plan *plan = lookup->plan;
    AUTO_BUFFER struct buffer text = {0};
    column_set indexed = 0;
    for (enum limit_kind kind = LIMIT_AMONG; kind <= LIMIT_AT_MOST; kind++) {
        for (size_t i = 0; i < plan->limit_count; i++) {
            int column = plan->limits[i].column;
            if (!(lookup->varying >> i & 1) || plan->limits[i].kind != kind ||
                indexed & COLUMN_BIT(column))
                continue;
            buffer_printf(&text, "%sc%d", indexed ? ", " : "CREATE INDEX varying ON kept(", column);
            indexed |= COLUMN_BIT(column);
        }
    }
    buffer_append_text(&text, indexed ? "); COMMIT" : "COMMIT");
    return use_text(lookup, &text, NULL);
}

static struct error *prepare_search(struct lookup *lookup, uint32_t searched)
{
    static const char *const operators[] = {
        [LIMIT_AMONG] = "=", [LIMIT_AT_LEAST] = ">=", [LIMIT_AT_MOST] = "<="};
    const struct plan *plan = lookup->plan;
    AUTO_BUFFER struct buffer text = {0};
    sqlite3_finalize(TAKE(lookup->search));
    lookup->searched = searched;
    buffer_append_text(&text, "SELECT * FROM kept WHERE 1");
    for (size_t i = 0; i < plan->limit_count; i++)
        if (searched >> i & 1)
            buffer_printf(&text, " AND c%d %s ?%zu", plan->limits[i].column,
                          operators[plan->limits[i].kind], i + 1);
    for (size_t i = 0; i < plan->order_count; i++)
        buffer_printf(&text, "%s c%d%s", i ? "," : " ORDER BY", plan->order[i].column,
                      plan->order[i].is_descending ? " DESC" : "");
    return use_text(lookup, &text, &lookup->search);
}

struct error *lookup_search(struct lookup *lookup, const struct limit *limits)
{
    uint32_t searched = 0;
    lookup->finds_nothing = false;
    for (size_t i = 0; i < lookup->plan->limit_count; i++) {
        const struct limit *limit = &limits[i];
        lookup->finds_nothing |= limit->applies && !limit->values.count;
        if (limit->applies && limit->values.count == 1 && limit->shape.kind <= LIMIT_AT_MOST)
            searched |= lookup->varying & 1U << i;
    }
    if (lookup->finds_nothing)
        return NULL;
    if (!lookup->search || searched != lookup->searched)
        TRY(prepare_search(lookup, searched));
    sqlite3_reset(lookup->search);
    for (int i = 0; i < (int)lookup->plan->limit_count; i++)
        if (searched >> i & 1)
            TRY(check(lookup, bind_cell(lookup, lookup->search, i + 1, limits[i].shape.column,
                                        limits[i].values.items)));
    return NULL;
}

static struct value take_cell(sqlite3_stmt *statement, int place)
{
    switch (sqlite3_column_type(statement, place)) {
    case SQLITE_INTEGER:
        return value_signed(sqlite3_column_int64(statement, place));
    case SQLITE_FLOAT:
        return value_float(sqlite3_column_double(statement, place));
    case SQLITE_TEXT: {
        const unsigned char *text = sqlite3_column_text(statement, place);
        return value_bytes(text, (size_t)sqlite3_column_bytes(statement, place));
    }
    default:
        return NO_CELL;
    }
}

struct error *lookup_next(struct lookup *lookup, const struct value **row, int64_t *number)
{
    int status = lookup->finds_nothing ? SQLITE_DONE : sqlite3_step(lookup->search);
    *row = NULL;
    if (status != SQLITE_ROW)
        return check(lookup, status);
    *number = sqlite3_column_int64(lookup->search, 0);
    for (int i = 0; i < lookup->column_count; i++)
        lookup->row[lookup->columns[i]] = take_cell(lookup->search, i + 1);
    *row = lookup->row;
    return NULL;
}
