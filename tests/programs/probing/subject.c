/* Something for each kind of probe to see. Its first argument names what it does. */
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define _SDT_HAS_SEMAPHORES 1
#include <sys/sdt.h>

#define APART __attribute__((noipa))
#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")

enum colour {
    RED = -1,
    GREEN = 5
};
struct owner {
    const char *name;
    short age;
};
struct cart {
    struct owner *owner;
    int counts[3];
    unsigned ready : 1;
    int debt : 5;
    enum colour colour;
    double total;
};

unsigned short shop_sold_semaphore __attribute__((section(".probes")));
int global = 77;
static jmp_buf escape;

APART long checkout(struct cart *cart, int id, unsigned long big, double rate, float part)
{
    KEEP(cart);
    return id + (long)big + (long)(rate * part);
}

APART double halve(double whole)
{
    return whole / 2;
}

APART int fibonacci(int n)
{
    int sum = n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
    KEEP(sum);
    return sum;
}

APART int callee(int n)
{
    return n * 3;
}

APART int by_tail_call(int n)
{
    return callee(n + 1);
}

APART int by_pointer(int (*next)(int), int n)
{
    return next(n);
}

APART int by_switch(int n, int m)
{
    switch (n) {
    case 0:
        return m + 11;
    case 1:
        return m * 7;
    case 2:
        return m ^ 5;
    case 3:
        return m << 2;
    case 4:
        return m - 9;
    default:
        return -1;
    }
}

APART int escapes(int n)
{
    if (n & 1)
        longjmp(escape, 1);
    return callee(n);
}

APART void nap(int milliseconds)
{
    usleep(milliseconds * 1000);
    KEEP(0);
}

APART int outer(int n)
{
    return callee(n) + 1;
}

/* `first` is gone by the second call, and is then known only as its value at the entry. */
APART int forgets(int first)
{
    int result = callee(first);
    result = callee(result); /* FORGOTTEN */
    return result + 1;
}

#if defined(__x86_64__)
__asm__(
    ".text\n.type locked, @function\nlocked: lock incl global(%rip)\nret\n.size locked, .-locked");

APART void padded(void)
{
    KEEP(global);
    __asm__ volatile(".byte 0x0f, 0x1f, 0x44, 0, 0"); /* PADDING */
}
#endif

static ucontext_t contexts[2];

APART int yields(int side)
{
    swapcontext(&contexts[side], &contexts[!side]);
    return side + 40;
}

static void coroutine(void)
{
    yields(1);
}

static void values(void)
{
    /* The name is in a page that the process has mapped and never touched. */
    char long_name[400] = {0};
    int file = memfd_create("name", 0);
    if (write(file, "Ada", 4) != 4)
        abort();
    struct owner ada = {mmap(NULL, 4, PROT_READ, MAP_PRIVATE, file, 0), -36};
    struct owner wordy = {memset(long_name, 'x', sizeof long_name - 1), 1};
    struct cart carts[] = {
        {&ada, {1, -2, 3}, 1, -7, GREEN, 2.5}, {NULL}, {(void *)8}, {&wordy, .colour = RED}};
    for (int i = 0; i < 4; i++)
        checkout(&carts[i], i + 6, -1UL - i, 0.25 + i, 1.5F * i);
    checkout(NULL, -1, 0, 0, 0);
    halve(5);
}

static void returns(void)
{
    static char stack[1 << 16];
    fibonacci(4);
    by_tail_call(4);
    by_pointer(callee, 2);
    for (int n = 0; n < 6; n++)
        by_switch(n, 100);
    for (volatile int n = 0; n < 4; n++) {
        if (!setjmp(escape))
            escapes(n);
        callee(50);
    }
    nap(20);
    getcontext(&contexts[1]);
    contexts[1].uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    contexts[1].uc_link = &contexts[0];
    makecontext(&contexts[1], coroutine, 0);
    yields(0);
    yields(0);
    outer(9);
    forgets(21);
}

static void marks(void)
{
    for (int i = 0; i < 2; i++)
        if (shop_sold_semaphore)
            STAP_PROBE5(shop, sold, -5 - i, "tea", global, 42, (unsigned char)(200 + i));
}

static void *count_up(void *limit)
{
    for (long i = 0; i < (long)limit; i++)
        callee((int)i);
    return NULL;
}

static void family(char *program)
{
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, count_up, (void *)500);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < 2; i++) {
        if (!fork()) {
            callee(-1 - i);
            if (i)
                execl(program, program, "count", "3", NULL);
            _exit(0);
        }
        wait(NULL);
    }
}

/* Calls its own function and the C library's for each line of input, and answers with its pid. */
static void serve(void)
{
    setvbuf(stdin, NULL, _IONBF, 0);
    for (char line[32]; fgets(line, sizeof line, stdin);) {
        if (line[0] == 'f' && fork())
            wait(NULL), exit(0);
        KEEP(a64l(line));
        callee(atoi(line));
        dprintf(1, "%d\n", getpid());
    }
}

/* Goes on, after the first thread has ended, until the file is there. */
static void *linger(void *path)
{
    while (access(path, F_OK) != 0) {
        KEEP(a64l(path));
        usleep(20000);
    }
    return NULL;
}

static void outlive(char *path)
{
    pthread_t thread;
    fork();
    pthread_create(&thread, NULL, linger, path);
    pthread_exit(NULL);
}

static void reads(const char *path)
{
    char bytes[64];
    int file = open(path, O_RDONLY);
    if (read(file, bytes, 41) < 0 || read(file, bytes, 7) < 0)
        abort();
}

enum {
    CROWD = 30
};
static int gate[2];
static _Atomic pid_t readers[CROWD];

static void *read_gate(void *place)
{
    char bytes[13];
    *(_Atomic pid_t *)place = gettid();
    return (void *)read(gate[0], bytes, sizeof bytes);
}

static bool is_in_read(pid_t tid)
{
    char path[64];
    int call = -1;
    snprintf(path, sizeof path, "/proc/self/task/%d/syscall", tid);
    FILE *file = fopen(path, "r");
    bool is_blocked = file && fscanf(file, "%d", &call) == 1;
    if (file)
        fclose(file);
    return is_blocked && call == SYS_read;
}

/* Has more threads in one system call at once than a kretprobe has room for. */
static void crowd(void)
{
    pthread_t threads[CROWD];
    if (pipe(gate))
        abort();
    for (int i = 0; i < CROWD; i++)
        pthread_create(&threads[i], NULL, read_gate, &readers[i]);
    for (int i = 0; i < CROWD; i++)
        while (!is_in_read(readers[i]))
            usleep(1000);
    close(gate[1]);
    for (int i = 0; i < CROWD; i++)
        pthread_join(threads[i], NULL);
}

int main(int count, char **arguments)
{
    const char *mode = count > 1 ? arguments[1] : "";
    if (!strcmp(mode, "all"))
        values(), returns(), marks();
    else if (!strcmp(mode, "family"))
        family(arguments[0]);
    else if (!strcmp(mode, "count"))
        count_up((void *)atol(arguments[2]));
    else if (!strcmp(mode, "serve"))
        serve();
    else if (!strcmp(mode, "outlive"))
        outlive(arguments[2]);
    else if (!strcmp(mode, "crowd"))
        crowd();
    else if (!strcmp(mode, "read"))
        reads(arguments[2]), values(), returns(), marks();
    return 0;
}
