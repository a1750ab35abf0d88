/* Waits for the end of its input, runs a trap of its own, and exits with 0 from the handler. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static void handle(int number)
{
    _exit(number != SIGTRAP);
}

int main(void)
{
    signal(SIGTRAP, handle);
    puts("ready");
    fflush(stdout);
    getchar();
#if defined(__x86_64__)
    __asm__ volatile("int3");
#else
    __asm__ volatile("brk #0");
#endif
    return 1;
}
