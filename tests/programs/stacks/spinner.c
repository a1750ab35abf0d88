/* `spinner N [nap]`: N threads that spin until they are killed. With `nap`, one more sleeps a lot.
 */
#include <pthread.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

static void *spin(void *unused)
{
    prctl(PR_SET_NAME, "spin");
    for (;;)
        __asm__ volatile("");
    return unused;
}

int main(int argc, char **argv)
{
    for (int left = atoi(argv[1]); left; left--)
        pthread_create(&(pthread_t){0}, NULL, spin, NULL);
    if (write(STDOUT_FILENO, "\n", 1) != 1)
        return 1;
    for (;;)
        usleep(argc > 2 ? 7000 : 100000000);
}
