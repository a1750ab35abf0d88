/*
 * Keeps calling a function, making system calls and starting threads and processes, while
 * recorders come and go. It aborts on a wrong result. After SIGTERM it exits with 0 if its code
 * is as it was, that is, if no breakpoint was left behind.
 */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile sig_atomic_t is_ending;

__attribute__((noipa)) long triple(long number)
{
    return 3 * number;
}

static void pass_through(const int ends[2], long number)
{
    long sent = triple(number), received;
    if (write(ends[1], &sent, sizeof sent) != sizeof sent ||
        read(ends[0], &received, sizeof received) != sizeof received || received != 3 * number)
        abort();
}

static void *work(void *unused)
{
    int ends[2];
    if (pipe(ends) != 0)
        abort();
    for (long number = 0; number < 10; number++) {
        pass_through(ends, number);
        usleep(10000);
    }
    close(ends[0]);
    close(ends[1]);
    return unused;
}

static void work_in_a_child(void)
{
    int status;
    pid_t child = fork();
    if (child == 0)
        _exit(work(NULL) != NULL);
    if (waitpid(child, &status, 0) != child || status != 0)
        abort();
}

static void end(int number)
{
    is_ending = number;
}

int main(void)
{
    unsigned char code[8];
    memcpy(code, (const void *)triple, sizeof code);
    signal(SIGTERM, end);
    while (!is_ending) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, work, NULL) != 0)
            abort();
        work_in_a_child();
        pthread_join(thread, NULL);
    }
    __asm__ volatile("" ::: "memory");
    return memcmp(code, (const void *)triple, sizeof code) != 0;
}
