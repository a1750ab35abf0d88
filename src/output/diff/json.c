#include "base/json.h"
#include "output/diff/diff.h"

static const char *const side_keys[RUN_SIDES] = {"before", "after"};

static void put_change(struct json *json, const struct usage_change *change)
{
    enum usage_kind kind = change->row->kind;
    json_open_object(json, NULL);
    json_text(json, "kind", usage_kind_names[kind]);
    json_text(json, "name", change->row->name);
    json_text(json, "detail", *change->row->detail ? change->row->detail : NULL);
    json_real(json, "change", change->times[AFTER] - change->times[BEFORE]);
    for (int side = 0; side < RUN_SIDES; side++) {
        const struct usage_row *row = change->sides[side];
        json_open_object(json, side_keys[side]);
        json_unsigned(json, "count", row->count);
        json_unsigned(json, "errors", row->errors);
        json_unsigned(json, "time", row->time);
        if (kind == USAGE_PROCESS)
            json_unsigned(json, "lifetime", row->lifetime);
        if (kind == USAGE_REQUEST || kind == USAGE_SPAN || kind == USAGE_PEER) {
            json_unsigned_if(json, "p50", distribution_percentile(&row->durations, 50), row->count);
            json_unsigned_if(json, "p99", distribution_percentile(&row->durations, 99), row->count);
        }
        json_close_object(json);
    }
    json_close_object(json);
}

void diff_write_json(const struct run_diff *diff, const char *const names[RUN_SIDES],
                     struct buffer *out)
{
    struct json json = {out};
    json_open_object(&json, NULL);
    json_text(&json, "by", diff_basis_names[diff->basis]);
    for (int side = 0; side < RUN_SIDES; side++) {
        json_open_object(&json, side_keys[side]);
        json_text(&json, "trace", names[side]);
        json_unsigned(&json, "duration", diff->runs[side]->duration);
        json_unsigned(&json, "requests", diff->runs[side]->requests);
        json_close_object(&json);
    }
    json_open_array(&json, "changes");
    for (size_t i = 0; i < diff->changes.count; i++) {
        json_break_line(&json, 2);
        put_change(&json, &diff->changes.items[i]);
    }
    json_close_array(&json);
    json_open_array(&json, "notes");
    const char *notes = (const char *)diff->notes.data;
    for (size_t at = 0; at < diff->notes.size; at += strlen(notes + at) + 1)
        json_text(&json, NULL, notes + at);
    json_close_array(&json);
    json_close_object(&json);
    json_end_line(&json);
}
