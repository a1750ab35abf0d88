/*
 * Captures what a recording's rings hold, and feeds that to the recorder again: as it was, or as if
 * the machine had more CPUs. The process that was traced must still run then, and be at rest.
 */
#pragma once

#include "record/session.h"

/* A capture is this, and then each record as a struct captured_record. */
struct capture_header {
    uint64_t start;
    uint64_t cpus;
};

/* The records of a ring are together, and in order. */
struct captured_record {
    uint32_t ring;
    uint32_t size; /* of the pieces that follow, the head first */
};

/* A session for one process that runs already. Zero it first. */
struct rig {
    struct settings settings;
    struct targets targets;
    struct memory_plan memory;
    struct session session;
    int32_t pid;
};

/* It has the default sources whose records are in rings. With `cpus`, they expect that many. */
struct error *rig_init(struct rig *rig, const char **pid, uint64_t ring_size, unsigned cpus);
struct error *rig_create_writer(struct rig *rig, int fd, uint64_t start);
void rig_deinit(struct rig *rig);

/* Traces the process while the shell runs the command. */
struct error *capture(const char *path, const char **pid, uint64_t ring_size, const char *command);

enum feeding {
    FEED_PLAINLY,
    FEED_VARYING, /* on a count of threads that keeps changing */
    FEED_COPIES,  /* each CPU does what the busiest captured one did, in a process of its own */
};

/* Into the rings of a machine with `cpus`, or with as many as were captured if those are more. */
struct error *feed(const char *path, const char **pid, unsigned cpus, const char *trace,
                   enum feeding feeding);
