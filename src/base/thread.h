#pragma once

#include <pthread.h>
#include <signal.h>

/* Like pthread_create, for a thread that takes none of the process's signals. */
static inline int thread_start_quietly(pthread_t *thread, void *(*run)(void *), void *context)
{
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    int code = pthread_create(thread, NULL, run, context);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return code;
}
