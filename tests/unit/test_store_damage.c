#include "store/chunk.h"
#include "store/unpacker.h"
#include "store_sample.h"

enum {
    HEADERS = 2,
    FLUSHES = 4,
    EVENTS_A_FLUSH = 8,
    CHUNKS = HEADERS + FLUSHES + 2,
};

static struct chunk_header header_at(const struct buffer *bytes, size_t offset)
{
    struct chunk_header header;
    memcpy(&header, bytes->data + offset, sizeof header);
    return header;
}

/* Where the chunk starts; for one past the last, the size of the trace. */
static size_t offset_of(const struct buffer *bytes, size_t chunk)
{
    size_t offset = 0;
    while (chunk--)
        offset += sizeof(struct chunk_header) + header_at(bytes, offset).size;
    return offset;
}

static size_t chunk_holding(const struct buffer *bytes, size_t offset)
{
    size_t chunk = 0;
    while (offset_of(bytes, chunk + 1) <= offset)
        chunk++;
    return chunk;
}

static size_t events_before(size_t chunk)
{
    return MIN(chunk - MIN(chunk, (size_t)HEADERS), (size_t)FLUSHES) * EVENTS_A_FLUSH;
}

static void copy_chunks(struct buffer *out, const struct buffer *bytes, size_t from, size_t to)
{
    size_t start = offset_of(bytes, from);
    buffer_append(out, bytes->data + start, offset_of(bytes, to) - start);
}

/* Reading reports damage, and loses exactly the events of the chunks from `from` up to `to`. */
static void assert_loses(const struct sample *sample, const struct buffer *bytes, size_t from,
                         size_t to, const char *message)
{
    AUTO_OUTCOME outcome;
    outcome_read(&outcome, bytes->data, bytes->size);
    assert_error(TAKE(outcome.error), ERROR_DAMAGED, message);
    assert_all_but(&outcome, sample, events_before(from), events_before(to));
    if (events_before(from) < events_before(to))
        assert_int_equal(outcome.gaps, 1);
    assert_int_equal(outcome.ends, 1);
    const struct input_summary *summary = input_summary(outcome.input);
    assert_false(summary->complete);
    assert_int_equal(summary->start, SAMPLE_START);
    assert_string_equal(attribute_find(summary->attributes, summary->attribute_count, "host"),
                        "loom");
}

TEST(every_cut_keeps_the_whole_chunks_before_it)
{
    AUTO_SAMPLE sample;
    sample_create(&sample, 1, FLUSHES, EVENTS_A_FLUSH);
    for (size_t size = 1; size < sample.bytes.size; size++) {
        AUTO_OUTCOME outcome;
        outcome_read(&outcome, sample.bytes.data, size);
        assert_error(TAKE(outcome.error), ERROR_DAMAGED, "incomplete");
        assert_all_but(&outcome, &sample, events_before(chunk_holding(&sample.bytes, size)),
                       sample.written.count);
        assert_false(input_summary(outcome.input)->complete);
    }
}

TEST(every_changed_byte_costs_only_its_chunk)
{
    AUTO_SAMPLE sample;
    sample_create(&sample, 2, FLUSHES, EVENTS_A_FLUSH);
    for (size_t offset = 0; offset < sample.bytes.size; offset++) {
        size_t chunk = chunk_holding(&sample.bytes, offset);
        uint8_t change = (uint8_t)(1 + below(&sample, UINT8_MAX));
        sample.bytes.data[offset] ^= change;
        assert_loses(&sample, &sample.bytes, chunk, chunk + 1, "damaged");
        sample.bytes.data[offset] ^= change;
    }
}

TEST(a_dropped_or_doubled_byte_costs_only_its_chunk)
{
    AUTO_SAMPLE sample;
    sample_create(&sample, 3, FLUSHES, EVENTS_A_FLUSH);
    const struct buffer *bytes = &sample.bytes;
    for (size_t chunk = 0; chunk < CHUNKS; chunk++) {
        size_t middle = (offset_of(bytes, chunk) + offset_of(bytes, chunk + 1)) / 2;
        for (size_t resume = middle - 1; resume <= middle + 1; resume += 2) {
            AUTO_BUFFER struct buffer changed = {0};
            buffer_append(&changed, bytes->data, middle);
            buffer_append(&changed, bytes->data + resume, bytes->size - resume);
            assert_loses(&sample, &changed, chunk, chunk + 1, "damaged");
        }
    }
}

TEST(attributes_survive_the_loss_of_the_whole_start)
{
    AUTO_SAMPLE sample;
    sample_create(&sample, 4, FLUSHES, EVENTS_A_FLUSH);
    memset(sample.bytes.data, 0, offset_of(&sample.bytes, HEADERS) + 60);
    assert_loses(&sample, &sample.bytes, 0, HEADERS + 1, "bytes 0 to");
}

TEST(missing_repeated_and_foreign_chunks_are_noticed)
{
    AUTO_SAMPLE sample;
    AUTO_SAMPLE other;
    sample_create(&sample, 5, FLUSHES, EVENTS_A_FLUSH);
    sample_create(&other, 6, FLUSHES, EVENTS_A_FLUSH);
    for (size_t chunk = 0; chunk < CHUNKS - 1; chunk++) {
        AUTO_BUFFER struct buffer changed = {0};
        copy_chunks(&changed, &sample.bytes, 0, chunk);
        copy_chunks(&changed, &sample.bytes, chunk + 1, CHUNKS);
        assert_loses(&sample, &changed, chunk, chunk + 1, "a part is missing");

        changed.size = 0;
        copy_chunks(&changed, &sample.bytes, 0, chunk + 1);
        copy_chunks(&changed, &sample.bytes, chunk, CHUNKS);
        assert_loses(&sample, &changed, 0, 0, "repeated");

        changed.size = 0;
        copy_chunks(&changed, &sample.bytes, 0, chunk + 1);
        copy_chunks(&changed, &other.bytes, chunk + 1, CHUNKS);
        copy_chunks(&changed, &sample.bytes, chunk + 1, CHUNKS);
        assert_loses(&sample, &changed, 0, 0, "another trace");
    }
    buffer_append(&sample.bytes, other.bytes.data, other.bytes.size);
    assert_loses(&sample, &sample.bytes, 0, 0, "follows the end mark");
}

TEST(a_trace_inside_traced_bytes_is_never_taken_for_the_trace)
{
    static const struct field field = {"data", KIND_BYTES};
    static const struct event_type type = {"write", 1, &field};
    AUTO_SAMPLE inner;
    sample_create(&inner, 7, FLUSHES, EVENTS_A_FLUSH);
    AUTO_SAMPLE sample;
    sample_begin(&sample, 8, (struct frame_namer){0});
    /* One chunk of it does not compress, so only the mask hides it. */
    size_t start = offset_of(&inner.bytes, HEADERS);
    struct value data =
        value_bytes(inner.bytes.data + start, offset_of(&inner.bytes, HEADERS + 1) - start);
    for (size_t flush = 0; flush < FLUSHES; flush++) {
        sample_add(&sample, &(struct event){sample.ts, &type, &data});
        for (size_t i = 1; i < EVENTS_A_FLUSH; i++)
            sample_add_random(&sample);
        writer_flush(sample.writer, sample.ts);
        data = value_bytes(inner.bytes.data, inner.bytes.size);
    }
    sample_finish(&sample);
    memset(sample.bytes.data, 0, offset_of(&sample.bytes, HEADERS) + 1);
    assert_loses(&sample, &sample.bytes, 0, HEADERS + 1, "damaged");
}

static void append_chunk(struct buffer *out, struct chunk_header header,
                         const struct buffer *payload)
{
    header.size = (uint32_t)payload->size;
    size_t start = out->size;
    buffer_append(out, &header, sizeof header);
    buffer_append(out, payload->data, payload->size);
    chunk_seal(&header, out->data + start + sizeof header);
    memcpy(out->data + start, &header, sizeof header);
}

/* The chunk's payload with no section compressed, so that changes reach the decoder. */
static void expand_chunk(const struct buffer *bytes, size_t chunk, struct buffer *expanded)
{
    struct chunk_header header = header_at(bytes, offset_of(bytes, chunk));
    AUTO_FREE uint8_t *payload = malloc(header.size);
    memcpy(payload, bytes->data + offset_of(bytes, chunk) + sizeof header, header.size);
    assert_true(chunk_unseal(&header, payload));
    CLEANUP(unpacker_deinit) struct unpacker unpacker;
    assert_true(unpacker_init(&unpacker));
    for (struct cursor in = {payload, header.size}; in.left;) {
        struct section section;
        section.tag = take_number(&in);
        section.size = take_number(&in);
        section.stored = take_string(&in);
        struct cursor raw = unpack_section(&unpacker, &section);
        put_number(expanded, section.tag);
        put_number(expanded, raw.left);
        put_string(expanded, raw.next, raw.left);
    }
}

TEST(unknown_chunks_and_sections_are_skipped)
{
    AUTO_SAMPLE sample;
    sample_create(&sample, 9, FLUSHES, EVENTS_A_FLUSH);
    AUTO_BUFFER struct buffer changed = {0};
    for (size_t chunk = 0; chunk < CHUNKS; chunk++) {
        struct chunk_header header = header_at(&sample.bytes, offset_of(&sample.bytes, chunk));
        struct chunk_header unknown = header;
        unknown.kind = 999;
        unknown.sequence = 2 * chunk;
        header.sequence = 2 * chunk + 1;
        AUTO_BUFFER struct buffer payload = {0};
        put_number(&payload, 777);
        put_number(&payload, 1000);
        put_text(&payload, "not zstd");
        expand_chunk(&sample.bytes, chunk, &payload);
        append_chunk(&changed, unknown, &payload);
        append_chunk(&changed, header, &payload);
    }
    AUTO_OUTCOME outcome;
    outcome_read(&outcome, changed.data, changed.size);
    assert_ok(outcome.error);
    assert_all_but(&outcome, &sample, 0, 0);
}

TEST(hostile_chunks_with_right_checksums_are_survived)
{
    size_t refused = 0;
    for (uint64_t seed = 0; seed < 20; seed++) {
        AUTO_SAMPLE sample;
        sample_create(&sample, seed, 1, 60);
        AUTO_BUFFER struct buffer intact = {0};
        expand_chunk(&sample.bytes, HEADERS, &intact);
        struct chunk_header header = header_at(&sample.bytes, offset_of(&sample.bytes, HEADERS));
        for (size_t round = 0; round < 150; round++) {
            AUTO_BUFFER struct buffer payload = {0};
            buffer_append(&payload, intact.data, intact.size);
            for (size_t changes = 1 + below(&sample, 3); changes--;)
                payload.data[below(&sample, payload.size)] = (uint8_t)random_number(&sample, '7');
            AUTO_BUFFER struct buffer changed = {0};
            copy_chunks(&changed, &sample.bytes, 0, HEADERS);
            append_chunk(&changed, header, &payload);
            copy_chunks(&changed, &sample.bytes, HEADERS + 1, HEADERS + 3);
            AUTO_OUTCOME outcome;
            outcome_read(&outcome, changed.data, changed.size);
            for (size_t i = 1; i < outcome.events.count; i++)
                assert_true(outcome.events.items[i - 1].ts <= outcome.events.items[i].ts);
            if (outcome.error) {
                assert_int_equal(outcome.events.count, 0);
                assert_error(TAKE(outcome.error), ERROR_DAMAGED, "malformed");
                refused++;
            }
        }
    }
    assert_true(refused > 500);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_cut_keeps_the_whole_chunks_before_it),
        cmocka_unit_test(every_changed_byte_costs_only_its_chunk),
        cmocka_unit_test(a_dropped_or_doubled_byte_costs_only_its_chunk),
        cmocka_unit_test(attributes_survive_the_loss_of_the_whole_start),
        cmocka_unit_test(missing_repeated_and_foreign_chunks_are_noticed),
        cmocka_unit_test(a_trace_inside_traced_bytes_is_never_taken_for_the_trace),
        cmocka_unit_test(unknown_chunks_and_sections_are_skipped),
        cmocka_unit_test(hostile_chunks_with_right_checksums_are_survived),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
