/* Takes orders in a loop. Usage: shop ORDERS [fsync|slower|child|sleep] */
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static long cpu_time(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* By the thread's own clock, so that the machine's speed and load change nothing. */
#define WORK_FOR(microseconds)                                                                     \
    for (long end = cpu_time() + (microseconds); cpu_time() < end;)                                \
        for (volatile int i = 0; i < 50000; i++)                                                   \
    continue

__attribute__((noinline)) void price_order(long microseconds)
{
    WORK_FOR(microseconds);
}

__attribute__((noinline)) void print_label(void)
{
    WORK_FOR(3000);
}

__attribute__((noinline)) void await_stock(void)
{
    usleep(10000);
    __asm__ volatile("");
}

int main(int argc, char **argv)
{
    const char *change = argc > 2 ? argv[2] : "";
    int log = open("orders.log", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    for (long order = strtol(argv[1], NULL, 10); order > 0; order--) {
        price_order(strcmp(change, "slower") == 0 ? 9000 : 3000);
        print_label();
        if (write(log, "order\n", 6) != 6 || (strcmp(change, "fsync") == 0 && fsync(log) != 0))
            return 1;
        if (strcmp(change, "sleep") == 0)
            await_stock();
    }
    pid_t child;
    if (strcmp(change, "child") == 0 &&
        posix_spawnp(&child, "sleep", NULL, NULL, (char *[]){"sleep", "0.1", NULL}, environ) == 0)
        waitpid(child, NULL, 0);
    return 0;
}
