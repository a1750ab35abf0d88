/* Random traces, and a way to compare what was read with what was written. */
#pragma once

#include <sys/mman.h>

#include "base/arena.h"
#include "base/buffer.h"
#include "base/io.h"
#include "input/input.h"
#include "store/writer.h"
#include "unit.h"

enum {
    SAMPLE_START = 1000,
    SAMPLE_TYPES = 12,
    SAMPLE_TASKS = 5,
};

static const struct attribute sample_attributes[] = {{"host", "loom"}, {"empty", ""}};

static const struct module sample_modules[] = {
    {"/usr/bin/shop", MODULE_ELF, 4, {1, 2, 0, 4}, "shop.debug", 0xfeedbeef},
    {"[kernel]", MODULE_KERNEL},
    {"", MODULE_ANONYMOUS},
};

/* Each event as a digest of everything about it, its type included. */
struct digest {
    uint64_t ts;
    uint64_t hash;
};

typedef ARRAY(struct digest) digest_array;

static inline void mix(uint64_t *hash, uint64_t number)
{
    *hash ^= number;
    *hash = random_next(hash);
}

static inline void mix_bytes(uint64_t *hash, const void *data, size_t size)
{
    mix(hash, size);
    for (size_t i = 0; i < size; i++)
        *hash = (*hash ^ ((const uint8_t *)data)[i]) * 0x100000001b3;
}

static inline void mix_text(uint64_t *hash, const char *text)
{
    mix(hash, text != NULL);
    mix_bytes(hash, text, text ? strlen(text) : 0);
}

static inline void mix_value(uint64_t *hash, const struct field *field, const struct value *value)
{
    mix_text(hash, field->name);
    mix(hash, (uint64_t)field->kind << 8 | field->display);
    mix(hash, (uint64_t)field->count << 8 | value->state);
    for (size_t i = 0; field->labels && i < field->count; i++) {
        mix_text(hash, field->labels[i].name);
        mix(hash, field->labels[i].value);
        mix(hash, field->labels[i].mask);
    }
    if (!value_exists(value))
        return;
    if (field->kind == KIND_STRING || field->kind == KIND_BYTES) {
        mix_bytes(hash, value->data, value->length);
    } else if (field->kind == KIND_STRUCT || field->kind == KIND_SEQUENCE) {
        mix(hash, value->length);
        for (size_t i = 0; i < value->length; i++)
            mix_value(hash, &field->members[field->kind == KIND_STRUCT ? i : 0], &value->items[i]);
    } else {
        mix(hash, value->u);
    }
}

static inline uint64_t hash_stack(const struct stack *stack)
{
    uint64_t hash = stack->end;
    for (size_t i = 0; i < stack->count; i++) {
        const struct frame *frame = &stack->frames[i];
        mix_text(&hash, frame->module->path);
        mix_text(&hash, frame->module->debug_link);
        mix_bytes(&hash, frame->module->build_id, frame->module->build_id_size);
        mix(&hash, (uint64_t)frame->module->debug_link_crc << 8 | frame->module->kind);
        mix(&hash, frame->address);
        mix_text(&hash, frame->function);
        mix_text(&hash, frame->file);
        mix(&hash, (uint64_t)frame->line << 32 | frame->flags);
    }
    return hash;
}

static inline struct digest digest_event(const struct event *event)
{
    const struct event_type *type = event->type;
    uint64_t hash = (uint64_t)event->cpu;
    mix_text(&hash, type->name);
    for (size_t i = 0; i < type->attribute_count; i++) {
        mix_text(&hash, type->attributes[i].key);
        mix_text(&hash, type->attributes[i].value);
    }
    mix_bytes(&hash, event->task, event->task ? sizeof *event->task : 0);
    for (size_t i = 0; i < type->field_count; i++)
        mix_value(&hash, &type->fields[i], &event->values[i]);
    for (size_t i = 0; i < event->file_count; i++) {
        mix(&hash, (uint64_t)event->files[i].fd);
        mix_bytes(&hash, event->files[i].name, event->files[i].length);
        mix_bytes(&hash, (const char *)event->files[i].descriptor, sizeof(struct descriptor));
    }
    mix(&hash, event->stack ? hash_stack(event->stack) + 1 : 0);
    return (struct digest){event->ts, hash};
}

struct sample {
    uint64_t seed;
    struct arena lasting;
    struct arena passing; /* of one event */
    struct event_type types[SAMPLE_TYPES];
    struct task tasks[SAMPLE_TASKS];
    uint64_t ts;
    int fd;
    struct writer *writer;
    digest_array written;
    struct buffer bytes; /* the trace, once it is finished */
};

static inline uint64_t below(struct sample *sample, uint64_t bound)
{
    return random_next(&sample->seed) % bound;
}

static inline const char *random_name(struct sample *sample, struct arena *arena, const char *stem)
{
    char name[32];
    snprintf(name, sizeof name, "%s%u", stem, (unsigned)below(sample, 8));
    return arena_copy_text(arena, name);
}

static inline const struct field *random_fields(struct sample *sample, size_t count, unsigned depth)
{
    static const struct label labels[] = {{"ONE", 1}, {"MINUS", UINT64_MAX}, {"GROUP", 8, 12}};
    struct field *fields = arena_allocate(&sample->lasting, count * sizeof *fields);
    for (size_t i = 0; i < count; i++) {
        struct field *field = &fields[i];
        field->name = random_name(sample, &sample->lasting, "field");
        field->kind = (uint8_t)below(sample, depth < 3 ? KIND_SEQUENCE + 1 : KIND_STRUCT);
        field->display = (uint8_t)below(sample, DISPLAY_HIDDEN + 1);
        if (field->kind == KIND_ENUM || field->kind == KIND_FLAGS) {
            field->count = (uint32_t)below(sample, COUNT_OF(labels) + 1);
            field->labels = labels;
        } else if (field->kind >= KIND_STRUCT) {
            field->count = field->kind == KIND_STRUCT ? (uint32_t)below(sample, 4) : 1;
            field->members = random_fields(sample, field->count, depth + 1);
        }
    }
    return fields;
}

/* The digit that ends a field's name sets its habits, so that every encoding is chosen. */
static inline uint64_t random_number(struct sample *sample, char habit)
{
    static const uint64_t extremes[] = {0, 1, UINT64_MAX, INT64_MAX, (uint64_t)INT64_MIN};
    switch (habit) {
    case '0':
        return 0;
    case '1':
        return 0x7fff12345678;
    case '2':
        return sample->written.count * 1000 + below(sample, 3);
    case '3':
        return extremes[below(sample, COUNT_OF(extremes))];
    case '4':
        return below(sample, 300) - 150;
    case '5':
        return -sample->written.count * 0x123456789abcdef;
    default:
        return random_next(&sample->seed) >> below(sample, 64);
    }
}

static inline struct value random_value(struct sample *sample, const struct field *field)
{
    char habit = field->name[strlen(field->name) - 1];
    uint32_t state =
        habit % 2 && !below(sample, 3) ? (uint32_t)below(sample, VALUE_UNKNOWN + 1) : 0;
    struct value value = {.u = random_number(sample, habit), .state = state};
    if (!value_exists(&value))
        return value;
    if (field->kind == KIND_STRING || field->kind == KIND_BYTES) {
        value.length = (uint32_t)below(sample, 12);
        char *data = arena_allocate(&sample->passing, value.length);
        for (size_t i = 0; i < value.length; i++)
            data[i] = (char)random_number(sample, habit);
        value.data = data;
    } else if (field->kind >= KIND_STRUCT) {
        bool is_struct = field->kind == KIND_STRUCT;
        value.length = is_struct ? field->count : (uint32_t)below(sample, 4);
        struct value *items = arena_allocate(&sample->passing, value.length * sizeof *items);
        for (size_t i = 0; i < value.length; i++)
            items[i] = random_value(sample, &field->members[is_struct ? i : 0]);
        value.items = items;
    }
    return value;
}

static inline const struct stack *random_stack(struct sample *sample)
{
    struct arena *arena = &sample->passing;
    struct stack *stack = arena_allocate(arena, sizeof *stack);
    stack->count = (uint32_t)below(sample, 6);
    stack->end = (uint32_t)below(sample, STACK_TOO_DEEP + 1);
    struct frame *frames = arena_allocate(arena, stack->count * sizeof *frames);
    for (size_t i = 0; i < stack->count; i++) {
        frames[i].module = &sample_modules[below(sample, COUNT_OF(sample_modules))];
        frames[i].address = random_number(sample, '3');
        if (below(sample, 2))
            continue;
        frames[i].function = random_name(sample, arena, "function");
        frames[i].file = below(sample, 2) ? random_name(sample, arena, "file") : NULL;
        frames[i].line = (uint32_t)random_number(sample, '3');
        frames[i].flags = (uint32_t)below(sample, 4);
    }
    stack->frames = frames;
    return stack;
}

static inline void sample_begin(struct sample *sample, uint64_t seed, struct frame_namer namer)
{
    *sample = (struct sample){.seed = seed, .ts = SAMPLE_START, .fd = memfd_create("trace", 0)};
    for (size_t i = 0; i < SAMPLE_TYPES; i++) {
        struct event_type *type = &sample->types[i];
        type->name = random_name(sample, &sample->lasting, "type");
        type->field_count = (uint32_t)below(sample, 5);
        type->fields = random_fields(sample, type->field_count, 0);
        type->attribute_count = (uint32_t)below(sample, COUNT_OF(sample_attributes) + 1);
        type->attributes = sample_attributes;
    }
    /* The first two are one thread before and after it was renamed. */
    memcpy(sample->tasks,
           (struct task[]){{7, 7, "sh"}, {7, 7, "fifteen-letters"}, {7, 8}, {0}, {-1, INT32_MAX}},
           sizeof sample->tasks);
    struct writer_options options = {
        sample->fd, "sample", SAMPLE_START, sample_attributes, COUNT_OF(sample_attributes), namer};
    assert_ok(writer_create(&options, &sample->writer));
}

static inline void sample_add(struct sample *sample, const struct event *event)
{
    assert_true(ARRAY_PUSH(&sample->written, digest_event(event)));
    writer_add(sample->writer, event);
}

static inline void sample_add_random(struct sample *sample)
{
    static const struct descriptor file = {DESCRIPTOR_FILE}, unknown = {0},
                                   connection = {DESCRIPTOR_TCP,
                                                 UINT64_MAX,
                                                 8,
                                                 {{1, [15] = 2}, 80, 10},
                                                 {{3, [8] = 4}, 65535, 2}};
    static const struct event_file files[] = {
        {3, 4, "/tmp", &file}, {-100, 0, "", &unknown},     {4, 4, "/tmp", &file},
        {3, 4, "/var", &file}, {3, 4, "/var", &connection}, {1028, 4, "/tmp", &file}};
    arena_reset(&sample->passing);
    const struct event_type *type = &sample->types[below(sample, 1 + below(sample, SAMPLE_TYPES))];
    struct value *values = arena_allocate(&sample->passing, type->field_count * sizeof *values);
    for (size_t i = 0; i < type->field_count; i++)
        values[i] = random_value(sample, &type->fields[i]);
    sample->ts += below(sample, 2) ? 0 : below(sample, UINT64_C(1) << below(sample, 36));
    struct event event = {.ts = sample->ts, .type = type, .values = values};
    event.task = below(sample, 6) ? &sample->tasks[below(sample, SAMPLE_TASKS)] : NULL;
    event.cpu = (int32_t)below(sample, 3) - 1;
    event.stack = below(sample, 8) ? NULL : random_stack(sample);
    if (!below(sample, 4)) {
        size_t first = below(sample, COUNT_OF(files));
        event.files = &files[first];
        event.file_count = (uint32_t)(1 + below(sample, COUNT_OF(files) - first));
    }
    sample_add(sample, &event);
}

static inline void sample_finish(struct sample *sample)
{
    assert_ok(writer_finish(sample->writer, sample->ts + 1));
    assert_int_equal(read_file(&sample->bytes, "/proc/self/fd/%d", sample->fd), 0);
    assert_int_equal(writer_size(sample->writer), sample->bytes.size);
}

static inline void sample_create(struct sample *sample, uint64_t seed, size_t flushes,
                                 size_t events_a_flush)
{
    sample_begin(sample, seed, (struct frame_namer){0});
    for (size_t flush = 0; flush < flushes; flush++) {
        for (size_t i = 0; i < events_a_flush; i++)
            sample_add_random(sample);
        writer_flush(sample->writer, sample->ts);
    }
    sample_finish(sample);
}

static inline void sample_deinit(struct sample *sample)
{
    writer_destroy(sample->writer);
    close(sample->fd);
    arena_deinit(&sample->lasting);
    arena_deinit(&sample->passing);
    free(sample->written.items);
    buffer_deinit(&sample->bytes);
}

static inline struct error *open_bytes(const void *data, size_t size, struct input **input)
{
    int fd = memfd_create("copy", 0);
    assert_int_equal(write_all(fd, data, size), 0);
    lseek(fd, 0, SEEK_SET);
    return input_open_fd(fd, "sample", input);
}

/* What came of reading a trace. */
struct outcome {
    struct input *input;
    struct error *error;
    digest_array events;
    size_t gaps;
    size_t ends;
};

static inline struct error *note_event(void *context, const struct event *event)
{
    struct outcome *outcome = context;
    return ARRAY_PUSH(&outcome->events, digest_event(event)) ? NULL : error_no_memory();
}

static inline struct error *note_gap(void *context)
{
    ((struct outcome *)context)->gaps++;
    return NULL;
}

static inline struct error *note_end(void *context)
{
    ((struct outcome *)context)->ends++;
    return NULL;
}

/* Runs `input`, which is open. */
static inline void outcome_run(struct outcome *outcome, const char *pattern)
{
    struct hooks hooks = {pattern, outcome, note_event, .gap = note_gap, .end = note_end};
    assert_ok(input_add_hooks(outcome->input, &hooks));
    outcome->error = input_run(outcome->input);
}

static inline void outcome_read(struct outcome *outcome, const void *data, size_t size)
{
    *outcome = (struct outcome){0};
    assert_ok(open_bytes(data, size, &outcome->input));
    outcome_run(outcome, NULL);
}

static inline void outcome_deinit(struct outcome *outcome)
{
    input_destroy(outcome->input);
    error_destroy(outcome->error);
    free(outcome->events.items);
}

/* The events read are those written, without the ones from `from` up to `to`. */
static inline void assert_all_but(const struct outcome *outcome, const struct sample *sample,
                                  size_t from, size_t to)
{
    assert_int_equal(outcome->events.count, sample->written.count - (to - from));
    for (size_t i = 0; i < outcome->events.count; i++)
        assert_memory_equal(&outcome->events.items[i],
                            &sample->written.items[i < from ? i : i + to - from],
                            sizeof(struct digest));
}

#define AUTO_SAMPLE CLEANUP(sample_deinit) struct sample
#define AUTO_OUTCOME CLEANUP(outcome_deinit) struct outcome
