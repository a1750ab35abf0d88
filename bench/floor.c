/* Runs a command with the hooks of floor.bpf.c attached. */
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "floor.bpf.skel.h"

int main(int argc, char **argv)
{
    struct floor_bpf *programs = argc > 1 ? floor_bpf__open_and_load() : NULL;
    if (!programs || floor_bpf__attach(programs) != 0) {
        fprintf(stderr, "usage, as root: floor COMMAND...\n");
        return 1;
    }
    pid_t child = fork();
    if (child == 0) {
        execvp(argv[1], argv + 1);
        _exit(127);
    }
    int status = 1;
    waitpid(child, &status, 0);
    floor_bpf__destroy(programs);
    return status != 0;
}
