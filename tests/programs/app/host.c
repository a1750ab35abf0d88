/*
 * Does the things that a tracing library must survive. Its arguments, or else the lines of its
 * input, are steps: NAME or NAME=NUMBER. After each line it prints how many fields were evaluated.
 */
#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <weft/trace.h>

static atomic_long evaluations;
static atomic_long handled;
static sigjmp_buf escape;

__attribute__((constructor(101))) static void early(void)
{
    WEFT_EVENT(life, constructor);
}

__attribute__((destructor(101))) static void late(void)
{
    WEFT_EVENT(life, destructor);
}

__attribute__((noinline)) static void fire(long count)
{
    for (long i = 0; i < count; i++) {
        errno = EXDEV;
        WEFT_EVENT(host, tick, WEFT_FIELD(number, evaluations++),
                   WEFT_FIELD(own_tid, count < 100 ? gettid() : 0));
        assert(errno == EXDEV);
    }
}

static void *fire_on_thread(void *count)
{
    fire((long)count);
    return NULL;
}

static void threads(long count)
{
    for (pthread_t batch[10]; count > 0; count -= 10) {
        for (int i = 0; i < 10; i++)
            assert(pthread_create(&batch[i], NULL, fire_on_thread, (void *)1) == 0);
        for (int i = 0; i < 10; i++)
            pthread_join(batch[i], NULL);
    }
}

static pthread_barrier_t all_have_fired;

static void *fire_twice(void *unused)
{
    fire(1);
    pthread_barrier_wait(&all_have_fired);
    fire(1);
    return unused;
}

/* So many threads, all alive at once. */
static void crowds(long count)
{
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 128 << 10);
    pthread_barrier_init(&all_have_fired, NULL, (unsigned)count);
    pthread_t *crowd = calloc((size_t)count, sizeof *crowd);
    for (long i = 0; i < count; i++)
        assert(pthread_create(&crowd[i], &small, fire_twice, NULL) == 0);
    for (long i = 0; i < count; i++)
        pthread_join(crowd[i], NULL);
    free(crowd);
}

static void spans(long count)
{
    for (long i = 0; i < count; i++) {
        WEFT_SCOPE(host, span, WEFT_FIELD(number, i));
        if (i == 1)
            usleep(60000);
    }
}

static void begin(long id)
{
    WEFT_BEGIN_ID(host, job, id);
    WEFT_CHANNEL_BEGIN(host, "group", "channel", 0, "job %ld", id);
}

static void *end_on_thread(void *id)
{
    WEFT_END_ID(host, job, (long)id);
    WEFT_CHANNEL_END(host, "group", "channel");
    return NULL;
}

static void end(long id)
{
    pthread_t thread;
    assert(pthread_create(&thread, NULL, end_on_thread, (void *)id) == 0);
    pthread_join(thread, NULL);
}

static void await(pid_t child)
{
    int status;
    assert(waitpid(child, &status, 0) == child && status == 0);
}

static void in_child(pid_t child, long count)
{
    if (child)
        return await(child);
    fire(count);
    _exit(0);
}

static void forks(long count)
{
    in_child(fork(), count);
}

/* No fork handler runs. */
static void clones(long count)
{
    in_child((pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0), count);
}

static void execs(long count)
{
    char step[32];
    snprintf(step, sizeof(step), "fire=%ld", count);
    pid_t child = fork();
    if (!child)
        execve("/proc/self/exe", (char *[]){"host", step, NULL}, (char *[]){NULL});
    await(child);
}

static void daemonises(long closes_output)
{
    assert(daemon(1, !closes_output) == 0);
}

static void closes(long first)
{
    closefrom((int)first);
}

static void on_timer(int number)
{
    WEFT_EVENT(host, handler, WEFT_FIELD(number, handled++), WEFT_FIELD(name, "timer"));
    if (number == SIGUSR1)
        siglongjmp(escape, 1);
}

static void interrupt_often(int number, long count)
{
    static timer_t timer;
    sigaction(number, &(struct sigaction){.sa_handler = on_timer}, NULL);
    assert(timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_signo = number}, &timer) == 0);
    if (!sigsetjmp(escape, 1))
        timer_settime(timer, 0, &(struct itimerspec){{0, 100000}, {0, 100000}}, NULL);
    while (handled < count)
        fire(100);
    signal(number, SIG_IGN);
    printf("%ld %ld\n", (long)evaluations, (long)handled);
}

static void signals(long count)
{
    interrupt_often(SIGALRM, count);
}

static void jumps(long count)
{
    interrupt_often(SIGUSR1, count);
}

static void plugins(long count)
{
    for (long i = 0; i < count; i++) {
        void *plugin = dlopen(getenv(i % 2 ? "ODD_PLUGIN" : "EVEN_PLUGIN"), RTLD_NOW);
        assert(plugin);
        ((void (*)(int))dlsym(plugin, "plugin_fire"))((int)i);
        assert(dlclose(plugin) == 0);
    }
}

static void text(long size)
{
    char *letters = calloc(1, size + 1);
    for (long i = 0; i < size; i++)
        letters[i] = (char)('a' + i % 23);
    WEFT_MARK(host, "%s", letters);
    free(letters);
}

static uint64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ULL + time.tv_nsec;
}

static void calls(long count)
{
    for (long i = 0; i < count; i++) {
        WEFT_EVENT(host, before, WEFT_FIELD(clock, now()));
        syscall(SYS_getppid);
        WEFT_EVENT(host, after);
        if (i % 200 == 0)
            usleep(5000);
    }
}

/* Overwrites some or, for seed 0, all of the first megabytes of each part of the shared memory. */
static void scribbles(long seed)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    unsigned long start, stop;
    srand(seed);
    for (char line[512]; fgets(line, sizeof(line), maps);) {
        if (!strstr(line, "/memfd:weft-trace ") || sscanf(line, "%lx-%lx", &start, &stop) != 2)
            continue;
        for (uint64_t *word = (uint64_t *)start; word < (uint64_t *)(start + (10 << 20)); word++)
            if (!seed ||
                (*word && rand() % (word < (uint64_t *)(start + (1 << 20)) ? 40 : 200) == 0))
                *word = rand() % 2 ? (uint64_t)rand() << 33 ^ rand() : *word ^ 1ULL << rand() % 64;
    }
    fclose(maps);
}

/* Fires with no descriptor to be had, then goes on until the library has tried again. */
static void starves(long count)
{
    pid_t child = fork();
    if (child)
        return await(child);
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max});
    fire(count);
    setrlimit(RLIMIT_NOFILE, &limit);
    for (int i = 0; i < 50; i++, usleep(10000))
        fire(1);
    _exit(0);
}

static void becomes(long user)
{
    assert(setgid(user) == 0 && setuid(user) == 0);
}

/* Puts later children in a time namespace. */
static void shifts(long seconds)
{
    assert(unshare(CLONE_NEWTIME) == 0);
    FILE *offsets = fopen("/proc/self/timens_offsets", "w");
    fprintf(offsets, "monotonic %ld 0\n", seconds);
    assert(fclose(offsets) == 0);
}

static void locks(long flags)
{
    assert(mlockall(MCL_FUTURE | flags) == 0);
}

static void raises(long number)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    raise(number);
}

static void sleeps(long milliseconds)
{
    usleep(milliseconds * 1000);
}

#define STEP(name)                                                                                 \
    {                                                                                              \
#name, name                                                                                \
    }
static const struct {
    const char *name;
    void (*run)(long);
} steps[] = {
    STEP(fire),    STEP(threads), STEP(spans),      STEP(begin),     STEP(end),     STEP(forks),
    STEP(clones),  STEP(execs),   STEP(daemonises), STEP(closes),    STEP(signals), STEP(jumps),
    STEP(plugins), STEP(text),    STEP(calls),      STEP(scribbles), STEP(starves), STEP(becomes),
    STEP(locks),   STEP(shifts),  STEP(raises),     STEP(sleeps),    STEP(crowds),
};

static void run_step(char *step)
{
    const char *name = strsep(&step, "=\n");
    for (size_t i = 0; i < sizeof(steps) / sizeof(steps[0]); i++)
        if (strcmp(steps[i].name, name) == 0)
            return steps[i].run(step ? atol(step) : 0);
    abort();
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (int i = 1; i < argc; i++)
        run_step(argv[i]);
    for (char line[64]; argc == 1 && fgets(line, sizeof(line), stdin);) {
        run_step(line);
        printf("%ld %d\n", (long)evaluations, getpid());
    }
    return 0;
}
