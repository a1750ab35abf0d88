/*
 * perf copies each CPU's ring to the file in turn, so records are in order only within a ring.
 * A file is surveyed first, which tells exactly how far back any later record goes. A pipe has only
 * perf's marks at the end of each round, and a stalled CPU can break their promise.
 */
#include <inttypes.h>
#include <linux/perf_event.h>

#include "input/perf_data/reader.h"

enum {
    STRETCH_RECORDS = 256,
    QUEUE_SIZE_MAX = 384 << 20,
    CPUS_MAX = 1 << 16,
    IDS_COMPARED_MAX = 64,
    MISC_FILTERED = 1 << 15, /* the samples were dropped on purpose, by a filter */
};

static bool is_wanted(uint32_t type)
{
    static const uint32_t types =
        1 << RECORD_MMAP | 1 << RECORD_LOST | 1 << RECORD_COMM | 1 << RECORD_EXIT |
        1 << RECORD_FORK | 1 << RECORD_SAMPLE | 1 << RECORD_MMAP2 | 1 << RECORD_LOST_SAMPLES |
        1 << RECORD_SWITCH | 1 << RECORD_SWITCH_CPU_WIDE | 1 << RECORD_KSYMBOL;
    return type < 32 && types >> type & 1;
}

static void compare_ids(struct perf_survey *survey, struct perf_words body,
                        struct perf_sample *sample)
{
    if (sample->counter->kind != PERF_TYPE_TRACEPOINT || sample->tid <= 0 ||
        survey->ids_compared == IDS_COMPARED_MAX || !sample_parse_rest(&body, sample))
        return;
    survey->ids_compared++;
    words_u32(&sample->raw); /* the fields before common_pid */
    int32_t tid = (int32_t)words_u32(&sample->raw);
    survey->is_in_namespace |= tid > 0 && tid != sample->tid;
}

/* A loss is reported when it is over; it began after the CPU's record before. */
static struct error *place(struct perf_survey *survey, const struct perf_record *record,
                           const struct perf_sample *sample, uint64_t *ts)
{
    *ts = sample->ts;
    if (record->type == RECORD_SAMPLE) {
        sample->counter->has_samples = true;
        survey->first_sample = survey->samples++ ? MIN(survey->first_sample, *ts) : *ts;
        survey->last_sample = MAX(survey->last_sample, *ts);
    } else if (*ts && (!survey->first_other || *ts < survey->first_other)) {
        survey->first_other = *ts;
    }
    if (!*ts)
        return NULL;
    survey->previous = *ts;
    survey->latest = MAX(survey->latest, *ts);
    if (sample->cpu < 0 || sample->cpu >= CPUS_MAX)
        return NULL;
    while (survey->cpu_times.count <= (size_t)sample->cpu)
        if (!ARRAY_PUSH(&survey->cpu_times, 0))
            return error_no_memory();
    uint64_t *before = &survey->cpu_times.items[sample->cpu];
    if (record->type == RECORD_LOST && *before)
        *ts = MIN(*ts, *before);
    *before = sample->ts;
    return NULL;
}

static void end_round(struct perf_reader *reader)
{
    struct perf_ordering *ordering = &reader->ordering;
    if (!reader->is_streamed)
        return;
    ordering->safe_until = ordering->round_latest;
    ordering->round_latest = reader->survey.latest;
}

/* Reads a record, and says whether it is to be delivered, and when. */
static struct error *read_one(struct perf_reader *reader, struct perf_record *record, uint64_t *ts,
                              bool *is_kept)
{
    bool found;
    *is_kept = false;
    TRY(perf_records_next(&reader->records, record, &found));
    reader->ordering.is_drained = !found;
    if (!found)
        return NULL;
    if (record->type == RECORD_FINISHED_ROUND)
        end_round(reader);
    if (record->type != RECORD_GAP && !is_wanted(record->type))
        return reader->is_described ? NULL : perf_take_description(reader, record);
    struct perf_record rest = *record;
    struct perf_sample sample;
    *is_kept = true;
    if (record->type != RECORD_GAP && sample_parse_identity(&reader->counters, &rest, &sample)) {
        if (record->type == RECORD_SAMPLE)
            compare_ids(&reader->survey, rest.body, &sample);
        if (record->type != RECORD_LOST_SAMPLES || (sample.ts && !(record->misc & MISC_FILTERED)))
            return place(&reader->survey, record, &sample, ts);
        /* Since 6.1 perf ends with the sum of each counter's losses, most of them told before. */
        reader->survey.lost_in_all += record->misc & MISC_FILTERED ? 0 : words_u64(&rest.body);
        *is_kept = false;
        return NULL;
    }
    if (record->type != RECORD_GAP)
        damage_note(reader->records.damage,
                    "a record of type %" PRIu32
                    " is malformed, or is of no event that the file describes",
                    record->type);
    *record = (struct perf_record){RECORD_GAP, .body = words_over("", 0, false)};
    *ts = reader->survey.previous;
    return NULL;
}

static struct error *queue_one(struct perf_reader *reader)
{
    struct perf_ordering *ordering = &reader->ordering;
    struct perf_record record;
    uint64_t ts;
    bool is_kept;
    TRY(read_one(reader, &record, &ts, &is_kept));
    if (!is_kept)
        return NULL;
    if (++ordering->records_read % STRETCH_RECORDS == 0) {
        size_t next = ordering->records_read / STRETCH_RECORDS;
        if (next < ordering->floors.count)
            ordering->safe_until = ordering->floors.items[next];
        input_file_progress(reader->file, reader->records.bytes_read, reader->bytes);
    }
    return perf_queue_push(&ordering->queue, ts, &record);
}

static bool is_full(const struct perf_ordering *ordering)
{
    return ordering->queue.bytes + ordering->queue.heap.count * sizeof(struct queue_entry) >
           QUEUE_SIZE_MAX;
}

static struct error *survey_file(struct perf_reader *reader)
{
    struct perf_ordering *ordering = &reader->ordering;
    for (uint64_t count = 0; !ordering->is_drained;) {
        struct perf_record record;
        uint64_t ts;
        bool is_kept;
        TRY(read_one(reader, &record, &ts, &is_kept));
        if (!is_kept)
            continue;
        if (count++ % STRETCH_RECORDS == 0 && !ARRAY_PUSH(&ordering->floors, UINT64_MAX))
            return error_no_memory();
        uint64_t *floor = &ordering->floors.items[ordering->floors.count - 1];
        *floor = ts ? MIN(*floor, ts) : *floor;
    }
    for (size_t i = ordering->floors.count; i > 1; i--)
        ordering->floors.items[i - 2] =
            MIN(ordering->floors.items[i - 2], ordering->floors.items[i - 1]);
    return NULL;
}

/* The second reading meets the same faults, which have been noted. */
static void start_again(struct perf_reader *reader)
{
    reader->survey.previous = reader->survey.lost_in_all = reader->survey.cpu_times.count = 0;
    reader->is_described = true;
    reader->ordering.is_drained = false;
    reader->records.damage = &reader->repeated_damage;
    perf_records_rewind(&reader->records);
}

struct error *perf_survey(struct perf_reader *reader)
{
    const struct perf_survey *survey = &reader->survey;
    const struct perf_ordering *ordering = &reader->ordering;
    reader->records.damage = &reader->damage;
    if (reader->is_streamed) {
        while (!ordering->is_drained && !is_full(ordering) &&
               !(survey->samples && survey->first_sample <= ordering->safe_until))
            TRY(queue_one(reader));
    } else {
        TRY(survey_file(reader));
        start_again(reader);
    }
    reader->start = reader->end = survey->samples ? survey->first_sample : survey->first_other;
    if (!reader->is_streamed && survey->samples)
        reader->end = survey->last_sample;
    return NULL;
}

struct error *perf_next(struct perf_reader *reader, struct perf_record *record, uint64_t *ts,
                        bool *found)
{
    struct perf_ordering *ordering = &reader->ordering;
    struct perf_queue *queue = &ordering->queue;
    while (!ordering->is_drained &&
           (!queue->heap.count ||
            (perf_queue_earliest(queue) > ordering->safe_until && !is_full(ordering))))
        TRY(queue_one(reader));
    *found = queue->heap.count;
    if (!*found)
        return NULL;
    *ts = perf_queue_earliest(queue);
    return perf_queue_pop(queue, &reader->records, record);
}
