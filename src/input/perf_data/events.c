/* Turns records, which come in order of time, into events. */
#include <inttypes.h>
#include <linux/perf_event.h>

#include "input/perf_data/reader.h"

enum {
    MISC_EXEC = 1 << 13,
    MISC_SWITCH_OUT = 1 << 13,
    MISC_PREEMPTED = 1 << 14,
    READINGS_MAX = 1 << 22,
};

static const struct field switch_fields[] = {{"out", KIND_BOOL}, {"preempted", KIND_BOOL}};
static const struct field fork_fields[] = {
    {"parent_comm", KIND_STRING}, {"parent_tid", KIND_SIGNED}, {"child_comm", KIND_STRING},
    {"child_tid", KIND_SIGNED},   {"child_pid", KIND_SIGNED},
};
static const struct field thread_fields[] = {{"comm", KIND_STRING}, {"tid", KIND_SIGNED}};

/* `perf script` does not print these either. */
static const struct attribute side_band = {ATTRIBUTE_SIDE_BAND, "true"};

static const struct event_type side_types[SIDE_TYPE_COUNT] = {
    [SIDE_SWITCH] = {"perf_switch", FIELDS(switch_fields), 1, &side_band},
    [SIDE_FORK] = {"sched_process_fork", FIELDS(fork_fields), 1, &side_band},
    [SIDE_EXEC] = {"sched_process_exec", FIELDS(thread_fields), 1, &side_band},
    [SIDE_EXIT] = {"sched_process_exit", FIELDS(thread_fields), 1, &side_band},
};

static struct error *send(struct perf_reader *reader, const struct known_type *known,
                          struct event *event)
{
    reader->end = MAX(reader->end, reader->now);
    event->ts = reader->now;
    return import_send(reader->consumer, known, event);
}

/* An analysis must meet one id for each thread, and tracepoints' fields have the kernel's. */
static struct task task_for(const struct perf_reader *reader, const struct perf_thread *thread)
{
    struct task task = thread->task;
    if (reader->consumer->wants_side_band && thread->kernel_tid != task.tid) {
        const struct perf_thread *leader = map_get(&reader->machine.threads, (uint32_t)task.pid);
        task.tid = thread->kernel_tid;
        task.pid = leader && task.pid > 0 ? leader->kernel_tid : task.tid;
        if (thread->task.tid <= 0) /* all that are dead, or outside the namespace, share that id */
            memset(task.comm, 0, COMM_SIZE);
    }
    return task;
}

static struct error *introduce(struct perf_reader *reader, struct perf_counter *counter)
{
    if (LIKELY(counter->known.has_receiver))
        return NULL;
    TRY(perf_counters_describe(&reader->counters, counter));
    if (counter->format && reader->consumer->wants_side_band) {
        const struct ftrace_format *flagged =
            ftrace_catalog_find_with_flags(reader->counters.tracepoints, counter->config);
        counter->format = flagged ? flagged : counter->format;
        counter->known.type.fields = counter->format->type.fields;
        counter->known.type.field_count = counter->format->type.field_count;
    }
    for (int side = SIDE_FORK; counter->format && side < SIDE_TYPE_COUNT; side++)
        if (strcmp(counter->format->name, side_types[side].name) == 0)
            reader->side[side].has_receiver = true; /* and none: the tracepoint says more */
    return import_choose(reader->consumer, &counter->known);
}

static const struct value *decode_tracepoint(struct perf_reader *reader,
                                             const struct perf_sample *sample,
                                             const struct perf_counter *counter)
{
    size_t size = counter == sample->counter ? sample->raw.in.left : 0;
    return ftrace_decode(counter->format, sample->raw.in.next, size, &reader->tracepoint_values);
}

static struct error *send_sample(struct perf_reader *reader, const struct perf_sample *sample,
                                 struct perf_counter *counter)
{
    TRY(introduce(reader, counter));
    if (!import_wants(reader->consumer, &counter->known, reader->now))
        return send(reader, &counter->known, &(struct event){0});
    struct perf_thread *thread = perf_machine_thread(&reader->machine, sample->pid, sample->tid);
    struct event event = {
        .values = counter->format ? decode_tracepoint(reader, sample, counter)
                                  : sample_values(sample, counter, &reader->sample_values),
        .stack = perf_stacks_make(&reader->stacks, sample),
        .cpu = sample->cpu,
    };
    if (!thread || !event.values)
        return error_no_memory();
    const struct ftrace_format *format = sample->counter->format;
    if (format)
        thread->kernel_tid = ftrace_record_tid(format, sample->raw.in.next, sample->raw.in.left);
    else if (sample->tid <= 0)
        thread->kernel_tid = sample->tid;
    struct task task = task_for(reader, thread);
    event.task = task.tid == -1 ? NULL : &task;
    return send(reader, &counter->known, &event);
}

/* Each counter that was read, and has moved since, has a sample with that step as its period. */
static struct error *send_readings(struct perf_reader *reader, struct perf_sample *sample)
{
    for (struct perf_words readings = sample->readings; readings.in.left;) {
        struct perf_words reading = words_take(&readings, sample->reading_size, 1);
        uint64_t value = words_u64(&reading);
        words_skip(&reading, sample->times_size);
        uint64_t id = words_u64(&reading);
        struct perf_counter *counter = map_get(&reader->counters.by_id, id);
        if (!counter || reader->readings.count >= READINGS_MAX) {
            damage_note(&reader->damage, "a sample reads an event that the file does not describe");
            continue;
        }
        /* An inherited counter has a value for each thread. */
        uint64_t key =
            counter_has(counter, COUNTER_INHERIT) ? id ^ (uint64_t)sample->tid << 40 : id;
        uint64_t *last = map_get_or_allocate(&reader->readings, key, sizeof *last);
        if (!last)
            return error_no_memory();
        sample->period = value - *last;
        *last = value;
        if (sample->period)
            TRY(send_sample(reader, sample, counter));
    }
    return NULL;
}

static struct error *send_loss(struct perf_reader *reader, enum loss_scope scope, uint64_t count,
                               const char *reason, int32_t cpu, uint64_t until)
{
    struct value values[] = {value_unsigned(count), value_text(reason),
                             value_unsigned(until - MIN(until, reader->now)), value_signed(scope)};
    TRY(import_choose(reader->consumer, &reader->loss));
    return send(reader, &reader->loss, &(struct event){.values = values, .cpu = cpu});
}

static struct error *send_side_band(struct perf_reader *reader, const struct perf_record *record,
                                    const struct perf_sample *sample)
{
    struct perf_machine *machine = &reader->machine;
    bool has_lineage = record->type == RECORD_FORK || record->type == RECORD_EXIT;
    struct perf_lineage of =
        has_lineage ? lineage_of(record) : (struct perf_lineage){sample->pid, .tid = sample->tid};
    const struct perf_thread *thread = perf_machine_thread(machine, of.pid, of.tid);
    const struct perf_thread *parent =
        record->type == RECORD_FORK ? perf_machine_thread(machine, of.parent_pid, of.parent_tid)
                                    : thread;
    if (!thread || !parent)
        return error_no_memory();
    struct task own = task_for(reader, parent), child = task_for(reader, thread);
    struct value values[] = {value_text(own.comm), value_signed(own.tid), value_text(child.comm),
                             value_signed(child.tid), value_signed(child.pid)};
    enum side_type side = record->type == RECORD_FORK   ? SIDE_FORK
                          : record->type == RECORD_EXIT ? SIDE_EXIT
                          : record->type == RECORD_COMM ? SIDE_EXEC
                                                        : SIDE_SWITCH;
    if (side == SIDE_SWITCH) {
        values[0] = value_unsigned(!!(record->misc & MISC_SWITCH_OUT));
        values[1] = value_unsigned(!!(record->misc & MISC_PREEMPTED));
    }
    if (of.tid <= 0 || (reader->survey.is_in_namespace && child.tid == of.tid))
        return NULL; /* no tracepoint has told yet which thread that is */
    TRY(import_choose(reader->consumer, &reader->side[side]));
    return send(reader, &reader->side[side],
                &(struct event){.values = values, .task = &own, .cpu = sample->cpu});
}

static struct error *send_gap(const struct perf_reader *reader)
{
    return reader->consumer->gap ? reader->consumer->gap(reader->consumer->context) : NULL;
}

static struct error *deliver_sample(struct perf_reader *reader, struct perf_record *record,
                                    struct perf_sample *sample)
{
    if (!sample_parse_rest(&record->body, sample)) {
        damage_note(&reader->damage, "the sample at time %" PRIu64 " is malformed", sample->ts);
        return send_gap(reader);
    }
    reader->late += sample->ts && sample->ts < reader->now;
    if (sample->readings.in.left && sample->counter->read_format & PERF_FORMAT_ID)
        return send_readings(reader, sample);
    return send_sample(reader, sample, sample->counter);
}

static struct error *deliver(struct perf_reader *reader, struct perf_record *record, uint64_t ts)
{
    struct perf_sample sample;
    if (record->type == RECORD_GAP || !sample_parse_identity(&reader->counters, record, &sample))
        return send_gap(reader);
    bool is_loss = record->type == RECORD_LOST || record->type == RECORD_LOST_SAMPLES;
    bool is_side_band = reader->consumer->wants_side_band && ts && record->type != RECORD_MMAP &&
                        record->type != RECORD_MMAP2 && record->type != RECORD_KSYMBOL &&
                        (record->type != RECORD_COMM || record->misc & MISC_EXEC);
    /* A loss after the last sample does not make the trace longer. */
    if (is_loss && reader->survey.samples)
        ts = MIN(ts, reader->survey.last_sample);
    if (record->type == RECORD_SAMPLE || is_loss || is_side_band)
        reader->now = MAX(reader->now, ts);
    if (record->type == RECORD_SAMPLE)
        return deliver_sample(reader, record, &sample);
    if (record->type == RECORD_LOST_SAMPLES)
        return send_loss(reader, LOSS_OF_SAMPLES, words_u64(&record->body),
                         "the hardware dropped samples", sample.cpu, 0);
    if (record->type == RECORD_LOST) {
        words_u64(&record->body);
        uint64_t count = words_u64(&record->body);
        reader->lost += count;
        return send_loss(reader, LOSS_OF_ANY, count, "perf's ring was full", sample.cpu, sample.ts);
    }
    TRY(perf_machine_replay(&reader->machine, record));
    return is_side_band ? send_side_band(reader, record, &sample) : NULL;
}

struct error *perf_deliver_all(struct perf_reader *reader)
{
    reader->now = reader->start;
    reader->loss.type = lost_type;
    for (int side = 0; side < SIDE_TYPE_COUNT; side++)
        reader->side[side].type = side_types[side];
    for (size_t i = 0; i < reader->counters.all.count; i++)
        TRY(introduce(reader, reader->counters.all.items[i]));
    while (reader->is_streamed || reader->now <= reader->consumer->to) {
        struct perf_record record;
        uint64_t ts;
        bool found;
        TRY(perf_next(reader, &record, &ts, &found));
        if (!found)
            break;
        TRY(deliver(reader, &record, ts));
    }
    if (reader->survey.unknown_records)
        input_file_warn(reader->file,
                        "%s has %" PRIu64 " records of unknown types, which were skipped",
                        reader->file->name, reader->survey.unknown_records);
    if (reader->late)
        input_file_warn(reader->file,
                        "%" PRIu64 " samples came too late to be put in order, and have the time "
                        "of the event before them\n"
                        "save the recording to a file, without compression, and read that",
                        reader->late);
    uint64_t untold = reader->survey.lost_in_all - MIN(reader->survey.lost_in_all, reader->lost);
    return untold ? send_loss(reader, LOSS_UNPLACED, untold, "perf counted them at its end",
                              CPU_UNKNOWN, 0)
                  : NULL;
}
