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
#include "record/spread/round.h"

#include "base/clock.h"
#include "record/kernel.h"
#include "record/spread/former_names.h"
#include "record/spread/worker.h"

#define PORTIONS_MAX 32
#define OPEN_GAP UINT64_MAX
/* Queued events take up to about this many times the bytes of their records. */
#define EXPANSION 4
/* A shard's record costs about as much as this many bytes of a ring. */
#define SHARD_RECORD_WEIGHT 128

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

struct ring_work {
    struct ring_reader *reader;
    struct decoder *decoder; /* NULL if the ring has nothing for this round */
    uint64_t allowance;      /* bytes */
    uint64_t reach;          /* the horizon, unless the allowance ended the first pass before it */
    size_t records;
    struct run_link *ordered;
    struct run_link *by_shard[SHARDS_MAX];
};

/* Where one thread's events go. */
struct emitter {
    struct queue events;
    struct place place; /* of what is being handled */
    size_t run, portion;
    struct run_link **tail;
    size_t task_events;
    size_t counts[PORTIONS_MAX];
    uint64_t latest[PORTIONS_MAX];
};

struct decoder {
    struct worker worker;
    struct job job;
    struct round *round;
    unsigned number; /* from 1 */
    uint64_t weight; /* of its work in this round */
    size_t shard_records[SHARDS_MAX];
    struct queue lists;
    struct emitter emitter;
    struct name_memo name;
    struct stack_service stacks;
    const struct listed_record *listed; /* the record in hand, if it has a stack */
    struct run_head heap[];
};

struct round {
    struct session *session;
    struct block_pool *pool;
    struct slices *slices;
    struct load *load;
    const struct ring_consumer *consumer;
    size_t ring_count, shard_count;
    struct ring_work *rings;
    struct decoder *shard_decoders[SHARDS_MAX];
    struct decoder *decoders[THREADS_MAX];
    unsigned started, in_use, turn;
    double events_per_record;

    uint64_t floor; /* the session's time as the last round ended */
    uint64_t horizon;
    uint64_t cpu_time; /* the decoders' */
    size_t portion_count;
    struct portion *portions[PORTIONS_MAX];
    uint64_t portion_ends[PORTIONS_MAX]; /* the first time that is not in each */

    /* The recorder's thread's. */
    struct emitter emitter;
    struct queue lists;
    struct run_link *loose; /* the events from between two rounds */
    bool is_in_second_pass;
    struct run_link *notes, **notes_tail;
    struct former_names names;
    struct run_head heap[];
};

static _Thread_local struct decoder *this_decoder;

/* The runs of events are those of the rings, those of the shards, and the recorder's thread's. */
size_t round_run_count(const struct session *session)
{
    return session->kernel->reader_count + session_shard_count(session) + 1;
}

static void begin_run(const struct round *round, struct emitter *emitter, size_t run)
{
    emitter->run = run;
    emitter->portion = 0;
    emitter->tail = &round->portions[0]->runs[run];
}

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

static const struct stack *finish_stack(void *context, const struct kernel_record *record)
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

static void list_rings(struct job *job)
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

/* Lowers the horizon if the sources' own streams hold more than `bytes_most` of events. */
static void run_second_pass(struct round *round, size_t bytes_most)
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

static void decode(struct job *job)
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

/* Sharing the work out. */

/* Ties go to a different decoder in each round. */
static struct decoder *assign(struct round *round, uint64_t weight)
{
    struct decoder *idlest = round->decoders[round->turn % round->in_use];
    for (unsigned i = 1; i < round->in_use; i++) {
        struct decoder *decoder = round->decoders[(round->turn + i) % round->in_use];
        idlest = decoder->weight < idlest->weight ? decoder : idlest;
    }
    idlest->weight += weight + 1;
    return idlest;
}

static void run_decoders(struct round *round, void (*run)(struct job *))
{
    for (unsigned i = 0; i < round->in_use; i++) {
        struct decoder *decoder = round->decoders[i];
        decoder->job.run = run;
        if (decoder->weight)
            worker_give(&decoder->worker, &decoder->job);
    }
    for (unsigned i = 0; i < round->in_use; i++) {
        struct decoder *decoder = round->decoders[i];
        if (decoder->weight && job_collect(&decoder->job, true))
            round->cpu_time += decoder->job.cpu_time;
    }
}

/* Returns the time of the earliest record. */
static uint64_t assign_rings(struct round *round, size_t bytes_most, unsigned *pressure)
{
    uint64_t earliest = round->horizon, total = 0;
    round->turn++;
    for (size_t i = 0; i < round->ring_count; i++) {
        struct ring_work *work = &round->rings[i];
        struct ring_reader *reader = work->reader;
        uint64_t ts = reader->stream.refresh(&reader->stream, pressure);
        work->decoder = NULL;
        if (ts > round->horizon)
            continue;
        uint64_t bytes = reader->head - reader->position;
        *work = (struct ring_work){reader, assign(round, bytes), bytes, round->horizon};
        earliest = MIN(earliest, ts);
        total += bytes;
    }
    for (size_t i = 0; total > bytes_most && i < round->ring_count; i++)
        round->rings[i].allowance /= total / bytes_most + 1;
    return earliest;
}

static void assign_shards(struct round *round)
{
    for (size_t shard = 0; shard < round->shard_count; shard++) {
        size_t records = 0;
        for (unsigned i = 0; i < round->in_use; i++) {
            records += round->decoders[i]->shard_records[shard];
            round->decoders[i]->shard_records[shard] = 0;
        }
        round->shard_decoders[shard] =
            records || round->notes ? assign(round, records * SHARD_RECORD_WEIGHT) : NULL;
    }
}

/* Plans where slices end, as if the events were spread evenly over the time. False without memory.
 */
static bool make_portions(struct round *round, uint64_t from, size_t events)
{
    size_t run_count = round_run_count(round->session), count = 0;
    size_t size = sizeof(struct portion) + run_count * sizeof(struct run_link *);
    double time_of_event =
        (double)(round->horizon - MIN(from, round->horizon)) / (double)(events + 1);
    for (size_t before = slices_room(round->slices);; before += SLICE_EVENTS) {
        if (!(round->portions[count] = queue_allocate(&round->emitter.events, size)))
            return false;
        memset(round->portions[count], 0, size);
        round->portion_ends[count++] = from + 1 + (uint64_t)(time_of_event * (double)before);
        if (before >= events || count == PORTIONS_MAX)
            break;
    }
    round->portion_ends[count - 1] = TIME_NEVER;
    round->portion_count = count;
    struct run_link **tail = round->loose ? round->emitter.tail : NULL;
    begin_run(round, &round->emitter, run_count - 1);
    *round->emitter.tail = TAKE(round->loose);
    round->emitter.tail = tail ?: round->emitter.tail;
    return true;
}

/* Adds what a thread has emitted to the portions. In each, `floor` is for now its latest time. */
static size_t gather(struct round *round, struct emitter *emitter, struct block_list *blocks)
{
    size_t events = 0;
    for (size_t i = 0; i < round->portion_count; i++) {
        struct portion *portion = round->portions[i];
        portion->events += emitter->counts[i];
        portion->floor = MAX(portion->floor, emitter->latest[i]);
        events += emitter->counts[i];
        emitter->counts[i] = emitter->latest[i] = 0;
    }
    if (emitter->events.failed)
        session_fail(round->session, error_no_memory());
    queue_hand_over(&emitter->events, blocks);
    round->session->events += events;
    round->session->task_events += emitter->task_events;
    emitter->task_events = 0;
    return events;
}

static void await_loose_events(struct round *round)
{
    round->loose = NULL;
    round->emitter = (struct emitter){.events = {round->pool}, .tail = &round->loose};
    round->floor = round->session->latest;
    round->portion_count = 0;
}

/* Returns the count of events. */
static size_t send_portions(struct round *round, uint64_t ring_bytes)
{
    struct block_list blocks = {0};
    size_t events = gather(round, &round->emitter, &blocks);
    for (unsigned i = 0; i < round->in_use; i++)
        events += gather(round, &round->decoders[i]->emitter, &blocks);
    size_t count = round->portion_count;
    while (count && !round->portions[count - 1]->events)
        count--;
    uint64_t floor = round->floor;
    for (size_t i = 0; i < count; i++) {
        struct portion *portion = round->portions[i];
        uint64_t latest = portion->floor;
        portion->floor = floor;
        portion->ring_bytes = ring_bytes * portion->events / events;
        floor = MAX(floor, latest);
        if (portion->events)
            slices_add(round->slices, portion, i + 1 == count ? &blocks : NULL);
    }
    block_pool_release(round->pool, &blocks);
    round->session->latest = MAX(MAX(round->session->latest, floor), round->horizon);
    await_loose_events(round);
    return events;
}

static void clear_lists(struct round *round, struct queue *lists)
{
    if (lists->failed)
        session_fail(round->session, error_no_memory());
    queue_clear(lists);
}

/* Gives the rings' room back to their writers. Returns how many bytes that is. */
static uint64_t clean_up(struct round *round)
{
    const struct stack_service *stacks = &round->session->stacks;
    uint64_t bytes = 0;
    for (size_t i = 0; i < round->ring_count; i++)
        bytes += round->rings[i].decoder ? ring_release(round->rings[i].reader) : 0;
    for (unsigned i = 0; i < round->in_use; i++) {
        clear_lists(round, &round->decoders[i]->lists);
        round->decoders[i]->weight = 0;
    }
    clear_lists(round, &round->lists);
    round->notes = NULL;
    round->notes_tail = &round->notes;
    former_names_end_round(&round->names);
    if (stacks->let_go)
        stacks->let_go(stacks->context);
    return bytes;
}

uint64_t round_run(struct round *round, uint64_t horizon, size_t ring_bytes_most,
                   unsigned *pressure)
{
    round->horizon = horizon;
    round->cpu_time = 0;
    uint64_t from = assign_rings(round, ring_bytes_most, pressure);
    merge_refresh(&round->session->merge, round->ring_count, horizon, pressure);
    run_decoders(round, list_rings);
    size_t records = 0;
    uint64_t own_time = 0;
    for (size_t i = 0; i < round->ring_count; i++) {
        if (!round->rings[i].decoder)
            continue;
        round->horizon = MIN(round->horizon, round->rings[i].reach);
        records += round->rings[i].records;
    }
    if (make_portions(round, MAX(from, round->floor),
                      (size_t)((double)records * round->events_per_record))) {
        uint64_t start = clock_read(CLOCK_THREAD_CPUTIME_ID);
        run_second_pass(round, ring_bytes_most * EXPANSION / 2);
        own_time = clock_read(CLOCK_THREAD_CPUTIME_ID) - start;
        assign_shards(round);
        run_decoders(round, decode);
    }
    uint64_t bytes = clean_up(round);
    size_t events = send_portions(round, bytes);
    if (records > SLICE_EVENTS / 8)
        round->events_per_record = (double)events / (double)records;
    if (bytes) {
        load_note_cost(&round->load->ordering, own_time, bytes);
        load_note_cost(&round->load->decoding, round->cpu_time, bytes);
    }
    return round->horizon;
}

void round_flush(struct round *round)
{
    round->horizon = round->session->latest;
    if (!round->loose)
        return;
    make_portions(round, round->horizon, 0);
    send_portions(round, 0);
}

static bool start_decoder(struct round *round)
{
    AUTO_FREE struct decoder *decoder =
        calloc(1, sizeof *decoder + round->ring_count * sizeof *decoder->heap);
    if (!decoder)
        return false;
    decoder->round = round;
    decoder->number = round->started + 1;
    decoder->lists.pool = decoder->emitter.events.pool = round->pool;
    decoder->stacks = (struct stack_service){decoder, finish_stack};
    if (!worker_start(&decoder->worker, "weft-decode"))
        return false;
    round->decoders[round->started++] = TAKE(decoder);
    return true;
}

unsigned round_use_decoders(struct round *round, unsigned count)
{
    while (round->started < count && start_decoder(round))
        ;
    return round->in_use = MIN(count, round->started);
}

struct round *round_create(struct session *session, struct block_pool *pool, struct slices *slices,
                           struct load *load)
{
    struct kernel *kernel = session->kernel;
    AUTO_FREE struct round *round =
        calloc(1, sizeof *round + kernel->reader_count * sizeof *round->heap);
    if (!round)
        return NULL;
    *round = (struct round){
        .session = session,
        .pool = pool,
        .slices = slices,
        .load = load,
        .consumer = &kernel->consumer,
        .ring_count = kernel->reader_count,
        .shard_count = session_shard_count(session),
        .rings = calloc(kernel->reader_count, sizeof *round->rings),
        .events_per_record = 1,
        .lists = {pool},
        .notes_tail = &round->notes,
        .names = {&session->tasks, .lock = PTHREAD_MUTEX_INITIALIZER},
    };
    if (!round->rings)
        return NULL;
    for (size_t i = 0; i < round->ring_count; i++)
        round->rings[i].reader = &kernel->readers[i];
    await_loose_events(round);
    return session->round = TAKE(round);
}

void round_destroy(struct round *round)
{
    round->session->round = NULL;
    for (unsigned i = 0; i < round->started; i++) {
        worker_stop(&round->decoders[i]->worker);
        free(round->decoders[i]);
    }
    queue_clear(&round->emitter.events);
    former_names_deinit(&round->names);
    free(round->rings);
    free(round);
}
