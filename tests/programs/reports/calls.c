/* Usage: calls COUNT. Makes that many calls on each of two threads; each result tells its call. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static long count;

static void *seek(void *unused)
{
    int fd = memfd_create("calls", 0);
    for (long offset = 1; offset <= count; offset++)
        lseek(fd, offset, SEEK_SET);
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t other;
    count = argc > 1 ? atol(argv[1]) : 1;
    pthread_create(&other, NULL, seek, NULL);
    seek(NULL);
    return pthread_join(other, NULL);
}
