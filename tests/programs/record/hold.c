/* Usage: hold MIB [MORE]. Fills memory and creates the file "held". On SIGUSR1 it slowly fills MORE
 * and creates "grown". It keeps a CPU a little busy until it is killed. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static volatile sig_atomic_t must_grow;

static void on_signal(int number)
{
    must_grow = number;
}

static void fill(size_t mebibytes)
{
    if (mmap(NULL, mebibytes << 20, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0) == MAP_FAILED)
        abort();
}

int main(int argc, char **argv)
{
    signal(SIGUSR1, on_signal);
    fill(strtoul(argv[1], NULL, 10));
    close(creat("held", 0644));
    while (!must_grow)
        usleep(5000);
    for (long more = argc > 2 ? strtol(argv[2], NULL, 10) : 0; more > 0; more--) {
        fill(1);
        usleep(30000);
    }
    close(creat("grown", 0644));
    for (;;)
        pause();
}
