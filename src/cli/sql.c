#include <errno.h>
#include <getopt.h>
#include <sys/stat.h>

#include "base/text.h"
#include "cli/table_origin.h"
#include "output/sql/result.h"

enum {
    OPTION_JSON = OPTION_AFTER_READING,
    OPTION_CSV,
    QUERY_SIZE_MAX = 1 << 20,
};

static const struct cli_option sql_options[] = {
    {OPTION_JSON, "json", NULL, "one JSON object a row, a line each"},
    {OPTION_CSV, "csv", NULL, "comma-separated values, under a line of headings"},
    {0},
};

extern const struct command sql_command;

struct sql_job {
    struct origin origin;
    struct reading_options reading;
    enum result_format format;
    const char *query; /* or NULL */
    struct arena arena;
};

static void job_deinit(struct sql_job *job)
{
    origin_deinit(&job->origin);
    arena_deinit(&job->arena);
}

/* A query that starts with a comment looks like an option. A blank before it sets that right. */
static struct error *shield_comments(struct sql_job *job, int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        if (!starts_with(argv[i], "--") || !strpbrk(argv[i], "\r\n"))
            continue;
        char *shielded = arena_allocate(&job->arena, strlen(argv[i]) + 2);
        if (!shielded)
            return error_no_memory();
        sprintf(shielded, " %s", argv[i]);
        argv[i] = shielded;
    }
    return NULL;
}

static struct error *take_query(struct sql_job *job, const char *operand, bool is_last)
{
    struct stat status;
    if (strcmp(operand, "-") == 0 || stat(operand, &status) != 0) {
        job->query = operand;
        return NULL;
    }
    if (strcmp(strrchr(operand, '.') ?: "", ".sql") == 0)
        return error_usage("'%s' is a file, not a query\nto run it: weft sql - TRACE <%s", operand,
                           operand);
    return is_last ? NULL
                   : error_usage("'%s' is a file, not a query\nthe query comes first", operand);
}

static struct error *parse_job(struct sql_job *job, int argc, char **argv)
{
    TRY(shield_comments(job, argc, argv));
    for (int id; (id = cli_next_option(&sql_command, argc, argv)) != OPTION_END;) {
        enum result_format format = id == OPTION_JSON ? RESULT_JSON : RESULT_CSV;
        if (origin_has_option(&job->origin, id))
            TRY(origin_take_option(&job->origin, id));
        else if (id != OPTION_JSON && id != OPTION_CSV)
            TRY(reading_take_option(&job->reading, id));
        else if (job->format != RESULT_TABLE && job->format != format)
            return error_usage("give either --json or --csv, not both");
        else
            job->format = format;
    }
    if (optind < argc) {
        TRY(take_query(job, argv[optind], optind + 1 == argc));
        optind++;
    }
    return origin_take_operands(&job->origin, argc, argv);
}

static struct error *read_query(const struct sql_job *job, struct buffer *text)
{
    if (strcmp(job->query, "-") != 0) {
        buffer_append_text(text, job->query);
        return text->failed ? error_no_memory() : NULL;
    }
    for (size_t i = 0; i < job->origin.traces.count; i++)
        if (strcmp(job->origin.traces.items[i].path, "-") == 0)
            return error_usage("the query and the trace cannot both be standard input");
    uint8_t *room = buffer_room(text, QUERY_SIZE_MAX + 1);
    if (!room)
        return error_no_memory();
    text->size = fread(room, 1, QUERY_SIZE_MAX + 1, stdin);
    if (ferror(stdin))
        return error_system(errno, "cannot read the query from standard input");
    return text->size > QUERY_SIZE_MAX ? error_usage("the query is longer than 1 MiB") : NULL;
}

static struct error *list_tables(enum result_format format)
{
    AUTO_BUFFER struct buffer out = {0};
    result_put_tables(&out, format);
    return out.failed ? error_no_memory() : cli_write(out.data, out.size);
}

static struct error *check_trace(struct table_origin *tables)
{
    CLEANUP(input_destroy_scoped) struct input *input = NULL;
    return table_origin_open(tables, &input);
}

static struct error *answer(int argc, char **argv)
{
    CLEANUP(job_deinit)
    struct sql_job job = {{.reads_again = true, .shows_progress = true}, READING_OPTIONS_DEFAULT};
    TRY(parse_job(&job, argc, argv));
    if (!job.query)
        return list_tables(job.format);
    AUTO_BUFFER struct buffer text = {0};
    CLEANUP(table_origin_deinit) struct table_origin tables = {&job.origin, &job.reading};
    CLEANUP(query_destroy_scoped) struct query *query = NULL;
    struct table_source *source = &tables.source;
    TRY(read_query(&job, &text));
    TRY(query_create(source, buffer_text(&text), text.size, &query));
    TRY(check_trace(&tables));
    TRY(result_write(query, job.format, cli_write));
    TRY(table_source_survey(source));
    table_origin_tell_of_gaps(&tables, origin_name(&job.origin),
                              query_has_read(query, TABLE_REQUESTS));
    return TAKE(source->damage);
}

static int run(int argc, char **argv)
{
    return cli_finish(answer(argc, argv));
}

const struct command sql_command = {
    .name = "sql",
    .summary = "ask a trace a question in SQL",
    .usage = "[--json | --csv] [OPTIONS] QUERY " TRACES_USAGE,
    .description =
        "Runs one SELECT, in SQLite's dialect, over the tables of a trace or of several.\n"
        "With no QUERY it lists the tables and their columns. A QUERY of - is read from\n"
        "standard input. The default FILE is trace.weft.",
    .options = {sql_options, input_options, summary_options},
    .examples =
        "weft sql\n"
        "# Which files were read most?\n"
        "weft sql \"SELECT file, sum(ret) FROM calls WHERE name = 'read' AND ret > 0 GROUP BY 1\"\n"
        "weft sql --csv 'SELECT name, percentile(dur, 99) FROM requests GROUP BY 1' app.weft\n"
        "weft sql --json - web.weft db.weft <question.sql",
    .run = run,
};
