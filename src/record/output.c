#include "record/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <sys/random.h>

#include "base/place.h"
#include "base/thread.h"

struct pending_file {
    struct place place;
    char temporary[32]; /* its name in that folder */
    char path[];
};

/* Opens the very thing that was looked at. */
static int reopen(const struct place *place)
{
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", place->existing);
    return open(link, O_WRONLY | O_CLOEXEC | O_NOCTTY);
}

static struct error *open_temporary(struct output *output, struct place *place, const char *path)
{
    AUTO_FREE struct pending_file *pending = malloc(sizeof *pending + strlen(path) + 1);
    if (!pending)
        return error_no_memory();
    uint64_t random;
    if (getrandom(&random, sizeof random, GRND_INSECURE) != sizeof random)
        return error_system(errno, "cannot make up a name beside '%s'", path);
    snprintf(pending->temporary, sizeof pending->temporary, ".weft-%016llx",
             (unsigned long long)random);
    output->fd =
        openat(place->folder, pending->temporary, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (output->fd < 0)
        return error_system(errno, "cannot create '%s'", path);
    give_to_caller(output->fd);
    memcpy(pending->path, path, strlen(path) + 1);
    pending->place = *place;
    *place = PLACE_NONE;
    output->pending = TAKE(pending);
    return NULL;
}

struct error *output_open(struct output *output, const char *path)
{
    CLEANUP(place_deinit) struct place place = PLACE_NONE;
    if (strcmp(path, "-") == 0) {
        output->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
    } else {
        TRY(place_find(&place, path));
        if (path[strlen(path) - 1] == '/')
            return error_system(EISDIR, "cannot write to '%s'", path);
        if (place.existing < 0 || S_ISREG(place.status.st_mode))
            return open_temporary(output, &place, path);
        if (place.is_planted && S_ISFIFO(place.status.st_mode))
            return error_failed("cannot write to '%s': it is a pipe that belongs to another user\n"
                                "give another path, or redirect with: -o - >PIPE",
                                path);
        output->fd = reopen(&place);
    }
    return output->fd < 0 ? error_system(errno, "cannot write to '%s'", path) : NULL;
}

static void *close_descriptor(void *fd)
{
    close((int)(intptr_t)fd);
    return NULL;
}

static void forget_pending(struct output *output)
{
    place_deinit(&output->pending->place);
    free(TAKE(output->pending));
}

struct error *output_publish(struct output *output)
{
    if (!output->pending)
        return NULL;
    struct place *place = &output->pending->place;
    if (renameat(place->folder, output->pending->temporary, place->folder, place->name) != 0)
        return error_system(errno, "cannot replace '%s'", output->pending->path);
    /* Freeing a large file takes longer than the rings last, so another thread drops it. */
    pthread_t thread;
    if (place->existing >= 0 &&
        thread_start_quietly(&thread, close_descriptor, (void *)(intptr_t)place->existing) == 0) {
        pthread_detach(thread);
        place->existing = -1;
    }
    forget_pending(output);
    return NULL;
}

void output_deinit(struct output *output)
{
    if (output->pending) {
        unlinkat(output->pending->place.folder, output->pending->temporary, 0);
        forget_pending(output);
    }
    close_scoped(&output->fd);
    *output = OUTPUT_NONE;
}

void output_remove(const char *path)
{
    CLEANUP(place_deinit) struct place place = PLACE_NONE;
    AUTO_ERROR struct error *error = place_find(&place, path);
    if (!error && place.existing >= 0 && S_ISREG(place.status.st_mode))
        unlinkat(place.folder, place.name, 0);
}
