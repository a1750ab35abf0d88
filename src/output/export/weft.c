/* A new trace of our own, from one that is converted, cut or merged. */
#include "output/export/export.h"
#include "store/writer.h"

enum {
    CHECK_PERIOD = 4096, /* in events */
};

struct weft_export {
    const struct export_request *request;
    struct writer *writer;
    struct buffer sources, filter;
    ARRAY(struct attribute) attributes;
    uint64_t count;
};

/* A filter leaves some switches and not others, and times between those would be made up. */
static const char *without_scheduler(struct buffer *out, const char *sources)
{
    while (*(sources += strspn(sources, ", "))) {
        size_t length = strcspn(sources, ", ");
        if (length != strlen("sched") || strncmp(sources, "sched", length) != 0)
            buffer_printf(out, "%s%.*s", out->size ? ", " : "", (int)length, sources);
        sources += length;
    }
    return buffer_text(out);
}

static bool copy_attributes(struct weft_export *export)
{
    const struct export_request *request = export->request;
    const struct input_summary *summary = input_summary(request->input);
    for (size_t i = 0; i < summary->attribute_count; i++) {
        struct attribute attribute = summary->attributes[i];
        if (!request->is_verbatim && strcmp(attribute.key, "format") == 0)
            continue;
        if (request->filter && strcmp(attribute.key, "filter") == 0) {
            buffer_printf(&export->filter, "(%s) && ", attribute.value);
            continue;
        }
        if (request->filter && strcmp(attribute.key, "sources") == 0)
            attribute.value = without_scheduler(&export->sources, attribute.value);
        if (!ARRAY_PUSH(&export->attributes, attribute))
            return false;
    }
    if (!request->filter)
        return true;
    buffer_printf(&export->filter, export->filter.size ? "(%s)" : "%s", request->filter_text);
    return ARRAY_PUSH(&export->attributes,
                      (struct attribute){"filter", buffer_text(&export->filter)}) &&
           !export->filter.failed && !export->sources.failed;
}

static struct error *create(const struct export_request *request, void **state)
{
    struct weft_export *export = *state = calloc(1, sizeof *export);
    if (!export)
        return error_no_memory();
    export->request = request;
    if (!copy_attributes(export))
        return error_no_memory();
    return writer_create(
        &(struct writer_options){
            .fd = request->fd,
            .name = request->name,
            .start = export_start(request),
            .attributes = export->attributes.items,
            .attribute_count = export->attributes.count,
        },
        &export->writer);
}

static struct error *add(void *state, const struct event *event)
{
    struct weft_export *export = state;
    writer_add(export->writer, event);
    return ++export->count % CHECK_PERIOD ? NULL : writer_check(export->writer);
}

static struct error *finish(void *state)
{
    struct weft_export *export = state;
    return writer_finish(export->writer, export_end(export->request));
}

static void destroy(void *state)
{
    struct weft_export *export = state;
    if (export->writer)
        writer_destroy(export->writer);
    buffer_deinit(&export->sources);
    buffer_deinit(&export->filter);
    free(export->attributes.items);
    free(export);
}

const struct export_format weft_export = {"weft", false, create, add, finish, destroy};
