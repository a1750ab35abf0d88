/*
 * huge_text remap|refill|other [wait]: replaces the pages of `spin` with anonymous ones. They get
 * the same code, in one of two ways, or other code. With `wait` it then waits for a line of input.
 */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum {
    PAGE = 4096
};

__attribute__((noipa, section("moved"), aligned(PAGE))) static void spin(void)
{
    for (volatile int i = 0; i < 1000000; i++)
        continue;
}
__asm__(".pushsection moved, 1, \"ax\", @progbits\n.balign 4096\n.popsection");

__attribute__((noipa)) static void repeat(void)
{
    for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 8;)
        spin();
}

int main(int argc, char **argv)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS;
    char *code = (char *)spin, *copy = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, flags, -1, 0);
    memcpy(copy, code, PAGE);
    if (!strcmp(argv[1], "other"))
        memset(copy + 256, 0xcc, PAGE - 256);
    if (!strcmp(argv[1], "remap")) {
        mprotect(copy, PAGE, PROT_READ | PROT_EXEC);
        mremap(copy, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, code);
    } else {
        munmap(code, PAGE);
        memcpy(mmap(code, PAGE, PROT_READ | PROT_WRITE, flags | MAP_FIXED, -1, 0), copy, PAGE);
        mprotect(code, PAGE, PROT_READ | PROT_EXEC);
    }
    if (argc > 2) {
        puts("moved");
        fflush(stdout);
        getchar();
    }
    repeat();
    /* The recorder compares the bytes, so the process has to be there still. */
    nanosleep(&(struct timespec){0, 500000000}, NULL);
    return 0;
}
