/* Runs a command at the lowest real-time priority, as chrt does. The guests have no chrt. */
#include <sched.h>

#include "expect.h"

int main(int argc, char **argv)
{
    MUST(argc > 1 && sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){1}) == 0);
    MUST(execvp(argv[1], argv + 1) == 0);
}
