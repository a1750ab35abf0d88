#include "record/sources/app/door.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/shm.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/maps.h"
#include "base/proc.h"
#include "base/text.h"
#include "record/sources/common/tasks.h"

#define SIGN "/memfd:" APP_DOOR_SIGN
#define MAIL(slot) offsetof(struct app_door, mail[slot])

struct opened_door {
    int memory; /* /proc/PID/mem; or, where that is refused, -1 and a segment */
    uint8_t *segment;
    uint64_t address;
    struct app_door seen;
};

typedef struct error *door_visitor(const struct opened_door *door, const char *text,
                                   unsigned first_slot);

static bool door_write(const struct opened_door *door, size_t offset, const void *data, size_t size)
{
    if (!door->segment)
        return pwrite(door->memory, data, size, (off_t)(door->address + offset)) == (ssize_t)size;
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    memcpy(door->segment + offset, data, size);
    return true;
}

static bool door_ring(const struct opened_door *door)
{
    uint32_t gate = (uint32_t)(clock_now() * 0x9e3779b97f4a7c15 >> 32) | 1;
    gate += gate == door->seen.gate ? 2 : 0;
    return door_write(door, offsetof(struct app_door, gate), &gate, sizeof(gate));
}

static bool shares_segments(int32_t tid)
{
    char path[48];
    snprintf(path, sizeof(path), "/proc/%d/ns/ipc", tid);
    struct stat theirs, ours;
    return stat(path, &theirs) == 0 && stat("/proc/self/ns/ipc", &ours) == 0 &&
           theirs.st_ino == ours.st_ino;
}

static int find_segment(int32_t tid, uint64_t address)
{
    AUTO_BUFFER struct buffer maps = {0};
    maps_read(&maps, tid, NULL);
    struct listed_mapping mapping;
    for (size_t at = 0; maps_next(&maps, &at, &mapping);)
        if (mapping.start == address && starts_with(mapping.path, "/SYSV"))
            return (int)mapping.inode;
    return -1;
}

static uint8_t *attach_segment(int32_t tid, uint64_t address)
{
    int id = shares_segments(tid) ? find_segment(tid, address) : -1;
    struct shmid_ds status;
    if (shmctl(id, IPC_STAT, &status) != 0 || status.shm_segsz < sizeof(struct app_door))
        return NULL;
    void *segment = shmat(id, NULL, 0);
    return (intptr_t)segment == -1 ? NULL : segment;
}

static bool door_read(struct opened_door *door)
{
    if (door->segment)
        memcpy(&door->seen, door->segment, sizeof(door->seen));
    else if (pread(door->memory, &door->seen, sizeof(door->seen), (off_t)door->address) !=
             sizeof(door->seen))
        return false;
    for (size_t slot = 0; slot < APP_RECORDERS_MAX; slot++)
        door->seen.mail[slot][APP_INVITATION_SIZE - 1] = '\0';
    return door->seen.magic == APP_MAGIC && door->seen.address == door->address;
}

static bool is_confined(int32_t tid)
{
    struct proc_status status;
    return proc_read_status(tid, tid, &status) && status.seccomp_mode == SECCOMP_MODE_STRICT;
}

static struct error *refused(int code)
{
    return error_hint(error_system(code, "cannot reach its memory"),
                      "run it with sudo, or start the program with: weft record -- COMMAND");
}

static struct error *visit_doors(int32_t pid, door_visitor *visit, const char *text,
                                 unsigned first_slot, bool *found)
{
    AUTO_BUFFER struct buffer maps = {0};
    int32_t tid;
    int code = maps_read(&maps, pid, &tid);
    if (code)
        return code == EACCES && geteuid() != 0 ? refused(code) : NULL;
    if (!strstr(buffer_text(&maps), SIGN))
        return NULL;
    if (is_confined(tid))
        return error_failed("it is in seccomp's strict mode, and would be killed for joining");
    /* It stays with one address space. The signs are read again after it is open, so that those of
     * a program cannot direct a write into a more privileged one that it then executes. */
    char path[48];
    snprintf(path, sizeof(path), "/proc/%d/mem", tid);
    AUTO_CLOSE int memory = open(path, O_RDWR | O_CLOEXEC);
    code = errno;
    if (maps_read(&maps, tid, NULL) != 0)
        return NULL;
    struct listed_mapping sign;
    for (size_t at = 0; maps_next(&maps, &at, &sign);) {
        if (!starts_with(sign.path, SIGN))
            continue;
        struct opened_door door = {memory, .address = strtoull(sign.path + strlen(SIGN), NULL, 16)};
        if (memory < 0 && !(door.segment = attach_segment(tid, door.address)))
            return code == ENOENT || code == ESRCH ? NULL : refused(code);
        bool is_door = door_read(&door);
        struct error *error = is_door ? visit(&door, text, first_slot) : NULL;
        *found |= is_door;
        if (door.segment)
            shmdt(door.segment);
        TRY(error);
    }
    return NULL;
}

static bool is_stale(const char *mail)
{
    const char *word = strstr(mail, " recorder=");
    long pid = word ? strtol(word + strlen(" recorder="), NULL, 10) : 0;
    return pid <= 0 || !process_is_alive((int32_t)pid);
}

static int choose_slot(const struct app_door *seen, const char *invitation, unsigned first_slot)
{
    for (unsigned slot = 0; slot < APP_RECORDERS_MAX; slot++)
        if (strcmp(seen->mail[slot], invitation) == 0)
            return (int)slot;
    for (unsigned i = 0; i < 2 * APP_RECORDERS_MAX; i++) {
        unsigned slot = (first_slot + i) % APP_RECORDERS_MAX;
        if (i < APP_RECORDERS_MAX ? !seen->mail[slot][0] : is_stale(seen->mail[slot]))
            return (int)slot;
    }
    return -1;
}

static struct error *leave_invitation(const struct opened_door *door, const char *invitation,
                                      unsigned first_slot)
{
    int slot = choose_slot(&door->seen, invitation, first_slot);
    if (slot < 0)
        return error_failed("it is in %d recordings already\nend one of them", APP_RECORDERS_MAX);
    /* A write falls short only if the process has gone. */
    if (door_write(door, MAIL(slot), "", 1) &&
        door_write(door, MAIL(slot) + 1, invitation + 1, strlen(invitation)) &&
        door_write(door, MAIL(slot), invitation, 1))
        door_ring(door);
    return NULL;
}

static struct error *remove_invitations(const struct opened_door *door, const char *key,
                                        unsigned first_slot)
{
    (void)first_slot;
    for (size_t slot = 0; slot < APP_RECORDERS_MAX; slot++)
        if (strstr(door->seen.mail[slot], key))
            door_write(door, MAIL(slot), "", 1);
    door_ring(door);
    return NULL;
}

struct error *door_invite(int32_t pid, const char *invitation, unsigned first_slot, bool *found)
{
    *found = false;
    return visit_doors(pid, leave_invitation, invitation, first_slot, found);
}

void door_withdraw(int32_t pid, const char *key)
{
    bool found = false;
    error_destroy(visit_doors(pid, remove_invitations, key, 0, &found));
}

bool door_exists(int32_t pid)
{
    AUTO_BUFFER struct buffer maps = {0};
    return !maps_read(&maps, pid, NULL) && strstr(buffer_text(&maps), SIGN);
}
