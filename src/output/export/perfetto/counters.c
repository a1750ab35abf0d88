/* Counters, and the samples of the profiler. */
#include "base/put.h"
#include "model/fields.h"
#include "output/export/perfetto/perfetto.h"

static struct perfetto_track *track_of_counter(struct perfetto_writer *perfetto,
                                               const struct counter_reading *reading)
{
    const struct event *event = reading->event;
    struct buffer *name = &perfetto->name;
    name->size = 0;
    buffer_append(name, reading->name.data, reading->name.length);
    if (reading->type->meaning.text >= 0 && event->cpu >= 0) {
        PUT_LITERAL(name, " cpu");
        put_signed(name, host_local_cpu(event->host, event->cpu));
    }
    perfetto->packets.out.failed |= name->failed;
    return tracks_named(&perfetto->tracks, tracks_process(&perfetto->tracks, event->task),
                        (const char *)name->data, name->size, reading->type->meaning.unit ?: "");
}

void perfetto_add_reading(void *context, const struct counter_reading *reading)
{
    struct perfetto_writer *perfetto = context;
    const struct event_meaning *meaning = &reading->type->meaning;
    struct perfetto_track *track = track_of_counter(perfetto, reading);
    if (!track)
        return;
    struct value number = value_float(reading->amount);
    /* Perfetto draws a value until the next, so an amount goes at the start of its period. */
    uint64_t ts = reading->event->ts - MIN(reading->period, reading->event->ts);
    if (meaning->is_delta && meaning->duration < 0)
        number.f = track->sum += number.f;
    perfetto->is_written = true;
    struct open_packet packet =
        packet_open_event(&perfetto->packets, TYPE_COUNTER, ts, track->uuid);
    proto_fixed(&perfetto->packets.out, EVENT_DOUBLE_COUNTER_VALUE, number.u);
    packet_close(&perfetto->packets, packet);
}

void perfetto_add_sample(void *context, const struct replay_step *sample)
{
    static const struct stack no_stack = {.serial = UINT64_MAX >> 1};
    struct perfetto_writer *perfetto = context;
    const struct event *event = sample->event;
    perfetto->is_written = true;
    const struct perfetto_thread *thread = tracks_thread(&perfetto->tracks, event->task);
    const struct stack *stack = event->stack ? event->stack : &no_stack;
    uint64_t callstack = packets_intern_stack(&perfetto->packets, stack);
    struct perfetto_cpu *cpu = perfetto_cpu(perfetto, event->cpu);
    const struct value *period = value_at(event, sample->type->meaning.duration);
    struct buffer *out = &perfetto->packets.out;
    struct open_packet packet = packet_open_at(&perfetto->packets, PACKET_PERF_SAMPLE, event->ts);
    if (cpu)
        proto_unsigned(out, SAMPLE_CPU, cpu->number);
    if (cpu && period)
        proto_unsigned(out, SAMPLE_TIMEBASE_COUNT, cpu->sampled += period->u);
    if (thread) {
        proto_signed(out, SAMPLE_PID, thread->task.pid > 0 ? thread->task.pid : thread->task.tid);
        proto_signed(out, SAMPLE_TID, thread->task.tid);
    }
    if (stack->count)
        proto_unsigned(out, SAMPLE_CPU_MODE, stack_is_in_kernel(stack) ? MODE_KERNEL : MODE_USER);
    proto_unsigned(out, SAMPLE_CALLSTACK, callstack);
    packet_close(&perfetto->packets, packet);
}
