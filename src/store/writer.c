/*
 * Three stages: the caller fills batches; the packing thread compresses them into parcels; the
 * writing thread names their frames and writes them. The long queue comes after compression, where
 * a little memory holds enough to ride out a slow namer or disk.
 */
#include "store/writer.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/memory.h"
#include "store/batch.h"
#include "store/sink.h"

enum {
    BATCH_COUNT = 3,
    QUEUE_SIZE_MAX = 16 << 20,
    TYPE_LIST_SIZE_MAX = 4 << 20,
};

_Static_assert(WRITER_CHUNK_EVENTS == BATCH_EVENTS, "a part's batch is a chunk");

struct parcel {
    struct parcel *next;
    size_t footprint;
    struct span span;
    struct writer_task *task; /* to run after it, or NULL */
    struct chunk_stacks stacks;
    size_t size;
    uint8_t sections[];
};

struct stage {
    pthread_t thread;
    bool running;
    bool closed; /* no more work will come */
    pthread_cond_t has_work;
    pthread_cond_t has_room;
};

/* What a thread needs to pack batches. */
struct packing_bench {
    struct packer packer;
    struct buffer sections;
};

struct writer_part {
    struct writer *writer;
    struct packing_bench bench;
    struct parcel *parcels;
    struct parcel **parcels_end;
    struct batch batch;
};

struct writer {
    /* The caller's. */
    struct batch *filling; /* NULL once nothing more is accepted */
    uint64_t last;

    /* Under the lock. Batches are used in turn, and those from `packed` to `filled` wait. */
    pthread_mutex_t lock;
    struct stage packing;
    struct stage writing;
    uint64_t filled;
    uint64_t packed;
    struct writer_task *tasks[BATCH_COUNT];
    struct parcel *queue;
    struct parcel **queue_end;
    size_t queue_size;
    struct interner types;

    _Atomic(struct error *) error; /* set once */

    /* The packing thread's. */
    struct packing_bench bench;

    /* The writing thread's, while that runs. */
    struct frame_namer namer;
    struct packer stack_packer;
    struct buffer payload;
    struct chunk_keeper *keeper;
    struct sink sink;
    _Atomic uint64_t size; /* any thread may read it */

    struct batch batches[BATCH_COUNT];
};

static void fail(struct writer *writer, struct error *error)
{
    struct error *none = NULL;
    if (error && !atomic_compare_exchange_strong(&writer->error, &none, error))
        error_destroy(error);
}

static bool lists_all_types(const struct writer *writer)
{
    return writer->types.keys.size <= TYPE_LIST_SIZE_MAX && !writer->types.failed;
}

/* NULL without memory. */
static struct parcel *pack(struct writer *writer, struct packing_bench *bench, struct batch *batch)
{
    pthread_mutex_lock(&writer->lock);
    for (size_t i = 0; i < batch->series.count && lists_all_types(writer); i++) {
        const struct buffer *description = &batch->series.items[i]->description;
        intern(&writer->types, description->data, description->size);
    }
    pthread_mutex_unlock(&writer->lock);
    struct buffer *sections = &bench->sections;
    sections->size = 0;
    if (batch->span.count)
        batch_pack(batch, &bench->packer, sections);
    struct parcel *parcel = sections->failed ? NULL : malloc(sizeof *parcel + sections->size);
    if (!parcel)
        return NULL;
    *parcel = (struct parcel){
        .footprint = sizeof *parcel + sections->size + chunk_stacks_footprint(&batch->stacks),
        .span = batch->span,
        .stacks = batch->stacks,
        .size = sections->size,
    };
    if (sections->size)
        memcpy(parcel->sections, sections->data, sections->size);
    batch->stacks = (struct chunk_stacks){0};
    return parcel;
}

/* With the lock held. */
static void enqueue(struct writer *writer, struct parcel *parcel)
{
    *writer->queue_end = parcel;
    writer->queue_end = &parcel->next;
    writer->queue_size += parcel->footprint;
    pthread_cond_signal(&writer->writing.has_work);
    while (writer->queue_size > memory_fit(QUEUE_SIZE_MAX))
        pthread_cond_wait(&writer->writing.has_room, &writer->lock);
}

static void *run_packing(void *argument)
{
    struct writer *writer = argument;
    pthread_mutex_lock(&writer->lock);
    while (writer->packed < writer->filled || !writer->packing.closed) {
        if (writer->packed == writer->filled) {
            pthread_cond_wait(&writer->packing.has_work, &writer->lock);
            continue;
        }
        struct batch *batch = &writer->batches[writer->packed % BATCH_COUNT];
        pthread_mutex_unlock(&writer->lock);
        struct parcel *parcel = pack(writer, &writer->bench, batch);
        if (!parcel)
            fail(writer, error_no_memory());
        batch_reset(batch);
        pthread_mutex_lock(&writer->lock);
        struct writer_task *task = writer->tasks[writer->packed++ % BATCH_COUNT];
        pthread_cond_signal(&writer->packing.has_room);
        if (parcel) {
            parcel->task = task;
            enqueue(writer, parcel);
        }
    }
    pthread_mutex_unlock(&writer->lock);
    return NULL;
}

static struct error *deliver(struct writer *writer, struct parcel *parcel)
{
    struct buffer *payload = &writer->payload;
    payload->size = 0;
    buffer_append(payload, parcel->sections, parcel->size);
    chunk_stacks_pack(&parcel->stacks, writer->namer, &writer->stack_packer, payload);
    if (payload->failed)
        return error_no_memory();
    if (writer->keeper) {
        writer->size += payload->size;
        return writer->keeper->add(writer->keeper, &parcel->span, payload->data, payload->size);
    }
    TRY(sink_events(&writer->sink, parcel->span.first, payload->data, payload->size));
    writer->size = writer->sink.size;
    return NULL;
}

static void *run_writing(void *argument)
{
    struct writer *writer = argument;
    pthread_mutex_lock(&writer->lock);
    while (writer->queue || !writer->writing.closed) {
        struct parcel *parcel = writer->queue;
        if (!parcel) {
            pthread_cond_wait(&writer->writing.has_work, &writer->lock);
            continue;
        }
        writer->queue = parcel->next;
        if (!writer->queue)
            writer->queue_end = &writer->queue;
        pthread_mutex_unlock(&writer->lock);
        if (!writer->error && parcel->span.count)
            fail(writer, deliver(writer, parcel));
        if (parcel->task)
            parcel->task->run(parcel->task);
        size_t footprint = parcel->footprint;
        chunk_stacks_deinit(&parcel->stacks);
        free(parcel);
        pthread_mutex_lock(&writer->lock);
        writer->queue_size -= footprint;
        pthread_cond_broadcast(&writer->writing.has_room);
    }
    pthread_mutex_unlock(&writer->lock);
    return NULL;
}

/* The thread takes no signal but its own faults; those are the caller's to handle. */
static struct error *stage_start(struct writer *writer, struct stage *stage, void *(*run)(void *),
                                 const char *name)
{
    sigset_t blocked;
    sigset_t previous;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_BLOCK, &blocked, &previous);
    int code = pthread_create(&stage->thread, NULL, run, writer);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (code)
        return error_system(code, "cannot start a thread to write the trace");
    stage->running = true;
    pthread_setname_np(stage->thread, name);
    return NULL;
}

/* Waits until it has done all its work. */
static void stage_stop(struct writer *writer, struct stage *stage)
{
    if (!stage->running)
        return;
    pthread_mutex_lock(&writer->lock);
    stage->closed = true;
    pthread_cond_signal(&stage->has_work);
    pthread_mutex_unlock(&writer->lock);
    pthread_join(stage->thread, NULL);
    stage->running = false;
}

struct error *writer_create(const struct writer_options *options, struct writer **result)
{
    CLEANUP(writer_destroy_scoped) struct writer *writer = calloc(1, sizeof *writer);
    if (!writer)
        return error_no_memory();
    writer->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    writer->packing = writer->writing =
        (struct stage){.has_work = PTHREAD_COND_INITIALIZER, .has_room = PTHREAD_COND_INITIALIZER};
    writer->queue_end = &writer->queue;
    writer->namer = options->namer;
    writer->keeper = options->keeper;
    if (!writer->keeper)
        TRY(sink_init(&writer->sink, options));
    writer->size = writer->sink.size;
    TRY(stage_start(writer, &writer->writing, run_writing, "weft-write"));
    TRY(stage_start(writer, &writer->packing, run_packing, "weft-pack"));
    writer->filling = &writer->batches[0];
    *result = TAKE(writer);
    return NULL;
}

static void submit(struct writer *writer, uint64_t watermark, struct writer_task *task)
{
    struct batch *batch = writer->filling;
    if (batch)
        fail(writer, TAKE(batch->error));
    if (writer->error)
        writer->filling = NULL;
    if (!writer->filling || (!batch->span.count && !task))
        return;
    batch->span.watermark = watermark == TIME_NEVER ? writer->last : MAX(watermark, writer->last);
    pthread_mutex_lock(&writer->lock);
    writer->tasks[writer->filled++ % BATCH_COUNT] = task;
    pthread_cond_signal(&writer->packing.has_work);
    while (writer->filled - writer->packed == BATCH_COUNT)
        pthread_cond_wait(&writer->packing.has_room, &writer->lock);
    writer->filling = &writer->batches[writer->filled % BATCH_COUNT];
    pthread_mutex_unlock(&writer->lock);
}

void writer_flush(struct writer *writer, uint64_t watermark)
{
    submit(writer, watermark, NULL);
}

void writer_post(struct writer *writer, uint64_t watermark, struct writer_task *task)
{
    if (writer->writing.running)
        submit(writer, watermark, task);
    else
        task->run(task);
}

void writer_add(struct writer *writer, const struct event *event)
{
    writer->last = MAX(writer->last, event->ts);
    if (LIKELY(writer->filling) && UNLIKELY(!batch_add(writer->filling, event, writer->last)))
        writer_flush(writer, writer->last);
}

struct writer_part *writer_part_create(struct writer *writer)
{
    struct writer_part *part = calloc(1, sizeof *part);
    if (!part)
        return NULL;
    part->writer = writer;
    part->parcels_end = &part->parcels;
    /* The caller sizes its chunks by their events, and a tiny second one would be wasteful. */
    part->batch.extra_weight = BATCH_WEIGHT;
    return part;
}

void writer_part_destroy(struct writer_part *part)
{
    if (!part)
        return;
    batch_deinit(&part->batch);
    packer_deinit(&part->bench.packer);
    buffer_deinit(&part->bench.sections);
    free(part);
}

static void pack_part(struct writer_part *part, uint64_t watermark)
{
    struct batch *batch = &part->batch;
    fail(part->writer, TAKE(batch->error));
    batch->span.watermark = MAX(watermark, batch->span.last);
    if (batch->span.count && !part->writer->error) {
        struct parcel *parcel = *part->parcels_end = pack(part->writer, &part->bench, batch);
        if (parcel)
            part->parcels_end = &parcel->next;
        else
            fail(part->writer, error_no_memory());
    }
    batch_reset(batch);
}

void writer_part_add(struct writer_part *part, const struct event *event)
{
    if (UNLIKELY(!batch_add(&part->batch, event, event->ts)))
        pack_part(part, 0);
}

struct parcel *writer_part_take(struct writer_part *part, uint64_t watermark)
{
    pack_part(part, watermark);
    part->parcels_end = &part->parcels;
    return TAKE(part->parcels);
}

void writer_append(struct writer *writer, struct parcel *parcels)
{
    writer_flush(writer, writer->last);
    pthread_mutex_lock(&writer->lock);
    while (writer->packed < writer->filled)
        pthread_cond_wait(&writer->packing.has_room, &writer->lock);
    for (struct parcel *parcel; (parcel = parcels);) {
        parcels = TAKE(parcel->next);
        writer->last = parcel->span.last;
        enqueue(writer, parcel);
    }
    pthread_mutex_unlock(&writer->lock);
}

struct error *writer_check(struct writer *writer)
{
    const struct error *error = writer->error;
    if (!error)
        return NULL;
    struct error *copy = error_create(error->kind, "%s", error->message);
    if (copy != error_no_memory())
        copy->system_code = error->system_code;
    return copy;
}

uint64_t writer_size(const struct writer *writer)
{
    return writer->size;
}

static void drain(struct writer *writer)
{
    writer_flush(writer, writer->last);
    writer->filling = NULL;
    stage_stop(writer, &writer->packing);
    stage_stop(writer, &writer->writing);
}

struct error *writer_finish(struct writer *writer, uint64_t end)
{
    drain(writer);
    if (writer->error || writer->keeper)
        return writer_check(writer);
    fail(writer, sink_finish(&writer->sink, MAX(end, writer->last),
                             lists_all_types(writer) ? &writer->types : NULL));
    writer->size = writer->sink.size;
    return writer_check(writer);
}

void writer_destroy(struct writer *writer)
{
    if (!writer)
        return;
    drain(writer);
    for (size_t i = 0; i < BATCH_COUNT; i++)
        batch_deinit(&writer->batches[i]);
    packer_deinit(&writer->bench.packer);
    packer_deinit(&writer->stack_packer);
    buffer_deinit(&writer->bench.sections);
    buffer_deinit(&writer->payload);
    interner_deinit(&writer->types);
    sink_deinit(&writer->sink);
    error_destroy(writer->error);
    free(writer);
}
