/* Counters, and the samples of the profiler. */
#include "base/put.h"
#include "model/fields.h"
#include "output/export/perfetto/perfetto.h"

static struct track *track_of_counter(struct perfetto *perfetto, const struct perfetto_type *type,
                                      const struct event *event)
{
    const struct value *given = value_at(event, type->text);
    struct buffer *name = &perfetto->name;
    name->size = 0;
    if (given)
        buffer_append(name, given->data, given->length);
    else
        buffer_append_text(name, event->type->name);
    if (given && event->cpu >= 0) {
        PUT_LITERAL(name, " cpu");
        put_signed(name, host_local_cpu(event->host, event->cpu));
    }
    perfetto->packets.out.failed |= name->failed;
    return tracks_named(&perfetto->tracks, tracks_process(&perfetto->tracks, event->task),
                        (const char *)name->data, name->size, type->unit);
}

void perfetto_add_counter(struct perfetto *perfetto, const struct perfetto_type *type,
                          const struct event *event)
{
    const struct value *value = value_at(event, type->value);
    struct track *track = value ? track_of_counter(perfetto, type, event) : NULL;
    if (!track)
        return perfetto_add_instant(perfetto, type, event);
    uint8_t kind = event->type->fields[type->value].kind;
    struct value number = value_float(kind == KIND_FLOAT      ? value->f
                                      : kind == KIND_UNSIGNED ? (double)value->u
                                                              : (double)value->i);
    /* Perfetto draws a value until the next, so an amount goes at the start of its period. */
    const struct value *period = value_at(event, type->detail);
    uint64_t ts = event->ts - (period ? MIN(period->u, event->ts) : 0);
    if (type->is_delta && type->detail < 0)
        number.f = track->sum += number.f;
    struct packet packet = packet_open_event(&perfetto->packets, TYPE_COUNTER, ts, track->uuid);
    proto_fixed(&perfetto->packets.out, EVENT_DOUBLE_COUNTER_VALUE, number.u);
    packet_close(&perfetto->packets, packet);
}

void perfetto_add_sample(struct perfetto *perfetto, const struct perfetto_type *type,
                         const struct event *event)
{
    static const struct stack no_stack = {.serial = UINT64_MAX};
    const struct traced_thread *thread = tracks_thread(&perfetto->tracks, event->task);
    const struct stack *stack = event->stack ? event->stack : &no_stack;
    uint64_t callstack = packets_intern_stack(&perfetto->packets, stack);
    struct cpu_state *cpu = perfetto_cpu(perfetto, event->cpu);
    const struct value *period = value_at(event, type->value);
    struct buffer *out = &perfetto->packets.out;
    struct packet packet = packet_open_at(&perfetto->packets, PACKET_PERF_SAMPLE, event->ts);
    if (cpu)
        proto_unsigned(out, SAMPLE_CPU, cpu->number);
    if (cpu && period)
        proto_unsigned(out, SAMPLE_TIMEBASE_COUNT, cpu->sampled += period->u);
    if (thread) {
        proto_signed(out, SAMPLE_PID, thread->task.pid > 0 ? thread->task.pid : thread->task.tid);
        proto_signed(out, SAMPLE_TID, thread->task.tid);
    }
    if (stack->count)
        proto_unsigned(out, SAMPLE_CPU_MODE,
                       stack->frames->module->kind == MODULE_KERNEL ? MODE_KERNEL : MODE_USER);
    proto_unsigned(out, SAMPLE_CALLSTACK, callstack);
    packet_close(&perfetto->packets, packet);
}
