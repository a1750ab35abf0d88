/*
 * Rows are gathered in memory up to a limit, and then written to a temporary file as a run: each
 * group's key and then its rows, with the groups in order. The runs are merged as they are read.
 * Both a key and a row are a record: its size, whether it is a key, and its cells.
 */
#include "analysis/sql/grouping.h"

#include <errno.h>

#include "base/cursor.h"
#include "base/io.h"
#include "base/varint.h"
#include "input/file.h"
#include "store/interner.h"

#define PURPOSE "the query's rows"

enum {
    GATHERED_MAX = 8 << 20,
    WINDOW_SIZE = 16 << 10,
};

struct run {
    uint64_t offset, end; /* of what is left in the file */
    struct buffer window;
    size_t taken;
    struct cursor record; /* the latest */
    bool is_key;
};

struct grouping {
    const struct plan *plan;
    int key_columns[COLUMNS_MAX], other_columns[COLUMNS_MAX];
    size_t other_count;

    struct interner keys;
    ARRAY(size_t) sizes;    /* of each group's records */
    struct buffer gathered; /* each row's group, and its record */
    struct buffer scratch, sorted;
    int fd;
    uint64_t written;

    ARRAY(struct run) runs;
    ARRAY(struct run *) waiting; /* at a key; the last is the next */
    struct run *current;
    bool is_reading;
    struct value row[COLUMNS_MAX];
};

struct grouping *grouping_create(const struct plan *plan)
{
    struct grouping *grouping = calloc(1, sizeof *grouping);
    if (!grouping)
        return NULL;
    grouping->plan = plan;
    grouping->fd = -1;
    column_set others = plan->columns;
    for (size_t i = 0; i < plan->order_count; i++)
        others &= ~COLUMN_BIT(grouping->key_columns[i] = plan->order[i].column);
    for (int column = 0; column < (int)plan->table->column_count; column++)
        if (others & COLUMN_BIT(column))
            grouping->other_columns[grouping->other_count++] = column;
    return grouping;
}

void grouping_destroy(struct grouping *grouping)
{
    for (size_t i = 0; i < grouping->runs.count; i++)
        buffer_deinit(&grouping->runs.items[i].window);
    free(grouping->runs.items);
    free(grouping->waiting.items);
    free(grouping->sizes.items);
    interner_deinit(&grouping->keys);
    buffer_deinit(&grouping->gathered);
    buffer_deinit(&grouping->scratch);
    buffer_deinit(&grouping->sorted);
    close_scoped(&grouping->fd);
    free(grouping);
}

/* A cell is 0 for NULL; or the length of a text plus 1, and the text; or 1, and a number. */
static void put_cells(struct grouping *grouping, const struct value *row, const int *columns,
                      size_t count)
{
    struct buffer *out = &grouping->scratch;
    out->size = 0;
    for (size_t i = 0; i < count; i++) {
        const struct value *cell = &row[columns[i]];
        bool is_text = plan_has_text(grouping->plan, columns[i]);
        put_varint(out, !value_exists(cell) ? 0 : is_text ? cell->length + 1ULL : 1);
        if (value_exists(cell) && is_text)
            buffer_append(out, cell->data, cell->length);
        else if (value_exists(cell))
            put_varint(out, cell->u);
    }
}

static inline struct value take_cell(struct cursor *in, bool is_text)
{
    uint64_t mark = cursor_uleb(in);
    if (!mark)
        return NO_CELL;
    return is_text ? value_bytes(cursor_take(in, mark - 1).next, mark - 1)
                   : value_unsigned(cursor_uleb(in));
}

static void take_cells(struct grouping *grouping, struct cursor in, const int *columns,
                       size_t count)
{
    for (size_t i = 0; i < count; i++)
        grouping->row[columns[i]] = take_cell(&in, plan_has_text(grouping->plan, columns[i]));
}

static int compare_keys(const struct plan *plan, struct cursor left, struct cursor right)
{
    for (size_t i = 0; i < plan->order_count; i++) {
        bool is_text = plan_has_text(plan, plan->order[i].column);
        struct value first = take_cell(&left, is_text), second = take_cell(&right, is_text);
        int order = cells_compare(is_text, &first, &second);
        if (order)
            return (order < 0) == plan->order[i].is_descending ? 1 : -1;
    }
    return 0;
}

static struct cursor key_of(const struct grouping *grouping, uint32_t group)
{
    size_t size;
    const void *key = interner_key(&grouping->keys, group + 1, &size);
    return cursor_over(key, size);
}

static int compare_groups(const void *left, const void *right, void *context)
{
    const struct grouping *grouping = context;
    return compare_keys(grouping->plan, key_of(grouping, *(const uint32_t *)left),
                        key_of(grouping, *(const uint32_t *)right));
}

/* Moves what has been gathered into `sorted`, as a run. False without memory. */
static bool sort_gathered(struct grouping *grouping)
{
    size_t count = grouping->sizes.count, *places = grouping->sizes.items;
    struct buffer *out = &grouping->sorted;
    AUTO_FREE uint32_t *order = calloc(count + 1, sizeof *order);
    if (!order)
        return false;
    for (uint32_t group = 0; group < count; group++)
        order[group] = group;
    qsort_r(order, count, sizeof *order, compare_groups, grouping);
    out->size = 0;
    for (size_t i = 0; i < count; i++) {
        struct cursor key = key_of(grouping, order[i]);
        size_t size = places[order[i]];
        put_varint(out, key.left << 1 | 1);
        buffer_append(out, key.next, key.left);
        if (!buffer_room(out, size) || out->failed)
            return false;
        places[order[i]] = out->size;
        out->size += size;
    }
    for (struct cursor in = cursor_over(grouping->gathered.data, grouping->gathered.size);
         count && in.left;) {
        size_t *place = &places[cursor_uleb(&in)];
        const uint8_t *record = in.next;
        cursor_take(&in, cursor_uleb(&in) >> 1);
        memcpy(out->data + *place, record, (size_t)(in.next - record));
        *place += (size_t)(in.next - record);
    }
    interner_clear(&grouping->keys);
    grouping->sizes.count = grouping->gathered.size = 0;
    return true;
}

static struct error *write_run(struct grouping *grouping)
{
    if (!sort_gathered(grouping))
        return error_no_memory();
    if (grouping->fd < 0)
        TRY(temporary_file_create(PURPOSE, &grouping->fd));
    int code = write_all(grouping->fd, grouping->sorted.data, grouping->sorted.size);
    if (code)
        return temporary_file_error(PURPOSE, code);
    struct run run = {grouping->written, grouping->written + grouping->sorted.size};
    grouping->written = run.end;
    return ARRAY_PUSH(&grouping->runs, run) ? NULL : error_no_memory();
}

struct error *grouping_add(struct grouping *grouping, const struct value *row)
{
    struct buffer *scratch = &grouping->scratch, *gathered = &grouping->gathered;
    put_cells(grouping, row, grouping->key_columns, grouping->plan->order_count);
    uint32_t number = scratch->failed ? 0 : intern(&grouping->keys, scratch->data, scratch->size);
    if (!number || (number > grouping->sizes.count && !ARRAY_PUSH(&grouping->sizes, 0)))
        return error_no_memory();
    put_cells(grouping, row, grouping->other_columns, grouping->other_count);
    put_varint(gathered, number - 1);
    size_t start = gathered->size;
    put_varint(gathered, scratch->size << 1);
    buffer_append(gathered, scratch->data, scratch->size);
    grouping->sizes.items[number - 1] += gathered->size - start;
    if (UNLIKELY(scratch->failed || gathered->failed))
        return error_no_memory();
    size_t held = gathered->size + grouping->keys.keys.size + 32 * grouping->sizes.count;
    return held > GATHERED_MAX ? write_run(grouping) : NULL;
}

/* Makes the window hold so many bytes that are not taken, or else all that the run has left. */
static struct error *fill_window(const struct grouping *grouping, struct run *run, size_t wanted)
{
    struct buffer *window = &run->window;
    size_t kept = window->size - run->taken;
    if (LIKELY(kept >= wanted || run->offset == run->end))
        return NULL;
    size_t size = MIN(MAX(wanted, (size_t)WINDOW_SIZE), run->end - run->offset);
    if (kept)
        memmove(window->data, window->data + run->taken, kept);
    window->size = kept;
    run->taken = 0;
    uint8_t *room = buffer_room(window, size);
    if (!room)
        return error_no_memory();
    ssize_t count = pread(grouping->fd, room, size, (off_t)run->offset);
    if (count != (ssize_t)size)
        return temporary_file_error(PURPOSE, count < 0 ? errno : EIO);
    window->size += size;
    run->offset += size;
    return NULL;
}

/* At the run's end, the record's `next` is NULL. */
static struct error *take_record(const struct grouping *grouping, struct run *run)
{
    TRY(fill_window(grouping, run, VARINT_SIZE_MAX));
    run->record = (struct cursor){0};
    if (run->taken == run->window.size)
        return NULL;
    struct cursor in = cursor_over(run->window.data + run->taken, run->window.size - run->taken);
    uint64_t head = cursor_uleb(&in);
    run->taken = run->window.size - in.left;
    TRY(fill_window(grouping, run, head >> 1));
    run->record = cursor_over(run->window.data + run->taken, head >> 1);
    run->is_key = head & 1;
    run->taken += head >> 1;
    return NULL;
}

/* Of two runs at the same key the earlier comes first, so a group's rows keep their order. */
static void wait_in_line(struct grouping *grouping, struct run *run)
{
    struct run **line = grouping->waiting.items;
    size_t count = grouping->waiting.count++;
    size_t place = COUNT_WHILE(
        count, i,
        (compare_keys(grouping->plan, line[i]->record, run->record) ?: line[i] - run) > 0);
    memmove((void *)&line[place + 1], (void *)&line[place], (count - place) * sizeof(void *));
    line[place] = run;
}

/* The last run never goes to the file. */
static struct error *start_reading(struct grouping *grouping)
{
    grouping->is_reading = true;
    if (!sort_gathered(grouping) ||
        !ARRAY_PUSH(&grouping->runs, (struct run){.window = grouping->sorted}))
        return error_no_memory();
    grouping->sorted = (struct buffer){0};
    if (!ARRAY_RESERVE(&grouping->waiting, grouping->runs.count))
        return error_no_memory();
    for (size_t i = 0; i < grouping->runs.count; i++) {
        struct run *run = &grouping->runs.items[i];
        TRY(take_record(grouping, run));
        if (run->record.next)
            wait_in_line(grouping, run);
    }
    return NULL;
}

struct error *grouping_next(struct grouping *grouping, const struct value **row)
{
    if (UNLIKELY(!grouping->is_reading))
        TRY(start_reading(grouping));
    struct run *run = grouping->current;
    if (LIKELY(run))
        TRY(take_record(grouping, run));
    if (UNLIKELY(!run || !run->record.next || run->is_key)) {
        if (run && run->record.next)
            wait_in_line(grouping, run);
        *row = NULL;
        if (!grouping->waiting.count)
            return NULL;
        run = grouping->current = grouping->waiting.items[--grouping->waiting.count];
        struct buffer *key = &grouping->scratch;
        key->size = 0;
        buffer_append(key, run->record.next, run->record.left);
        if (key->failed)
            return error_no_memory();
        take_cells(grouping, cursor_over(key->data, key->size), grouping->key_columns,
                   grouping->plan->order_count);
        TRY(take_record(grouping, run));
    }
    take_cells(grouping, run->record, grouping->other_columns, grouping->other_count);
    *row = grouping->row;
    return NULL;
}
