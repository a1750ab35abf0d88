/* The sizes and page faults of each traced process. */
#include <errno.h>

#include "base/map.h"
#include "record/sources/common/tasks.h"
#include "record/sources/counters/readers.h"
#include "record/sources/counters/scan.h"

/* Past these, files are opened for each reading, to leave descriptors for the recorder. */
#define KEPT_PROCESSES_MAX 256

/* The columns of /proc/PID/statm. */
enum {
    VIRTUAL,
    RESIDENT,
    SHARED,
    TEXT,
    LIBRARIES,
    DATA,
    SIZE_COLUMNS
};

static const struct counter size_models[SIZE_COLUMNS] = {
    [VIRTUAL] = {"process.virtual", "address space"},
    [RESIDENT] = {"process.resident", "memory in RAM"},
    [SHARED] = {"process.shared", "of that, files and shared memory"},
    [TEXT] = {"process.text", "code of the executable"},
    [DATA] = {"process.data", "private writable mappings and the stack"},
};

struct polled_process {
    int32_t pid;
    int32_t tid; /* a thread that has not exited: the first, as long as it lives */
    bool was_searched;
    bool keeps_files;
    struct kept_file sizes_file;
    struct kept_file faults_file;
    uint64_t sizes[SIZE_COLUMNS];
};

struct process_reader {
    struct counter_reader reader;
    struct counter *sizes[SIZE_COLUMNS];
    struct counter *minor_faults, *major_faults;
    struct map processes;
    size_t kept_count;
    double page_size;
    struct buffer text;
};

static const char *read_own_file(struct process_reader *self, struct reading_sink *sink,
                                 const struct polled_process *process, struct kept_file *file,
                                 const char *name)
{
    char path[64] = "";
    if (!file->is_open)
        snprintf(path, sizeof path, "/proc/%d/%s", process->tid, name);
    int code = kept_file_read(file, path, &self->text);
    if (!process->keeps_files)
        kept_file_close(file);
    if (code && code != ENOENT && code != ESRCH)
        sink_warn(sink, "cannot read /proc/%d/%s: %s", process->tid, name, strerror(code));
    return code ? "" : (const char *)self->text.data;
}

/* Once a thread has exited, its file shows no memory, though the other threads may carry on. */
static void try_another_thread(struct polled_process *process)
{
    AUTO_CLOSEDIR DIR *threads = proc_open_threads(process->pid);
    process->was_searched = true;
    for (int32_t tid; (tid = proc_next_id(threads));) {
        if (tid != process->tid) {
            kept_file_close(&process->sizes_file);
            kept_file_close(&process->faults_file);
            process->tid = tid;
            return;
        }
    }
}

static void read_faults(struct process_reader *self, struct reading_sink *sink,
                        struct polled_process *process)
{
    enum {
        MINOR,
        CHILDREN_MINOR,
        MAJOR,
        FAULT_COLUMNS,
        COLUMNS_AFTER_NAME = 7
    };
    if (!counter_is_wanted(self->minor_faults) && !counter_is_wanted(self->major_faults))
        return;
    /* The name, in brackets, may hold anything. */
    const char *text =
        strrchr(read_own_file(self, sink, process, &process->faults_file, "stat"), ')');
    if (!text)
        return;
    text++;
    for (int column = 0; column < COLUMNS_AFTER_NAME; column++)
        scan_word(&text, " ");
    uint64_t faults[FAULT_COLUMNS];
    if (scan_numbers(&text, faults, FAULT_COLUMNS)) {
        sink_add_process(sink, self->minor_faults, process->pid, (double)faults[MINOR]);
        sink_add_process(sink, self->major_faults, process->pid, (double)faults[MAJOR]);
    }
}

static void read_process(struct process_reader *self, struct reading_sink *sink,
                         struct polled_process *process)
{
    const char *text = read_own_file(self, sink, process, &process->sizes_file, "statm");
    uint64_t sizes[SIZE_COLUMNS];
    if (!scan_numbers(&text, sizes, SIZE_COLUMNS) || !sizes[VIRTUAL]) {
        /* One look is enough for a kernel thread, which never has any memory. */
        if (process->sizes[VIRTUAL] || !process->was_searched)
            try_another_thread(process);
        return;
    }
    bool changed = memcmp(sizes, process->sizes, sizeof sizes) != 0;
    memcpy(process->sizes, sizes, sizeof sizes);
    for (size_t i = 0; changed && i < SIZE_COLUMNS; i++)
        if (self->sizes[i])
            sink_add_process(sink, self->sizes[i], process->pid,
                             (double)sizes[i] * self->page_size);
    /* Most faults change a size, and their file is the dearer one. */
    if (changed || sink_is_full_round(sink))
        read_faults(self, sink, process);
}

static void read_processes(struct counter_reader *reader, struct reading_sink *sink)
{
    struct process_reader *self = (struct process_reader *)reader;
    MAP_FOR_EACH (entry, &self->processes)
        read_process(self, sink, entry->value);
}

static void release_process(struct process_reader *self, struct polled_process *process)
{
    self->kept_count -= process->keeps_files;
    kept_file_close(&process->sizes_file);
    kept_file_close(&process->faults_file);
    free(process);
}

static void follow_process(struct counter_reader *reader, struct reading_sink *sink,
                           enum process_news news, int32_t pid)
{
    struct process_reader *self = (struct process_reader *)reader;
    struct polled_process *process = map_remove(&self->processes, (uint64_t)pid);
    if (process)
        release_process(self, process);
    if (news != NEWS_ATTACHED && news != NEWS_STARTED)
        return;
    process = map_get_or_allocate(&self->processes, (uint64_t)pid, sizeof *process);
    if (!process) {
        sink_warn(sink, "no memory for the counters of process %d", pid);
        return;
    }
    process->pid = process->tid = pid;
    process->keeps_files = self->kept_count < KEPT_PROCESSES_MAX;
    self->kept_count += process->keeps_files;
}

static void deinit_processes(struct counter_reader *reader)
{
    struct process_reader *self = (struct process_reader *)reader;
    MAP_FOR_EACH (entry, &self->processes)
        release_process(self, entry->value);
    map_deinit(&self->processes);
    buffer_deinit(&self->text);
}

static struct counter *add_counter(struct counter_catalog *catalog, struct counter_reader *reader,
                                   struct counter model, enum counter_kind kind)
{
    model.unit = kind == COUNTER_DELTA ? "count" : "bytes";
    model.kind = kind;
    model.scope = SCOPE_PROCESS;
    model.is_default = true;
    return catalog_add_counter(catalog, reader, model);
}

void find_process_counters(struct counter_catalog *catalog)
{
    static const struct reader_class class = {
        .follow = follow_process, .read = read_processes, .deinit = deinit_processes};
    static const struct counter minor = {"process.minor_faults", "page faults served from memory"};
    static const struct counter major = {"process.major_faults", "page faults that read a disk"};
    struct process_reader *self = catalog_add_reader(catalog, &class, sizeof *self, "/proc/PID");
    if (!self)
        return;
    self->page_size = (double)sysconf(_SC_PAGESIZE);
    for (size_t i = 0; i < SIZE_COLUMNS; i++)
        if (size_models[i].name)
            self->sizes[i] = add_counter(catalog, &self->reader, size_models[i], COUNTER_ABSOLUTE);
    self->minor_faults = add_counter(catalog, &self->reader, minor, COUNTER_DELTA);
    self->major_faults = add_counter(catalog, &self->reader, major, COUNTER_DELTA);
    catalog->minor_faults = self->minor_faults;
    catalog->major_faults = self->major_faults;
}
