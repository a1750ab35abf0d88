/* Closes links in the background. Each takes tens of milliseconds, but many can wait at once. */
#pragma once

#include <pthread.h>

#include "record/sources/probes/hooks.h"

#define CLOSER_THREADS_MAX 32

struct link_closer {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    descriptor_list waiting;
    size_t thread_count;
};

#define LINK_CLOSER_EMPTY                                                                          \
    {                                                                                              \
        PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER                                        \
    }

/* Takes the links, and leaves the list empty. They stay open until one of the next two calls. */
void closer_add(struct link_closer *closer, descriptor_list *links);
void closer_begin(struct link_closer *closer);
/* Does not wait, so only for when no process is left to have breakpoints. It may leave some. */
void closer_leave_to_kernel(struct link_closer *closer);
/* Returns when all are closed, and so all their breakpoints are gone. */
void closer_finish(struct link_closer *closer);
