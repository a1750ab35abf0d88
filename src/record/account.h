/* The user that a command is to run as. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

struct account {
    const char *name; /* NULL to stay as we are */
    const char *home;
    uid_t user;
    gid_t group;
    gid_t *groups;
    int group_count;
};

/* By name or number. What it points to is in the arena. */
struct error *account_find(struct account *account, const char *name, struct arena *arena);

/* For good. Safe in the child of a threaded process. Returns 0 or an errno value. */
int account_assume(const struct account *account);
