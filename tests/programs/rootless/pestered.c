/* Waits in calls that fail with EINTR at any signal, while a child sends ones that are ignored. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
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
    signal(SIGWINCH, handle);
    int result = epoll_wait(set, &event, 1, -1);
    printf("handled %d %d\n", result, errno);
    kill(child, SIGKILL);
    return waitpid(child, NULL, 0) != child;
}
