#include "input/perf_data/sample.h"

#include <linux/perf_event.h>

enum {
    WORD = sizeof(uint64_t),
    BRANCH_SIZE = 3 * WORD,
    BRANCH_HAS_INDEX = 1 << 17, /* of branch_sample_type; newer than some systems' headers */
    BRANCH_HAS_COUNTERS = 1 << 19,
    READ_HAS_LOST = 1 << 4,
    BEFORE_ID = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR,
    AFTER_ID = PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU,
    APPENDED =
        PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | AFTER_ID | PERF_SAMPLE_IDENTIFIER,
};

static size_t size_of(uint64_t parts)
{
    size_t size = 0;
    for (; parts; parts &= parts - 1)
        size += WORD;
    return size;
}

/* perf sees to it that all counters of a file have their id in the same place. */
static struct perf_counter *find_counter(const struct perf_counters *counters,
                                         const struct perf_record *record)
{
    struct perf_counter *first = counters->all.items[0];
    uint64_t parts = first->sample_type;
    bool is_sample = record->type == RECORD_SAMPLE;
    if (counters->all.count == 1 || !(parts & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_ID)) ||
        (!is_sample && !counter_has(first, COUNTER_SAMPLE_ID_ALL)))
        return first;
    struct perf_words body = record->body;
    if (parts & PERF_SAMPLE_IDENTIFIER)
        parts = 0;
    words_skip(&body, is_sample ? size_of(parts & BEFORE_ID)
                                : body.in.left - size_of(parts & AFTER_ID) - WORD);
    uint64_t id = words_u64(&body);
    struct perf_counter *counter = map_get(&counters->by_id, id);
    /* Records that perf makes up itself have no id. */
    return counter || (id && is_sample) ? counter : first;
}

static uint64_t take_if(struct perf_words *words, uint64_t condition)
{
    return condition ? words_u64(words) : 0;
}

bool sample_parse_identity(const struct perf_counters *counters, struct perf_record *record,
                           struct perf_sample *sample)
{
    struct perf_counter *counter = counters->all.count ? find_counter(counters, record) : NULL;
    if (!counter)
        return false;
    uint64_t parts = counter->sample_type;
    struct perf_words appended, *words = &record->body;
    if (record->type == RECORD_SAMPLE) {
        take_if(words, parts & PERF_SAMPLE_IDENTIFIER);
    } else {
        parts = counter_has(counter, COUNTER_SAMPLE_ID_ALL) ? parts & APPENDED : 0;
        appended = record->body;
        record->body = words_take(&appended, appended.in.left - size_of(parts), 1);
        words = &appended;
    }
    sample->counter = counter;
    sample->misc = record->misc;
    sample->ip = take_if(words, parts & PERF_SAMPLE_IP);
    sample->pid = parts & PERF_SAMPLE_TID ? (int32_t)words_u32(words) : -1;
    sample->tid = parts & PERF_SAMPLE_TID ? (int32_t)words_u32(words) : -1;
    sample->ts = take_if(words, parts & PERF_SAMPLE_TIME);
    sample->ts = sample->ts == UINT64_MAX ? 0 : sample->ts;
    sample->address = take_if(words, parts & PERF_SAMPLE_ADDR);
    take_if(words, parts & PERF_SAMPLE_ID);
    take_if(words, parts & PERF_SAMPLE_STREAM_ID);
    int32_t cpu = parts & PERF_SAMPLE_CPU ? (int32_t)words_u32(words) : CPU_UNKNOWN;
    sample->cpu = MAX(cpu, CPU_UNKNOWN);
    words_skip(words, parts & PERF_SAMPLE_CPU ? sizeof(uint32_t) : 0);
    sample->period = parts & PERF_SAMPLE_PERIOD ? words_u64(words) : counter->period;
    return !words->in.failed;
}

static void take_readings(struct perf_words *body, struct perf_sample *sample)
{
    uint64_t format = sample->counter->read_format;
    size_t times =
        size_of(format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING));
    sample->times_size = format & PERF_FORMAT_GROUP ? 0 : times;
    sample->reading_size =
        WORD + sample->times_size + size_of(format & (PERF_FORMAT_ID | READ_HAS_LOST));
    uint64_t count = 1;
    if (format & PERF_FORMAT_GROUP) {
        count = words_u64(body);
        words_skip(body, times);
    }
    sample->readings = words_take(body, count, sample->reading_size);
}

static void take_branches(struct perf_words *body, struct perf_sample *sample)
{
    uint64_t kinds = sample->counter->branch_sample_type;
    uint64_t count = words_u64(body);
    take_if(body, kinds & BRANCH_HAS_INDEX);
    sample->branches = words_take(body, count, BRANCH_SIZE);
    words_take(body, kinds & BRANCH_HAS_COUNTERS ? count : 0, WORD);
}

static void take_user_state(struct perf_words *body, struct perf_sample *sample)
{
    uint64_t parts = sample->counter->sample_type;
    uint64_t abi = take_if(body, parts & PERF_SAMPLE_REGS_USER);
    sample->has_wide_registers = abi == PERF_SAMPLE_REGS_ABI_64;
    sample->registers = words_take(body, abi ? size_of(sample->counter->user_registers) : 0, 1);
    uint64_t room = take_if(body, parts & PERF_SAMPLE_STACK_USER);
    sample->stack = words_take(body, room, 1);
    uint64_t used = take_if(body, room);
    sample->stack.in.left = MIN(sample->stack.in.left, used);
}

static void take_numbers(struct perf_words *body, struct perf_sample *sample)
{
    uint64_t parts = sample->counter->sample_type;
    sample->weight = take_if(body, parts & (PERF_SAMPLE_WEIGHT | PERF_SAMPLE_WEIGHT_STRUCT));
    if (parts & PERF_SAMPLE_WEIGHT_STRUCT)
        sample->weight &= UINT32_MAX;
    sample->data_source = take_if(body, parts & PERF_SAMPLE_DATA_SRC);
    sample->transaction = take_if(body, parts & PERF_SAMPLE_TRANSACTION);
    if (take_if(body, parts & PERF_SAMPLE_REGS_INTR))
        words_skip(body, size_of(sample->counter->interrupt_registers));
    sample->physical_address = take_if(body, parts & PERF_SAMPLE_PHYS_ADDR);
    sample->cgroup = take_if(body, parts & PERF_SAMPLE_CGROUP);
    sample->data_page_size = take_if(body, parts & PERF_SAMPLE_DATA_PAGE_SIZE);
    sample->code_page_size = take_if(body, parts & PERF_SAMPLE_CODE_PAGE_SIZE);
}

bool sample_parse_rest(struct perf_words *body, struct perf_sample *sample)
{
    static const struct perf_words none = {{(const uint8_t *)""}};
    uint64_t parts = sample->counter->sample_type;
    sample->readings = sample->chain = sample->raw = sample->branches = none;
    sample->registers = sample->stack = none;
    if (parts & PERF_SAMPLE_READ)
        take_readings(body, sample);
    if (parts & PERF_SAMPLE_CALLCHAIN)
        sample->chain = words_take(body, words_u64(body), WORD);
    if (parts & PERF_SAMPLE_RAW)
        sample->raw = words_take(body, words_u32(body), 1);
    if (parts & PERF_SAMPLE_BRANCH_STACK)
        take_branches(body, sample);
    if (parts & (PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER))
        take_user_state(body, sample);
    if ((parts & ~(uint64_t)PERF_SAMPLE_IDENTIFIER) >= PERF_SAMPLE_WEIGHT)
        take_numbers(body, sample);
    return !body->in.failed;
}

static const struct field branch_members[] = {
    {"from", KIND_UNSIGNED, DISPLAY_HEX},
    {"to", KIND_UNSIGNED, DISPLAY_HEX},
};
static const struct field branch_field = {"branch", KIND_STRUCT, MEMBERS(branch_members)};

#define NUMBER(name, display, member)                                                              \
    {name, KIND_UNSIGNED, display}, offsetof(struct perf_sample, member)

/* Named as `perf script -F` names them. */
static const struct {
    uint64_t parts; /* it is there if a sample has any of these */
    struct field field;
    size_t offset;
} optional_fields[] = {
    {UINT64_MAX, NUMBER("period", DISPLAY_PLAIN, period)},
    {PERF_SAMPLE_IP, NUMBER("ip", DISPLAY_HEX, ip)},
    {PERF_SAMPLE_ADDR, NUMBER("addr", DISPLAY_HEX, address)},
    {PERF_SAMPLE_WEIGHT | PERF_SAMPLE_WEIGHT_STRUCT, NUMBER("weight", DISPLAY_PLAIN, weight)},
    {PERF_SAMPLE_DATA_SRC, NUMBER("data_src", DISPLAY_HEX, data_source)},
    {PERF_SAMPLE_TRANSACTION, NUMBER("transaction", DISPLAY_HEX, transaction)},
    {PERF_SAMPLE_PHYS_ADDR, NUMBER("phys_addr", DISPLAY_HEX, physical_address)},
    {PERF_SAMPLE_CGROUP, NUMBER("cgroup", DISPLAY_PLAIN, cgroup)},
    {PERF_SAMPLE_DATA_PAGE_SIZE, NUMBER("data_page_size", DISPLAY_PLAIN, data_page_size)},
    {PERF_SAMPLE_CODE_PAGE_SIZE, NUMBER("code_page_size", DISPLAY_PLAIN, code_page_size)},
    {PERF_SAMPLE_RAW, {"raw", KIND_BYTES, DISPLAY_HEX}},
    {PERF_SAMPLE_BRANCH_STACK, {"brstack", KIND_SEQUENCE, ELEMENT(branch_field)}},
};
_Static_assert(COUNT_OF(optional_fields) <= SAMPLE_FIELDS_MAX, "every field has room");

uint32_t sample_list_fields(const struct perf_counter *counter, struct field *fields)
{
    uint32_t count = 0;
    for (size_t i = 0; i < COUNT_OF(optional_fields); i++)
        if (counter->sample_type & optional_fields[i].parts)
            fields[count++] = optional_fields[i].field;
    return count;
}

static bool list_branches(struct perf_words branches, struct sample_values *values,
                          struct value *list)
{
    size_t count = branches.in.left / BRANCH_SIZE;
    if (!ARRAY_RESERVE(&values->elements, 3 * count + 1))
        return false;
    struct value *items = values->elements.items, *members = items + count;
    for (size_t i = 0; i < count; i++, members += 2) {
        items[i] = value_items(members, 2);
        members[0] = value_unsigned(words_u64(&branches));
        members[1] = value_unsigned(words_u64(&branches));
        words_skip(&branches, WORD);
    }
    *list = value_items(items, count);
    return true;
}

const struct value *sample_values(const struct perf_sample *sample,
                                  const struct perf_counter *counter, struct sample_values *values)
{
    struct value *value = values->fields;
    for (size_t i = 0; i < COUNT_OF(optional_fields); i++) {
        if (!(counter->sample_type & optional_fields[i].parts))
            continue;
        uint8_t kind = optional_fields[i].field.kind;
        if (!(sample->counter->sample_type & optional_fields[i].parts))
            *value = value_missing(VALUE_ABSENT);
        else if (kind == KIND_UNSIGNED)
            *value = value_unsigned(
                *(const uint64_t *)((const char *)sample + optional_fields[i].offset));
        else if (kind == KIND_BYTES)
            *value = value_bytes(sample->raw.in.next, sample->raw.in.left);
        else if (!list_branches(sample->branches, values, value))
            return NULL;
        value++;
    }
    /* Without a period of its own, a sample has the counter's, which may be a frequency. */
    if (value > values->fields && counter_has(sample->counter, COUNTER_FREQUENCY) &&
        !(sample->counter->sample_type & (PERF_SAMPLE_PERIOD | PERF_SAMPLE_READ)))
        values->fields[0] = value_missing(VALUE_UNKNOWN);
    return values->fields;
}
