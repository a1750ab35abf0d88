/* Waits in calls that fail with EINTR at any signal, while a child sends ones that are ignored. */
#include <errno.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define TIMEOUT_MS 60

static long milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void report(const char *name, int result, long start)
{
    printf("%s %d %d %s\n", name, result, result < 0 ? errno : 0,
           milliseconds() - start >= TIMEOUT_MS ? "whole" : "short");
}

static void handle(int number)
{
    (void)number;
}

static int socket_with_timeout(int option)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    struct timeval timeout = {0, TIMEOUT_MS * 1000L};
    setsockopt(fd, SOL_SOCKET, option, &timeout, sizeof timeout);
    return fd;
}

/* The kernel counts these timeouts in ticks, so they may end a little early. */
static void wait_on_sockets(void)
{
    const long tick = 10;
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int listener = socket_with_timeout(SO_RCVTIMEO), first = socket_with_timeout(SO_RCVTIMEO);
    int ends[2];
    if (bind(listener, &address, size) || listen(listener, 0) ||
        getsockname(listener, &address, &size) || pipe(ends))
        return;
    long start = milliseconds() - tick;
    report("accept", accept(listener, NULL, NULL), start);
    if (connect(first, &address, size))
        return;
    start = milliseconds() - tick;
    report("splice", (int)splice(first, NULL, ends[1], NULL, 1, 0), start);
    /* The listener's queue is full. */
    start = milliseconds() - tick;
    report("connect", connect(socket_with_timeout(SO_SNDTIMEO), &address, size), start);
}

static void wait_for_aio(void)
{
    aio_context_t context = 0;
    struct io_event event;
    struct timespec timeout = {0, TIMEOUT_MS * 1000000L};
    syscall(SYS_io_setup, 1, &context);
    long start = milliseconds();
    report("aio", (int)syscall(SYS_io_pgetevents, context, 1, 1, &event, &timeout, NULL), start);
}

int main(void)
{
    signal(SIGUSR2, SIG_IGN);
    pid_t parent = getpid(), child = fork();
    while (!child) {
        if (kill(parent, SIGWINCH) != 0 || kill(parent, SIGUSR2) != 0)
            return 0;
        usleep(15000);
    }
    int set = epoll_create1(0);
    struct epoll_event event;
    long start = milliseconds();
    report("epoll_wait", epoll_wait(set, &event, 1, TIMEOUT_MS), start);
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGUSR1);
    start = milliseconds();
    report("sigtimedwait",
           sigtimedwait(&wanted, NULL, &(struct timespec){0, TIMEOUT_MS * 1000000L}), start);
    wait_on_sockets();
    wait_for_aio();
    signal(SIGWINCH, handle);
    int result = epoll_wait(set, &event, 1, -1);
    printf("handled %d %d\n", result, errno);
    kill(child, SIGKILL);
    return waitpid(child, NULL, 0) != child;
}
