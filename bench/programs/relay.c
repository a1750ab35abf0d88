/*
 * Pairs of threads pass a number back and forth through pipes, ROUNDS times each. A turn is a span
 * with six system calls, whose arguments never repeat: about 16 events.
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include <weft/trace.h>

enum {
    THREADS = 8,
};

static int pipes[THREADS][2];
static long rounds;

static void *relay(void *own_pipe)
{
    long self = (int(*)[2])own_pipe - pipes;
    int file = open("/dev/null", O_RDONLY);
    long number = self;
    if (self % 2 && write(pipes[self][1], &number, sizeof number) < 0)
        exit(1);
    for (long round = 0; round < rounds; round++) {
        if (read(pipes[self][0], &number, sizeof number) < 0)
            exit(1);
        WEFT_SCOPE(relay, turn, WEFT_FIELD(round, round));
        for (int i = 0; i < 4; i++)
            lseek(file, number += THREADS, SEEK_SET);
        if (write(pipes[self ^ 1][1], &number, sizeof number) < 0)
            exit(1);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 1000;
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        if (pipe(pipes[i]) != 0)
            return 1;
    for (int i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], NULL, relay, pipes[i]) != 0)
            return 1;
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
