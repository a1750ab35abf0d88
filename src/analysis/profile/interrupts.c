#include "analysis/profile/interrupts.h"

#include <inttypes.h>

#include "base/clock.h"
#include "model/fields.h"

#define VECTORS_PREFIX "irq_vectors:"

enum {
    OPEN_MAX = 1 << 16,
};

/* One for each interrupt on each CPU. It outlasts a run of the handler, to name an untimed exit. */
struct open_interrupt {
    uint64_t ts; /* or TIME_NEVER */
    int32_t tid;
    const struct latency_activity *activity;
    uint32_t stack;
};

bool interrupt_type_describe(const struct event_type *type, struct interrupt_type *described)
{
    const char *suffix = strrchr(type->name, '_');
    if (!suffix || (strcmp(suffix, "_entry") != 0 && strcmp(suffix, "_exit") != 0))
        return false;
    *described = (struct interrupt_type){LATENCY_IRQ, strcmp(suffix, "_entry") == 0, -1, -1};
    size_t stem = (size_t)(suffix - type->name) + 1;
    if (strncmp(type->name, "irq:irq_handler_", stem) == 0) {
        described->number = integer_field(type, "irq");
        described->name = string_field(type, "name");
    } else if (strncmp(type->name, "irq:softirq_", stem) == 0) {
        described->kind = LATENCY_SOFTIRQ;
        described->number = integer_field(type, "vec");
    } else if (type->field_count == 1) { /* a trace.dat has these without their subsystem */
        bool has_prefix = strncmp(type->name, VECTORS_PREFIX, strlen(VECTORS_PREFIX)) == 0;
        described->vector = type->name + (has_prefix ? strlen(VECTORS_PREFIX) : 0);
        if (suffix > described->vector && !strchr(described->vector, ':')) {
            described->vector_length = (size_t)(suffix - described->vector);
            described->number = integer_field(type, "vector");
        }
    }
    return described->number >= 0;
}

static const struct latency_activity *find_activity(struct latency_table *table,
                                                    const struct interrupt_type *type,
                                                    const struct event *event, uint64_t number)
{
    static const char *const actions[] = {"HI",       "TIMER",   "NET_TX", "NET_RX",  "BLOCK",
                                          "IRQ_POLL", "TASKLET", "SCHED",  "HRTIMER", "RCU"};
    if (type->vector_length)
        return latency_table_activity(table, type->kind, type->vector, type->vector_length);
    if (type->kind == LATENCY_SOFTIRQ && number < COUNT_OF(actions))
        return latency_table_activity(table, type->kind, actions[number], strlen(actions[number]));
    char text[96];
    const struct value *name = value_at(event, type->name);
    if (name && name->length)
        snprintf(text, sizeof text, "%" PRIu64 " %.*s", number, (int)name->length, name->data);
    else
        snprintf(text, sizeof text, "%" PRIu64, number);
    return latency_table_activity(table, type->kind, text, strlen(text));
}

void interrupts_add(struct map *open, struct latency_table *table,
                    const struct interrupt_type *type, const struct event *event)
{
    const struct value *number = value_at(event, type->number);
    if (!number)
        return;
    if (open->count >= OPEN_MAX)
        map_deinit_and_free(open);
    uint64_t family = type->vector_length ? 2 : type->kind == LATENCY_SOFTIRQ;
    uint64_t key = (uint64_t)event->cpu << 34 | family << 32 | (uint32_t)number->u;
    struct open_interrupt *interrupt = map_get_or_allocate(open, key, sizeof *interrupt);
    if (!interrupt) {
        table->failed = true;
        return;
    }
    int32_t tid = event->task ? event->task->tid : 0;
    if (type->is_entry || !interrupt->activity)
        *interrupt = (struct open_interrupt){type->is_entry ? event->ts : TIME_NEVER, tid,
                                             find_activity(table, type, event, number->u),
                                             stack_table_add(&table->stacks, event->stack)};
    if (type->is_entry)
        return;
    bool is_sure = interrupt->tid == tid && interrupt->ts >= table->interrupts_trusted_from;
    latency_table_add(table, event->task, interrupt->activity, is_sure ? interrupt->ts : TIME_NEVER,
                      event->ts, interrupt->stack);
    interrupt->ts = TIME_NEVER;
}
