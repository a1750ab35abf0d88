#include "store/decoder.h"

#include "store/descriptor_columns.h"
#include "store/upgrade.h"
#include "store/values_decode.h"

/* The pointers advance as events are delivered. */
struct series_reading {
    const uint64_t *steps;
    struct receiver receiver;
    const struct event_type *type;
    struct row_reader rows;
    const uint64_t *stacks;      /* NULL if no event has one */
    const uint64_t *file_counts; /* NULL if no event has any */
    const uint64_t *file_places; /* among the chunk's; NULL unless each event has one file */
    const struct event_file *files;
    size_t count;
};

struct context_reading {
    struct series_reading *series;
    struct event event; /* its type, task and CPU stay; the rest is set for each delivery */
};

/* One chunk. All that it points to is the unpacker's. */
struct reading {
    struct decoder *decoder;
    struct unpacker *unpacker;
    const struct consumer *consumer;
    struct cursor payload;
    const struct span *span;
    size_t series_count;
    struct series_reading *series;
    struct context_reading *contexts;
    const uint64_t *order;
    size_t event_count; /* in `order`: fewer than in the span where the shortcut is taken */
    size_t file_count;
    struct event_file *files;
    struct stack_tree stacks;
};

bool decode_span(struct decoder *decoder, struct cursor payload, struct span *span)
{
    struct cursor in = unpack_first(&decoder->unpacker, payload, SECTION_SPAN);
    span->count = take_at_most(&in, CHUNK_EVENTS_MAX);
    span->first = take_number(&in);
    span->last = span->first + take_at_most(&in, UINT64_MAX - span->first);
    span->watermark = span->last + take_at_most(&in, UINT64_MAX - span->last);
    return !in.failed;
}

/* Leaves `series` NULL if the types are malformed. */
static struct error *choose_receivers(struct reading *reading, bool *any_wanted)
{
    const struct consumer *consumer = reading->consumer;
    struct cursor in = unpack_first(reading->unpacker, reading->payload, SECTION_TYPES);
    size_t count = take_at_most(&in, CHUNK_EVENTS_MAX);
    struct series_reading *series =
        unpacker_allocate(reading->unpacker, &in, count, sizeof *series);
    for (size_t i = 0; series && i < count; i++) {
        struct known_type *known = catalog_take_type(&reading->decoder->catalog, &in);
        if (!known)
            return NULL;
        if (!known->has_receiver)
            TRY(consumer->choose(consumer->context, &known->type, &known->receiver));
        known->has_receiver = true;
        series[i] = (struct series_reading){
            .receiver = upgrade_receiver(known),
            .type = &known->type,
        };
        *any_wanted |= known->receiver.event != NULL;
    }
    reading->series = series;
    reading->series_count = count;
    return NULL;
}

static const struct task *unpack_tasks(struct unpacker *unpacker, struct cursor *in, size_t count)
{
    const uint64_t *pids = unpack_bounded(unpacker, in, count, UINT64_MAX);
    const uint64_t *tids = unpack_bounded(unpacker, in, count, UINT64_MAX);
    struct task *tasks = unpacker_allocate(unpacker, in, count, sizeof *tasks);
    for (size_t i = 0; tasks && i < count; i++) {
        struct cursor comm = take_string(in);
        tasks[i] = (struct task){(int32_t)pids[i], (int32_t)tids[i]};
        memcpy(tasks[i].comm, comm.next,
               strnlen((const char *)comm.next, MIN(comm.left, (size_t)COMM_SIZE - 1)));
    }
    return tasks;
}

/* Returns how many there are; 0 if they are malformed. */
static size_t unpack_contexts(struct reading *reading, struct cursor *in)
{
    struct unpacker *unpacker = reading->unpacker;
    size_t task_count = take_at_most(in, CHUNK_EVENTS_MAX);
    const struct task *tasks = unpack_tasks(unpacker, in, task_count);
    size_t count = take_at_most(in, CHUNK_EVENTS_MAX);
    const uint64_t *series = unpack_bounded(unpacker, in, count, reading->series_count - 1);
    const uint64_t *task_numbers = unpack_bounded(unpacker, in, count, task_count);
    const uint64_t *cpus = unpack_bounded(unpacker, in, count, UINT64_MAX);
    struct context_reading *contexts = unpacker_allocate(unpacker, in, count, sizeof *contexts);
    if (!contexts)
        return 0;
    for (size_t i = 0; i < count; i++)
        contexts[i] = (struct context_reading){
            .series = &reading->series[series[i]],
            .event.type = reading->series[series[i]].type,
            .event.task = task_numbers[i] ? &tasks[task_numbers[i] - 1] : NULL,
            .event.cpu = (int32_t)cpus[i],
        };
    reading->contexts = contexts;
    return count;
}

/* The steps must keep within the span, which also proves that no time wraps around. */
static bool unpack_steps(struct reading *reading, struct cursor *in)
{
    struct unpacker *unpacker = reading->unpacker;
    size_t count = reading->event_count;
    uint64_t *steps = unpacker_allocate(unpacker, in, count, sizeof *steps);
    if (!steps)
        return false;
    for (size_t i = 0, done = 0; i < reading->series_count; done += reading->series[i++].count) {
        reading->series[i].steps = steps + done;
        if (!unpack_column(unpacker, in, steps + done, reading->series[i].count))
            return false;
    }
    uint64_t left = reading->span->last - reading->span->first;
    for (size_t i = 0; i < count; i++)
        if (UNLIKELY(__builtin_sub_overflow(left, steps[i], &left)))
            return false;
    return true;
}

/* The shortcut, if there is one that covers every series wanted; otherwise the whole order. */
static struct cursor choose_order(struct reading *reading)
{
    struct cursor in = unpack_first(reading->unpacker, reading->payload, SECTION_SHORTCUT);
    const uint64_t *covered = unpack_bounded(reading->unpacker, &in, reading->series_count, 1);
    bool suffices = covered != NULL;
    for (size_t i = 0; suffices && i < reading->series_count; i++)
        suffices = covered[i] || !reading->series[i].receiver.event;
    reading->event_count =
        suffices ? take_at_most(&in, reading->span->count) : reading->span->count;
    return suffices ? in : unpack_first(reading->unpacker, reading->payload, SECTION_ORDER);
}

/* A few contexts take turns, so each has several tallies: an addition then waits for no other. */
static bool count_events(struct reading *reading, struct cursor *in, size_t context_count)
{
    enum {
        TALLIES = 4
    };
    uint32_t(*tallies)[TALLIES] =
        unpacker_allocate(reading->unpacker, in, context_count, sizeof *tallies);
    if (!tallies)
        return false;
    memset(tallies, 0, context_count * sizeof *tallies);
    const uint64_t *order = reading->order;
    for (size_t i = 0, count = reading->event_count; i < count; i++) {
        if (UNLIKELY(order[i] >= context_count))
            return false;
        tallies[order[i]][i / 2 % TALLIES]++;
    }
    for (size_t i = 0; i < context_count; i++)
        for (size_t j = 0; j < TALLIES; j++)
            reading->contexts[i].series->count += tallies[i][j];
    return true;
}

static bool unpack_order(struct reading *reading)
{
    struct cursor in = choose_order(reading);
    size_t context_count = unpack_contexts(reading, &in);
    size_t count = reading->event_count;
    uint64_t *order = unpacker_allocate(reading->unpacker, &in, count, sizeof *order);
    if (!order || !unpack_column(reading->unpacker, &in, order, count))
        return false;
    reading->order = order;
    return count_events(reading, &in, context_count) && unpack_steps(reading, &in);
}

static void unpack_descriptors(struct unpacker *unpacker, struct cursor *in,
                               struct descriptor *descriptors, size_t count)
{
    memset(descriptors, 0, count * sizeof *descriptors);
    for (size_t i = 0; i < COUNT_OF(descriptor_columns); i++) {
        struct descriptor_column column = descriptor_columns[i];
        if (skip_zero_column(in, count) || !unpack_column(unpacker, in, unpacker->numbers, count))
            continue;
        for (size_t row = 0; row < count; row++)
            memcpy((char *)&descriptors[row] + column.offset, &unpacker->numbers[row], column.size);
    }
    for (size_t row = 0; row < count; row++)
        if (descriptors[row].kind >= DESCRIPTOR_KINDS)
            descriptors[row].kind = DESCRIPTOR_UNKNOWN;
}

static bool load_files(struct reading *reading)
{
    if (reading->files)
        return true;
    struct cursor in = unpack_first(reading->unpacker, reading->payload, SECTION_FILES);
    size_t count = take_at_most(&in, MIN(in.left, (size_t)COLUMN_LENGTH_MAX));
    struct event_file *files = unpacker_allocate(reading->unpacker, &in, count, sizeof *files);
    struct descriptor *descriptors =
        unpacker_allocate(reading->unpacker, &in, count, sizeof *descriptors);
    if (!descriptors)
        return false;
    bool has_only_names = reading->decoder->version < 2;
    for (size_t i = 0; i < count; i++) {
        int32_t fd = (int32_t)take_signed(&in);
        struct cursor name = take_string(&in);
        files[i] =
            (struct event_file){fd, (uint32_t)name.left, (const char *)name.next, &descriptors[i]};
        if (has_only_names)
            upgrade_descriptor(files[i].name, files[i].length, &descriptors[i]);
    }
    if (!has_only_names)
        unpack_descriptors(reading->unpacker, &in, descriptors, count);
    reading->files = files;
    reading->file_count = count;
    return !in.failed;
}

static bool unpack_event_files(struct reading *reading, struct cursor *in,
                               struct series_reading *series)
{
    struct unpacker *unpacker = reading->unpacker;
    if (skip_zero_column(in, series->count))
        return true;
    struct cursor rest = *in;
    uint64_t each;
    if (skip_constant_column(&rest, &each) && each == 1) {
        *in = rest;
        if (load_files(reading) && reading->file_count)
            series->file_places =
                unpack_bounded(unpacker, in, series->count, reading->file_count - 1);
        return series->file_places;
    }
    series->file_counts = unpack_bounded(unpacker, in, series->count, COLUMN_LENGTH_MAX);
    if (!series->file_counts || !load_files(reading))
        return false;
    size_t total = 0;
    for (size_t i = 0; i < series->count; i++)
        total += series->file_counts[i];
    struct event_file *files = unpacker_allocate(unpacker, in, total, sizeof *files);
    if (!files || total > COLUMN_LENGTH_MAX ||
        !unpack_column(unpacker, in, unpacker->numbers, total))
        return false;
    for (size_t i = 0; i < total; i++) {
        if (unpacker->numbers[i] >= reading->file_count)
            return false;
        files[i] = reading->files[unpacker->numbers[i]];
    }
    series->files = files;
    return true;
}

static bool load_stacks(struct reading *reading)
{
    struct decoder *decoder = reading->decoder;
    if (reading->stacks.locations)
        return true;
    reading->stacks.folding = reading->consumer->folding;
    reading->stacks.serial_base = decoder->stacks_seen;
    struct cursor section = unpack_first(reading->unpacker, reading->payload, SECTION_STACKS);
    bool loaded = stack_tree_unpack(&reading->stacks, reading->unpacker, section, &decoder->catalog,
                                    reading->consumer->namer);
    decoder->stacks_seen += reading->stacks.stack_count;
    return loaded;
}

static bool unpack_series(struct reading *reading, struct cursor in, struct series_reading *series)
{
    if (!skip_zero_column(&in, series->count)) {
        if (!load_stacks(reading))
            return false;
        series->stacks =
            unpack_bounded(reading->unpacker, &in, series->count, reading->stacks.stack_count);
    }
    if (!unpack_event_files(reading, &in, series))
        return false;
    return row_reader_init(&series->rows, reading->unpacker, &in, series->type, series->count);
}

static bool unpack_wanted(struct reading *reading)
{
    struct cursor payload = reading->payload;
    for (size_t i = 0; i < reading->series_count; i++) {
        struct series_reading *series = &reading->series[i];
        struct section section;
        if (!section_find(&payload, SECTION_VALUES, &section))
            return false;
        if (series->receiver.event &&
            !unpack_series(reading, unpack_section(reading->unpacker, &section), series))
            return false;
    }
    return true;
}

static struct error *deliver(struct reading *reading)
{
    struct context_reading *contexts = reading->contexts;
    const uint64_t *end = reading->order + reading->event_count;
    uint64_t from = reading->consumer->from;
    uint64_t to = reading->consumer->to;
    if (!reading->event_count)
        return NULL;
    /* Each event is found a turn early, so that its chain of loads overlaps a receiver's work. */
    struct context_reading *coming = &contexts[*reading->order];
    uint64_t coming_ts = reading->span->first + *coming->series->steps++;
    for (const uint64_t *next = reading->order; next++ < end;) {
        struct context_reading *context = coming;
        struct series_reading *series = context->series;
        uint64_t ts = coming_ts;
        if (LIKELY(next < end)) {
            coming = &contexts[*next];
            coming_ts += *coming->series->steps++;
        }
        if (!series->receiver.event)
            continue;
        struct event *event = &context->event;
        event->ts = ts;
        event->values = row_reader_next(&series->rows);
        if (series->file_places) {
            event->file_count = 1;
            event->files = &reading->files[*series->file_places++];
        } else if (series->file_counts) {
            event->file_count = (uint32_t)*series->file_counts++;
            event->files = series->files;
            series->files += event->file_count;
        }
        size_t stack = series->stacks ? *series->stacks++ : 0;
        if (UNLIKELY(ts < from || ts > to))
            continue;
        event->stack = stack ? stack_tree_get(&reading->stacks, stack) : NULL;
        TRY(series->receiver.event(series->receiver.context, event));
    }
    return NULL;
}

struct error *decode_events(struct decoder *decoder, struct cursor payload, const struct span *span,
                            const struct consumer *consumer, bool *malformed)
{
    struct reading reading = {decoder, &decoder->unpacker, consumer, payload, span};
    bool any_wanted = false;
    TRY(choose_receivers(&reading, &any_wanted));
    *malformed =
        !reading.series || (any_wanted && !(unpack_order(&reading) && unpack_wanted(&reading)));
    return *malformed || !any_wanted ? NULL : deliver(&reading);
}
