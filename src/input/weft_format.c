#include "input/format.h"
#include "store/format.h"
#include "store/reader.h"

static bool claims(const struct input_file *file)
{
    return memcmp(file->head, CHUNK_MAGIC, CHUNK_MAGIC_SIZE) == 0;
}

static void tell_progress(void *file, uint64_t done, uint64_t total)
{
    input_file_progress(file, done, total);
}

static struct error *wait_for_data(void *context, const struct consumer *consumer)
{
    const struct input_file *file = context;
    return input_file_wait(file, consumer, file->is_pipe ? file->fd : -1);
}

static struct error *open_reader(struct input_file *file, void **state)
{
    struct reader_options options = {
        .fd = file->fd,
        .name = file->name,
        .origin = file->is_pipe ? -1 : (int64_t)file->origin,
        .size = file->size,
        .head = {file->head, file->head_size},
        .progress = tell_progress,
        .wait = wait_for_data,
        .context = file,
    };
    struct reader *reader;
    TRY(reader_create(&options, &reader));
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

const struct input_format weft_format = {
    .claims = claims,
    .open = open_reader,
    .close = close_reader,
    .summarise = summarise,
    .list_types = list_types,
    .run = run,
    .damage = damage,
};
