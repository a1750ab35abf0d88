#include "analysis/sql/rows.h"

const struct trace_table *const trace_tables[TABLE_COUNT] = {
    &events_table, &processes_table, &threads_table,  &states_table,
    &calls_table,  &spans_table,     &requests_table, &samples_table,
    &waits_table,  &frames_table,    &counters_table, &losses_table,
};

int cells_compare(bool is_text, const struct value *left, const struct value *right)
{
    if (!value_exists(left) || !value_exists(right))
        return value_exists(left) - value_exists(right);
    if (!is_text)
        return (left->i > right->i) - (left->i < right->i);
    size_t shared = MIN(left->length, right->length);
    int order = shared ? memcmp(left->data, right->data, shared) : 0;
    return order ?: (left->length > right->length) - (left->length < right->length);
}
