#include "record/sources/counters/pollers.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>

#include "base/clock.h"

#define WAITING_READINGS_MAX 65536
#define WAITING_NEWS_MAX (1 << 20)
#define BATCH_SIZE 128
#define STACK_SIZE (1 << 20)

/* How long the recorder waits for a thread. The shared one is slow only on a loaded machine. */
#define PATIENCE (250 * MILLISECOND)
#define SHARED_PATIENCE (2 * SECOND)

/* In a thrifty recording, a reader that takes more CPU time than its budget skips rounds. */
#define DEAR_PERIOD (100 * MILLISECOND)
#define BUDGET (100 * MICROSECOND)
#define DEAR_BUDGET (250 * MICROSECOND)

struct process_notice {
    enum process_news kind;
    int32_t pid;
};

struct news_list {
    struct process_notice *items;
    size_t count;
    size_t capacity;
};

struct reading_sink {
    struct pollers *pollers;
    struct counter_reader *reader;
    bool is_full_round;
    bool is_last_round;
    size_t count;
    struct reading batch[BATCH_SIZE];
};

struct poller {
    ARRAY(struct counter_reader *) readers;
    bool is_shared;
    struct reading_sink sink;
    struct news_list news;
    uint64_t next_full_round;
    pthread_t thread;
    /* Under the lock. */
    bool is_running;
    bool has_read;
    struct counter_reader *busy_with;
};

struct pollers {
    struct counter_catalog *catalog;
    uint64_t interval;
    bool is_thrifty;
    uint64_t origin; /* rounds are whole periods from here, so that they coincide */
    ARRAY(struct poller) all;
    size_t started_count;

    pthread_mutex_t lock; /* for the rest; never held while reading */
    pthread_cond_t changed;
    unsigned references;
    bool is_resting;
    bool is_stopping;
    bool has_stopped;
    struct reading_list readings;
    struct news_list news;
    ARRAY(char *) warnings;
};

static void add_reading(struct reading_sink *sink, struct reading reading)
{
    if (!counter_is_wanted(reading.counter))
        return;
    reading.is_last = sink->is_last_round;
    sink->batch[sink->count++] = reading;
    if (sink->count == BATCH_SIZE)
        sink_flush(sink);
}

void sink_add(struct reading_sink *sink, const struct counter *counter, double value)
{
    add_reading(sink, (struct reading){0, counter, value, -1, 0});
}

void sink_add_cpu(struct reading_sink *sink, const struct counter *counter, int32_t cpu,
                  double value)
{
    add_reading(sink, (struct reading){0, counter, value, cpu, 0});
}

void sink_add_process(struct reading_sink *sink, const struct counter *counter, int32_t pid,
                      double value)
{
    add_reading(sink, (struct reading){0, counter, value, -1, pid});
}

void sink_flush(struct reading_sink *sink)
{
    struct pollers *pollers = sink->pollers;
    struct reading_list *readings = &pollers->readings;
    if (!sink->count)
        return;
    pthread_mutex_lock(&pollers->lock);
    /* Reading the clock under the lock keeps the readings of all threads in order. */
    uint64_t now = clock_now();
    if (!pollers->has_stopped && ARRAY_RESERVE(readings, readings->count + sink->count)) {
        for (size_t i = 0; i < sink->count; i++) {
            sink->batch[i].ts = now;
            readings->items[readings->count++] = sink->batch[i];
        }
    }
    pthread_mutex_unlock(&pollers->lock);
    sink->count = 0;
}

/* With the lock held. */
static void add_warning(struct pollers *pollers, const char *text)
{
    char *copy = strdup(text);
    if (copy && !ARRAY_PUSH(&pollers->warnings, copy))
        free(copy);
}

void sink_warn(struct reading_sink *sink, const char *format, ...)
{
    if (sink->reader->has_warned)
        return;
    sink->reader->has_warned = true;
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    pthread_mutex_lock(&sink->pollers->lock);
    add_warning(sink->pollers, text);
    pthread_mutex_unlock(&sink->pollers->lock);
}

bool sink_is_full_round(const struct reading_sink *sink)
{
    return sink->is_full_round;
}

static uint64_t next_round(const struct pollers *pollers, uint64_t now, uint64_t period)
{
    return now + period - (now - pollers->origin) % period;
}

static uint64_t period_of(const struct pollers *pollers, const struct counter_reader *reader)
{
    if (!pollers->is_thrifty)
        return pollers->interval;
    /* One slow reading is chance, and must not open a gap. */
    uint64_t cost = MIN(reader->costs[0], reader->costs[1]);
    if (reader->class->is_dear)
        return DEAR_PERIOD * (1 + cost / DEAR_BUDGET);
    return pollers->interval * (1 + cost / BUDGET);
}

static void run_reader(struct poller *poller, struct counter_reader *reader, bool is_last)
{
    struct reading_sink *sink = &poller->sink;
    /* The clock is a system call, so costs are sampled. */
    bool is_timed = sink->pollers->is_thrifty && sink->is_full_round;
    uint64_t before = is_timed ? clock_read(CLOCK_THREAD_CPUTIME_ID) : 0;
    __atomic_store_n(&poller->busy_with, reader, __ATOMIC_RELAXED);
    reader->class->read(reader, sink);
    sink_flush(sink);
    if (is_timed) {
        reader->costs[1] = reader->costs[0];
        reader->costs[0] = clock_read(CLOCK_THREAD_CPUTIME_ID) - before;
    }
    if (is_last && reader->class->finish)
        reader->class->finish(reader, sink);
}

/* Returns when the next round is due. */
static uint64_t run_round(struct poller *poller, bool is_last)
{
    struct reading_sink *sink = &poller->sink;
    const struct pollers *pollers = sink->pollers;
    uint64_t now = clock_now();
    bool is_full_round = !pollers->is_thrifty || is_last || now >= poller->next_full_round;
    sink->is_last_round = is_last;
    if (is_full_round)
        poller->next_full_round = next_round(pollers, now, DEAR_PERIOD);
    uint64_t due = TIME_NEVER;
    for (size_t i = 0; i < poller->readers.count; i++) {
        struct counter_reader *reader = sink->reader = poller->readers.items[i];
        for (size_t n = 0; reader->class->follow && n < poller->news.count; n++)
            reader->class->follow(reader, sink, poller->news.items[n].kind,
                                  poller->news.items[n].pid);
        sink_flush(sink);
        if (is_last || now >= reader->due) {
            /* A reader that skips rounds must not skip all of the full ones. */
            sink->is_full_round = is_full_round || period_of(pollers, reader) > pollers->interval;
            run_reader(poller, reader, is_last);
            reader->due = next_round(pollers, now, period_of(pollers, reader));
        }
        due = MIN(due, reader->due);
    }
    poller->news.count = 0;
    /* After a round that overran, it rests instead of catching up. */
    return MAX(due, next_round(pollers, clock_now(), pollers->interval));
}

static void free_pollers(struct pollers *pollers)
{
    for (size_t i = 0; i < pollers->all.count; i++) {
        free(pollers->all.items[i].readers.items);
        free(pollers->all.items[i].news.items);
    }
    while (pollers->warnings.count)
        free(pollers->warnings.items[--pollers->warnings.count]);
    if (pollers->catalog)
        catalog_destroy(pollers->catalog);
    pthread_cond_destroy(&pollers->changed);
    pthread_mutex_destroy(&pollers->lock);
    free(pollers->all.items);
    free(pollers->readings.items);
    free(pollers->news.items);
    free(pollers->warnings.items);
    free(pollers);
}

static void unlock_and_release(struct pollers *pollers)
{
    bool is_last = --pollers->references == 0;
    pthread_mutex_unlock(&pollers->lock);
    if (is_last)
        free_pollers(pollers);
}

/* With the lock held. False once the time has come. */
static bool wait_for_change(struct pollers *pollers, uint64_t deadline)
{
    struct timespec time = timespec_from(deadline);
    return pthread_cond_clockwait(&pollers->changed, &pollers->lock, CLOCK_MONOTONIC, &time) == 0;
}

static void *run_poller(void *argument)
{
    struct poller *poller = argument;
    struct pollers *pollers = poller->sink.pollers;
    pthread_setname_np(pthread_self(), "weft-counters");
    pthread_mutex_lock(&pollers->lock);
    for (bool is_last = false; !is_last && !pollers->has_stopped;) {
        is_last = pollers->is_stopping;
        uint64_t due = clock_now() + pollers->interval;
        if (is_last || pollers->readings.count < WAITING_READINGS_MAX) {
            if (poller->is_shared) {
                struct news_list empty = poller->news;
                poller->news = pollers->news;
                pollers->news = empty;
            }
            pthread_mutex_unlock(&pollers->lock);
            due = run_round(poller, is_last);
            pthread_mutex_lock(&pollers->lock);
        }
        if (!poller->has_read)
            pthread_cond_broadcast(&pollers->changed);
        poller->has_read = true;
        uint64_t rested = MAX(due, next_round(pollers, clock_now(), DEAR_PERIOD));
        while (!pollers->is_stopping &&
               wait_for_change(pollers, pollers->is_resting ? rested : due))
            continue;
    }
    poller->is_running = false;
    pthread_cond_broadcast(&pollers->changed);
    unlock_and_release(pollers);
    return NULL;
}

static bool assign_reader(struct pollers *pollers, struct counter_reader *reader)
{
    struct poller *poller = NULL;
    bool is_shared = !reader->class->may_block;
    for (size_t i = 0; is_shared && i < pollers->all.count; i++)
        if (pollers->all.items[i].is_shared)
            poller = &pollers->all.items[i];
    if (!poller) {
        if (!ARRAY_RESERVE(&pollers->all, pollers->all.count + 1))
            return false;
        poller = &pollers->all.items[pollers->all.count++];
        *poller = (struct poller){.is_shared = is_shared, .sink.pollers = pollers};
    }
    return ARRAY_PUSH(&poller->readers, reader);
}

struct pollers *pollers_create(struct counter_catalog *catalog, uint64_t interval, bool is_thrifty)
{
    struct pollers *pollers = malloc(sizeof *pollers);
    if (!pollers)
        return NULL;
    *pollers = (struct pollers){
        .interval = interval,
        .is_thrifty = is_thrifty,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .references = 1,
    };
    for (size_t i = 0; i < catalog->readers.count; i++) {
        struct counter_reader *reader = catalog->readers.items[i];
        if (reader->is_wanted && reader->class->read && !assign_reader(pollers, reader)) {
            free_pollers(pollers);
            return NULL;
        }
    }
    pollers->catalog = catalog;
    return pollers;
}

/* With the lock held. */
static int start_thread(struct pollers *pollers, struct poller *poller)
{
    sigset_t signals;
    sigfillset(&signals);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    int code = pthread_attr_setsigmask_np(&attributes, &signals);
    if (!code)
        code = pthread_create(&poller->thread, &attributes, run_poller, poller);
    pthread_attr_destroy(&attributes);
    poller->is_running = !code;
    pollers->references += !code;
    pollers->started_count += !code;
    return code;
}

static uint64_t patience_with(const struct poller *poller)
{
    return poller->is_shared ? SHARED_PATIENCE : PATIENCE;
}

struct error *pollers_start(struct pollers *pollers)
{
    pthread_mutex_lock(&pollers->lock);
    pollers->origin = clock_now();
    int code = 0;
    for (size_t i = 0; !code && i < pollers->all.count; i++)
        code = start_thread(pollers, &pollers->all.items[i]);
    for (size_t i = 0; !code && i < pollers->all.count; i++) {
        const struct poller *poller = &pollers->all.items[i];
        uint64_t deadline = pollers->origin + patience_with(poller);
        while (!poller->has_read && wait_for_change(pollers, deadline))
            continue;
    }
    pthread_mutex_unlock(&pollers->lock);
    return code ? error_system(code, "cannot start a thread to read counters") : NULL;
}

/* With the lock held. */
static void abandon(struct pollers *pollers, struct poller *poller)
{
    const struct counter_reader *reader = __atomic_load_n(&poller->busy_with, __ATOMIC_RELAXED);
    char text[1024];
    snprintf(text, sizeof text, "%s did not answer in time; the recording ends without %s",
             (reader ? reader : poller->readers.items[0])->subject,
             poller->has_read ? "its last reading" : "any reading of it");
    add_warning(pollers, text);
    pthread_detach(poller->thread);
}

void pollers_rest(struct pollers *pollers, bool is_resting)
{
    pthread_mutex_lock(&pollers->lock);
    pollers->is_resting = is_resting;
    pthread_cond_broadcast(&pollers->changed);
    pthread_mutex_unlock(&pollers->lock);
}

void pollers_ask_to_stop(struct pollers *pollers)
{
    pthread_mutex_lock(&pollers->lock);
    pollers->is_stopping = true;
    pthread_cond_broadcast(&pollers->changed);
    pthread_mutex_unlock(&pollers->lock);
}

void pollers_stop(struct pollers *pollers)
{
    pollers_ask_to_stop(pollers);
    pthread_mutex_lock(&pollers->lock);
    uint64_t now = clock_now();
    while (pollers->started_count) {
        struct poller *poller = &pollers->all.items[--pollers->started_count];
        while (poller->is_running && wait_for_change(pollers, now + patience_with(poller)))
            continue;
        /* A thread that has said that it ended no longer needs the lock. */
        if (poller->is_running)
            abandon(pollers, poller);
        else
            pthread_join(poller->thread, NULL);
    }
    pollers->has_stopped = true;
    pthread_mutex_unlock(&pollers->lock);
}

void pollers_destroy(struct pollers *pollers)
{
    pollers_stop(pollers);
    pthread_mutex_lock(&pollers->lock);
    unlock_and_release(pollers);
}

void pollers_tell(struct pollers *pollers, enum process_news news, int32_t pid)
{
    bool is_heard = false;
    for (size_t i = 0; i < pollers->all.count; i++)
        is_heard |= pollers->all.items[i].is_shared;
    pthread_mutex_lock(&pollers->lock);
    if (is_heard && pollers->news.count < WAITING_NEWS_MAX &&
        (!ARRAY_PUSH(&pollers->news, (struct process_notice){news, pid}) ||
         pollers->news.count == WAITING_NEWS_MAX))
        add_warning(pollers, "too many processes began between readings; some have no counters");
    pthread_mutex_unlock(&pollers->lock);
}

void pollers_take_readings(struct pollers *pollers, struct reading_list *readings)
{
    pthread_mutex_lock(&pollers->lock);
    size_t count = pollers->readings.count;
    if (count && ARRAY_RESERVE(readings, readings->count + count)) {
        memcpy(readings->items + readings->count, pollers->readings.items,
               count * sizeof(struct reading));
        readings->count += count;
        pollers->readings.count = 0;
    }
    pthread_mutex_unlock(&pollers->lock);
}

char *pollers_take_warning(struct pollers *pollers)
{
    char *warning = NULL;
    pthread_mutex_lock(&pollers->lock);
    if (pollers->warnings.count) {
        char **items = pollers->warnings.items;
        warning = items[0];
        memmove(items, items + 1, --pollers->warnings.count * sizeof(char *));
    }
    pthread_mutex_unlock(&pollers->lock);
    return warning;
}
