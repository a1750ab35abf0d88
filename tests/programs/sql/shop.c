/* Does a known amount of everything that the recipes ask about, in the current folder. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))

static void *volatile block;
static volatile long sink;

static long check(long result)
{
    if (result < 0) {
        perror("shop");
        exit(1);
    }
    return result;
}

static KEPT void read_file(const char *name, size_t size, int times)
{
    static char data[4096];
    int fd = (int)check(open(name, O_RDWR | O_CREAT, 0600));
    check(ftruncate(fd, (off_t)size * times));
    for (int i = 0; i < times; i++)
        check(read(fd, data, size));
    close(fd);
}

static KEPT void sync_file(const char *name, int times)
{
    int fd = (int)check(open(name, O_WRONLY | O_CREAT, 0600));
    for (int i = 0; i < times; i++)
        check(fsync(fd));
    close(fd);
}

/* Asks a child of its own, which takes `delay` microseconds over each reply. */
static KEPT void ask(const char *path, int times, unsigned delay)
{
    static const char reply[] = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    char text[256];
    int listener = (int)check(socket(AF_INET, SOCK_STREAM, 0));
    check(bind(listener, (struct sockaddr *)&address, size));
    check(listen(listener, 1));
    check(getsockname(listener, (struct sockaddr *)&address, &size));
    if (check(fork()) == 0) {
        int client = (int)check(accept(listener, NULL, NULL));
        while (read(client, text, sizeof text) > 0) {
            usleep(delay);
            check(write(client, reply, strlen(reply)));
        }
        _exit(0);
    }
    int server = (int)check(socket(AF_INET, SOCK_STREAM, 0));
    check(connect(server, (struct sockaddr *)&address, size));
    for (int i = 0; i < times; i++) {
        check(write(server, text, (size_t)sprintf(text, "GET %s HTTP/1.1\r\n\r\n", path)));
        check(read(server, text, sizeof text));
    }
    close(server);
    close(listener);
    wait(NULL);
    dprintf(STDOUT_FILENO, "%s 127.0.0.1:%d\n", path, ntohs(address.sin_port));
}

static KEPT void leak_little(void)
{
    block = malloc(111);
}

static KEPT void leak_much(void)
{
    block = malloc(50000);
}

/* Its address is the next that leak_little gets. */
static KEPT void borrow(void)
{
    block = malloc(111);
    free(block);
    block = NULL;
}

static KEPT void grow(void)
{
    block = malloc(222);
    block = realloc(block, 60000);
    free(block);
    block = NULL;
}

static KEPT void crunch(void)
{
    for (int i = 0; i < 100000; i++)
        sink += i;
}

static KEPT void checkout(void)
{
    for (clock_t end = clock() + CLOCKS_PER_SEC / 50; clock() < end;)
        crunch();
    sink = 0;
}

static void run(const char *program, const char *argument)
{
    if (check(fork()) == 0)
        _exit(execlp(program, program, argument, NULL));
    wait(NULL);
}

/* With an argument, it asks for /slow twice as often. */
int main(int argc, char **argv)
{
    (void)argv;
    for (volatile int i = 0; i < 3; i++) {
        borrow();
        leak_little();
        close(open("missing.conf", O_RDONLY));
        checkout();
    }
    leak_much();
    grow();
    read_file("big.dat", 4096, 10);
    read_file("small.dat", 100, 3);
    sync_file("journal", 5);
    sync_file("table", 2);
    ask("/fast", 3, 0);
    ask("/slow", 2 * argc, 30000);
    run("true", "one");
    run("true", "two");
    run("sleep", "0.02");
    return 0;
}
