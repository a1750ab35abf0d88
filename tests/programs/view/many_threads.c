/* Runs 1,500 threads one after another. Each calls getppid once. */
#include <pthread.h>
#include <unistd.h>

static void *ask(void *unused)
{
    getppid();
    return unused;
}

int main(void)
{
    for (int i = 0; i < 1500; i++) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, ask, NULL) != 0 || pthread_join(thread, NULL) != 0)
            return 1;
    }
    return 0;
}
