#include "record/account.h"

#include <errno.h>
#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>

#include "base/units.h"

#define ENTRY_SIZE_MAX 16384

struct error *account_find(struct account *account, const char *name, struct arena *arena)
{
    char *texts = arena_allocate(arena, ENTRY_SIZE_MAX);
    if (!texts)
        return error_no_memory();
    struct passwd entry, *found = NULL;
    getpwnam_r(name, &entry, texts, ENTRY_SIZE_MAX, &found);
    uint64_t number;
    AUTO_ERROR struct error *no_number = parse_count(name, 0, UINT32_MAX - 1, &number);
    if (!found && !no_number)
        getpwuid_r((uid_t)number, &entry, texts, ENTRY_SIZE_MAX, &found);
    if (!found && no_number)
        return error_usage("--user: there is no user called '%s'\ngive a name or a number", name);
    /* An id without an entry, as in a container, gets the group of that number and no other. */
    if (!found) {
        *account = (struct account){name, "/", (uid_t)number, (gid_t)number};
        return NULL;
    }
    *account = (struct account){entry.pw_name, entry.pw_dir, entry.pw_uid, entry.pw_gid};
    while (getgrouplist(entry.pw_name, entry.pw_gid, account->groups, &account->group_count) < 0)
        if (!(account->groups = arena_allocate(arena, account->group_count * sizeof(gid_t))))
            return error_no_memory();
    return NULL;
}

int account_assume(const struct account *account)
{
    uid_t user = account->user;
    gid_t group = account->group;
    bool is_already = getuid() == user && geteuid() == user;
    if (!is_already && (setgroups((size_t)account->group_count, account->groups) != 0 ||
                        setresgid(group, group, group) != 0 || setresuid(user, user, user) != 0))
        return errno;
    /* A change of user drops capabilities only when it is a change from root. */
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct none[2] = {0};
    return user == 0 || syscall(SYS_capset, &header, none) == 0 ? 0 : errno;
}
