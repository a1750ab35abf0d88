#include <inttypes.h>

#include "analysis/profile/latency.h"
#include "base/escape.h"
#include "base/put.h"
#include "output/events/json.h"

static void put_member(struct buffer *out, const char *key, uint64_t number, bool is_known)
{
    buffer_printf(out, ", \"%s\": %s", key, is_known ? "" : "null");
    if (is_known)
        put_unsigned(out, number);
}

static void put_histogram(struct buffer *out, const struct distribution *durations)
{
    uint64_t bins[BIN_COUNT];
    distribution_bins(durations, bins);
    PUT_LITERAL(out, ", \"histogram\": [");
    const char *separator = "";
    for (unsigned bin = 0; bin < BIN_COUNT; bin++) {
        if (!bins[bin])
            continue;
        buffer_printf(out, "%s{\"from\": %" PRIu64 ", \"to\": %" PRIu64 ", \"count\": %" PRIu64 "}",
                      separator, bin_least(bin), bin_most(bin), bins[bin]);
        separator = ", ";
    }
    put_char(out, ']');
}

static void put_stacks(struct buffer *out, const struct latency_row *row)
{
    PUT_LITERAL(out, ", \"stacks\": [");
    for (size_t i = 0; i < row->stacks.count; i++) {
        const struct weighted_stack *weighted = row->stacks.items[i];
        buffer_printf(out, "%s{\"count\": %" PRIu64, i ? ", " : "", weighted->count);
        put_member(out, "total", weighted->total, true);
        json_put_stack(out, weighted->stack);
        put_char(out, '}');
    }
    put_char(out, ']');
}

static void put_row(struct buffer *out, const struct latency_row *row)
{
    const struct distribution *durations = &row->durations;
    uint64_t count = durations->count;
    buffer_printf(out,
                  "\n  {\"kind\": \"%s\", \"name\": ", latency_kind_names[row->activity->kind]);
    escape_json_text(out, row->activity->name);
    put_member(out, "count", count, true);
    put_member(out, "untimed", row->untimed, true);
    put_member(out, "total", durations->total, true);
    put_member(out, "mean", count ? durations->total / count : 0, count);
    put_member(out, "min", durations->shortest, count);
    put_member(out, "max", durations->longest, count);
    put_member(out, "p50", distribution_percentile(durations, 50), count);
    put_member(out, "p99", distribution_percentile(durations, 99), count);
    put_histogram(out, durations);
    put_stacks(out, row);
    put_char(out, '}');
}

void latency_json_begin(const struct latency *latency, struct buffer *out)
{
    const struct input_summary *summary = latency->summary;
    buffer_printf(out, "{\"start\": %" PRIu64, summary->start);
    put_member(out, "end", summary->end, true);
    put_member(out, "lost", latency->lost.events, true);
    put_member(out, "uncounted_losses", latency->lost.uncounted, true);
    buffer_printf(out, ", \"complete\": %s, \"tasks\": [", summary->complete ? "true" : "false");
}

void latency_json_owner(const struct latency_owner *owner, bool is_first, struct buffer *out)
{
    const struct task *task = &owner->task;
    buffer_printf(out, "%s\n {\"comm\": ", is_first ? "" : ",");
    escape_json_text(out, task->comm[0] ? task->comm : NULL);
    put_member(out, "pid", (uint64_t)host_local_id(task->host, task->pid), task->pid >= 0);
    put_member(out, "tid", (uint64_t)host_local_id(task->host, task->tid), task->tid >= 0);
    if (task->host) {
        PUT_LITERAL(out, ", \"host\": ");
        escape_json_text(out, task->host->name);
    }
    PUT_LITERAL(out, ", \"rows\": [");
    for (size_t i = 0; i < owner->rows.count; i++) {
        if (i)
            put_char(out, ',');
        put_row(out, owner->rows.items[i]);
    }
    PUT_LITERAL(out, "]}");
}

void latency_json_end(struct buffer *out)
{
    PUT_LITERAL(out, "]}\n");
}
