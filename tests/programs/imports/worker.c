/* Spins for 30 ms of CPU, sleeps for 15 ms and fails three calls; or floods with system calls. */
#include <signal.h>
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

int main(int argc, char **argv)
{
    (void)argv;
    if (argc > 1)
        flood();
    for (int round = 0; argc == 1 && round < 3; round++) {
        outer();
        usleep(5000);
        sink += chdir("/no/such/folder");
    }
    return 0;
}
