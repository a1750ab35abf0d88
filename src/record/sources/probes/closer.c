#include "record/sources/probes/closer.h"

#include <bpf/bpf.h>
#include <sys/mount.h>

#include "base/thread.h"

/* So many links may wait for a quiet moment, since closing one holds up attaching another. */
#define WAITING_MAX 32

/* With the lock. */
static void close_waiting(struct link_closer *closer)
{
    while (closer->waiting.count) {
        int fd = closer->waiting.items[--closer->waiting.count];
        pthread_mutex_unlock(&closer->lock);
        close(fd);
        pthread_mutex_lock(&closer->lock);
    }
}

static void *run(void *context)
{
    struct link_closer *closer = context;
    pthread_mutex_lock(&closer->lock);
    close_waiting(closer);
    closer->thread_count--;
    pthread_cond_signal(&closer->changed);
    pthread_mutex_unlock(&closer->lock);
    return NULL;
}

void closer_begin(struct link_closer *closer)
{
    pthread_mutex_lock(&closer->lock);
    for (pthread_t thread; closer->thread_count < MIN(closer->waiting.count, CLOSER_THREADS_MAX) &&
                           !thread_start_quietly(&thread, run, closer);
         closer->thread_count++)
        pthread_detach(thread);
    pthread_mutex_unlock(&closer->lock);
}

void closer_add(struct link_closer *closer, descriptor_list *links)
{
    pthread_mutex_lock(&closer->lock);
    while (links->count && ARRAY_PUSH(&closer->waiting, links->items[links->count - 1]))
        links->count--;
    bool is_full = closer->waiting.count > WAITING_MAX;
    pthread_mutex_unlock(&closer->lock);
    descriptor_list_close(links);
    if (is_full)
        closer_begin(closer);
}

/*
 * To close a link waits for two grace periods, which is longer than all the rest of a short run.
 * But if its last reference is a pin, a worker of the kernel does the waiting. The pins are in a
 * file system that is mounted nowhere, and that goes with its descriptor.
 */
void closer_leave_to_kernel(struct link_closer *closer)
{
    pthread_mutex_lock(&closer->lock);
    AUTO_CLOSE int context = closer->waiting.count ? fsopen("bpf", FSOPEN_CLOEXEC) : -1;
    AUTO_CLOSE int folder = context < 0 || fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0)
                                ? -1
                                : fsmount(context, FSMOUNT_CLOEXEC, 0);
    for (; folder >= 0 && closer->waiting.count; closer->waiting.count--) {
        int link = closer->waiting.items[closer->waiting.count - 1];
        char path[64];
        snprintf(path, sizeof path, "/proc/self/fd/%d/%zu", folder, closer->waiting.count);
        if (bpf_obj_pin(link, path) != 0)
            break;
        close(link);
    }
    pthread_mutex_unlock(&closer->lock);
}

void closer_finish(struct link_closer *closer)
{
    closer_begin(closer);
    pthread_mutex_lock(&closer->lock);
    close_waiting(closer);
    while (closer->thread_count)
        pthread_cond_wait(&closer->changed, &closer->lock);
    descriptor_list_close(&closer->waiting);
    pthread_mutex_unlock(&closer->lock);
}
