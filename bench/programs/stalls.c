/*
 * Workers that serve requests under one lock, which another thread now and then holds too long.
 * Usage: stalls REQUESTS. Each request makes about ten events.
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include <weft/trace.h>

enum {
    WORKERS = 3,
    BURST = 100,
};

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_long left;

static void *serve(void *unused)
{
    int fd = open("/dev/zero", O_RDWR);
    char data[64];
    for (long id; (id = left--) > 0;) {
        if (id % BURST == 0)
            usleep(500);
        WEFT_SCOPE(bench, request, WEFT_FIELD(id, id));
        for (int i = 0; i < 2; i++)
            if (read(fd, data, sizeof data) < 0 || write(fd, data, sizeof data) < 0)
                exit(1);
        pthread_mutex_lock(&table_lock);
        pthread_mutex_unlock(&table_lock);
    }
    return unused;
}

int main(int argc, char **argv)
{
    left = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    pthread_t workers[WORKERS];
    for (int i = 0; i < WORKERS; i++)
        pthread_create(&workers[i], NULL, serve, NULL);
    while (usleep(700000), left > 0) {
        pthread_mutex_lock(&table_lock);
        usleep(100000);
        pthread_mutex_unlock(&table_lock);
    }
    for (int i = 0; i < WORKERS; i++)
        pthread_join(workers[i], NULL);
    return 0;
}
