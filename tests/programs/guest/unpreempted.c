/*
 * Runs a command at one real-time priority with all that it starts, so that none of their threads
 * preempts another. A preemptible Linux 7 otherwise skips some runs of weft's programs.
 */
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    if (argc > 1 && sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){1}) == 0)
        execvp(argv[1], argv + 1);
    perror("unpreempted");
    return 127;
}
