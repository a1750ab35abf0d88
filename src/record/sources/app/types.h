/* Event types from catalog entries. Processes that send equal entries share one type. */
#pragma once

#include "base/map.h"
#include "model/app_wire.h"
#include "record/sources/app/selection.h"

/*
 * An event's values are decoded into one array: a slot for `dur`, then the fields as they were
 * sent. An end starts at slot 0 and any other event at slot 1, or 2 if its first field is hidden.
 */
#define APP_VALUES_MAX (1 + APP_FIELDS_MAX)

struct app_type {
    struct event_type type;
    struct selection_verdict verdict;
    uint32_t plain_size; /* of its records, if every field is one word; otherwise 0 */
    uint8_t first_value;
    uint8_t kind; /* enum weft_trace_kind */
    bool is_begin;
    bool is_end;
    bool wants_stack;
    uint8_t sent_count;
    uint8_t sent_types[APP_FIELDS_MAX];
    uint64_t name_hash;                 /* of PROVIDER:NAME */
    const struct app_type *implied_end; /* for a channel's begin, which ends the one before */
    const struct packed_field *layout;  /* for an event of LTTng's, whose fields are packed */
    const uint8_t *entry;
    size_t entry_size;
};

struct type_table {
    struct session *session;
    struct app_selection *selection;
    struct arena arena;
    struct map by_hash;
};

enum type_result {
    TYPE_FOUND,
    TYPE_MALFORMED,
    TYPE_TOO_LARGE
};

/* `entry` is what follows the entry's header, in the recorder's own memory. */
enum type_result type_table_find(struct type_table *table, const uint8_t *entry, size_t size,
                                 const struct app_type **type);
void type_table_deinit(struct type_table *table);
