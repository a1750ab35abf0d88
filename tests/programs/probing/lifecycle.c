/* Does to a probed function what programs and their tools do. Link it at a fixed address. */
#include <dlfcn.h>
#include <elf.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#define PAGE 4096
#ifndef BASE
#define BASE 100
#endif

#if defined(__x86_64__)
#define TRAP "\xcc"
#define PROGRAM_COUNTER rip
#else
#define TRAP "\x00\x00\x20\xd4"
#define PROGRAM_COUNTER pc
#endif

#ifdef SHIFTED
__attribute__((noipa, section("hot"))) long tax(long a, long b)
{
    return a * b + 7;
}
#else
__attribute__((noipa)) int retired(int n)
{
    return n;
}
#endif

__attribute__((noipa, aligned(PAGE), section("hot"))) int price(int n)
{
    return n + BASE + n / 1000 * (n % 77);
}

static void check(int holds, const char *what)
{
    if (!holds) {
        perror(what);
        exit(1);
    }
}

static void await_file(const char *path)
{
    while (access(path, F_OK) != 0)
        usleep(10000);
}

static void on_child(int signal, siginfo_t *details, void *context)
{
    if (details->si_code != CLD_EXITED)
        _exit(2);
}

/* Each child calls it at once. A parent must see nothing of them but their exits. */
static void make_children(int count, char *self)
{
    sigaction(SIGCHLD,
              &(struct sigaction){.sa_sigaction = on_child, .sa_flags = SA_SIGINFO | SA_RESTART},
              NULL);
    for (int i = 0; i < count; i++) {
        char number[16];
        int status;
        pid_t child;
        snprintf(number, sizeof number, "%d", i);
        if (i % 3 == 2)
            posix_spawn(&child, self, NULL, NULL, (char *[]){self, "quiet", number, NULL}, environ);
        else if (!(child = i % 3 ? vfork() : fork()))
            _exit(price(i) != i + BASE);
        check(waitpid(child, &status, WUNTRACED | WCONTINUED) == child && !status, "child");
    }
}

static void move(int is_in_place, const char *go)
{
    char *copy = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    price(1);
    memcpy(copy, (void *)price, PAGE);
    __builtin___clear_cache(copy, copy + PAGE);
    mprotect(copy, PAGE, PROT_READ | PROT_EXEC);
    if (is_in_place)
        copy = mremap(copy, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, (void *)price);
    if (go) {
        fclose(fopen("moved", "w"));
        await_file(go);
    }
    printf("%d\n", ((int (*)(int))copy)(2));
}

static void on_trap(int signal)
{
    _exit(write(1, "trapped\n", 8) != 8);
}

static void trap_by_itself(void)
{
    char *code =
        mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, TRAP, sizeof TRAP - 1);
    __builtin___clear_cache(code, code + PAGE);
    signal(SIGTRAP, on_trap);
    price(1);
    ((void (*)(void))code)();
}

/* As a debugger does, but without any delay: sets a breakpoint, waits for it, and takes it out. */
static void debug(pid_t pid, int seizes)
{
    int status;
    check(seizes ? !ptrace(PTRACE_SEIZE, pid, 0, 0) && !ptrace(PTRACE_INTERRUPT, pid, 0, 0)
                 : !ptrace(PTRACE_ATTACH, pid, 0, 0),
          "attach");
    waitpid(pid, &status, 0);
    long saved = ptrace(PTRACE_PEEKTEXT, pid, price, 0), changed = saved;
    check(saved == *(long *)price, "the debugger sees a foreign breakpoint");
    memcpy(&changed, TRAP, sizeof TRAP - 1);
    ptrace(PTRACE_POKETEXT, pid, price, changed);
    ptrace(PTRACE_CONT, pid, 0, 0);
    alarm(30);
    check(waitpid(pid, &status, 0) == pid && WSTOPSIG(status) == SIGTRAP, "breakpoint");
    struct user_regs_struct registers;
    struct iovec all = {&registers, sizeof registers};
    ptrace(PTRACE_GETREGSET, pid, NT_PRSTATUS, &all);
    registers.PROGRAM_COUNTER = (unsigned long)price;
    ptrace(PTRACE_SETREGSET, pid, NT_PRSTATUS, &all);
    ptrace(PTRACE_POKETEXT, pid, price, saved);
    ptrace(PTRACE_DETACH, pid, 0, 0);
}

static int call_in(const char *library, int n)
{
    void *handle = dlopen(library, RTLD_NOW);
    check(handle != NULL, library);
    int result = ((int (*)(int))dlsym(handle, "price"))(n);
    dlclose(handle);
    return result;
}

__attribute__((noipa)) int prompt(int n)
{
    printf("%d\n", n);
    fflush(stdout);
    return getchar() == EOF ? -1 : n;
}

int main(int count, char **words)
{
    const char *mode = words[1];
    int number = count > 2 ? atoi(words[2]) : 0;
    if (!strcmp(mode, "price"))
        printf("%d\n", price(number));
    else if (!strcmp(mode, "quiet"))
        price(number);
    else if (!strcmp(mode, "children"))
        make_children(number, words[0]);
    else if (!strcmp(mode, "move") || !strcmp(mode, "copy"))
        move(*mode == 'm', words[2]);
    else if (!strcmp(mode, "trap"))
        trap_by_itself();
    else if (!strcmp(mode, "attach") || !strcmp(mode, "seize"))
        debug(number, *mode == 's');
    else if (!strcmp(mode, "load"))
        printf("%d\n", call_in(words[3], number));
    for (int n = 0; !strcmp(mode, "prompt") && prompt(n) >= 0;)
        n++;
    for (int n = 0; !strcmp(mode, "loop") && access(words[2], F_OK) != 0; n = (n + 1) % 1000) {
        check(price(n) == n + BASE, "price");
        usleep(10000);
    }
    return 0;
}
