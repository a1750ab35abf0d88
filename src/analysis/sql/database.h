/* A trace as an SQLite database that can only be read. What its parts share. */
#pragma once

#include <sqlite3.h>

#include "analysis/sql/scan.h"

struct database {
    struct table_source *source;
    sqlite3 *connection;
    ARRAY(struct reading_plan *) plans;
    /* The query tells rows apart by their numbers, so no scan may skip any. */
    bool numbers_rows;
    bool has_all_stacks;
    uint32_t tables_read;  /* a bit for each enum table_id */
    struct error *failure; /* the cause of an SQLITE_ERROR of ours */
    sqlite3_stmt *field_query;
};

/* virtual_tables.c. This and the next return the status of SQLite. */
int virtual_tables_add(struct database *database);

/* functions.c */
int functions_add(struct database *database);
void functions_deinit(struct database *database);

/* mistakes.c: why SQLite has just refused the query, with the place and the nearest name. */
RETURNS_ERROR struct error *explain_mistake(const struct database *database, const char *query);

/* Keeps the first error, which it takes. Returns SQLite's status for it; it may be NULL. */
static inline int database_status(struct database *database, struct error *error)
{
    if (LIKELY(!error))
        return SQLITE_OK;
    if (database->failure)
        error_destroy(error);
    else
        database->failure = error;
    return SQLITE_ERROR;
}
