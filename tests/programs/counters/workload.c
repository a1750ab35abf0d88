/* Usage: workload STEP... Each step does a known amount of something. */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static char **steps;

static long cpu_milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void touch(long pages)
{
    size_t page = (size_t)getpagesize();
    size_t size = (size_t)pages * page;
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        abort();
    madvise(memory, size, MADV_NOHUGEPAGE);
    for (size_t offset = 0; offset < size; offset += page)
        ((volatile char *)memory)[offset] = 1;
}

static void spin_in_user_mode(long milliseconds)
{
    for (long end = cpu_milliseconds() + milliseconds; cpu_milliseconds() < end;)
        for (volatile int i = 0; i < 1000000; i++)
            continue;
}

static void spin_in_kernel(long milliseconds)
{
    static char sink[1 << 20];
    int zeros = open("/dev/zero", O_RDONLY);
    for (long end = cpu_milliseconds() + milliseconds; cpu_milliseconds() < end;)
        if (read(zeros, sink, sizeof sink) < 0)
            abort();
}

static void wait_for_line(void)
{
    char byte;
    if (write(STDOUT_FILENO, "waiting\n", 8) < 0 || read(STDIN_FILENO, &byte, 1) < 0)
        abort();
}

static void *run_steps(void *unused)
{
    while (*steps) {
        const char *step = *steps++;
        long amount = strtol(step + strcspn(step, "0123456789"), NULL, 10);
        pthread_t thread;
        if (!strncmp(step, "touch=", 6))
            touch(amount);
        else if (!strncmp(step, "user=", 5))
            spin_in_user_mode(amount);
        else if (!strncmp(step, "kernel=", 7))
            spin_in_kernel(amount);
        else if (!strncmp(step, "naps=", 5))
            for (long nap = 0; nap < amount; nap++)
                usleep(200);
        else if (!strcmp(step, "wait"))
            wait_for_line();
        else if (!strcmp(step, "hand-over") && !pthread_create(&thread, NULL, run_steps, NULL))
            pthread_exit(NULL);
        else
            abort();
    }
    return unused;
}

int main(int argc, char **argv)
{
    (void)argc;
    steps = argv + 1;
    run_steps(NULL);
    return 0;
}
