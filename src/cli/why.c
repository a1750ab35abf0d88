#include <getopt.h>

#include "base/units.h"
#include "cli/origin.h"
#include "cli/reading.h"
#include "output/why/answer.h"

extern const struct command why_command;

enum {
    OPTION_JSON = OPTION_AFTER_READING,
    OPTION_SPAN,
    OPTION_TID,
    OPTION_ALL,
    OPTION_TAIL,
};

struct question {
    struct origin origin;
    struct reading_options reading;
    const char *span;
    uint64_t tid;
    double tail_percent;
    bool json, in_full;
};

struct answer {
    struct span_finder *finder;
    struct timeline *timeline;
    struct span_instance span;
    struct span_tail tail;
    uint64_t start;
    struct error *damage;
};

static void answer_deinit(struct answer *answer)
{
    span_finder_destroy_scoped(&answer->finder);
    timeline_destroy_scoped(&answer->timeline);
    error_destroy(answer->damage);
}

static struct error *parse_percent(const char *text, double *percent)
{
    char *end;
    *percent = strtod(text, &end);
    if (end == text || end[*end == '%'] || !(*percent > 0 && *percent <= 100))
        return error_usage("--tail: '%s' is not a percentage above 0 and up to 100, such as 1%%",
                           text);
    return NULL;
}

static struct error *parse_options(struct question *question, int argc, char **argv)
{
    for (int id; (id = cli_next_option(&why_command, argc, argv)) != OPTION_END;) {
        struct error *error = NULL;
        if (id == OPTION_JSON)
            question->json = true;
        else if (id == OPTION_ALL)
            question->in_full = true;
        else if (id == OPTION_SPAN)
            question->span = optarg;
        else if (id == OPTION_TAIL)
            TRY(parse_percent(optarg, &question->tail_percent));
        else if (id == OPTION_TID && (error = parse_count(optarg, 1, INT32_MAX, &question->tid)))
            return error_wrap(error, "--tid");
        else if (origin_has_option(&question->origin, id))
            TRY(origin_take_option(&question->origin, id));
        else if (id != OPTION_TID)
            TRY(reading_take_option(&question->reading, id));
    }
    if (question->tid && (question->span || question->reading.where))
        return error_usage(
            "--tid asks about a thread's time, so it goes without --span and --where\n"
            "for a span on one thread, give: --span NAME --where 'tid == %d'",
            (int)question->tid);
    if (question->tid && question->tail_percent > 0)
        return error_usage("--tid asks about a thread's time, so it goes without --tail");
    question->origin.reads_again = !question->tid;
    return origin_take_operands(&question->origin, argc, argv);
}

static struct error *open_pass(struct question *question, const char *where, struct input **input,
                               struct reading *reading)
{
    TRY(origin_open(&question->origin, input));
    TRY(input_use_native_shapes(*input));
    TRY(reading_init(reading, *input, where, question->reading.debug_dir));
    input_fold_stacks(*input, question->reading.all_frames ? FOLD_NONE : FOLD_CALLERS);
    return NULL;
}

/* What was readable of a damaged trace still gives an answer. */
static struct error *run_pass(struct reading *reading, struct answer *answer)
{
    struct error *error = reading_run(reading);
    if (!error || error->kind != ERROR_DAMAGED)
        return error;
    error_destroy(answer->damage);
    answer->damage = error;
    return NULL;
}

static bool is_open(const struct question *question)
{
    const struct reading_options *options = &question->reading;
    return !question->span && !options->where && !options->from && options->to == TIME_NEVER &&
           question->tail_percent <= 0;
}

static struct error *choose_span(struct question *question, struct answer *answer,
                                 bool may_skip_calls)
{
    const struct reading_options *options = &question->reading;
    CLEANUP(input_destroy_scoped) struct input *input = NULL;
    CLEANUP(reading_deinit) struct reading reading = {0};
    TRY(open_pass(question, options->where, &input, &reading));
    struct span_query query = {question->span,
                               reading.filter,
                               reading_time(input, options->from),
                               reading_time(input, options->to),
                               question->tail_percent,
                               may_skip_calls};
    TRY(span_finder_create(input, &query, &answer->finder));
    TRY(run_pass(&reading, answer));
    if (span_finder_needs_calls(answer->finder)) {
        span_finder_destroy(TAKE(answer->finder));
        return NULL;
    }
    size_t count;
    const struct span_instance *spans = span_finder_results(answer->finder, &count);
    if (query.tail_percent > 0)
        return count ? span_finder_tail(answer->finder, &answer->tail)
                     : span_finder_explain_nothing(answer->finder);
    if (count)
        answer->span = spans[0];
    bool is_found = is_open(question) ? span_finder_choose(answer->finder, &answer->span) : count;
    return is_found ? NULL : span_finder_explain_nothing(answer->finder);
}

static struct error *settle_thread(struct question *question, const struct input *input,
                                   struct answer *answer)
{
    struct span_instance *span = &answer->span;
    uint64_t end = input_summary(input)->end;
    if (span->ts >= end)
        return error_failed("--from is after the trace's end, at %s",
                            format_duration(end - answer->start).text);
    span->dur = MIN(span->dur, end - span->ts);
    bool is_whole = !question->reading.from && question->reading.to == TIME_NEVER;
    if (!timeline_find_thread(answer->timeline, span, is_whole))
        return error_failed("no thread %d was traced\nfor the threads, see: weft report",
                            span->task.tid);
    return NULL;
}

static struct error *gather(struct question *question, struct answer *answer)
{
    CLEANUP(input_destroy_scoped) struct input *input = NULL;
    CLEANUP(reading_deinit) struct reading reading = {0};
    TRY(open_pass(question, NULL, &input, &reading));
    answer->start = input_summary(input)->start;
    if (question->tid) {
        uint64_t from = reading_time(input, question->reading.from);
        answer->span =
            (struct span_instance){.ts = from,
                                   .dur = reading_time(input, question->reading.to) - from,
                                   .task.tid = (int32_t)question->tid};
    }
    const struct span_tail *tail = &answer->tail;
    TRY(timeline_create(input, tail->instances ?: &answer->span,
                        tail->instances ? tail->slow + tail->typical : 1, &answer->timeline));
    timeline_set_debug_dir(answer->timeline, question->reading.debug_dir);
    TRY(run_pass(&reading, answer));
    return question->tid ? settle_thread(question, input, answer) : NULL;
}

static struct error *explain(struct question *question, struct answer *answer)
{
    if (!question->tid && is_open(question))
        TRY(choose_span(question, answer, true));
    if (!question->tid && !answer->finder)
        TRY(choose_span(question, answer, false));
    TRY(gather(question, answer));
    CLEANUP(critical_path_deinit) struct critical_path path = {0};
    TRY(answer->tail.instances ? critical_path_of_tail(answer->timeline, &answer->tail, &path)
                               : critical_path_find(answer->timeline, &answer->span, &path));
    AUTO_BUFFER struct buffer out = {0};
    if (question->json)
        critical_path_json(&path, &out);
    else
        critical_path_text(&path, answer->start, question->in_full, cli_use_colour(STDOUT_FILENO),
                           &out);
    return out.failed ? error_no_memory() : cli_write(out.data, out.size);
}

static int run(int argc, char **argv)
{
    struct question question = {.origin.shows_progress = true, .reading = READING_OPTIONS_DEFAULT};
    CLEANUP(answer_deinit) struct answer answer = {0};
    struct error *error = parse_options(&question, argc, argv);
    if (!error)
        error = explain(&question, &answer);
    /* What was asked for may be in the part that is missing. */
    if (answer.damage && error && error->system_code == 0) {
        answer.damage = error_hint(answer.damage, "%s", error->message);
        error_destroy(TAKE(error));
    }
    return origin_conclude(&question.origin, error ? error : TAKE(answer.damage));
}

static const struct cli_option options[] = {
    {OPTION_SPAN, "span", "NAME",
     "the slowest instance of this request, application span,\nprobed function or system call"},
    {OPTION_TAIL, "tail", "PERCENT",
     "the slowest part together, such as 1%, set against\ntypical ones"},
    {OPTION_TID, "tid", "TID", "this thread, between --from and --to"},
    {OPTION_ALL, "all", NULL, "every share of the time, with its stack"},
    {OPTION_JSON, "json", NULL, "one JSON object with the whole path; times are in\nnanoseconds"},
    {0},
};

const struct command why_command = {
    .name = "why",
    .summary = "say what made a request, a span or a thread slow",
    .usage = "[OPTIONS] " TRACES_USAGE,
    .description =
        "Follows each wait to the request or the thread that ended it, across threads and\n"
        "processes, to what really took the time. Without --span or --tid, it explains the\n"
        "request or span that is furthest above its kind, or a command's whole run. The\n"
        "default FILE is trace.weft.",
    .options = {options, input_options, filter_options, range_options, summary_options},
    .examples = "weft record -- ./server && weft why\n"
                "# what the slowest 1% of requests have in common\n"
                "weft why --tail 1%\n"
                "# the slowest checkout, and the slowest fsync of one thread\n"
                "weft why --span checkout app.weft\n"
                "weft why --span fsync --where 'tid == 4242' app.weft\n"
                "# half a second of one thread\n"
                "weft why --tid 4242 --from 1.5s --to 2s app.weft",
    .run = run,
};
