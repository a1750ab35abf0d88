#include "output/events/json.h"
#include "output/profile/profile.h"

static void put_histogram(struct json *json, const struct distribution *durations)
{
    uint64_t bins[BIN_COUNT];
    distribution_bins(durations, bins);
    json_open_array(json, "histogram");
    for (unsigned bin = 0; bin < BIN_COUNT; bin++) {
        if (!bins[bin])
            continue;
        json_open_object(json, NULL);
        json_unsigned(json, "from", bin_least(bin));
        json_unsigned(json, "to", bin_most(bin));
        json_unsigned(json, "count", bins[bin]);
        json_close_object(json);
    }
    json_close_array(json);
}

static void put_stacks(struct json *json, const struct latency_row *row)
{
    json_open_array(json, "stacks");
    for (size_t i = 0; i < row->stacks.count; i++) {
        const struct weighted_stack *weighted = row->stacks.items[i];
        json_open_object(json, NULL);
        json_unsigned(json, "count", weighted->count);
        json_unsigned(json, "total", weighted->total);
        json_put_stack(json, weighted->stack);
        json_close_object(json);
    }
    json_close_array(json);
}

static void put_row(struct json *json, const struct latency_row *row)
{
    const struct distribution *durations = &row->durations;
    uint64_t count = durations->count;
    json_break_line(json, 2);
    json_open_object(json, NULL);
    json_text(json, "kind", latency_kind_names[row->activity->kind]);
    json_text(json, "name", row->activity->name);
    if (row->activity->kind == LATENCY_SERVED || row->activity->kind == LATENCY_MADE)
        json_text(json, "role", row->activity->kind == LATENCY_SERVED ? "server" : "client");
    json_unsigned(json, "count", count);
    json_unsigned(json, "untimed", row->untimed);
    json_unsigned(json, "total", durations->total);
    json_unsigned_if(json, "mean", count ? durations->total / count : 0, count);
    json_unsigned_if(json, "min", durations->shortest, count);
    json_unsigned_if(json, "max", durations->longest, count);
    json_unsigned_if(json, "p50", distribution_percentile(durations, 50), count);
    json_unsigned_if(json, "p99", distribution_percentile(durations, 99), count);
    put_histogram(json, durations);
    put_stacks(json, row);
    json_close_object(json);
}

void latency_json_begin(const struct latency_profile *latency, struct json *json)
{
    const struct input_summary *summary = latency->summary;
    json_open_object(json, NULL);
    json_unsigned(json, "start", summary->start);
    json_unsigned(json, "end", summary->end);
    json_unsigned(json, "lost", latency->replay.lost.events);
    json_unsigned(json, "uncounted_losses", latency->replay.lost.uncounted);
    json_bool(json, "complete", summary->complete);
    json_open_array(json, "tasks");
}

void latency_json_owner(const struct latency_owner *owner, struct json *json)
{
    const struct task *task = &owner->task;
    json_break_line(json, 1);
    json_open_object(json, NULL);
    json_text(json, "comm", task->comm[0] ? task->comm : NULL);
    json_unsigned_if(json, "pid", (uint64_t)host_local_id(task->host, task->pid), task->pid >= 0);
    json_unsigned_if(json, "tid", (uint64_t)host_local_id(task->host, task->tid), task->tid >= 0);
    if (task->host)
        json_text(json, "host", task->host->name);
    json_open_array(json, "rows");
    for (size_t i = 0; i < owner->rows.count; i++)
        put_row(json, owner->rows.items[i]);
    json_close_array(json);
    json_close_object(json);
}

void latency_json_end(struct json *json)
{
    json_close_array(json);
    json_close_object(json);
    json_end_line(json);
}
