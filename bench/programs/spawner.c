/* For each number that it reads, runs so many short processes one after another, and says so. */
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    if (argc > 1)
        return 0;
    for (char line[32]; fgets(line, sizeof line, stdin);) {
        for (long left = strtol(line, NULL, 10); left > 0; left--) {
            pid_t child;
            if (posix_spawn(&child, argv[0], NULL, NULL, (char *[]){argv[0], "child", NULL},
                            environ))
                return 1;
            waitpid(child, NULL, 0);
        }
        puts("done");
        fflush(stdout);
    }
    return 0;
}
