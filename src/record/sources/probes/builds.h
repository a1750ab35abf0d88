/*
 * The files that are probed, and the builds that come and go at their paths.
 *
 * The kernel ties a uprobe to an inode and an offset, and keeps a copy of the instruction there. If
 * the file is overwritten, it goes on to run the old instruction in the new program. So each build
 * is held under a read lease: a writer's open() then waits until the probes are out. When a path
 * leads to other contents, its specs are resolved again, and give another build.
 */
#pragma once

#include <sys/stat.h>

#include "base/maps.h"
#include "binary/elf_file.h"
#include "record/sources/probes/gaps.h"
#include "record/sources/probes/hooks.h"

/* The thread that takes the leases gets this when a writer waits. By default it is ignored. */
#define LEASE_SIGNAL SIGURG

struct probed_file {
    const char *name; /* to show */
    int root;         /* under which `path` is, or -1 for our own */
    const char *path;
    ARRAY(const char *) specs;
    struct stat status; /* of what was last resolved there; zero to resolve it again */
    bool is_library;
    uint64_t renewed_at; /* when a new build last got its probes */
};

struct probed_build {
    struct probed_file *file;
    struct probe_set *set;
    const struct probe_plan *plan;
    struct elf_layout layout;
    uint64_t inode;
    ARRAY(struct loaded_program) programs;
    int lease; /* -1 where the file system has none */
};

/* The caller sets the members down to `gaps`, and zeroes the rest. */
struct probed_files {
    const struct settings *settings;
    struct probe_set *first_set;
    const struct routines *routines;
    uint32_t payload_room, call_room; /* in the maps, which every build's programs share */
    int calls;                        /* the map of the calls that have begun */
    struct gap_queue *gaps;

    ARRAY(struct probed_file) files;
    ARRAY(struct probed_build *) builds; /* that are in use */
    /* Those of later builds. Their types and sites are needed until the recording is over. */
    ARRAY(struct probe_set *) sets;
    pthread_mutex_t sets_lock;
    uint32_t site_count;
    bool shares_link;
};

/* Loads the uprobes' programs of the first set. Deinit even after a failure. */
struct error *probed_files_init(struct probed_files *files);
void probed_files_deinit(struct probed_files *files);

/* On any thread: the later set of this number, or NULL. */
const struct probe_set *probed_files_set(struct probed_files *files, size_t number);

/* False if the file is being written, or has been since it was read. `thread` gets the signal. */
bool build_take_lease(struct probed_build *build, pid_t thread);
bool build_is_being_changed(const struct probed_build *build);

/* Once its links are closed. This lets a writer go on. */
void probed_files_drop(struct probed_files *files, struct probed_build *build);

/* Whether the path leads to a file that has not been resolved, and that nobody is writing. */
bool probed_file_is_new(struct probed_file *file);

/* Adds the build that is now at the path, or returns NULL. What cannot be probed gets a gap. */
struct probed_build *probed_files_renew(struct probed_files *files, struct probed_file *file,
                                        pid_t thread);

bool mapping_is_of_build(int32_t pid, const struct listed_mapping *mapping,
                         const struct probed_build *build);
bool process_maps_build(int32_t pid, const struct probed_build *build);
