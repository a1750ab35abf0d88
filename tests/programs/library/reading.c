/* reading SCENARIO ARGUMENT...: uses libweft on stored traces and pipes. */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <unistd.h>

#include "check.h"

static struct weft_input *open_trace(const char *path)
{
    struct weft_input *input;
    OK(weft_input_open(path, &input));
    return input;
}

static const struct weft_event *next(struct weft_input *input)
{
    const struct weft_event *event;
    OK(weft_input_next(input, -1, &event));
    CHECK(!event == weft_input_has_ended(input));
    return event;
}

static void show_rest(struct weft_input *input)
{
    for (const struct weft_event *event; (event = next(input));)
        show(event);
    weft_input_close(input);
}

/* TRACE [FILTER] */
static void pull(char **arguments)
{
    int fd = open(arguments[0], O_RDONLY);
    struct weft_input *input;
    OK(weft_input_open_fd(fd, &input));
    CHECK(close(fd) == 0);
    FAILS(weft_input_set_filter(input, "no_such_field == 1"), "no_such_field");
    OK(weft_input_set_filter(input, arguments[1]));
    show_rest(input);
}

/* TRACE TRACE */
static void merge(char **arguments)
{
    struct weft_input *input;
    OK(weft_input_open_merged((const char *const *)arguments, 2, &input));
    for (int pass = 0; pass < 2; pass++) {
        for (const struct weft_event *event; (event = next(input));) {
            printf("%s ", weft_event_host(event));
            show(event);
        }
        OK(weft_input_seek(input, 0));
        CHECK(next(input));
        OK(weft_input_seek(input, 0));
    }
    weft_input_close(input);
}

/* TRACE TIME...: after each seek, shows three events. */
static void seek(char **arguments)
{
    struct weft_input *input = open_trace(arguments[0]);
    struct weft_field *ret = weft_input_field(input, "ret");
    OK(weft_input_set_filter(input, "ts > 0"));
    while (*++arguments) {
        struct weft_error *error = weft_input_seek(input, strtoull(*arguments, NULL, 10));
        if (error)
            puts(weft_error_message(error));
        const struct weft_event *event;
        for (int i = 0; !error && i < 3 && (event = next(input)); i++) {
            struct weft_value by_handle = weft_event_value(event, ret);
            struct weft_value by_name = weft_event_field(event, "ret");
            CHECK(memcmp(&by_handle, &by_name, sizeof by_name) == 0);
            show(event);
        }
        weft_error_destroy(error);
    }
    weft_input_close(input);
}

struct tally {
    struct weft_input *input;
    int inits, finishes, result;
    uint64_t events, sum, limit;
};

static int begin_tally(struct weft_input *input, void **state)
{
    struct tally *tally = *state;
    tally->input = input;
    tally->inits++;
    return 0;
}

static int add_to_tally(const struct weft_event *event, void *state)
{
    struct tally *tally = state;
    tally->sum += weft_event_time(event);
    if (++tally->events != tally->limit)
        return 0;
    FAILS(weft_input_run(tally->input), "a hook cannot");
    FAILS(weft_input_seek(tally->input, 0), "a hook cannot");
    if (!tally->result)
        weft_input_stop(tally->input);
    return tally->result;
}

static void end_tally(void *state)
{
    ((struct tally *)state)->finishes++;
}

static struct weft_input *open_tallied(const char *path, struct tally *tally)
{
    struct weft_input *input = open_trace(path);
    struct weft_hooks hooks = {sizeof hooks, begin_tally, add_to_tally, end_tally,
                               .context = tally};
    OK(weft_input_set_hooks(input, &hooks));
    return input;
}

static int refuse(struct weft_input *input, void **state)
{
    (void)state;
    return weft_input_fail(input, "not %d", 42);
}

/* TRACE */
static void hooks(char **arguments)
{
    for (int result = -1; result <= 1; result++) {
        struct tally tally = {.limit = 5, .result = result};
        struct weft_input *input = open_tallied(arguments[0], &tally);
        check_error(weft_input_run(input), result < 0 ? "returning -1" : NULL, __LINE__);
        CHECK(tally.events == 5 && tally.inits == 1 && tally.finishes == 1);
        FAILS(weft_input_run(input), "has ended");
        weft_input_close(input);
        CHECK(tally.finishes == 1);
    }

    struct tally tally = {0};
    struct weft_input *input = open_tallied(arguments[0], &tally);
    struct weft_input *other = open_trace(arguments[0]);
    struct weft_hooks read = {sizeof read};
    weft_input_get_hooks(other, &read);
    CHECK(!read.init && !read.event && !read.finish);
    weft_input_get_hooks(input, &read);
    CHECK(read.init == begin_tally && read.event == add_to_tally && read.context == &tally);
    CHECK(next(input) && next(input) && tally.events == 2);
    weft_input_close(input);
    CHECK(tally.finishes == 1);

    FAILS(weft_input_set_hooks(other, &(struct weft_hooks){0}), "sizeof(struct weft_hooks)");
    read.init = refuse;
    OK(weft_input_set_hooks(other, &read));
    FAILS(weft_input_run(other), "not 42");
    weft_input_close(other);
    CHECK(tally.events == 2 && tally.finishes == 1);
}

static void *run_input(void *input)
{
    OK(weft_input_run(input));
    return NULL;
}

/* TRACE TRACE: one input is run and the other pulled and then run, at the same time. */
static void threads(char **arguments)
{
    struct tally tallies[2] = {{0}};
    pthread_t running[2];
    for (int i = 0; i < 2; i++) {
        struct weft_input *input = open_tallied(arguments[i], &tallies[i]);
        CHECK(i == 0 || next(input));
        pthread_create(&running[i], NULL, run_input, input);
    }
    for (int i = 0; i < 2; i++) {
        pthread_join(running[i], NULL);
        printf("%" PRIu64 " %" PRIu64 "\n", tallies[i].events, tallies[i].sum);
        weft_input_close(tallies[i].input);
    }
}

/* Standard input. Says when it has nothing to do; a second thread stops it at a byte on FD. */
static void *stop_at_byte(void *input)
{
    char byte;
    if (read(atoi(getenv("FD")), &byte, 1) == 1)
        weft_input_stop(input);
    return NULL;
}

static struct weft_error *say_idle(void *state)
{
    (void)state;
    puts("idle");
    fflush(stdout);
    return NULL;
}

static int show_event(const struct weft_event *event, void *state)
{
    (void)state;
    show(event);
    return 0;
}

/* poll|run */
static void stream(char **arguments)
{
    struct weft_input *input = open_trace("-");
    struct weft_hooks hooks = {sizeof hooks, .event = show_event, .idle = say_idle};
    OK(weft_input_set_hooks(input, &hooks));
    pthread_t thread;
    pthread_create(&thread, NULL, stop_at_byte, input);
    struct pollfd watched = {.events = POLLIN};
    OK(weft_input_descriptor(input, &watched.fd));
    if (strcmp(arguments[0], "run") == 0)
        OK(weft_input_run(input));
    for (int fruitless = 0; !weft_input_has_ended(input);) {
        const struct weft_event *event;
        CHECK(poll(&watched, 1, -1) == 1);
        OK(weft_input_next(input, 0, &event));
        CHECK(event || ++fruitless < 100);
    }
    pthread_join(thread, NULL);
    weft_input_close(input);
}

/* TRACE text|json */
static void display(char **arguments)
{
    struct weft_input *input = open_trace(arguments[0]);
    bool is_json = strcmp(arguments[1], "json") == 0;
    OK(weft_input_set_display(input, stdout, is_json ? WEFT_DISPLAY_JSON : WEFT_DISPLAY_TEXT));
    OK(weft_input_run(input));
    weft_input_close(input);
}

/* TRACE COPY */
static void copy(char **arguments)
{
    struct weft_input *input = open_trace(arguments[0]);
    struct weft_writer *writer;
    OK(weft_writer_open(arguments[1], input, &writer));
    for (const struct weft_event *event; (event = next(input));)
        OK(weft_writer_copy(writer, input, event));
    weft_input_close(input);
    OK(weft_writer_close(writer));
}

/* TRACE */
static void invent(char **arguments)
{
    static const struct weft_field_definition fields[] = {
        {"u", WEFT_KIND_UNSIGNED}, {"i", WEFT_KIND_SIGNED},      {"yes", WEFT_KIND_BOOL},
        {"real", WEFT_KIND_FLOAT}, {"text", WEFT_KIND_STRING},   {"data", WEFT_KIND_BYTES},
        {"u", WEFT_KIND_BOOL},     {"list", WEFT_KIND_SEQUENCE},
    };
    struct weft_writer *writer;
    const struct weft_type *type;
    FAILS(weft_writer_open("/nonexistent/trace", NULL, &writer), "No such file");
    OK(weft_writer_open(arguments[0], NULL, &writer));
    FAILS(weft_writer_define(writer, "own:bad", fields, 7, &type), "a name of its own");
    FAILS(weft_writer_define(writer, "own:bad", fields + 7, 1, &type), "'list'");
    OK(weft_writer_define(writer, "own:all", fields, 6, &type));
    union weft_datum values[] = {
        {UINT64_MAX},      {.as_signed = -5},        {256},
        {.as_float = 1.5}, {.as_bytes = {"abc", 2}}, {.as_bytes = {NULL, 0}},
    };
    struct weft_new_event event = {sizeof event,          type, values, 1000,
                                   "a-name-that-is-long", 7,    8,      3};
    OK(weft_writer_add(writer, &event));
    OK(weft_writer_flush(writer));
    event = (struct weft_new_event){sizeof event, type, values, .time = 999, .cpu = -1};
    FAILS(weft_writer_add(writer, &event), "time order");
    event.time = 2000;
    OK(weft_writer_add(writer, &event));
    values[4].as_bytes.length = SIZE_MAX;
    FAILS(weft_writer_add(writer, &event), "too large");
    OK(weft_writer_close(writer));
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"pull", pull},       {"merge", merge},
        {"seek", seek},       {"hooks", hooks},
        {"threads", threads}, {"stream", stream},
        {"display", display}, {"copy", copy},
        {"invent", invent},   {0},
    };
    return argc < 2 || run_scenario(scenarios, argv);
}
