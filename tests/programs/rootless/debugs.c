/* Uses ptrace in the ways of a debugger, of one that attaches, and of LeakSanitizer. */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

static pid_t threads[2];
static pthread_barrier_t started;
static int go[2];

static int status_of(pid_t child)
{
    int status = -1;
    waitpid(child, &status, __WALL);
    return status;
}

static void *run(void *is_busy)
{
    threads[is_busy != NULL] = gettid();
    pthread_barrier_wait(&started);
    for (;;)
        is_busy ? getppid() : pause();
}

static int seize_parent(void *unused)
{
    return read(go[0], &unused, 1) != 1 || ptrace(PTRACE_SEIZE, getppid(), 0, 0) ||
           ptrace(PTRACE_SEIZE, threads[0], 0, 0) || ptrace(PTRACE_SEIZE, threads[1], 0, 0);
}

int main(void)
{
    pid_t child = fork();
    if (!child)
        return ptrace(PTRACE_TRACEME, 0, 0, 0) != 0;
    printf("traceme %d\n", status_of(child));

    if (!(child = fork()))
        return pause();
    printf("seize %ld\n", ptrace(PTRACE_SEIZE, child, 0, 0));
    kill(child, SIGKILL);
    status_of(child);

    static char stack[65536] __attribute__((aligned(16)));
    pthread_t thread;
    pthread_barrier_init(&started, NULL, 3);
    pthread_create(&thread, NULL, run, NULL);
    pthread_create(&thread, NULL, run, &thread);
    pthread_barrier_wait(&started);
    if (pipe(go) != 0)
        return 2;
    child = clone(seize_parent, stack + sizeof stack, CLONE_VM | CLONE_UNTRACED, NULL);
    prctl(PR_SET_PTRACER, child);
    printf("helper %d\n", write(go[1], "", 1) == 1 ? status_of(child) : -1);
    return 0;
}
