/*
 * The objects of --bpf.
 *
 * A function that takes values is no program that the kernel could load alone, and attaching it in
 * place of one of ours (freplace) is refused wherever fentry is. So libbpf creates the object's
 * maps and relocates its code, as it does for our own routines, and the code is then linked into
 * the probes' programs as one more routine.
 */
#pragma once

#include <bpf/libbpf.h>

#include "base/buffer.h"
#include "probe/user/function.h"
#include "record/sources/settings.h"

struct user_object {
    const char *path;
    struct buffer image;
    struct bpf_object *object;
    struct btf_types types;
    const char *license; /* or NULL */
};

/* Zero has none. */
struct user_objects {
    ARRAY(struct user_object *) objects;
    ARRAY(struct user_function) functions; /* of all objects, in order */
    bool forbids_sleep; /* a map is of a kind that a program which may sleep cannot use */
    struct arena arena;
};

/* Reads and checks the files, which takes no privileges. Deinit even after a failure. */
struct error *user_objects_open(struct user_objects *all, const struct text_list *paths);
void user_objects_deinit(struct user_objects *all);

/* An error with libbpf's account of why it has just failed. */
RETURNS_ERROR struct error *user_object_failure(const struct user_object *object, int code,
                                                const char *what);
