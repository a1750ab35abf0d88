/*
 * Plays the kernel's part. Before each round it writes the records of the next few milliseconds
 * into the rings. The recorder's clock is that of the records, so
 * it starts the threads that it would at the true rate, however long the feeding takes.
 *
 * It prints each thread's CPU time, without that of the feeding itself. The first fifth does not
 * count, since symbols and unwinding tables are read then.
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <semaphore.h>

#include "base/clock.h"
#include "base/io.h"
#include "record/kernel.h"
#include "record/sources/common/socket_records.h"
#include "record/sources/process/records.h"
#include "record/sources/syscalls/wire.h"
#include "record/spread/round.h"
#include "rings.h"

/* Copies get the rings of a large machine. The others get as much as a capture is likely to have.
 */
#define COPY_RING_SIZE (2U << 20)
#define RING_SIZE (32U << 20)
#define COPIED_TIME_MOST (200 * MILLISECOND)
#define ROUND_PERIOD (4 * MILLISECOND)
#define PAUSE_MOST (50 * MICROSECOND)
#define FLUSH_ROUNDS 50
#define FIRST_COPY_PID 4000000U
#define THREADS_LISTED_MAX 256

struct fed_ring {
    struct ring ring;
    uint8_t *data;
    const uint8_t *next, *end; /* in the capture */
    uint64_t cursor;
};

struct thread_time {
    int32_t tid;
    uint64_t time;
};

struct feeder {
    struct rig rig;
    struct buffer capture;
    struct capture_header header;
    uint64_t end;
    bool makes_copies;
    size_t ring_count;
    struct fed_ring *rings;
    unsigned spread_rounds;
    uint64_t own_time; /* of writing records */

    /* As the measurement began. */
    uint64_t events_before, process_time_before;
    struct thread_time threads[THREADS_LISTED_MAX];
};

static void feeder_deinit(struct feeder *feeder)
{
    rig_deinit(&feeder->rig);
    for (size_t i = 0; feeder->rings && i < feeder->ring_count; i++)
        free(feeder->rings[i].data);
    free(feeder->rings);
    buffer_deinit(&feeder->capture);
}

/* The copy, or NULL if the ring is full. */
static void *put_piece(struct fed_ring *fed, const struct piece_header *piece)
{
    uint64_t size = ALIGN_UP(piece->size, 8U), mask = fed->ring.size - 1;
    uint64_t left = RING_BLOCK_SIZE - fed->cursor % RING_BLOCK_SIZE;
    if (fed->cursor + 2 * size > fed->ring.tail + fed->ring.size)
        return NULL;
    if (size > left) {
        memset(fed->data + (fed->cursor & mask), RECORD_SKIP, sizeof *piece);
        fed->cursor += left;
    }
    fed->cursor += size;
    return memcpy(fed->data + ((fed->cursor - size) & mask), piece, size);
}

/* Copies run a little apart and at different speeds, so that they do not interleave in a pattern.
 */
static uint64_t time_on(const struct feeder *feeder, uint32_t cpu, uint64_t ts)
{
    if (!feeder->makes_copies)
        return ts;
    uint64_t elapsed = ts - feeder->header.start;
    return ts + cpu * UINT64_C(7919) + elapsed * (cpu * 37 % 64) / 4096;
}

/* Gives a copy its own process and its own sockets. */
static void disguise(const struct feeder *feeder, uint32_t cpu, const struct record_header *head,
                     struct piece_header *piece)
{
    uint8_t kind = head->piece.kind;
    if (piece->part == PART_HEAD) {
        struct record_header *header = (void *)piece;
        header->ts = time_on(feeder, cpu, header->ts);
        if (header->pid == (uint32_t)feeder->rig.pid)
            header->pid = header->tid = FIRST_COPY_PID + cpu;
        if (kind == RECORD_SOCKET)
            ((struct socket_record *)piece)->key += (uint64_t)cpu << 36;
    }
    if (piece->part != PART_PIECE ||
        (kind != RECORD_ENTRY && kind != RECORD_EXIT && kind != RECORD_SOCKET))
        return;
    if (piece->kind == PIECE_PATH) {
        struct path_piece *path = (void *)piece;
        path->slot = path->slot % (RING_LANES * PATH_SLOTS) + cpu * RING_LANES * PATH_SLOTS;
    } else if (piece->kind == PIECE_INET) {
        struct inet_piece *inet = (void *)piece;
        inet->inode += cpu << 12;
        inet->ports[1] += inet->ports[1] ? cpu : 0;
    }
}

static struct error *fill_ring(struct feeder *feeder, struct fed_ring *fed, uint64_t now)
{
    uint32_t cpu = fed->ring.index / RING_LANES;
    while (fed->next < fed->end) {
        const struct captured_record *record = (const void *)fed->next;
        const struct record_header *head = (const void *)(record + 1);
        if (time_on(feeder, cpu, head->ts) > now)
            break;
        const uint8_t *at = (const uint8_t *)head;
        for (fed->next = at + record->size; at < fed->next;) {
            struct piece_header *piece = put_piece(fed, (const void *)at);
            if (!piece)
                return error_failed("ring %u is full", fed->ring.index);
            at += ALIGN_UP(piece->size, 8U);
            if (feeder->makes_copies)
                disguise(feeder, cpu, head, piece);
        }
    }
    fed->ring.state = fed->cursor;
    return NULL;
}

static void fork_copy(const struct feeder *feeder, struct fed_ring *fed, uint32_t pid)
{
    uint32_t parent = (uint32_t)feeder->rig.pid;
    struct fork_record fork = {
        {{sizeof fork, RECORD_FORK, PART_HEAD, pid}, parent, parent, feeder->header.start},
        pid,
        pid,
        .comm = "copy",
    };
    put_piece(fed, &fork.header.piece);
}

static struct record_header *next_header(const struct fed_ring *fed)
{
    return fed->next < fed->end ? (void *)(fed->next + sizeof(struct captured_record)) : NULL;
}

/* Cuts short each time in which the process did not run, so that it seems to have a CPU to itself.
 */
static void close_up(struct feeder *feeder, struct fed_ring *first_lane)
{
    struct fed_ring lanes[RING_LANES];
    memcpy(lanes, first_lane, sizeof lanes);
    feeder->end = feeder->header.start;
    for (uint64_t previous = feeder->end; feeder->end < feeder->header.start + COPIED_TIME_MOST;) {
        struct fed_ring *earliest = NULL;
        for (struct fed_ring *lane = lanes; lane < lanes + RING_LANES; lane++)
            if (next_header(lane) &&
                (!earliest || next_header(lane)->ts < next_header(earliest)->ts))
                earliest = lane;
        if (!earliest)
            break;
        struct record_header *header = next_header(earliest);
        feeder->end += MIN(header->ts - MIN(previous, header->ts), PAUSE_MOST);
        previous = header->ts;
        header->ts = feeder->end;
        earliest->next +=
            sizeof(struct captured_record) + ((const struct captured_record *)earliest->next)->size;
    }
    for (size_t i = 0; i < RING_LANES; i++)
        first_lane[i].end = lanes[i].next;
}

/* Gives each ring its records. */
static void divide_capture(struct feeder *feeder)
{
    const uint8_t *end = feeder->capture.data + feeder->capture.size;
    struct fed_ring *rings = feeder->rings;
    for (const uint8_t *at = feeder->capture.data + sizeof feeder->header; at < end;) {
        const struct captured_record *record = (const void *)at;
        rings[record->ring].next = rings[record->ring].next ?: at;
        rings[record->ring].end = at += sizeof *record + record->size;
        feeder->end = MAX(feeder->end, ((const struct record_header *)(record + 1))->ts);
    }
    size_t busiest = 0;
    for (size_t i = 0; i < feeder->header.cpus * RING_LANES; i += RING_LANES)
        if (rings[i].end - rings[i].next > rings[busiest].end - rings[busiest].next)
            busiest = i;
    if (!feeder->makes_copies)
        return;
    close_up(feeder, &rings[busiest]);
    for (size_t i = 0; i < feeder->ring_count; i++)
        rings[i] = rings[busiest + i % RING_LANES];
    feeder->end += (feeder->end - feeder->header.start) / 32 + ROUND_PERIOD;
}

/* Puts rings in our own memory in the place of the kernel's. */
static struct error *replace_rings(struct feeder *feeder)
{
    struct kernel *kernel = feeder->rig.session.kernel;
    struct merge *merge = &feeder->rig.session.merge;
    kernel_detach(kernel);
    CLEANUP(merge_deinit) struct merge before = *merge;
    *merge = (struct merge){0};
    size_t first_other = kernel->reader_count;
    free(kernel->readers);
    kernel->reader_count = feeder->ring_count;
    if (!(kernel->readers = calloc(feeder->ring_count, sizeof *kernel->readers)))
        return error_no_memory();
    for (uint32_t i = 0; i < feeder->ring_count; i++) {
        struct fed_ring *fed = &feeder->rings[i];
        uint64_t size =
            ring_lane_size(feeder->makes_copies ? COPY_RING_SIZE : RING_SIZE, i % RING_LANES);
        if (!(fed->data = calloc(1, size)))
            return error_no_memory();
        ring_reader_init(&kernel->readers[i], &fed->ring, i, fed->data, 0, size, &kernel->consumer);
        TRY(merge_add(merge, &kernel->readers[i].stream));
        if (feeder->makes_copies && i % RING_LANES == 0)
            fork_copy(feeder, fed, FIRST_COPY_PID + i / RING_LANES);
    }
    for (size_t i = first_other; i < before.streams.count; i++)
        TRY(merge_add(merge, before.streams.items[i]));
    return NULL;
}

struct arrival_signal {
    struct writer_task task;
    sem_t has_arrived;
};

static void signal_arrival(struct writer_task *task)
{
    sem_post(&CONTAINER_OF(task, struct arrival_signal, task)->has_arrived);
}

/* Unlike spread_settle, it leaves the threads there to be measured. */
static void wait_for_file(struct session *session)
{
    spread_flush(session);
    if (session->round)
        slices_settle(session->spread.slices);
    struct arrival_signal arrival = {{signal_arrival}};
    sem_init(&arrival.has_arrived, 0, 0);
    writer_post(session->writer, session->latest, &arrival.task);
    AUTO_ERROR struct error *failure = writer_check(session->writer);
    if (!failure)
        sem_wait(&arrival.has_arrived);
}

static uint64_t read_thread_time(int32_t tid)
{
    AUTO_BUFFER struct buffer text = {0};
    if (tid == getpid())
        return clock_read(CLOCK_THREAD_CPUTIME_ID);
    read_file(&text, "/proc/self/task/%d/schedstat", tid);
    return strtoull(buffer_text(&text), NULL, 10);
}

static void begin_measuring(struct feeder *feeder)
{
    wait_for_file(&feeder->rig.session);
    AUTO_CLOSEDIR DIR *threads = proc_open_threads(getpid());
    int32_t tid;
    for (size_t i = 0; i < THREADS_LISTED_MAX && (tid = proc_next_id(threads)); i++)
        feeder->threads[i] = (struct thread_time){tid, read_thread_time(tid)};
    feeder->own_time = 0;
    feeder->events_before = feeder->rig.session.events;
    feeder->process_time_before = clock_read(CLOCK_PROCESS_CPUTIME_ID);
}

static void print_times(struct feeder *feeder, uint64_t duration)
{
    wait_for_file(&feeder->rig.session);
    printf("{\"events\": %" PRIu64 ", \"duration\": %" PRIu64 ", \"total\": %" PRIu64
           ", \"spread_rounds\": %u, \"threads\": [",
           feeder->rig.session.events - feeder->events_before, duration,
           clock_read(CLOCK_PROCESS_CPUTIME_ID) - feeder->process_time_before - feeder->own_time,
           feeder->spread_rounds);
    AUTO_CLOSEDIR DIR *threads = proc_open_threads(getpid());
    const char *separator = "";
    for (int32_t tid; (tid = proc_next_id(threads)); separator = ", ") {
        uint64_t time = read_thread_time(tid) - (tid == getpid() ? feeder->own_time : 0);
        for (size_t i = 0; i < THREADS_LISTED_MAX; i++)
            time -= feeder->threads[i].tid == tid ? feeder->threads[i].time : 0;
        struct thread_status status = {0};
        thread_read_status(getpid(), tid, &status);
        printf("%s[\"%s\", %" PRIu64 "]", separator, status.comm, time);
    }
    printf("]}\n");
}

static struct error *run_rounds(struct feeder *feeder, bool varies_threads)
{
    static const unsigned counts[] = {3, 3, 1, 7, 2, 2, 2, 1, 1, 5};
    struct session *session = &feeder->rig.session;
    uint64_t start = feeder->header.start, now = start, measured_from = 0;
    for (size_t round = 1; session->latest <= feeder->end && !session->failure; round++) {
        if (!measured_from && now > start + (feeder->end - start) / 5) {
            begin_measuring(feeder);
            measured_from = now;
        }
        now += ROUND_PERIOD;
        uint64_t before = clock_read(CLOCK_THREAD_CPUTIME_ID);
        for (size_t i = 0; i < feeder->ring_count; i++)
            TRY(fill_ring(feeder, &feeder->rings[i], now));
        feeder->own_time += clock_read(CLOCK_THREAD_CPUTIME_ID) - before;
        if (varies_threads)
            session->spread.threads_set = counts[round / 3 % COUNT_OF(counts)];
        SESSION_CALL_SOURCES(session, poll, now);
        spread_drain(session, now, now - MILLISECOND);
        feeder->spread_rounds += session->round != NULL;
        if (round % FLUSH_ROUNDS == 0)
            spread_flush(session);
    }
    print_times(feeder, now - measured_from);
    spread_end(session);
    SESSION_CALL_SOURCES(session, finish, session->latest);
    return TAKE(session->failure) ?: writer_finish(session->writer, session->latest);
}

struct error *feed(const char *path, const char **pid, unsigned cpus, const char *trace,
                   enum feeding feeding)
{
    AUTO_CLOSE int fd = open(trace, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_system(errno, "cannot write to %s", trace);
    CLEANUP(feeder_deinit)
    struct feeder feeder = {.rig.session.wakers = -1, .makes_copies = feeding == FEED_COPIES};
    int code = read_file(&feeder.capture, "%s", path);
    if (code || feeder.capture.size < sizeof feeder.header)
        return error_system(code ?: EINVAL, "cannot read %s", path);
    memcpy(&feeder.header, feeder.capture.data, sizeof feeder.header);
    cpus = feeder.makes_copies ? cpus : MAX(cpus, (unsigned)feeder.header.cpus);
    feeder.ring_count = (size_t)cpus * RING_LANES;
    feeder.rings = calloc(MAX(cpus, feeder.header.cpus) * RING_LANES, sizeof *feeder.rings);
    if (!feeder.rings)
        return error_no_memory();
    divide_capture(&feeder);
    TRY(rig_init(&feeder.rig, pid, 2 * (uint64_t)RING_BLOCK_SIZE, cpus));
    TRY(replace_rings(&feeder));
    const struct stack_service *stacks = &feeder.rig.session.stacks;
    stacks->read_ahead(stacks->context, feeder.rig.pid);
    TRY(rig_create_writer(&feeder.rig, fd, feeder.header.start));
    TRY(spread_init(&feeder.rig.session, cpus));
    session_adopt(&feeder.rig.session, feeder.rig.pid, feeder.header.start);
    return run_rounds(&feeder, feeding == FEED_VARYING);
}
