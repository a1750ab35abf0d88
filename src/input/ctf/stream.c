#include "input/ctf/stream.h"

#include <errno.h>
#include <inttypes.h>
#include <xxhash.h>

#include "base/clock.h"

#define PACKET_MAGIC_NUMBER 0xc1fc1fc1
/* Some releases of LTTng end a packet a little before its last event. */
#define LATENESS_MAX (10 * SECOND)

enum {
    WINDOW_SIZE = 32 << 10,
    EVENT_SIZE_MAX = 64 << 20,
    LOSSES_MAX = 4096, /* waiting to be told; further ones are added to the last */
};

static struct error *load_window(struct ctf_stream *stream, uint64_t offset, size_t size)
{
    const struct stream_file *file = stream->file;
    size = MIN(size, file->size - MIN(file->size, offset));
    stream->window.size = 0;
    stream->window_offset = offset;
    uint8_t *room = buffer_room(&stream->window, size + DECODE_PADDING);
    if (!room)
        return error_no_memory();
    ssize_t count = input_folder_read(stream->common->folder, file->member, room, size, offset);
    if (count < 0)
        return error_system(errno, "cannot read %s in %s", file->path, stream->common->name);
    if ((size_t)count < size)
        return error_create(ERROR_DAMAGED, "%s in %s shrank while it was being read", file->path,
                            stream->common->name);
    stream->window.size = size;
    memset(room + size, 0, DECODE_PADDING);
    return NULL;
}

/* Points the decoder at the part of the open packet that is in the window. */
static void aim(struct ctf_stream *stream)
{
    struct ctf_bits *bits = &stream->bits;
    uint64_t first = MAX(stream->window_offset, stream->packet_offset);
    uint64_t last = stream->window_offset + stream->window.size;
    bool is_inside = first <= last && (first - stream->packet_offset) * 8 <= bits->position;
    bits->data =
        is_inside ? stream->window.data + (first - stream->window_offset) : stream->window.data;
    bits->base = is_inside ? (first - stream->packet_offset) * 8 : 0;
    bits->limit = is_inside ? MIN(bits->end, (last - stream->packet_offset) * 8) : 0;
}

typedef bool decode_step(struct ctf_stream *stream, void *context);

/* Tries the step with more and more of the packet in memory. `fault` tells how it ended. */
static inline struct error *attempt(struct ctf_stream *stream, decode_step *step, void *context)
{
    struct ctf_bits *bits = &stream->bits;
    uint64_t position = bits->position, clock = bits->clock;
    for (size_t size = WINDOW_SIZE;; size *= 2) {
        if (bits->arena->used)
            arena_reset(bits->arena);
        bits->values_left = DECODE_VALUES_MAX;
        bits->fault = DECODE_FINE;
        if (LIKELY(step(stream, context)))
            return NULL;
        bits->position = position;
        bits->clock = clock;
        if (bits->fault != DECODE_RAN_OUT || size > EVENT_SIZE_MAX)
            return bits->fault == DECODE_NO_MEMORY ? error_no_memory() : NULL;
        TRY(load_window(stream, stream->packet_offset + position / 8, size));
        aim(stream);
    }
}

static uint64_t part_of(const struct ctf_stream *stream, enum packet_part part, uint64_t otherwise)
{
    const struct ctf_node *node = stream->class->parts[part];
    return node ? stream->bits.slots[node->slot] : otherwise;
}

static bool step_packet_start(struct ctf_stream *stream, void *context)
{
    (void)context;
    struct ctf_bits *bits = &stream->bits;
    const struct ctf_schema *schema = stream->file->schema;
    if (!ctf_decode_header(bits, schema->packet_header))
        return false;
    const struct ctf_node *magic = schema->parts[PACKET_MAGIC],
                          *id = schema->parts[PACKET_STREAM_ID];
    stream->class = id ? map_get(&schema->streams, bits->slots[id->slot])
                       : map_next(&schema->streams, NULL)->value;
    if (!stream->class || (magic && (uint32_t)bits->slots[magic->slot] != PACKET_MAGIC_NUMBER)) {
        bits->fault = DECODE_MALFORMED;
        return false;
    }
    return ctf_decode_header(bits, stream->class->scopes[SCOPE_PACKET_CONTEXT]);
}

/* Reads the packet's header and context. `class` is NULL if there is no packet at that place. */
static struct error *read_packet_start(struct ctf_stream *stream)
{
    const struct stream_file *file = stream->file;
    struct ctf_bits *bits = &stream->bits;
    uint64_t left = (file->size - stream->packet_offset) * 8;
    if (!ARRAY_RESERVE(&stream->slots, file->schema->slot_count + 1))
        return error_no_memory();
    *bits = (struct ctf_bits){.end = left,
                              .slots = stream->slots.items,
                              .clock = bits->clock,
                              .arena = &stream->common->values};
    if (!stream->window.size)
        TRY(load_window(stream, stream->packet_offset, WINDOW_SIZE));
    aim(stream);
    TRY(attempt(stream, step_packet_start, NULL));
    if (bits->fault) {
        stream->class = NULL;
        return NULL;
    }
    uint64_t size = part_of(stream, PACKET_SIZE, part_of(stream, PACKET_CONTENT_SIZE, left));
    uint64_t content = part_of(stream, PACKET_CONTENT_SIZE, size);
    if (content > size || content < bits->position || size < 8 || size > INT64_MAX ||
        (size % 8 && stream->class->parts[PACKET_SIZE]))
        stream->class = NULL;
    stream->packet_size = (size + 7) / 8;
    stream->is_cut = content > left;
    bits->end = MIN(content, left);
    aim(stream);
    return NULL;
}

struct error *stream_file_identify(struct stream_common *common, struct stream_file *file)
{
    CLEANUP(ctf_stream_deinit) struct ctf_stream stream = {common, file};
    TRY(read_packet_start(&stream));
    if (!stream.class || !stream.class->parts[PACKET_INSTANCE] ||
        !stream.class->parts[PACKET_BEGIN])
        return NULL;
    const char *uuid = file->schema->metadata.uuid, *slash = strrchr(file->path, '/');
    uint64_t ids[] = {part_of(&stream, PACKET_STREAM_ID, 0), part_of(&stream, PACKET_INSTANCE, 0)};
    uint64_t trace = uuid ? XXH64(uuid, strlen(uuid), 0)
                          : XXH64(file->path, slash ? (size_t)(slash - file->path) : 0, 0);
    file->identity = XXH64(ids, sizeof ids, trace) | 1;
    file->begin = stream_class_time(stream.class, part_of(&stream, PACKET_BEGIN, 0));
    return NULL;
}

static void note_damage(struct ctf_stream *stream, const char *what, uint64_t offset)
{
    damage_note(&stream->common->damage, "%s: %s at byte %" PRIu64, stream->file->path, what,
                offset);
    stream->common->has_gap = true;
}

/* Moves to the next place that has a packet's first bytes, or to the end of the file. */
static struct error *seek_packet(struct ctf_stream *stream)
{
    const struct ctf_node *magic = stream->file->schema->parts[PACKET_MAGIC];
    const char *bytes = magic && magic->is_big_endian ? "\xc1\xfc\x1f\xc1" : "\xc1\x1f\xfc\xc1";
    enum {
        SIZE = 4
    };
    for (uint64_t from = stream->packet_offset + 1; magic && from + SIZE <= stream->file->size;) {
        if (from < stream->window_offset ||
            from + SIZE > stream->window_offset + stream->window.size)
            TRY(load_window(stream, from, WINDOW_SIZE));
        size_t skip = from - stream->window_offset;
        const uint8_t *found =
            memmem(stream->window.data + skip, stream->window.size - skip, bytes, SIZE);
        if (found) {
            stream->packet_offset = stream->window_offset + (uint64_t)(found - stream->window.data);
            return NULL;
        }
        from = stream->window_offset + stream->window.size - (SIZE - 1);
    }
    stream->packet_offset = stream->file->size;
    return NULL;
}

static struct error *add_loss(struct ctf_stream *stream, struct ctf_loss loss)
{
    __auto_type losses = &stream->common->losses;
    if (losses->count < LOSSES_MAX)
        return ARRAY_PUSH(losses, loss) ? NULL : error_no_memory();
    struct ctf_loss *last = &losses->items[LOSSES_MAX - 1];
    *last =
        (struct ctf_loss){MIN(last->from, loss.from), MAX(last->until, loss.until),
                          last->events + loss.events, last->packets + loss.packets, CPU_UNKNOWN};
    return NULL;
}

static bool is_of_kernel(const struct ctf_stream *stream)
{
    const char *domain = ctf_environment(&stream->file->schema->metadata, "domain");
    return domain && strcmp(domain, "kernel") == 0;
}

/* A packet has the number of events that its stream had discarded when it ended. */
static struct error *count_losses(struct ctf_stream *stream, uint64_t begin)
{
    const struct ctf_node *counter = stream->class->parts[PACKET_DISCARDED];
    uint64_t sequence = part_of(stream, PACKET_SEQUENCE, UINT64_MAX);
    uint64_t discarded = part_of(stream, PACKET_DISCARDED, 0);
    bool is_first = !stream->counted_file;
    uint64_t from = is_first ? begin : stream->counted_end;
    if (!is_first && sequence != UINT64_MAX && sequence > stream->sequence + 1)
        TRY(add_loss(stream, (struct ctf_loss){from, begin, 0, sequence - stream->sequence - 1,
                                               stream->cpu}));
    if (is_first && sequence && sequence != UINT64_MAX && is_of_kernel(stream))
        TRY(add_loss(stream, (struct ctf_loss){0, begin, .cpu = stream->cpu, .is_lead_in = true}));
    uint64_t step =
        counter ? clock_advance(stream->discarded, discarded, counter->size) - stream->discarded
                : 0;
    if (step && step <= INT64_MAX)
        TRY(add_loss(stream, (struct ctf_loss){from, stream->packet_end,
                                               is_first && sequence ? 0 : step, 0, stream->cpu}));
    stream->counted_file = stream->file;
    stream->sequence = sequence;
    stream->discarded = discarded;
    stream->counted_end = stream->packet_end;
    return NULL;
}

static struct error *begin_packet(struct ctf_stream *stream)
{
    const struct stream_class *class = stream->class;
    struct ctf_bits *bits = &stream->bits;
    const struct ctf_node *first = class->parts[PACKET_BEGIN], *last = class->parts[PACKET_END];
    if (first)
        bits->clock = clock_advance(bits->clock, part_of(stream, PACKET_BEGIN, 0), first->size);
    uint64_t end =
        last ? clock_advance(bits->clock, part_of(stream, PACKET_END, 0), last->size) : 0;
    /* After a crash the last packet has no end: that is zero, or the largest number. */
    uint64_t end_time = stream_class_time(class, end);
    stream->packet_end =
        end >= bits->clock && end && end < INT64_MAX && end_time != TIME_NEVER ? end_time : 0;
    uint64_t cpu = part_of(stream, PACKET_CPU, UINT64_MAX);
    stream->cpu = cpu > INT32_MAX ? CPU_UNKNOWN : (int32_t)cpu;
    if (stream->packet_size > stream->file->size - stream->packet_offset)
        note_damage(stream, "it is cut short", stream->file->size);
    /* Snapshots of one session repeat the packets that were still in the ring. */
    if (stream->counted_file && stream->counted_file != stream->file && stream->packet_end &&
        stream->packet_end <= stream->counted_end &&
        part_of(stream, PACKET_SEQUENCE, 0) <= stream->sequence) {
        bits->position = bits->end;
        return NULL;
    }
    uint64_t begin = stream_class_time(class, bits->clock);
    return count_losses(stream, begin == TIME_NEVER ? stream->ts : begin);
}

/* `class` is NULL after the last. */
static struct error *next_packet(struct ctf_stream *stream)
{
    if (stream->class) {
        uint64_t step = MIN(stream->packet_size, stream->file->size - stream->packet_offset);
        stream->packet_offset += step;
        stream->common->bytes_read += step;
        stream->class = NULL;
    }
    for (bool is_seeking = false; stream->file < stream->files_end;) {
        if (stream->packet_offset == stream->file->size) {
            stream->file++;
            stream->packet_offset = stream->window.size = 0;
            is_seeking = false;
            continue;
        }
        TRY(read_packet_start(stream));
        if (stream->class)
            return begin_packet(stream);
        if (!is_seeking)
            note_damage(stream, "there is no whole packet header", stream->packet_offset);
        is_seeking = true;
        TRY(seek_packet(stream));
    }
    return NULL;
}

/* Nothing marks where the next event starts, so the rest of the packet is lost. */
static void abandon_packet(struct ctf_stream *stream, const char *why)
{
    if (!stream->is_cut)
        note_damage(stream, why, stream->packet_offset + stream->bits.position / 8);
    stream->bits.position = stream->bits.end;
}

static bool step_event_header(struct ctf_stream *stream, void *context)
{
    (void)context;
    stream->event_start = stream->bits.position;
    stream->bits.id = 0;
    return ctf_decode_header(&stream->bits, stream->class->scopes[SCOPE_EVENT_HEADER]);
}

static struct error *read_event_header(struct ctf_stream *stream)
{
    struct ctf_bits *bits = &stream->bits;
    TRY(attempt(stream, step_event_header, NULL));
    struct event_class *class = bits->fault ? NULL : map_get(&stream->class->events, bits->id);
    uint64_t ts = stream_class_time(stream->class, bits->clock);
    if (!class) {
        abandon_packet(stream, "a packet goes on with no known event");
    } else if (ts == TIME_NEVER) {
        abandon_packet(stream, "its clock gives a time before 1970 or after 2262");
    } else if (ts < stream->ts || (stream->packet_end && ts > stream->packet_end + LATENESS_MAX)) {
        abandon_packet(stream, "a packet goes on with an impossible time");
    } else {
        stream->next = class;
        stream->ts = ts;
    }
    return NULL;
}

struct error *ctf_stream_advance(struct ctf_stream *stream)
{
    for (stream->next = NULL; !stream->next;) {
        if (LIKELY(stream->class && stream->bits.position < stream->bits.end)) {
            TRY(read_event_header(stream));
            continue;
        }
        TRY(next_packet(stream));
        if (!stream->class) {
            ctf_stream_deinit(stream);
            break;
        }
    }
    return NULL;
}

static bool step_event(struct ctf_stream *stream, void *context)
{
    const struct event_class *class = stream->next;
    struct ctf_bits *bits = &stream->bits;
    struct value *row = context, *contexts = row + class->fields->count + 1;
    return ctf_decode_members(bits, class->stream_context, contexts) &&
           ctf_decode_members(bits, class->context, contexts + class->stream_context->count) &&
           ctf_decode_members(bits, class->fields, row);
}

struct error *ctf_stream_decode(struct ctf_stream *stream, struct value *row, bool *is_sound)
{
    TRY(attempt(stream, step_event, row));
    *is_sound = !stream->bits.fault && stream->bits.position > stream->event_start;
    if (!*is_sound)
        abandon_packet(stream, "a packet goes on with a malformed event");
    return NULL;
}

void ctf_stream_deinit(struct ctf_stream *stream)
{
    buffer_deinit(&stream->window);
    free(TAKE(stream->slots.items));
    stream->slots.capacity = 0;
}
