/* shapes NAME...: for each name, works and then sleeps in `leaf`, under a stack of that shape. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "work.h"

#define KEEP(memory) __asm__ volatile("" : : "r"(memory) : "memory")

enum {
    SPARE_STACK_SIZE = 128 * 1024
};

static FRAME void leaf(void)
{
    burn(15000);
    doze(20000);
    if (getenv("STAY")) {
        write(1, "staying\n", 8);
        pause();
    }
}

static FRAME void plain(void)
{
    leaf();
}

static FRAME void descend(int depth)
{
    char locals[600];
    KEEP(locals);
    if (depth > 1)
        descend(depth - 1);
    else
        leaf();
    KEEP(locals);
}

static FRAME void deep(void)
{
    descend(200);
}

/* Most of its pages are never touched. */
static FRAME void large(void)
{
    char locals[100 * 1024];
    KEEP(locals);
    leaf();
    KEEP(locals);
}

static FRAME void too_large(void)
{
    char locals[2 * 1024 * 1024];
    KEEP(locals);
    leaf();
    KEEP(locals);
}

static FRAME void variable(void)
{
    char *locals = alloca(3000 + getpid() % 1000);
    KEEP(locals);
    leaf();
    KEEP(locals);
}

static FRAME void handler(int number)
{
    (void)number;
    leaf();
}

static FRAME void signalled(void)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler}, NULL);
    raise(SIGUSR1);
}

static FRAME void alternate(void)
{
    static char stack[SPARE_STACK_SIZE];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
}

static FRAME void *thread_main(void *function)
{
    ((void (*)(void))function)();
    return NULL;
}

static void in_thread(void (*function)(void))
{
    pthread_t thread;
    pthread_create(&thread, NULL, thread_main, function);
    pthread_join(thread, NULL);
}

static FRAME void forked(void)
{
    if (fork() == 0) {
        leaf();
        _exit(0);
    }
    wait(NULL);
}

static FRAME void coroutine_main(void)
{
    leaf();
}

static FRAME void coroutine(void)
{
    static ucontext_t caller, callee;
    getcontext(&callee);
    callee.uc_link = &caller;
    callee.uc_stack = (stack_t){.ss_sp = malloc(SPARE_STACK_SIZE), .ss_size = SPARE_STACK_SIZE};
    makecontext(&callee, coroutine_main, 0);
    swapcontext(&caller, &callee);
}

static FRAME void clocks(void)
{
    struct timespec now;
    for (long end = cpu_microseconds() + 30000; cpu_microseconds() < end;)
        for (int turn = 0; turn < 2000; turn++)
            clock_gettime(CLOCK_MONOTONIC, &now);
}

/* The callee does so little that much of the time is spent in its PLT stub. */
static FRAME void stubs(void)
{
    for (long end = cpu_microseconds() + 60000; cpu_microseconds() < end;)
        for (int turn = 0; turn < 50000; turn++)
            KEEP(pthread_getspecific(0));
}

static const struct {
    const char *name;
    void (*function)(void);
} shapes[] = {
    {"plain", plain},         {"deep", deep},         {"large", large},
    {"too_large", too_large}, {"variable", variable}, {"signalled", signalled},
    {"alternate", alternate}, {"forked", forked},     {"coroutine", coroutine},
    {"clocks", clocks},       {"stubs", stubs},
};

/* "t:NAME" runs it in a second thread. Events tell shapes apart by their thread's name. */
FRAME int main(int count, char **words)
{
    for (int word = 1; word < count; word++) {
        const char *colon = strchr(words[word], ':');
        pthread_setname_np(pthread_self(), words[word]);
        for (size_t index = 0; index < sizeof shapes / sizeof *shapes; index++) {
            if (strcmp(shapes[index].name, colon ? colon + 1 : words[word]) != 0)
                continue;
            if (colon)
                in_thread(shapes[index].function);
            else
                shapes[index].function();
        }
    }
    return 0;
}
