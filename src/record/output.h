/* The trace's file. It takes the place of an older one only once the recording has started. */
#pragma once

#include "base/error.h"

struct output {
    int fd;
    char *path;      /* NULL for a pipe or a device, which is written as it is */
    char *temporary; /* the file's name until output_publish */
};

#define OUTPUT_NONE ((struct output){.fd = -1})

/* "-" is standard output. */
struct error *output_open(struct output *output, const char *path);
struct error *output_publish(struct output *output);

/* Removes a file that was not published. */
void output_deinit(struct output *output);
