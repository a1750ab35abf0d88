/*
 * Every file that a command writes. It is private, belongs to the calling user under sudo, is never
 * reached through another user's link, and takes the place of an older one only when published.
 * While it is open its name is reserved, so that no other weft replaces it.
 */
#pragma once

#include "base/error.h"

struct output {
    int fd;
    int reservation;              /* a descriptor, or 0 */
    struct pending_file *pending; /* NULL once published, and for a pipe or a device */
};

#define OUTPUT_NONE ((struct output){.fd = -1})

/* "-" is standard output. */
struct error *output_open(struct output *output, const char *path);
struct error *output_publish(struct output *output);

/* For a recording: the file that it replaces is kept, as NAME.old. */
struct error *output_open_recording(struct output *output, const char *path);

/* For a recording whose files come later. The first reserves the name until output_deinit and makes
 * no file. The second is output_open_recording for the one who holds that. */
struct error *output_reserve(struct output *output, const char *path);
struct error *output_open_reserved(struct output *output, const char *path);

/* Removes a file that was not published. */
void output_deinit(struct output *output);

/* Deletes what output_open would replace, if there is such a file. */
void output_remove(const char *path);
