/* The public functions. They are in one file so that a static link takes the constructor too. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>

#include "libweft-trace/internal.h"

#define SHORT_TEXT_SIZE 512
#define PREFETCH_DISTANCE 1024

/* The registers of the function that called this one, as of the call instruction. */
#define CALLER                                                                                     \
    (&(struct firing_caller){(uintptr_t)__builtin_return_address(0) - 1,                           \
                             (uintptr_t)__builtin_dwarf_cfa(),                                     \
                             *(uintptr_t *)__builtin_frame_address(0)})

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

/* The quick way takes one recording, the CPU's counter, and room in the block. NULL without. */
static inline struct ring_writer *quick_ring(const struct weft_trace_site *site, uint64_t ticket,
                                             uint64_t size)
{
    /* The first test sees a recorder come or go, and the second a fork that ran no handlers. */
    if (UNLIKELY(LOAD(*LOAD(site->gate)) != ticket_gate(ticket)) ||
        UNLIKELY(LOAD(weft_app_process.incarnation->gate) != ticket_gate(ticket)) ||
        UNLIKELY(ticket_route(ticket) != weft_app_self.route))
        return NULL;
    struct ring_writer *ring = weft_app_self.ring;
    if (UNLIKELY(!size) || UNLIKELY(ring->head + size > ring->limit) ||
        UNLIKELY((LOAD(ring->region->control) & (APP_USE_COUNTER | APP_CLOSED)) != APP_USE_COUNTER))
        return NULL;
    return ring;
}

static inline struct app_record *begin_record(const struct ring_writer *ring, uint64_t head,
                                              uint64_t ticket, uint64_t size)
{
    struct app_record *record = (struct app_record *)(ring->origin + head);
    /* The processor does not fetch ahead across the end of a page. */
    __builtin_prefetch((char *)record + PREFETCH_DISTANCE, 1);
    record->size = (uint32_t)size;
    record->type = ticket_type(ticket);
    record->cpu = current_cpu();
    return record;
}

static inline void publish_record(struct ring_writer *ring, struct app_record *record, uint64_t end)
{
    record->time = app_counter();
    SIGNAL_FENCE();
    ring->head = end;
    STORE(ring->shared->head, end);
}

/* For an event of plain words. */
static inline bool write_quickly(const struct weft_trace_site *site,
                                 const struct weft_trace_value *values)
{
    uint64_t ticket = LOAD(site->state[0]), size = ticket_size(ticket);
    struct ring_writer *ring = quick_ring(site, ticket, size);
    if (UNLIKELY(!ring))
        return false;
    uint64_t head = ring->head;
    struct app_record *record = begin_record(ring, head, ticket, size);
    uint64_t *end = (uint64_t *)((char *)record + size);
    for (uint64_t *word = (uint64_t *)(record + 1); word < end; word++)
        *word = values++->bits;
    publish_record(ring, record, head + size);
    return true;
}

/* The ticket of such a site does not say whether it is in the catalog, or wants a stack. */
static inline bool write_bytes_quickly(const struct weft_trace_site *site, const void *data,
                                       uint64_t length)
{
    uint64_t ticket = LOAD(site->state[0]);
    uint64_t size = sizeof(struct app_record) + sizeof(length) + app_padded(length);
    struct ring_writer *ring = quick_ring(site, ticket, size);
    if (UNLIKELY(!ring) || UNLIKELY(!ticket_recordings(ticket)))
        return false;
    const struct recorder_link *link =
        LOAD(weft_app_process.recordings[__builtin_ctz(ticket_recordings(ticket))].link);
    if (UNLIKELY(!link) || UNLIKELY(LOAD(link->types[ticket_type(ticket)]) != TYPE_ANNOUNCED))
        return false;
    uint64_t head = ring->head;
    struct app_record *record = begin_record(ring, head, ticket, size);
    memcpy(mempcpy(record + 1, &length, sizeof(length)), data, length);
    publish_record(ring, record, head + size);
    return true;
}

/* Reached by a jump, so that the quick way needs no frame and this one's caller is the site's. */
__attribute__((noinline)) static void emit_slowly(struct weft_trace_site *site,
                                                  const struct weft_trace_value *values)
{
    if (site)
        weft_app_emit(site, values, CALLER);
}

void weft_trace_emit(struct weft_trace_site *site, const struct weft_trace_value *values)
{
    struct firing_thread *thread = weft_app_self.thread;
    if (LIKELY(site && thread && !LOAD_OWN(thread->busy[0]))) {
        __atomic_store_n(&thread->busy[0], (uintptr_t)__builtin_dwarf_cfa(), __ATOMIC_RELAXED);
        SIGNAL_FENCE();
        bool written = write_quickly(site, values);
        SIGNAL_FENCE();
        STORE(thread->busy[0], 0);
        if (LIKELY(written))
            return;
    }
    emit_slowly(site, values);
}

void weft_app_emit_bytes(struct weft_trace_site *site, const void *data, uint64_t length)
{
    struct firing_thread *thread = weft_app_self.thread;
    if (LIKELY(thread && !LOAD_OWN(thread->busy[0]))) {
        __atomic_store_n(&thread->busy[0], (uintptr_t)__builtin_dwarf_cfa(), __ATOMIC_RELAXED);
        SIGNAL_FENCE();
        bool written = write_bytes_quickly(site, data, length);
        SIGNAL_FENCE();
        STORE(thread->busy[0], 0);
        if (LIKELY(written))
            return;
    }
    weft_app_emit(site, &(struct weft_trace_value){(uintptr_t)data, length}, CALLER);
}

void weft_trace_print_(struct weft_trace_site *site, const struct weft_trace_value *values,
                       const char *format, ...)
{
    int saved_errno = errno;
    char short_text[SHORT_TEXT_SIZE];
    char *text = short_text;
    va_list arguments;
    va_start(arguments, format);
    // NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): it is started on the line above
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
                       const struct firing_caller *caller)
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
