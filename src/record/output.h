/*
 * Every file that a command writes. It is private, belongs to the calling user under sudo, is never
 * reached through another user's link, and takes the place of an older one only when published.
 */
#pragma once

#include "base/error.h"

struct output {
    int fd;
    struct pending_file *pending; /* NULL once published, and for a pipe or a device */
};

#define OUTPUT_NONE ((struct output){.fd = -1})

/* "-" is standard output. */
struct error *output_open(struct output *output, const char *path);
struct error *output_publish(struct output *output);

/* Removes a file that was not published. */
void output_deinit(struct output *output);

/* Deletes what output_open would replace, if there is such a file. */
void output_remove(const char *path);
