/* Forks, renames, dies by a signal and execs from a thread, and prints the ids as JSON. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static pid_t child;

static void *exec_from_thread(void *unused)
{
    prctl(PR_SET_NAME, "renamed");
    getppid();
    printf("{\"pid\": %d, \"child\": %d, \"thread\": %d}\n", getpid(), child, gettid());
    fflush(stdout);
    execl("/bin/sh", "sh", "-c", "exit 7", NULL);
    return unused;
}

int main(void)
{
    child = fork();
    if (child == 0)
        raise(SIGKILL);
    waitpid(child, NULL, 0);
    pthread_t thread;
    pthread_create(&thread, NULL, exec_from_thread, NULL);
    pause();
    return 1;
}
