#include "cli/table_origin.h"

#include "binary/debug_names.h"
#include "output/events/json.h"

static struct error *open_input(void *context, struct input **input)
{
    struct table_origin *tables = context;
    TRY(origin_open(tables->origin, input));
    if (tables->names)
        input_set_namer(*input, debug_names_namer(tables->names));
    input_fold_stacks(*input, tables->options->all_frames ? FOLD_NONE : FOLD_ALL);
    return input_use_native_shapes(*input);
}

static void put_fields(void *context, uint64_t pass, struct buffer *out, const struct event *event)
{
    struct table_origin *tables = context;
    if (UNLIKELY(pass != tables->json_pass))
        json_lines_forget_types(tables->json);
    tables->json_pass = pass;
    json_lines_add_fields(tables->json, out, event);
}

struct error *table_origin_open(struct table_origin *tables, struct input **input)
{
    if (!(tables->json = json_lines_create()))
        return error_no_memory();
    if (tables->options->debug_dir)
        TRY(debug_names_create(&tables->options->debug_dir, 1, &tables->names));
    TRY(open_input(tables, input));
    bool can_reopen = tables->origin->reads_again || input_summary(*input)->can_rewind;
    tables->source = (struct table_source){can_reopen ? open_input : NULL, put_fields, tables};
    for (size_t i = 0; i < tables->origin->traces.count; i++)
        tables->source.traces[i] = value_text(tables->origin->traces.items[i].path);
    table_source_describe(&tables->source, *input);
    return NULL;
}

void table_origin_deinit(struct table_origin *tables)
{
    table_source_deinit(&tables->source);
    json_lines_destroy_scoped(&tables->json);
    if (tables->names)
        debug_names_destroy(tables->names);
}

void table_origin_tell_of_gaps(const struct table_origin *tables, const char *name,
                               bool has_read_requests)
{
    const struct table_source *source = &tables->source;
    if (losses_any(source->lost))
        cli_message("%s events were lost in %s, so rows may be missing\n"
                    "the table losses says when, and of what kind",
                    format_losses(source->lost, "").text, name);
    if (source->is_light && has_read_requests)
        cli_message("in a light recording such as %s, fast requests are not rows\n"
                    "they are counted in the events called request_summary, and by weft report",
                    name);
}
