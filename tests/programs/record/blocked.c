/* Blocks in calls that a ptrace attach would end with EINTR, until its input closes. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <unistd.h>

static void *wait_for_signal(void *set)
{
    printf("sigtimedwait %d\n", sigtimedwait(set, NULL, &(struct timespec){.tv_sec = 100}));
    return NULL;
}

int main(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    sigprocmask(SIG_BLOCK, &set, NULL);
    pthread_t thread;
    pthread_create(&thread, NULL, wait_for_signal, &set);
    pthread_setname_np(thread, "waiter");

    int epoll = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    epoll_ctl(epoll, EPOLL_CTL_ADD, STDIN_FILENO, &event);
    puts("ready");
    fflush(stdout);
    printf("epoll_wait %d\n", epoll_wait(epoll, &event, 1, -1));
    pthread_kill(thread, SIGUSR1);
    pthread_join(thread, NULL);
    return 0;
}
