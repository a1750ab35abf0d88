#include "input/perf_data/counters.h"

#include <linux/perf_event.h>

#include "input/perf_data/sample.h"

enum {
    ATTR_SIZE_FIRST = 64,
    ATTR_SIZE_MAX = 4096,
    PRECISION_SHIFT = 15,
};

/* A big-endian compiler lays bit-fields out from the other end of the word. */
static void take_flags(struct perf_counter *counter, struct perf_words *attr)
{
    uint64_t word = words_u64(attr);
    if (attr->swapped == (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)) {
        counter->flags = word;
        counter->precision = word >> PRECISION_SHIFT & 3;
        return;
    }
    for (int bit = 0; bit < 64; bit++)
        counter->flags |= (word >> (63 - bit) & 1) << bit;
    counter->precision = word >> (62 - PRECISION_SHIFT) & 3;
}

struct error *perf_counters_add(struct perf_counters *counters, struct perf_words *words,
                                struct perf_counter **result)
{
    *result = NULL;
    struct perf_counter counter = {.kind = words_u32(words)};
    uint32_t size = words_u32(words);
    size = size ? size : ATTR_SIZE_FIRST;
    if (size < ATTR_SIZE_FIRST || size > ATTR_SIZE_MAX || counters->all.count >= COUNTERS_MAX)
        return NULL;
    /* What an older writer lacks reads as zero, and what a newer one adds is passed over. */
    struct perf_words attr = words_take(words, size - 2 * sizeof(uint32_t), 1);
    if (attr.in.failed)
        return NULL;
    counter.config = words_u64(&attr);
    counter.period = words_u64(&attr);
    counter.sample_type = words_u64(&attr);
    counter.read_format = words_u64(&attr);
    take_flags(&counter, &attr);
    words_skip(&attr, 24); /* wakeup_events, bp_type, config1, config2 */
    counter.branch_sample_type = words_u64(&attr);
    counter.user_registers = words_u64(&attr);
    words_skip(&attr, 8); /* sample_stack_user, clockid */
    counter.interrupt_registers = words_u64(&attr);
    words_skip(&attr, 4); /* aux_watermark */
    counter.chain_limit = words_u16(&attr);
    *result = arena_copy(&counters->arena, &counter, sizeof counter);
    return *result && ARRAY_PUSH(&counters->all, *result) ? NULL : error_no_memory();
}

struct error *perf_counters_add_ids(struct perf_counters *counters, struct perf_counter *counter,
                                    struct perf_words ids)
{
    counter->id_count += ids.in.left / sizeof(uint64_t);
    while (ids.in.left >= sizeof(uint64_t) && counters->by_id.count < COUNTER_IDS_MAX)
        if (!map_put(&counters->by_id, words_u64(&ids), counter))
            return error_no_memory();
    return NULL;
}

struct error *perf_counters_describe(struct perf_counters *counters, struct perf_counter *counter)
{
    struct event_type *type = &counter->known.type;
    if (type->name)
        return NULL;
    bool is_tracepoint = counter->kind == PERF_TYPE_TRACEPOINT;
    if (is_tracepoint && counters->tracepoints && counter->sample_type & PERF_SAMPLE_RAW)
        counter->format = ftrace_catalog_find(counters->tracepoints, counter->config);
    if (counter->format) {
        *type = counter->format->type;
        type->name = counter->name ? counter->name : type->name;
        return NULL;
    }
    AUTO_BUFFER struct buffer text = {0};
    counter_put_name(&text, counter);
    type->name =
        counter->name ? counter->name : arena_copy_text(&counters->arena, buffer_text(&text));
    struct field *fields = arena_allocate(&counters->arena, SAMPLE_FIELDS_MAX * sizeof *fields);
    if (!type->name || !fields || text.failed)
        return error_no_memory();
    type->fields = fields;
    type->field_count = sample_list_fields(counter, fields);
    if (!is_tracepoint) {
        static const char *const kinds[] = {"hardware", "software", "",
                                            "cache",    "raw",      "breakpoint"};
        counter->attribute = (struct attribute){
            "perf_type", counter->kind < COUNT_OF(kinds) ? kinds[counter->kind] : "pmu"};
        type->attributes = &counter->attribute;
        type->attribute_count = 1;
    }
    return NULL;
}

void perf_counters_deinit(struct perf_counters *counters)
{
    ftrace_catalog_destroy_scoped(&counters->tracepoints);
    free(counters->all.items);
    map_deinit(&counters->by_id);
    arena_deinit(&counters->arena);
}
