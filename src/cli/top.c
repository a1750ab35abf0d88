/* One thread reads the events a stretch at a time, and draws and takes keys in between. */
#include <getopt.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>

#include "base/escape.h"
#include "base/units.h"
#include "cli/origin.h"
#include "cli/reading.h"
#include "cli/top_output.h"
#include "input/puller.h"
#include "output/top/monitor.h"
#include "output/top/terminal.h"
#include "record/launch.h"

#define PERIOD_LEAST (100 * MILLISECOND)
#define PERIOD_MOST (3600 * SECOND)
/* How often totals and the status are drawn anew, and a missed signal is noticed. */
#define TICK (250 * MILLISECOND)
/* A recorder that has flushed has sent all events up to about then. */
#define FLUSH_ALLOWANCE (20 * MILLISECOND)
#define STALL_LEAST (3 * SECOND)

enum {
    OPTION_REFRESH = OPTION_AFTER_READING,
    EVENTS_IN_A_STRETCH = 1 << 14,
    TEXT_WIDTH = 100,
    TEXT_HEIGHT = 60,
};

extern const struct command top_command;

static volatile sig_atomic_t stop_signal;

struct top_screen {
    struct origin origin;
    const char *debug_dir, *where;
    bool is_interactive;
    struct held_output held;

    struct input *input;
    struct reading reading;
    struct puller puller;
    struct top_monitor monitor;
    uint64_t last_data; /* when it came */
    bool is_leaving;
    _Atomic uint64_t events_sent,
        time_sent; /* by our own recorder, which sets them in this order */

    struct terminal terminal;
    struct screen_state state;
    struct canvas canvas;
    struct top_snapshot *totals;
    struct buffer title;
    uint64_t next_draw;
    uint64_t periods_drawn;
};

static struct error *parse_options(struct top_screen *top, int argc, char **argv)
{
    struct reading_options reading = READING_OPTIONS_DEFAULT;
    for (int id; (id = cli_next_option(&top_command, argc, argv)) != OPTION_END;) {
        struct error *error = NULL;
        if (origin_has_option(&top->origin, id))
            TRY(origin_take_option(&top->origin, id));
        else if (id != OPTION_REFRESH)
            TRY(reading_take_option(&reading, id));
        else if ((error = parse_duration(optarg, &top->monitor.period)))
            return error_wrap(error, "--refresh");
    }
    if (top->monitor.period < PERIOD_LEAST || top->monitor.period > PERIOD_MOST)
        return error_usage("--refresh must be from 100ms to 1h");
    top->debug_dir = reading.debug_dir;
    top->where = reading.where;
    struct settings *settings = &top->origin.settings;
    settings->default_interval = MIN(top->monitor.period / 10, LIVE_COUNTER_INTERVAL);
    /* Nothing here shows waits, and their stacks are not free. */
    if (!settings->only.count && !ARRAY_PUSH(&settings->without, "waits"))
        return error_no_memory();
    return origin_take_operands(&top->origin, argc, argv);
}

static struct error *add_event(void *context, const struct event *event)
{
    struct top_screen *top = context;
    TRY(monitor_add(&top->monitor, event));
    bool is_due = top->is_interactive && top->monitor.events[SPAN_ALL] % EVENTS_IN_A_STRETCH == 0;
    return is_due ? puller_give_event(&top->puller, event) : NULL;
}

static struct error *add_gap(void *context)
{
    replay_add_damage(&((struct top_screen *)context)->monitor.replay);
    return NULL;
}

static struct error *finish(void *context)
{
    return monitor_finish(&((struct top_screen *)context)->monitor);
}

static void note_progress(void *held, const struct recorder_progress *progress)
{
    struct top_screen *top = CONTAINER_OF(held, struct top_screen, held);
    top->events_sent = progress->events;
    top->time_sent = progress->elapsed;
}

static void write_title(struct top_screen *top)
{
    const struct input_summary *summary = input_summary(top->input);
    const char *host = attribute_find(summary->attributes, summary->attribute_count, "host");
    const char *target = attribute_find(summary->attributes, summary->attribute_count, "target");
    AUTO_BUFFER struct buffer title = {0};
    origin_put_short_names(&top->origin, &title);
    buffer_append_text(&title, title.size && target ? ": " : "");
    buffer_printf(&title, "%.200s%s%s", target ?: "", host ? " on " : "", host ?: "");
    escape_terminal(&top->title, title.data, title.size);
}

static struct error *open_input(struct top_screen *top)
{
    if (top->is_interactive) {
        TRY(terminal_check());
        top->origin.listener =
            (struct recorder_listener){&top->held, held_output_warn, note_progress};
    }
    if (top->is_interactive && top->origin.settings.target == TARGET_COMMAND)
        TRY(held_output_divert(&top->held));
    top->origin.shows_progress = !top->is_interactive;
    struct error *error = origin_open(&top->origin, &top->input);
    held_output_undivert(&top->held);
    TRY(error);
    TRY(input_use_native_shapes(top->input));
    TRY(reading_init(&top->reading, top->input, top->where, top->debug_dir));
    input_fold_stacks(top->input, FOLD_ALL);
    top->monitor.keeps_history = top->is_interactive;
    monitor_init(&top->monitor, input_summary(top->input), top->reading.filter);
    write_title(top);
    return input_add_hooks(top->input,
                           &(struct hooks){NULL, top, add_event, NULL, add_gap, finish});
}

static const char *describe_status(const struct top_screen *top, struct short_text *text)
{
    const struct input_summary *summary = input_summary(top->input);
    if (!top->is_interactive || top->puller.result == PULL_END)
        return !summary->complete ? "cut short or damaged" : top->is_interactive ? "ended" : "";
    if (top->is_leaving)
        return "stopping";
    if (summary->can_rewind)
        return "reading";
    uint64_t silence = clock_now() - top->last_data;
    if (silence < STALL_LEAST || origin_is_live(&top->origin))
        return "live";
    snprintf(text->text, sizeof text->text, "no data for %u s", (unsigned)(silence / SECOND));
    return text->text;
}

static struct error *compose(struct top_screen *top)
{
    struct top_snapshot *snapshot = screen_period(&top->state, &top->monitor.history);
    if (!snapshot) {
        snapshot_destroy_scoped(&top->totals);
        if (!(snapshot = top->totals = monitor_totals(&top->monitor)))
            return error_no_memory();
    }
    struct short_text status;
    AUTO_BUFFER struct buffer warning = {0};
    held_output_describe(&top->held, &warning);
    struct screen_facts facts = {buffer_text(&top->title), describe_status(top, &status),
                                 warning.size ? buffer_text(&warning) : NULL,
                                 top->monitor.lost[SPAN_ALL], snapshot == top->totals};
    screen_draw(&top->canvas, &top->state, snapshot, &facts);
    return NULL;
}

static uint64_t count_periods(const struct top_screen *top)
{
    return top->monitor.history.forgotten + top->monitor.history.kept.count;
}

static struct error *draw(struct top_screen *top)
{
    if (!terminal_fit(&top->canvas))
        return error_no_memory();
    TRY(compose(top));
    /* The rest of a pipeline, such as ssh, has the terminal as its standard error. */
    if (!input_summary(top->input)->can_rewind)
        terminal_distrust();
    terminal_show(&top->terminal, &top->canvas);
    bool is_settled = count_periods(top) && !input_summary(top->input)->can_rewind;
    top->next_draw = clock_now() + (is_settled ? SECOND : TICK);
    top->periods_drawn = count_periods(top);
    return NULL;
}

static struct error *print_totals(struct top_screen *top)
{
    top->is_interactive = false;
    top->state = screen_first_state(false);
    top->state.showing = SHOW_TOTALS;
    if (!canvas_reset(&top->canvas, TEXT_WIDTH, TEXT_HEIGHT))
        return error_no_memory();
    TRY(compose(top));
    AUTO_BUFFER struct buffer out = {0};
    canvas_write(&top->canvas, &out);
    return out.failed ? error_no_memory() : cli_write(out.data, out.size);
}

/* A recording is ended as by Ctrl-C, and is read to its end. */
static void leave(struct top_screen *top)
{
    if (origin_is_live(&top->origin))
        kill(getpid(), SIGINT);
    top->is_leaving = true;
    top->next_draw = 0;
}

static struct error *take_keys(struct top_screen *top)
{
    for (enum key_action action; terminal_take_key(&action);) {
        const struct top_history *history = &top->monitor.history;
        if (action == ACTION_QUIT)
            leave(top);
        screen_act(&top->state, action, history,
                   screen_period(&top->state, history) ?: top->totals);
        TRY(draw(top));
    }
    return NULL;
}

static struct error *read_a_stretch(struct top_screen *top)
{
    uint64_t events = top->monitor.events[SPAN_ALL];
    enum pull_result result = puller_next(&top->puller);
    if (top->monitor.events[SPAN_ALL] != events)
        top->last_data = clock_now();
    if (result == PULL_END) {
        top->state.showing = top->state.showing == SHOW_CHOSEN ? SHOW_CHOSEN : SHOW_TOTALS;
        top->next_draw = 0;
    }
    /* Time passes for a silent target too, but only the recorder can tell silence from delay. */
    uint64_t elapsed = top->time_sent;
    if (elapsed > FLUSH_ALLOWANCE && top->monitor.events[SPAN_ALL] >= top->events_sent &&
        !monitor_advance(&top->monitor, reading_time(top->input, elapsed - FLUSH_ALLOWANCE)))
        return error_no_memory();
    return top->puller.error && top->puller.error->kind != ERROR_DAMAGED ? TAKE(top->puller.error)
                                                                         : NULL;
}

/* False if the terminal has gone. */
static bool await_work(const struct top_screen *top)
{
    enum pull_result result = top->puller.result;
    struct pollfd watched[] = {{top->is_leaving ? -1 : fileno(top->terminal.keyboard), POLLIN},
                               {result == PULL_BLOCKED ? top->puller.blocked_on : -1, POLLIN}};
    poll(watched, COUNT_OF(watched), result == PULL_EVENT ? 0 : (int)(TICK / MILLISECOND));
    return !(watched[0].revents & (POLLHUP | POLLERR));
}

static void note_signal(int number)
{
    stop_signal = number;
}

static bool is_over(const struct top_screen *top)
{
    return origin_is_live(&top->origin) ? top->puller.result == PULL_END : top->is_leaving;
}

static struct error *interact(struct top_screen *top)
{
    bool is_file = input_summary(top->input)->can_rewind;
    const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        if (signal(signals[i], note_signal) == SIG_IGN)
            signal(signals[i], SIG_IGN);
    input_set_listener(top->input, (struct input_listener){&top->held, held_output_warn});
    TRY(puller_init(&top->puller, top->input));
    TRY(terminal_open(&top->terminal, cli_use_colour(STDOUT_FILENO)));
    top->state = screen_first_state(true);
    top->state.showing = is_file ? SHOW_TOTALS : SHOW_LATEST;
    top->last_data = clock_now();
    while (!is_over(top)) {
        if (top->puller.result != PULL_END)
            TRY(read_a_stretch(top));
        bool has_new_period = count_periods(top) != top->periods_drawn && !is_file;
        if (has_new_period || clock_now() >= top->next_draw)
            TRY(draw(top));
        TRY(take_keys(top));
        if (is_over(top))
            break;
        if ((!await_work(top) || stop_signal) && !top->is_leaving)
            leave(top);
    }
    return TAKE(top->puller.error);
}

static struct error *show(struct top_screen *top, int argc, char **argv)
{
    TRY(parse_options(top, argc, argv));
    TRY(open_input(top));
    bool was_interactive = top->is_interactive;
    AUTO_ERROR struct error *error = was_interactive ? interact(top) : input_run(top->input);
    terminal_close(&top->terminal);
    held_output_release(&top->held);
    bool has_result = !error || error->kind == ERROR_DAMAGED;
    /* A recording cannot be opened again, so what it found stays in view. */
    if (has_result && (!was_interactive || (origin_is_live(&top->origin) && !top->is_leaving)))
        TRY(print_totals(top));
    return TAKE(error);
}

static int run(int argc, char **argv)
{
    setlocale(LC_CTYPE, "");
    struct top_screen top = {
        .origin.may_record = true,
        .is_interactive = isatty(STDOUT_FILENO),
        .held = HELD_OUTPUT_NONE,
        .monitor.period = SECOND,
    };
    struct error *error = show(&top, argc, argv);
    puller_deinit(&top.puller);
    monitor_deinit(&top.monitor);
    reading_deinit(&top.reading);
    input_destroy(top.input);
    snapshot_destroy_scoped(&top.totals);
    canvas_deinit(&top.canvas);
    buffer_deinit(&top.title);
    int status = origin_conclude(&top.origin, error);
    held_output_deinit(&top.held);
    return !status && stop_signal && stop_signal != SIGINT ? STATUS_SIGNAL_BASE + stop_signal
                                                           : status;
}

static const struct cli_option options[] = {
    {OPTION_REFRESH, "refresh", "TIME", "the length of each period (default 1s)"},
    {0},
};

const struct command top_command = {
    .name = "top",
    .summary = "watch CPUs, threads, functions, calls and counters on one screen",
    .usage = "[OPTIONS] {FILE... | - | -- COMMAND... | -p PID[,PID...] | --cgroup PATH | -a}",
    .description =
        "Shows the CPUs, the busiest threads, the hottest functions, the slowest calls,\n"
        "counters and losses: each second of a live target or a pipe, or all of a file.\n"
        "Press ? for the keys, and q to quit. A command's own output is shown afterwards.\n"
        "If standard output is not a terminal, prints the totals once, at the end.",
    .options = {options, input_options, filter_options, naming_options, recording_options},
    .examples = "weft top -p 1234\n"
                "weft top -- make -j8\n"
                "# another machine, keeping a copy\n"
                "ssh -n board weft record -o - -a | tee -i board.weft | weft top -\n"
                "# step through a recording with the arrow keys\n"
                "weft top trace.weft",
    .run = run,
};
