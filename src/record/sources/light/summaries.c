/*
 * The table is bounded, yet no request goes without its name: when it is full, all of it is written
 * early. A service with very many names thus costs bytes, and never memory or exactness.
 */
#include "record/sources/light/summaries.h"

#include <xxhash.h>

#define ROWS_MOST 2048

static unsigned bucket_of(uint64_t duration)
{
    if (duration < BUCKETS_PER_DOUBLING)
        return (unsigned)duration;
    unsigned dropped = 59 - (unsigned)__builtin_clzll(duration);
    return MIN(dropped * BUCKETS_PER_DOUBLING + (unsigned)(duration >> dropped),
               SUMMARY_BUCKETS - 1U);
}

static uint64_t longest_in(unsigned bucket)
{
    if (bucket < BUCKETS_PER_DOUBLING)
        return bucket;
    uint64_t leading = BUCKETS_PER_DOUBLING + bucket % BUCKETS_PER_DOUBLING;
    return ((leading + 1) << (bucket / BUCKETS_PER_DOUBLING - 1)) - 1;
}

void summary_count(struct summary_row *row, const struct found_request *request, uint64_t duration)
{
    row->shortest = row->count++ ? MIN(row->shortest, duration) : duration;
    row->longest = MAX(row->longest, duration);
    row->total += duration;
    row->has_queued |= request->is_queued_known;
    row->queued += request->is_queued_known ? request->queued : 0;
    row->buckets[bucket_of(duration)]++;
}

static void emit_row(const struct summary_table *table, const struct summary_row *row, uint64_t now)
{
    struct value members[SUMMARY_BUCKETS][2], buckets[SUMMARY_BUCKETS];
    size_t count = 0;
    if (!row->count)
        return;
    for (unsigned i = bucket_of(row->shortest); i <= bucket_of(row->longest); i++) {
        if (!row->buckets[i])
            continue;
        members[count][0] = value_unsigned(MIN(longest_in(i), row->longest));
        members[count][1] = value_unsigned(row->buckets[i]);
        buckets[count] = value_items(members[count], 2);
        count++;
    }
    struct value values[SUMMARY_FIELD_COUNT] = {
        [SUMMARY_PROTOCOL] = value_signed(row->protocol),
        [SUMMARY_ROLE] = value_signed(row->role),
        [SUMMARY_NAME] = row->name_length ? value_text(row->name) : value_missing(VALUE_ABSENT),
        [SUMMARY_COUNT] = value_unsigned(row->count),
        [SUMMARY_TOTAL] = value_unsigned(row->total),
        [SUMMARY_SHORTEST] = value_unsigned(row->shortest),
        [SUMMARY_LONGEST] = value_unsigned(row->longest),
        [SUMMARY_QUEUED] =
            row->has_queued ? value_unsigned(row->queued) : value_missing(VALUE_UNKNOWN),
        [SUMMARY_PERIOD] = value_unsigned(now - MIN(now, table->period_start)),
        [SUMMARY_HISTOGRAM] = value_items(buckets, count),
    };
    session_emit(table->session, &(struct event){now, &request_summary_type, values,
                                                 session_task(table->session, row->pid, row->pid),
                                                 .cpu = CPU_UNKNOWN});
}

static void clear_row(struct summary_row *row)
{
    if (row->count)
        memset(row->buckets, 0, sizeof row->buckets);
    row->count = row->total = row->longest = row->queued = row->slowest_kept = 0;
    row->has_queued = row->is_in_use = false;
}

/* Writes a process's rows, and returns the list of those that stay. */
static struct summary_row *write_rows(struct summary_table *table, struct summary_row *row,
                                      uint64_t now, bool drops_all)
{
    struct summary_row *staying = NULL;
    for (struct summary_row *next; row; row = next) {
        next = row->next_of_process;
        emit_row(table, row, now);
        if (drops_all || !row->is_in_use) {
            free(map_remove(&table->rows, row->key));
            continue;
        }
        clear_row(row);
        row->next_of_process = staying;
        staying = row;
    }
    table->latest = NULL;
    return staying;
}

static void write_all(struct summary_table *table, uint64_t now, bool drops_all)
{
    int32_t emptied[ROWS_MOST];
    size_t count = 0;
    MAP_FOR_EACH (entry, &table->by_process) {
        struct summary_row *staying = write_rows(table, entry->value, now, drops_all);
        if (staying)
            entry->value = staying;
        else
            emptied[count++] = (int32_t)entry->key;
    }
    while (count)
        map_remove(&table->by_process, (uint64_t)emptied[--count]);
    table->period_start = now;
}

void summaries_write(struct summary_table *table, uint64_t now)
{
    write_all(table, now, false);
}

void summaries_show(const struct summary_table *table, uint64_t now)
{
    MAP_FOR_EACH (entry, &table->rows)
        emit_row(table, entry->value, now);
}

void summaries_end_process(struct summary_table *table, int32_t pid, uint64_t now)
{
    write_rows(table, map_remove(&table->by_process, (uint64_t)pid), now, true);
}

static struct summary_row *add_row(struct summary_table *table, const struct summary_row *head,
                                   const char *name)
{
    struct summary_row *row = calloc(1, sizeof *row + head->name_length + 1);
    if (!row)
        return NULL;
    *row = *head;
    memcpy(row->name, name, head->name_length);
    row->next_of_process = map_get(&table->by_process, (uint64_t)row->pid);
    if (map_put(&table->rows, row->key, row) &&
        map_put(&table->by_process, (uint64_t)row->pid, row))
        return row;
    map_remove(&table->rows, row->key);
    free(row);
    return NULL;
}

struct summary_row *summaries_find(struct summary_table *table, const struct found_request *request,
                                   int32_t pid, uint64_t now)
{
    const char *name = request->name ?: "";
    struct summary_row *row = table->latest;
    if (row && row->pid == pid && row->role == request->role &&
        row->protocol == request->protocol && !strcmp(row->name, name))
        return row;
    size_t length = strlen(name);
    uint64_t key = XXH3_64bits_withSeed(
        name, length, (uint64_t)pid << 16 | request->protocol << 8 | request->role);
    row = map_get(&table->rows, key);
    if (UNLIKELY(!row)) {
        if (table->rows.count == ROWS_MOST)
            write_all(table, now, true);
        row = add_row(table,
                      &(struct summary_row){key, pid, request->protocol, request->role,
                                            .name_length = (uint32_t)length},
                      name);
    }
    if (row)
        row->is_in_use = true;
    return table->latest = row;
}

void summaries_deinit(struct summary_table *table)
{
    map_deinit_and_free(&table->rows);
    map_deinit(&table->by_process);
}
