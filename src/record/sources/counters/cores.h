/* What kind of core each CPU is. */
#pragma once

#include "base/buffer.h"
#include "record/sources/session.h"

struct core_table {
    ARRAY(struct cpu_core) cores;
};

struct error *core_table_init(struct core_table *table);
void core_table_deinit(struct core_table *table);

/* A cpu_info event for each. */
void core_table_emit(const struct core_table *table, struct session *session, uint64_t ts);
