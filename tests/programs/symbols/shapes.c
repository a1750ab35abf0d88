/* Passes briefly through every shape of frame that an unwinder has to know. */
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FUNCTION static __attribute__((noinline))
#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")

static volatile int sink = 24;

FUNCTION int leaf(int value)
{
    return value * 3 + sink;
}

FUNCTION int recurse(int depth)
{
    int result = depth ? recurse(depth - 1) : leaf(depth);
    KEEP(result);
    return result + 1;
}

FUNCTION void large_frame(void)
{
    char bytes[100 << 10];
    KEEP(bytes);
    sink = leaf(1) % 2 + 24;
}

/* Together these make gcc find its caller's frame through a register of its own (DRAP). */
FUNCTION void realigned(int size)
{
    _Alignas(256) char aligned[256];
    char *more = alloca((size_t)size);
    KEEP(aligned);
    KEEP(more);
    memset(more, leaf(size), (size_t)size);
    KEEP(more);
}

static int compare(const void *left, const void *right)
{
    return leaf(*(const int *)left) - leaf(*(const int *)right);
}

static void on_signal(int number)
{
    KEEP(recurse(number % 2 + 1));
}

static void *in_thread(void *argument)
{
    KEEP(recurse(2));
    return argument;
}

int main(void)
{
    KEEP(recurse(4));
    large_frame();
    realigned(sink);
    int numbers[] = {3, 1, 2};
    qsort(numbers, 3, sizeof *numbers, compare);
    struct timespec resolution;
    clock_getres(CLOCK_MONOTONIC, &resolution); /* in the vDSO; reading a clock retries if slow */
    signal(SIGUSR1, on_signal);
    raise(SIGUSR1);
    pthread_t thread;
    pthread_create(&thread, NULL, in_thread, NULL);
    pthread_join(thread, NULL);
    if (!vfork())
        _exit(0);
    return wait(NULL) < 0;
}
