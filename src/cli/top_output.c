#include "cli/top_output.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/escape.h"
#include "base/io.h"
#include "cli/cli.h"
#include "input/file.h"

/* A file, since a pipe would end a command that outlives this process. */
struct error *held_output_divert(struct held_output *held)
{
    TRY(temporary_file_create("the command's output", &held->file));
    AUTO_CLOSE int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (nothing < 0 || fcntl(held->file, F_SETFL, O_APPEND) != 0)
        return error_system(errno, "cannot keep the command off the terminal");
    for (int fd = 0; fd < (int)COUNT_OF(held->standard); fd++) {
        held->standard[fd] = isatty(fd) ? fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1) : -1;
        if (held->standard[fd] >= 0)
            dup2(fd == STDIN_FILENO ? nothing : held->file, fd);
    }
    return NULL;
}

void held_output_undivert(struct held_output *held)
{
    for (int fd = 0; fd < (int)COUNT_OF(held->standard); fd++) {
        AUTO_CLOSE int own = take_fd(&held->standard[fd]);
        if (own >= 0)
            dup2(own, fd);
    }
}

void held_output_warn(void *context, const char *message)
{
    warnings_add(&((struct held_output *)context)->warnings, message);
}

void held_output_describe(struct held_output *held, struct buffer *out)
{
    size_t count = 0;
    while (warnings_get(&held->warnings, count))
        count++;
    if (count > 1)
        buffer_printf(out, "%zu warnings; the last: ", count);
    if (count) {
        const char *last = warnings_get(&held->warnings, count - 1);
        escape_terminal(out, last, strcspn(last, "\n"));
    }
}

void held_output_release(struct held_output *held)
{
    /* Only up to its present size, since the command may still be writing. */
    struct stat status = {0};
    char block[1 << 16];
    if (held->file >= 0)
        fstat(held->file, &status);
    while (held->released < status.st_size) {
        ssize_t count = pread(held->file, block, sizeof block, held->released);
        if (count <= 0 || write_all(STDOUT_FILENO, block, (size_t)count))
            break;
        held->released += count;
    }
    for (const char *text; (text = warnings_get(&held->warnings, held->warnings_released));
         held->warnings_released++)
        cli_message("%s", text);
}

void held_output_deinit(struct held_output *held)
{
    held_output_release(held);
    close_scoped(&held->file);
    warnings_deinit(&held->warnings);
}
