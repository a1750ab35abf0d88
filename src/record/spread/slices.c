#include "record/spread/slices.h"

#include "record/spread/worker.h"

struct encoder {
    struct worker worker;
    struct writer_part *part;
    struct map is_observed; /* by type, to a bool */
    struct run_head heap[];
};

struct slice {
    struct job job;
    STAILQ_ENTRY(slice) link;
    struct slices *slices;
    struct encoder *encoder;
    struct portion *first, *last;
    size_t events, ring_bytes;
    uint64_t watermark;
    struct block_list blocks;

    /* What its encoder makes of it. */
    struct parcel *parcels;
    ARRAY(const struct queued_event *) observed;
    bool failed;
};

struct slices {
    struct session *session;
    struct event_observer observer;
    struct block_pool *pool;
    struct byte_cost *cost;
    size_t run_count;
    struct encoder *encoders[THREADS_MAX];
    unsigned started, in_use, turn;
    struct slice *open;
    STAILQ_HEAD(, slice) closed; /* oldest first */
    size_t bytes;                /* in the blocks of all */
};

struct slices *slices_create(struct session *session, struct block_pool *pool, size_t run_count,
                             struct byte_cost *cost)
{
    struct slices *slices = malloc(sizeof *slices);
    if (!slices)
        return NULL;
    *slices = (struct slices){session, session->observer, pool, cost, run_count};
    STAILQ_INIT(&slices->closed);
    return slices;
}

static void encoder_destroy(struct encoder *encoder)
{
    writer_part_destroy(encoder->part);
    map_deinit(&encoder->is_observed);
    free(encoder);
}
DEFINE_CLEANUP(struct encoder, encoder_destroy)

void slices_destroy(struct slices *slices)
{
    for (unsigned i = 0; i < slices->started; i++) {
        worker_stop(&slices->encoders[i]->worker);
        encoder_destroy(slices->encoders[i]);
    }
    free(slices);
}

static bool start_encoder(struct slices *slices)
{
    CLEANUP(encoder_destroy_scoped)
    struct encoder *encoder =
        calloc(1, sizeof *encoder + slices->run_count * sizeof *encoder->heap);
    if (!encoder || !(encoder->part = writer_part_create(slices->session->writer)) ||
        !worker_start(&encoder->worker, "weft-encode"))
        return false;
    slices->encoders[slices->started++] = TAKE(encoder);
    return true;
}

unsigned slices_use_encoders(struct slices *slices, unsigned count)
{
    while (slices->started < count && start_encoder(slices))
        ;
    return slices->in_use = MIN(count, slices->started);
}

static bool is_observed(struct slice *slice, const struct event_type *type)
{
    static bool answers[] = {false, true};
    const struct event_observer *observer = &slice->slices->observer;
    bool *answer = map_get(&slice->encoder->is_observed, (uintptr_t)type);
    if (UNLIKELY(!answer)) {
        answer = &answers[observer->needs(observer->context, type)];
        map_put(&slice->encoder->is_observed, (uintptr_t)type, answer);
    }
    return *answer;
}

static void encode_portion(struct slice *slice, const struct portion *portion)
{
    struct run_merge merge = {slice->encoder->heap};
    for (size_t i = 0; i < slice->slices->run_count; i++)
        run_merge_add(&merge, portion->runs[i]);
    bool has_observer = slice->slices->observer.see;
    uint64_t latest = portion->floor;
    for (struct run_link *link; (link = run_merge_peek(&merge)); run_merge_advance(&merge)) {
        struct queued_event *queued = CONTAINER_OF(link, struct queued_event, link);
        /* A run lies in one stretch of memory, but there are too many for the CPU to follow. */
        for (size_t ahead = 256; ahead < 512; ahead += 64)
            __builtin_prefetch((const char *)queued + ahead);
        if (UNLIKELY(queued->ts < latest))
            queued->ts = latest;
        latest = queued->ts;
        struct event event = queued_event_open(queued);
        writer_part_add(slice->encoder->part, &event);
        if (has_observer && is_observed(slice, event.type))
            slice->failed |= !ARRAY_PUSH(&slice->observed, queued);
    }
}

static void encode(struct job *job)
{
    struct slice *slice = CONTAINER_OF(job, struct slice, job);
    for (const struct portion *portion = slice->first; portion; portion = portion->next)
        encode_portion(slice, portion);
    slice->parcels = writer_part_take(slice->encoder->part, slice->watermark);
}

size_t slices_room(const struct slices *slices)
{
    return SLICE_EVENTS - (slices->open ? slices->open->events : 0);
}

void slices_close(struct slices *slices, uint64_t watermark)
{
    struct slice *slice = TAKE(slices->open);
    if (!slice)
        return;
    slice->watermark = watermark;
    slice->encoder = slices->encoders[slices->turn++ % slices->in_use];
    STAILQ_INSERT_TAIL(&slices->closed, slice, link);
    worker_give(&slice->encoder->worker, &slice->job);
}

/* Without memory for a slice the recording ends, and earlier slices may still use the blocks. */
static void drop(struct slices *slices, struct block_list *blocks)
{
    session_fail(slices->session, error_no_memory());
    slices_settle(slices);
    if (blocks)
        block_pool_release(slices->pool, blocks);
}

void slices_add(struct slices *slices, struct portion *portion, struct block_list *blocks)
{
    /* A slice that is a little larger than a chunk would leave a tiny second one. */
    if (slices->open && slices->open->events + portion->events > WRITER_CHUNK_EVENTS)
        slices_close(slices, 0);
    if (!slices->open && !(slices->open = calloc(1, sizeof *slices->open)))
        return drop(slices, blocks);
    struct slice *slice = slices->open;
    slice->job.run = encode;
    slice->slices = slices;
    *(slice->first ? &slice->last->next : &slice->first) = portion;
    slice->last = portion;
    slice->events += portion->events;
    slice->ring_bytes += portion->ring_bytes;
    if (blocks) {
        slices->bytes += blocks->bytes;
        block_list_join(&slice->blocks, blocks);
    }
    if (slice->events > SLICE_EVENTS / 8 * 7)
        slices_close(slices, 0);
}

static void pass_on(struct slices *slices, struct slice *slice)
{
    for (size_t i = 0; i < slice->observed.count; i++) {
        struct event event = queued_event_open(slice->observed.items[i]);
        slices->observer.see(slices->observer.context, &event);
    }
    writer_append(slices->session->writer, slice->parcels);
    if (slice->failed)
        session_fail(slices->session, error_no_memory());
    if (slice->ring_bytes)
        load_note_cost(slices->cost, slice->job.cpu_time, slice->ring_bytes);
    slices->bytes -= slice->blocks.bytes;
    block_pool_release(slices->pool, &slice->blocks);
    free(slice->observed.items);
    free(slice);
}

static bool collect_oldest(struct slices *slices, bool may_wait)
{
    struct slice *slice = STAILQ_FIRST(&slices->closed);
    if (!slice || !job_collect(&slice->job, may_wait))
        return false;
    STAILQ_REMOVE_HEAD(&slices->closed, link);
    pass_on(slices, slice);
    return true;
}

void slices_collect(struct slices *slices, size_t bytes_most)
{
    if (slices->open && slices->open->blocks.bytes > bytes_most / 2)
        slices_close(slices, 0);
    while (collect_oldest(slices, slices->bytes > bytes_most))
        ;
}

void slices_settle(struct slices *slices)
{
    slices_close(slices, slices->session->latest);
    while (collect_oldest(slices, true))
        ;
}
