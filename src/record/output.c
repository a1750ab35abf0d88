#include "record/output.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>

static struct error *open_stream(struct output *output, const char *path)
{
    output->fd = strcmp(path, "-") == 0 ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3)
                                        : open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
    if (output->fd < 0)
        return error_system(errno, "cannot write to '%s'", path);
    return NULL;
}

static struct error *open_temporary(struct output *output, const char *path)
{
    const char *slash = strrchr(output->path, '/');
    int folder_length = slash ? (int)(slash - output->path) + 1 : 0;
    char *name;
    if (asprintf(&name, "%.*s.weft-XXXXXX", folder_length, output->path) < 0)
        return error_no_memory();
    AUTO_FREE char *owned = name;
    output->fd = mkostemp(name, O_CLOEXEC);
    if (output->fd < 0)
        return error_system(errno, "cannot create '%s'", path);
    output->temporary = TAKE(owned);
    return NULL;
}

struct error *output_open(struct output *output, const char *path)
{
    if (strcmp(path, "-") == 0)
        return open_stream(output, path);
    /* The kernel follows any links here, so its guard against planted ones applies. */
    AUTO_CLOSE int existing = open(path, O_PATH | O_CLOEXEC);
    struct stat status;
    if (existing < 0 ? errno != ENOENT || !*path : fstat(existing, &status) != 0)
        return error_system(errno, "cannot create '%s'", path);
    if (existing >= 0 && !S_ISREG(status.st_mode))
        return open_stream(output, path);

    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", existing);
    output->path = existing < 0 ? strdup(path) : realpath(link, NULL);
    if (!output->path)
        return error_system(errno, "cannot create '%s'", path);
    return open_temporary(output, path);
}

static void *close_descriptor(void *fd)
{
    close((int)(intptr_t)fd);
    return NULL;
}

struct error *output_publish(struct output *output)
{
    if (!output->temporary)
        return NULL;
    AUTO_CLOSE int replaced = open(output->path, O_PATH | O_CLOEXEC);
    if (rename(output->temporary, output->path) != 0)
        return error_system(errno, "cannot replace '%s'", output->path);
    free(TAKE(output->temporary));
    /* Freeing a large file takes longer than the rings last, so another thread drops it. */
    pthread_t thread;
    if (replaced >= 0 &&
        pthread_create(&thread, NULL, close_descriptor, (void *)(intptr_t)replaced) == 0) {
        pthread_detach(thread);
        replaced = -1;
    }
    return NULL;
}

void output_deinit(struct output *output)
{
    if (output->temporary)
        unlink(output->temporary);
    close_scoped(&output->fd);
    free(output->temporary);
    free(output->path);
    *output = OUTPUT_NONE;
}
