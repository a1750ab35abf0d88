/*
 * A live profile may run for days, while tasks, names and stacks keep coming. So each of the three
 * has a limit. Beyond it, later tasks and names are merged and later stacks are left out, but every
 * duration is still counted.
 */
#include "analysis/profile/table.h"

#include <xxhash.h>

#include "base/clock.h"

enum {
    TABLE_SIZE_MAX = 48 << 20,
    ACTIVITIES_MAX = 1 << 14,
    NAME_SIZE_MAX = 1024,
    WEIGHTS_MAX = 1 << 17,
    ROW_OVERHEAD = 256, /* its share of the maps and arrays */
};

const char *const latency_kind_names[LATENCY_KIND_COUNT] = {
    "pair",    "request", "request", "span", "probe",   "syscall",
    "off_cpu", "wait",    "wakeup",  "irq",  "softirq",
};

/* Each stands for the names of its kind that there was no room for. */
#define OTHERS(kind) [kind] = {kind, "[others]", kind}
static const struct latency_activity other_activities[LATENCY_KIND_COUNT] = {
    OTHERS(LATENCY_PAIR),   OTHERS(LATENCY_SERVED),  OTHERS(LATENCY_MADE),    OTHERS(LATENCY_SPAN),
    OTHERS(LATENCY_PROBE),  OTHERS(LATENCY_SYSCALL), OTHERS(LATENCY_OFF_CPU), OTHERS(LATENCY_WAIT),
    OTHERS(LATENCY_WAKEUP), OTHERS(LATENCY_IRQ),     OTHERS(LATENCY_SOFTIRQ),
};

static void *allocate(struct latency_table *table, struct map *map, uint64_t key, size_t size)
{
    void *item = arena_allocate(&table->arena, size);
    if (item && (!map || map_put(map, key, item)))
        return item;
    table->failed = true;
    return NULL;
}

const struct latency_activity *latency_table_activity(struct latency_table *table,
                                                      enum latency_kind kind, const char *name,
                                                      size_t length)
{
    uint64_t key = XXH3_64bits_withSeed(name, length, kind);
    struct latency_activity *activity = map_get(&table->activities, key);
    if (activity)
        return activity;
    if (table->activities.count >= ACTIVITIES_MAX) {
        table->is_full = true;
        return &other_activities[kind];
    }
    const char *copy = arena_copy(&table->arena, name, MIN(length, (size_t)NAME_SIZE_MAX));
    if (!copy || !(activity = allocate(table, &table->activities, key, sizeof *activity))) {
        table->failed = true;
        return &other_activities[kind];
    }
    *activity = (struct latency_activity){kind, copy, LATENCY_KIND_COUNT + table->activities.count};
    return activity;
}

static bool has_room(struct latency_table *table)
{
    bool fits = table->arena.total + table->bucket_memory + table->rows.count * ROW_OVERHEAD <
                TABLE_SIZE_MAX;
    table->is_full |= !fits;
    return fits;
}

static struct latency_owner *add_owner(struct latency_table *table, struct map *map, uint64_t key,
                                       struct task task)
{
    struct latency_owner *owner = allocate(table, map, key, sizeof *owner);
    if (!owner)
        return NULL;
    *owner = (struct latency_owner){task, .index = (uint32_t)table->owners.count};
    table->failed |= !ARRAY_PUSH(&table->owners, owner);
    return table->failed ? NULL : owner;
}

static struct latency_owner *shared_owner(struct latency_table *table, struct latency_owner **owner,
                                          struct task task)
{
    return *owner ? *owner : (*owner = add_owner(table, NULL, 0, task));
}

static struct latency_owner *other_tasks(struct latency_table *table)
{
    return shared_owner(table, &table->others, (struct task){-1, -1, "[other tasks]"});
}

static struct latency_owner *find_owner(struct latency_table *table, const struct task *task)
{
    if (!task || task->tid <= 0)
        return shared_owner(table, &table->nobody, (struct task){-1, -1, "[no task]"});
    uint64_t key = table->by_comm ? XXH3_64bits(task->comm, COMM_SIZE) : (uint64_t)task->tid;
    struct latency_owner *owner = map_get(&table->owners_by_key, key);
    if (!owner && !has_room(table))
        return other_tasks(table);
    if (!owner)
        owner = add_owner(table, &table->owners_by_key, key, (struct task){-1, -1});
    if (owner && task->comm[0])
        memcpy(owner->task.comm, task->comm, COMM_SIZE);
    if (owner && !table->by_comm) {
        owner->task.pid = task->pid > 0 ? task->pid : owner->task.pid;
        owner->task.tid = task->tid;
        owner->task.host = task->host;
        table->latest = owner;
    }
    return owner;
}

static uint64_t row_key(const struct latency_owner *owner, const struct latency_activity *activity)
{
    return (uint64_t)owner->index << 32 | activity->index;
}

static struct latency_row *search_rows(struct latency_table *table, const struct task *task,
                                       const struct latency_activity *activity)
{
    struct latency_owner *owner = find_owner(table, task);
    if (!owner)
        return NULL;
    struct latency_row *row = map_get(&table->rows, row_key(owner, activity));
    if (!row && !has_room(table)) {
        if (!(owner = other_tasks(table)))
            return NULL;
        row = map_get(&table->rows, row_key(owner, activity));
    }
    owner->count++;
    if (!row && (row = allocate(table, &table->rows, row_key(owner, activity), sizeof *row))) {
        *row = (struct latency_row){activity, .index = (uint32_t)table->rows.count};
        table->failed |= !ARRAY_PUSH(&owner->rows, row);
    }
    return table->failed ? NULL : row;
}

/* Most durations are of the same task as the one before, and have their row already. */
static inline struct latency_row *find_row(struct latency_table *table, const struct task *task,
                                           const struct latency_activity *activity)
{
    struct latency_owner *owner = table->latest;
    struct latency_row *row = owner && task && !memcmp(&owner->task, task, sizeof *task)
                                  ? map_get(&table->rows, row_key(owner, activity))
                                  : NULL;
    if (!row)
        return search_rows(table, task, activity);
    owner->count++;
    return row;
}

void latency_table_add_stack(struct latency_table *table, struct latency_row *row,
                             uint64_t duration, uint32_t number)
{
    const struct stack *stack = stack_table_expand(&table->stacks, number);
    if (!stack)
        return;
    uint64_t key = (uint64_t)row->index << 32 | stack->serial;
    struct weighted_stack *weighted = map_get(&table->weights, key);
    if (!weighted && table->weights.count >= WEIGHTS_MAX) {
        table->stacks.is_full = true;
        return;
    }
    if (!weighted) {
        if (!(weighted = allocate(table, &table->weights, key, sizeof *weighted)))
            return;
        weighted->stack = stack;
        table->failed |= !ARRAY_PUSH(&row->stacks, weighted);
    }
    weighted->count++;
    weighted->total = add_saturating(weighted->total, duration);
}

static bool is_in_range(const struct latency_table *table, uint64_t start, uint64_t end)
{
    return start >= table->from && (!table->to || end <= table->to);
}

struct latency_row *latency_table_add(struct latency_table *table, const struct task *task,
                                      const struct latency_activity *activity, uint64_t start,
                                      uint64_t end, uint32_t stack)
{
    struct latency_row *row =
        is_in_range(table, MIN(start, end), end) ? find_row(table, task, activity) : NULL;
    if (row && start > end)
        row->untimed++;
    if (!row || start > end)
        return NULL;
    size_t capacity = row->durations.buckets.capacity;
    table->failed |= !distribution_add(&row->durations, end - start);
    table->bucket_memory +=
        (row->durations.buckets.capacity - capacity) * sizeof(struct duration_bucket);
    if (stack)
        latency_table_add_stack(table, row, end - start, stack);
    return row;
}

void latency_table_add_summary(struct latency_table *table, const struct latency_activity *activity,
                               const struct request_summary *summary)
{
    const struct replay_request *kind = &summary->kind;
    struct latency_row *row = is_in_range(table, kind->end, kind->end)
                                  ? find_row(table, kind->event->task, activity)
                                  : NULL;
    if (!row)
        return;
    size_t capacity = row->durations.buckets.capacity;
    table->failed |= !distribution_add_summary(&row->durations, summary);
    table->bucket_memory +=
        (row->durations.buckets.capacity - capacity) * sizeof(struct duration_bucket);
}

void latency_table_retire(struct latency_table *table, int32_t tid)
{
    table->latest = NULL;
    if (!table->by_comm)
        map_remove(&table->owners_by_key, (uint64_t)tid);
}

static int larger_first(uint64_t left, uint64_t right)
{
    return (left < right) - (left > right);
}

static int compare_owners(const void *left_pointer, const void *right_pointer)
{
    const struct latency_owner *left = *(struct latency_owner *const *)left_pointer;
    const struct latency_owner *right = *(struct latency_owner *const *)right_pointer;
    int order = larger_first(left->count, right->count);
    return order ? order : larger_first(right->index, left->index);
}

static int compare_rows(const void *left_pointer, const void *right_pointer)
{
    const struct latency_row *left = *(struct latency_row *const *)left_pointer;
    const struct latency_row *right = *(struct latency_row *const *)right_pointer;
    if (left->activity->kind != right->activity->kind)
        return (int)left->activity->kind - (int)right->activity->kind;
    int order = larger_first(left->durations.total, right->durations.total);
    return order ? order : strcmp(left->activity->name, right->activity->name);
}

static int compare_stacks(const void *left_pointer, const void *right_pointer)
{
    const struct weighted_stack *left = *(struct weighted_stack *const *)left_pointer;
    const struct weighted_stack *right = *(struct weighted_stack *const *)right_pointer;
    int order = larger_first(left->total, right->total);
    return order ? order : larger_first(right->stack->serial, left->stack->serial);
}

static void sort_pointers(void *items, size_t count, int (*compare)(const void *, const void *))
{
    if (count)
        qsort(items, count, sizeof(void *), compare);
}

void latency_table_sort(struct latency_table *table)
{
    sort_pointers(table->owners.items, table->owners.count, compare_owners);
    while (table->owners.count && !table->owners.items[table->owners.count - 1]->count)
        table->owners.count--;
    for (size_t i = 0; i < table->owners.count; i++) {
        struct latency_owner *owner = table->owners.items[i];
        sort_pointers(owner->rows.items, owner->rows.count, compare_rows);
    }
    MAP_FOR_EACH (entry, &table->rows) {
        struct latency_row *row = entry->value;
        sort_pointers(row->stacks.items, row->stacks.count, compare_stacks);
    }
}

void latency_table_deinit(struct latency_table *table)
{
    MAP_FOR_EACH (entry, &table->rows) {
        struct latency_row *row = entry->value;
        free(row->durations.buckets.items);
        free(row->stacks.items);
    }
    for (size_t i = 0; i < table->owners.count; i++)
        free(table->owners.items[i]->rows.items);
    free(table->owners.items);
    map_deinit(&table->owners_by_key);
    map_deinit(&table->activities);
    map_deinit(&table->rows);
    map_deinit(&table->weights);
    stack_table_deinit(&table->stacks);
    arena_deinit(&table->arena);
}
