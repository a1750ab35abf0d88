/*
 * Computes and makes large transfers in turn, and counts those that come out short or fail. The
 * kernel ends each of these early if the thread so much as might have a signal. Usage: bulk ROUNDS
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define SIZE 12288

static char bytes[SIZE];
static long wrong;

static void check(long result)
{
    wrong += result != SIZE;
    for (volatile int left = rand() % 20000; left > 0;)
        left = left - 1;
}

int main(int argc, char **argv)
{
    int zeros = open("/dev/zero", O_RDONLY), ends[2];
    if (argc != 2 || pipe(ends) != 0 || fcntl(ends[1], F_SETPIPE_SZ, 4096) < 0)
        return 2;
    long rounds = atol(argv[1]);
    if (!fork()) {
        long total = 0;
        close(ends[1]);
        for (long count; (count = read(ends[0], bytes, SIZE)) > 0;)
            total += count;
        return total != rounds * SIZE;
    }
    for (long round = 0; round < rounds; round++) {
        check(read(zeros, bytes, SIZE));
        check(readv(zeros, &(struct iovec){bytes, SIZE}, 1));
        check(getrandom(bytes, SIZE, 0));
        check(write(ends[1], bytes, SIZE));
    }
    close(ends[1]);
    int status;
    wait(&status);
    printf("wrong %ld, reader %d\n", wrong, status);
    return 0;
}
