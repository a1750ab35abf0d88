/* Leaves requests open, unread and unaccepted, over TCP and a Unix socket, and then never wakes. */
#include <arpa/inet.h>
#include <assert.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static void leave_waiting(struct sockaddr *own, socklen_t size)
{
    static const char request[] = "GET /stuck HTTP/1.1\r\n\r\n";
    struct sockaddr_storage address;
    int listener = socket(own->sa_family, SOCK_STREAM, 0);
    assert(bind(listener, own, size) == 0 && listen(listener, 8) == 0);
    size = sizeof address;
    getsockname(listener, (void *)&address, &size);
    enum {
        READ,
        UNREAD,
        IDLE,
        UNACCEPTED
    };
    for (int kind = READ; kind <= UNACCEPTED; kind++) {
        int client = socket(own->sa_family, SOCK_STREAM, 0);
        assert(connect(client, (void *)&address, size) == 0);
        assert(kind == IDLE || write(client, request, strlen(request)) > 0);
        int server = kind == UNACCEPTED ? -1 : accept(listener, NULL, NULL);
        assert(kind != READ || read(server, (char[64]){0}, 64) > 0);
    }
}

int main(void)
{
    struct sockaddr_in loopback = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    leave_waiting((void *)&loopback, sizeof loopback);
    leave_waiting(&(struct sockaddr){AF_UNIX}, sizeof(sa_family_t));
    assert(write(1, "stuck\n", 6) == 6);
    pause();
}
