/* The tracer's side of timed_processes.h. */
#include "base/clock.h"
#include "base/maps.h"
#include "base/text.h"
#include "record/ptrace/tracee.h"

/* By then the recorder has seen the last samples of a slot's former process. */
#define SLOT_REST SECOND

static struct timed_process *slot_of(const struct tracer *tracer, int32_t pid)
{
    return &tracer->timed->by_pid[(uint32_t)pid % TIMED_SLOTS];
}

static void begin(struct tracer *tracer, int32_t pid)
{
    struct timed_process *slot = slot_of(tracer, pid);
    bool is_recent = slot->until > tracer->now - SLOT_REST;
    if (slot->until == TIME_NEVER || (is_recent && slot->pid != pid))
        return;
    slot->pid = pid;
    if (slot->until != tracer->now)
        slot->since = tracer->now;
    slot->until = TIME_NEVER;
    if (tracer->next_tick == TIME_NEVER) {
        tracer->next_tick = tracer->now;
        tracer->has_new_deadline = true;
    }
}

void timed_note_code(struct tracer *tracer, int32_t pid, const char *path)
{
    if (tracer->timed &&
        (starts_with(basename(path), "python3") || starts_with(basename(path), "libpython3")))
        begin(tracer, pid);
}

void timed_note_attach(struct tracer *tracer, int32_t pid)
{
    if (!tracer->timed || maps_read(&tracer->text, pid, NULL) != 0)
        return;
    tracer->now = clock_now();
    maps_keep_executable(&tracer->text);
    struct listed_mapping mapping;
    for (size_t at = 0; maps_next(&tracer->text, &at, &mapping);)
        timed_note_code(tracer, pid, mapping.path);
}

void timed_note_fork(struct tracer *tracer, int32_t parent, int32_t child)
{
    if (is_timed_at(tracer->timed, parent, tracer->now))
        begin(tracer, child);
}

void timed_note_end(struct tracer *tracer, int32_t pid)
{
    if (is_timed_at(tracer->timed, pid, tracer->now))
        slot_of(tracer, pid)->until = tracer->now;
}
