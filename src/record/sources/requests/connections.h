/* The traced processes' connections. Records of sockets go in, and events of requests come out. */
#pragma once

#include "record/sources/common/kernel.h"

struct connection_table;

/* One of `count` tables, which together may hold at least what one may. NULL without memory. */
struct connection_table *connection_table_create(struct session *session, unsigned count);
void connection_table_destroy(struct connection_table *table);
/* Once all sources have been created. */
void connections_start(struct connection_table *table);

/* The kernel_handlers for RECORD_SOCKET and RECORD_PLAIN_TEXT. Their state is the table. A range
 * of descriptors is for connections_let_go instead. */
void connections_on_record(void *state, const struct kernel_record *kernel_record);
void connections_on_plain_text(void *state, const struct kernel_record *kernel_record);
void connections_on_exchange(void *state, const struct kernel_record *kernel_record);

/* The process may have closed its descriptors from `first` to `last`. */
void connections_let_go(struct connection_table *table, int32_t pid, uint32_t first, uint32_t last);
void connections_end_thread(struct connection_table *table, int32_t tid);
void connections_end_process(struct connection_table *table, int32_t pid, uint64_t ts);
void connections_lose_records(struct connection_table *table, uint64_t until);

/* Emits what has waited long enough, and the count of what was missed. */
void connections_tick(struct connection_table *table, uint64_t now);

void connections_finish(struct connection_table *table, uint64_t end);
