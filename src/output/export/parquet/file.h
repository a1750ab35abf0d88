/* Writes one table as a Parquet file, in bounded memory. */
#pragma once

#include "analysis/sql/tables.h"

struct parquet_file;

/* The descriptor stays the caller's, and `name` is for messages. NULL without memory. */
struct parquet_file *parquet_file_create(const struct trace_table *table, int fd, const char *name);
void parquet_file_destroy(struct parquet_file *file);
DEFINE_CLEANUP(struct parquet_file, parquet_file_destroy)

struct error *parquet_file_add(struct parquet_file *file, const struct value *row);

/* Also folds its rows into the hash, but for the path by which their trace was named. */
struct error *parquet_file_finish(struct parquet_file *file, uint64_t *hash);
