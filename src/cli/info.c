#include "base/escape.h"
#include "base/json.h"
#include "base/map.h"
#include "base/units.h"
#include "cli/origin.h"
#include "input/input.h"
#include "model/fields.h"
#include "model/losses.h"
#include "store/interner.h"

enum {
    OPTION_JSON = OPTION_LONG_ONLY,
    /* A loss's reason is a value, so a trace could hold any number of them. */
    REASONS_MAX = 256,
    REASON_LENGTH_MAX = 512,
    LABEL_WIDTH = 12,
};

extern const struct command info_command;

/* Counts by name. */
struct name_tally {
    struct interner names;
    ARRAY(uint64_t) counts;
};

struct tally_row {
    const char *name;
    size_t length;
    uint64_t count;
};

struct census {
    struct map by_type; /* of struct type_count */
    struct name_tally names;
    struct name_tally reasons;
    uint64_t events;
    struct losses lost;
    uint64_t stacks;
    uint64_t incomplete_stacks;
};

struct type_count {
    const struct event_type *type;
    uint64_t count;
    bool is_loss;
};

static void tally_deinit(struct name_tally *tally)
{
    interner_deinit(&tally->names);
    free(tally->counts.items);
}

static void census_deinit(struct census *census)
{
    map_deinit_and_free(&census->by_type);
    tally_deinit(&census->names);
    tally_deinit(&census->reasons);
}

static struct error *tally_add(struct name_tally *tally, struct value name, uint64_t count)
{
    uint32_t number = intern(&tally->names, name.data, name.length);
    if (!number || (number > tally->counts.count && !ARRAY_PUSH(&tally->counts, 0)))
        return error_no_memory();
    tally->counts.items[number - 1] += count;
    return NULL;
}

static int compare_rows(const void *first, const void *second)
{
    const struct tally_row *a = first;
    const struct tally_row *b = second;
    if (a->count != b->count)
        return a->count > b->count ? -1 : 1;
    int order = memcmp(a->name, b->name, MIN(a->length, b->length));
    return order ? order : (a->length > b->length) - (a->length < b->length);
}

/* Largest first. Without memory, NULL, and that is noted in `out`. */
static struct tally_row *tally_sorted(const struct name_tally *tally, struct buffer *out)
{
    struct tally_row *rows = calloc(tally->counts.count + 1, sizeof *rows);
    out->failed |= !rows;
    for (size_t i = 0; rows && i < tally->counts.count; i++) {
        rows[i].name = interner_key(&tally->names, i + 1, &rows[i].length);
        rows[i].count = tally->counts.items[i];
    }
    if (rows)
        qsort(rows, tally->counts.count, sizeof *rows, compare_rows);
    return rows;
}

static struct error *count_loss(struct census *census, const struct event *event)
{
    struct loss loss = loss_of(event);
    struct value reason = loss.reason.length ? loss.reason : value_text("unknown");
    reason.length = MIN(reason.length, (uint32_t)REASON_LENGTH_MAX);
    if (census->reasons.counts.count >= REASONS_MAX)
        reason = value_text("other");
    losses_add(&census->lost, loss);
    return tally_add(&census->reasons, reason, loss.count);
}

static struct error *count_event(void *context, const struct event *event)
{
    struct census *census = context;
    const struct event_type *type = event->type;
    struct type_count *known = map_get(&census->by_type, (uintptr_t)type);
    if (UNLIKELY(!known)) {
        known = map_get_or_allocate(&census->by_type, (uintptr_t)type, sizeof *known);
        if (!known)
            return error_no_memory();
        known->type = type;
        known->is_loss = type_is_loss(type);
    }
    known->count++;
    if (event->stack) {
        census->stacks++;
        census->incomplete_stacks += event->stack->end != STACK_ROOT;
    }
    return known->is_loss ? count_loss(census, event) : NULL;
}

static struct error *sum_by_name(void *context)
{
    struct census *census = context;
    MAP_FOR_EACH (entry, &census->by_type) {
        const struct type_count *known = entry->value;
        census->events += known->count;
        TRY(tally_add(&census->names, value_text(known->type->name), known->count));
    }
    return NULL;
}

static void put_json_tally(struct json *json, const char *key, const struct name_tally *tally)
{
    AUTO_FREE struct tally_row *rows = tally_sorted(tally, json->out);
    json_open_object(json, key);
    for (size_t i = 0; rows && i < tally->counts.count; i++) {
        json_key(json, rows[i].name, rows[i].length);
        json_unsigned(json, NULL, rows[i].count);
    }
    json_close_object(json);
}

static void put_json(struct buffer *out, const struct census *census,
                     const struct input_summary *summary)
{
    struct json *json = &(struct json){out};
    json_open_object(json, NULL);
    json_unsigned(json, "events", census->events);
    json_unsigned(json, "lost", census->lost.events);
    json_unsigned(json, "uncounted_losses", census->lost.uncounted);
    json_bool(json, "complete", summary->complete);
    json_unsigned(json, "start", summary->start);
    json_unsigned(json, "end", summary->end);
    json_unsigned(json, "duration", summary->end - summary->start);
    json_unsigned(json, "bytes", summary->bytes);
    json_unsigned(json, "stacks", census->stacks);
    json_unsigned(json, "incomplete_stacks", census->incomplete_stacks);
    put_json_tally(json, "counts", &census->names);
    put_json_tally(json, "lost_by_reason", &census->reasons);
    json_open_object(json, "attributes");
    for (size_t i = 0; i < summary->attribute_count; i++)
        json_text(json, summary->attributes[i].key, summary->attributes[i].value);
    json_close_object(json);
    json_close_object(json);
    json_end_line(json);
}

static void put_label(struct buffer *out, const char *label, size_t width)
{
    size_t start = out->size;
    escape_terminal_text(out, label);
    buffer_printf(out, "%*s  ", (int)(width - MIN(width, out->size - start)), "");
}

static void put_text_tally(struct buffer *out, const char *title, const struct name_tally *tally)
{
    AUTO_FREE struct tally_row *rows = tally_sorted(tally, out);
    if (!rows || !tally->counts.count)
        return;
    int width = (int)strlen(format_count(rows[0].count).text);
    buffer_printf(out, "\n%s:\n", title);
    for (size_t i = 0; i < tally->counts.count; i++) {
        buffer_printf(out, "  %*s  ", width,
                      rows[i].count ? format_count(rows[i].count).text : "?");
        escape_terminal(out, rows[i].name, rows[i].length);
        buffer_append_text(out, "\n");
    }
}

static void put_text_attributes(struct buffer *out, const struct input_summary *summary)
{
    size_t width = 0;
    for (size_t i = 0; i < summary->attribute_count; i++)
        width = MAX(width, strnlen(summary->attributes[i].key, 2 * (size_t)LABEL_WIDTH));
    buffer_append_text(out, summary->attribute_count ? "\nRecording:\n" : "");
    for (size_t i = 0; i < summary->attribute_count; i++) {
        buffer_append_text(out, "  ");
        put_label(out, summary->attributes[i].key, width);
        escape_terminal_text(out, summary->attributes[i].value);
        buffer_append_text(out, "\n");
    }
}

static void put_text(struct buffer *out, const struct census *census,
                     const struct input_summary *summary)
{
    buffer_printf(out, "Complete  %s\n", summary->complete ? "yes" : "no");
    buffer_printf(out, "Duration  %s\n", format_duration(summary->end - summary->start).text);
    buffer_printf(out, "Size      %s", format_size(summary->bytes).text);
    if (census->events)
        buffer_printf(out, " (%.2f bytes an event)",
                      (double)summary->bytes / (double)census->events);
    buffer_printf(out, "\nEvents    %s\n", format_count(census->events).text);
    buffer_printf(out, "Lost      %s\n", format_losses(census->lost, "0").text);
    if (census->stacks)
        buffer_printf(out, "Stacks    %s, of which %s (%.2f%%) do not reach the root\n",
                      format_count(census->stacks).text,
                      format_count(census->incomplete_stacks).text,
                      100.0 * (double)census->incomplete_stacks / (double)census->stacks);
    put_text_attributes(out, summary);
    put_text_tally(out, "Lost, by reason", &census->reasons);
    put_text_tally(out, "Events, by name", &census->names);
}

static struct error *describe(int argc, char **argv)
{
    bool json = false;
    CLEANUP(origin_deinit) struct origin origin = {.shows_progress = true};
    for (int id; (id = cli_next_option(&info_command, argc, argv)) != OPTION_END;) {
        if (id == OPTION_JSON)
            json = true;
        else
            TRY(origin_take_option(&origin, id));
    }
    TRY(origin_take_operands(&origin, argc, argv));
    CLEANUP(input_destroy_scoped) struct input *input = NULL;
    TRY(origin_open(&origin, &input));
    CLEANUP(census_deinit) struct census census = {0};
    TRY(input_add_hooks(
        input, &(struct hooks){.context = &census, .event = count_event, .end = sum_by_name}));
    AUTO_ERROR struct error *error = input_run(input);
    if (error && error->kind != ERROR_DAMAGED)
        return TAKE(error);
    AUTO_BUFFER struct buffer out = {0};
    (json ? put_json : put_text)(&out, &census, input_summary(input));
    if (out.failed)
        return error_no_memory();
    TRY(cli_write(out.data, out.size));
    return TAKE(error);
}

static int run(int argc, char **argv)
{
    return cli_finish(describe(argc, argv));
}

static const struct cli_option options[] = {
    {OPTION_JSON, "json", NULL, "write one JSON object"},
    {0},
};

const struct command info_command = {
    .name = "info",
    .summary = "say what a trace holds, and whether it is whole",
    .usage = "[--json] " TRACES_USAGE,
    .description = "Reads all of a trace (default: trace.weft) and says how it was recorded, how\n"
                   "many events of each name it holds, and how many were lost. Exits with 3 if it\n"
                   "is cut short or damaged; the figures are then those of the readable part.",
    .options = {options, input_options},
    .examples = "weft info trace.weft\n"
                "# Fail if any event was lost:\n"
                "weft info --json trace.weft | jq -e '.lost + .uncounted_losses == 0'",
    .run = run,
};
