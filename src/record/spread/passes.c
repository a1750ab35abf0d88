/*
 * A round has three passes, each of which ends before the next begins. So a source needs no lock:
 * what the recorder's thread changes in the second, the decoders only read in the third.
 *
 *   1. The decoders look through the rings, and list the records that cannot wait for their ring's
 *      turn in the third pass: those of the recorder's thread, and those of each shard.
 *   2. The recorder's thread handles its list and the sources' own streams, in order. It keeps what
 *      the third pass needs of the past: former names, and the code that each stack belongs to.
 *   3. The decoders handle the other records, a ring or a shard at a time.
 *
 * Every event goes into a run, with the place of the record that caused it. Merging the runs thus
 * gives the very order in which one thread would have emitted them.
 */
#include "record/spread/passes.h"

#define OPEN_GAP UINT64_MAX

/* A record that the first pass listed. */
struct listed_record {
    struct run_link link;
    uint64_t position; /* or OPEN_GAP */
    uint64_t pieces_start, pieces_end;
    bool has_stack;
    /* What the second pass made of its stack, if the third is to handle it. */
    const struct stack *stack;
    const void *rest;
};

/* From session_tell_shards. It has a step of its own for each shard. */
struct shard_note {
    struct run_link link;
    shard_listener *listener;
    void *state;
    uint64_t message[];
};

static _Thread_local struct decoder *this_decoder;

static inline void move_to(const struct round *round, struct emitter *emitter, struct place place)
{
    emitter->place = place;
    while (UNLIKELY(place.ts >= round->portion_ends[emitter->portion]))
        emitter->tail = &round->portions[++emitter->portion]->runs[emitter->run];
}

void round_emit(struct round *round, const struct event *event)
{
    struct decoder *decoder = this_decoder;
    struct emitter *emitter = decoder ? &decoder->emitter : &round->emitter;
    struct queued_event *queued = queue_copy_event(&emitter->events, event);
    if (UNLIKELY(!queued))
        return;
    if (!decoder)
        queued->ts = round->session->latest = MAX(round->session->latest, event->ts);
    run_append(&emitter->tail, &queued->link, emitter->place);
    emitter->task_events += event->task != NULL;
    emitter->counts[emitter->portion]++;
    emitter->latest[emitter->portion] = MAX(emitter->latest[emitter->portion], queued->ts);
}

void round_tell_shards(struct round *round, shard_listener *listener, void *state,
                       const void *message, size_t size)
{
    if (!round->is_in_second_pass) {
        for (unsigned shard = 0; shard < round->shard_count; shard++)
            listener(state, shard, message);
        return;
    }
    struct shard_note *note = queue_allocate(&round->lists, sizeof *note + size);
    if (!note)
        return;
    struct place *place = &round->emitter.place;
    *note = (struct shard_note){.listener = listener, .state = state};
    memcpy(note->message, message, size);
    run_append(&round->notes_tail, &note->link, *place);
    if ((place->rank & RANK_LAST_STEP) < RANK_LAST_STEP - 2 * (SHARDS_MAX + 1))
        place->rank += SHARDS_MAX + 1;
}

bool round_is_decoding(void)
{
    return this_decoder;
}

const struct task *round_task(int32_t pid, int32_t tid)
{
    struct decoder *decoder = this_decoder;
    return former_names_find(&decoder->round->names, pid, tid, decoder->emitter.place,
                             &decoder->name);
}

const struct stack_service *round_stack_service(void)
{
    return &this_decoder->stacks;
}

const struct stack *decoder_finish_stack(void *context, const struct kernel_record *record)
{
    const struct decoder *decoder = context;
    const struct listed_record *listed = decoder->listed;
    const struct stack_service *service = &decoder->round->session->stacks;
    if (!listed || !listed->stack)
        return NULL;
    return listed->rest ? service->finish(service->context, record, listed->stack, listed->rest)
                        : listed->stack;
}

/* The first pass. */

static void list_record(struct decoder *decoder, struct run_link ***tail, struct place place,
                        uint64_t position, const struct kernel_record *record)
{
    struct listed_record *listed = queue_allocate(&decoder->lists, sizeof *listed);
    if (!listed)
        return;
    *listed = (struct listed_record){
        .position = position, record->pieces_start, record->pieces_end, record->has_stack};
    run_append(tail, &listed->link, place);
}

static void list_ring(struct decoder *decoder, size_t index)
{
    const struct round *round = decoder->round;
    struct ring_work *work = &round->rings[index];
    const struct ring_reader *reader = work->reader;
    struct run_link **ordered = &work->ordered, **by_shard[SHARDS_MAX];
    for (size_t shard = 0; shard < round->shard_count; shard++)
        by_shard[shard] = &work->by_shard[shard];
    struct kernel_record record = reader->record;
    struct place place = {0, rank_of_stream(index)};
    uint64_t position = reader->position, end = position + work->allowance;
    for (; position < reader->head; position = record.pieces_end, place.rank += RANK_RECORD) {
        ring_read_record(reader, position, &record);
        uint64_t ts = record.header->ts;
        if (ts > round->horizon || (position > end && ts > place.ts)) {
            work->reach = MIN(round->horizon, ts - 1);
            break;
        }
        place.ts = MAX(place.ts, ts);
        const struct record_handler *handler =
            &round->consumer->handlers[record.header->piece.kind];
        if (LIKELY(handler->is_by_ring && !record.has_stack))
            continue;
        unsigned shard = handler->sort ? handler->sort(handler->state, record.header) : NO_SHARD;
        if (shard != NO_SHARD)
            decoder->shard_records[shard]++;
        list_record(decoder, shard == NO_SHARD ? &ordered : &by_shard[shard], place, position,
                    &record);
    }
    work->records = (place.rank - rank_of_stream(index)) / RANK_RECORD;
    if (position >= reader->head && ring_has_open_gap(reader))
        list_record(decoder, &ordered,
                    (struct place){MAX(place.ts, reader->open_gap.header.ts), place.rank}, OPEN_GAP,
                    &record);
}

void pass_list(struct job *job)
{
    struct decoder *decoder = CONTAINER_OF(job, struct decoder, job);
    for (size_t index = 0; index < decoder->round->ring_count; index++)
        if (decoder->round->rings[index].decoder == decoder)
            list_ring(decoder, index);
}

static struct ring_reader *reader_of(const struct round *round, const struct run_link *link)
{
    return round->rings[link->place.rank >> RANK_STREAM_SHIFT].reader;
}

static const struct record_handler *read_listed(const struct round *round,
                                                const struct listed_record *listed,
                                                struct kernel_record *record)
{
    const struct ring_reader *reader = reader_of(round, &listed->link);
    *record = reader->record;
    record->header = listed->position == OPEN_GAP
                         ? &reader->open_gap.header
                         : (const void *)ring_piece_at(reader, listed->position);
    record->pieces_start = listed->pieces_start;
    record->pieces_end = listed->pieces_end;
    record->has_stack = listed->has_stack;
    /* The next of its list lies far on in the ring, where no CPU would look by itself. */
    if (listed->link.next) {
        const struct listed_record *next =
            CONTAINER_OF(listed->link.next, struct listed_record, link);
        ring_prefetch(reader, next->position & ~UINT64_C(63),
                      MIN(next->pieces_end, next->position + 512));
        __builtin_prefetch(next->link.next);
    }
    return &round->consumer->handlers[record->header->piece.kind];
}

/* The second pass. */

static void note_former_name(void *context, const struct task *task)
{
    struct round *round = context;
    round->lists.failed |= !former_names_add(&round->names, task, round->emitter.place);
}

static void handle_in_order(struct round *round, struct listed_record *listed)
{
    const struct stack_service *stacks = &round->session->stacks;
    struct kernel_record record;
    const struct record_handler *handler = read_listed(round, listed, &record);
    if (record.header->piece.kind == RECORD_GAP)
        ring_report_gap(reader_of(round, &listed->link), (const void *)record.header);
    else if (handler->is_by_ring && stacks->begin)
        listed->stack =
            queue_copy_stack(&round->lists, stacks->begin(stacks->context, &record, &listed->rest));
    else if (!handler->is_by_ring && handler->handle)
        handler->handle(handler->state, &record);
}

void pass_order(struct round *round, size_t bytes_most)
{
    struct session *session = round->session;
    struct emitter *emitter = &round->emitter;
    struct run_merge records = {round->heap};
    for (size_t i = 0; i < round->ring_count; i++)
        run_merge_add(&records, round->rings[i].decoder ? round->rings[i].ordered : NULL);
    round->is_in_second_pass = true;
    session->tasks.observer = (struct name_observer){note_former_name, round};
    /* Those streams come after the rings, and all that they deliver counts as one more. */
    for (struct place streams = {0, rank_of_stream(round->ring_count)};;) {
        struct run_link *link = run_merge_peek(&records);
        uint64_t next = merge_next(&session->merge);
        bool is_record = link && link->place.ts <= MAX(next, streams.ts);
        struct place place = is_record ? link->place : streams;
        if (!is_record)
            place.ts = MAX(place.ts, next);
        if (place.ts > round->horizon)
            break;
        move_to(round, emitter, place);
        if (is_record) {
            handle_in_order(round, CONTAINER_OF(link, struct listed_record, link));
            run_merge_advance(&records);
        } else {
            merge_deliver(&session->merge, next);
            streams = (struct place){place.ts, place.rank + RANK_RECORD};
        }
        if (emitter->events.blocks.bytes + round->lists.blocks.bytes > bytes_most)
            round->horizon = place.ts;
    }
    session->tasks.observer = (struct name_observer){0};
    round->is_in_second_pass = false;
}

/* The third pass. */

static const struct listed_record *find_listed(struct run_link **list, uint64_t rank)
{
    while (*list && (*list)->place.rank < rank)
        *list = (*list)->next;
    return *list && (*list)->place.rank == rank ? CONTAINER_OF(*list, struct listed_record, link)
                                                : NULL;
}

static void decode_ring(struct decoder *decoder, size_t index)
{
    const struct round *round = decoder->round;
    struct ring_reader *reader = round->rings[index].reader;
    struct run_link *ordered = round->rings[index].ordered;
    struct kernel_record record = reader->record;
    record.thread = decoder->number;
    struct place place = {0, rank_of_stream(index) + RANK_LAST_STEP};
    uint64_t position = reader->position;
    for (; position < reader->head; position = record.pieces_end, place.rank += RANK_RECORD) {
        ring_read_record(reader, position, &record);
        if (record.header->ts > round->horizon)
            break;
        place.ts = MAX(place.ts, record.header->ts);
        const struct record_handler *handler =
            &round->consumer->handlers[record.header->piece.kind];
        if (!handler->is_by_ring)
            continue;
        if (UNLIKELY(record.has_stack))
            decoder->listed = find_listed(&ordered, place.rank - RANK_LAST_STEP);
        move_to(round, &decoder->emitter, place);
        handler->handle(handler->state, &record);
    }
    reader->position = position;
}

static void decode_shard(struct decoder *decoder, unsigned shard)
{
    const struct round *round = decoder->round;
    struct run_merge records = {decoder->heap};
    for (size_t i = 0; i < round->ring_count; i++)
        run_merge_add(&records, round->rings[i].decoder ? round->rings[i].by_shard[shard] : NULL);
    for (const struct run_link *note = round->notes;;) {
        struct run_link *link = run_merge_peek(&records);
        if (note && (!link || place_is_before(note->place, link->place))) {
            const struct shard_note *told = CONTAINER_OF(note, struct shard_note, link);
            move_to(round, &decoder->emitter,
                    (struct place){note->place.ts, note->place.rank + 1 + shard});
            told->listener(told->state, shard, told->message);
            note = note->next;
            continue;
        }
        if (!link || link->place.ts > round->horizon)
            return;
        struct kernel_record record;
        const struct record_handler *handler =
            read_listed(round, CONTAINER_OF(link, struct listed_record, link), &record);
        record.thread = decoder->number;
        move_to(round, &decoder->emitter, link->place);
        handler->handle(handler->state, &record);
        run_merge_advance(&records);
    }
}

static void begin_decoding(struct decoder *decoder, size_t run)
{
    begin_run(decoder->round, &decoder->emitter, run);
    decoder->name = (struct name_memo){0};
    decoder->listed = NULL;
}

void pass_decode(struct job *job)
{
    struct decoder *decoder = this_decoder = CONTAINER_OF(job, struct decoder, job);
    const struct round *round = decoder->round;
    for (size_t index = 0; index < round->ring_count; index++) {
        if (round->rings[index].decoder != decoder)
            continue;
        begin_decoding(decoder, index);
        decode_ring(decoder, index);
    }
    for (unsigned shard = 0; shard < round->shard_count; shard++) {
        if (round->shard_decoders[shard] != decoder)
            continue;
        begin_decoding(decoder, round->ring_count + shard);
        decode_shard(decoder, shard);
    }
}
