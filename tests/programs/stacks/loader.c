/*
 * loader STEP...: "open:PATH" loads a library and prints where, "run" calls it, "close" unloads it,
 * "line" waits for one on standard input, "exec:PATH" execs from a second thread, "churn" maps and
 * unmaps many pages, "jit" runs code in no file, "protect:PATH" makes a mapped file executable,
 * and "map:PATH" maps a library's code, moves it, and prints both bases.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "work.h"

enum {
    PAGE = 4096,
    CHURN_PAGES = 3000
};

static void *library;

static void open_library(const char *path)
{
    Dl_info place;
    library = dlopen(path, RTLD_NOW);
    if (!library || !dladdr(dlsym(library, "enter"), &place))
        exit(1);
    printf("%lu\n", (unsigned long)place.dli_fbase);
    fflush(stdout);
}

static void *exec_now(void *path)
{
    execl(path, path, (char *)NULL);
    exit(1);
}

/* Neighbours differ in permission, so the kernel's tree of areas grows several levels deep. */
static void churn(void)
{
    for (int index = 0; index < CHURN_PAGES; index++) {
        char *pages = mmap(NULL, 2 * PAGE, index % 2 ? PROT_READ : PROT_NONE,
                           MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        munmap(pages, PAGE);
    }
}

/* The kernel chooses the first place, and the second, since the page after the first is taken. */
static void map_and_grow(const char *path)
{
    char *code = mmap(NULL, 2 * PAGE, PROT_EXEC, MAP_PRIVATE, open(path, O_RDONLY), PAGE);
    mmap(code + PAGE, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    char *moved = mremap(code, PAGE, 2 * PAGE, MREMAP_MAYMOVE);
    printf("%lu %lu\n", (unsigned long)code - PAGE, (unsigned long)moved - PAGE);
    munmap(moved + 1, 2 * PAGE); /* refused */
}

static FRAME void run_generated(void)
{
#ifdef __x86_64__
    static const unsigned char count_down[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};
#else
    static const unsigned count_down[] = {0xf1000400, 0x54ffffe1, 0xd65f03c0};
#endif
    char *code = mmap(NULL, PAGE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, count_down, sizeof count_down);
    mprotect(code, PAGE, PROT_READ | PROT_EXEC);
    char *moved = mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mremap(code, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, moved);
    __builtin___clear_cache(moved, moved + PAGE);

    char name[64];
    snprintf(name, sizeof name, "/tmp/perf-%d.map", getpid());
    FILE *names = fopen(name, "w");
    fprintf(names, "%lx %zx generated\n", (unsigned long)moved, sizeof count_down);
    fclose(names);
    for (long end = cpu_microseconds() + 30000; cpu_microseconds() < end;)
        ((void (*)(long))moved)(1000000);
}

FRAME int main(int count, char **words)
{
    for (int word = 1; word < count; word++) {
        char *argument = words[word];
        const char *step = strsep(&argument, ":");
        pthread_t thread;
        if (!strcmp(step, "open"))
            open_library(argument);
        else if (!strcmp(step, "run"))
            ((void (*)(void))dlsym(library, "enter"))();
        else if (!strcmp(step, "close"))
            dlclose(library);
        else if (!strcmp(step, "line"))
            getchar();
        else if (!strcmp(step, "churn"))
            churn();
        else if (!strcmp(step, "jit"))
            run_generated();
        else if (!strcmp(step, "map"))
            map_and_grow(argument);
        else if (!strcmp(step, "protect"))
            mprotect(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, open(argument, O_RDONLY), PAGE), PAGE,
                     PROT_READ | PROT_EXEC);
        else if (!strcmp(step, "exec") && !pthread_create(&thread, NULL, exec_now, argument))
            pause();
    }
    return 0;
}
