/* The tracer's way to capture arguments needs no stop, so it also serves a thread that is blocked.
 */
#include "record/ptrace/in_progress.h"

#include <elf.h>
#include <fcntl.h>

#include "base/io.h"
#include "record/ptrace/tracee.h"

struct tracer *call_reader_create(const struct rootless_wishes *wishes)
{
    AUTO_FREE struct tracer *reader = calloc(1, sizeof *reader);
    if (!reader || !(reader->draft = malloc(sizeof *reader->draft)))
        return NULL;
    reader->wishes = wishes;
    reader->draft->budget = DRAFT_PIECE_MAX;
    reader->socket_era = 1;
    reader->leaves_sockets_alone = true;
    return TAKE(reader);
}

void call_reader_destroy(struct tracer *reader)
{
    if (reader)
        free(reader->draft);
    free(reader);
}

/* /proc does not say by which table a call is numbered. */
static int program_class(int32_t tid)
{
    char path[32];
    unsigned char start[EI_NIDENT];
    snprintf(path, sizeof path, "/proc/%d/exe", tid);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && read(fd, start, sizeof start) == sizeof start ? start[EI_CLASS]
                                                                    : ELFCLASSNONE;
}

const struct draft *call_reader_read(struct tracer *reader, int32_t pid, int32_t tid)
{
    AUTO_BUFFER struct buffer line = {0};
    if (read_file(&line, "/proc/%d/task/%d/syscall", pid, tid))
        return NULL;
    /* It is "running", or "-1" outside a call, or else the number and the arguments. */
    const char *start = buffer_text(&line);
    char *rest;
    unsigned long number = strtoul(start, &rest, 10);
    if (rest == start || number >= PLAN_UNKNOWN)
        return NULL;
    struct tracee tracee = {pid, tid, .descriptors = -1, .pidfd = -1};
    int class = program_class(tid);
    if (class == ELFCLASSNONE)
        return NULL;
    tracee.call.number = (uint32_t)number;
    tracee.call.plan = class == ELFCLASS32 ? PLAN_COMPAT : (uint32_t)number;
    for (size_t i = 0; i < ARGUMENTS_MAX; i++)
        tracee.call.operands[i] = strtoull(rest, &rest, 16);
    bool is_drafted = calls_draft(reader, &tracee, SIDE_ENTRY, 0);
    tracee_forget_program(&tracee);
    return is_drafted ? reader->draft : NULL;
}
