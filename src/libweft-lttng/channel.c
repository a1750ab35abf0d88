/*
 * The channel that LTTng's probes write to. A probe reserves room, writes its fields one by one and
 * commits. Between those calls it evaluates the program's own expressions, which may fire other
 * events, be interrupted by a handler that does, or throw and never come back. So the fields go to
 * a draft, which belongs to no thread and holds nothing up, and enter the ring whole at the commit.
 */
#include <errno.h>
#include <sys/mman.h>

#include "libweft-lttng/bridge.h"
#include "libweft-trace/internal.h"

#define DRAFTS 512U
#define ROOM_LEAST 16384U
#define ROOM_KEPT (1U << 20)

struct draft {
    uint32_t is_taken;
    bool is_spare; /* mapped for one event, since all the others were taken */
    char *start, *next, *end;
    char *room; /* for what does not fit in `words` */
    size_t room_size;
    uint64_t words[26];
} __attribute__((aligned(64)));

static struct draft drafts[DRAFTS];
static THREAD_LOCAL unsigned usual_draft;

static void *map_quietly(size_t size)
{
    int saved_errno = errno;
    void *memory = weft_app_map(size, -1);
    errno = saved_errno;
    return memory;
}

/* Threads that meet at a draft move apart, and stay apart. */
static struct draft *take_draft(void)
{
    for (unsigned tries = 0, index = usual_draft; tries < DRAFTS; tries++) {
        if (LIKELY(!__atomic_exchange_n(&drafts[index].is_taken, 1, __ATOMIC_ACQUIRE))) {
            usual_draft = index;
            return &drafts[index];
        }
        index = (index + 1) % DRAFTS;
    }
    struct draft *spare = map_quietly(sizeof(*spare));
    if (spare)
        spare->is_spare = true;
    return spare;
}

static void drop_room(struct draft *draft)
{
    if (draft->room)
        munmap(draft->room, draft->room_size);
    draft->room = NULL;
    draft->room_size = 0;
}

static void return_draft(struct draft *draft)
{
    if (UNLIKELY(draft->room_size > ROOM_KEPT || draft->is_spare))
        drop_room(draft);
    if (UNLIKELY(draft->is_spare))
        munmap(draft, sizeof(*draft));
    else
        STORE(draft->is_taken, 0);
}

static char *find_room(struct draft *draft, size_t size)
{
    if (LIKELY(size <= sizeof(draft->words)))
        return (char *)draft->words;
    if (size > draft->room_size) {
        drop_room(draft);
        size_t larger = size < ROOM_LEAST ? ROOM_LEAST : size + size / 2;
        draft->room = map_quietly(larger);
        draft->room_size = draft->room ? larger : 0;
    }
    return draft->room;
}

/* `laneless` keeps the links mapped meanwhile. */
static int count_as_lost(struct bridged_event *event)
{
    int saved_errno = errno;
    unsigned recordings = ticket_recordings(weft_app_ticket(&event->site));
    ADD(weft_app_process.laneless, 1);
    for (; recordings; recordings &= recordings - 1)
        weft_app_count_missed(&weft_app_process.recordings[__builtin_ctz(recordings)]);
    ADD(weft_app_process.laneless, -1U);
    errno = saved_errno;
    return -1;
}

static int reserve(struct ust_writing *writing)
{
    struct bridged_event *event = (struct bridged_event *)writing->recorder;
    size_t size = writing->payload_size;
    if (!weft_trace_is_on_(&event->site))
        return -1;
    if (UNLIKELY(size > APP_RECORD_SIZE_MAX) && !event->word_count) {
        /* No ring takes it, so only its size is looked at. */
        weft_trace_emit(&event->site, &(struct weft_trace_value){(uintptr_t) "", size});
        return -1;
    }
    struct draft *draft = take_draft();
    char *room = draft ? find_room(draft, size) : NULL;
    if (UNLIKELY(!room)) {
        if (draft)
            return_draft(draft);
        return count_as_lost(event);
    }
    draft->start = draft->next = room;
    draft->end = room + size;
    writing->draft = draft;
    return 0;
}

static size_t fitting(const struct draft *draft, size_t size)
{
    size_t left = (size_t)(draft->end - draft->next);
    return size < left ? size : left;
}

static void write_bytes(struct ust_writing *writing, const void *data, size_t size,
                        size_t alignment)
{
    (void)alignment;
    struct draft *draft = writing->draft;
    char *out = draft->next;
    size = fitting(draft, size);
    draft->next += size;
    if (size == sizeof(uint64_t))
        memcpy(out, data, sizeof(uint64_t));
    else if (size == sizeof(uint32_t))
        memcpy(out, data, sizeof(uint32_t));
    else if (size == sizeof(uint16_t))
        memcpy(out, data, sizeof(uint16_t));
    else if (size == sizeof(uint8_t))
        memcpy(out, data, sizeof(uint8_t));
    else if (size)
        memcpy(out, data, size);
}

/* `size` counts the terminator. The text may have changed since the probe measured it. */
static void write_string(struct ust_writing *writing, const char *text, size_t size)
{
    struct draft *draft = writing->draft;
    if (!(size = fitting(draft, size)))
        return;
    size_t length = strnlen(text, size - 1);
    memcpy(draft->next, text, length);
    draft->next += strnlen(draft->next, length);
    *draft->next++ = '\0';
}

static void write_padded(struct ust_writing *writing, const char *text, size_t size)
{
    struct draft *draft = writing->draft;
    if ((size = fitting(draft, size)))
        strncpy(draft->next, text, size);
    draft->next += size;
}

static void commit(struct ust_writing *writing)
{
    struct bridged_event *event = (struct bridged_event *)writing->recorder;
    struct draft *draft = writing->draft;
    struct weft_trace_value values[APP_FIELDS_MAX];
    for (size_t i = 0; i < event->word_count; i++)
        memcpy(&values[i].bits, draft->start + i * sizeof(uint64_t), sizeof(uint64_t));
    if (event->word_count)
        weft_trace_emit(&event->site, values);
    else
        weft_app_emit_bytes(&event->site, draft->start, (uint64_t)(draft->next - draft->start));
    return_draft(draft);
}

static const struct ust_operations operations = {
    sizeof(operations), NULL, reserve, commit, write_bytes, write_string, write_padded,
};
static const struct ust_session session = {sizeof(session), .is_active = 1};
static const struct ust_channel_state state = {sizeof(state), .channel = &bridge_channel,
                                               .is_enabled = 1, .session = &session};
const struct ust_channel bridge_channel = {sizeof(bridge_channel), &state,
                                           .operations = &operations};
