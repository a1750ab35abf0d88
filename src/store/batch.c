#include "store/batch.h"

#include "store/schema.h"
#include "store/upgrade.h"

enum {
    /* An event may take the batch this far; what does not fit is marked as truncated. */
    WEIGHT_MAX = BATCH_WEIGHT + (8 << 20),
    VALUE_WEIGHT = sizeof(uint64_t),
    CONTEXT_WEIGHT = 64,
    KEPT_FOOTPRINT_MAX = 4 << 20,
    /* A thread's values follow from its own earlier ones, not from those of other threads. */
    EVENTS_FOR_OWN_SERIES = 512,
};

_Static_assert(BATCH_EVENTS + BATCH_EVENTS / EVENTS_FOR_OWN_SERIES < UINT16_MAX,
               "a context's index fits `order`");

static void run_out_of_memory(struct batch *batch)
{
    if (!batch->error)
        batch->error = error_no_memory();
}

static inline void push(struct batch *batch, number_array *array, uint64_t number)
{
    if (UNLIKELY(!ARRAY_PUSH(array, number)))
        run_out_of_memory(batch);
}

static __attribute__((noinline)) void begin_to_vary(struct batch *batch,
                                                    struct dense_column *column, uint64_t number)
{
    number_array *array = &column->array;
    if (!array->count) {
        column->first = number;
        array->count = 1;
        return;
    }
    if (!ARRAY_RESERVE(array, array->count + 1))
        return run_out_of_memory(batch);
    for (size_t i = 0; i < array->count; i++)
        array->items[i] = column->first;
    array->items[array->count++] = number;
    column->varies = true;
}

static inline void push_dense(struct batch *batch, struct dense_column *column, uint64_t number)
{
    if (column->varies)
        push(batch, &column->array, number);
    else if (LIKELY(number == column->first))
        column->array.count++;
    else
        begin_to_vary(batch, column, number);
}

static inline void push_sparse(struct batch *batch, struct sparse_column *column, uint64_t row,
                               uint32_t number)
{
    if (row == column->run && (number == column->first || !row)) {
        column->first = number;
        column->run++;
    } else {
        push(batch, &column->rest, row << SPARSE_SHIFT | number);
    }
}

static void columns_destroy(struct column *columns, size_t count)
{
    for (size_t i = 0; columns && i < count; i++) {
        free(columns[i].numbers.array.items);
        free(columns[i].states.rest.items);
        buffer_deinit(&columns[i].bytes);
        columns_destroy(columns[i].members, columns[i].member_count);
    }
    free(columns);
}

static struct column *columns_create(const struct field *fields, size_t count)
{
    struct column *columns = calloc(count + 1, sizeof *columns);
    for (size_t i = 0; columns && i < count; i++) {
        struct column *column = &columns[i];
        column->kind = fields[i].kind;
        bool has_members = column->kind == KIND_STRUCT || column->kind == KIND_SEQUENCE;
        bool has_bytes = column->kind == KIND_STRING || column->kind == KIND_BYTES;
        column->plain_state = has_members || has_bytes ? UINT32_MAX : VALUE_PRESENT;
        if (!has_members)
            continue;
        column->member_count = fields[i].count;
        column->members = columns_create(fields[i].members, fields[i].count);
        if (!column->members) {
            columns_destroy(columns, count);
            return NULL;
        }
    }
    return columns;
}

/* Each of these returns the bytes of memory that stay allocated. */
static size_t numbers_reset(number_array *array)
{
    array->count = 0;
    return array->capacity * sizeof *array->items;
}

static size_t dense_reset(struct dense_column *column)
{
    column->varies = false;
    return numbers_reset(&column->array);
}

static size_t sparse_reset(struct sparse_column *column)
{
    column->run = 0;
    return numbers_reset(&column->rest);
}

static size_t columns_reset(struct column *columns, size_t count)
{
    size_t footprint = count * sizeof *columns;
    for (size_t i = 0; i < count; i++) {
        struct column *column = &columns[i];
        column->missing = 0;
        column->bytes.size = 0;
        footprint += dense_reset(&column->numbers) + sparse_reset(&column->states) +
                     column->bytes.capacity + columns_reset(column->members, column->member_count);
    }
    return footprint;
}

static size_t series_reset(struct series *series)
{
    series->in_use = false;
    return sizeof *series + series->description.capacity + numbers_reset(&series->steps) +
           sparse_reset(&series->stacks) + sparse_reset(&series->file_counts) +
           dense_reset(&series->files) + columns_reset(series->columns, series->column_count);
}

static void series_destroy(struct series *series)
{
    free(series->steps.items);
    free(series->stacks.rest.items);
    free(series->file_counts.rest.items);
    free(series->files.array.items);
    buffer_deinit(&series->description);
    columns_destroy(series->columns, series->column_count);
    free(series);
}
DEFINE_CLEANUP(struct series, series_destroy)

static struct series *series_create(struct batch *batch, const struct event_type *type)
{
    CLEANUP(series_destroy_scoped) struct series *series = calloc(1, sizeof *series);
    if (!series)
        return NULL;
    if (!put_type(&series->description, type)) {
        batch->error = error_failed("cannot store events of type '%s': its fields are too many, "
                                    "nest too deeply or are of no known kind",
                                    type->name);
        return NULL;
    }
    series->column_count = type->field_count;
    series->columns = columns_create(type->fields, type->field_count);
    return series->columns && !series->description.failed ? TAKE(series) : NULL;
}

/* The type's shared series, which is its first; or one that is not in use yet. */
static struct series *find_series(struct batch *batch, const struct event_type *type, bool shared)
{
    struct series *previous = NULL;
    struct series *series = map_get(&batch->series_by_type, (uintptr_t)type);
    for (; series && series->in_use && !shared; series = series->sibling)
        previous = series;
    if (series)
        return series;
    series = series_create(batch, type);
    if (series && previous) {
        previous->sibling = series;
    } else if (series && !map_put(&batch->series_by_type, (uintptr_t)type, series)) {
        series_destroy(series);
        return NULL;
    }
    return series;
}

static bool add_context(struct batch *batch, struct series *series, uint32_t task, int32_t cpu)
{
    if (!series)
        return false;
    if (!series->in_use) {
        series->index = (uint32_t)batch->series.count;
        if (!ARRAY_PUSH(&batch->series, series))
            return false;
        series->in_use = true;
        series->first_task = task;
        series->has_several_tasks = false;
        batch->weight += series->description.size;
    }
    series->has_several_tasks |= task != series->first_task;
    batch->weight += CONTEXT_WEIGHT;
    if (batch->contexts.count == 1 << (ROUTE_CACHE_BITS_LEAST - 1))
        batch->extra_route_bits = ROUTE_CACHE_BITS_MOST - ROUTE_CACHE_BITS_LEAST;
    return ARRAY_PUSH(&batch->contexts, (struct context){series, task, cpu});
}

static void follow_key(const struct batch *batch, struct route *route)
{
    route->context = batch->context_by_key.items[route->key - 1];
    route->series = batch->contexts.items[route->context].series;
}

static bool find_route(struct batch *batch, const struct event *event, struct route *route)
{
    struct {
        const struct event_type *type;
        uint32_t task;
        int32_t cpu;
    } key = {event->type, 0, event->cpu};
    *route = (struct route){.type = event->type, .cpu = event->cpu, .has_task = event->task};
    if (event->task) {
        route->task = *event->task;
        key.task = intern(&batch->tasks, event->task, sizeof *event->task);
    }
    route->key = intern(&batch->route_keys, &key, sizeof key);
    if (!route->key || batch->tasks.failed)
        return false;
    if (route->key > batch->context_by_key.count &&
        !(ARRAY_PUSH(&batch->context_by_key, (uint32_t)batch->contexts.count) &&
          add_context(batch, find_series(batch, event->type, true), key.task, key.cpu)))
        return false;
    follow_key(batch, route);
    return true;
}

static bool give_own_series(struct batch *batch, struct route *route)
{
    route->uses = 0;
    if (!route->series->has_several_tasks)
        return true;
    uint32_t task = batch->contexts.items[route->context].task;
    batch->context_by_key.items[route->key - 1] = (uint32_t)batch->contexts.count;
    if (!add_context(batch, find_series(batch, route->type, false), task, route->cpu))
        return false;
    follow_key(batch, route);
    return true;
}

static inline struct route *route_event(struct batch *batch, const struct event *event)
{
    const struct task *task = event->task;
    uint64_t hash = (uintptr_t)event->type + ((uint64_t)(uint32_t)event->cpu << 40) +
                    (task ? (uint64_t)(uint32_t)task->tid << 20 : 0);
    unsigned bits = ROUTE_CACHE_BITS_LEAST + batch->extra_route_bits;
    struct route *route = &batch->routes[(hash * 0x9e3779b97f4a7c15ULL) >> (64 - bits)];
    bool same_task =
        task ? route->has_task && memcmp(&route->task, task, sizeof *task) == 0 : !route->has_task;
    if (UNLIKELY(route->type != event->type || route->cpu != event->cpu || !same_task))
        return find_route(batch, event, route) ? route : NULL;
    if (UNLIKELY(++route->uses == EVENTS_FOR_OWN_SERIES) && !give_own_series(batch, route))
        return NULL;
    return route;
}

static void add_value(struct batch *batch, struct column *column, const struct value *value);

static inline void add_missing(struct batch *batch, struct column *column, uint32_t state)
{
    push_sparse(batch, &column->states, column->numbers.array.count + column->missing++, state);
}

static inline void add_values(struct batch *batch, struct column *columns,
                              const struct value *values, size_t count)
{
    batch->weight += count * VALUE_WEIGHT;
    for (size_t i = 0; i < count; i++) {
        if (LIKELY(values[i].state == columns[i].plain_state))
            push_dense(batch, &columns[i].numbers, values[i].u);
        else if (!value_exists(&values[i]))
            add_missing(batch, &columns[i], values[i].state);
        else
            add_value(batch, &columns[i], &values[i]);
    }
}

static size_t room_left(const struct batch *batch)
{
    size_t most = WEIGHT_MAX + batch->extra_weight;
    return most - MIN(batch->weight, most);
}

/* Both return how much of the value they kept. */
static size_t add_bytes(struct batch *batch, struct column *column, const struct value *value)
{
    size_t length = MIN(value->length, room_left(batch));
    buffer_append(&column->bytes, value->data, length);
    if (UNLIKELY(column->bytes.failed))
        run_out_of_memory(batch);
    batch->weight += length;
    return length;
}

static size_t add_elements(struct batch *batch, struct column *column, const struct value *value)
{
    size_t length = 0;
    for (; length < value->length && room_left(batch); length++)
        add_values(batch, column->members, &value->items[length], 1);
    return length;
}

static void add_value(struct batch *batch, struct column *column, const struct value *value)
{
    uint64_t row = column->numbers.array.count + column->missing;
    uint32_t state = value->state;
    if (column->plain_state == VALUE_PRESENT) {
        push_dense(batch, &column->numbers, value->u);
    } else if (column->kind == KIND_STRUCT) {
        push_dense(batch, &column->numbers, 0);
        add_values(batch, column->members, value->items, column->member_count);
    } else {
        size_t length = column->kind == KIND_SEQUENCE ? add_elements(batch, column, value)
                                                      : add_bytes(batch, column, value);
        push_dense(batch, &column->numbers, length);
        state = length < value->length ? VALUE_TRUNCATED : state;
    }
    if (state != VALUE_PRESENT)
        push_sparse(batch, &column->states, row, state);
}

static bool is_file(const struct batch *batch, uint32_t number, const struct file_facts *facts,
                    const struct event_file *file)
{
    size_t size;
    const char *key = interner_key(&batch->files, number, &size);
    return size == sizeof *facts + file->length && memcmp(key, facts, sizeof *facts) == 0 &&
           (!file->length || memcmp(key + sizeof *facts, file->name, file->length) == 0);
}

/* The file's number in the batch. A descriptor mostly stands for what it did the last time. */
static uint32_t find_file(struct batch *batch, const struct event_file *file, int32_t pid)
{
    struct file_facts facts;
    facts.fd = file->fd;
    if (LIKELY(file->descriptor))
        facts.descriptor = *file->descriptor;
    else
        upgrade_descriptor(file->name, file->length, &facts.descriptor);
    uint32_t slot = (uint32_t)file->fd + ((uint32_t)pid * 0x9e3779b1U >> 16);
    uint32_t *recent = &batch->recent_files[slot % COUNT_OF(batch->recent_files)];
    if (*recent && is_file(batch, *recent, &facts, file))
        return *recent;
    struct buffer *key = &batch->file_key;
    key->size = 0;
    buffer_append(key, &facts, sizeof facts);
    buffer_append(key, file->name, file->length);
    size_t known = interner_count(&batch->files);
    *recent = intern(&batch->files, key->data, key->size);
    if (!*recent || key->failed)
        run_out_of_memory(batch);
    if (*recent > known)
        batch->weight += key->size;
    return *recent;
}

static void add_files(struct batch *batch, struct series *series, const struct event *event)
{
    size_t count = 0;
    int32_t pid = event->task ? event->task->pid : 0;
    for (; count < event->file_count && event->files[count].length < room_left(batch); count++) {
        push_dense(batch, &series->files, find_file(batch, &event->files[count], pid) - 1);
        batch->weight += VALUE_WEIGHT;
    }
    push_sparse(batch, &series->file_counts, series->steps.count, (uint32_t)count);
}

static void add_stack(struct batch *batch, struct series *series, const struct stack *stack,
                      struct landmark landmark)
{
    uint32_t number = chunk_stacks_add(&batch->stacks, stack);
    if (!number || !ARRAY_PUSH(&batch->landmarks, landmark))
        run_out_of_memory(batch);
    push_sparse(batch, &series->stacks, series->steps.count, number);
    size_t footprint = chunk_stacks_footprint(&batch->stacks);
    batch->weight += footprint - batch->stacks_weight;
    batch->stacks_weight = footprint;
}

bool batch_add(struct batch *batch, const struct event *event, uint64_t ts)
{
    const struct route *route = route_event(batch, event);
    if (UNLIKELY(!route)) {
        run_out_of_memory(batch);
        return false;
    }
    struct series *series = route->series;
    if (event->file_count)
        add_files(batch, series, event);
    if (UNLIKELY(event->stack))
        add_stack(batch, series, event->stack, (struct landmark){ts, route->context});
    if (UNLIKELY(!batch->span.count))
        batch->span.first = batch->span.last = ts;
    push(batch, &series->steps, ts - batch->span.last);
    batch->span.last = ts;
    batch->order[batch->span.count++] = (uint16_t)route->context;
    add_values(batch, series->columns, event->values, series->column_count);
    return batch->span.count < BATCH_EVENTS && batch->weight < BATCH_WEIGHT + batch->extra_weight &&
           !batch->error;
}

static void release_series(struct batch *batch)
{
    MAP_FOR_EACH (entry, &batch->series_by_type) {
        for (struct series *series = entry->value, *sibling; series; series = sibling) {
            sibling = series->sibling;
            series_destroy(series);
        }
    }
    map_deinit(&batch->series_by_type);
    batch->series_footprint = 0;
}

void batch_reset(struct batch *batch)
{
    for (size_t i = 0; i < batch->series.count; i++) {
        struct series *series = batch->series.items[i];
        batch->series_footprint -= series->footprint;
        series->footprint = series_reset(series);
        batch->series_footprint += series->footprint;
    }
    /* Otherwise every type would keep the memory of its busiest moment. */
    if (batch->series_footprint > KEPT_FOOTPRINT_MAX)
        release_series(batch);
    batch->span = (struct span){0};
    batch->weight = batch->stacks_weight = batch->landmarks.count = 0;
    batch->series.count = batch->contexts.count = batch->context_by_key.count = 0;
    memset(batch->routes, 0,
           sizeof *batch->routes << (ROUTE_CACHE_BITS_LEAST + batch->extra_route_bits));
    batch->extra_route_bits = 0;
    memset(batch->recent_files, 0, sizeof batch->recent_files);
    interner_clear(&batch->route_keys);
    interner_clear(&batch->tasks);
    interner_clear(&batch->files);
    chunk_stacks_deinit(&batch->stacks);
}

void batch_deinit(struct batch *batch)
{
    release_series(batch);
    error_destroy(batch->error);
    free(batch->series.items);
    free(batch->contexts.items);
    free(batch->landmarks.items);
    free(batch->context_by_key.items);
    interner_deinit(&batch->route_keys);
    interner_deinit(&batch->tasks);
    interner_deinit(&batch->files);
    buffer_deinit(&batch->file_key);
    chunk_stacks_deinit(&batch->stacks);
}
