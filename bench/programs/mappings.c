/*
 * mappings KIND COUNT FORKS: makes many one-page mappings, and then forks.
 * KIND is elf (of this program, executable), jit (anonymous, executable) or plain (not executable);
 * or shuffled, which is elf with the mappings then removed in a random order.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    int is_jit = !strcmp(argv[1], "jit"), is_plain = !strcmp(argv[1], "plain");
    int fd = is_jit ? -1 : open("/proc/self/exe", O_RDONLY);
    long count = strtol(argv[2], NULL, 10);
    static void *pages[1 << 16];
    for (long i = 0; i < count && i < 1 << 16; i++) {
        /* Anonymous neighbours with the same rights would be merged. */
        int rights = is_plain ? 0 : is_jit && i % 2 ? PROT_WRITE : PROT_EXEC;
        pages[i] =
            mmap(NULL, 4096, PROT_READ | rights, MAP_PRIVATE | (is_jit ? MAP_ANONYMOUS : 0), fd, 0);
        if (pages[i] == MAP_FAILED)
            return 1;
    }
    for (long forks = strtol(argv[3], NULL, 10); forks > 0; forks--) {
        if (!fork())
            _exit(0);
        wait(NULL);
    }
    for (long left = strcmp(argv[1], "shuffled") ? 0 : count; left > 0; left--) {
        long chosen = random() % left;
        munmap(pages[chosen], 4096);
        pages[chosen] = pages[left - 1];
    }
    return 0;
}
