/*
 * Speaks the protocol without the library, from docs/app-ring.md alone and with plain numbers. Run
 * honestly, it stands for a program built against the first release, and so must never be changed
 * to suit a recorder. Its argument picks a lie; `tid` takes a thread's id after it.
 */
#include <assert.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

enum {
    USED = 128,
    NEXT = 256,
    RINGS = 512,
    CATALOG = 1024,
    BLOCKS = 4096,
    SIZE = 8192
};

static void put32(char *place, uint32_t number)
{
    memcpy(place, &number, 4);
}

static void put64(char *place, uint64_t number)
{
    memcpy(place, &number, 8);
}

static void put_header(char *record, uint32_t size, uint32_t type)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    put32(record, size);
    put32(record + 4, type | 0xffffU << 16);
    put64(record + 8, (now.tv_sec * 1000000000ULL + now.tv_nsec) | 1ULL << 63);
}

static void fill_region(char *region, int control, int tid)
{
    static const char text[] = "old\0"
                               "0event\0"
                               "old.c\0"
                               "number\0"
                               "text\0"
                               "for later releases";
    memcpy(region, "weftapp1", 9);
    put32(region + 8, control);
    put32(region + 72, 1);
    put32(region + 76, 80);
    char *entry = region + CATALOG;
    put32(entry, 80);
    put32(entry + 4, 16);
    memcpy(entry + 8, "\xf7wef\x74\x9d\xe5\x01", 9);
    put32(entry + 16, 12);
    put32(entry + 20, sizeof(text) | 0 << 16 | 30 << 24);
    memcpy(entry + 24, "\x08\x20", 3);
    memcpy(entry + 27, text, sizeof(text));

    put64(region + USED, 1 << 2);
    put32(region + RINGS + 24, 2);
    char *record = region + BLOCKS + 2 * 1024;
    put_header(record, 40, 1);
    put32(record + 16, tid);
    put_header(record + 40, 24, 15); /* of a kind from a later release */
    put_header(record + 64, 40, 16);
    put64(record + 80, -42);
    put64(record + 88, 5);
    memcpy(record + 96, "hello", 6);
    put64(region + RINGS, 104);
}

static const char *value_of(const char *key)
{
    return strstr(getenv("WEFT_TRACE"), key) + strlen(key);
}

int main(int argc, char **argv)
{
    const char *lie = argv[1];
    int fd = memfd_create("impostor", MFD_ALLOW_SEALING);
    assert(ftruncate(fd, SIZE) == 0);
    fill_region(mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0),
                atoi(value_of("control=")), argc > 2 ? atoi(argv[2]) : getpid());
    if (strcmp(lie, "unsealed") != 0)
        assert(fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) == 0);

    char hello[144] = "weftapp1";
    put32(hello + 8, 2);
    memcpy(hello + 16, value_of("key="), 32);
    hello[47] ^= strcmp(lie, "key") == 0;
    put32(hello + 64, getpid());
    uint64_t offsets[] = {SIZE, RINGS, USED, NEXT, CATALOG, BLOCKS, 2048};
    offsets[0] *= strcmp(lie, "size") == 0 ? 2 : 1;
    offsets[5] += strcmp(lie, "offset") == 0 ? 8 : 0;
    memcpy(hello + 72, offsets, sizeof(offsets));
    memcpy(hello + 128, (uint32_t[]){4, 1024, 1024, 4}, 16);

    struct sockaddr_un address = {AF_UNIX};
    size_t length = strcspn(value_of("socket="), " ");
    memcpy(address.sun_path + 1, value_of("socket="), length);
    int connection = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    assert(connect(connection, (struct sockaddr *)&address, 3 + length) == 0);
    struct {
        struct cmsghdr header;
        int fd;
    } control = {{CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}, fd};
    struct msghdr message = {.msg_iov = &(struct iovec){hello, sizeof(hello)},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof(control)};
    assert(sendmsg(connection, &message, 0) == sizeof(hello));
    int shrunk = ftruncate(fd, 0);
    return (shrunk == 0) != (strcmp(lie, "unsealed") == 0);
}
