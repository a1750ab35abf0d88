/* Which calls `-s` asks for. */
#pragma once

#include "base/error.h"
#include "record/sources/settings.h"
#include "record/sources/syscalls/table.h"

/* The name under which calls that are not in the table are recorded and selected. */
#define UNKNOWN_CALL "unknown"

struct call_selection {
    bool has[PLAN_FIRST_VARIANT]; /* by plan; PLAN_UNKNOWN is for all that are not in the table */
    bool has_io_uring;            /* the work that is submitted through it, which is no call */
};

/* Each item is one comma-separated list. With none, everything is selected. */
struct error *call_selection_parse(const struct call_table *table, const struct text_list *lists,
                                   struct call_selection *selection);
