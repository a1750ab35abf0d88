#include "record/flight/rotation.h"

#include <inttypes.h>

static struct error *begin_file(struct rotation *rotation, uint64_t start)
{
    const char *path = parts_add(rotation->parts);
    if (!path)
        return error_no_memory();
    char number[24];
    snprintf(number, sizeof number, "%" PRIu64, rotation->count + 1);
    TRY(part_open(&rotation->current, rotation->parts, path, start,
                  (struct attribute){"part", number}));
    TRY(output_publish(&rotation->current.output));
    if (rotation->keep)
        parts_trim(rotation->parts, rotation->keep);
    rotation->has_events = false;
    rotation->count++;
    return NULL;
}

static struct error *add_chunk(struct chunk_keeper *keeper, const struct span *span,
                               const void *sections, size_t size)
{
    struct rotation *rotation = CONTAINER_OF(keeper, struct rotation, keeper);
    struct sink *sink = &rotation->current.sink;
    if (rotation->has_events && sink_size_after(sink, size) > rotation->size) {
        TRY(rotation_finish(rotation, rotation->watermark));
        TRY(begin_file(rotation, rotation->watermark));
    }
    rotation->has_events = true;
    rotation->watermark = span->watermark;
    return sink_events(sink, span->first, sections, size);
}

void rotation_init(struct rotation *rotation, struct parts *parts, uint64_t size, uint64_t keep)
{
    *rotation = (struct rotation){{add_chunk}, parts, size, keep, PART_NONE};
}

struct error *rotation_start(struct rotation *rotation)
{
    return begin_file(rotation, rotation->parts->header.start);
}

struct error *rotation_finish(struct rotation *rotation, uint64_t end)
{
    struct error *error = sink_finish(&rotation->current.sink, end, NULL);
    part_deinit(&rotation->current);
    return error;
}

void rotation_deinit(struct rotation *rotation)
{
    part_deinit(&rotation->current);
}
