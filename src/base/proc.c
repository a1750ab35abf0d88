#include "base/proc.h"

#include "base/io.h"

enum {
    LAST_NUMBER = -1,
    TASK_EXITING = 4,
};

/* The kernel escapes a newline in the thread's name, so no name can pass for a label. */
static uint64_t number_after(const char *text, const char *label, int index, int base)
{
    char *next = strstr(text, label);
    uint64_t number = 0;
    if (!next)
        return 0;
    next += strlen(label);
    for (int seen = 0; *next == '\t' && (index == LAST_NUMBER || seen <= index); seen++)
        number = strtoull(next + 1, &next, base);
    return number;
}

bool proc_read_status(int32_t pid, int32_t tid, struct proc_status *status)
{
    AUTO_BUFFER struct buffer contents = {0};
    if (read_file(&contents, "/proc/%d/task/%d/status", pid, tid) != 0)
        return false;
    const char *text = buffer_text(&contents);
    *status = (struct proc_status){
        .pid = (int32_t)number_after(text, "\nTgid:", 0, 10),
        .own_id = (int32_t)number_after(text, "\nNSpid:", LAST_NUMBER, 10) ?: tid,
        .tracer = (int32_t)number_after(text, "\nTracerPid:", 0, 10),
        .real_user = (uid_t)number_after(text, "\nUid:", 0, 10),
        .effective_user = (uid_t)number_after(text, "\nUid:", 1, 10),
        .file_user = (uid_t)number_after(text, "\nUid:", LAST_NUMBER, 10),
        .effective_group = (gid_t)number_after(text, "\nGid:", 1, 10),
        .descriptor_room = (uint32_t)number_after(text, "\nFDSize:", 0, 10),
        .seccomp_mode = (uint32_t)number_after(text, "\nSeccomp:", 0, 10),
        .gains_no_privileges = number_after(text, "\nNoNewPrivs:", 0, 10),
        .capabilities = number_after(text, "\nCapEff:", 0, 16),
        .pending_signals =
            number_after(text, "\nSigPnd:", 0, 16) | number_after(text, "\nShdPnd:", 0, 16),
        .blocked_signals = number_after(text, "\nSigBlk:", 0, 16),
        .ignored_signals = number_after(text, "\nSigIgn:", 0, 16),
        .caught_signals = number_after(text, "\nSigCgt:", 0, 16),
    };
    return status->pid != 0;
}

bool proc_read_stat(int32_t pid, int32_t tid, struct proc_stat *stat)
{
    /* As proc(5) numbers them. */
    enum {
        STATE = 3,
        PARENT = 4,
        FLAGS = 9,
        START_TICK = 22,
        STACK_START = 28,
        ENVIRONMENT_END = 51,
    };
    AUTO_BUFFER struct buffer contents = {0};
    if (read_file(&contents, "/proc/%d/task/%d/stat", pid, tid) != 0)
        return false;
    /* "TID (NAME) STATE ...", where NAME may hold any byte. */
    const char *opening = strchr(buffer_text(&contents), '(');
    const char *closing = opening ? strrchr(opening, ')') : NULL;
    if (!closing || !closing[1])
        return false;
    uint64_t columns[ENVIRONMENT_END + 1] = {0};
    const char *space = closing + 1;
    for (size_t i = STATE + 1; i < COUNT_OF(columns) && (space = strchr(space + 1, ' ')); i++)
        columns[i] = strtoull(space, NULL, 10);
    *stat = (struct proc_stat){
        .state = closing[2],
        .parent = (int32_t)columns[PARENT],
        .is_exiting = columns[FLAGS] & TASK_EXITING,
        .start_tick = columns[START_TICK],
        .stack_start = columns[STACK_START],
        .environment_end = columns[ENVIRONMENT_END],
    };
    memcpy(stat->name, opening + 1, MIN((size_t)(closing - opening - 1), sizeof stat->name - 1));
    return true;
}

int32_t proc_next_id(DIR *folder)
{
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        long id = strtol(entry->d_name, NULL, 10);
        if (id > 0)
            return (int32_t)id;
    }
    return 0;
}

DIR *proc_open_threads(int32_t pid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    return opendir(path);
}

int64_t proc_read_number(const char *path, int64_t otherwise)
{
    AUTO_BUFFER struct buffer text = {0};
    return read_file(&text, "%s", path) ? otherwise : strtoll(buffer_text(&text), NULL, 10);
}

uint64_t proc_memory_size(void)
{
    return (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
}
