#include "output/export/export.h"

#include "base/clock.h"
#include "base/io.h"
#include "output/export/cut.h"

static const struct export_format *const formats[] = {
    &ctf_export, &parquet_export, &perfetto_export, &pprof_export, &weft_export,
};

struct error *export_find_format(const char *name, const struct export_format **format)
{
    AUTO_BUFFER struct buffer known = {0};
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        *format = formats[i];
        if (name && strcmp(name, formats[i]->name) == 0)
            return NULL;
        buffer_printf(&known, "%s%s", i ? ", " : "", formats[i]->name);
    }
    return error_hint(name ? error_usage("there is no format called '%s'", name)
                           : error_usage("--format is missing"),
                      "the formats are: %s", buffer_text(&known));
}

const char *export_attribute(const struct export_request *request, const char *key)
{
    const struct input_summary *summary = input_summary(request->input);
    return attribute_find(summary->attributes, summary->attribute_count, key);
}

bool export_realtime_offset(const struct export_request *request, int64_t *offset)
{
    const char *text = export_attribute(request, "realtime_offset");
    *offset = text ? strtoll(text, NULL, 10) : 0;
    return text != NULL;
}

uint64_t export_start(const struct export_request *request)
{
    return MAX(input_summary(request->input)->start, request->from);
}

uint64_t export_end(const struct export_request *request)
{
    return MAX(MIN(input_summary(request->input)->end, request->to), export_start(request));
}

struct error *export_write(const struct export_request *request, int fd, struct buffer *data)
{
    if (data->failed)
        return error_no_memory();
    int code = write_all(fd, data->data, data->size);
    data->size = 0;
    return code ? error_system(code, "cannot write to '%s'", request->name) : NULL;
}

struct error *export_prepare(const struct export_format *format, struct export_request *request)
{
    request->is_profile = format == &pprof_export;
    /* Analyses adapt a converted trace as they do its original, so nothing need be given up. */
    request->is_verbatim = format == &weft_export && export_attribute(request, "format") &&
                           !input_summary(request->input)->host_count;
    if (!request->is_verbatim)
        return input_use_native_shapes(request->input);
    input_want_side_band(request->input);
    return NULL;
}

static struct error *run(const struct export_format *format, const struct export_request *request,
                         void *state)
{
    CLEANUP(cut_deinit) struct trace_cut cut = {0};
    TRY(cut_attach(&cut, request, (struct event_sink){format->add, state}));
    AUTO_ERROR struct error *damage = input_run(request->input);
    if (damage && damage->kind != ERROR_DAMAGED)
        return TAKE(damage);
    if (input_is_stopped(request->input))
        return error_failed("interrupted");
    if (!damage && request->from > input_summary(request->input)->end)
        return error_failed("the trace ends before --from\nto see its length: weft info");
    TRY(cut_finish(&cut, damage));
    TRY(format->finish(state));
    return TAKE(damage);
}

struct error *export_run(const struct export_format *format, const struct export_request *request)
{
    void *state = NULL;
    struct error *error = format->create(request, &state);
    if (!error)
        error = run(format, request, state);
    if (state)
        format->destroy(state);
    return error;
}
