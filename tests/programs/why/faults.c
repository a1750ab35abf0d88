/*
 * Makes some quick requests and one that a planted fault slows. Usage: faults KIND [ARGUMENT]
 * A request is the span test:request, and the culprit is always in a function called planted_*.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <weft/trace.h>

#define NOINLINE __attribute__((noinline))
#define CHECK(condition) ((condition) ? (void)0 : (perror(#condition), exit(1)))

enum {
    STALL_MILLISECONDS = 150,
    VICTIMS = 4,
    PAGE = 4096,
    PAGES = 600,
};

static const char *argument;
static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t queue_filled = PTHREAD_COND_INITIALIZER;
static sem_t ready;
static int channel[2];
static atomic_int done;

static long milliseconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

NOINLINE static void planted_sleep(void)
{
    usleep(STALL_MILLISECONDS * 1000);
}

NOINLINE static void planted_computation(void)
{
    long end = milliseconds(CLOCK_THREAD_CPUTIME_ID) + STALL_MILLISECONDS;
    while (milliseconds(CLOCK_THREAD_CPUTIME_ID) < end)
        for (volatile int i = 0; i < 1000000; i++)
            continue;
}

static pthread_t start(void *(*run)(void *), char *name)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, run, name) == 0);
    return thread;
}

static void request(void (*work)(void))
{
    WEFT_BEGIN(test, request);
    work();
    WEFT_END(test, request);
}

static void use_table(void)
{
    pthread_mutex_lock(&table_lock);
    pthread_mutex_unlock(&table_lock);
}

static void *be_victim(void *name)
{
    pthread_setname_np(pthread_self(), name);
    request(use_table);
    return NULL;
}

/* The last in the queue is woken by another victim, which came by much later. */
static void convoy(void)
{
    pthread_t victims[VICTIMS];
    pthread_setname_np(pthread_self(), "culprit");
    pthread_mutex_lock(&table_lock);
    for (int i = 0; i < VICTIMS; i++)
        victims[i] = start(be_victim, "victim");
    planted_sleep();
    pthread_mutex_unlock(&table_lock);
    for (int i = 0; i < VICTIMS; i++)
        pthread_join(victims[i], NULL);
}

static void *hold_queue(void *name)
{
    pthread_setname_np(pthread_self(), name);
    pthread_mutex_lock(&queue_lock);
    sem_post(&ready);
    planted_computation();
    pthread_mutex_unlock(&queue_lock);
    return NULL;
}

static void *hold_both(void *name)
{
    pthread_setname_np(pthread_self(), name);
    pthread_mutex_lock(&table_lock);
    pthread_t culprit = start(hold_queue, "culprit");
    sem_wait(&ready);
    done = 1;
    pthread_mutex_lock(&queue_lock);
    pthread_mutex_unlock(&queue_lock);
    pthread_mutex_unlock(&table_lock);
    pthread_join(culprit, NULL);
    return NULL;
}

static void two_locks(void)
{
    pthread_t middle = start(hold_both, "middle");
    while (!done)
        usleep(200);
    request(use_table);
    pthread_join(middle, NULL);
}

static void *fill_queue(void *name)
{
    pthread_setname_np(pthread_self(), name);
    planted_sleep();
    pthread_mutex_lock(&queue_lock);
    done = 1;
    pthread_cond_signal(&queue_filled);
    pthread_mutex_unlock(&queue_lock);
    return NULL;
}

static void await_queue(void)
{
    pthread_detach(start(fill_queue, "culprit"));
    pthread_mutex_lock(&queue_lock);
    while (!done)
        pthread_cond_wait(&queue_filled, &queue_lock);
    pthread_mutex_unlock(&queue_lock);
}

/* Early, so that a machine that pauses does not leave one of them to end the wait. */
static void *raise_false_alarms(void *name)
{
    pthread_setname_np(pthread_self(), name);
    for (int i = 0; i < 4; i++) {
        usleep(4000);
        pthread_cond_broadcast(&queue_filled);
    }
    return NULL;
}

static void await_queue_amid_false_alarms(void)
{
    pthread_detach(start(raise_false_alarms, "bystander"));
    await_queue();
}

static void *hog_cpu(void *name)
{
    pthread_setname_np(pthread_self(), name);
    CHECK(sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){1}) == 0);
    sem_wait(&ready);
    planted_computation();
    return NULL;
}

static void release_hog(void)
{
    sem_post(&ready);
    usleep(1000);
}

static void hog(void)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
    pthread_t thread = start(hog_cpu, "culprit");
    request(release_hog);
    pthread_join(thread, NULL);
}

static bool is_variant(const char *name)
{
    return argument && strcmp(argument, name) == 0;
}

/* A process that answers one byte, late; or only exits. */
static void start_peer(int input, int output)
{
    if (fork())
        return;
    pthread_setname_np(pthread_self(), "culprit");
    char byte;
    CHECK(read(input, &byte, 1) == 1);
    planted_sleep();
    CHECK(is_variant("exit") || write(output, &byte, 1) == 1);
    _exit(0);
}

static void ask(void)
{
    char byte = 0;
    CHECK(write(channel[1], &byte, 1) == 1 && read(channel[0], &byte, 1) >= 0);
}

static void ask_with_epoll(void)
{
    int poller = epoll_create1(0);
    struct epoll_event event = {EPOLLIN, {.fd = channel[0]}};
    CHECK(epoll_ctl(poller, EPOLL_CTL_ADD, channel[0], &event) == 0);
    CHECK(write(channel[1], "", 1) == 1 && epoll_wait(poller, &event, 1, -1) == 1);
}

static void slow_pipe(void)
{
    int there[2], back[2];
    CHECK(pipe(there) == 0 && pipe(back) == 0);
    start_peer(there[0], back[1]);
    channel[0] = back[0];
    channel[1] = there[1];
    request(ask);
}

static void slow_unix(void)
{
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    start_peer(ends[1], ends[1]);
    channel[0] = channel[1] = ends[0];
    request(ask);
}

static void connect_to(struct sockaddr_in address)
{
    channel[0] = channel[1] = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(connect(channel[0], (struct sockaddr *)&address, sizeof address) == 0);
}

static void slow_server(void)
{
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(bind(listener, (struct sockaddr *)&address, sizeof address) == 0 && !listen(listener, 1));
    CHECK(getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}) == 0);
    connect_to(address);
    int connection = accept(listener, NULL, NULL);
    start_peer(connection, connection);
    close(connection);
    request(is_variant("epoll") ? ask_with_epoll : ask);
}

static void untraced_server(void)
{
    uint16_t port = (uint16_t)strtoul(argument, NULL, 10);
    connect_to((struct sockaddr_in){AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}});
    request(ask);
}

static void ask_standard_streams(void)
{
    channel[1] = STDOUT_FILENO;
    ask();
}

static void run_child(void)
{
    if (fork() == 0) {
        pthread_setname_np(pthread_self(), "culprit");
        planted_computation();
        _exit(0);
    }
    wait(NULL);
}

NOINLINE static void planted_sync(void)
{
    static char block[PAGE];
    int fd = open("wal.dat", O_WRONLY | O_CREAT, 0600);
    for (long end = milliseconds(CLOCK_MONOTONIC) + STALL_MILLISECONDS;
         milliseconds(CLOCK_MONOTONIC) < end;)
        CHECK(write(fd, block, sizeof block) == sizeof block && fsync(fd) == 0);
    close(fd);
}

static const volatile char *pages;

NOINLINE static void planted_faults(void)
{
    for (size_t page = 0; page < PAGES; page++)
        (void)pages[page * PAGE];
}

static void page_faults(void)
{
    static char contents[PAGES * PAGE] = {1};
    int fd = open("pages.dat", O_RDWR | O_CREAT, 0600);
    CHECK(write(fd, contents, sizeof contents) == sizeof contents && fsync(fd) == 0);
    CHECK(posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED) == 0);
    pages = mmap(NULL, sizeof contents, PROT_READ, MAP_SHARED, fd, 0);
    CHECK(madvise((void *)pages, sizeof contents, MADV_RANDOM) == 0);
    request(planted_faults);
}

NOINLINE static void planted_timeout(void)
{
    CHECK(pipe(channel) == 0);
    poll(&(struct pollfd){channel[0], POLLIN}, 1, STALL_MILLISECONDS);
}

static void hang(void)
{
    pthread_mutex_lock(&table_lock);
    use_table();
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
        bool is_request;
    } kinds[] = {
        {"convoy", convoy},
        {"two-locks", two_locks},
        {"condition", await_queue, true},
        {"false-alarms", await_queue_amid_false_alarms, true},
        {"hang", hang},
        {"hog", hog},
        {"pipe", slow_pipe},
        {"unix", slow_unix},
        {"server", slow_server},
        {"untraced-server", untraced_server},
        {"untraced-pipe", ask_standard_streams, true},
        {"child", run_child, true},
        {"sync", planted_sync, true},
        {"faults", page_faults},
        {"sleep", planted_sleep, true},
        {"timeout", planted_timeout, true},
        {"computation", planted_computation, true},
    };
    argument = argc > 2 ? argv[2] : NULL;
    /* So that other tests do not become the cause. */
    setpriority(PRIO_PROCESS, 0, -20);
    sem_init(&ready, 0, 0);
    for (int i = 0; i < 20; i++)
        request(use_table);
    for (size_t i = 0; argc > 1 && i < sizeof kinds / sizeof *kinds; i++) {
        if (strcmp(argv[1], kinds[i].name) != 0)
            continue;
        if (kinds[i].is_request)
            request(kinds[i].run);
        else
            kinds[i].run();
        while (wait(NULL) > 0)
            continue;
        return 0;
    }
    return 2;
}
