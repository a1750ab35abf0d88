/* Reaches recorders. Joining one never waits for it: the region sits in its socket's queue. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/time_namespace.h"
#include "libweft-trace/internal.h"

#define OVERFLOW_UID 65534
#define LARGEST_PAGE 65536U
#define CATALOG_SHARE 16
#define BLOCKS_MIN 16U
#define BLOCKS_MAX (1U << 20)
#define ASK_PATIENCE (250 * MILLISECOND)
#define ASK_STEP (5 * MILLISECOND)

static int open_socket(int type)
{
    return socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

static bool connect_to(int fd, const struct sockaddr_un *address, socklen_t size)
{
    return syscall(SYS_connect, fd, address, size) == 0;
}

static struct ucred peer_of(int fd)
{
    struct ucred peer = {.uid = (uid_t)-1};
    socklen_t size = sizeof(peer);
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size);
    return peer;
}

/* Anyone can bind an abstract name, so events go only to those who could debug this process. */
static bool may_record(uid_t user)
{
    if (user == 0)
        return true;
    if (user != getuid() || user != geteuid() || getauxval(AT_SECURE) ||
        prctl(PR_GET_DUMPABLE) != 1)
        return false;
    if (user != OVERFLOW_UID)
        return true;
    /* In a user namespace, all the users that it does not map have this one number. */
    char map[64];
    weft_app_read_file("/proc/self/uid_map", map, sizeof(map));
    return strstr(map, "4294967295") != NULL;
}

static bool send_hello(int connection, struct app_hello *hello, int fd)
{
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof(int))];
    } control = {{CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
    struct iovec data = {hello, sizeof(*hello)};
    struct msghdr message = {.msg_iov = &data, .msg_iovlen = 1};
    if (fd >= 0) {
        message.msg_control = &control;
        message.msg_controllen = sizeof(control);
    }
    return syscall(SYS_sendmsg, connection, &message, MSG_NOSIGNAL) > 0;
}

static uint64_t whole_pages(uint64_t size)
{
    return (size + LARGEST_PAGE - 1) / LARGEST_PAGE * LARGEST_PAGE;
}

static struct app_geometry plan_region(uint32_t block_count, uint64_t ring_size)
{
    uint64_t pool = (uint64_t)block_count * BLOCK_SIZE;
    struct app_geometry plan = {
        .ring_size = ring_size < 2ULL * BLOCK_SIZE ? 2ULL * BLOCK_SIZE : ring_size,
        /* Each ring keeps one block when it is idle; the rest must be enough to pass round. */
        .ring_capacity = block_count / 2 < THREADS_MAX ? block_count / 2 : THREADS_MAX,
        .catalog_capacity = (uint32_t)whole_pages(pool / CATALOG_SHARE),
        .block_size = BLOCK_SIZE,
        .block_count = block_count,
        .used = sizeof(struct app_region),
    };
    if (plan.catalog_capacity > APP_CATALOG_SIZE_MAX)
        plan.catalog_capacity = APP_CATALOG_SIZE_MAX;
    if (plan.ring_size > pool / 2)
        plan.ring_size = pool / 2;
    plan.next = plan.used + (block_count + 63ULL) / 64 * sizeof(uint64_t);
    plan.rings = whole_pages(plan.next + block_count * sizeof(uint32_t));
    plan.catalog = whole_pages(plan.rings + plan.ring_capacity * sizeof(struct app_ring));
    plan.blocks = plan.catalog + plan.catalog_capacity;
    plan.size = plan.blocks + pool;
    return plan;
}

/* Takes a smaller region where a limit forbids the one that was asked for. */
static bool map_region(struct recorder_link *link, int fd, const char *invitation)
{
    struct rlimit file_size = {0};
    getrlimit(RLIMIT_FSIZE, &file_size);
    uint64_t blocks = weft_app_invitation_number(invitation, "pool") / BLOCK_SIZE;
    errno = EFBIG;
    for (blocks = blocks < BLOCKS_MAX ? blocks : BLOCKS_MAX; blocks >= BLOCKS_MIN; blocks /= 2) {
        link->geometry =
            plan_region((uint32_t)blocks, weft_app_invitation_number(invitation, "ring"));
        /* Past this limit ftruncate raises SIGXFSZ. */
        if (link->geometry.size > file_size.rlim_cur)
            continue;
        link->base = weft_app_map(link->geometry.size, fd);
        if (link->base)
            break;
    }
    if (!link->base || ftruncate(fd, (off_t)link->geometry.size) != 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0 ||
        !weft_app_back(link->base, link->geometry.next))
        return false;
    madvise(link->base, link->geometry.size, MADV_DONTDUMP);
    link->region = (struct app_region *)link->base;
    link->region->magic = APP_MAGIC;
    link->region->control = (uint32_t)weft_app_invitation_number(invitation, "control");
    return true;
}

void weft_app_link_destroy(struct recorder_link *link)
{
    if (link->base)
        munmap(link->base, link->geometry.size);
    munmap(link, sizeof(*link));
}

static uint64_t namespace_at(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status.st_ino : 0;
}

static struct app_hello introduce(const char *invitation)
{
    struct app_hello hello = {.magic = APP_MAGIC, .request = APP_JOIN, .pid = getpid()};
    size_t length = 0;
    const char *key = weft_app_invitation_find(invitation, "key", &length);
    if (length == APP_KEY_SIZE)
        memcpy(hello.key, key, length);
    hello.pid_namespace = namespace_at("/proc/self/ns/pid");
    hello.clock_offset = time_namespace_offset();
    return hello;
}

static enum join_result after_error(int code)
{
    bool passing = code == EAGAIN || code == EMFILE || code == ENFILE || code == ETOOMANYREFS;
    return passing ? JOIN_LATER : JOIN_NEVER;
}

static enum join_result reach(struct recorder_link *link, int connection,
                              struct joined_recording *recording)
{
    size_t length = 0;
    for (const char *name = recording->invitation;
         (name = weft_app_invitation_find(name + length, "socket", &length));) {
        link->address_size = app_socket_address(&link->address, name, length);
        if (!connect_to(connection, &link->address, link->address_size)) {
            if (errno == EAGAIN)
                return JOIN_LATER;
            continue;
        }
        struct ucred peer = peer_of(connection);
        if (!(recording->trusts_user && peer.uid == recording->user) && !may_record(peer.uid))
            return JOIN_NEVER;
        recording->trusts_user = true;
        recording->user = peer.uid;
        link->recorder = peer.pid;
        return JOINED;
    }
    return JOIN_NEVER;
}

static enum join_result hand_over(struct recorder_link *link, int connection,
                                  const char *invitation)
{
    struct app_hello hello = introduce(invitation);
    int fd = memfd_create("weft-trace", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    bool sent = fd >= 0 && map_region(link, fd, invitation);
    hello.geometry = link->geometry;
    sent = sent && send_hello(connection, &hello, fd);
    hello.error = errno;
    weft_app_close(fd);
    if (sent)
        return JOINED;
    hello.request = APP_FAILED;
    send_hello(connection, &hello, -1);
    return after_error(hello.error);
}

enum join_result weft_app_join(struct joined_recording *recording)
{
    struct recorder_link *link = weft_app_map(sizeof(*link), -1);
    if (!link)
        return JOIN_LATER;
    int connection = open_socket(SOCK_SEQPACKET);
    enum join_result result =
        connection < 0 ? after_error(errno) : reach(link, connection, recording);
    if (result == JOINED)
        result = hand_over(link, connection, recording->invitation);
    weft_app_close(connection);
    if (result != JOINED) {
        weft_app_link_destroy(link);
        return result;
    }
    link->serial = ++weft_app_process.link_serial;
    STORE(recording->link, link);
    ADD(link->region->lost, __atomic_exchange_n(&recording->missed, 0, __ATOMIC_ACQ_REL));
    return JOINED;
}

void weft_app_decline(const char *invitation, int error)
{
    static struct recorder_link link;
    static struct joined_recording recording;
    recording = (struct joined_recording){0};
    memcpy(recording.invitation, invitation, strlen(invitation) + 1);
    struct app_hello hello = introduce(invitation);
    hello.request = APP_FAILED;
    hello.error = error;
    int connection = open_socket(SOCK_SEQPACKET);
    if (connection >= 0 && reach(&link, connection, &recording) == JOINED)
        send_hello(connection, &hello, -1);
    weft_app_close(connection);
}

/* The state letter in /proc/PID/stat, or 0. */
static char state_of(pid_t pid)
{
    char text[64] = "/proc/";
    memcpy(weft_app_put_number(text + strlen(text), (uint64_t)pid, 10), "/stat", sizeof("/stat"));
    weft_app_read_file(text, text, sizeof(text));
    const char *name_end = strrchr(text, ')');
    return name_end && name_end[1] ? name_end[2] : '\0';
}

/* A recorder has a datagram socket of the same name, which unlike the other has no queue to fill.
 */
bool weft_app_recorder_is_dead(const struct recorder_link *link)
{
    if (link->recorder && kill(link->recorder, 0) != 0 && errno == ESRCH)
        return true;
    int probe = open_socket(SOCK_DGRAM);
    bool dead = probe >= 0 && !connect_to(probe, &link->address, link->address_size) &&
                (errno == ECONNREFUSED || errno == ENOENT);
    weft_app_close(probe);
    return dead;
}

static bool has_joined(pid_t recorder)
{
    for (size_t i = 0; recorder && i < APP_RECORDERS_MAX; i++) {
        const struct recorder_link *link = weft_app_process.recordings[i].link;
        if (link && link->recorder == recorder)
            return true;
    }
    return false;
}

/* The one place that waits for a recorder: briefly, and not at all once it is seen to be stopped.
 */
static long ask(int connection, pid_t recorder, uint64_t deadline, char *invitation)
{
    struct app_hello hello = {.magic = APP_MAGIC, .request = APP_ASK};
    if (!send_hello(connection, &hello, -1))
        return 0;
    struct pollfd answer = {connection, POLLIN};
    struct timespec step;
    do
        step = (struct timespec){.tv_nsec = ASK_STEP};
    while (syscall(SYS_ppoll, &answer, 1, &step, NULL, 0) <= 0 && weft_app_now() < deadline &&
           state_of(recorder) != 'T');
    /* From here on an answer fails, which tells the recorder to use the door. */
    shutdown(connection, SHUT_RD);
    return syscall(SYS_recvfrom, connection, invitation, APP_INVITATION_SIZE, 0, NULL, NULL);
}

/* For a program that a recording covers but whose environment does not say so. */
void weft_app_ask_recorders(void (*invited)(const char *invitation, size_t length))
{
    static char invitation[APP_INVITATION_SIZE];
    uint64_t deadline = weft_app_now() + ASK_PATIENCE;
    int connection = -1;
    for (int i = 0; i < APP_RECORDERS_MAX; i++) {
        char name[] = APP_PUBLIC_SOCKET "0";
        name[sizeof(name) - 2] = (char)('0' + i);
        struct sockaddr_un address;
        socklen_t size = app_socket_address(&address, name, sizeof(name) - 1);
        if (connection < 0 && (connection = open_socket(SOCK_SEQPACKET)) < 0)
            return;
        if (!connect_to(connection, &address, size))
            continue;
        struct ucred peer = peer_of(connection);
        long length = 0;
        if (!has_joined(peer.pid) && may_record(peer.uid))
            length = ask(connection, peer.pid, deadline, invitation);
        weft_app_close(connection);
        connection = -1;
        if (length > 0)
            invited(invitation, (size_t)length);
    }
    weft_app_close(connection);
}
