/* Shares a round's passes out among the decoders, and cuts what they emit into portions. */
#include "base/clock.h"
#include "record/kernel.h"
#include "record/spread/passes.h"

/* Queued events take up to about this many times the bytes of their records. */
#define EXPANSION 4
/* A shard's record costs about as much as this many bytes of a ring. */
#define SHARD_RECORD_WEIGHT 128

/* The runs of events are those of the rings, those of the shards, and the recorder's thread's. */
size_t round_run_count(const struct session *session)
{
    return session->kernel->reader_count + session_shard_count(session) + 1;
}

/* Ties go to a different decoder in each round. */
static struct decoder *assign(struct round *round, uint64_t weight)
{
    struct decoder *idlest = round->decoders[0];
    for (unsigned i = 0; i < round->in_use; i++) {
        struct decoder *decoder = round->decoders[(round->turn + i) % round->in_use];
        idlest = decoder->weight <= idlest->weight ? decoder : idlest;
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
    run_decoders(round, pass_list);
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
        pass_order(round, ring_bytes_most * EXPANSION / 2);
        own_time = clock_read(CLOCK_THREAD_CPUTIME_ID) - start;
        assign_shards(round);
        run_decoders(round, pass_decode);
    } else {
        round->horizon = horizon; /* the recording fails, so there is no use in trying again */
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
    decoder->stacks = (struct stack_service){decoder, decoder_finish_stack};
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
        .names = {&session->tasks, .lock = PTHREAD_MUTEX_INITIALIZER,
                  .strangers.archive = session->tasks.archive},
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
