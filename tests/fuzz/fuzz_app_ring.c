/* The application ring: the input is the shared memory of a program that has joined. */
#include <fcntl.h>

#include "base/clock.h"
#include "fuzz.h"
#include "record/session.h"
#include "record/sources/app/program.h"

/* seed_app_ring.py has the same numbers. */
static const struct app_geometry geometry = {
    .size = 4096,
    .rings = 128,
    .used = 384,
    .next = 392,
    .catalog = 408,
    .blocks = 1024,
    .ring_size = 3072,
    .ring_capacity = 2,
    .catalog_capacity = 616,
    .block_size = 1024,
    .block_count = 3,
};

static void ignore_warning(void *context, const char *message)
{
    (void)context;
    (void)message;
}

static void read_region(struct app_collector *collector, int fd)
{
    struct clock_anchor anchor = anchor_measure();
    timebase_add(&collector->timebase, anchor);
    collector->now = anchor.ns;
    collector->generation++;
    struct joined_program *program;
    if (program_create(collector, getpid(), &(struct app_hello){.geometry = geometry}, fd,
                       &program))
        abort();
    for (int round = 0; round < 2; round++) {
        program_note(program, collector->now);
        merge_round(&collector->session->merge, collector->now);
    }
    program_drain(program, collector->now);
    program_destroy(program);
}

/* What is stored must be readable. */
static void check_trace(int fd)
{
    CLEANUP(input_destroy_scoped) struct input *input = NULL;
    if (lseek(fd, 0, SEEK_SET) != 0 || input_open_fd(fd, "the trace", &input))
        abort();
    if (input_run(input))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int region = fuzz_file(data, size), trace = fuzz_file("", 0);
    struct settings settings = {0};
    struct session session = {.settings = &settings, .listener.warn = ignore_warning, .wakers = -1};
    struct app_selection selection = {0};
    if (ftruncate(region, (off_t)geometry.size) || fcntl(region, F_ADD_SEALS, F_SEAL_SHRINK) ||
        writer_create(&(struct writer_options){.fd = trace}, &session.writer) ||
        selection_init(&selection, &settings))
        abort();
    struct app_collector collector = {
        .session = &session, .region_size_max = geometry.size, .types = {&session, &selection}};
    thread_ids_init(&collector.threads, &session);
    read_region(&collector, region);
    if (writer_finish(session.writer, collector.now))
        abort();
    check_trace(trace);
    session_deinit(&session);
    payload_deinit(&collector.payload);
    thread_ids_deinit(&collector.threads);
    type_table_deinit(&collector.types);
    selection_deinit(&selection);
    return 0;
}
