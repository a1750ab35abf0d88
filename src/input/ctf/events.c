/* Merges the streams by time, and turns their rows into events. */
#include <inttypes.h>
#include <linux/perf_event.h>

#include "base/clock.h"
#include "binary/binary.h"
#include "input/ctf/reader.h"

/* The streams of a rotated chunk begin within this of one another, and have lost nothing. */
#define LEAD_IN_MIN (10 * MILLISECOND)

enum {
    PROGRESS_INTERVAL = 4096, /* events */
};

static bool is_before(const struct ctf_stream *stream, const struct ctf_stream *other)
{
    return stream->ts != other->ts     ? stream->ts < other->ts
           : stream->cpu != other->cpu ? stream->cpu < other->cpu
                                       : stream < other;
}

static void sink(struct ctf_reader *reader, size_t place)
{
    struct ctf_stream **heap = reader->heap.items, *moving = heap[place];
    for (size_t child; (child = 2 * place + 1) < reader->heap.count; place = child) {
        child += child + 1 < reader->heap.count && is_before(heap[child + 1], heap[child]);
        if (!is_before(heap[child], moving))
            break;
        heap[place] = heap[child];
    }
    heap[place] = moving;
}

struct error *ctf_prime(struct ctf_reader *reader)
{
    const struct stream_file *file = reader->folder.files.items;
    for (size_t left = reader->folder.files.count, count; left; left -= count, file += count) {
        for (count = 1; count < left && file->identity && file[count].identity == file->identity;)
            count++;
        if (!ARRAY_PUSH(&reader->streams, (struct ctf_stream){&reader->common, file, file + count}))
            return error_no_memory();
    }
    for (size_t i = 0; i < reader->streams.count; i++) {
        struct ctf_stream *stream = &reader->streams.items[i];
        TRY(ctf_stream_advance(stream));
        if (stream->next && !ARRAY_PUSH(&reader->heap, stream))
            return error_no_memory();
    }
    for (size_t place = reader->heap.count / 2; place--;)
        sink(reader, place);
    reader->start = reader->now = reader->heap.count ? reader->heap.items[0]->ts : 0;
    return NULL;
}

/*
 * A snapshot, or files that were rotated away, may begin much later on a busy CPU than on an idle
 * one. The analyses must not take a thread for asleep that ran there meanwhile.
 */
static struct error *send_lead_in(struct ctf_reader *reader, const struct ctf_loss *loss)
{
    if (!reader->consumer->wants_side_band || loss->until <= reader->now + LEAD_IN_MIN)
        return NULL;
    struct value values[] = {value_missing(VALUE_UNKNOWN), value_text("overwritten"),
                             value_unsigned(loss->until - reader->now), value_signed(LOSS_OF_ANY)};
    TRY(import_choose(reader->consumer, &reader->lead_in));
    return import_send(reader->consumer, &reader->lead_in,
                       &(struct event){reader->now, .values = values, .cpu = loss->cpu});
}

static struct error *send_loss(struct ctf_reader *reader, const struct ctf_loss *loss)
{
    if (loss->packets)
        input_file_warn(reader->file,
                        "whole packets of %s were lost; how many events they held is not known",
                        reader->file->name);
    struct value values[] = {
        loss->events ? value_unsigned(loss->events) : value_missing(VALUE_UNKNOWN),
        value_text(loss->packets ? "the tracer lost whole packets" : "the tracer discarded events"),
        value_unsigned(loss->until - MIN(loss->until, reader->now)),
        value_signed(LOSS_OF_ANY),
    };
    TRY(import_choose(reader->consumer, &reader->lost));
    return import_send(reader->consumer, &reader->lost,
                       &(struct event){reader->now, .values = values, .cpu = loss->cpu});
}

/* Tells the losses that begin before the next event. They never make the trace longer. */
static struct error *send_losses(struct ctf_reader *reader, const struct ctf_stream *next)
{
    __auto_type losses = &reader->common.losses;
    while (losses->count) {
        struct ctf_loss *first = losses->items;
        for (size_t i = 1; i < losses->count; i++)
            first = losses->items[i].from < first->from ? &losses->items[i] : first;
        if (next && first->from > next->ts)
            break;
        if (next)
            reader->now = MAX(reader->now, first->from);
        TRY((first->is_lead_in ? send_lead_in : send_loss)(reader, first));
        *first = losses->items[--losses->count];
    }
    return NULL;
}

/* A field of CTF 2 may be optional. */
static bool has_part(const struct value *row, int part)
{
    return part >= 0 && value_exists(&row[part]);
}

/* NULL if nothing tells whose event it is. */
static const struct task *find_task(const struct ctf_stream *stream, const struct value *row,
                                    struct task *task)
{
    const int *parts = stream->next->parts;
    *task = stream->file->schema->process;
    if (has_part(row, parts[PART_PID]))
        task->pid = (int32_t)row[parts[PART_PID]].i;
    if (has_part(row, parts[PART_TID]))
        task->tid = (int32_t)row[parts[PART_TID]].i;
    if (has_part(row, parts[PART_COMM])) {
        memset(task->comm, 0, COMM_SIZE);
        memcpy(task->comm, row[parts[PART_COMM]].data,
               MIN(row[parts[PART_COMM]].length, COMM_SIZE - 1U));
    }
    return task->pid >= 0 || task->tid >= 0 || task->comm[0] ? task : NULL;
}

/* perf leaves out the mappings when it writes CTF, so these frames have only addresses. */
static const struct stack *find_stack(struct ctf_reader *reader, const struct event_class *class,
                                      struct stack *stack)
{
    const struct value *row = reader->row;
    const int *parts = class->parts;
    bool has_chain = parts[PART_CHAIN] >= 0 && row[parts[PART_CHAIN]].length;
    if (!has_chain &&
        (parts[PART_IP] < 0 || event_type_field(&class->known.type, "common_type") >= 0))
        return NULL;
    struct value chain = has_chain ? row[parts[PART_CHAIN]] : value_items(&row[parts[PART_IP]], 1);
    *stack = (struct stack){reader->frames, 0, has_chain ? STACK_ROOT : STACK_NO_MEMORY,
                            ++reader->stack_count};
    for (uint32_t i = 0; i < chain.length && stack->end != STACK_TOO_DEEP; i++) {
        if (stack->count == CTF_FRAMES_MAX)
            stack->end = STACK_TOO_DEEP;
        else if (chain.items[i].u < PERF_CONTEXT_MAX)
            reader->frames[stack->count++] = (struct frame){&unknown_module, chain.items[i].u};
    }
    return stack;
}

static struct error *send_event(struct ctf_reader *reader, const struct ctf_stream *stream)
{
    struct event_class *class = stream->next;
    if (!import_wants(reader->consumer, &class->known, stream->ts))
        return NULL;
    struct value *row = reader->row, *others = row + reader->row_size;
    for (uint32_t i = 0; i < class->other_count; i++)
        others[i] = row[class->others[i]];
    row[class->fields->count] = value_items(others, class->other_count);
    struct task task;
    struct stack stack;
    int32_t cpu = has_part(row, class->parts[PART_CPU]) ? (int32_t)row[class->parts[PART_CPU]].i
                                                        : stream->cpu;
    struct event event = {
        .ts = stream->ts,
        .values = row,
        .task = find_task(stream, row, &task),
        .stack = find_stack(reader, class, &stack),
        .cpu = MAX(cpu, CPU_UNKNOWN),
    };
    return import_send(reader->consumer, &class->known, &event);
}

static struct error *send_gap(struct ctf_reader *reader)
{
    reader->common.has_gap = false;
    return reader->consumer->gap ? reader->consumer->gap(reader->consumer->context) : NULL;
}

static struct error *prepare(struct ctf_reader *reader)
{
    static const struct attribute side_band = {ATTRIBUTE_SIDE_BAND, "true"};
    reader->lost.type = reader->lead_in.type = lost_type;
    reader->lead_in.type.attributes = &side_band;
    reader->lead_in.type.attribute_count = 1;
    for (size_t i = 0; i < reader->folder.schemas.count; i++) {
        const struct ctf_schema *schema = reader->folder.schemas.items[i];
        reader->row_size = MAX(reader->row_size, schema->value_count);
        for (size_t j = 0; j < schema->events.count; j++)
            TRY(import_choose(reader->consumer, &schema->events.items[j]->known));
    }
    reader->row = calloc(2 * reader->row_size + 1, sizeof *reader->row);
    return reader->row ? NULL : error_no_memory();
}

struct error *ctf_deliver_all(struct ctf_reader *reader)
{
    TRY(prepare(reader));
    for (uint64_t count = 0; reader->heap.count; count++) {
        struct ctf_stream *stream = reader->heap.items[0];
        if (UNLIKELY(reader->common.has_gap))
            TRY(send_gap(reader));
        if (UNLIKELY(reader->common.losses.count))
            TRY(send_losses(reader, stream));
        if (count % PROGRESS_INTERVAL == 0)
            input_file_progress(reader->file, reader->common.bytes_read, reader->folder.bytes);
        bool is_sound;
        TRY(ctf_stream_decode(stream, reader->row, &is_sound));
        if (is_sound) {
            reader->now = stream->ts;
            TRY(send_event(reader, stream));
        }
        TRY(ctf_stream_advance(stream));
        if (!stream->next)
            reader->heap.items[0] = reader->heap.items[--reader->heap.count];
        sink(reader, 0);
    }
    return send_losses(reader, NULL);
}
