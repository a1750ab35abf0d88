/*
 * `weft why` explains a request by what threads did during it, but a request proves to be slow only
 * at its end. So the latest stints and quick requests wait in two rings in memory, and are mostly
 * overwritten unread. After a slow request, this goes back through them and writes:
 *
 * - The quick requests of its process. They show what it waited for downstream, and that its thread
 *   served others meanwhile. Of very many, an even few are enough to show that.
 * - The other ends of the requests that were made.
 * - The stints of those processes, of the processes that woke them, and so on.
 *
 * What has left the rings is missing, and `why` calls that time unknown.
 */
#include "record/sources/light/detail.h"

#include <stdio.h>

#include "record/sources/common/tasks.h"

enum {
    FEW_REQUESTS = 128,
    MADE_MOST = 1024,
    SPACED_REQUESTS = 32,
    LARGE_IS_ONE_IN = 8,
    PROCESSES_MOST = 64,
    CONNECTIONS_MOST = 16,
    /* Looking at so many entries costs about as much as writing one. */
    LOOKS_PER_EVENT = 128,
};

struct search {
    struct detail *detail;
    const struct slow_request *slow;
    uint64_t from, to, now;
    uint64_t looks, events;
    int32_t processes[PROCESSES_MOST];
    const struct descriptor *connections[CONNECTIONS_MOST];
    size_t process_count, connection_count;
};

struct light_process *detail_process(struct detail *detail, int32_t pid)
{
    if (!map_get(&session_tasks(detail->summaries->session)->processes, (uint64_t)pid))
        return NULL;
    return map_get_or_allocate(&detail->processes, (uint64_t)pid, sizeof(struct light_process));
}

static struct value value_if(bool is_present, struct value value)
{
    return is_present ? value : value_missing(VALUE_ABSENT);
}

static struct value value_comm(const char *comm)
{
    return value_bytes(comm, strnlen(comm, COMM_SIZE - 1));
}

static void emit_stint(struct session *session, const struct stint *stint, uint64_t now)
{
    bool has_blocked = stint->woken > stint->left;
    struct value values[STINT_FIELD_COUNT] = {
        [STINT_RAN] = value_unsigned(stint->left - stint->start),
        [STINT_PREEMPTED] = value_if(stint->preempted, value_unsigned(stint->preempted)),
        [STINT_BLOCKED] = value_unsigned(stint->woken - stint->left),
        [STINT_RUNNABLE] = value_unsigned(stint->end - stint->woken),
        [STINT_LATE] = value_unsigned(now - stint->end),
        [STINT_STATE] = value_signed(stint->state),
        [STINT_IS_OPEN] = value_if(stint->is_open, value_unsigned(true)),
        [STINT_WAKING] = value_if(has_blocked && (!stint->is_open || stint->woken < stint->end),
                                  value_signed(stint->waking)),
        [STINT_WAKER_TID] = value_if(stint->waker_tid, value_signed(stint->waker_tid)),
        [STINT_WAKER_COMM] = value_if(stint->waker_tid, value_comm(stint->waker_comm)),
        [STINT_IS_SIGNALLED] = value_if(stint->is_signalled, value_unsigned(true)),
        [STINT_IS_FOR_IO] = value_if(stint->is_for_io, value_unsigned(true)),
        [STINT_CALL] = value_if(stint->call, value_text(stint->call ?: "")),
        [STINT_TIMEOUT] = value_if(stint->timeout, value_signed(stint->timeout)),
        [STINT_FUTEX_ADDRESS] = value_if(stint->futex, value_unsigned(stint->futex)),
        [STINT_FUTEX_OPERATION] = value_if(stint->futex, value_unsigned(stint->futex_operation)),
        [STINT_FUTEX_VALUE] = value_if(stint->futex, value_unsigned(stint->futex_value)),
        [STINT_HOLDER_TID] = value_if(stint->held, value_signed(stint->holder_tid)),
        [STINT_HOLDER_COMM] = value_if(stint->held, value_comm(stint->holder_comm)),
        [STINT_HELD] = value_if(stint->held, value_unsigned(stint->held)),
    };
    struct task task = {stint->pid, stint->tid};
    memcpy(task.comm, stint->comm, strnlen(stint->comm, COMM_SIZE - 1));
    session_emit(session, &(struct event){now, &stint_type, values, &task, .cpu = stint->cpu});
}

/* A server's idle waits have their `wait` events, and mostly nothing more is asked of them. */
void detail_add_stint(struct detail *detail, const struct stint *stint)
{
    struct session *session = detail->summaries->session;
    const struct light_process *process = map_get(&detail->processes, (uint64_t)stint->pid);
    bool is_kept = stint->is_long && (!process || !process->serves ||
                                      stint->left - stint->start > LIGHT_WAIT_THRESHOLD_DEFAULT);
    is_kept |= stint->is_open || (process && stint->start < process->wanted_until);
    if (is_kept)
        emit_stint(session, stint, MAX(stint->end, session_latest(session)));
    if (stint->is_open)
        return;
    struct stint *recent = &detail->stints[detail->stint_count++ % RECENT_STINTS];
    *recent = *stint;
    recent->is_kept = is_kept;
}

static bool has_process(const struct search *search, int32_t pid)
{
    for (size_t i = 0; i < search->process_count; i++)
        if (search->processes[i] == pid)
            return true;
    return false;
}

static void add_process(struct search *search, int32_t pid)
{
    struct detail *detail = search->detail;
    if (search->process_count == PROCESSES_MOST || has_process(search, pid))
        return;
    search->processes[search->process_count++] = pid;
    struct light_process *process = detail_process(detail, pid);
    if (process)
        process->wanted_until = MAX(process->wanted_until, search->to);
}

static void write_stints(struct search *search)
{
    struct detail *detail = search->detail;
    uint64_t oldest = detail->stint_count - MIN(detail->stint_count, (uint64_t)RECENT_STINTS);
    for (uint64_t i = detail->stint_count; i-- > oldest; search->looks++) {
        struct stint *stint = &detail->stints[i % RECENT_STINTS];
        if (stint->end < search->from)
            break;
        if (stint->start > search->to || !has_process(search, stint->pid))
            continue;
        if (stint->waker_pid && stint->left < search->to)
            add_process(search, stint->waker_pid);
        if (stint->is_kept)
            continue;
        emit_stint(detail->summaries->session, stint, search->now);
        stint->is_kept = !detail->is_for_snapshot;
        search->events++;
    }
}

static void add_connection(struct search *search, const struct descriptor *connection)
{
    for (size_t i = 0; i < search->connection_count; i++)
        if (!memcmp(search->connections[i], connection, sizeof *connection))
            return;
    if (search->connection_count < CONNECTIONS_MOST)
        search->connections[search->connection_count++] = connection;
}

static bool is_other_end(const struct search *search, const struct recent_request *request)
{
    for (size_t i = 0; i < search->connection_count && !request->is_made; i++)
        if (descriptors_are_joined(search->connections[i], &request->connection))
            return true;
    return false;
}

static void write_request(struct search *search, struct recent_request *request)
{
    const struct summary_table *summaries = search->detail->summaries;
    const struct summary_row *row = map_get(&summaries->rows, request->row);
    const struct descriptor *connection = &request->connection;
    add_process(search, request->pid);
    if (request->is_made)
        add_connection(search, connection);
    if (request->is_kept || !row)
        return;
    struct value values[COUNTED_FIELD_COUNT] = {
        [COUNTED_PROTOCOL] = value_signed(row->protocol),
        [COUNTED_ROLE] = value_signed(row->role),
        [COUNTED_NAME] = value_if(row->name_length, value_text(row->name)),
        [COUNTED_DURATION] = value_unsigned(request->end - request->start),
        [COUNTED_QUEUED] = request->queued == TIME_NEVER ? value_missing(VALUE_UNKNOWN)
                                                         : value_unsigned(request->queued),
        [COUNTED_FIRST_TID] = value_if(request->first_tid, value_signed(request->first_tid)),
        [COUNTED_LATE] = value_unsigned(search->now - MIN(search->now, request->end)),
    };
    char name[2 * sizeof(struct socket_end_text) + 16] = "UNIX";
    if (connection->kind == DESCRIPTOR_TCP)
        snprintf(name, sizeof name, "TCP:%s->%s", format_socket_end(&connection->local).text,
                 format_socket_end(&connection->remote).text);
    /* Its thread may be gone, and its name with it. */
    struct task task = *session_task(summaries->session, request->pid, request->pid);
    task.tid = request->tid;
    session_emit(
        summaries->session,
        &(struct event){search->now, &counted_request_type, values, &task,
                        .files = &(struct event_file){-1, (uint32_t)strlen(name), name, connection},
                        1, CPU_UNKNOWN});
    request->is_kept = !search->detail->is_for_snapshot;
    search->events++;
}

/* The request before the one at `*place` that overlaps the time, or NULL. */
static struct recent_request *earlier_request(struct search *search, uint64_t *place)
{
    struct detail *detail = search->detail;
    while (*place && detail->request_count - *place < RECENT_REQUESTS) {
        struct recent_request *request = &detail->requests[--*place % RECENT_REQUESTS];
        search->looks++;
        /* Some come out of order, since the end of a reply may show only later. */
        if (request->end + SECOND < search->from)
            break;
        if (request->end >= search->from && request->start <= search->to)
            return request;
    }
    return NULL;
}

static bool is_by_its_threads(const struct slow_request *slow, const struct recent_request *request)
{
    return (request->tid == slow->task.tid || request->tid == slow->first_tid) &&
           request->end > slow->start && request->end < slow->end;
}

static void write_requests(struct search *search)
{
    const struct slow_request *slow = search->slow;
    uint64_t place = search->detail->request_count, count = 0, made = 0;
    bool is_alone = true;
    for (const struct recent_request *request; (request = earlier_request(search, &place));) {
        count += request->pid == slow->task.pid;
        is_alone &= request->is_made || !is_by_its_threads(slow, request);
    }
    uint64_t length = slow->end - slow->start, next = TIME_NEVER;
    place = search->detail->request_count;
    for (struct recent_request *request; (request = earlier_request(search, &place));) {
        bool is_own = request->pid == slow->task.pid;
        bool is_wanted = is_own && (count <= FEW_REQUESTS ||
                                    request->end - request->start > length / LARGE_IS_ONE_IN);
        if (is_own && !is_wanted && is_by_its_threads(slow, request)) {
            is_wanted = request->is_made ? is_alone && made++ < MADE_MOST : request->end < next;
            next = is_wanted && !request->is_made ? request->end - length / SPACED_REQUESTS : next;
        }
        if (is_wanted)
            write_request(search, request);
    }
    place = search->connection_count ? search->detail->request_count : 0;
    made = 0;
    for (struct recent_request *request; (request = earlier_request(search, &place));)
        if (is_other_end(search, request) && made++ < MADE_MOST)
            write_request(search, request);
}

uint64_t detail_write(struct detail *detail, const struct slow_request *slow, uint64_t now)
{
    /* What a worker does just before and after a request tells whether it worked for it. */
    uint64_t length = slow->end - slow->start, margin = length / 16 + 2 * MILLISECOND;
    struct search search = {detail, slow, slow->start - MIN(slow->start, margin),
                            slow->end + margin, now};
    add_process(&search, slow->task.pid);
    if (slow->is_made)
        add_connection(&search, &slow->connection);
    write_requests(&search);
    write_stints(&search);
    struct value values[] = {value_unsigned(length), value_unsigned(now - MIN(now, slow->end))};
    session_emit(detail->summaries->session,
                 &(struct event){now, &detail_type, values, &slow->task, .cpu = CPU_UNKNOWN});
    return search.events + 1 + search.looks / LOOKS_PER_EVENT;
}
