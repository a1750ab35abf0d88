#include "record/sources/mappings/opener.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/thread.h"

#define URGENT_NICENESS (-15)
#define HELD_MAX 256
/* A descriptor keeps its file system busy, so one that nobody takes is soon closed. */
#define HOLD_TIME (5 * SECOND)
#define EXPIRY_INTERVAL_MS 1000
#define COPY_SIZE_MAX (UINT64_C(4) << 20)
#define COPIED_MAX (UINT64_C(32) << 20)

struct held_file {
    struct file_identity identity;
    uint64_t since;
    int fd;
    int copy_fd; /* or -1 */
};

struct file_opener {
    struct ring_buffer *ring;
    int stop_fd;
    pthread_t thread;
    bool running;
    pthread_mutex_t lock; /* of the rest */
    struct held_file held[HELD_MAX];
    size_t held_count;
    uint64_t copied;
};

static void close_held(struct held_file *held)
{
    close_scoped(&held->fd);
    close_scoped(&held->copy_fd);
}

static struct held_file remove_held(struct file_opener *opener, size_t index)
{
    struct held_file held = opener->held[index];
    opener->held[index] = opener->held[--opener->held_count];
    if (held.copy_fd >= 0)
        opener->copied -= held.identity.size;
    return held;
}

/* A descriptor is no defence against `cp`, which writes over a file. Package managers do not. */
static int copy_if_exposed(const struct mapped_file *file, int fd)
{
    size_t size = file->identity.size;
    if (size > COPY_SIZE_MAX || !strncmp(file->path, "/usr/", strlen("/usr/")) ||
        !strncmp(file->path, "/lib", strlen("/lib")))
        return -1;
    AUTO_CLOSE int original = reopen_for_reading(fd);
    AUTO_CLOSE int copy = memfd_create("binary", MFD_CLOEXEC);
    bool is_true =
        sendfile(copy, original, NULL, size) == (ssize_t)size && mapped_file_matches(file, fd);
    return is_true ? take_fd(&copy) : -1;
}

static int open_announced(void *context, void *data, size_t size)
{
    (void)size;
    struct file_opener *opener = context;
    struct path_room room;
    struct mapped_file file = mapped_file_from_piece(data, &room);
    AUTO_CLOSE int fd = mapped_file_open(&file);
    if (fd < 0)
        return 0;
    AUTO_CLOSE int copy = copy_if_exposed(&file, fd);
    pthread_mutex_lock(&opener->lock);
    if (opener->held_count < HELD_MAX) {
        struct held_file *held = &opener->held[opener->held_count++];
        *held = (struct held_file){file.identity, clock_now(), take_fd(&fd), -1};
        if (copy >= 0 && opener->copied < memory_fit(COPIED_MAX)) {
            held->copy_fd = take_fd(&copy);
            opener->copied += file.identity.size;
        }
    }
    pthread_mutex_unlock(&opener->lock);
    return 0;
}

static void close_older(struct file_opener *opener, uint64_t age)
{
    pthread_mutex_lock(&opener->lock);
    uint64_t now = clock_now();
    for (size_t index = opener->held_count; index--;) {
        if (now - opener->held[index].since >= age) {
            struct held_file held = remove_held(opener, index);
            close_held(&held);
        }
    }
    pthread_mutex_unlock(&opener->lock);
}

static void *run(void *context)
{
    struct file_opener *opener = context;
    /* It has little to do, and races the target to do it. On Linux this is for one thread. */
    setpriority(PRIO_PROCESS, (id_t)gettid(), URGENT_NICENESS);
    struct pollfd watched[] = {
        {.fd = opener->stop_fd, .events = POLLIN},
        {.fd = ring_buffer__epoll_fd(opener->ring), .events = POLLIN},
    };
    while (!watched[0].revents) {
        poll(watched, COUNT_OF(watched), EXPIRY_INTERVAL_MS);
        ring_buffer__consume(opener->ring);
        close_older(opener, HOLD_TIME);
    }
    return NULL;
}

struct error *opener_create(int ring_fd, struct file_opener **result)
{
    struct file_opener *opener = calloc(1, sizeof *opener);
    if (!opener)
        return error_no_memory();
    pthread_mutex_init(&opener->lock, NULL);
    opener->stop_fd = eventfd(0, EFD_CLOEXEC);
    if (opener->stop_fd >= 0)
        opener->ring = ring_buffer__new(ring_fd, open_announced, opener, NULL);
    int code = opener->ring ? thread_start_quietly(&opener->thread, run, opener) : errno;
    opener->running = opener->ring && !code;
    if (!opener->running) {
        opener_destroy(opener);
        return error_system(code, "cannot start the thread that opens the target's binaries");
    }
    *result = opener;
    return NULL;
}

void opener_destroy(struct file_opener *opener)
{
    if (!opener)
        return;
    if (opener->running) {
        eventfd_write(opener->stop_fd, 1);
        pthread_join(opener->thread, NULL);
    }
    close_older(opener, 0);
    ring_buffer__free(opener->ring);
    close_scoped(&opener->stop_fd);
    pthread_mutex_destroy(&opener->lock);
    free(opener);
}

int opener_take(struct file_opener *opener, const struct mapped_file *file)
{
    CLEANUP(close_held) struct held_file held = {.fd = -1, .copy_fd = -1};
    pthread_mutex_lock(&opener->lock);
    for (size_t index = 0; index < opener->held_count && held.fd < 0; index++)
        if (!memcmp(&opener->held[index].identity, &file->identity, sizeof file->identity))
            held = remove_held(opener, index);
    pthread_mutex_unlock(&opener->lock);
    return take_fd(mapped_file_matches(file, held.fd) ? &held.fd : &held.copy_fd);
}
