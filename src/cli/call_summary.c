#include "cli/call_summary.h"

#include "base/io.h"
#include "base/units.h"
#include "output/report/report.h"

#define ROW "%6s %10s %10s %10s %12s %10s  %s\n"

static void add_row(struct buffer *out, const struct report_tally *row, uint64_t total_time)
{
    char share[16];
    snprintf(share, sizeof share, "%.2f",
             total_time ? 100.0 * (double)row->time / (double)total_time : 0);
    /* A call that never returns, such as exit_group, has no time. */
    buffer_printf(out, ROW, share, row->timed ? format_duration(row->time).text : "-",
                  row->timed ? format_duration(row->time / row->timed).text : "-",
                  row->timed ? format_duration(row->longest).text : "-",
                  format_count(row->count).text, row->errors ? format_count(row->errors).text : "-",
                  row->name);
}

static void add_table(struct buffer *out, const struct tally_table *calls, const char *title)
{
    struct report_tally total = {"total"};
    for (size_t i = 0; i < calls->rows.count; i++) {
        const struct report_tally *row = calls->rows.items[i];
        total.count += row->count;
        total.timed += row->timed;
        total.time += row->time;
        total.errors += row->errors;
        total.longest = MAX(total.longest, row->longest);
    }
    buffer_printf(out, ROW, "% time", "time", "mean", "longest", "calls", "errors", title);
    for (size_t i = 0; i < calls->rows.count; i++)
        add_row(out, calls->rows.items[i], total.time);
    add_row(out, &total, total.time);
}

struct error *call_summary_write(struct input *input, bool json, int fd)
{
    CLEANUP(report_deinit) struct report report = {0};
    TRY(report_attach(&report, input, NULL));
    TRY(input_run(input));
    AUTO_BUFFER struct buffer out = {0};
    if (json)
        report_write_json(&report, &out);
    else
        add_table(&out, &report.tables[TABLE_SYSCALLS], "syscall");
    if (!json && report.tables[TABLE_IO_URING].rows.count) {
        buffer_append_text(&out, "\n");
        add_table(&out, &report.tables[TABLE_IO_URING], "io_uring");
    }
    if (out.failed)
        return error_no_memory();
    int code = write_all(fd, out.data, out.size);
    return code ? error_system(code, "cannot write the summary") : NULL;
}
