#include "base/place.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/vfs.h>

#include "base/units.h"

#define LINKS_MAX 40
#define NO_ID UINT32_MAX

static uint32_t id_from_sudo(const char *variable)
{
    const char *text = geteuid() == 0 ? getenv(variable) : NULL;
    uint64_t id = NO_ID;
    AUTO_ERROR struct error *error = text ? parse_count(text, 0, NO_ID - 1, &id) : NULL;
    return error ? NO_ID : (uint32_t)id;
}

void give_to_caller(int fd)
{
    uid_t user = id_from_sudo("SUDO_UID");
    /* A file system without owners refuses, and the file is no worse for that. */
    if (user != NO_ID && fchown(fd, user, id_from_sudo("SUDO_GID")) != 0)
        return;
}

/* Root distrusts every other user. Anyone else does so only in a folder that all may write to. */
static bool may_be_planted(int folder_fd, const struct stat *entry)
{
    struct stat folder, root;
    if (fstat(folder_fd, &folder) != 0 || stat("/", &root) != 0)
        return true;
    /* Whoever can write to the folder can give a second name to a link that is not theirs. */
    if (S_ISLNK(entry->st_mode) && entry->st_nlink > 1 && folder.st_mode & S_IWOTH)
        return true;
    /* In a user namespace, the owner of the system's files may go by any id. */
    uid_t owner = entry->st_uid;
    if (owner == 0 || owner == root.st_uid || owner == geteuid() ||
        owner == id_from_sudo("SUDO_UID"))
        return false;
    return geteuid() == 0 || (folder.st_mode & S_IWOTH && owner != folder.st_uid);
}

static void replace_fd(int *fd, int replacement)
{
    close_scoped(fd);
    *fd = replacement;
}

static bool look_at_name(struct place *place, int flags)
{
    replace_fd(&place->existing, openat(place->folder, place->name, O_PATH | O_CLOEXEC | flags));
    return place->existing >= 0 && fstat(place->existing, &place->status) == 0;
}

/* Only the kernel can follow a link in /proc to a pipe, or into another mount namespace. */
static bool follow_in_proc(struct place *place)
{
    struct statfs system;
    struct stat target;
    return fstatfs(place->folder, &system) == 0 && system.f_type == PROC_SUPER_MAGIC &&
           fstatat(place->folder, place->name, &target, 0) == 0 && !S_ISREG(target.st_mode) &&
           look_at_name(place, 0);
}

/* Puts the link's text before the `rest` of the path, which may lie in `room`. */
static int splice_link(int link, const char *rest, char room[PATH_MAX])
{
    char text[PATH_MAX];
    ssize_t length = readlinkat(link, "", text, sizeof text);
    if (length < 0)
        return errno;
    if ((size_t)length + strlen(rest) >= PATH_MAX)
        return ENAMETOOLONG;
    memmove(room + length, rest, strlen(rest) + 1);
    memcpy(room, text, (size_t)length);
    return 0;
}

/* Returns 0 or an errno value. It stops at a link that is planted. */
static int walk(struct place *place, const char *rest)
{
    char room[PATH_MAX] = "";
    place->folder = open(*rest == '/' ? "/" : ".", O_PATH | O_CLOEXEC);
    for (int links = 0;;) {
        rest += strspn(rest, "/");
        size_t length = strcspn(rest, "/");
        if (!length || length > NAME_MAX)
            return length ? ENAMETOOLONG : EISDIR;
        *(char *)mempcpy(place->name, rest, length) = '\0';
        rest += length;
        bool is_last = !rest[strspn(rest, "/")];
        if (!look_at_name(place, O_NOFOLLOW))
            return errno == ENOENT && is_last ? 0 : errno;
        bool is_link = S_ISLNK(place->status.st_mode);
        bool is_followed = is_link && follow_in_proc(place);
        place->is_planted = !is_followed && may_be_planted(place->folder, &place->status);
        if (is_link && !is_followed) {
            if (place->is_planted)
                return 0;
            int code = ++links > LINKS_MAX ? ELOOP : splice_link(place->existing, rest, room);
            if (code)
                return code;
            rest = room;
            if (*rest == '/')
                replace_fd(&place->folder, open("/", O_PATH | O_CLOEXEC));
        } else if (is_last) {
            return 0;
        } else {
            place->is_planted = false;
            replace_fd(&place->folder, take_fd(&place->existing));
        }
    }
}

struct error *place_find(struct place *place, const char *path)
{
    int code = *path ? walk(place, path) : ENOENT;
    if (code)
        return error_system(code, "cannot create '%s'", path);
    if (place->existing >= 0 && S_ISLNK(place->status.st_mode))
        return error_failed("cannot create '%s': '%s' is a symbolic link that another user may "
                            "have put there\nremove the link, or give the path that it leads to",
                            path, place->name);
    return NULL;
}

void place_deinit(struct place *place)
{
    close_scoped(&place->folder);
    close_scoped(&place->existing);
    *place = PLACE_NONE;
}
