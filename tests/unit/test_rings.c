/* The kernel's ring writer, compiled for user space, against the recorder's reader and merge. */
#include "unit.h"

#include <pthread.h>
#include <sched.h>

#include "base/clock.h"
#include "record/merge.h"
#include "record/rings.h"

enum {
    CPUS = 2,
    RINGS = CPUS * RING_LANES,
    RING_SIZE = 4 * RING_BLOCK_SIZE,
    KIND_TEST = RECORD_BASE_PROCESS,
    PIECE_MOST = 5000,
};

static struct ring weft_rings[RINGS];
static uint64_t weft_blocks[(size_t)RINGS * RING_SIZE / sizeof(uint64_t)];
static _Thread_local uint32_t current_cpu;
static uint64_t ticks;

static void *bpf_map_lookup_elem(void *map, const uint32_t *index)
{
    if (map == &weft_rings)
        return &weft_rings[*index];
    return (uint8_t *)weft_blocks + (size_t)*index * RING_BLOCK_SIZE;
}

static uint32_t bpf_get_smp_processor_id(void)
{
    return current_cpu;
}

static uint64_t bpf_ktime_get_ns(void)
{
    return __atomic_add_fetch(&ticks, 1, __ATOMIC_SEQ_CST);
}

#include "record/sources/common/ring.bpf.h"

/* All of a record follows from its seed, so the reader can tell any damage. */
struct test_record {
    struct record_header header;
    uint64_t seed;
};

struct tally {
    uint64_t emitted;
    uint64_t committed;
    uint64_t committed_sum;
};

static struct {
    struct ring_consumer consumer;
    struct ring_reader readers[RINGS];
    struct merge merge;
    bool must_be_in_order;
    uint64_t latest;
    uint64_t received;
    uint64_t received_sum;
    uint64_t lost;
    uint64_t received_before_loss;
} reading;

static void write_record(struct tally *tally, uint64_t *random, unsigned depth);

/* An interrupt, which runs to its end in the middle of the writer. */
static void perhaps_interrupt(struct tally *tally, uint64_t *random, unsigned depth)
{
    if (depth < RING_LANES + 1 && random_next(random) % 8 == 0)
        write_record(tally, random, depth + 1);
}

static void write_record(struct tally *tally, uint64_t *random, unsigned depth)
{
    tally->emitted++;
    struct ring *ring = ring_begin(RING_BULK, 1);
    if (!ring)
        return;
    perhaps_interrupt(tally, random, depth);
    struct test_record *record = ring_reserve(ring, sizeof *record);
    if (!record) {
        ring_abandon(ring, 1);
        return;
    }
    uint64_t seed = record->seed = random_next(random);
    ring_add_head(ring, &record->header, KIND_TEST, sizeof *record, current_cpu, 1);
    for (uint64_t pieces = random_next(&seed) % 3; pieces; pieces--) {
        struct piece_header *piece = ring_reserve(ring, sizeof *piece + PIECE_MOST);
        if (!piece) {
            ring_abandon(ring, 1);
            return;
        }
        uint32_t size = (uint32_t)(random_next(&seed) % (PIECE_MOST + 1));
        perhaps_interrupt(tally, random, depth);
        memset(piece + 1, (int)size, size);
        ring_add_piece(ring, piece, PART_PIECE, 0, sizeof *piece + size);
    }
    tally->committed++;
    tally->committed_sum += record->seed;
    ring_commit(ring);
}

static void check_record(void *context, const struct kernel_record *record)
{
    (void)context;
    uint64_t seed = ((const struct test_record *)record->header)->seed;
    reading.received++;
    reading.received_sum += seed;
    assert_int_equal(record->cpu, record->header->pid);
    assert_true(!reading.must_be_in_order || record->header->ts > reading.latest);
    reading.latest = record->header->ts;

    uint64_t position = record->pieces_start;
    for (uint64_t pieces = random_next(&seed) % 3; pieces; pieces--) {
        const struct piece_header *piece = kernel_next_piece(record, &position);
        uint32_t size = (uint32_t)(random_next(&seed) % (PIECE_MOST + 1));
        uint8_t expected[PIECE_MOST];
        memset(expected, (int)size, size);
        assert_true(piece && piece->size == sizeof *piece + size &&
                    memcmp(piece + 1, expected, size) == 0);
    }
    assert_null(kernel_next_piece(record, &position));
}

static void count_gap(void *context, int32_t cpu, uint64_t from, uint64_t until, uint64_t count)
{
    (void)context, (void)cpu, (void)from, (void)until;
    if (!reading.lost)
        reading.received_before_loss = reading.received;
    reading.lost += count;
}

static void reset(bool must_be_in_order)
{
    merge_deinit(&reading.merge);
    memset(&reading, 0, sizeof reading);
    memset(weft_rings, 0, sizeof weft_rings);
    reading.must_be_in_order = must_be_in_order;
    reading.consumer.handlers[KIND_TEST].handle = check_record;
    reading.consumer.gap = count_gap;
    for (uint32_t i = 0; i < RINGS; i++) {
        ring_reader_init(&reading.readers[i], &weft_rings[i], i, (uint8_t *)weft_blocks,
                         i * (RING_SIZE / RING_BLOCK_SIZE), RING_SIZE, &reading.consumer);
        assert_ok(merge_add(&reading.merge, &reading.readers[i].stream));
    }
}

static void drain(void)
{
    merge_round(&reading.merge, bpf_ktime_get_ns());
}

static void assert_accounted(struct tally tally)
{
    assert_int_equal(reading.received, tally.committed);
    assert_int_equal(reading.received_sum, tally.committed_sum);
    assert_int_equal(reading.received + reading.lost, tally.emitted);
}

TEST(nested_writers_on_several_cpus_come_out_whole_and_in_order)
{
    for (uint64_t seed = 1; seed <= 20; seed++) {
        reset(true);
        struct tally tally = {0};
        uint64_t random = seed;
        for (int step = 0; step < 10000; step++) {
            current_cpu = random_next(&random) % CPUS;
            write_record(&tally, &random, 0);
            if (random_next(&random) % (seed * 10) == 0)
                merge_round(&reading.merge, ticks - random_next(&random) % MIN(ticks, 20U));
        }
        drain();
        assert_accounted(tally);
    }
    assert_true(reading.lost > 0);
}

TEST(a_gap_shows_at_its_place_whoever_reports_it)
{
    for (int writer_marks_it = 0; writer_marks_it <= 1; writer_marks_it++) {
        reset(true);
        current_cpu = 0;
        struct tally tally = {0};
        uint64_t random = 7;
        unsigned no_interrupts = RING_LANES + 1;
        while (tally.committed == tally.emitted)
            write_record(&tally, &random, no_interrupts);
        uint64_t before = tally.committed;
        merge_round(&reading.merge, writer_marks_it ? ticks - 10 : ticks);
        assert_int_equal(reading.lost, !writer_marks_it);
        for (int i = 0; i < 5; i++)
            write_record(&tally, &random, no_interrupts);
        drain();
        assert_int_equal(reading.received_before_loss, before);
        assert_int_equal(reading.lost, 1);
        assert_accounted(tally);
    }
}

TEST(vital_records_fit_when_bulk_ones_no_longer_do)
{
    reset(true);
    struct tally tally = {0};
    uint64_t random = 3;
    for (int i = 0; i < 10000; i++)
        write_record(&tally, &random, RING_LANES + 1);
    assert_null(ring_begin(RING_BULK, 1));
    struct ring *ring = ring_begin(RING_VITAL, 1);
    assert_true(ring && ring_reserve(ring, PIECE_MOST));
}

static unsigned writers_running;

static void *write_many(void *context)
{
    struct tally *tally = context;
    uint64_t random = tally->emitted;
    *tally = (struct tally){0};
    for (int i = 0; i < 100000; i++) {
        write_record(tally, &random, 0);
        if (i % 64 == 0)
            sched_yield();
    }
    __atomic_sub_fetch(&writers_running, 1, __ATOMIC_SEQ_CST);
    return NULL;
}

/* Threads that all claim one CPU stand for programs that are preempted at any instruction. */
TEST(preempted_writers_and_a_concurrent_reader_lose_nothing_uncounted)
{
    reset(false);
    pthread_t threads[3];
    struct tally tallies[COUNT_OF(threads)];
    writers_running = COUNT_OF(threads);
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        tallies[i].emitted = i + 1;
        assert_int_equal(pthread_create(&threads[i], NULL, write_many, &tallies[i]), 0);
    }
    while (__atomic_load_n(&writers_running, __ATOMIC_SEQ_CST)) {
        drain();
        sched_yield();
    }
    struct tally total = {0};
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        pthread_join(threads[i], NULL);
        total.emitted += tallies[i].emitted;
        total.committed += tallies[i].committed;
        total.committed_sum += tallies[i].committed_sum;
    }
    drain();
    assert_accounted(total);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nested_writers_on_several_cpus_come_out_whole_and_in_order),
        cmocka_unit_test(a_gap_shows_at_its_place_whoever_reports_it),
        cmocka_unit_test(vital_records_fit_when_bulk_ones_no_longer_do),
        cmocka_unit_test(preempted_writers_and_a_concurrent_reader_lose_nothing_uncounted),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    merge_deinit(&reading.merge);
    return failures;
}
