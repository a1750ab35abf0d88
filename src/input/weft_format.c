#include "input/format.h"
#include "store/reader.h"

static struct error *open_reader(int fd, const char *name, void **state)
{
    struct reader *reader;
    TRY(reader_create(fd, name, &reader));
    *state = reader;
    return NULL;
}

static void close_reader(void *state)
{
    reader_destroy(state);
}

static void summarise(const void *state, struct input_summary *summary)
{
    const struct trace_facts *facts = reader_facts(state);
    *summary = (struct input_summary){
        .start = facts->start,
        .attributes = facts->attributes,
        .attribute_count = facts->attribute_count,
        .end = facts->end,
        .bytes = facts->bytes,
        .complete = facts->complete,
    };
}

static struct error *list_types(void *state, const struct event_type *const **types, size_t *count)
{
    return reader_list_types(state, types, count);
}

static struct error *run(void *state, const struct consumer *consumer)
{
    return reader_run(state, consumer);
}

static struct error *damage(void *state)
{
    return reader_damage(state);
}

/* It claims everything, since a trace whose first bytes are damaged has no signature. */
const struct input_format weft_format = {
    .open = open_reader,
    .close = close_reader,
    .summarise = summarise,
    .list_types = list_types,
    .run = run,
    .damage = damage,
};
