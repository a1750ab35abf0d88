/*
 * The annotations of programs that were built for Arm's Streamline.
 *
 * Their client saves messages up for a tenth of a second, and a program may report a job long after
 * it ran. A trace is in time order, so this source asks the recorder to stay behind the present,
 * and sorts the messages while they wait. One that is still too late gets the earliest place that
 * is left, with a field that says by how much.
 */
#include <inttypes.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/proc.h"
#include "base/time_namespace.h"
#include "record/sources/app/listener.h"
#include "record/sources/app/rendezvous.h"
#include "record/sources/app/streamline/annotations.h"
#include "record/sources/app/streamline/server.h"
#include "record/sources/app/threads.h"
#include "record/sources/app/timebase.h"

#define LAG_WITH_CLIENTS SECOND
#define LAG_WITHOUT_CLIENTS (250 * MILLISECOND)
#define DRIFT_MAX MICROSECOND
/* How long after its exit a pid is taken not to have passed to another process. */
#define PID_MEMORY (60 * SECOND)

enum standing {
    STANDING_TRACED,
    STANDING_STRANGER,
    /* It ended before we could ask. The events of its own time will tell. */
    STANDING_GONE,
};

struct annotation_sender {
    struct annotation_peer *peer;
    enum standing standing;
    size_t users; /* its connection, and each of its entries in the queue */
    int64_t clock_offset;
    uint64_t latest; /* of the times at which it is known to have sent something */
    uint64_t latest_raw;
    uint64_t met_at;
    bool is_client; /* it is counted in `clients` */
    bool has_task;
    struct task task;
    struct annotating_thread thread;
};

struct queued_parcel {
    uint64_t due; /* its time, unless it waits for its sender to be known */
    uint64_t time;
    uint64_t serial;
    struct parcel *parcel;
    bool is_end; /* of a job that came whole, and so is queued twice */
};

struct streamline {
    struct stream stream;
    struct session *session;
    struct annotation_server *server;
    struct annotation_translator translator;
    struct thread_ids threads;
    ARRAY(struct queued_parcel) queue; /* a heap, earliest first */
    uint64_t serial;
    /* CLOCK_MONOTONIC_RAW beside the trace's clock, each time that NTP has moved them apart. */
    struct clock_anchor anchors[ANCHORS_MAX];
    uint64_t anchor_count;
    struct map traced_until; /* by pid: when it exited, or TIME_NEVER */
    int64_t clock_offset;
    uint64_t started_at_boot_tick;
    size_t clients;
    bool has_stream, has_heard, told_of_version, told_of_namespace;
    uint64_t now; /* after all that was taken from the server had been sent */
    uint64_t turned_away, unknown, misplaced;
};

static bool is_before(const struct queued_parcel *one, const struct queued_parcel *other)
{
    return one->due != other->due ? one->due < other->due : one->serial < other->serial;
}

static bool push(struct streamline *source, struct queued_parcel entry)
{
    if (!ARRAY_PUSH(&source->queue, entry)) {
        session_fail(source->session, error_no_memory());
        return false;
    }
    struct queued_parcel *heap = source->queue.items;
    size_t at = source->queue.count - 1;
    for (; at && is_before(&entry, &heap[(at - 1) / 2]); at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = entry;
    ((struct annotation_sender *)entry.parcel->peer->owner)->users++;
    return true;
}

static bool enqueue(struct streamline *source, struct parcel *parcel, uint64_t time, bool is_end)
{
    time = MIN(time, TIME_NEVER - 1);
    return push(source, (struct queued_parcel){time, time, source->serial++, parcel, is_end});
}

static struct queued_parcel dequeue(struct streamline *source)
{
    struct queued_parcel *heap = source->queue.items;
    size_t count = --source->queue.count, at = 0;
    struct queued_parcel first = heap[0], last = heap[count];
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && is_before(&heap[child + 1], &heap[child]);
        if (!is_before(&heap[child], &last))
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return first;
}

static void let_go(struct streamline *source, struct annotation_sender *sender)
{
    if (--sender->users)
        return;
    translator_end_thread(&source->translator, &sender->thread);
    server_free_peer(sender->peer);
    free(sender);
}

static uint64_t offset_of(struct clock_anchor anchor)
{
    return anchor.ns - anchor.ticks;
}

/* The narrowest of a few readings, since an interrupt may fall within any one. */
static void compare_clocks(struct streamline *source)
{
    struct clock_anchor best = {0};
    uint64_t least = UINT64_MAX;
    for (int i = 0; i < 4; i++) {
        uint64_t before = clock_now(), raw = clock_read(CLOCK_MONOTONIC_RAW);
        uint64_t took = clock_now() - before;
        if (took < least)
            best = (struct clock_anchor){raw, before + took / 2};
        least = MIN(least, took);
    }
    struct clock_anchor last = source->anchors[(source->anchor_count - 1) % ANCHORS_MAX];
    if (!source->anchor_count ||
        (uint64_t)llabs((int64_t)(offset_of(best) - offset_of(last))) > DRIFT_MAX + least)
        source->anchors[source->anchor_count++ % ANCHORS_MAX] = best;
}

/* By the comparison before it, so that the result does not depend on when a message came. */
static uint64_t convert_time(struct streamline *source, const struct annotation_sender *sender,
                             uint64_t raw)
{
    raw += (uint64_t)source->clock_offset - (uint64_t)sender->clock_offset;
    uint64_t index = source->anchor_count - 1;
    uint64_t oldest = source->anchor_count - MIN(source->anchor_count, (uint64_t)ANCHORS_MAX);
    while (index > oldest && source->anchors[index % ANCHORS_MAX].ticks > raw)
        index--;
    int64_t time = (int64_t)(raw + offset_of(source->anchors[index % ANCHORS_MAX]));
    return (uint64_t)MAX(time, INT64_C(0));
}

static void meet(struct streamline *source, struct annotation_peer *peer, uint64_t now)
{
    struct annotation_sender *sender = peer->owner = calloc(1, sizeof(*sender));
    if (!sender)
        return session_fail(source->session, error_no_memory());
    *sender = (struct annotation_sender){
        peer,          STANDING_TRACED,        1, source->clock_offset, now,
        .met_at = now, .thread.pid = peer->pid};
    struct proc_stat stat;
    if (peer->pid <= 0)
        sender->standing = STANDING_STRANGER;
    else if (!process_is_traced(source->session, peer->pid, source->started_at_boot_tick))
        sender->standing = proc_read_stat(peer->pid, peer->pid, &stat) && !stat.is_exiting
                               ? STANDING_STRANGER
                               : STANDING_GONE;
    if (sender->standing != STANDING_GONE)
        server_judge(peer, sender->standing == STANDING_TRACED);
    if (sender->standing != STANDING_TRACED)
        return;
    sender->is_client = true;
    source->clients++;
    AUTO_BUFFER struct buffer text = {0};
    if (read_file(&text, "/proc/%d/timens_offsets", peer->pid) == 0)
        sender->clock_offset = time_namespace_parse_offset(buffer_text(&text));
}

/* The recorder learns of a process in time order, so this is sure only from `met_at` on. */
static bool is_ours(struct streamline *source, struct annotation_sender *sender)
{
    if (sender->standing != STANDING_GONE)
        return sender->standing == STANDING_TRACED;
    uint64_t until = (uintptr_t)map_get(&source->traced_until, (uint32_t)sender->peer->pid);
    if (sender->peer->pid == session_command_pid(source->session) ||
        (until && until >= sender->met_at - MIN(sender->met_at, PID_MEMORY)))
        sender->standing = STANDING_TRACED;
    return sender->standing == STANDING_TRACED;
}

static const struct task *task_of(struct streamline *source, struct annotation_sender *sender)
{
    const struct annotation_peer *peer = sender->peer;
    if (!sender->has_task)
        sender->task = thread_ids_resolve(&source->threads, peer->pid,
                                          &(struct app_hello){.pid = peer->own_pid},
                                          &(struct app_thread){peer->own_tid});
    sender->has_task = true;
    /* The last name is kept, since a message may come after its thread has been forgotten. */
    sender->task = *thread_ids_current(&source->threads, &sender->task);
    return &sender->task;
}

static void report_loss(struct streamline *source, struct annotation_sender *sender, uint64_t ts,
                        uint64_t count, const char *reason)
{
    sender->thread.last_loss = ts;
    session_emit_lost(source->session, ts, CPU_UNKNOWN, task_of(source, sender),
                      LOSS_OF_APPLICATION, count, reason);
}

static bool parse(const struct parcel *parcel, struct annotation_message *message)
{
    return message_parse(parcel->peer->version, parcel->message_kind, parcel->body, parcel->size,
                         message);
}

/* Returns whether the parcel is queued again. */
static bool handle_message(struct streamline *source, struct annotation_sender *sender,
                           struct queued_parcel entry, uint64_t ts)
{
    struct annotation_message message;
    if (!parse(entry.parcel, &message)) {
        report_loss(source, sender, ts, 1, "malformed Streamline message");
        return false;
    }
    if (entry.is_end)
        message.kind = MESSAGE_JOB_STOP;
    source->has_heard = true;
    source->misplaced += message.has_time && entry.time != ts;
    struct annotation_moment moment = {task_of(source, sender), entry.time, ts};
    if (message.has_time ? !translator_emit(&source->translator, &sender->thread, &message, moment)
                         : !translator_define(&source->translator, sender->thread.pid, &message)) {
        report_loss(source, sender, ts, 1, "too many Streamline names or open spans");
        return false;
    }
    uint64_t end = entry.time + MIN((uint64_t)message.value, TIME_NEVER - entry.time);
    return message.kind == MESSAGE_JOB && enqueue(source, entry.parcel, end, true);
}

static void handle(struct streamline *source, struct queued_parcel entry, uint64_t ts)
{
    struct parcel *parcel = entry.parcel;
    struct annotation_sender *sender = parcel->peer->owner;
    bool is_queued = false;
    bool is_known = is_ours(source, sender);
    if (!is_known && entry.due < sender->met_at)
        is_queued =
            push(source, (struct queued_parcel){sender->met_at, entry.time, entry.serial, parcel});
    else if (!is_known)
        source->unknown += !session_follows_processes(source->session);
    else if (parcel->kind == PARCEL_MESSAGE)
        is_queued = handle_message(source, sender, entry, ts);
    else if (parcel->kind == PARCEL_LOSS)
        report_loss(source, sender, ts, parcel->count,
                    "no room for Streamline messages, or cut short");
    else
        session_emit_uncounted(source->session, ts, task_of(source, sender), LOSS_OF_APPLICATION,
                               parcel->kind == PARCEL_FOREIGN
                                   ? "unknown version of Streamline's protocol"
                                   : "a Streamline client may not have sent its last messages");
    if (parcel->kind == PARCEL_FOREIGN && sender->standing == STANDING_TRACED &&
        !source->told_of_version) {
        source->told_of_version = true;
        session_warn(source->session,
                     "--streamline: process %d speaks no protocol that Weft knows\n"
                     "the known handshakes are ANNOTATE 3, 4 and 5",
                     parcel->peer->pid);
    }
    if (!is_queued)
        server_release(source->server, parcel);
    let_go(source, sender);
}

/*
 * Returns whether the parcel is queued. A definition has no time, and one thread's serves the
 * others, so it takes effect at once.
 */
static bool sort_message(struct streamline *source, struct annotation_sender *sender,
                         struct parcel *parcel)
{
    struct annotation_message message;
    if (!parse(parcel, &message))
        return enqueue(source, parcel, sender->latest, false);
    if (!message.has_time)
        return !translator_define(&source->translator, sender->thread.pid, &message) &&
               enqueue(source, parcel, sender->latest, false);
    /* A new comparison of the clocks must not change the order of two readings. */
    uint64_t time = convert_time(source, sender, message.time);
    if (message.time >= sender->latest_raw && time < sender->latest && sender->latest_raw)
        time = sender->latest;
    if (time <= source->now) {
        sender->latest = time;
        sender->latest_raw = message.time;
    }
    return enqueue(source, parcel, time, false);
}

static void receive(struct streamline *source, struct parcel *parcel)
{
    if (parcel->kind == PARCEL_OPENED)
        meet(source, parcel->peer, source->now);
    struct annotation_sender *sender = parcel->peer->owner;
    bool is_wanted = sender && sender->standing != STANDING_STRANGER && parcel->peer->is_stream;
    bool is_queued = false;
    if (is_wanted && parcel->kind == PARCEL_MESSAGE)
        is_queued = sort_message(source, sender, parcel);
    else if (is_wanted && (parcel->kind == PARCEL_FOREIGN || parcel->count))
        is_queued = enqueue(source, parcel, sender->latest, false);
    if (sender && parcel->kind == PARCEL_CLOSED) {
        source->clients -= sender->is_client;
        let_go(source, sender);
    }
    if (!is_queued)
        server_release(source->server, parcel);
}

static void poll_server(void *state, uint64_t now)
{
    (void)now;
    struct streamline *source = state;
    uint64_t turned_away;
    struct parcel *parcel = server_take(source->server, &turned_away);
    source->turned_away += turned_away;
    source->now = clock_now();
    compare_clocks(source);
    for (struct parcel *next; parcel; parcel = next) {
        next = parcel->next;
        receive(source, parcel);
    }
    session_stay_behind(source->session, source->clients ? LAG_WITH_CLIENTS : LAG_WITHOUT_CLIENTS);
}

static uint64_t next_time(const struct streamline *source)
{
    return source->queue.count ? source->queue.items[0].due : TIME_NEVER;
}

static uint64_t refresh(struct stream *stream, unsigned *pressure)
{
    struct streamline *source = CONTAINER_OF(stream, struct streamline, stream);
    *pressure = MAX(*pressure, server_fullness(source->server));
    return next_time(source);
}

static uint64_t deliver(struct stream *stream, uint64_t until)
{
    struct streamline *source = CONTAINER_OF(stream, struct streamline, stream);
    while (source->queue.count && next_time(source) <= until) {
        struct queued_parcel entry = dequeue(source);
        handle(source, entry, MAX(entry.due, session_latest(source->session)));
    }
    return next_time(source);
}

static void process_changed(void *state, const struct process_change *change)
{
    struct streamline *source = state;
    thread_ids_follow(&source->threads, change);
    int32_t pid = change->task->pid;
    uint64_t until = change->kind == PROCESS_EXITED ? change->ts : TIME_NEVER;
    if (change->kind != THREAD_CREATED && change->kind != THREAD_EXITED &&
        !map_put(&source->traced_until, (uint32_t)pid, (void *)(uintptr_t)until))
        session_fail(source->session, error_no_memory());
    if (change->kind == PROCESS_FORKED && change->parent)
        translator_note_fork(&source->translator, change->parent->pid, pid);
    if (change->kind != PROCESS_ATTACHED || source->told_of_namespace ||
        session_settings(source->session)->target != TARGET_PIDS)
        return;
    struct vantage own = vantage_of_self();
    source->told_of_namespace = vantage_of(pid, own).network != own.network;
    if (source->told_of_namespace)
        session_warn(
            source->session,
            "--streamline: process %d is in another network namespace, and cannot connect\n"
            "run weft there, under: nsenter --net --target %d",
            pid, pid);
}

static void stop(void *state)
{
    struct streamline *source = state;
    server_stop(source->server);
}

static void finish(void *state, uint64_t end)
{
    struct streamline *source = state;
    struct session *session = source->session;
    while (source->queue.count)
        handle(source, dequeue(source), end);
    if (source->turned_away || source->unknown)
        session_emit_uncounted(session, end, NULL, LOSS_OF_APPLICATION,
                               source->turned_away
                                   ? "too many Streamline connections"
                                   : "a Streamline client ended before it was identified");
    if (source->misplaced)
        session_warn(
            session,
            "--streamline: %" PRIu64 " annotations could not be put at their own time\n"
            "add an event's time_offset to its time to get the program's; durations are right",
            source->misplaced);
    if (!source->has_heard && !source->told_of_version)
        session_warn(session, "--streamline: no traced process sent an annotation\n"
                              "it must call ANNOTATE_SETUP, and be in the same network namespace");
}

static void destroy(void *state)
{
    struct streamline *source = state;
    if (source->server) {
        server_stop(source->server);
        poll_server(source, 0);
        for (size_t i = 0; i < source->queue.count; i++) {
            struct annotation_sender *sender = source->queue.items[i].parcel->peer->owner;
            server_release(source->server, source->queue.items[i].parcel);
            let_go(source, sender);
        }
        server_destroy(source->server);
    }
    if (source->has_stream)
        session_remove_stream(source->session, &source->stream);
    free(source->queue.items);
    map_deinit(&source->traced_until);
    translator_deinit(&source->translator);
    thread_ids_deinit(&source->threads);
    free(source);
}
DEFINE_CLEANUP(struct streamline, destroy)

static void emit(void *session, const struct event *event)
{
    session_emit(session, event);
}

static struct error *create(struct session *session, void **state)
{
    CLEANUP(destroy_scoped) struct streamline *source = calloc(1, sizeof(*source));
    if (!source)
        return error_no_memory();
    source->stream = (struct stream){refresh, deliver};
    source->session = session;
    source->translator = (struct annotation_translator){emit, session};
    source->clock_offset = time_namespace_offset();
    thread_ids_init(&source->threads, session);
    compare_clocks(source);
    TRY(session_add_stream(session, &source->stream));
    source->has_stream = true;
    session_stay_behind(session, LAG_WITHOUT_CLIENTS);
    TRY(server_create(&source->server));
    *state = TAKE(source);
    return NULL;
}

static struct error *start(void *state)
{
    struct streamline *source = state;
    source->started_at_boot_tick = boot_tick_now();
    return NULL;
}

static bool is_asked_for(const struct settings *settings)
{
    return settings->streamline;
}

const struct source_class streamline_source = {
    .name = "streamline",
    .is_asked_for = is_asked_for,
    .create = create,
    .start = start,
    .poll = poll_server,
    .process_changed = process_changed,
    .stop = stop,
    .finish = finish,
    .destroy = destroy,
};
