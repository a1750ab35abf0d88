/* Spends 50 ms of CPU time in code that is in no file, as a compiler at run time would. */
#include <string.h>
#include <sys/mman.h>
#include <time.h>

/* With a frame, so that it can be unwound. It is short, and refers to nothing outside itself. */
__attribute__((noinline, optimize("O0"))) static void count(void)
{
    for (volatile int i = 0; i < 1000000; i++)
        ;
}

int main(void)
{
    const size_t size = 128;
    char *copy =
        mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(copy, (const void *)count, size);
    __builtin___clear_cache(copy, copy + size);
    while (clock() < CLOCKS_PER_SEC / 20)
        ((void (*)(void))copy)();
    return 0;
}
