/* Runs on the first CPU, for 200 ms on the second, and on the first again, where it also sleeps. */
#include <sched.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static void spin_on(int cpu, clock_t milliseconds)
{
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    if (sched_setaffinity(0, sizeof set, &set) != 0)
        abort();
    for (clock_t end = clock() + milliseconds * (CLOCKS_PER_SEC / 1000); clock() < end;)
        continue;
}

int main(void)
{
    spin_on(0, 10);
    spin_on(1, 200);
    spin_on(0, 50);
    usleep(200000);
    return 0;
}
