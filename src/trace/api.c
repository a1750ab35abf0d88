/* The public functions. They are in one file so that a static link takes the constructor too. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>

#include "trace/internal.h"

#define SHORT_TEXT_SIZE 512

/* The registers of the function that called this one, as of the call instruction. */
#define CALLER                                                                                     \
    (&(struct caller){(uintptr_t)__builtin_return_address(0) - 1,                                  \
                      (uintptr_t)__builtin_dwarf_cfa(), *(uintptr_t *)__builtin_frame_address(0)})

/* An event that comes before this starts the library itself, so the order is of no concern. */
#ifndef WEFT_START_AT_FIRST_EVENT
__attribute__((constructor(101))) static void start(void)
{
    weft_app_start();
}
#endif

int weft_trace_enabled(struct weft_trace_site *site)
{
    return site && ticket_recordings(weft_app_ticket(site));
}

static inline bool write_words(struct ring *ring, uint64_t ticket,
                               const struct weft_trace_value *values)
{
    uint8_t count = (uint8_t)ticket;
    uint32_t size = sizeof(struct app_record) + count * sizeof(uint64_t);
    uint64_t head = ring->head;
    if (head + size > ring->limit)
        return false;
    uint32_t control = __atomic_load_n(&ring->region->control, __ATOMIC_RELAXED);
    if (control & APP_CLOSED)
        return false;
    uint64_t *out = (uint64_t *)(ring->origin + head);
    __builtin_prefetch(out + 64, 1);
    out[0] = size | (uint64_t)ticket_type(ticket) << 32 | (uint64_t)current_cpu() << 48;
    for (size_t i = 0; i < count; i++)
        out[2 + i] = values[i].bits;
    out[1] = LIKELY(control & APP_USE_COUNTER) ? app_counter() : weft_app_now() | APP_TIME_IS_CLOCK;
    SIGNAL_FENCE();
    ring->head = head + size;
    STORE(ring->shared->head, head + size);
    return true;
}

/* For an event of plain words, one recording, and room in the current block. */
static inline bool emit_quickly(const struct weft_trace_site *site,
                                const struct weft_trace_value *values, uintptr_t frame)
{
    struct thread_cache *self = &weft_app_self;
    uint64_t ticket = LOAD(site->state[0]);
    if ((ticket & TICKET_ROUTE) != self->ticket || !self->ticket ||
        (uint8_t)ticket == SHAPE_GENERAL)
        return false;
    struct thread *thread = self->thread;
    const uint32_t *gate = &weft_app_process.incarnation->gate;
    if (LOAD(*gate) != ticket_gate(ticket) || thread->busy[0])
        return false;
    __atomic_store_n(&thread->busy[0], frame, __ATOMIC_RELAXED);
    SIGNAL_FENCE();
    /* Until the lane was taken, a signal handler or another thread could change either. */
    bool written = (ticket & TICKET_ROUTE) == self->ticket && LOAD(*gate) == ticket_gate(ticket) &&
                   write_words(self->ring, ticket, values);
    SIGNAL_FENCE();
    STORE(thread->busy[0], 0);
    return written;
}

/* Callers without the header's test have not looked at the door, so this does. */
static inline bool is_current(const struct weft_trace_site *site)
{
    return LOAD(*LOAD(site->gate)) == LOAD(site->on_at);
}

void weft_trace_emit(struct weft_trace_site *site, const struct weft_trace_value *values)
{
    if (site &&
        !LIKELY(is_current(site) && emit_quickly(site, values, (uintptr_t)__builtin_dwarf_cfa())))
        weft_app_emit(site, values, CALLER);
}

void weft_trace_print_(struct weft_trace_site *site, const struct weft_trace_value *values,
                       const char *format, ...)
{
    int saved_errno = errno;
    char short_text[SHORT_TEXT_SIZE];
    char *text = short_text;
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(text, sizeof(short_text), format, arguments);
    va_end(arguments);
    bool is_long = length >= SHORT_TEXT_SIZE;
    size_t size = (size_t)length + 1;
    if (is_long && (text = weft_app_map(size, -1))) {
        errno = saved_errno;
        va_start(arguments, format);
        int again = vsnprintf(text, size, format, arguments);
        va_end(arguments);
        length = again < length ? again : length;
    }

    struct weft_trace_value all[APP_FIELDS_MAX];
    size_t last = strlen((const char *)definition_types(site->definition)) - 1;
    memcpy(all, values, last * sizeof(*all));
    all[last] = weft_trace_sized_(length < 0 ? NULL : text, (uint64_t)length);
    weft_app_emit(site, all, CALLER);
    if (is_long && text)
        munmap(text, size);
    errno = saved_errno;
}

struct weft_trace_site *weft_trace_define(int kind, int level, const char *name, const char *fields,
                                          const char *file, int line)
{
    return weft_app_define(kind, level, name, fields, file, line);
}

static void emit_named(int kind, const char *name, const char *field, struct weft_trace_value value,
                       const struct caller *caller)
{
    struct weft_trace_site *site = weft_app_define(kind, WEFT_LEVEL_INFO, name, field, NULL, 0);
    if (site)
        weft_app_emit(site, &value, caller);
}

void weft_trace_mark(const char *text)
{
    emit_named(WEFT_TRACE_MARK, "mark", "text:string", weft_trace_string_(text), CALLER);
}

void weft_trace_begin(const char *name)
{
    emit_named(WEFT_TRACE_BEGIN, name, NULL, weft_trace_unsigned_(0), CALLER);
}

void weft_trace_end(const char *name)
{
    emit_named(WEFT_TRACE_END, name, NULL, weft_trace_unsigned_(0), CALLER);
}

void weft_trace_counter(const char *name, double value)
{
    emit_named(WEFT_TRACE_COUNTER, name, "value:f64", weft_trace_double_(value), CALLER);
}
