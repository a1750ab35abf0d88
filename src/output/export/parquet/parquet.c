#include "output/export/parquet/parquet.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <time.h>

#include "base/clock.h"
#include "base/escape.h"
#include "output/export/export.h"
#include "output/export/parquet/file.h"

#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

const struct export_format parquet_export = {"parquet", .is_folder = true};

struct staged_trace {
    char partition[NAME_MAX + 1]; /* "host=NAME" */
    char name[64];
    uint32_t moved; /* a bit for each table whose file this export has put in place */
};

/* The export of one trace. */
struct trace_files {
    struct table_scan *scan;
    int fds[TABLE_COUNT];
    struct parquet_file *files[TABLE_COUNT];
};

/* Another export may be making it at the same moment. */
static int enter_folder(int parent, const char *name, bool *is_new)
{
    int fd = make_private_folder(parent, name);
    *is_new = fd >= 0;
    return fd >= 0 || errno != EEXIST ? fd : openat(parent, name, FOLDER_FLAGS);
}

struct error *parquet_folder_open(struct parquet_folder *folder, const char *path)
{
    if (strcmp(path, "-") == 0)
        return error_usage("this format is a folder, so it cannot go to standard output\n"
                           "give -o the name of a folder");
    folder->path = path;
    const struct place *place = &folder->place;
    TRY(place_find(&folder->place, path));
    folder->fd = place->existing >= 0 ? openat(place->existing, ".", FOLDER_FLAGS)
                                      : enter_folder(place->folder, place->name, &folder->is_new);
    if (folder->fd < 0)
        return error_system(errno, "cannot use '%s' as a folder", path);
    /* It is never published, so it keeps its hidden name, and goes with all that is left in it. */
    buffer_printf(&folder->staging_path, "%s/unfinished", path);
    const char *staging_path = buffer_text(&folder->staging_path);
    return *staging_path ? output_folder_open(&folder->staging, staging_path) : error_no_memory();
}

void parquet_folder_deinit(struct parquet_folder *folder)
{
    output_folder_deinit(&folder->staging);
    if (folder->is_new) /* this fails unless it is empty */
        unlinkat(folder->place.folder, folder->place.name, AT_REMOVEDIR);
    close_scoped(&folder->fd);
    place_deinit(&folder->place);
    buffer_deinit(&folder->staging_path);
    free(folder->traces.items);
    *folder = PARQUET_FOLDER_NONE;
}

static struct short_text staged_name(size_t trace, int table)
{
    struct short_text name;
    snprintf(name.text, sizeof name.text, "%zu-%d.part", trace, table);
    return name;
}

/* With %XX for all that could mean something in a path or a glob. Readers undo that. */
static bool name_partition(char partition[NAME_MAX + 1], const char *host)
{
    const size_t longest_character = strlen("%F0%9F%90%9B");
    AUTO_BUFFER struct buffer valid = {0};
    escape_stray_bytes(&valid, host, strlen(host));
    char *end = stpcpy(partition, "host=");
    for (size_t i = 0; i < valid.size; i++) {
        uint8_t byte = valid.data[i];
        if ((byte & 0xc0) != 0x80 && (size_t)(end - partition) + longest_character > NAME_MAX)
            break;
        bool is_plain = byte < 0x80 && (isalnum(byte) || strchr("-_.", byte));
        end += sprintf(end, is_plain ? "%c" : "%%%02X", byte);
    }
    return !valid.failed;
}

static void name_files(struct staged_trace *staged, const struct table_scan *scan, uint64_t hash)
{
    const struct table_source *source = scan->source;
    time_t start = (time_t)((MAX(source->start, scan->from) + source->wall_offset) / SECOND);
    struct tm parts;
    char moment[24] = "undated";
    if (source->has_wall_clock && gmtime_r(&start, &parts))
        strftime(moment, sizeof moment, "%Y%m%dT%H%M%SZ", &parts);
    snprintf(staged->name, sizeof staged->name, "%s-%016" PRIx64 ".parquet", moment, hash);
}

static void trace_files_deinit(struct trace_files *trace)
{
    for (int table = 0; table < TABLE_COUNT; table++) {
        parquet_file_destroy_scoped(&trace->files[table]);
        close_scoped(&trace->fds[table]);
    }
}

static void add_row(void *context, enum table_id table, struct value *row)
{
    struct trace_files *trace = context;
    if (table != TABLE_FRAMES)
        row[COLUMN_TS].u += trace->scan->source->wall_offset;
    struct error *error = parquet_file_add(trace->files[table], row);
    if (UNLIKELY(error))
        table_scan_end(trace->scan, error);
}

struct error *parquet_folder_add(struct parquet_folder *folder, struct table_scan *scan)
{
    CLEANUP(trace_files_deinit) struct trace_files trace = {scan};
    memset(trace.fds, -1, sizeof trace.fds);
    for (int table = 0; table < TABLE_COUNT; table++) {
        int fd = trace.fds[table] =
            openat(folder->staging.fd, staged_name(folder->traces.count, table).text,
                   O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (fd < 0)
            return error_system(errno, "cannot create a file in '%s'", folder->path);
        give_to_caller(fd);
        if (!(trace.files[table] = parquet_file_create(trace_tables[table], fd, folder->path)))
            return error_no_memory();
    }
    scan->tables = (1U << TABLE_COUNT) - 1;
    scan->columns = ALL_COLUMNS;
    scan->receive = add_row;
    scan->context = &trace;
    TRY(table_scan_run(scan));
    if (input_is_stopped(scan->input))
        return error_failed("interrupted");
    uint64_t hash = 0;
    for (int table = 0; table < TABLE_COUNT; table++) {
        TRY(parquet_file_finish(trace.files[table], &hash));
        /* A network file system may tell only now that there was no room. */
        if (close(take_fd(&trace.fds[table])) != 0)
            return error_system(errno, "cannot write to '%s'", folder->path);
    }
    struct staged_trace staged = {0};
    name_files(&staged, scan, hash);
    return name_partition(staged.partition, scan->source->host) &&
                   ARRAY_PUSH(&folder->traces, staged)
               ? NULL
               : error_no_memory();
}

/* Or -1, with errno set. */
static int enter_partition(const struct parquet_folder *folder, const struct staged_trace *staged,
                           int table)
{
    bool is_new;
    AUTO_CLOSE int outer = enter_folder(folder->fd, trace_tables[table]->name, &is_new);
    return outer < 0 ? -1 : enter_folder(outer, staged->partition, &is_new);
}

static struct error *move_files(struct parquet_folder *folder, size_t index)
{
    struct staged_trace *staged = &folder->traces.items[index];
    for (int table = 0; table < TABLE_COUNT; table++) {
        AUTO_CLOSE int partition = enter_partition(folder, staged, table);
        bool was_there = partition >= 0 && faccessat(partition, staged->name, F_OK, 0) == 0;
        if (partition < 0 || renameat(folder->staging.fd, staged_name(index, table).text, partition,
                                      staged->name) != 0)
            return error_system(errno, "cannot add to '%s/%s/%s'", folder->path,
                                trace_tables[table]->name, staged->partition);
        staged->moved |= (uint32_t)!was_there << table;
    }
    return NULL;
}

static void take_back(const struct parquet_folder *folder, const struct staged_trace *staged)
{
    for (int table = 0; table < TABLE_COUNT; table++) {
        AUTO_CLOSE int partition =
            staged->moved >> table & 1 ? enter_partition(folder, staged, table) : -1;
        if (partition >= 0)
            unlinkat(partition, staged->name, 0);
    }
}

struct error *parquet_folder_publish(struct parquet_folder *folder)
{
    struct error *error = NULL;
    for (size_t i = 0; i < folder->traces.count && !error; i++)
        error = move_files(folder, i);
    for (size_t i = 0; i < folder->traces.count && error; i++)
        take_back(folder, &folder->traces.items[i]);
    return error;
}
