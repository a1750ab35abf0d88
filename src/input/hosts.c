#include "input/hosts.h"

#include <errno.h>
#include <inttypes.h>

#include "base/buffer.h"
#include "base/clock.h"

/* Traces of one boot have the same offset, but for the error in measuring it. */
#define SAME_BOOT_TOLERANCE MILLISECOND
#define HOST_NAME_LENGTH_MAX 64

static const char *attribute_of(const struct input *input, const char *key)
{
    const struct input_summary *summary = input_summary(input);
    return attribute_find(summary->attributes, summary->attribute_count, key);
}

static struct host_clock read_clock(const struct input *input)
{
    const char *text = attribute_of(input, "realtime_offset");
    if (!text)
        return (struct host_clock){0};
    char *end;
    errno = 0;
    int64_t offset = strtoll(text, &end, 10);
    bool is_valid = !errno && end != text && !*end;
    return (struct host_clock){0, is_valid ? offset : 0, is_valid};
}

static uint64_t distance(int64_t a, int64_t b)
{
    return (uint64_t)MAX(a, b) - (uint64_t)MIN(a, b);
}

static const char *own_name(const struct input *input)
{
    const char *host = attribute_of(input, "host");
    return host && *host ? host : basename(input_name(input));
}

static bool are_namesakes(const struct input *a, const struct input *b)
{
    return strcmp(own_name(a), own_name(b)) == 0;
}

/* The first trace that was made in the same boot of the same machine; perhaps `index` itself. */
static size_t first_of_boot(struct input *const *inputs, const struct host_clock *clocks,
                            size_t index)
{
    size_t first = 0;
    while (!are_namesakes(inputs[first], inputs[index]) ||
           distance(clocks[first].offset, clocks[index].offset) > SAME_BOOT_TOLERANCE)
        first++;
    return first;
}

/* Many boards are called localhost, so a name stands for one boot and others get a number. */
static const char *choose_name(struct input *const *inputs, const struct host *hosts,
                               const struct host_clock *clocks, size_t index, struct arena *arena)
{
    size_t first = first_of_boot(inputs, clocks, index);
    if (first < index)
        return hosts[first].name;
    size_t namesakes = 0;
    for (size_t i = 0; i < index; i++)
        namesakes +=
            are_namesakes(inputs[i], inputs[index]) && first_of_boot(inputs, clocks, i) == i;
    char name[HOST_NAME_LENGTH_MAX + 24];
    int length = sprintf(name, "%.*s", HOST_NAME_LENGTH_MAX, own_name(inputs[index]));
    if (namesakes)
        sprintf(name + length, "#%zu", namesakes + 1);
    return arena_copy_text(arena, name);
}

/* The clock that began first, so that no time is shifted below zero. */
static size_t choose_reference(const struct host_clock *clocks, size_t count)
{
    size_t chosen = 0;
    for (size_t i = 1; i < count; i++)
        if (clocks[i].has_offset &&
            (!clocks[chosen].has_offset || clocks[i].offset < clocks[chosen].offset))
            chosen = i;
    return chosen;
}

static bool is_first_with(const char *const *values, size_t index)
{
    for (size_t i = 0; i < index; i++)
        if (values[i] && strcmp(values[i], values[index]) == 0)
            return false;
    return true;
}

/* The distinct values with commas between, or NULL without memory. */
static const char *join(const char *const *values, size_t count, struct arena *arena)
{
    AUTO_BUFFER struct buffer text = {0};
    for (size_t i = 0; i < count; i++)
        if (values[i] && is_first_with(values, i))
            buffer_printf(&text, "%s%s", text.size ? ", " : "", values[i]);
    return text.failed ? NULL : arena_copy_text(arena, buffer_text(&text));
}

/* Keeps what all the traces have to say. What one is silent on, such as its sources, is unknown. */
static struct error *join_attributes(struct input *const *inputs, size_t count,
                                     const struct host *hosts, size_t reference,
                                     struct arena *arena, struct input_summary *summary)
{
    const struct input_summary *first = input_summary(inputs[reference]);
    struct attribute *joined = arena_allocate(arena, (first->attribute_count + 1) * sizeof *joined);
    if (!joined)
        return error_no_memory();
    const char *values[HOSTS_MAX];
    for (size_t i = 0; i < count; i++)
        values[i] = hosts[i].name;
    size_t kept = 0;
    joined[kept++] = (struct attribute){"host", join(values, count, arena)};
    for (size_t index = 0; index < first->attribute_count; index++) {
        const char *key = first->attributes[index].key;
        size_t known = 0;
        while (known < count && (values[known] = attribute_of(inputs[known], key)))
            known++;
        bool is_clock = strcmp(key, "realtime_offset") == 0;
        if (is_clock || (known == count && strcmp(key, "host") != 0))
            joined[kept++] =
                (struct attribute){arena_copy_text(arena, key),
                                   is_clock ? arena_copy_text(arena, first->attributes[index].value)
                                            : join(values, count, arena)};
    }
    for (size_t i = 0; i < kept; i++)
        if (!joined[i].key || !joined[i].value)
            return error_no_memory();
    summary->attributes = joined;
    summary->attribute_count = kept;
    return NULL;
}

struct error *hosts_describe(const struct input_file *whole, struct input *const *inputs,
                             size_t count, struct arena *arena, struct host *hosts,
                             struct host_clock *clocks, struct input_summary *summary)
{
    for (size_t i = 0; i < count; i++) {
        clocks[i] = read_clock(inputs[i]);
        /* One boot has one clock, which orders its traces better than their offsets could. */
        clocks[i].offset = clocks[first_of_boot(inputs, clocks, i)].offset;
    }
    size_t reference = choose_reference(clocks, count);
    summary->start = TIME_NEVER;
    for (size_t i = 0; i < count; i++) {
        if (clocks[i].has_offset)
            clocks[i].shift = distance(clocks[i].offset, clocks[reference].offset);
        else if (i != reference)
            input_file_warn(whole,
                            "%s does not say what the wall clock was, so it cannot be aligned\n"
                            "its times are taken to be on the clock of %s",
                            input_name(inputs[i]), input_name(inputs[reference]));
        hosts[i] = (struct host){choose_name(inputs, hosts, clocks, i, arena), (uint32_t)i,
                                 input_summary(inputs[i])->start + clocks[i].shift, TIME_NEVER};
        if (!hosts[i].name)
            return error_no_memory();
        summary->start = MIN(summary->start, hosts[i].start);
    }
    return join_attributes(inputs, count, hosts, reference, arena, summary);
}
