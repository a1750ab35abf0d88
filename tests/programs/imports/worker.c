/*
 * Spins for 30 ms of CPU, sleeps three times and fails three calls; or floods with system calls.
 * If PID_FILE is set, it writes its pid there, and each sleep lasts until SIGUSR1 comes.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noinline))

static volatile long sink;

KEPT static void inner(void)
{
    for (int i = 0; i < 200000; i++)
        sink++;
}

KEPT static void outer(void)
{
    for (clock_t end = clock() + CLOCKS_PER_SEC / 100; clock() < end;)
        inner();
}

/* The parent, which is perf, is stopped meanwhile, so that its ring is certain to overflow. */
static void flood(void)
{
    kill(getppid(), SIGSTOP);
    for (int i = 0; i < 50000; i++)
        syscall(SYS_getppid);
    kill(getppid(), SIGCONT);
}

static void on_wake(int number)
{
    sink += number;
}

int main(int argc, char **argv)
{
    (void)argv;
    if (argc > 1)
        flood();
    FILE *pid_file = getenv("PID_FILE") ? fopen(getenv("PID_FILE"), "w") : NULL;
    struct timespec nap = {pid_file ? 60 : 0, 5000000};
    if (pid_file) {
        signal(SIGUSR1, on_wake);
        fprintf(pid_file, "%d", getpid());
        fclose(pid_file);
    }
    for (int round = 0; argc == 1 && round < 3; round++) {
        outer();
        nanosleep(&nap, NULL);
        sink += chdir("/no/such/folder");
    }
    return 0;
}
