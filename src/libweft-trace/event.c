/* The general way of an event: any fields, any number of recordings, inside any other event. */
#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "libweft-trace/internal.h"

#define STACK_COPY_SIZE (128U << 10)

/* Larger than any ring, and small enough that a sum of them cannot overflow. */
#define COUNT_MAX (UINT64_C(1) << 40)

static struct traced_process *const process = &weft_app_process;

struct payload {
    uint64_t words[APP_FIELDS_MAX];
    struct record_piece pieces[2 * APP_FIELDS_MAX + 2];
    size_t count;
    struct app_stack stack;
};

static void gather(struct payload *payload, const uint8_t *types,
                   const struct weft_trace_value *values)
{
    struct record_piece *piece = payload->pieces;
    *piece = (struct record_piece){payload->words, 0};
    for (size_t i = 0; types[i]; i++) {
        const char *data = (const char *)values[i].bits;
        uint64_t count = values[i].count;
        piece->size += sizeof(uint64_t);
        if (!app_type_has_data(types[i])) {
            payload->words[i] = values[i].bits;
        } else if (!data) {
            payload->words[i] = APP_NULL;
        } else {
            if (types[i] == WEFT_TRACE_STRING && count == WEFT_TRACE_TERMINATED)
                count = strlen(data);
            payload->words[i] =
                (count < COUNT_MAX ? count : COUNT_MAX) * app_element_size(types[i]);
            *++piece = (struct record_piece){data, payload->words[i]};
            *++piece = (struct record_piece){&payload->words[i + 1], 0};
        }
    }
    payload->count = (size_t)(piece + 1 - payload->pieces);
    payload->stack.ip = 0;
}

/* The kernel does the copying, since only it knows where a stack ends. */
static void copy_stack(struct payload *payload, uint8_t **copy, const struct firing_caller *caller,
                       uint64_t ring_size)
{
    uint64_t size = ring_size / 4 < STACK_COPY_SIZE ? ring_size / 4 : STACK_COPY_SIZE;
    /* The C library puts a thread's own data just above its stack. */
    uintptr_t top = (uintptr_t)&weft_app_self;
    if (top > caller->sp && top - caller->sp < size)
        size = top - caller->sp;
    if (!*copy)
        *copy = weft_app_map(STACK_COPY_SIZE, -1);
    struct iovec to = {*copy, size}, from = {(void *)caller->sp, size};
    long copied = *copy ? syscall(SYS_process_vm_readv, gettid(), &to, 1, &from, 1, 0) : 0;
    payload->stack =
        (struct app_stack){caller->ip, caller->sp, caller->fp, copied < 0 ? 0 : copied};
    payload->pieces[payload->count] =
        (struct record_piece){&payload->stack, sizeof(payload->stack)};
    payload->pieces[payload->count + 1] = (struct record_piece){*copy, payload->stack.size};
}

/* No two live events have the same frame, so one with this frame was left by a long jump. */
static size_t enter_lane(struct firing_thread *thread, uintptr_t frame)
{
    for (size_t lane = 0; lane < LANES; lane++) {
        uintptr_t occupant = LOAD_OWN(thread->busy[lane]);
        if (occupant && occupant != frame)
            continue;
        STORE(thread->busy[lane], frame);
        SIGNAL_FENCE();
        if (!thread->rings[lane])
            thread->rings[lane] = weft_app_map(sizeof(thread->first_lane), -1);
        if (thread->rings[lane])
            return lane;
        STORE(thread->busy[lane], 0);
    }
    return LANES;
}

/* What an event is written with. */
struct lane_gear {
    struct ring_tenant tenant;
    struct ring_writer *rings; /* one for each recording, or NULL */
    uint8_t **stack_copy;
    bool is_first; /* the lane of the quick way */
};

static void write_to_recordings(struct lane_gear gear, uint64_t ticket, struct payload *payload,
                                const struct firing_caller *caller)
{
    for (unsigned rest = ticket_recordings(ticket); rest; rest &= rest - 1) {
        unsigned index = (unsigned)__builtin_ctz(rest);
        struct recorder_link *link = LOAD(process->recordings[index].link);
        unsigned flags = link ? LOAD(link->types[ticket_type(ticket)]) : 0;
        if (!(flags & TYPE_ANNOUNCED)) {
            weft_app_count_missed(&process->recordings[index]);
            continue;
        }
        if (LOAD(link->region->control) & APP_CLOSED) {
            weft_app_end_link(link);
            continue;
        }
        bool stack = flags & TYPE_STACK;
        if (stack && !payload->stack.ip)
            copy_stack(payload, gear.stack_copy, caller, link->geometry.ring_size);
        struct app_record record = {stack ? APP_HAS_STACK : 0, ticket_type(ticket), current_cpu()};
        struct ring_writer *ring = gear.rings ? &gear.rings[index] : NULL;
        weft_app_ring_write(ring, link, gear.tenant, record, payload->pieces,
                            payload->count + (stack ? 2 : 0));
        if (gear.is_first && ring && ticket_recordings(ticket) == 1U << index && ring->limit) {
            weft_app_self.route = NO_ROUTE;
            SIGNAL_FENCE();
            weft_app_self.ring = ring;
            SIGNAL_FENCE();
            weft_app_self.route = ticket_route(ticket);
        }
    }
}

/* The count keeps the links mapped, as a lane would. No handler may jump away and leave it raised.
 */
static void write_without_lane(uint64_t ticket, struct payload *payload,
                               const struct firing_caller *caller)
{
    if (LOAD(process->incarnation->pid) != getpid())
        return;
    sigset_t signals;
    weft_app_block_signals(&signals);
    ADD(process->laneless, 1);
    uint8_t *stack_copy = NULL;
    write_to_recordings((struct lane_gear){{gettid()}, .stack_copy = &stack_copy}, ticket, payload,
                        caller);
    ADD(process->laneless, -1U);
    if (stack_copy)
        munmap(stack_copy, STACK_COPY_SIZE);
    pthread_sigmask(SIG_SETMASK, &signals, NULL);
}

void weft_app_emit(struct weft_trace_site *site, const struct weft_trace_value *values,
                   const struct firing_caller *caller)
{
    uint64_t ticket = weft_app_ticket(site);
    if (!ticket_recordings(ticket))
        return;
    int saved_errno = errno;
    struct payload payload;
    gather(&payload, definition_types(site->definition), values);
    struct firing_thread *thread = weft_app_thread();
    size_t lane = thread ? enter_lane(thread, caller->sp) : LANES;
    if (lane < LANES) {
        struct lane_gear gear = {{LOAD_OWN(thread->tid), thread->tenancy},
                                 thread->rings[lane],
                                 &thread->stack_copies[lane],
                                 lane == 0};
        write_to_recordings(gear, ticket, &payload, caller);
        SIGNAL_FENCE();
        STORE(thread->busy[lane], 0);
    } else {
        write_without_lane(ticket, &payload, caller);
    }
    errno = saved_errno;
}
