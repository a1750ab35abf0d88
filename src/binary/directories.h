/*
 * Directories of targets, held open so that they can still be searched after the target has gone.
 * Only the most recently used are held. Any thread may call these.
 */
#pragma once

#include <pthread.h>
#include <stdint.h>

enum {
    DIRECTORIES_MAX = 64
};

struct held_directory {
    uint64_t key; /* 0 in a free slot */
    uint64_t last_use;
    int fd;
};

struct held_directories {
    pthread_mutex_t lock;
    uint64_t own_root;
    uint64_t clock;
    struct held_directory held[DIRECTORIES_MAX];
};

void directories_init(struct held_directories *directories);
void directories_deinit(struct held_directories *directories);

/* Each returns a key, or 0 on failure. The second also gives 0 for the recorder's own root. */
uint64_t directories_hold(struct held_directories *directories, int fd);
uint64_t directories_hold_root(struct held_directories *directories, int32_t pid);

/* A descriptor for the caller to close, or -1. */
int directories_open(struct held_directories *directories, uint64_t key);

/* An O_PATH descriptor, or -1. */
int process_root_open(int32_t pid);
