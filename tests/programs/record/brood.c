/* A family in which children keep being born. After SIGUSR1, each member calls getppid once. */
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHILDREN_MAX 400

static int bell[2];

static _Noreturn void answer(void)
{
    char byte;
    close(bell[1]);
    if (read(bell[0], &byte, 1) == 0)
        getppid();
    while (wait(NULL) > 0)
        continue;
    dprintf(STDOUT_FILENO, "%d\n", getpid());
    _exit(0);
}

int main(void)
{
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGUSR1);
    sigprocmask(SIG_BLOCK, &wanted, NULL);
    if (pipe(bell) != 0)
        return 1;
    for (int count = 0; sigtimedwait(&wanted, NULL, &(struct timespec){0, 8000000}) < 0; count++) {
        if (count < CHILDREN_MAX && fork() == 0) {
            if (count % 4 == 0)
                fork();
            answer();
        }
        if (count == 4)
            dprintf(STDOUT_FILENO, "ready\n");
    }
    answer();
}
