#include "binary/debuginfod.h"

#include <dlfcn.h>

#include "base/clock.h"
#include "base/stop.h"
#include "binary/hash.h"

/* Events queue up behind a download. After this, only the client's cache is of use. */
#define TIME_ALLOWED (20 * SECOND)

typedef int progress_function(struct debuginfod_client *client, long done, long total);

static _Thread_local uint64_t deadline;

static int is_overdue(struct debuginfod_client *client, long done, long total)
{
    (void)client, (void)done, (void)total;
    /* A stalled download asks only once a second, so this cannot wait until the stop is overdue. */
    return clock_now() >= deadline || stop_requested_at() != TIME_NEVER;
}

/* The library is never unloaded: what it brings with it does not expect that. */
static void connect_client(struct debuginfod *debuginfod)
{
    debuginfod->tried = true;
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
    if (debuginfod->client)
        debuginfod->end(debuginfod->client);
    map_deinit(&debuginfod->refused);
}

bool debuginfod_fetch(struct debuginfod *debuginfod, const struct build_id *id,
                      struct elf_file *elf)
{
    if (!debuginfod->tried)
        connect_client(debuginfod);
    uint64_t key = hash_bytes(id->bytes, id->size, 0);
    if (!debuginfod->client || !id->size || stop_is_overdue() || map_get(&debuginfod->refused, key))
        return false;
    uint64_t start = clock_now();
    deadline =
        debuginfod->time_spent < TIME_ALLOWED ? start + TIME_ALLOWED - debuginfod->time_spent : 0;
    AUTO_CLOSE int fd = debuginfod->find(debuginfod->client, id->bytes, id->size, NULL);
    debuginfod->time_spent += clock_now() - start;
    if (elf_file_init(elf, file_open(fd)) && build_id_equal(&elf->layout.build_id, id))
        return true;
    elf_file_deinit(elf);
    map_put(&debuginfod->refused, key, debuginfod);
    return false;
}
