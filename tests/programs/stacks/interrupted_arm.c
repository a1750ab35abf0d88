/* Interrupts itself in its own code and the C library's, and writes out its registers and stack. */
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#include "work.h"

enum {
    SAMPLES = 1500
};

static char *stack_top;
static volatile sig_atomic_t taken, is_working;
static volatile double sink;

/* r0 to r15, the size of the stack, and the stack. */
static void take_sample(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    /* The registers follow three words about the trap. */
    const uint32_t *saved = (const uint32_t *)&((ucontext_t *)context)->uc_mcontext + 3;
    uint32_t size = ((uintptr_t)stack_top - saved[13]) & ~7U;
    if (is_working && taken < SAMPLES) {
        write(1, saved, 16 * sizeof size);
        write(1, &size, sizeof size);
        write(1, (void *)(uintptr_t)saved[13], size);
        taken++;
    }
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 200}, NULL);
}

static FRAME int compare(const void *left, const void *right)
{
    return strcmp(left, right);
}

static FRAME void sort(int count)
{
    char words[count][24];
    for (int i = 0; i < count; i++)
        snprintf(words[i], sizeof *words, "%g %d", sink + i / 7.0, rand());
    qsort(words, (size_t)count, sizeof *words, compare);
    sink = strtod(words[0], NULL);
}

static FRAME void allocate(void)
{
    void *volatile block = calloc(1, (size_t)rand() % 3000 + 1);
    free(realloc(block, 4000));
}

static FRAME void work(void)
{
    is_working = 1;
    while (taken < SAMPLES) {
        sort(3 + taken % 5);
        for (int i = 0; i < 10; i++)
            allocate();
    }
    is_working = 0;
}

FRAME int main(int count, char **words)
{
    (void)count;
    stack_top = (char *)words + 8;
    sigaction(SIGALRM, &(struct sigaction){.sa_sigaction = take_sample, .sa_flags = SA_SIGINFO},
              NULL);
    raise(SIGALRM);
    work();
    return 0;
}
