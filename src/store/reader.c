#include "store/reader.h"

#include <inttypes.h>

#include "base/clock.h"
#include "store/damage.h"
#include "store/index.h"
#include "store/scanner.h"
#include "store/schema.h"

/* How far to look for a first chunk before calling the input something else. */
#define OPENING_PATIENCE (2 * (uint64_t)PAYLOAD_SIZE_MAX)

/* How long to wait, after the end mark, to see that a pipe holds nothing more. */
#define CLOSING_MILLISECONDS 500

struct end_mark {
    bool found;
    uint64_t time;
    uint64_t index_offset;
};

struct reader {
    struct reader_options options;
    const struct consumer *consumer;
    struct scanner scanner;
    uint64_t file_size; /* when it was opened; 0 for a pipe */
    struct chunk chunk; /* found by `scanner`, and next to be handled */
    struct decoder decoder;
    struct trace_facts facts;
    ARRAY(const struct event_type *) types;

    uint64_t trace_id;
    uint64_t sequence;  /* that the next chunk should have */
    uint64_t last;      /* the time of the last event so far */
    bool in_gap;        /* events may be missing since then */
    bool among_foreign; /* the previous chunk was of another trace */
    struct end_mark end;
    struct damage damage;
};

static struct error *newer_format(const struct reader *reader, const struct chunk *chunk)
{
    return error_failed("%s is of a newer format: version %u, and this weft reads up to %u\n"
                        "read it with a newer release of weft",
                        reader->scanner.name, chunk->header.version, FORMAT_VERSION);
}

static bool is_ours(const struct reader *reader, const struct chunk *chunk)
{
    return chunk->found && chunk->header.trace_id == reader->trace_id &&
           chunk->header.version <= FORMAT_VERSION;
}

static struct end_mark take_end_mark(struct reader *reader, const struct chunk *chunk)
{
    struct cursor in = unpack_first(&reader->decoder.unpacker, chunk->payload, SECTION_END);
    struct end_mark end;
    end.time = take_number(&in);
    end.index_offset = take_number(&in);
    end.found = !in.failed;
    return end;
}

static void adopt_attributes(struct reader *reader, const struct chunk *chunk)
{
    if (reader->facts.attributes)
        return;
    struct cursor in = unpack_first(&reader->decoder.unpacker, chunk->payload, SECTION_ATTRIBUTES);
    uint32_t count;
    const struct attribute *attributes =
        take_attributes(&in, &reader->decoder.catalog.arena, &count);
    if (!in.failed) {
        reader->facts.attributes = attributes;
        reader->facts.attribute_count = count;
    }
}

/* A second view of a file, which leaves the reader's place alone. */
struct tail {
    struct scanner scanner;
    struct end_mark end; /* found only if it is the last thing in the file */
    struct chunk index;
};

static void tail_deinit(struct tail *tail)
{
    scanner_deinit(&tail->scanner);
}

static struct error *find_at(struct reader *reader, struct tail *tail, uint64_t offset,
                             struct chunk *chunk)
{
    *chunk = (struct chunk){0};
    if (offset >= reader->file_size)
        return NULL;
    scanner_seek(&tail->scanner, offset);
    TRY(scanner_next(&tail->scanner, 0, chunk));
    chunk->found = is_ours(reader, chunk) && !chunk->skipped;
    return NULL;
}

static struct error *tail_init(struct reader *reader, struct tail *tail)
{
    const struct scanner *main = &reader->scanner;
    uint64_t size = reader->file_size;
    tail->scanner = (struct scanner){main->fd, main->name, main->origin,
                                     size - MIN(size, (uint64_t)END_CHUNK_SIZE_MAX)};
    struct chunk chunk = {0};
    while (tail->scanner.offset < size) {
        TRY(scanner_next(&tail->scanner, UINT64_MAX, &chunk));
        if (!chunk.found)
            return NULL;
    }
    if (!is_ours(reader, &chunk) || chunk.header.kind != CHUNK_END)
        return NULL;
    unpacker_reset(&reader->decoder.unpacker);
    tail->end = take_end_mark(reader, &chunk);
    if (tail->end.found)
        TRY(find_at(reader, tail, tail->end.index_offset, &tail->index));
    tail->index.found &= tail->index.header.kind == CHUNK_INDEX;
    return NULL;
}

static struct error *find_first_chunk(struct reader *reader)
{
    const char *name = reader->scanner.name;
    struct cursor head;
    TRY(scanner_peek(&reader->scanner, CHUNK_MAGIC_SIZE, &head));
    if (!head.left)
        return error_failed("%s is empty, so it is not a trace\nmake one with: weft record", name);
    bool has_magic = memcmp(head.next, CHUNK_MAGIC, head.left) == 0;
    TRY(scanner_next(&reader->scanner, has_magic ? UINT64_MAX : OPENING_PATIENCE, &reader->chunk));
    if (!reader->chunk.found && !has_magic)
        return error_failed("%s is not a Weft trace, nor one of perf, trace-cmd or LTTng\n"
                            "make one with: weft record",
                            name);
    if (reader->chunk.header.version > FORMAT_VERSION)
        return newer_format(reader, &reader->chunk);
    return NULL;
}

static struct error *read_facts(struct reader *reader)
{
    const struct chunk *chunk = &reader->chunk;
    if (!chunk->found)
        return NULL;
    reader->trace_id = chunk->header.trace_id;
    reader->decoder.version = chunk->header.version;
    struct cursor in = unpack_first(&reader->decoder.unpacker, chunk->payload, SECTION_START);
    reader->facts.start = reader->facts.end = take_number(&in);
    adopt_attributes(reader, chunk);
    if (reader->facts.attributes)
        return NULL;
    CLEANUP(tail_deinit) struct tail tail = {0};
    TRY(tail_init(reader, &tail));
    if (tail.index.found)
        adopt_attributes(reader, &tail.index);
    return NULL;
}

static struct error *wait_for_data(void *context)
{
    const struct reader *reader = context;
    return reader->options.wait(reader->options.context, reader->consumer);
}

struct error *reader_create(const struct reader_options *options, struct reader **result)
{
    CLEANUP(reader_destroy_scoped) struct reader *reader = calloc(1, sizeof *reader);
    if (!reader || !unpacker_init(&reader->decoder.unpacker))
        return error_no_memory();
    reader->options = *options;
    reader->scanner = (struct scanner){options->fd, options->name, options->origin,
                                       .wait = wait_for_data, .context = reader};
    reader->file_size = options->size;
    buffer_append(&reader->scanner.window, options->head.next, options->head.left);
    if (reader->scanner.window.failed)
        return error_no_memory();
    TRY(find_first_chunk(reader));
    TRY(read_facts(reader));
    *result = TAKE(reader);
    return NULL;
}

void reader_destroy(struct reader *reader)
{
    scanner_deinit(&reader->scanner);
    unpacker_deinit(&reader->decoder.unpacker);
    catalog_deinit(&reader->decoder.catalog);
    damage_deinit(&reader->damage);
    free(reader->types.items);
    free(reader);
}

/* False if the chunk has no list of types, or a malformed one. */
static bool learn_types(struct reader *reader, const struct chunk *chunk)
{
    unpacker_reset(&reader->decoder.unpacker);
    struct cursor in = unpack_first(&reader->decoder.unpacker, chunk->payload, SECTION_TYPES);
    for (uint64_t count = take_number(&in); count && !in.failed; count--)
        catalog_take_type(&reader->decoder.catalog, &in);
    return !in.failed;
}

static struct error *learn_all_types(struct reader *reader)
{
    CLEANUP(tail_deinit) struct tail tail = {0};
    TRY(tail_init(reader, &tail));
    if (tail.index.found && learn_types(reader, &tail.index))
        return NULL;
    scanner_seek(&tail.scanner, 0);
    for (struct chunk chunk = {.found = true}; chunk.found;) {
        TRY(scanner_next(&tail.scanner, UINT64_MAX, &chunk));
        if (is_ours(reader, &chunk) && chunk.header.kind == CHUNK_EVENTS)
            learn_types(reader, &chunk);
    }
    return NULL;
}

struct error *reader_list_types(struct reader *reader, const struct event_type *const **types,
                                size_t *count)
{
    const struct catalog_shelf *shelf = &reader->decoder.catalog.types;
    reader->types.count = 0;
    if (reader->file_size)
        TRY(learn_all_types(reader));
    for (size_t i = 0; reader->file_size && i < shelf->items.count; i++) {
        const struct known_type *known = shelf->items.items[i];
        if (known && !ARRAY_PUSH(&reader->types, &known->type))
            return error_no_memory();
    }
    *types = reader->types.items;
    *count = reader->types.count;
    return NULL;
}

/* Skips what lies before the range, and looks ahead for the end mark to allow an early stop. */
static struct error *use_index(struct reader *reader, uint64_t from, struct end_mark *end)
{
    struct unpacker *unpacker = &reader->decoder.unpacker;
    CLEANUP(tail_deinit) struct tail tail = {0};
    TRY(tail_init(reader, &tail));
    *end = tail.end;
    struct index_entry entry;
    if (!tail.index.found ||
        !index_find(unpacker, unpack_first(unpacker, tail.index.payload, SECTION_INDEX), from,
                    &entry))
        return NULL;
    struct chunk chunk;
    TRY(find_at(reader, &tail, entry.offset, &chunk));
    if (!chunk.found || chunk.header.sequence != entry.sequence)
        return NULL;
    reader->sequence = entry.sequence;
    scanner_seek(&reader->scanner, entry.offset);
    return scanner_next(&reader->scanner, UINT64_MAX, &reader->chunk);
}

/* Notes what is amiss before the chunk, and returns whether the chunk is the trace's next. */
static bool check_place(struct reader *reader, const struct chunk *chunk)
{
    struct damage *damage = &reader->damage;
    uint64_t sequence = chunk->header.sequence;
    bool was_among_foreign = reader->among_foreign;
    reader->among_foreign = chunk->header.trace_id != reader->trace_id;
    if (chunk->skipped)
        damage_note(damage, "bytes %" PRIu64 " to %" PRIu64 " are unreadable",
                    chunk->offset - chunk->skipped, chunk->offset - 1);
    if (reader->among_foreign) {
        if (!was_among_foreign)
            damage_note(damage, "another trace's data at byte %" PRIu64 " was left out",
                        chunk->offset);
        return false;
    }
    if (sequence < reader->sequence || sequence == UINT64_MAX) {
        damage_note(damage, "a repeated or misplaced chunk at byte %" PRIu64 " was left out",
                    chunk->offset);
        return false;
    }
    if (sequence > reader->sequence && !chunk->skipped)
        damage_note(damage, "a part is missing before byte %" PRIu64, chunk->offset);
    reader->in_gap |= sequence > reader->sequence;
    reader->sequence = sequence + 1;
    return true;
}

static void note_malformed(struct reader *reader)
{
    damage_note(&reader->damage, "the chunk at byte %" PRIu64 " is malformed",
                reader->chunk.offset);
    reader->in_gap = true;
}

static double seconds_in(const struct reader *reader, uint64_t time)
{
    return (double)(time - MIN(time, reader->facts.start)) / (double)SECOND;
}

static struct error *close_gap(struct reader *reader, const struct consumer *consumer,
                               uint64_t time)
{
    if (!reader->in_gap)
        return NULL;
    reader->in_gap = false;
    damage_note(&reader->damage, "events from %.6fs to %.6fs may be missing",
                seconds_in(reader, reader->last), seconds_in(reader, time));
    return consumer->gap(consumer->context);
}

static struct error *handle_events(struct reader *reader, const struct consumer *consumer)
{
    struct cursor payload = reader->chunk.payload;
    struct span span;
    bool malformed = !decode_span(&reader->decoder, payload, &span) || span.first < reader->last;
    if (!malformed) {
        TRY(close_gap(reader, consumer, span.first));
        if (span.count && span.last >= consumer->from && span.first <= consumer->to)
            TRY(decode_events(&reader->decoder, payload, &span, consumer, &malformed));
    }
    if (malformed) {
        note_malformed(reader);
        return NULL;
    }
    reader->last = span.last;
    reader->facts.end = MAX(reader->facts.end, span.watermark);
    return NULL;
}

static struct error *handle_chunk(struct reader *reader, const struct consumer *consumer)
{
    const struct chunk *chunk = &reader->chunk;
    if (!check_place(reader, chunk))
        return NULL;
    if (chunk->header.version > FORMAT_VERSION)
        return newer_format(reader, chunk);
    unpacker_reset(&reader->decoder.unpacker);
    switch (chunk->header.kind) {
    case CHUNK_HEADER:
        /* No events come before a header, so none went missing there. */
        reader->in_gap &= reader->last != 0;
        adopt_attributes(reader, chunk);
        return NULL;
    case CHUNK_INDEX:
        adopt_attributes(reader, chunk);
        return NULL;
    case CHUNK_EVENTS:
        return handle_events(reader, consumer);
    case CHUNK_END:
        reader->end = take_end_mark(reader, chunk);
        if (!reader->end.found)
            note_malformed(reader);
        return close_gap(reader, consumer, MAX(reader->end.time, reader->facts.end));
    default:
        return NULL;
    }
}

static struct error *check_nothing_follows(struct reader *reader)
{
    struct scanner *scanner = &reader->scanner;
    struct cursor rest = {0};
    if (scanner_is_ready(scanner, CLOSING_MILLISECONDS))
        TRY(scanner_peek(scanner, 1, &rest));
    if (rest.left)
        damage_note(&reader->damage,
                    "what follows the end mark, from byte %" PRIu64 ", was left out",
                    scanner->offset);
    return NULL;
}

struct error *reader_run(struct reader *reader, const struct consumer *consumer)
{
    struct end_mark end_ahead = {0};
    reader->consumer = consumer;
    if (consumer->from > 0 || consumer->to < UINT64_MAX)
        TRY(use_index(reader, consumer->from, &end_ahead));
    while (reader->chunk.found) {
        TRY(handle_chunk(reader, consumer));
        reader->options.progress(reader->options.context, reader->scanner.offset,
                                 reader->file_size);
        if (reader->end.found) {
            TRY(check_nothing_follows(reader));
            break;
        }
        if (end_ahead.found && reader->last > consumer->to) {
            reader->end = end_ahead;
            break;
        }
        TRY(scanner_next(&reader->scanner, UINT64_MAX, &reader->chunk));
    }
    if (reader->end.found)
        reader->facts.end = MAX(MAX(reader->end.time, reader->last), reader->facts.start);
    reader->facts.bytes = MAX(reader->scanner.offset, reader->file_size);
    reader->facts.complete = reader->end.found && !reader->damage.count;
    return NULL;
}

struct error *reader_damage(struct reader *reader)
{
    return damage_report(&reader->damage, reader->scanner.name, reader->end.found,
                         reader->chunk.offset - reader->chunk.skipped);
}

const struct trace_facts *reader_facts(const struct reader *reader)
{
    return &reader->facts;
}
