#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>

void callBack(int number, int depth);

/* It pushes Go's own thread-local variable away from the thread pointer. */
__thread long locals[5];

void call_c(int number, int depth)
{
    if (depth)
        callBack(number, depth - 1);
    else
        getpriority(PRIO_PROCESS, number);
    locals[depth]++;
}

static void *run_thread(void *number)
{
    call_c(*(int *)number, 1);
    return NULL;
}

void from_own_thread(int number)
{
    pthread_t thread;
    pthread_create(&thread, NULL, run_thread, &number);
    pthread_join(thread, NULL);
}

static void on_signal(int signal)
{
    getpriority(PRIO_PROCESS, 5);
    locals[0] += signal;
}

void handle_signal(void)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
    locals[0]++;
}
