/*
 * No two runs are alike: samples fall by chance, one call in a thousand stalls, and the whole
 * machine is faster at some times than at others. So a row has changed only if its difference is
 * large beside the row itself, large beside the run, and more than chance would give.
 *
 * One cause shows in several rows: an extra fsync is a call, a wait and time on a file, and a new
 * child is also all that it does. Rows are ranked by their difference in time, with a bias towards
 * the kind that says most about the cause.
 */
#include "analysis/diff/changes.h"

#include <math.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/put.h"

#define RATIO_LEAST 1.5 /* of a row's two figures */
#define FUNCTION_RATIO_LEAST 1.25
#define TAIL_RATIO_LEAST 3.0
#define LIKE_RATIO 1.25  /* figures within this are taken for the same */
#define DEVIATIONS 4.0   /* of chance, that a difference must exceed */
#define SHARE_LEAST 0.02 /* of the run's busy time */
#define SHARE_SURE 0.2   /* so much needs no statistics, as with one long sleep */
#define TIME_LEAST (5.0 * MILLISECOND)

enum {
    REQUESTS_LEAST = 10, /* to compare by request */
    COUNT_LEAST = 5,     /* of something new, and for a median */
    TAIL_COUNT_LEAST = 200,
    FUNCTION_SAMPLES_LEAST = 20, /* that tell whether a function has grown */
    SAMPLES_LEAST = 50,          /* that tell the machine's speed */
};

const char *const diff_basis_names[DIFF_BASES] = {NULL, "run", "second", "request"};

static const struct usage_row no_row;

struct comparison {
    struct run_diff *diff;
    double busy;               /* for each unit, in the busier run */
    double sampled[RUN_SIDES]; /* the time in all functions, for each unit */
    uint64_t sample_counts[RUN_SIDES];
    double calls; /* for each unit, in the run that made more */
};

/* At least 1. */
static double ratio_of(double a, double b)
{
    return a == b ? 1 : a && b ? fmax(a / b, b / a) : INFINITY;
}

static const struct usage_row *find_twin(const struct run_usage *run, const struct usage_row *row)
{
    return map_get(&run->by_key, row->key) ?: &no_row;
}

/* ---- The basis ---- */

/*
 * A command may have run longer because it was slower, or because it was given more to do. In the
 * second case most of its calls and spans have grown in number, and most of its functions in time.
 */
static bool has_grown_evenly(const struct run_diff *diff)
{
    int longer_side = diff->runs[AFTER]->length > diff->runs[BEFORE]->length ? AFTER : BEFORE;
    const struct run_usage *longer = diff->runs[longer_side], *shorter = diff->runs[!longer_side];
    double growth = (double)longer->length / (double)shorter->length;
    struct {
        uint64_t grown, all;
    } work = {0}, samples = {0};
    for (size_t i = 0; i < shorter->rows.count; i++) {
        const struct usage_row *row = shorter->rows.items[i];
        bool is_work = (row->kind == USAGE_CALL && !row->is_idle) || row->kind == USAGE_SPAN;
        if (!is_work && (row->kind != USAGE_FUNCTION || row->count < FUNCTION_SAMPLES_LEAST))
            continue;
        __auto_type sum = is_work ? &work : &samples;
        uint64_t count = find_twin(longer, row)->count;
        uint64_t weight = is_work ? MAX(count, row->count) : row->count;
        sum->all += weight;
        if ((double)count > (double)row->count * fmax(LIKE_RATIO, growth / RATIO_LEAST))
            sum->grown += weight;
    }
    return growth > LIKE_RATIO && work.grown * 3 > work.all * 2 &&
           samples.grown * 4 >= samples.all * 3;
}

static struct error *choose_basis(struct run_diff *diff)
{
    const struct run_usage *before = diff->runs[BEFORE], *after = diff->runs[AFTER];
    uint64_t requests = MIN(before->requests, after->requests);
    if (diff->basis == BY_REQUEST && !requests)
        return error_failed("cannot compare by request: the %s trace has none that was served",
                            before->requests ? "second" : "first");
    if (diff->basis == BY_CHOICE)
        diff->basis =
            requests >= REQUESTS_LEAST ? BY_REQUEST
            : before->is_whole_command && after->is_whole_command && !has_grown_evenly(diff)
                ? BY_RUN
                : BY_SECOND;
    for (int side = 0; side < RUN_SIDES; side++)
        diff->units[side] = diff->basis == BY_REQUEST  ? (double)diff->runs[side]->requests
                            : diff->basis == BY_SECOND ? (double)diff->runs[side]->length / SECOND
                                                       : 1;
    return NULL;
}

static void measure_runs(struct comparison *comparison)
{
    const struct run_diff *diff = comparison->diff;
    for (int side = 0; side < RUN_SIDES; side++) {
        const struct run_usage *run = diff->runs[side];
        double times[USAGE_KIND_COUNT] = {0}, calls = 0;
        for (size_t i = 0; i < run->rows.count; i++) {
            const struct usage_row *row = run->rows.items[i];
            /* Threads that tick all the time would make every other time look small. */
            times[row->kind] += row->is_timer ? 0 : (double)row->time / diff->units[side];
            comparison->sample_counts[side] += row->kind == USAGE_FUNCTION ? row->count : 0;
            calls += row->kind == USAGE_CALL ? (double)row->count / diff->units[side] : 0;
        }
        comparison->calls = fmax(comparison->calls, calls);
        comparison->sampled[side] = times[USAGE_FUNCTION];
        double busy = times[USAGE_FUNCTION] + fmax(times[USAGE_CALL], times[USAGE_WAIT]);
        comparison->busy = fmax(comparison->busy, fmax(busy, times[USAGE_PROCESS]));
    }
}

/* ---- Whether a row has changed ---- */

/* As if things came at random. Those that do not vary less, so this errs towards silence. */
static bool counts_differ(const double units[RUN_SIDES], uint64_t before, uint64_t after)
{
    double rates[] = {(double)before / units[BEFORE], (double)after / units[AFTER]};
    double common = (double)(before + after) / (units[BEFORE] + units[AFTER]);
    return ratio_of(rates[BEFORE], rates[AFTER]) >= RATIO_LEAST &&
           fabs(rates[AFTER] - rates[BEFORE]) >=
               DEVIATIONS * sqrt(common / units[BEFORE] + common / units[AFTER]);
}

static bool count_has_changed(const struct comparison *comparison,
                              const struct usage_change *change)
{
    const struct run_diff *diff = comparison->diff;
    const struct usage_row *row = change->row;
    uint64_t before = change->sides[BEFORE]->count, after = change->sides[AFTER]->count;
    /* How many of these there are is chance, and only their time tells. */
    if (row->kind == USAGE_FUNCTION || row->kind == USAGE_WAIT || row->is_idle)
        return false;
    if (row->kind == USAGE_PROCESS || row->is_sync)
        return (!before != !after) || (diff->basis == BY_RUN && before != after) ||
               counts_differ(diff->units, before, after);
    double difference = (double)after / diff->units[AFTER] - (double)before / diff->units[BEFORE];
    if ((row->kind == USAGE_CALL || row->kind == USAGE_FILE) &&
        fabs(difference) < SHARE_LEAST * comparison->calls)
        return false;
    return counts_differ(diff->units, before, after) ||
           (diff->basis == BY_RUN && !before != !after && before + after >= COUNT_LEAST);
}

static bool errors_have_changed(const struct usage_change *change)
{
    const struct usage_row *before = change->sides[BEFORE], *after = change->sides[AFTER];
    double counts[] = {(double)before->count, (double)after->count};
    return before->count && after->count &&
           (counts_differ(counts, before->errors, after->errors) ||
            (change->row->kind == USAGE_REQUEST && !before->errors &&
             after->errors >= COUNT_LEAST));
}

/* If all the other functions have slowed alike, it is the machine that has. */
static bool function_stands_out(const struct comparison *comparison,
                                const struct usage_change *change)
{
    double ratio = ratio_of(change->times[BEFORE], change->times[AFTER]), others[RUN_SIDES];
    for (int side = 0; side < RUN_SIDES; side++) {
        others[side] = comparison->sampled[side] - change->times[side];
        if (comparison->sample_counts[side] - change->sides[side]->count < SAMPLES_LEAST)
            return ratio >= RATIO_LEAST;
    }
    double drift = fmin(fmax(others[AFTER] / others[BEFORE], 1 / RATIO_LEAST), RATIO_LEAST);
    return ratio >= FUNCTION_RATIO_LEAST &&
           ratio_of(change->times[BEFORE] * drift, change->times[AFTER]) >= FUNCTION_RATIO_LEAST;
}

static bool time_has_changed(const struct comparison *comparison, const struct usage_change *change)
{
    const double *units = comparison->diff->units, *times = change->times;
    double difference = fabs(times[AFTER] - times[BEFORE]), variance = 0;
    for (int side = 0; side < RUN_SIDES; side++)
        variance += change->sides[side]->squares / (units[side] * units[side]);
    bool is_function = change->row->kind == USAGE_FUNCTION;
    if (difference * fmin(units[BEFORE], units[AFTER]) < TIME_LEAST ||
        difference < SHARE_LEAST * comparison->busy ||
        !(is_function ? function_stands_out(comparison, change)
                      : ratio_of(times[BEFORE], times[AFTER]) >= RATIO_LEAST))
        return false;
    return difference >= DEVIATIONS * sqrt(variance) ||
           (!is_function && difference >= SHARE_SURE * comparison->busy &&
            ratio_of(times[BEFORE], times[AFTER]) >= 2 * LIKE_RATIO);
}

static double percentile_ratio(const struct usage_change *change, unsigned percent)
{
    return ratio_of((double)distribution_percentile(&change->sides[BEFORE]->durations, percent),
                    (double)distribution_percentile(&change->sides[AFTER]->durations, percent));
}

static bool durations_have_changed(const struct usage_change *change)
{
    const struct usage_row *before = change->sides[BEFORE], *after = change->sides[AFTER];
    uint64_t count = MIN(before->count, after->count);
    double gain = fabs((double)after->time / (double)after->count -
                       (double)before->time / (double)before->count);
    return gain * (double)count >= TIME_LEAST &&
           (percentile_ratio(change, 50) >= (count >= COUNT_LEAST ? RATIO_LEAST : 2) ||
            (count >= TAIL_COUNT_LEAST && percentile_ratio(change, 99) >= TAIL_RATIO_LEAST));
}

/* Whether the row is the same in both runs if its sums are divided by these instead. */
static bool is_alike_by(const struct usage_change *change, double before_units, double after_units)
{
    const struct usage_row *before = change->sides[BEFORE], *after = change->sides[AFTER];
    return ratio_of((double)before->count / before_units, (double)after->count / after_units) <
               RATIO_LEAST &&
           ratio_of((double)before->time / before_units, (double)after->time / after_units) <
               2 * LIKE_RATIO;
}

/* A timer ticks by the clock, and a command starts once, however much work there was. */
static bool is_independent_of_basis(const struct run_diff *diff, const struct usage_change *change)
{
    const struct run_usage *before = diff->runs[BEFORE], *after = diff->runs[AFTER];
    double lengths[] = {(double)before->length, (double)after->length};
    if (change->row->is_timer && diff->basis != BY_SECOND &&
        ratio_of(lengths[BEFORE] / diff->units[BEFORE], lengths[AFTER] / diff->units[AFTER]) >
            LIKE_RATIO &&
        is_alike_by(change, lengths[BEFORE], lengths[AFTER]) &&
        MIN(change->sides[BEFORE]->count, change->sides[AFTER]->count) >= COUNT_LEAST)
        return true;
    return before->is_whole_command && after->is_whole_command &&
           ratio_of(lengths[BEFORE], lengths[AFTER]) > LIKE_RATIO &&
           ratio_of(diff->units[BEFORE], diff->units[AFTER]) > LIKE_RATIO &&
           is_alike_by(change, 1, 1);
}

static bool add_if_changed(struct comparison *comparison, const struct usage_row *before,
                           const struct usage_row *after)
{
    static const double biases[USAGE_KIND_COUNT] = {
        [USAGE_PROCESS] = 0.7, [USAGE_FUNCTION] = 1.4, [USAGE_CALL] = 1.4,    [USAGE_WAIT] = 1.1,
        [USAGE_FILE] = 1,      [USAGE_PEER] = 1.2,     [USAGE_REQUEST] = 1.2, [USAGE_SPAN] = 1.2,
    };
    static const double new_process_bias = 2, saving_bias = 0.7;
    struct run_diff *diff = comparison->diff;
    struct usage_change change = {after == &no_row ? before : after, {before, after}};
    enum usage_kind kind = change.row->kind;
    if (!diff->runs[BEFORE]->has_kind[kind] || !diff->runs[AFTER]->has_kind[kind])
        return true;
    bool is_timed = kind == USAGE_REQUEST || kind == USAGE_SPAN;
    bool has_durations = is_timed && before->count && after->count;
    bool is_recounted = count_has_changed(comparison, &change);
    bool is_new_process = is_recounted && kind == USAGE_PROCESS;
    for (int side = 0; side < RUN_SIDES; side++)
        change.times[side] =
            (double)(is_new_process ? change.sides[side]->lifetime : change.sides[side]->time) /
            diff->units[side];
    bool has_changed =
        (is_recounted || (!has_durations && time_has_changed(comparison, &change))) &&
        !is_independent_of_basis(diff, &change);
    change.has_other_errors = errors_have_changed(&change);
    if (!has_changed && !change.has_other_errors &&
        !(has_durations && durations_have_changed(&change)))
        return true;
    double gain = change.times[AFTER] - change.times[BEFORE];
    change.is_outcome = is_timed || before->is_traced || after->is_traced;
    change.weight = fabs(gain) * (is_new_process ? new_process_bias : biases[kind]) *
                    (gain < 0 ? saving_bias : 1);
    return ARRAY_PUSH(&diff->changes, change);
}

static int compare_changes(const void *left_pointer, const void *right_pointer)
{
    const struct usage_change *left = left_pointer, *right = right_pointer;
    if (left->is_outcome != right->is_outcome)
        return left->is_outcome ? 1 : -1;
    if (left->weight != right->weight)
        return left->weight > right->weight ? -1 : 1;
    return strcmp(left->row->name, right->row->name)
               ?: strcmp(left->row->detail, right->row->detail);
}

/* ---- What the reader should know ---- */

static void add_notes(struct run_diff *diff)
{
    static const char *const ordinals[] = {"first", "second"};
    static const char *const kinds[USAGE_KIND_COUNT] = {
        [USAGE_FUNCTION] = "samples, so functions",
        [USAGE_CALL] = "system calls, so calls and files",
        [USAGE_WAIT] = "waits, so those",
        [USAGE_REQUEST] = "requests, so requests and peers",
    };
    double waiting[RUN_SIDES];
    for (int side = 0; side < RUN_SIDES; side++) {
        const struct run_usage *run = diff->runs[side];
        waiting[side] = (double)run->runnable / ((double)run->running + (double)run->runnable + 1);
        for (size_t kind = 0; kind < USAGE_KIND_COUNT; kind++)
            if (kinds[kind] && !run->has_kind[kind] && diff->runs[!side]->has_kind[kind])
                buffer_printf(&diff->notes, "The %s trace has no %s are not compared.%c",
                              ordinals[side], kinds[kind], 0);
        if (run->has_gaps)
            buffer_printf(&diff->notes,
                          "The %s trace lost events, so its figures may be too low.%c",
                          ordinals[side], 0);
        if (run->has_untimed_samples)
            buffer_printf(&diff->notes,
                          "The %s trace does not say how long a sample is; each counts as 1 ms.%c",
                          ordinals[side], 0);
    }
    if (diff->runs[BEFORE]->running && diff->runs[AFTER]->running &&
        fabs(waiting[AFTER] - waiting[BEFORE]) >= SHARE_SURE)
        buffer_printf(&diff->notes,
                      "Threads that could run waited for a CPU %.0f%% of that time before, and "
                      "%.0f%% after.%c",
                      100 * waiting[BEFORE], 100 * waiting[AFTER], 0);
}

/* Temporary files differ in the middle of their names: /tmp/ccRzwOJG.s, /tmp/tmp.sNDVrR3Ol1. */
static uint64_t shape_of_path(const char *path)
{
    const char *name = basename(path), *extension = strrchr(name, '.');
    size_t extension_length = extension && strlen(extension) <= 5 ? strlen(extension) : 0;
    return XXH3_64bits_withSeed(path, (size_t)(name - path) + strnlen(name, 2),
                                XXH3_64bits(extension, extension_length));
}

/* A file that only one run has is passed over if only the other has one of the same shape. */
static bool compare_rows(struct comparison *comparison)
{
    const struct run_usage *const *runs = comparison->diff->runs;
    struct map shapes[RUN_SIDES] = {0};
    bool has_memory = true;
    for (int side = 0; side < RUN_SIDES; side++) {
        for (size_t i = 0; i < runs[side]->rows.count; i++) {
            struct usage_row *row = runs[side]->rows.items[i];
            if (row->kind == USAGE_FILE && find_twin(runs[!side], row) == &no_row)
                has_memory &= map_put(&shapes[side], shape_of_path(row->name), row);
        }
    }
    for (int side = 0; side < RUN_SIDES; side++) {
        for (size_t i = 0; i < runs[side]->rows.count; i++) {
            const struct usage_row *row = runs[side]->rows.items[i];
            const struct usage_row *twin = find_twin(runs[!side], row);
            bool is_renamed = twin == &no_row && row->kind == USAGE_FILE &&
                              map_get(&shapes[!side], shape_of_path(row->name));
            if (is_renamed || (side == BEFORE && twin != &no_row))
                continue;
            has_memory &= side == BEFORE ? add_if_changed(comparison, row, twin)
                                         : add_if_changed(comparison, twin, row);
        }
    }
    map_deinit(&shapes[BEFORE]);
    map_deinit(&shapes[AFTER]);
    return has_memory;
}

struct error *diff_compare(struct run_diff *diff)
{
    struct comparison comparison = {diff};
    TRY(choose_basis(diff));
    measure_runs(&comparison);
    bool has_memory = compare_rows(&comparison);
    if (diff->changes.count)
        qsort(diff->changes.items, diff->changes.count, sizeof *diff->changes.items,
              compare_changes);
    add_notes(diff);
    return has_memory && !diff->notes.failed ? NULL : error_no_memory();
}

void diff_deinit(struct run_diff *diff)
{
    free(diff->changes.items);
    buffer_deinit(&diff->notes);
}
