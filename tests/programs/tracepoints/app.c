/* The program of docs/migrating.md. Given an argument, it goes on until its input ends. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <weft/trace.h>

__attribute__((noinline)) int checkout(int items)
{
    for (clock_t end = clock() + CLOCKS_PER_SEC / 50; clock() < end;)
        for (volatile int i = 0; i < 10000; i++)
            continue;
    WEFT_EVENT(shop, order, WEFT_FIELD(items, items));
    return items;
}

__attribute__((noinline)) static void greet(void)
{
    int ends[2];
    if (pipe(ends) != 0 || write(ends[1], "hello", 5) != 5 || raise(SIGWINCH) != 0)
        abort();
    close(ends[0]);
    close(ends[1]);
}

int main(int argc, char **argv)
{
    (void)argv;
    do {
        for (int items = 1; items <= 3; items++)
            checkout(items);
        greet();
        if (fork() == 0)
            _exit(open("/no/such/file", O_RDONLY) >= 0);
        wait(NULL);
    } while (argc > 1 && poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, 20) == 0);
    return 0;
}
