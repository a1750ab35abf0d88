/*
 * The door is memory in which a recorder leaves an invitation. A recorder finds it in
 * /proc/PID/maps and writes through /proc/PID/mem. Where Yama forbids that between one user's
 * processes, the door is a System V segment instead: the one kind of shared memory that needs
 * neither a file nor an open descriptor. Neither kind outlives the process.
 */
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

#include "libweft-trace/internal.h"

static bool is_segment;

static bool yama_restricts(void)
{
    char scope[4];
    weft_app_read_file("/proc/sys/kernel/yama/ptrace_scope", scope, sizeof(scope));
    return scope[0] > '0';
}

/* At `address` if there is one, in place of what is there. NULL on failure. */
static void *attach_segment(void *address)
{
    int id = shmget(IPC_PRIVATE, sizeof(struct app_door), IPC_CREAT | 0600);
    if (id < 0)
        return NULL;
    void *memory = shmat(id, address, address ? SHM_REMAP : 0);
    shmctl(id, IPC_RMID, NULL);
    return memory == MAP_FAILED ? NULL : memory;
}

static void *map_private(void *address)
{
    void *memory = mmap(address, sizeof(struct app_door), PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0), -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

static void put_up_sign(const struct app_door *door)
{
    char name[sizeof(APP_DOOR_SIGN) + 16] = APP_DOOR_SIGN;
    weft_app_put_number(name + strlen(APP_DOOR_SIGN), (uintptr_t)door, 16);
    int fd = memfd_create(name, MFD_CLOEXEC);
    if (fd >= 0)
        (void)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, fd, 0);
    weft_app_close(fd);
}

static void furnish(struct app_door *door)
{
    door->address = (uintptr_t)door;
    /* Copies of the library in one process may share a site, and must not share gate values. */
    uint64_t now = weft_app_now();
    STORE(door->gate, (uint32_t)weft_app_hash(door->address, &now, sizeof(now)) | 1);
    STORE(door->magic, APP_MAGIC);
}

/* It is never unmapped, not even by dlclose, since a recorder may be about to write to it. */
struct app_door *weft_app_door_create(void)
{
    struct app_door *door = !getauxval(AT_SECURE) && yama_restricts() ? attach_segment(NULL) : NULL;
    is_segment = door != NULL;
    if (!door)
        door = map_private(NULL);
    if (door) {
        furnish(door);
        put_up_sign(door);
    }
    return door;
}

/* Leaves a child with a door of its own, and the mail that its parent had not yet read. */
void weft_app_door_after_fork(struct app_door *door)
{
    static char mail[APP_RECORDERS_MAX][APP_INVITATION_SIZE];
    if (!is_segment) {
        weft_app_door_ring(door);
        return;
    }
    memcpy(mail, door->mail, sizeof(mail));
    is_segment = attach_segment(door) != NULL;
    if (!is_segment)
        map_private(door);
    memcpy(door->mail, mail, sizeof(mail));
    furnish(door);
}

void weft_app_door_ring(struct app_door *door)
{
    if (ADD(door->gate, 1) == UINT32_MAX)
        ADD(door->gate, 1);
}
