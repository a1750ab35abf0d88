/* The lives of processes, and what threads do: their states, system calls, samples and waits. */
#include "base/clock.h"
#include "base/escape.h"
#include "model/call_errors.h"
#include "output/events/text_values.h"
#include "output/view/collector.h"
#include "replay/names.h"

enum {
    COMMAND_SIZE_MAX = 1000,
};

static void note_process(struct replay_thread *thread)
{
    if (thread->process && (!thread->process->data || thread->task.tid == thread->task.pid))
        thread->process->data = thread->data;
}

static void begin_thread(void *collector, struct replay_thread *thread)
{
    collector_thread_track(collector, thread);
    note_process(thread);
}

static void end_process(void *context, struct replay_process *process)
{
    struct collector *collector = context;
    struct chart *chart = &collector->chart;
    struct buffer *text = &collector->text;
    if (!process->data)
        return;
    PUT_LITERAL(text, "process");
    if (!process->start)
        PUT_LITERAL(text, "\nbegan\tbefore the trace");
    if (process->end == TIME_NEVER)
        PUT_LITERAL(text, "\nended\tnot within the trace");
    struct chart_item *item =
        chart_add(chart, process->data, LANE_LIVES, chart_name(chart, text),
                  process->start ?: chart->origin, MIN(process->end, collector->replay.now));
    if (item && process->command.size) {
        PUT_LITERAL(text, "\ncommand\t");
        escape_terminal(text, process->command.data,
                        MIN(process->command.size, (size_t)COMMAND_SIZE_MAX));
        buffer_append_text(text, process->command.size > COMMAND_SIZE_MAX ? "…" : "");
    }
    if (item && process->parent_pid)
        buffer_printf(text, "\nparent\t%d", process->parent_pid % HOST_ID_STRIDE);
    collector_describe(collector, item, NULL);
}

static void end_thread(void *context, struct replay_thread *thread)
{
    struct collector *collector = context;
    struct chart_track *track = thread->data;
    if (!track || track->kind != TRACK_THREAD)
        return;
    if (thread->task.host) {
        escape_terminal_text(&collector->text, thread->task.host->name);
        put_char(&collector->text, ':');
    }
    escape_terminal_text(&collector->text, thread_name_of(thread).text);
    track->name = chart_name(&collector->chart, &collector->text);
    track->pid = thread->task.pid;
    track->id = thread->task.tid;
    note_process(thread);
}

static void add_state(void *context, const struct state_interval *interval)
{
    struct collector *collector = context;
    struct chart *chart = &collector->chart;
    const struct replay_thread *thread = interval->thread;
    struct chart_track *track = thread->data;
    struct chart_item *item =
        chart_add(chart, track, LANE_STATES, collector->state_names[interval->state],
                  interval->start, interval->end);
    bool is_on_cpu = interval->state == THREAD_RUNNING && thread->cpu != CPU_UNKNOWN;
    if (item && is_on_cpu) {
        PUT_LITERAL(&collector->text, "\ncpu\t");
        put_signed(&collector->text, host_local_cpu(thread->task.host, thread->cpu));
    } else if (item && interval->state == THREAD_RUNNABLE && thread->preempter.tid) {
        struct task preempter = thread->preempter;
        preempter.pid = preempter.tid;
        PUT_LITERAL(&collector->text, "\npreempted by\t");
        text_put_task(&collector->text, &preempter);
    }
    collector_describe(collector, item, NULL);
    if (is_on_cpu && track)
        chart_add(chart, collector_cpu_track(collector, thread->task.host, thread->cpu), LANE_RUNS,
                  track->number, interval->start, interval->end);
}

static uint32_t call_name(struct collector *collector, const struct system_call *call)
{
    static const char *const remarks[] = {
        [EXTENT_WHOLE] = "",
        [EXTENT_NO_START] = "\nuncounted\tonly its return is known",
        [EXTENT_NO_END] = "\nuntimed\tits return is not known, as events are missing",
        [EXTENT_UNFINISHED] = "\nuntimed\tit had not returned when the thread or the trace ended",
    };
    uint64_t key =
        call->type->meaning.name_hash + (uint64_t)call->error * COUNT_OF(remarks) + call->extent;
    uint32_t *name = map_get_or_allocate(&collector->call_names, key, sizeof *name);
    collector->chart.failed |= !name;
    if (!name || *name)
        return name ? *name : 0;
    struct buffer *text = &collector->text;
    escape_terminal_text(text, call->type->meaning.name.data);
    buffer_append_text(text, remarks[call->extent]);
    struct call_error error = call_error_describe(call->error);
    if (call->error && error.name)
        buffer_printf(text, "\n%s\t%s", call->is_interrupted ? "interrupted" : "error", error.name);
    else if (call->error)
        buffer_printf(text, "\nerror\t%d", call->error);
    return *name = chart_name(&collector->chart, text);
}

static void begin_call(void *context, const struct replay_step *entry, struct open_call *call)
{
    call->memo.text.size = 0;
    collector_put_fields(&call->memo.text, entry->type, entry->event);
    ((struct collector *)context)->chart.failed |= call->memo.text.failed;
}

/* A call whose exit may be among missing events is given no length. */
static void add_call(void *context, const struct system_call *call)
{
    struct collector *collector = context;
    struct chart_item *item =
        chart_add(&collector->chart, collector_thread_track(collector, call->thread), LANE_CALLS,
                  call_name(collector, call), call->start,
                  call->extent == EXTENT_NO_END ? call->start : call->end);
    if (!item)
        return;
    if (call->entry) {
        item->stack = stack_tree_leaf(&collector->stacks, call->entry->stack);
        buffer_append(&collector->text, call->entry->memo.text.data, call->entry->memo.text.size);
    }
    if (call->exit)
        collector_put_fields(&collector->text, call->exit_type, call->exit);
    collector_describe(collector, item, call->exit);
}

static void add_sample(void *context, const struct replay_step *sample)
{
    struct collector *collector = context;
    const struct event *event = sample->event;
    chart_add(&collector->chart, collector_own_track(collector), LANE_SAMPLES,
              stack_tree_add_with_thread(&collector->stacks, event), event->ts, event->ts);
}

static void add_wait(void *context, const struct long_wait *wait)
{
    struct collector *collector = context;
    struct chart_item *item = chart_add(
        &collector->chart, collector_own_track(collector), LANE_WAITS,
        stack_tree_add_with_thread(&collector->stacks, wait->event), wait->start, wait->end);
    if (item) {
        collector_put_fields(&collector->text, collector->replay.step.type, wait->event);
        collector_describe(collector, item, NULL);
    }
}

static void add_wakeup(void *context, const struct wakeup *wakeup)
{
    struct collector *collector = context;
    const struct chart_track *waker = wakeup->waker ? wakeup->waker->data : NULL;
    struct chart_item *item = chart_add(&collector->chart, wakeup->thread->data, LANE_WAKES,
                                        waker ? waker->number : 0, wakeup->ts, wakeup->ts);
    if (!item)
        return;
    if (wakeup->waker)
        text_put_task(&collector->text, &wakeup->waker->task);
    else if (wakeup->cause == WOKEN_BY_INTERRUPT)
        PUT_LITERAL(&collector->text, "an interrupt");
    item->stack = stack_tree_leaf(&collector->stacks, wakeup->stack);
    collector_describe(collector, item, NULL);
}

void activity_init(struct collector *collector)
{
    for (int state = 0; state < THREAD_STATE_COUNT; state++) {
        buffer_append_text(&collector->text, thread_state_names[state]);
        collector->state_names[state] = chart_name(&collector->chart, &collector->text);
    }
    struct replay_hooks *hooks = &collector->replay.hooks;
    hooks->thread_begin = begin_thread;
    hooks->thread_end = end_thread;
    hooks->process_end = end_process;
    hooks->state = add_state;
    hooks->wakeup = add_wakeup;
    hooks->call_begin = begin_call;
    hooks->call = add_call;
    hooks->sample = add_sample;
    hooks->wait = add_wait;
}
