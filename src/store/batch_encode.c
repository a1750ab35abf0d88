/* Turns a batch into the sections of a chunk of events. */
#include "store/batch.h"
#include "store/descriptor_columns.h"

/* A shortcut pays where it lets a reader pass over this many events, in all and for each one kept.
 */
enum {
    SHORTCUT_EVENTS_LEAST = 2048,
    SHORTCUT_RATIO_LEAST = 16,
};

static void pack_dense(struct packer *packer, struct dense_column *column)
{
    if (column->varies)
        pack_column(packer, column->array.items, column->array.count);
    else if (column->array.count)
        pack_constant(packer, column->first);
}

static void pack_sparse(struct packer *packer, const struct sparse_column *sparse, size_t count)
{
    if (!count)
        return;
    if (sparse->run == count || (!sparse->run && !sparse->rest.count))
        return pack_constant(packer, sparse->run ? sparse->first : 0);
    uint64_t *numbers = packer_numbers(packer, count);
    if (!numbers)
        return;
    memset(numbers, 0, count * sizeof *numbers);
    for (size_t row = 0; row < sparse->run; row++)
        numbers[row] = sparse->first;
    for (size_t i = 0; i < sparse->rest.count; i++)
        numbers[sparse->rest.items[i] >> SPARSE_SHIFT] = (uint32_t)sparse->rest.items[i];
    pack_column(packer, numbers, count);
}

static void pack_fields(struct packer *packer, struct column *columns, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct column *column = &columns[i];
        pack_sparse(packer, &column->states, column->numbers.array.count + column->missing);
        if (column->kind != KIND_STRUCT)
            pack_dense(packer, &column->numbers);
        if (column->bytes.size) {
            buffer_append(&packer->raw, column->bytes.data, column->bytes.size);
            packer_break(packer);
        }
        pack_fields(packer, column->members, column->member_count);
    }
}

static void pack_values(struct packer *packer, struct series *series)
{
    pack_sparse(packer, &series->stacks, series->steps.count);
    pack_sparse(packer, &series->file_counts, series->steps.count);
    pack_dense(packer, &series->files);
    pack_fields(packer, series->columns, series->column_count);
}

static void pack_span(struct packer *packer, const struct span *span)
{
    put_number(&packer->raw, span->count);
    put_number(&packer->raw, span->first);
    put_number(&packer->raw, span->last - span->first);
    put_number(&packer->raw, span->watermark - span->last);
}

static void pack_types(struct packer *packer, const struct batch *batch)
{
    put_number(&packer->raw, batch->series.count);
    for (size_t i = 0; i < batch->series.count; i++) {
        const struct buffer *description = &batch->series.items[i]->description;
        put_string(&packer->raw, description->data, description->size);
    }
}

static void pack_tasks(struct packer *packer, const struct batch *batch)
{
    const struct task *tasks = (const void *)batch->tasks.keys.data;
    size_t task_count = interner_count(&batch->tasks);
    put_number(&packer->raw, task_count);
    PACK_COLUMN(packer, task_count, i, tasks[i].pid);
    PACK_COLUMN(packer, task_count, i, tasks[i].tid);
    for (size_t i = 0; i < task_count; i++)
        put_string(&packer->raw, tasks[i].comm, strnlen(tasks[i].comm, COMM_SIZE - 1));
}

static void pack_order(struct packer *packer, struct batch *batch)
{
    pack_tasks(packer, batch);
    const struct context *contexts = batch->contexts.items;
    put_number(&packer->raw, batch->contexts.count);
    PACK_COLUMN(packer, batch->contexts.count, i, contexts[i].series->index);
    PACK_COLUMN(packer, batch->contexts.count, i, contexts[i].task);
    PACK_COLUMN(packer, batch->contexts.count, i, contexts[i].cpu);

    size_t event_count = batch->span.count;
    PACK_COLUMN(packer, event_count, i, batch->order[i]);
    for (size_t i = 0; i < batch->series.count; i++) {
        number_array *steps = &batch->series.items[i]->steps;
        pack_column(packer, steps->items, steps->count);
    }
}

static bool always_has_stacks(const struct series *series)
{
    return series->stacks.run + series->stacks.rest.count == series->steps.count;
}

/* Keeps the landmarks of series that have nothing else. Returns whether they merit a shortcut. */
static bool select_landmarks(struct batch *batch)
{
    size_t kept = 0;
    for (size_t i = 0; i < batch->landmarks.count; i++) {
        struct landmark landmark = batch->landmarks.items[i];
        if (always_has_stacks(batch->contexts.items[landmark.context].series))
            batch->landmarks.items[kept++] = landmark;
    }
    batch->landmarks.count = kept;
    return kept && batch->span.count >= MAX(kept * SHORTCUT_RATIO_LEAST, SHORTCUT_EVENTS_LEAST);
}

/* The order of the landmarks alone, each with a context of its own. */
static void pack_shortcut(struct packer *packer, const struct batch *batch)
{
    const struct landmark *landmarks = batch->landmarks.items;
    const struct context *contexts = batch->contexts.items;
    size_t count = batch->landmarks.count;
    PACK_COLUMN(packer, batch->series.count, i, always_has_stacks(batch->series.items[i]));
    put_number(&packer->raw, count);
    pack_tasks(packer, batch);
    put_number(&packer->raw, count);
    PACK_COLUMN(packer, count, i, contexts[landmarks[i].context].series->index);
    PACK_COLUMN(packer, count, i, contexts[landmarks[i].context].task);
    PACK_COLUMN(packer, count, i, contexts[landmarks[i].context].cpu);
    PACK_COLUMN(packer, count, i, i);
    uint64_t *steps = packer_numbers(packer, count);
    for (size_t index = 0; steps && index < batch->series.count; index++) {
        const struct series *series = batch->series.items[index];
        size_t rows = 0;
        for (size_t i = 0; always_has_stacks(series) && i < count; i++)
            if (contexts[landmarks[i].context].series == series)
                steps[rows++] = landmarks[i].ts - (i ? landmarks[i - 1].ts : batch->span.first);
        pack_column(packer, steps, rows);
    }
}

/* One member of every file's descriptor. Keys are not aligned, so it is copied out by its place. */
static void pack_descriptor_column(struct packer *packer, const struct interner *files,
                                   struct descriptor_column column)
{
    size_t count = interner_count(files), size;
    uint64_t *numbers = packer_numbers(packer, count);
    if (!numbers)
        return;
    for (size_t i = 0; i < count; i++) {
        const char *key = interner_key(files, i + 1, &size);
        numbers[i] = 0;
        memcpy(&numbers[i], key + offsetof(struct file_facts, descriptor) + column.offset,
               column.size);
    }
    pack_column(packer, numbers, count);
}

static void pack_files(struct packer *packer, const struct interner *files)
{
    put_number(&packer->raw, interner_count(files));
    for (size_t number = 1; number <= interner_count(files); number++) {
        size_t size;
        const char *key = interner_key(files, number, &size);
        struct file_facts facts;
        memcpy(&facts, key, sizeof facts);
        put_signed(&packer->raw, (uint64_t)facts.fd);
        put_string(&packer->raw, key + sizeof facts, size - sizeof facts);
    }
    for (size_t i = 0; i < COUNT_OF(descriptor_columns); i++)
        pack_descriptor_column(packer, files, descriptor_columns[i]);
}

void batch_pack(struct batch *batch, struct packer *packer, struct buffer *payload)
{
    pack_span(packer, &batch->span);
    packer_finish(packer, SECTION_SPAN, payload);
    pack_types(packer, batch);
    packer_finish(packer, SECTION_TYPES, payload);
    pack_order(packer, batch);
    packer_finish(packer, SECTION_ORDER, payload);
    if (select_landmarks(batch)) {
        pack_shortcut(packer, batch);
        packer_finish(packer, SECTION_SHORTCUT, payload);
    }
    for (size_t i = 0; i < batch->series.count; i++) {
        pack_values(packer, batch->series.items[i]);
        packer_finish(packer, SECTION_VALUES, payload);
    }
    if (interner_count(&batch->files)) {
        pack_files(packer, &batch->files);
        packer_finish(packer, SECTION_FILES, payload);
    }
}
