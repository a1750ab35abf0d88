/*
 * The library's writers against the recorder's reader, in one process and at one address, so that
 * ThreadSanitizer sees both sides. Usage: ring_race CONTROL. Prints what was read and lost.
 */
#include <assert.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>

#include "record/sources/app/region.h"
#undef LIKELY
#undef UNLIKELY
#include "libweft-trace/internal.h"

enum {
    WAVES = 3,
    WRITERS = 4,
    EVENTS = 10000,
    RINGS = WAVES * WRITERS + 1,
    TEXT_MAX = 20000
};

struct follower {
    struct chain_reader reader;
    uint64_t writer;
    uint64_t next; /* the number that the next event must have */
    uint64_t lost;
};

static char letters[TEXT_MAX + 32];
static bool finished;
static pid_t first_writer;

static size_t text_size(uint64_t number)
{
    return number % 1000 == 0 ? TEXT_MAX : number % 97;
}

/* Waits until another writer has gone, in a way that gives ThreadSanitizer no order between them.
 */
static void outlive_first_writer(void)
{
    pid_t tid;
    while (!(tid = __atomic_load_n(&first_writer, __ATOMIC_RELAXED)) ||
           tgkill(getpid(), tid, 0) == 0)
        usleep(1000);
}

static void *write_events(void *writer)
{
    if ((uintptr_t)writer == 1)
        __atomic_store_n(&first_writer, gettid(), __ATOMIC_RELAXED);
    if ((uintptr_t)writer == WRITERS)
        outlive_first_writer(); /* and so takes over its ring */
    for (uint64_t i = 0; i < EVENTS; i++) {
        if (i % 4)
            WEFT_EVENT(race, plain, WEFT_FIELD(writer, writer), WEFT_FIELD(number, i));
        else
            WEFT_EVENT(race, text, WEFT_FIELD(writer, writer), WEFT_FIELD(number, i),
                       WEFT_FIELD_TEXT(text, letters + i % 32, text_size(i)));
    }
    return NULL;
}

static void *run_writers(void *unused)
{
    for (uintptr_t wave = 0; wave < WAVES; wave++) {
        pthread_t threads[WRITERS];
        for (uintptr_t i = 0; i < WRITERS; i++)
            pthread_create(&threads[i], NULL, write_events, (void *)(wave * WRITERS + i + 1));
        for (size_t i = 0; i < WRITERS; i++)
            pthread_join(threads[i], NULL);
    }
    STORE(finished, true);
    return unused;
}

/* Returns 1 for an event. Every gap in the numbers must have been declared, exactly, before it. */
static int read_record(struct follower *ring)
{
    static uint64_t words[TEXT_MAX];
    struct app_record record;
    assert(chain_reader_copy(&ring->reader, &record, sizeof(record)));
    assert(record.size - sizeof(record) <= sizeof(words));
    assert(chain_reader_copy(&ring->reader, words, record.size - sizeof(record)));
    if (record.type == APP_RECORD_THREAD) {
        assert(ring->next == 0 || ring->next == EVENTS);
        ring->writer = ring->next = 0;
    } else if (record.type == APP_RECORD_GAP) {
        ring->next += words[0] - ring->lost;
        ring->lost = words[0];
    } else {
        assert(record.type >= APP_RECORD_FIRST_EVENT && words[1] == ring->next++);
        assert(!ring->writer || ring->writer == words[0]);
        ring->writer = words[0];
        assert(words[1] % 4 || (words[2] == text_size(words[1]) &&
                                memcmp(&words[3], letters + words[1] % 32, words[2]) == 0));
    }
    return record.type >= APP_RECORD_FIRST_EVENT;
}

static void listen_to_self(const char *control)
{
    char name[32], invitation[200];
    snprintf(name, sizeof(name), "ring-race/%d", getpid());
    struct sockaddr_un address;
    socklen_t size = app_socket_address(&address, name, strlen(name));
    int listener = socket(AF_UNIX, SOCK_SEQPACKET, 0), beacon = socket(AF_UNIX, SOCK_DGRAM, 0);
    assert(bind(listener, (struct sockaddr *)&address, size) == 0 && listen(listener, 1) == 0 &&
           bind(beacon, (struct sockaddr *)&address, size) == 0);
    snprintf(invitation, sizeof(invitation),
             "key=1 socket=%s control=%s ring=65536 pool=1048576 on=*", name, control);
    setenv(APP_ENVIRONMENT, invitation, 1);
}

int main(int argc, char **argv)
{
    for (size_t i = 0; i < sizeof(letters); i++)
        letters[i] = (char)('a' + i * i % 26);
    assert(argc == 2);
    listen_to_self(argv[1]);
    weft_app_start();
    const struct recorder_link *link = weft_app_process.recordings[0].link;
    struct mapped_region region = {link->base, link->geometry};
    struct follower rings[RINGS] = {0};
    for (uint32_t i = 0; i < RINGS; i++)
        chain_reader_init(&rings[i].reader, &region, i);

    pthread_t writers;
    pthread_create(&writers, NULL, run_writers, NULL);
    uint64_t read = 0, lost = 0;
    for (bool last = false; !last; usleep(200)) {
        last = LOAD(finished);
        for (size_t i = 0; i < RINGS; i++) {
            assert(chain_reader_note(&rings[i].reader));
            while (chain_reader_left(&rings[i].reader))
                read += read_record(&rings[i]);
        }
    }
    pthread_join(writers, NULL);
    for (size_t i = 0; i < RINGS; i++)
        lost += rings[i].reader.lost;
    printf("%lu %lu %d\n", read, lost + link->region->lost, WAVES * WRITERS * EVENTS);
    return 0;
}
