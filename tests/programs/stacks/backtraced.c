/* Calls getppid under several stacks, and prints for each what backtrace() finds there. */
#include <dlfcn.h>
#include <execinfo.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "work.h"

/* A line has the callers of this function, each as an offset in its file. */
static FRAME void report(void)
{
    void *callers[64];
    int count = backtrace(callers, 64);
    getppid();
    for (int i = 1; i < count; i++) {
        Dl_info place;
        dladdr(callers[i], &place);
        printf("%ld ", (long)((char *)callers[i] - (char *)place.dli_fbase));
    }
    printf("\n");
}

static FRAME int compare(const void *left, const void *right)
{
    report();
    return *(const int *)left - *(const int *)right;
}

static FRAME void handle(int number)
{
    (void)number;
    report();
}

static FRAME void handle_with_info(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info, (void)context;
    report();
}

static FRAME void *run(void *unused)
{
    int numbers[] = {2, 1};
    qsort(numbers, 2, sizeof *numbers, compare);
    raise(SIGUSR1);
    raise(SIGUSR2);
    return unused;
}

FRAME int main(void)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handle}, NULL);
    sigaction(SIGUSR2,
              &(struct sigaction){.sa_sigaction = handle_with_info, .sa_flags = SA_SIGINFO}, NULL);
    run(NULL);
    pthread_t thread;
    pthread_create(&thread, NULL, run, NULL);
    return pthread_join(thread, NULL);
}
