/* The first part of a sentence: the waits that lead from the span to the thread that took the time.
 */
#include <inttypes.h>

#include "analysis/why/jvm.h"
#include "analysis/why/sentences.h"
#include "base/escape.h"

enum {
    HOPS_SHOWN = 4,
};

/* The hop at that place, or past the last the step that they lead to. */
static const struct path_step *step_at(const struct share_story *story, size_t index)
{
    return index < story->depth ? &story->hops[index] : story->step;
}

static bool stands_for_several(const struct share_story *story, const struct path_step *step)
{
    return story->share->threads > 1 && step->thread == story->step->thread;
}

/* The thread of the hop after that one, or else the step's own, which may stand for several. */
static void put_next_thread(const struct share_story *story, size_t index, struct buffer *out)
{
    const struct path_share *share = story->share;
    const struct path_step *next = step_at(story, index);
    if (!stands_for_several(story, next)) {
        if (share->threads > 1 && index &&
            next->thread->task->pid != story->hops[0].thread->task->pid)
            escape_terminal_text(out, name_of_step(next)->program);
        else
            describe_named_thread(name_of_step(next), out);
        return;
    }
    buffer_printf(out, story->is_one_process ? "%u threads of " : "%u x ", share->threads);
    escape_terminal_text(out, share->process);
}

static void put_goroutine_hop(const struct path_step *hop, struct buffer *out)
{
    buffer_append_text(out, hop->text);
    describe_place(out, "from", hop->parked->stack);
    buffer_append_text(out, !goroutine_awaits_mutex(hop->parked) ? ", waiting for "
                            : hop->names_holder                  ? ", held by "
                                                                 : ", behind ");
    if (hop->waker_goroutine)
        buffer_printf(out, "goroutine %" PRIu64, hop->waker_goroutine);
    else
        buffer_append_text(out, "a goroutine");
    /* The line would be that of the release, which is not where it spent the time. */
    const struct frame *frame = stack_named_frame(hop->wakeup->stack);
    if (frame) {
        buffer_append_text(out, " in ");
        describe_frame(&(struct frame){frame->module, .function = frame->function}, out);
    }
    buffer_append_text(out, ", which was ");
}

/* A safepoint is for whatever the JVM's own threads go on to do. */
static bool is_stopped_for_collection(const struct share_story *story, size_t index)
{
    if (stack_jvm_wait(slice_stack(story->hops[index].slice)) != JVM_WAIT_SAFEPOINT)
        return false;
    while (++index < story->depth)
        if (stack_collects_java_garbage(slice_stack(story->hops[index].slice)))
            return true;
    return stack_collects_java_garbage(story->share->stack);
}

static void put_queue_hop(const struct share_story *story, size_t index, struct buffer *out)
{
    const struct path_step *hop = &story->hops[index];
    const struct path_step *next = step_at(story, index + 1);
    bool is_named = index && hop[-1].hop != HOP_QUEUE && next->thread == hop->thread;
    buffer_append_text(out, hop->request ? "queued behind " : "queued");
    if (hop->request)
        escape_terminal_text(out, hop->request->has_name ? hop->request->name : "another request");
    buffer_append_text(out, is_named ? ", while that thread" : ", while ");
    if (!is_named)
        put_next_thread(story, index + 1, out);
    buffer_append_text(out, !is_named && stands_for_several(story, next) ? " were " : " was ");
}

/* An event loop may pass the work to a child process with no wait of its own to show for it. */
static void put_request_hop(const struct share_story *story, size_t index, struct buffer *out)
{
    const struct path_step *hop = &story->hops[index];
    const struct path_step *next = step_at(story, index + 1);
    const struct task *server = hop->served->last->task;
    int32_t pid = next->thread->task->pid;
    bool is_passed_on = pid != server->pid && pid != hop->served->first->task->pid;
    buffer_append_text(out, "waiting for ");
    describe_request(hop->request, out);
    buffer_append_text(out, hop->request->has_name ? " in " : " from ");
    if (is_passed_on) {
        describe_named_thread(name_of_task(server), out);
        buffer_append_text(out, ", waiting for ");
    }
    put_next_thread(story, index + 1, out);
    buffer_append_text(out, !is_passed_on                     ? ", "
                            : stands_for_several(story, next) ? ", which were "
                                                              : ", which was ");
}

static void put_hop(struct path_walk *walk, const struct share_story *story, size_t index,
                    struct buffer *out)
{
    const struct path_step *hop = &story->hops[index];
    const struct path_step *next = step_at(story, index + 1);
    if (hop->hop == HOP_QUEUE) {
        put_queue_hop(story, index, out);
        return;
    }
    if (hop->parked) {
        put_goroutine_hop(hop, out);
        return;
    }
    if (hop->hop == HOP_REQUEST) {
        put_request_hop(story, index, out);
        return;
    }
    describe_waiting(walk, hop, "blocked", out);
    if (is_stopped_for_collection(story, index))
        buffer_append_text(out, " for a garbage collection");
    /* Where it waited is all that tells one nameless futex from another. */
    bool is_gil = stack_awaits_gil(slice_stack(hop->slice));
    if (is_gil ||
        (hop->use != FUTEX_NONE && hop->use != FUTEX_IS_JOIN && !describe_futex(walk, hop)))
        describe_place(out, "from", slice_stack(hop->slice));
    if (stack_collects_garbage(slice_stack(hop->slice)))
        buffer_append_text(out, " during a garbage collection");
    /* Only the thread that lets the GIL go wakes those that wait for it. */
    buffer_append_text(out, is_gil                      ? ", held by "
                            : hop->use != FUTEX_IS_LOCK ? ", waiting for "
                            : hop->names_holder         ? ", held by "
                                                        : ", behind ");
    put_next_thread(story, index + 1, out);
    buffer_append_text(out, stands_for_several(story, next) ? ", which were " : ", which was ");
}

void describe_hops(struct path_walk *walk, const struct share_story *story, struct buffer *out)
{
    if (!story->depth && (!story->is_own_thread || story->share->threads > 1) &&
        !story->step->text) {
        buffer_append_text(out, "in ");
        put_next_thread(story, 0, out);
        buffer_append_text(out, ", ");
    }
    for (size_t i = 0; i < story->depth; i++) {
        size_t last = story->depth - 1;
        if (i + 1 < HOPS_SHOWN || story->depth <= HOPS_SHOWN + 1) {
            put_hop(walk, story, i, out);
            continue;
        }
        buffer_printf(out, "waiting, through %zu more threads, for ", last - i);
        put_next_thread(story, (i = last) + 1, out);
        buffer_append_text(out, ", which was ");
    }
}
