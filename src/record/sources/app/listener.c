#include "record/sources/app/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "base/proc.h"
#include "model/app_wire.h"

#define BACKLOG 65535

static uint64_t namespace_of(int32_t pid, const char *kind)
{
    char path[48];
    snprintf(path, sizeof(path), "/proc/%d/ns/%s", pid, kind);
    struct stat status;
    return stat(path, &status) == 0 ? status.st_ino : 0;
}

struct vantage vantage_of_self(void)
{
    return (struct vantage){namespace_of(getpid(), "net"), geteuid()};
}

/* The user who is root in the process's user namespace, or else the process's own. */
static uid_t user_trusted_by(int32_t pid, uid_t otherwise)
{
    AUTO_BUFFER struct buffer text = {0};
    if (read_file(&text, "/proc/%d/uid_map", pid) != 0)
        return otherwise;
    for (const char *line = buffer_text(&text); line && *line; line = strchr(line + 1, '\n')) {
        char *rest;
        if (strtoul(line, &rest, 10) == 0 && rest != line)
            return (uid_t)strtoul(rest, NULL, 10);
    }
    struct proc_status status;
    return proc_read_status(pid, pid, &status) ? status.real_user : otherwise;
}

struct vantage vantage_of(int32_t pid, struct vantage own)
{
    struct vantage vantage = {namespace_of(pid, "net"), own.user};
    if (!vantage.network)
        return own;
    if (own.user == 0 && namespace_of(pid, "user") != namespace_of(getpid(), "user"))
        vantage.user = user_trusted_by(pid, own.user);
    return vantage;
}

static int bind_socket(int type, const char *name)
{
    struct sockaddr_un address;
    socklen_t size = app_socket_address(&address, name, strlen(name));
    int fd = socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, size) == 0)
        return fd;
    int code = errno;
    close(fd);
    errno = code;
    return -1;
}

/* Returns 0 or an errno value. */
static int bind_sockets(struct app_listener *listener)
{
    uint64_t serial;
    if (getrandom(&serial, sizeof(serial), GRND_INSECURE) != sizeof(serial))
        return errno;
    snprintf(listener->name, sizeof(listener->name), "weft-trace/%016" PRIx64, serial);
    /* The beacon goes first, while nobody else can know the name. */
    if ((listener->beacon = bind_socket(SOCK_DGRAM, listener->name)) < 0 ||
        (listener->private = bind_socket(SOCK_SEQPACKET, listener->name)) < 0 ||
        listen(listener->private, BACKLOG) != 0)
        return errno;
    for (listener->slot = 0; listener->slot < APP_RECORDERS_MAX; listener->slot++) {
        char name[32];
        snprintf(name, sizeof(name), APP_PUBLIC_SOCKET "%u", listener->slot);
        if ((listener->public = bind_socket(SOCK_SEQPACKET, name)) >= 0)
            return 0;
    }
    listener->slot = (unsigned)(serial % APP_RECORDERS_MAX);
    return 0;
}

struct namespace_visit {
    struct app_listener *listener;
    int network;
    int code;
};

/* On a thread of its own, since both changes are a thread's. A peer is whoever called listen. */
static void *bind_abroad(void *argument)
{
    struct namespace_visit *visit = argument;
    uid_t user = visit->listener->vantage.user;
    if ((visit->network >= 0 && setns(visit->network, CLONE_NEWNET) != 0) ||
        (user != geteuid() && syscall(SYS_setresuid, -1, user, -1) != 0))
        visit->code = errno;
    else if (!(visit->code = bind_sockets(visit->listener)))
        listener_publish(visit->listener);
    return NULL;
}

static int bind_beside(struct app_listener *listener, int32_t pid)
{
    AUTO_CLOSE int network = -1;
    if (listener->vantage.network != vantage_of_self().network) {
        char path[48];
        snprintf(path, sizeof(path), "/proc/%d/ns/net", pid);
        struct stat status;
        if ((network = open(path, O_RDONLY | O_CLOEXEC)) < 0 || fstat(network, &status) != 0)
            return errno;
        listener->vantage.network = status.st_ino;
    }
    struct namespace_visit visit = {listener, network};
    pthread_t thread;
    int code = pthread_create(&thread, NULL, bind_abroad, &visit);
    if (code)
        return code;
    pthread_join(thread, NULL);
    return visit.code;
}

struct error *listener_open(struct app_listener *listener, struct vantage vantage, int32_t pid)
{
    *listener =
        (struct app_listener){.vantage = vantage, .private = -1, .beacon = -1, .public = -1};
    int code = pid ? bind_beside(listener, pid) : bind_sockets(listener);
    if (!code)
        return NULL;
    listener_close(listener);
    return error_system(code, pid ? "cannot listen in its namespaces"
                                  : "cannot listen on a local socket");
}

void listener_publish(const struct app_listener *listener)
{
    if (listener->public >= 0)
        listen(listener->public, BACKLOG);
}

void listener_close(const struct app_listener *listener)
{
    close_scoped(&listener->public);
    close_scoped(&listener->private);
    close_scoped(&listener->beacon);
}

int listen_through_proc(int *handle)
{
    char folder[] = "/tmp/weft-XXXXXX";
    char path[sizeof(folder) + sizeof("/socket")];
    *handle = -1;
    if (!mkdtemp(folder))
        return -1;
    snprintf(path, sizeof(path), "%s/socket", folder);
    AUTO_CLOSE int fd = bind_socket(SOCK_SEQPACKET, path);
    if (fd >= 0 && listen(fd, BACKLOG) == 0)
        *handle = open(path, O_PATH | O_CLOEXEC);
    unlink(path);
    rmdir(folder);
    return *handle < 0 ? -1 : take_fd(&fd);
}
