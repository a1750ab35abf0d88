/* Reads a request, loses its descriptor for the connection in the way named, and lives on. */
#include <assert.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static void say(int from, int to, const char *text)
{
    assert(write(from, text, strlen(text)) > 0 && read(to, (char[64]){0}, 64) > 0);
}

int main(int count, char **words)
{
    const char *way = count > 1 ? words[1] : "";
    int ends[2];
    assert(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);
    int client = ends[0], server = ends[1];
    say(client, server, "GET /gone HTTP/1.1\r\n\r\n");
    if (!strcmp(way, "exec"))
        execlp("sleep", "sleep", "0.3", NULL);
    if (!strcmp(way, "child")) {
        assert(pipe(ends) == 0);
        if (!fork())
            _exit(read(ends[0], &(char){0}, 1) != 1);
        assert(close(server) == 0 && write(ends[1], "", 1) == 1 && wait(NULL) > 0);
    } else {
        int copy = strcmp(way, "copy") ? -1 : dup(server);
        assert(close_range(server, server, 0) == 0);
        if (copy >= 0)
            say(copy, client, "HTTP/1.1 204 None\r\n\r\n");
    }
    usleep(300000);
}
