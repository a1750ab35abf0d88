#include "binary/debuginfod.h"

#include <dlfcn.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/macros.h"
#include "base/stop.h"
#include "base/thread.h"
#include "binary/hash.h"

/* Events queue up behind a download. After this, only the client's cache is of use. */
#define TIME_ALLOWED (20 * SECOND)
/* A stalled download asks once a second whether to go on. */
#define TIME_TO_GIVE_UP (2 * SECOND)
#define WATCH_PERIOD (100 * MILLISECOND)

typedef int progress_function(struct debuginfod_client *client, long done, long total);

/*
 * From elfutils 0.192, a download cannot be ended before its server has answered. So it has a
 * thread, which can be left to itself with the client.
 */
struct download {
    struct debuginfod_library library;
    struct build_id id;
    uint64_t deadline;
    int fd;
    atomic_bool has_one_owner; /* whoever finds this set is the last to use it */
};

static _Thread_local uint64_t deadline;

static int is_overdue(struct debuginfod_client *client, long done, long total)
{
    (void)client, (void)done, (void)total;
    return clock_now() >= deadline || stop_requested_at() != TIME_NEVER;
}

/* The library is never unloaded: what it brings with it does not expect that. */
static void connect_client(struct debuginfod_library *debuginfod)
{
    const char *urls = secure_getenv("DEBUGINFOD_URLS");
    void *library = urls && *urls ? dlopen("libdebuginfod.so.1", RTLD_NOW | RTLD_LOCAL) : NULL;
    if (!library)
        return;
    struct debuginfod_client *(*begin)(void) = dlsym(library, "debuginfod_begin");
    void (*set_progress)(struct debuginfod_client *, progress_function *) =
        dlsym(library, "debuginfod_set_progressfn");
    debuginfod->find = dlsym(library, "debuginfod_find_debuginfo");
    debuginfod->end = dlsym(library, "debuginfod_end");
    if (!begin || !set_progress || !debuginfod->find || !debuginfod->end)
        return;
    debuginfod->client = begin();
    if (debuginfod->client)
        set_progress(debuginfod->client, is_overdue);
}

void debuginfod_deinit(struct debuginfod *debuginfod)
{
    if (debuginfod->library.client)
        debuginfod->library.end(debuginfod->library.client);
    map_deinit(&debuginfod->refused);
}

static void discard(struct download *download)
{
    close_scoped(&download->fd);
    download->library.end(download->library.client);
    free(download);
}

static void *run_download(void *context)
{
    struct download *download = context;
    deadline = download->deadline;
    download->fd = download->library.find(download->library.client, download->id.bytes,
                                          download->id.size, NULL);
    if (atomic_exchange(&download->has_one_owner, true))
        discard(download);
    return NULL;
}

/* Gives the file, or a negative number. The client is gone if the download had to be left. */
static int find_in_time(struct debuginfod_library *library, const struct build_id *id,
                        uint64_t until)
{
    struct download *download = malloc(sizeof *download);
    pthread_t thread;
    if (download)
        *download = (struct download){*library, *id, until};
    if (!download || thread_start_quietly(&thread, run_download, download) != 0) {
        free(download);
        return -1;
    }
    for (;;) {
        struct timespec next = timespec_from(clock_read(CLOCK_REALTIME) + WATCH_PERIOD);
        if (pthread_timedjoin_np(thread, NULL, &next) == 0)
            break;
        bool must_leave =
            clock_now() >= until + TIME_TO_GIVE_UP || stop_requested_at() != TIME_NEVER;
        if (must_leave && !atomic_exchange(&download->has_one_owner, true)) {
            pthread_detach(thread);
            library->client = NULL;
            return -1;
        }
    }
    int fd = download->fd;
    free(download);
    return fd;
}

bool debuginfod_fetch(struct debuginfod *debuginfod, const struct build_id *id,
                      struct elf_file *elf)
{
    if (!debuginfod->tried)
        connect_client(&debuginfod->library);
    debuginfod->tried = true;
    uint64_t key = hash_bytes(id->bytes, id->size, 0);
    if (!debuginfod->library.client || !id->size || stop_is_overdue() ||
        map_get(&debuginfod->refused, key))
        return false;
    uint64_t start = clock_now();
    uint64_t left = TIME_ALLOWED - MIN(debuginfod->time_spent, TIME_ALLOWED);
    AUTO_CLOSE int fd = find_in_time(&debuginfod->library, id, start + left);
    debuginfod->time_spent += clock_now() - start;
    if (elf_file_init(elf, file_open(fd)) && build_id_equal(&elf->layout.build_id, id))
        return true;
    elf_file_deinit(elf);
    map_put(&debuginfod->refused, key, debuginfod);
    return false;
}
