/* The answer for programs. docs/why.md lists its keys. */
#include "output/events/json.h"
#include "output/why/answer.h"

static void put_text_member(struct json *json, const char *key, const char *text)
{
    if (text)
        json_text(json, key, text);
}

static void put_count_member(struct json *json, const char *key, uint64_t count)
{
    if (count)
        json_unsigned(json, key, count);
}

static void put_task_members(struct json *json, const struct task *task)
{
    json_unsigned_if(json, "pid", (uint64_t)host_local_id(task->host, task->pid), task->pid > 0);
    json_signed(json, "tid", host_local_id(task->host, task->tid));
    json_text(json, "comm", task->comm[0] ? task->comm : NULL);
    put_text_member(json, "host", task->host ? task->host->name : NULL);
}

static void put_stack_member(struct json *json, const struct stack *stack)
{
    json_put_stack(json, stack ? stack : &(struct stack){0});
}

static void put_segment_members(struct json *json, const struct path_segment *segment)
{
    const struct path_share *share = segment->share;
    json_unsigned(json, "ts", segment->ts);
    json_unsigned(json, "dur", segment->dur);
    put_task_members(json, &segment->task);
    put_text_member(json, "state", path_state_name(segment->state));
    put_text_member(json, "syscall", share->call);
    put_text_member(json, "file", share->file);
    put_text_member(json, "lock", share->lock);
    put_stack_member(json, segment->stack);
}

static void put_cycle(struct json *json, const struct path_share *share)
{
    json_open_array(json, "cycle");
    for (size_t i = 0; i < share->cycle_length; i++) {
        const struct task *owner = &share->cycle[(i + 1) % share->cycle_length].task;
        json_open_object(json, NULL);
        put_task_members(json, &share->cycle[i].task);
        json_text(json, "lock", share->cycle[i].lock);
        json_signed(json, "owner_tid", host_local_id(owner->host, owner->tid));
        put_stack_member(json, share->cycle[i].stack);
        json_close_object(json);
    }
    json_close_array(json);
}

static void put_share(struct json *json, const char *key, const struct path_share *share,
                      bool is_of_tail)
{
    json_open_object(json, key);
    put_segment_members(json, &(struct path_segment){share->ts, share->dur, share->task,
                                                     share->state, share->stack, share});
    put_text_member(json, "text", share->sentence);
    put_text_member(json, "process", *share->process ? share->process : NULL);
    put_count_member(json, "threads", share->threads > 1 ? share->threads : 0);
    put_text_member(json, "request", share->request);
    put_text_member(json, "behind", share->behind);
    put_text_member(json, "instead",
                    share->state == PATH_QUEUED ? path_state_name(share->instead) : NULL);
    put_text_member(json, "cgroup", share->cgroup);
    put_count_member(json, "retransmissions", share->retransmissions);
    if (share->reclaim > 0)
        json_real(json, "reclaim", share->reclaim);
    if (share->garbage_collection > 0)
        json_real(json, "garbage_collection", share->garbage_collection);
    if (share->is_unsure)
        json_bool(json, "unsure", true);
    if (is_of_tail) {
        json_unsigned(json, "typical", share->usual);
        json_unsigned(json, "cost", share_cost(share));
    }
    if (share->cycle)
        put_cycle(json, share);
    if (share->cpu_holder.tid > 0) {
        json_open_object(json, "cpu_holder");
        put_task_members(json, &share->cpu_holder);
        put_stack_member(json, share->cpu_holder_stack);
        json_close_object(json);
    }
    json_close_object(json);
}

static void put_span_members(struct json *json, const struct critical_path *path)
{
    const struct span_instance *span = &path->span;
    json_text(json, "span", span->name);
    json_unsigned(json, "ts", span->ts);
    json_unsigned(json, "dur", span->dur);
    put_task_members(json, &span->task);
    put_text_member(json, "process", *path->process ? path->process : NULL);
    if (span_is_request(span))
        json_text(json, "role", span->kind == SPAN_IS_MADE ? "client" : "server");
    if (span->is_unanswered)
        json_bool(json, "unanswered", true);
    if (span->name) {
        json_unsigned(json, "count", span->count);
        json_unsigned_if(json, "median", span->median, span->count);
    }
}

static void put_tail_members(struct json *json, const struct critical_path *path)
{
    const struct span_tail *tail = path->tail;
    json_text(json, "span", tail->name);
    put_text_member(json, "process", tail->program);
    json_unsigned(json, "dur", path->span.dur);
    json_unsigned(json, "count", tail->count);
    json_unsigned(json, "median", tail->median);
    json_open_object(json, "tail");
    json_real(json, "percent", tail->percent);
    json_unsigned(json, "count", tail->slow);
    json_unsigned(json, "least", tail->instances[tail->slow - 1].dur);
    json_unsigned(json, "typical", tail->typical);
    json_close_object(json);
}

void critical_path_json(const struct critical_path *path, struct buffer *out)
{
    struct json *json = &(struct json){out};
    json_open_object(json, NULL);
    if (path->tail)
        put_tail_members(json, path);
    else
        put_span_members(json, path);
    json_bool(json, "unsure", path->is_unsure);
    if (path->shares.count)
        put_share(json, "cause", path->shares.items[0], path->tail);
    else
        json_null(json, "cause");
    json_open_array(json, "shares");
    for (size_t i = 0; i < path->shares.count; i++)
        put_share(json, NULL, path->shares.items[i], path->tail);
    json_close_array(json);
    json_open_array(json, "notes");
    for (size_t i = 0; i < path->notes.count; i++)
        json_text(json, NULL, path->notes.items[i]);
    json_close_array(json);
    json_open_array(json, "segments");
    for (size_t i = 0; i < path->segments.count; i++) {
        json_open_object(json, NULL);
        put_segment_members(json, &path->segments.items[i]);
        json_close_object(json);
    }
    json_close_array(json);
    json_close_object(json);
    json_end_line(json);
}
