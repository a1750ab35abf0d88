#include "record/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <sys/random.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/place.h"
#include "base/thread.h"

#define OLD_SUFFIX ".old"
#define RESERVE_TRIES 4

enum output_manner {
    RESERVES = 1 << 0,
    CREATES = 1 << 1,
    KEEPS_OLD = 1 << 2,
};

struct pending_file {
    struct place place;
    char old_name[NAME_MAX + sizeof OLD_SUFFIX]; /* for the file that it replaces, or "" */
    char temporary[32];                          /* its name in that folder */
    char path[];
};

/* Opens the very thing that was looked at. */
static int reopen(const struct place *place)
{
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", place->existing);
    return open(link, O_WRONLY | O_CLOEXEC | O_NOCTTY);
}

/*
 * A reservation is a lock on one byte of the folder, chosen by the name. It needs no file, which a
 * ring does not have until its end, and it goes when its holder dies. A folder takes only shared
 * locks, so each locks first and then looks for others. False if there is another.
 */
static bool lock_name(int folder, const char *name, const char *suffix)
{
    char whole[NAME_MAX + sizeof OLD_SUFFIX];
    int length = snprintf(whole, sizeof whole, "%s%s", name, suffix);
    off_t byte = (off_t)(XXH3_64bits(whole, (size_t)length) >> 2);
    struct flock own = {.l_type = F_RDLCK, .l_start = byte, .l_len = 1};
    struct flock other = {.l_type = F_WRLCK, .l_start = byte, .l_len = 1};
    return fcntl(folder, F_OFD_SETLK, &own) != 0 || fcntl(folder, F_OFD_GETLK, &other) != 0 ||
           other.l_type == F_UNLCK;
}

/* Closing would not do while a forked child still has the descriptor. */
static void unlock_names(int folder)
{
    fcntl(folder, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
}

static struct error *reserve(struct output *output, const struct place *place, const char *path,
                             bool keeps_old)
{
    AUTO_CLOSE int opened = openat(place->folder, ".", O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int folder = fcntl(opened, F_DUPFD_CLOEXEC, 3);
    /* A folder that may be written to but not read cannot be locked. */
    if (folder < 0)
        return NULL;
    for (int tries = 0; tries < RESERVE_TRIES; tries++) {
        if (lock_name(folder, place->name, "") &&
            (!keeps_old || lock_name(folder, place->name, OLD_SUFFIX))) {
            output->reservation = take_fd(&folder);
            return NULL;
        }
        /* Two that start together see each other, and both step back for a different time. */
        unlock_names(folder);
        usleep((useconds_t)(clock_now() % 4999));
    }
    return error_failed("cannot write to '%s': another weft is writing to it\n"
                        "give another name with -o, or wait for that one to end",
                        path);
}

/* What would keep the older file from being kept must show before anything is recorded. */
static struct error *name_old_file(struct pending_file *pending, const struct place *place,
                                   const char *path)
{
    snprintf(pending->old_name, sizeof pending->old_name, "%s" OLD_SUFFIX, place->name);
    struct stat status;
    int code = fstatat(place->folder, pending->old_name, &status, AT_SYMLINK_NOFOLLOW) ? errno
               : S_ISDIR(status.st_mode)                                               ? EISDIR
                                                                                       : ENOENT;
    if (code == ENOENT)
        return NULL;
    return error_hint(error_system(code, "cannot keep '%s' as '%s'", path, pending->old_name),
                      "move it away, or give another name with -o");
}

static struct error *open_temporary(struct output *output, struct place *place, const char *path,
                                    bool keeps_old)
{
    AUTO_FREE struct pending_file *pending = calloc(1, sizeof *pending + strlen(path) + 1);
    if (!pending)
        return error_no_memory();
    if (keeps_old && place->existing >= 0 && place->status.st_size)
        TRY(name_old_file(pending, place, path));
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

static struct error *open_output(struct output *output, const char *path, unsigned manner)
{
    CLEANUP(place_deinit) struct place place = PLACE_NONE;
    if (strcmp(path, "-") == 0) {
        output->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
    } else {
        TRY(place_find(&place, path));
        if (path[strlen(path) - 1] == '/')
            return error_system(EISDIR, "cannot write to '%s'", path);
        bool is_file = place.existing < 0 || S_ISREG(place.status.st_mode);
        if (is_file && manner & RESERVES)
            TRY(reserve(output, &place, path, manner & KEEPS_OLD));
        if (!(manner & CREATES))
            return NULL;
        if (is_file)
            return open_temporary(output, &place, path, manner & KEEPS_OLD);
        if (place.is_planted && S_ISFIFO(place.status.st_mode))
            return error_failed("cannot write to '%s': it is a pipe that belongs to another user\n"
                                "give another path, or redirect with: -o - >PIPE",
                                path);
        output->fd = reopen(&place);
    }
    return output->fd < 0 ? error_system(errno, "cannot write to '%s'", path) : NULL;
}

struct error *output_open(struct output *output, const char *path)
{
    return open_output(output, path, RESERVES | CREATES);
}

struct error *output_open_recording(struct output *output, const char *path)
{
    return open_output(output, path, RESERVES | CREATES | KEEPS_OLD);
}

struct error *output_reserve(struct output *output, const char *path)
{
    return open_output(output, path, RESERVES | KEEPS_OLD);
}

struct error *output_open_reserved(struct output *output, const char *path)
{
    return open_output(output, path, CREATES | KEEPS_OLD);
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

/* Leaves `existing` as the file that this deletes, if there is one. */
static struct error *keep_old_file(struct pending_file *pending)
{
    struct place *place = &pending->place;
    close_scoped(&place->existing);
    place->existing = openat(place->folder, pending->old_name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (renameat(place->folder, place->name, place->folder, pending->old_name) && errno != ENOENT)
        return error_system(errno, "cannot keep '%s' as '%s'", pending->path, pending->old_name);
    return NULL;
}

struct error *output_publish(struct output *output)
{
    if (!output->pending)
        return NULL;
    struct place *place = &output->pending->place;
    if (*output->pending->old_name)
        TRY(keep_old_file(output->pending));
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
    if (output->reservation) {
        unlock_names(output->reservation);
        close(output->reservation);
    }
    *output = OUTPUT_NONE;
}

void output_remove(const char *path)
{
    CLEANUP(place_deinit) struct place place = PLACE_NONE;
    AUTO_ERROR struct error *error = place_find(&place, path);
    if (!error && place.existing >= 0 && S_ISREG(place.status.st_mode))
        unlinkat(place.folder, place.name, 0);
}
